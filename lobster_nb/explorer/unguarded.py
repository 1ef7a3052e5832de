"""With no guard declared, still look: what runs after a gate, and also when that gate is passed by."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Mapping, Sequence

from lobster_nb.explorer.findings import Findings
from lobster_nb.explorer.guards import how_it_was_passed
from lobster_nb.explorer.plans import program_of
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.explorer.step_map import ApprovalGate, StepMap
from lobster_nb.language import js
from lobster_nb.language.shell.programs import only_prints, reads_the_clock
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.tools.calls import Call, StepPath, script_of
from lobster_nb.tools.mocked.mocks import spell_key
from lobster_nb.tools.named_calls import calls_in_script
from lobster_nb.tools.responder import Guard, Key, guards_on, keys_for

_Place = tuple[StepPath, str]


class UnguardedCheck:
    def __init__(
        self, guards: Mapping[Key, Guard], mocked: Sequence[Key], steps: StepMap, findings: Findings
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
