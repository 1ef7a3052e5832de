"""What an export tells whoever will run it on OpenClaw: its needs, its requests and any warnings."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from lobster_nb import defaults, files
from lobster_nb.engine import gates
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.language import js
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source
from lobster_nb.openclaw.needs import ItemCounts, asks_for_input, longest_waits, needs_of
from lobster_nb.runs.children import parts_of
from lobster_nb.runs.execution import Execution

TOKEN_PLACEHOLDER = "<resumeToken from the paused run>"
_ANSWER = "<the answer, as JSON text>"
_LONGEST_ARGS = 500


@dataclass
class Handover:
    """None of it depends on the machine, so a notebook's saved output stays true."""

    checklist: list[str] = field(default_factory=list)
    requests: dict[str, str] = field(default_factory=dict)  # JSON, by "run", "resume" and "respond"
    remarks: list[str] = field(default_factory=list)  # on how to read the requests
    warnings: list[str] = field(default_factory=list)

    @property
    def sections(self) -> dict[str, str]:
        """The text to show, by heading."""
        sections = {
            "On OpenClaw it needs": "\n".join(f"- {line}" for line in self.checklist),
            "OpenClaw runs it with": self.requests["run"],
        }
        if "resume" in self.requests:
            sections["After an approval, it goes on with"] = self.requests["resume"]
        if "respond" in self.requests:
            sections["After an input gate, it goes on with"] = self.requests["respond"]
        return sections


def handover_of(
    exported: Source, execution: Execution, explored: Sequence[Execution], variables: Sequence[str]
) -> Handover:
    """`explored` are the run's other paths. `variables` are those that its scripts proved to need."""
    assert exported.path
    program, runs = load_program(exported, BUILT_IN), [execution, *explored]
    options, redactor = execution.options, execution.redactor()
    steps = parts_of(program, options)
    handover = Handover()
    shared: dict[str, js.Value] = {}
    if options.folder != options.root:
        shared["cwd"] = str(options.folder.relative_to(options.root))
    starts = {"run": {"run": _run_fields(exported.path, execution, handover.remarks)}, "resume": {}}
    if any(step.is_gate for step in steps):
        starts["resume"]["resume"] = {"token": TOKEN_PLACEHOLDER, "approve": True}
    if any(map(asks_for_input, steps)):
        starts["resume"]["respond"] = {"token": TOKEN_PLACEHOLDER, "responseJson": _ANSWER}
    time_limit = max(options.limits.timeout_ms or 0, defaults.TIMEOUT_MS)
    size_limit = _size_limit(options.limits.max_stdout_bytes, runs)
    raised = []
    for action, wait in longest_waits(steps, _item_counts(runs)).items():
        limits = _above_defaults(wait.timeout_ms(time_limit), size_limit)
        for name, fields in starts[action].items():
            request = {"action": action, **fields, **shared, **limits}
            handover.requests[name] = json.dumps(request, ensure_ascii=False)
        raised += [f"{name} {value} to {action}" for name, value in limits.items()]
        if warning := wait.warning(action, time_limit):
            handover.warnings.append(warning)
    needs = needs_of(steps)
    handover.checklist = [redactor.text(line) for line in needs.checklist(raised)]
    named = " ".join(handover.checklist)
    if others := [name for name in sorted(set(variables)) if name not in named]:
        handover.checklist.append(f"Variables that its scripts read: {', '.join(others)}")
    handover.remarks.append(
        _where_paths_start(shared, files.shown(exported.path), bool(starts["resume"]))
    )
    if not all(map(os.path.isabs, needs.folders)):
        handover.remarks.append(
            "A `cwd:` in the workflow starts at the gateway's folder, whatever the request's `cwd` "
            "is. If you put the files further down, change each `cwd:` to match."
        )
    return handover


def _run_fields(path: Path, execution: Execution, remarks: list[str]) -> dict[str, js.Value]:
    options = execution.options
    fields: dict[str, js.Value] = {"pipeline": str(path)}
    if path.is_relative_to(options.root):
        fields["pipeline"] = os.path.relpath(path, options.folder)
    args = js.stringify(execution.redactor().variables(options.args))
    if len(args) >= _LONGEST_ARGS:
        remarks.append("The run's args are too long to show. Add them as `argsJson`.")
    elif options.args:
        fields["argsJson"] = args
    return fields


def _where_paths_start(shared: Mapping[str, js.Value], file: str, resumes: bool) -> str:
    text = (
        "Paths start at the gateway's working folder. As a service, that is `~` on Linux and "
        f"`~/.openclaw` on macOS. Put the file at {file} under it, with its scripts as they are here."
    )
    if "cwd" in shared:
        text += " `pipeline` and the steps' commands start at `cwd`."
    if "cwd" in shared and resumes:
        text += " OpenClaw does not remember `cwd`, so each request needs it."
    return text


def _above_defaults(timeout_ms: float, size: float) -> dict[str, int]:
    limits = {}
    if timeout_ms > defaults.TIMEOUT_MS:
        limits["timeoutMs"] = math.ceil(timeout_ms)
    if size > defaults.MAX_STDOUT_BYTES:
        limits["maxStdoutBytes"] = math.ceil(size)
    return limits


def _size_limit(given: float | None, runs: Sequence[Execution]) -> float:
    """A run with no limit gets twice its longest result, if OpenClaw would refuse that result."""
    if given is not None:
        return given
    envelopes = [gates.envelope("ok", run.output) for run in runs]
    for run in runs:
        for decision in run.history.decisions:
            envelopes.append(gates.envelope("needs_approval", [], decision.pause.request))
    longest = max(len(js.stringify(each, 2).encode()) for each in envelopes)
    return 2 * longest if longest > defaults.MAX_STDOUT_BYTES else defaults.MAX_STDOUT_BYTES


def _item_counts(runs: Sequence[Execution]) -> ItemCounts:
    """The most items that each loop had."""
    counts: dict[tuple[str, ...], int] = {}
    for run in runs:
        for path, record in run.history.steps.items():
            if record.progress:
                counts[path] = max(counts.get(path, 0), record.progress.of)
    return counts
