"""Resume tokens. A token starts with its gate's short id, and says whether the gate is stored."""

from __future__ import annotations

import os
import re
import shlex

from lobster_nb.errors import LobsterError, RequestError

_TOKEN = re.compile(r"lnb1([rm])_([0-9a-f]{8})[0-9a-f]{24}")
_DEAD_END = re.compile(r"lnb1m_[0-9a-f]{32}_((?:[0-9a-f]{2})+)")
APPROVAL_ID = re.compile(r"[0-9a-f]{8}")


def new_token(is_stored: bool) -> str:
    """`lnb1`, then `r` for a stored gate or `m` for one in memory, then 128 random bits."""
    return f"lnb1r_{os.urandom(16).hex()}" if is_stored else f"lnb1m_{os.urandom(16).hex()}"


def dead_end(token: str, answer: str) -> str:
    """The token to print for a gate that ends with this process.

    A mocked run stores nothing, so the token itself carries the `--answer` that passes its gate.
    """
    return f"{token}_{answer.encode(errors='replace').hex()}"


def how_to_pass(answer: str) -> str:
    return (
        "A run with `--mocks` or `--replay` cannot be resumed, since its gate lasts only as long "
        f"as its process. To pass the gate, run it again and add `--answer {shlex.quote(answer)}`."
    )


def _parts(token: object) -> re.Match[str]:
    if isinstance(token, str) and (ended := _DEAD_END.fullmatch(token)):
        raise LobsterError(how_to_pass(bytes.fromhex(ended[1]).decode(errors="replace")))
    if not (isinstance(token, str) and (match := _TOKEN.fullmatch(token))):
        raise RequestError(
            "That is not a resume token of lobster-nb. Copy it whole from `resumeToken`. "
            "A token from real Lobster works only with real Lobster."
        )
    return match


def approval_id(token: str) -> str:
    return _parts(token)[2]


def is_stored(token: str) -> bool:
    return _parts(token)[1] == "r"
