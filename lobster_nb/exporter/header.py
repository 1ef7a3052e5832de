"""An export's header, and whether a file and its cell have drifted apart."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple
from weakref import WeakSet

from lobster_nb import files
from lobster_nb.engine.gates import PREVIEW_LENGTH
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.program import GATE_STAGES, Program, load_program
from lobster_nb.language.short_forms import comments_in
from lobster_nb.language.source import Source, normalize
from lobster_nb.language.yaml import splice
from lobster_nb.phrases import difference
from lobster_nb.runs.run import Run

# An inline pipeline as a workflow: its gates become steps, since `approve` cannot sit inside one.


# Inline these pass items on. In a step they would print them instead.
_PRINTERS = ("json", "table")


def as_workflow(program: Program, name: str) -> str:
    """The pipeline as workflow text, in which each step reads the items of the one before."""
    lines = [*comments_in(program.source.text), f"name: {splice.spell(name)}", "steps:"]
    source: dict[str, str] = {}
    for step in _steps(program):
        fields = {"id": step["id"]}
        if step.pop("reads", True):
            fields |= source
        lines.append("  " + splice.spell_step(fields | step, 2))
        source = {"stdin": f"${step['id']}.json"}
    return "\n".join(lines) + "\n"


def _steps(program: Program) -> Iterator[dict[str, js.Value]]:
    """A step for each gate, and one for each stretch of stages between gates.

    `reads` is not a field of Lobster's: it tells `as_workflow` whether to add `stdin`.
    """
    stages = [stage for stage in program.stages if stage.name not in _PRINTERS]
    gates = parts = 0
    for is_gate, group in groupby(stages, lambda stage: stage.name in GATE_STAGES):
        if is_gate:
            for stage in group:
                gates += 1
                yield {"id": f"gate{gates}", **_gate(program, stage)}
        else:
            parts += 1
            members = list(group)
            ignores_items = members[0].name == "exec" and not members[0].option("stdin")
            yield {
                "id": f"part{parts}",
                "pipeline": _pipeline(program, members),
                "reads": not ignores_items,
            }
    if not stages:
        yield {"id": "part1", "pipeline": "json"}


def _pipeline(program: Program, stages: Sequence[Stage]) -> str:
    """The stages as written. A last `json` keeps the items a list, however many there are."""
    texts = []
    for stage in stages:
        words = [program.text[word.start : word.end] for word in stage.words]
        if words[0] == "ask":
            words = [word for word in words if word != "--emit"]
        texts.append(" ".join(words))
    return " | ".join([*texts, "json"])


def _gate(program: Program, stage: Stage) -> dict[str, js.Value]:
    """The fields of the step that asks what this `ask` or `approve` stage asks."""
    if stage.name == "ask":
        shows = bool(stage.option("subjectFromStdin", "subject-from-stdin"))
        pipeline = _pipeline(program, [stage])
        if shows:
            # At the start of a step `ask` takes few items, and its subject is cut anyway.
            pipeline = f"head --n {PREVIEW_LENGTH} | {pipeline}"
        return {"pipeline": pipeline, "reads": shows}
    prompt = js.to_string(js.coalesce(stage.option("prompt"), "Approve?"))
    if stage.option("previewFromStdin", "preview-from-stdin"):
        return {"approval": {"prompt": prompt}}
    return {"approval": {"prompt": prompt, "preview": ""}}


VERSION = 1
_SUFFIXES = (".lobster", ".yaml", ".yml")
_HEADER = re.compile(
    r"# Exported by lobster-nb \(format \d+, checksum (\w+)\)\..*\n# (?:Tested|UNTESTED).*\n"
)
_BLANK_ENDS = re.compile(r"\A(?:[ \t]*\n)+|(?<=\n)\s+\Z")


class Exported(NamedTuple):
    body: str
    is_ours: bool  # exported by us, and not edited since


def checksum(body: str) -> str:
    return hashlib.sha256(body.encode()).hexdigest()[:12]


def file_checksum(text: str) -> str:
    """A file's checksum. Git may change its line ends, and that is nobody's edit."""
    return checksum(normalize(text))


def with_header(body: str, scenarios: str | None) -> str:
    """The file's text. The checksum lets a later export see whether someone edited the body."""
    first = f"# Exported by lobster-nb (format {VERSION}, checksum {checksum(body)})."
    second = f"Tested by {scenarios}." if scenarios else "UNTESTED: exported with --untested."
    return f"{first} Edit the cell, not this file.\n# {second}\n{body}"


def has_header(text: str) -> bool:
    return _HEADER.match(normalize(text)) is not None


def says_untested(text: str) -> bool:
    header = _HEADER.match(normalize(text))
    return header is not None and "\n# UNTESTED" in header[0]


def split_header(text: str) -> Exported:
    """The text without its header, and whether it is still as it was exported."""
    text = normalize(text)
    header = _HEADER.match(text)
    if header is None:
        return Exported(text, is_ours=False)
    body = text[header.end() :]
    return Exported(body, is_ours=header[1] == checksum(body))


def body_of(program: Program, path: Path) -> str:
    """The portable text, the same whether it is read from a running cell or a saved notebook."""
    text = as_workflow(program, path.stem) if program.stages else split_header(program.text).body
    return trimmed(text)


def trimmed(text: str) -> str:
    """The text with no blank lines at its ends, and with one last newline."""
    return _BLANK_ENDS.sub("", text + "\n")


def blank_ends(text: str) -> tuple[str, str]:
    """The blank lines above the text, and those below it."""
    if not text.strip():
        return "", ""
    above, _, below = text.partition(trimmed(text).removesuffix("\n"))
    return above, below.removeprefix("\n")


def is_own_file(source: Source, path: Path) -> bool:
    """Whether the source is a cell that was loaded from this file."""
    if not (source.is_loaded_cell and source.path):
        return False
    return source.path.resolve() == path.resolve()


def destination(program: Program, name: str | None, given: str | Path | None, root: Path) -> Path:
    """The given file or folder, else the cell's own file, else `workflows/<name>.lobster`."""
    target = root / files.as_path(given or "workflows")
    source = program.source
    if source.is_loaded_cell and source.path:
        if (
            not given
            or is_own_file(source, target)
            or is_own_file(source, target / source.path.name)
        ):
            return source.path
        name = source.path.stem  # the variable could not be spelled as the file is
    if given and target.suffix and not target.is_dir():
        if target.suffix.lower() not in _SUFFIXES:
            raise RequestError(
                f"An export must end in {', '.join(_SUFFIXES)}, not {target.suffix}."
            )
        return target
    title = program.name or name or ""
    if not title and program.source.path:
        title = program.source.path.stem
    # The name comes from the workflow's text, so it must not be able to name another folder.
    stem = re.sub(r"[^\w.-]+", "-", title).strip("-.")
    if not stem:
        raise RequestError("The export needs a name. Add `name:` to the workflow, or give a path.")
    return target / f"{stem.removesuffix('.lobster')[:80]}.lobster"


# Whether a notebook's cells still say what their exported files say. Nothing is run.


class ExportedCell(NamedTuple):
    """A cell that its notebook exports."""

    name: str
    source: Source
    given_path: str | None  # None if the export names no path


def drift_of(notebook: Path, cells: Iterable[ExportedCell]) -> Iterator[str | None]:
    """For each file that these cells export: how it has drifted, or None."""
    root = files.working_folder(notebook.absolute().parent)
    wanted: dict[Path, str] = {}  # of two exports to one file, the later wins
    for name, source, given_path in cells:
        try:
            program = load_program(source, BUILT_IN)
            path = destination(program, name, given_path, root)
            wanted[path] = body_of(program, path)
        except LobsterError as error:
            yield str(error)
    for path, body in wanted.items():
        yield _drift(notebook, path, body)


def _drift(notebook: Path, path: Path, body: str) -> str | None:
    """How the file differs from the body that its cell would export, or None."""
    label = files.shown(path)
    if not path.exists():
        return f"{label} is missing. Run {files.shown(notebook)} to export it."
    actual = split_header(files.read_text(path)).body
    if trimmed(actual) == body:
        return None
    changes = difference(actual, body, labels=(label, files.shown(notebook)))
    return f"{label} has drifted from its cell:\n{changes}"


# Runs that no longer stand for their cell, because it was edited or did not start again.


_OUTDATED: WeakSet[Run] = WeakSet()
_EDITED: WeakSet[Run] = WeakSet()


def note_edit(run: Run, *, is_edited: bool) -> None:
    if is_edited:
        _EDITED.add(run)
    else:
        _EDITED.discard(run)


def note_failed_start(line: str, find_run: Callable[[str], Run | None]) -> None:
    """Remember the older run that this `%%lobster` line was meant to replace.

    The options may not parse, so the name is looked for among the words. It is the first word,
    unless an option comes first: then a slip may have made any word look like a value.
    """
    words = re.findall(r"(?<!\S)\w+", line.partition("#")[0])
    if not line.lstrip().startswith("-"):
        words = words[:1]
    for word in words:
        run = find_run(word)
        if run is not None:
            _OUTDATED.add(run)


def check_current(run: Run) -> None:
    if run in _OUTDATED:
        raise LobsterError(
            "Nothing was exported: the cell did not start when it was last run, so this run is "
            "from an older version of the cell. Correct the cell's first line, and run it again."
        )

    if run in _EDITED:
        raise LobsterError(
            "Nothing was exported: the cell was edited after it last ran. Run it, and export again."
        )
