"""The sub-workflows of a run: where they are, and keeping their text across a pause."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.source import Source
from lobster_nb.language.step_tree import StepNode, StepTree
from lobster_nb.runs.options import RunOptions

ChildKey = tuple[str, str]  # the parent's path, and the text by which it names the child


def short_form_warning(program: Program) -> str | None:
    """OpenClaw does not rewrite files, so running a rewritten one deserves a word."""
    if not (program.short_forms and program.source.is_file):
        return None
    lines = sorted({program.source.place(form.offset).line for form in program.short_forms})
    return (
        f"{program.source.label} uses short forms (line {', '.join(map(str, lines))}) that real "
        "Lobster rejects or ignores. They were rewritten for this run only: repair the file with "
        "`lobster-nb lint --fix`."
    )


class Children:
    """Loads sub-workflows for the engine.

    At a gate, the text of each sub-workflow that may still run is pinned. A resume then runs what
    was approved, even if the file has been edited meanwhile.
    """

    def __init__(
        self, options: RunOptions, pinned: Mapping[ChildKey, Source], warn: Callable[[str], None]
    ) -> None:
        self.pinned = dict(pinned)
        self.loaded: dict[Path, Source] = {}
        self._options = options
        self._warn = warn

    def load(self, parent: Program, reference: str) -> Program:
        source = self._source(parent, reference)
        assert source.path
        self.loaded[source.path] = source
        child = self._program_of(source)
        if warning := short_form_warning(child):
            self._warn(warning)
        return child

    def pin(
        self, program: Program, args: Mapping[str, js.Value], results: dict[str, Result], first: int
    ) -> None:
        """Fix the text of every sub-workflow that the steps from `first` on can be seen to name."""
        if program.workflow is None:
            return
        scope = Scope(program.with_defaults(args), results)
        for step in program.workflow.steps[first:]:
            reference = scope.expand(step.workflow)
            key = str(program.source.path), reference
            if not step.workflow or key in self.pinned:
                continue
            with suppress(LobsterError):  # it is reported if the step is reached
                self.pinned[key] = self._source(program, reference)
                child = self._program_of(self.pinned[key])
                self.pin(child, scope.expand_each(step.workflow_args), {}, 0)

    def _program_of(self, source: Source) -> Program:
        return load_program(source, BUILT_IN if self._options.accepts_short_forms else None)

    def _source(self, parent: Program, reference: str) -> Source:
        pinned = self.pinned.get((str(parent.source.path), reference))
        if pinned:
            return pinned
        try:
            return files.read_sub_workflow(
                files.sub_workflow_path(parent.source, reference, self._options.root)
            )
        except LobsterError as error:
            # A missing sub-workflow is a failure of its step, not a fault in the request.
            raise LobsterError(error.message) from None


def tree_of(program: Program, options: RunOptions) -> StepTree:
    """The tree with the args and the sub-workflows that a run with these options would have."""
    return StepTree(program, options.args, Children(options, {}, lambda _: None).load)


def parts_of(program: Program, options: RunOptions) -> list[StepNode]:
    """The top steps of a workflow. An inline pipeline has none."""
    return tree_of(program, options).top if program.workflow else []
