"""A workflow file that is started as if it were a program."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.errors import LobsterError
from lobster_nb.language.outline import StepOutline
from lobster_nb.language.shell.programs import wrapped_command_index
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit

_WORKFLOW = re.compile(r"[^=]+\.(lobster|ya?ml)", re.IGNORECASE)
_RUN_A_FILE = ("sh", "bash", ".", "source", "exec")
_MAY_PAUSE = re.compile(r"""\b(approval|input)["']? *:|\bask\b""")


@rule("workflow-as-program", "error")
def workflow_as_program(linted: LintedText) -> Iterator[Finding]:
    """A workflow file is started as a program, so the shell takes its YAML for commands."""
    for shell, script in linted.shells:
        for command in script.commands:
            argv = [word.unquoted for word in command.words]
            index = _program_index(argv)
            if index is not None:
                offset = shell.offset_of(command.words[index].start)
                yield from _reported(linted, shell.step, argv[index], offset)
    for step, node, stage, _ in linted.stages:
        if stage.name == "exec" and not stage.shell_word:
            index = _program_index([word.value for word in stage.positional])
            if index is not None:
                word = stage.positional[index]
                yield from _reported(linted, step, word.value, node.offset_of(word.start))


def _program_index(argv: list[str]) -> int | None:
    """Where the command names a workflow file as the thing to run."""
    index = (wrapped_command_index(argv) or 0) if argv else 0
    if argv[index:] and argv[index] in _RUN_A_FILE:
        index += 1
    return index if argv[index:] and _WORKFLOW.fullmatch(argv[index]) else None


def _reported(linted: LintedText, step: StepOutline, name: str, offset: int) -> Iterator[Finding]:
    # A command's path starts at the working folder, and that of `workflow:` beside this file.
    root, own = files.working_folder(), linted.source.path
    folder = Path(os.path.abspath(own)).parent if own else root / "workflows"
    texts = {}
    for path in (os.path.abspath(root / name), os.path.abspath(folder / name)):
        with suppress(LobsterError):
            if os.path.isfile(path):
                texts[path] = files.read_text(Path(path))
    if any(text.startswith("#!") for text in texts.values()):  # it names its own interpreter
        return
    meant, edits = name, []
    advice = "Its path starts at this file's folder, and its args go in `workflow_args`."
    if len(texts) == 1:
        [(path, text)] = texts.items()
        meant = name if os.path.isabs(name) else os.path.relpath(path, folder)
        if _MAY_PAUSE.search(text):
            advice = "A sub-workflow cannot pause, so move any gate of its into this file."
        elif not any("cwd" in each.fields for each in (linted.outline.root, step.node)):
            edits = _as_sub_workflow(step, name, meant)
    where = "in a step of its own" if step.role == "step" else "outside any loop or branch"
    message = (
        f"`{name}` is a workflow, which a shell cannot run. Write `workflow: {meant}` {where}."
    )
    yield finding_at(offset, f"{message} {advice}", edits)


def _as_sub_workflow(step: StepOutline, name: str, meant: str) -> list[Edit]:
    """The repair, if starting the file is all that the step does."""
    keys = step.node.keys.keys() & {"run", "command", "stdin", "workflow", "pipeline"}
    if step.role != "step" or len(keys) != 1 or not step.shell or step.shell.anchor:
        return []
    if step.shell.value.strip() != name or step.shell.style in ("|", ">"):
        return []
    key = step.node.keys[keys.pop()]
    return [splice.set_value(key, "workflow"), splice.set_value(step.shell, meant)]
