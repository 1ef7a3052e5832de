"""Gates that do not stop what they seem to stop."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.language.outline import StepOutline
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.language.source import Source
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.registry import Fault, rule
from lobster_nb.runs.children import child_path, read_child
from lobster_nb.tools.mocked.shell.harmless import is_filter

_MEANS_NO = ("no", "none", "off", "false", "never", "skip", "optional", "auto", "not required", "n")
_MEANS_YES = ("yes", "on", "true", "y", "always", "manual", "require", "Required", "REQUIRED")


@rule("approval-value", "error")
def approval_value(linted: LintedText) -> Iterator[Fault]:
    """`approval` has a value that does not mean what it says."""
    for step in linted.steps:
        node = step.node.fields.get("approval")
        if node is None or isinstance(node.value, bool | dict):
            continue
        if not step.is_gate:
            yield Fault(
                node.start, "With this value there is no gate. Write `required` or a prompt."
            )
        elif node.value.lower() in _MEANS_NO:
            yield Fault(
                node.start,
                f'The run pauses here and asks "{node.value}". For no gate, write `false`.',
            )
        elif node.value in _MEANS_YES and "prompt" not in step.node.fields:
            message = f'The approver is asked "{node.value}". Write `required` or a question.'
            yield Fault(node.start, message, severity="warning")


def _unguarded_after(linted: LintedText, gate: StepOutline) -> StepOutline | None:
    """The first step that acts whether or not this gate was approved."""
    guard = re.compile(
        rf"(?<!!)\${re.escape(gate.id)}\.(approved|error|skipped)\b|!\${re.escape(gate.id)}\.(error|skipped)"
    )
    for step in linted.steps_after(gate):
        condition = str(step.condition.value) if step.condition else ""
        shares_condition = gate.condition and condition == str(gate.condition.value)
        if (
            step.does_work
            and not guard.search(condition)
            and not (shares_condition and gate.get("on_error") != "continue")
        ):
            return step
        if step.is_gate and not step.condition and step.get("on_error") != "continue":
            break
    return None


@rule("gate-fails-open", "error")
def gate_fails_open(linted: LintedText) -> Iterator[Fault]:
    """A gate can be passed without anyone being asked, and a later step does not check."""
    for gate in linted.steps:
        may_be_passed = gate.is_gate and (gate.condition or gate.get("on_error") == "continue")
        if not may_be_passed or not (step := _unguarded_after(linted, gate)):
            continue
        outcome = (
            f"nobody is asked and `{step.id}` still runs. Give it `when: ${gate.id}.approved`."
        )
        if gate.get("on_error") == "continue":
            offset = gate.node.keys["on_error"].start
            yield Fault(
                offset,
                f"If this step fails, {outcome}",
                severity=None if gate.does_work else "warning",
            )
        elif gate.condition:
            yield Fault(gate.condition.start, f"If this is false, {outcome}", severity="warning")


@rule("gate-after-the-act", "warning")
def gate_after_the_act(linted: LintedText) -> Iterator[Fault]:
    """The last step runs a program and then asks, when there is nothing left to stop."""
    last = next((step for step in reversed(linted.steps) if step.role == "step"), None)
    if last is None or not (last.is_gate and last.shell):
        return
    commands = linted.script(last.shell.value).commands
    words = ([word.literal or word.text for word in command.words] for command in commands)
    if acts := [argv[0] for argv in words if argv[0] not in BUILTINS and not is_filter(argv)]:
        yield Fault(
            last.node.keys["approval"].start,
            f"Lobster runs `{acts[0]}` first and asks afterwards, so rejecting stops nothing. "
            "Put the gate in a step before this one.",
        )


@rule("gate-shows-nothing", "hint")
def gate_shows_nothing(linted: LintedText) -> Iterator[Fault]:
    """The approver gets a prompt and no data."""
    source = None
    for step in linted.steps:
        has_data = "stdin" in step.node.fields or step.node.entries("approval").keys() & {
            "items",
            "preview",
        }
        if step.is_gate and not (has_data or step.does_work):
            advice = f"`stdin: ${source}.json`" if source else "`items` under `approval`"
            yield Fault(
                step.node.keys["approval"].start,
                f"On OpenClaw the approver sees only the prompt. Add {advice}.",
            )
        source = step.id if step.does_work and step.role == "step" else source


@rule("gate-in-pipeline", "error")
def gate_in_pipeline(linted: LintedText) -> Iterator[Fault]:
    """`approve` is inside a step, or `ask` inside a loop or a branch, where neither can pause."""
    for step, node, stage, _ in [] if linted.source.is_pipeline else linted.stages:
        if stage.name == "approve" or (stage.name == "ask" and step.role != "step"):
            key = "approval" if stage.name == "approve" else "input"
            message = (
                f"`{stage.name}` cannot pause here, so the run fails. Use a step with `{key}:`."
            )
            yield Fault(node.offset_of(stage.start), message)


@rule("needs-input", "warning")
def needs_input(linted: LintedText) -> Iterator[Fault]:
    """The run pauses for input, which some versions of OpenClaw's `lobster` tool cannot answer."""
    message = (
        "Some versions of OpenClaw's tool, such as 2026.9.6, refuse a pause for input. "
        "There, use `approval`, or take the value as an arg."
    )
    for step in linted.steps:
        if isinstance(step.get("input"), dict):
            yield Fault(step.node.keys["input"].start, message)
    for _, node, stage, _ in linted.stages:
        if stage.name == "ask":
            yield Fault(node.offset_of(stage.start), message)


def named_children(linted: LintedText) -> Iterator[tuple[Node, Path]]:
    for step in linted.steps:
        node = step.node.string("workflow")
        if node and node.value.strip() and "$" not in node.value:
            yield node, child_path(linted.source, node.value, files.working_folder())


def _trouble_in(path: Path, holders: tuple[Source, ...], cleared: set[Path]) -> str | None:
    if path in (holder.path for holder in holders):
        return f"{files.shown(path)} would run inside itself."
    if path in cleared:
        return None
    try:
        child = LintedText(read_child(path))
    except LobsterError as error:
        return error.message
    if faults := child.load_errors:
        return str(faults[0])
    asks = any(used.stage.name == "ask" for used in child.stages)
    if asks or any(step.is_gate or "input" in step.node.fields for step in child.steps):
        return (
            f"{child.source.label} has a gate, and a sub-workflow cannot pause. Move the gate here."
        )
    cleared.add(path)
    deeper = (
        _trouble_in(each, (*holders, child.source), cleared) for _, each in named_children(child)
    )
    return next(filter(None, deeper), None)


@rule("sub-workflow", "error")
def sub_workflow(linted: LintedText) -> Iterator[Fault]:
    """A sub-workflow is missing, does not load, runs itself, or holds a gate."""
    cleared: set[Path] = set()
    for node, path in named_children(linted):
        if trouble := _trouble_in(path, (linted.source,), cleared):
            yield Fault(node.start, f"The run fails here: {trouble}")
