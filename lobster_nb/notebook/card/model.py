"""A run as its card shows it. Nothing here depends on the time, so saved output can be compared."""

from __future__ import annotations

import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from lobster_nb.engine.gates import PREVIEW_LENGTH, Pause
from lobster_nb.language import js
from lobster_nb.language.references import Scope
from lobster_nb.language.shell.script import plain_command
from lobster_nb.language.work import work_of
from lobster_nb.language.workflow import Action, Step
from lobster_nb.notebook.card.excerpts import Excerpt, Excerpts
from lobster_nb.phrases import counted
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.history import StepRecord
from lobster_nb.runs.run import Run, state_of
from lobster_nb.tools.calls import Exchange, StepPath, describe

STATES = {
    "running": ("◌", "running"),
    "ok": ("✓", "ok"),
    "error": ("✕", "failed"),
    "skipped": ("↷", "skipped"),
    "cancelled": ("⊘", "cancelled"),
    "needs_approval": ("‖", "waiting"),
    "needs_input": ("‖", "waiting"),
    "unreached": ("·", "not run"),
}
HEADLINES = {
    "running": "Running",
    "ok": "Finished",
    "error": "Failed",
    "cancelled": "Cancelled",
    "needs_approval": "Waiting for approval",
    "needs_input": "Waiting for input",
}
_TOOL_CALL = re.compile(r"(?:^|\| )openclaw\.invoke --tool (\S+) --action (\S+)")
_MAX_ROWS = 200
_DETAIL_BUDGET = 40_000  # characters, over all the rows
_GATE_ROWS = 20
_MAX_NEXT = 8


class RowView(NamedTuple):
    id: str
    depth: int
    status: str
    summary: str = ""
    origin: str = ""
    note: str = ""
    seconds: float | None = None
    details: tuple[tuple[str, Excerpt], ...] = ()


class GateView(NamedTuple):
    prompt: str
    data: list[tuple[str, Excerpt]]
    next: list[tuple[str, str]]
    approver: str


@dataclass
class RunView:
    run: Run
    with_details: bool = True

    def __post_init__(self) -> None:
        self.state = execution = state_of(self.run)
        self.status = execution.status
        self.excerpts = Excerpts(execution.redactor())
        self.title = self.excerpts.line(execution.title)
        self._rows = dict(execution.history.steps)
        self._budget = _DETAIL_BUDGET if self.with_details else 0
        self._calls: dict[StepPath, list[Exchange]] = defaultdict(list)
        for exchange in list(execution.history.exchanges):
            for depth in range(len(exchange.path)):
                self._calls[exchange.path[: depth + 1]].append(exchange)
        if isinstance(execution, Execution):
            self._read_program(execution)

    def _read_program(self, execution: Execution) -> None:
        self.execution = execution
        workflow = execution.program.workflow
        self._scope = Scope(execution.args, execution.pause.results if execution.pause else {})
        self._steps: dict[StepPath, Action] = {}
        for step in workflow.steps if workflow else ():
            self._steps[step.id,] = step
            self._steps.update(((step.id, each.id), each) for each in step.children)

    @property
    def mode(self) -> str:
        if self.state.options.real:
            return "real"
        if self.state.options.replay:
            return "replayed"
        return "mocked"

    @property
    def warnings(self) -> list[str]:
        return [self.excerpts.line(text, 600) for text in self.state.warnings]

    @property
    def error(self) -> str:
        return self.excerpts.text(str(self.state.error)).text if self.state.error else ""

    @property
    def output(self) -> Excerpt | None:
        if self.status != "ok":
            return None
        items = self.execution.output
        is_text = len(items) == 1 and isinstance(items[0], str)
        return self.excerpts.value(items[0] if is_text else items)

    def rows(self) -> list[RowView]:
        if not isinstance(self.state, Execution):
            return []
        order = {path: index for index, path in enumerate(self.execution.program.places)}
        inner = [path for path in self._rows if path not in order and path[:1] in order]
        paths = sorted([*order, *inner], key=lambda path: order.get(path, order[path[:1]]))
        if len(paths) <= _MAX_ROWS:
            return list(map(self._row, paths))
        latest = max((index for index, path in enumerate(paths) if path in self._rows), default=0)
        start = max(0, min(latest - _MAX_ROWS // 2, len(paths) - _MAX_ROWS))
        left_out = RowView(
            "…", 0, "unreached", f"{counted(len(paths) - _MAX_ROWS, 'step')} not shown"
        )
        return [*map(self._row, paths[start : start + _MAX_ROWS]), left_out]

    def _row(self, path: StepPath) -> RowView:
        name, row = self.excerpts.line(path[-1], 40), self._rows.get(path)
        summary = self.excerpts.line(self._summary(path, row), 120)
        if row is None and (holder := self._rows.get(path[:1])) and holder.reused:
            return RowView(name, len(path) - 1, holder.status, summary, "reused")
        if row is None:
            return RowView(name, len(path) - 1, "unreached", summary)
        note = self.excerpts.line(", ".join(self._notes(row)), 300)
        details = tuple(self._details(row)) if self._budget > 0 else ()
        self._budget -= len(repr(details))
        return RowView(
            name,
            len(path) - 1,
            row.status,
            summary,
            self._origin(path, row),
            note,
            row.seconds,
            details,
        )

    def _summary(self, path: StepPath, row: StepRecord | None) -> str:
        is_known = self.execution.program.workflow and row and row.command
        if not (row and is_known) or _TOOL_CALL.search(row.command):
            return self._plan(path)
        step, calls = self._steps.get(path), self._calls[path]
        is_one_call = step and step.shell and calls and plain_command(row.command, {})
        return describe(calls[-1].call) if is_one_call else self._resolved(row.command)

    def _plan(self, path: StepPath) -> str:
        """What the step will do, as far as that is known."""
        program, step = self.execution.program, self._steps.get(path)
        if program.stages:
            stage = program.stages[program.step_ids.index(path[0])]
            return (
                stage.shell_word.value
                if stage.shell_word
                else program.text[stage.start : stage.end]
            )
        if step is None:
            return ""
        if tool := _TOOL_CALL.search(step.pipeline):
            return f"{tool[1]} {tool[2]}"
        work = work_of(step)
        if work.is_command:
            return self._resolved(self._scope.expand(work.text))
        return work.summary

    def _resolved(self, command: str) -> str:
        """The command with its args filled in, where that is all that the shell would do."""
        variables = self._scope.arg_variables
        names = set(re.findall(r"\$\{?(\w+)", command))
        words = plain_command(command, variables) if names and names <= variables.keys() else None
        return shlex.join(words) if words else command

    def _origin(self, path: StepPath, row: StepRecord) -> str:
        if row.reused:
            return "reused"
        origins = {each.origin for each in self._calls[path]}
        let_through = any(p[: len(path)] == path for p in list(self.execution.history.let_through))
        if let_through or (not origins and self.mode == "real" and row.command):
            origins.add("real")
        return " + ".join(sorted(origins))

    def _notes(self, row: StepRecord) -> Iterator[str]:
        if row.reason:
            yield f"when: {row.reason}"
        if row.progress:
            yield f"{row.progress.done} of {row.progress.of} done"
        if row.attempt > 1:
            yield f"attempt {row.attempt} of {row.attempts_allowed}"
        if row.result.get("approved"):
            yield (
                f"approved by {row.result['approvedBy']}"
                if "approvedBy" in row.result
                else "approved"
            )
        elif isinstance(value := row.result.get("json"), list) and not row.progress:
            yield counted(len(value), "item")

    def _details(self, row: StepRecord) -> Iterator[tuple[str, Excerpt]]:
        for label, text in (("Command", self._resolved(row.command)), ("Stdin", row.stdin)):
            if text:
                yield label, self.excerpts.text(text)
        if output := self.excerpts.output(row.result):
            yield "Output", output
        if row.stderr:
            yield "Stderr", self.excerpts.text(row.stderr)
        if row.error and not row.stderr:
            yield "Error", self.excerpts.text(row.error.message)

    def gate(self) -> GateView | None:
        pause = self.state.pause
        if pause is None:
            return None
        request = pause.request
        approver = (
            f"Only {request['requiredApprover']} may approve."
            if "requiredApprover" in request
            else ""
        )
        if request.get("requireDifferentApprover") and not approver:
            approver = (
                f"Someone other than {request.get('initiatedBy', 'the initiator')} must approve."
            )
        prompt = self.excerpts.text(js.to_string(request["prompt"])).text
        return GateView(
            prompt,
            list(self._gate_data(pause)),
            self._next(pause),
            self.excerpts.line(approver, 200),
        )

    def _gate_data(self, pause: Pause) -> Iterator[tuple[str, Excerpt]]:
        items, preview, subject = map(pause.request.get, ("items", "preview", "subject"))
        if preview and not (items and _only_repeats(js.to_text(preview), items)):
            yield "Preview", self.excerpts.text(js.to_text(preview))
        if items:
            count = counted(len(js.as_items(items)), "item")
            yield f"To approve: {count}", self.excerpts.value(items, _GATE_ROWS)
        if subject is not None:
            is_text = js.field(subject, "text") and len(subject) == 1
            yield "Subject", self.excerpts.value(subject["text"] if is_text else subject)
        if items or preview or subject is not None:
            return
        for path, row in reversed(self._rows.items()):
            if len(path) == 1 and (output := self.excerpts.output(row.result, _GATE_ROWS)):
                step = self.excerpts.line(path[0], 40)
                yield f"The gate has no items. Latest output, from {step}", output
                return

    def _next(self, pause: Pause) -> list[tuple[str, str]]:
        program = self.execution.program
        later = program.step_ids[self.execution.position_of(pause) + 1 :]
        found = []
        for path in (path for path in program.places if path[0] in later):
            step = self._steps.get(path)
            plan = self._plan(path)
            if step and step.runs_when not in (None, f"${pause.gate}.approved"):
                plan += f"  (when {step.runs_when})"
            found.append((self.excerpts.line(path[-1], 40), self.excerpts.line(plan, 300)))
            if isinstance(step, Step) and (step.is_gate or step.input) and step.runs_when is None:
                break
        more = [("…", f"and {len(found) - _MAX_NEXT} more")] if len(found) > _MAX_NEXT else []
        return found[:_MAX_NEXT] + more


def _only_repeats(preview: str, items: js.Value) -> bool:
    """Whether the preview is the items' own JSON, whole or cut off at its limit."""
    is_cut = len(preview) >= PREVIEW_LENGTH - 10
    return is_cut or js.parse_or_undefined(preview) in (items, *js.as_items(items)[:1])
