"""The versions of OpenClaw and Lobster: what differs, and what a workflow would meet.

OpenClaw's plugin embeds a Lobster of its own, and `RELEASES` is the one table of which. The engine
does what the Lobster of the current OpenClaw is known to do. `DIFFERENCES` lists what an older one
does otherwise. Lint, the list of a workflow's needs and the manual all read these, and the tests
run each difference on the versions on both sides of it.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple
from urllib.parse import quote

from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language.outline import Outline, StepOutline, shell_texts, stages_of
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.program import Program
from lobster_nb.language.yaml.document import read_document


class Release(NamedTuple):
    """An OpenClaw with the Lobster that it has at least, or a later Lobster by itself."""

    openclaw: str
    lobster: str
    remark: str
    was_run: str = ""  # what our tests run of it. All else was only read.


RELEASES = (
    FIRST := Release("2026.7.1", "2026.6.11", "The oldest supported", "Lobster"),
    Release("2026.9.6", "2026.6.11", "May have up to 2026.9.13", "The gateway, both Lobsters"),
    ANSWERS_INPUT := Release("2026.10.10", "2026.9.16", "Answers input gates", "Lobster"),
    CURRENT := Release("2026.11.11", "2026.9.16", "Current. May have a later one.", "Lobster"),
    SORTS_MISSING_LAST := Release("", "2026.10.1", "`sort --desc` puts missing keys last"),
    Release("", "2026.11.2", "Refuses `--args-json` that is no object"),
)
OLDEST = FIRST.lobster
STABLE = CURRENT.lobster  # the one to judge by, unless the user names another
NEWEST = "2026.9.16"  # the one that the engine follows
INSTALL = "Install Node 22 or later, then `npm install -g @clawdbot/lobster`."

_VERSION = re.compile(r"(\d{4})\.(\d{1,2})\.(\d{1,3})(?:-[\w.]+)?", re.ASCII)


class Difference(NamedTuple):
    """One thing that Lobster does otherwise before some version."""

    name: str
    fixed_in: str
    what: str  # what the older versions do, as a clause
    way_round: str
    find: Callable[[Outline], Iterable[int]]  # the offset of each place that would meet it
    inline_only: bool = False  # a workflow file does not meet it
    only_after_failure: bool = False  # the workflow still works, but a failure does more harm


class OldestLobster(NamedTuple):
    """The oldest version on which a workflow works, and what goes wrong before it."""

    version: str
    reason: str  # a clause, or empty if the workflow works on every version that is tested


def version_key(version: str) -> tuple[int, ...]:
    """The version as numbers that sort. A suffix such as `-beta.1` is passed over."""
    match = _VERSION.fullmatch(version)
    if match is None:
        raise RequestError(
            f"`{version}` is not a version of Lobster. "
            f"Write it as `lobster --version` prints it, such as {STABLE}."
        )
    return tuple(map(int, match.groups()))


def openclaw_with(lobster: str) -> str:
    """The oldest OpenClaw that is known to have this Lobster, or a later one."""
    needed = version_key(lobster)
    return next(each.openclaw for each in RELEASES if version_key(each.lobster) >= needed)


def differences_met(
    outline: Outline, version: str, *, is_inline: bool
) -> Iterator[tuple[Difference, int]]:
    """Each difference that the text would meet on this version, with its offset."""
    for difference in DIFFERENCES:
        if version_key(version) >= version_key(difference.fixed_in):
            continue
        if is_inline or not difference.inline_only:
            for offset in difference.find(outline):
                yield difference, offset


def oldest_lobster(programs: Iterable[Program]) -> OldestLobster:
    """The oldest Lobster on which all of these work: give a workflow and its sub-workflows."""
    needs = [OldestLobster(OLDEST, "")]
    for program in programs:
        outline, is_inline = _outline_of(program), program.source.is_pipeline
        for difference, _ in differences_met(outline, OLDEST, is_inline=is_inline):
            if not difference.only_after_failure:
                needs.append(OldestLobster(difference.fixed_in, f"before that, {difference.what}"))
        if list(input_gates(outline)):
            reason = "before that, the `lobster` tool cannot answer an input gate"
            needs.append(OldestLobster(ANSWERS_INPUT.lobster, reason))
    return max(needs, key=lambda need: version_key(need.version))


def input_gates(outline: Outline) -> Iterator[int]:
    """The offset of each `input:` step and `ask` stage."""
    for step in outline.steps:
        if isinstance(step.get("input"), dict):
            yield step.node.keys["input"].start
    yield from (offset for *_, offset in _stages(outline, "ask"))


def _outline_of(program: Program) -> Outline:
    """The program's portable text. An inline pipeline is read as a workflow of one step."""
    if program.source.is_pipeline:
        text = json.dumps({"steps": [{"pipeline": program.text}]}, ensure_ascii=False)
        return Outline(read_document(text, is_json=True))
    return Outline(read_document(program.text, is_json=program.source.is_json))


def _stages(outline: Outline, *names: str) -> Iterator[tuple[StepOutline, Stage, int]]:
    """Each use of one of these stages, with its step and its offset."""
    for step in outline.steps:
        for stage in stages_of(step):
            if step.pipeline and stage.name in names:
                yield step, stage, step.pipeline.offset_of(stage.start)


def _models_through_gateway(outline: Outline) -> Iterator[int]:
    for step, stage, offset in _stages(outline, "llm.invoke", "llm_task.invoke", "email.triage"):
        if stage.name == "email.triage" and not stage.option("llm"):
            continue
        if not _names_an_adapter(outline, step, stage):
            yield offset


def _names_an_adapter(outline: Outline, step: StepOutline, stage: Stage) -> bool:
    """Whether the text sends the question elsewhere. If it does not say, the gateway gets it."""
    env = outline.env_of(step)
    provider = stage.option("provider")
    if provider is None and "LOBSTER_LLM_PROVIDER" in env:
        provider = env["LOBSTER_LLM_PROVIDER"].value
    if provider is not None:
        return str(provider).lower() != "openclaw"
    return stage.name != "llm_task.invoke" and "LOBSTER_PI_LLM_ADAPTER_URL" in env


def _json_before_program(outline: Outline) -> Iterator[int]:
    for _, stage, offset in _stages(outline, "exec"):
        flag = stage.flags.get("json")
        if flag is None or flag.word.value != "--json":
            continue
        following = [word for word in stage.words if word.start > flag.word.start]
        if following and following[0] in stage.positional:
            yield offset


def _retried_tools(outline: Outline) -> Iterator[int]:
    for step in outline.steps:
        attempts = step.node.entries("retry").get("max")
        if attempts is None or attempts.value == 1 or step.loop_variables:
            continue
        if any(map(_calls_a_tool, [step, *step.children()])):
            yield step.node.keys["retry"].start


def _calls_a_tool(step: StepOutline) -> bool:
    return "tool" in step.node.fields or any(each.name in INVOKE_STAGES for each in stages_of(step))


def _loop_policies(outline: Outline) -> Iterator[int]:
    for step in outline.steps:
        if not step.loop_variables:
            continue
        if step.get("on_error") not in (None, "stop"):
            yield step.node.keys["on_error"].start
        if step.get("retry") is not None:
            yield step.node.keys["retry"].start


def _gates_before_work(outline: Outline) -> Iterator[int]:
    for index, step in enumerate(outline.steps):
        if step.is_gate and any(later.does_work for later in outline.steps[index + 1 :]):
            yield step.node.keys["approval"].start


def _cost_limit_over_gate(outline: Outline) -> Iterator[int]:
    if "cost_limit" in outline.root.fields and any(_gates_before_work(outline)):
        yield outline.root.keys["cost_limit"].start


def _timed_shells(outline: Outline) -> Iterator[int]:
    for step in outline.steps:
        if step.get("timeout_ms") is not None and any(shell_texts(step)):
            yield step.node.keys["timeout_ms"].start


DIFFERENCES = (
    Difference(
        "model-through-gateway",
        "2026.9.16",
        "`llm.invoke`, `llm_task.invoke` and `email.triage --llm` fail through the gateway",
        "Ask the model in a `tool: llm-task` step.",
        _models_through_gateway,
    ),
    Difference(
        "inline-renderer",
        "2026.9.16",
        "`json` and `table` leave an inline pipeline with no output",
        "Remove the stage: the output is JSON already.",
        lambda outline: (offset for *_, offset in _stages(outline, "json", "table")),
        inline_only=True,
    ),
    Difference(
        "agent-stage",
        "2026.9.11",
        "there is no `openclaw.agent` stage",
        "Use `openclaw agent --json` in a `run:` step.",
        lambda outline: (offset for *_, offset in _stages(outline, "openclaw.agent")),
    ),
    Difference(
        "exec-json",
        "2026.9.11",
        "`exec --json PROGRAM` takes the program for the value of `--json`",
        "Write `exec --json --shell 'PROGRAM'`.",
        _json_before_program,
    ),
    Difference(
        "loop-policy",
        "2026.9.11",
        "a `for_each` step ignores its `on_error` and `retry`",
        "Deal with the failure in the loop's command, as with `if` or `until`.",
        _loop_policies,
    ),
    Difference(
        "cost-over-gate",
        "2026.9.11",
        "`cost_limit` counts from zero again after a gate",
        "Set a limit that is safe to spend on each side of the gate.",
        _cost_limit_over_gate,
    ),
    Difference(
        "retried-tool",
        "2026.9.11",
        "`retry` sends a failed tool call again, although the tool may have acted",
        "Remove `retry`, unless the call is safe to repeat.",
        _retried_tools,
        only_after_failure=True,
    ),
    Difference(
        "approved-twice",
        "2026.9.11",
        "a gate can be approved again after a later step fails, which repeats the steps between",
        "Make the steps after the gate safe to repeat.",
        _gates_before_work,
        only_after_failure=True,
    ),
    Difference(
        "timeout-children",
        "2026.9.11",
        "`timeout_ms` stops the shell, but leaves the programs that it started running",
        "Give the program a time limit of its own, such as `curl --max-time`.",
        _timed_shells,
        only_after_failure=True,
    ),
)


class Lobster(NamedTuple):
    """Real Lobster: its version, and the full paths of its Node and its script.

    The paths are empty if the `lobster` command turned out to start no Node on this machine.
    """

    version: str
    node: str = ""
    script: str = ""


def find_lobster() -> Lobster:
    """The `lobster` on PATH. Raises if there is none, or if it does not start."""
    found = shutil.which("lobster")
    if found is None:
        raise LobsterError(f"Real Lobster is not installed. {INSTALL}")
    command = os.path.realpath(found)
    return _ask_lobster(command, os.stat(command).st_ctime_ns, shutil.which("node"))


# The command may be a wrapper from pnpm or a version manager, which hides where Node and Lobster
# are. So Node is given this to run first, and says so itself.
_SAY_PATHS = "console.error('paths:' + JSON.stringify([process.execPath, process.argv[1]]))"


@cache
def _ask_lobster(command: str, changed_ns: int, node: str | None) -> Lobster:
    """Starting it is slow, so the answer is kept until the command or the Node on PATH changes."""
    options = f"--import=data:text/javascript,{quote(_SAY_PATHS)}"
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            [command, "--version"],
            env={**os.environ, "NODE_OPTIONS": options},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=30,
            check=True,
        )
        version = done.stdout.strip()
        if re.fullmatch(r"\d+\.\d+[\w.+-]*", version):
            said = re.findall(r'^paths:(\[".*"\])$', done.stderr, re.MULTILINE)
            return Lobster(version, *map(os.path.realpath, json.loads(said[-1]) if said else []))
    raise LobsterError(f"`lobster` is installed, but does not start. {INSTALL}")
