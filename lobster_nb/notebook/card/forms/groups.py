"""The controls that hold other fields: an object, and a list with rows to add and remove."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import ipywidgets

from lobster_nb.language import js
from lobster_nb.notebook.card.forms.fields import Field, Label


class ObjectField(Field):
    """A field for each property."""

    def __init__(self, label: Label, parts: dict[str, Field], *, is_whole_form: bool) -> None:
        self._parts, self._is_whole_form = parts, is_whole_form
        inside = ipywidgets.VBox([part.box for part in parts.values()])
        super().__init__(label, inside)
        if not is_whole_form:
            inside.add_class("lnb-inside")
        elif label.title == "Answer" and not label.description:
            self.caption.layout.display = "none"  # the gate's prompt is heading enough
        self._at_first = self._values()

    def relabel(self, label: Label) -> None:
        super().relabel(label)
        if not self._is_whole_form:
            for part in self._parts.values():
                part.relabel(part.label._replace(within=label.full))

    def is_filled(self) -> bool:
        return any(part.is_filled() for part in self._parts.values())

    def read(self) -> js.Value:
        if not self.label.is_required and not self.is_filled():
            return js.UNDEFINED
        values = self._values()
        if not self.label.is_required and self._has_only_some_defaults(values):
            return js.UNDEFINED
        return values

    def walk(self, path: str) -> Iterator[tuple[str, Field]]:
        yield path, self
        for name, part in self._parts.items():
            yield from part.walk(f"{path}/{name}")

    def _values(self) -> dict[str, js.Value]:
        values = {name: part.read() for name, part in self._parts.items()}
        return {name: value for name, value in values.items() if value is not js.UNDEFINED}

    def _has_only_some_defaults(self, values: dict[str, js.Value]) -> bool:
        """Untouched and incomplete. A default inside an optional object must not make it required."""
        required = {name for name, part in self._parts.items() if part.label.is_required}
        return js.same(values, self._at_first) and not required <= values.keys()


class ListField(Field):
    """A row for each item. `new_item` makes an item's field from its default."""

    def __init__(
        self,
        label: Label,
        default: js.Value,
        new_item: Callable[[js.Value], Field],
        close: Callable[[Any], None],
    ) -> None:
        self._new_item, self._close = new_item, close
        self._rows: dict[Field, Any] = {}
        self._has_default = isinstance(default, list)
        self._add = ipywidgets.Button(description="Add", icon="plus", layout={"width": "6em"})
        self._add.on_click(self._add_empty_row)
        inside = ipywidgets.VBox()
        inside.add_class("lnb-inside")
        if self._has_default:
            for item in default:
                self._add_row(item)
        super().__init__(label, inside)

    def relabel(self, label: Label) -> None:
        """Also lays out the rows and numbers them from 1, so it follows each change of them."""
        super().relabel(label)
        for number, item in enumerate(self._rows, 1):
            item.relabel(item.label._replace(title=f"item {number}", within=label.full))
        self._control.children = [*self._rows.values(), self._add]

    def is_filled(self) -> bool:
        return self._has_default or bool(self._rows)

    def read(self) -> js.Value:
        if not self.label.is_required and not self.is_filled():
            return js.UNDEFINED
        values = []
        for item in self._rows:
            value = item.read()
            if value is js.UNDEFINED:
                value = None  # keeps the later items in their places while the rest is checked
                item.problems = item.problems or ["Fill this in, or remove it."]
            values.append(value)
        return values

    def walk(self, path: str) -> Iterator[tuple[str, Field]]:
        yield path, self
        for index, item in enumerate(self._rows):
            yield from item.walk(f"{path}/{index}")

    def _add_row(self, default: js.Value) -> None:
        item = self._new_item(default)
        remove = ipywidgets.Button(description="Remove", layout={"width": "6em", "flex": "none"})
        remove.on_click(lambda _: self._remove_row(item))
        self._rows[item] = ipywidgets.HBox([item.box, remove], layout={"align_items": "center"})

    def _add_empty_row(self, _: object) -> None:
        self._add_row(js.UNDEFINED)
        self.relabel(self.label)

    def _remove_row(self, item: Field) -> None:
        row = self._rows.pop(item, None)
        if row is not None:  # a double click comes here twice
            self.relabel(self.label)
            self._close(row)
