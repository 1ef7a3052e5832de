"""The pending gates of real runs, one private file each.

How a gate is claimed: a waiting gate is `ID.json`. Whoever answers it takes a lock on that file
and renames it to `ID.claimed`. Only one process can do that, so a gate is answered at most once.
The claimer holds the lock until the run stops again, and then removes the file.

The system drops a lock when its process dies. So a claimed file with no lock is a run that died
in the middle of a step. It is reported as interrupted, and is never run again.
"""

from __future__ import annotations

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NamedTuple

from lobster_nb import files
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import LobsterError, RequestError, within_limits
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.pending import tokens
from lobster_nb.runs.pending.snapshot import VERSION, RecordingSoFar, StoredGate, stored_text
from lobster_nb.tools.real.tools import state_folder

ALREADY_ANSWERED = "This gate is already answered, or was never here. Run the workflow again."
_MAX_RECORD_BYTES = 2**30
MAX_OUTCOMES = 200
_MAX_LENGTH = 1000
_ANSWERS = {
    "approve": "approved",
    "respond": "given a response",
    "reject": "rejected",
    "cancel": "cancelled",
}


def describe_outcome(answer: Answer, execution: Execution) -> str:
    """The answer, and where the run stands after it."""
    text = f"It was {_ANSWERS[answer.kind]}"
    if answer.by:
        text += f" by {answer.by}"
    if not answer.goes_on:
        text += ", so nothing after it ran."
    elif execution.error:
        text += f", and the run then failed: {execution.error}"
    elif execution.pause:
        text += f", and the run went on to the gate `{execution.pause.gate}`."
    elif execution.status == "ok":
        text += ", and the run then finished."
    else:
        text += ", and the run was cancelled at a later gate."
    return execution.redactor().text(text)[:_MAX_LENGTH]


def oldest_first(paths: list[Path]) -> list[Path]:
    """By when they were written, less any that another process has removed meanwhile."""
    written = {}
    for path in paths:
        with suppress(OSError):
            written[path] = path.lstat().st_mtime_ns
    return sorted(written, key=written.__getitem__)


class Pending(NamedTuple):
    """One file of the store, for a listing."""

    id: str
    state: Literal["waiting", "running", "interrupted", "damaged"]
    stored: StoredGate | None  # None if it is damaged
    problem: str = ""


class GateStore:
    """The waiting gates in Lobster's state folder, and what became of the latest answered ones."""

    def __init__(self) -> None:
        self.folder = state_folder(os.environ).absolute() / "lobster-nb-gates"
        self._outcomes = self.folder / "answered"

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
        """Raise if a gate could not be saved now."""
        probe = self._path(os.urandom(8).hex(), ".probe")
        with self._writing("A gate could not be saved, so nothing was run."):
            files.write_atomically({probe: "\n"}, private=True)
        probe.unlink(missing_ok=True)

    @within_limits()
    def save(self, execution: Execution, recording: RecordingSoFar | None = None) -> str:
        """Store the execution's open gate, and return its token."""
        token = tokens.new_token(is_stored=True)
        while any(self.folder.glob(f"{tokens.approval_id(token)}.*")):  # an id is short
            token = tokens.new_token(is_stored=True)
        text = stored_text(execution, token, time.time(), recording)
        with self._writing("The gate was not saved, and nothing after it has run."):
            files.write_atomically({self._path(tokens.approval_id(token)): text}, private=True)
        self._sync()
        return token

    def open(self, approval_id: str, token: str | None) -> tuple[StoredGate, Execution]:
        """The gate and its execution. A token, if given, must be the whole of the gate's own."""
        path = self._path(approval_id)
        try:
            stored, execution = _read(path)
        except LobsterError:
            if os.path.exists(path):
                raise
            raise self._why_gone(approval_id, by_token=bool(token)) from None
        if token not in (None, stored.token):
            raise LobsterError(ALREADY_ANSWERED)
        return stored, execution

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
        raise LobsterError("This gate is already answered: another process has just taken it.")

    def dismiss(self, approval_id: str) -> bool:
        """Forget a run that was interrupted."""
        path = self._path(approval_id, ".claimed")
        if _claim_state(path) != "interrupted":
            return False
        with files.explained("remove", path):
            path.unlink(missing_ok=True)
        return True

    def is_waiting(self, approval_id: str) -> bool:
        return os.path.exists(self._path(approval_id))

    def count(self) -> int:
        return len(self._gate_files())

    def _gate_files(self) -> list[Path]:
        return [*self.folder.glob("*.json"), *self.folder.glob("*.claimed")]

    def waiting_like(self, approval_id: str) -> list[str]:
        """The ids of the other gates at which the same job waits, the oldest first."""
        own = _job_at(self._path(approval_id))
        found = []
        for path in oldest_first(list(self.folder.glob("*.json"))):
            if own and path != own.path and (other := _job_at(path)) and own.is_like(other):
                found.append(path.stem)
        return found

    def pending(self, start: int = 0, stop: int | None = None) -> list[Pending]:
        """The gates, the oldest first. Only those from `start` to `stop` are read.

        Others may be answering them meanwhile.
        """
        found = []
        for path in oldest_first(self._gate_files())[start:stop]:
            state: Literal["waiting", "running", "interrupted"] | None = "waiting"
            if path.suffix == ".claimed":
                state = _claim_state(path)
            try:
                if state:
                    found.append(Pending(path.stem, state, _read(path)[0]))
            except LobsterError as error:
                if path.exists():
                    found.append(Pending(path.stem, "damaged", None, str(error)))
        return sorted(found, key=lambda gate: gate.stored.created if gate.stored else 0)

    def outcome(self, approval_id: str) -> str:
        """What became of a gate that no longer waits, or nothing if that is not known."""
        state = _claim_state(self._path(approval_id, ".claimed"))
        if state == "interrupted":
            return (
                "The run was then interrupted in the middle of a step. "
                "It is not run again: check what it had done. To forget it, use "
                f"`lobster-nb resume --id {approval_id} --cancel`."
            )
        if state == "running":
            return "The run is going on in the process that answered it."
        with suppress(LobsterError):
            return files.read_text(self._outcomes / f"{approval_id}.txt")
        return ""

    def keep_outcome(self, approval_id: str, text: str) -> None:
        """For whoever comes to the gate too late. No answer depends on it, so it may fail."""
        with suppress(LobsterError, OSError):
            files.write_atomically({self._outcomes / f"{approval_id}.txt": text}, private=True)
            for path in oldest_first(list(self._outcomes.glob("*.txt")))[:-MAX_OUTCOMES]:
                path.unlink(missing_ok=True)

    def _why_gone(self, approval_id: str, *, by_token: bool) -> LobsterError:
        message, outcome = ALREADY_ANSWERED, self.outcome(approval_id)
        if outcome:
            message = f"This gate is already answered. {outcome}"
        # Lobster gives these two cases different error types, and so different exit codes.
        if by_token or _claim_state(self._path(approval_id, ".claimed")) == "interrupted":
            return LobsterError(message)
        return RequestError(message)

    def _sync(self) -> None:
        """Make a new or renamed file survive a power cut."""
        with suppress(OSError):
            descriptor = os.open(self.folder, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _claim_state(path: Path) -> Literal["running", "interrupted"] | None:
    """Whether the claimer of this file is still alive. None if there is no such file."""
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            if not path.exists():  # its run ended while we were opening it
                return None
            return "interrupted"
    except BlockingIOError:
        return "running"
    except OSError:
        return None


class _Job(NamedTuple):
    """What a waiting run does: a workflow, in a folder, with its args."""

    path: Path  # of its gate's record
    marks: set[tuple[str, ...]]  # the workflow is known by its text, and by its name if it has one
    args: dict[str, js.Value]

    def is_like(self, other: _Job) -> bool:
        if not self.marks & other.marks:
            return False
        ours, theirs = self.args, other.args
        if ours.keys() != theirs.keys():  # one of them may spell out a default
            with suppress(LobsterError):
                ours, theirs = (dict(_read(job.path)[1].args) for job in (self, other))
        return _as_text(ours) == _as_text(theirs)


def _as_text(args: dict[str, js.Value]) -> dict[str, str]:
    """As a step gets them, for which `--arg n=5` and the number 5 are the same."""
    return {
        name: value if isinstance(value, str) else js.stringify_sorted(value)
        for name, value in args.items()
    }


def _job_at(path: Path) -> _Job | None:
    """The record is only skimmed, since loading the workflow of every gate would be slow."""
    try:
        data = json.loads(files.read_text(path, _MAX_RECORD_BYTES))
        place = data["root"], data["cwd"]
        marks: set[tuple[str, ...]] = {(*place, "text", data["program"]["text"])}
        if data["name"] not in ("workflow", "pipeline"):  # the titles of those with no name
            marks.add((*place, "name", data["name"]))
        return _Job(path, marks, dict(data["args"]))
    except (LobsterError, ValueError, RecursionError, LookupError, TypeError):
        return None


def _read(path: Path) -> tuple[StoredGate, Execution]:
    text = files.read_text(path, _MAX_RECORD_BYTES)
    is_later_format = False
    with suppress(ValueError, RecursionError, LobsterError):
        data = js.parse(text)
        version = js.field(data, "version")
        is_later_format = js.is_number(version) and version > VERSION
        stored = StoredGate.model_validate(data)
        if tokens.approval_id(stored.token) == path.stem:
            return stored, stored.execution()
    if is_later_format:
        raise LobsterError(f"{path} is from a later release of lobster-nb. Upgrade to answer it.")
    raise LobsterError(f"The gate record {path} is damaged. Delete it and run the workflow again.")
