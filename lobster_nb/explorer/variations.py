"""The plans that branch off one rerun: other answers, failing calls, and other data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from lobster_nb.engine.gates import Answer
from lobster_nb.explorer import steering
from lobster_nb.explorer.edges import edges_in, is_at
from lobster_nb.explorer.faults import (
    CallKey,
    Deviation,
    Moment,
    Plan,
    changed,
)
from lobster_nb.explorer.probes import probes_of
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.explorer.situations import Situations
from lobster_nb.explorer.steering import Steering, answers_to_try, derived_answers
from lobster_nb.language import js, schema
from lobster_nb.language.references import ARG, REFERENCE, arg_variable
from lobster_nb.language.shell.programs import read_text
from lobster_nb.language.shell.script import plain_command
from lobster_nb.language.step_tree import ResultField, StepNode, StepPath, StepTree
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.calls import LLM_TOOL, Exchange, RealCall, program_of
from lobster_nb.tools.history import Decision

# A step's calls of one program are all made to fail, up to this many, unless they are a loop's.
_MAX_CALLS_OF_A_KIND = 12
# Each failure reruns the workflow, so a long one fails only a sample of its plain steps.
_MAX_PLAIN_STEPS = 120
_SAMPLE_SIZE = 10
# Up to this many boolean args are tried in every combination, and more than that one at a time.
_MAX_COMBINED_ARGS = 4
# How the choices at one moment are ordered.
_REAL_COMMAND, _GATE, _FAILURE, _DATA = range(4)


class Variations:
    """Each choice is tried once, and again only in a new situation (see `situations.py`)."""

    def __init__(self, original: Execution, steps: StepTree, named_gates: Iterable[str]) -> None:
        self._original = original
        self._steps = steps
        self._steering = Steering(steps)
        self._situations = Situations(steps, named_gates)
        self._edges = [each for each in edges_in(steps) if each.field in self._steering.tests]
        self._is_read = {each for node in steps.nodes.values() for each in node.inputs}
        self._tried: set[Hashable] = set()
        self.steps_left_out: set[StepPath] = set()
        self.rounds_left_out: set[StepPath] = set()

    def of(self, rerun: Rerun) -> Iterator[Plan]:
        """The plans that build on a rerun keep its args."""
        if rerun.plan.is_at_an_edge:
            return
        yield from self._other_args(rerun)
        for plan in (*self._other_choices(rerun), *self._at_edges(rerun)):
            yield replace(plan, args=rerun.plan.args)

    def _other_choices(self, rerun: Rerun) -> Iterator[Plan]:
        for decision in rerun.execution.history.decisions:
            yield from self._other_answers(rerun, decision)
        calls = self._calls_to_vary(rerun)
        yield from self._real_failures(rerun)
        for index, exchange, repeats_a_round in calls:
            yield from self._failures(rerun, index, exchange, repeats_a_round)
        yield from self._other_data(rerun)
        for index, exchange, repeats_a_round in calls:
            if not repeats_a_round:
                yield from self._other_model_answers(rerun, index, exchange)
                yield from self._probes(rerun, exchange)

    def _is_new(self, *key: Hashable) -> bool:
        """Whether the key is met for the first time. Asking marks it as met."""
        is_new = key not in self._tried
        self._tried.add(key)
        return is_new

    def _is_first_try(self, rerun: Rerun, moment: Moment, *choice: Hashable) -> bool:
        """Each of the author's and the schema's responses is a start from which all is tried."""
        plan, is_new = rerun.plan, self._is_new(*choice)
        if plan.deviations or plan.is_derived or moment < plan.latest:
            return is_new
        return self._is_new(*choice, repr(plan.answers)) or is_new

    def _plan_with(
        self,
        rerun: Rerun,
        deviation: Deviation,
        moment: Moment,
        is_first_try: bool,
        situations: Iterable[Hashable],
    ) -> Iterator[Plan]:
        """The rerun's plan with one more deviation, if that is worth a run."""
        plan = rerun.plan
        is_later = moment > plan.latest
        if deviation in plan.deviations or not (is_later or is_first_try):
            return
        choice = deviation.key, deviation.words, deviation.is_real_command
        new_situations = (
            [each for each in situations if self._is_new(choice, each)] if is_later else []
        )
        if not (is_first_try or new_situations):
            return
        yield Plan(
            plan.answers,
            (*plan.deviations, deviation),
            max(moment, plan.latest),
            is_derived=plan.is_derived or not (is_first_try and deviation.is_failure),
            is_a_repeat=not is_first_try,
        )

    # Args.

    def _other_args(self, rerun: Rerun) -> Iterator[Plan]:
        """Each boolean arg that a condition depends on gets its other value."""
        plan = rerun.plan
        if plan.answers or plan.deviations:
            return
        switches = {
            name: other
            for name, value in self._original.args.items()
            if (other := _opposite_of(value)) is not None and self._decides_a_step(name)
        }
        if plan.args and len(switches) > _MAX_COMBINED_ARGS:
            return
        for name, other in switches.items():
            args = {**plan.args, name: other}
            if name not in plan.args and self._is_new("args", frozenset(args)):
                yield Plan(args=args, is_derived=True, is_a_repeat=bool(plan.args))

    def _decides_a_step(self, arg: str) -> bool:
        spellings = (f"${{{arg}}}", arg_variable(arg), "LOBSTER_ARGS_JSON")
        for node in filter(self._situations.matters, self._steps.nodes.values()):
            action = node.action
            texts = [action.shell, action.pipeline, action.stdin, dict(node.env)]
            texts += [getattr(each.action, "workflow_args", "") for each in node.holders()]
            text = "\n".join(js.render(each) for each in texts if each)
            if any(each in text for each in spellings if each):
                return True
        return False

    # Gates.

    def _other_answers(self, rerun: Rerun, decision: Decision) -> Iterator[Plan]:
        plan, pause = rerun.plan, decision.pause
        moment = rerun.execution.position_of(pause), decision.calls_before, _GATE
        if pause.gate in plan.answers or moment < plan.latest:
            return

        def answering(answer: Answer, *, is_derived: bool, is_a_repeat: bool = False) -> Plan:
            answers = {**plan.answers, pause.gate: answer}
            return Plan(answers, plan.deviations, moment, is_derived, is_a_repeat=is_a_repeat)

        first, *others = answers_to_try(pause, self._original)
        # Declining ends a run, so after a deviation it adds nothing unless the gate is new.
        is_new_gate = self._is_first_try(rerun, moment, "gate", pause.gate)
        for answer in others:
            if answer.goes_on or is_new_gate:
                yield answering(answer, is_derived=plan.is_derived)
        if first.kind != "respond":
            return
        known = {js.stringify_sorted(each.response) for each in (first, *others)}
        for answer in derived_answers(pause, first, self._wanted_responses(rerun, pause.gate)):
            spelling = js.stringify_sorted(answer.response)
            if spelling not in known:
                known.add(spelling)
                is_a_repeat = not self._is_new("response", pause.gate, spelling)
                yield answering(answer, is_derived=True, is_a_repeat=is_a_repeat)

    def _wanted_responses(self, rerun: Rerun, gate: str) -> dict[tuple[str, ...], list[js.Value]]:
        wanted = {}
        for field in self._steering.tests:
            if field.step == (gate,) and field.names[0] != "stdout":
                values = self._steering.other_values(field, rerun.value_of)
                wanted[field.names[1:]] = [value for value, _ in values]
        return wanted

    # Failures.

    def _calls_to_vary(self, rerun: Rerun) -> list[tuple[int, Exchange, bool]]:
        """The calls, each with its position and whether an earlier round has made one like it."""
        groups: dict[tuple[StepPath, str], list[tuple[int, Exchange]]] = defaultdict(list)
        for index, exchange in enumerate(rerun.execution.history.exchanges):
            if rerun.can_change(exchange):
                groups[rerun.key_of(exchange)[:2]].append((index, exchange))
        plain = [place for place in groups if self._is_plain(self._steps.node_at(place[0]))]
        if len(plain) > _MAX_PLAIN_STEPS and not self.steps_left_out:
            # The first, the last, and others at even distances between them.
            last, gaps = len(plain) - 1, _SAMPLE_SIZE - 1
            sample = {plain[round(n * last / gaps)] for n in range(_SAMPLE_SIZE)}
            self.steps_left_out = {place[0] for place in plain if place not in sample}
        chosen = []
        for (path, _), calls in groups.items():
            if path not in self.steps_left_out:
                chosen += self._few_of(path, calls)
        return sorted(chosen, key=lambda each: each[0])

    def _few_of(
        self, path: StepPath, calls: list[tuple[int, Exchange]]
    ) -> list[tuple[int, Exchange, bool]]:
        """A loop's rounds are alike, so the first two calls and the last stand for them all.

        Where a few first arguments recur, as `git add` and `git commit` do, each is a kind of its own.
        """
        if len(calls) <= _MAX_CALLS_OF_A_KIND and not self._steps.node_at(path).is_in_a_loop:
            return [(index, exchange, False) for index, exchange in calls]
        kinds: dict[object, int] = {}
        for index, exchange in calls:
            kinds.setdefault(tuple(exchange.call.argv[1:2]), index)
        firsts = {calls[0][0]}
        if len(kinds) <= min(_MAX_CALLS_OF_A_KIND, len(calls) // 2):
            firsts = set(kinds.values())
        wanted = {*firsts, *(index for index, _ in calls[:2]), calls[-1][0]}
        if len(wanted) < len(calls):
            self.rounds_left_out.add(path)
        return [(i, exchange, i not in firsts) for i, exchange in calls if i in wanted]

    def _is_plain(self, node: StepNode) -> bool:
        """Whether failing the step tells nothing of gates: it is one call, and no condition reads it."""
        return _is_one_call(node) and not (node.is_gate or self._situations.matters(node))

    def _failures(
        self, rerun: Rerun, index: int, exchange: Exchange, repeats_a_round: bool
    ) -> Iterator[Plan]:
        key = rerun.key_of(exchange)
        if any(each.key == key for each in rerun.plan.deviations):
            return
        if repeats_a_round and rerun.plan.deviations:
            return
        deviation = Deviation(key, "fails", names_its_call=rerun.has_several_kinds(exchange.path))
        for plan in self._failing(rerun, deviation, index, _FAILURE):
            yield replace(plan, repeats_a_round=repeats_a_round)

    def _real_failures(self, rerun: Rerun) -> Iterator[Plan]:
        history, firsts = rerun.execution.history, dict[StepPath, RealCall]()
        for command in history.real_commands:
            firsts.setdefault(command.path, command)
        for path, command in firsts.items():
            if rerun.status_of(path) == "error":
                continue
            key, is_named = (
                CallKey(path, program_of(command.call), 1),
                rerun.has_several_kinds(path),
            )
            deviation = Deviation(key, "fails", is_real_command=True, names_its_call=is_named)
            yield from self._failing(rerun, deviation, command.calls_before, _REAL_COMMAND)

    def _failing(self, rerun: Rerun, deviation: Deviation, index: int, rank: int) -> Iterator[Plan]:
        node = self._steps.node_at(deviation.key.path)
        situations: list[Hashable] = []
        failed_here = [
            d for d in rerun.plan.deviations if d.key.path[0] == node.path[0] and d.is_failure
        ]
        is_one_call = _is_one_call(node)
        continues = any(each.goes_on_after_failing for each in (node, *node.holders()))
        if (continues or not is_one_call) and len(failed_here) < 2:
            situations += self._situations.keys_for(rerun, node, None)
        if not is_one_call:  # its own `||` or `trap` may then make a guarded call
            gates = self._steps.gates_before(node.path)
            situations.append(tuple(gate.id in rerun.tried.approved for gate in gates))
        moment = node.index, index, rank
        is_first_try = self._is_first_try(rerun, moment, "failure", deviation)
        return self._plan_with(rerun, deviation, moment, is_first_try, situations)

    # Data.

    def _other_data(self, rerun: Rerun) -> Iterator[Plan]:
        for rank, field in enumerate(self._steering.tests):
            is_steered = any(each.steers == field for each in rerun.plan.deviations)
            has_run = rerun.status_of(field.step) == "ok"
            if has_run and not is_steered and not self._has_no_item(rerun, field):
                yield from self._other_values(rerun, field, _DATA + rank)

    def _has_no_item(self, rerun: Rerun, field: ResultField) -> bool:
        """Whether the field is inside a loop's list that is empty on this path."""
        lists = (ResultField(field.step, field.names[:end]) for end in range(1, len(field.names)))
        return any(each in self._steering.tests and rerun.value_of(each) == [] for each in lists)

    def _other_values(self, rerun: Rerun, field: ResultField, rank: int) -> Iterator[Plan]:
        calls = steering.source_calls(rerun, self._steps, field)
        may_force = self._may_force(field, calls)
        if not (calls or may_force):
            return
        exchanges = rerun.execution.history.exchanges
        choices = [each for call in calls for each in steering.model_choices(call)]
        preferred = [value for at, value in choices if at[-1:] in (field.names[-1:], ())]
        for value, arrives in self._steering.other_values(field, rerun.value_of, preferred):
            found = steering.guesses(rerun, calls, field, value)
            deviations = [deviation for deviation, _ in found]
            if may_force:
                deviations.append(steering.forcing(field, value))
            if not deviations:
                continue
            node = self._steps.node_at(deviations[0].key.path)
            if found:
                index = next(n for n, each in enumerate(exchanges) if each is found[0][1])
            else:
                index = sum(
                    self._steps.node_at(each.path).index <= node.index for each in exchanges
                )
            is_first_try = self._is_new("data", deviations[0].key, deviations[0].words)
            if is_first_try:  # so an edge need not try it again
                self._is_new_value(rerun.plan, field, value)
            situations = self._situations.keys_for(rerun, node, field)
            moment = node.index, index, rank
            for plan in self._plan_with(rerun, deviations[0], moment, is_first_try, situations):
                yield replace(plan, arrives=arrives, alternatives=tuple(deviations[1:]))

    def _is_new_value(self, plan: Plan, field: ResultField, value: js.Value) -> bool:
        others = tuple(each for each in plan.deviations if each.steers != field)
        return self._is_new("value", repr((plan.answers, plan.args)), others, field, repr(value))

    def _at_edges(self, rerun: Rerun) -> Iterator[Plan]:
        plan, history = rerun.plan, rerun.execution.history
        for edge in () if plan.is_forced else self._edges:
            was_decided = edge.node.path in history.reached or edge.node.path in history.skipped
            values = edge.values_in(rerun) if was_decided else []
            if not (values and self._is_new("edge", edge)):
                continue
            for value in values:
                is_known = is_at(value, rerun.value_of(edge.field))
                if not is_known and self._is_new_value(plan, edge.field, value):
                    yield from self._giving(rerun, edge.field, value)

    def _giving(self, rerun: Rerun, field: ResultField, value: js.Value) -> Iterator[Plan]:
        """The rerun's plan with just this value in the field, if a response or a reply can give it."""
        plan = Plan(rerun.plan.answers, rerun.plan.deviations, is_derived=True, is_at_an_edge=True)
        for pause, answer, _ in rerun.execution.history.decisions:
            if field.step == (pause.gate,) and answer.kind == "respond":
                response = steering.with_value(answer.response, field.names[1:], value)
                if not schema.violations(pause.request["responseSchema"], response):
                    answers = {**plan.answers, pause.gate: Answer("respond", response)}
                    yield replace(plan, answers=answers)
                return
        calls = steering.source_calls(rerun, self._steps, field)
        if found := [each for each, _ in steering.guesses(rerun, calls, field, value)]:
            kept = [each for each in plan.deviations if each.steers != field]
            yield replace(
                plan,
                deviations=(*kept, found[0]),
                arrives=partial(is_at, value),
                alternatives=tuple(found[1:]),
            )

    def _may_force(self, field: ResultField, calls: list[Exchange]) -> bool:
        """Where no reply moves a field, a gate that can be passed is still worth trying both ways."""
        if not any(gate.node.can_be_passed for gate in self._steps.gates):
            return False
        # A model's schema, and a response's, say all that the field can be.
        if any(each.call.tool == LLM_TOOL and each.path == field.step for each in calls):
            return False
        return field.names[0] != "response" and not _is_constant(self._steps.node_at(field.step))

    def _other_model_answers(self, rerun: Rerun, index: int, exchange: Exchange) -> Iterator[Plan]:
        assert exchange.reply
        key = rerun.key_of(exchange)
        if any(each.key == key for each in rerun.plan.deviations):
            return
        moment = self._steps.node_at(exchange.path).index, index, _DATA
        choices = [steering.setting(key, *each) for each in steering.model_choices(exchange)]
        for deviation in (*choices, *steering.awkward_answers(key, exchange)):
            if changed(exchange.reply, exchange.call, deviation):
                is_first_try = self._is_new("data", key, deviation.words)
                yield from self._plan_with(rerun, deviation, moment, is_first_try, ())

    def _probes(self, rerun: Rerun, exchange: Exchange) -> Iterator[Plan]:
        """They are made once for each call whose output is read, on a path that went well."""
        key = rerun.key_of(exchange)
        if rerun.execution.status != "ok" or rerun.plan.deviations or rerun.plan.args:
            return
        node = self._steps.node_at(exchange.path)
        is_read = not self._is_read.isdisjoint([node, *node.holders()])
        if self._steps.program.stages:
            is_read = node.index < len(self._steps.nodes) - 1
        if (is_read or self._situations.matters(node)) and self._is_new("probe", key):
            for deviation in probes_of(key):
                yield Plan(rerun.plan.answers, (deviation,), is_derived=True, is_probe=True)


def _opposite_of(value: js.Value) -> js.Value:
    """Of a boolean, which may be spelt as text. None for any other value."""
    if isinstance(value, bool):
        return not value
    return {"true": "false", "false": "true"}.get(value) if isinstance(value, str) else None


def _is_one_call(node: StepNode) -> bool:
    """Whether the step has no shell logic that could act on a failure."""
    if not node.action.shell:
        return "--shell" not in node.action.pipeline
    text = REFERENCE.sub("x", ARG.sub("x", node.action.shell))
    return plain_command(text, {}) is not None


def _is_constant(node: StepNode) -> bool:
    """Whether the step only prints what its text spells out, or passes such a result on."""
    action = node.action
    if node.children or action.pipeline or getattr(action, "input", None):
        return False
    text = REFERENCE.sub("", action.shell + js.render(action.stdin or ""))
    only_prints = all(argv[0] in ("echo", "printf") for argv in read_text(action.shell).commands)
    return only_prints and not {"$", "`"} & set(text) and all(map(_is_constant, node.inputs))
