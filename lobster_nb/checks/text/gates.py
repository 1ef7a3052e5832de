"""Gates that do not stop what they seem to stop.

A step with `approval` does its own work first and asks afterwards. Rejecting ends the run, but a
gate that is skipped, or that fails under `on_error: continue`, asks nobody and the run goes on.
Only a step of the outermost workflow can pause.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from lobster_nb import files
from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.engine.gates import APPROVER_VARIABLE
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import LobsterError
from lobster_nb.language.outline import StepOutline, shell_texts, stages_of
from lobster_nb.language.shell.programs import may_write, only_prints
from lobster_nb.language.shell.script import BUILTINS, read_script
from lobster_nb.language.source import Source
from lobster_nb.language.yaml.document import Node
from lobster_nb.versions import ANSWERS_INPUT, input_gates, version_key

# Lobster takes any text but `required` as the gate's prompt, whatever the word means.
_MEANS_NO = ("no", "none", "off", "false", "never", "skip", "optional", "auto", "not required", "n")
_MEANS_YES = ("yes", "on", "true", "y", "always", "manual", "require", "Required", "REQUIRED")
_REPORTING_STAGES = (
    *("state.get", "state.set", "diff.last", "exec", "json", "table", "template"),
    *("where", "pick", "head", "sort", "dedupe", "groupBy", "map"),
)


@rule("approval-value", "error")
def approval_value(linted: LintedText) -> Iterator[Finding]:
    """`approval` has a value that does not mean what it says."""
    for step in linted.steps:
        node = step.node.fields.get("approval")
        if node is None or isinstance(node.value, bool | dict):
            continue
        if not step.is_gate:
            yield finding_at(
                node.start, "With this value there is no gate. Write `required` or a prompt."
            )
        elif node.value.lower() in _MEANS_NO:
            yield finding_at(
                node.start,
                f'The run pauses here and asks "{node.value}". For no gate, write `false`.',
            )
        elif node.value in _MEANS_YES and "prompt" not in step.node.fields:
            message = f'The approver is asked "{node.value}". Write `required` or a question.'
            yield finding_at(node.start, message, severity="warning")


def can_be_passed(gate: StepOutline) -> bool:
    """Whether the run can go on past this gate with nobody asked: by skipping it, or by failing."""
    return bool(gate.condition) or gate.get("on_error") == "continue"


def _first_unchecked_step(linted: LintedText, gate: StepOutline) -> StepOutline | None:
    """The first step that acts whether or not this gate was approved.

    A later step is safe if its condition looks at how the gate went. It is also safe if it has
    the gate's own condition, as both are then skipped together, unless the gate may fail and
    go on. The search ends at the next gate that always asks, which covers all that follows it.
    """
    name = re.escape(gate.id)
    # `!$gate.approved` is no check: it holds exactly when nobody was asked.
    checks_gate = re.compile(
        rf"(?<!!)\${name}\.(approved|error|skipped)\b|!\${name}\.(error|skipped)"
    )
    may_fail = gate.get("on_error") == "continue"
    for step in linted.steps_after(gate):
        condition = str(step.condition.value) if step.condition else ""
        shares_condition = gate.condition and condition == str(gate.condition.value)
        is_safe = checks_gate.search(condition) or (shares_condition and not may_fail)
        if step.does_work and not is_safe and (may_fail or not _only_reports(step)):
            return step
        if step.is_gate and not can_be_passed(step):
            break
    return None


def _only_reports(step: StepOutline) -> bool:
    """Whether the step does no more than print, stop the run, or keep Lobster's own state."""
    if not (step.shell or step.pipeline) or any(_acts_of(step)):
        return False
    if any(may_write(shell.text) for shell in shell_texts(step)):
        return False
    return all(stage.name in _REPORTING_STAGES for stage in stages_of(step))


@rule("gate-fails-open", "error")
def gate_fails_open(linted: LintedText) -> Iterator[Finding]:
    """A gate can be passed without anyone being asked, and a later step does not check."""
    for gate in linted.steps:
        if not (gate.is_gate and can_be_passed(gate)):
            continue
        step = _first_unchecked_step(linted, gate)
        if step is None:
            continue
        known: dict[str, Any] = {"subject": step.path, "waived_in": [gate.path, step.path]}
        if gate.get("on_error") == "continue":
            yield finding_at(
                gate.node.keys["on_error"].start,
                f"If this step fails, nobody is asked and `{step.id}` still runs. Remove `on_error` "
                f"here. Or give `{step.id}`, on line {linted.source.place(step.node.start).line}, "
                f"`when: ${gate.id}.approved`.",
                severity="error"
                if gate.does_work
                else "warning",  # one that runs nothing seldom fails
                **known,
            )
        elif gate.condition:
            message = (
                f"If `{gate.id}` is skipped, nobody is asked and this step still runs. Give it "
                f"`when: ${gate.id}.approved`."
            )
            yield finding_at(step.node.start, message, severity="warning", **known)


@rule("gate-after-the-act", "warning")
def gate_after_the_act(linted: LintedText) -> Iterator[Finding]:
    """The last step runs a program and then asks, when there is nothing left to stop."""
    last = next((step for step in reversed(linted.steps) if step.role == "step"), None)
    if last is None or not last.is_gate:
        return
    for name in islice(_acts_of(last), 1):
        yield finding_at(
            last.node.keys["approval"].start,
            f"Lobster runs `{name}` first and asks afterwards, so rejecting stops nothing. "
            "Put the gate in a step before this one.",
            fails_a_test=True,
            waived_in=[last.path],
        )


def _acts_of(step: StepOutline) -> Iterator[str]:
    """Builtins, filters and a model are taken to prepare what the approver is shown."""
    for shell in shell_texts(step):
        shells = [each.code.command.start for each in shell.inner if each.code]  # they come next
        for command in read_script(shell.text).commands:
            argv = [word.literal or word.text for word in command.words]
            if argv[0] not in BUILTINS and not only_prints(argv) and command.start not in shells:
                yield argv[0]
    tools = [stage.option("tool") for stage in stages_of(step) if stage.name in INVOKE_STAGES]
    yield from (str(tool) for tool in (step.get("tool"), *tools) if tool not in (None, "llm-task"))
    for stage in stages_of(step):
        words = [word.value for word in stage.positional]
        if stage.name == "gog.gmail.send":
            yield stage.name
        elif stage.name == "exec" and words and not stage.shell_word and not only_prints(words):
            yield words[0]
    for branch in step.children():
        yield from _acts_of(branch)


@rule("gate-shows-nothing", "hint")
def gate_shows_nothing(linted: LintedText) -> Iterator[Finding]:
    """The approver gets a prompt and no data."""
    latest_result = None
    for step in linted.steps:
        approval = step.node.entries("approval")
        has_data = "stdin" in step.node.fields or "items" in approval or "preview" in approval
        if step.is_gate and not (has_data or step.does_work):
            advice = "`items` under `approval`"
            if latest_result:
                text = f"`stdin: ${latest_result}.stdout` and `pipeline: head`"
                advice = f"`stdin: ${latest_result}.json`, or for plain text {text}"
            yield finding_at(
                step.node.keys["approval"].start,
                f"On OpenClaw the approver sees only the prompt. Add {advice}.",
            )
        # The latest result is most likely what the next gate is about.
        if step.does_work and step.role == "step":
            latest_result = step.id


@rule("gate-needs-a-name", "warning")
def gate_needs_a_name(linted: LintedText) -> Iterator[Finding]:
    """A gate must know who approves, which OpenClaw's `lobster` tool cannot tell it."""
    for step in linted.steps:
        for key, node in step.node.entries("approval").items():
            names_one = key in ("required_approver", "requiredApprover") and node.value
            wants_another = key in ("require_different_approver", "requireDifferentApprover")
            if names_one or (wants_another and node.value is True):
                yield finding_at(
                    step.node.fields["approval"].keys[key].start,
                    "OpenClaw's `lobster` tool cannot say who approves, so this gate cannot be "
                    f"passed through it. Remove `{key}`, or resume with Lobster's own command "
                    f"and a name in {APPROVER_VARIABLE}, and add `# lobster-nb: ignore "
                    "gate-needs-a-name` here.",
                    fails_a_test=True,
                )


@rule("gate-in-pipeline", "error")
def gate_in_pipeline(linted: LintedText) -> Iterator[Finding]:
    """`approve` is inside a step, or `ask` inside a loop or a branch, where neither can pause."""
    if linted.source.is_pipeline:  # a pipeline that is in no workflow can pause
        return
    for step, node, stage, _ in linted.stages:
        if stage.name == "approve":
            key = "approval"
        elif stage.name == "ask" and step.role != "step":
            key = "input"
        else:
            continue
        message = f"`{stage.name}` cannot pause here, so the run fails. Use a step with `{key}:`."
        yield finding_at(node.offset_of(stage.start), message)


@rule("needs-input", "warning")
def needs_input(linted: LintedText) -> Iterator[Finding]:
    """The run pauses for input, which the older OpenClaw that `--lobster` implies cannot answer."""
    if version_key(linted.lobster_version) >= version_key(ANSWERS_INPUT.lobster):
        return
    for offset in input_gates(linted.outline):
        yield finding_at(
            offset,
            f"Before OpenClaw {ANSWERS_INPUT.openclaw}, its tool refuses a pause for input. "
            "There, use `approval`, or take the value as an arg.",
        )


def named_children(linted: LintedText) -> Iterator[tuple[Node, Path]]:
    """Each `workflow:` value whose file is known without a run, with that file's path."""
    for step in linted.steps:
        node = step.node.string("workflow")
        if node and node.value.strip() and "$" not in node.value:
            yield node, files.sub_workflow_path(linted.source, node.value, files.working_folder())


def _trouble_in(path: Path, holders: tuple[Source, ...], cleared: set[Path]) -> str | None:
    """Why this sub-workflow, or one below it, would fail the run. None if none would.

    `holders` are the workflows that lead here, so finding the path among them is a cycle.
    `cleared` collects the files that passed, so that one used many times is read once.
    """
    if path in (holder.path for holder in holders):
        return f"{files.shown(path)} would run inside itself."
    if path in cleared:
        return None
    try:
        child = LintedText(files.read_sub_workflow(path))
    except LobsterError as error:
        return error.message
    if child.load_errors:
        return str(child.load_errors[0])
    asks = any(used.stage.name == "ask" for used in child.stages)
    if asks or any(step.is_gate or "input" in step.node.fields for step in child.steps):
        return (
            f"{child.source.label} has a gate, and a sub-workflow cannot pause. Move the gate here."
        )
    cleared.add(path)
    for _, grandchild in named_children(child):
        trouble = _trouble_in(grandchild, (*holders, child.source), cleared)
        if trouble:
            return trouble
    return None


@rule("sub-workflow", "error")
def sub_workflow(linted: LintedText) -> Iterator[Finding]:
    """A sub-workflow is missing, does not load, runs itself, or holds a gate."""
    cleared: set[Path] = set()
    for node, path in named_children(linted):
        if trouble := _trouble_in(path, (linted.source,), cleared):
            yield finding_at(node.start, f"The run fails here: {trouble}")
