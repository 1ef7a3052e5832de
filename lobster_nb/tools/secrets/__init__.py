"""Keeping secrets out of what is saved: notebooks, recordings and scenarios.

A secret is found in two ways: as the value of a variable whose name suggests one, or by the text
around it, as in `Bearer ...`. Its placeholder keeps the variable's name, so that a replay can set
that variable to the placeholder and build the same commands.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from functools import partial
from urllib.parse import quote, quote_plus

from lobster_nb.language import js

PLACEHOLDER = re.compile(r"__REDACTED_(\w+?)__")

# A sure name makes almost any value a secret, and a likely name only one that looks like a key. A
# harmless name overrules both.
_SURE_NAME = re.compile(
    r"TOKEN(?!S|IZ)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|(API|PRIVATE|ACCESS)_?KEY", re.IGNORECASE
)
_LIKELY_NAME = re.compile(r"(^|_)(KEY|PASS|PWD|AUTH|PAT|COOKIE|DSN|WEBHOOK)($|_)", re.IGNORECASE)
_HARMLESS_NAME = re.compile(
    r"^(OLD)?PWD$|(^|ARG_|(STATE|SORT|CACHE|SESSION|ISSUE)_)KEY$|_(FILE|PATH|DIR|SOCK|COUNT|LIMIT|BUDGET)$",
    re.I,
)
# In each pattern, group 1 is the text before the secret, which stays.
_PATTERNS = {
    "BEARER": re.compile(
        r"(?i)(\bBearer +)(?=[\w.~+/=-]*[\d._=-]\w|\w{16})[\w.~+/=-]{6,}", re.ASCII
    ),
    "TOKEN": re.compile(r"(--token[ =]['\"]?)[\w.~+/=-]{6,}", re.ASCII),
    "PASSWORD": re.compile(r"(://[^\s/:@]{1,64}:)[^\s/@$]{1,256}(?=@)"),
    "RESUME": re.compile(r"()\blnb1[rm]_[0-9a-f]{32}"),
}


def is_secret(name: str, value: str) -> bool:
    """Whether a variable's value should be hidden. A short one would match ordinary text."""
    if _HARMLESS_NAME.search(name) or PLACEHOLDER.search(value):
        return False
    if _SURE_NAME.search(name):
        return len(value) >= 6 and value.lower() not in ("enabled", "disabled")
    # `SORT_KEY=subject` must not blank out every "subject".
    return bool(_LIKELY_NAME.search(name)) and len(value) >= 8 and not value.isalpha()


def literal_secrets(text: str) -> list[int]:
    """Where the text spells out a bearer token or a password."""
    return [match.end(1) for pattern in _PATTERNS.values() for match in pattern.finditer(text)]


class Redactor:
    """Hides the secrets of this process's environment, and of the given ones."""

    def __init__(self, *environments: Mapping[str, str]) -> None:
        self.names: dict[str, str] = {}  # by value
        for env in (os.environ, *environments):
            for name, value in env.items():
                if is_secret(name, value := value.strip()):
                    # Inside JSON, quotes and backslashes are escaped. In a URL or a form, more is.
                    for spelling in (value, js.stringify(value)[1:-1], *_in_urls(value)):
                        self.names.setdefault(spelling, re.sub(r"\W+", "_", name).strip("_"))

    def known_in(self, text: str) -> dict[str, str]:
        """The secrets that occur in the text, as names by value."""
        return {value: name for value, name in self.names.items() if value in text}

    def text(self, text: str) -> str:
        # The longest first, since one secret may hold another.
        for value in sorted(self.names, key=len, reverse=True):
            text = text.replace(value, f"__REDACTED_{self.names[value]}__")
        for name, pattern in _PATTERNS.items():
            text = pattern.sub(partial(_hide, name=name), text)
        return text

    def value(self, value: js.Value) -> js.Value:
        """Hide the secrets in every key and string of a JSON value."""
        if isinstance(value, dict):
            return {self.text(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.value, value))
        if isinstance(value, str):
            return self.text(value)
        return value


def _in_urls(value: str) -> list[str]:
    """How clients escape a value. curl writes the escapes in lower case."""
    value = js.well_formed(value)
    upper = [quote(value), quote(value, safe=""), quote_plus(value)]
    lower = [re.sub("%..", lambda escape: escape[0].lower(), text) for text in upper]
    return upper + lower


def _hide(match: re.Match[str], name: str) -> str:
    if PLACEHOLDER.search(match[0]):  # hidden already, under its variable's name
        return match[0]
    return f"{match[1]}__REDACTED_{name}__"
