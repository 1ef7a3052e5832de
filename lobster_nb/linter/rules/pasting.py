"""Data that Lobster pastes, unescaped, into text that is then parsed."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.language import js
from lobster_nb.language.outline import StepOutline
from lobster_nb.language.references import ARG, FIELDS, REFERENCE, arg_variable
from lobster_nb.language.shell.script import Script
from lobster_nb.language.shell.texts import ShellText
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.registry import Fault, rule

_DATA_FIELDS = FIELDS - {"id", "approved", "skipped", "error"}


class Paste(NamedTuple):
    match: re.Match[str]
    variable: str | None  # one that can carry the value instead
    default: js.Value = js.UNDEFINED

    @property
    def is_arg(self) -> bool:
        return self.match.re is ARG

    @property
    def is_tame(self) -> bool:
        return isinstance(self.default, int | float)


def _pastes(linted: LintedText, step: StepOutline, text: str) -> Iterator[Paste]:
    for match in ARG.finditer(text):
        if match[1] in linted.args:
            variables = [arg_variable(name) for name in linted.args]
            variable = arg_variable(match[1])
            default = js.field(linted.args[match[1]].value, "default")
            yield Paste(match, variable if variables.count(variable) == 1 else None, default)
    for match in REFERENCE.finditer(text):
        owner = linted.resolve(match[1], step)
        if owner is None or match[2].partition(".")[0] not in _DATA_FIELDS:
            continue
        is_index = owner.id != match[1] and owner.loop_variables[1:] == (match[1],)
        is_escaped = owner.pipeline and "u0027" in owner.pipeline.value
        if not (is_index or is_escaped):
            name = re.sub(r"\W+", "_", f"{match[1]}_{match[2]}".replace("json.", "")).upper()
            name = f"STEP_{name}" if name[0].isdigit() else name
            held = linted.outline.env_of(step).get(name)
            is_free = held.value == match[0] if held else not re.search(rf"\b{name}\b", text)
            yield Paste(match, name if is_free and not text.startswith("[", match.end()) else None)


@rule("pasted-into-shell", "warning")
def pasted_into_shell(linted: LintedText) -> Iterator[Fault]:
    """An arg or a result is pasted into shell text, where a quote breaks it and `$(…)` runs."""
    for shell, script in linted.shells:
        pastes = [
            paste
            for paste in _pastes(linted, shell.step, shell.text)
            if script.quoting_at(paste.match.start()) not in ("verbatim", "comment")
        ]
        edits = _through_variables(linted, shell, script, pastes)
        for paste in pastes:
            name = paste.variable or "VALUE"
            way = (
                f'Write `"${name}"`.'
                if paste.is_arg
                else f'Set `env: {{{name}: {paste.match[0]}}}` and write `"${name}"`.'
            )
            yield Fault(
                shell.offset_of(paste.match.start()),
                f"`{paste.match[0]}` is pasted in as code, so a quote in it breaks the step and "
                f"`$(…)` in it runs. {way}",
                edits,
                "hint" if paste.is_tame else None,
            )


def _through_variables(
    linted: LintedText, shell: ShellText, script: Script, pastes: list[Paste]
) -> list[Edit]:
    edits = []
    wanted: dict[str, str] = {}
    for paste in pastes:
        name, written = str(paste.variable), paste.match[0]
        if (edit := _read_variable(script, paste)) and (
            paste.is_arg or wanted.setdefault(name, written) == written
        ):
            edits.append(edit)
    missing = {k: v for k, v in wanted.items() if k not in linted.outline.env_of(shell.step)}
    entry = splice.add_env(shell.step.node, missing) if missing else None
    if not edits or (missing and not entry):
        return []
    return [*shell.edit(_without_empty_quotes(script, edits)), *filter(None, [entry])]


def _read_variable(script: Script, paste: Paste) -> Edit | None:
    """The same value read from a variable, unless the author may want it parsed as shell."""
    start, end = paste.match.span()
    quoting, default = script.quoting_at(start), js.to_text(paste.default)
    if paste.variable is None or script.text[:start].endswith("\\"):
        return None
    if quoting == "single":
        return Edit(start, end, f"'\"${paste.variable}\"'")
    if re.search(r"[$`\\]", default):
        return None
    if quoting == "double":
        runs_on = re.match(r"\w", script.text[end:], re.ASCII)
        return Edit(start, end, f"${{{paste.variable}}}" if runs_on else f"${paste.variable}")
    is_program = any(command.words[0].start == start for command in script.commands)
    is_one_word = (
        paste.default is js.UNDEFINED or re.fullmatch(r"[\w@%+=:,./-]+", default)
        if paste.is_arg
        else "." in paste.match[2]
    )
    return Edit(start, end, f'"${paste.variable}"') if is_one_word and not is_program else None


def _without_empty_quotes(script: Script, edits: list[Edit]) -> list[Edit]:
    quoted = script.nodes("raw_string")
    opens, closes = {node.start_byte for node in quoted}, {node.end_byte for node in quoted}
    tidy = []
    for start, end, text in edits:
        if text.startswith("'") and start - 1 in opens:
            start, text = start - 1, text[1:]
        if text.endswith("'") and end + 1 in closes:
            end, text = end + 1, text[:-1]
        tidy.append(Edit(start, end, text))
    return tidy


@rule("pasted-into-pipeline", "warning")
def pasted_into_pipeline(linted: LintedText) -> Iterator[Fault]:
    """An arg or a result is pasted into a stage's text, where a quote or a `|` breaks it."""
    for step, node, stage, _ in linted.stages:
        shell = stage.shell_word
        for paste in _pastes(linted, step, node.value[stage.start : stage.end]):
            at = stage.start + paste.match.start()
            if not (paste.is_tame or (shell and shell.start <= at < shell.end)):
                is_program = stage.name == "exec" or stage.name not in BUILT_IN
                way = (
                    "Read it from a variable in `exec --shell`."
                    if is_program
                    else "Pass it in `stdin:`."
                )
                yield Fault(
                    node.offset_of(at),
                    f"`{paste.match[0]}` is pasted in unescaped, so a quote in it breaks the stage. {way}",
                )
