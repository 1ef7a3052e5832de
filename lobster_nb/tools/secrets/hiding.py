"""Putting placeholders in the place of secrets, without changing anything else."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence

from lobster_nb.language import js
from lobster_nb.tools.secrets.learning import KnownSecrets, field_name, label, without_scheme
from lobster_nb.tools.secrets.names import PLACEHOLDER, is_weak
from lobster_nb.tools.secrets.places import Found, places_in

_JSON_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+')
_AFTER_KEY = re.compile(r'(\\*")\s*:\s*\Z')
_BETWEEN_WORDS = "\x1f"


class Redactor(KnownSecrets):
    """Hides what it has learned, and whatever else stands where only a secret would.

    It begins with the secrets of this process's environment, and of the given ones. A weak secret,
    such as the password `postgres`, is hidden only in such a place, so other data stays as it is.
    """

    def __init__(self, *environments: Mapping[str, js.Value]) -> None:
        super().__init__()
        for variables in (os.environ, *environments):
            self.learn_variables(variables)

    def text(self, text: str) -> str:
        """The text without secrets. JSON, and lines of JSON, stay valid and keep their layout."""
        hidden = self._replaced(text)
        if hidden == text:
            return text
        if _is_json(text):
            return self._kept_valid(text, hidden)
        lines, hidden_lines = text.split("\n"), hidden.split("\n")
        if len(lines) != len(hidden_lines):
            return hidden
        for index, line in enumerate(lines):
            if line != hidden_lines[index] and _is_json(line):
                hidden_lines[index] = self._kept_valid(line, hidden_lines[index])
        return "\n".join(hidden_lines)

    def value(self, value: js.Value, name: str = "") -> js.Value:
        """A copy of a JSON value without secrets. `name` is that of the field that holds it."""
        if isinstance(value, dict):
            hidden = {}
            for key, item in value.items():
                hidden[self.text(key)] = self.value(item, field_name(value, key, name))
            return hidden
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        if not isinstance(value, str) and not js.is_number(value):
            return value
        text = js.to_text(value)
        if self._judge.is_secret_field(name, text.strip()):
            secret = without_scheme(text)
            return text.replace(secret, self._placeholder(secret, name))
        if isinstance(value, str):
            return self.text(value)
        if text in self.names and not is_weak(text):
            return self._placeholder(text, name)
        return value

    def variables(self, variables: Mapping[str, js.Value]) -> dict[str, js.Value]:
        """Variables or args, for which a vague name such as `STRIPE_KEY` counts too."""
        hidden = {}
        for name, value in variables.items():
            if isinstance(value, str) and self._judge.is_secret(name, value.strip()):
                secret = without_scheme(value)
                hidden[name] = value.replace(secret, self._placeholder(secret, name))
            else:
                hidden[name] = self.value(value, name)
        return hidden

    def words(self, argv: Sequence[str]) -> list[str]:
        """A command's words. One may be known as a secret only by the flag before it."""
        words = [self.text(word) for word in argv]
        together = self._replaced(_BETWEEN_WORDS.join(words)).split(_BETWEEN_WORDS)
        if len(together) == len(words):
            return together
        return words

    def _placeholder(self, secret: str, name: str) -> str:
        return f"__REDACTED_{self.names.get(secret) or label(name)}__"

    def _replaced(self, text: str) -> str:
        with self._lock:
            found = [Found(*each[:2], "", each[2]) for each in self._spellings.find(text)]
        found += places_in(text, self._judge, self.names)
        if not found:
            return text
        # A placeholder is taken along, with no value, so that nothing inside it is hidden again.
        found += [Found(*each.span(), "", "") for each in PLACEHOLDER.finditer(text)]
        pieces, done = [], 0
        for each in sorted(found, key=lambda each: (each.start, -each.end, not each.quote)):
            if each.start >= done and each.value:
                quote = each.quote or _quote_for(text, each)
                placeholder = self._placeholder(each.value, each.name)
                pieces += [text[done : each.start], quote, placeholder, quote]
            elif each.start >= done:
                pieces.append(text[done : each.end])
            done = max(done, each.end)
        return "".join([*pieces, text[done:]])

    def _kept_valid(self, text: str, hidden: str) -> str:
        """Nearly always the quick replacement left JSON. If not, go value by value."""
        if _is_json(hidden):
            return hidden
        by_value = _JSON_SCALAR.sub(self._scalar, text)
        # What is left is known only by its key.
        again = self._replaced(by_value)
        if _is_json(again):
            return again
        return js.stringify(self.value(js.parse(text)))

    def _scalar(self, match: re.Match[str]) -> str:
        value = js.parse(match[0])
        hidden = self.value(value)
        if hidden == value:
            return match[0]
        return js.stringify(hidden)


def _is_json(text: str) -> bool:
    """Whether it is a collection or a string. A bare number may as well be plain text."""
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        js.parse(text)
    except (ValueError, RecursionError):
        return False
    return True


def _quote_for(text: str, found: Found) -> str:
    """A number that is the value of a JSON key becomes a string, quoted as that key is."""
    if found.value.isdigit():
        key = _AFTER_KEY.search(text, max(0, found.start - 20), found.start)
        if key:
            return key[1]
    return ""
