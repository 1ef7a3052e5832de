"""Exporting a loaded cell back to its own file, which stays in the form that its author gave it.

Such a file has no header in which to keep a checksum, so two other places tell whether somebody
has changed it. The cell's first line has the checksum of the file as it was loaded. An export
cannot rewrite that line, so it leaves the checksum of what it wrote in the state folder. Losing
that receipt is harmless: the next export that changes the file asks for `--overwrite`.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.diffs import difference, with_line_ends_of
from lobster_nb.errors import LobsterError
from lobster_nb.exporter import header
from lobster_nb.language.source import Source, normalize
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.real.tools import state_folder
from lobster_nb.tools.secrets import Redactor


def checksum_of(text: str) -> str:
    """A file's checksum. Git may change its line ends, and that is nobody's edit."""
    return header.checksum(normalize(text))


def text_to_write(source: Source, path: Path, body: str, scenarios: str | None) -> str:
    """An export's text. A cell's own file keeps its BOM, its line ends and its lack of a header."""
    if not header.is_own_file(source, path):
        return header.with_header(body, scenarios)
    if not path.exists():
        return body
    old = files.read_text(path)
    old_body = header.split_header(old).body
    is_unchanged = header.trimmed(old_body) == body
    if header.has_header(old):
        if is_unchanged and header.says_untested(old) == (scenarios is None):
            return old
        return with_line_ends_of(old, header.with_header(body, scenarios))
    if is_unchanged:
        return old
    # The cell never held the blank lines at the file's two ends.
    above, below = header.blank_ends(old_body)
    return with_line_ends_of(old, above + body + below)


def check_unchanged(execution: Execution, path: Path, body: str) -> None:
    """Refuse to replace a cell's own file if that would lose a change that the cell lacks."""
    if not path.exists():
        return
    old = files.read_text(path)
    old_body = header.trimmed(header.split_header(old).body)
    known = execution.program.source.loaded_checksum, _last_written(execution, path)
    if old_body == body or checksum_of(old) in known:
        return
    redactor = Redactor()
    redactor.learn_text(old)
    # Secrets are hidden first, since the diff may cut a line in the middle of one.
    before, after = (redactor.text(execution.redactor().text(each)) for each in (old_body, body))
    label = files.shown(path)
    raise LobsterError(
        f"Nothing was exported: {label} has changed since this cell was loaded from it. Start "
        "from the new text with `%lobster load`, or make these changes to it with `--overwrite`:\n"
        + difference(before, after, labels=(label, "the cell"))
    )


def keep_receipt(execution: Execution, path: Path, text: str) -> None:
    """Note what was written to a cell's own file, so that its next export may replace it."""
    if header.is_own_file(execution.program.source, path):
        with suppress(LobsterError):  # the export itself has succeeded
            files.write_atomically({_receipt(execution, path): checksum_of(text)})


def _last_written(execution: Execution, path: Path) -> str | None:
    with suppress(LobsterError):
        return files.read_text(_receipt(execution, path))
    return None


def _receipt(execution: Execution, path: Path) -> Path:
    """One for each cell, so that what another cell exported counts as a change."""
    cell = str(path.resolve()), execution.options.name, execution.program.source.loaded_checksum
    return state_folder(os.environ) / "lobster-nb-exports" / header.checksum(repr(cell))
