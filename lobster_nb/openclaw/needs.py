"""What a workflow needs on OpenClaw, worked out from its text. Nothing here looks at the machine."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from lobster_nb import defaults
from lobster_nb.engine.stages.gateway import INVOKE_STAGES, TOKEN_VARIABLES, URL_VARIABLES
from lobster_nb.engine.stages.llm import PROVIDER_URLS
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.references import REFERENCE
from lobster_nb.language.shell.programs import inline_script_index, read_text
from lobster_nb.language.shell.script import read_script
from lobster_nb.language.shell.scripts_run import scripts_run_by
from lobster_nb.language.step_tree import StepNode, flattened
from lobster_nb.language.workflow import Loop, Retry, Step
from lobster_nb.openclaw.scripts import is_program, is_worked_out, is_written_by
from lobster_nb.phrases import counted
from lobster_nb.tools.calls import STAGE_COMMANDS, command_of, invoked_by
from lobster_nb.versions import oldest_lobster, openclaw_with

# How long a workflow may wait between two gates, going by its text.
#
# OpenClaw limits each request as a whole. Timeouts, retry delays, loop pauses and model calls take no
# time when mocked, so a passing run says nothing of them. They are added up here at their worst.


_LLM_TASK_MS = 30_000  # the tool's own limit, unless its `timeoutMs` sets another
_LONGEST_TIMER_MS = 2**31 - 1
_CAUSES_SHOWN = 3

ItemCounts = Mapping[tuple[str, ...], int]  # of each loop, by its path


class Wait(NamedTuple):
    """A time, and the settings that it comes from."""

    ms: float = 0
    causes: tuple[str, ...] = ()

    def timeout_ms(self, limit: float) -> float:
        """`limit` if that is enough. Otherwise this wait, plus the usual limit for the real work."""
        if self.ms < limit:
            return limit
        needed = min(self.ms + defaults.TIMEOUT_MS, _LONGEST_TIMER_MS)
        return min(math.ceil(needed / 1000) * 1000, _LONGEST_TIMER_MS)

    def warning(self, request: str, limit: float) -> str | None:
        if self.ms < limit:
            return None
        causes = list(dict.fromkeys(self.causes))
        if len(causes) > _CAUSES_SHOWN:
            causes[_CAUSES_SHOWN:] = [f"{len(causes) - _CAUSES_SHOWN} more"]
        return (
            f"The {request} request can take {self.ms / 1000:,.10g} s ({'; '.join(causes)}), and "
            f'OpenClaw ends it after {limit / 1000:,.10g} s. It needs `"timeoutMs": '
            f"{self.timeout_ms(limit)}`."
        )


def asks_a_model(stage: Stage) -> bool:
    if stage.name == "email.triage":
        return bool(stage.option("llm"))
    return stage.name in ("llm.invoke", "llm_task.invoke")


def asks_for_input(part: StepNode) -> bool:
    is_input_step = isinstance(part.action, Step) and bool(part.action.input)
    return is_input_step or any(stage.name == "ask" for stage in part.stages)


def longest_waits(steps: Sequence[StepNode], counts: ItemCounts) -> dict[str, Wait]:
    """The worst for the `run` request, and for any `resume` request if there is a gate."""
    waits = {"run": _until_a_gate(steps, counts)}
    gates = [part for part in steps if part.is_gate or asks_for_input(part)]
    resumed = [_until_a_gate(steps[part.index + 1 :], counts) for part in gates]
    if resumed:
        waits["resume"] = max(resumed)
    return waits


def _until_a_gate(steps: Sequence[StepNode], counts: ItemCounts) -> Wait:
    """A gate's own command runs before its question. A gate with a condition may be skipped."""
    waits = []
    for part in steps:
        waits.append(_wait_of(part, counts))
        step = part.action
        if isinstance(step, Step) and (step.is_gate or step.input) and step.runs_when is None:
            break
    return _total(waits)


def _total(waits: Sequence[Wait]) -> Wait:
    causes = [cause for wait in waits for cause in wait.causes]
    return Wait(sum(wait.ms for wait in waits), tuple(causes))


def _wait_of(part: StepNode, counts: ItemCounts) -> Wait:
    step, attempt = part.action, _one_attempt(part, counts)
    if not isinstance(step, Step) or step.retry.max == 1:
        return attempt
    if part.stages and part.stages[0].name in (*INVOKE_STAGES, "openclaw.agent"):
        return attempt  # such a call is never retried
    cause = f"{counted(step.retry.max, 'attempt')} at `{part.name}`"
    return Wait(attempt.ms * step.retry.max + _delays_ms(step.retry), (*attempt.causes, cause))


def _delays_ms(retry: Retry) -> float:
    """All the delays between attempts. After 100 of them they have stopped growing."""
    delays = []
    for earlier in range(min(retry.max - 1, 100)):
        delay = retry.delay_ms
        if retry.backoff == "exponential":
            delay = min(delay * 2**earlier, retry.max_delay_ms)
        if retry.jitter:
            delay = min(delay * 1.1, retry.max_delay_ms)
        delays.append(delay)
    return sum(delays) + delays[-1] * (retry.max - 1 - len(delays))


def _one_attempt(part: StepNode, counts: ItemCounts) -> Wait:
    step = part.action
    inner = [_wait_of(child, counts) for child in part.children]
    inner += [_stage_wait(stage, part.name) for stage in part.stages]
    if not isinstance(step, Step):
        return _total(inner)
    timeouts = [step.timeout_ms]
    if step.parallel:
        timeouts.append(step.parallel.timeout_ms)
    if any(timeouts):
        return Wait(min(filter(None, timeouts)), (f"the `timeout_ms` of `{part.name}`",))
    if step.parallel:
        return max(inner)
    if step.loop:
        # With no run to go by, take the fewest items that make the loop pause.
        count = counts.get(part.path, step.loop.batch_size + 1)
        return _loop_wait(step.loop, part.name, _total(inner), count)
    return _total(inner)


def _loop_wait(loop: Loop, name: str, body: Wait, count: int) -> Wait:
    pauses_ms = max(count - 1, 0) // loop.batch_size * loop.pause_ms
    if not (pauses_ms or body.ms * count):
        return Wait()
    cause = f"{counted(count, 'item')} in `{name}`"
    if pauses_ms:
        cause = f"the `pause_ms` of `{name}`, with {counted(count, 'item')}"
    return Wait(body.ms * count + pauses_ms, (*body.causes, cause))


def _stage_wait(stage: Stage, name: str) -> Wait:
    if stage.name == "openclaw.agent":
        seconds = js.to_text(stage.option("timeout"))
        if seconds.isdecimal():
            return Wait(float(seconds) * 1000, (f"the agent's `--timeout` in `{name}`",))
    if asks_a_model(stage):
        return Wait(_LLM_TASK_MS, (f"the model call in `{name}`",))
    if stage.name in INVOKE_STAGES and stage.option("tool") == "llm-task":
        args = js.parse_or_undefined(js.to_text(stage.option("args-json")))
        own = js.field(args, "timeoutMs")
        if not isinstance(own, int | float) or own <= 0:
            own = _LLM_TASK_MS
        return Wait(own, (f"the `llm-task` call in `{name}`",))
    return Wait()


# What shell text takes from the machine: programs, scripts and variables.


# Lobster, the shell or any login sets these.
_ALWAYS_SET = re.compile(
    r"LOBSTER_ARG_\w*|LOBSTER_ARGS_JSON|BASH\w*|HOME|PATH|PWD|OLDPWD|USER|LOGNAME|SHELL|IFS|PPID"
    r"|OPTARG|OPTIND|RANDOM|LINENO|SECONDS|REPLY|PIPESTATUS|UID|EUID|HOSTNAME|OSTYPE|_"
)


def variables_read(text: str, step_names: Collection[str]) -> Iterator[str]:
    """The variables that the text reads with no default, and does not set."""
    script = read_script(text)
    for variable in script.variables:
        name = variable.name
        reference = REFERENCE.match(text, variable.start - 1)
        if reference and reference[1] in step_names:
            continue
        is_braced = text[variable.start - 1] == "{"
        if is_braced and re.match(r":?[-=+]", text[variable.end :]):
            continue
        # An assignment that may not run still shows that the name is the script's own.
        is_set = any(span.start <= variable.start for span in script.assignments.get(name, ()))
        if not (is_set or _ALWAYS_SET.fullmatch(name)):
            yield name


class Executable(NamedTuple):
    """A program that is looked for on a PATH: a login shell's, or the gateway's own."""

    name: str
    path: Literal["login", "gateway"]


class NeededScript(NamedTuple):
    """A file that a step starts, or gives to an interpreter."""

    path: str
    cwd: str  # the step's `cwd:`, if it has one
    run_by: str  # its interpreter, or empty if it is started by itself

    @property
    def shown(self) -> str:
        return os.path.normpath(os.path.join(self.cwd, self.path))


class Tool(NamedTuple):
    """A gateway tool, and the agent that the call's session key names."""

    name: str
    agent: str | None


@dataclass
class Needs:
    """Each mapping leads to the first step that has the need."""

    programs: dict[Executable, str] = field(default_factory=dict)
    scripts: dict[NeededScript, str] = field(default_factory=dict)
    folders: dict[str, str] = field(default_factory=dict)  # each `cwd:`
    variables: dict[str, str] = field(default_factory=dict)
    tools: dict[Tool, str] = field(default_factory=dict)
    gateway_variables: dict[str, str] = field(default_factory=dict)
    sub_workflows: dict[str, str] = field(default_factory=dict)  # as the steps name them
    unread: list[str] = field(default_factory=list)  # why sub-workflows did not load
    unknown: list[str] = field(default_factory=list)  # what only a run can tell
    names_a_model: bool = False  # in a call of `llm-task`
    oldest_lobster: str = ""
    why_that_lobster: str = ""

    @property
    def plugins(self) -> list[str]:
        if any(tool.name == "llm-task" for tool in self.tools):
            return ["lobster", "llm-task"]
        return ["lobster"]

    @property
    def openclaw(self) -> str:
        text = f"{openclaw_with(self.oldest_lobster)} or later, for Lobster {self.oldest_lobster}"
        if self.why_that_lobster:
            text += f" ({self.why_that_lobster.rstrip('.')})"
        return text

    def checklist(self, limits: Sequence[str] = ()) -> list[str]:
        """One line for each kind of need that the workflow has."""
        kinds: dict[str, Iterable[str]] = {
            "Plugins, enabled and allowed": self.plugins,
            "Settings": ["plugins.entries.llm-task.llm.allowModelOverride"]
            if self.names_a_model
            else [],
            "Gateway tools": [tool.name for tool in self.tools],
            "Programs": sorted(each.name for each in self.programs),
            "Scripts": sorted(each.shown for each in self.scripts),
            "Folders, from the gateway's own": self.folders,
            "Sub-workflows": self.sub_workflows,
            "Variables, in the gateway's environment": [*self.gateway_variables, *self.variables],
            "Limits, in the request": limits,
            "OpenClaw": [self.openclaw],
        }
        lines = []
        for kind, names in kinds.items():
            if listed := ", ".join(dict.fromkeys(names)):
                lines.append(f"{kind}: {listed}")
        return lines + [f"Not known: {text}" for text in dict.fromkeys(self.unread + self.unknown)]


def needs_of(top_steps: Sequence[StepNode]) -> Needs:
    """Every step counts, whether or not a run would reach it."""
    needs, parts = Needs(), list(flattened(top_steps))
    earlier_text = ""
    for part in parts:
        reader = _PartReader(needs, part, earlier_text)
        reader.read()
        earlier_text += f"{part.shell}\n{part.action.pipeline}\n"
    programs = {part.program.text: part.program for part in parts}
    needs.oldest_lobster, needs.why_that_lobster = oldest_lobster(list(programs.values()))
    return needs


def _agent_of(stage: Stage | None) -> str | None:
    key = js.to_text(stage and stage.option("session-key", "sessionKey"))
    if named := re.match(r"agent:([\w-]+):", key):
        return named[1]
    return None


class _PartReader:
    """Adds the needs of one step to those of the workflow."""

    def __init__(self, needs: Needs, part: StepNode, earlier_text: str) -> None:
        self._needs = needs
        self._part = part
        self._own_text = f"{part.shell}\n{part.action.pipeline}"
        self._earlier_text = earlier_text
        self._text_so_far = earlier_text + self._own_text

    def read(self) -> None:
        part = self._part
        if part.unread:
            self._needs.unread.append(f"The sub-workflow of `{part.name}`: {part.unread}")
        elif reference := getattr(part.action, "workflow", ""):
            self._needs.sub_workflows.setdefault(reference, part.name)
        if part.cwd:
            self._add_folder(part.cwd)
        self._read_shell(part.shell, "login")
        for stage in part.stages:
            self._read_stage(stage)

    def _read_stage(self, stage: Stage) -> None:
        if stage.name == "exec":
            self._read_shell(command_of(stage), "login" if stage.shell_word else "gateway")
        elif stage.name in INVOKE_STAGES:
            self._add_tool(js.to_text(stage.option("tool")), stage)
        elif stage.name in STAGE_COMMANDS:
            command, variable = STAGE_COMMANDS[stage.name]
            name = command.split()[0]
            self._add_program(js.to_text(self._part.env.get(variable, name)), "gateway")
        elif asks_a_model(stage):
            provider = stage.option("provider") or self._part.env.get("LOBSTER_LLM_PROVIDER")
            if provider in ("pi", "http"):
                self._add_variable(PROVIDER_URLS[provider][0])
            else:
                self._add_tool("llm-task", stage)

    def _read_shell(self, text: str, path: Literal["login", "gateway"]) -> None:
        self._read_variables(text)
        moves = False  # after a `cd`, the text no longer says where a relative path starts
        for start in read_text(text).starts:
            argv = start.written
            name = argv[0]
            moves |= name in ("cd", "pushd")
            if is_program(start):
                self._add_program(name, path)
            for script in scripts_run_by(argv):
                self._add_script(script.path, script.run_by, moves=moves)
            if stage := invoked_by(argv):
                self._add_tool(js.to_text(stage.option("tool")), None)
            if index := inline_script_index(argv):
                self._read_variables(argv[index], is_inner=True)

    def _read_variables(self, text: str, *, is_inner: bool = False) -> None:
        for name in variables_read(text, self._step_names()):
            # The text around `sh -c` may set it, as `env NAME=value sh -c` does.
            if not (is_inner and re.search(rf"\b{name}=", self._own_text)):
                self._add_variable(name)

    def _step_names(self) -> set[str]:
        """All that may stand between `$` and a dot."""
        workflow = self._part.program.workflow
        assert workflow
        names = {path[-1] for path in self._part.program.places}
        for step in workflow.steps:
            if step.loop:
                names |= {step.loop.item_var, step.loop.index_var}
        return names

    def _add_folder(self, cwd: str) -> None:
        name = re.escape(os.path.basename(os.path.normpath(cwd)))
        if is_worked_out(cwd):
            self._add_unknown(f"where `{cwd}` is")
        elif re.search(rf"\b(mkdir|clone|worktree)\b.*[\s/\"']{name}(?![\w-])", self._earlier_text):
            self._add_unknown(f"whether an earlier step has made `{cwd}` in the gateway's folder")
        else:
            self._needs.folders.setdefault(cwd, self._part.name)

    def _add_variable(self, name: str) -> None:
        if name not in self._part.env:
            self._needs.variables.setdefault(name, self._part.name)

    def _add_program(self, name: str, path: Literal["login", "gateway"]) -> None:
        if "/" in name:
            self._add_script(name, "", moves=False)
        elif is_worked_out(name):
            self._add_unknown(f"which program `{name}` is")
        elif "PATH" in self._part.env or re.search(r"\bPATH=", self._own_text):
            self._add_unknown(f"where `{name}` is, on a PATH of its own")
        else:
            self._needs.programs.setdefault(Executable(name, path), self._part.name)

    def _add_script(self, path: str, run_by: str, *, moves: bool) -> None:
        cwd = self._part.cwd
        if is_written_by(self._text_so_far, path):
            return
        if path.startswith(("/", "~")):
            cwd, moves = "", False
        if moves or is_worked_out(cwd + path):
            self._add_unknown(f"where `{path}` is")
        else:
            self._needs.scripts.setdefault(NeededScript(path, cwd, run_by), self._part.name)

    def _add_tool(self, name: str, stage: Stage | None) -> None:
        if is_worked_out(name):
            self._add_unknown(f"which tool `{name}` is")
        else:
            self._needs.tools.setdefault(Tool(name, _agent_of(stage)), self._part.name)
        if name == "llm-task" and re.search(
            r'--model\b|[{,] *\\?"model\\?" *: *\\?"', self._own_text
        ):
            self._needs.names_a_model = True
        for flag, variables in (("url", URL_VARIABLES), ("token", TOKEN_VARIABLES)):
            is_given = stage and stage.option(flag)
            if not is_given and self._part.env.keys().isdisjoint(variables):
                self._needs.gateway_variables.setdefault(variables[0], self._part.name)

    def _add_unknown(self, what: str) -> None:
        self._needs.unknown.append(f"Only a run of `{self._part.name}` can tell {what}.")
