"""The fields that a `jq` filter counts on, and the values in which it looks for each.

This is no `jq`. It follows paths, pipes and `map` through given data, and treats the result of
anything else as unknown, which is an empty list of values: nothing is then looked up in it. A field
that the filter tests, or has a fallback for, is not counted on. A filter with a construct that is
not read here, such as `if` or `reduce`, counts on nothing.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from lobster_nb.language import js

Values = list[js.Value]

_TOKEN = re.compile(
    r"\s*(?:#.*\s*)*(\.?[A-Za-z_]\w*|[$@]\w+|\d[\d.]*|//=?|[-+*/%|=!<>]=|\.\.|\S|\Z)"
)
_TEXT = re.compile(r'(?:[^"\\]|\\[^(])*+("|\\\()')
_ARITHMETIC = ("+", "-", "*", "/", "%")
_TESTS = ("//", "==", "!=", "<", ">", "<=", ">=", "and", "or")
_NOT_READ = ("if", "try", "reduce", "foreach", "def", "label", "import", "include")
# These ask what a value is, or drop one that is null.
_GUARDS = (
    *("select", "values", "nulls", "not", "type", "has", "any", "all", "del", "empty"),
    *("strings", "numbers", "booleans", "arrays", "objects", "iterables", "scalars"),
)
_BY_EACH_ITEM = ("map", "sort_by", "unique_by", "group_by", "min_by", "max_by")
_KEEP_THE_ITEMS = ("sort_by", "unique_by", "sort", "unique", "reverse")
# Options that leave the input as it is and do not test the result, with how many words each takes.
_OPTIONS = {
    r"-[rcjaSMCs]+|--(raw-output|compact-output|join-output|sort-keys|tab|slurp)": 0,
    r"--indent": 1,
    r"--(arg|argjson|slurpfile|rawfile)": 2,
}


class FieldRead(NamedTuple):
    path: str  # as written, up to this field
    name: str
    holders: Values


def fields_read(words: Sequence[str | None], inputs: Values) -> list[FieldRead]:
    """For `jq` with these words and these values on its stdin. None is a word that is computed."""
    operands, rest = [], list(words)
    while rest:
        word = rest.pop(0)
        if word is None:
            return []
        if not word.startswith("-"):
            operands.append(word)
            continue
        takes = next((n for option, n in _OPTIONS.items() if re.fullmatch(option, word)), None)
        if takes is None:
            return []
        del rest[:takes]
        if re.fullmatch(r"-\w*s\w*|--slurp", word):
            inputs = [inputs]
    if len(operands) != 1:  # any other is a file, which is read in place of stdin
        return []
    reader = _Reader(operands[0])
    try:
        reader.pipe(inputs)
        reader.expect("")
    except (_NotRead, RecursionError):
        return []
    return reader.reads


class _NotRead(Exception):
    """The filter has a construct that is not read here."""


def _items_of(values: Values) -> Values:
    lists = (list(each.values()) if isinstance(each, dict) else each for each in values)
    return [item for each in lists if isinstance(each, list) for item in each]


class _Reader:
    """Each method reads one construct, and gives what that makes of the values."""

    def __init__(self, text: str) -> None:
        self.reads: list[FieldRead] = []
        self._text, self._at = text, 0
        self._guards = 0  # how many tests and fallbacks have been passed

    def _token(self) -> re.Match[str]:
        token = _TOKEN.match(self._text, self._at)
        assert token
        return token

    def _take(self, *wanted: str) -> str | None:
        """Pass the next token, if it is one of these or none is named."""
        token = self._token()
        if wanted and token[1] not in wanted:
            return None
        self._at = token.end()
        return token[1]

    def expect(self, wanted: str) -> None:
        if self._take(wanted) is None:
            raise _NotRead

    def _excuse(self, first: int) -> Values:
        """The reads from this one on may find nothing."""
        del self.reads[first:]
        self._guards += 1
        return []

    def pipe(self, values: Values, *, in_object: bool = False) -> Values:
        first = len(self.reads)
        while True:
            earlier, guards = len(self.reads), self._guards
            results = self._operation(values)
            while not in_object and self._take(","):
                self._operation(values)
                results = []
            if self._guards > guards:  # it may deal with a null that came down the pipe
                del self.reads[first:earlier]
            if not self._take("|"):
                return results
            values = results

    def _operation(self, values: Values) -> Values:
        first, is_test = len(self.reads), False
        results = self._path(values)
        while sign := self._take(*_ARITHMETIC, *_TESTS):
            self._path(values)
            results, is_test = [], is_test or sign in _TESTS
        return self._excuse(first) if is_test else results

    def _path(self, values: Values) -> Values:
        first, start = len(self.reads), self._token().start(1)
        if not re.match(r"\.\w", self._token()[1]):
            values = self._term(values)
        while True:
            if re.match(r"\.\w", self._token()[1]):
                name = str(self._take())[1:]
                values = self._field(self._text[start : self._at], name, values)
            elif self._take("["):
                values = self._index(start, values)
            elif self._take("?"):
                values = self._excuse(first)
            elif not self._take("."):
                return values

    def _field(self, path: str, name: str, values: Values) -> Values:
        self.reads.append(FieldRead(path, name, values))
        return [each[name] for each in values if isinstance(each, dict) and name in each]

    def _index(self, start: int, values: Values) -> Values:
        """After `[`. A position stands for every item, as a field that one has is no mistake."""
        plain = re.compile(r'\s*(?:"([^"\\]*)"|-?\d*(:)?-?\d*)\s*\]').match(self._text, self._at)
        if plain is None:
            self.pipe([])
            self.expect("]")
            return []
        self._at = plain.end()
        if plain[1] is not None:
            return self._field(self._text[start : self._at], plain[1], values)
        return values if plain[2] else _items_of(values)

    def _term(self, values: Values) -> Values:
        token = str(self._take())
        if token == ".":
            return values
        if token == "(":
            results = self.pipe(values)
            self.expect(")")
            return results
        if token == "[":
            if not self._take("]"):
                self.pipe(values)
                self.expect("]")
        elif token == "{":
            self._object(values)
        elif token == '"' or (token.startswith("@") and self._take('"')):
            self._string(values)
        elif token == "-":
            self._path(values)
        elif token.isidentifier() and token not in _NOT_READ:
            return self._function(token, values)
        elif not re.match(r"[$@\d]", token):
            raise _NotRead
        return []

    def _string(self, values: Values) -> None:
        while part := _TEXT.match(self._text, self._at):
            self._at = part.end()
            if part[1] == '"':
                return
            self.pipe(values)
            self.expect(")")
        raise _NotRead

    def _object(self, values: Values) -> None:
        while not self._take("}"):
            key = self._token()[1]
            if key.isidentifier():
                self._take()
            else:
                self._term(values)
            if self._take(":"):
                self.pipe(values, in_object=True)
            elif key.isidentifier():
                self._field(f".{key}", key, values)
            self._take(",")

    def _function(self, name: str, values: Values) -> Values:
        results: Values = []
        if self._take("("):
            results = self.pipe(_items_of(values) if name in _BY_EACH_ITEM else [])
            while self._take(";"):
                self.pipe([])
            self.expect(")")
        self._guards += name in _GUARDS
        if name == "map":
            return [results]
        if name in ("first", "last") and self._text[self._at - 1] != ")":
            return _items_of(values)
        return values if name in _KEEP_THE_ITEMS else []
