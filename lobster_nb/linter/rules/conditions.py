"""Conditions that cannot be read, or that always come out the same."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

from lobster_nb.language import js
from lobster_nb.language.conditions import (
    COMPARISONS,
    Constant,
    Expression,
    Operation,
    Reference,
    walk,
)
from lobster_nb.language.outline import StepOutline
from lobster_nb.language.references import ARG, REFERENCE
from lobster_nb.language.source import SourceError
from lobster_nb.linter.linted_text import LintedText, Text
from lobster_nb.linter.registry import Fault, rule

_FLAGS = ("approved", "skipped", "error")
_NO_NEWLINE = re.compile(r"""\bprintf\b(?!.*\\n)|echo -n|\btr -d|jq -\w*j|head -c|\.write\(|end=""")
_ENDS_WITH_ECHO = re.compile(r"\becho [^|\n]*(\s*(fi|esac|done))*\s*$")


@rule("bad-condition", "error")
def bad_condition(linted: LintedText) -> Iterator[Fault]:
    """A condition is outside Lobster's grammar, so the run fails when it gets there."""
    for step in linted.steps:
        if step.condition and not isinstance(step.condition.value, str | bool | None):
            yield Fault(
                step.condition.start, "The run fails here. A condition is text, true or false."
            )
    for text, parsed in linted.conditions:
        if isinstance(parsed, SourceError) and not text.node.tag:
            offset = text.node.offset_of(parsed.offset)
            if not re.compile(r"\[\d+\]").match(text.node.value, parsed.offset):  # its own rule
                yield Fault(offset, f"The run fails here. {parsed.message}")


def _comparisons(expression: Expression) -> Iterator[tuple[Reference, str, js.Value]]:
    for part in walk(expression):
        if isinstance(part, Operation) and part.sign in COMPARISONS:
            for left, right in (part.operands, part.operands[::-1]):
                if isinstance(left, Reference) and isinstance(right, Constant):
                    yield left, part.sign, right.value


def _conjuncts(expression: Expression) -> Iterator[Expression]:
    if isinstance(expression, Operation) and expression.sign == "&&":
        for operand in expression.operands:
            yield from _conjuncts(operand)
    else:
        yield expression


def _readable(linted: LintedText) -> Iterator[tuple[Text, Expression]]:
    return ((text, each) for text, each in linted.conditions if not isinstance(each, SourceError))


@rule("constant-condition", "error")
def constant_condition(linted: LintedText) -> Iterator[Fault]:
    """A comparison comes out the same whatever the steps do."""
    for text, expression in _readable(linted):
        for reference, sign, value in _comparisons(expression):
            owner = linted.resolve(reference.step, text.step)
            if owner and (fault := _why_constant(linted, owner, reference, sign, value)):
                yield fault._replace(offset=text.node.offset_of(reference.offset))
        wanted: dict[tuple[str, str], js.Value] = {}
        for part in _conjuncts(expression):
            is_equality = isinstance(part, Operation) and part.sign == "=="
            for reference, _, value in _comparisons(part) if is_equality else ():
                if not js.same(wanted.setdefault(reference[:2], value), value):
                    message = (
                        "One value cannot equal both, so the step never runs. Did you mean `||`?"
                    )
                    yield Fault(text.node.offset_of(reference.offset), message)
        if isinstance(expression, Reference) and expression.path == "stdout":
            owner = linted.resolve(expression.step, text.step)
            if owner and owner.shell and re.search(r"""echo ["']?(false|0)\b""", owner.shell.value):
                message = f'Any text counts as true, "false" too. Test `${owner.id}.json`.'
                yield Fault(text.node.start, message)


def _why_constant(
    linted: LintedText, owner: StepOutline, reference: Reference, sign: str, value: js.Value
) -> Fault | None:
    name = f"${reference.step}.{reference.path}"
    if isinstance(value, str):
        inner = ARG.search(value) or REFERENCE.search(value)
        if inner and (inner[1] in linted.args or inner[1] in linted.outline.names):
            return Fault(
                0, f"`{inner[0]}` is not expanded inside a condition's quotes. Compare two steps."
            )
    if sign in js.ORDERINGS:
        is_number = js.is_number(value) or (
            isinstance(value, str) and not math.isnan(js.to_number(value))
        )
        return (
            None
            if is_number
            else Fault(0, f"`{sign}` holds only between numbers. Use `==` or `jq`.")
        )
    if (
        reference.path in _FLAGS
        and value is not True
        and (reference.path, value) != ("approved", False)
    ):
        return Fault(
            0,
            f'`{name}` is true or missing, never {js.stringify(value)}. Write `{name}` or "!{name}".',
        )
    if reference.path == "stdout" and not isinstance(value, str):
        return Fault(
            0,
            f"`{name}` is text, which never equals {js.stringify(value)}. Use `${reference.step}.json`.",
        )
    if reference.path == "stdout" and value and "\n" not in value and owner.id == reference.step:
        return _trailing_newline(owner, name)
    return None


def _trailing_newline(owner: StepOutline, name: str) -> Fault | None:
    if owner.shell is None or _NO_NEWLINE.search(owner.shell.value):
        return None
    return Fault(
        0,
        f"`{name}` keeps the newline at its end, so it never equals this text. "
        f"Print with `printf %s`, or print JSON and compare `${owner.id}.json`.",
        severity="error" if _ENDS_WITH_ECHO.search(owner.shell.value) else "warning",
    )


def _denied(part: Expression) -> Reference | None:
    """The reference that this part needs to be false."""
    if isinstance(part, Operation) and part.sign == "!":
        inner = part.operands[0]
        found = (ref for ref, *test in _comparisons(inner) if test == ["==", True])
        is_comparison = isinstance(inner, Operation) and inner.sign == "=="
        return (
            inner if isinstance(inner, Reference) else next(found, None) if is_comparison else None
        )
    if isinstance(part, Operation) and part.sign in COMPARISONS:
        tests = (["==", False], ["!=", True])
        return next((ref for ref, *test in _comparisons(part) if test in tests), None)
    return None


@rule("rejection-branch", "error")
def rejection_branch(linted: LintedText) -> Iterator[Fault]:
    """A step waits for a rejection, but a rejection ends the run."""
    for text, expression in _readable(linted):
        for part in _conjuncts(expression):
            reference = _denied(part)
            gate = linted.resolve(reference.step, text.step) if reference else None
            if not (reference and reference.path == "approved" and gate and gate.is_gate):
                continue
            wants_false = isinstance(part, Operation) and part.sign == "=="
            if wants_false or not (gate.condition or gate.get("on_error") == "continue"):
                yield Fault(
                    text.node.offset_of(reference.offset),
                    f"Rejecting `{gate.id}` cancels the whole run, so this step never runs. "
                    'Let the caller handle `status: "cancelled"`.',
                )


@rule("loop-over-text", "error")
def loop_over_text(linted: LintedText) -> Iterator[Fault]:
    """`for_each` is given text, and it takes only a list."""
    for text in linted.texts:
        reference = REFERENCE.fullmatch(text.node.value.strip())
        if text.key == "for_each" and not (reference and reference[2] != "stdout"):
            source = reference[1] if reference else "step"
            yield Fault(
                text.node.start,
                f"This is text, so the loop fails. Name a list, as in `${source}.json`.",
            )
