"""The paused runs of this process, so that a token leads back to its run."""

from __future__ import annotations

import os
import re
import shlex
import threading
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from lobster_nb.errors import LobsterError, RequestError

if TYPE_CHECKING:
    from lobster_nb.runs.run import Run


# Resume tokens. A token starts with its gate's short id, and says whether the gate is stored.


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


MAX_KEPT_RUNS = 200


class WaitingRuns:
    """Finds a run by its gate's id for as long as somebody holds the run.

    A run whose gate is not stored would be lost when its holder drops it, although they may have
    kept the token. So such a run is also kept here once its token has been read, up to a bound.
    """

    def __init__(self) -> None:
        self._by_id: WeakValueDictionary[str, Run] = WeakValueDictionary()
        self._kept: dict[str, Run] = {}  # the oldest first
        self._lock = threading.Lock()

    def add(self, token: str, run: Run) -> None:
        self._by_id[approval_id(token)] = run

    def keep(self, token: str, run: Run) -> None:
        """Note that the token has been handed out."""
        if is_stored(token):
            return
        with self._lock:
            self._kept[token] = run
            if len(self._kept) > MAX_KEPT_RUNS:
                del self._kept[next(iter(self._kept))]

    def remove(self, token: str) -> None:
        with self._lock:
            self._by_id.pop(approval_id(token), None)
            self._kept.pop(token, None)

    def find(self, approval_id: str) -> Run | None:
        return self._by_id.get(approval_id)


WAITING_RUNS = WaitingRuns()
