"""Collects each stored path and scenario of a `*.scenarios.yaml` or `.yml` file as a test."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from lobster_nb.errors import LobsterError

if TYPE_CHECKING:
    from lobster_nb.testing.result import Result


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """Every pytest run loads this plugin, so the engine is imported only for a scenario file."""
    if file_path.name.endswith((".scenarios.yaml", ".scenarios.yml")):
        return ScenarioCollector.from_parent(parent, path=file_path)
    return None


class ScenarioCollector(pytest.File):
    """A scenario file. One that cannot be read is an error of collection.

    Each item plays only its own path. If all are selected, the first also searches for other paths
    and lints, as `lobster-nb test` does. That plays every path, so the others then need not run.
    """

    def collect(self) -> Iterator[pytest.Item]:
        from lobster_nb import files
        from lobster_nb.testing.paths import names_in
        from lobster_nb.testing.stored import read_tests

        try:
            self.tests = read_tests(self.path)
            self.workflow = self.path.parent / self.tests.workflow
            files.require_file(self.workflow)
            # With no snapshot there are no paths, and one item fails to say so.
            self.names = names_in(self.tests) or ["snapshot"]
        except LobsterError as error:
            raise self.CollectError(str(error)) from None
        self.whole: Result | None = None
        for name in self.names:
            yield ScenarioItem.from_parent(self, name=name)

    def check(self, name: str | None) -> Result:
        from lobster_nb.testing.file_tests import check_file
        from lobster_nb.testing.options import CheckOptions

        return check_file(self.workflow, [self.tests], CheckOptions(scenario=name))


class WorkflowWarning(UserWarning):
    """What `lobster-nb test --strict` fails on. `-W error::UserWarning` does the same here."""


class ScenarioItem(pytest.Item):
    parent: ScenarioCollector

    def runtest(self) -> None:
        from lobster_nb.testing.failures import by_cause, way_out

        file = self.parent
        own = [each for each in self.session.items if each.parent is file]
        is_whole = own[:1] == [self] and len(own) == len(file.names)
        if is_whole:
            file.whole = file.check(None)
        result = file.whole or file.check(self.name)
        # A path that an earlier case covers has no item, so the first one answers for it.
        failed = [
            each
            for each in result.failures
            if each.name == self.name or (is_whole and each.name not in file.names)
        ]
        if failed or result.problems:
            lines = list(result.problems)
            for first, *_ in by_cause(failed):
                name = "" if first.name == self.name else f"{first.name}: "
                lines += [name + first.verdict.detail, way_out(first, result)]
            pytest.fail("\n".join(filter(None, lines)), pytrace=False)
        if is_whole:
            unreached = [f"No path reached `{name}`." for name in result.unreached]
            for text in (*result.warnings, *unreached):
                warnings.warn_explicit(text, WorkflowWarning, str(result.path), 1)

    def reportinfo(self) -> tuple[Path, None, str]:
        """The heading of a failure, which names the workflow and the path."""
        from lobster_nb import files

        return self.path, None, f"{files.shown(self.parent.workflow)}: {self.name}"
