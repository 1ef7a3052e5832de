"""The tutorial's spellings, which a cell accepts and real Lobster does not."""

from __future__ import annotations

from collections.abc import Iterator

from lobster_nb.linter.linted_text import Subject
from lobster_nb.linter.registry import Fault, rule
from lobster_nb.linter.rules.pipelines import meant_stage


def _uses(subject: Subject, name: str) -> Iterator[Fault]:
    return (Fault(*form[1:]) for form in subject.short_forms if form.name == name)


@rule("program-as-stage", "error", short_form=True)
def program_as_stage(subject: Subject) -> Iterator[Fault]:
    """A pipeline names a program where Lobster wants one of its own stages."""
    typos = [used.node for used in subject.stages if meant_stage(used.stage)]
    for fault in _uses(subject, "program-as-stage"):
        # Rewriting would turn a mistyped stage into a missing program.
        is_certain = not any(node.start <= fault.offset < node.end for node in typos)
        yield fault if is_certain else fault._replace(edits=())


@rule("bare-arg", "error", short_form=True)
def bare_arg(subject: Subject) -> Iterator[Fault]:
    """Shell text reads an arg as `$name`, a variable that Lobster does not set."""
    return _uses(subject, "bare-arg")


@rule("prompt-beside-approval", "error", short_form=True)
def prompt_beside_approval(subject: Subject) -> Iterator[Fault]:
    """A gate's prompt stands beside `approval`, where Lobster does not look."""
    return _uses(subject, "prompt-beside-approval")


@rule("tool-step", "error", short_form=True)
def tool_step(subject: Subject) -> Iterator[Fault]:
    """A step uses `tool:`, which Lobster does not have."""
    return _uses(subject, "tool-step")
