"""Running a cell, or a file, with the cell's options."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Mapping
from typing import Any

from lobster_nb import files
from lobster_nb.commands import parsing
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import LobsterError, Place, RequestError
from lobster_nb.language import js
from lobster_nb.language.source import normalize
from lobster_nb.linter import lint_source
from lobster_nb.notebook.workspace import Workspace
from lobster_nb.openclaw import requests
from lobster_nb.runs import launch
from lobster_nb.runs.api import source_of
from lobster_nb.runs.driver import Driver
from lobster_nb.runs.run import raise_if_failed, run_of

_MAGIC_LINE = Place("cell", 1)


def run_cell(workspace: Workspace, line: str, body: str) -> None:
    try:
        options = parsing.cell_parser().read(parsing.split(line))
        settings = settings_of(workspace, options)
    except LobsterError as error:
        raise error.located(_MAGIC_LINE) from None
    body, first_line = _as_typed(workspace.raw_cell, line, body)
    request = js.parse_or_undefined(body) if body.lstrip().startswith("{") else None
    if not (isinstance(request, dict) and "action" in request and "steps" not in request):
        driver = launch.prepare(source_of(body, "cell", first_line), settings)
    elif (parsed := requests.read_request(request)).action == "run":
        driver = requests.prepare_request(parsed, settings)
    else:
        return resume(workspace, *requests.prepare_resume(parsed, settings), options)
    if error_before_start := driver.execution.error:
        error_before_start.located(_MAGIC_LINE)
    start(workspace, driver)


def _as_typed(raw: str, line: str, body: str) -> tuple[str, int]:
    """The body as it is in the notebook, and its first line. IPython strips `>>>` and blanks."""
    cell = parsing.CELL.fullmatch(normalize(raw))
    if cell is None or cell[1].strip() != line.strip():
        return body, 2
    first_line = cell.string.count("\n", 0, cell.start(2)) + 1
    return cell[2].removesuffix("\n") + "\n", first_line


def _pairs(words: list[str], option: str) -> dict[str, js.Value]:
    pairs = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not (key and equals):
            raise RequestError(f"`{option}` takes a name, `=` and a value, not `{word}`.")
        value = js.parse_or_undefined(text)
        pairs[key] = text if value is js.UNDEFINED else value
    return pairs


def settings_of(
    workspace: Workspace, options: Namespace, args: Mapping[str, Any] = {}
) -> launch.Options:
    name = options.name
    if name and not parsing.is_variable_name(name):
        raise RequestError(f"`{name}` cannot be a Python variable. Use letters, digits and `_`.")
    given = workspace.variable(options.args, "--args") if options.args else {}
    if not isinstance(given, Mapping):
        raise RequestError(
            f"`--args` needs a dict, and `{options.args}` is a {type(given).__name__}."
        )
    earlier = (workspace.last_started.get(name) or workspace.find_run(name)) if name else None
    if options.first and not earlier:
        raise RequestError("`--from` needs a NAME that has already run. Run the cell without it.")
    mocks: Any = workspace.variable(options.mocks, "--mocks") if options.mocks else None
    return launch.Options(
        name=name,
        args={**args, **given, **_pairs(options.arg, "--arg")},
        mocks=mocks,
        real=options.real,
        answers=_pairs(options.answer, "--answer"),
        cwd=options.cwd,
        timeout_ms=options.timeout_ms,
        max_stdout_bytes=options.max_stdout_bytes,
        record=files.locate(options.record) if options.record else None,
        replay=files.locate(options.replay) if options.replay else None,
        reuse=(earlier, options.first) if earlier and options.first else None,
    )


def start(workspace: Workspace, driver: Driver) -> None:
    workspace.replace_run(driver)
    if driver.name:
        workspace.shell.user_ns[driver.name] = run_of(driver)
    raise_if_failed(run_of(driver))
    if driver.name:
        workspace.last_started[driver.name] = driver
    findings = lint_source(driver.execution.program.source, as_cell=True)
    workspace.new_card(driver, findings).watch(driver.start)
    raise_if_failed(run_of(driver))


def resume(
    workspace: Workspace, driver: Driver, token: str, answer: Answer, options: Namespace
) -> None:
    if driver.execution.setup.real and not options.real and answer.goes_on:
        raise RequestError("This gate goes on with real tools. Add `--real` to answer it.")
    if options.name:
        workspace.shell.user_ns[options.name] = run_of(driver)
    workspace.new_card(driver).watch(lambda: driver.answer(token, answer))
    raise_if_failed(run_of(driver))
