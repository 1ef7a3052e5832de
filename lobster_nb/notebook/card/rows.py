"""The rows of a card: one for each step, whether or not the run reached it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.shell.script import plain_command
from lobster_nb.language.step_tree import StepPath
from lobster_nb.language.workflow import Step
from lobster_nb.notebook.card.excerpts import Excerpt, Excerpts
from lobster_nb.notebook.card.gate import Plans, ToolSteps
from lobster_nb.phrases import counted
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.calls import Exchange, FileChange, describe
from lobster_nb.tools.history import StepAccount, StepRecord
from lobster_nb.tools.recorded.questions import answer_of, asks_a_model

# What a step did in a sandbox: the requests and mocked calls that it made, and its files.


_MAX_LISTED = 10
_LINE_WIDTH = 120
_DIFF_STYLES = {"+": "lnb-added", "-": "lnb-deleted", "@": "lnb-soft"}


class CallView(NamedTuple):
    text: str
    status: str


class FileView(NamedTuple):
    kind: str
    name: str
    diff: Excerpt | None


class StepEffects(NamedTuple):
    """Text that is ready to show. `more_calls` and `more_files` say what the lists leave out."""

    counts: Sequence[str] = ()  # for the row's note
    calls: Sequence[CallView] = ()
    more_calls: str = ""
    files: Sequence[FileView] = ()
    more_files: str = ""

    def lines(self) -> Iterator[str]:
        """The lists as plain text, without the diffs."""
        for call in self.calls:
            yield f"{'called':8} {call.text} → {call.status}"
        if self.more_calls:
            yield self.more_calls
        for file in self.files:
            yield f"{file.kind:8} {file.name}"
        if self.more_files:
            yield self.more_files


def effects_of(
    exchanges: Sequence[Exchange],
    changes: Mapping[str, FileChange],
    excerpts: Excerpts,
    *,
    with_diffs: bool,
) -> StepEffects:
    calls = []
    for exchange in exchanges[:_MAX_LISTED]:
        calls.append(
            CallView(excerpts.line(describe(exchange.call), _LINE_WIDTH), _status(exchange))
        )
    files = []
    for name in sorted(changes)[:_MAX_LISTED]:
        change, diff = changes[name], None
        if with_diffs and change.diff:
            diff = excerpts.diff(change.diff, change.text or "")
        files.append(FileView(change.kind, excerpts.line(_portable(name), _LINE_WIDTH), diff))
    counts = list(_counts(exchanges, changes))
    return StepEffects(
        counts, calls, _more(len(exchanges), "call"), files, _more(len(changes), "file")
    )


def diff_style(line: str) -> str:
    """The CSS class for a line of a diff."""
    return _DIFF_STYLES.get(line[:1], "")


def _status(exchange: Exchange) -> str:
    reply = exchange.reply
    if reply is None:
        return "no reply"
    if exchange.status is not None:
        return f"HTTP {exchange.status}"
    if reply.exit_code:
        return f"exit code {reply.exit_code}"
    return "ok"


def _answer_of(exchange: Exchange) -> js.Value:
    if exchange.reply is None or exchange.reply.exit_code:
        return f"({_status(exchange)})"
    return answer_of(exchange.reply)


def _counts(made: Sequence[Exchange], changes: Mapping[str, FileChange]) -> Iterator[str]:
    if made:
        yield counted(len(made), "call")
    kinds = {change.kind for change in changes.values()}
    if len(kinds) == 1:
        yield f"{counted(len(changes), 'file')} {kinds.pop()}"
    elif kinds:  # a count of each kind would leave the command no room
        yield f"{counted(len(changes), 'file')} changed"


def _more(total: int, noun: str) -> str:
    return "" if total <= _MAX_LISTED else f"… and {counted(total - _MAX_LISTED, f'more {noun}')}"


def _portable(name: str) -> str:
    """A file in HOME is shown under `~`, so that the saved card is the same for every user."""
    home = os.path.realpath(os.path.expanduser("~"))
    return f"~{name.removeprefix(home)}" if name.startswith(f"{home}/") else name


_MAX_ROWS = 200
_DETAIL_BUDGET = 40_000  # characters, over all the rows


class RowView(NamedTuple):
    """One step, as text that is ready to show. `depth` is how many steps hold it."""

    id: str
    depth: int
    status: str
    summary: str = ""
    origin: str = ""
    note: str = ""
    seconds: float | None = None
    details: tuple[tuple[str, Excerpt], ...] = ()
    effects: StepEffects = StepEffects()
    rounds: Excerpt | None = None  # of a real step that asks a model, or is in a loop


def row_views(execution: Execution, excerpts: Excerpts, *, with_details: bool) -> list[RowView]:
    """The rows in the order of the text. Details are what a row shows when it is unfolded."""
    return _Rows(execution, excerpts, with_details).views()


def helper_steps(program: Program) -> set[StepPath]:
    """The steps that we generated, which only escape the args of a `tool:` step."""
    tool_steps = ToolSteps(program)
    return {path for path in program.places if path and tool_steps.is_helper(path[-1])}


class _Rows:
    """Makes the rows once. It copies the history, which other threads may still be adding to."""

    def __init__(self, execution: Execution, excerpts: Excerpts, with_details: bool) -> None:
        self._execution = execution
        self._excerpts = excerpts
        self._plans = Plans(execution)
        self._records = dict(execution.history.steps)
        self._budget = 0
        if with_details:
            self._budget = _DETAIL_BUDGET
        # A call counts for its own step, and for each step that holds that one.
        self._calls: dict[StepPath, list[Exchange]] = defaultdict(list)
        for exchange in list(execution.history.exchanges):
            for depth in range(len(exchange.path)):
                self._calls[exchange.path[: depth + 1]].append(exchange)

    def views(self) -> list[RowView]:
        paths = self._paths()
        if len(paths) <= _MAX_ROWS:
            return [self._row(path) for path in paths]
        # A long workflow shows the rows around the last step reached, where the news is.
        reached = [index for index, path in enumerate(paths) if path in self._records]
        centred = max(reached, default=0) - _MAX_ROWS // 2
        start = max(0, min(centred, len(paths) - _MAX_ROWS))
        rows = [self._row(path) for path in paths[start : start + _MAX_ROWS]]
        left_out = counted(len(paths) - _MAX_ROWS, "step")
        return [*rows, RowView("…", 0, "unreached", f"{left_out} not shown")]

    def _paths(self) -> list[StepPath]:
        """The program's own steps, with those of a sub-workflow after the step that ran it.

        A helper step has a row only if it failed, since the run then ends there.
        """
        order = {path: index for index, path in enumerate(self._execution.program.places)}
        inner = [path for path in self._records if path not in order and path[:1] in order]
        failed = {path for path, record in self._records.items() if record.status == "error"}
        hidden = helper_steps(self._execution.program) - failed
        paths = [path for path in (*order, *inner) if path not in hidden]
        return sorted(paths, key=lambda path: order.get(path, order[path[:1]]))

    def _row(self, path: StepPath) -> RowView:
        name = self._excerpts.line(path[-1], 40)
        depth = len(path) - 1
        holder = self._plans.steps.get(path[:-1])
        in_a_loop = isinstance(holder, Step) and holder.loop is not None
        account = self._execution.history.account_of(path, in_a_loop=in_a_loop)
        row = account.record if account else None
        summary = self._excerpts.script_line(self._summary(path, row), 120)
        if account is None or row is None:
            return RowView(name, depth, "unreached", summary)
        effects = self._effects(path)
        note = self._excerpts.line(", ".join([*self._notes(account), *effects.counts]), 300)
        details: tuple[tuple[str, Excerpt], ...] = ()
        if self._budget > 0:  # details are saved with the notebook, so they must not grow for ever
            of_round = f", in round {row.round}" if row.round else ""
            details = tuple((label + of_round, each) for label, each in self._details(row))
            self._budget -= len(repr((details, effects)))
        origin, rounds = self._origin(path, row), self._rounds(path)
        return RowView(
            name, depth, row.status, summary, origin, note, row.seconds, details, effects, rounds
        )

    def _rounds(self, path: StepPath) -> Excerpt | None:
        """Each round's input beside its answer, which is how people tune a prompt."""
        holder, options = self._records.get(path[:-1]), self._execution.options
        if not options.real_steps:
            return None
        real = [each for each in self._calls[path] if each.origin == "real"]
        if not (holder and holder.progress):
            real = [each for each in real if each.path == path and asks_a_model(each.call)]
        if not real:
            return None
        asked = [
            (each.call.stdin, describe(each.call), js.render(js.field(each.call.args, "prompt")))
            for each in real
        ]
        # What is the same in every round is in the row already.
        varying = [parts for parts in zip(*asked, strict=True) if len(set(parts)) > 1]
        inputs = zip(*varying, strict=True) if varying else (parts[:1] for parts in asked)
        rounds = [
            {"input": "\n".join(parts).strip(), "answer": _answer_of(each)}
            for parts, each in zip(inputs, real, strict=True)
        ]
        return self._excerpts.whole_value(rounds, f"{options.name or 'NAME'}.steps")

    def _effects(self, path: StepPath) -> StepEffects:
        history = self._execution.history
        if not history.ran_in_sandbox(path):
            return StepEffects()
        changes = dict(history.step_files.get(path, {}))
        return effects_of(self._calls[path], changes, self._excerpts, with_diffs=self._budget > 0)

    def _summary(self, path: StepPath, row: StepRecord | None) -> str:
        """The command as it ran, or the plan if there is no better account."""
        # An inline stage, a step that has not run and a gateway call all read better as planned.
        is_known = self._execution.program.workflow and row and row.command
        if not (row and is_known) or self._plans.short_account(path):
            return self._plans.of(path)
        # For a plain command, the call has the words that the program really got.
        step, calls = self._plans.steps.get(path), self._calls[path]
        is_one_call = step and step.shell and calls and plain_command(row.command, {})
        # In a sandbox, the calls are those that the program made, and not the program itself.
        if is_one_call and not self._execution.history.ran_in_sandbox(path):
            return describe(calls[-1].call)
        return self._plans.resolved(row.command)

    def _origin(self, path: StepPath, row: StepRecord) -> str:
        """Where the step's replies came from, such as `real`. One step may have several sources."""
        if row.reused:
            return "reused"
        if self._execution.history.ran_in_sandbox(path):
            return "sandbox"
        origins = {each.origin for each in self._calls[path]}
        # Any command of a real run counts as real, even if it left no call in the history.
        if not origins and self._execution.options.real and row.command:
            origins.add("real")
        return " + ".join(sorted(origins))

    def _notes(self, account: StepAccount) -> Iterator[str]:
        """Short remarks to put beside the summary."""
        row = account.record
        if account.rounds:
            yield account.rounds
        if row.status == "unknown":
            yield "how it ended was not kept"
        if row.reason:
            yield f"when: {row.reason}" + (f" (round {row.round})" if row.round else "")
        if row.progress:
            yield f"{row.progress.done} of {row.progress.of} done"
        if row.attempt > 1:
            yield f"attempt {row.attempt} of {row.attempts_allowed}"
        value = row.result.get("json")
        if row.result.get("approved"):
            if "approvedBy" in row.result:
                yield f"approved by {row.result['approvedBy']}"
            else:
                yield "approved"
        elif isinstance(value, list) and not (row.progress or account.rounds):
            yield counted(len(value), "item")

    def _details(self, row: StepRecord) -> Iterator[tuple[str, Excerpt]]:
        """What went into the step and what came out, each with its label."""
        if command := self._plans.resolved(row.command):
            yield "Command", self._excerpts.text(command)
        if row.stdin:
            yield "Stdin", self._excerpts.stdin(row.stdin)
        output = self._excerpts.output(row.result)
        if output:
            yield "Output", output
        if row.stderr:
            yield "Stderr", self._excerpts.ends(row.stderr)
        # With stderr shown, the error would mostly repeat it.
        if row.error and not row.stderr:
            yield "Error", self._excerpts.ends(row.error.message)
