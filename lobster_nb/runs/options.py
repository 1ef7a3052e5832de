"""The conditions under which a program runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Entry, Reply, Tools
from lobster_nb.errors import FatalError, RequestError
from lobster_nb.language import js
from lobster_nb.tools.calls import CallLog
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.real.tools import RealTools

if TYPE_CHECKING:
    from lobster_nb.tools.responder import Responder

TIMEOUT_MS = 20_000
MAX_STDOUT_BYTES = 512_000


class Limits(NamedTuple):
    """OpenClaw's limits on one call of its tool. None is no limit."""

    timeout_ms: float | None = None
    max_stdout_bytes: float | None = None

    @classmethod
    def of(cls, timeout_ms: object, max_stdout_bytes: object) -> Limits:
        return cls(
            _positive(timeout_ms, "The time limit"), _positive(max_stdout_bytes, "The size limit")
        )

    def start_clock(self) -> Cancel:
        if self.timeout_ms is None:
            return Cancel()
        message = (
            f"The run timed out after {self.timeout_ms:,} ms, as it would on OpenClaw. Raise "
            "`--timeout-ms` (`timeout_ms` in Python, `timeoutMs` in a request)."
        )
        return Cancel().after(self.timeout_ms, FatalError(message))

    def check_size(self, envelope: js.Value) -> None:
        limit = self.max_stdout_bytes
        # Compact JSON is far quicker to write, and often too long already.
        if limit and any(
            len(js.stringify(envelope, indent).encode()) > limit for indent in (None, 2)
        ):
            raise FatalError(
                f"The result is over {limit:,} bytes, which OpenClaw would refuse. Return less, or "
                "raise `--max-stdout-bytes` (`max_stdout_bytes` in Python, `maxStdoutBytes` in a "
                "request)."
            )


def _positive(value: object, what: str) -> float | None:
    if value is None or (
        isinstance(value, int | float) and value is not True and 0 < value < 2**53
    ):
        return value
    raise RequestError(f"{what} should be a number above zero, not {value!r}.")


def folder_inside(root: Path, cwd: str | Path | None) -> Path:
    folder = Path(os.path.realpath(root / str(cwd or "").replace("\0", "")))
    if not folder.is_relative_to(root):
        raise RequestError(
            f"The `cwd` {cwd} leads outside the working folder, which OpenClaw refuses. "
            "Give `--cwd` a folder inside it."
        )
    if not os.path.isdir(folder):
        raise RequestError(f"The `cwd` {cwd} is not a folder.")
    return folder


@dataclass(frozen=True)
class Setup:
    root: Path
    cwd: Path
    args: Mapping[str, js.Value] = field(default_factory=dict)
    limits: Limits = Limits()  # noqa: RUF009 - it is immutable
    real: bool = False
    responder: Responder | None = None
    state: dict[Entry, str] = field(default_factory=dict)  # stands in for Lobster's state
    clock: dict[tuple[str, ...], Reply] = field(default_factory=dict)  # what `date` has said
    env: Mapping[str, str | None] = field(default_factory=dict)  # changes to this process's own
    accepts_short_forms: bool = True
    write: Callable[[str], object] | None = None  # where an inline `json` or `table` prints

    @property
    def is_wholly_real(self) -> bool:
        return self.responder is None

    def tools(self, journal: CallLog, processes: Processes) -> Tools:
        real = RealTools(self.root, journal, processes)
        if self.responder is None:
            return real
        from lobster_nb.tools.mocked.tools import MockedTools

        return MockedTools(
            self.responder, journal, processes, self.state, self.clock, real if self.real else None
        )
