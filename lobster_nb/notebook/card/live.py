"""Output that changes: a widget while the run is alive, and a static twin for the saved notebook.

They are two outputs because a bundle that holds a dead widget hides its own HTML. The static
card's CSS hides whichever of the two should not be seen.

A widget that has had buttons stays open after its run ends, and shows that end. Only a click
rewrites the static twin, since nbval compares it. After any other answer the twin's metadata holds
the newer card, which our JupyterLab extension shows in its place. After a page reload the browser
drops updates of an output, so each one also says where it belongs, for the extension to put it there.
"""

from __future__ import annotations

import threading
import time
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Self

import ipywidgets
from IPython.display import DisplayHandle

from lobster_nb.checks.finding import Finding
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import LobsterError
from lobster_nb.notebook.card import plain, render
from lobster_nb.notebook.card.controls import Controls, close_widget
from lobster_nb.notebook.card.model import RunView
from lobster_nb.notebook.card.plain import Card
from lobster_nb.runs.run import Driver, Run
from lobster_nb.tools.box.levels import level_sentence

_REFRESH_SECONDS = 0.1
_MAX_TIMINGS = 200


def _display_widget(widget: Any, metadata: dict[str, object] | None = None) -> DisplayHandle:
    """Show it with no text form, so that nbval finds nothing to compare."""
    view = {"version_major": 2, "version_minor": 0, "model_id": widget.model_id}
    handle = DisplayHandle()
    handle.display({"application/vnd.jupyter.widget-view+json": view}, raw=True, metadata=metadata)
    return handle


class LiveCard(Card):
    """A card that follows its run step by step, and has buttons while the run waits."""

    def __init__(
        self,
        run: Run,
        findings: Sequence[Finding],
        note: str,
        cell: str,
        after_click: Callable[[], None],
    ) -> None:
        super().__init__(run, findings, note)
        self._after_click = after_click
        self._address = {"cell": cell, "card": uuid.uuid4().hex[:12]}
        self._saved: dict[str, str] = {}
        self._newer_html = ""  # the static card, if the run has moved on without a click here
        self._box: Any = None
        self._controls: Controls | None = None
        self._is_moving = False  # whether this card, and no other, is moving the run
        self._timer: threading.Timer | None = None
        self._drawing = threading.RLock()
        self._token: str | None = None  # of the gate at which the card last saw the run
        self._named_variables: list[str] = []  # the changed ones that the card has warned of
        self._news = ""  # what became of a gate that this card did not answer

    def watch(self, move: Callable[[], object]) -> None:
        """The widget opens before the move, so that each step shows as it runs."""
        self._open()
        try:
            self._follow(move)
            self._older_gates = plain.older_gates(self.run)
        finally:
            self.show(with_error=False)

    def show(self, *, with_error: bool = True) -> None:
        """Add the static card. The widget stays, or opens, only if the run waits at a gate."""
        if Driver.of(self.run).token:
            self._open()
        self._saved = render.bundle(*self._saved_form(with_error))
        self._static = DisplayHandle()
        self._static.display(self._saved, raw=True, metadata=self._metadata())
        if Driver.of(self.run).token:
            self._box.add_class("lnb-has-twin")
            self._settle()
        else:
            self.retire()

    def show_again(self, *, is_first_of_cell: bool = False) -> None:
        """Send the static card once more, with all that a page needs to put the outputs back."""
        if self.is_live and self._saved:
            metadata = self._metadata(widget=self._box.model_id, is_first=is_first_of_cell)
            self._static.update(self._saved, raw=True, metadata=metadata)

    def _metadata(self, **more: object) -> dict[str, object]:
        if self._newer_html:
            more["newer_html"] = self._newer_html
        return {"lobster_nb": {"seconds": self._timings(), **self._address, **more}}

    def _save_newer(self, html: str) -> None:
        if self._saved and html != self._newer_html:
            self._newer_html = html
            self._static.update(self._saved, raw=True, metadata=self._metadata())

    def refresh(self) -> None:
        if not (self.is_live and self._token) or self._is_moving:
            return
        outcome = plain.outcome_in_another_process(self.run)
        if outcome:
            self._show_only(self._answered_elsewhere(outcome))
            self._save_newer(f'<div class="lnb-twin">{self._page.value}</div>')
        elif self._controls:
            self._named_variables = Driver.of(self.run).execution.changed_variables()
            self._controls.warn(
                plain.gate_notices(self.run, self._older_gates, self._named_variables)
            )

    def retire(self) -> None:
        """Take the widget away, which leaves the static card in view."""
        if self.is_live:
            self.is_live = False
            self._stop_listening()
            self._widget_output.update({}, raw=True)
            self._remove_controls()
            close_widget(self._box)

    def _timings(self) -> dict[str, float]:
        """Each step's seconds. They differ on every run, so they are saved only as metadata."""
        records = list(Driver.of(self.run).state.history.steps.items())
        seconds = {}
        for path, record in records[:_MAX_TIMINGS]:
            if record.seconds:
                seconds["/".join(path)] = round(record.seconds, 3)
        return seconds

    def _open(self) -> None:
        """Show the widget, unless it is already there."""
        if not self.is_live:
            self.is_live = True
            self._page = ipywidgets.HTML()
            self._box = ipywidgets.VBox([self._page])
            self._box.add_class("lnb-live")
            self._draw()
            self._widget_output = _display_widget(self._box)
            self._stop_listening = Driver.of(self.run).on_change(self._on_change)

    def _on_change(self) -> None:
        """Follow an answer from elsewhere in this process. What nbval compares must not change."""
        if self._is_moving:
            return
        if self._token:  # the gate has just been answered, and the run has yet to stop
            self._token = None
            self._show_only(self._answered_elsewhere("The run is going on."))
        else:
            self._news = self._answered_elsewhere(Driver.of(self.run).last_outcome)
            self._settle()
            self._save_newer(self._saved_form(with_error=True)[1])

    def _show_only(self, text: str) -> None:
        """Put this in place of the card, whose rows may no longer be true."""
        self._remove_controls()
        self._page.value = render.notice_html(text)

    def _remove_controls(self) -> None:
        if self._controls:
            self._box.children = [self._page]
            self._controls.close()
            self._controls = None

    def _saved_form(self, with_error: bool) -> tuple[str, str]:
        """The static card, as text and as HTML."""
        text = render.card_text(
            RunView(self.run, with_details=False), self.findings, with_error=with_error
        )
        return text, render.card_html(
            RunView(self.run), self.findings, self.note, live=False, with_error=with_error
        )

    def _draw(self) -> None:
        with self._drawing:
            self._timer = None
            # A running card is redrawn many times, so details wait until it stops.
            view = RunView(self.run, with_details=Driver.of(self.run).state.status != "running")
            html = render.card_html(view, self.findings, self.note, live=True, with_error=True)
            if self._news:
                html = render.line_html(self._news) + html
            self._page.value = html

    def _draw_soon(self) -> None:
        """Ask for a redraw. Changes come in bursts from many threads, and one timer serves all."""
        with self._drawing:
            if self._timer is None:
                self._timer = threading.Timer(_REFRESH_SECONDS, self._draw)
                self._timer.start()

    def _follow(self, move: Callable[[], object]) -> None:
        """Make the move, and redraw as it goes.

        The last timer is cancelled and waited for, or it could draw over the final card. The wait
        is outside the lock, because a timer that has already fired needs the lock to finish.
        """
        self._is_moving = True
        try:
            with Driver.of(self.run).execution.watched_by(self._draw_soon):
                move()
        finally:
            with self._drawing:
                timer, self._timer = self._timer, None
            if timer:
                timer.cancel()
                timer.join()
            self._is_moving = False

    def _settle(self) -> None:
        """Draw the run where it has stopped, with buttons if that is at a gate."""
        pause, token = Driver.of(self.run).state.pause, Driver.of(self.run).token
        self._token = token
        self._remove_controls()
        self._draw()
        if pause and token:
            # The token stays in Python: widget state can be saved with the notebook.
            self._controls = Controls(pause, RunView(self.run).stakes, partial(self._click, token))
            self._box.children = [self._page, self._controls.box]
            self.refresh()

    def _click(self, token: str, answer: Answer) -> None:
        """Answer, unless the card was out of date. Then it only catches up.

        Each button carries the token of its own gate. So a late click on an old button does
        nothing, even if the run now waits at another gate.
        """
        named = set(self._named_variables)
        self.refresh()
        if self._controls is None or token != Driver.of(self.run).token:
            return
        if answer.goes_on and not named.issuperset(self._named_variables):
            self._controls.complain("Nothing was run. Read the warning, and click again to go on.")
        else:
            self._answer(self._controls, token, answer)
            self._after_click()

    def _answer(self, controls: Controls, token: str, answer: Answer) -> None:
        """Answer, and redraw both cards. A refused answer leaves the same buttons in place."""
        self._news = ""
        controls.show(False)
        try:
            # Blocking here is what lets Interrupt reach the steps.
            self._follow(lambda: Driver.of(self.run).answer(token, answer))
        except (Exception, KeyboardInterrupt) as error:
            # Nothing raised in a click would reach the cell, so the card has to say it.
            if Driver.of(self.run).token == token:
                complaint = repr(error)
                if isinstance(error, LobsterError):
                    complaint = error.message
                controls.complain(complaint)
                controls.show(True)
                self._draw()
                self.refresh()  # another process may have won the gate
                return
        try:
            self._saved = render.bundle(*self._saved_form(with_error=True))
            self._newer_html = ""
            self.show_again()
        finally:  # a late interrupt must not leave the run without its buttons
            self._settle()
        if not Driver.of(self.run).token:
            self._widget_output.update({}, raw=True)


class LevelLine:
    """Names a level of sandbox where a reader sees it and nbval does not.

    The level depends on the machine, and one saved notebook must pass on all of them. So the saved
    card says only "sandbox", and the level is a widget, with a copy in its output's metadata. The
    text never changes, so one widget serves every cell.
    """

    def __init__(self, level: str) -> None:
        self._level = level
        self._widget = ipywidgets.HTML(render.line_html(level_sentence(level)))

    def show(self) -> None:
        _display_widget(self._widget, {"lobster_nb": {"sandbox_level": self._level}})


class LiveLine:
    """One line of progress that nbval does not compare. It goes away unless some text is kept."""

    def __init__(self, is_rich: bool) -> None:
        self.is_open = is_rich
        self._is_kept = False
        self._drawn = 0.0
        if is_rich:
            self._widget = ipywidgets.HTML()
            self._output = _display_widget(self._widget)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if not self._is_kept:
            self.close()

    def progress(self, text: str) -> None:
        """Show this text, unless the line was redrawn only a moment ago."""
        if self.is_open and time.monotonic() - self._drawn > _REFRESH_SECONDS:
            self._widget.value, self._drawn = render.line_html(text), time.monotonic()

    def keep(self, text: str, html: str = "") -> None:
        """Leave this text, or the HTML that stands for it, in view after the work has ended."""
        self._is_kept = bool(text)
        if self.is_open:
            self._widget.value = html or render.line_html(text)
        elif text:
            print(text)

    def close(self) -> None:
        if self.is_open:
            self.is_open = False
            self._output.update({}, raw=True)
            close_widget(self._widget)
