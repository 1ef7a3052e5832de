"""Saying once what the scenarios of a case have in common. `format` is the way back.

A scenario then holds only names and what is its own. So its text and its checksum stay the same
when a command or a reply changes, and the diff is as small as the change.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable

from lobster_nb.language import js
from lobster_nb.scenarios.format import (
    FAILED,
    INHERITED,
    REPLY_KEYS,
    RESULT_KEYS,
    Fields,
    fingerprint,
    varied,
)
from lobster_nb.tools.recorded.stored_yaml import Block

_HEADING_KEYS = ("step", "command", "shell", "tool", "action", "http", "gate", "prompt")
_ANSWER_KEYS = ("answer", "response", "by")


def _part(fields: Fields, keys: Collection[str]) -> Fields:
    return {key: value for key, value in fields.items() if key in keys}


def _without(fields: Fields, keys: Collection[str]) -> Fields:
    return {key: value for key, value in fields.items() if key not in keys}


def _same(one: js.Value, other: js.Value) -> bool:
    """Unlike `==`, this tells 1 from true, and minds the order of keys, which shows in output."""
    return js.stringify(one) == js.stringify(other)


def _identity(fields: Fields) -> str:
    return js.stringify([[key, fields[key]] for key in sorted(fields)])


def _changes(base: Fields, wanted: Fields) -> Fields | None:
    """What turns `base` into `wanted`, if anything does."""
    reply = _part(wanted, REPLY_KEYS)
    changes = {}
    for key, value in _without(wanted, REPLY_KEYS).items():
        if key not in base or not _same(base[key], value):
            changes[key] = value
    if not _same(reply, _part(base, REPLY_KEYS)):
        changes |= reply or {"stdout": ""}
    return changes if _identity(varied(base, changes)) == _identity(wanted) else None


class _Table:
    """Calls or gates, each named after its step. A near copy is written as `like` the first."""

    def __init__(self, place: str) -> None:
        self.entries = Block()
        self._place = place  # the key that holds the step's id
        self._names: dict[str, str] = {}
        self._by_request: dict[str, str] = {}
        self._by_heading: dict[str, str] = {}
        self._full: dict[str, Fields] = {}
        self._numbers: Counter[str] = Counter()

    def name_of(self, fields: Fields) -> str | None:
        return self._names.get(_identity(fields))

    def with_request_of(self, fields: Fields) -> str | None:
        """The name of the first entry that differs from this in its reply at most."""
        return self._by_request.get(_identity(_without(fields, REPLY_KEYS)))

    def as_variant(self, fields: Fields) -> Block | None:
        heading = _identity(_part(fields, _HEADING_KEYS))
        name = self.with_request_of(fields) or self._by_heading.get(heading)
        if name is None:
            return None
        changes = _changes(self._full[name], fields)
        return None if changes is None else Block(like=name, **changes)

    def add(self, fields: Fields) -> str:
        name = self.name_of(fields)
        if name:
            return name
        step = fields.get(self._place, "")
        stem = re.sub(r"[^\w.-]+", "-", step) or "call"
        # A reader of YAML would move a key such as `2` to the front, before what it is `like`.
        name = stem = stem if stem[0].isalpha() else f"step-{stem}"
        while name in self.entries:
            self._numbers[stem] += 1
            name = f"{stem}-{self._numbers[stem] + 1}"
        entry = Block({self._place: step, **fields})
        if name == step:
            del entry[self._place]
        self.entries[name] = self.as_variant(fields) or entry
        self._full[name] = fields
        self._names[_identity(fields)] = name
        self._by_request.setdefault(_identity(_without(fields, REPLY_KEYS)), name)
        self._by_heading.setdefault(_identity(_part(fields, _HEADING_KEYS)), name)
        return name


def _is_made_to_fail(call: Fields) -> bool:
    return _part(call, REPLY_KEYS) == FAILED


class Sharing:
    """The drafts of one case, as a block and the short scenarios that use it."""

    def __init__(self, drafts: list[Block], case: str) -> None:
        self._drafts = drafts
        self._case = case
        self._common = {}
        for key in INHERITED:
            if drafts and all(key in draft for draft in drafts):
                self._common[key] = drafts[0][key]
        self._gates, self._calls = _Table("gate"), _Table("step")
        for draft in drafts:
            for answer in draft.get("answers", []):
                self._gates.add(_without(answer, _ANSWER_KEYS))
        self._name_calls([call for draft in drafts for call in draft["calls"]])
        self._results = Block()
        self._result_names: dict[str, str] = {}
        for key in RESULT_KEYS:
            self._name_results(key, (draft["expect"].get(key) for draft in drafts))

    def _name_calls(self, calls: list[Fields]) -> None:
        """A variant that only one path has gets no name: it is written in that scenario."""
        uses = Counter(map(_identity, calls))
        for call in calls:
            if _is_made_to_fail(call):
                continue
            if uses[_identity(call)] > 1 or not self._calls.as_variant(call):
                self._calls.add(call)
        for call in filter(_is_made_to_fail, calls):
            if not self._calls.with_request_of(call):
                self._calls.add(_without(call, REPLY_KEYS))

    def _name_results(self, key: str, values: Iterable[js.Value]) -> None:
        """Only an output or a list of files that several paths expect is shared."""
        seen, number = set(), 0
        for value in filter(None, values):
            text = js.stringify(value)
            if text in seen and text not in self._result_names:
                number += 1
                name = self._result_names[text] = f"{key}-{number}"
                self._results[name] = value
            seen.add(text)

    def block(self, name: str) -> Block:
        tables = {
            "gates": self._gates.entries,
            "calls": self._calls.entries,
            "results": self._results,
        }
        filled = {key: table for key, table in tables.items() if table}
        return self._signed(name, self._common | filled)

    def scenarios(self, block_name: str) -> list[Block]:
        return [self._short(draft, block_name) for draft in self._drafts]

    def _signed(self, name: str, fields: Fields) -> Block:
        signed = Block(name=name, generated="")
        if self._case:
            signed["case"] = self._case
        signed.update(fields)
        signed["generated"] = fingerprint(signed)
        return signed

    def _short(self, draft: Block, block_name: str) -> Block:
        short: Fields = {"uses": block_name}
        for key, value in _without(draft, ("name", "case")).items():
            if key not in self._common or not _same(self._common[key], value):
                short[key] = value
        if "answers" in draft:
            short["answers"] = list(map(self._short_answer, draft["answers"]))
        short["calls"] = list(map(self._short_call, draft["calls"]))
        expect = short["expect"] = dict(draft["expect"])
        for key, value in _part(expect, RESULT_KEYS).items():
            expect[key] = self._result_names.get(js.stringify(value), value)
        return self._signed(draft["name"], short)

    def _short_answer(self, answer: Fields) -> js.Value:
        name = self._gates.name_of(_without(answer, _ANSWER_KEYS))
        given = _part(answer, _ANSWER_KEYS)
        if list(given) == ["answer"]:
            return f"{given['answer']} {name}"
        return {"like": name, **given}

    def _short_call(self, call: Fields) -> js.Value:
        if _is_made_to_fail(call):
            return f"{self._calls.with_request_of(call)} fails"
        return self._calls.name_of(call) or self._calls.as_variant(call) or Block(call)
