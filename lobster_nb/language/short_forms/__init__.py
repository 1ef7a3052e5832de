"""The tutorial's spellings, rewritten once to what real Lobster runs.

The engine, the export and `lint --fix` all use this rewrite.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from lobster_nb.language.outline import Outline
from lobster_nb.language.short_forms.args import bare_args
from lobster_nb.language.short_forms.form import ShortForm
from lobster_nb.language.short_forms.prompts import prompts_beside_approval
from lobster_nb.language.short_forms.stages import bare_programs, portable_pipeline
from lobster_nb.language.short_forms.tool_steps import tool_steps
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import read_document
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.language.yaml.splice import Edit

__all__ = ["Rewrite", "ShortForm", "find_short_forms", "portable_pipeline"]

# Forms that overlap take a round each, and a step holds only a few.
_MAX_ROUNDS = 12


def find_short_forms(outline: Outline, built_in: Collection[str]) -> Iterator[ShortForm]:
    for step in outline.steps:
        yield from prompts_beside_approval(step)
        yield from bare_programs(step, built_in)
        yield from bare_args(step, outline)
        yield from tool_steps(step, outline)


@dataclass
class Rewrite:
    """A workflow's text on its way to portable form.

    Each round reads the text, and applies the edits of the short forms that do not overlap. The
    others are found again in the next round. The edits are kept, so that an offset in the result
    can be traced back. `found` has the first round's forms, whose offsets are the user's.
    """

    text: str
    is_json: bool = False
    found: list[ShortForm] = field(default_factory=list)
    _rounds: list[list[Edit]] = field(default_factory=list)

    def run(self, built_in: Collection[str] | None, root: Node | None = None) -> Outline:
        """Rewrite until nothing is left to rewrite. With no stage names, only read.

        `root` is the text's document, if the caller has already read it.
        """
        while True:
            outline = Outline(root or read_document(self.text, is_json=self.is_json))
            if built_in is None:
                return outline
            forms = list(find_short_forms(outline, built_in))
            edits = splice.compatible(form.edits for form in forms)
            if not edits or len(self._rounds) == _MAX_ROUNDS:
                return outline
            self.found = self.found or forms
            self._rounds.append(edits)
            self.text = splice.apply(self.text, edits)
            root = None

    def original_offset(self, offset: int) -> int:
        """Where an offset into the rewritten text was in the text as written."""
        for edits in reversed(self._rounds):
            offset = splice.offset_before(edits, offset)
        return offset
