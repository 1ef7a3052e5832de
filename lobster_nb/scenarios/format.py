"""The scenario file: each path's args, answers, tool calls and result.

Reading one takes two passes. The first spells out each scenario that refers to a `shared` block,
so that a replay needs no other. It works on plain values, and passes on one of the wrong type as
it is. The second checks the result against the models, and reports what is wrong.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator, model_validator

from lobster_nb import files
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import RequestError
from lobster_nb.language import js
from lobster_nb.language.source import WORKFLOW_SUFFIXES
from lobster_nb.phrases import did_you_mean
from lobster_nb.tools.recorded.call_format import StoredCall
from lobster_nb.tools.recorded.replay import Calls
from lobster_nb.tools.recorded.stored_yaml import Stored, read_stored

Fields = dict[str, js.Value]
Where = tuple[str | int, ...]

# What a scenario takes from its block, unless it has its own.
INHERITED = (
    "args",
    "cwd",
    "env",
    "clock",
    "limits",
    "lobster",
    "guards",
    "expect_error",
    "allow",
    "mocked",
    "mocked_steps",
    "sandbox",
    "state",
)
RESULT_KEYS = ("output", "files", "contents")
OWN_EXPECTATIONS = ("error", "checks")
REPLY_KEYS = frozenset(
    [
        "stdout",
        "json",
        "answer",
        "stderr",
        "exit_code",
        "status",
        "headers",
        "failure",
        "unfinished",
    ]
)
# What `NAME fails` stands for. Files rely on it, so it must never change.
FAILED: Fields = {"stderr": "made to fail by the test\n", "exit_code": 1}


class UnknownName(ValueError):
    """A name that nothing defines, and the keys that lead to where it is used."""

    def __init__(self, name: js.Value, what: str, known: Fields, where: Where) -> None:
        advice = did_you_mean(js.to_text(name), list(known)).strip()
        super().__init__(f"`shared` has no {what} `{js.to_text(name)}`. {advice}".strip())
        self.where = where


def varied(base: Fields, changes: Fields) -> Fields:
    """`base` with these changes. A new reply replaces all of the old one."""
    if not REPLY_KEYS.isdisjoint(changes):
        base = {key: value for key, value in base.items() if key not in REPLY_KEYS}
    merged = base | changes
    merged.pop("like", None)
    # An empty text is how to say that there is no output, or no step.
    for key in ("stdout", "step"):
        if merged.get(key) == "":
            del merged[key]
    return merged


def _mapping(value: js.Value) -> Fields:
    return value if isinstance(value, dict) else {}


def _look_up(name: js.Value, what: str, known: Fields, where: Where) -> js.Value:
    if not isinstance(name, str) or name not in known:
        raise UnknownName(name, what, known, where)
    return known[name]


def _resolved(entry: js.Value, what: str, known: Fields, where: Where) -> js.Value:
    """A call or a gate in full, if it is written as `like` another."""
    if "like" not in _mapping(entry):
        return entry
    return varied(_mapping(_look_up(entry["like"], what, known, where)), entry)


def expanded_block(block: Fields, where: Where = ()) -> Fields:
    """The block with each call and gate in full. An entry's name is its step, unless it says."""
    full = dict(block)
    for key, what, place in [("gates", "gate", "gate"), ("calls", "call", "step")]:
        if not isinstance(block.get(key), dict):
            continue
        known = full[key] = {}
        for name, entry in block[key].items():
            if isinstance(entry, dict) and "like" not in entry:
                known[name] = varied({place: name}, entry)
            else:
                known[name] = _resolved(entry, f"earlier {what}", known, (*where, key, name))
    return full


def _call(entry: js.Value, calls: Fields, where: Where) -> js.Value:
    if isinstance(entry, str):
        if entry not in calls and entry.endswith(" fails"):
            entry = {"like": entry.removesuffix(" fails"), **FAILED}
        else:
            entry = {"like": entry}
    return _resolved(entry, "call", calls, where)


def _answer(entry: js.Value, gates: Fields, where: Where) -> js.Value:
    if isinstance(entry, str) and " " in entry:
        answer, name = entry.split(" ", 1)
        entry = {"like": name, "answer": answer}
    return _resolved(entry, "gate", gates, where)


def expanded_scenario(scenario: Fields, blocks: Fields, where: Where = ()) -> Fields:
    """The scenario with no name left to look up. `blocks` are expanded, and go by their names."""
    if "uses" not in scenario:
        return scenario
    block = _look_up(scenario["uses"], "block", blocks, (*where, "uses"))
    full = {key: block[key] for key in INHERITED if key in block} | scenario
    del full["uses"]
    for key, table, expand in [("answers", "gates", _answer), ("calls", "calls", _call)]:
        if isinstance(scenario.get(key), list):
            known = _mapping(block.get(table))
            full[key] = [
                expand(entry, known, (*where, key, index))
                for index, entry in enumerate(scenario[key])
            ]
    results = _mapping(block.get("results"))
    for key in RESULT_KEYS:
        name = _mapping(scenario.get("expect")).get(key)
        if isinstance(name, str):
            value = _look_up(name, "result", results, (*where, "expect", key))
            full["expect"] = full["expect"] | {key: value}
    return full


def expanded_file(stored: Fields) -> Fields:
    """A whole file with its blocks and its scenarios spelled out."""
    full, blocks = dict(stored), {}
    if isinstance(stored.get("shared"), list):
        full["shared"] = list(stored["shared"])
        for index, block in enumerate(stored["shared"]):
            if isinstance(block, dict):
                block = full["shared"][index] = expanded_block(block, ("shared", index))
                blocks[js.to_text(block.get("name"))] = block
    if isinstance(stored.get("scenarios"), list):
        full["scenarios"] = list(stored["scenarios"])
        for index, scenario in enumerate(stored["scenarios"]):
            if isinstance(scenario, dict):
                full["scenarios"][index] = expanded_scenario(scenario, blocks, ("scenarios", index))
    return full


VERSION = 4
SUFFIXES = (".scenarios.yaml", ".scenarios.yml")
# Variables that change what Lobster does. A scenario holds those it needs and inherits none.
SETTINGS = re.compile(r"LOBSTER_|LLM_TASK_|OPENCLAW_|CLAWD_|GOG_BIN$")
# Variables that name places on one machine, so a scenario never holds them.
LOCATIONS = re.compile(r"LOBSTER_(SHELL|STATE_DIR|CACHE_DIR)")


class Shown(Stored):
    """What a gate puts before the person who answers it."""

    items: list[Any] | None = None
    preview: Any = None


class GateAnswer(Stored):
    """The answer to one gate. What it asks and shows is checked if it is given."""

    gate: str = ""
    prompt: Any = None
    shows: Shown = Field(default_factory=Shown)
    answer: Literal["approve", "reject", "respond", "cancel"] = "respond"
    response: Any = None
    by: str = ""

    @property
    def as_answer(self) -> Answer:
        return Answer(self.answer, self.response, self.by)


class OwnCheck(Stored):
    """A command of the author's, run in the sandbox afterwards. It must succeed."""

    run: str
    stdout: Any = None  # if it is given, what the command prints, apart from its last line end


class Expected(Stored):
    """How the run should end. Each part but the status is checked only if it is given."""

    status: Literal["ok", "cancelled", "error", "needs_approval", "needs_input"]
    output: list[Any] | None = None
    files: dict[str, Literal["added", "changed", "deleted"]] | None = None
    contents: dict[str, str] = {}
    step: str = ""  # the one that fails
    error: str = ""  # a part of its message
    checks: list[OwnCheck] = []

    @model_validator(mode="before")
    @classmethod
    def _fails_if_it_says_how(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.keys() & {"step", "error"}:
            if given.get("status", "error") != "error":
                raise ValueError("`step` and `error` describe a failure. Write `status: error`.")
            return {"status": "error", **given}
        if isinstance(given, dict) and "checks" in given:
            return {"status": "ok", **given}
        return given


class StoredLimits(Stored):
    """Those that are not OpenClaw's defaults. Null is no limit."""

    timeout_ms: float | None = Field(default=None, gt=0)
    max_stdout_bytes: float | None = Field(default=None, gt=0)


class Sandbox(Stored):
    """What `mock.sandbox()` was given."""

    files: dict[str, str] = {}
    setup: str = ""


class _Start(Stored):
    """What a run starts with, which a scenario may take from a shared block."""

    name: str
    case: str = ""
    generated: str = ""
    args: dict[str, Any] = {}
    cwd: str = ""
    env: dict[str, str] = {}
    clock: str = ""  # the moment at which `date` starts
    # Since version 4.
    limits: StoredLimits = Field(default_factory=StoredLimits)
    lobster: str = ""  # the version that will run it, if that is not the stable OpenClaw's
    guards: dict[str, bool | str] | None = None  # by a kind of mock and its words
    expect_error: str = ""  # the step at which this case is meant to fail
    allow: list[str] = []
    sandbox: Sandbox | None = None
    # What must never really run, whether or not this path calls it.
    mocked: list[str] = []
    mocked_steps: list[str] = []

    @field_validator("clock")
    @classmethod
    def _is_a_moment(cls, text: str) -> str:
        try:
            if text:
                datetime.fromisoformat(text).astimezone()
        except (ValueError, OverflowError):
            raise ValueError("`clock` should be a moment like 2026-01-31T09:00:00Z.") from None
        return text

    @property
    def start(self) -> datetime | None:
        return datetime.fromisoformat(self.clock) if self.clock else None

    @field_validator("mocked", "guards")
    @classmethod
    def _name_commands(cls, prefixes: Iterable[str] | None) -> Iterable[str] | None:
        for prefix in prefixes or ():
            try:
                words = shlex.split(prefix)
            except ValueError:
                raise ValueError(f"A quote in `{prefix}` is never closed.") from None
            if not words:
                raise ValueError("Each entry of `mocked` should start with a program.")
        return prefixes


class Shared(_Start):
    """What the scenarios of one case have in common, with each gate and call spelled out."""

    state: dict[str, str] = {}
    gates: dict[str, GateAnswer] = {}
    calls: dict[str, StoredCall] = {}
    results: dict[str, Any] = {}


class Scenario(_Start, Calls):
    """One path: what the run starts with, its calls and answers, and how it ends."""

    description: str = ""
    # If not, a command may be a prefix, and a call without `stdin` takes any.
    exact: bool = True
    answers: list[GateAnswer] = []
    expect: Expected

    @field_validator("answers", mode="before")
    @classmethod
    def _expand_words(cls, answers: Any) -> Any:
        """Accept a bare `approve` for `{answer: approve}`."""
        if not isinstance(answers, list):
            return answers
        return [{"answer": each} if isinstance(each, str) else each for each in answers]


class ScenarioFile(Stored):
    """The whole file. `workflow` is a path from the file's own folder."""

    version: Literal[1, 2, 3, 4]
    workflow: str
    description: str = ""
    exact: bool = False  # for the scenarios that were written by hand
    shared: list[Shared] | None = None
    scenarios: list[Scenario] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        try:
            full = expanded_file(stored)
        except UnknownName as error:
            # In this form the error keeps its place in the file.
            details: Any = {"type": "value_error", "loc": error.where, "ctx": {"error": error}}
            raise ValidationError.from_exception_data(
                cls.__name__, [details | {"input": None}]
            ) from None
        is_loose = full.get("version") != 1 and not full.get("exact")
        if is_loose and isinstance(full.get("scenarios"), list):
            for index, scenario in enumerate(full["scenarios"]):
                # A scenario that was ever generated stays exact, even after an edit.
                if isinstance(scenario, dict) and "generated" not in scenario:
                    full["scenarios"][index] = {"exact": False, **scenario}
        return full

    @field_validator("shared")
    @classmethod
    def _names_differ(cls, blocks: list[Shared] | None) -> list[Shared] | None:
        if blocks and len({block.name for block in blocks}) < len(blocks):
            raise ValueError("Each block of `shared` needs a name of its own.")
        return blocks


def case_name(given: str | None) -> str:
    """The name of a case as it is stored. The default case has none."""
    if given is None:
        return ""
    if not isinstance(given, str) or not re.fullmatch(r"\w([\w. -]*[\w.-])?", given):
        raise RequestError(
            f"{given!r} cannot name a case. Use letters, digits, spaces, `-`, `_` and `.`, as in `no-orders`."
        )
    return given


def scenarios_path(workflow: Path) -> Path:
    """Where an export writes the scenarios: to the file that is there already, if any."""
    paths = _paths_beside(workflow)
    return next(filter(os.path.exists, paths), paths[0])


def _paths_beside(workflow: Path) -> list[Path]:
    return [workflow.with_name(workflow.stem + suffix) for suffix in SUFFIXES]


def read_scenarios(path: Path) -> ScenarioFile:
    return read_stored(path, ScenarioFile, VERSION)[0]


def find_scenario_files(paths: Iterable[Path]) -> Iterator[Path]:
    """The scenario files that these paths stand for. Only a folder may have none."""
    for path in paths:
        if path.is_dir():
            yield from files.walk(path, SUFFIXES)
        elif path.name.endswith(SUFFIXES) or path.suffix.lower() not in WORKFLOW_SUFFIXES:
            yield path
        else:
            files.require_file(path)
            found = list(filter(Path.exists, _paths_beside(path)))
            if not found:
                raise RequestError(no_scenarios(path))
            yield from found


def no_scenarios(path: Path) -> str:
    """What to say of a workflow or a folder that has none, with the way to get them."""
    word = shlex.quote(files.shown(path))
    return (
        f"{files.shown(path)} has no scenarios. Print its mocks, fill in their replies, and test:\n"
        f"  lobster-nb mocks {word} > mocks.py\n"
        f"  lobster-nb test {word} --mocks mocks.py --update\n"
        f"  lobster-nb test {word}"
    )


def is_as_generated(entry: dict[str, js.Value]) -> bool:
    """Whether an export wrote this scenario or shared block, and nobody has edited it."""
    return bool(entry.get("generated") == fingerprint(entry))


def fingerprint(scenario: dict[str, js.Value]) -> str:
    """The checksum kept in `generated`. Once a person edits the scenario, it no longer fits.

    It covers the text as written, not what its names stand for. A shared block has a checksum of
    its own.
    """
    return (
        "x" + hashlib.sha256(js.stringify_sorted(without_notes(scenario)).encode()).hexdigest()[:7]
    )


def without_notes(scenario: Fields) -> Fields:
    """All that an export generates: not the checksum, nor what an author may add and keep."""
    generated = {key: scenario[key] for key in scenario if key not in ("generated", "description")}
    if isinstance(expect := generated.get("expect"), dict):
        generated["expect"] = {key: expect[key] for key in expect if key not in OWN_EXPECTATIONS}
    return generated
