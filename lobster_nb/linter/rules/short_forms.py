"""The tutorial's spellings, which a cell accepts and real Lobster does not.

These rules are off for a cell, since export rewrites the forms. In a file they are errors.
"""

from __future__ import annotations

from collections.abc import Iterator

from lobster_nb.language.gateway_tools import tool_as_program
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.registry import Fault, rule
from lobster_nb.linter.rules.pipelines import meant_stage


def _uses(linted: LintedText, name: str) -> Iterator[Fault]:
    """The places that use this short form. The language finds them, with message and repair."""
    for form in linted.short_forms:
        if form.name == name:
            yield Fault(form.offset, form.message, form.edits)


@rule("program-as-stage", "error", short_form=True)
def program_as_stage(linted: LintedText) -> Iterator[Fault]:
    """A pipeline names a program where Lobster wants one of its own stages."""
    typos = [used.node for used in linted.stages if meant_stage(used.stage)]
    tools = {}  # the name of each gateway tool that stands as a stage, by its offset
    for _, node, stage, _ in linted.stages:
        if tool_as_program(stage.name):
            tools[node.offset_of(stage.start)] = stage.name
            typos.append(node)
    for fault in _uses(linted, "program-as-stage"):
        if fault.offset in tools:  # `tool-as-program` says what to write
            name = tools[fault.offset]
            yield Fault(fault.offset, f"`{name}` is not a Lobster stage, so the step fails.")
            continue
        # Rewriting would turn a mistyped stage into a missing program.
        if any(node.start <= fault.offset < node.end for node in typos):
            yield fault._replace(edits=())
        else:
            yield fault


@rule("bare-arg", "error", short_form=True)
def bare_arg(linted: LintedText) -> Iterator[Fault]:
    """Shell text reads an arg as `$name`, a variable that Lobster does not set."""
    return _uses(linted, "bare-arg")


@rule("prompt-beside-approval", "error", short_form=True)
def prompt_beside_approval(linted: LintedText) -> Iterator[Fault]:
    """A gate's prompt stands beside `approval`, where Lobster does not look."""
    return _uses(linted, "prompt-beside-approval")


@rule("tool-step", "error", short_form=True)
def tool_step(linted: LintedText) -> Iterator[Fault]:
    """A step uses `tool:`, which Lobster does not have."""
    return _uses(linted, "tool-step")
