"""Adding problems and warnings to a report, each once."""

from __future__ import annotations

from collections.abc import Hashable

from lobster_nb.explorer.report import Report, brief
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.tools.calls import Call
from lobster_nb.tools.responder import Key


class Findings:
    """A finding is known by its key, or else by its text.

    Every path that has a problem is marked, and the first path that gives each warning.
    """

    def __init__(self, report: Report) -> None:
        self._report = report
        self._known: set[Hashable] = set()

    def fail(self, text: str, rerun: Rerun | None = None, *, key: Hashable = None) -> None:
        self._add(self._report.problems, text, ("problem", key or text))
        if rerun:
            self._report._marks[rerun.path.name] = "problem"

    def warn(self, text: str, rerun: Rerun | None = None, *, key: Hashable = None) -> None:
        if self._add(self._report.warnings, text, ("warning", key or text)) and rerun:
            self._report._marks.setdefault(rerun.path.name, "warning")

    def warn_of_idle_guard(self, guard: Key, text: str) -> None:
        """The report remembers these, since mocks may be shared with a file that needs the guard."""
        if self._add(self._report.warnings, text, guard):
            self._report._idle_guards[guard] = self._report.warnings[-1]

    def brief(self, call: Call) -> str:
        return brief(call, self._report._redactor)

    def _add(self, notes: list[str], text: str, key: Hashable) -> bool:
        if key in self._known:
            return False
        self._known.add(key)
        notes.append(self._report._redactor.text(text))
        return True
