"""`run`. At a terminal it takes Lobster's flags, and gives its output and exit codes."""

from __future__ import annotations

import os
import re
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands import cell_options
from lobster_nb.commands.cell_options import load_mocks, prints_kept_aside
from lobster_nb.commands.frontend import Notebook, print_json
from lobster_nb.commands.parser import Parser, is_dry_run
from lobster_nb.engine import gates
from lobster_nb.engine.gates import PREVIEW_LENGTH, Answer, Pause
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js, schema
from lobster_nb.language.pipeline import Stage, parse_pipeline
from lobster_nb.language.source import WORKFLOW_SUFFIXES, Source
from lobster_nb.phrases import printable
from lobster_nb.runs import launch
from lobster_nb.runs.options import Limits, RunOptions, approval
from lobster_nb.runs.pending import tokens
from lobster_nb.runs.run import Driver, Run

# Asking a gate's question at a terminal.


def ask_at_terminal(pause: Pause) -> Answer:
    """As in Lobster, anything but a yes at an approval fails the run."""
    if pause.is_approval:
        if _typed(pause, " [y/N] ").lower() not in ("y", "yes"):
            raise LobsterError("Not approved.")
        return approval(True)
    return Answer("respond", _response_in(_typed(pause, "\n> "), pause.request["responseSchema"]))


def _typed(pause: Pause, cue: str) -> str:
    request = pause.request
    shown = request.get("preview") or js.render(request.get("items") or request.get("subject"))
    parts = js.cut(js.to_text(shown), PREVIEW_LENGTH), js.to_string(request["prompt"])
    lines = "\n".join(filter(None, parts)).split("\n")
    print("\n".join(map(printable, lines)), end=cue, flush=True)
    return sys.stdin.readline().strip()


def _response_in(text: str, wanted: js.Value) -> js.Value:
    """The first reading of the line that fits the schema: JSON, text, or the default `ask` form."""
    readings = [text, {"decision": text}]
    value = js.parse_or_undefined(text)
    if value is not js.UNDEFINED:
        readings.insert(0, value)
    for reading in readings:
        if not schema.violations(wanted, reading):
            return reading
    return readings[0]  # the gate will say what is wrong with it


def add_options(parser: Parser, in_notebook: bool) -> None:
    add = parser.add_argument
    cell_options.add_workflow(parser, "a workflow file or a pipeline", in_notebook)
    add("--dry-run", action="store_true", help="print the plan, and run nothing")
    if in_notebook:
        add("--name", help="the variable that gets the Run")
        cell_options.add_run_options(parser)
    else:
        add("--mode", default="human", help="`tool` prints one JSON envelope")
        add("--record", metavar="FILE", help="save the tool calls")
        add("--replay", metavar="FILE", help="serve recorded calls in place of the tools")
        add("--mocks", metavar="FILE.py", help="use the mocks that this file sets up")
        add("--to", metavar="STEP", dest="last", help="stop after this step")
        add("--trace", action="store_true", help="show on stderr what each step did")
        add(
            "--format",
            choices=["text", "json"],
            default="text",
            help="json: the envelope, with any trace",
        )
        cell_options.add_pin(parser)
        cell_options.add_real_step(parser)
        cell_options.add_real_http(parser)
        cell_options.add_answer(parser)
        cell_options.add_limits(parser, are_on=False)
        cell_options.add_cwd(parser)


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    earlier = notebook.find_run(" ".join(options.words))
    if earlier:
        target: Source | Path = Driver.of(earlier).state.source
        options.name = options.name or options.words[0]
    else:
        target = _target_of(options, files.locate)
    inherited = None
    if earlier and _keeps_mocks(options, Driver.of(earlier).state.options):
        inherited = Driver.of(earlier).state.options
        options.mocks = inherited.mocks_name  # the variable may hold newer mocks by now
    wanted = notebook.run_options(options, cell_options.args_of(options))
    if inherited and not inherited.mocks_name:
        wanted = replace(wanted, mocks=inherited.mocks)
    run = launch.prepare(target, wanted)
    if options.dry_run:
        print(*_plan(run), sep="\n")
    else:
        notebook.start(run)


def _keeps_mocks(typed: Namespace, earlier: RunOptions) -> bool:
    """Whether `run NAME` takes that run's mocks. `--real` after a mocked run asks for none."""
    if typed.mocks or typed.replay:
        return False
    return earlier.real or not typed.real


def in_terminal(options: Namespace) -> int:
    is_tool_mode = options.mode == "tool" or options.format == "json"
    printed: list[str] = []

    def write(text: str) -> None:
        printed.append(text)
        print(js.well_formed(text), end="")

    target = _target_of(options, Path)
    wanted = _terminal_options(options, target)
    if not is_tool_mode:
        wanted = replace(wanted, write=write)
        if sys.stdin and sys.stdin.isatty():
            wanted = replace(wanted, ask_now=ask_at_terminal)
    with _without_pydantic_plugins():
        run = launch.prepare(target, wanted)
    Driver.of(run).print_new_warnings()
    if options.dry_run:
        print("[DRY RUN] Nothing is run. The plan:", *_plan(run), sep="\n  ", file=sys.stderr)
        if is_tool_mode:
            print_json(gates.envelope("ok"))
        return 0
    try:
        with prints_kept_aside(is_tool_mode):
            Driver.of(run).start()
    finally:  # an interrupted run also says where its calls were recorded
        Driver.of(run).print_new_warnings()
    traced = {}
    if options.trace:
        from lobster_nb.commands import trace

        if options.format == "json":
            traced["trace"] = trace.as_json(Driver.of(run).execution)
        else:
            print(*trace.as_lines(Driver.of(run).execution), sep="\n", file=sys.stderr)
    if options.format == "json" and Driver.of(run).state.error:
        print_json(Driver.of(run).envelope() | traced)
        return 1
    finish_in_terminal(run)
    if is_tool_mode:
        print_json(_envelope_to_print(run) | traced)
    elif not printed or Driver.of(run).state.pause:
        _print_for_a_person(run)
    return 0


def finish_in_terminal(run: Run) -> None:
    """Get ready for this process to exit, and raise the run's error if it has one."""
    Driver.of(run).print_new_warnings()
    Driver.of(run).execution.tools.release_processes()  # as with Lobster, a step may leave a daemon
    Driver.of(run).raise_if_failed()


def _envelope_to_print(run: Run) -> dict[str, js.Value]:
    """At a gate that cannot be resumed, stderr and the token both say how to pass it."""
    envelope, pause, token = (
        Driver.of(run).envelope(),
        Driver.of(run).state.pause,
        Driver.of(run).token,
    )
    if pause is None or token is None or tokens.is_stored(token):
        return envelope
    answer, key = f"{pause.gate}=JSON", "requiresInput"
    if pause.is_approval:
        answer, key = f"{pause.gate}=approve", "requiresApproval"
    print(tokens.how_to_pass(answer), file=sys.stderr)
    envelope[key]["resumeToken"] = tokens.dead_end(token, answer)
    envelope[key].pop("approvalId", None)  # no other process could find the gate by it
    return envelope


def _target_of(options: Namespace, locate: Callable[[str], Path]) -> Source | Path:
    text = options.file or " ".join(options.words).strip()
    path = locate(text) if options.file else files.named_by(text, locate)
    if not (path and os.path.exists(path)):
        _refuse_a_near_miss(text, locate)
    if path is None and not options.dry_run:
        _refuse_an_ignored_dry_run(text)
    return path or Source(text, "pipeline", is_pipeline=True)


def _refuse_a_near_miss(name: str, locate: Callable[[str], Path]) -> None:
    """A workflow's bare name would be run as a program, which might well exist."""
    if not re.fullmatch(r"\w[\w./-]*", name) or name in BUILT_IN:
        return
    in_workflows = [f"workflows/{name}{suffix}" for suffix in ("", *WORKFLOW_SUFFIXES)]
    for path in (f"{name}.lobster", *in_workflows):
        if path.lower().endswith(WORKFLOW_SUFFIXES) and os.path.isfile(locate(path)):
            advice = f" For the program, write `exec {name}`." if shutil.which(name) else ""
            raise RequestError(
                f"There is no workflow file `{name}`. Did you mean `{path}`?{advice}"
            )


def _refuse_an_ignored_dry_run(pipeline: str) -> None:
    """A stage drops a flag that it does not know, and runs."""
    stages: Sequence[Stage] = ()
    with suppress(LobsterError):  # the run reports it
        stages = parse_pipeline(pipeline)
    for stage in stages:
        spec = BUILT_IN.get(stage.name)
        if spec is None or any(flag.name == "dry-run" for flag in spec.flags):
            continue
        if any(is_dry_run(f"--{name}") for name in stage.flags):
            raise RequestError(
                f"`{stage.name}` would drop `--dry-run` and really run. For the plan, put it after "
                "the pipeline's quotes. To give it to a program, use `exec --shell '…'`."
            )


def _terminal_options(options: Namespace, target: Source | Path) -> RunOptions:
    args = {}
    if isinstance(target, Path):  # Lobster ignores the args of a pipeline
        args = cell_options.args_of(options)
    is_partly_real = options.real_step or options.real_http
    is_real = options.mocks is None and not (options.replay or options.pin or is_partly_real)
    if options.answer and is_real:
        raise RequestError(
            "`--answer` needs `--mocks` or `--replay`, so nothing was run. With real tools, "
            "leave it out and answer with `lobster-nb resume` once you have seen the gate."
        )
    mocks = load_mocks(options.mocks) if options.mocks is not None else None
    return RunOptions(
        args=args,
        answers=cell_options.named_values(options.answer, "--answer"),
        real=is_real,
        real_steps=options.real_step,
        real_http=options.real_http,
        pin=_path_or_none(options.pin),
        last=options.last,
        mocks=mocks,
        has_real_flag=False,
        root=Path.cwd(),
        cwd=options.cwd,
        limits=Limits(options.timeout_ms, options.max_stdout_bytes),
        record=_path_or_none(options.record),
        replay=_path_or_none(options.replay),
        exits_at_a_gate=True,
    )


def _path_or_none(text: str | None) -> Path | None:
    return Path(text) if text else None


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


def _plan(run: Run) -> list[str]:
    from lobster_nb.engine.dry_run import plan

    execution = Driver.of(run).execution
    return plan(execution.program, execution.options.args)


def _print_for_a_person(run: Run) -> None:
    """What Lobster prints outside tool mode."""
    execution, envelope = Driver.of(run).execution, _envelope_to_print(run)
    if execution.pause and execution.program.stages:
        print_json([envelope["requiresApproval"] or envelope["requiresInput"]])
    elif execution.pause:
        keys = "status", "output", "requiresApproval", "requiresInput"
        print_json({key: envelope[key] for key in keys})
    elif execution.output or execution.program.stages:
        print_json(execution.output)
