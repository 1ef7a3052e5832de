"""Conditions that cannot be read, or that always come out the same.

Lobster reads a condition only when the run reaches its step, and skips the step in silence if it
is false. `==` converts nothing, so the text "0" is not the number 0, and missing is not false.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import replace

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.gates import can_be_passed
from lobster_nb.checks.text.linted_text import LintedText, Text
from lobster_nb.language import js, schema
from lobster_nb.language.conditions import (
    COMPARISONS,
    Constant,
    Expression,
    Operation,
    Reference,
    evaluate,
    walk,
)
from lobster_nb.language.outline import StepOutline, shell_texts
from lobster_nb.language.references import ARG, REFERENCE, Scope
from lobster_nb.language.source import SourceError

_PLAIN_VALUES: list[js.Value] = [None, True, False, 0, 1, "", "other", "another value", [], {}]
_HARD_TO_SAMPLE = re.compile(r'"(pattern|multipleOf|\$ref|if|not|oneOf|anyOf|allOf)":')
# The fields of a result that are either true or missing.
_FLAGS = ("approved", "skipped", "error")
# Signs that a command's output does not end with a newline, and the sign that it surely does.
_NO_NEWLINE = re.compile(r"""\bprintf\b(?!.*\\n)|echo -n|\btr -d|jq -\w*j|head -c|\.write\(|end=""")
_ENDS_WITH_ECHO = re.compile(r"\becho [^|\n]*(\s*(fi|esac|done))*\s*$")


@rule("bad-condition", "error")
def bad_condition(linted: LintedText) -> Iterator[Finding]:
    """A condition is outside Lobster's grammar, so the run fails when it gets there."""
    for step in linted.steps:
        if step.condition and not isinstance(step.condition.value, str | bool | None):
            yield finding_at(
                step.condition.start, "The run fails here. A condition is text, true or false."
            )
    for text, parsed in linted.conditions:
        # A tag and an index have rules of their own, `yaml-tag` and `bracket-index`.
        if isinstance(parsed, SourceError) and not text.node.tag:
            offset = text.node.offset_of(parsed.offset)
            if not re.compile(r"\[\d+\]").match(text.node.value, parsed.offset):
                yield finding_at(offset, f"The run fails here. {parsed.message}")


def _comparisons(expression: Expression) -> Iterator[tuple[Reference, str, js.Value]]:
    """Each comparison of a reference with a constant, whichever of them comes first."""
    for part in walk(expression):
        if isinstance(part, Operation) and part.sign in COMPARISONS:
            for left, right in (part.operands, part.operands[::-1]):
                if isinstance(left, Reference) and isinstance(right, Constant):
                    yield left, part.sign, right.value


def _conjuncts(expression: Expression) -> Iterator[Expression]:
    """The parts joined by `&&`, each of which must hold for the step to run."""
    if isinstance(expression, Operation) and expression.sign == "&&":
        for operand in expression.operands:
            yield from _conjuncts(operand)
    else:
        yield expression


def _readable(linted: LintedText) -> Iterator[tuple[Text, Expression]]:
    """The conditions that parse. `bad-condition` reports the others."""
    return ((text, each) for text, each in linted.conditions if not isinstance(each, SourceError))


@rule("constant-condition", "error")
def constant_condition(linted: LintedText) -> Iterator[Finding]:
    """A comparison comes out the same whatever the steps do."""
    for text, expression in _readable(linted):
        for reference, sign, value in _comparisons(expression):
            owner = linted.resolve(reference.step, text.step)
            if owner is None:
                continue
            fault = _why_constant(linted, owner, reference, sign, value)
            if fault:
                yield replace(fault, offset=text.node.offset_of(reference.offset))
        yield from _contradictions(text, expression)
        if isinstance(expression, Reference) and expression.path == "stdout":
            owner = linted.resolve(expression.step, text.step)
            if owner and owner.shell and re.search(r"""echo ["']?(false|0)\b""", owner.shell.value):
                message = f'Any text counts as true, "false" too. Test `${owner.id}.json`.'
                yield finding_at(text.node.start, message)


def _is_equality(part: Expression) -> bool:
    return isinstance(part, Operation) and part.sign == "=="


def _contradictions(text: Text, expression: Expression) -> Iterator[Finding]:
    """Each place where `&&` needs a reference to equal a second, different value."""
    wanted: dict[tuple[str, str], js.Value] = {}
    for part in _conjuncts(expression):
        if not _is_equality(part):
            continue
        for reference, _, value in _comparisons(part):
            first_value = wanted.setdefault((reference.step, reference.path), value)
            if not js.same(first_value, value):
                message = "One value cannot equal both, so the step never runs. Did you mean `||`?"
                yield finding_at(text.node.offset_of(reference.offset), message)


def _why_constant(
    linted: LintedText, owner: StepOutline, reference: Reference, sign: str, value: js.Value
) -> Finding | None:
    """The fault, if what the reference can hold settles the comparison. The caller sets its offset."""
    # The field's name tells its type: `stdout` is text, and the flags are true or missing.
    # `json` can hold anything, so there only a constant that suits no value is reported.
    name = f"${reference.step}.{reference.path}"
    if isinstance(value, str):
        inner = ARG.search(value) or REFERENCE.search(value)
        if inner and (inner[1] in linted.args or inner[1] in linted.outline.names):
            return finding_at(
                0, f"`{inner[0]}` is not expanded inside a condition's quotes. Compare two steps."
            )
    if sign in js.ORDERINGS:
        is_number = js.is_number(value) or (
            isinstance(value, str) and not math.isnan(js.to_number(value))
        )
        if is_number:
            return None
        return finding_at(0, f"`{sign}` holds only between numbers. Use `==` or `jq`.")
    waits_for_rejection = (reference.path, value) == ("approved", False)  # see `rejection-branch`
    if reference.path in _FLAGS and value is not True and not waits_for_rejection:
        return finding_at(
            0,
            f'`{name}` is true or missing, never {js.stringify(value)}. Write `{name}` or "!{name}".',
        )
    if reference.path == "stdout" and not isinstance(value, str):
        return finding_at(
            0,
            f"`{name}` is text, which never equals {js.stringify(value)}. Use `${reference.step}.json`.",
        )
    if reference.path == "stdout" and value and "\n" not in value and owner.id == reference.step:
        return _trailing_newline(owner, name)
    return None


def _trailing_newline(owner: StepOutline, name: str) -> Finding | None:
    """The fault of comparing a command's output with text that has no newline.

    Lobster does not trim `stdout`. Most programs end with a newline, but only of `echo` do we
    know it, so for any other this is a warning.
    """
    if owner.shell is None or _NO_NEWLINE.search(owner.shell.value):
        return None
    message = (
        f"`{name}` keeps the newline at its end, so it never equals this text. "
        f"Print with `printf %s`, or print JSON and compare `${owner.id}.json`."
    )
    if any(_ENDS_WITH_ECHO.search(each.text) for each in shell_texts(owner)):
        return finding_at(0, message)
    return finding_at(0, message, severity="warning")


@rule("any-response-passes", "error")
def any_response_passes(linted: LintedText) -> Iterator[Finding]:
    """A condition on an input gate's response holds for every response that the gate accepts."""
    for text, expression in _readable(linted):
        by_gate: dict[str, list[Expression]] = {}
        for part in _conjuncts(expression):
            references = [each for each in walk(part) if isinstance(each, Reference)]
            if len({each.step for each in references}) == 1 and all(
                each.path.split(".")[0] == "response" for each in references
            ):
                by_gate.setdefault(references[0].step, []).append(part)
        for name, parts in by_gate.items():
            gate, tested = linted.resolve(name, text.step), Operation("&&", tuple(parts))
            form = js.field(gate.get("input"), "responseSchema") if gate else None
            # After a gate that can be skipped, the condition may be there to tell if it was asked.
            scopes = [Scope({}, {name: {"skipped": True}})] if gate and gate.condition else []
            responses = _responses_to_try(form, tested)
            scopes += [Scope({}, {name: {"response": each}}) for each in responses]
            if responses and all(js.truthy(evaluate(tested, scope)) for scope in scopes):
                first = next(each for each in walk(tested) if isinstance(each, Reference))
                field = js.field(js.field(form, "properties"), first.path.partition(".")[2])
                choice = next(iter(schema.choices_of(field or form)), True)
                yield finding_at(
                    text.node.offset_of(first.offset),
                    f"Every response that `{name}` accepts meets this, so the step runs whatever is "
                    f"answered. Test the value, as in `${name}.{first.path} == {js.stringify(choice)}`.",
                )


def _responses_to_try(form: js.Value, tested: Expression) -> list[js.Value]:
    """Valid responses with each kind of value in the tested fields. None if we cannot tell them."""
    if (
        not isinstance(form, dict)
        or schema.fault_in(form)
        or _HARD_TO_SAMPLE.search(js.stringify(form))
    ):
        return []
    literals = [each.value for each in walk(tested) if isinstance(each, Constant)]
    near = [each + step for each in literals if js.is_number(each) for step in (-1, -0.5, 0.5, 1)]
    responses = [schema.sample_of(form)]
    for path in {each.path for each in walk(tested) if isinstance(each, Reference)}:
        names = path.split(".")[1:]
        field = js.field(form.get("properties"), names[0]) if names else form
        if len(names) > 1:
            return []
        values = [
            *schema.choices_of(field),
            schema.sample_of(field),
            *literals,
            *near,
            *_PLAIN_VALUES,
        ]
        values += [field[key] for key in ("minimum", "maximum") if key in (field or {})]
        if names and isinstance(responses[0], dict):
            absent = [
                {key: item for key, item in each.items() if key != names[0]} for each in responses
            ]
            values = [
                *absent,
                *(each | {names[0]: value} for each in responses for value in values),
            ]
        responses = [each for each in values if not schema.violations(form, each)][:500]
        if not responses:
            break
    return responses


def _denied(part: Expression) -> Reference | None:
    """The reference that this part needs to be false.

    There are four ways to say so: `!$x`, `!($x == true)`, `$x == false` and `$x != true`.
    """
    if not isinstance(part, Operation):
        return None
    if part.sign == "!":
        inner = part.operands[0]
        if isinstance(inner, Reference):
            return inner
        if _is_equality(inner):
            return _first_tested(inner, [("==", True)])
    return _first_tested(part, [("==", False), ("!=", True)]) if part.sign in COMPARISONS else None


def _first_tested(part: Expression, tests: list[tuple[str, bool]]) -> Reference | None:
    """The first reference that is compared by one of these pairs of sign and value."""
    for reference, sign, value in _comparisons(part):
        if (sign, value) in tests:
            return reference
    return None


@rule("rejection-branch", "error")
def rejection_branch(linted: LintedText) -> Iterator[Finding]:
    """A step waits for a rejection, but a rejection ends the run."""
    for text, expression in _readable(linted):
        for part in _conjuncts(expression):
            reference = _denied(part)
            if reference is None or reference.path != "approved":
                continue
            gate = linted.resolve(reference.step, text.step)
            if gate is None or not gate.is_gate:
                continue
            # A gate that was skipped or failed leaves `approved` missing, so testing for "not
            # true" makes sense after such a gate. `== false` never holds, even then.
            if _is_equality(part) or not can_be_passed(gate):
                yield finding_at(
                    text.node.offset_of(reference.offset),
                    f"Rejecting `{gate.id}` cancels the whole run, so this step never runs. "
                    'Let the caller handle `status: "cancelled"`.',
                )


@rule("loop-over-text", "error")
def loop_over_text(linted: LintedText) -> Iterator[Finding]:
    """`for_each` is given text, and it takes only a list."""
    for text in linted.texts:
        if text.key != "for_each":
            continue
        reference = REFERENCE.fullmatch(text.node.value.strip())
        if reference is None:
            source = "step"
        elif reference[2] == "stdout":
            source = reference[1]
        else:
            continue
        message = f"This is text, so the loop fails. Name a list, as in `${source}.json`."
        yield finding_at(text.node.start, message)
