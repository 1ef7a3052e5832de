"""A gate's buttons, with a field for the approver or a form for the response."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ipywidgets

from lobster_nb.engine.gates import Answer, Pause, needs_approver
from lobster_nb.errors import LobsterError
from lobster_nb.notebook.card import render
from lobster_nb.notebook.card.forms import Form, labelled
from lobster_nb.runs.answers import approver


def close_widget(widget: Any) -> None:
    """Close it with all that it holds, or the kernel keeps them for ever."""
    for child in getattr(widget, "children", ()):
        close_widget(child)
    for part in (getattr(widget, "style", None), widget.layout, widget):
        if part is not None:
            part.close()


class Controls:
    def __init__(self, pause: Pause, is_real: bool, send: Callable[[Answer], None]) -> None:
        self._send = send
        self._message = ipywidgets.HTML()
        self._name = ipywidgets.Text(approver()) if needs_approver(pause.request) else None
        self._form = None if pause.is_approval else Form(pause.request)
        fields = self._form.widgets if self._form else []
        fields += [labelled(self._name, "Who is approving?")] if self._name else []
        yes, no = ("Submit", "Cancel") if self._form else ("Approve", "Reject")
        self._buttons = [
            ipywidgets.Button(description=yes, button_style="danger" if is_real else "success"),
            ipywidgets.Button(description=no),
        ]
        self._buttons[0].tooltip = "Real tools will run" if is_real else "Only mocks will run"
        self._buttons[0].on_click(self._accept)
        self._buttons[1].on_click(lambda _: send(Answer("cancel" if self._form else "reject")))
        self.box = ipywidgets.VBox([*fields, self._message, ipywidgets.HBox(self._buttons)])
        self.box.add_class("lnb-controls")

    def enable(self, is_enabled: bool) -> None:
        for button in self._buttons:
            button.disabled = not is_enabled

    def complain(self, text: str) -> None:
        self._message.value = render.line_html(text, is_problem=True)

    def _accept(self, _: object) -> None:
        try:
            if self._form:
                return self._send(Answer("respond", self._form.read()))
        except LobsterError as error:
            return self.complain(error.message)
        by = self._name.value.strip() if self._name else approver()
        if self._name and not by:
            return self.complain("Enter the name of who is approving.")
        self._send(Answer("approve", by=by))
