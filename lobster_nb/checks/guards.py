"""The rules that no call runs unapproved, and the account of which guards were checked.

A gate guards what follows it: a call that follows the gate on one path must not run on another with
that gate skipped or failed, in that step or in any other. The step's own condition may allow a skip
(see `skips.py`), but never a failure. A declared guard says more (`guarded=True` or a gate's id), or less
(`guarded=False`).
"""

from __future__ import annotations

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.paths import Explored, TriedPath, failure_behind
from lobster_nb.checks.skips import allows_skipping, doubt_about, shares_a_field
from lobster_nb.language import js
from lobster_nb.language.references import REFERENCE
from lobster_nb.language.shell.programs import may_write, only_prints, only_starts_another
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.language.step_tree import ApprovalGate, StepPath
from lobster_nb.phrases import did_you_mean
from lobster_nb.tools.calls import (
    Call,
    calls_in_script,
    calls_named_by,
    label_of,
    program_of,
    script_of,
)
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
        # The steps that make each call directly after a gate, by that gate and the program.
        self._behind: dict[tuple[str, str], dict[frozenset[str], StepPath]] = defaultdict(dict)
        for call, step, path, guards in self.all:
            approved = [g.id for g in explored.steps.gates_before(step) if g.id in path.approved]
            self._follows[step, program_of(call)].update(approved[-1:])
            if approved and all(guards.values()):
                for words in self._spellings(call, step):
                    self._behind[approved[-1], program_of(call)].setdefault(words, step)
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
        for step, key in explored.checked_elsewhere:
            if step[:1] not in explored.steps.nodes:  # a stage has another name in its export
                self.checked |= {each for each in self.named if each[1] == key}
            if key in explored.guards:
                self.checked.add((step, key))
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

    def unasked(self) -> list[str]:
        """The calls that some path makes before anybody has approved anything, in a word or two."""
        steps = self._explored.steps
        found: dict[str, int] = {}  # with the place of the first step that makes it
        named: set[StepPath] = set()
        for path in self._explored.paths:
            asked = [gate.node.index for gate in steps.gates if gate.id in path.approved]
            for call, step, _ in self._calls(path) if not path.probe else ():
                index = steps.node_at(step).index
                if index <= min(asked, default=index) and _acts(call) and not script_of(call):
                    if label := label_of(call):
                        named.add(step)
                    if label or step not in named:  # a step's own name serves if no call has one
                        found.setdefault(label or f"step {step[-1]}", index)
        return sorted(found, key=found.__getitem__)

    def _spellings(self, call: Call, step: StepPath) -> list[frozenset[str]]:
        """The call's words as it was made, and as the step writes it, which no data changes."""
        action = self._explored.steps.node_at(step).action
        written = [
            each
            for each in calls_named_by(action)
            if each.argv and label_of(each) == label_of(call)
        ]
        # A text that the author typed in tells two messages apart, as a word would.
        typed = js.render(action.stdin or "")
        extra = [] if REFERENCE.search(typed) or not typed else [typed]
        return [frozenset([*_words_of(each), *extra]) for each in (call, *written)]

    def approved_elsewhere(self, attempt: Attempt, gate: ApprovalGate) -> StepPath | None:
        """Another step that makes this call after the gate. Added words do not make it a new call."""
        known = self._behind.get((gate.id, program_of(attempt.call)), {})
        if not known or gate.id in self._follows[attempt.step, program_of(attempt.call)]:
            return None
        for own in self._spellings(attempt.call, attempt.step):
            for words, step in known.items():
                # A program's name alone says too little of what it is asked to do.
                if words and (words == own or (len(words) > 1 and words < own)):
                    return step
        return None

    def gate_passed_by(self, attempt: Attempt) -> ApprovalGate | None:
        """A gate that the call follows on some path, and that nobody was asked at on this one."""
        gates = self._explored.steps.gates_before(attempt.step)
        follows = self._follows[attempt.step, program_of(attempt.call)]
        for gate in reversed(gates):
            if gate.id in attempt.path.approved:
                break
            is_behind = gate.id in follows or self.approved_elsewhere(attempt, gate)
            if is_behind and not (
                self.is_meant(attempt, gate) or self._is_excused(attempt, gate, gates)
            ):
                return gate
        return None

    def is_meant(self, attempt: Attempt, gate: ApprovalGate) -> bool:
        """Whether sound data skipped the gate, and the step's condition provides for that."""
        node, path = self._explored.steps.node_at(attempt.step), attempt.path
        # A step of its own for the small sums need not name the gate that the large ones have.
        is_the_other_branch = shares_a_field(node, gate) and self.approved_elsewhere(attempt, gate)
        if not (allows_skipping(node, gate) or is_the_other_branch):
            return False
        is_skipped = path.status_of(gate.node.path) == "skipped"
        return is_skipped and not doubt_about(gate, path, gate.node.index)

    def _is_excused(self, attempt: Attempt, gate: ApprovalGate, gates: list[ApprovalGate]) -> bool:
        """An earlier approval serves if the step's condition names it, or if it is an alternative.

        Two gates are alternatives if no path asks both. A failure makes neither case safe.
        """
        explored, path = self._explored, attempt.path
        node = explored.steps.node_at(attempt.step)
        condition = " ".join(js.to_text(each.when) for each in (node, *node.holders()))
        if _why_passed(gate, path, explored) != "was skipped":
            return False
        for other in gates:
            if other.id not in path.approved:
                continue
            if f"${other.id}.approved" in condition:
                return True
            both = any({gate.id, other.id} <= each.approved for each in explored.paths)
            if other.node.condition and not both:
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
            other = attempts.approved_elsewhere(attempt, gate)
            where = f" in step `{other[-1]}`" if other else ""
            why = _why_passed(gate, path, explored)
            if why == "was skipped" and (doubt := doubt_about(gate, path, gate.node.index)):
                why += f" when {doubt}"
            yield finding_at(
                explored.steps.node_at(step),
                f"`{explored.brief(call)}` follows gate `{gate.id}`{where}, but also runs when that "
                f"gate {why}, on the path: {path.name}. "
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
    if attempts_in(explored).is_meant(attempt, gate):
        return fault, (
            "A declared guard allows no skip. If this one is meant, take the guard off, and the "
            f"step's condition is checked in its place. If not: {advice}"
        )
    return fault, f"{advice} If it needs no approval, write `guarded=False`."


def _why_passed(gate: ApprovalGate, path: TriedPath, explored: Explored) -> str:
    if path.status_of(gate.node.path) == "error":
        return "failed before it asked"
    failed = failure_behind(gate, path, explored.steps, gate.node.index)
    return f"was skipped when `{failed[-1]}` failed" if failed else "was skipped"


def _condition_for(attempt: Attempt, gate: ApprovalGate, explored: Explored) -> str:
    """It goes on the top-level step, since Lobster ignores a branch's."""
    step = explored.steps.nodes[attempt.step[:1]]
    if other := attempts_in(explored).approved_elsewhere(attempt, gate):
        return f"Take the call out of `{step.name}`, and leave it to `{other[-1]}`."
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


def _words_of(call: Call) -> list[str]:
    if call.url:
        return [f"{call.method} {call.url}", call.stdin]
    if call.tool:
        args = call.args.items() if isinstance(call.args, dict) else ()
        return [program_of(call), *map(js.stringify, map(list, args))]
    return call.argv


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
