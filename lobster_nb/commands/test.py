"""`test`: replaying the scenarios of files, and exploring the paths of runs."""

from __future__ import annotations

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from lobster_nb.commands import cell_options, targets
from lobster_nb.commands.front import Notebook, Outcome
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.search import explore
from lobster_nb.openclaw.installed_lobster import find_lobster
from lobster_nb.runs.run import Run
from lobster_nb.scenarios.format import find_scenario_files
from lobster_nb.scenarios.on_lobster import replay_on_lobster
from lobster_nb.scenarios.replay import Verdict, cases_in, replay_here

_LABELS = {"failed": "FAILED", "not verified": "not verified"}


def add_options(parser: Parser, in_notebook: bool) -> None:
    targets.add_paths(parser, "exported files or folders", in_notebook)
    parser.add_argument("--on", choices=["lobster"], help="replay on real Lobster")
    if in_notebook:
        cell_options.add_max_paths(parser)


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    paths = notebook.paths_among(options.targets)
    if paths:
        _replay_files(paths, on_lobster=bool(options.on)).to_notebook()
    for run in filter(None, map(notebook.find_run, options.targets)):
        _explore_run(run, options, notebook)


def in_terminal(options: Namespace) -> int:
    paths = list(map(Path, options.targets))
    return _replay_files(paths, on_lobster=bool(options.on)).to_terminal()


def _explore_run(run: Run, options: Namespace, notebook: Notebook) -> None:
    from lobster_nb.exporter.export import verify_on_lobster

    verification = ""
    with notebook.showing_progress():
        report = explore(run, max_paths=options.max_paths)
        if options.on and report.ok:
            verification = verify_on_lobster(run, options.max_paths)
    if verification:
        notebook.show_aside(verification)
    notebook.show_report(report)
    if not report.ok:
        raise LobsterError(f"{report.summary}. {report.problems[0]}")


def _replay_files(paths: Sequence[Path], *, on_lobster: bool) -> Outcome:
    lobster = None
    if on_lobster:
        lobster = find_lobster()
    lines, cases = [], []
    counts: Counter[str] = Counter()
    for path in list(find_scenario_files(paths)):
        try:
            cases += cases_in(path)
        except LobsterError as error:
            lines.append(f"FAILED {error}")
            counts["failed"] += 1
    verdicts: Iterable[Verdict] = map(replay_here, cases)
    if lobster:
        verdicts = replay_on_lobster(cases, lobster)
    for case, verdict in zip(cases, verdicts, strict=True):
        counts[verdict.result] += 1
        if verdict.result != "passed":
            lines.append(f"{_LABELS[verdict.result]} {case.source.label}: {case.scenario.name}")
            lines += [f"    {line}" for line in verdict.detail.splitlines()]
    total = f"{counts['passed']} passed, {counts['failed']} failed"
    if counts["not verified"]:
        total += f", {counts['not verified']} not verified"
    if lobster:
        total += f" on Lobster {lobster.version}"
    return Outcome("\n".join([*lines, total]), not counts["failed"])
