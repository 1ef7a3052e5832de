"""A gate's form as one widget, which form.js draws.

What is entered is no part of the widget's state. It arrives in the one message that Submit sends,
so the kernel never holds half a form, and a notebook that saves its widgets saves no password.
"""

from __future__ import annotations

import uuid
from collections.abc import Callable
from importlib.resources import files
from typing import Any

import anywidget
import traitlets

from lobster_nb.engine.gates import Answer
from lobster_nb.language import js
from lobster_nb.notebook.card.form import Form
from lobster_nb.notebook.card.model import Stakes


class FormWidget(anywidget.AnyWidget):
    """Gives `act` each cancellation, and each response that fits the schema."""

    # Given a path, anywidget would watch the file for changes.
    _esm = files(__package__).joinpath("form.js").read_text("utf-8")
    _css = files(__package__).joinpath("form.css").read_text("utf-8")

    form_id = traitlets.Unicode().tag(sync=True)
    fields = traitlets.Dict().tag(sync=True)
    stakes = traitlets.Dict().tag(sync=True)
    notes = traitlets.Unicode().tag(sync=True)  # HTML, shown just above the buttons
    disabled = traitlets.Bool().tag(sync=True)  # of the buttons only

    def __init__(
        self, request: dict[str, js.Value], stakes: Stakes, act: Callable[[Answer], None]
    ) -> None:
        self._form, self._act = Form(request), act
        super().__init__(
            form_id=uuid.uuid4().hex, fields=self._form.describe(), stakes=stakes._asdict()
        )
        self.on_msg(self._receive)

    def _receive(self, _widget: Any, message: dict[str, Any], _buffers: Any) -> None:
        problems: dict[str, list[str]] = {}
        try:
            if message.get("cancel"):
                self._act(Answer("cancel"))
            else:
                response, problems = self._form.read(message["entry"])
                if not problems:
                    self._act(Answer("respond", response))
        finally:  # the page keeps the form locked until it hears this
            self.send({"id": message["id"], "problems": problems})
