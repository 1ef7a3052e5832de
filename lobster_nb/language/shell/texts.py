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
    """A piece of shell text, and the YAML string that holds it."""

    step: StepOutline
    node: Node
    word: Word | None = None  # its place in a pipeline

    @property
    def text(self) -> str:
        if self.word:
            return self.word.value
        return str(self.node.value)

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
