"""Reading a `workflow_resume_*.json` of Lobster's for `--pin`, and seeing that it is this workflow's.

A pause holds none of its workflow's text: only the file's path, and the ids of some steps. Ids such
as `fetch` and `review` prove nothing. So if that file is here, we compare what its steps run. If it
is not, as after a move or on another machine, its name must be this workflow's.
"""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.step_tree import StepTree
from lobster_nb.phrases import first_few
from lobster_nb.runs.options import RunOptions

_USED_UP = "lobster.consumed-resume-state"
_WAY_OUT = "Pin a copy from before it was answered, or a recording of the run."
_MOST_NAMED = 5


def read_pause(
    path: Path, program: Program, options: RunOptions
) -> tuple[dict[str, js.Value], dict[str, js.Value]]:
    """Its results by step, and its args."""
    name = files.shown(path)
    if path.match("workflow[_-]resume_*") and not path.exists():
        raise RequestError(
            f"{name}: file not found. Lobster removes a pause that was already answered. {_WAY_OUT}"
        )
    files.require_file(path)
    stored = js.parse_or_undefined(files.read_text(path).removeprefix("\ufeff"))
    if str(js.field(stored, "type")).startswith(_USED_UP):
        raise RequestError(
            f"The pause in {name} was already answered, and Lobster has emptied it. {_WAY_OUT}"
        )
    results, args = js.field(stored, "steps"), js.field(stored, "args")
    if not (isinstance(results, dict) and isinstance(args, dict)):
        raise RequestError(
            f"{name} is neither a recording nor a `workflow_resume_*.json` of Lobster's."
        )
    if reason := _why_not_ours(stored, program, options):
        raise RequestError(f"{name} is from another workflow: {reason}")
    return results, args


def _why_not_ours(stored: Mapping[str, js.Value], program: Program, options: RunOptions) -> str:
    known = {path[-1] for path in program.places if path}
    gate, owner = stored.get("approvalStepId") or stored.get("inputStepId"), stored.get("filePath")
    ids = {*stored["steps"], *([gate] if isinstance(gate, str) else [])}
    if known.isdisjoint(ids):
        return "none of its steps is here."
    file, own = options.root / str(owner).replace("\0", ""), program.source.path
    if own and os.path.realpath(file) == os.path.realpath(own):
        return ""
    # An edit since the pause may have renamed or removed a few steps.
    missing = sorted(ids - known)
    if 2 * len(missing) >= len(ids) or gate in missing:
        return f"this one has no step {first_few([f'`{each}`' for each in missing], _MOST_NAMED)}."
    if not owner:
        return ""
    is_namesake = file.stem in (own.stem if own else options.name, program.name)
    theirs, ours = _work_in(file), _work_of(program)
    if theirs is None:
        is_ours = is_namesake
    elif is_namesake or not own:  # a deployed copy, or a cell's export
        is_ours = 2 * len(theirs & ours) >= max(len(theirs), len(ours))
    else:
        is_ours = theirs == ours
    if is_ours:
        return ""
    return (
        f"it is a pause of {owner}. If that is this workflow under another name, take `filePath` "
        "out of a copy of the pause, and pin that."
    )


def _work_in(file: Path) -> set[tuple[str, ...]] | None:
    with suppress(LobsterError):
        return _work_of(load_program(files.read_workflow(file), None))
    return None


def _work_of(program: Program) -> set[tuple[str, ...]]:
    """Each step that runs something, as its id and its first words."""
    actions = (node.action for node in StepTree(program, {}).nodes.values())
    work = ((each.id, (each.shell or each.pipeline).split()[:2]) for each in actions)
    return {(name, *words) for name, words in work if words}
