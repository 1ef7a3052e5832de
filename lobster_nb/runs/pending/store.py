"""The pending gates of real runs, one private file each.

A gate is claimed by renaming its file, which only one process can do. The claimer holds a lock on
the file until the run stops, so a claimed file with no lock is a run that died.
"""

from __future__ import annotations

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from lobster_nb import files
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.pending import tokens
from lobster_nb.runs.pending.snapshot import VERSION, Record, record_of
from lobster_nb.tools.real.tools import state_folder

ALREADY_ANSWERED = "This gate is already answered, or was never here. Run the workflow again."
_MAX_RECORD_BYTES = 2**30


class Pending(NamedTuple):
    id: str
    state: Literal["waiting", "running", "interrupted", "damaged"]
    record: Record | None
    problem: str = ""


class GateStore:
    def __init__(self) -> None:
        self.folder = state_folder(os.environ).absolute() / "lobster-nb-gates"

    def _path(self, approval_id: str, suffix: str = ".json") -> Path:
        return self.folder / f"{approval_id}{suffix}"

    @contextmanager
    def _writing(self, outcome: str) -> Iterator[None]:
        try:
            yield
        except LobsterError as error:
            advice = "Free some space, or set LOBSTER_STATE_DIR to a folder that can be written."
            raise LobsterError(f"{error.message} {outcome} {advice}") from None

    def check_writable(self) -> None:
        probe = self._path(os.urandom(8).hex(), ".probe")
        with self._writing("A gate could not be saved, so nothing was run."):
            files.write_atomically({probe: "\n"}, private=True)
        probe.unlink(missing_ok=True)

    def save(self, execution: Execution, name: str) -> str:
        while any(
            self.folder.glob(f"{tokens.approval_id(token := tokens.new_token(is_stored=True))}.*")
        ):
            pass
        text = js.stringify(record_of(execution, token, name, time.time()))
        with self._writing("The gate was not saved, and nothing after it has run."):
            files.write_atomically({self._path(tokens.approval_id(token)): text}, private=True)
        self._sync()
        return token

    def open(self, approval_id: str, token: str | None) -> tuple[Record, Execution]:
        path = self._path(approval_id)
        try:
            record, execution = _read(path)
        except LobsterError:
            if os.path.exists(path):
                raise
            raise self._why_gone(approval_id, by_token=bool(token)) from None
        if token not in (None, record.token):
            raise LobsterError(ALREADY_ANSWERED)
        return record, execution

    @contextmanager
    def claimed(self, token: str) -> Iterator[None]:
        """Hold the gate while its run goes on. If that is interrupted, the claim stays as a sign."""
        approval_id = tokens.approval_id(token)
        waiting, claimed = self._path(approval_id), self._path(approval_id, ".claimed")
        try:
            descriptor = os.open(waiting, os.O_RDONLY)
        except OSError:
            raise self._why_gone(approval_id, by_token=True) from None
        try:
            self._take(descriptor, waiting, claimed)
            yield
            with suppress(OSError):
                claimed.unlink()
        finally:
            os.close(descriptor)

    def _take(self, descriptor: int, waiting: Path, claimed: Path) -> None:
        with (
            self._writing("The gate is still open."),
            files.explained("write", self.folder),
            suppress(BlockingIOError, FileNotFoundError),
        ):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            waiting.rename(claimed)
            return self._sync()
        raise LobsterError(ALREADY_ANSWERED)

    def dismiss(self, approval_id: str) -> bool:
        """Forget a run that was interrupted."""
        path = self._path(approval_id, ".claimed")
        if _claim_state(path) != "interrupted":
            return False
        with files.explained("remove", path):
            path.unlink(missing_ok=True)
        return True

    def pending(self) -> list[Pending]:
        found = []
        for path in [*self.folder.glob("*.json"), *self.folder.glob("*.claimed")]:
            try:
                state = "waiting" if path.suffix == ".json" else _claim_state(path)
                found += [Pending(path.stem, state, _read(path)[0])] if state else []
            except LobsterError as error:
                found += [Pending(path.stem, "damaged", None, str(error))] if path.exists() else []
        return sorted(found, key=lambda each: each.record.created if each.record else 0)

    def _why_gone(self, approval_id: str, *, by_token: bool) -> LobsterError:
        if _claim_state(self._path(approval_id, ".claimed")) == "interrupted":
            return LobsterError(
                "This gate was answered, and the run was then interrupted in the middle of a step. "
                "It is not run again: check what it had done. To forget it, use "
                f"`lobster-nb resume --id {approval_id} --cancel`."
            )
        return (LobsterError if by_token else RequestError)(ALREADY_ANSWERED)

    def _sync(self) -> None:
        """Make a new or renamed file survive a power cut."""
        with suppress(OSError):
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _claim_state(path: Path) -> Literal["running", "interrupted"] | None:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return "interrupted" if path.exists() else None
    except BlockingIOError:
        return "running"
    except OSError:
        return None


def _read(path: Path) -> tuple[Record, Execution]:
    text = files.read_text(path, _MAX_RECORD_BYTES)
    try:
        data = js.parse(text)
        if not (js.is_number(version := js.field(data, "version")) and version > VERSION):
            record = Record.model_validate(data)
            if tokens.approval_id(record.token) == path.stem:
                return record, record.execution()
    except (ValueError, RecursionError, LobsterError):
        version = None
    if version not in (None, VERSION):
        raise LobsterError(f"{path} is from a later release of lobster-nb. Upgrade to answer it.")
    raise LobsterError(f"The gate record {path} is damaged. Delete it and run the workflow again.")
