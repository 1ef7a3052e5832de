"""The errors that users see: each has a place, a cause and no traceback."""

from __future__ import annotations

import errno
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar


class Place(NamedTuple):
    """A spot in a file or a cell. Lines and columns count from 1."""

    file: str
    line: int
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}"


class LobsterError(Exception):
    """Something that the user can put right. `run` is the run that failed, if there was one."""

    envelope_type = "runtime_error"

    def __init__(
        self,
        message: str,
        *,
        place: Place | None = None,
        step: str | None = None,
        as_data: str | None = None,
    ) -> None:
        super().__init__(message)
        self.message = message
        self.place = place
        self.step = step
        # What `$step.errorMessage` holds. Later steps can read it, so it follows Lobster's format.
        self.as_data = as_data or message
        self.run: Any = None  # the `Run` that failed sets itself here

    def __str__(self) -> str:
        where = [str(self.place)] if self.place else []
        if self.step:
            where.append(f"step `{self.step}`")
        text = f"{', '.join(where)}: {self.message}" if where else self.message
        return text.encode(errors="backslashreplace").decode()  # half an emoji cannot be printed

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback."""
        return f"LobsterError: {self}".splitlines()


_Error = TypeVar("_Error", bound=LobsterError)


def located(error: _Error, place: Place, step: str | None = None) -> _Error:
    """Say where it happened, unless something nearer to the cause already has."""
    error.place = error.place or place
    error.step = error.step or step
    return error


class RequestError(LobsterError):
    """The request itself is wrong, so nothing ran and any gate stays open."""

    envelope_type = "parse_error"


class FatalError(LobsterError):
    """Ends the run whatever `retry` and `on_error` say."""


class UnmockedError(FatalError):
    """A mocked run reached a call that nothing stands in for."""


class BoxError(FatalError):
    """A step cannot do in the box what it would do for real, so its result would say nothing."""


@contextmanager
def within_limits() -> Iterator[None]:
    """Turn running out of stack or of disk into a message. It is also a decorator.

    Either can happen almost anywhere, so this stands at each way into the package.
    """
    try:
        yield
    except RecursionError:
        raise LobsterError("The data nests too deeply to be handled. Flatten it.") from None
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        message = f"Cannot write: {error.strerror}. Free some space, and try again."
        raise LobsterError(message) from None


def require_posix() -> None:
    if sys.platform == "win32":
        raise LobsterError(
            "lobster-nb needs a POSIX shell, as on Linux. On Windows, work inside WSL."
        )
