"""One execution of a program: from its start, through its gates, to its end."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from lobster_nb.engine import events, gates
from lobster_nb.engine.context import Context, Effects
from lobster_nb.engine.cost import Meter
from lobster_nb.engine.gates import Answer, Pause
from lobster_nb.engine.pipeline import run_inline
from lobster_nb.engine.ports import Caller, Tools
from lobster_nb.engine.workflow import WorkflowRunner
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program, stage_id
from lobster_nb.language.references import Result
from lobster_nb.phrases import INTERRUPTED
from lobster_nb.runs.children import Children, short_form_warning
from lobster_nb.runs.history import Row, Rows, StepPath
from lobster_nb.runs.options import Setup
from lobster_nb.tools.calls import CallLog, Exchange
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.secrets import Redactor


class Decision(NamedTuple):
    pause: Pause
    answer: Answer
    calls_before: int


class Warnings(list[str]):
    _printed = 0

    def add(self, text: str) -> None:
        if text not in self:
            self.append(text)

    def print_new(self) -> None:
        for text in self[self._printed :]:
            print(f"warning: {text}", file=sys.stderr)
        self._printed = len(self)


class Execution:
    """Errors of the workflow end up in `error`. Only an interruption is raised."""

    def __init__(self, program: Program, setup: Setup) -> None:
        self.program = program
        self.setup = setup
        self.status = "running"
        self.output: list[js.Value] = []
        self.pause: Pause | None = None
        self.error: LobsterError | None = None
        self.decisions: list[Decision] = []
        self.warnings = Warnings()
        self.earlier_calls: list[Exchange] = []  # of the steps whose results are reused
        self.reused: Mapping[str, Result] = {}
        self.rows = Rows(program.text)
        self.journal = CallLog()
        self.processes = Processes()
        self.children = Children(setup.root, setup.accepts_short_forms, self.warnings.add)
        self.tools: Tools = setup.tools(self.journal, self.processes)
        self.listeners: list[Callable[[], None]] = []
        if warning := short_form_warning(program):
            self.warnings.add(warning)

    @property
    def args(self) -> dict[str, js.Value]:
        return self.program.with_defaults(self.setup.args)

    def redactor(self) -> Redactor:
        """One that also knows the secrets among this run's args and `env:` values."""
        args = {name: value for name, value in self.args.items() if isinstance(value, str)}
        declared = {pair for each in self.journal.exchanges for pair in each.declared.items()}
        return Redactor(args, *(dict([pair]) for pair in sorted(declared)))

    def environment(self) -> dict[str, str]:
        merged = {**os.environ, **self.setup.env}
        return {name: value for name, value in merged.items() if value is not None}

    def start(self) -> None:
        self._advance(None)

    def answer(self, answer: Answer) -> None:
        """Go on with an answer that `gates.check_answer` has accepted."""
        assert self.pause
        pause, self.pause = self.pause, None
        self.decisions.append(Decision(pause, answer, len(self.journal.exchanges)))
        if not answer.goes_on:
            self.status = self.row_of(pause).status = "cancelled"
        else:
            self._advance((pause, answer))

    def position_of(self, pause: Pause) -> int:
        """Which of the program's steps or stages the gate is."""
        return pause.step if self.program.workflow else pause.stage or 0

    def row_of(self, pause: Pause) -> Row:
        name = pause.gate if self.program.workflow else stage_id(self.position_of(pause))
        return self.rows.setdefault((name,), Row())

    def wait_at(self, pause: Pause) -> None:
        self.pause = pause
        self.status = "needs_approval" if pause.is_approval else "needs_input"
        self.row_of(pause).end(self.status)

    def fail(self, error: LobsterError) -> None:
        if self.pause:
            self.row_of(self.pause).status = "error"
        error.message = self.redactor().text(error.message)  # it is saved with the notebook
        error.args = (error.message,)
        self.status, self.error, self.pause = "error", error, None
        self.rows.stop()
        self.processes.end_all()

    def _advance(self, resumed: tuple[Pause, Answer] | None) -> None:
        self.status = "running"
        try:
            outcome = self._run(resumed)
            if isinstance(outcome, Pause):
                # As in Lobster, what crosses a gate has been through JSON.
                self.wait_at(replace(outcome, request=js.plain(outcome.request)))
                self.children.pin(self.program, self.setup.args, outcome.results, outcome.step)
            else:
                self.status, self.output = "ok", outcome
            request = self.pause and self.pause.request
            self.setup.limits.check_size(gates.envelope(self.status, self.output, request))
        except LobsterError as error:
            self.fail(error)
        except RecursionError:
            self.fail(LobsterError("The data nests too deeply to be handled. Flatten it."))
        except BaseException:
            self.fail(LobsterError(INTERRUPTED))
            raise

    def _run(self, resumed: tuple[Pause, Answer] | None) -> list[js.Value] | Pause:
        setup, env = self.setup, self.environment()
        caller = Caller((), env, {}, setup.cwd, setup.limits.start_clock())
        context = Context(
            self.tools,
            setup.root,
            self._observe,
            self.children.load,
            caller,
            Meter(env, self.warnings.add),
            Effects(),
        )
        if self.program.workflow is None:
            return run_inline(self.program, context, resumed, self.reused, setup.write)
        runner = WorkflowRunner(self.program, setup.args, context, self.reused)
        return runner.resume(*resumed) if resumed else runner.run()

    def _observe(self, path: StepPath, event: events.Event) -> None:
        if isinstance(event, events.Notice):
            self.warnings.add(event.text)
        else:
            self.rows.note(path, event)
        if isinstance(event, events.Joined):
            self.journal.join(path, event.branches, event.lost)
        elif isinstance(event, events.Finished) and event.reused:
            self.journal.exchanges += [each for each in self.earlier_calls if each.path[:1] == path]
        for listener in self.listeners:
            listener()
