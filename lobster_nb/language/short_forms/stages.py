"""A program's name as a pipeline stage."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator

from lobster_nb.language.outline import StepOutline
from lobster_nb.language.pipeline import QUOTED, Stage, parse_pipeline, quote
from lobster_nb.language.short_forms.form import ShortForm
from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit

# Quoted text is matched too, so that a `#` line inside it is passed over. Group 1 is a comment.
_COMMENT_OR_QUOTED = re.compile(rf"(^[ \t]*#.*)|(?s:{QUOTED})", re.MULTILINE)


def comments_in(pipeline: str) -> list[str]:
    return [match[1].strip() for match in _COMMENT_OR_QUOTED.finditer(pipeline) if match[1]]


def without_comments(pipeline: str) -> str:
    """An inline pipeline with its comment lines blanked, so that offsets stay true."""
    return _COMMENT_OR_QUOTED.sub(_blank_comment, pipeline)


def _blank_comment(match: re.Match[str]) -> str:
    if match[1]:
        return " " * len(match[0])
    return match[0]


def portable_pipeline(text: str, built_in: Collection[str]) -> list[Edit]:
    """The edits that turn each program of an inline pipeline into an `exec` stage."""
    return [_as_exec(text, stage, is_fed) for stage, is_fed in _programs(text, built_in, False)]


def bare_programs(step: StepOutline, built_in: Collection[str]) -> Iterator[ShortForm]:
    """Each program that stands as a stage in the step's `pipeline`."""
    node = step.pipeline
    if node is None:
        return
    try:
        programs = list(_programs(node.value, built_in, step.get("stdin") is not None))
    except SourceError:
        return  # it may parse once its references are filled in
    edits = [_as_exec(node.value, *program) for program in programs]
    in_document = splice.edit_string(node, edits)
    for (stage, _), edit in zip(programs, edits, strict=True):
        yield ShortForm(
            "program-as-stage",
            node.offset_of(stage.start),
            f'`{stage.name}` is not a Lobster stage, so the step fails with "Unknown command".'
            f" To run a program, write `{edit.text}`.",
            in_document,
        )


def _programs(text: str, built_in: Collection[str], is_fed: bool) -> Iterator[tuple[Stage, bool]]:
    """The stages that name a program, each with whether it is given input."""
    for index, stage in enumerate(parse_pipeline(text)):
        is_computed = "$" in stage.name and "/" not in stage.name
        if stage.name not in built_in and not is_computed:
            yield stage, is_fed or index > 0


def _as_exec(text: str, stage: Stage, is_fed: bool) -> Edit:
    """The stage as `exec --shell`. A program with `--json` is taken to read and print JSON."""
    words = []
    for word in stage.words:
        # Words keep their spelling, so that variables work, except for Lobster's own `\'`.
        written = text[word.start : word.end]
        if "\\'" in written:
            words.append(shlex.quote(word.value))
        elif written != "\\":  # a lone backslash only continues the line
            words.append(written)
    flags = []
    stdin_format = "raw"
    if any(word.value == "--json" for word in stage.words):
        flags.append("--json")
        stdin_format = "json"
    if is_fed:
        flags += ["--stdin", stdin_format]
    rewritten = " ".join(["exec", *flags, "--shell", quote(" ".join(words))])
    return Edit(stage.start, stage.end, rewritten)
