"""A forgiving view of a workflow's steps, for the tools that work on unfinished text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from lobster_nb.language import js
from lobster_nb.language.yaml.nodes import Node


def is_approval(value: js.Value) -> bool:
    return (
        value is True
        or isinstance(value, dict)
        or (isinstance(value, str) and js.trim(value) != "")
    )


@dataclass(frozen=True, eq=False)
class StepOutline:
    node: Node
    role: Literal["step", "branch", "body"] = "step"
    parent: StepOutline | None = None

    @property
    def id(self) -> str:
        return js.to_text(self.get("id"))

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
        key = "when" if self.get("when") is not None else "condition"
        return self.node.fields.get(key)

    @property
    def is_gate(self) -> bool:
        return is_approval(self.get("approval"))

    @property
    def does_work(self) -> bool:
        kinds = ("run", "command", "pipeline", "workflow", "parallel", "for_each", "tool")
        return any(key in self.node.fields for key in kinds)

    @property
    def loop_variables(self) -> tuple[str, ...]:
        if "for_each" not in self.node.fields:
            return ()
        return tuple(js.to_text(self.get(f"{name}_var") or name) for name in ("item", "index"))

    def children(self) -> Iterator[StepOutline]:
        for node in _mappings(self.node.entries("parallel").get("branches")):
            yield StepOutline(node, "branch", self)
        if "for_each" in self.node.fields:
            for node in _mappings(self.node.fields.get("steps")):
                yield StepOutline(node, "body", self)


def _mappings(sequence: Node | None) -> list[Node]:
    return [item for item in sequence.items if isinstance(item.value, dict)] if sequence else []


@dataclass(frozen=True, eq=False)
class Outline:
    root: Node

    @cached_property
    def steps(self) -> list[StepOutline]:
        """Every step in file order, with branches and loop bodies after their holder."""
        top = [StepOutline(node) for node in _mappings(self.root.fields.get("steps"))]
        return [step for holder in top for step in (holder, *holder.children())]

    @cached_property
    def by_id(self) -> dict[str, StepOutline]:
        return {step.id: step for step in reversed(self.steps)}

    @cached_property
    def names(self) -> set[str]:
        """Everything that may stand between `$` and a dot."""
        return {name for step in self.steps for name in (step.id, *step.loop_variables)}

    @property
    def args(self) -> dict[str, Node]:
        return self.root.entries("args")

    def env_of(self, step: StepOutline) -> dict[str, Node]:
        inherited = self.env_of(step.parent) if step.parent else self.root.entries("env")
        return inherited | step.node.entries("env")

    def fresh_id(self, wanted: str) -> str:
        """An id that no step has, kept from later callers too."""
        name, number = wanted, 1
        while name in self.names:
            number += 1
            name = f"{wanted}{number}"
        self.names.add(name)
        return name
