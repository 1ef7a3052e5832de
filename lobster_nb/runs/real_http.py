"""`--real-http` in a run: which requests it may send, and where their replies stay afterwards.

A cell's replies stay with its mocks, so the cell goes on working once the flag is taken away. The
command has no later run to hand them to, so after a failure it saves them for `--pin`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from lobster_nb.errors import RequestError
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.phrases import counted
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.mocked import code_of
from lobster_nb.runs.options import RunOptions, approved_in_advance
from lobster_nb.runs.recorded_runs import saved_aside
from lobster_nb.tools import replies
from lobster_nb.tools.calls import Exchange
from lobster_nb.tools.mocked.kept_replies import Fetched, RealRequests
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.upstream import Upstream
from lobster_nb.tools.recorded.call_format import StoredCall, store_call
from lobster_nb.tools.recorded.player import Player
from lobster_nb.tools.recorded.recording import VERSION, read_recording
from lobster_nb.tools.recorded.stored_yaml import Block, dump
from lobster_nb.tools.responder import Key
from lobster_nb.tools.secrets.credentials import Credentials


def requests_for(
    program: Program, options: RunOptions, mocks: MockResponder, pinned: Sequence[StoredCall]
) -> RealRequests:
    """The options must have their machine."""
    assert options.machine
    credentials = Credentials(options.machine.env, options.machine.hidden)
    # A shell may have put a real secret into a pattern, where the request has its stand-in.
    patterns = [_pattern_of(text, credentials) for text in options.real_http]
    by_cell = mocks.source._fetched
    earlier = by_cell[options.cell].calls if options.cell in by_cell else []
    fetched = Fetched(pinned or earlier)
    if options.cell is not None:
        by_cell[options.cell] = fetched
    upstream = Upstream(credentials, code_of(program, options))
    return RealRequests(fetched, patterns, program.text, upstream)


def _pattern_of(text: object, credentials: Credentials) -> Key:
    try:
        if not isinstance(text, str):
            raise ValueError("it is not text")
        method, url = replies.split_request(credentials.hidden_in(text))
        return "http", (method, replies.tidy_url(url))
    except ValueError as error:
        raise RequestError(
            f"`--real-http` cannot use {js.stringify(str(text))}: {error}. Write it in quotes, as "
            'in `--real-http "GET https://api.shop.test/orders"`.'
        ) from None


def hold_back(execution: Execution, first: str) -> None:
    """Keep the steps before `first`, and those behind a gate that nobody sees, from sending."""
    requests, ids = _requests_of(execution), execution.program.step_ids
    requests.reused_steps = ids[: ids.index(first)] if first else ()
    requests.unseen_gates = {
        step: gate
        for gate, position in approved_in_advance(execution.program, execution.options).items()
        for step in ids[position + 1 :]
    }


def _requests_of(execution: Execution) -> RealRequests:
    responder = execution.tools.responder
    mocks = responder.mocks if isinstance(responder, Player) else responder
    assert isinstance(mocks, MockResponder) and isinstance(mocks.requests, RealRequests)
    return mocks.requests


def note_stop(execution: Execution) -> None:
    """After each stop of a run that may send."""
    requests = _requests_of(execution)
    requests.fetched.is_whole = execution.error is None
    if execution.status == "ok" and not execution.stopped_after:
        for text in _unmatched(requests):
            execution.warn(text)
    if execution.error and execution.options.exits_at_a_gate and (saved := _saved(execution)):
        execution.warn(saved)


def notes_on_test(execution: Execution, *, has_failed: bool) -> list[str]:
    """What `test --update` says of the requests of a file's run."""
    requests = _requests_of(execution)
    count = len(requests.fetched.own)
    notes = [f"Sent {counted(count, 'request')} for real."] if count else []
    notes += [_saved(execution)] if has_failed else _unmatched(requests)
    return [execution.redactor().text(text) for text in notes if text]


def _unmatched(requests: RealRequests) -> Iterator[str]:
    for key in requests.patterns:
        if key not in requests.matched:
            yield (
                f'`--real-http "{" ".join(key[1])}"` sent nothing: no request matched it, or a '
                "mock fitted more closely."
            )


def _saved(execution: Execution) -> str:
    """Write the replies outside the project, and say where. It is empty if none was fetched."""
    requests = _requests_of(execution)
    if not requests.fetched.own:
        return ""
    calls = []
    for each in requests.fetched.calls:
        exchange = Exchange(each.call, (each.step,), {}, "kept", each.reply)
        exchange = replace(exchange, status=each.status, headers=each.headers)
        calls.append(store_call(exchange, execution.redactor()))
    return saved_aside(dump(Block(version=VERSION, calls=calls)), "--real-http")


def saved_in(path: Path) -> list[StoredCall]:
    """The replies of a file that holds only requests. Any other recording has none."""
    calls = read_recording(path).calls
    return calls if all(each.http for each in calls) else []
