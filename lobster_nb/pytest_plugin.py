"""Collects each scenario of a `*.scenarios.yaml` or `*.scenarios.yml` file as a test."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from lobster_nb.errors import LobsterError

if TYPE_CHECKING:
    from lobster_nb.exporter.check import Check
    from lobster_nb.scenarios.replay import PlacedScenario


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Every pytest run loads this plugin, so the engine is imported only for a scenario file."""
    if file_path.name.endswith((".scenarios.yaml", ".scenarios.yml")):
        return ScenarioCollector.from_parent(parent, path=file_path)
    return None


class ScenarioCollector(pytest.File):
    """A file of scenarios. One that cannot be read is an error of collection."""

    def collect(self) -> Iterator[pytest.Item]:
        from lobster_nb.exporter.check import Check
        from lobster_nb.scenarios.replay import cases_in

        try:
            cases = cases_in(self.path)
        except LobsterError as error:
            raise self.CollectError(str(error)) from None
        check = Check(cases[0].source.path or self.path)  # shared, so the file is explored once
        for case in cases:
            yield ScenarioItem.from_parent(
                self, name=case.scenario.name, case=case, check=check, cases=cases
            )


class WorkflowWarning(UserWarning):
    """What `lobster-nb test --strict` fails on. `-W error::UserWarning` does the same here."""


class ScenarioItem(pytest.Item):
    """One scenario. What lint or exploring finds wrong with its workflow fails it too."""

    def __init__(
        self, *, case: PlacedScenario, check: Check, cases: list[PlacedScenario], **rest: Any
    ) -> None:
        super().__init__(**rest)
        self.case = case
        self.check = check
        self.cases = cases

    def runtest(self) -> None:
        check, is_first = self.check, not self.check.replays
        if is_first:
            check.replay(self.path, self.cases)
            check.explore_stored(self.cases)
            check.lint_replayed()
        verdict = next(
            each.verdict for each in check.replays if each.case.scenario is self.case.scenario
        )
        if verdict.result == "failed" or check.problems:
            pytest.fail("\n".join([verdict.detail, *check.problems]).strip(), pytrace=False)
        if is_first:
            unreached = [f"No path reached `{name}`." for name in check.unreached or ()]
            for text in (*check.warnings, *unreached):
                warnings.warn_explicit(text, WorkflowWarning, str(check.path), 1)

    def reportinfo(self) -> tuple[Path, None, str]:
        """The heading of a failure, which names the workflow and the scenario."""
        return self.path, None, f"{self.case.source.label}: {self.name}"
