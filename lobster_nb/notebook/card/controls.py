"""A gate's buttons, with a field for the approver or a form for the response."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ipywidgets

from lobster_nb.engine.gates import Answer, Pause, needs_approver
from lobster_nb.errors import LobsterError
from lobster_nb.notebook.card import render
from lobster_nb.notebook.card.forms import Form, labelled
from lobster_nb.notebook.card.model import Stakes
from lobster_nb.runs.answers import approver


def close_widget(widget: Any) -> None:
    """Close it with all that it holds, or the kernel keeps them for ever."""
    for child in getattr(widget, "children", ()):
        close_widget(child)
    for part in (getattr(widget, "style", None), widget.layout, widget):
        if part is not None:
            part.close()


class Controls:
    """The widgets for one gate, all in `box`. They know no run: each answer goes to `send`."""

    def __init__(self, pause: Pause, stakes: Stakes, send: Callable[[Answer], None]) -> None:
        self._send = send
        self._message = ipywidgets.HTML()
        self._form: Form | None = None
        self._name: Any = None
        fields = []
        yes, no, refusal = "Approve", "Reject", Answer("reject")
        if not pause.is_approval:
            self._form = Form(pause.request, close_widget)
            fields += self._form.widgets
            yes, no, refusal = "Submit", "Cancel", Answer("cancel")
        if needs_approver(pause.request):
            self._name = ipywidgets.Text(approver())
            fields.append(labelled(self._name, "Who is approving?"))
        go_on = ipywidgets.Button(
            description=yes, button_style=stakes.style, tooltip=stakes.tooltip
        )
        go_on.on_click(self._accept)
        stop = ipywidgets.Button(description=no)
        stop.on_click(lambda _: send(refusal))
        self._buttons = [go_on, stop]
        self.box = ipywidgets.VBox([*fields, self._message, ipywidgets.HBox(self._buttons)])
        self.box.add_class("lnb-controls")

    def enable(self, is_enabled: bool) -> None:
        for button in self._buttons:
            button.disabled = not is_enabled

    def complain(self, text: str) -> None:
        """Say why an answer was refused. The fields keep what was typed."""
        self._message.value = render.line_html(text, is_problem=True)

    def _accept(self, _: object) -> None:
        """Send the answer that goes on, unless a field has to be put right first."""
        try:
            if self._form:
                return self._send(Answer("respond", self._form.read()))
        except LobsterError as error:
            return self.complain(error.message)
        by = approver()
        if self._name:
            by = self._name.value.strip()
        if self._name and not by:
            return self.complain("Enter the name of who is approving.")
        self._send(Answer("approve", by=by))
