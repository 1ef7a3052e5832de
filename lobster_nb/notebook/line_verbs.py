"""`%lobster VERB`: the shared verbs, for runs as well as paths, with a notebook's displays."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from lobster_nb import files, graph
from lobster_nb.commands import checking, parsing, running
from lobster_nb.engine.dry_run import plan
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.explorer.search import explore_driver
from lobster_nb.exporter.export import export_driver, verify_driver
from lobster_nb.exporter.header import split_header
from lobster_nb.language.program import load_program
from lobster_nb.linter import fix, lint_source
from lobster_nb.notebook import cells
from lobster_nb.notebook.card import render
from lobster_nb.notebook.workspace import Workspace
from lobster_nb.phrases import counted
from lobster_nb.runs import launch
from lobster_nb.runs.pending.store import GateStore
from lobster_nb.runs.run import raise_if_failed, run_of
from lobster_nb.tools.secrets import Redactor


def run_verb(workspace: Workspace, line: str) -> None:
    verb, *words = parsing.split(line) or [""]
    options = parsing.verb_parser(verb, in_notebook=True).read(words)
    _VERBS[verb](workspace, options)


def _finish(outcome: checking.Outcome) -> None:
    if not outcome.ok:
        raise LobsterError(outcome.text)
    print(outcome.text)


def _paths(workspace: Workspace, names: list[str]) -> list[Path]:
    """The targets that are no runs."""
    paths = {name: files.locate(name) for name in names if not workspace.find_run(name)}
    for name, path in paths.items():
        if name.isidentifier() and not os.path.exists(path):
            workspace.require_run(name)
    return list(paths.values())


def _run(workspace: Workspace, options: Namespace) -> None:
    earlier = workspace.find_run(" ".join(options.words))
    target = (
        earlier.execution.program.source if earlier else running.target_of(options, files.locate)
    )
    options.name = options.name or (options.words[0] if earlier else None)
    driver = launch.prepare(target, cells.settings_of(workspace, options, running.args_of(options)))
    if not options.dry_run:
        return cells.start(workspace, driver)
    raise_if_failed(run_of(driver))
    print(*plan(driver.execution.program, driver.execution.setup.args), sep="\n")


def _resume(workspace: Workspace, options: Namespace) -> None:
    answer = running.answer_of(options)
    if options.name and not (options.token or options.id):
        driver = workspace.require_run(options.name)
        cells.resume(workspace, driver, driver.token or "", answer, options)
    elif running.dismisses_interrupted_run(options):
        print("The interrupted run is forgotten.")
    else:
        cells.resume(workspace, *launch.find_gate(options.token, options.id), answer, options)


def _pending(workspace: Workspace, options: Namespace) -> None:
    gates = GateStore().pending()
    if not (gates and workspace.is_rich):
        return print(checking.pending().text)
    for gate in gates:
        if gate.record and gate.state == "waiting":
            driver, _ = launch.find_gate(gate.record.token)
            workspace.new_card(driver, note=f"paused {checking.age_of(gate.record.created)}").show()
        else:
            print(checking.describe_pending(gate))


def _lint(workspace: Workspace, options: Namespace) -> None:
    findings, repaired = checking.lint_files(_paths(workspace, options.targets), repair=options.fix)
    for name in options.targets:
        if driver := workspace.find_run(name):
            source = driver.execution.program.source
            findings += lint_source(source, as_cell=source.path is None)
            if options.fix and (text := fix(source)) != source.text:
                workspace.shell.set_next_input(f"%%lobster {name}\n{text.rstrip()}")
                repaired.append(f"`{name}` in a new cell")
    text = checking.lint_outcome(findings, repaired, options.format).text
    is_page = workspace.is_rich and options.format == "text"
    summary = checking.lint_summary(findings, repaired)
    render.show(render.redacted(text), render.findings_html(findings, summary) if is_page else None)


def _test(workspace: Workspace, options: Namespace) -> None:
    if paths := _paths(workspace, options.targets):
        _finish(checking.test_files(paths, on_lobster=bool(options.on)))
    for driver in filter(None, map(workspace.find_run, options.targets)):
        with workspace.new_line() as line:
            report = explore_driver(driver, options.max_paths, line.progress)
            if options.on and report.ok:
                line.keep(verify_driver(driver, options.max_paths, line.progress))
        workspace.show_report(report)
        if not report.ok:
            raise LobsterError(f"{report.summary}. {report.problems[0]}")


def _graph(workspace: Workspace, options: Namespace) -> None:
    if not (name := options.file or " ".join(options.words)):
        raise RequestError("Name a run or a workflow file.")
    args, statuses = running.args_of(options), {}
    if driver := workspace.find_run(name):
        execution = driver.execution
        if not execution.program.places:
            raise_if_failed(run_of(driver))
        program, args = execution.program, {**execution.setup.args, **args}
        statuses = {path[0]: row.status for path, row in execution.rows.items() if len(path) == 1}
    else:
        program = load_program(files.read_workflow(_paths(workspace, [name])[0]), BUILT_IN)
    redactor = driver.execution.redactor() if driver else Redactor()
    drawn = graph.graph_of(program, args, all_flow=True, clean=redactor.text)
    if options.format != "mermaid":
        return print(graph.FORMATS[options.format](drawn))
    render.show_mermaid(graph.as_coloured_mermaid(drawn, statuses), graph.as_ascii(drawn))


def _export(workspace: Workspace, options: Namespace) -> None:
    if options.check:
        return _finish(checking.check_notebooks(list(map(files.locate, options.targets))))
    name, *given = options.targets
    if len(given) > 1:
        raise RequestError(
            "Export takes a run's name and at most one path. Quote a path with spaces."
        )
    driver = workspace.require_run(name)
    driver.name = driver.name or name
    with workspace.new_line() as line:
        done = export_driver(
            driver,
            next(iter(given), None),
            overwrite=options.overwrite,
            untested=options.untested,
            max_paths=options.max_paths,
            progress=line.progress,
        )
    tested = f" with {counted(done.scenario_count, 'scenario')}" if done.scenario_count else ""
    headline = f"Exported {files.shown(done.path)}{tested}."
    text = "\n".join([headline, *done.notes, "OpenClaw runs it with:", done.request])
    html = render.export_html(headline, done.notes, done.request) if workspace.is_rich else None
    render.show(text, html, {"verification": done.verification})
    workspace.new_line().keep(done.verification)


def _doctor(workspace: Workspace, options: Namespace) -> None:
    config = options.config or options.file
    print(checking.doctor(config and files.locate(config), options.agent).text)


def _load(workspace: Workspace, options: Namespace) -> None:
    path = files.locate(options.file)
    body = split_header(files.read_workflow(path).text).body
    name = re.sub(r"\W+", "_", path.stem).strip("_")
    name = name if parsing.is_variable_name(name) else f"flow_{name}"
    workspace.shell.set_next_input(f"%%lobster {name}\n{body.rstrip()}", replace=True)


_VERBS: dict[str, Callable[[Workspace, Namespace], None]] = {
    "run": _run,
    "resume": _resume,
    "pending": _pending,
    "lint": _lint,
    "test": _test,
    "graph": _graph,
    "export": _export,
    "doctor": _doctor,
    "load": _load,
}
