"""What a step did in a sandbox: the requests and mocked calls that it made, and its files."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lobster_nb.notebook.card.excerpts import Excerpt, Excerpts
from lobster_nb.phrases import counted
from lobster_nb.tools.calls import Exchange, FileChange, describe

_MAX_LISTED = 10
_LINE_WIDTH = 120
_DIFF_STYLES = {"+": "lnb-added", "-": "lnb-deleted", "@": "lnb-soft"}


class CallView(NamedTuple):
    text: str
    status: str


class FileView(NamedTuple):
    kind: str
    name: str
    diff: Excerpt | None


class Effects(NamedTuple):
    """Text that is ready to show. `more_calls` and `more_files` say what the lists leave out."""

    counts: Sequence[str] = ()  # for the row's note
    calls: Sequence[CallView] = ()
    more_calls: str = ""
    files: Sequence[FileView] = ()
    more_files: str = ""

    def lines(self) -> Iterator[str]:
        """The lists as plain text, without the diffs."""
        for call in self.calls:
            yield f"{'called':8} {call.text} → {call.status}"
        if self.more_calls:
            yield self.more_calls
        for file in self.files:
            yield f"{file.kind:8} {file.name}"
        if self.more_files:
            yield self.more_files


def effects_of(
    exchanges: Sequence[Exchange],
    changes: Mapping[str, FileChange],
    excerpts: Excerpts,
    *,
    with_diffs: bool,
) -> Effects:
    calls = []
    for exchange in exchanges[:_MAX_LISTED]:
        calls.append(
            CallView(excerpts.line(describe(exchange.call), _LINE_WIDTH), _status(exchange))
        )
    files = []
    for name in sorted(changes)[:_MAX_LISTED]:
        change, diff = changes[name], None
        if with_diffs and change.diff:
            diff = excerpts.diff(change.diff, change.text or "")
        files.append(FileView(change.kind, excerpts.line(_portable(name), _LINE_WIDTH), diff))
    counts = list(_counts(exchanges, changes))
    return Effects(counts, calls, _more(len(exchanges), "call"), files, _more(len(changes), "file"))


def diff_style(line: str) -> str:
    """The CSS class for a line of a diff."""
    return _DIFF_STYLES.get(line[:1], "")


def _status(exchange: Exchange) -> str:
    reply = exchange.reply
    if reply is None:
        return "no reply"
    if exchange.status is not None:
        return f"HTTP {exchange.status}"
    if reply.exit_code:
        return f"exit code {reply.exit_code}"
    return "ok"


def _counts(made: Sequence[Exchange], changes: Mapping[str, FileChange]) -> Iterator[str]:
    if made:
        yield counted(len(made), "call")
    kinds = {change.kind for change in changes.values()}
    if len(kinds) == 1:
        yield f"{counted(len(changes), 'file')} {kinds.pop()}"
    elif kinds:  # a count of each kind would leave the command no room
        yield f"{counted(len(changes), 'file')} changed"


def _more(total: int, noun: str) -> str:
    if total <= _MAX_LISTED:
        return ""
    return f"… and {counted(total - _MAX_LISTED, f'more {noun}')}"


def _portable(name: str) -> str:
    """A file in HOME is shown under `~`, so that the saved card is the same for every user."""
    home = os.path.realpath(os.path.expanduser("~"))
    if name.startswith(f"{home}/"):
        return f"~{name.removeprefix(home)}"
    return name
