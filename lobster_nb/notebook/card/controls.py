"""A gate's buttons, with a field for the approver or a form for the response."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Any
from weakref import WeakSet

import ipywidgets

from lobster_nb.engine.gates import Answer, Pause, needs_approver
from lobster_nb.errors import LobsterError
from lobster_nb.notebook.card import render
from lobster_nb.notebook.card.form import Form, labelled
from lobster_nb.notebook.card.model import Stakes
from lobster_nb.runs.options import approver

_DOUBLE_CLICK_SECONDS = 0.7
_QUEUED = "Your answer is waiting for the kernel…"


def _parts(widget: Any) -> Iterator[Any]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from _parts(child)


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

    def take(self, action: Callable[[], None]) -> bool:
        """Act on one click at a time. Says whether this one was taken."""
        if not self._clicking.acquire(blocking=False):
            return False
        try:
            self._enable_all(False)
            action()
            if self.shown:
                with suppress(KeyboardInterrupt):  # it was meant for steps that have ended
                    time.sleep(_DOUBLE_CLICK_SECONDS)
        finally:
            self._clicking.release()
            self._enable_all(True)
        return True

    def _enable_all(self, is_enabled: bool) -> None:
        for controls in list(self.shown):
            controls.enable(is_enabled)


_GUARD = _ClickGuard()


class Choice(ipywidgets.ToggleButton):  # type: ignore[misc]
    """A button that stays down, so that the browser shows a click before the kernel has seen it."""

    def __init__(self, label: str, action: Callable[[], None], **looks: str) -> None:
        super().__init__(description=label, disabled=_GUARD.is_busy, **looks)
        self.click = action


class Controls:
    """The widgets for one gate, all in `box`. They know no run: each answer goes to `send`.

    While the kernel is busy, the browser sends a field's first change and holds back the rest, but
    it sends a click at once. So in the browser a choice disables every control. That change queues
    behind the control's own last edit. Once all are disabled here too, we have what is on screen.
    """

    def __init__(self, pause: Pause, stakes: Stakes, send: Callable[[Answer], None]) -> None:
        self._send = send
        self._notices = ipywidgets.HTML()
        self._message = ipywidgets.HTML()
        self._form: Form | None = None
        self._name: Any = None
        self._links: dict[Any, list[Any]] = {}  # by the control that they disable
        fields = []
        yes, no, refusal = "Approve", "Reject", Answer("reject")
        if not pause.is_approval:
            self._form = Form(pause.request, close_widget)
            fields += self._form.widgets
            yes, no, refusal = "Submit", "Cancel", Answer("cancel")
        if needs_approver(pause.request):
            self._name = ipywidgets.Text(approver())
            fields.append(labelled(self._name, "Who is approving?"))
        self._choices = [
            Choice(yes, partial(self._click, self._accept), **stakes._asdict()),
            Choice(no, partial(self._click, partial(send, refusal)), tooltip="End the run here"),
        ]
        for choice in self._choices:
            choice.observe(self._act_when_all_has_arrived, "value")
        queued = ipywidgets.HTML(render.line_html(_QUEUED)).add_class("lnb-queued")
        buttons = ipywidgets.HBox([*self._choices, queued]).add_class("lnb-choices")
        self.box = ipywidgets.VBox([*fields, self._notices, self._message, buttons])
        self.box.add_class("lnb-controls")
        _GUARD.shown.add(self)
        self.enable(not _GUARD.is_busy)

    def enable(self, is_enabled: bool) -> None:
        if is_enabled:
            self._link()  # no sooner, since a new link enables its control
        for choice in self._choices:
            choice.disabled = not is_enabled or any(each.value for each in self._choices)

    def show(self, is_shown: bool) -> None:
        self.box.layout.display = None if is_shown else "none"

    def close(self) -> None:
        _GUARD.shown.discard(self)
        for links in self._links.values():
            for link in links:
                link.close()
        close_widget(self.box)

    def _link(self, _: object = None) -> None:
        """Tie each control to the choices. A list in a form gains and loses controls."""
        parts = list(_parts(self.box))
        for gone in self._links.keys() - parts:
            for link in self._links.pop(gone):
                link.close()
        for part in parts:
            if isinstance(part, ipywidgets.Box):
                part.observe(self._link, "children")
            elif part.has_trait("disabled") and part not in self._links:
                self._links[part] = [
                    ipywidgets.jsdlink((each, "value"), (part, "disabled"))
                    for each in self._choices
                    if each is not part  # a widget that is linked to itself is not redrawn
                ]
                if part not in self._choices:
                    part.observe(self._act_when_all_has_arrived, "disabled")

    def _act_when_all_has_arrived(self, _: object) -> None:
        chosen = [each for each in self._choices if each.value]
        if chosen and all(each.disabled for each in self._links.keys() - self._choices):
            chosen[0].click()

    def _unlock(self) -> None:
        """Let the person choose again."""
        for choice in self._choices:
            choice.value = False
        for control in self._links.keys() - self._choices:
            control.disabled = False
        self.enable(not _GUARD.is_busy)

    def warn(self, notices: Sequence[str]) -> None:
        """Show these just above the buttons, in place of the earlier ones."""
        self._notices.value = "".join(render.line_html(f"⚠ {text}") for text in notices)

    def complain(self, text: str) -> None:
        """Say why an answer was refused. The fields keep what was typed."""
        self._message.value = render.line_html(text, is_problem=True)

    def _click(self, action: Callable[[], None]) -> None:
        if self in _GUARD.shown and not _GUARD.take(action):
            self.complain("Another gate was being answered, so nothing was sent. Click again.")
        if self in _GUARD.shown:  # the answer was refused
            self._unlock()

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
