"""The text being linted, read once in each of the ways that the rules need."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.language.conditions import Expression, parse_condition
from lobster_nb.language.outline import Outline, StepOutline
from lobster_nb.language.pasted import find_damage
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.program import try_workflow
from lobster_nb.language.shell.script import Quoting, Script
from lobster_nb.language.shell.texts import ShellText, shell_texts, stages_of
from lobster_nb.language.short_forms import ShortForm, find_short_forms
from lobster_nb.language.short_forms.stages import without_comments
from lobster_nb.language.source import Source, SourceError
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import read_document
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.language.yaml.splice import Edit


class Text(NamedTuple):
    """A string in which Lobster expands references, or a condition."""

    step: StepOutline | None  # None for the workflow's own `env`
    key: str
    node: Node

    def finditer(self, pattern: re.Pattern[str]) -> Iterator[tuple[re.Match[str], int]]:
        for match in pattern.finditer(self.node.value):
            yield match, self.node.offset_of(match.start())

    def replace(self, match: re.Match[str], new: str) -> list[Edit]:
        return splice.edit_string(self.node, [Edit(*match.span(), new)])

    @property
    def is_shell(self) -> bool:
        return self.key in ("run", "command")


class UsedStage(NamedTuple):
    step: StepOutline
    node: Node
    stage: Stage
    before: Stage | None


class LintedText:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.syntax_error: SourceError | None = None
        root = Node(source.text, None, 0, 0)
        try:
            root = (
                _as_workflow(source.text)
                if source.is_pipeline
                else read_document(source.text, is_json=source.is_json)
            )
        except SourceError as error:
            self.syntax_error = error
        self.outline = Outline(root)
        self.steps = self.outline.steps
        self.args = self.outline.args
        self._scripts: dict[str, Script] = {}
        if self.is_readable and self.load_errors:  # pasted text would set off many other rules
            self.syntax_error = find_damage(source.text)

    @property
    def is_readable(self) -> bool:
        return self.syntax_error is None

    @cached_property
    def load_errors(self) -> list[SourceError]:
        root = self.outline.root if self.is_readable else None
        loaded = [] if self.source.is_pipeline else try_workflow(self.source, BUILT_IN, root)
        return loaded if isinstance(loaded, list) else []

    @cached_property
    def short_forms(self) -> list[ShortForm]:
        # Its own outline, since finding them reserves ids.
        return list(find_short_forms(Outline(self.outline.root), BUILT_IN))

    def script(self, text: str) -> Script:
        return self._scripts.get(text) or self._scripts.setdefault(text, Script(text))

    def quoting_at(self, text: Text, index: int) -> Quoting | None:
        """How the shell reads this place, or None if the text is no shell's."""
        return self.script(text.node.value).quoting_at(index) if text.is_shell else None

    @cached_property
    def shells(self) -> list[tuple[ShellText, Script]]:
        texts = (shell for step in self.steps for shell in shell_texts(step))
        return [(shell, self.script(shell.text)) for shell in texts]

    @cached_property
    def stages(self) -> list[UsedStage]:
        return [
            UsedStage(step, step.pipeline, stage, before)
            for step in self.steps
            if step.pipeline and (stages := stages_of(step))
            for before, stage in zip([None, *stages], stages, strict=False)
        ]

    @cached_property
    def texts(self) -> list[Text]:
        found = [Text(None, "env", node) for node in self.outline.root.entries("env").values()]
        for step in self.steps:
            fields = step.node.fields
            for key in ("run", "command", "pipeline", "stdin", "for_each", "workflow"):
                found += [Text(step, key, fields[key])] if key in fields else []
            for key in ("env", "workflow_args"):
                found += [Text(step, key, node) for node in step.node.entries(key).values()]
            if step.condition and step.role != "branch":
                found.append(Text(step, "when", step.condition))
            if "tool" in fields and "args" in fields:
                found += [Text(step, "args", node) for node in fields["args"].walk()]
        return [text for text in found if isinstance(text.node.value, str)]

    @cached_property
    def conditions(self) -> list[tuple[Text, Expression | SourceError]]:
        return [(text, _parse(text.node.value)) for text in self.texts if text.key == "when"]

    @cached_property
    def _order(self) -> dict[StepOutline, int]:
        return {step: index for index, step in enumerate(self.steps)}

    @cached_property
    def _owners(self) -> dict[str, list[StepOutline]]:
        owners: dict[str, list[StepOutline]] = {}
        for step in self.steps:
            owners.setdefault(step.id, []).append(step)
        return owners

    def resolve(self, name: str, user: StepOutline | None) -> StepOutline | None:
        """The step whose result `$name` means here. For a loop's variable, that is the loop."""
        if user and user.parent and name in user.parent.loop_variables:
            return user.parent
        for owner in reversed(self._owners.get(name, [])):
            if user is None:  # the workflow's `env` is expanded anew for each step
                return owner
            shares_holder = owner.parent is not None and owner.parent is user.parent
            in_reach = shares_holder if owner.role == "body" else not shares_holder
            if in_reach and owner is not user.parent and self._order[owner] < self._order[user]:
                return owner
        return None

    def steps_after(self, step: StepOutline) -> list[StepOutline]:
        return [each for each in self.steps[self._order[step] + 1 :] if each.role == "step"]


def _parse(condition: str) -> Expression | SourceError:
    try:
        return parse_condition(condition)
    except SourceError as error:
        return error


def _as_workflow(pipeline: str) -> Node:
    """An inline pipeline as a workflow of one step, so that the same rules apply."""
    text = without_comments(pipeline)
    field = Node(text, text, 0, len(text))
    step = Node(
        text, {"pipeline": text}, 0, len(text), keys={"pipeline": field}, fields={"pipeline": field}
    )
    steps = Node(text, [step.value], 0, len(text), items=[step])
    return Node(
        text, {"steps": steps.value}, 0, len(text), keys={"steps": field}, fields={"steps": steps}
    )
