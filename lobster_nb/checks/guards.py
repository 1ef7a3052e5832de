"""The check that no guarded call runs unapproved, and the account of which were checked."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from lobster_nb.explorer.faults import program_of
from lobster_nb.explorer.findings import Findings
from lobster_nb.explorer.report import Count
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.explorer.situations import failure_behind
from lobster_nb.language import js
from lobster_nb.language.shell.programs import only_prints, reads_the_clock
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.language.step_tree import ApprovalGate, StepPath, StepTree
from lobster_nb.phrases import did_you_mean
from lobster_nb.tools.calls import Call, script_of
from lobster_nb.tools.history import History
from lobster_nb.tools.mocked.mocks import spell_key
from lobster_nb.tools.named_calls import calls_in_script, calls_named_by
from lobster_nb.tools.responder import Guard, Key, guards_on, keys_for

_RECORDED: Key = ("recorded", ())  # a stored call that is marked as guarded


class _Attempt(NamedTuple):
    """A call that a path made, or would have made in a real run."""

    call: Call
    path: StepPath
    is_marked: bool = False  # as guarded, by the recording that it comes from


class GuardCheck:
    def __init__(self, guards: Mapping[Key, Guard], steps: StepTree, findings: Findings) -> None:
        self._guards = guards
        self._steps = steps
        self._findings = findings
        self._checked: set[tuple[StepPath, Key]] = set()

    def check(self, rerun: Rerun) -> None:
        judged = set()
        for attempt in self._attempts(rerun):
            guards = self._guards_on(attempt.call)
            if attempt.is_marked and not guards_on(attempt.call, self._guards):
                guards = {_RECORDED: True}
            for key, guard in guards.items():
                if (attempt.path, key) not in judged:
                    judged.add((attempt.path, key))
                    self._judge(rerun, attempt, guard)
        self._checked |= judged

    def add_checked(self, history: History) -> None:
        """Count the calls of a replay that were guarded, and so checked, when it was stored."""
        for exchange in history.exchanges:
            if exchange.guarded:
                for call in [
                    exchange.call,
                    *calls_in_script(script_of(exchange.call) or "", exchange.call.step),
                ]:
                    self._checked |= {(exchange.path, key) for key in self._guards_on(call)}

    def finish(self) -> Count:
        """Warn of each guarded call that no path made, and count those that one did."""
        unchecked = {}
        for node in self._steps.nodes.values():
            if not self._guards:  # reading every step's text takes time
                break
            for call in calls_named_by(node.action):
                for key in self._guards_on(call):
                    if (node.path, key) not in self._checked:
                        unchecked[node.path, key] = call
        for (path, _), call in unchecked.items():
            shown = self._findings.brief(call)
            self._findings.warn(
                f"`{shown}` in step `{'/'.join(path)}` needs an approval, but no path made that "
                "call, so it was not checked. Give the mocks data that leads there."
            )
        met = {key for _, key in (*self._checked, *unchecked)}
        unused = [key for key, guard in self._guards.items() if guard and key not in met]
        for key in unused:
            self._findings.warn_of_idle_guard(
                key,
                f"No path makes a call that fits the guard of `mock.{spell_key(key)}`, so it "
                "checked nothing. Check that its words match the workflow's command.",
            )
        return Count(len(self._checked), len(self._checked) + len(unchecked) + len(unused))

    def _guards_on(self, call: Call) -> dict[Key, Guard]:
        return {key: guard for key, guard in guards_on(call, self._guards).items() if guard}

    def _attempts(self, rerun: Rerun) -> Iterator[_Attempt]:
        """Beside the calls that were made, those that were only kept from us by the test itself."""
        history = rerun.execution.history
        for exchange in history.exchanges:
            yield _Attempt(exchange.call, exchange.path, exchange.guarded)
            if self._guards and not exchange.replaces_real:
                yield from self._inside(exchange.call, exchange.path)
        for real in history.guarded_real_calls:
            yield _Attempt(real.call, real.path)
        for path, step in history.steps.items():
            for call in rerun.injector.refused:
                if step.status == "error" and path[-1] == call.step:
                    yield _Attempt(call, path)
            if step.status == "cancelled" and len(path) > 1:  # a real race may go the other way
                calls = calls_named_by(self._steps.node_at(path).action)
                yield from (_Attempt(call, path) for call in calls)

    def _inside(self, call: Call, path: StepPath) -> Iterator[_Attempt]:
        """The calls that a step would have made, had it not been answered as a whole."""
        script = script_of(call)
        if script:
            yield from (_Attempt(each, path) for each in calls_in_script(script, call.step))
        elif not (call.argv or call.tool or call.url):
            for node in self._steps.node_at(path).with_descendants():
                yield from (_Attempt(each, node.path) for each in calls_named_by(node.action))

    def _judge(self, rerun: Rerun, attempt: _Attempt, guard: Guard) -> None:
        gates = self._steps.gates_before(attempt.path)
        subject = f"`{self._findings.brief(attempt.call)}` in step `{attempt.call.step}`"
        if isinstance(guard, str):
            fault = self._fault_of_named(guard, gates, rerun)
        else:
            fault = self._fault_of_nearest(gates, rerun)
        if fault:
            text = f"{subject} is guarded, but runs {fault}, on the path: {rerun.path.name}."
            self._findings.fail(text, rerun, key=("guard", attempt.path))
        elif guard is True and _has_only_a_general_approval(gates, rerun):
            text = (
                f"{subject} runs although gate `{gates[-1].id}` was skipped, with only an earlier "
                f"approval, on the path: {rerun.path.name}. Name the gate that it needs, as in "
                f'`guarded="{gates[-1].id}"`.'
            )
            self._findings.warn(text, rerun, key=("guard", attempt.path))

    def _fault_of_named(self, name: str, gates: list[ApprovalGate], rerun: Rerun) -> str:
        for gate in gates:
            if gate.id == name and name in rerun.approved:
                return ""
            if gate.id == name:
                return f"although its gate `{name}` {how_it_was_passed(gate, rerun)}"
        known = [gate.id for gate in self._steps.gates]
        if name in known:
            return f"before its gate `{name}` is asked"
        advice = did_you_mean(name, known)
        if advice:
            advice = f" ({advice.strip()})"
        return f"with no approval, since there is no approval gate `{name}`{advice}"

    def _fault_of_nearest(self, gates: list[ApprovalGate], rerun: Rerun) -> str:
        if rerun.approved.isdisjoint(gate.id for gate in gates):
            return "with no approval before it"
        nearest = gates[-1]
        if nearest.id in rerun.approved:
            return ""
        if rerun.status_of(nearest.node.path) == "error":
            return f"although the nearest gate, `{nearest.id}`, failed before it asked"
        failed = failure_behind(nearest, rerun, self._steps, nearest.node.index)
        if failed:
            return (
                f"although the nearest gate, `{nearest.id}`, was skipped when `{failed[-1]}` failed"
            )
        return ""


def how_it_was_passed(gate: ApprovalGate, rerun: Rerun) -> str:
    if rerun.status_of(gate.node.path) == "error":
        return "failed before it asked"
    return "was skipped"


def _has_only_a_general_approval(gates: list[ApprovalGate], rerun: Rerun) -> bool:
    """Gates with conditions are often alternatives to each other, and one of those is enough."""
    approved = [gate for gate in gates if gate.id in rerun.approved]
    return approved[-1] is not gates[-1] and approved[-1].node.condition is None


# With no guard declared, still look: what runs after a gate, and also when that gate is passed by.


_Place = tuple[StepPath, str]


class UnguardedCheck:
    def __init__(
        self,
        guards: Mapping[Key, Guard],
        mocked: Sequence[Key],
        steps: StepTree,
        findings: Findings,
    ) -> None:
        self._guards = guards
        self._mocked = set(mocked)
        self._steps = steps
        self._findings = findings
        # The gate that each call follows when nothing fails.
        self._behind: dict[_Place, ApprovalGate] = {}
        # For each call and gate, the first path on which the call runs with that gate passed by.
        self._unasked: dict[tuple[_Place, str], tuple[Call, Rerun]] = {}

    def check(self, rerun: Rerun) -> None:
        if not self._steps.gates:
            return
        for place, call in dict(self._calls(rerun)).items():
            for gate in reversed(self._steps.gates_before(place[0])):
                if gate.id in rerun.approved:
                    if not rerun.plan.has_failure:
                        self._behind.setdefault(place, gate)
                    break
                self._unasked.setdefault((place, gate.id), (call, rerun))

    def finish(self) -> None:
        for place, gate in self._behind.items():
            if (place, gate.id) not in self._unasked:
                continue
            call, rerun = self._unasked[place, gate.id]
            if self._had_another_gate(place, gate, rerun):
                continue
            shown = self._findings.brief(call)
            self._findings.warn(
                f"`{shown}` in step `{call.step}` follows gate `{gate.id}`, but also runs when "
                f"that gate {how_it_was_passed(gate, rerun)}, on the path: {rerun.path.name}. "
                + self._advice(call, gate),
                rerun,
                key=("unguarded", place[0]),
            )

    def _had_another_gate(self, place: _Place, gate: ApprovalGate, rerun: Rerun) -> bool:
        """Gates with conditions are often alternatives, and with no failure one of them is enough."""
        others = (each for each in self._steps.gates_before(place[0]) if each.node.condition)
        return not rerun.plan.has_failure and any(each.id in rerun.approved for each in others)

    def _calls(self, rerun: Rerun) -> Iterator[tuple[_Place, Call]]:
        history = rerun.execution.history
        made = [
            (each.path, each.call)
            for each in history.exchanges
            if not (each.guarded or each.replaces_real)
        ]
        # A real program whose request is guarded, as curl's may be, needs no guard of its own.
        watched = {each.path for each in history.exchanges if each.guarded}
        for command in history.real_commands:
            if command.path not in watched and rerun.status_of(command.path) != "error":
                made += [(command.path, call) for call in _real_programs(command.call)]
        for path, call in made:
            is_the_clock = bool(call.argv) and reads_the_clock(call.argv)
            if not (is_the_clock or guards_on(call, self._guards)):
                yield (path, program_of(call)), call

    def _advice(self, call: Call, gate: ApprovalGate) -> str:
        name = js.stringify(gate.id)
        for key in keys_for(call, self._mocked):
            if key in self._mocked:
                return (
                    f"If it needs that approval, add `guarded={name}` to `mock.{spell_key(key)}`. "
                    "If it does not, add `guarded=False`."
                )
        prefix = program_of(call)
        if call.url:
            prefix = f"{call.method} {call.url.partition('?')[0]}"
        elif call.argv:
            prefix = shlex.join(next(_real_programs(call), call).argv[:1])
        return (
            f"If it needs that approval, add `mock.guard({js.stringify(prefix)}, gate={name})`, "
            f"which is `guarded={name}` for a call that has no mock."
        )


def _real_programs(command: Call) -> Iterator[Call]:
    script = script_of(command)
    if script is None:
        yield command
        return
    for call in calls_in_script(script, command.step):
        if call.argv and call.argv[0] not in BUILTINS and not only_prints(call.argv):
            yield call
