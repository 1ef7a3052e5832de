"""`lobster-nb run` and `resume`, which behave like Lobster's own command."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands import running
from lobster_nb.engine import gates
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js, schema
from lobster_nb.phrases import printable
from lobster_nb.runs import launch
from lobster_nb.runs.driver import Driver, approver


def print_json(value: js.Value) -> None:
    print(js.stringify(value, 2))


def run(options: Namespace) -> None:
    is_tool = options.mode == "tool"
    printed: list[str] = []

    def write(text: str) -> None:
        printed.append(text)
        print(js.well_formed(text), end="")

    target = running.target_of(options, Path)
    settings = launch.Options(
        args=running.args_of(options) if isinstance(target, Path) else None,
        real=not options.replay,
        root=Path.cwd(),
        cwd=options.cwd,
        timeout_ms=options.timeout_ms,
        max_stdout_bytes=options.max_stdout_bytes,
        record=options.record and Path(options.record),
        replay=options.replay and Path(options.replay),
        write=None if is_tool else write,
    )
    with _without_pydantic_plugins():
        driver = launch.prepare(target, settings)
    _report(driver)
    if options.dry_run:
        return _dry_run(driver, is_tool)
    if not is_tool and sys.stdin and sys.stdin.isatty():
        driver.ask_now = _ask
    driver.outlives_the_pause = False
    driver.start()
    _report(driver)
    if is_tool:
        print_json(driver.envelope)
    elif not printed or driver.execution.pause:
        _print_for_a_person(driver)


@contextmanager
def _without_pydantic_plugins() -> Iterator[None]:
    """Searching every installed package for them is a tenth of a short run."""
    name = "PYDANTIC_DISABLE_PLUGINS"
    is_ours = name not in os.environ
    os.environ.setdefault(name, "1")
    try:
        yield
    finally:
        if is_ours:
            del os.environ[name]  # steps must not inherit it


def _report(driver: Driver) -> None:
    execution = driver.execution
    execution.warnings.print_new()
    execution.processes.release()  # as with Lobster, a step may leave a daemon behind
    if execution.error:
        raise execution.error


def _dry_run(driver: Driver, is_tool: bool) -> None:
    from lobster_nb.engine.dry_run import plan

    lines = plan(driver.execution.program, driver.execution.setup.args)
    print("[DRY RUN] Nothing is run. The plan:", *lines, sep="\n  ", file=sys.stderr)
    if is_tool:
        print_json(gates.envelope("ok"))


def _print_for_a_person(driver: Driver) -> None:
    execution, envelope = driver.execution, driver.envelope
    if execution.pause and execution.program.stages:
        print_json([envelope["requiresApproval"] or envelope["requiresInput"]])
    elif execution.pause:
        keys = "status", "output", "requiresApproval", "requiresInput"
        print_json({key: envelope[key] for key in keys})
    elif execution.output or execution.program.stages:
        print_json(execution.output)


def _ask(pause: Pause) -> Answer:
    request = pause.request
    shown = request.get("preview") or js.render(request.get("items") or request.get("subject"))
    parts = js.cut(js.to_text(shown), gates.PREVIEW_LENGTH), js.to_string(request["prompt"])
    question = "\n".join(printable(line) for part in parts if part for line in part.split("\n"))
    print(question, end=" [y/N] " if pause.is_approval else "\n> ", flush=True)
    text = sys.stdin.readline().strip()
    if pause.is_approval:
        if text.lower() not in ("y", "yes"):
            raise LobsterError("Not approved.")
        return Answer("approve", by=approver())
    readings = [
        each
        for each in (js.parse_or_undefined(text), text, {"decision": text})
        if each is not js.UNDEFINED
    ]
    fitting = (each for each in readings if not schema.violations(request["responseSchema"], each))
    return Answer("respond", next(fitting, readings[0]))


def resume(options: Namespace) -> None:
    answer = running.answer_of(options)
    if running.dismisses_interrupted_run(options):
        return print_json(gates.envelope("cancelled"))
    driver, token = launch.find_gate(options.token, options.id)
    limits = {"timeout_ms": options.timeout_ms, "max_stdout_bytes": options.max_stdout_bytes}
    launch.with_limits(driver, limits)
    driver.outlives_the_pause = False
    driver.answer(token, answer)
    _report(driver)
    print_json(driver.envelope)


def graph(options: Namespace) -> None:
    from lobster_nb.engine.stages import BUILT_IN
    from lobster_nb.graph import FORMATS, graph_of
    from lobster_nb.language.program import load_program

    if not (name := options.file or next(iter(options.words), "")):
        raise RequestError("Name a workflow file.")
    args = running.args_of(options)
    try:
        source = files.read_workflow(Path(os.path.normpath(name)))
    except RequestError as error:
        raise LobsterError(error.message) from None  # Lobster's `graph` exits with 1 here
    print(FORMATS[options.format](graph_of(load_program(source, BUILT_IN), args)))
