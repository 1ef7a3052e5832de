"""Shell text that `sh` will not run as meant.

Lobster starts a new `/bin/sh` for each shell text. That shell has none of Lobster's stages, may
not be Bash, and keeps nothing from the step before.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.checks.finding import Fault, rule
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.language.outline import ShellText, StepOutline
from lobster_nb.language.pipeline import parse_pipeline
from lobster_nb.language.shell.scan import PIPES, Statement
from lobster_nb.language.shell.script import Script
from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit

# Stages that are also programs, and the flags that give the stage away.
_ALSO_PROGRAMS = {"exec": "--(json|shell|stdin)", "head": "--n$|--n=", "sort": "--desc"}
# Stages with names so common that the user may have such a program.
_MAY_BE_PROGRAMS = ("json", "table", "pick", "map", "ask", "template", "where", "dedupe")
# What comes before the first word of a command.
_START = r"(?:^|[;&|({!]|\b(?:if|then|do|else|elif|while|until))[ \t]*+"
# Each piece of Bash, and what to write for `sh`. A pattern's first group is what the message
# shows. The patterns take no notice of quotes: `_is_code` then drops a match that is only text.
_BASHISMS = [
    (re.compile(pattern, re.MULTILINE), advice)
    for pattern, advice in {
        rf"{_START}(\[\[)\s": "Write `[ … ]`",
        rf"{_START}(source)\s": "Write `.`",
        rf"{_START}(function) \w": "Write `name() { … }`",
        rf"{_START}(declare|typeset|let|shopt|mapfile|readarray|pushd|popd)\s": "Use plain variables",
        rf"(?:{_START}|\bfor *)(\(\()[^()]*\)\)": "Write `[ … ]` or `$((…))`",
        rf"{_START}set\s[^\n;]*?(pipefail)": "Write `env: {LOBSTER_SHELL: /bin/bash}`",
        rf"{_START}(read -\w*[ad])\s": "Use plain `read -r`",
        r"\[ [^]\n]*? (==) ": "Write `=`",
        r"(<<<)": "Write `printf %s … |`",
        r"\s([<>]\()": "Use a pipe",
        r"(&>|\|&)": "Write `2>&1`",
        r"\b\w+(\+?=\(|\+=)": "Use plain variables",
        r"(?<!\$)(\{\w+\.\.\w+\})": "Write `$(seq …)`",
        r"(?<!\$)(\{[\w./-]*+(?:,[\w./-]*+)++\})": "Write each word out",
        r"(?<![\w'\"\\])(\$)'": "Write `$(printf …)`",
        r"(\$\{!\w|\$\{#?\w+(?:/|\^|,|\[|:(?:\d| -)))": "Use `sed`, `cut` or `tr`",
        r"(\$\{?(?:RANDOM|PIPESTATUS|BASH_\w+))\b": "Use a program for it",
    }.items()
]


@rule("stage-in-shell", "error")
def stage_in_shell(linted: LintedText) -> Iterator[Fault]:
    """One of Lobster's stages is used as a shell command."""
    for shell, script in linted.shells:
        for command in script.commands:
            if not _is_stage(script, command):
                continue
            name = command.words[0].text
            place = "a step with `approval:`" if name == "approve" else "`pipeline:`"
            offset = shell.offset_of(command.words[0].start)
            message = (
                f"This `{name}` is a Lobster stage, which the shell does not have. Use {place}."
            )
            if name in _MAY_BE_PROGRAMS:
                yield Fault(offset, message, severity="warning")
            else:
                yield Fault(offset, message, _as_stages(shell, command))


def _is_stage(script: Script, command: Statement) -> bool:
    """Whether the command means a stage, and not a program or a function of the same name."""
    name, *arguments = [word.text for word in command.words]
    if name not in BUILT_IN or name in INVOKE_STAGES or name in script.functions:
        return False
    if name not in _ALSO_PROGRAMS:
        return True
    if name == "exec":  # later flags are those of the program that the shell's `exec` starts
        arguments = arguments[:1]
    return any(re.match(_ALSO_PROGRAMS[name], argument) for argument in arguments)


def _as_stages(shell: ShellText, command: Statement) -> list[Edit]:
    """The repair that turns a shell step into a pipeline step, or a lone `approve` into a gate.

    It is certain only if the whole text is one line of stages that uses nothing of the shell:
    no redirection, `;` or `&` outside quotes, and no `$(…)` or `$VARIABLE`.
    """
    step = shell.step
    try:
        stages = parse_pipeline(shell.text)
    except SourceError:
        return []
    words = [shell.text[word.start : word.end] for stage in stages for word in stage.words]
    needs_a_shell = any(
        re.match(r"[^'\"]*[;&<>`\\]|\$[(A-Z]|\"[^\"]*\$[(A-Z]", word) for word in words
    )
    if (
        shell.word
        or needs_a_shell
        or command.words[0].start != stages[0].start
        or "\n" in shell.text.strip()
    ):
        return []
    key = "run" if "run" in step.node.fields else "command"
    names = [stage.name for stage in stages]
    if names == ["approve"] and step.role == "step" and not step.is_gate:
        prompt = stages[0].option("prompt")
        approval: str | dict[str, str] = "required"
        if isinstance(prompt, str):
            approval = {"prompt": prompt}
        return splice.replace_fields(step.node, [key, "approval"], {"approval": approval})
    if all(name in BUILT_IN and name != "approve" for name in names):
        return [splice.set_value(step.node.keys[key], "pipeline")]
    return []


@rule("invoke-in-shell", "warning")
def invoke_in_shell(linted: LintedText) -> Iterator[Fault]:
    """`openclaw.invoke` runs as a program, which behaves differently from the stage."""
    for shell, script in linted.shells:
        for command in script.commands:
            name = command.words[0].text
            if name not in INVOKE_STAGES:
                continue
            fault = Fault(
                shell.offset_of(command.words[0].start),
                f"As a program, `{name}` drops its input, wraps its result in a list, and is "
                "often not on PATH. Use it under `pipeline:`, with `--each` for input.",
            )
            # Among several commands, the step's `stdin` may be meant for another one.
            has_input = shell.step.get("stdin") is not None and len(script.commands) == 1
            if has_input or any(each.before in PIPES for each in command.outwards()):
                fault = fault._replace(severity="error")
            yield fault


@rule("bash-syntax", "warning")
def bash_syntax(linted: LintedText) -> Iterator[Fault]:
    """The text needs Bash, and Lobster runs `/bin/sh`, which on Debian and Ubuntu is not Bash."""
    for shell, script in linted.shells:
        if has_chosen_shell(linted, shell.step):
            continue
        for pattern, advice in _BASHISMS:
            for match in pattern.finditer(shell.text):
                if _is_code(script, match):
                    yield Fault(
                        shell.offset_of(match.start(1)),
                        f"`{match[1]}` needs Bash, and fails where /bin/sh is not Bash, as on "
                        f"Debian. {advice}, or wrap the text in `bash -c`.",
                    )


def has_chosen_shell(linted: LintedText, step: StepOutline) -> bool:
    """Whether `env:` gives the step a shell that can do more than `sh`, such as Bash."""
    chosen = linted.outline.env_of(step).get("LOBSTER_SHELL")
    if chosen is None:
        return False
    return str(chosen.value).strip().split("/")[-1] not in ("", "sh", "dash")


def _is_code(script: Script, match: re.Match[str]) -> bool:
    """Whether the shell acts on the match, which it does not in a comment or most quotes."""
    start = match.start(1)
    if script.text[:start].endswith("\\"):
        return False
    quoting = script.quoting_at(start)
    is_expansion = match[1].startswith("$") and match[1] != "$"  # which starts `$'…'`
    return quoting == "bare" or (quoting == "double" and is_expansion)


@rule("lost-shell-state", "warning")
def lost_shell_state(linted: LintedText) -> Iterator[Fault]:
    """A step counts on a variable or a `cd` of an earlier step, whose shell has ended."""
    # Go through the shell texts in order, noting what each one sets. A later text that reads such
    # a variable, and has no other way to get it, expects the earlier shell to be still there.
    set_by: dict[str, str] = {}  # each variable so far, and the last step that set it
    for number, (shell, script) in enumerate(linted.shells, 1):
        given = {*linted.outline.env_of(shell.step), *linted.args, *script.assignments}
        for use in script.variables:
            if use.name in set_by and use.name not in given and not _may_set(script, use.name):
                yield Fault(
                    shell.offset_of(use.start - 1),
                    f"Each step has a shell of its own, so `{use.name}` from `{set_by[use.name]}` "
                    "is empty here. Print the value there, and read it through `env:` or `stdin:`.",
                )
        read = {use.name for use in script.variables}
        # A name in capitals that the script also reads, such as PATH, may be inherited later too.
        for name in script.assignments:
            if name.islower() or name not in read:
                set_by[name] = shell.step.id
        if number < len(linted.shells) and _ends_with_cd(script):
            message = "Each step has a shell of its own, so this `cd` is lost. Write `cwd:`."
            yield Fault(shell.offset_of(script.commands[-1].words[0].start), message)


def _may_set(script: Script, name: str) -> bool:
    """Whether the script may give the variable a value or a default in some less plain way."""
    loads_more = any(command.name in (".", "source", "eval") for command in script.commands)
    return loads_more or re.search(rf"\b{name}=|\{{{name}:?[-=?]", script.text) is not None


def _ends_with_cd(script: Script) -> bool:
    """Whether nothing follows a `cd`, so that it can only be meant for a later step."""
    if not script.commands:
        return False
    last = script.commands[-1]
    return last.name == "cd" and not script.text[last.end :].strip()


@rule("stream-by-path", "warning")
def stream_by_path(linted: LintedText) -> Iterator[Fault]:
    """A step opens `/dev/stdin` or `/dev/stderr`, which Linux refuses for Lobster's sockets."""
    for shell, script in linted.shells:
        for match in re.finditer(r"(?<=[\s<>])/dev/std(in|out|err)\b", shell.text):
            # Where the shell has made a pipe of its own, the path may name that pipe, which opens.
            in_a_pipe = match[1] != "err" and re.search(r"[|`]|\$\(|<<", shell.text)
            if script.quoting_at(match.start()) == "bare" and not in_a_pipe:
                instead = {"in": "`-`", "out": "`>&1`", "err": "`>&2`"}[match[1]]
                message = f'On Linux this fails with "No such device or address". Write {instead}.'
                yield Fault(shell.offset_of(match.start()), message)
