"""Running a cell, or a file, with the cell's options."""

from __future__ import annotations

import os
import re
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from lobster_nb import commands, files, phrases
from lobster_nb.checks.finding import Finding
from lobster_nb.checks.lint import lint_source
from lobster_nb.commands.cell_options import (
    CELL,
    cell_parser,
    is_variable_name,
    named_values,
    tied_to_file,
)
from lobster_nb.commands.parser import split
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import LobsterError, Place, RequestError, located
from lobster_nb.explorer.report import Report
from lobster_nb.exporter.edited_cells import check_current, note_failed_start
from lobster_nb.files import source_of
from lobster_nb.language import js
from lobster_nb.language.source import Source, normalize
from lobster_nb.notebook.card import render
from lobster_nb.notebook.workspace import Workspace
from lobster_nb.openclaw import requests
from lobster_nb.phrases import counted
from lobster_nb.runs import launch
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.options import Limits, RunOptions
from lobster_nb.runs.run import Driver, Run
from lobster_nb.tools.box import pool
from lobster_nb.tools.mocked.mocks import mock

if TYPE_CHECKING:
    from lobster_nb.exporter.export import Export
    from lobster_nb.testing.answer_table import AnswerTable


# Where an error in the options is reported.
_MAGIC_LINE = Place("cell", 1)
# `{name}` or `$name`, which other magics fill in from Python.
_PYTHON_NAME = re.compile(r"\{(\w+)[^{}]*\}|\$(\w+)")
# What followed `%%lobster` in each run's cell, so that a repaired copy of the cell can keep it.
LINES: WeakKeyDictionary[Run, str] = WeakKeyDictionary()


def run_cell(workspace: Workspace, line: str, body: str) -> None:
    """The whole of `%%lobster`."""
    try:
        typed = cell_parser().read(split(line))
        options = run_options(workspace, typed, {})
    except LobsterError as error:
        note_failed_start(line, workspace.find_run)
        raise located(error, _MAGIC_LINE) from None
    body, first_line = _as_typed(workspace.raw_cell, line, body)
    request = _request_in(body)
    if typed.file:
        source = Source.of_text(body, "cell", first_line)
        run = launch.prepare(tied_to_file(source, typed, options.root), options)
    elif request is None:
        run = launch.prepare(source_of(body, "cell", first_line), options)
    elif request.action == "run":
        run = requests.prepare_request(request, options)
    else:
        run, token, answer = requests.prepare_resume(request)
        resume_run(workspace, run, token, answer, typed, request.limits(options.limits))
        return
    error_before_start = Driver.of(run).state.error
    if error_before_start:
        note_failed_start(line, workspace.find_run)
        located(error_before_start, _MAGIC_LINE)  # an error with no place is in the options
    LINES[run] = line.strip()
    start_run(workspace, run, unfilled_names(workspace, typed))


def _as_typed(raw: str, line: str, body: str) -> tuple[str, int]:
    """The body as it is in the notebook, and its first line. IPython strips `>>>` and blanks."""
    cell = CELL.fullmatch(normalize(raw))
    # A magic that is called from Python has a body that is not the running cell's.
    if cell is None or cell[1].strip() != line.strip():
        return body, 2
    first_line = cell.string.count("\n", 0, cell.start(2)) + 1
    return cell[2].removesuffix("\n") + "\n", first_line


def _request_in(body: str) -> requests.AgentRequest | None:
    """The tool request, if the body is one. A workflow may be JSON too, but it has `steps`."""
    if not body.lstrip().startswith("{"):
        return None
    value = js.parse_or_undefined(body)
    if isinstance(value, dict) and "action" in value and "steps" not in value:
        return requests.read_request(value)
    return None


def run_options(workspace: Workspace, typed: Namespace, args: Mapping[str, Any]) -> RunOptions:
    """The typed options, with the Python variables that they name looked up."""
    name = typed.name
    if name and not is_variable_name(name):
        raise RequestError(f"`{name}` cannot be a Python variable. Use letters, digits and `_`.")
    args = {**args, **_args_variable(workspace, typed.args)}
    reuse = None
    if typed.first:
        reuse = workspace.runs_to_reuse(name, typed.real), typed.first
    mocks: Any = None
    if typed.mocks:
        mocks = workspace.variable(typed.mocks, "--mocks")
    return RunOptions(
        name=name,
        # `--arg` wins over `--args`, which wins over the args passed in.
        args={**args, **named_values(typed.arg, "--arg")},
        answers=named_values(typed.answer, "--answer"),
        cwd=typed.cwd,
        limits=Limits(typed.timeout_ms, typed.max_stdout_bytes),
        last=typed.last,
        real=typed.real,
        real_steps=typed.real_step,
        real_http=typed.real_http,
        cell=name or workspace.cell_key,
        keeps_state=typed.keep_state,
        mocks=mocks,
        mocks_name=typed.mocks,
        lacks_mock=workspace.shell.user_ns.get("mock") is not mock,
        record=_located(typed.record),
        replay=_located(typed.replay),
        pin=_pinned(workspace, typed.pin),
        reuse=reuse,
    )


def _pinned(workspace: Workspace, word: str | None) -> Run | Path | None:
    """The latest real run of this name, whatever mocked runs came since, or else a file."""
    if word is None:
        return None
    if workspace.find_run(word):
        return workspace.runs_to_reuse(word, is_real=True)[0]
    path = files.locate(word)
    if not os.path.isfile(path):
        raise RequestError(f"`--pin` takes a run or a recording's file, and `{word}` is neither.")
    return path


def unfilled_names(workspace: Workspace, typed: Namespace) -> list[str]:
    """A warning for each `--arg` that seems to name a Python variable. The text may be meant."""
    variables = workspace.shell.user_ns.keys() - workspace.shell.user_ns_hidden.keys()
    warnings = []
    for word in typed.arg:
        key, _, text = word.partition("=")
        for match in _PYTHON_NAME.finditer(text):
            name = match[1] or match[2]
            if name in variables:
                warnings.append(
                    f"`--arg {key}` got `{match[0]}` as text, since Python names are not filled "
                    f"in. Set `values = {{{js.stringify(key)}: {name}}}`, and write "
                    "`--args values` in its place."
                )
    return warnings


def _args_variable(workspace: Workspace, variable: str | None) -> Mapping[str, Any]:
    """The dict that `--args` names."""
    if not variable:
        return {}
    given = workspace.variable(variable, "--args")
    if not isinstance(given, Mapping):
        raise RequestError(f"`--args` needs a dict, and `{variable}` is a {type(given).__name__}.")
    return given


def _located(text: str | None) -> Path | None:
    return files.locate(text) if text else None


def start_run(workspace: Workspace, run: Run, warnings: Sequence[str] = ()) -> None:
    """Lint the run, start it, and show its card.

    Even a run that did not start is bound to its name, so the name never means an older text.
    """
    state = Driver.of(run).state
    name = state.options.name
    if name:
        workspace.shell.user_ns[name] = run
    if isinstance(state, Execution) and not state.error:
        workspace.replace_run(run)
        for warning in warnings:
            state.warn(warning)
    else:
        if not isinstance(state, Execution):
            _explain_refusal(workspace, state.source)
        for earlier in workspace.waiting_before(run):  # the rerun has wiped its card
            if Driver.of(earlier).state.options.real:
                workspace.new_card(earlier, note="from the cell's last good run").show()
    Driver.of(run).raise_if_failed()
    if name:
        workspace.keep_for_reuse(name, run)
    findings = lint_source(state.source, as_cell=True)
    workspace.new_card(run, findings).watch(lambda: Driver.of(run).start())
    pool.prepare_next()
    Driver.of(run).raise_if_failed()


def _explain_refusal(workspace: Workspace, source: Source) -> None:
    """Show every finding of a text that does not load. Its error names only the first symptom."""
    if not source.text.strip():  # as for a file that could not be read
        return
    findings = lint_source(source, as_cell=True)
    if any(each.rule in ("syntax", "invalid") for each in findings):
        summary = f"Nothing was run. {counted(len(findings), 'finding')}."
        show_findings(workspace, findings, summary, "\n".join([*map(str, findings), summary]))


def show_findings(
    workspace: Workspace, findings: Sequence[Finding], summary: str, text: str
) -> None:
    html = render.findings_html(findings, summary) if workspace.is_rich else None
    render.show(render.redacted(text), html)


def resume_run(
    workspace: Workspace,
    run: Run,
    token: str,
    answer: Answer,
    typed: Namespace,
    limits: Limits | None = None,
) -> None:
    """Answer a gate by its token. Going on with real tools needs `--real` here too."""
    if Driver.of(run).state.options.real and not typed.real and answer.goes_on:
        raise RequestError("This gate goes on with real tools. Add `--real` to answer it.")
    if typed.name:
        workspace.shell.user_ns[typed.name] = run
    workspace.new_card(run).watch(lambda: Driver.of(run).answer(token, answer, limits=limits))
    Driver.of(run).raise_if_failed()


# `%lobster VERB`: the notebook as the shared verbs see it.


# The verbs that judge or run a cell's text, which must therefore be the text on screen.
_NEEDS_CURRENT_TEXT = {"test": "tested", "lint": "checked", "run": "run"}


def run_verb(workspace: Workspace, line: str) -> None:
    """The whole of `%lobster`."""
    verb, *words = split(line) or [""]
    options = commands.verb_parser(verb, in_notebook=True).read(words)
    commands.verb_named(verb).in_notebook(options, _Front(workspace, verb))


class _Front:
    """Implements `commands.front.Notebook`, which says what each method is for."""

    def __init__(self, workspace: Workspace, verb: str) -> None:
        self._workspace = workspace
        self._verb = verb
        self._warnings: list[str] = []  # about the options, for the run that starts next

    @property
    def is_rich(self) -> bool:
        return self._workspace.is_rich

    @property
    def running_cell(self) -> str:
        return self._workspace.raw_cell

    def has_variable(self, name: str) -> bool:
        return name in self._workspace.shell.user_ns

    def find_run(self, name: str) -> Run | None:
        run = self._workspace.find_run(name)
        if run and self._verb in _NEEDS_CURRENT_TEXT:
            check_current(run, _NEEDS_CURRENT_TEXT[self._verb])
        return run

    def require_run(self, name: str) -> Run:
        return self._workspace.require_run(name)

    def paths_among(self, targets: Sequence[str]) -> list[Path]:
        """The targets that are not names of runs, as paths."""
        paths = {name: files.locate(name) for name in targets if not self.find_run(name)}
        for name, path in paths.items():
            if name.isidentifier() and not os.path.exists(path):
                self.require_run(name)  # more likely a mistyped run than a missing folder
        return list(paths.values())

    def run_options(self, options: Namespace, args: Mapping[str, js.Value]) -> RunOptions:
        self._warnings = unfilled_names(self._workspace, options)
        return run_options(self._workspace, options, args)

    def start(self, run: Run) -> None:
        start_run(self._workspace, run, self._warnings)

    def resume(self, run: Run, token: str, answer: Answer, options: Namespace) -> None:
        resume_run(self._workspace, run, token, answer, options)

    def show_run(self, run: Run, note: str = "") -> None:
        self._workspace.new_card(run, note=note).show()

    def show_findings(self, findings: Sequence[Finding], summary: str, text: str) -> None:
        show_findings(self._workspace, findings, summary, text)

    def show_text(self, text: str) -> None:
        render.show(render.redacted(text), None)

    def show_report(self, report: Report) -> None:
        self._workspace.show_report(report)

    def show_answers(self, table: AnswerTable) -> None:
        self._workspace.keep_answers(table)

    def show_graph(self, mermaid: str, text: str) -> None:
        render.show_mermaid(mermaid, text)

    def show_export(self, export: Export) -> None:
        from lobster_nb.notebook.card.export_card import show_export

        show_export(export, self._workspace.new_line())

    def show_aside(self, text: str) -> None:
        self._workspace.new_line().keep(text)

    @contextmanager
    def showing_progress(self) -> Iterator[None]:
        with self._workspace.new_line() as line, phrases.shown_by(line.progress):
            yield

    def cell_line(self, run: Run) -> str | None:
        return LINES.get(run)

    def write_cell(self, text: str, *, replace: bool = False) -> None:
        shell = self._workspace.shell
        payloads = shell.payload_manager
        if any(each["source"] == "set_next_input" for each in payloads.read_payload()):
            # IPython's own call would put this cell in place of the one before it.
            payload = {"source": "set_next_input", "text": text, "replace": False}
            payloads.write_payload(payload | {"after": self._workspace.cell_id}, single=False)
        else:
            shell.set_next_input(text, replace=replace)
