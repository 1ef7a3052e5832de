"""The newline that ends a step's output, where a variable carries it into an argument.

A shell's `$(…)` drops that newline, so people expect `$step.stdout` to. Lobster keeps it. It does
no harm at the end of a message or of JSON, but it makes another name of a path, a URL or an id.
The script's text shows where a variable is used, which covers filters, redirections and real runs.
The calls show what arrived, which covers a value that went through other variables or scripts.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from lobster_nb.checks.data.step import WrittenStep
from lobster_nb.checks.finding import Finding, Severity, finding_at, rule
from lobster_nb.engine.context import Ended
from lobster_nb.language import js
from lobster_nb.language.references import REFERENCE
from lobster_nb.language.shell.interpreters import language_of
from lobster_nb.language.shell.programs import Start, inline_script_index, read_text
from lobster_nb.language.shell.scan import ShellWord
from lobster_nb.language.shell.script import Script, read_script
from lobster_nb.tools.calls import script_of

# These print a word, or read it as a number, a date or code, so a newline at its end is lost.
_DO_NOT_MIND = ("echo", "printf", "date", "eval", "export", "local", "readonly", ":", "true")
_TESTS_NO_TEXT = re.compile(r"-(n|z|eq|ne|lt|le|gt|ge)")
_JQ_TRIMS = re.compile(r"trim|tonumber|fromjson|sub\(|split")
_FORMAT = re.compile(r"%[-\d.]*[a-z]")


@rule("trailing-newline", "error", Ended)
def trailing_newline(ended: Ended, site: WrittenStep) -> Iterator[Finding]:
    """`env:` carries the newline that ends a step's output into an argument, a path or a URL."""
    if not any(".stdout" in program.text for program in site.programs):
        return
    for name, written in site.variables.items():
        if ".stdout" not in written or "\n" in written:
            continue
        value = site.env.get(name, "")
        outputs = [each[0] for each in REFERENCE.finditer(written) if each[2] == "stdout"]
        is_one_line = value.strip() and 0 < value.count("\n") <= len(outputs)
        if not is_one_line or isinstance(js.parse_or_undefined(value), list | dict):
            continue
        harms = {*_in_text(ended.command.text, name, value), *_in_calls(value, site)} - {None}
        if not harms:
            continue
        strip = f'printf %s "${name}"'
        if "\n" in value[:-1]:
            strip += " | tr -d '\\n'"
        yield finding_at(
            site,
            f"`{outputs[0]}` ends in a newline, which `${name}` carries into an argument or a "
            f"path. To drop it, start the command with `{name}=$({strip});`.",
            severity="error" if "error" in harms else "warning",
            subject=name,
        )


def _in_calls(value: str, site: WrittenStep) -> Iterator[Severity | None]:
    for call in (each.call for each in site.calls if not script_of(each.call)):
        for argument in call.argv[1:]:
            if value in argument and len(argument.replace(value, "x").split()) == 1:
                yield _harm(argument, call.argv)


def _in_text(text: str, name: str, value: str) -> Iterator[Severity | None]:
    starts = read_text(text).starts
    scripts = {each.text: each for each in (read_script(text), *(s.script for s in starts))}
    if any(name in script.assignments for script in scripts.values()):
        return
    for script in scripts.values():
        for target in (*script.inputs, *(target for _, target in script.outputs)):
            if "\n" in _filled(target, script, name, value):
                yield "error"
    for start in {each.statement: each for each in starts}.values():  # the last is what is wrapped
        for index, word in enumerate(start.words):
            argument = _filled(word, start.script, name, value)
            if "\n" in argument and index != inline_script_index(start.written):
                yield _harm_in_command(argument, start, index)


def _filled(word: ShellWord, script: Script, name: str, value: str) -> str:
    """The word with the variable's value in it. It is empty if the newline does not get there."""
    for use in re.finditer(rf"\${name}\b|\$\{{{name}(:?[-?][^}}]*)?\}}", word.text):
        before, after = word.text[: use.start()], word.text[use.end() :]
        quoting = script.quoting_at(word.start + use.start())
        is_in_a_command = before.count("(") > before.count(")") or before.count("`") % 2
        is_split_off = quoting == "bare" and not after and "\n" not in value[:-1]
        if quoting not in ("bare", "double") or is_in_a_command or is_split_off:
            continue
        if "\n" not in word.text and not before.endswith("\\"):
            return before.replace('"', "") + value + after.replace('"', "")
    return ""


def _harm_in_command(argument: str, start: Start, index: int) -> Severity | None:
    argv = start.written
    if argv[0] == "printf" and index > 1:
        places = list(_FORMAT.finditer(argv[1]))
        place = places[(index - 2) % len(places)] if places else None
        if place and place[0] == "%s" and re.match(r'["/.?&]', argv[1][place.end() :]):
            return "error"
    if argv[0] in ("[", "[[", "test") and any(map(_TESTS_NO_TEXT.fullmatch, argv)):
        return None
    if argv[0] == "jq" and (argv[index - 2] == "--argjson" or _JQ_TRIMS.search(" ".join(argv))):
        return None
    return _harm(argument, argv)


def _harm(argument: str, argv: list[str]) -> Severity | None:
    """What a newline does in this argument of this command."""
    before, _, after = argument.partition("\n")
    is_prose = " " in before + after
    if after.strip():
        is_in_a_name = not is_prose or re.match(r"[/?&\\]|\.\w", after)
        return "error" if is_in_a_name else "warning"
    if is_prose or argv[0] in _DO_NOT_MIND:
        return None
    # A script may well trim its arguments.
    program = posixpath.basename(argv[0])
    is_script = "/" in argv[0] or language_of(program)
    return "warning" if is_script and "/" not in before else "error"
