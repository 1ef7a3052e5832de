"""A model's real answers in a case: keeping each with its question, and judging them.

Most replies are stored as briefly as a mock, and outlive any edit. A real answer holds only for the
question that was asked, so it keeps its whole request and is marked `real`. It goes on serving after
an edit, but is then reported as stale. The author may add the `right` answer, which stays with its
input when the answer is replaced.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from lobster_nb import files
from lobster_nb.checks.data.answers import StoredAnswers
from lobster_nb.checks.finding import RULES, Finding
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.explorer.search import Search
from lobster_nb.language import js
from lobster_nb.language.step_tree import StepPath
from lobster_nb.phrases import shortened
from lobster_nb.scenarios import events
from lobster_nb.scenarios.shared_blocks import REPLY_KEYS
from lobster_nb.testing.capture import depends_on_the_machine
from lobster_nb.testing.searching import CaseSearch
from lobster_nb.testing.stored import Workflow
from lobster_nb.tools.calls import Exchange
from lobster_nb.tools.recorded.call_format import StoredCall, store_call
from lobster_nb.tools.recorded.player import Player
from lobster_nb.tools.recorded.questions import (
    Pairing,
    Question,
    answer_of,
    asks_a_model,
    is_right,
    question_of,
)
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.recorded.wildcards import ANY, fits
from lobster_nb.tools.secrets import Redactor

_REQUEST_KEYS = ("step", "command", "shell", "tool", "action", "args", "stdin")
_PARTS = ("prompt", "schema", "model", "input")
_PLACES = re.compile("|".join((events.FOLDER, events.HOME, events.TEMPORARY, events.BOX)))
_WIDTH = 60


def entry_of(exchange: Exchange, redactor: Redactor) -> Block:
    """A real call as one of a case's replies."""
    stored = store_call(replace(exchange, lost=False), redactor)
    entry = Block({key: stored[key] for key in stored if key in (*_REQUEST_KEYS, *REPLY_KEYS)})
    if "args" in entry:
        entry["args"] = js.plain(entry["args"])
    return Block(entry, real=True) if asks_a_model(exchange.call) else entry


def subject_of(stored: StoredCall) -> Question:
    """Equal for a question and its retries."""
    return stored.question._replace(is_retry=False)


def names_its_input(stored: StoredCall) -> bool:
    """A reply that a mock gave to every call alike does not."""
    return stored.real or bool(stored.args or stored.stdin)


class EarlierAnswers:
    """The replies that some steps had in a case, to be paired with those that replace them."""

    def __init__(self, replies: Sequence[Block], indexes: Collection[int]) -> None:
        self.calls = {index: StoredCall.model_validate(replies[index]) for index in indexes}
        own = {subject_of(each): at for at, each in self.calls.items() if names_its_input(each)}
        self._pairing = Pairing({index: question for question, index in own.items()})
        self._for_any = [at for at, each in self.calls.items() if not names_its_input(each)]

    def find(self, new: StoredCall) -> int | None:
        index = self._pairing.find(subject_of(new))
        return next(iter(self._for_any), None) if index is None else index


def with_right_answers(
    new: Sequence[Block], earlier: EarlierAnswers
) -> tuple[list[Block], set[int]]:
    """The new replies with what the author wrote on the earlier ones, and those that they replace."""
    replies, replaced = list(new), set[int]()
    calls = list(map(StoredCall.model_validate, new))
    for at in {subject_of(each): at for at, each in enumerate(calls)}.values():  # not a retried one
        index = earlier.find(calls[at])
        if index is None:
            continue
        old = earlier.calls[index]
        replaced |= {i for i, each in earlier.calls.items() if subject_of(each) == subject_of(old)}
        if old.right is not js.UNDEFINED:
            replies[at] = Block(replies[at], right=old.right)
    return replies, replaced


def spliced(replies: Sequence[Block], gone: Collection[int], new: Sequence[Block]) -> list[Block]:
    """The new replies stand where the first of those that go stood."""
    at = min(gone, default=len(replies))
    kept = [Block(each) for index, each in enumerate(replies) if index not in gone]
    return [*kept[:at], *new, *kept[at:]]


def with_real_answers(before: Block | None, entry: Block, run: Search) -> Block:
    """The case that was made of a run, with the run's real answers and the `right` ones of `before`."""
    old, replies = (before or Block()).get("replies", []), entry.get("replies", [])
    real = _real_answers_in(run, old)
    for step in dict.fromkeys([*real, *(each.get("step") for each in old if "right" in each)]):
        own = [at for at, each in enumerate(replies) if _is_answer_of(step, each)]
        if step not in real and all(each in replies for each in old if each.get("step") == step):
            continue
        earlier = EarlierAnswers(
            old, [at for at, each in enumerate(old) if _is_answer_of(step, each)]
        )
        new, replaced = with_right_answers(real.get(step) or [replies[at] for at in own], earlier)
        unpaired = [old[at] for at in earlier.calls if at not in replaced and "right" in old[at]]
        replies = spliced(replies, own, [*new, *map(Block, unpaired)])
    return Block(entry, replies=replies) if replies else entry


def _is_answer_of(step: str | None, reply: Block) -> bool:
    if reply.get("step") != step:
        return False
    return "right" in reply or asks_a_model(StoredCall.model_validate(reply).call)


def _real_answers_in(run: Search, old: Sequence[Block]) -> dict[str, list[Block]]:
    """By step. Those that an earlier case gave stay as they were, with their own question."""
    original = run.original
    responder = original.tools.responder
    is_from_a_case = isinstance(responder, Player) and responder.rules.origin == "mocked"
    mocked = {each.call.step for each in original.history.exchanges if each.origin == "mocked"}
    found: dict[str, dict[str, Block]] = {}
    for _, exchange, stored in _answered_in(run):
        if stored.real:
            entry = next((each for each in old if StoredCall.model_validate(each) == stored), None)
        elif is_from_a_case or stored.step in mocked or not asks_a_model(stored.call):
            continue
        elif stored.args or stored.call.argv:  # Lobster's pause does not say what was asked
            asked = replace(exchange, call=stored.call, reply=stored.reply, failure=stored.failure)
            entry = entry_of(asked, original.redactor())
        else:
            continue
        if entry and not stored.unfinished:
            found.setdefault(exchange.call.step, {})[js.stringify(entry)] = Block(entry)
    return {step: list(entries.values()) for step, entries in found.items()}


def _answered_in(search: Search) -> Iterator[tuple[Rerun, Exchange, StoredCall]]:
    """Each step's stored replies, on the first path that reaches it with the author's own data."""
    seen: set[StepPath] = set()
    for rerun in search.reruns:
        if rerun.plan.is_derived or not rerun.tried.is_plain:
            continue
        answered: Mapping[int, StoredCall] = getattr(rerun.injector, "answered", {})
        new = [each for each in rerun.execution.history.exchanges if each.path not in seen]
        seen |= {each.path for each in new}
        yield from ((rerun, each, answered[id(each)]) for each in new if id(each) in answered)


@dataclass
class _Tally:
    search: Search
    stale: dict[int, str] = field(default_factory=dict)  # the case of each, by its identity
    changed: set[str] = field(default_factory=set)
    wrong: dict[int, str] = field(default_factory=dict)


def findings_on_answers(workflow: Workflow, searches: Sequence[CaseSearch]) -> Iterator[Finding]:
    tallies: dict[StepPath, _Tally] = {}
    for searched in searches:
        if not any(each.is_judged for each in searched.case.replies):
            continue
        for rerun, exchange, stored in _answered_in(searched.search):
            if not stored.is_judged:
                continue
            tally = tallies.setdefault(exchange.path, _Tally(searched.search))
            if stored.real and (changed := _changed_parts(stored, exchange, rerun, searched)):
                tally.stale[id(stored)] = searched.case.name
                tally.changed.update(changed)
            answer = answer_of(stored.reply)
            if stored.right is not js.UNDEFINED and not is_right(answer, stored.right):
                hide = rerun.execution.redactor().value
                given, right = (
                    shortened(js.stringify(hide(each)), _WIDTH) for each in (answer, stored.right)
                )
                tally.wrong[id(stored)] = f"{given} for {right} (in `{searched.case.name}`)"
    for path, tally in tallies.items():
        words = ["lobster-nb", "test", files.shown(workflow.path), "--real-step", path[-1]]
        answers = StoredAnswers(
            list(dict.fromkeys(tally.stale.values())),
            len(tally.stale),
            [part for part in _PARTS if part in tally.changed],
            list(tally.wrong.values()),
            shlex.join([*words, "--update"]),
        )
        for rule in RULES[StoredAnswers].values():
            yield from rule.findings(answers, tally.search.explored.steps.node_at(path))


def _changed_parts(
    stored: StoredCall, exchange: Exchange, rerun: Rerun, searched: CaseSearch
) -> list[str]:
    then, now = stored.question._asdict(), question_of(exchange.call)._asdict()
    changed = [part for part in _PARTS if not fits(then[part], now[part])]
    if not (changed and depends_on_the_machine(rerun)):
        return changed
    # A uuid, the time of day or the box's folder is another in every run, and no edit.
    with suppress(LobsterError):
        for event in searched.patterns.of(rerun):
            if event.get("step") == exchange.call.step and "file" not in event:
                pattern = StoredCall.model_validate(event).question._asdict()
                changed = [
                    part for part in changed if not _both_fit(pattern[part], then[part], now[part])
                ]
    return changed


def _both_fit(pattern: str, *texts: str) -> bool:
    return all(fits(_PLACES.sub(ANY, pattern), text) for text in texts)
