"""A source made ready to run: in portable form, parsed and checked."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from lobster_nb.errors import Place, RequestError, located
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage, parse_pipeline
from lobster_nb.language.short_forms import Rewrite, ShortForm, portable_pipeline, without_comments
from lobster_nb.language.source import Source, SourceError
from lobster_nb.language.workflow import Workflow, read_workflow, step_places
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import Node, find_damage

# The stages that pause a pipeline, and what each one waits for.
GATE_STAGES: dict[str, Literal["approval", "input"]] = {"approve": "approval", "ask": "input"}


@dataclass(frozen=True)
class Program:
    """A workflow or an inline pipeline that has loaded. It has either `workflow` or `stages`."""

    source: Source
    text: str  # the portable form
    places: Mapping[tuple[str, ...], Place]  # in the source, by path of step ids
    workflow: Workflow | None = None
    stages: Sequence[Stage] = ()
    short_forms: Sequence[ShortForm] = ()

    @property
    def step_ids(self) -> list[str]:
        """The ids of the top steps, or of an inline pipeline's stages, in order."""
        return [path[0] for path in self.places if len(path) == 1]

    @property
    def gate_ids(self) -> dict[str, Literal["approval", "input"]]:
        """Where a run may pause. Inline gates are numbered from 1."""
        found: dict[str, Literal["approval", "input"]] = {}
        gates = [stage for stage in self.stages if stage.name in GATE_STAGES]
        for number, stage in enumerate(gates, 1):
            found[str(number)] = GATE_STAGES[stage.name]
        if self.workflow:
            for step in self.workflow.steps:
                if step.is_gate:
                    found[step.id] = "approval"
                elif step.input or re.search(r"(^|\|)\s*ask\b", step.pipeline):
                    found[step.id] = "input"
        return found

    @property
    def name(self) -> str | None:
        """The workflow's `name`, if it has one that can be shown as text."""
        name = self.workflow.name if self.workflow else None
        return None if name is None or isinstance(name, list | dict) else str(name)

    def with_defaults(self, args: Mapping[str, js.Value]) -> dict[str, js.Value]:
        """The given args over the declared defaults. An arg need not be declared."""
        return dict(args) if self.workflow is None else {**self.workflow.defaults, **args}


def stage_id(index: int) -> str:
    """The id under which an inline pipeline's stage is shown as a step."""
    return f"stage{index + 1}"


def load_program(
    source: Source, built_in: Collection[str] | None, *, has_started: bool = False
) -> Program:
    """Load the source. With the names of the built-in stages, rewrite its short forms first.

    A run that `has_started` may be an earlier release's, which took schemas that Lobster refuses.
    It keeps them, so that its gate can still be answered.
    """
    if source.is_pipeline:
        return _load_pipeline(source, built_in)
    loaded = try_workflow(source, built_in, has_started=has_started)
    if isinstance(loaded, list):
        raise loaded[0]
    return loaded


def try_workflow(
    source: Source,
    built_in: Collection[str] | None,
    root: Node | None = None,
    *,
    has_started: bool = False,
) -> Program | list[SourceError]:
    """The program, or every reason why it does not load, with offsets into the source."""
    rewrite = Rewrite(source.text, source.is_json)
    try:
        root = rewrite.run(built_in, root).root
        workflow = read_workflow(root, has_started)
    except SourceError as error:
        return [_in_source(error, rewrite, source)]
    if isinstance(workflow, Workflow):
        places = step_places(root, lambda offset: source.place(rewrite.original_offset(offset)))
        return Program(source, rewrite.text, places, workflow, short_forms=rewrite.found)
    # Damage from pasting often still parses, as the wrong thing. It is the cause, so name it alone.
    if damage := find_damage(source.text):
        return [located(damage, source.place(damage.offset))]
    return [_in_source(fault, rewrite, source) for fault in workflow]


def _in_source(error: SourceError, rewrite: Rewrite, source: Source) -> SourceError:
    """Move an error from the rewritten text to its place in what the user wrote."""
    error.offset = rewrite.original_offset(error.offset)
    return located(error, source.place(error.offset))


def _load_pipeline(source: Source, built_in: Collection[str] | None) -> Program:
    """An inline pipeline is the request itself, so a fault in it is a RequestError.

    The places come from the text as written, and the stages from the portable text. They pair off,
    because the rewrite turns each stage into exactly one.
    """
    written = without_comments(source.text)
    try:
        starts = [stage.start for stage in parse_pipeline(written)]
        text = splice.apply(written, portable_pipeline(written, built_in)) if built_in else written
    except SourceError as error:
        raise RequestError(error.message, place=source.place(error.offset)) from None
    places: dict[tuple[str, ...], Place] = {
        (stage_id(index),): source.place(start) for index, start in enumerate(starts)
    }
    return Program(source, text, places, stages=parse_pipeline(text))
