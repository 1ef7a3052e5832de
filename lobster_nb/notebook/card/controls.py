"""A gate's buttons, with a field for the approver or a form for the response."""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any
from weakref import WeakSet

import ipywidgets

from lobster_nb.engine.gates import Answer, Pause, needs_approver
from lobster_nb.notebook.card import render, waiting
from lobster_nb.notebook.card.model import Stakes
from lobster_nb.runs.options import approver

if TYPE_CHECKING:
    from lobster_nb.notebook.card.form_widget import FormWidget

_DOUBLE_CLICK_SECONDS = 0.7
_QUEUED = "Your answer is waiting for the kernel…"
_TAKEN_BACK = "Your answer was taken back, and nothing was run."
_INTERRUPTED = "Nothing was run: the kernel was interrupted while your answer waited. Answer again."
# Only our JupyterLab extension can make it work, so that is also what shows it.
_TAKE_BACK = '<button type="button" class="lnb-take-back" value="{}" hidden>Take back</button>'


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


class _Buttons:
    """Approve and Reject, with a field for the approver if the gate needs one.

    While the kernel is busy, the browser sends a field's first change and holds back the rest, but
    it sends a click at once. So in the browser a choice disables the field. That change queues
    behind the field's last edit. Once it is disabled here too, we have the name that is on screen.
    """

    def __init__(self, stakes: Stakes, name: str | None, act: Callable[[Answer], None]) -> None:
        self._act = act
        self._is_in_use = True
        self._choices = [
            Choice("Approve", self._approve, **stakes._asdict()),
            Choice("Reject", partial(act, Answer("reject")), tooltip="End the run here"),
        ]
        self.fields = [] if name is None else [_name_field(name)]
        self._links: list[Any] = []
        for choice in self._choices:
            choice.observe(self._act_when_all_has_arrived, "value")
        for field in self.fields:
            field.observe(self._act_when_all_has_arrived, "disabled")
        self.row = ipywidgets.HBox(self._choices).add_class("lnb-choices")

    def enable(self, is_enabled: bool) -> None:
        if is_enabled and not self._links:  # no sooner, since a new link enables its control
            self._links = [
                ipywidgets.jsdlink((choice, "value"), (other, "disabled"))
                for choice in self._choices
                for other in (*self._choices, *self.fields)
                if other is not choice  # a widget that is linked to itself is not redrawn
            ]
        for choice in self._choices:
            choice.disabled = not is_enabled or any(each.value for each in self._choices)

    def release(self) -> None:
        """Let the person choose again."""
        for choice in self._choices:
            choice.value = False
        for field in self.fields:
            field.disabled = False

    def abandon(self) -> None:
        """Ignore whatever is still on its way from these buttons."""
        self._is_in_use = False

    def close(self) -> None:
        for link in self._links:
            link.close()
        for widget in (*self.fields, self.row):
            close_widget(widget)

    def _act_when_all_has_arrived(self, _: object) -> None:
        chosen = [each for each in self._choices if each.value]
        if self._is_in_use and chosen and all(field.disabled for field in self.fields):
            chosen[0].click()

    def _approve(self) -> None:
        by = self.fields[0].value.strip() if self.fields else approver()
        self._act(Answer("approve", by=by))


def _name_field(name: str) -> Any:
    """It sends its text when it is left, so a reload cannot leave the kernel with half a name."""
    field = ipywidgets.Text(name, description="Who is approving?", continuous_update=False)
    field.style.description_width = "11em"
    field.layout.width = "min(100%, 42em)"
    return field


class Controls:
    """The widgets for one gate, all in `box`. They know no run: each answer goes to `send`.

    An answer that was called off while it waited goes nowhere: see `waiting.py`.
    """

    def __init__(self, pause: Pause, stakes: Stakes, send: Callable[[Answer], None]) -> None:
        self.id = uuid.uuid4().hex
        self._send, self._stakes = send, stakes
        self._needs_name = pause.is_approval and needs_approver(pause.request)
        self._deciding = threading.Lock()
        self._taken_back_at: datetime | None = None
        self._notices = self._message = ""
        self._notes = ipywidgets.HTML()
        self._buttons: list[_Buttons] = []  # the last are in use, and the others were taken back
        self._form: FormWidget | None = None
        self.box = ipywidgets.VBox().add_class("lnb-controls")
        if pause.is_approval:
            self._add_buttons(approver())
        else:
            # Imported here because anywidget is slow to load, and most gates have no form.
            from lobster_nb.notebook.card.form_widget import FormWidget

            self._form = FormWidget(pause.request, stakes, self._click)
            self.box.children = [self._form, ipywidgets.HTML(_TAKE_BACK.format(self.id))]
        _GUARD.shown.add(self)
        self.enable(not _GUARD.is_busy)
        waiting.on_take_back(_take_back)
        waiting.INTERRUPTS.listen()

    def _add_buttons(self, name: str) -> None:
        buttons = _Buttons(self._stakes, name if self._needs_name else None, self._click)
        queued = ipywidgets.HTML(render.line_html(_QUEUED)).add_class("lnb-queued")
        buttons.row.children += (queued, ipywidgets.HTML(_TAKE_BACK.format(self.id)))
        self._buttons.append(buttons)
        self.box.children = [*buttons.fields, self._notes, buttons.row]

    def enable(self, is_enabled: bool) -> None:
        if self._form:
            self._form.disabled = not is_enabled
        else:
            self._buttons[-1].enable(is_enabled)

    def show(self, is_shown: bool) -> None:
        self.box.layout.display = None if is_shown else "none"

    def close(self) -> None:
        _GUARD.shown.discard(self)
        for buttons in self._buttons:
            buttons.close()
        close_widget(self._notes)
        close_widget(self.box)

    def warn(self, notices: Sequence[str]) -> None:
        """Show these just above the buttons, in place of the earlier ones."""
        self._notices = "".join(render.line_html(f"⚠ {text}") for text in notices)
        self._show_notes()

    def complain(self, text: str) -> None:
        """Say why an answer was refused. The fields keep what was typed."""
        self._message = render.line_html(text, is_problem=True)
        self._show_notes()

    def _show_notes(self) -> None:
        if self._form:
            self._form.notes = self._notices + self._message
        else:
            self._notes.value = self._notices + self._message

    def take_back(self, sent_at: datetime, name: str) -> None:
        """Call off the answer that waits, unless its turn has come, and let another be given."""
        self._if_undecided(partial(self._reopen, sent_at, name))

    def _click(self, answer: Answer) -> None:
        self._if_undecided(partial(self._answer, answer))

    def _if_undecided(self, action: Callable[[], None]) -> None:
        """An answer and its taking back come on two threads, and the first one wins."""
        if self._deciding.acquire(blocking=False):
            try:
                if self in _GUARD.shown:
                    action()
            finally:
                self._deciding.release()

    def _reopen(self, sent_at: datetime, name: str) -> None:
        self._taken_back_at = sent_at
        if self._form:
            self._form.send({"problems": {}})
        else:  # new buttons, since the browser would hold back a second click on the same one
            self._buttons[-1].abandon()
            self._add_buttons(name)
            self.enable(not _GUARD.is_busy)
        self._message = f'<div class="lnb-taken-back">{render.line_html(_TAKEN_BACK)}</div>'
        self._show_notes()

    def _answer(self, answer: Answer) -> None:
        if self._taken_back_at and waiting.was_sent_by(self._taken_back_at):
            return
        waiting.INTERRUPTS.listen()
        if waiting.INTERRUPTS.is_recent:
            self.complain(_INTERRUPTED)
        elif self._needs_name and answer.goes_on and not answer.by:
            self.complain("Enter the name of who is approving.")
        elif not _GUARD.take(partial(self._send, answer)):
            self.complain("Another gate was being answered, so nothing was sent. Click again.")
        if self._buttons and self in _GUARD.shown:  # the answer was refused
            self._buttons[-1].release()
            self.enable(not _GUARD.is_busy)


def _take_back(request: dict[str, Any], sent_at: datetime) -> None:
    for controls in list(_GUARD.shown):
        if controls.id == request["id"]:
            controls.take_back(sent_at, request.get("name", ""))
