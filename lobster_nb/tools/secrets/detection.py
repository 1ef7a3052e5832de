"""Which names and values are secrets, and where a text holds one.

A name is judged by its words, and mostly by the last, which says what the thing is: an
`access_token` is a token, but `TOKEN_TTL_MS` is a time.
"""

from __future__ import annotations

import os
import re
from collections.abc import Container, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, NamedTuple
from urllib.parse import unquote

from lobster_nb.language import js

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


# Where a text holds a secret, as the text around it shows: after a name, in a URL, in a header.
#
# No pattern here runs across a double quote or a backslash that it did not open, so in JSON each one
# stays inside a single string. A long text is searched once for all its names. Only those that are
# secret are then looked at one by one.


_LONG_KEY = 16
_MAY_HOLD_ONE = re.compile(r"[:=]|--|[Bb]earer |BEARER |Basic |lnb1")
_NAME = re.compile(r"""(?<![\w-])(?:--[\w-]++(?=[ \x1f])|[\w-]++(?=\\*+["']? *+[:=]))""", re.ASCII)
_BARE = r"""[^\s\x1f"'`\\&;,<>|(){}\[\]]"""
_QUOTED = (
    r"""'(?P<single>(?![\s,:}\]])(?:[^'"\n]|'"'"'|'\\'')*+)'"""
    r"""|"(?P<double>(?![\s,:}\]])(?:[^"\\\n]|\\.)*+)\""""
    r"""|\\+"(?P<escaped>[^"\\\n]++)\\+\""""
)
# What may follow a name. In a pair, the name is quoted too.
_PAIR = re.compile(rf"""(?P<quote>\\*["']) *: *(?:{_QUOTED}|(?P<number>\d++(?![.eE])))""")
_SETTING = re.compile(
    rf"(?P<sign> *[:=] *|[ \x1f])(?:(?:Bearer|Basic|[Tt]oken|Bot) )?"
    rf"(?:{_QUOTED}|(?P<bare>(?![-=]){_BARE}++)(?![(\[{{]))"
)
_REST_OF_LINE = re.compile(r"""=(?P<line>[^\s"'`$(]\S*+)(?<![;,"\\])(?=\r?$)""", re.MULTILINE)
_LINE_START = re.compile(r"(?:^|\n)[ \t]*(?:export )?\Z")
_LINE_END = re.compile(r"[ \t]*(?:[\r\n]|\Z)")
_CODE = re.compile(r"[A-Za-z_.]+")  # as in `password=args.password`
_EXPANDED = re.compile(r"^\$|\$[A-Z_{(]")

_URL_PASSWORD = re.compile(r"""://[^\s\x1f/:"\\,]{0,64}:([^\s\x1f/"\\,]{1,256})@""")
_USER_FLAG = re.compile(
    r"""-(?<![\w-]-)(?:u[ \x1f]?|-user[ =\x1f])(['"]?)[\w.@${}-]*:([^\s\x1f"'`\\;|)]+)"""
)
_SHAPES = {
    "BEARER": re.compile(
        r"(?:Bearer|bearer|BEARER) +((?=[\w.~+/=-]*[\d._=-]\w|\w{16})[\w.~+/=-]{6,})", re.ASCII
    ),
    "BASIC": re.compile(r"Basic +((?=\w*[a-z]\w*[A-Z\d])[A-Za-z\d+/]{12,}={0,2})"),
    "RESUME": re.compile(r"(lnb1[rm]_[0-9a-f]{32})"),
}


class Found(NamedTuple):
    """A secret, and the part of the text that spells it."""

    start: int
    end: int
    name: str
    value: str
    quote: str = ""  # what a placeholder needs around it, where it replaces a number in JSON


def places_in(text: str, names: Names, known: Container[str] = ()) -> Iterator[Found]:
    """The secrets that stand out by their place. A `known` one needs less to stand out."""
    if not _MAY_HOLD_ONE.search(text):
        return
    for name in secret_names_in(text, names):
        for match in re.finditer(rf"{name}(?<![\w-]{name})(?![\w-])", text, re.ASCII):
            found = _in_pair(text, match, names) or _in_setting(text, match, names, known)
            if found:
                yield found
    yield from _passwords(text)
    for name, shape in _SHAPES.items():
        for match in shape.finditer(text):
            if not is_stand_in(match[1]):
                yield Found(*match.span(1), name, match[1])


def secret_names_in(text: str, names: Names) -> list[str]:
    """The names in the text that are given a value, and may be those of secrets."""
    suspects = []
    for name in dict.fromkeys(_NAME.findall(text)):
        if names.kind(name) != "ordinary" or name in ("key", "sig"):
            suspects.append(name)
    return suspects


def _value_of(match: re.Match[str]) -> tuple[int, int, str]:
    """The span of the value that was matched, and that value without its quoting."""
    group = match.lastgroup or 0
    value = match[group]
    if group == "single":
        value = value.replace("'\"'\"'", "'").replace("'\\''", "'")
    elif group == "double":
        value = js.coalesce(js.parse_or_undefined(f'"{value}"'), value)
    return *match.span(group), value


def _in_pair(text: str, name: re.Match[str], names: Names) -> Found | None:
    """`"name": "value"`, also where the JSON is cut off or is itself inside a string."""
    match = _PAIR.match(text, name.end())
    if match is None or not text.endswith(match["quote"], 0, name.start()):
        return None
    start, end, value = _value_of(match)
    if not names.is_secret_field(name[0], value):
        return None
    if match["number"]:
        return Found(start, end, name[0], value, match["quote"])
    return Found(start, end, name[0], value)


def _in_setting(
    text: str, named: re.Match[str], names: Names, known: Container[str]
) -> Found | None:
    """`NAME=value`, `Name: value`, `?name=value` and `--name value`.

    Prose and code look much the same: "Invalid password: try again". So a plain word counts only
    where the form leaves no doubt.
    """
    name, before = named[0], text[max(0, named.start() - 40) : named.start()]
    starts_line = bool(_LINE_START.search(before))
    match = None
    if starts_line and name.isupper():  # as in a `.env` file, where nothing need be quoted
        match = _REST_OF_LINE.match(text, named.end())
    match = match or _SETTING.match(text, named.end())
    if match is None:
        return None
    start, end, value = _value_of(match)
    sign = match.groupdict().get("sign", "=")
    is_flag, is_query = name.startswith("--"), before.endswith(("?", "&")) and sign == "="
    if not (is_flag or sign.strip()):
        return None
    if match.lastgroup != "single" and _EXPANDED.search(value):
        return None
    if is_query:
        value = unquote(value)
    found = Found(start, end, name.lstrip("-"), value)
    is_variable = name.isupper() and sign == "="
    if is_variable:
        is_secret = names.is_secret(name, value)
    elif names.kind(name) != "sure" or name == "--secret":  # that flag often takes a secret's name
        may_be = is_query or name == "--secret" or name.lower() == "cookie"
        is_secret = may_be and looks_like_a_key(value, _LONG_KEY) and _is_random(value)
    else:
        is_secret = names.is_secret_field(name, value)
    if not is_secret:
        return None
    if is_variable or is_flag or is_query or value in known:
        return found
    is_whole_line = starts_line and bool(_LINE_END.match(text, match.end()))
    if ":" in sign and name.isalpha() and name.islower() and not is_whole_line:
        return None
    is_plain = is_weak(value) or (match.lastgroup == "bare" and _CODE.fullmatch(value))
    if is_plain and not (is_whole_line and ":" in sign and "." not in value):
        return None
    return found


def _is_random(value: str) -> bool:
    """Unlike a name such as `orders-2026-01-15`, it mixes letters and digits in one stretch."""
    return any(not word.isalpha() and not word.isdigit() for word in re.findall(r"\w{8,}", value))


def _passwords(text: str) -> Iterator[Found]:
    """Those that follow a user's name, in a URL or after `-u`."""
    for match in _URL_PASSWORD.finditer(text):
        if not is_stand_in(match[1]) and not _EXPANDED.search(match[1]):
            yield Found(*match.span(1), "PASSWORD", unquote(match[1]))
    for match in _USER_FLAG.finditer(text):
        value = match[2]
        if is_stand_in(value) or _EXPANDED.search(value):
            continue
        # Other programs take `-u user:group` or `-u host:path`.
        command = re.split(r"[;|&]|(?<!\\)\n", text[max(0, match.start() - 500) : match.start()])
        is_mixed = re.search(r"\d", value) and not value.isdigit() and "/" not in value
        if "curl" in command[-1] or (is_mixed and not is_weak(value)):
            yield Found(*match.span(2), "PASSWORD", value)
