"""The runs of one name that `--from` may reuse."""

from __future__ import annotations

from lobster_nb.runs.run import Run, state_of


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
        if state_of(run).options.real:
            self._real = [*self._best_real()[:1], run]

    def to_reuse(self, is_real: bool) -> list[Run]:
        """The runs that a new real or mocked run should try, with the best first."""
        if is_real or state_of(self._last).options.real:
            return self._best_real() or [self._last]
        return [self._last]

    def _best_real(self) -> list[Run]:
        if len(self._real) < 2:
            return self._real
        # Imported here because it loads the mocks, which a plain real run does without.
        from lobster_nb.runs.reuse import has_new_real_results

        if has_new_real_results(self._real[-1]):
            return self._real[-1:]
        return self._real
