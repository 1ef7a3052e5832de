"""One use of a short form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from lobster_nb.language.yaml.splice import Edit


class ShortForm(NamedTuple):
    """`name` is that of the lint rule that reports it, and `edits` make the document portable."""

    name: str
    offset: int
    message: str  # what real Lobster does with it, and what to write instead
    edits: Sequence[Edit]
