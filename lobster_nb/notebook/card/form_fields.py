"""The fields of a form: what the page draws for each, and how what was entered becomes a value.

A field holds no state. The page sends an *entry* for it: the text as typed, the position of a
choice, or the entries of the fields inside. So no number passes through JavaScript, which would
round it, and a secret default need not leave the kernel.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lobster_nb.language import js

Entry = Any

MISSING = "Fill this in."


class Label(NamedTuple):
    """What the form says about a field."""

    title: str
    description: str
    is_required: bool


@dataclass(frozen=True)
class Place:
    """Where a field stands in one filled form. All its places share `problems` and `by_path`."""

    path: str = ""  # of its value in the response
    address: str = ""  # on the page: its position in each field that holds it, such as `/0/2`
    problems: dict[str, list[str]] = field(default_factory=dict)  # by address
    by_path: dict[str, tuple[Place, Field]] = field(default_factory=dict)

    def inside(self, key: str | int, position: int) -> Place:
        return replace(self, path=f"{self.path}/{key}", address=f"{self.address}/{position}")

    @property
    def has_problem(self) -> bool:
        return self.address in self.problems

    def complain(self, text: str) -> None:
        said = self.problems.setdefault(self.address, [])
        if text not in said:
            said.append(text)


class Field:
    """`start` is its entry until someone changes it."""

    missing = MISSING

    def __init__(self, label: Label, start: Entry) -> None:
        self.label, self.start = label, start

    def describe(self) -> dict[str, Any]:
        """All that the page needs to draw it."""
        return {
            "title": js.well_formed(self.label.title),
            "description": js.well_formed(self.label.description),
            "isRequired": self.label.is_required,
        }

    def read(self, entry: Entry, place: Place) -> js.Value:
        """The value. It is UNDEFINED if there is none to send, or if the place has a problem."""
        place.by_path[place.path] = place, self
        return self._value(entry, place)

    def _value(self, entry: Entry, place: Place) -> js.Value:
        raise NotImplementedError

    def is_filled(self, entry: Entry) -> bool:
        """Whether a person or a default has put anything into it."""
        return entry is not None


class TextField(Field):
    """A box whose text `convert` turns into the value. An empty box stands for `if_empty`."""

    def __init__(
        self,
        label: Label,
        kind: str,
        default: str,
        convert: Callable[[str], js.Value] = str,
        if_empty: js.Value = js.UNDEFINED,
    ) -> None:
        super().__init__(label, re.sub(r"\r\n?", "\n", default))  # as a browser would hold it
        self._kind, self._default = kind, default
        self._convert, self._if_empty = convert, if_empty

    def describe(self) -> dict[str, Any]:
        hint = "Leave this empty to send the default" if js.truthy(self._if_empty) else ""
        return super().describe() | {"kind": self._kind, "hint": hint}

    def is_filled(self, entry: Entry) -> bool:
        return bool(entry.strip())

    def _value(self, entry: Entry, place: Place) -> js.Value:
        if not self.is_filled(entry):
            return self._if_empty
        try:
            return self._convert(self._default if entry == self.start else entry)
        except ValueError as error:
            place.complain(str(error))
            return js.UNDEFINED


class TickField(Field):
    """A tick box. An optional one says nothing until it has been clicked, or has a default."""

    def __init__(self, label: Label, default: js.Value) -> None:
        super().__init__(label, default if isinstance(default, bool) else None)

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"kind": "tick"}

    def _value(self, entry: Entry, place: Place) -> js.Value:
        if self.is_filled(entry) or self.label.is_required:
            return entry is True
        return js.UNDEFINED


class MenuField(Field):
    """A menu that starts blank. Its entry is a position, because a choice may be any JSON value."""

    missing = "Choose one."

    def __init__(
        self, label: Label, choices: list[tuple[str, js.Value]], default: js.Value
    ) -> None:
        matches = (index for index, (_, value) in enumerate(choices) if js.same(value, default))
        super().__init__(label, next(matches, None))
        self._choices = choices

    def describe(self) -> dict[str, Any]:
        titles = [js.well_formed(title) for title, _ in self._choices]
        return super().describe() | {"kind": "menu", "choices": titles}

    def _value(self, entry: Entry, place: Place) -> js.Value:
        return self._choices[entry][1] if self.is_filled(entry) else js.UNDEFINED


class ObjectField(Field):
    """A field for each property. Its entry is a list of theirs."""

    def __init__(self, label: Label, parts: dict[str, Field]) -> None:
        super().__init__(label, [part.start for part in parts.values()])
        self._parts = parts

    def describe(self) -> dict[str, Any]:
        parts = [part.describe() for part in self._parts.values()]
        return super().describe() | {"kind": "object", "parts": parts}

    def is_filled(self, entry: Entry) -> bool:
        pairs = zip(self._parts.values(), entry, strict=True)
        return any(part.is_filled(each) for part, each in pairs)

    def _value(self, entry: Entry, place: Place) -> js.Value:
        values = {}
        for position, (name, part) in enumerate(self._parts.items()):
            value = part.read(entry[position], place.inside(name, position))
            if value is not js.UNDEFINED:
                values[name] = value
        if self.label.is_required:
            return values
        # A default inside an optional object must not make the rest of it required.
        required = {name for name, part in self._parts.items() if part.label.is_required}
        has_only_some_defaults = entry == self.start and not required <= values.keys()
        return values if self.is_filled(entry) and not has_only_some_defaults else js.UNDEFINED


class ListField(Field):
    """Rows to add and remove. Its entry is a `[number, entry]` for each row.

    The number is that of the row's field in `rows`, a table that all lists of a form share. Each
    item of the default has a field of its own, and every added row has the field `blank`. With
    numbers, a row can hold a list of rows like itself and the description still has an end.
    """

    def __init__(
        self, label: Label, rows: dict[int, Field], blank: int, default: list[int] | None
    ) -> None:
        super().__init__(label, [[number, rows[number].start] for number in default or []])
        self._rows, self._blank, self._has_default = rows, blank, default is not None

    def describe(self) -> dict[str, Any]:
        return super().describe() | {"kind": "list", "blank": self._blank}

    def is_filled(self, entry: Entry) -> bool:
        return self._has_default or bool(entry)

    def _value(self, entry: Entry, place: Place) -> js.Value:
        if not self.label.is_required and not self.is_filled(entry):
            return js.UNDEFINED
        values = []
        for position, (number, inner) in enumerate(entry):
            row = place.inside(position, position)
            value = self._rows[number].read(inner, row)
            if value is js.UNDEFINED:
                value = None  # keeps the later items in their places while the rest is checked
                if not row.has_problem:
                    row.complain("Fill this in, or remove it.")
            values.append(value)
        return values
