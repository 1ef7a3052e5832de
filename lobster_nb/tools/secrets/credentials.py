"""The credentials of a request that a sandbox really sends.

A script never holds a real one. It builds its request from stand-ins, and the real values take
their places only as the request leaves. In the reply they become stand-ins again, so that a link to
the next page, with the key in it, works both now and in a test.
"""

from __future__ import annotations

import base64
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from urllib.parse import quote, unquote

from lobster_nb.language import js
from lobster_nb.tools.secrets.detection import STAND_IN, Names, is_weak

_URL = re.compile(r"([a-z][\w+.:-]*://)(?:(.*)@)?([\w.:,\[\]-]*)([^?]*)\??(.*)")
_COOKIE = re.compile(r"(?m)^([^=;\s]+)=([^;\n]+)")
_EXPIRY = re.compile(r"(?i); *expires=[^;\n]*")
_URL_SIGNS = "/:@!$&'()*+,;=%"


class Credentials:
    """Swaps stand-ins and real values. `given` are the run's variables, and `real` this machine's."""

    def __init__(self, given: Mapping[str, str], real: Mapping[str, str]) -> None:
        self._real: dict[str, str] = {}  # by the text that stands in
        self._in_urls: set[str] = set()  # these come from a URL, and so are escaped already
        for name, value in real.items():
            if given[name] == STAND_IN + name:
                self._real[given[name]] = value
            elif STAND_IN in given[name]:  # and `mock.env` has not replaced it
                parts = dict(_parts_of_url(given[name], value, STAND_IN + name))
                self._real |= parts
                self._in_urls |= parts.keys()
        self._sent: set[str] = set()
        self._pairs: dict[str, str] = {}  # each Basic pair as it was sent, and as it was given

    def in_url(self, url: str) -> str:
        def escaped(found: re.Match[str], value: str) -> str:
            is_a_value = found.string.endswith("=", 0, found.start())
            is_escaped = found[0] in self._in_urls or not is_a_value
            return quote(value, safe=_URL_SIGNS if is_escaped else "")

        return self._revealed(url, escaped)

    def in_header(self, text: str) -> str:
        scheme, _, encoded = text.partition(" ")
        with suppress(ValueError):
            if scheme.lower() == "basic":
                pair = self._revealed(
                    base64.b64decode(encoded, validate=True).decode(),
                    lambda found, value: unquote(value) if found[0] in self._in_urls else value,
                )
                real = base64.b64encode(pair.encode()).decode()
                self._pairs[real] = encoded
                return f"{scheme} {real}"
        return self._revealed(text, lambda _, value: value.strip())

    def in_body(self, body: bytes, content_type: str) -> bytes:
        text = body.decode(errors="surrogateescape")
        # curl calls any body a form, so the text itself is asked first.
        if js.parse_or_undefined(text) is not js.UNDEFINED:
            text = self._revealed(text, lambda _, value: js.stringify(value)[1:-1])
        elif "urlencoded" in content_type and re.match(r"[^\s=<]+=", text):
            text = self.in_url(text)
        else:
            text = self._revealed(text, lambda _, value: value)
        return text.encode(errors="surrogateescape")

    def out_of(self, reply: str) -> str:
        """A server that names a stand-in must not get its value when a script repeats that."""
        for stand_in in self._real.copy():
            if stand_in in reply and stand_in not in self._sent:
                self._real.pop(stand_in, None)
        return self.hidden_in(reply)

    def hidden_in(self, text: str) -> str:
        """The text with stand-ins for the real values. Plain words and numbers may be data."""
        known = {value.strip(): stand_in for stand_in, value in self._real.copy().items()}
        known |= self._pairs
        for value in sorted(known, key=len, reverse=True):
            for spelling in () if is_weak(value) or value.isdigit() else _spellings_of(value):
                text = text.replace(spelling, known[value])
        return text

    def _revealed(self, text: str, spell: Callable[[re.Match[str], str], str]) -> str:
        real = self._real.copy()
        if STAND_IN not in text or not real:
            return text
        self._sent.update(each for each in real if each in text)
        longest_first = "|".join(map(re.escape, sorted(real, key=len, reverse=True)))
        return re.sub(longest_first, lambda found: spell(found, real[found[0]]), text)


def _parts_of_url(given: str, real: str, stand_in: str) -> Iterator[tuple[str, str]]:
    """A URL may hide several values behind one name, so each is known by the text around it."""
    ours, theirs = _URL.fullmatch(given), _URL.fullmatch(real)
    if not (ours and theirs):
        return
    pairs = [(given, real), (ours[2] or "", theirs[2] or ""), (ours[4], theirs[4])]
    pairs += zip(ours[5].split("&"), theirs[5].split("&"), strict=False)
    yield from (pair for pair in pairs if stand_in in pair[0])
    before, _, after = given.partition(stand_in)
    if stand_in not in after:
        yield stand_in, real.removeprefix(before).removesuffix(after)


def _spellings_of(value: str) -> list[str]:
    in_json = js.stringify(value)[1:-1]
    in_url = [quote(js.well_formed(value), safe=safe) for safe in ("", "/")]
    return list(dict.fromkeys([value, in_json, in_json.replace("/", "\\/"), *in_url]))


def sessions_in(headers: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """The value and the name of each session that a real reply opens, by a cookie or a header."""
    for header, text in headers.items():
        named = _COOKIE.findall(text) if header.lower() == "set-cookie" else []
        if re.search(r"(?i)session|auth(?!enticate)|[cx]srf", header):
            named = [(header, text)]
        for name, value in named:
            if Names().is_secret("cookie", value):
                yield value.strip('"'), name


def without_cookies(headers: Mapping[str, str]) -> dict[str, str]:
    """The headers as they are kept. A cookie is still set, on any day, but with a placeholder."""

    def hidden(cookie: re.Match[str]) -> str:
        return f"{cookie[1]}=__REDACTED_COOKIE__"

    return {
        name: _EXPIRY.sub("", _COOKIE.sub(hidden, text)) if name.lower() == "set-cookie" else text
        for name, text in headers.items()
    }
