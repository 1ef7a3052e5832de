"""The runs that real Lobster has paused on this machine, and what an edit would do to them.

A pause holds the args, the results so far and a position, but none of the workflow's text. A resume
reads the file again and goes on from that position. So removing a finished step makes it skip one
that has not run, and editing a later step makes it run what nobody approved.

Before a write we have both texts, and compare all that a resume reads from them. Afterwards there is
only the new text, so `misfit` can tell no more than whether its steps agree with the pause.
Lobster's files are only read.
"""

from __future__ import annotations

import base64
import json
import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.source import Source
from lobster_nb.language.step_tree import StepTree
from lobster_nb.language.workflow import Action, Step, Workflow
from lobster_nb.phrases import counted
from lobster_nb.tools.real.tools import state_folder

_MAX_LISTED = 5  # a cron job leaves a pause every time that nobody answers


@dataclass(frozen=True)
class LobsterPause:
    """A `workflow_resume_*.json` that can still be resumed."""

    file: Path
    gate: str
    is_approval: bool
    is_in_pipeline: bool  # at an `ask` stage, so the resume goes on inside the gate's own step
    position: int  # of the first step that the resume runs
    finished: frozenset[str]
    arg_names: frozenset[str]
    created: str

    @property
    def title(self) -> str:
        since = f" since {self.created[:16].replace('T', ' ')} UTC" if self.created else ""
        return f"A run has been paused at `{self.gate}`{since}"

    def advice(self, *, can_answer: bool) -> str:
        """The commands that end the pause."""
        answer, cancel = "--response-json JSON", "--cancel"
        if self.is_approval:
            answer, cancel = "--approve yes", "--approve no"
        fields = {"protocolVersion": 1, "v": 1, "kind": "workflow-file", "stateKey": self.file.stem}
        token = base64.urlsafe_b64encode(json.dumps(fields, separators=(",", ":")).encode())
        text = f"Cancel it with: lobster resume --token {token.decode().rstrip('=')} {cancel}\n"
        if not can_answer:
            text += "Or first put back the text at which it paused. "
        return (
            f"{text}To answer it, run that with `{answer}` in place of `{cancel}`, in the run's own "
            "folder and environment."
        )


def pauses_of(path: Path) -> list[LobsterPause]:
    """The pauses of this workflow file, oldest first."""
    found, wanted = [], os.path.realpath(path)
    for file in state_folder(os.environ).glob("workflow[_-]resume_*.json"):
        with suppress(LobsterError, ValueError):  # gone meanwhile, or damaged beyond resuming
            stored = js.parse_or_undefined(files.read_text(file))
            owner = js.field(stored, "filePath")  # one that is used up has none
            is_ours = isinstance(owner, str) and os.path.realpath(owner) == wanted
            if is_ours and (pause := _pause_from(file, stored)):
                found.append(pause)
    return sorted(found, key=lambda pause: (pause.created, pause.file))


def _pause_from(file: Path, stored: dict[str, js.Value]) -> LobsterPause | None:
    gate = stored.get("approvalStepId") or stored.get("inputStepId")
    position, results, args = (stored.get(key) for key in ("resumeAtIndex", "steps", "args"))
    if not (isinstance(gate, str) and isinstance(results, dict) and isinstance(args, dict)):
        return None
    if not isinstance(position, int) or position < 0:
        return None
    return LobsterPause(
        file,
        gate,
        is_approval=bool(stored.get("approvalStepId")),
        is_in_pipeline=stored.get("inputKind") == "pipeline_command",
        position=position,
        finished=frozenset(results),
        arg_names=frozenset(args),
        created=str(stored.get("createdAt") or ""),
    )


def derailed_runs(path: Path, text: str) -> str:
    """The paused runs whose resume would change if the file got this text. Empty if there are none."""
    pauses = pauses_of(path)
    if not pauses:
        return ""
    old, new = _loaded(path, files.current_text(path)), _loaded(path, text)
    changed = [(pause, change) for pause in pauses if (change := _change(pause, old, new))]
    lines = []
    for pause, change in changed[:_MAX_LISTED]:
        advice = pause.advice(can_answer=old is not None and not misfit(pause, old))
        lines.append(f"- {pause.title}. {change}\n{advice}".replace("\n", "\n  "))
    if unlisted := len(changed[_MAX_LISTED:]):
        lines.append(f"- And {counted(unlisted, 'later run')}, in {pauses[0].file.parent}.")
    return "\n".join(lines)


def refusal(label: str, runs: str) -> str:
    """Why a file is left as it is, given its `derailed_runs`."""
    return (
        f"Lobster reads {label} again when it resumes, and the new text would change what a paused "
        f"run does.\n{runs}\nEnd each pause and try again, or go on regardless with `--overwrite`."
    )


def _loaded(path: Path, text: str | None) -> Program | None:
    """The text as Lobster reads it, with no short form rewritten. None if it would not load."""
    with suppress(LobsterError):
        if text is not None:
            return load_program(Source.of_file(text, path, files.shown(path)), None)
    return None


def _change(pause: LobsterPause, old: Program | None, new: Program | None) -> str | None:
    """How the resume would differ, or None if it would not."""
    if new is None or new.workflow is None:
        return "Its resume would fail, since Lobster cannot load the new text." if old else None
    fault = misfit(pause, new)
    if old is None or old.workflow is None:
        return fault
    if not fault and misfit(pause, old):
        return None  # this puts right an earlier edit
    before, after = _read_by_resume(pause, old.workflow), _read_by_resume(pause, new.workflow)
    for part in before | after:
        if before.get(part) != after.get(part):
            return fault or f"Its resume would find a change in {part}."
    return None


def _read_by_resume(pause: LobsterPause, workflow: Workflow) -> dict[str, object]:
    """All that the resume takes from the text, under the words for each part."""
    steps = workflow.steps[pause.position :]
    parts: dict[str, object] = {"which steps are still to run": [step.id for step in steps]}
    parts |= {f"step `{step.id}`": _meaning(step) for step in steps}
    if steps:
        parts["`env`"] = [workflow.variables_for(step) for step in steps]
        parts["`cwd`"] = [workflow.cwd if step.cwd is None else step.cwd for step in steps]
        parts["`cost_limit`"] = workflow.cost_limit.max_usd, workflow.cost_limit.action
        for name, value in workflow.defaults.items():
            if name not in pause.arg_names:  # every step gets every arg, as a variable
                parts[f"the default of the arg `{name}`"] = repr(value)
    if pause.is_approval:  # the last finished step gives the output, if no later one runs
        finished = [step.id for step in workflow.steps if step.id in pause.finished]
        parts["which step finished last"] = finished[-1:]
    elif not pause.is_in_pipeline:
        parts["the gate"] = any(step.input for step in workflow.steps if step.id == pause.gate)
    return parts


def _meaning(action: Action) -> dict[str, object]:
    """A step without its layout, its unknown keys and the choice between two names for a key."""
    fields = dict(action) | {"run": action.shell, "when": action.runs_when}
    del fields["command"], fields["condition"]
    fields["stdin"] = repr(action.stdin)  # `==` misses the order of keys, and `true` against 1
    if isinstance(action, Step):
        fields["parallel"] = action.parallel and dict(action.parallel, branches=None)
        fields["loop"] = action.loop and dict(action.loop, steps=None)
        fields["retry"] = dict(action.retry)
        fields["children"] = [_meaning(child) for child in action.children]
    return fields


def misfit(pause: LobsterPause, program: Program) -> str | None:
    """What would go wrong because the steps are not those at which the run paused, or None."""
    return next(_misfits(pause, program), None)


def _misfits(pause: LobsterPause, program: Program) -> Iterator[str]:
    assert program.workflow
    ids = program.step_ids
    if pause.gate not in ids:
        yield f"Its resume would not find the step `{pause.gate}`."
        return
    index = ids.index(pause.gate)
    gate, expected = program.workflow.steps[index], index if pause.is_in_pipeline else index + 1
    if not pause.is_approval and not (gate.pipeline if pause.is_in_pipeline else gate.input):
        yield f"Its resume would fail, since `{gate.id}` does not ask for input."
    if pause.is_in_pipeline and expected != pause.position:
        yield f"Its resume would fail, since `{gate.id}` has moved."
    if skipped := ids[expected : pause.position]:
        yield f"Its resume would skip {_listed(skipped)}."
    if repeated := [name for name in ids[pause.position :] if name in pause.finished]:
        yield f"Its resume would run {_listed(repeated)} again."
    if early := ids[pause.position : expected]:
        yield f"Its resume would go back to {_listed(early)}."
    for node in StepTree(program, {}).nodes.values():
        for name, source in node.reads.items():
            is_passed = source.index < index < node.index
            # A branch has no result if its step was skipped or failed.
            if is_passed and pause.finished.isdisjoint([name, ids[source.index]]):
                yield f"Its resume would have no result of `{name}`, which `{node.name}` reads."


def _listed(ids: list[str]) -> str:
    return ", ".join(f"`{name}`" for name in ids)
