"""Stand-ins for the characters that libyaml treats otherwise than Lobster's parser."""

from __future__ import annotations

import re

from lobster_nb.language import js
from lobster_nb.language.source import SourceError

# libyaml refuses these, or reads them as line breaks.
_AWKWARD = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufeff-\uffff]")
# It also refuses half an emoji as an escape, so that escape's backslash is masked.
_SURROGATE_ESCAPE = re.compile(r"\\\\|\\(?=u[dD][89a-fA-F][0-9a-fA-F]{2})")
_LONG_ESCAPE = re.compile(r"\\U([0-9a-fA-F]{8})")
_STAND_INS = range(0x10FFFD, 0xFFFF, -1)  # those for private use come first


class Masks:
    """The masks of one text.

    A stand-in is a character that the text neither holds nor spells as an escape. So wherever one
    comes out of the parser, it is a mask and never the author's own.
    """

    def __init__(self, text: str) -> None:
        self._text = text
        self._stand_ins: dict[str, str] = {}  # by the character that each one hides
        self._free = filter(self._is_unused, _STAND_INS)
        self._used: set[int] = set()
        self.masked_text = _AWKWARD.sub(self._mask, _SURROGATE_ESCAPE.sub(self._mask, text))
        self._originals = {ord(mask): real for real, mask in self._stand_ins.items()}

    def restore(self, scalar: str, *, reads_escapes: bool) -> str:
        """A parsed scalar with its real characters."""
        if not self._originals:
            return scalar
        backslash = self._stand_ins.get("\\")
        if backslash and reads_escapes:
            scalar = re.sub(backslash + "u(....)", lambda match: chr(int(match[1], 16)), scalar)
        return js.join_units(scalar.translate(self._originals))

    def _mask(self, match: re.Match[str]) -> str:
        real = match[0]
        if len(real) > 1:  # an escaped backslash, matched only to be passed over
            return real
        if real not in self._stand_ins:
            code = next(self._free, None)
            if code is None:
                message = "This character cannot be read among so many others. Remove it."
                raise SourceError(message, match.start())
            self._stand_ins[real] = chr(code)
        return self._stand_ins[real]

    def _is_unused(self, code: int) -> bool:
        if not self._used:  # worked out late, because most texts need no mask
            self._used.update(map(ord, set(self._text)))
            self._used.update(int(digits, 16) for digits in _LONG_ESCAPE.findall(self._text))
        return code not in self._used
