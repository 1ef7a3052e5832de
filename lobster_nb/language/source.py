"""A workflow's or pipeline's text, and where it came from."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lobster_nb.errors import LobsterError, Place

MAX_SOURCE_BYTES = 2**20
WORKFLOW_SUFFIXES = (".lobster", ".yaml", ".yml", ".json")

_LEADING_COMMENTS = re.compile(r"(?:\s*+#.*)*+\s*+")
# What a workflow can start with and a pipeline cannot. Damaged starts, such as a Markdown fence or
# a full-width colon, count too, so that they get the workflow's error message.
_OPENS_A_DOCUMENT = re.compile(r"""\{|---|%YAML|```|~~~|- |["'“]?[\w.-]++["'”]? *+(?::(?!\S)|：)""")
# A list under the word `steps` counts even without the colon.
_STEPS_KEY = re.compile(r"^[^\S\n]*+steps *(?:[:：]|(?:#.*)?\n(?:\s*+#.*)*+\s*+- )", re.MULTILINE)


def normalize(text: str) -> str:
    """The text without a BOM and with LF line ends, which is what every offset counts in."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


@dataclass(frozen=True)
class Source:
    """Normalized text, with what an error needs to name a place in it."""

    text: str
    label: str
    is_pipeline: bool = False
    path: Path | None = None
    first_line: int = 1
    had_bom: bool = False
    # A cell with `--file` has that file as its `path`, though its text may have moved on.
    is_loaded_cell: bool = False
    loaded_checksum: str | None = None  # of that file, as it was loaded

    @classmethod
    def of_file(cls, text: str, path: Path, label: str) -> Source:
        """A file is always a workflow. Its BOM is noted, for the linter to judge."""
        return cls(normalize(text), label, path=path, had_bom=text.startswith("\ufeff"))

    @classmethod
    def of_text(cls, text: str, label: str = "source", first_line: int = 1) -> Source:
        """Text as typed: a mapping is a workflow, and anything else a pipeline."""
        text = normalize(text)
        if len(text) > MAX_SOURCE_BYTES:
            raise LobsterError(f"The {label} is over the limit of 1 MiB. Keep data in other files.")
        code = _LEADING_COMMENTS.sub("", text, count=1)
        is_document = _OPENS_A_DOCUMENT.match(code) or _STEPS_KEY.search(code)
        return cls(text, label, is_pipeline=not is_document, first_line=first_line)

    @property
    def is_file(self) -> bool:
        """Whether this is a file's own text, which OpenClaw would read with no rewriting."""
        return self.path is not None and not self.is_loaded_cell

    @property
    def is_json(self) -> bool:
        return self.path is not None and self.path.suffix.lower() == ".json"

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def place(self, offset: int) -> Place:
        """The line and column of an offset, as an editor counts them."""
        row = bisect_right(self._line_starts, offset) - 1
        return Place(self.label, row + self.first_line, offset - self._line_starts[row] + 1)

    def line_at(self, offset: int) -> str:
        start = self.text.rfind("\n", 0, offset) + 1
        end = self.text.find("\n", offset)
        return self.text[start:] if end < 0 else self.text[start:end]


class SourceError(LobsterError):
    """A fault at an offset of some text. Whoever knows that text's source gives it a place.

    The parsers see only a piece of text, such as one condition or the rewritten workflow, so they
    cannot name a line of the user's file themselves.
    """

    def __init__(self, message: str, offset: int, step: str | None = None) -> None:
        super().__init__(message, step=step)
        self.offset = offset
