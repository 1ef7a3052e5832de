"""Where a step holds shell text: its `run`, or the `exec` stages of its pipeline."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lobster_nb.language.outline import StepOutline
from lobster_nb.language.pipeline import Stage, Word, parse_pipeline, quote
from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.language.yaml.splice import Edit


class ShellText(NamedTuple):
    step: StepOutline
    node: Node
    word: Word | None = None  # its place in a pipeline

    @property
    def text(self) -> str:
        return self.word.value if self.word else str(self.node.value)

    def offset_of(self, index: int) -> int:
        if self.word:
            inside = self.node.value.find(self.text, self.word.start, self.word.end)
            index = inside + index if inside >= 0 else self.word.start
        return self.node.offset_of(index)

    def edit(self, edits: Sequence[Edit]) -> list[Edit]:
        """Turn edits of the shell text into edits of the document."""
        if self.word:
            flag = "--shell=" if self.node.value.startswith("--shell=", self.word.start) else ""
            spelt = flag + quote(splice.apply(self.text, edits))
            edits = [Edit(self.word.start, self.word.end, spelt)]
        return splice.edit_string(self.node, edits)


def stages_of(step: StepOutline) -> list[Stage]:
    try:
        return parse_pipeline(step.pipeline.value) if step.pipeline else []
    except SourceError:
        return []


def shell_texts(step: StepOutline) -> Iterator[ShellText]:
    if step.shell:
        yield ShellText(step, step.shell)
    for stage in stages_of(step):
        if step.pipeline and stage.shell_word:
            yield ShellText(step, step.pipeline, stage.shell_word)
