"""Calls that a mock answers and that OpenClaw's gateway refuses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.checks.text.shell import has_chosen_shell
from lobster_nb.engine.stages import BUILT_IN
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


# Programs that will not be there, or will act differently, on the machine that runs OpenClaw.


_DATES = "For both, work out the date with `python3` or `node`."
# A program, a pattern for one of its words, and the message. `echo` reads only its first word so.
_DIFFERENCES = [
    ("echo", r"-n$", "`echo -n` prints the `-n` on macOS, and not on Linux. Write `printf %s`."),
    (
        "echo",
        r"-[nE]*e[neE]*$",
        "`echo -e` prints the `-e` on macOS and on some kinds of Linux. Write `printf '%b\\n'`.",
    ),
    ("date", r"-[uR]*d|--date\b", f"`date -d` works on Linux, and not on macOS. {_DATES}"),
    ("date", r"-[ujnR]*v", f"`date -v` works on macOS, and not on Linux. {_DATES}"),
    ("date", r"-[unR]*j[unRf]*$", f"`date -j` works on macOS, and not on Linux. {_DATES}"),
    (
        "sed",
        r"-[Enr]*i$|--in-place\b",
        "`sed -i` needs a `''` after it on macOS, and fails with one on Linux. "
        "Write `sed -i.bak`, and remove the `.bak` file.",
    ),
]


class _Start(NamedTuple):
    """A place where a step starts a program."""

    words: list[str]
    offset: int
    script: str = ""  # the shell text around it
    is_plain_sh: bool = False


def _starts(linted: LintedText) -> Iterator[_Start]:
    """Each command of shell text, each `exec` with no shell, and each program used as a stage."""
    for shell, script in linted.shells:
        is_plain_sh = not has_chosen_shell(linted, shell.step)
        for command in script.commands:
            if command.name not in script.functions:
                words = [word.literal or word.text for word in command.words]
                offset = shell.offset_of(command.words[0].start)
                yield _Start(words, offset, shell.text, is_plain_sh)
    for step, node, stage, _ in linted.stages:
        if stage.name not in BUILT_IN:
            words = [word.value for word in stage.words]
            is_plain_sh = not has_chosen_shell(linted, step)
            yield _Start(words, node.offset_of(stage.start), is_plain_sh=is_plain_sh)
        elif stage.name == "exec" and stage.positional and not stage.shell_word:
            words = [word.value for word in stage.positional]
            yield _Start(words, node.offset_of(stage.positional[0].start))


@rule("tool-as-program", "warning")
def gateway_tool_as_program(linted: LintedText) -> Iterator[Finding]:
    """A tool of OpenClaw's gateway is started as a program, which does not exist."""
    for start in _starts(linted):
        message = tool_as_program(start.words[0])
        if message:
            yield finding_at(start.offset, message)


@rule("macos-or-linux", "hint")
def macos_or_linux(linted: LintedText) -> Iterator[Finding]:
    """A command acts differently on macOS and on Linux, and OpenClaw may run on either."""
    for start in _starts(linted):
        name, *arguments = start.words
        if name == "echo":
            if not start.is_plain_sh:  # it is the `echo` built into `sh` that differs
                continue
            arguments = arguments[:1]
        elif _allows_for_both(start.script, name):
            continue
        for program, option, message in _DIFFERENCES:
            if program == name and any(re.match(option, word) for word in arguments):
                yield finding_at(start.offset, message)
                break


def _allows_for_both(script: str, program: str) -> bool:
    """Whether the text asks which system it is on, or tries the program again if it fails."""
    tries_again = rf"\b{re.escape(program)}\b[^\n]*\|\|[\s\\]*{re.escape(program)}\b"
    return re.search(rf"\buname\b|\bOSTYPE\b|{tries_again}", script) is not None
