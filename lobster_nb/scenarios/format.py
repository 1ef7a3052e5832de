"""The scenario file, which is the author's: the `cases`, and any `scenarios` written by hand."""

from __future__ import annotations

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from lobster_nb import files
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import RequestError
from lobster_nb.language.source import WORKFLOW_SUFFIXES
from lobster_nb.scenarios.shared_blocks import UnknownName, expanded_file
from lobster_nb.tools.recorded.call_format import StoredCall, read_entries
from lobster_nb.tools.recorded.stored_yaml import Stored, read_stored

VERSION = 5
DEFAULT_CASE = "default"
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


class CaseCheck(Stored):
    """What the author demands of one path of a case, beyond its snapshot."""

    path: str = ""  # its name; by default the first, on which every gate is approved
    run: str = ""
    stdout: Any = None
    error: str = ""  # a part of the message with which the path must fail

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not (self.run or self.error):
            raise ValueError("A check needs a command in `run`, or a message in `error`.")
        return self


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


class Start(Stored):
    """What a run starts with."""

    name: str
    description: str = ""
    args: dict[str, Any] = {}
    cwd: str = ""
    env: dict[str, str] = {}
    state: dict[str, str] = {}
    # The machine. Each has a plain default.
    clock: str = ""
    zone: str = ""
    user: str = ""
    host: str = ""
    folder: str = ""
    include: list[str] = []
    limits: StoredLimits = Field(default_factory=StoredLimits)
    lobster: str = ""  # the version that will run it, if `--lobster` named one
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

    @field_validator("folder")
    @classmethod
    def _is_a_plain_folder(cls, text: str) -> str:
        if text and not (text.isprintable() and {"", ".", ".."}.isdisjoint(text.split("/"))):
            raise ValueError(
                "`folder` should be a name such as `shop`, or a place such as `~/work/shop`."
            )
        return text

    @field_validator("state")
    @classmethod
    def _is_named_well(cls, state: dict[str, str]) -> dict[str, str]:
        read_entries(state)
        return state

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


class Case(Start):
    """One set of inputs. Its paths are found from it, and kept in the snapshot."""

    answers: dict[str, Any] = {}  # the author's response at each input gate
    replies: list[StoredCall] = []
    checks: list[CaseCheck] = []

    @field_validator("name")
    @classmethod
    def _can_name_a_case(cls, name: str) -> str:
        try:
            return case_name(name)
        except RequestError as error:
            raise ValueError(error.message) from None


class Shared(Start):
    """What some scenarios have in common, with each gate and call spelled out."""

    case: str = ""
    generated: str = ""
    gates: dict[str, GateAnswer] = {}
    calls: dict[str, StoredCall] = {}
    results: dict[str, Any] = {}


class Scenario(Start):
    """One path: what the run starts with, its calls and answers, and how it ends."""

    case: str = ""
    generated: str = ""  # a checksum, if a release before version 5 of the format wrote it
    calls: list[StoredCall] = []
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


_LISTS = ("cases", "shared", "scenarios")


class ScenarioFile(Stored):
    """The whole file. `workflow` is a path from the file's own folder."""

    version: Literal[1, 2, 3, 4, 5]
    workflow: str
    description: str = ""
    exact: bool = False  # for the scenarios that were written by hand
    cases: list[Case] = []
    shared: list[Shared] = []
    scenarios: list[Scenario] = []

    @model_validator(mode="before")
    @classmethod
    def _spell_out(cls, stored: Any) -> Any:
        if not isinstance(stored, dict):
            return stored
        # All that a list held may have been commented out.
        stored = {
            key: each for key, each in stored.items() if each is not None or key not in _LISTS
        }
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

    @field_validator("shared", "cases")
    @classmethod
    def _names_differ(cls, entries: list[Start]) -> list[Start]:
        for name, count in Counter(each.name for each in entries).items():
            if count > 1:
                raise ValueError(f"Two entries have the name `{name}`. Each needs one of its own.")
        return entries


def case_name(given: str | None) -> str:
    """The name of a case, or "" if none is given."""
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


def snapshot_path(scenarios: Path) -> Path:
    stem = re.sub(r"(\.scenarios)?\.\w+$", "", scenarios.name)
    return scenarios.with_name(f"{stem}.snapshot.yaml")


def with_case(name: str, case: str) -> str:
    """The name of a path as reports and pytest give it."""
    return name if case in ("", DEFAULT_CASE) else f"{name} [{case}]"


def _paths_beside(workflow: Path) -> list[Path]:
    return [workflow.with_name(workflow.stem + suffix) for suffix in SUFFIXES]


def read_scenarios(path: Path, text: str | None = None) -> ScenarioFile:
    return read_stored(path, ScenarioFile, VERSION, text)[0]


def find_scenario_files(paths: Iterable[Path]) -> Iterator[Path]:
    """The scenario files that these paths stand for. Only a folder may have none."""
    for path in paths:
        if path.is_dir():
            yield from files.walk(path, SUFFIXES)
        elif path.name.endswith(".snapshot.yaml"):
            yield scenarios_path(
                path.with_name(path.name.removesuffix(".snapshot.yaml") + ".lobster")
            )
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
