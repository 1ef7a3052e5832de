"""Which names and values are secrets, and where a text holds one.

There are three kinds of evidence. A value's source: a random one from the environment is a secret
whatever its name. Its shape: some formats are well known. And its name, which in data is enough only
if it can mean nothing else.

A name is judged by its words, and mostly by the last, which says what the thing is: an
`access_token` is a token, but `TOKEN_TTL_MS` is a time.
"""

from __future__ import annotations

import base64
import os
import re
from collections.abc import Callable, Container, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar
from urllib.parse import unquote

from lobster_nb.language import js

PLACEHOLDER = re.compile(r"__REDACTED_(\w+?)__")
STAND_IN = "stand-in-for-"  # and then the name of a variable
ADDED_VARIABLE = "LOBSTER_NB_SECRETS"
EXEMPT_VARIABLE = "LOBSTER_NB_NOT_SECRETS"

# A sure name makes almost any value a secret, and a vague name only one that looks like a key.
Kind = Literal["sure", "vague", "ordinary"]

_WORD = re.compile(r"[A-Z]+\d*(?![a-z])|[A-Z]?[a-z]+\d*")
_SURE_WORD = re.compile(
    r".*(token|secret|password|passwd|passphrase|credentials?|(api|access|secret|private)key)"
    r"|authorization|secret(string|binary)|(ssh|pg|db|smtp|mysql)pass"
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
_NOTHING_ELSE = re.compile(
    r"(?i)pass|pwd|(api|access|secret|private|signing)[-_]?key|secret[-_]?(string|binary)"
    r"|(access|refresh|api|auth|bearer|bot|id|client|app|webhook)[-_]?(token|secret)"
)
_NAMES_AN_ID = re.compile(
    r"(?i:(^|[-_.])(ids?|sha\d*|hash|digest|commit|rev|revision|checksum|version|hostname))$"
    r"|[a-z]Ids?$"
)
UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_WHOLE_URL = re.compile(r"[\w+.:-]+://(?:[^\s/:@]*:(?!\d+/)(?P<password>\S+)@)?(?P<rest>\S+)")
_COIN_ADDRESS = re.compile(r"0x[0-9a-fA-F]{40}")
_STAND_IN = re.compile(
    r"(?i:true|false|null|none|nil|undefined|yes|no|on|off|enabled|disabled|required|optional"
    r"|string|change[-_ ]?me|replace[-_ ]?me|todo|placeholder|redacted|your[-_ ][a-z_ -]+|x+)"
    r"|(Bearer|Basic|Token|Bot)( *|\s+(\{\w*\}|%s))"
    r"|[01]|[*.…•-]*|<[^<>]*>|%s|\{\w*\}|\$[A-Z_][A-Z\d_]*|\$\w+(\.\w+)+"
)
_FILLED_IN_LATER = re.compile(r"\$\{.+\}|\$\(.+\)|\{\{.+\}\}|__ANY__|__REDACTED_|" + STAND_IN)
_FILE = re.compile(r"[\w~./-]*/[\w.-]*\.[A-Za-z]{2,5}|/(run|etc|var|home|tmp)/[\w./-]+")


class Names:
    """Judges names, with those that the user has added and exempted."""

    def __init__(self) -> None:
        self._added = os.environ.get(ADDED_VARIABLE, "")
        self._exempt = os.environ.get(EXEMPT_VARIABLE, "")

    def kind(self, name: str) -> Kind:
        return _kind(name, self._added, self._exempt)

    def is_exempt(self, name: str) -> bool:
        return _is_listed(name, self._exempt)

    def is_secret(self, name: str, value: str) -> bool:
        """For a variable or an arg, which a person named."""
        if self.kind(name) == "vague":
            return looks_like_a_key(value, 8) and not _is_plain_words(value)
        if self.kind(name) != "sure" or is_stand_in(value):
            return False
        # A short `token` is a word of a text or the name of a coin, which also has an address.
        is_coin = name.lower() == "token" and (is_weak(value) or _COIN_ADDRESS.fullmatch(value))
        return not (_FILE.fullmatch(value) or is_coin)

    def is_secret_field(self, name: str, value: str) -> bool:
        """For data, where `order_key` and the like are too common to be suspected."""
        if self.kind(name) != "sure" or not self.is_secret(name, value):
            return False
        if _is_listed(name, self._added):
            return True
        if value.startswith('{"') and "secret" in name.lower():  # its own fields are judged
            return False
        return bool(_NOTHING_ELSE.search(name)) or not _is_plain_words(value)

    def random_parts(self, name: str, value: str) -> list[str]:
        """For a variable from the environment, a profile or a `.env` file: what is random in it."""
        is_ours = name.startswith(("LOBSTER_ARG", "LOBSTER_NB_", "JPY_", "PYTEST_"))
        if is_ours or self.is_exempt(name) or STAND_IN in value or _NAMES_AN_ID.search(name):
            return []
        return _random_parts(value)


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


def _is_plain_words(value: str) -> bool:
    """As `pending_review`, `ETH-mainnet` and `OPS-1234` are."""
    words = re.split(r"[-_ ./:]", value)
    is_wordy = all(re.fullmatch(r"([A-Z]*|[A-Z]?[a-z]+)\d{0,2}|\d{1,6}", word) for word in words)
    return is_wordy and len(value) <= 24 and not re.search("(?i)tok|secret|key|pass|bearer", value)


@lru_cache(maxsize=1024)
def _random_parts(value: str) -> list[str]:
    """The whole value if it is one random word, and else those of a URL or a connection string."""
    if (
        "://" not in value
        and re.match(r"~|\./|/[\w.-]+(/|$)", value)
        and not re.search(r"\+|=$", value)
    ):
        return []  # a path, which may well hold the hash of a package
    words = re.findall(
        r"[\w-]{16,}" if "://" in value and ";" not in value else r"[\w+/-]{16,}=*", value, re.ASCII
    )
    parts = list(filter(is_random_word, words))
    if url := _WHOLE_URL.fullmatch(value):
        # A setting is the whole URL, so its password may hold any sign. A uuid in it opens a door,
        # as that of a ping or a webhook does.
        parts += re.findall(UUID, url["rest"])
        if url["password"] and not (is_stand_in(url["password"]) or is_weak(url["password"])):
            parts.insert(0, url["password"])
    return parts


def is_random_word(word: str) -> bool:
    """Whether letters and digits, or small and capital letters, take turns as no name's do."""
    is_commit = re.fullmatch(r"[0-9a-f]{40}", word)
    if is_commit or re.search(UUID, word) or _COIN_ADDRESS.fullmatch(word):
        return False
    if re.fullmatch(r"[0-9a-fA-F]+", word):
        return len(word) >= 24 and not word.isdigit()
    runs = re.findall(r"[A-Z]?[a-z]+|[A-Z]+|\d+", word)
    longest_piece = max(map(len, re.split(r"[-_/]", word)))
    return len(runs) >= 5 and longest_piece >= 10 and sum(map(len, runs)) < 3.6 * len(runs)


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
    if not globs:  # as nearly always, and every variable of every run is asked about
        return False
    name = name.lower().replace("-", "_")
    listed = re.findall(r"[^,\s]+", globs.lower().replace("-", "_"))
    return any(fnmatchcase(name, glob) for glob in listed)


def _kind_of_words(words: list[str]) -> Kind:
    before, last = ["", *words][-2], words[-1].rstrip("0123456789")
    if before + last in ("secretstring", "secretbinary"):
        return "sure"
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


_T = TypeVar("_T")
_LONG_KEY = 16
_IN_SUSPECT_NAMES = (
    *("token", "secret", "pass", "credential", "key", "auth", "pw", "pat", "cookie", "dsn"),
    *("webhook", "sig"),
)
_MAY_HOLD_ONE = re.compile(r"[:=]|--|-u")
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
# Well-known formats: a name, the texts of which one must be there, and a pattern whose first group
# is the secret. The libraries that list hundreds read a text once for each, and many guess by entropy.
_EDGE = r"(?:(?<![A-Za-z\d_-])|(?<=\\[nrt]))"
_SHAPES = [
    (name, marks.split(), pattern)  # compiled only when a mark is met
    for name, marks, pattern in [
        (
            "BEARER",
            "earer EARER",
            r"(?:Bearer|bearer|BEARER) +((?=[\w.~+/=-]*[\d._=-]\w|\w{16})[\w.~+/=-]{6,})",
        ),
        ("BASIC", "Basic", r"Basic +([A-Za-z\d+/]{8,}+={0,2})"),
        ("RESUME", "lnb1", r"(lnb1[rm]_[0-9a-f]{32})"),
        (
            "GITHUB",
            "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_",
            rf"{_EDGE}((?:gh[pousr]|github_pat)_\w{{20,}})",
        ),
        ("GITLAB", "glpat-", rf"{_EDGE}(glpat-[\w-]{{20,}})"),
        ("SLACK", "xox xapp-", rf"{_EDGE}((?:xox[abeprs]|xapp)-\d[A-Za-z\d-]{{9,}})"),
        (
            "WEBHOOK",
            "hooks.slack /webhooks/",
            r"(?:hooks\.slack\.com/services/\w+/\w+|/api/webhooks/\d+)/([\w-]{16,})",
        ),
        ("SK", "sk-", rf"{_EDGE}(sk-(?=[\w-]{{0,40}}?[A-Za-z\d]{{16}})[\w-]{{20,}})"),
        (
            "STRIPE",
            "k_live_ k_test_ whsec_",
            rf"{_EDGE}((?:[sr]k_(?:live|test)|whsec)_[A-Za-z\d]{{16,}})",
        ),
        ("AWS", "AKIA ASIA", rf"{_EDGE}((?:AKIA|ASIA)[A-Z\d]{{16}})(?![A-Za-z\d])"),
        ("GOOGLE", "AIza ya29.", rf"{_EDGE}(AIza[\w-]{{35}}|ya29\.[\w-]{{20,}})"),
        ("PACKAGE", "npm_ pypi- hf_", rf"{_EDGE}((?:npm|hf)_[A-Za-z\d]{{30,}}|pypi-[\w-]{{50,}})"),
        ("SENDGRID", "SG.", rf"{_EDGE}(SG\.[\w-]{{16,}}+\.[\w-]{{16,}})"),
        ("TELEGRAM", ":AA", r"(?<!\d)\d{8,10}:(AA[\w-]{30,})"),
        ("AZURE", "AccountKey= AccessKey=", r"(?:Account|SharedAccess)Key=([A-Za-z\d+/]{20,}=*)"),
        (
            "SIGNATURE",
            "ignature= sig=",
            r"(?:[?&]|\\u0026|&amp;)(?:(?:X-\w+-)?[Ss]ignature|sig)=([\w%+/=~-]{16,})",
        ),
        ("JWT", "eyJ", rf"{_EDGE}(eyJ[\w-]{{8,}}+\.[\w-]{{8,}}+\.[\w-]{{8,}})"),
        (
            "PEM",
            "PRIVATE",
            r"BEGIN [A-Z ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:\s|\\+[nr])*+"
            r"([A-Za-z\d+/=]++(?:(?:\s|\\+[nr])++[A-Za-z\d+/=]++)*+)",
        ),
        (
            "COOKIE",
            "et-Cookie et-cookie",
            r"""[Ss]et-[Cc]ookie\\*["']?: *\[?\\*["']?[\w.-]+=([^;\s"'\\]{8,})""",
        ),
    ]
]


_ANY_MARK = re.compile("|".join(re.escape(mark) for _, marks, _ in _SHAPES for mark in marks))


def once_if_long(search: Callable[[str], list[_T]]) -> Callable[[str], list[_T]]:
    """Each path of a test meets the same large replies. What was found is kept, but not the text."""
    found: dict[tuple[int, int], list[_T]] = {}

    def remembering(text: str) -> list[_T]:
        if len(text) < 10_000:
            return search(text)
        key = len(text), hash(text)
        result = found.get(key)
        if result is None:
            if len(found) > 100:
                found.clear()
            result = found[key] = search(text)
        return result

    return remembering


class Found(NamedTuple):
    """A secret, and the part of the text that spells it."""

    start: int
    end: int
    name: str
    value: str
    quote: str = ""  # what a placeholder needs around it, where it replaces a number in JSON


def places_in(text: str, names: Names, known: Container[str] = ()) -> Iterator[Found]:
    """The secrets that stand out by their place. A `known` one needs less to stand out."""
    yield from _well_known(text)
    if not _MAY_HOLD_ONE.search(text):
        return
    for name in secret_names_in(text, names):
        for match in re.finditer(rf"{name}(?<![\w-]{name})(?![\w-])", text, re.ASCII):
            found = _in_pair(text, match, names) or _in_setting(text, match, names, known)
            if found:
                yield found
    yield from _passwords(text)


@once_if_long
def _names_given_a_value(text: str) -> list[str]:
    if len(text) > 10_000 and not os.environ.get(ADDED_VARIABLE):
        # Most large data has no such name, and plain searches show that far sooner than a pattern.
        lowered = text.lower().replace('"key"', "")
        if not any(word in lowered for word in _IN_SUSPECT_NAMES):
            return []
    return list(dict.fromkeys(_NAME.findall(text)))


@once_if_long
def _well_known(text: str) -> list[Found]:
    if len(text) < 1000 and not _ANY_MARK.search(text):  # for most texts, one search is quicker
        return []
    found = []
    for name, marks, shape in _SHAPES:
        is_marked = any(map(text.__contains__, marks))
        for match in re.finditer(shape, text, re.ASCII) if is_marked else ():
            if not is_stand_in(match[1]) and (name != "BASIC" or _is_user_and_password(match[1])):
                found.append(Found(*match.span(1), name, match[1]))
    return found


def _is_user_and_password(text: str) -> bool:
    try:
        pair = base64.b64decode(text + "==").decode()
    except ValueError:
        return False
    return ":" in pair and pair.isprintable()


def secret_names_in(text: str, names: Names) -> list[str]:
    """The names in the text that are given a value, and may be those of secrets."""
    suspects = []
    for name in _names_given_a_value(text):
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
    if "://" not in text and "-u" not in text:  # far quicker than the patterns
        return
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
