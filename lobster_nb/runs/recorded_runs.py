"""`--record` and `--replay`: keeping a real run's calls, and holding a replay to its result."""

from __future__ import annotations

import hashlib
import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError, within_limits
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.inputs import Inputs, changed_inputs, comparable, inputs_at
from lobster_nb.runs.pending.snapshot import RecordingSoFar
from lobster_nb.tools.recorded import recording
from lobster_nb.tools.recorded.call_format import store_call
from lobster_nb.tools.recorded.recording import (
    HIDDEN,
    RecordedEnding,
    Recording,
    digest,
    digest_of_input,
)
from lobster_nb.tools.recorded.replay import store_calls
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.recorded.wildcards import without_times
from lobster_nb.tools.secrets import PLACEHOLDER, Redactor

# What a recording is worth, by how its run ended. One that stopped at a gate lies between.
_WORTH = {"error": 0, "partial": 0, "ok": 2}
_WORTH_AT_A_GATE = 1
# A rerun that waits at its gate may still end well. A warning now would stay on its card for good.
_NOT_YET = "not yet"


class Recorder:
    """Writes a run's calls each time that the run stops.

    The file that the user named is replaced only if it is still as this run last saw it, and holds
    nothing that is worth more. Otherwise the calls go to a new file beside it, so neither is lost.
    All that this depends on is in `so_far`, which a stored gate takes to the next process.
    """

    def __init__(self, so_far: RecordingSoFar, *, is_resumed: bool = False) -> None:
        self.so_far = so_far
        self._earlier = so_far  # with the calls and answers of other processes only
        self._is_resumed = is_resumed
        self._saved_at: tuple[str, int] | None = None

    @classmethod
    def starting(cls, path: Path) -> Recorder:
        recording.check_replaceable(path)
        return cls(RecordingSoFar(target=str(path.absolute()), target_stamp=_stamp(path)))

    def save(self, execution: Execution) -> None:
        """A failure is only a warning: the run itself is sound, and may be waiting at a gate."""
        moment = execution.status, len(execution.history.decisions)
        # A rejection makes no call, so the recording that was written at the gate is still whole.
        is_rejected_later = execution.status == "cancelled" and self.so_far.written
        if is_rejected_later and self.so_far.written != self.so_far.target:
            name = files.shown(Path(self.so_far.target))
            beside = files.shown(Path(self.so_far.written))
            execution.warn(f"{name} was not replaced. This run's calls are in {beside}.")
        if moment == self._saved_at or is_rejected_later:
            return
        self._saved_at = moment
        try:
            with within_limits():
                self._write(execution, self._take_in(execution))
        except LobsterError as error:
            execution.warn(f"The recording was not saved. {error}")

    def _take_in(self, execution: Execution) -> RecordedEnding:
        """Add this process's calls to the earlier ones, and hide any newly known secret in all."""
        redactor, earlier = execution.redactor(), self._earlier
        new = store_calls(execution.history, redactor)
        calls = [_redacted(call, redactor) for call in earlier.calls] + new["calls"]
        # A replay starts from the state as it was first seen, so the earlier entries win.
        state = {**new.get("state", {}), **_redacted(earlier.state, redactor)}
        outcome = _outcome_of(execution, redactor, earlier.answers)
        is_partial = earlier.is_partial or (execution.history.is_partial and not self._is_resumed)
        if self.so_far.written and _was_edited(self.so_far):
            # What was scrubbed from that file by hand must not come back in another.
            self._note(withheld=len(self.so_far.calls), written="")
        self._note(inputs=stored_inputs(execution) | earlier.inputs)
        self._note(calls=calls, state=state, answers=outcome.answers, is_partial=is_partial)
        if is_partial or self.so_far.withheld:
            return outcome.model_copy(update={"status": "partial"})
        return outcome

    def _write(self, execution: Execution, outcome: RecordedEnding) -> None:
        before = self.so_far
        target, own = Path(before.target), _own_file(before)
        calls, state = before.calls[before.withheld :], {} if before.withheld else before.state
        as_read = files.current_text(target)
        objection = self._why_target_stays(outcome.status)
        if objection and not calls:
            if objection != _NOT_YET:
                execution.warn(objection)
            return
        path, text = (
            target,
            recording.recording_text(outcome, before.inputs, state, map(Block, calls)),
        )
        if not objection:
            try:
                files.safe_write({target: files.if_unchanged(target, as_read, text)})
                target.touch()  # even with the same calls, the file is now this run's
            except LobsterError:
                if files.current_text(target) == as_read:
                    raise
                objection = (
                    f"{files.shown(target)} was not replaced, since it was changed just now."
                )
        if objection:
            with files.locked(target.parent):  # so that two runs do not choose one name
                path = own if own and own != target else _name_beside(target, outcome.status)
                files.write_atomically({path: text})
        self._note(written=str(path), written_stamp=_stamp(path))
        if objection:
            if objection != _NOT_YET:
                execution.warn(f"{objection} The new calls went to {files.shown(path)}.")
            return
        self._note(target_stamp=self.so_far.written_stamp)
        if execution.stopped_after:
            execution.warn(f"{files.shown(path)} holds only the calls up to that step.")
        elif outcome.status == "partial":
            execution.warn(f"{files.shown(path)} lacks the calls of the steps that were reused.")
        if own and own != target:  # all that it held is now in the target
            with suppress(OSError):
                own.unlink()

    def _why_target_stays(self, status: str) -> str:
        """Why the file that the user named must not be written now, or "" if it may be."""
        so_far, target = self.so_far, Path(self.so_far.target)
        name = files.shown(target)
        if so_far.withheld:
            return f"{name} was not replaced, since this run's recording was edited at its gate."
        recorded = recording.recorded_status(target)
        if recorded is None:
            return ""
        if _stamp(target) != so_far.target_stamp:
            return f"{name} was not replaced, since an edit or a newer run has changed it."
        is_our_own = so_far.written == so_far.target
        if not is_our_own and recording.is_edited(target):
            return (
                f"{name} was not replaced, since it was edited by hand. To start anew, delete it."
            )
        if is_our_own or _worth(status) >= _worth(recorded):
            return ""
        if status.startswith("needs_"):
            return _NOT_YET
        return f"{name} was not replaced, since the run that it holds got further than this one."

    def _note(self, **changes: object) -> None:
        self.so_far = self.so_far.model_copy(update=changes)


def _worth(status: str) -> int:
    return _WORTH.get(status, _WORTH_AT_A_GATE)


def _redacted(fields: dict[str, js.Value], redactor: Redactor) -> dict[str, js.Value]:
    return {name: redactor.value(value) for name, value in fields.items()}


def save_for_a_pin(execution: Execution) -> list[str]:
    """Keep what the real steps of a failed update were paid for, and say how to use it."""
    redactor = execution.redactor()
    real = [each for each in execution.history.exchanges if each.origin == "real" and each.reply]
    if not real:
        return []
    calls = [store_call(each, redactor) for each in real]
    outcome = _outcome_of(execution, redactor)
    text = recording.recording_text(outcome, stored_inputs(execution), {}, calls)
    return [saved_aside(text, "--real-step")]


def saved_aside(text: str, flag: str) -> str:
    """Write a recording outside the project. The result tells the user where it is."""
    with files.explained("write", Path(tempfile.gettempdir())):
        descriptor, name = tempfile.mkstemp(".yaml", "fetched-")
        with open(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
    return (
        "The replies are saved. To use them and send nothing, write "
        f"`--pin {shlex.quote(name)}` in place of `{flag}`."
    )


def _stamp(path: Path) -> str:
    """Changes with each write, even of the same bytes, since a write makes a new file."""
    try:
        with path.open("rb") as file:
            status = os.fstat(file.fileno())
            content = hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return ""
    return f"{status.st_ino}-{status.st_mtime_ns}-{content}"


def _own_file(so_far: RecordingSoFar) -> Path | None:
    """The file that this run last wrote, if nobody has touched it since."""
    if so_far.written and _stamp(Path(so_far.written)) == so_far.written_stamp:
        return Path(so_far.written)
    return None


def _was_edited(so_far: RecordingSoFar) -> bool:
    """Whether a person, and not another run, changed the calls that this run last wrote."""
    if _own_file(so_far) or not os.path.exists(so_far.written):
        return False
    try:
        return recording.read_recording(Path(so_far.written)).run is None
    except LobsterError:
        return True


def _name_beside(target: Path, status: str) -> Path:
    """An earlier rerun gives way, so these do not pile up, unless it was edited or got further."""
    for number in count(1):
        path = target.with_stem(f"{target.stem}.rerun-{number}")
        earlier = recording.recorded_status(path)
        if earlier is None or (_worth(earlier) <= _worth(status) and not recording.is_edited(path)):
            return path
    raise AssertionError("count() never ends")


def _outcome_of(
    execution: Execution, redactor: Redactor, earlier: Sequence[str] = ()
) -> RecordedEnding:
    """`earlier` has the digests of the answers that were given in other processes."""
    result = execution.pause.request if execution.pause else execution.output
    args = {name: digest_of_input(name, value, redactor) for name, value in execution.args.items()}
    answers = [
        digest_of_input("answer", list(each.answer), redactor)
        for each in execution.history.decisions
    ]
    status = "partial" if execution.stopped_after else execution.status
    return RecordedEnding(
        status=status,
        workflow=digest(execution.program.text.strip()),
        args=args,
        answers=[*earlier, *answers],
        result=digest(without_times(js.stringify(redactor.value(result)))),
    )


def stored_inputs(execution: Execution) -> dict[str, dict[str, str]]:
    """The inputs of each step that made a call, as digests."""
    redactor = execution.redactor()
    paths = dict.fromkeys("/".join(each.path) for each in execution.history.exchanges)
    return {path: _digests(inputs_at(execution.inputs, path), redactor) for path in paths}


def changes_since(stored: Inputs, inputs: Inputs) -> dict[str, list[str]]:
    """The inputs that are no longer as they were stored, by step. A secret's value is unknown."""
    changes = {}
    for path, old in stored.items():
        values = comparable(old, inputs_at(inputs, path))
        now = {name: digest(js.stringify(value)) for name, value in values.items()}
        now |= {name: HIDDEN for name in now if old.get(name) == HIDDEN}
        if changed := changed_inputs(old, now):
            changes[path] = changed
    return changes


def _digests(inputs: Mapping[str, js.Value], redactor: Redactor) -> dict[str, str]:
    return {
        name: digest(js.stringify(value)) if redactor.value(value) == value else HIDDEN
        for name, value in inputs.items()
    }


def replay_warnings(recording: Recording, inputs: Inputs) -> list[str]:
    """A replay serves its calls all the same. A script need not even be there."""
    changed: dict[str, str] = {}
    for path, names in changes_since(recording.inputs, inputs).items():
        changed |= {name: path for name in names if name in inputs_at(inputs, path)}
    return [
        f"Since the recording was made, {name} has changed, so the reply of `{path}` may be out "
        "of date. Record it again."
        for name, path in changed.items()
    ]


def check_replay(execution: Execution, recording: Recording) -> None:
    """Warn if a replay that was given the same as the real run has come to another result."""
    recorded = recording.run
    if recorded is None or recorded.status == "partial" or execution.stopped_after:
        return
    try:
        with within_limits():
            replayed = _outcome_of(execution, execution.redactor())
    except LobsterError as error:
        execution.warn(f"The result was not compared with the real run's. {error}")
        return
    if not recorded.is_contradicted_by(replayed):
        return
    stored = [[call.request, call.reply.stdout] for call in recording.calls]
    hidden = sorted({match[0] for match in PLACEHOLDER.finditer(js.stringify(stored))})
    if hidden:
        cause = f"a step depends on a secret that the recording hides ({', '.join(hidden[:5])})"
    elif execution.error:
        return  # its own message says why
    else:
        cause = "a step depends on a variable, a sub-workflow or the time, and that has changed"
    execution.warn(
        "This replay did not give the real run's result, although the workflow and its args are "
        f"the same. Most likely {cause}. Run it with `--real` to get the true result."
    )
