"""A forgiving view of a workflow's steps and their shell text, with their places in the document.

The models in `workflow.py`, and the step tree that is built from them, exist only for a document
that loads. The linter and the short forms must also work on one that does not, and edit its text.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

from lobster_nb.language import js, vocabulary
from lobster_nb.language.pipeline import Stage, Word, parse_pipeline, quote
from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import Node
from lobster_nb.language.yaml.splice import Edit


def is_approval(value: js.Value) -> bool:
    """Whether this value of `approval:` makes a gate. False, a number or blank text does not."""
    return (
        value is True
        or isinstance(value, dict)
        or (isinstance(value, str) and js.trim(value) != "")
    )


@dataclass(frozen=True, eq=False)
class StepOutline:
    """A step, a parallel branch or a loop's step, as written. Any key may be missing or wrong."""

    node: Node
    role: Literal["step", "branch", "body"] = "step"
    parent: StepOutline | None = None

    @property
    def id(self) -> str:
        return js.to_text(self.get("id"))

    @property
    def path(self) -> tuple[str, ...]:
        return (self.parent.id, self.id) if self.parent else (self.id,)

    def get(self, key: str) -> js.Value:
        return self.node.value.get(key)

    @property
    def shell(self) -> Node | None:
        return self.node.string("run") or self.node.string("command")

    @property
    def pipeline(self) -> Node | None:
        return self.node.string("pipeline")

    @property
    def condition(self) -> Node | None:
        """The node of `when`, or else of `condition`, which is its other name."""
        if self.get("when") is not None:
            return self.node.fields["when"]
        return self.node.fields.get("condition")

    @property
    def is_gate(self) -> bool:
        return is_approval(self.get("approval"))

    @property
    def does_work(self) -> bool:
        """Whether it does more than ask a person."""
        return any(key in self.node.fields for key in vocabulary.WORKING)

    @property
    def loop_variables(self) -> tuple[str, ...]:
        """The names under which a loop's steps find the item and its index."""
        if "for_each" not in self.node.fields:
            return ()
        return tuple(js.to_text(self.get(f"{name}_var") or name) for name in ("item", "index"))

    def children(self) -> Iterator[StepOutline]:
        """Its parallel branches and its loop's steps. Lobster nests no deeper."""
        for node in _mappings(self.node.entries("parallel").get("branches")):
            yield StepOutline(node, "branch", self)
        if "for_each" in self.node.fields:
            for node in _mappings(self.node.fields.get("steps")):
                yield StepOutline(node, "body", self)


def _mappings(sequence: Node | None) -> list[Node]:
    """The list's entries that can be steps. The loader reports the others."""
    if sequence is None:
        return []
    return [item for item in sequence.items if isinstance(item.value, dict)]


@dataclass(frozen=True, eq=False)
class Outline:
    """A whole document's steps and args, whether or not it would load."""

    root: Node

    @cached_property
    def steps(self) -> list[StepOutline]:
        """Every step in file order, with branches and loop bodies after their holder."""
        steps = []
        for node in _mappings(self.root.fields.get("steps")):
            holder = StepOutline(node)
            steps.append(holder)
            steps.extend(holder.children())
        return steps

    @cached_property
    def by_id(self) -> dict[str, StepOutline]:
        """The steps by id. Of two with the same id, the first wins."""
        return {step.id: step for step in reversed(self.steps)}

    @cached_property
    def names(self) -> set[str]:
        """Everything that may stand between `$` and a dot."""
        return {name for step in self.steps for name in (step.id, *step.loop_variables)}

    @property
    def args(self) -> dict[str, Node]:
        return self.root.entries("args")

    def env_of(self, step: StepOutline) -> dict[str, Node]:
        """The `env:` entries that reach the step, the nearest hiding the others."""
        around = self.env_of(step.parent) if step.parent else self.root.entries("env")
        return around | step.node.entries("env")

    def fresh_id(self, wanted: str) -> str:
        """An id that no step has, kept from later callers too."""
        name, number = wanted, 1
        while name in self.names:
            number += 1
            name = f"{wanted}{number}"
        self.names.add(name)
        return name


class ShellText(NamedTuple):
    """A step's `run` or an `exec` stage of its pipeline, and the YAML string that holds it."""

    step: StepOutline
    node: Node
    word: Word | None = None  # its place in a pipeline

    @property
    def text(self) -> str:
        return self.word.value if self.word else str(self.node.value)

    def offset_of(self, index: int) -> int:
        """Where a character of the shell text stands in the document."""
        if self.word:
            inside = self.node.value.find(self.text, self.word.start, self.word.end)
            if inside >= 0:
                index += inside
            else:  # escapes have changed the text, so point at the word as a whole
                index = self.word.start
        return self.node.offset_of(index)

    def edit(self, edits: Sequence[Edit]) -> list[Edit]:
        """Turn edits of the shell text into edits of the document."""
        if self.word:
            spelt = quote(splice.apply(self.text, edits))
            if self.node.value.startswith("--shell=", self.word.start):
                spelt = f"--shell={spelt}"
            edits = [Edit(self.word.start, self.word.end, spelt)]
        return splice.edit_string(self.node, edits)


def stages_of(step: StepOutline) -> list[Stage]:
    """The stages of the step's pipeline. One that does not parse has none."""
    if step.pipeline is None:
        return []
    try:
        return parse_pipeline(step.pipeline.value)
    except SourceError:
        return []


def shell_texts(step: StepOutline) -> Iterator[ShellText]:
    if step.shell:
        yield ShellText(step, step.shell)
    for stage in stages_of(step):
        if step.pipeline and stage.shell_word:
            yield ShellText(step, step.pipeline, stage.shell_word)
