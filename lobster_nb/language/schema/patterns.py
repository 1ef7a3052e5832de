"""Where JavaScript's regular expressions, with the `u` flag, differ from our validator's."""

from __future__ import annotations

import re

_ESCAPE_OR_CLASS = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:[pP]\{(?P<property>\w+)\}|(?P<character>.))", re.DOTALL)
_SPECIAL = "^$\\.*+?()[]{}|/"
_EMPTY_CLASSES = {"[]": r"[^\s\S]", "[^]": r"[\s\S]"}


def fault_in_pattern(pattern: str) -> str | None:
    """What JavaScript refuses and our validator lets pass, with what to write instead."""
    for piece in _ESCAPE_OR_CLASS.findall(pattern):
        may_be_escaped = _SPECIAL
        if piece.startswith("["):
            may_be_escaped += "-"
        for character in re.findall(r"(?s)\\(.)", piece):
            is_letter_or_digit = character.isascii() and character.isalnum()
            if not is_letter_or_digit and character not in may_be_escaped:
                return f"Lobster refuses the needless escape `\\{character}`; write `{character}`"
    for escape in _ESCAPE.finditer(pattern):
        name = escape["property"]
        if name and _is_script(name):
            return f"Lobster does not know `{escape[0]}`; write `{escape[0][:2]}{{Script={name}}}`"
    return None


def without_empty_classes(pattern: str) -> str:
    """The same pattern without `[]` and `[^]`, which only JavaScript reads."""
    return _ESCAPE_OR_CLASS.sub(lambda match: _EMPTY_CLASSES.get(match[0], match[0]), pattern)


def _is_script(name: str) -> bool:
    """Whether this is a writing system, such as `Han`. The validator has the list of them."""
    import jsonschema_rs

    try:
        jsonschema_rs.Draft7Validator({"pattern": f"\\p{{Script={name}}}"})
    except ValueError:
        return False
    return True
