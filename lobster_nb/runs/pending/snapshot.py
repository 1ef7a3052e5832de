"""A pending gate as it is stored: all that another process needs to go on, and no environment."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from lobster_nb.engine.gates import Pause
from lobster_nb.errors import Place
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.history import Row
from lobster_nb.runs.options import Limits, Setup

VERSION = 1


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)


class _Text(_Part):
    text: str
    label: str
    path: str | None
    is_pipeline: bool

    @classmethod
    def of(cls, source: Source, text: str) -> Self:
        path = str(source.path) if source.path else None
        return cls(text=text, label=source.label, path=path, is_pipeline=source.is_pipeline)

    def source(self) -> Source:
        return Source(
            self.text, self.label, self.is_pipeline, Path(self.path) if self.path else None
        )


class _Child(_Part):
    parent: str
    reference: str
    file: _Text


class _Line(_Part):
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
        needs = "items" if self.request.get("type") == "approval_request" else "responseSchema"
        if not {"type", "prompt", needs} <= self.request.keys():
            raise ValueError("the request is incomplete")
        return self


class Record(_Part):
    version: Literal[1]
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

    def execution(self) -> Execution:
        """The execution, waiting at its gate."""
        source, pause = self.program.source(), Pause(**dict(self.pause))
        places = {tuple(each.step): Place(source.label, each.line) for each in self.lines}
        program = load_program(source, None)
        steps = program.workflow.steps if program.workflow else program.stages
        index = pause.step if program.workflow else pause.stage
        if places.keys() != program.places.keys() or index not in range(len(steps)):
            raise ValueError("the gate is not one of its workflow's")
        limits = Limits(*(n and int(n) for n in (self.timeout_ms, self.max_stdout_bytes)))
        setup = Setup(Path(self.root), Path(self.cwd), self.args, limits, real=True)
        execution = Execution(replace(program, places=places), setup)
        for child in self.children:
            execution.children.pinned[child.parent, child.reference] = child.file.source()
        for path in places:
            if (result := pause.results.get(path[-1])) is not None:
                status = (
                    "skipped" if "skipped" in result else "error" if "error" in result else "ok"
                )
                execution.rows[path] = Row(status, result=result)
        for name in program.step_ids[:index] if program.stages else ():
            execution.rows[name,] = Row("ok")
        execution.journal.is_partial = True
        execution.wait_at(pause)
        return execution


def record_of(execution: Execution, token: str, name: str, created: float) -> dict[str, Any]:
    program, setup = execution.program, execution.setup
    return {
        "version": VERSION,
        "token": token,
        "name": name,
        "created": created,
        "program": dict(_Text.of(program.source, program.text)),
        "lines": [{"step": list(path), "line": at.line} for path, at in program.places.items()],
        "children": [
            {"parent": parent, "reference": reference, "file": dict(_Text.of(source, source.text))}
            for (parent, reference), source in execution.children.pinned.items()
        ],
        "args": dict(setup.args),
        "root": str(setup.root),
        "cwd": str(setup.cwd),
        **setup.limits._asdict(),
        "pause": vars(execution.pause),
    }
