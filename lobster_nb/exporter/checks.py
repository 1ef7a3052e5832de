"""The checks that can stop an export. None of them writes to the user's folders."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from lobster_nb import files, progress
from lobster_nb.errors import LobsterError
from lobster_nb.exporter import header
from lobster_nb.language import js
from lobster_nb.language.source import Source
from lobster_nb.linter import lint_source
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.rules.gates import named_children
from lobster_nb.openclaw.installed_lobster import find_lobster
from lobster_nb.phrases import counted
from lobster_nb.runs.children import read_child
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.changed_files import by_portable_name, stable_expectations
from lobster_nb.scenarios.format import Scenario
from lobster_nb.scenarios.on_lobster import replay_on_lobster
from lobster_nb.scenarios.replay import Case, judge, play, prepared
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.secrets import Redactor


def refuse_if_any(reasons: list[str]) -> None:
    """Stop the export if there are reasons, and list each once."""
    if reasons:
        listed = "\n".join("- " + reason.replace("\n", "\n  ") for reason in dict.fromkeys(reasons))
        raise LobsterError(
            f"Nothing was exported.\n{listed}\nPut that right, or pass `--untested`."
        )


def check_secrets(body: str) -> None:
    """Refuse a text that holds the value of one of this machine's secrets."""
    for value, name in Redactor().names.items():
        # A password such as "postgres" is also an ordinary word.
        if value in body and not (value.isalpha() and len(value) < 12):
            raise LobsterError(
                f"Nothing was exported: the text holds the value of {name}. Read `${name}` instead."
            )


def check_replaceable(path: Path) -> None:
    """Refuse to replace a file unless it is an export that nobody has edited."""
    if os.path.exists(path) and not header.split_header(files.read_text(path)).is_ours:
        raise LobsterError(
            f"Nothing was exported: {files.shown(path)} was written or edited by someone else. "
            "See their changes with `%lobster load`, or replace the file with `--overwrite`."
        )


def lint_errors(execution: Execution, exported: Source) -> Iterator[str]:
    """The lint errors of the workflow and of every sub-workflow, however deep.

    Sub-workflows are those that the text names, reached or not, and those that the run loaded.
    """
    program = execution.program
    # Each source comes with whether to lint it as a cell. Sub-workflows are read as files.
    sources = [(program.source, True)]
    waiting = [path for _, path in named_children(LintedText(exported))]
    waiting += execution.sub_workflows
    seen = set()
    while waiting:
        if (path := waiting.pop()) in seen:
            continue
        seen.add(path)
        if path.is_file():
            sources.append((read_child(path), False))
            waiting += [each for _, each in named_children(LintedText(sources[-1][0]))]
        else:
            yield f"The sub-workflow {files.shown(path)} is missing. Its path starts beside the export."
    for source, as_cell in sources:
        for finding in lint_source(source, as_cell=as_cell):
            if finding.severity == "error":
                yield f"{finding.path}, line {finding.line}: {finding.message} [{finding.rule}]"


def replayed_case(source: Source, draft: Block, explored: Execution) -> Case:
    """What was explored is the cell. A replay of the draft shows that the file does the same.

    It is also a second run of the path, which tells what stays the same in the changed files.
    That is added to the draft.
    """
    root = explored.options.root
    case = Case(source, Scenario.model_validate(js.plain(draft)), root)
    try:
        with prepared(case) as (execution, replay):
            observed = play(execution, case.scenario)
        if case.scenario.sandbox:
            first = by_portable_name(explored.history.files, root)
            draft["expect"].update(
                stable_expectations(first, observed.files, root, explored.redactor())
            )
            case = case._replace(scenario=Scenario.model_validate(js.plain(draft)))
        difference = judge(case.scenario, replay, observed).detail
    except LobsterError as error:
        difference = str(error)
    if difference:
        refuse_if_any([f'The file differs on "{case.scenario.name}": {difference}'])
    return case


def check_on_lobster(cases: list[Case]) -> str:
    """Replay the cases on real Lobster, and say how many were verified.

    Only a difference stops the export. Lobster need not be installed.
    """
    try:
        lobster = find_lobster()
    except LobsterError as error:
        return f"Could not verify it on Lobster. {error}"
    skipped = []
    for index, verdict in enumerate(replay_on_lobster(cases, lobster)):
        progress.report(f"On real Lobster: scenario {index + 1} of {len(cases)}")
        if verdict.result == "failed":
            name = cases[index].scenario.name
            refuse_if_any([f'Lobster {lobster.version} differs on "{name}": {verdict.detail}'])
        if verdict.result == "not verified":
            skipped.append(verdict.detail.partition("\n")[0].rstrip("."))
    if skipped:
        return (
            f"Could not verify {len(skipped)} of {len(cases)} scenarios on Lobster: {skipped[0]}."
        )
    return f"{counted(len(cases), 'scenario')} verified on Lobster {lobster.version}."
