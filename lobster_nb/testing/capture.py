"""Making a case of a run: its replies and settings, and as little of this machine as it needs."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from lobster_nb.engine.ports import Reply
from lobster_nb.errors import LobsterError
from lobster_nb.explorer.rerun import Rerun, mocks_of
from lobster_nb.explorer.search import Search
from lobster_nb.language import js, schema
from lobster_nb.language.schema import sample_of
from lobster_nb.language.shell.programs import is_filter
from lobster_nb.runs.options import OPENCLAW_LIMITS
from lobster_nb.scenarios.changed_files import portable_name
from lobster_nb.scenarios.events import first_difference
from lobster_nb.scenarios.format import LOCATIONS, SETTINGS, Case
from lobster_nb.scenarios.replies import Served, replies_of
from lobster_nb.scenarios.starting import machine_of
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.searching import CaseSearch, search_of
from lobster_nb.testing.stored import Workflow
from lobster_nb.tools.calls import Call, Exchange
from lobster_nb.tools.machine import Machine
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.recorded.call_format import store_call, store_entries
from lobster_nb.tools.recorded.player import Player
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.responder import Guard, Key, guards_on
from lobster_nb.tools.secrets import Redactor
from lobster_nb.tools.secrets.detection import STAND_IN, is_weak

MACHINE_KEYS = ("clock", "zone", "user", "host", "folder")
# Settings that a case holds even if the workflow's text does not name them.
_KEPT_SETTINGS = re.compile(
    r"LOBSTER_(PI_)?LLM_(?!.*TOKEN)|LLM_TASK_|LOBSTER_APPROVAL_(REQ|INIT)|(GOG|LOBSTER_OPENCLAW)_BIN$"
    r"|LOBSTER_MAX_"
)


# Replies.


def served_on(rerun: Rerun) -> list[tuple[Exchange, Served]]:
    """The calls of a path, each with the reply that it would have got if nothing had been changed."""
    redactor, injector, found = rerun.execution.redactor(), rerun.injector, []
    made_to_fail = {id(exchange) for each, exchange in injector.landed.items() if each.is_failure}
    for exchange in rerun.execution.history.exchanges:
        reply = injector.true_replies.get(id(exchange))
        is_cut_short = exchange.reply is None and not rerun.tried.lacks_a_reply
        if reply is None and (
            id(exchange) in made_to_fail or not (exchange.failure or is_cut_short)
        ):
            continue
        details = exchange.status, *exchange.headers.items(), exchange.failure
        stored = partial(_stored, exchange, reply, redactor)
        found.append((exchange, Served(exchange.call, reply, details, stored)))
    return found


def _stored(exchange: Exchange, reply: Reply | None, redactor: Redactor) -> Block:
    """A mock that lost a race has answered all the same, and must do so again."""
    return store_call(replace(exchange, reply=reply, lost=False), redactor)


def replies_in(search: Search, served: Sequence[Sequence[Served]]) -> list[Block]:
    return replies_of(served, _prefixes_of(search), _whole_steps(search))


def _prefixes_of(search: Search) -> set[tuple[str, ...]]:
    """The commands that the author has mocked."""
    responder = search.original.tools.responder
    earlier = responder.mocked if isinstance(responder, Player) else set()
    return {*mocks_of(search.original).prefixes, *earlier}


def _whole_steps(search: Search) -> list[str]:
    original, mocks = search.original, mocks_of(search.original)
    responder = original.tools.responder
    if original.program.stages:  # its steps get other names in the export
        return []
    steps = {path[-1] for each in search.reruns for path in each.execution.history.steps}
    steps |= {path[-1] for path in original.program.places if path}
    earlier = responder.mocked_steps if isinstance(responder, Player) else ()
    return sorted(step for step in steps if step in earlier or mocks.replaces(Call(step)))


# All else.


def data_of(search: Search) -> Block:
    """The run's data but for its replies: what makes it this case, and not another."""
    original = search.original
    options, redactor, mocks = original.options, original.redactor(), mocks_of(original)
    state = {
        entry: text
        for rerun in reversed(search.reruns)
        for entry, text in rerun.execution.history.initial_state.items()
    }
    data = {
        "args": redactor.variables(options.args),
        "cwd": str(options.folder.relative_to(options.root))
        if options.folder != options.root
        else "",
        "state": store_entries(state, redactor),
        "answers": _responses_of(search),
    }
    entry = Block({key: value for key, value in data.items() if value})
    if recipe := None if options.real else mocks.sandbox:
        files = {portable_name(name, options.root): text for name, text in recipe.files.items()}
        parts = {"files": Block(redactor.value(files)), "setup": redactor.text(recipe.setup)}
        entry["sandbox"] = {key: part for key, part in parts.items() if part}
    return entry


def settings_of(search: Search, replies: Sequence[Block], version: str) -> Block:
    """How the run was set up. A later export changes these without making it another case."""
    original, report = search.original, search.judge()
    options, redactor, mocks = original.options, original.redactor(), mocks_of(original)
    limits = zip(options.limits._asdict().items(), OPENCLAW_LIMITS, strict=True)
    # A reply's own command never really runs, unless it is a filter and so looks like the workflow's logic.
    commands = {each.get("command") for each in replies}
    runs_programs = not options.real and (mocks.sandbox or mocks.allowed)
    mocked = [
        shlex.join(words)
        for words in _prefixes_of(search)
        if (is_filter(words) and (runs_programs or any(words[0] in str(each) for each in commands)))
        or (runs_programs and shlex.join(words) not in commands)
    ]
    whole = [step for step in _whole_steps(search) if not _has_a_whole_reply(step, replies)]
    settings = {
        "limits": {name: limit for (name, limit), usual in limits if limit != usual},
        "lobster": version,
        "expect_error": report._failing_step,
        "guards": Block(redactor.value(_spelled(report._guards))),
        "include": [portable_name(name, options.root) for name in search.machine.included],
        "allow": [] if options.real else sorted(mocks.allowed),
        "mocked": sorted(map(redactor.text, mocked)),
        "mocked_steps": whole,
    }
    return Block({key: value for key, value in settings.items() if value})


def _has_a_whole_reply(step: str, replies: Sequence[Block]) -> bool:
    own = [each for each in replies if each.get("step") == step]
    return bool(own) and all(each.keys().isdisjoint(("command", "shell", "tool")) for each in own)


def named_variables(search: Search) -> dict[str, str]:
    """The variables that the author gave, or that the workflow or its scripts name."""
    original, mocks, machine = search.original, mocks_of(search.original), search.machine
    texts = [original.program.text]
    texts += [
        each.text for rerun in search.reruns for each in rerun.execution.sub_workflows.values()
    ]
    named = set(re.findall(r"\$\{?([A-Za-z_]\w*)", "\n".join(texts)))
    tools = search.reruns[0].execution.tools
    if isinstance(tools, MockedTools) and tools.box.runs_programs:
        named |= set(re.findall(r"\b[A-Z][A-Z\d_]{2,}\b", "\n".join(tools.box.code())))
    # A recording's secret may not be set on this machine.
    given = {name: STAND_IN + name for name in original.options.env if name in named} | {
        **machine.env
    }
    variables = {}
    for name, value in sorted(given.items()):
        if (
            name in mocks.env
            or _KEPT_SETTINGS.match(name)
            or (name in named and not LOCATIONS.fullmatch(name))
        ):
            is_gateway = SETTINGS.match(name) and name.endswith("_URL")
            variables[name] = MOCK_GATEWAY if is_gateway else _unless_real(value)
    return variables


def _unless_real(value: str) -> str:
    """What `mock.env` was given is made up, unless it is one of this machine's own secrets."""
    for secret, name in Redactor().known_in(value).items():
        value = value if is_weak(secret) else value.replace(secret, STAND_IN + name)
    return value


def guards_on_calls(mocks: MockResponder, calls: Sequence[Call]) -> dict[str, Guard]:
    guards = {key: each for call in calls for key, each in guards_on(call, mocks.guards).items()}
    return _spelled(guards)


def _spelled(guards: Mapping[Key, Guard]) -> dict[str, Guard]:
    return {shlex.join([kind, *words]): each for (kind, words), each in sorted(guards.items())}


def _responses_of(search: Search) -> dict[str, js.Value]:
    """Those that the author gave. The explorer makes up its own for any other gate."""
    original, responses = search.original, {}
    given = {each.pause.gate for each in original.history.decisions} | {*original.options.answers}
    for rerun in reversed(search.reruns):
        for pause, answer, _ in rerun.execution.history.decisions:
            if (
                answer.kind == "respond"
                and pause.gate in given
                and pause.gate not in rerun.plan.answers
            ):
                hidden = original.redactor().value(answer.response, pause.gate)
                responses[pause.gate] = _fitting(
                    hidden, answer.response, pause.request["responseSchema"]
                )
    return dict(sorted(responses.items()))


def _fitting(hidden: js.Value, real: js.Value, wanted: js.Value) -> js.Value:
    """The hidden response, with a made-up value wherever the schema would refuse a placeholder.

    Both engines check a response against its schema, which may ask for a number or a pattern.
    """
    if hidden == real or not schema.violations(wanted, hidden):
        return hidden
    if isinstance(hidden, dict) and isinstance(real, dict) and len(hidden) == len(real):
        fields = js.field(wanted, "properties")
        mended = {}
        for (key, item), real_item in zip(hidden.items(), real.values(), strict=True):
            mended[key] = _fitting(item, real_item, js.field(fields, key) or {})
        return mended
    if isinstance(hidden, list):
        each = js.field(wanted, "items") or {}
        return [_fitting(*pair, each) for pair in zip(hidden, real, strict=True)]
    for candidate in _made_up(real, wanted):
        if candidate != real and not schema.violations(wanted, candidate):
            return candidate
    return hidden


def _made_up(real: js.Value, wanted: js.Value) -> Iterator[js.Value]:
    """Values that have the real one's form, and none of its letters or digits."""
    if js.is_number(real):
        yield int("1" * len(str(int(abs(real)))))
        yield sample_of(wanted)
    elif isinstance(real, str):
        # A pattern may spell out how the value starts, as in `^sk-`.
        start = re.match(r"\^?([\w-]*)", js.to_text(js.field(wanted, "pattern")))
        kept = start[1] if start and real.startswith(start[1]) else ""
        rest = re.sub(r"\d", "1", re.sub("[A-Z]", "A", re.sub("[a-z]", "a", real[len(kept) :])))
        yield kept + rest


# The machine.


def with_what_it_needs(
    workflow: Workflow, entry: Block, run: Search, options: CheckOptions
) -> tuple[Block, CaseSearch]:
    """The case with those values of the run's machine that change what it does, and its search.

    A user's name or today's date in every case would be noise, and would differ between teammates.
    So the case is explored as on the run's machine, and then with the plain defaults. For each path
    that comes out differently, halving finds the few values that it depends on.
    """
    offered = _offered_by(run.machine, entry)

    def machine_with(names: Sequence[str]) -> Machine:
        return machine_of(Case.model_validate(_with_values(entry, offered, names)))

    plain = search_of(workflow, Case.model_validate(entry), options)
    plain.search.run()
    if not any(map(depends_on_the_machine, plain.search.reruns)):
        return entry, plain
    if _goes_the_same_way(CaseSearch(plain.case, run, plain.events), plain):
        return entry, plain
    full = search_of(workflow, plain.case, options, machine=machine_with(list(offered)))
    full.search.run()
    needed: list[str] = []
    for name, rerun in full.paths.items():
        same = plain.paths.get(name)
        if same and not first_difference(full.events_of(rerun), plain.events_of(same)):
            continue
        try:
            pattern = full.patterns.of(rerun)
        except LobsterError:  # the snapshot will say so
            continue

        def passes(names: list[str], rerun: Rerun = rerun, pattern: list[Block] = pattern) -> bool:
            tried = full.search.play(rerun.plan, machine_with(names))
            return not first_difference(pattern, full.events_of(tried))

        needed += _fewest(needed, [each for each in offered if each not in needed], passes)
    if not needed:
        return entry, plain
    entry = _with_values(entry, offered, needed)
    final = search_of(workflow, Case.model_validate(entry), options)
    final.search.run()
    return entry, final


def _goes_the_same_way(one: CaseSearch, other: CaseSearch) -> bool:
    return one.paths.keys() == other.paths.keys() and not any(
        first_difference(one.events_of(rerun), other.events_of(other.paths[name]))
        for name, rerun in one.paths.items()
    )


def depends_on_the_machine(rerun: Rerun) -> bool:
    tools, text = rerun.execution.tools, rerun.execution.program.text
    has_process = isinstance(tools, MockedTools) and tools.box.has_started_a_process
    return has_process or bool(re.search(r"\$\{?(USER|LOGNAME|HOSTNAME|TZ)\b", text))


def _offered_by(machine: Machine, entry: Block) -> dict[str, str]:
    """The machine's values that the case does not set. A variable's name has a `$` before it."""
    keys = {key: str(getattr(machine, key)) for key in MACHINE_KEYS}
    keys["clock"] = machine.clock.isoformat()
    offered = {key: value for key, value in keys.items() if key not in entry}
    for name, value in sorted(machine.env.items()):
        if name not in entry.get("env", {}) and not SETTINGS.match(name):
            offered[f"${name}"] = value
    return offered


def _with_values(entry: Block, offered: dict[str, str], names: Sequence[str]) -> Block:
    keys = {name: offered[name] for name in names if name[0] != "$"}
    env = {name[1:]: offered[name] for name in names if name[0] == "$"}
    if env:
        return Block(entry, **keys, env=dict(sorted({**entry.get("env", {}), **env}.items())))
    return Block(entry, **keys)


def _fewest(kept: list[str], names: list[str], passes: Callable[[list[str]], bool]) -> list[str]:
    """The fewest of `names` with which, beside those `kept`, a path passes. It does with all."""
    if passes(kept):
        return []
    if len(names) <= 1:
        return names
    first, second = names[: len(names) // 2], names[len(names) // 2 :]
    from_first = _fewest(kept + second, first, passes)
    return from_first + _fewest(kept + from_first, second, passes)
