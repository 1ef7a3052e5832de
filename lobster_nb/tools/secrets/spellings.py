"""Finding known secrets in a text, however they are quoted or encoded."""

from __future__ import annotations

import base64
import json
import re
from collections.abc import Iterator
from urllib.parse import quote, quote_plus

from lobster_nb.language import js

# So many secrets are searched for one by one, which finds them even inside a longer word.
MAX_SEARCHED = 64
_WORD = re.compile(r"[A-Za-z\d]+")
_NEEDS_NO_QUOTING = re.compile(r"[\w.-]+", re.ASCII)
_BASE64 = re.compile(r"[A-Za-z\d+/]{8,}={0,2}")


class Spellings:
    """An index of secrets.

    A listing may hold thousands, and a search for each would take minutes. So the later ones are
    filed under their longest word, and the text is read once, word by word.
    """

    def __init__(self) -> None:
        self._count = 0
        self._searched: dict[str, str] = {}  # each of these gives the secret by its spelling
        self._in_base64: dict[str, str] = {}
        self._filed: dict[str, str] = {}
        self._shapes: dict[str, set[tuple[int, int]]] = {}  # by word: its offset, and the length

    def add(self, secret: str) -> None:
        self._count += 1
        is_early = self._count <= MAX_SEARCHED
        if is_early:
            self._in_base64.update(dict.fromkeys(_in_base64(secret), secret))
        for spelling in _spellings_of(secret):
            word = max(_WORD.findall(spelling), key=len, default="")
            if is_early or not word:
                self._searched.setdefault(spelling, secret)
                continue
            self._filed.setdefault(spelling, secret)
            self._shapes.setdefault(word, set()).add((spelling.index(word), len(spelling)))

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, the end and the secret of each occurrence. They may overlap."""
        for spelling in filter(text.__contains__, self._searched):
            pattern = re.escape(spelling)
            if spelling.isdigit():  # a longer number is another number
                pattern += rf"(?<!\d{spelling})(?<!\d\.{spelling})(?!\.?\d)"
            for match in re.finditer(pattern, text):
                yield *match.span(), self._searched[spelling]
        for part in filter(text.__contains__, self._in_base64):
            for match in _BASE64.finditer(text):
                if part in match[0]:
                    yield *match.span(), self._in_base64[part]
        if self._shapes:
            yield from self._find_filed(text)

    def _find_filed(self, text: str) -> Iterator[tuple[int, int, str]]:
        # The letter of an escape such as `\n` is no part of the word after it.
        for word in _WORD.finditer(re.sub(r"\\[nrt]", "  ", text)):
            for offset, length in self._shapes.get(word[0], ()):
                start = word.start() - offset
                secret = self._filed.get(text[start : start + length])
                if secret:
                    yield start, start + length, secret


def _spellings_of(secret: str) -> list[str]:
    if _NEEDS_NO_QUOTING.fullmatch(secret):
        return [secret]
    in_shell = [
        secret,
        secret.replace("'", "'\"'\"'"),
        secret.replace("'", "'\\''"),
        secret.replace("'", "\\'"),
        re.sub(r'(["$`\\])', r"\\\1", secret),
        re.sub(r"([^\w./:@%+=-])", r"\\\1", secret),
    ]
    in_json = [js.stringify(each)[1:-1] for each in in_shell]
    in_json += [json.dumps(each)[1:-1] for each in in_shell]  # it escapes all but ASCII
    in_json.append(in_json[0].replace("/", "\\/"))
    in_json.append(js.stringify(in_json[0])[1:-1])  # JSON inside a string of JSON
    whole = js.well_formed(secret)
    in_url = [quote(whole), quote(whole, safe=""), quote(whole, safe="!'()*"), quote_plus(whole)]
    # curl writes the escapes in lower case.
    in_url += [re.sub("%..", lambda escape: escape[0].lower(), each) for each in in_url]
    return list(dict.fromkeys([*in_shell, *in_json, *in_url]))


def _in_base64(secret: str) -> Iterator[str]:
    """What base64 makes of it, as in Basic auth, after a user name of any length.

    Three bytes become four characters, so there are three ways for it to fall. The characters at
    each end depend on the neighbouring bytes, and are left out.
    """
    data = js.well_formed(secret).encode()
    for shift, mixed in ((0, 0), (1, 2), (2, 3)):
        encoded = base64.b64encode(bytes(shift) + data).decode()
        yield encoded[mixed : (shift + len(data)) * 4 // 3]
