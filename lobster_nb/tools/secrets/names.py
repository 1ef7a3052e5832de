"""Which names and values are secrets.

A name is judged by its words, and mostly by the last, which says what the thing is: an
`access_token` is a token, but `TOKEN_TTL_MS` is a time.
"""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal

PLACEHOLDER = re.compile(r"__REDACTED_(\w+?)__")
ADDED_VARIABLE = "LOBSTER_NB_SECRETS"
EXEMPT_VARIABLE = "LOBSTER_NB_NOT_SECRETS"

# A sure name makes almost any value a secret, and a vague name only one that looks like a key.
Kind = Literal["sure", "vague", "ordinary"]

_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*")
_SURE_WORD = re.compile(
    r".*(token|secret|password|passwd|passphrase|credentials?|(api|access|secret|private)key)"
    r"|authorization"
)
_VAGUE_WORD = re.compile(r"key|pass|pwd|pw|auth|pat|cookie|dsn|webhook")
# As the first word, it makes a switch or a question: `--no-password`, `has_token`.
_SWITCH = re.compile(r"no|ask|with|has|is|use|show|needs?|requires?|max|min|num")
_BEFORE_ORDINARY_TOKEN = re.compile(
    r"page|next|prev|previous|continuation|pagination|cursor|sync|idempotency|start|end|stop|per"
)
_BEFORE_SURE_KEY = re.compile(
    r"api|access|secret|private|signing|encryption|master|auth|subscription"
)
_BEFORE_ORDINARY_KEY = re.compile(
    r"s3|object|file|sort|state|cache|session|issue|project|partition|primary|foreign|row|group"
    r"|public|idempotency|dedupe?|routing|lookup"
)
# As the last word, it names something about a secret and not the secret.
_ABOUT_A_SECRET = re.compile(
    r"file|path|dir|sock|url|uri|endpoint|host|id|arn|name|type|kind|ref|env|var|header|field"
    r"|count|limit|budget|usage|length|size|ttl|ms|seconds|minutes|days|timeout|expiry|expires"
    r"|at|in|date|time|stdin|policy|prompt|scopes?|version|user|username|email|provider|helper"
)
_STAND_IN = re.compile(
    r"(?i:true|false|null|none|nil|undefined|yes|no|on|off|enabled|disabled|required|optional"
    r"|string|change[-_ ]?me|replace[-_ ]?me|todo|placeholder|redacted|your[-_ ][a-z_ -]+|x+)"
    r"|[01]|[*.…•-]*|<[^<>]*>|%s|\{\w*\}|\$[A-Z_][A-Z\d_]*|\$\w+(\.\w+)+"
)
_FILLED_IN_LATER = re.compile(r"\$\{.+\}|\$\(.+\)|\{\{.+\}\}|__ANY__|__REDACTED_")
_FILE = re.compile(r"[\w~./-]*/[\w.-]*\.[A-Za-z]{2,5}|/(run|etc|var|home|tmp)/[\w./-]+")


class Names:
    """Judges names, with those that the user has added and exempted."""

    def __init__(self) -> None:
        self._added = os.environ.get(ADDED_VARIABLE, "")
        self._exempt = os.environ.get(EXEMPT_VARIABLE, "")

    def kind(self, name: str) -> Kind:
        return _kind(name, self._added, self._exempt)

    def is_secret(self, name: str, value: str) -> bool:
        """For a variable or an arg, which a person named."""
        if self.kind(name) == "vague":
            return looks_like_a_key(value, 8)
        return self.is_secret_field(name, value)

    def is_secret_field(self, name: str, value: str) -> bool:
        """For data, where `order_key` and the like are too common to be suspected."""
        if self.kind(name) != "sure" or is_stand_in(value):
            return False
        # A short `token` is a word of a text or the name of a coin.
        if name.lower() == "token" and is_weak(value):
            return False
        return not _FILE.fullmatch(value)


def is_stand_in(value: str) -> bool:
    """Whether it only marks where a secret would go, as `$TOKEN` and `changeme` do."""
    return bool(_STAND_IN.fullmatch(value) or _FILLED_IN_LATER.search(value))


def is_weak(value: str) -> bool:
    """Whether ordinary data may hold it by chance, as with a plain word or a short number."""
    if value.isdigit():
        return len(value) < 8
    is_word = value.isascii() and value.isalpha() and (value[1:].islower() or value.isupper())
    return len(value) < 6 or (is_word and len(value) < 12)


def looks_like_a_key(value: str, length: int) -> bool:
    if len(value) < length or is_stand_in(value) or _FILE.fullmatch(value):
        return False
    is_mixed = re.search(r"\d|[A-Z].*[a-z].*[A-Z].*[a-z].*[A-Z]", value)
    return bool(is_mixed) or (len(value) >= 16 and not value.isalpha())


@lru_cache(maxsize=4096)
def _kind(name: str, added: str, exempt: str) -> Kind:
    name = name.removeprefix("LOBSTER_ARG_").lstrip("-")
    if _is_listed(name, exempt):
        return "ordinary"
    if _is_listed(name, added):
        return "sure"
    words = [word.lower() for word in _WORD.findall(name)]
    if not words or name in ("PWD", "OLDPWD") or _SWITCH.fullmatch(words[0]):
        return "ordinary"
    return _kind_of_words(words)


def _is_listed(name: str, globs: str) -> bool:
    """Case does not count, and `-` is `_`, so that one entry fits a variable and its flag."""
    name = name.lower().replace("-", "_")
    listed = re.findall(r"[^,\s]+", globs.lower().replace("-", "_"))
    return any(fnmatchcase(name, glob) for glob in listed)


def _kind_of_words(words: list[str]) -> Kind:
    before, last = ["", *words][-2], words[-1].rstrip("0123456789")
    if last == "token" and _BEFORE_ORDINARY_TOKEN.fullmatch(before):
        return "ordinary"
    if _SURE_WORD.fullmatch(last):
        return "sure"
    if last == "key" and _BEFORE_SURE_KEY.fullmatch(before):
        return "sure"
    if last == "key" and (not before or _BEFORE_ORDINARY_KEY.fullmatch(before)):
        return "ordinary"
    if last in ("pass", "pwd") and before in ("db", "smtp", "mysql", "user", "admin"):
        return "sure"
    if _VAGUE_WORD.fullmatch(last):
        return "vague"
    if _ABOUT_A_SECRET.fullmatch(last) or len(words) == 1:
        return "ordinary"
    # The last word may only say which one it is, as in `API_KEY_PROD`.
    if len(words) > 8 or _kind_of_words(words[:-1]) == "ordinary":
        return "ordinary"
    return "vague"
