"""The controls for one value: a text box, a tick box or a menu."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from html import escape
from typing import Any, NamedTuple

import ipywidgets

from lobster_nb.language import js
from lobster_nb.notebook.card.password_box import PasswordBox

MISSING = "Fill this in."
# A widget's own label is cut to one short line and typeset as mathematics. So it is kept only for
# screen readers, and the label that is seen is escaped HTML.
STYLE = """<style>
.lnb-field{max-width:46em;margin:3px 0;overflow:visible;flex:1 1 auto}
.lnb-field .widget-label{display:none!important}
.lnb-field .widget-label-basic{font-size:0}
.lnb-field .widget-html-content{line-height:1.4;white-space:pre-wrap;overflow-wrap:anywhere}
.lnb-field small{font-size:12px;color:var(--jp-content-font-color2,#777)}
.lnb-field [role=alert]{color:#e5484d}
.lnb-inside{border-left:2px solid #8885;margin-left:2px;padding-left:12px}
</style>"""


class Label(NamedTuple):
    """What the form says about a field."""

    title: str
    description: str
    is_required: bool
    within: str = ""  # the full name of the list or object that holds it

    @property
    def full(self) -> str:
        """The title after those of its holders, such as `Guests, item 2, name`."""
        return f"{self.within}, {self.title}" if self.within else self.title

    @property
    def mark(self) -> str:
        return " *" if self.is_required else ""

    @property
    def spoken(self) -> str:
        """For a widget's own label, without the characters that would start mathematics."""
        return re.sub(r"[$\\]", "", self.full) + self.mark


class Field:
    """A label, a control and a place for problems, all in `box`."""

    def __init__(self, label: Label, control: Any) -> None:
        self.problems: list[str] = []
        self.caption = ipywidgets.HTML()
        self._alerts = ipywidgets.HTML(layout={"display": "none"})
        self.box = ipywidgets.VBox([self.caption, control, self._alerts])
        self.box.add_class("lnb-field")
        self._control = control
        self.relabel(label)

    def relabel(self, label: Label) -> None:
        self.label = label
        caption = f"<b>{_as_html(label.title)}</b>{label.mark}"
        if label.description:
            caption += f"<br><small>{_as_html(label.description)}</small>"
        self.caption.value = caption
        if self._control.has_trait("description"):
            self._control.description = label.spoken

    def read(self) -> js.Value:
        """The value. It is UNDEFINED if there is none to send, or if `problems` says why not."""
        raise NotImplementedError

    def is_filled(self) -> bool:
        """Whether a person or a default has put anything into it."""
        raise NotImplementedError

    def walk(self, path: str) -> Iterator[tuple[str, Field]]:
        """This field and all that it holds, each with the path of its value."""
        yield path, self

    def show_problems(self) -> None:
        lines = [f'<div role="alert">✕ {_as_html(text)}</div>' for text in self.problems]
        self._alerts.value = "".join(lines)
        self._alerts.layout.display = "none"
        if lines:
            self._alerts.layout.display = None


class TextField(Field):
    """A box whose text `convert` turns into the value. An empty box stands for `if_empty`."""

    def __init__(
        self,
        label: Label,
        control: Any,
        convert: Callable[[str], js.Value] = str,
        if_empty: js.Value = js.UNDEFINED,
    ) -> None:
        super().__init__(label, control)
        control.layout.width = "auto"
        self._convert, self._if_empty = convert, if_empty

    def is_filled(self) -> bool:
        return bool(self._control.value.strip())

    def read(self) -> js.Value:
        if not self._control.value.strip():
            return self._if_empty
        try:
            return self._convert(self._control.value)
        except ValueError as error:
            self.problems.append(str(error))
            return js.UNDEFINED


class SecretField(TextField):
    """A password box. A default stays out of the widget, whose state a notebook may save."""

    def __init__(self, label: Label, if_empty: js.Value) -> None:
        box = PasswordBox("Leave this empty to send the default" if js.truthy(if_empty) else "")
        super().__init__(label, box, if_empty=if_empty)


class TickField(Field):
    """A tick box. An optional one says nothing until it has been clicked, or has a default."""

    def __init__(self, label: Label, default: js.Value) -> None:
        tick = ipywidgets.Checkbox(default is True, indent=False)
        tick.layout.width, tick.layout.height, tick.layout.flex = "22px", "18px", "none"
        super().__init__(label, tick)
        self.box.children = [ipywidgets.HBox([tick, self.caption]), self._alerts]
        self._is_set = isinstance(default, bool)
        tick.observe(self._note_click, "value")

    def _note_click(self, _: object) -> None:
        self._is_set = True

    def is_filled(self) -> bool:
        return self._is_set

    def read(self) -> js.Value:
        if self._is_set or self.label.is_required:
            return self._control.value
        return js.UNDEFINED


class MenuField(Field):
    """A menu that starts blank. It holds positions, because a choice may be any JSON value."""

    def __init__(
        self, label: Label, choices: list[tuple[str, js.Value]], default: js.Value
    ) -> None:
        self._values = [js.UNDEFINED]
        options, chosen = [(" ", 0)], 0
        for position, (title, value) in enumerate(choices, 1):
            self._values.append(value)
            options.append((js.well_formed(title), position))
            if js.same(value, default):
                chosen = position
        menu = ipywidgets.Dropdown(options=options, value=chosen, layout={"width": "auto"})
        super().__init__(label, menu)

    def is_filled(self) -> bool:
        return self.read() is not js.UNDEFINED

    def read(self) -> js.Value:
        return self._values[self._control.value]


def _as_html(text: str) -> str:
    return escape(js.well_formed(text))


# The controls that hold other fields: an object, and a list with rows to add and remove.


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
