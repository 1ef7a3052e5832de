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

# The keys that have a few well-known values.
_VALUES = {
    "on_error": ("stop", "continue", "skip_rest"),
    "wait": ("all", "any"),
    "backoff": ("fixed", "exponential"),
    "approval": ("required",),
    "tool": ("llm-task",),
}
# A line's indentation, with any list dash, and its key.
_KEY = re.compile(r"( *(?:- +)?)([\w-]+):")


def complete(context: Any, variables: Mapping[str, object]) -> dict[str, Any]:
    """IPython's matcher result for the word at the cursor.

    The `fragment` is the part of that word typed so far, and `before` is the line up to it. The
    helpers below offer all that fits the place, and the fragment narrows it down here.
    """
    lines = context.full_text.split("\n")
    above, typed = lines[: context.cursor_line], context.text_until_cursor
    fragment = re.findall(r"[\w.-]*$", typed)[0]
    before = typed[: len(typed) - len(fragment)]
    if before.lstrip().startswith("%"):
        words = _options(before, variables)
    else:
        run = _last_run(context.full_text, variables)
        words = _in_body(context.full_text, above, before, fragment, run)
    matches = [
        SimpleCompletion(word, type="text")
        for word in dict.fromkeys(words)
        if word.startswith(fragment)
    ]
    return {
        "completions": matches,
        "matched_fragment": fragment,
        # Hide Python's own completions, unless we have none.
        "suppress": bool(matches),
        "ordered": True,
    }


def _last_run(cell: str, variables: Mapping[str, object]) -> Run | None:
    """The run that the cell's NAME holds. Its results tell which fields a step's JSON has."""
    name = re.search(r"%%lobster +(\w+)", cell)
    if name is None:
        return None
    run = variables.get(name[1])
    if isinstance(run, Run):
        return run
    return None


def _options(before: str, variables: Mapping[str, object]) -> Iterable[str]:
    """What fits on the magic's own line: flags, a verb, or the name of a run."""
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
    """What fits in a cell's body: a reference, a part of a pipeline, a key's value, or a key."""
    if before.endswith("${"):
        return _args(cell)
    if before.endswith("$"):
        return _references(cell, "\n".join(above), fragment, run)
    own_key = _KEY.match(before)
    parents = _parents(above, len(re.findall(r"^ *(?:- +)?", before)[0]))
    is_inline = Source.of_text("\n".join([*above[1:], before + fragment])).is_pipeline
    holder = next(iter(parents), "")  # the key whose value is being typed
    if own_key:
        holder = own_key[2]
    if is_inline or holder == "pipeline":
        so_far = "\n".join([*above[1:], before])
        words = list(_in_pipeline(so_far.rpartition("pipeline:")[2]))
        if is_inline and not so_far.strip():  # an empty body may yet become a workflow
            words += [f"{key}:" for key in known_keys.WORKFLOW]
        return words
    if own_key:
        return _VALUES.get(own_key[2], ())
    return [f"{key}:" for key in _keys_under(parents)]


def _parents(above: list[str], column: int) -> list[str]:
    """The keys that hold a line with this indentation, from the inside out."""
    found = []
    for line in reversed(above):
        key = _KEY.match(line)
        if key and len(key[1]) < column:
            found.append(key[2])
            column = len(key[1])
    return found


def _keys_under(parents: list[str]) -> Iterable[str]:
    """The keys allowed inside these parents, of which the nearest comes first."""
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
    """A template's filters, a stage's name, or the flags of the stage being typed."""
    if re.search(r"\{\{[^}]*\| *$", text):
        return FILTERS
    # Quoted text and YAML's block marker go first, as a `|` in them starts no stage.
    words = re.sub(r"""'[^']*'|"[^"]*"|^\s*[>|][+-]?\s""", " ", text).rpartition("|")[2].split()
    if not words:
        return sorted(BUILT_IN)
    if words[0] in BUILT_IN:
        return [f"--{flag.name}" for flag in BUILT_IN[words[0]].flags]
    return []


def _args(cell: str) -> list[str]:
    """The names under `args:`, in block style or in flow style."""
    block = re.search(r"(?m)^args:(.*(?:\n(?: .*)?$)*)", cell)
    if block is None:
        return []
    if block[1].lstrip(" ").startswith("{"):
        return re.findall(r"([\w-]+): *\{", block[1])
    entries = re.findall(r"(?m)^( +)([\w-]+):", block[1])
    # Deeper keys, such as `default:`, belong to an arg and are not names.
    return [name for indent, name in entries if indent == entries[0][0]]


def _references(cell: str, earlier: str, fragment: str, run: Run | None) -> Iterable[str]:
    """What may follow `$`: a name, then a field of its result, then the keys of its JSON."""
    path, dot, _ = fragment.rpartition(".")
    if not dot:
        ids = re.findall(r"""\b(?:id|item_var|index_var): *["']?([\w-]+)""", earlier)
        variables = filter(None, map(arg_variable, _args(cell)))
        if "for_each:" in earlier:
            ids += ["item", "index"]
        return [*ids, *_args(cell), *variables]
    step, *fields = path.split(".")
    if not fields:
        return [f"{path}.{field}" for field in sorted(FIELDS - {"id"})]
    if run is None:
        return []
    names = _names_in(_value_at(run, step, fields[1:], earlier))
    return [f"{path}.{name}" for name in names if re.fullmatch(r"\w+", name, re.ASCII)]


def _value_at(run: Run, step: str, fields: list[str], earlier: str) -> js.Value:
    """What these fields of the step's JSON held in the last run.

    A name with no JSON is taken for the variable of the nearest loop above. The first item of the
    list that the loop went over then stands for it.
    """
    value: js.Value = None
    if step in run.steps:
        value = run.steps[step].json
    loops = re.findall(r"for_each: *\$([\w-]+)\.json([\w.]*)", earlier)
    if value is None and loops:
        source, path_to_list = loops[-1]
        if source in run.steps:
            value = run.steps[source].json
            fields = [*path_to_list.split(".")[1:], "0", *fields]
    for field in fields:
        value = js.field(value, field)
    return value


def _names_in(value: js.Value) -> list[str]:
    """What may follow a dot: an object's keys, or a list's first index."""
    if isinstance(value, dict):
        return list(value)
    if isinstance(value, list) and value:
        return ["0"]
    return []
