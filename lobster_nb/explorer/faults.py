"""What to do differently in one rerun, and the responder that fails or changes those calls."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from lobster_nb.engine.gates import Answer
from lobster_nb.engine.ports import Cancel, Reply
from lobster_nb.language import js
from lobster_nb.language.references import Result
from lobster_nb.language.step_tree import ResultField, StepPath
from lobster_nb.tools import replies
from lobster_nb.tools.calls import LLM_TOOL, Call, Exchange, program_of
from lobster_nb.tools.responder import Responder, guards_on

# When something happens in a run: the top-level step, the calls so far, and then a rank.
Moment = tuple[int, int, float]


class CallKey(NamedTuple):
    """Finds the same call in another run, by its place. Its text may differ, as a uuid does.

    Every retry of a call has the same key.
    """

    path: StepPath
    program: str
    number: int  # among this step's calls of that program, over all the rounds of a loop


@dataclass(frozen=True)
class Deviation:
    """One call that goes differently: it fails, or else its reply is changed."""

    key: CallKey
    words: str  # for the path's name, after the step's: "fails", or "gives amount = 100"
    change: Callable[[js.Value], js.Value] | None = field(default=None, compare=False)
    changes_text: bool = False  # the change takes the output as text, even if it is JSON
    needs_json: bool = False  # it leaves a failed attempt alone, and a reply that is plain text
    steers: ResultField | None = None  # the field of a condition that the change is meant to move
    is_real_command: bool = False  # it fails a whole command that would really run in a sandbox
    # It changes a step's result, where an arg or a real script decides. No scenario can hold that.
    is_forced: bool = False
    names_its_call: bool = field(default=False, compare=False)  # as its step makes other kinds too

    @property
    def is_failure(self) -> bool:
        return self.change is None


@dataclass(frozen=True)
class Plan:
    """A gate that it does not name gets its first answer, and a call its usual reply."""

    answers: Mapping[str, Answer] = field(default_factory=dict)
    deviations: tuple[Deviation, ...] = ()
    latest: Moment = (-1, 0, 0)  # of its last choice. Plans that build on it choose later.
    # It has data that we made up, or combines choices that were each tried before. What breaks on
    # such a path is a warning, since the author's mocks were not written for it. A guard is not.
    is_derived: bool = False
    is_probe: bool = False  # it only tries whether an odd output breaks a later step
    is_second_run: bool = False  # it follows a clean run, a day later, with what that one left
    is_a_repeat: bool = False  # it is listed only if it goes a new way
    repeats_a_round: bool = False  # an earlier round fails on another path, so it needs no scenario
    # For a steered field: whether a value is as wanted, and where else the field may come from.
    arrives: Callable[[js.Value], bool] | None = None
    alternatives: tuple[Deviation, ...] = ()
    args: Mapping[str, js.Value] = field(default_factory=dict)  # boolean args, switched over
    is_at_an_edge: bool = False  # it goes the way of another path, so nothing branches off it

    @property
    def has_failure(self) -> bool:
        return any(each.is_failure for each in self.deviations)

    @property
    def is_forced(self) -> bool:
        return any(each.is_forced for each in self.deviations)


FAILURE = Reply(stderr="made to fail by the test\n", exit_code=1)


class FaultInjector:
    """Passes calls to another responder, and makes a plan's deviations.

    A step's calls of one program are told apart by counting them. Each attempt has its own count,
    so a retry gets the key of the call that it repeats and fails too.
    """

    def __init__(self, inner: Responder, deviations: Sequence[Deviation]) -> None:
        self._inner = inner
        self._deviations = deviations
        self._counts: Counter[object] = Counter()
        self._real_failures_made: set[tuple[Deviation, int]] = set()  # with the attempt
        self._lock = threading.Lock()
        self.keys: dict[int, CallKey] = {}  # by the id of the exchange
        self.landed: dict[Deviation, Exchange] = {}
        self.forced: dict[Deviation, int] = {}  # with the number of calls before it
        self.true_replies: dict[int, Reply] = {}  # before any change, by the id of the exchange
        self.refused: list[Call] = []  # the calls that had no reply

    def __getattr__(self, name: str) -> Any:
        """In all that it does not change, it is the responder that it wraps."""
        return getattr(self._inner, name)

    def replaces(self, call: Call) -> bool:
        return self._real_failure_for(call) is not None or self._inner.replaces(call)

    def advise(self, call: Call, *, is_local: bool = False) -> str:
        self.refused.append(call)
        return self._inner.advise(call, is_local=is_local)

    def amend(self, path: StepPath, result: Result) -> None:
        """Make the forced deviations of this step, in both its text and its JSON."""
        for deviation in self._deviations:
            if deviation.is_forced and deviation.key.path == path:
                assert deviation.change and deviation.steers
                result.update(deviation.change(result))
                if deviation.steers.names[0] == "json":
                    result["stdout"] = js.serialize(result["json"])
                else:
                    result["json"] = js.parse_or_undefined(js.to_text(result["stdout"]))
                self.forced.setdefault(deviation, len(self.keys))

    def answer(self, exchange: Exchange, cancel: Cancel) -> Reply:
        call = exchange.call
        real_failure = self._real_failure_for(call)
        if real_failure:
            self._real_failures_made.add((real_failure, call.attempt))
            self.landed.setdefault(real_failure, exchange)
            exchange.replaces_real = True
            return FAILURE
        key = self._key_of(exchange)
        due = [each for each in self._deviations if each.key == key and not each.is_real_command]
        for deviation in due:
            self.landed.setdefault(deviation, exchange)
        if any(each.is_failure for each in due):
            exchange.guarded = any(guards_on(call, self.guards).values())
            if not call.url:
                return FAILURE
            headers = replies.usual_headers(is_json=False)
            return replies.respond(exchange, replies.SERVER_ERROR, headers, FAILURE.stderr)
        reply = self.true_replies[id(exchange)] = self._inner.answer(exchange, cancel)
        for deviation in due:
            reply = changed(reply, call, deviation) or reply
        return reply

    def _key_of(self, exchange: Exchange) -> CallKey:
        place = exchange.path, program_of(exchange.call)
        with self._lock:
            self._counts[place, exchange.call.attempt] += 1
            key = CallKey(*place, self._counts[place, exchange.call.attempt])
        self.keys[id(exchange)] = key
        return key

    def _real_failure_for(self, call: Call) -> Deviation | None:
        """Only the step's first such command fails, so in a loop only the first round's."""
        for deviation in self._deviations:
            if not deviation.is_real_command or not call.argv:
                continue
            key = deviation.key
            is_its_place = call.step == key.path[-1] and program_of(call) == key.program
            if is_its_place and (deviation, call.attempt) not in self._real_failures_made:
                return deviation
        return None


def data_in(reply: Reply, call: Call) -> js.Value:
    """What a reply says: its JSON, or a model's answer. UNDEFINED if it is plain text."""
    value = js.parse_or_undefined(reply.stdout)
    if call.tool == LLM_TOOL and value is not js.UNDEFINED:
        return replies.answer_in(value)
    return value


def changed(reply: Reply, call: Call, deviation: Deviation) -> Reply | None:
    """The reply with its data changed. None if a model's schema rules that answer out."""
    assert deviation.change
    data = data_in(reply, call)
    if reply.exit_code or data is js.UNDEFINED or deviation.changes_text:
        if not deviation.changes_text and (deviation.steers or deviation.needs_json):
            return None
        return reply._replace(stdout=deviation.change(reply.stdout))
    data = deviation.change(data)
    if call.tool != LLM_TOOL:
        return reply._replace(stdout="" if data is js.UNDEFINED else replies.json_text(data))
    result = replies.llm_result(js.coalesce(data, None), call.action)
    answer = replies.checked(call, Reply(replies.json_text(result)))
    return None if answer.exit_code else answer
