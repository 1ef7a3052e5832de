"""One execution of a program: from its start, through its gates, to its end."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from lobster_nb.checks.data.watch import DataWatch
from lobster_nb.checks.finding import Finding, finding_at
from lobster_nb.engine import context, gates
from lobster_nb.engine.context import Context, Effects
from lobster_nb.engine.cost import Meter
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.engine.pipeline import run_inline
from lobster_nb.engine.ports import Caller, Entry
from lobster_nb.engine.workflow import WorkflowRunner
from lobster_nb.errors import LobsterError, within_limits
from lobster_nb.language import js
from lobster_nb.language.program import Program, stage_id
from lobster_nb.language.references import Result
from lobster_nb.language.source import Source
from lobster_nb.language.step_tree import StepPath
from lobster_nb.phrases import INTERRUPTED, first_few
from lobster_nb.runs.children import ChildKey, Children, short_form_warning, tree_of
from lobster_nb.runs.inputs import (
    Inputs,
    changed_inputs,
    inherited_variables,
    inputs_at,
    inputs_of,
    is_gone,
    scripts_named_in,
)
from lobster_nb.runs.options import RunOptions, end_of
from lobster_nb.tools.calls import Exchange
from lobster_nb.tools.history import Decision, History, SecretWatch, StepRecord
from lobster_nb.tools.responder import OpenTools
from lobster_nb.tools.secrets import Redactor
from lobster_nb.tools.secrets.private_settings import private_settings

# What an execution starts from, when it does not start from nothing.


class Question(NamedTuple):
    """An input gate of the earlier run."""

    pause: Pause
    response: js.Value  # UNDEFINED if it got none
    calls_before: int  # how many calls its own step had made by then

    def was_answered_with(self, response: js.Value) -> bool:
        """The order of keys does not count, and true is not 1."""
        if self.response is js.UNDEFINED:
            return False
        return js.stringify_sorted(self.response) == js.stringify_sorted(response)


@dataclass(frozen=True)
class ReusedStep:
    """One top step or inline stage of the earlier run."""

    results: Mapping[str, Result]  # its own and its branches', or none if it must be finished anew
    calls: Sequence[Exchange]
    questions: Sequence[Question]


@dataclass(frozen=True)
class Reused:
    """The steps that need not run again, in order.

    Each was built from the responses before it, and whether those stay the same is known only as
    the gates are answered again. So a run gives up the rest at the first response that differs.
    """

    steps: Mapping[str, ReusedStep] = field(default_factory=dict)
    args: Mapping[str, js.Value] = field(default_factory=dict)  # those that the steps ran with

    @property
    def results(self) -> dict[str, Result]:
        return {id: each for step in self.steps.values() for id, each in step.results.items()}

    @property
    def pauses(self) -> list[Pause]:
        return [each.pause for step in self.steps.values() for each in step.questions]

    def question_at(self, name: str, pause: Pause) -> Question | None:
        """The earlier form of this pause of the step `name`."""
        questions = self.steps[name].questions if name in self.steps else ()
        return next((each for each in questions if each.pause.stage == pause.stage), None)

    def before(self, name: str) -> Reused:
        """Without this step and those after it."""
        names = list(self.steps)
        return replace(self, steps={each: self.steps[each] for each in names[: names.index(name)]})


@dataclass(frozen=True)
class Snapshot:
    """All that an execution is handed besides its program, options and tools."""

    # From a stored gate: where the run waits, and the sub-workflows that were approved with it.
    pause: Pause | None = None
    pinned: Mapping[ChildKey, Source] = field(default_factory=dict)
    # From `--from`: the results that need not be made again, and the calls that made them.
    reused: Reused = field(default_factory=Reused)
    state_found: Mapping[Entry, str | None] = field(default_factory=dict)
    is_partial: bool = False  # some earlier calls are unknown
    warnings: Sequence[str] = ()  # about what is reused, or is not
    secrets: Mapping[str, str] = field(default_factory=dict)  # names by value, from `known_in`
    inputs: Inputs = field(default_factory=dict)  # what its steps depend on, for later runs


_MOST_NAMED = 10


class Execution:
    """Drives the engine, and keeps what it reports.

    It knows nothing of tokens or of the store, so exploration and replay use it bare and leave no
    gate behind. A failure of the workflow ends up in `error`. Only an interruption is raised.
    """

    def __init__(
        self,
        program: Program,
        options: RunOptions,
        open_tools: OpenTools,
        snapshot: Snapshot | None = None,
        *,
        shared_redactor: Redactor | None = None,
        amend: Callable[[StepPath, Result], None] | None = None,
    ) -> None:
        """`amend` may change each step's result in place, before any later step reads it."""
        self.program = program
        self._amend = amend
        self.options = options
        self.source = program.source
        self.title = program.name or _default_title(program.source, options)
        snapshot = snapshot or Snapshot()
        self.reused = snapshot.reused  # less what a changed response has outdated since
        self.inputs: Inputs = snapshot.inputs  # as they were before the first step
        self.history = History(program.text)
        self._settings_read_at = 0, ""
        self._shares_redactor = shared_redactor is not None
        self._secrets = SecretWatch(shared_redactor or self._first_redactor(snapshot), self.history)
        self._data_watch = DataWatch(program, self.history)
        self.tools = open_tools(self.history)
        self.children = Children(options, snapshot.pinned, self.history.warn)
        self.status = "running"
        self.output: list[js.Value] = []
        self.pause: Pause | None = None
        self.error: LobsterError | None = None
        self.variables_at_pause: dict[str, str] = {}  # salted hashes, by name
        self._watchers: list[Callable[[], None]] = []
        if warning := short_form_warning(program):
            self.history.warn(warning, "short-form")
        self._restore(snapshot)

    @property
    def args(self) -> dict[str, js.Value]:
        """The given args over the workflow's defaults."""
        return self.program.with_defaults(self.options.args)

    @property
    def stopped_after(self) -> str | None:
        """The step at which `--to` ended the run, if the run got that far."""
        last = self.options.last
        return last if self.status == "ok" and (last,) in self.history.steps else None

    @property
    def findings(self) -> list[Finding]:
        """What its data shows, and the warnings of its tools. Secrets are not yet hidden."""
        found = self._data_watch.findings
        for text, (rule, path) in list(self.history.warnings.items()):
            step = (
                tree_of(self.program, self.options).node_at(path)
                if path[:1] in self.program.places
                else None
            )
            severity = "error" if step and text in self.history.certain else "warning"
            found.append(finding_at(step, text, rule=rule or "run", severity=severity))
        return found

    @property
    def warnings(self) -> Sequence[str]:
        """For the card and the terminal. A run goes on past a finding that fails its test."""
        texts = [each.text for each in self.findings if not each.is_waived]
        return [self.redactor().text(text) for text in (*texts, *self.hints)]

    @property
    def hints(self) -> list[str]:
        """Those that the run's error does not show already."""
        said = self.error.message if self.error else ""
        hints = list(self.history.hints.items())
        return [f"step `{path[-1]}`: {text}" for text, path in hints if text not in said]

    @property
    def sub_workflows(self) -> Mapping[Path, Source]:
        """The files that `workflow:` steps have loaded so far."""
        return self.children.loaded

    def snapshot(self) -> Snapshot:
        """What another process needs to go on from the open gate."""
        return Snapshot(self.pause, self.children.pinned, is_partial=True)

    def redactor(self) -> Redactor:
        """The run's one redactor, which knows every secret that the run has met so far."""
        redactor, calls = self._secrets.redactor(), self.history.exchanges
        # A real tool may have written a new secret to its settings, as when it logs in.
        progress = len(calls), self.status
        if progress != self._settings_read_at and any(each.origin == "real" for each in calls):
            self._settings_read_at = progress
            redactor.settings = private_settings(self.options.root).current()
        return redactor

    def _first_redactor(self, snapshot: Snapshot) -> Redactor:
        options, redactor = self.options, Redactor()
        code = "\n".join([self.program.text, *scripts_named_in(self.inputs, options.root)])
        redactor.settings = private_settings(options.root).current()
        redactor.note_uses(code)
        redactor.learn_variables({name: value for name, value in options.env.items() if value})
        redactor.learn_variables(self.args)
        redactor.learn_program(self.program)
        redactor.learn_value(dict(self.options.answers))
        for value, name in snapshot.secrets.items():
            redactor.add(value, name)
        return redactor

    def position_of(self, pause: Pause) -> int:
        """Which of the program's steps or stages the gate is."""
        return pause.step if self.program.workflow else pause.stage or 0

    def step_of(self, pause: Pause) -> str:
        """The id of the step or stage that the gate is."""
        return pause.gate if self.program.workflow else stage_id(self.position_of(pause))

    def note_variables(self) -> None:
        """Remember the inherited variables that the workflow reads, by hash and never by value."""
        texts = [self.program.text, *(child.text for child in self.children.pinned.values())]
        env = self.options.environment()
        self.variables_at_pause = {
            name: _salted(os.urandom(16).hex(), env.get(name))
            for name in inherited_variables("\n".join(texts), self.program, self.args)
        }

    def changed_variables(self) -> list[str]:
        """Those that were set, unset or given another value while the run waited at its gate."""
        env = self.options.environment()
        return [
            name
            for name, noted in self.variables_at_pause.items()
            if _salted(noted.partition(":")[0], env.get(name)) != noted
        ]

    def outdated_results(self) -> Iterator[str]:
        """A test serves real and pinned results again, so their scripts must be as they were."""
        exchanges = self.history.exchanges
        steps = {"/".join(each.path) for each in exchanges if each.origin in ("real", "pinned")}
        now = (
            inputs_of(self.program, replace(self.options, machine=None))
            if steps and self.inputs
            else {}
        )
        for step in sorted(steps):
            changed = changed_inputs(inputs_at(self.inputs, step), inputs_at(now, step))
            if gone := [name for name in changed if is_gone(name, self.options.root)]:
                yield (
                    f"Step `{step}` has a real result, but {gone[0]} has been removed since, so "
                    "OpenClaw will not find it. Put it back, or change the step to do without it."
                )
            elif changed:
                yield (
                    f"Step `{step}` has a real result, but {changed[0]} has changed since it was "
                    "made. Run the cell again."
                )

    def start(self) -> None:
        """Run to the first gate or to the end."""
        self._advance(None)

    def answer(self, answer: Answer, options: RunOptions | None = None) -> None:
        """Go on with an answer that `gates.check_answer` has accepted.

        Limits belong to each request, so whoever answers may bring other options.
        """
        assert self.pause
        pause, self.pause = self.pause, None
        self.options = options or self.options
        self.history.decisions.append(Decision(pause, answer, len(self.history.exchanges)))
        self._secrets.known.learn_variables(self.options.environment())
        self._secrets.unread.append({pause.gate: answer.response})
        if answer.kind == "respond":
            self._stop_reuse_if_changed(pause, answer.response)
        if answer.goes_on:
            self._advance((pause, answer))
        else:
            self.status = self._record_of(pause).status = "cancelled"

    def fail(self, error: LobsterError) -> None:
        """End the run with this error, and end every process that it started."""
        if self.pause:
            self._record_of(self.pause).status = "error"
        failed = [path for path, step in self.history.steps.items() if step.error is error]
        hints = self.history.hints_at(max(failed, key=len)) if failed else []
        if self.tools.responder and self.history.sandboxed:
            # Imported here, since a plain real run needs nothing of mocks.
            from lobster_nb.runs.incidents import incident_of

            hints = [*hints, *incident_of(self.tools.responder).other_failures(self.history)]
        # It is saved with the notebook.
        error.message = self.redactor().text("\n".join([error.message, *hints]))
        error.args = (error.message,)
        self.status, self.error, self.pause = "error", error, None
        for step in self.history.steps.values():
            if step.status == "running":
                step.end("error")
        self.tools.end_processes()

    def warn(self, text: str) -> None:
        self.history.warn(text)

    @contextmanager
    def watched_by(self, watcher: Callable[[], None]) -> Iterator[None]:
        """Call `watcher` after each change inside this block, from any branch's thread."""
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    def _advance(self, resumed: tuple[Pause, Answer] | None) -> None:
        self.status = "running"
        try:
            with within_limits():
                self._stop_with(self._run_engine(resumed))
        except LobsterError as error:
            self.fail(error)
        except BaseException:
            self.fail(LobsterError(INTERRUPTED))
            raise
        if self._shares_redactor:
            self.redactor()  # whoever else holds it cannot ask this run to catch up

    def _run_engine(self, resumed: tuple[Pause, Answer] | None) -> list[js.Value] | Pause:
        options, reused = self.options, self.reused.results
        env = options.environment()
        context = Context(
            tools=self.tools,
            root=options.root,
            observe=self._observe,
            load_child=self.children.load,
            caller=Caller((), env, {}, options.folder, options.limits.start_clock()),
            meter=Meter(env, self.warn),
            effects=Effects(),
        )
        end = end_of(self.program, options)
        if self.program.workflow is None:
            return run_inline(self.program, context, resumed, reused, options.write, end)
        runner = WorkflowRunner(
            self.program, options.args, context, reused, self.reused.pauses, end
        )
        return runner.resume(*resumed) if resumed else runner.run()

    def _stop_with(self, outcome: list[js.Value] | Pause) -> None:
        request = None
        if isinstance(outcome, Pause):
            request = js.plain(outcome.request)  # as in Lobster, a gate's data goes through JSON
            self._wait_at(replace(outcome, request=request))
            self.children.pin(self.program, self.options.args, outcome.results, outcome.step)
        else:
            self.status, self.output = "ok", outcome
            if self.stopped_after:
                left = self.program.step_ids[end_of(self.program, self.options) :]
                names = first_few([f"`{name}`" for name in left], _MOST_NAMED)
                self.warn(f"`--to` stopped the run after `{self.stopped_after}`. Not run: {names}.")
        size = self.options.limits.check_size(gates.envelope(self.status, self.output, request))
        ended = [
            path
            for path, step in self.history.steps.items()
            if len(path) == 1 and step.status != "skipped"
        ]
        if ended:
            returned = context.Returned(size, is_gate=request is not None)
            self._observe(ended[-1], context.Evidence(returned, (), {}))

    def _wait_at(self, pause: Pause) -> None:
        self.pause = pause
        self.status = "needs_approval" if pause.is_approval else "needs_input"
        self._record_of(pause).end(self.status)
        name = self.step_of(pause)
        question = self.reused.question_at(name, pause)
        if question:
            self._take_over_calls(name, question.calls_before)

    def _record_of(self, pause: Pause) -> StepRecord:
        return self.history.steps.setdefault((self.step_of(pause),), StepRecord())

    def _stop_reuse_if_changed(self, pause: Pause, response: js.Value) -> None:
        name = self.step_of(pause)
        if name not in self.reused.steps:
            return
        question = self.reused.question_at(name, pause)
        if question and question.was_answered_with(response):
            return
        self.reused = self.reused.before(name)
        if question and question.response is not js.UNDEFINED:
            self.warn(
                f"The answer at `{name}` changed, so `--from` reuses nothing after it. "
                "The earlier results were built from the old answer."
            )

    def _take_over_calls(self, name: str, count: int | None = None) -> None:
        """Add a reused step's calls to the history: all, or the first `count`. None comes twice."""
        taken = len(self.history.under((name,)))
        self.history.exchanges.extend(self.reused.steps[name].calls[taken:count])

    def _observe(self, path: StepPath, event: context.Event) -> None:
        if self._amend and isinstance(event, context.Finished):
            self._amend(path, event.result)
        self._secrets.note(event)
        self._data_watch.note(path, event, self.redactor)
        if isinstance(event, context.Evidence):
            return
        if isinstance(event, context.Warned):
            self.warn(event.text)
        else:
            self.history.note(path, event)
        if isinstance(event, context.Finished) and event.reused and len(path) == 1:
            self._take_over_calls(path[0])
        for watcher in self._watchers:
            watcher()

    def _restore(self, snapshot: Snapshot) -> None:
        history, pause = self.history, snapshot.pause
        history.state_found.update(snapshot.state_found)
        history.is_partial = snapshot.is_partial
        for warning in snapshot.warnings:
            self.warn(warning)
        if pause is None:
            return
        self._secrets.unread.append([pause.results, pause.request.get("items"), pause.subject])
        # A pause holds only results, which is enough to say how each earlier step ended.
        for path in self.program.places:
            result = pause.results.get(path[-1])
            if result is not None:
                status = next((key for key in ("skipped", "error") if key in result), "ok")
                history.steps[path] = StepRecord(status, result=result)
        if self.program.stages:
            for name in self.program.step_ids[: self.position_of(pause)]:
                history.steps[name,] = StepRecord("ok")
        self._wait_at(pause)


class NotStarted:
    """Stands where the execution would be, when the source did not load or an option is wrong."""

    status = "error"
    pause = None
    warnings: Sequence[str] = ()

    def __init__(self, source: Source, options: RunOptions, error: LobsterError) -> None:
        self.source = source
        self.options = options
        self.error = error
        self.title = _default_title(source, options)
        self.history = History()
        error.message = self.redactor().text(error.message)
        error.args = (error.message,)

    def redactor(self) -> Redactor:
        redactor = Redactor()
        redactor.learn_text(self.source.text)
        return redactor


def _default_title(source: Source, options: RunOptions) -> str:
    """What to call a workflow that has no `name:`."""
    if options.name:
        return options.name
    if source.path:
        return source.path.stem
    return "pipeline" if source.is_pipeline else "workflow"


def _salted(salt: str, value: str | None) -> str:
    return f"{salt}:{hashlib.sha256(f'{salt}{value!a}'.encode()).hexdigest()}"
