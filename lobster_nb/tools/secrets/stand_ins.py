"""Stand-ins for variables. A run that is not real needs no secret, so it is given none.

We do not try to recognise secrets here. A value is kept only if it is plainly harmless, and any
other becomes text that carries the variable's name. From then on that is ordinary text, which is
stored and compared exactly, so a test sees which variable went where.
"""

from __future__ import annotations

import re

from lobster_nb.tools.secrets.detection import STAND_IN, Names, is_random_word

_WORD = re.compile(r"[^\W\d_]{1,20}\d{0,4}|\d{1,4}[^\W\d_]{1,3}")
_NUMBER = re.compile(r"[-+]?\d{1,15}([.:]\d{1,6})*")
_PATH = re.compile(r"(~|\.{0,2})/[^\0\n=+]*")
_URL = re.compile(r"([a-z][\w+.:-]*://)(?:(.*)@)?([\w.:,\[\]-]*)([/?#].*)?")
_MAX_SHORT = 40


def stand_in_for(name: str, value: str) -> str:
    """What a run gets for this inherited variable: the value itself, if that is harmless."""
    names, stand_in = Names(), STAND_IN + name
    if not value or names.is_exempt(name) or STAND_IN in value:
        return value
    if url := _URL.fullmatch(value):
        return _harmless_url(url, stand_in, names.kind(name) != "ordinary")
    if names.is_secret(name, value.strip()):
        return stand_in
    if _PATH.fullmatch(value):
        is_encoded = "." not in value and is_random_word(value)  # base64 may start with a slash
        return stand_in if is_encoded else value
    return value if len(value) <= _MAX_SHORT and _is_plain(value) else stand_in


def _is_plain(text: str) -> bool:
    """Whether it is words and numbers, as `eu-west-1`, `en_US.UTF-8` and `ops@shop.test` are."""
    if _NUMBER.fullmatch(text):
        return True
    words = filter(None, re.split(r"[-_ ./:,@#]", text))
    is_wordy = all(_WORD.fullmatch(word) or re.fullmatch(r"\d{1,8}", word) for word in words)
    return is_wordy and not any(map(is_random_word, re.findall(r"[\w-]+", text)))


def _harmless_url(url: re.Match[str], stand_in: str, has_secret_name: bool) -> str:
    """The URL keeps its host and its plain parts, so that a mock of it still matches."""
    scheme, account, host, rest = url.groups("")
    if account:
        user, has_password, _ = account.partition(":")
        user = user if has_password and _is_plain(user) else stand_in
        account = f"{user}:{stand_in}@" if has_password else f"{user}@"
    path, mark, query = rest.partition("?")
    segments = [each if _is_plain(each) else stand_in for each in path.split("/")]
    parameters = []
    for parameter in query.split("&") if mark else ():
        key, sign, value = parameter.rpartition("=")
        is_harmless = _is_plain(value) and Names().kind(key) == "ordinary" and key != "key"
        parameters.append(parameter if is_harmless else key + sign + stand_in)
    harmless = scheme + account + host + "/".join(segments) + mark + "&".join(parameters)
    if has_secret_name and harmless == url[0] and path.strip("/"):
        return f"{scheme}{host}{path.rstrip('/').rpartition('/')[0]}/{stand_in}"
    return harmless
