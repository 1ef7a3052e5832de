"""The snapshot, which only we write: for each path of each case, its decisions and what followed.

It holds no input and no checksum, so after a merge it can simply be made again. Paths share most of
their events. A case therefore lists each event once, under a name, and an edit changes one place.
"""

from __future__ import annotations

import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import field_validator, model_validator

from lobster_nb.engine.gates import Answer
from lobster_nb.explorer.faults import CallKey, Deviation, Plan, data_in
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.language import js
from lobster_nb.scenarios.events import Event
from lobster_nb.tools.recorded.stored_yaml import Block, Stored, dump, read_stored

VERSION = 1
_DECISIONS = ("second_run", "args", "answers", "fails", "gives")
_HEADER = """\
# Written by lobster-nb from the workflow and its cases. Do not edit it.
# After a change that you meant, or a merge conflict, run `lobster-nb test --update`.
"""


class StoredPath(NamedTuple):
    name: str
    decisions: Block  # `args`, `answers`, `fails` and `gives`
    events: list[Event]  # the ending last


Snapshot = Mapping[str, Sequence[StoredPath]]  # by the name of the case


# Decisions.


def decisions_of(rerun: Rerun) -> Block:
    """The answers that a path gave, and the calls that went otherwise, so that it can be replayed."""
    redactor, answers = rerun.execution.redactor(), {}
    for pause, answer, _ in rerun.execution.history.decisions:
        spelled: js.Value = (
            {"response": redactor.value(answer.response)} if answer.kind == "respond" else {}
        )
        if answer.by:
            spelled = {"answer": answer.kind, **spelled, "by": answer.by}
        answers[pause.gate] = spelled or answer.kind
    fails, gives = [], []
    for deviation, exchange in rerun.injector.landed.items():
        path, program, number = deviation.key
        entry: dict[str, js.Value] = {"step": "/".join(path), "call": redactor.text(program)}
        if number > 1:
            entry["number"] = number
        if deviation.is_real_command:
            entry["real"] = True
        # Of a call that is retried, it is the last attempt whose reply the workflow reads.
        calls, keys = rerun.execution.history.exchanges, rerun.injector.keys
        last = next((each for each in calls[::-1] if keys.get(id(each)) == deviation.key), exchange)
        true, changed = rerun.injector.true_replies.get(id(last)), last.reply
        if deviation.is_failure or not (true and changed):
            fails.append(entry)
            continue
        before, after = data_in(true, exchange.call), data_in(changed, exchange.call)
        if deviation.changes_text or js.UNDEFINED in (before, after):
            entry["text"] = redactor.text(changed.stdout)
        else:
            entry["values"] = [redactor.value(each) for each in _differences(before, after, [])]
        if entry not in gives:  # two changes of one reply
            gives.append(entry)
    parts = {
        "second_run": rerun.plan.is_second_run,
        "args": dict(rerun.plan.args),
        "answers": answers,
        "fails": fails,
        "gives": gives,
    }
    return Block({key: part for key, part in parts.items() if part})


def _differences(old: js.Value, new: js.Value, at: list[str | int]) -> Iterator[js.Value]:
    """Only the places that were changed, since the rest of a reply is the case's."""
    if isinstance(old, dict) and isinstance(new, dict) and old.keys() <= new.keys():
        for key in new:
            yield from _differences(old.get(key, js.UNDEFINED), new[key], [*at, key])
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from _differences(*pair, [*at, index])
    elif old is js.UNDEFINED or js.stringify(old) != js.stringify(new):
        yield {"at": at, "value": js.plain(new)}


def plan_of(decisions: Block) -> Plan:
    answers = {}
    for gate, given in decisions.get("answers", {}).items():
        if isinstance(given, str):
            given = {"answer": given}
        answers[gate] = Answer(
            given.get("answer", "respond"), given.get("response"), given.get("by", "")
        )
    deviations = []
    for entry in decisions.get("fails", []):
        deviations.append(Deviation(_key_of(entry), "fails", is_real_command="real" in entry))
    for entry in decisions.get("gives", []):
        change, is_text = partial(_changed, entry), "text" in entry
        deviations.append(
            Deviation(_key_of(entry), "gives", change, changes_text=is_text, needs_json=not is_text)
        )
    return Plan(
        answers,
        tuple(deviations),
        args=decisions.get("args", {}),
        is_second_run="second_run" in decisions,
    )


def _key_of(entry: Mapping[str, js.Value]) -> CallKey:
    return CallKey(tuple(entry["step"].split("/")), entry["call"], entry.get("number", 1))


def _changed(entry: Mapping[str, js.Value], data: js.Value) -> js.Value:
    if "text" in entry:
        return entry["text"]
    holder = [js.plain(data)]
    for change in entry["values"]:
        keys: list[js.Value] = [0, *change["at"]]
        *way, last = keys
        try:
            inner: js.Value = holder
            for key in way:
                inner = inner[key]
            inner[last] = change["value"]
        except (LookupError, TypeError):  # the case's reply has another shape now
            return data
    return holder[0]


# The file.


class _Change(Stored):
    at: list[str | int]
    value: Any


class _Deviation(Stored):
    step: str
    call: str
    number: int = 1
    real: bool = False
    text: str = ""
    values: list[_Change] = []


class _Answer(Stored):
    answer: Literal["approve", "reject", "cancel", "respond"] = "respond"
    response: Any = None
    by: str = ""


class _Ending(Stored):
    status: str
    step: str = ""
    output: list[Any] = []


class _Path(Stored):
    name: str
    second_run: bool = False
    args: dict[str, bool | str] = {}
    answers: dict[str, Literal["approve", "reject", "cancel"] | _Answer] = {}
    fails: list[_Deviation] = []
    gives: list[_Deviation] = []
    does: list[str] = []
    ends: _Ending


class _Case(Stored):
    name: str
    events: dict[str, dict[str, Any]] = {}
    paths: list[_Path] = []

    @field_validator("events")
    @classmethod
    def _are_events(cls, events: dict[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
        for name, event in events.items():
            texts = [event.get(key, "") for key in ("command", "http", "file", "stdin", "text")]
            is_named = "gate" in event or (
                "step" in event and ("file" in event) == ("change" in event)
            )
            if not (is_named and all(isinstance(text, str) for text in texts)):
                raise ValueError(f"`{name}` is no call, gate or file.")
            shlex.split(event.get("command", ""))
        return events

    @model_validator(mode="after")
    def _names_are_known(self) -> Self:
        for name in {name for path in self.paths for name in path.does} - self.events.keys():
            raise ValueError(f"A path names the event `{name}`, which its case does not have.")
        return self


class _File(Stored):
    version: Literal[1]
    cases: list[_Case]


def read_snapshot(path: Path, text: str) -> Snapshot:
    snapshot = {}
    for case in read_stored(path, _File, VERSION, text)[1].value["cases"]:
        events = {name: Block(event) for name, event in case.get("events", {}).items()}
        snapshot[case["name"]] = [
            StoredPath(
                each["name"],
                Block({key: each[key] for key in _DECISIONS if key in each}),
                [*(events[name] for name in each.get("does", [])), Block(each["ends"])],
            )
            for each in case.get("paths", [])
        ]
    return snapshot


def snapshot_text(snapshot: Snapshot) -> str:
    cases = []
    for name, paths in snapshot.items():
        table = _EventTable()
        written = [_as_written(path, table) for path in paths]
        parts = {"events": table.events, "paths": written}
        cases.append(Block(name=name, **{key: part for key, part in parts.items() if part}))
    return _HEADER + dump(Block(version=VERSION, cases=cases))


def _as_written(path: StoredPath, table: _EventTable) -> Block:
    *events, ending = path.events
    written = Block(name=path.name, **path.decisions)
    if events:
        written["does"] = list(map(table.name_of, events))
    return Block(written, ends=dict(ending))


class _EventTable:
    def __init__(self) -> None:
        self.events = Block()
        self._names: dict[object, str] = {}
        self._counts: Counter[str] = Counter()

    def name_of(self, event: Event) -> str:
        if id(event) in self._names:
            return self._names[id(event)]
        text = js.stringify(event)
        if text not in self._names:
            stem = re.sub(r"[^\w./-]+", "-", event.get("gate") or event["step"])
            # A reader of YAML would move a key such as `2` to the front.
            name = stem = stem if stem[0].isalpha() else f"step-{stem}"
            if "file" in event:
                name = stem = f"{stem} " + re.sub(r"[^\w./~-]+", "-", event["file"])[:60]
            while name in self.events:
                self._counts[stem] += 1
                name = f"{stem}-{self._counts[stem] + 1}"
            self._names[text], self.events[name] = name, Block(event)
        self._names[id(event)] = self._names[text]
        return self._names[text]
