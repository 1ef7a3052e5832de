"""The rules that no call runs unapproved, and the account of which guards were checked.

A gate guards what follows it: a call that follows the gate on one path must not run on another with
that gate skipped or failed. A declared guard says more (`guarded=True` or a gate's id), or less
(`guarded=False`).
"""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.paths import Explored, TriedPath, failure_behind
from lobster_nb.language import js
from lobster_nb.language.shell.programs import may_write, only_prints, only_starts_another
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.language.step_tree import ApprovalGate, StepPath
from lobster_nb.phrases import did_you_mean
from lobster_nb.tools.calls import Call, calls_in_script, calls_named_by, program_of, script_of
from lobster_nb.tools.mocked.mocks import spell_key
from lobster_nb.tools.responder import Guard, Key, guards_on, keys_for

_RECORDED: Key = ("recorded", ())  # a stored call that is marked as guarded


class Attempt(NamedTuple):
    """A call that a path made, or would have made in a real run."""

    call: Call
    step: StepPath
    path: TriedPath
    guards: dict[Key, Guard]  # all that were declared for it


class Attempts:
    """The calls of all the paths, and what they show between them."""

    def __init__(self, explored: Explored) -> None:
        self._explored = explored
        self.all = [each for path in explored.paths for each in self._of(path)]
        # The gates that a step's calls of one program come directly after, on some path.
        self._follows: dict[tuple[StepPath, str], set[str]] = defaultdict(set)
        for call, step, path, _ in self.all:
            approved = [g.id for g in explored.steps.gates_before(step) if g.id in path.approved]
            self._follows[step, program_of(call)].update(approved[-1:])
        self.checked = {(each.step, key) for each in self.all for key in _needing(each.guards)}
        for history in explored.replays:  # these were checked when they were stored
            for exchange in history.exchanges:
                for call in (exchange.call, *_inside(exchange.call)) if exchange.guarded else ():
                    guards = guards_on(call, explored.guards)
                    self.checked |= {(exchange.path, key) for key in _needing(guards)}
        # The calls that the text names, by step and by the guard that fits.
        self.named: dict[tuple[StepPath, Key], Call] = {}
        for node in explored.steps.nodes.values() if explored.guards else ():
            for call in calls_named_by(node.action):
                self.named |= {(node.path, key): call for key in guards_on(call, explored.guards)}
        self.used = {key for _, key in (*self.named, *self.checked)}
        self.used.update(key for each in self.all for key in each.guards)

    def _of(self, path: TriedPath) -> list[Attempt]:
        """One for each step, program and set of guards, however many rounds a loop has."""
        found: dict[object, Attempt] = {}
        for call, step, is_marked in self._calls(path):
            guards = guards_on(call, self._explored.guards)
            if is_marked and not guards:
                guards = {_RECORDED: True}
            found.setdefault((step, program_of(call), *guards), Attempt(call, step, path, guards))
        return list(found.values())

    def _calls(self, path: TriedPath) -> Iterator[tuple[Call, StepPath, bool]]:
        """Beside the calls that were made, those that were only kept from us by the test itself."""
        history, steps = path.history, self._explored.steps
        for exchange in history.exchanges:
            call = exchange.call
            if exchange.replaces_real:
                continue
            yield call, exchange.path, exchange.guarded
            yield from ((each, exchange.path, False) for each in _inside(call))
            if not (call.argv or call.tool or call.url):  # a mock of the whole step
                for node in steps.node_at(exchange.path).with_descendants():
                    yield from ((each, node.path, False) for each in calls_named_by(node.action))
        for real in history.guarded_real_calls:
            yield real.call, real.path, False
        for real in history.real_commands:
            # A guard counts only where its program was seen to start, as just above.
            for call in _inside(real.call) or [real.call]:
                if not _needing(guards_on(call, self._explored.guards)):
                    yield call, real.path, False
        yield from self._unseen_calls(path)

    def _unseen_calls(self, path: TriedPath) -> Iterator[tuple[Call, StepPath, bool]]:
        history, steps = path.history, self._explored.steps
        for at, step in history.steps.items():
            if step.status == "error":
                yield from ((call, at, False) for call in path.refused if call.step == at[-1])
            elif step.status == "cancelled" and len(at) > 1:  # a real race may go the other way
                yield from ((call, at, False) for call in calls_named_by(steps.node_at(at).action))
            elif history.step_files.get(at) and not steps.node_at(at).children:
                yield Call(at[-1]), at, False  # a redirection may act with no call at all

    def gate_passed_by(self, attempt: Attempt) -> ApprovalGate | None:
        """A gate that the call follows on some path, and that nobody was asked at on this one."""
        gates = self._explored.steps.gates_before(attempt.step)
        follows = self._follows[attempt.step, program_of(attempt.call)]
        for gate in reversed(gates):
            if gate.id in attempt.path.approved:
                break
            if gate.id in follows and not self._is_excused(attempt, gate, gates):
                return gate
        return None

    def _is_excused(self, attempt: Attempt, gate: ApprovalGate, gates: list[ApprovalGate]) -> bool:
        """An earlier approval serves if the step's condition names it, or if it is an alternative.

        Two gates are alternatives if no path asks both. A failure makes neither case safe.
        """
        explored, path = self._explored, attempt.path
        node = explored.steps.node_at(attempt.step)
        condition = " ".join(js.to_text(each.when) for each in (node, *node.holders()))
        is_by_failure = _why_passed(gate, path, explored) != "was skipped"
        for other in gates:
            if other.id not in path.approved:
                continue
            is_named = f"${other.id}.approved" in condition
            if is_named and not (is_by_failure and f"${gate.id}." in condition):
                return True
            both = any({gate.id, other.id} <= each.approved for each in explored.paths)
            if other.node.condition and not (both or is_by_failure):
                return True
        return False


def attempts_in(explored: Explored) -> Attempts:
    """Worked out once, for all the rules."""
    if not isinstance(explored.attempts, Attempts):
        explored.attempts = Attempts(explored)
    return explored.attempts


@rule("gate-fails-open", "error", "paths")
def gate_fails_open(explored: Explored) -> Iterator[Finding]:
    """A call follows a gate on one path, and runs on another with that gate skipped or failed."""
    attempts = attempts_in(explored)
    # What is declared for a request, or for a whole step, also speaks for the programs round it.
    declared = {(each.path, each.step) for each in attempts.all if each.guards}
    answered = {id(each.call) for path in explored.paths for each in path.history.exchanges}
    for attempt in attempts.all:
        call, step, path, guards = attempt
        has_own_reply = id(call) in answered and not script_of(call)
        if guards or not _acts(call) or ((path, step) in declared and not has_own_reply):
            continue
        if gate := attempts.gate_passed_by(attempt):
            yield finding_at(
                explored.steps.node_at(step),
                f"`{explored.brief(call)}` follows gate `{gate.id}`, but also runs when that gate "
                f"{_why_passed(gate, path, explored)}, on the path: {path.name}. "
                f"{_condition_for(attempt, gate, explored)} If it needs no approval, "
                f"{_exemption_for(call, explored)}.",
                on_path=path.name,
                subject=step,
                waived_in=[gate.node.ids],
            )


@rule("unapproved-call", "error", "paths")
def unapproved_call(explored: Explored) -> Iterator[Finding]:
    """A call that is declared as guarded runs without its approval."""
    for attempt in attempts_in(explored).all:
        for guard in _needing(attempt.guards).values():
            if fault := _fault_of(attempt, guard, explored):
                yield finding_at(
                    explored.steps.node_at(attempt.step),
                    f"`{explored.brief(attempt.call)}` is guarded, but runs {fault[0]}, on the "
                    f"path: {attempt.path.name}. {fault[1]}".strip(),
                    on_path=attempt.path.name,
                    subject=attempt.step,
                )


@rule("guard-not-checked", "warning", "paths")
def guard_not_checked(explored: Explored) -> Iterator[Finding]:
    """No path makes a call that a guard fits, so the guard checked nothing."""
    attempts = attempts_in(explored)
    for (step, key), call in attempts.named.items():
        if explored.guards[key] and (step, key) not in attempts.checked:
            yield finding_at(
                explored.steps.node_at(step),
                f"`{explored.brief(call)}` needs an approval, but no path made that call, so it "
                "was not checked. Give the mocks data that leads there.",
                subject=key,
            )
    for key in _needing(explored.guards):
        if key not in attempts.used:
            yield finding_at(
                None,
                f"No path makes a call that fits the guard of `mock.{spell_key(key)}`, so it "
                "checked nothing. Check that its words match the workflow's command.",
                subject=key,
            )


def _fault_of(attempt: Attempt, guard: Guard, explored: Explored) -> tuple[str, str] | None:
    """How the call runs without the approval that this guard asks for, and the way out."""
    path, gates = attempt.path, explored.steps.gates_before(attempt.step)
    if isinstance(guard, str):
        gate = next((each for each in gates if each.id == guard), None)
        known = [each.id for each in explored.steps.gates]
        if gate is None and guard in known:
            return f"before its gate `{guard}` is asked", "Move it after the gate."
        if gate is None:
            advice = did_you_mean(guard, known).strip()
            return f"with no approval, since there is no approval gate `{guard}`", advice
        if guard in path.approved:
            return None
        fault = f"although its gate `{guard}` {_why_passed(gate, path, explored)}"
    elif not gates:
        return "with no approval before it", "Put a step with `approval:` before it."
    elif path.approved.isdisjoint(each.id for each in gates):
        gate, fault = gates[-1], "with no approval before it"
    else:
        gate = attempts_in(explored).gate_passed_by(attempt)
        if (
            gates[-1].id not in path.approved
            and _why_passed(gates[-1], path, explored) != "was skipped"
        ):
            gate = gates[-1]
        if gate is None:
            return None
        fault = f"although the nearest gate, `{gate.id}`, {_why_passed(gate, path, explored)}"
    advice = _condition_for(attempt, gate, explored)
    return fault, f"{advice} If it needs no approval, write `guarded=False`."


def _why_passed(gate: ApprovalGate, path: TriedPath, explored: Explored) -> str:
    if path.status_of(gate.node.path) == "error":
        return "failed before it asked"
    failed = failure_behind(gate, path, explored.steps, gate.node.index)
    return f"was skipped when `{failed[-1]}` failed" if failed else "was skipped"


def _condition_for(attempt: Attempt, gate: ApprovalGate, explored: Explored) -> str:
    """It goes on the top-level step, since Lobster ignores a branch's."""
    step = explored.steps.nodes[attempt.step[:1]]
    condition = f"${gate.id}.approved"
    if step.condition and gate.id not in step.reads:
        condition += f" && ({step.when})"
    return f"Give `{step.name}` `when: {condition}`."


def _exemption_for(call: Call, explored: Explored) -> str:
    for key in keys_for(call, explored.mocked):
        if key in explored.mocked:
            return f"add `guarded=False` to `mock.{spell_key(key)}`"
    comment = "add `# lobster-nb: ignore gate-fails-open` to the step"
    if not explored.has_every_reply:
        return f"give its mock `guarded=False` and update the scenarios, or {comment}"
    if script_of(call) or not (call.argv or call.url):
        return comment
    prefix = (
        f"{call.method} {call.url.partition('?')[0]}" if call.url else shlex.join(call.argv[:1])
    )
    return (
        f"add `mock.guard({js.stringify(prefix)}, gate=False)`, which is `guarded=False` for a "
        "real program"
    )


def _needing(guards: Mapping[Key, Guard]) -> dict[Key, Guard]:
    """Those that ask for an approval."""
    return {key: guard for key, guard in guards.items() if guard}


def _inside(call: Call) -> list[Call]:
    """The calls that a script or a wrapper would have made, had it not been answered as a whole."""
    if script := script_of(call):
        return list(calls_in_script(script, call.step))
    if call.argv and (call.argv[0] in BUILTINS or only_starts_another(call.argv)):
        return list(calls_in_script(shlex.join(call.argv), call.step))
    return []


def _acts(call: Call) -> bool:
    """Whether it may do more than print. Of a script, its commands are asked."""
    if script := script_of(call):
        return may_write(script)
    if not call.argv:
        return True
    return not (
        call.argv[0] in BUILTINS or only_prints(call.argv) or only_starts_another(call.argv)
    )
