"""Where a text holds a secret, as the text around it shows: after a name, in a URL, in a header.

No pattern here runs across a double quote or a backslash that it did not open, so in JSON each one
stays inside a single string. A long text is searched once for all its names. Only those that are
secret are then looked at one by one.
"""

from __future__ import annotations

import re
from collections.abc import Container, Iterator
from typing import NamedTuple
from urllib.parse import unquote

from lobster_nb.language import js
from lobster_nb.tools.secrets.names import Names, is_stand_in, is_weak, looks_like_a_key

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
