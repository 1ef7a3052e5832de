"""Each place where a step starts a program, in shell text or in a pipeline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.checks.text.shell import has_chosen_shell
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.language.outline import ShellText
from lobster_nb.language.shell.programs import system_name, wrapped_command_index
from lobster_nb.language.shell.scan import Statement


@dataclass(frozen=True)
class Start:
    words: list[str]
    offsets: list[int]  # of each word, in the file
    is_plain_sh: bool = False  # `sh` reads it, so a builtin is that of `sh`
    shell: ShellText | None = None
    command: Statement | None = None

    @property
    def name(self) -> str:
        return system_name(self.words[0])

    def holders(self) -> Iterator[tuple[ShellText, Statement]]:
        """Its statement and each one round it, on through the texts that hold its own."""
        command = self.command
        for shell in self.shell.outwards() if self.shell else ():
            if command:
                yield from ((shell, each) for each in command.outwards())
            command = shell.code.command if shell.code else None

    def unwrapped(self) -> Iterator[Start]:
        """This program with only its own words, and then those that it starts, as `xargs` does."""
        rest: Start | None = self
        while rest:
            index = rest._index_of_inner_command()
            yield replace(rest, words=rest.words[:index])
            words, offsets = rest.words[index:], rest.offsets[index:]
            rest = replace(rest, words=words, offsets=offsets, is_plain_sh=False) if words else None

    def _index_of_inner_command(self) -> int:
        words = self.words
        if self.name == "find":
            actions = (at for at, word in enumerate(words, 1) if word in ("-exec", "-execdir"))
            return next(actions, len(words))
        if self.name in ("command", "exec", "sudo") and words[1:] and words[1][:1] != "-":
            return 1
        return wrapped_command_index(words) or len(words)


def starts_in(linted: LintedText) -> Iterator[Start]:
    """Each command of shell text, each `exec` with no shell, and each program used as a stage."""
    for shell, script in linted.shells:
        is_plain_sh = not has_chosen_shell(linted, shell.step)
        for command in script.commands:
            if command.name not in script.functions:
                words = [word.unquoted for word in command.words]
                offsets = [shell.offset_of(word.start) for word in command.words]
                yield Start(words, offsets, is_plain_sh, shell, command)
    for step, node, stage, _ in linted.stages:
        if stage.name not in BUILT_IN:
            given, is_plain_sh = list(stage.words), not has_chosen_shell(linted, step)
        elif stage.name == "exec" and stage.positional and not stage.shell_word:
            given, is_plain_sh = list(stage.positional), False
        else:
            continue
        offsets = [node.offset_of(word.start) for word in given]
        yield Start([word.value for word in given], offsets, is_plain_sh)
