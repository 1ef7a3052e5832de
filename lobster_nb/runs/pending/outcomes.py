"""What became of an answered gate, for whoever comes to it too late."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import LobsterError
from lobster_nb.runs.execution import Execution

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


class Outcomes:
    """The latest outcomes, as one sentence in a file for each gate.

    No answer depends on them, so a file that cannot be written or read is passed over.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def keep(self, approval_id: str, text: str) -> None:
        with suppress(LobsterError, OSError):
            files.write_atomically({self._folder / f"{approval_id}.txt": text}, private=True)
            for path in oldest_first(list(self._folder.glob("*.txt")))[:-MAX_OUTCOMES]:
                path.unlink(missing_ok=True)

    def find(self, approval_id: str) -> str:
        """The outcome, or nothing if it is not known."""
        try:
            return files.read_text(self._folder / f"{approval_id}.txt")
        except LobsterError:
            return ""


def oldest_first(paths: list[Path]) -> list[Path]:
    """By when they were written, less any that another process has removed meanwhile."""
    written = {}
    for path in paths:
        with suppress(OSError):
            written[path] = path.lstat().st_mtime_ns
    return sorted(written, key=written.__getitem__)
