"""Calls that a mock answers and that OpenClaw's gateway refuses."""

from __future__ import annotations

from collections.abc import Iterator

from lobster_nb.engine.stages.gateway import INVOKE_STAGES, how_to_open, is_denied_over_http
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.registry import Fault, rule


@rule("denied-tool", "warning")
def denied_tool(linted: LintedText) -> Iterator[Fault]:
    """By default a gateway denies this tool over HTTP, which is how a workflow calls it."""
    for offset, tool in _called_tools(linted):
        if is_denied_over_http(tool):
            yield Fault(offset, f"The call gets HTTP 404. {how_to_open(tool)}")


def _called_tools(linted: LintedText) -> Iterator[tuple[int, str]]:
    """Each tool that a `tool:` step or an `openclaw.invoke` names, with its offset."""
    for step in linted.steps:
        if named := step.node.string("tool"):
            yield named.start, named.value
    for _, node, stage, _ in linted.stages:
        tool = stage.option("tool")
        if stage.name in INVOKE_STAGES and isinstance(tool, str):
            yield node.offset_of(stage.flags["tool"].word.start), tool
