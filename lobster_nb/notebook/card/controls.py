"""A gate's buttons, with a field for the approver or a form for the response."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import ipywidgets

from lobster_nb.engine.gates import Answer, Pause, needs_approver
from lobster_nb.errors import LobsterError
from lobster_nb.notebook.card import render
from lobster_nb.notebook.card.forms import Form, labelled
from lobster_nb.notebook.card.model import Stakes
from lobster_nb.runs.options import approver

_DOUBLE_CLICK_SECONDS = 0.7


def close_widget(widget: Any) -> None:
    """Close it with all that it holds, or the kernel keeps them for ever."""
    for child in getattr(widget, "children", ()):
        close_widget(child)
    for part in (getattr(widget, "style", None), widget.layout, widget):
        if part is not None:
            part.close()


class _ClickGuard:
    """Keeps a click from landing on a button that has just moved under the pointer.

    A click changes the height of its card, which moves every button below it. So all the buttons
    of all cards are disabled before anything is redrawn, and stay so until a moment after the last
    redraw. The browser gets these changes in order, so it never shows a moved button as enabled.
    """

    def __init__(self) -> None:
        self.shown: WeakSet[Controls] = WeakSet()
        self._clicking = threading.Lock()

    @property
    def is_busy(self) -> bool:
        return self._clicking.locked()

    def take(self, action: Callable[[], None]) -> None:
        """Act on one click at a time, and drop the others rather than queue them."""
        if not self._clicking.acquire(blocking=False):
            return
        try:
            self._enable_all(False)
            action()
            if self.shown:
                with suppress(KeyboardInterrupt):  # it was meant for steps that have ended
                    time.sleep(_DOUBLE_CLICK_SECONDS)
        finally:
            self._clicking.release()
            self._enable_all(True)

    def _enable_all(self, is_enabled: bool) -> None:
        for controls in list(self.shown):
            controls.enable(is_enabled)


_GUARD = _ClickGuard()


class Controls:
    """The widgets for one gate, all in `box`. They know no run: each answer goes to `send`."""

    def __init__(self, pause: Pause, stakes: Stakes, send: Callable[[Answer], None]) -> None:
        self._send = send
        self._stakes = stakes
        self._notices = ipywidgets.HTML()
        self._message = ipywidgets.HTML()
        self._form: Form | None = None
        self._name: Any = None
        fields = []
        self._labels, self._refusal = ("Approve", "Reject"), Answer("reject")
        if not pause.is_approval:
            self._form = Form(pause.request, close_widget)
            fields += self._form.widgets
            self._labels, self._refusal = ("Submit", "Cancel"), Answer("cancel")
        if needs_approver(pause.request):
            self._name = ipywidgets.Text(approver())
            fields.append(labelled(self._name, "Who is approving?"))
        self._buttons = ipywidgets.HBox()
        self.renew_buttons()
        self.box = ipywidgets.VBox([*fields, self._notices, self._message, self._buttons])
        self.box.add_class("lnb-controls")
        _GUARD.shown.add(self)

    def renew_buttons(self) -> None:
        """Put in new buttons, so that a click which is already on its way does nothing."""
        yes, no = self._labels
        go_on = ipywidgets.Button(
            description=yes, button_style=self._stakes.style, tooltip=self._stakes.tooltip
        )
        go_on.on_click(partial(self._click, self._accept))
        stop = ipywidgets.Button(description=no)
        stop.on_click(partial(self._click, partial(self._send, self._refusal)))
        go_on.disabled = stop.disabled = _GUARD.is_busy
        old, self._buttons.children = self._buttons.children, [go_on, stop]
        for button in old:
            close_widget(button)

    def enable(self, is_enabled: bool) -> None:
        for button in self._buttons.children:
            button.disabled = not is_enabled

    def close(self) -> None:
        _GUARD.shown.discard(self)
        close_widget(self.box)

    def warn(self, notices: Sequence[str]) -> None:
        """Show these just above the buttons, in place of the earlier ones."""
        self._notices.value = "".join(render.line_html(f"⚠ {text}") for text in notices)

    def complain(self, text: str) -> None:
        """Say why an answer was refused. The fields keep what was typed."""
        self._message.value = render.line_html(text, is_problem=True)

    def _click(self, action: Callable[[], None], button: object) -> None:
        if self in _GUARD.shown and button in self._buttons.children:
            _GUARD.take(action)

    def _accept(self) -> None:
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
