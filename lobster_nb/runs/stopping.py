"""`--to STEP`: ending a run after one of its steps. `--from` names its step in the same way."""

from __future__ import annotations

from dataclasses import replace

from lobster_nb.errors import RequestError
from lobster_nb.language.program import Program
from lobster_nb.phrases import did_you_mean, first_few
from lobster_nb.runs.options import Options

_MOST_NAMED = 10


def step_named(program: Program, name: str, flag: str) -> str:
    """The id of the top-level step that an option names. A stage may be named by its number."""
    ids = program.step_ids
    if program.stages and name.isdigit():
        name = f"stage{name}"
    if name not in ids:
        raise RequestError(f"`{flag}` names no top-level step `{name}`.{did_you_mean(name, ids)}")
    return name


def with_checked_stop(program: Program, options: Options) -> Options:
    """The options with `last` as a step's id. A run to the final step is a whole run."""
    if options.last is None:
        return options
    ids, last = program.step_ids, step_named(program, options.last, "--to")
    if options.reuse:
        first = step_named(program, options.reuse[1], "--from")
        if ids.index(last) < ids.index(first):
            raise RequestError(
                f"`--to {last}` comes before `--from {first}`, so nothing was run. "
                f"Stop at `{first}` or at a later step."
            )
    if last == ids[-1]:
        return replace(options, last=None)
    return replace(options, last=last)


def end_of(program: Program, options: Options) -> int | None:
    """The index of the first step that is left out, if any is."""
    if options.last is None:
        return None
    return program.step_ids.index(options.last) + 1


def stop_notice(program: Program, options: Options) -> str:
    """Where the run stopped, and what it left out."""
    left = program.step_ids[end_of(program, options) :]
    names = first_few([f"`{name}`" for name in left], _MOST_NAMED)
    return f"`--to` stopped the run after `{options.last}`. Not run: {names}."
