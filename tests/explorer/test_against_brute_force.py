"""The explorer's verdict on guards, against trying everything.

Each generated workflow is run with every combination of failing calls, data and answers. The oracle
uses only `run`, and judges each run from its steps and calls, so it shares no logic with the
explorer. `EXAMPLES=5000 pytest tests/explorer/test_against_brute_force.py -s` goes deeper.
"""

import json
import math
import os
from collections import Counter
from dataclasses import dataclass, field
from functools import partial

import pytest
from hypothesis import Phase, assume, given, note, settings
from hypothesis import strategies as st

from lobster_nb import LobsterError, Mocks, Reply, explore, run

pytestmark = pytest.mark.usefixtures("project")

# What a condition may compare each field of a reply with, and what a user's mock may say.
LITERALS = {"amount": [10, 100], "kind": ["urgent", "spam"], "ok": [True, False]}
SAMPLES = {"amount": [5, 50, 100, 500], "kind": ["urgent", "spam", "plain"], "ok": [True, False]}
SIGNS = {"amount": [">", ">=", "<", "<=", "==", "!="], "kind": ["==", "!="], "ok": ["==", "!="]}
MAX_DATA_COMBINATIONS = 24  # brute force multiplies these by the failures and the answers


@dataclass
class Condition:
    text: str
    reads: set  # the ids of steps, and "item"
    comparisons: list = field(default_factory=list)  # each is (step or "item", field, literal)
    facts: set = field(default_factory=set)  # each is (step, fact, whether it is wanted true)


@dataclass
class Step:
    id: str
    is_gate: bool = False
    reply: dict | None = None  # None if the step calls nothing
    guard: bool | str = False
    when: Condition | None = None
    on_error: str = "stop"
    over: str = ""  # for a loop, the step whose list it takes; its call is then in its body
    body_when: Condition | None = None
    source: str = "mock"  # of its data, for the explorer. It may also be "arg" or "script".

    @property
    def has_data(self):
        return self.reply is not None and not self.over

    def as_written(self):
        written = {"id": self.id}
        if self.over:
            body = {"id": f"{self.id}_body", "run": f"tool {self.id}"}
            if self.body_when:
                body["when"] = self.body_when.text
            written |= {"for_each": f"${self.over}.json.rows", "steps": [body]}
        elif self.reply is not None:
            written["run"] = f"tool {self.id}"
        if self.is_gate:
            written["approval"] = "Go on?"
        if self.when:
            written["when"] = self.when.text
        if self.on_error != "stop":
            written["on_error"] = self.on_error
        return written


def text_of(steps):
    return "steps:\n" + "".join(f"  - {json.dumps(step.as_written())}\n" for step in steps)


# Generating workflows


def chance(draw, times, out_of):
    """Hypothesis leans to the first option, so that is the likelier answer."""
    options = [False] * (out_of - times) + [True] * times
    return draw(st.sampled_from(sorted(options, key=options.count, reverse=True)))


def draw_comparison(draw, owner):
    name = draw(st.sampled_from(list(LITERALS)))
    sign = draw(st.sampled_from(SIGNS[name]))
    literal = draw(st.sampled_from(LITERALS[name]))
    text = f"${owner}.json.{name} {sign} {json.dumps(literal)}"
    return Condition(text, {owner}, [(owner, name, literal)])


def draw_fact(draw, earlier, in_loop):
    """One comparison, or one fact about how an earlier step went."""
    if in_loop and chance(draw, 2, 3):
        return draw_comparison(draw, "item")
    commands = [each for each in earlier if each.has_data and not each.is_gate]
    step = draw(st.sampled_from(commands[-1:] * len(earlier) + earlier))  # often the last command
    facts = []
    if step.has_data:
        facts += ["json"] * 4
    if step.reply is not None:
        facts += ["error"] * 2
    facts.append("skipped")
    if step.is_gate:
        facts += ["approved"] * 2
    fact = draw(st.sampled_from(facts))
    if fact == "json":
        return draw_comparison(draw, step.id)
    negation = draw(st.sampled_from(["!", ""]))
    return Condition(f"{negation}${step.id}.{fact}", {step.id}, [], {(step.id, fact, not negation)})


def draw_condition(draw, earlier, in_loop=False, depth=2):
    sign = ""
    if depth:
        sign = draw(st.sampled_from(["", "", "", "!", "&&", "||"]))
    if not sign:
        return draw_fact(draw, earlier, in_loop)
    left = draw_condition(draw, earlier, in_loop, depth - 1)
    if sign == "!":
        facts = {(step, fact, not is_wanted) for step, fact, is_wanted in left.facts}
        return Condition(f"!({left.text})", left.reads, left.comparisons, facts)
    right = draw_condition(draw, earlier, in_loop, depth - 1)
    text = f"({left.text}) {sign} ({right.text})"
    comparisons = left.comparisons + right.comparisons
    return Condition(text, left.reads | right.reads, comparisons, left.facts | right.facts)


def draw_record(draw):
    return {name: draw(st.sampled_from(values)) for name, values in SAMPLES.items()}


def draw_step(draw, name, earlier, role):
    step = Step(name)
    kinds = []
    if role in ("gate", "any"):
        kinds += ["gate", "gate with a command"]
    sources = [each.id for each in earlier if each.has_data]
    if role != "gate":
        kinds += ["command", "command"]
        if sources:
            kinds.append("loop")
    kind = draw(st.sampled_from(kinds))
    step.is_gate = kind.startswith("gate")
    if kind != "gate":
        rows = [draw_record(draw) for _ in range(draw(st.sampled_from([1, 2, 0])))]
        step.reply = draw_record(draw) | {"rows": rows}
        step.on_error = draw(st.sampled_from(["continue", "stop", "continue", "skip_rest"]))
    if kind == "loop":
        step.over = draw(st.sampled_from(sources))
        if chance(draw, 3, 4):
            step.body_when = draw_condition(draw, earlier, in_loop=True)
    # A condition on a gate tends to make a workflow unsafe, and one on a guarded step safe.
    if earlier and chance(draw, {"gate": 5, "guarded": 2}.get(role, 3), 6):
        step.when = draw_condition(draw, earlier)
    if role == "guarded":
        step.guard = True
        gates = [each.id for each in earlier if each.is_gate]
        if gates and chance(draw, 1, 3):
            step.guard = draw(st.sampled_from(gates))
        if gates and chance(draw, 1, 6):  # as a careful author would
            step.when = Condition(f"${gates[-1]}.approved", {gates[-1]})
        elif gates and chance(draw, 1, 5):  # as one would who asks only sometimes
            gate = gates[-1]
            text = f"${gate}.approved || ${gate}.skipped"
            step.when = Condition(text, {gate}, [], {(gate, "skipped", True)})
    return step


# Random steps seldom make the hard cases, so a workflow ends in one of these series of roles.
ENDINGS = [
    ["gate", "command", "gate", "guarded"],
    ["command", "gate", "guarded"],
    ["gate", "command", "any", "gate", "guarded"],
    ["command", "any", "gate", "any", "guarded"],
    ["command", "gate", "guarded", "gate", "guarded"],
    ["any", "any", "guarded"],
]


@st.composite
def workflows(draw):
    ending = draw(st.sampled_from(ENDINGS))
    roles = ["any"] * draw(st.integers(0, 2)) + ending
    steps = []
    for name, role in zip("abcdefg", roles, strict=False):
        steps.append(draw_step(draw, name, steps, role))
    sizes = [len(each) for fields in values_to_try(steps).values() for each in fields.values()]
    assume(math.prod(sizes) <= MAX_DATA_COMBINATIONS)
    return steps


# The oracle


class Choices:
    """Goes through every sequence of choices, like an odometer.

    A run asks for a choice only when it gets there, so what a run never reaches is not multiplied
    in. Each run repeats the choices of the one before, up to the last that has an option left.
    """

    def __init__(self):
        self.wheels = []  # for each choice: the option taken, and how many there are
        self.position = 0

    def pick(self, options):
        if self.position == len(self.wheels):
            self.wheels.append([0, len(options)])
        taken = self.wheels[self.position][0]
        self.position += 1
        return options[taken]

    def advance(self):
        """Turn to the next sequence. False means that all have been tried."""
        self.position = 0
        while self.wheels:
            self.wheels[-1][0] += 1
            if self.wheels[-1][0] < self.wheels[-1][1]:
                return True
            self.wheels.pop()
        return False


def values_around(literal):
    if isinstance(literal, bool):
        return [True, False]
    if isinstance(literal, str):
        return [literal, "something else"]
    return [literal - 1, literal, literal + 1]


def values_to_try(steps):
    """For each reply, and for the rows in it, the values of each field that is compared."""
    values = {}
    for step in steps:
        for condition in filter(None, [step.when, step.body_when]):
            for owner, name, literal in condition.comparisons:
                if owner == "item":
                    owner = f"{step.over}.rows"
                known = values.setdefault(owner, {}).setdefault(name, [])
                known += [each for each in values_around(literal) if each not in known]
    return values


def chosen_reply(step, steps, values, choices, call):
    def chosen_fields(owner):
        return {name: choices.pick(options) for name, options in values.get(owner, {}).items()}

    if step.source != "arg" and choices.pick(["succeeds", "fails"]) == "fails":
        return Reply(exit_code=1)
    reply = step.reply | chosen_fields(step.id)
    if any(each.over == step.id for each in steps):
        # Two loops over one list may each need a row of their own.
        most = sum(1 for each in steps if each.over == step.id)
        count = choices.pick(range(min(most, 2) + 1))
        reply["rows"] = [chosen_fields(f"{step.id}.rows") for _ in range(count)]
    return reply


def every_run(steps):
    """Each run that can happen, taken to its end."""
    text, values, choices, mocks = text_of(steps), values_to_try(steps), Choices(), Mocks()
    for step in steps:
        if step.reply is not None:
            mocks.command(f"tool {step.id}")(partial(chosen_reply, step, steps, values, choices))
    while True:
        try:
            done = run(text, mocks=mocks)
            while done.status == "needs_approval":
                choices.pick([done.approve, done.reject])()
        except LobsterError as error:
            done = error.run
        yield done
        if not choices.advance():
            return


def depended_on(step, steps):
    """The steps that its condition reads, and those that their conditions read, and so on."""
    found = set()
    for other in steps:
        if step.when and other.id in step.when.reads:
            found |= {other.id} | depended_on(other, steps)
    return found


def why_unapproved(guarded, steps, statuses):
    """Why a call of this step is unapproved in a run whose steps went so, or None."""
    before = steps[: steps.index(guarded)]
    gates = [step for step in before if step.is_gate]
    approved = [gate.id for gate in gates if statuses[gate.id] == "ok"]
    if guarded.guard is not True:
        if guarded.guard in approved:
            return None
        return "its own gate was not approved"
    if not approved:
        return "nothing was approved"
    nearest = gates[-1]
    if statuses[nearest.id] == "error":
        return "the nearest gate failed"
    if statuses[nearest.id] == "skipped":
        causes = depended_on(nearest, steps)
        for step in reversed(before):
            if step.id in approved:
                break
            if step.id in causes and statuses[step.id] == "error":
                return "a failure skipped the nearest gate"
    return None


def find_unapproved_call(steps):
    """The reason for one unapproved call, with the run that has it, or None."""
    for done in every_run(steps):
        statuses = {name: done.steps[name].status for name in done.steps}
        called = {call.argv[1] for call in done.calls}
        for step in steps:
            if step.guard and step.id in called:
                reason = why_unapproved(step, steps, statuses)
                if reason:
                    return reason, step.id, statuses
    return None


# The comparison


def explored(steps):
    """The report that a user gets, who wrote one fixed reply for each command."""
    mocks = Mocks()
    for step in steps:
        if step.reply is not None:
            mocks.command(f"tool {step.id}", json=step.reply, guarded=step.guard)
    try:
        started = run(text_of(steps), mocks=mocks)
    except LobsterError as error:
        started = error.run
    return explore(started)


def test_the_explorer_finds_an_unapproved_call_exactly_when_there_is_one():
    verdicts = Counter()

    @settings(phases=[Phase.generate])  # shrinking a workflow takes minutes
    @given(workflows())
    def compare(steps):
        found, report = find_unapproved_call(steps), explored(steps)
        note(f"{text_of(steps)}\nBrute force found: {found}\n{report}")
        refused = any("is guarded" in problem for problem in report.problems)
        assert refused if found else not refused or passes_a_gate_by(steps)
        if found:
            verdicts[found[0]] += 1
        else:
            verdicts["safe"] += 1

    compare()
    print(dict(verdicts))
    assert 0.2 < verdicts["safe"] / verdicts.total() < 0.8, verdicts


def is_skipped_on_purpose(step, gate, steps, statuses):
    """The step's condition allows the skip, and the gate's condition had all of its data."""
    facts = {fact for each in (step.when, step.body_when) if each for fact in each.facts}
    if statuses[gate] != "skipped" or not facts & {
        (gate, "approved", True),
        (gate, "skipped", True),
    }:
        return False
    [gate] = [each for each in steps if each.id == gate]
    has_data = all(statuses[owner] == "ok" for owner, _, _ in gate.when.comparisons)
    return has_data and all(statuses[each] != "error" for each in depended_on(gate, steps))


def is_passed_by_failure(gate, steps, statuses):
    """Whether the gate failed, or a step that decides it did and nobody has approved since."""
    index = [each.id for each in steps].index(gate)
    causes = {gate, *depended_on(steps[index], steps)}
    for step in reversed(steps[: index + 1]):
        if step.is_gate and statuses[step.id] == "ok":
            return False
        if step.id in causes and statuses[step.id] == "error":
            return True
    return False


def passes_a_gate_by(steps):
    """Whether a call follows a gate in one run, and is made in another with that gate not asked.

    An earlier approval excuses it only if the step's condition names it, or no run asks both gates,
    and never if a failure is why the gate was not asked. The step's condition may also allow a skip.
    """
    follows, unasked, together = set(), [], []
    for done in every_run(steps):
        approved = {
            each.id
            for each in steps
            if each.is_gate and each.id in done.steps and done.steps[each.id].status == "ok"
        }
        together.append(approved)
        statuses = {name: done.steps[name].status for name in done.steps}
        called = {call.argv[1] for call in done.calls}
        for index, step in enumerate(steps):
            if step.id not in called or step.source == "arg":
                continue
            gates = [each.id for each in steps[:index] if each.is_gate]
            for gate in reversed(gates):
                if gate in approved:
                    follows.add((step.id, gate))
                    break
                if not is_skipped_on_purpose(step, gate, steps, statuses):
                    is_by_failure = is_passed_by_failure(gate, steps, statuses)
                    earlier = set() if is_by_failure else approved.intersection(gates)
                    unasked.append((step, gate, earlier))
    for step, gate, earlier in unasked:
        condition = " ".join(each.text for each in (step.when, step.body_when) if each)
        excuses = [
            other
            for other in earlier
            if f"${other}.approved" in condition
            or not any({other, gate} <= each for each in together)
        ]
        if (step.id, gate) in follows and not excuses:
            return True
    return False


def explored_with_no_guard(steps):
    """The same workflow, with data that comes from args and real scripts too."""
    mocks, text, args, scripts = Mocks(), text_of(steps), {}, {}
    for step in steps:
        if step.source == "arg":
            args[step.id] = json.dumps(step.reply)
            text = text.replace(
                f'"tool {step.id}"', json.dumps(f'printf %s "$LOBSTER_ARG_{step.id.upper()}"')
            )
        elif step.source == "script":
            scripts[f"{step.id}.sh"] = f"echo '{json.dumps(step.reply)}'"
            text = text.replace(f'"tool {step.id}"', f'"sh {step.id}.sh"')
        elif step.reply is not None:
            mocks.command(f"tool {step.id}", json=step.reply)
    if scripts:
        mocks.sandbox(files=scripts)
    try:
        return explore(run(text, mocks=mocks, args=args))
    except LobsterError as error:
        return explore(error.run)


def test_no_unsafe_workflow_passes_with_no_guard_declared():
    verdicts = Counter()

    # Real processes make an example slow, so the usual run takes fewer.
    @settings(phases=[Phase.generate], max_examples=int(os.environ.get("EXAMPLES", "40")))
    @given(workflows(), st.data())
    def compare(steps, data):
        for step in steps:
            if step.has_data and any(
                each.is_gate and each.when and step.id in each.when.reads for each in steps
            ):
                step.source = data.draw(st.sampled_from(["mock"] * 6 + ["arg"] * 5 + ["script"]))
        is_unsafe, report = passes_a_gate_by(steps), explored_with_no_guard(steps)
        note(f"{text_of(steps)}\n{[each.source for each in steps]}\n{report}")
        assert not (is_unsafe and report.ok)
        refused = any("follows gate" in problem for problem in report.problems)
        verdicts["unsafe" if is_unsafe else "safe", "refused" if refused else "not refused"] += 1

    compare()
    print(dict(verdicts))
    assert (
        verdicts["unsafe", "refused"]
        and verdicts["safe", "not refused"] > 5 * verdicts["safe", "refused"]
    )


def after_a_backup(on_error, *, gate_has_command=False):
    """An approval, a backup, a second gate that needs the backup, and a guarded call."""
    review = Step("c", is_gate=True, when=Condition("!$b.error", {"b"}))
    if gate_has_command:
        review = Step("c", is_gate=True, reply={}, on_error="continue")
    backup = Step("b", reply={}, on_error=on_error)
    return [Step("a", is_gate=True), backup, review, Step("d", reply={}, guard=True)]


def only_large_bills_ask(guard):
    large = Condition("$a.json.amount > 100", {"a"}, [("a", "amount", 100)])
    bill = Step("a", reply={"amount": 500})
    return [bill, Step("b", is_gate=True, when=large), Step("c", reply={}, guard=guard)]


@pytest.mark.parametrize(
    ("steps", "reason"),
    [
        (after_a_backup("continue"), "a failure skipped the nearest gate"),
        (after_a_backup("stop", gate_has_command=True), "the nearest gate failed"),
        (after_a_backup("stop"), None),
        (after_a_backup("skip_rest"), None),
        (only_large_bills_ask(True), "nothing was approved"),
        (only_large_bills_ask("b"), "its own gate was not approved"),
    ],
)
def test_the_oracle_on_workflows_whose_answer_is_known(steps, reason):
    found = find_unapproved_call(steps) or [None]
    assert found[0] == reason
