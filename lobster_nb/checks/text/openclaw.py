"""Calls that a mock answers and that OpenClaw's gateway refuses."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.checks.text.starts import starts_in
from lobster_nb.engine.stages.gateway import INVOKE_STAGES, how_to_open, is_denied_over_http
from lobster_nb.language import js
from lobster_nb.language.vocabulary import tool_as_program
from lobster_nb.tools.calls import invoked_by
from lobster_nb.versions import STABLE, differences_met, openclaw_with


@rule("denied-tool", "warning")
def denied_tool(linted: LintedText) -> Iterator[Finding]:
    """By default a gateway denies this tool over HTTP, which is how a workflow calls it."""
    for offset, tool in _called_tools(linted):
        if is_denied_over_http(tool):
            yield finding_at(offset, f"The call gets HTTP 404. {how_to_open(tool)}")


def _called_tools(linted: LintedText) -> Iterator[tuple[int, str]]:
    """Each tool that a `tool:` step or an `openclaw.invoke` names, with its offset."""
    for step in linted.steps:
        if named := step.node.string("tool"):
            yield named.start, named.value
    for _, node, stage, _ in linted.stages:
        tool = stage.option("tool")
        if stage.name in INVOKE_STAGES and isinstance(tool, str):
            yield node.offset_of(stage.flags["tool"].word.start), tool


class _ModelCall(NamedTuple):
    offset: int
    args: js.Value  # UNDEFINED if only a run can know them
    item_key: js.Value = None  # the arg that each item of its input fills in


def _llm_tasks(linted: LintedText) -> Iterator[_ModelCall]:
    """Each call of `llm-task`: as a `tool:` step, as a stage, and as a program."""
    for step in linted.steps:
        if step.get("tool") == "llm-task":
            yield _ModelCall(step.node.fields["tool"].start, step.get("args") or {})
    stages = [(node.offset_of(stage.start), stage) for _, node, stage, _ in linted.stages]
    for shell, script in linted.shells:
        for command in script.commands:
            if stage := invoked_by([word.unquoted for word in command.words]):
                stages.append((shell.offset_of(command.start), stage))
    for offset, stage in stages:
        if stage.name in INVOKE_STAGES and stage.option("tool") == "llm-task":
            args = js.parse_or_undefined(js.to_text(stage.option("args-json") or "{}"))
            yield _ModelCall(
                offset, args, stage.option("item-key") if stage.option("each") else None
            )


@rule("model-call", "error")
def model_call(linted: LintedText) -> Iterator[Finding]:
    """A model is asked with no prompt, or with a schema that nothing checks."""
    for offset, args, item_key in _llm_tasks(linted):
        if not isinstance(args, dict):
            continue
        prompt, schema = args.get("prompt"), args.get("schema")
        if not (isinstance(prompt, str) and prompt.strip()) and item_key != "prompt":
            yield finding_at(
                offset, "`llm-task` fails without a `prompt`. Add one, as text, to its args."
            )
        if not isinstance(schema, dict | None) and item_key != "schema":
            meant = js.parse_or_undefined(js.to_text(schema))
            shown = js.stringify(meant) if isinstance(meant, dict) else '{"type": "object"}'
            message = (
                "`llm-task` checks nothing unless `schema` is a mapping. Write it with no quotes "
                f"round it: {shown}"
            )
            yield finding_at(offset, message)
    for _, node, stage, _ in linted.stages:
        if stage.name in ("llm.invoke", "llm_task.invoke") and not (
            stage.option("prompt") or stage.positional
        ):
            message = (
                f"`{stage.name}` fails without a prompt, even if it has input. Add `--prompt '…'`."
            )
            yield finding_at(node.offset_of(stage.start), message)


@rule("idle-cost-limit", "error")
def idle_cost_limit(linted: LintedText) -> Iterator[Finding]:
    """`cost_limit` stands over `llm-task` calls, whose replies hold no usage to count."""
    key = linted.outline.root.keys.get("cost_limit")
    if key and any(_llm_tasks(linted)):
        counts_others = any("llm" in used.stage.name for used in linted.stages)
        yield finding_at(
            key.start,
            "`llm-task` reports no usage, so this limit never counts its calls. Remove it, and "
            "bound the calls with `maxTokens` in their args and `head --n` before a loop.",
            severity="warning" if counts_others else "error",
        )


# What works here, but not on the older Lobster that will run the workflow.


@rule("lobster-version", "warning")
def lobster_version(linted: LintedText) -> Iterator[Finding]:
    """The older Lobster that `--lobster` or a stored case names behaves differently."""
    version = linted.lobster_version
    is_inline = linted.source.is_pipeline
    for difference, offset in differences_met(linted.outline, version, is_inline=is_inline):
        yield finding_at(
            offset,
            f"On Lobster {version}, {difference.what}. {difference.way_round} "
            f"Or use OpenClaw {openclaw_with(difference.fixed_in)} or later, and say so with "
            f"`--lobster {STABLE}`.",
            fails_a_test=not (difference.only_after_failure or difference.inline_only),
        )


@rule("tool-as-program", "warning")
def gateway_tool_as_program(linted: LintedText) -> Iterator[Finding]:
    """A tool of OpenClaw's gateway is started as a program, which does not exist."""
    for start in starts_in(linted):
        message = tool_as_program(start.words[0])
        if message:
            yield finding_at(start.offsets[0], message)
