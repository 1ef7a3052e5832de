"""A notebook's cell as a Python syntax tree, although it holds magics and `!` lines."""

from __future__ import annotations

import ast
import re
import warnings
from textwrap import dedent

# In the tree, `%lobster WORDS` is a call of this name, with the words as one string.
MAGIC = "__lobster_magic__"

# The magics that run their argument, or the rest of the cell, as Python.
_WRAPPERS = ("time", "timeit", "capture", "prun")
_CELL_MAGIC = re.compile(r"\s*%%(\w+).*")
_SPECIAL_LINE = re.compile(
    r"(?P<start>\s*(?:[\w., ]+=\s*)?)"
    r"(?:%?lobster\s(?P<words>.*)|%(?P<magic>\w+)(?P<rest>.*)|[!?].*|[\w.*]+\?+\s*)"
)


def parse_cell(text: str) -> ast.Module | None:
    """The cell's Python, or None if it cannot be read. A cell in another language has none.

    A line that starts with `%` may be a magic, or a part of a string or of a long expression. Only
    Python's parser can tell, so a line is rewritten only once the parser has stopped at it.
    """
    if cell_magic := _CELL_MAGIC.match(text):
        if cell_magic[1] not in _WRAPPERS:
            return ast.Module([], [])
        text = text[cell_magic.end() :]
    lines = dedent(text).split("\n")
    while True:
        try:
            with warnings.catch_warnings(action="ignore"):  # such as of "\d" in a string
                return ast.parse("\n".join(lines))
        except SyntaxError as error:
            if not error.lineno or not _rewrite(lines, error.lineno - 1):
                return None
        except (ValueError, RecursionError, MemoryError):  # a null byte, or too deep a nesting
            return None


def _rewrite(lines: list[str], index: int) -> bool:
    """Put Python in place of the magic or shell command on this line. False if it is neither."""
    if index >= len(lines):
        return False
    while lines[index].endswith("\\") and index + 1 < len(lines):
        lines[index] = f"{lines[index][:-1]} {lines.pop(index + 1)}"
    special = _SPECIAL_LINE.fullmatch(lines[index])
    if special is None:
        return False
    python = "None"
    if special["words"] is not None:
        python = f"{MAGIC}({special['words']!r})"
    elif special["magic"] in _WRAPPERS:
        python = special["rest"].strip()
    lines[index] = special["start"] + python
    return True
