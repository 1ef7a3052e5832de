"""The grammar and meaning of `when:`.

A condition is parsed to a tree, which the engine evaluates and the linter and the explorer read.
Its references are looked up, never pasted, so a step's output cannot change what it says.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.references import REFERENCE, Scope
from lobster_nb.language.source import SourceError
from lobster_nb.phrases import shortened

MAX_DEPTH = 100
COMPARISONS = ("==", "!=", *js.ORDERINGS)

# `other` takes any character that fits nowhere else, so that the parser can point at it.
_TOKEN = re.compile(
    rf"""(?P<sign>&&|\|\||[=!<>]=|[<>!()])
      | (?P<reference>{REFERENCE.pattern})
      | (?P<string>"(?:[^"\\]++|\\.)*+"|'(?:[^'\\]++|\\.)*+')
      | (?P<number>-?\d+(?:\.\d+)?)
      | (?P<word>[A-Za-z_][\w-]*)
      | (?P<other>[^{js.WHITESPACE}])""",
    re.VERBOSE | re.ASCII | re.DOTALL,
)
_KEYWORDS = {"true": True, "false": False, "null": None}
# What to say when the parser stops at a habit from another language.
_ADVICE = {
    "${": "Conditions cannot read args. Print the arg in an earlier step, and test that step.",
    "[": "Write an index with a dot, as in `items.0`.",
    "=": "Compare with `==` or `!=`.",
    "and": "Write `&&`.",
    "or": "Write `||`.",
    "not": "Write `!`, and put the whole condition in quotes.",
    "$": "A reference needs a field, as in `$step.json` or `$step.approved`.",
    "{": "Lobster has no `{{ }}`. Write `$step.json.field == value`.",
}
_GRAMMAR = "A condition has `$step.field`, literals, `== != < <= > >=`, `! && ||` and brackets."


class Constant(NamedTuple):
    value: js.Value


class Reference(NamedTuple):
    """`$step.path`, with the offset of its `$` in the condition."""

    step: str
    path: str
    offset: int


class Operation(NamedTuple):
    """`!` has one operand, a comparison two, and `&&` and `||` two or more."""

    sign: str
    operands: tuple[Expression, ...]


Expression: TypeAlias = Constant | Reference | Operation


@lru_cache(maxsize=1024)
def parse_condition(text: str) -> Expression:
    """The condition as a tree. Raises SourceError, with an offset into the text."""
    parser = _Parser(text)
    expression = parser.either()
    if parser.tokens:
        raise parser.unexpected()
    return expression


class _Parser:
    """Recursive descent, with one method for each level of binding.

    From loosest to tightest they are `either` (`||`), `both` (`&&`), `comparison`, `unary` (`!` and
    brackets) and `atom`. The tokens are kept in reverse, so the next one is the last. A bare word
    is text only on the right of a comparison, as in `$a.json.state == open`.
    """

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = list(_TOKEN.finditer(text))[::-1]
        self.depth = 0

    def either(self) -> Expression:
        return self.chain("||", self.both)

    def both(self) -> Expression:
        return self.chain("&&", self.comparison)

    def chain(self, sign: str, operand: Callable[[], Expression]) -> Expression:
        """Operands joined by one sign. The result is flat, so a long chain adds no depth."""
        operands = [operand()]
        while self.accept(sign):
            operands.append(operand())
        return operands[0] if len(operands) == 1 else Operation(sign, tuple(operands))

    def comparison(self) -> Expression:
        """At most one comparison: `a < b < c` is an error."""
        left = self.unary(words_are_text=False)
        sign = self.accept(*COMPARISONS)
        return left if sign is None else Operation(sign, (left, self.unary(words_are_text=True)))

    def unary(self, words_are_text: bool) -> Expression:
        """Every nesting passes through here, so this is where depth is limited."""
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise SourceError(f"The condition nests past the limit of {MAX_DEPTH} levels.", 0)
        if self.accept("!"):
            expression: Expression = Operation("!", (self.unary(words_are_text),))
        elif self.accept("("):
            expression = self.either()
            if not self.accept(")"):
                raise self.unexpected()
        else:
            expression = self.atom(words_are_text)
        self.depth -= 1
        return expression

    def atom(self, words_are_text: bool) -> Expression:
        if not self.tokens:
            raise self.unexpected()
        kind, text = self.tokens[-1].lastgroup, self.tokens[-1][0]
        if kind == "reference":
            step, _, path = text[1:].partition(".")
            return Reference(step, path, self.tokens.pop().start())
        if kind == "string":
            value: js.Value = re.sub(r"(?s)\\(.)", r"\1", text[1:-1])
        elif kind == "number":
            value = js.number(text)
        elif kind == "word" and (words_are_text or text in _KEYWORDS):
            value = _KEYWORDS.get(text, text)
        else:
            raise self.unexpected()
        self.tokens.pop()
        return Constant(value)

    def accept(self, *signs: str) -> str | None:
        """Take the next token if it is one of these signs."""
        if self.tokens and self.tokens[-1][0] in signs:
            return self.tokens.pop()[0]
        return None

    def unexpected(self) -> SourceError:
        """The error for the next token, or for there being none."""
        if not self.tokens:
            advice = _GRAMMAR
            if not self.text:  # YAML reads an unquoted `!$a.b` as a tag with no text
                advice = "If it starts with `!`, put it in quotes."
            return SourceError(f"The condition ends too early. {advice}", len(self.text))
        token = self.tokens[-1]
        seen = "${" if self.text.startswith("${", token.start()) else token[0]
        advice = _ADVICE.get(seen, _GRAMMAR)
        return SourceError(f"The condition cannot be read at `{seen}`. {advice}", token.start())


def walk(expression: Expression) -> Iterator[Expression]:
    """The expression and all its parts, from left to right."""
    yield expression
    if isinstance(expression, Operation):
        for operand in expression.operands:
            yield from walk(operand)


def holds(condition: js.Value, scope: Scope) -> bool:
    """Whether a step with this `when:` runs. One with no condition does."""
    if condition is None or isinstance(condition, bool):
        return condition is not False
    if not isinstance(condition, str):
        raise LobsterError("A condition should be text, true or false.")
    return js.truthy(evaluate(parse_condition(condition), scope))


def evaluate(expression: Expression, scope: Scope) -> js.Value:
    """The expression's value. `==` converts nothing, so 1 and "1" differ, but `<` reads numbers."""
    if isinstance(expression, Constant):
        return expression.value
    if isinstance(expression, Reference):
        return scope.look_up(expression.step, expression.path)
    # Every operand is evaluated: Lobster never short-circuits.
    sign, values = expression.sign, [evaluate(part, scope) for part in expression.operands]
    if sign == "!":
        return not js.truthy(values[0])
    if sign == "&&":
        return all(map(js.truthy, values))
    if sign == "||":
        return any(map(js.truthy, values))
    if sign == "==":
        return js.same(*values)
    if sign == "!=":
        return not js.same(*values)
    return js.ORDERINGS[sign](*map(_numeric, values))


def _numeric(value: js.Value) -> float:
    """An operand of `<` and its kin. Null, booleans and blank text make the comparison false."""
    if js.is_number(value) or (isinstance(value, str) and js.trim(value)):
        return js.to_number(value)
    return math.nan


def explain(condition: js.Value, scope: Scope) -> str:
    """A condition with the values that decided it."""
    if not isinstance(condition, str):
        return js.to_string(condition)
    facts = {}
    for part in walk(parse_condition(condition)):
        if isinstance(part, Reference):
            value = evaluate(part, scope)
            text = js.stringify(value) if value is not js.UNDEFINED else "missing"
            facts[f"${part.step}.{part.path}"] = shortened(text, 80)
    if not facts:
        return condition.strip()
    values = ", ".join(f"{name} is {text}" for name, text in facts.items())
    return f"{condition.strip()}, and {values}"
