"""The sub-workflows of a run: where they are, and keeping their text across a pause."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.source import MAX_SOURCE_BYTES, Source


def short_form_warning(program: Program) -> str | None:
    """OpenClaw does not rewrite files, so running a rewritten one deserves a word."""
    if not (program.short_forms and program.source.path):
        return None
    lines = sorted({program.source.place(form.offset).line for form in program.short_forms})
    return (
        f"{program.source.label} uses short forms (line {', '.join(map(str, lines))}) that real "
        "Lobster rejects or ignores. They were rewritten for this run only: repair the file with "
        "`lobster-nb lint --fix`."
    )


def child_path(parent: Source, reference: str, root: Path) -> Path:
    """A file's children are beside it. A cell's are where its export will be, or else in the root."""
    folders = [parent.path.parent] if parent.path else [root / "workflows", root]
    paths = [Path(os.path.normpath(folder / reference)) for folder in folders]
    return next(filter(os.path.exists, paths), paths[0])


def read_child(path: Path) -> Source:
    files.require_file(path)
    return Source.of_file(files.read_text(path, MAX_SOURCE_BYTES), path, files.shown(path))


class Children:
    def __init__(self, root: Path, accepts_short_forms: bool, warn: Callable[[str], None]) -> None:
        self.pinned: dict[tuple[str, str], Source] = {}  # by the parent's path and the reference
        self.seen: dict[Path, Source] = {}
        self._root = root
        self._built_in = BUILT_IN if accepts_short_forms else None
        self._warn = warn

    def load(self, parent: Program, reference: str) -> Program:
        source = self._source(parent, reference)
        assert source.path
        self.seen[source.path] = source
        child = load_program(source, self._built_in)
        if warning := short_form_warning(child):
            self._warn(warning)
        return child

    def _source(self, parent: Program, reference: str) -> Source:
        if pinned := self.pinned.get((str(parent.source.path), reference)):
            return pinned
        try:
            return read_child(child_path(parent.source, reference, self._root))
        except LobsterError as error:
            raise LobsterError(error.message) from None

    def pin(
        self, program: Program, args: Mapping[str, js.Value], results: dict[str, Result], first: int
    ) -> None:
        """Fix the text of every sub-workflow that the steps from `first` on can be seen to name."""
        if program.workflow is None:
            return
        scope = Scope(program.with_defaults(args), results)
        for step in program.workflow.steps[first:]:
            key = str(program.source.path), scope.expand(step.workflow)
            if step.workflow and key not in self.pinned:
                with suppress(LobsterError):  # it is reported if the step is reached
                    self.pinned[key] = self._source(program, key[1])
                    child = load_program(self.pinned[key], self._built_in)
                    self.pin(child, scope.expand_each(step.workflow_args), {}, 0)
