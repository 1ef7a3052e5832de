"""Collects each scenario of a `*.scenarios.yaml` or `*.scenarios.yml` file as a test."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from lobster_nb.errors import LobsterError

if TYPE_CHECKING:
    from lobster_nb.scenarios.replay import Case


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Every pytest run loads this plugin, so the engine is imported only for a scenario file."""
    if file_path.name.endswith((".scenarios.yaml", ".scenarios.yml")):
        return ScenarioCollector.from_parent(parent, path=file_path)
    return None


class ScenarioCollector(pytest.File):
    """A file of scenarios. One that cannot be read is an error of collection."""

    def collect(self) -> Iterator[pytest.Item]:
        from lobster_nb.scenarios.replay import cases_in

        try:
            cases = cases_in(self.path)
        except LobsterError as error:
            raise self.CollectError(str(error)) from None
        for case in cases:
            yield ScenarioItem.from_parent(self, name=case.scenario.name, case=case)


class ScenarioItem(pytest.Item):
    """One scenario, replayed on our own engine."""

    def __init__(self, *, case: Case, **rest: Any) -> None:
        super().__init__(**rest)
        self.case = case

    def runtest(self) -> None:
        from lobster_nb.scenarios.replay import replay_here

        verdict = replay_here(self.case)
        if verdict.result == "not verified":
            pytest.skip(f"not verified: {verdict.detail}")
        if verdict.result == "failed":
            pytest.fail(verdict.detail, pytrace=False)

    def reportinfo(self) -> tuple[Path, None, str]:
        """The heading of a failure, which names the workflow and the scenario."""
        return self.path, None, f"{self.case.source.label}: {self.name}"
