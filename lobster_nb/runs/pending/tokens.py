"""Resume tokens. A token starts with its gate's short id, and says whether the gate is stored."""

from __future__ import annotations

import os
import re

from lobster_nb.errors import RequestError

_TOKEN = re.compile(r"lnb1([rm])_([0-9a-f]{8})[0-9a-f]{24}")
APPROVAL_ID = re.compile(r"[0-9a-f]{8}")


def new_token(is_stored: bool) -> str:
    """`lnb1`, then `r` for a stored gate or `m` for one in memory, then 128 random bits."""
    if is_stored:
        return f"lnb1r_{os.urandom(16).hex()}"
    return f"lnb1m_{os.urandom(16).hex()}"


def _parts(token: object) -> re.Match[str]:
    if not (isinstance(token, str) and (match := _TOKEN.fullmatch(token))):
        raise RequestError(
            "That is not a resume token of lobster-nb. Copy it whole from `resumeToken`. "
            "Tokens of real Lobster work only there."
        )
    return match


def approval_id(token: str) -> str:
    return _parts(token)[2]


def is_stored(token: str) -> bool:
    return _parts(token)[1] == "r"
