"""One execution of a program: from its start, through its gates, to its end."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from lobster_nb.engine import context, gates
from lobster_nb.engine.context import Context, Effects
from lobster_nb.engine.cost import Meter
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.engine.pipeline import run_inline
from lobster_nb.engine.ports import Caller
from lobster_nb.engine.workflow import WorkflowRunner
from lobster_nb.errors import LobsterError, within_limits
from lobster_nb.language import js
from lobster_nb.language.program import Program, stage_id
from lobster_nb.language.references import Result
from lobster_nb.language.source import Source
from lobster_nb.phrases import INTERRUPTED
from lobster_nb.runs.children import Children, short_form_warning
from lobster_nb.runs.doubts.watch import DataWatch
from lobster_nb.runs.history import History, SecretWatch, StepRecord
from lobster_nb.runs.not_started import default_title
from lobster_nb.runs.options import RunOptions, end_of, stop_notice
from lobster_nb.runs.snapshot import Reused, Snapshot
from lobster_nb.tools.calls import StepPath
from lobster_nb.tools.responder import OpenTools, RunTools
from lobster_nb.tools.secrets import Redactor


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
    ) -> None:
        self._program = program
        self._options = options
        self._snapshot = snapshot or Snapshot()
        self._reused = self._snapshot.reused
        self._history = History(program.text)
        self._shares_redactor = shared_redactor is not None
        self._secrets = SecretWatch(shared_redactor or self._first_redactor(), self._history)
        self._data_watch = DataWatch(program, self._history)
        self._tools = open_tools(self._history)
        self._children = Children(options, self._snapshot.pinned, self._history.warn)
        self._status = "running"
        self._output: list[js.Value] = []
        self._pause: Pause | None = None
        self._error: LobsterError | None = None
        self._watchers: list[Callable[[], None]] = []
        warning = short_form_warning(program)
        if warning:
            self.warn(warning)
        self._restore(self._snapshot)

    # What it was given.

    @property
    def program(self) -> Program:
        return self._program

    @property
    def source(self) -> Source:
        return self._program.source

    @property
    def options(self) -> RunOptions:
        return self._options

    @property
    def tools(self) -> RunTools:
        return self._tools

    @property
    def args(self) -> dict[str, js.Value]:
        """The given args over the workflow's defaults."""
        return self._program.with_defaults(self._options.args)

    @property
    def title(self) -> str:
        return self._program.name or default_title(self.source, self._options)

    # Where it stands.

    @property
    def status(self) -> str:
        return self._status

    @property
    def output(self) -> list[js.Value]:
        return self._output

    @property
    def stopped_after(self) -> str | None:
        """The step at which `--to` ended the run, if the run got that far."""
        last = self._options.last
        if self._status == "ok" and (last,) in self._history.steps:
            return last
        return None

    @property
    def pause(self) -> Pause | None:
        return self._pause

    @property
    def error(self) -> LobsterError | None:
        return self._error

    @property
    def history(self) -> History:
        return self._history

    @property
    def warnings(self) -> Sequence[str]:
        return [self.redactor().text(text) for text in self._history.warnings]

    @property
    def sub_workflows(self) -> Mapping[Path, Source]:
        """The files that `workflow:` steps have loaded so far."""
        return self._children.loaded

    @property
    def reused(self) -> Reused:
        """What `--from` took over, less what a changed response has outdated."""
        return self._reused

    def snapshot(self) -> Snapshot:
        """What another process needs to go on from the open gate."""
        return Snapshot(self._pause, self._children.pinned, is_partial=True)

    def redactor(self) -> Redactor:
        """The run's one redactor, which knows every secret that the run has met so far."""
        return self._secrets.redactor()

    def _first_redactor(self) -> Redactor:
        redactor = Redactor(self._options.environment(), self.args)
        redactor.learn_program(self._program)
        redactor.learn_value(dict(self._options.answers))
        for value, name in self._snapshot.secrets.items():
            redactor.add(value, name)
        return redactor

    def position_of(self, pause: Pause) -> int:
        """Which of the program's steps or stages the gate is."""
        return pause.step if self._program.workflow else pause.stage or 0

    def step_of(self, pause: Pause) -> str:
        """The id of the step or stage that the gate is."""
        return pause.gate if self._program.workflow else stage_id(self.position_of(pause))

    # Moving it on.

    def start(self) -> None:
        """Run to the first gate or to the end."""
        self._advance(None)

    def answer(self, answer: Answer, options: RunOptions | None = None) -> None:
        """Go on with an answer that `gates.check_answer` has accepted.

        Limits belong to each request, so whoever answers may bring other options.
        """
        assert self._pause
        pause, self._pause = self._pause, None
        self._options = options or self._options
        self._history.note_answer(pause, answer)
        self._secrets.note_variables(self._options.environment())
        self._secrets.note_value({pause.gate: answer.response})
        if answer.kind == "respond":
            self._stop_reuse_if_changed(pause, answer.response)
        if answer.goes_on:
            self._advance((pause, answer))
        else:
            self._status = self._record_of(pause).status = "cancelled"

    def fail(self, error: LobsterError) -> None:
        """End the run with this error, and end every process that it started."""
        if self._pause:
            self._record_of(self._pause).status = "error"
        error.message = self.redactor().text(error.message)  # it is saved with the notebook
        error.args = (error.message,)
        self._status, self._error, self._pause = "error", error, None
        self._history.fail_running_steps()
        self._tools.end_processes()

    def warn(self, text: str) -> None:
        self._history.warn(text)

    @contextmanager
    def watched_by(self, watcher: Callable[[], None]) -> Iterator[None]:
        """Call `watcher` after each change inside this block, from any branch's thread."""
        self._watchers.append(watcher)
        try:
            yield
        finally:
            self._watchers.remove(watcher)

    def _advance(self, resumed: tuple[Pause, Answer] | None) -> None:
        self._status = "running"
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
        options, reused = self._options, self._reused.results
        env = options.environment()
        context = Context(
            tools=self._tools,
            root=options.root,
            observe=self._observe,
            load_child=self._children.load,
            caller=Caller((), env, {}, options.folder, options.limits.start_clock()),
            meter=Meter(env, self.warn),
            effects=Effects(),
        )
        end = end_of(self._program, options)
        if self._program.workflow is None:
            return run_inline(self._program, context, resumed, reused, options.write, end)
        runner = WorkflowRunner(
            self._program, options.args, context, reused, self._reused.pauses, end
        )
        if resumed:
            return runner.resume(*resumed)
        return runner.run()

    def _stop_with(self, outcome: list[js.Value] | Pause) -> None:
        request = None
        if isinstance(outcome, Pause):
            request = js.plain(outcome.request)  # as in Lobster, a gate's data goes through JSON
            self._wait_at(replace(outcome, request=request))
            self._children.pin(self._program, self._options.args, outcome.results, outcome.step)
        else:
            self._status, self._output = "ok", outcome
            if self.stopped_after:
                self.warn(stop_notice(self._program, self._options))
        self._options.limits.check_size(gates.envelope(self._status, self._output, request))

    def _wait_at(self, pause: Pause) -> None:
        self._pause = pause
        self._status = "needs_approval" if pause.is_approval else "needs_input"
        self._record_of(pause).end(self._status)
        name = self.step_of(pause)
        question = self._reused.question_at(name, pause)
        if question:
            self._take_over_calls(name, question.calls_before)

    def _record_of(self, pause: Pause) -> StepRecord:
        return self._history.steps.setdefault((self.step_of(pause),), StepRecord())

    def _stop_reuse_if_changed(self, pause: Pause, response: js.Value) -> None:
        name = self.step_of(pause)
        if name not in self._reused.steps:
            return
        question = self._reused.question_at(name, pause)
        if question and question.was_answered_with(response):
            return
        self._reused = self._reused.before(name)
        if question and question.response is not js.UNDEFINED:
            self.warn(
                f"The answer at `{name}` changed, so `--from` reuses nothing after it. "
                "The earlier results were built from the old answer."
            )

    def _take_over_calls(self, name: str, count: int | None = None) -> None:
        """Add a reused step's calls to the history: all, or the first `count`. None comes twice."""
        taken = len(self._history.under((name,)))
        self._history.exchanges.extend(self._reused.steps[name].calls[taken:count])

    def _observe(self, path: StepPath, event: context.Event) -> None:
        self._secrets.note(event)
        self._data_watch.note(path, event, self.redactor)
        if isinstance(event, context.Evidence):
            return
        if isinstance(event, context.Notice):
            self.warn(event.text)
        else:
            self._history.note(path, event)
        if isinstance(event, context.Finished) and event.reused and len(path) == 1:
            self._take_over_calls(path[0])
        for watcher in self._watchers:
            watcher()

    def _restore(self, snapshot: Snapshot) -> None:
        history, pause = self._history, snapshot.pause
        history.state_found.update(snapshot.state_found)
        history.is_partial = snapshot.is_partial
        for warning in snapshot.warnings:
            self.warn(warning)
        if pause is None:
            return
        self._secrets.note_value([pause.results, pause.request.get("items"), pause.subject])
        # A pause holds only results, which is enough to say how each earlier step ended.
        for path in self._program.places:
            result = pause.results.get(path[-1])
            if result is not None:
                history.steps[path] = StepRecord(_status_of(result), result=result)
        if self._program.stages:
            for name in self._program.step_ids[: self.position_of(pause)]:
                history.steps[name,] = StepRecord("ok")
        self._wait_at(pause)


def _status_of(result: Result) -> str:
    if "skipped" in result:
        return "skipped"
    if "error" in result:
        return "error"
    return "ok"
