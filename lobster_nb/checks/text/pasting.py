"""Data that Lobster pastes, unescaped, into text that is then parsed.

Lobster replaces `${arg}` and `$step.field` before the shell or the pipeline's parser sees the
text. It knows nothing of quotes, so no quoting by the author makes an arbitrary value safe.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText, Text
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.language import js
from lobster_nb.language.outline import ShellText, StepOutline, script_word, stages_of
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.references import ARG, FIELDS, REFERENCE, arg_variable
from lobster_nb.language.shell.scan import Quoting
from lobster_nb.language.shell.script import Script, read_script
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit

# The fields of a result that can hold any text.
_DATA_FIELDS = FIELDS - {"id", "approved", "skipped", "error"}
_LONGEST_SHOWN = 120


class Paste(NamedTuple):
    """An `${arg}` or a `$step.field` that Lobster replaces with its value."""

    match: re.Match[str]
    variable: str | None  # one that can carry the value instead
    default: js.Value = js.UNDEFINED

    @property
    def is_arg(self) -> bool:
        return self.match.re is ARG

    @property
    def is_tame(self) -> bool:
        """Whether the default is a number or a boolean, which suggests that no quote will come."""
        return isinstance(self.default, int | float)


def _pastes(linted: LintedText, step: StepOutline, text: str) -> Iterator[Paste]:
    """The args, and then the results, that Lobster pastes into this text of the step."""
    variables = [arg_variable(name) for name in linted.args]
    for match in ARG.finditer(text):
        if match[1] not in linted.args:
            continue
        variable = arg_variable(match[1])
        default = js.field(linted.args[match[1]].value, "default")
        if variables.count(variable) == 1:
            yield Paste(match, variable, default)
        else:  # args such as `a_b` and `A_B` share a variable, so it may hold the other one
            yield Paste(match, None, default)
    for match in REFERENCE.finditer(text):
        owner = linted.resolve(match[1], step)
        if owner is None or match[2].partition(".")[0] not in _DATA_FIELDS:
            continue
        # A loop's second variable is its index, which is always a number.
        is_index = owner.id != match[1] and owner.loop_variables[1:] == (match[1],)
        # A pipeline that spells a quote as `\u0027` is taken to have escaped its output.
        is_escaped = owner.pipeline and "u0027" in owner.pipeline.value
        if not (is_index or is_escaped):
            yield Paste(match, _variable_for_result(linted, step, match))


def _variable_for_result(linted: LintedText, step: StepOutline, match: re.Match[str]) -> str | None:
    """A free name to carry the reference, such as `MAIL_SUBJECT` for `$mail.json.subject`."""
    text = match.string
    if text.startswith("[", match.end()):  # the reference is cut short: see `bracket-index`
        return None
    name = re.sub(r"\W+", "_", f"{match[1]}_{match[2]}".replace("json.", "")).upper()
    if name[0].isdigit():
        name = f"STEP_{name}"
    held = linted.outline.env_of(step).get(name)
    if held and held.value != match[0]:  # `env:` has the name for something else
        return None
    if not held and re.search(rf"\b{name}\b", text):  # the script uses the name already
        return None
    return name


def how_to_write(linted: LintedText, text: Text, index: int, meant: str) -> str:
    """Advice, for other rules, on using an `${arg}` or a `$step.field` at this place.

    Where pasting it would set off a rule of this file, the advice is that rule's own at once.
    """
    plainly = f"Write `{meant}`."
    if text.step is None:
        return plainly
    paste = next(_pastes(linted, text.step, meant), None)
    if paste is None or paste.is_tame:
        return plainly
    quoting = linted.quoting_at(text, index)
    if text.is_shell and quoting not in ("verbatim", "comment"):
        return _way_in_shell(paste, quoting, text.shell, index)
    if text.key == "pipeline":
        for stage in stages_of(text.step):
            shell = script_word(stage)
            if shell and shell.start <= index < shell.end:
                return _way_in_shell(paste, None)
            if stage.start <= index < stage.end:
                return _way_in_stage(stage, f"`{meant}`")
    return plainly


def _way_in_shell(
    paste: Paste, quoting: Quoting | None, shell: ShellText | None = None, index: int = 0
) -> str:
    """How shell text reads the value from a variable, among the quotes that are there."""
    name = paste.variable or "VALUE"
    read = f'"${name}"'
    if quoting == "single":
        read = f"'{read}'"
    elif quoting == "double":
        read = f"${{{name}}}"
    if shell:
        read = shell.spelt(index, read)
    if paste.is_arg and paste.variable:
        return f"Write `{read}`."
    value = paste.match[0]
    if paste.is_arg:  # its braces would end the mapping
        value = f'"{value}"'
    return f"Set `env: {{{name}: {value}}}` and write `{read}`."


def _way_in_single_quotes(script: Script, paste: Paste) -> str:
    """The whole quoted text anew, since quotes within quotes are easy to get wrong."""
    start, end = paste.match.span()
    span = min(
        (each for each in script.spans if each.start <= start < each.end),
        key=lambda each: each.end - each.start,
    )
    old = script.text[span.start : span.end]
    if len(old) > _LONGEST_SHOWN or "\n" in old:
        return _way_in_shell(paste, "single")
    read = f'"${paste.variable or "VALUE"}"'
    before, after = script.text[span.start : start], script.text[end : span.end]
    new = (f"{before}'" if before != "'" else "") + read + (f"'{after}" if after != "'" else "")
    return _way_in_shell(paste, "bare").replace(f"`{read}`.", f"`{new}` in place of `{old}`.")


def _way_in_stage(stage: Stage, subject: str, written: str = "") -> str:
    args = js.parse_or_undefined(js.to_text(stage.option("args-json")))
    keys = (
        [key for key, value in args.items() if value == written] if isinstance(args, dict) else []
    )
    if stage.name in INVOKE_STAGES and written:
        way = "In a cell, write the step with `tool:`, `action:` and `args:`, and the export makes it safe."
        if keys and not stage.option("each"):
            way = (
                f"Take `{keys[0]}` out of `--args-json`, add `--each --item-key {keys[0]}`, and "
                f"give the step `stdin: {written}`. {way}"
            )
        return way
    if stage.name == "exec" or stage.name not in BUILT_IN:
        return f"Read {subject} from a variable in `exec --shell`."
    return f"Pass {subject} in `stdin:`."


@rule("pasted-into-shell", "warning")
def pasted_into_shell(linted: LintedText) -> Iterator[Finding]:
    """An arg or a result is pasted into shell text, where a quote breaks it and `$(…)` runs."""
    for shell, script in linted.shells:
        further_in = _read_further_in(linted, shell)
        pastes = [each for each in _as_code(linted, shell) if each.match.start() not in further_in]
        edits = _through_variables(linted, shell, script, pastes)
        for paste in pastes:
            quoting = script.quoting_at(paste.match.start())
            way = _way_in_shell(paste, quoting, shell, paste.match.start())
            if quoting == "single" and shell.spelt(paste.match.start(), "'\"") == "'\"":
                way = _way_in_single_quotes(script, paste)
            fault = finding_at(
                shell.offset_of(paste.match.start()),
                f"`{paste.match[0]}` is pasted in as code, so a quote in it breaks the step and "
                f"`$(…)` in it runs. {way}",
                edits,
            )
            if paste.is_tame:
                fault = replace(fault, severity="hint")
            yield fault


def _as_code(linted: LintedText, shell: ShellText) -> Iterator[Paste]:
    """The pastes that this shell parses."""
    for paste in _pastes(linted, shell.step, shell.text):
        if read_script(shell.text).quoting_at(paste.match.start()) not in ("verbatim", "comment"):
            yield paste


def _read_further_in(linted: LintedText, shell: ShellText) -> set[int]:
    """The places of the pastes that an inner shell parses.

    The innermost such shell must read the variable. If one further out did, it would only paste
    the value into the inner script in its turn.
    """
    found = set()
    for inner in shell.inner:
        assert inner.code
        starts = {paste.match.start() for paste in _as_code(linted, inner)}
        found |= set(map(inner.code.excerpt.offset_of, starts | _read_further_in(linted, inner)))
    return found


def _through_variables(
    linted: LintedText, shell: ShellText, script: Script, pastes: list[Paste]
) -> list[Edit]:
    """One repair for all the pastes of a shell text, which reads each value from a variable.

    The shell never parses a variable's value as code. Lobster already sets a variable for each
    arg. A result needs a new entry under the step's `env:`, and if that cannot be added, nothing
    is changed, since the text would read a variable that is not set.
    """
    edits = []
    wanted: dict[str, str] = {}  # each variable, and the reference that it is to carry
    for paste in pastes:
        edit = _read_variable(script, paste)
        if edit is None:
            continue
        name, written = str(paste.variable), paste.match[0]
        # When two references come to the same name, the first gets it and the second stays.
        if paste.is_arg or wanted.setdefault(name, written) == written:
            edits.append(edit)
    repair = shell.edit(_without_empty_quotes(script, edits)) if edits else []
    if not repair:
        return []
    env = linted.outline.env_of(shell.step)
    missing = {name: written for name, written in wanted.items() if name not in env}
    if missing:
        entry = splice.add_env(shell.step.node, missing)
        if not entry:
            return []
        repair.append(entry)
    return repair


def _read_variable(script: Script, paste: Paste) -> Edit | None:
    """The same value read from a variable, unless the author may want it parsed as shell."""
    start, end = paste.match.span()
    quoting, default = script.quoting_at(start), js.to_text(paste.default)
    if paste.variable is None or script.text[:start].endswith("\\"):
        return None
    if quoting == "single":  # no variable is read in there, so close the quotes and reopen them
        return Edit(start, end, f"'\"${paste.variable}\"'")
    if re.search(r"[$`\\]", default):  # the default counts on being expanded
        return None
    if quoting == "double":
        runs_on = re.match(r"\w", script.text[end:], re.ASCII)
        if runs_on:
            return Edit(start, end, f"${{{paste.variable}}}")
        return Edit(start, end, f"${paste.variable}")
    # Outside quotes, a value such as `-a -b` is split into words, and our quotes would stop that.
    is_program = any(command.words[0].start == start for command in script.commands)
    if _is_one_word(paste) and not is_program:
        return Edit(start, end, f'"${paste.variable}"')
    return None


def _is_one_word(paste: Paste) -> bool:
    """Whether the value seems meant as one word. A part of a result is, and a whole one is not."""
    if not paste.is_arg:
        return "." in paste.match[2]
    if paste.default is js.UNDEFINED:
        return True
    return re.fullmatch(r"[\w@%+=:,./-]+", js.to_text(paste.default)) is not None


def _without_empty_quotes(script: Script, edits: list[Edit]) -> list[Edit]:
    """The edits, without the `''` that one leaves at either end of a single-quoted string."""
    quoted = [span for span in script.spans if span.quoting == "single"]
    opens, closes = {span.start for span in quoted}, {span.end for span in quoted}
    tidy = []
    for start, end, text in edits:
        if text.startswith("'") and start - 1 in opens:
            start, text = start - 1, text[1:]
        if text.endswith("'") and end + 1 in closes:
            end, text = end + 1, text[:-1]
        tidy.append(Edit(start, end, text))
    return tidy


@rule("pasted-into-pipeline", "warning")
def pasted_into_pipeline(linted: LintedText) -> Iterator[Finding]:
    """An arg or a result is pasted into a stage's text, where a quote or a `|` breaks it."""
    for step, node, stage, _ in linted.stages:
        shell = script_word(stage)
        for paste in _pastes(linted, step, node.value[stage.start : stage.end]):
            at = stage.start + paste.match.start()
            is_in_shell_text = shell and shell.start <= at < shell.end  # see `pasted-into-shell`
            if paste.is_tame or is_in_shell_text:
                continue
            way = _way_in_stage(stage, "it", paste.match[0])
            yield finding_at(
                node.offset_of(at),
                f"`{paste.match[0]}` is pasted in unescaped, so a quote in it breaks the stage. {way}",
            )
