"""Python, Node and `jq` code that is written inside a step, which plain mocks may never run."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import NamedTuple

from lobster_nb.checks.compilers import Complaint, complaint_of
from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.language.outline import ShellText, code_word
from lobster_nb.language.shell.excerpt import UNKNOWN
from lobster_nb.language.shell.interpreters import JQ_VARIABLES, language_of
from lobster_nb.language.shell.programs import InlineCode, inline_code, system_name

_MOST_VALUES_VARIED = 4
# A reference that is spelt wrongly has a rule of its own. In Node these are code.
_MISSPELT = r"\$\{[\w.\[\]-]+\}|\$?\{\{ *[\w.$-]+ *\}\}"


class _Code(NamedTuple):
    argv: list[str]
    text: str
    offset_of: Callable[[int], int]

    @property
    def name(self) -> str:
        """A program in some folder of the author's is not ours to start, so it has none."""
        return system_name(self.argv[0])


class _Question(NamedTuple):
    name: str
    parts: tuple[str, ...]  # the code, less the values between them that only a run knows
    variables: tuple[str, ...]


@rule("code-syntax", "error")
def code_syntax(linted: LintedText) -> Iterator[Finding]:
    """Inline Python or Node, or a `jq` filter, does not compile. The installed program is asked."""
    codes = [
        code
        for code in _codes(linted)
        if code.name == "jq" or language_of(code.name) in ("python", "node")
    ]
    # Steps often repeat their code, so each is put to its program once, and side by side.
    questions = [_question_about(code, linted.outline.pasted) for code in codes]
    distinct = list(dict.fromkeys(questions))
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        complaints = dict(zip(distinct, pool.map(_certain_complaint, distinct), strict=True))
    for code, question in zip(codes, questions, strict=True):
        if complaint := complaints[question]:
            yield _finding_in(code, complaint, has_values=len(question.parts) > 1)


def _codes(linted: LintedText) -> Iterator[_Code]:
    for shell, script in linted.shells:
        for command in () if script.unclosed_quotes else script.commands:
            code = inline_code(script, command, linted.outline.pasted)
            if code and not _is_completed_later(shell, code):
                yield _in_shell(shell, code)
    for step, node, stage, _ in linted.stages:
        if word := code_word(stage):
            argv = [each.value for each in stage.positional]
            yield _Code(argv, word.value, ShellText(step, node, word).offset_of)


def _in_shell(shell: ShellText, code: InlineCode) -> _Code:
    argv = [word.unquoted for word in code.words]
    return _Code(argv, code.excerpt.text, lambda at: shell.offset_of(code.excerpt.offset_of(at)))


def _is_completed_later(shell: ShellText, code: InlineCode) -> bool:
    """Whether `xargs` may fill in the code, or a variable may hold more of `jq`'s options."""
    layers = [code, *(each.code for each in shell.outwards() if each.code)]
    if any(system_name(word) == "xargs" for each in layers for word in each.wrappers):
        return True
    return system_name(code.program) == "jq" and any(
        re.match(r'\$|"\$(@|\{\w*\[?@)', word.text)
        or (one.text in JQ_VARIABLES and not word.literal)
        for one, word in pairwise(code.words)
        if word.start > code.excerpt.places[0].start or one.text.startswith("-")
    )


def _question_about(code: _Code, pasted: re.Pattern[str]) -> _Question:
    values = f"{pasted.pattern}|{re.escape(UNKNOWN)}"
    if language_of(code.name) != "node":
        values += f"|{_MISSPELT}"
    variables = tuple(name for option, name in pairwise(code.argv) if option in JQ_VARIABLES)
    return _Question(code.name, tuple(re.split(values, code.text)), variables)


def _certain_complaint(question: _Question) -> Complaint | None:
    """What is wrong with the code, whichever values stand between its parts.

    A name and a number in their place must get the same complaint. And since a value may also be
    a sign or nothing, the code must stay wrong with those. `length` is a name that `jq` knows too.
    """
    name, parts, variables = question
    complaint = complaint_of(name, "length".join(parts), variables)
    other = complaint and complaint_of(name, "1".join(parts), variables)
    if not (complaint and other and (complaint.reason, complaint.line) == other[:2]):
        return None
    texts = [
        "length".join(parts[:at]) + value + "length".join(parts[at:])
        for at in range(1, len(parts))[:_MOST_VALUES_VARIED]
        for value in ("", "+")
    ]
    texts.append("".join(parts))
    return complaint if all(complaint_of(name, text, variables) for text in texts) else None


def _finding_in(code: _Code, complaint: Complaint, *, has_values: bool) -> Finding:
    lines = code.text.rstrip().split("\n")[: complaint.line]
    indent = len(lines[-1]) - len(lines[-1].lstrip())
    column = indent if has_values else max(indent, min(complaint.column, len(lines[-1])) - 1)
    offset = code.offset_of(sum(len(line) + 1 for line in lines[:-1]) + column)
    # Python's line numbers count from the start of the code, and not of the file.
    reason = re.sub(r" \(detected at line \d+\)| on line \d+", "", complaint.reason).rstrip(".")
    end = "" if reason.endswith("?") else "."
    if complaint.may_be_too_old:
        message = f"The `{code.name}` here cannot read this code, though a newer one may: {reason}"
        return finding_at(offset, message + end, severity="hint")
    message = f"`{code.name}` cannot read this code, so it runs none of it: {reason}{end}"
    if code.name == "jq" and (unset := re.fullmatch(r"\$(\w+) is not defined", reason)):
        message += f" Pass it with `--arg {unset[1]} VALUE`."
    return finding_at(offset, message, severity="warning" if has_values else "error")
