"""Tab completion inside a cell. The text is unfinished, so it is searched rather than parsed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from IPython.core.completer import SimpleCompletion

from lobster_nb.commands import VERBS, verb_parser
from lobster_nb.commands.cell_options import cell_parser
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.language import js, known_keys
from lobster_nb.language.references import FIELDS, arg_variable
from lobster_nb.language.source import Source
from lobster_nb.language.templates import FILTERS
from lobster_nb.runs.run import Run

_VALUES = {
    "on_error": ("stop", "continue", "skip_rest"),
    "wait": ("all", "any"),
    "backoff": ("fixed", "exponential"),
    "approval": ("required",),
    "tool": ("llm-task",),
}
_KEY = re.compile(r"( *(?:- +)?)([\w-]+):")


def complete(context: Any, variables: Mapping[str, object]) -> dict[str, Any]:
    lines = context.full_text.split("\n")
    above, typed = lines[: context.cursor_line], context.text_until_cursor
    fragment = re.findall(r"[\w.-]*$", typed)[0]
    before = typed[: len(typed) - len(fragment)]
    if before.lstrip().startswith("%"):
        words = _options(before, variables)
    else:
        name = re.search(r"%%lobster +(\w+)", context.full_text)
        run = variables.get(name[1]) if name else None
        words = _in_body(
            context.full_text, above, before, fragment, run if isinstance(run, Run) else None
        )
    matches = [
        SimpleCompletion(word, type="text")
        for word in dict.fromkeys(words)
        if word.startswith(fragment)
    ]
    return {
        "completions": matches,
        "matched_fragment": fragment,
        "suppress": bool(matches),
        "ordered": True,
    }


def _options(before: str, variables: Mapping[str, object]) -> Iterable[str]:
    magic, *words = before.split()
    if magic == "%%lobster":
        return cell_parser().flags
    if not words or words[0] not in VERBS:
        return VERBS
    runs = [name for name, value in variables.items() if isinstance(value, Run) and name[0] != "_"]
    return [*runs, *verb_parser(words[0], in_notebook=True).flags]


def _in_body(
    cell: str, above: list[str], before: str, fragment: str, run: Run | None
) -> Iterable[str]:
    if before.endswith("${"):
        return _args(cell)
    if before.endswith("$"):
        return _references(cell, "\n".join(above), fragment, run)
    own_key = _KEY.match(before)
    parents = _parents(above, len(re.findall(r"^ *(?:- +)?", before)[0]))
    is_inline = Source.of_text("\n".join([*above[1:], before + fragment])).is_pipeline
    is_blank_start = is_inline and not "".join([*above[1:], before]).strip()
    if is_inline or (own_key[2] if own_key else next(iter(parents), "")) == "pipeline":
        text = "\n".join([*above[1:], before]).rpartition("pipeline:")[2]
        return [*_in_pipeline(text), *(f"{key}:" for key in known_keys.WORKFLOW if is_blank_start)]
    if own_key:
        return _VALUES.get(own_key[2], ())
    return [f"{key}:" for key in _keys_under(parents)]


def _parents(above: list[str], column: int) -> list[str]:
    """The keys that hold a line with this indentation, from the inside out."""
    found = []
    for line in reversed(above):
        if (key := _KEY.match(line)) and len(key[1]) < column:
            found.append(key[2])
            column = len(key[1])
    return found


def _keys_under(parents: list[str]) -> Iterable[str]:
    match parents:
        case []:
            return known_keys.WORKFLOW
        case ["steps"]:
            return (*known_keys.STEP, *known_keys.TOOL_STEP)
        case ["steps", *_]:
            return known_keys.BODY_STEP
        case ["branches", *_]:
            return known_keys.BRANCH
        case [_, "args"]:
            return known_keys.ARG
    return known_keys.NESTED.get(parents[0], ())


def _in_pipeline(text: str) -> Iterable[str]:
    if re.search(r"\{\{[^}]*\| *$", text):
        return FILTERS
    words = re.sub(r"""'[^']*'|"[^"]*"|^\s*[>|][+-]?\s""", " ", text).rpartition("|")[2].split()
    if not words:
        return sorted(BUILT_IN)
    return [f"--{flag.name}" for flag in BUILT_IN[words[0]].flags] if words[0] in BUILT_IN else []


def _args(cell: str) -> list[str]:
    block = re.search(r"(?m)^args:(.*(?:\n(?: .*)?$)*)", cell)
    if block is None:
        return []
    if block[1].lstrip(" ").startswith("{"):
        return re.findall(r"([\w-]+): *\{", block[1])
    entries = re.findall(r"(?m)^( +)([\w-]+):", block[1])
    return [name for indent, name in entries if indent == entries[0][0]]


def _references(cell: str, earlier: str, fragment: str, run: Run | None) -> Iterable[str]:
    path, dot, _ = fragment.rpartition(".")
    if not dot:
        ids = re.findall(r"""\b(?:id|item_var|index_var): *["']?([\w-]+)""", earlier)
        variables = filter(None, map(arg_variable, _args(cell)))
        return [*ids, *["item", "index"] * ("for_each:" in earlier), *_args(cell), *variables]
    step, *fields = path.split(".")
    if not fields:
        return [f"{path}.{field}" for field in sorted(FIELDS - {"id"})]
    value: js.Value = run.steps[step].json if run and step in run.steps else None
    loop = re.findall(r"for_each: *\$([\w-]+)\.json([\w.]*)", earlier)
    if run and value is None and loop and loop[-1][0] in run.steps:  # the loop's variable
        value, fields = (
            run.steps[loop[-1][0]].json,
            [*f"json{loop[-1][1]}".split("."), "0", *fields[1:]],
        )
    for field in fields[1:]:
        value = js.field(value, field)
    names = value if isinstance(value, dict) else ["0"] if isinstance(value, list) and value else []
    return [f"{path}.{name}" for name in names if re.fullmatch(r"\w+", name, re.ASCII)]
