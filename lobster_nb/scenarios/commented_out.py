"""Mending a scenario file in which a commented-out scenario took its anchors with it.

Version 1 scenarios share their calls, so commenting out the first one breaks the aliases of the
others. The values are still there in the comment. They are read from a copy of the text that has
those scenarios back in, and are written in place of the aliases.
"""

from __future__ import annotations

import re
from contextlib import suppress

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.scenarios import pieces


def with_lost_aliases_filled(text: str) -> str:
    """The text with a value for each alias whose anchor is commented out, if that can be done."""
    for mark in ("# ?", "#"):  # editors differ in whether they add a space
        with suppress(LobsterError):
            return _filled(text.split("\n"), mark)
    return text


def _filled(lines: list[str], mark: str) -> str:
    restored = _uncommented(lines, mark)
    root = pieces.parse("\n".join(restored))
    filled = list(lines)
    # From the end, so that an edit does not move the aliases before it on its line.
    for alias in sorted(pieces.aliases(root), key=lambda each: each.start, reverse=True):
        assert alias.anchor
        used, defined = (root.text.count("\n", 0, each.start) for each in (alias, alias.anchor))
        if lines[used] == restored[used] and lines[defined] != restored[defined]:
            before, after = filled[used][: alias.column], filled[used][alias.column :]
            filled[used] = before + js.stringify(alias.value) + after.removeprefix(alias.written)
    return "\n".join(filled)


def _uncommented(lines: list[str], mark: str) -> list[str]:
    """The lines with each commented-out scenario back in. Other comments stay comments."""
    restored = []
    inside = None  # how the lines of the current commented-out scenario start
    for line in lines:
        bare = re.sub(rf"^( *){mark}", r"\1", line)
        first = re.match(r"( *)- name:", bare)
        if bare != line and first:
            inside = first[1] + " "
        elif bare.strip() and (bare == line or inside is None or not bare.startswith(inside)):
            inside = None
        if inside is None:
            restored.append(line)
        else:
            restored.append(bare)
    return restored
