"""`test --real-step`: asking a step again for every stored case, and comparing the answers.

Each case is run once, with its gates approved and the step real. The new answers then take the place
of the old in the case, which is checked like any other. What one answer changes in the workflow is
found by playing the new case with only that answer put back.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import replace

from lobster_nb import files, phrases
from lobster_nb.errors import RequestError
from lobster_nb.explorer.faults import Plan
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.explorer.steering import answers_to_try
from lobster_nb.language import js
from lobster_nb.language.step_tree import StepNode
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.mocked import mocked_tools
from lobster_nb.runs.options import Limits
from lobster_nb.scenarios.events import Event, Events
from lobster_nb.scenarios.format import Case
from lobster_nb.scenarios.shared_blocks import REPLY_KEYS
from lobster_nb.scenarios.starting import gate_in_file, machine_of, options_of, player_of
from lobster_nb.testing import paths
from lobster_nb.testing.answer_table import AnswerRow
from lobster_nb.testing.asking_tools import AskingTools, Sent, has_failed
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.real_answers import (
    EarlierAnswers,
    entry_of,
    spliced,
    subject_of,
    with_right_answers,
)
from lobster_nb.testing.searching import search_of
from lobster_nb.testing.stored import TestFile, Workflow
from lobster_nb.tools import replies
from lobster_nb.tools.calls import LLM_TOOL, Exchange, calls_named_by, script_of
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.recorded.call_format import StoredCall, read_entries, request_text
from lobster_nb.tools.recorded.questions import Question, answer_of, asks_a_model
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.secrets.detection import STAND_IN

_MOST_EFFECTS = 3


def steps_of(workflow: Workflow, case: Case) -> list[StepNode]:
    """With those of the sub-workflows that the case's args choose."""
    machine = machine_of(case)
    options = options_of(case, workflow.root, machine, Limits(), Limits())
    return list(tree_of(workflow.program, options).nodes.values())


class Asking:
    """One workflow's cases. `tests` has each new answer as soon as its case ends, however it ends."""

    def __init__(
        self,
        workflow: Workflow,
        tests: Sequence[TestFile],
        names: Collection[str],
        options: CheckOptions,
        mocks: MockResponder,
    ) -> None:
        self._workflow, self._names, self._options, self._mocks = workflow, names, options, mocks
        self.tests = list(tests)
        self.rows: list[AnswerRow] = []
        self.notes: list[str] = []
        self._cases = [
            (index, case)
            for index, file in enumerate(tests)
            for case in file.cases
            if options.case in ("", case.name)
        ]
        for _, case in self._cases:
            self._refuse_what_needs_approval(case)

    def run(self) -> None:
        expected = {
            (each.call.step, request_text(each.call))
            for _, case in self._cases
            for each in self._played(case).execution.history.exchanges
            if not set(each.path).isdisjoint(self._names)
        }
        sent = Sent(len(expected))
        for index, case in self._cases:
            self._ask(index, case, sent)

    def _asked_steps(self, case: Case) -> list[StepNode]:
        nodes = steps_of(self._workflow, case)
        return [node for node in nodes if not set(node.path).isdisjoint(self._names)]

    def _refuse_what_needs_approval(self, case: Case) -> None:
        """Nobody sees a test's gates. So past one, only a model that was asked before may be asked."""
        program = self._workflow.program
        gates = [name for name, kind in program.gate_ids.items() if kind == "approval"]
        _, whole = self._kinds_of_step(case)
        for node in self._asked_steps(case):
            passed = [gate for gate in gates if gate in program.step_ids[: node.index]]
            own = [each for each in case.replies if each.step == node.path[-1]]
            was_asked = any(each.real and not script_of(each.call) for each in own)
            is_real = node.path[-1] in whole or any(each.tool == LLM_TOOL for each in own)
            if passed and is_real and not node.children and not was_asked:
                raise RequestError(
                    f"`{node.path[-1]}` comes after the gate `{passed[-1]}`, which a test cannot "
                    "approve for real tools, so nothing was run. Run the workflow in a cell with "
                    f"`--real-step {node.path[-1]}`, approve it there, and export that run."
                )

    def _kinds_of_step(self, case: Case) -> tuple[set[str], set[str]]:
        """The steps in which only the model is real, and those that are real as a whole.

        If a loop or a sub-workflow is named and asks a model, its other steps stay as they are stored.
        """
        nodes = self._asked_steps(case)
        answers = [each for each in case.replies if asks_a_model(each.call)]
        as_a_whole = {each.step for each in answers if not each.tool} | {*case.mocked_steps}
        as_a_whole |= {each.step for each in case.replies if each.is_whole_step}
        models = {each.step for each in answers} | {
            node.path[-1]
            for node in nodes
            if any(call.tool == LLM_TOOL for call in calls_named_by(node.action))
        }
        steps = {node.path[-1] for node in nodes}
        if steps & models:
            steps &= {*models, *self._names}
        return (steps & models) - as_a_whole, (steps - models) | (steps & as_a_whole)

    def _ask(self, index: int, case: Case, sent: Sent) -> None:
        execution = self._execution_of(self.tests[index], case)
        tools = execution.tools
        assert isinstance(tools, AskingTools)
        tools.sent, tools.asked = sent, []
        tools.model_steps, tools.whole_steps = self._kinds_of_step(case)
        try:
            with closing(tools):
                execution.start()
                while execution.pause:
                    execution.answer(answers_to_try(execution.pause, execution)[0])
        finally:
            compared = self._keep(index, case, execution, tools.asked)
        if not compared:
            cause = f" {execution.error}" if execution.error else ""
            self.notes.append(
                f"Nothing was asked in the case `{case.name}`, whose run makes no call in "
                f"{', '.join(f'`{name}`' for name in self._names)}.{cause}"
            )
        self.rows += self._with_effects(self.tests[index].entries[case.name], compared)

    def _execution_of(self, file: TestFile, case: Case) -> Execution:
        program = self._workflow.program
        hidden = {
            name: os.environ[name]
            for name, value in case.env.items()
            if STAND_IN in value and name in os.environ
        }
        machine = replace(paths.before_any_run(file, case), hidden=hidden)
        options = options_of(case, self._workflow.root, machine, Limits(), Limits())
        answers = {gate_in_file(gate, program): each for gate, each in case.answers.items()}
        # A case may hold far more inputs than one run on OpenClaw has time for.
        options = replace(options, answers=answers, limits=self._options.limits)
        player, state = player_of(case, program, self._mocks), read_entries(case.state)
        return Execution(
            program, options, mocked_tools(program, options, player, state, kind=AskingTools)
        )

    def _keep(
        self, index: int, case: Case, execution: Execution, asked: Sequence[Exchange]
    ) -> list[tuple[AnswerRow, Block, Block | None]]:
        """Put the new answers in the case. Gives each row, with its new and its old reply."""
        entry, redactor = self.tests[index].entries[case.name], execution.redactor()
        redactor.learn_environment(os.environ)
        stored, compared = entry.get("replies", []), []
        is_whole = execution.status == "ok" and not any(map(has_failed, asked))
        for step in dict.fromkeys(each.call.step for each in asked):
            own = list({id(each): each for each in asked if each.call.step == step}.values())
            new = [entry_of(each, redactor) for each in own]
            calls = list(map(StoredCall.model_validate, new))
            stored = self._following_a_rename(calls[0], stored)
            earlier = EarlierAnswers(stored, list(_replies_like(calls[0], stored)))
            finals = {subject_of(each): at for at, each in enumerate(calls)}
            needed: set[int | None] = set()
            for at, shown in zip(finals.values(), _inputs_of(list(finals)), strict=True):
                found = earlier.find(calls[at])
                old = None if found is None else earlier.calls[found]
                error = redactor.text(_error_of(own[at]))
                needed |= {found} if error else set()
                row = AnswerRow(
                    files.shown(self._workflow.path),
                    case.name,
                    step,
                    shown,
                    redactor.value(answer_of(old.reply)) if old else js.UNDEFINED,
                    js.UNDEFINED if error else answer_of(calls[at].reply),
                    old.right if old else js.UNDEFINED,
                    error,
                )
                compared.append((row, new[at], None if found is None else stored[found]))
            paid = [each for each, made in zip(new, own, strict=True) if not has_failed(made)]
            paid, gone = with_right_answers(paid, earlier)
            if is_whole:
                gone |= {at for at in earlier.calls if "right" not in stored[at]}
            else:  # a reply for any input must still serve those that were not reached
                gone = {at for at in gone if earlier.calls[at].args or earlier.calls[at].stdin}
            stored = spliced(stored, gone - needed, paid)
        if asked:
            entry = Block(entry, replies=stored)
            if is_whole and entry.pop("mocked_steps", None):  # the new replies are to its calls
                steps = {each.call.step for each in asked if each.call.tool}
                if others := [step for step in case.mocked_steps if step not in steps]:
                    entry["mocked_steps"] = others
            self.tests[index] = self.tests[index].with_case(entry)
        return compared

    def _following_a_rename(self, new: StoredCall, stored: Sequence[Block]) -> list[Block]:
        """A model's step that has no reply takes over the answers of the first step that is gone."""
        steps = {"", *(path[-1] for path in self._workflow.program.places if path)}
        calls = list(map(StoredCall.model_validate, stored))
        gone = [each.step for each in calls if asks_a_model(each.call) and each.step not in steps]
        is_new = new.step in steps and all(each.step != new.step for each in calls)
        if not (gone and is_new and asks_a_model(new.call)):
            return list(stored)
        return [
            Block(each, step=new.step) if each.get("step") == gone[0] else each for each in stored
        ]

    def _played(self, case: Case) -> Rerun:
        return search_of(self._workflow, case, self._options, mocks=self._mocks).search.play(Plan())

    def _with_effects(
        self, entry: Block, compared: Sequence[tuple[AnswerRow, Block, Block | None]]
    ) -> Iterator[AnswerRow]:
        def events_with(replies: Sequence[Block]) -> list[Event]:
            case = Case.model_validate(Block(entry, replies=list(replies)))
            return Events().of(self._played(case).execution)

        now: list[Event] = []
        for number, (row, new, old) in enumerate(compared, 1):
            if not (row.is_changed and old):
                yield row
                continue
            phrases.report(f"Comparing: answer {number} of {len(compared)}")
            if not now:
                now = events_with(entry["replies"])
                again = events_with(entry["replies"])
                varying = {_place_of(each) for each in _lacking(now, again)}
            request = {key: new[key] for key in new if key not in REPLY_KEYS}
            put_back = Block(request, **{key: old[key] for key in old if key in REPLY_KEYS})
            before = events_with(
                [put_back if new.items() <= each.items() else each for each in entry["replies"]]
            )
            effects = list(dict.fromkeys(_differences(before, now, varying)))
            yield row._replace(effect=phrases.first_few(effects, _MOST_EFFECTS) or "does the same")


def _replies_like(new: StoredCall, stored: Sequence[Block]) -> Iterator[int]:
    """The indexes of the replies that a step's new ones replace."""
    for index, old in enumerate(map(StoredCall.model_validate, stored)):
        is_alike = old.is_whole_step or asks_a_model(old.call) == asks_a_model(new.call)
        if old.step == new.step and is_alike:
            yield index


def _error_of(exchange: Exchange) -> str:
    reply = exchange.reply
    if reply is None:
        return exchange.failure or "It gave no reply."
    if not reply.exit_code:
        return ""
    cause = js.field(js.field(js.parse_or_undefined(reply.stdout), "error"), "message")
    code = "HTTP" if reply.exit_code in replies.STATUSES and exchange.call.tool else "exit code"
    return f"{code} {reply.exit_code}: {js.to_text(cause) or reply.stderr or reply.stdout}".strip()


def _inputs_of(questions: Sequence[Question]) -> Iterator[js.Value]:
    """What tells each question from the others: its input, or the part of its prompt that varies."""
    words = [each.prompt.split() for each in questions]
    start = phrases.shared_length(*words)
    end = phrases.shared_length(*(each[start:][::-1] for each in words))
    for question, own in zip(questions, words, strict=True):
        varying = " ".join(own[start : len(own) - end])
        if varying or not question.input:
            yield f"{varying} {question.input}".strip() or question.prompt
            continue
        value = js.coalesce(js.parse_or_undefined(question.input), question.input)
        if isinstance(value, list) and len(value) == 1:  # as `llm.invoke` wraps an item
            is_text = js.field(value[0], "kind") == "text"
            value = js.field(value[0], "text") if is_text else value[0]
        yield value


# What a run does differently, in a few words.


def _lacking(events: Sequence[Event], others: Sequence[Event]) -> list[Event]:
    """Those of the events that the others do not have, or not as often."""
    left, lacking = Counter(map(js.stringify, others)), []
    for event in events:
        text = js.stringify(event)
        left[text] -= 1
        if left[text] < 0:
            lacking.append(event)
    return lacking


def _place_of(event: Event) -> tuple[str, str]:
    for kind in ("gate", "file"):
        if kind in event:
            return kind, event[kind]
    return ("end", "") if "status" in event else ("call", event["step"])


def _differences(
    before: Sequence[Event], now: Sequence[Event], varying: Collection[tuple[str, str]]
) -> Iterator[str]:
    if before[-1]["status"] != now[-1]["status"]:
        step = now[-1].get("step") or before[-1].get("step")
        has_failed_now = now[-1]["status"] == "error"
        yield f"fails at `{step}`" if has_failed_now else f"gets past `{step}`"
        return
    added, removed = (
        Counter(map(_place_of, each)) for each in (_lacking(now, before), _lacking(before, now))
    )
    for place in {**added, **removed}:
        kind, name = place
        more = added[place] - removed[place]
        if not more and place in varying:
            continue
        if_more, if_fewer, if_other = {
            "call": (f"runs `{name}`", f"skips `{name}`", f"gives `{name}` other input"),
            "gate": (f"asks at `{name}`", f"skips `{name}`", f"shows other data at `{name}`"),
            "file": (f"changes {name}", f"leaves {name} alone", f"writes {name} otherwise"),
            "end": ("", "", "returns another result"),
        }[kind]
        if more > 0:
            yield if_more
        elif more < 0:
            yield if_fewer
        else:
            yield if_other
