"""The file of a recording: its format, and how it is read and written."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Literal

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.tools.gateway_format import json_text
from lobster_nb.tools.recorded.outcome import Outcome, digest
from lobster_nb.tools.recorded.recording import Calls
from lobster_nb.tools.recorded.stored_yaml import Block, dump, read_stored

VERSION = 2
_HEADER = "# Tool calls recorded by lobster-nb.\n"
# Output is easier to edit as a value, and far quicker to write and to read as text.
_MAX_BYTES_AS_VALUES = 50_000
_MAX_DEPTH_AS_VALUE = 50


class Recording(Calls):
    version: Literal[1, 2]
    run: Outcome | None = None


def read_recording(path: Path) -> Recording:
    """The recording. If its calls were edited, it no longer says how its run ended."""
    recording, root = read_stored(path, Recording, VERSION)
    if recording.run and recording.run.checksum != _checksum(root.value):
        return recording.model_copy(update={"run": None})
    return recording


def write_recording(path: Path, outcome: Outcome, state: js.Value, calls: Iterable[Block]) -> None:
    body = Block(calls=list(_compact(calls)))
    if state:
        body = Block(state=Block(state), **body)
    run = Block(outcome.model_dump(exclude_defaults=True), checksum=_checksum(body))
    files.write_atomically({path: _HEADER + dump(Block(version=VERSION, run=run, **body))})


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
    if found:
        return found[1]
    return "ok"


def _head_of(path: Path) -> str:
    with files.explained("read", path), path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(1000)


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
