"""A place in the text of a sed or awk script, which only moves forward."""

from __future__ import annotations

import re

from lobster_nb.tools.mocked.shell.harmless.options import DoubtError


class Cursor:
    """Takes the text piece by piece. In its patterns, `.` matches a line break too."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0

    @property
    def is_at_end(self) -> bool:
        return self.position == len(self.text)

    def peek(self, pattern: str) -> re.Match[str] | None:
        """Match the pattern here, without moving."""
        return re.compile(pattern, re.DOTALL | re.ASCII).match(self.text, self.position)

    def take(self, pattern: str) -> str:
        """Move past the pattern and return its text, or "" if it is not here."""
        match = self.peek(pattern)
        if match is None:
            return ""
        self.position = match.end()
        return match[0]

    def expect(self, pattern: str) -> str:
        """Take a pattern without which we cannot read on."""
        if not self.peek(pattern):
            raise DoubtError(self.text[self.position :])
        return self.take(pattern)
