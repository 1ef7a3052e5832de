"""A pending gate as it is stored: all that another process needs to go on, and no environment."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from lobster_nb.engine.gates import Pause
from lobster_nb.errors import Place
from lobster_nb.language import js
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source
from lobster_nb.runs.execution import Execution, Question, Reused, ReusedStep, Snapshot
from lobster_nb.runs.options import Limits, RunOptions
from lobster_nb.tools.real.tools import RealTools

VERSION = 2


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False, defer_build=True)


class _Text(_Part):
    """A workflow's text, so that a resume never reads the file again."""

    text: str
    label: str
    path: str | None
    is_pipeline: bool

    @classmethod
    def of(cls, source: Source, text: str) -> Self:
        path = str(source.path) if source.path else None
        return cls(text=text, label=source.label, path=path, is_pipeline=source.is_pipeline)

    def source(self) -> Source:
        source = Source(self.text, self.label, self.is_pipeline)
        return replace(source, path=Path(self.path)) if self.path else source


class _Child(_Part):
    parent: str
    reference: str
    file: _Text


class _Line(_Part):
    """Where a step stood in the text that the author wrote, for error messages."""

    step: list[str]
    line: int


class _Pause(_Part):
    gate: str
    request: dict[str, Any]
    step: int
    stage: int | None
    subject: Any
    results: dict[str, dict[str, Any]]
    spent: float
    counted: list[Any]

    @model_validator(mode="after")
    def _request_is_whole(self) -> Self:
        needed = {"type", "prompt", "responseSchema"}
        if self.request.get("type") == "approval_request":
            needed = {"type", "prompt", "items"}
        if not needed <= self.request.keys():
            raise ValueError("the request is incomplete")
        return self


class _Question(_Part):
    pause: _Pause
    response: Any = None  # left out if it got none

    def question(self) -> Question:
        response = self.response if "response" in self.model_fields_set else js.UNDEFINED
        return Question(Pause(**dict(self.pause)), response, calls_before=0)


class _ReusedStep(_Part):
    """A step that `--from` has kept and the run has yet to pass. Its calls are not stored."""

    id: str
    results: dict[str, dict[str, Any]]
    questions: list[_Question]


class RecordingSoFar(_Part):
    """A `--record` that is under way. A stamp tells whether a file is still as it was."""

    target: str  # the file that the user named
    target_stamp: str
    written: str = ""  # the file that this run last wrote: the target, or one beside it
    written_stamp: str = ""
    calls: list[dict[str, Any]] = []  # as they are stored, with secrets hidden
    state: dict[str, str] = {}
    answers: list[str] = []  # their digests
    inputs: dict[str, dict[str, str]] = {}  # likewise
    withheld: int = 0  # the first calls, which were edited by hand and are not written again
    is_partial: bool = False  # it reused steps whose calls are unknown


class StoredGate(_Part):
    """The file's format. Its field names are fixed by its version."""

    version: Literal[1, 2]
    token: str
    name: str
    created: float
    program: _Text  # in portable form, so that no later rewrite can move its steps
    lines: list[_Line]
    children: list[_Child]
    args: dict[str, Any]
    root: str
    cwd: str
    timeout_ms: float | None
    max_stdout_bytes: float | None
    pause: _Pause
    # Since version 2.
    notebook_name: str | None = None
    secrets: dict[str, str] = {}  # names by value, of those that the rest of this file holds
    variables: dict[str, str] = {}  # salted hashes, of the inherited ones that the workflow reads
    recording: RecordingSoFar | None = None
    reused: list[_ReusedStep] = []
    last: str | None = None  # the step that `--to` named

    def execution(self) -> Execution:
        """The execution, waiting at its gate. Raises ValueError if the parts do not fit."""
        source, pause = self.program.source(), Pause(**dict(self.pause))
        program = load_program(source, None, has_started=True)
        places = {tuple(each.step): Place(source.label, each.line) for each in self.lines}
        position = pause.step if program.workflow else pause.stage
        if places.keys() != program.places.keys() or position not in range(len(program.step_ids)):
            raise ValueError("the gate is not one of its workflow's")
        if self.last not in (None, *program.step_ids[position:]):
            raise ValueError("the step to stop at is not ahead of the gate")
        options = RunOptions(
            name=self.name if self.version == 1 else self.notebook_name,  # 1 kept only the title
            args=self.args,
            root=Path(self.root),
            cwd=Path(self.cwd),
            limits=Limits(_whole(self.timeout_ms), _whole(self.max_stdout_bytes)),
            last=self.last,
            real=True,
        )
        pinned = {(each.parent, each.reference): each.file.source() for each in self.children}
        steps = {
            step.id: ReusedStep(step.results, [], [each.question() for each in step.questions])
            for step in self.reused
        }
        execution = Execution(
            replace(program, places=places),
            options,
            partial(RealTools, root=options.root),
            Snapshot(
                pause, pinned, Reused(steps, self.args), is_partial=True, secrets=self.secrets
            ),
        )
        execution.variables_at_pause = self.variables
        return execution


def _whole(limit: float | None) -> int | None:
    return None if limit is None else int(limit)


def stored_text(
    execution: Execution, token: str, created: float, recording: RecordingSoFar | None
) -> str:
    """The JSON of a `StoredGate`. It is not validated, which would copy every result."""
    data = _run_data(execution)
    # Another process may lack the variables that made these secret. Only those that the run's own
    # data holds are listed, so the list adds no secret to the file.
    secrets = execution.redactor().known_in(js.stringify(data))
    stored = {"version": VERSION, "token": token, "created": created, **data, "secrets": secrets}
    stored["variables"] = dict(execution.variables_at_pause)
    if recording:
        loses_calls = any(step.calls for step in _reused_ahead(execution).values())
        stored["recording"] = dict(recording, is_partial=recording.is_partial or loses_calls)
    return js.stringify(stored)


def _run_data(execution: Execution) -> dict[str, Any]:
    program, options = execution.program, execution.options
    return {
        "name": execution.title,
        "notebook_name": options.name,
        "program": dict(_Text.of(program.source, program.text)),
        "lines": [{"step": list(path), "line": at.line} for path, at in program.places.items()],
        "children": [
            {"parent": parent, "reference": reference, "file": dict(_Text.of(source, source.text))}
            for (parent, reference), source in execution.children.pinned.items()
        ],
        "args": dict(options.args),
        "root": str(options.root),
        "cwd": str(options.folder),
        **options.limits._asdict(),
        "pause": vars(execution.pause),
        "last": options.last,
        "reused": [_reused_data(name, step) for name, step in _reused_ahead(execution).items()],
    }


def _reused_ahead(execution: Execution) -> dict[str, ReusedStep]:
    """The kept steps from the gate on. The pause itself holds the results of those before it."""
    assert execution.pause
    ahead = execution.program.step_ids[execution.position_of(execution.pause) :]
    kept = execution.reused.steps
    return {name: kept[name] for name in ahead if name in kept}


def _reused_data(name: str, step: ReusedStep) -> dict[str, Any]:
    questions = [{"pause": vars(each.pause), "response": each.response} for each in step.questions]
    return {"id": name, "results": dict(step.results), "questions": questions}
