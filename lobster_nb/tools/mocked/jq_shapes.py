"""What a `jq` filter asks of its input, and the shape of what it prints.

The filter is worked out while it is parsed, on shapes in place of values. One shape stands for all
the results of an expression. What is not understood gives the caller's `unknown`, so that the caller
can tell whether anything depends on it.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from lobster_nb.language import js
from lobster_nb.tools.mocked.shapes import (
    LIKE,
    OPPOSITES,
    REPEATED,
    TRUTHY,
    UNKNOWN,
    Constant,
    Count,
    ListOf,
    Made,
    Printed,
    Shape,
    compared,
    joined,
    negated,
)

SAMPLE_TIME = "2026-01-01T00:00:00Z"

_INSERT = r"""\\\((?:[^()"]|"[^"]*"|\((?:[^()]|\([^()]*\))*+\))*+\)"""
_STRING = rf'"(?:{_INSERT}|\\.|[^"\\])*+"'
_TOKEN = re.compile(rf"#.*|{_STRING}|[.$@]?[A-Za-z_]\w*|\d+(?:\.\d+)?|//=?|[=!<>|+*/-]=|\S")
# How many words follow each option.
_OPTIONS = {"--arg": 2, "--argjson": 2, "--slurpfile": 2, "--rawfile": 2, "--indent": 1, "-L": 1}
# The operators, from the loosest to the tightest.
_LEVELS = (
    (",",),
    ("//",),
    ("=", "|=", "+=", "-=", "*=", "/=", "//="),
    ("or",),
    ("and",),
    tuple(OPPOSITES),
    ("+", "-"),
    ("*", "/", "%"),
)
_LITERALS = {"true": True, "false": False, "null": None}
# The functions that need one kind of input, with a sample of it.
_TAKES: dict[str, js.Value] = {
    **dict.fromkeys(("floor", "ceil", "round", "sqrt", "abs", "tonumber", "todate"), 1),
    **dict.fromkeys(("ascii_downcase", "ascii_upcase", "ltrimstr", "rtrimstr"), "text"),
    **dict.fromkeys(("sub", "gsub"), "text"),
    **dict.fromkeys(("fromdate", "fromdateiso8601"), SAMPLE_TIME),
}
_KEEP_ITEMS = ("sort", "sort_by", "unique", "unique_by", "reverse")
_PICK_AN_ITEM = ("first", "last", "min", "max", "min_by", "max_by")
_LOOK_AT_ITEMS = (*_KEEP_ITEMS, "min_by", "max_by", "map", "group_by", "any", "all")


class _NotUnderstood(Exception):
    pass


def after_jq(
    words: Sequence[str], given: Shape, unknown: Shape, value_of: Callable[[str], Shape]
) -> Shape:
    """What `jq` prints with these words. `value_of` gives the shape of a word."""
    rest, operands, letters, variables = list(words), [], "", {}
    while rest:
        word = rest.pop(0)
        if word in _OPTIONS:
            taken, rest = rest[: _OPTIONS[word]], rest[_OPTIONS[word] :]
            if word.startswith("--arg") and len(taken) == 2:
                value = value_of(taken[1])
                variables[f"${taken[0]}"] = value if word == "--arg" else as_json(value)
        elif re.fullmatch(r"--[a-z-]+|-[a-zA-Z]+", word):
            long = {"--null-input": "n", "--slurp": "s", "--exit-status": "e", "--raw-input": "R"}
            letters += long.get(word, "") if word.startswith("--") else word
        else:
            operands.append(word)
    if len(operands) > 1 or {"n", "R", "f"} & set(letters):
        given = unknown
    elif "s" in letters:
        given = ListOf(given)
    with suppress(_NotUnderstood, RecursionError):
        printed = _Filter("".join(operands[:1]) or ".", variables, unknown).whole(given.ask())
        return printed.ask(TRUTHY, True) if "e" in letters else printed
    return unknown


def as_json(shape: Shape) -> Shape:
    """What a program finds when it parses this."""
    if isinstance(shape, Constant) and isinstance(shape.value, str):
        return Constant(js.coalesce(js.parse_or_undefined(shape.value), shape.value))
    return shape.value if isinstance(shape, Printed) else shape


def leading_constant(text: str) -> js.Value:
    """The value that the text starts with, as JSON or as jq spells it. None if there is none."""
    with suppress(_NotUnderstood, RecursionError):
        shape = _Filter(text, {}, UNKNOWN).term(UNKNOWN)
        return shape.value if isinstance(shape, Constant) else None
    return None


class _Filter:
    """Each method reads one part of the grammar, and gives its result for the input `given`."""

    def __init__(self, text: str, variables: Mapping[str, Shape], unknown: Shape) -> None:
        tokens: list[str] = _TOKEN.findall(text)
        self._tokens = [each for each in reversed(tokens) if each[0] != "#"]
        self._variables = dict(variables)
        self._unknown = unknown

    @property
    def _next(self) -> str:
        return self._tokens[-1] if self._tokens else ""

    def _take(self, *wanted: str) -> str:
        return self._tokens.pop() if self._next in wanted else ""

    def _expect(self, *wanted: str) -> str:
        """One of these tokens, or any if none is named."""
        if not self._tokens or (wanted and self._next not in wanted):
            raise _NotUnderstood
        return self._tokens.pop()

    def whole(self, given: Shape) -> Shape:
        result = self._pipe(given)
        if self._tokens:
            raise _NotUnderstood
        return result

    def _pipe(self, given: Shape, level: int = 0) -> Shape:
        result = self._operation(given, level)
        if self._take("as"):
            self._variables[self._expect()] = result
            result = given
        return self._pipe(result, level) if self._take("|") else result

    def _closed_by(self, closer: str, given: Shape) -> Shape:
        result = self._pipe(given)
        self._expect(closer)
        return result

    def _operation(self, given: Shape, level: int) -> Shape:
        if level == len(_LEVELS):
            return self._path(given)
        left = self._operation(given, level + 1)
        while sign := self._take(*_LEVELS[level]):
            right = self._operation(left if sign == "|=" else given, level + 1)
            left = given if sign in _LEVELS[2] else self._combined(left, sign, right)
        return left

    def _combined(self, left: Shape, sign: str, right: Shape) -> Shape:
        if sign in OPPOSITES:
            return compared(left, sign, right)
        if sign in ("and", "or"):
            return joined([left, right], needs_all=sign == "and")
        if sign in (",", "//"):
            if isinstance(left, Constant) and isinstance(right, Constant):
                return self._unknown
            if sign == "//" and isinstance(right, Constant) and js.is_number(right.value):
                left.ask(LIKE, 1)
            elif sign == "//" and isinstance(right, Constant) and right.value == []:
                left.each()
            return right if isinstance(left, Constant) else left
        if sign == "+" and isinstance(right, Made):
            return Made(left, right.fields, left)
        known = [each.value for each in (left, right) if isinstance(each, Constant)]
        if sign == "+" and not known:  # it takes texts too, so other reads say which
            return left
        sample = known[0] if sign == "+" else 1
        for each in (left, right):
            each.ask(LIKE, "text" if isinstance(sample, str) else sample)
        return left if isinstance(sample, list | dict) else self._unknown

    def _path(self, given: Shape) -> Shape:
        result = self.term(given)
        while True:
            if re.fullmatch(r"\.\w+", self._next):
                result = result.field(self._expect()[1:])
            elif self._take("["):
                result = self._indexed(result, given)
            elif self._take("."):
                result = self._quoted_field(result)
            elif not self._take("?"):
                return result

    def _quoted_field(self, holder: Shape) -> Shape:
        return holder.field(self._expect()[1:-1]) if self._next.startswith('"') else holder

    def _indexed(self, holder: Shape, given: Shape) -> Shape:
        if self._take("]"):
            return holder.each()
        index = UNKNOWN if self._next == ":" else self._pipe(given)
        if self._take(":"):
            if not self._take("]"):
                self._closed_by("]", given)
            return holder
        self._expect("]")
        if not isinstance(index, Constant):
            return self._unknown
        if js.is_number(index.value) and index.value < 0:
            return holder.each()
        return holder.field(js.to_string(index.value))

    def term(self, given: Shape) -> Shape:
        token = self._expect()
        if token == ".":
            return self._quoted_field(given)
        if token[0] == ".":
            return given.field(token[1:])
        if token[0] == '"':
            return self._string(token, given)
        if token[0] in "0123456789":
            return Constant(js.number(token))
        if token[0] == "$":
            return self._variables.get(token, self._unknown)
        if token in _LITERALS:
            return Constant(_LITERALS[token])
        if token == "-":
            number = self._path(given)
            if isinstance(number, Constant) and js.is_number(number.value):
                return Constant(-number.value)
            return number.ask(LIKE, 1)
        return self._construct(token, given)

    def _construct(self, token: str, given: Shape) -> Shape:
        if token == "(":
            return self._closed_by(")", given)
        if token == "[":
            return self._list(given)
        if token == "{":
            return self._object(given)
        if token == "if":
            return self._choice(given)
        if token == "try":
            result = self._path(given)
            if self._take("catch"):
                self._path(UNKNOWN)
            return result
        if token in ("reduce", "foreach"):
            return self._fold(given)
        return self._function(token, given)

    def _string(self, token: str, given: Shape) -> Shape:
        inserts = re.findall(_INSERT, token)
        for insert in inserts:
            _Filter(insert[2:-1], self._variables, self._unknown).whole(given)
        if inserts:
            return Made(given, {})
        return Constant(js.coalesce(js.parse_or_undefined(token), token[1:-1]))

    def _list(self, given: Shape) -> Shape:
        if self._take("]"):
            return Constant([])
        parts = [self._operation(given, 1)]
        while self._take(","):
            parts.append(self._operation(given, 1))
        item = next((each for each in parts if not isinstance(each, Constant)), None)
        if self._take("|"):
            item = self._pipe(item or UNKNOWN)
        self._expect("]")
        values = [each.value for each in parts if isinstance(each, Constant)]
        return Constant(values) if item is None else ListOf(item)

    def _object(self, given: Shape) -> Shape:
        fields = {}
        while not self._take("}"):
            key = self._expect()
            if key == "(":
                self._closed_by(")", given)
            name = key.strip('"').removeprefix("$")
            if self._take(":"):
                fields[name] = self._pipe(given, 1)
            else:
                fields[name] = self._variables.get(key) or given.field(name)
            self._take(",")
        values = {name: each.value for name, each in fields.items() if isinstance(each, Constant)}
        return Constant(values) if len(values) == len(fields) else Made(given, fields)

    def _choice(self, given: Shape) -> Shape:
        """The branch that the data is made to take: the first, unless that is an error."""
        test = self._closed_by("then", given)
        is_an_error = self._next in ("error", "halt_error")
        first, other = self._pipe(given), given
        test.ask(TRUTHY, not is_an_error)
        match self._expect("elif", "else", "end"):
            case "elif":
                other = self._choice(given)
            case "else":
                other = self._closed_by("end", given)
        return other if is_an_error else first

    def _fold(self, given: Shape) -> Shape:
        item = self._path(given)
        self._expect("as")
        self._variables[self._expect()] = item
        start = self._arguments(given, later=Constant(0))[:1]
        return start[0] if start and not isinstance(start[0], Constant) else self._unknown

    def _arguments(self, given: Shape, later: Shape | None = None) -> list[Shape]:
        if not self._take("("):
            return []
        arguments = [self._pipe(given)]
        while self._expect(";", ")") == ";":
            arguments.append(self._pipe(later or given))
        return arguments

    def _function(self, name: str, given: Shape) -> Shape:
        if not re.fullmatch(r"@?\w+", name) or name == "def":
            raise _NotUnderstood
        item = given.each() if name in _LOOK_AT_ITEMS else given
        arguments = self._arguments(item)
        first = arguments[0] if arguments else item
        if isinstance(first, Constant) and (test := _text_test(name, given, first.value)):
            return test
        if name in _TAKES:
            given.ask(LIKE, _TAKES[name])
            return self._unknown if name.startswith(("from", "todate")) else given
        if name in _PICK_AN_ITEM:
            return first if arguments and "_" not in name else given.each()
        if name == "limit" and arguments:
            return arguments[-1]
        return _applied(name, given, item, first) or self._unknown


def _text_test(name: str, given: Shape, text: js.Value) -> Shape | None:
    if not isinstance(text, str):
        return None
    if name == "test":
        text = re.sub(r"\(\?i\)|[\\^$()]|\.[*+]", "", text.partition("|")[0])
    if name in ("test", "startswith", "endswith", "contains"):
        return compared(given, "==", Constant(text))
    return given.field(text) if name == "has" else None


def _applied(name: str, given: Shape, item: Shape, argument: Shape) -> Shape | None:
    """The result of a function. `item` is what its argument was worked out for."""
    match name:
        case "select":
            return given.where(argument)
        case "map":
            return ListOf(argument)
        case "group_by":
            return ListOf(_Group(item))
        case "length":
            return _length(given)
        case "not":
            return negated(given)
        case "any" | "all":
            return argument
        case "add":
            return given.each().ask(LIKE, 1)
        case "join" | "@csv" | "@tsv":
            given.each()
            return Made(given, {})
        case "split":
            return ListOf(given.ask(LIKE, "text"))
        case "tostring" | "tojson" | "@json" | "@text" | "@sh" | "@uri" | "@base64":
            return Printed(given)
    return given if name in (*_KEEP_ITEMS, "del", "values") else None


class _Group(ListOf):
    """Items that share a key."""


def _length(value: Shape) -> Shape:
    return Count(value.item, REPEATED) if isinstance(value, _Group) else Count(value.items().ask())
