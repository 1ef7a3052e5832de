"""The file of a recording: its format, and the digests that say how its run ended."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.source import normalize
from lobster_nb.tools.recorded.replay import Calls
from lobster_nb.tools.recorded.stored_yaml import Block, Stored, dump, read_stored
from lobster_nb.tools.replies import json_text
from lobster_nb.tools.secrets import Redactor
from lobster_nb.tools.secrets.redactor import what_was_hidden

VERSION = 3
_HEADER = "# Tool calls recorded by lobster-nb.\n"
# Output is easier to edit as a value, and far quicker to write and to read as text.
_MAX_BYTES_AS_VALUES = 50_000
_MAX_DEPTH_AS_VALUE = 50
# Stands for an input that holds a secret. A short password could be guessed from its digest.
HIDDEN = "hidden"


class RecordedEnding(Stored):
    """The `run` of a recording: what the run was given, and what came of it."""

    status: str
    workflow: str
    args: dict[str, str] = {}
    answers: list[str] = []
    result: str
    checksum: str = ""  # of the calls and the state, which shows an edit

    def is_contradicted_by(self, replay: RecordedEnding) -> bool:
        """Whether the replay was given the same, got as far as it could, and ended otherwise."""
        if replay.workflow != self.workflow or replay.args.keys() != self.args.keys():
            return False
        if not _agree(self.args.values(), map(replay.args.__getitem__, self.args)):
            return False
        if not _agree(self.answers, replay.answers) or len(replay.answers) > len(self.answers):
            return False
        if len(replay.answers) < len(self.answers):
            return not replay.status.startswith("needs_")  # it ended before the next gate
        return (replay.status, replay.result) != (self.status, self.result)


def _agree(recorded: Iterable[str], replayed: Iterable[str]) -> bool:
    pairs = zip(recorded, replayed, strict=False)
    return all(before == now or HIDDEN in (before, now) for before, now in pairs)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def digest_of_input(name: str, value: js.Value, redactor: Redactor) -> str:
    """An arg or an answer. Its name may be what marks it as a secret."""
    text = js.stringify({name: value})
    return HIDDEN if js.stringify(redactor.value({name: value})) != text else digest(text)


class Recording(Calls):
    version: Literal[1, 2, 3]
    inputs: dict[str, dict[str, str]] = {}  # digests, by step and by name; since version 3
    run: RecordedEnding | None = None


def read_recording(path: Path) -> Recording:
    """The recording. If its calls were edited, it no longer says how its run ended."""
    recording, root = read_stored(path, Recording, VERSION)
    if recording.run and recording.run.checksum != _checksum(root.value):
        return recording.model_copy(update={"run": None})
    return recording


def recording_text(
    outcome: RecordedEnding,
    inputs: dict[str, dict[str, str]],
    state: js.Value,
    calls: Iterable[Block],
) -> str:
    body = Block(calls=list(_compact(calls)))
    if state:
        body = Block(state=Block(state), **body)
    run = Block(outcome.model_dump(exclude_defaults=True), checksum=_checksum(body))
    if inputs:
        body["inputs"] = Block({step: Block(each) for step, each in inputs.items()})
    text = dump(Block(version=VERSION, run=run, **body))
    text = f"# Hidden: {what_was_hidden(text) or 'nothing'}.\n{text}"
    return f"{_HEADER}# Checksum of all below, which shows an edit: {digest(text)}\n{text}"


def is_edited(path: Path) -> bool:
    """Whether a person has written anything in this recording, even a comment."""
    text = normalize(files.current_text(path) or "")
    if signed := re.match(rf"{_HEADER}# Checksum of all below.*: (\w+)\n", text):
        return signed[1] != digest(text[signed.end() :])
    try:  # before version 3, only the calls had a checksum
        has_comments = re.search(
            r"(?m)^ {0,4}#|^ {0,4}[\w -]+:[^'\"\n]* #", text.removeprefix(_HEADER)
        )
        return bool(text) and (read_recording(path).run is None or bool(has_comments))
    except LobsterError:
        return True


def check_replaceable(path: Path) -> None:
    """A mistyped name must not cost anyone a file."""
    if os.path.exists(path) and os.path.getsize(path) and not _head_of(path).startswith(_HEADER):
        try:
            read_recording(path)
        except LobsterError:
            raise LobsterError(
                f"{files.shown(path)} is not a recording. Choose another name."
            ) from None


def recorded_status(path: Path) -> str | None:
    """How the file's run ended, or None if there is none. One that does not say counts as `ok`."""
    if not (os.path.exists(path) and os.path.getsize(path)):
        return None
    found = re.search(r"(?m)^run:\s+status: (\w+)", _head_of(path))
    return found[1] if found else "ok"


def _head_of(path: Path) -> str:
    with files.explained("read", path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(2000)


def _checksum(stored: dict[str, js.Value]) -> str:
    return digest(js.stringify([stored.get("state"), stored.get("calls")]))


def _compact(calls: Iterable[Block]) -> Iterator[Block]:
    """The calls, with `json` as `stdout` where it is deep or there has been much of it."""
    size = 0
    for call in calls:
        # Over HTTP, `json` also stands for the content type.
        if "json" not in call or "http" in call:
            yield call
            continue
        text = json_text(call["json"])
        size += len(text)
        if size <= _MAX_BYTES_AS_VALUES and not _is_deeper(call["json"], _MAX_DEPTH_AS_VALUE):
            yield call
            continue
        as_text = Block(call, stdout=text)
        del as_text["json"]
        yield as_text


def _is_deeper(value: js.Value, levels: int) -> bool:
    if isinstance(value, dict):
        value = list(value.values())
    if not isinstance(value, list):
        return False
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in value)
