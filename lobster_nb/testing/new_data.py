"""Where the data of a run goes: to the case that has it already, to a new one, or over an old one.

An author goes back and forth between cases, and edits the workflow in between. So we never take the
default case for granted. We ask each stored case whether it would have answered the run's calls as
they were answered, and one that would *is* the run's case. Data is replaced only where that is
plainly meant.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from lobster_nb.engine.ports import Cancel
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.rerun import Rerun, mocks_of
from lobster_nb.explorer.search import Search
from lobster_nb.language import js
from lobster_nb.phrases import first_few
from lobster_nb.runs.incidents import incident_of
from lobster_nb.runs.own_scripts import StepScripts
from lobster_nb.scenarios.format import DEFAULT_CASE, Case
from lobster_nb.scenarios.replies import Served
from lobster_nb.scenarios.starting import gate_in_file, machine_of, player_of
from lobster_nb.scenarios.varying import recent_moments
from lobster_nb.testing import capture
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.searching import CaseSearch
from lobster_nb.testing.stored import TestFile, Workflow
from lobster_nb.tools.calls import Call, Exchange
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.real.processes import PREFIX
from lobster_nb.tools.recorded.call_format import StoredCall
from lobster_nb.tools.recorded.player import Player
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.secrets.detection import UUID

_KEY_ORDER = (
    *("name", "description", "args", "cwd", "answers", "state", *capture.MACHINE_KEYS, "env"),
    *("limits", "lobster", "expect_error", "guards", "include", "sandbox", "allow", "mocked"),
    *("mocked_steps", "replies", "checks"),
)
_SETTINGS = (
    "limits",
    "lobster",
    "expect_error",
    "guards",
    "include",
    "allow",
    "mocked",
    "mocked_steps",
)
_DATA = ("args", "cwd", "answers", "state", "sandbox")
_ALWAYS_NEW = rf"{UUID}|\b[0-9a-f]{{16,}}\b|(?<=\btmp\.)\w{{10}}\b|(?<={PREFIX})\w{{8}}"
_MOST_NAMED = 5


class Taken(NamedTuple):
    tests: TestFile
    name: str  # of the run's case
    search: CaseSearch
    replaced: str  # what to say, if its old data is gone


class _Comparison(NamedTuple):
    """A stored case beside a run."""

    differences: list[str]  # each as a message names it
    is_pinned_data: bool  # a difference comes from a pin or a recording
    new: list[list[Served]]  # the calls of each path for which it has no reply
    agreements: int


def take(
    workflow: Workflow, tests: TestFile, run: Search, options: CheckOptions, version: str
) -> Taken:
    """Raises LobsterError if the run's data would replace a case's by a slip."""
    data = capture.data_of(run)
    compared = {case.name: _compare(workflow, case, run, data) for case in tests.cases}
    name = options.case or _whose(compared)
    old, comparison = tests.entries.get(name, Block(name=name)), compared.get(name)
    if comparison and comparison.differences and _is_same_at_its_own_time(workflow, old, run, data):
        comparison = _Comparison([], False, [], 0)
    if comparison and comparison.is_pinned_data and not options.case:
        raise LobsterError(
            "This run's data comes from a pin or a recording, and would replace that of the default "
            "case. Name its case with `--case NAME`, or with `--case default` to replace that one."
        )
    replaced = ""
    if comparison and not comparison.differences:
        replies = [*_still_mocked(old, run), *capture.replies_in(run, comparison.new)]
        entry = Block(old)
        if ("sandbox" in old) != ("sandbox" in data):
            entry = Block({key: old[key] for key in old if key != "sandbox"} | data)
    else:
        paths = [[served for _, served in capture.served_on(each)] for each in _worth_keeping(run)]
        replies = capture.replies_in(run, paths)
        entry = Block({key: old[key] for key in old if key not in (*_DATA, "clock", "env")} | data)
        if comparison:
            listed = first_few(comparison.differences, _MOST_NAMED)
            replaced = f"The data of the case `{name}` is replaced by this run's, which differs in {listed}."
    replies = list(map(_without_the_box, replies))
    entry = Block({key: entry[key] for key in entry if key not in _SETTINGS}, replies=replies)
    entry |= capture.settings_of(run, replies, version)
    if scripts := _scripts_under_test(run):
        entry["allow"] = sorted({*entry.get("allow", []), *scripts})
    if env := {**capture.named_variables(run), **entry.get("env", {}), **_given_env(run)}:
        entry["env"] = dict(sorted(env.items()))
    entry = _in_order(entry)
    if _stands_for_its_case(workflow, entry, run):
        search = CaseSearch(Case.model_validate(entry), run)
    else:
        entry, search = capture.with_what_it_needs(workflow, entry, run, options)
    return Taken(tests.with_case(_in_order(entry)), name, search, replaced)


def _scripts_under_test(run: Search) -> list[str]:
    """Those that an incident ran. The case lists them, so that no later mock takes their place."""
    scripts = incident_of(run.original.tools.responder).scripts
    reached = run.reruns[0].execution.history.reached
    return [name for path in reached for name in scripts.get(path[-1], ())]


def errors_of(searched: CaseSearch) -> set[str | None]:
    """The steps at which the case's own data ends in an error, with nothing made to fail."""
    return {
        path.error.step
        for path in searched.search.explored.paths
        if path.error and not (path.has_failure or path.is_derived or path.is_forced or path.probe)
    }


def without_past_errors(
    stored: Sequence[TestFile], tests: list[TestFile], searches: Sequence[tuple[int, CaseSearch]]
) -> list[str]:
    """Take `expect_error` from each of the `tests` whose error has gone, and say which those are.

    `stored` are the tests before the run's data was taken in. Call it before anything is judged.
    """
    said = []
    for index, searched in searches:
        name = searched.case.name
        step, entry = (
            stored[index].entries.get(name, Block()).get("expect_error"),
            tests[index].entries[name],
        )
        if searched.case.expect_error and searched.case.expect_error not in errors_of(searched):
            entry = Block({key: entry[key] for key in entry if key != "expect_error"})
            tests[index] = tests[index].with_case(entry)
            searched.case = Case.model_validate(entry)
            searched.search.explored.failing_step = None
        if step and "expect_error" not in entry:
            how = "gets further" if searched.search.reruns[0].execution.error else "passes"
            said.append(
                f"The case `{name}` now {how}. From here on, an error at `{step}` fails its test."
            )
    return said


def is_new(workflow: Workflow, tests: TestFile, run: Search) -> bool:
    """Whether the run's data differs from that of every stored case."""
    data = capture.data_of(run)
    return all(_compare(workflow, case, run, data).differences for case in tests.cases)


def with_new_replies(tests: TestFile, searched: CaseSearch, given: MockResponder) -> TestFile:
    """The tests with the replies that the run's mocks gave to a case's new calls."""
    paths = [capture.served_on(each) for each in _worth_keeping(searched.search)]
    new = [[served for exchange, served in path if not exchange.is_stored] for path in paths]
    if not any(new):
        return tests
    # The case is searched again, and then these run.
    new = [[each for each in path if not _is_under_test(each.call, searched)] for path in new]
    entry = Block(tests.entries[searched.case.name])
    entry["replies"] = [
        *entry.get("replies", []),
        *map(_without_the_box, capture.replies_in(searched.search, new)),
    ]
    if guards := capture.guards_on_calls(given, [each.call for path in new for each in path]):
        entry["guards"] = Block(guards, **entry.get("guards", {}))
    return replace(tests.with_case(_in_order(entry)))


def _is_under_test(call: Call, searched: CaseSearch) -> bool:
    """Whether this starts, or stands for a step that starts, a script that the case must run."""
    original, allowed = searched.search.original, set(searched.case.allow)
    if not (searched.case.sandbox and allowed):
        return False
    for node in searched.search.explored.steps.nodes.values():
        if node.path[-1] != call.step or call.url or call.tool:
            continue
        if call.argv:
            return not allowed.isdisjoint(StepScripts(node, original.options).own_in(call))
        inside = (StepScripts(each, original.options).own for each in node.with_descendants())
        return any(not allowed.isdisjoint(own) for own in inside)
    return False


def _without_the_box(reply: Block) -> Block:
    """A mock may echo a path of its box. Stored so, it would mean a real place only in that box."""
    text = js.stringify(reply)
    plain = re.sub(rf"(?<=/{PREFIX})\w{{8}}(?![\w-])", "0" * 8, text)
    return reply if plain == text else Block(js.parse(plain))


def _in_order(entry: Block) -> Block:
    return Block({key: entry[key] for key in _KEY_ORDER if entry.get(key, []) != []})


def _given_env(run: Search) -> dict[str, str]:
    given = mocks_of(run.original).env
    return {name: value for name, value in capture.named_variables(run).items() if name in given}


def _worth_keeping(search: Search) -> list[Rerun]:
    listed = set(map(id, search.listed))
    kept = [each for each in search.reruns if not each.plan.is_derived or id(each) in listed]
    return kept + [each for each in search.listed if each.plan.is_second_run]


def _still_mocked(entry: Block, run: Search) -> list[Block]:
    """Its replies, less those of the commands that the run's sandbox has really run."""
    tools = run.reruns[0].execution.tools
    replies = [Block(each) for each in entry.get("replies", [])]
    if not (isinstance(tools, MockedTools) and tools.box.runs_programs):
        return replies
    mocks = mocks_of(run.original)
    # A step with a real or pinned result has not run in the sandbox.
    exchanges = (each for rerun in run.reruns for each in rerun.execution.history.exchanges)
    stored = {each.call.step for each in exchanges if each.is_stored}

    def is_mocked(reply: Block) -> bool:
        call = StoredCall.model_validate(reply).call
        return bool(call.tool or call.url) or mocks.claims(call) or call.step in stored

    return list(filter(is_mocked, replies))


def _whose(compared: dict[str, _Comparison]) -> str:
    """The case that a run with no `--case` is for."""
    same = [name for name, each in compared.items() if not each.differences]
    if same:
        name = max(same, key=lambda name: (compared[name].agreements, name == DEFAULT_CASE))
        # A run that shares no reply with a named case is not known to be that one.
        if name == DEFAULT_CASE or compared[name].agreements or not any(compared[name].new):
            return name
    default = compared.get(DEFAULT_CASE)
    for name, each in compared.items() if default and default.differences else ():
        if default and len(each.differences) < len(default.differences) and each.agreements:
            raise LobsterError(
                f"This run's data is like that of the case `{name}`, but differs in "
                f"{first_few(each.differences, _MOST_NAMED)}. Say which case it is for, as in "
                f"`--case {name}` or `--case {DEFAULT_CASE}`."
            )
    return DEFAULT_CASE


def _compare(workflow: Workflow, case: Case, run: Search, data: Block) -> _Comparison:
    stored = case.model_dump(exclude_defaults=True, include=set(_DATA))
    stored["answers"] = {
        gate_in_file(gate, workflow.program): each for gate, each in case.answers.items()
    }
    data = Block(
        data,
        answers={gate_in_file(g, workflow.program): a for g, a in data.get("answers", {}).items()},
    )
    differences = [
        f"its `{key}`"
        for key in _DATA
        if js.stringify_sorted(stored.get(key) or {}) != js.stringify_sorted(data.get(key) or {})
    ]
    given = mocks_of(run.original).env
    differences += [
        f"`{name}`" for name, value in given.items() if case.env.get(name, value) != value
    ]
    player, replies = player_of(case, workflow.program), _Replies(run)
    origins = {each.origin for each in run.reruns[0].execution.history.exchanges}
    is_pinned = bool(differences and origins & {"pinned", "replayed"})
    new, agreements = [], 0
    for rerun in _worth_keeping(run):
        fresh, unknown = player.refreshed(), []
        for exchange, served in capture.served_on(rerun):
            is_same = replies.is_same(fresh, exchange, served)
            if is_same is None:
                unknown.append(served)
            elif is_same:
                agreements += 1
            elif not rerun.plan.is_derived:
                differences.append(f"the reply at `{exchange.call.step}`")
                is_pinned |= (
                    exchange.origin in ("pinned", "replayed") and not run.original.options.real
                )
        new.append(unknown)
    return _Comparison(list(dict.fromkeys(differences)), is_pinned, new, agreements)


class _Replies:
    """Compares a run's replies with a player's."""

    def __init__(self, run: Search) -> None:
        self._run = run
        self._mocks = mocks_of(run.original)
        self._redactor = run.original.redactor()
        self._changing = re.compile(f"{_ALWAYS_NEW}|{recent_moments()}")
        self._times_seen: Counter[str] | None = None

    def is_same(
        self, player: Player, exchange: Exchange, served: Served, *, exactly: bool = False
    ) -> bool | None:
        """None if the player has no reply to this call."""
        index = player.take(exchange.call)
        if index is None:
            return None
        stored, reply = player.calls[index], served.reply
        if reply is None or stored.unfinished or stored.failure:
            return reply is None and (stored.failure or None) == exchange.failure
        asked = Exchange(exchange.call, exchange.path, {}, "mocked")
        theirs = stored.reply_to(asked, Cancel())
        if theirs == reply and asked.status == exchange.status:
            return True
        if exactly or theirs.exit_code != reply.exit_code:
            return False
        texts = self._redactor.text(reply.stdout + reply.stderr), theirs.stdout + theirs.stderr
        if texts[0] == texts[1] or not self._mocks.has_function_for(exchange.call):
            return texts[0] == texts[1]
        return self._is_same_but_for_new_values(*texts)

    def _is_same_but_for_new_values(self, text: str, stored: str) -> bool:
        """A mock's function may make a uuid or read the time. One that two runs got is no such value."""
        if self._times_seen is None:
            self._times_seen = Counter()
            for execution in (self._run.original, *(each.execution for each in self._run.reruns)):
                replies = (each.reply.stdout for each in execution.history.exchanges if each.reply)
                self._times_seen.update(set(re.findall(_ALWAYS_NEW, "\n".join(replies))))
        pattern, done = "", 0
        for found in self._changing.finditer(text):
            if self._times_seen[found[0]] < 2 or PREFIX in text:
                pattern += re.escape(text[done : found.start()]) + r"[\w :.+-]+?"
                done = found.end()
        return re.fullmatch(pattern + re.escape(text[done:]), stored) is not None


def _is_same_at_its_own_time(workflow: Workflow, entry: Block, run: Search, data: Block) -> bool:
    """A mock may echo the date that it is given. Then its replies differ only because today does."""
    if "clock" not in entry or not any(
        each.function for each in mocks_of(run.original).table.values()
    ):
        return False
    case = Case.model_validate(entry)
    with suppress(LobsterError):
        then = replace(run.machine, clock=machine_of(case).clock)
        earlier = Search(run.original, len(run.reruns) + 1, machine=then).run()
        comparison = _compare(workflow, case, earlier, data)
        return not comparison.differences and not any(comparison.new)
    return False


def _stands_for_its_case(workflow: Workflow, entry: Block, run: Search) -> bool:
    """Whether a search of the stored case would only repeat the run's, which then need not be made.

    It is so if no process started, the text is the same, and the case gives every reply as it came.
    """
    case, original = Case.model_validate(entry), run.original
    executions = [each.execution for each in run.reruns]
    if case.checks or original.program.workflow != workflow.program.workflow:
        return False
    if any(each.sub_workflows for each in executions) or any(
        map(capture.depends_on_the_machine, run.reruns)
    ):
        return False
    is_plain = not original.options.env and case.args == original.options.args and not case.answers
    if not is_plain or any(run.machine.env.get(name) != value for name, value in case.env.items()):
        return False
    state = {
        entry: text for each in executions for entry, text in each.history.initial_state.items()
    }
    if sorted(state.values()) != sorted(case.state.values()):
        return False
    player, replies = player_of(case, workflow.program), _Replies(run)
    for rerun in run.reruns:
        fresh = player.refreshed()
        if rerun.tried.lacks_a_reply:
            return False
        for exchange, served in capture.served_on(rerun):
            if not replies.is_same(fresh, exchange, served, exactly=True):
                return False
    return True
