"""What the magics know about one shell: its variables, its cells' runs and their cards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from IPython.core.interactiveshell import ExecutionInfo, ExecutionResult

from lobster_nb.checks.finding import Finding
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.exporter.edited_cells import note_edit
from lobster_nb.language import js
from lobster_nb.language.source import normalize
from lobster_nb.notebook.card import render
from lobster_nb.notebook.card.model import RunView
from lobster_nb.notebook.card.plain import Card
from lobster_nb.notebook.card.waiting import INTERRUPTS
from lobster_nb.phrases import did_you_mean
from lobster_nb.runs.run import Driver, Run

if TYPE_CHECKING:
    from lobster_nb.explorer.report import Report
    from lobster_nb.notebook.card.live import LevelLine, LiveLine
    from lobster_nb.testing.answer_table import AnswerTable


# The runs of one name that `--from` may reuse.


class EarlierRuns:
    """At most three runs, kept so that a slip does not cost what a real run paid for.

    A mocked run never displaces a real one. Nor does a real run that got no result of its own, as
    when it was rejected at a gate that `--from` asked again. A run may go on long after it was
    added, so it is judged only when the next one needs to know.
    """

    def __init__(self, first: Run) -> None:
        self._last = first
        self._real: list[Run] = []
        self.add(first)

    def add(self, run: Run) -> None:
        """Take in a run that is about to start."""
        self._last = run
        if Driver.of(run).state.options.real:
            self._real = [*self._best_real()[:1], run]

    def to_reuse(self, is_real: bool) -> list[Run]:
        """The runs that a new real or mocked run should try, with the best first."""
        if is_real or Driver.of(self._last).state.options.real:
            return self._best_real() or [self._last]
        return [self._last]

    def _best_real(self) -> list[Run]:
        if len(self._real) < 2:
            return self._real
        # Imported here because it loads the mocks, which a plain real run does without.
        from lobster_nb.runs.earlier import has_new_real_results

        return self._real[-1:] if has_new_real_results(self._real[-1]) else self._real


_MAX_ENDED_CARDS = 50
_ANSWERS = "lobster_answers"  # the variable that holds the latest table of answers
_ANSWER_WIDTH = 400


class Workspace:
    """One for each shell. `running` gives the cell that is being run, if there is one.

    Running a cell again wipes its output but not what the kernel holds for it. So the workspace
    remembers each cell's open gate and widgets, and ends them when the cell makes new ones.
    """

    def __init__(self, shell: Any, running: Callable[[], ExecutionInfo | None]) -> None:
        self.shell = shell
        self._running = running
        self._latest: dict[object, Run] = {}  # by name, and by cell
        self._earlier: dict[str, EarlierRuns] = {}  # by name
        # The cards by cell and gate, and the progress lines by cell.
        self._cards: dict[tuple[object, object], Card] = {}
        self._lines: dict[object, LiveLine] = {}
        self._level_lines: dict[str, LevelLine] = {}
        self._last_shown_by: ExecutionInfo | None = None
        self._typed: WeakKeyDictionary[Run, tuple[str, str]] = WeakKeyDictionary()  # id and text
        shell.events.register("post_run_cell", self._refresh_cards)
        shell.events.register("pre_execute", self._hear_the_page)
        shell.events.register("pre_execute", self._hear_interrupts)

    def _hear_interrupts(self) -> None:
        if any(Driver.of(card.run).token for card in self._cards.values()):
            INTERRUPTS.listen()

    def _hear_the_page(self) -> None:
        """Our JupyterLab extension sends its news as the metadata of a silent, empty request."""
        request = getattr(self.shell, "parent_header", None) or {}
        news = request.get("metadata", {}).get("lobster_nb", {})
        if "cells" in news:
            for run, (cell, text) in self._typed.items():
                now = news["cells"].get(cell, text)
                note_edit(run, is_edited=normalize(now).strip() != normalize(text).strip())
        if news.get("reloaded"):
            cells = set()
            for (cell_key, _), card in self._cards.items():
                card.show_again(is_first_of_cell=cell_key not in cells)
                cells.add(cell_key)

    def _refresh_cards(self, result: ExecutionResult | None = None) -> None:
        """A cell may have changed a variable, and a click or another process answered a gate."""
        wiped = None
        if result and result.info and result.info is not self._last_shown_by:
            wiped = "cell", result.info.cell_id
        for (cell_key, _), card in list(self._cards.items()):
            if cell_key == wiped:
                card.retire()
            card.refresh()

    @property
    def is_rich(self) -> bool:
        """Whether the front end shows HTML, which a terminal does not."""
        return "text/html" in self.shell.display_formatter.active_types

    @property
    def raw_cell(self) -> str:
        """The running cell as it was typed, before IPython changed it."""
        info = self._running()
        return "" if info is None else info.raw_cell or ""

    @property
    def cell_id(self) -> str:
        """Empty where the front end gives cells no ids."""
        info = self._running()
        return "" if info is None else info.cell_id or ""

    @property
    def cell_key(self) -> tuple[str, str]:
        """What tells this cell from others. Where cells have no ids, the text has to do."""
        return "cell", self.cell_id or self.raw_cell

    def variable(self, name: str, option: str) -> object:
        """The value of the Python variable that an option names."""
        if name not in self.shell.user_ns:
            advice = did_you_mean(name, self.shell.user_ns)
            raise RequestError(
                f"`{option}` names a Python variable, and there is no `{name}`.{advice}"
            )
        return self.shell.user_ns[name]

    def find_run(self, name: str) -> Run | None:
        """The run that this Python variable holds, if it holds one."""
        found = self.shell.user_ns.get(name)
        return found if isinstance(found, Run) else None

    def require_run(self, name: str) -> Run:
        """Like `find_run`, but a missing run is an error that says what to do."""
        run = self.find_run(name)
        if run:
            return run
        runs = [key for key, value in self.shell.user_ns.items() if isinstance(value, Run)]
        advice = did_you_mean(name, runs) or f" Run a cell that starts with `%%lobster {name}`."
        raise RequestError(f"There is no run named `{name}`.{advice}")

    def keep_for_reuse(self, name: str, run: Run) -> None:
        """Remember a run that has loaded. One with a typo must not cost `--from` its results."""
        if name in self._earlier:
            self._earlier[name].add(run)
        else:
            self._earlier[name] = EarlierRuns(run)

    def runs_to_reuse(self, name: str | None, is_real: bool) -> list[Run]:
        """The runs whose results `--from` may take, with the best first."""
        if name and name in self._earlier:
            return self._earlier[name].to_reuse(is_real)
        run = name and self.find_run(name)
        if not run:
            raise RequestError(
                "`--from` needs a NAME that has already run. Run the cell without it."
            )
        return [run]

    def replace_run(self, run: Run) -> None:
        """Cancel the gate of the run that this one replaces, which its cards then say."""
        for earlier in self.waiting_before(run):
            for card in self._cards.values():
                if card.run is earlier:
                    card.note = "a newer run took its place"
            with suppress(LobsterError):  # answered elsewhere meanwhile
                Driver.of(earlier).answer(Driver.of(earlier).token, Answer("cancel"))
        # Only a waiting run has anything to cancel later, so the others are let go.
        self._latest = {key: each for key, each in self._latest.items() if Driver.of(each).token}
        self._latest |= dict.fromkeys(self._keys_of(run), run)
        if self._is_workflow_cell:
            self._typed[run] = self.cell_id, self.raw_cell

    def waiting_before(self, run: Run) -> list[Run]:
        """The runs that this one replaces, and that wait at a gate."""
        earlier = dict.fromkeys(self._latest.get(key) for key in self._keys_of(run))
        return [each for each in earlier if each and Driver.of(each).token]

    @property
    def _is_workflow_cell(self) -> bool:
        return self.raw_cell.lstrip().startswith("%%lobster")

    def _keys_of(self, run: Run) -> list[object]:
        """What makes a later run this one's replacement: its cell or its name, else its job."""
        source, options = Driver.of(run).state.source, Driver.of(run).state.options
        keys: list[object] = [options.name] if options.name else []
        if self._is_workflow_cell:
            keys.append(self.cell_key)
        job = source.path or source.text, js.stringify_sorted(dict(options.args)), options.real
        return keys or [job]

    def new_card(self, run: Run, findings: Sequence[Finding] = (), note: str = "") -> Card:
        """A card for the caller to show next. It retires those that it replaces."""
        if not self.is_rich:
            return Card(run, findings, note)
        # Imported here because ipywidgets is slow to load, and a terminal shows no live card.
        from lobster_nb.notebook.card.live import LiveCard

        key = self.cell_key, Driver.of(run).token or id(run)
        self._retire_cards_before(key)
        self._show_level(RunView(run).sandbox_level)
        card = self._cards[key] = LiveCard(run, findings, note, self.cell_id, self._refresh_cards)
        return card

    def _retire_cards_before(self, new_key: tuple[object, object]) -> None:
        """End the cards that a rerun has wiped, any for the same gate, and the oldest ended ones."""
        is_first_of_cell = self._running() is not self._last_shown_by
        self._last_shown_by = self._running()
        for key, card in self._cards.items():
            if key == new_key or (is_first_of_cell and key[0] == self.cell_key):
                card.retire()
        ended = [
            card for card in self._cards.values() if card.is_live and not Driver.of(card.run).token
        ]
        for card in ended[:-_MAX_ENDED_CARDS]:
            card.retire()
        self._cards = {key: card for key, card in self._cards.items() if card.is_live}

    def new_line(self) -> LiveLine:
        """A line for what depends on the machine or the moment. A cell has at most one."""
        from lobster_nb.notebook.card.live import LiveLine

        earlier = self._lines.pop(self.cell_key, None)
        if earlier:
            earlier.close()
        self._lines = {key: line for key, line in self._lines.items() if line.is_open}
        return self._lines.setdefault(self.cell_key, LiveLine(self.is_rich))

    def show_run(self, run: Run) -> None:
        self.new_card(run).show()

    def show_report(self, report: Report) -> None:
        if self.is_rich:
            self._show_level(report.sandbox_level)
            render.show(report._portable_text(), render.report_html(report))
        else:
            render.show(repr(report), None)

    def keep_answers(self, table: AnswerTable) -> None:
        self.shell.user_ns[_ANSWERS] = table
        self.show_answers(table)

    def show_answers(self, table: AnswerTable) -> None:
        more, html = f"`{_ANSWERS}.to_pandas()` gives every row in full.", None
        if self.is_rich:
            cells, footer = table.cells(_ANSWER_WIDTH), [*table.footer, more]
            html = render._render("answers.html", table=table, cells=cells, footer=footer)
        render.show(f"{table!r}\n{more}", html)

    def _show_level(self, level: str | None) -> None:
        """Name the sandbox's level above a card or a report, if there is a sandbox."""
        from lobster_nb.notebook.card.live import LevelLine

        if level is None:
            return
        if level not in self._level_lines:
            self._level_lines[level] = LevelLine(level)
        self._level_lines[level].show()
