"""Tab completion inside a cell. The text is unfinished, so it is searched rather than parsed."""

from __future__ import annotations

import os
import re
from argparse import Action
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from IPython.core.completer import SimpleCompletion

from lobster_nb import files
from lobster_nb.commands import VERBS, verb_parser
from lobster_nb.commands.cell_options import CELL, cell_parser
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.language import js, known_keys
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.references import FIELDS, arg_variable
from lobster_nb.language.source import WORKFLOW_SUFFIXES, Source
from lobster_nb.language.templates import FILTERS
from lobster_nb.runs.run import Driver, Run
from lobster_nb.tools.mocked.mocks import Mocks

# The keys that have a few well-known values.
_VALUES = {
    "on_error": ("stop", "continue", "skip_rest"),
    "wait": ("all", "any"),
    "backoff": ("fixed", "exponential"),
    "approval": ("required",),
    "tool": ("llm-task",),
}
_LLM_TASK_ARGS = (
    *("prompt", "input", "schema", "model", "provider", "thinking"),
    *("temperature", "maxTokens", "timeoutMs", "authProfileId"),
)
# A stage that calls `llm-task`, up to the quote that opens a key of its args.
_LLM_TASK_JSON = re.compile(r"""--tool[ =]llm-task\b[^|]*--args-json[ =]'\{(?:[^{}']*,)?\s*"$""")
# A line's indentation, with any list dash, and its key.
_KEY = re.compile(r"( *(?:- +)?)([\w-]+):")
# A line whose value is in flow style: its indentation and its key, up to the bracket.
_OPENS_FLOW = re.compile(r"^( *(?:- +)?)(?:([\w-]+): +)?(?=[{\[])", re.MULTILINE)
# Inside flow style: quoted text and `${arg}`, which are passed over; a key; punctuation.
_FLOW_TOKEN = re.compile(
    r"""(?<=[:,\[{])\s*(?:"[^"]*"?|'[^']*'?)|\$\{[\w-]*\}|([\w-]+):(?=\s)|[{}\[\],]"""
)


class _NothingFits:
    """No completions. IPython hides Python's names and files only behind a result with a length."""

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[SimpleCompletion]:
        return iter(())


def complete(context: Any, variables: Mapping[str, object]) -> dict[str, Any]:
    """IPython's matcher result for the word at the cursor.

    The `fragment` is the part of that word typed so far, and `before` is the line up to it. The
    helpers below offer all that fits the place, and the fragment narrows it down here.
    """
    cell, typed = context.full_text, context.text_until_cursor
    if typed.lstrip().startswith(("%lobster ", "%%lobster ")):
        fragment, words = on_the_line(typed, cell, variables)
    elif path := re.search(r"""(?<![\w-])workflow: +["']?([^\s"'$]*)$""", typed):
        fragment = path[1]
        words = [each for each in _paths(fragment) if each.endswith(("/", *WORKFLOW_SUFFIXES))]
    else:
        fragment = re.findall(r"[\w.-]*$", typed)[0]
        lines = cell.split("\n")[: context.cursor_line]
        above = [line for line in lines if line.strip() and not line.lstrip().startswith("#")]
        before = typed.removesuffix(fragment)
        tool = _tool_at(cell, sum(len(line) + 1 for line in lines) + len(typed))
        words = _in_body(cell, above, before, fragment, _last_run(cell, variables), tool)
    matches = [word for word in dict.fromkeys(words) if word.startswith(fragment)]
    return {
        "completions": [SimpleCompletion(word, type="text") for word in matches] or _NothingFits(),
        "matched_fragment": fragment,
        "suppress": True,
        "ordered": True,
    }


def _last_run(cell: str, variables: Mapping[str, object]) -> Run | None:
    """The run that the cell's NAME holds. Its results tell which fields a step's JSON has."""
    name = re.search(r"%%lobster +(\w+)", cell)
    if name is None:
        return None
    run = variables.get(name[1])
    return run if isinstance(run, Run) else None


def _tool_at(cell: str, cursor: int) -> str:
    """The `tool:` of the step whose `args:` is the last before the cursor. It may stand below it."""
    args = cell.rfind("args:", 0, cursor)
    column = args - cell.rfind("\n", 0, args) - 1
    start, end = 0, len(cell)
    # A step runs from its dash to the next line that is indented no further.
    dashes = [dash for dash in re.finditer(r"(?m)^( *)- ", cell[:args]) if len(dash[1]) < column]
    if dashes:
        start = dashes[-1].start()
        after = re.compile(rf"\n {{0,{len(dashes[-1][1])}}}[^\s#]").search(cell, cursor)
        end = after.start() if after else end
    tool = re.compile(r"""(?<![\w-])tool: +["']?([\w-]+)""")
    names: list[str] = tool.findall(cell, start, args)[-1:] or tool.findall(cell, args, end)
    return names[0] if names else ""


def _in_body(
    cell: str, above: list[str], before: str, fragment: str, run: Run | None, tool: str
) -> Iterable[str]:
    """What fits in a cell's body: a reference, a part of a pipeline, a key's value, or a key."""
    if before.lstrip().startswith("#"):
        return ()
    if before.endswith("${"):
        return _args(cell)
    if before.endswith("$"):
        return _references(cell, "\n".join(above), fragment, run)
    in_flow = _in_flow("\n".join([*above[1:], before]), tool)
    if in_flow is not None:
        return in_flow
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
            words = ["steps:", *(f"{key}:" for key in known_keys.WORKFLOW), *words]
        return words
    if own_key:
        starts_value = before[own_key.end() :].isspace()
        return _VALUES.get(own_key[2], ()) if starts_value else ()
    if before.strip(" -"):  # in the middle of some text
        return ()
    if holder in ("steps", "branches") and "-" not in before and above[-1].endswith(f"{holder}:"):
        return ["- id:"]
    return [f"{key}:" for key in _keys_under(parents, tool)]


def _in_flow(text: str, tool: str) -> Iterable[str] | None:
    """What fits at the end of the text, if that is inside `{…}` or `[…]`."""
    for opening in _OPENS_FLOW.finditer(text):
        holders, key = _open_brackets(text, opening.end(), opening[2])
        if not holders:
            continue
        if key == "pipeline":
            return _in_pipeline(text.rpartition("pipeline:")[2].lstrip(" \"'"))
        if key:
            return _VALUES.get(key, ())
        outer = _parents(text[: opening.start()].split("\n"), len(opening[1]))
        parents = [*filter(None, reversed(holders)), *outer]
        return [f"{name}:" for name in _keys_under(parents, tool)]
    return None


def _open_brackets(text: str, start: int, key: str | None) -> tuple[list[str | None], str | None]:
    """The key of each bracket that is never closed, and the key whose value the text ends in."""
    holders = []
    for token in _FLOW_TOKEN.finditer(text, start):
        if token[1]:
            key = key or token[1]
        elif token[0] in "{[":
            holders.append(key)
            key = None
        elif token[0] in "}]":
            key = holders.pop()
            if not holders:
                break
        elif token[0] == ",":
            key = None
    return holders, key


def _parents(above: list[str], column: int) -> list[str]:
    """The keys that hold a line with this indentation, from the inside out."""
    found = []
    for line in reversed(above):
        key = _KEY.match(line)
        if key and len(key[1]) < column:
            found.append(key[2])
            column = len(key[1])
    return found


def _keys_under(parents: list[str], tool: str) -> Iterable[str]:
    """The keys allowed inside these parents, of which the nearest comes first."""
    match parents:
        case []:
            return known_keys.WORKFLOW
        case [_, "args"]:
            return known_keys.ARG
        case ["args", "steps" | "branches", *_]:
            return _LLM_TASK_ARGS if tool == "llm-task" else ()
        case _ if "args" in parents:  # the user's own data
            return ()
        case ["steps"]:
            return (*known_keys.STEP, *known_keys.TOOL_STEP)
        case ["steps", *_]:
            return (*known_keys.BODY_STEP, *known_keys.TOOL_STEP)
        case ["branches", *_]:
            return (*known_keys.BRANCH, *known_keys.TOOL_STEP)
    return known_keys.NESTED.get(parents[0], ())


def _in_pipeline(text: str) -> Iterable[str]:
    """A template's filters, a stage's name, or the flags of the stage being typed."""
    if re.search(r"\{\{[^}]*\| *$", text):
        return FILTERS
    if _LLM_TASK_JSON.search(text):
        return _LLM_TASK_ARGS
    # Quoted text and YAML's block marker go first, as a `|` in them starts no stage.
    words = re.sub(r"""'[^']*'|"[^"]*"|^\s*[>|][+-]?\s""", " ", text).rpartition("|")[2].split()
    if not words:
        return sorted(BUILT_IN)
    if words[0] in BUILT_IN:
        return [f"--{flag.name}" for flag in BUILT_IN[words[0]].flags]
    return []


def _args(cell: str) -> list[str]:
    """The names under `args:`, in block style or in flow style."""
    block = re.search(r"(?m)^args:(.*(?:\n(?: .*)?$)*)", re.sub(r"(?m)(^| +)#.*", "", cell))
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


# Tab completion on a magic's own line: verbs, flags, their values, runs and paths.


# The word being typed. It starts after an `=`, and a backslash keeps a space inside it.
_LAST_WORD = re.compile(r"(?:\\.|[^\s=])*$")
_TAKE_RUNS = ("run", "resume", "lint", "test", "graph", "export", "mocks")
_TAKE_PATHS = ("run", "lint", "test", "graph", "export", "mocks", "load")
# What the variable after each of these flags must hold.
_VARIABLE_KINDS: dict[str, type] = {"args": Mapping, "mocks": Mocks}


def on_the_line(
    typed: str, cell: str, variables: Mapping[str, object]
) -> tuple[str, Iterable[str]]:
    """The part of the last word that is typed so far, and all that fits in its place."""
    fragment = _LAST_WORD.findall(typed)[0]
    magic, *words = typed.removesuffix(fragment).split()
    verb = None
    if magic == "%%lobster":
        parser = cell_parser()
    elif not words:
        return fragment, VERBS
    elif words[0] in VERBS:
        verb = words[0]
        parser = verb_parser(verb, in_notebook=True)
    else:
        return fragment, ()

    previous = ["", "", *words]
    if previous[-2] == "--answer" and previous[-1].endswith("="):
        return fragment, _answers(_program(cell, words, variables), previous[-1][:-1])
    option = parser.option_taking_a_value(previous[-1].removesuffix("="))
    if option and not fragment.startswith("-"):
        return fragment, _values(option, fragment, _program(cell, words, variables), variables)
    if previous[-1].endswith("="):
        return fragment, ()
    offered = []
    if verb in _TAKE_RUNS:
        offered += _holding(Run, variables)
    if verb in _TAKE_PATHS:
        offered += _paths(fragment)
    return fragment, [*offered, *parser.flags]


def _values(
    option: Action, fragment: str, program: Program | None, variables: Mapping[str, object]
) -> Iterable[str]:
    """What may follow a flag."""
    if option.choices:
        return option.choices
    if option.metavar == "yes|no":
        return "yes", "no"
    if option.dest == "pin":
        return [*_holding(Run, variables), *_paths(fragment)]
    if option.metavar in ("FILE", "FOLDER", "PATH") or option.dest == "file":
        return _paths(fragment)
    if option.dest in _VARIABLE_KINDS:
        return _holding(_VARIABLE_KINDS[option.dest], variables)
    if program and option.dest == "answer":
        return [f"{gate}=" for gate in program.gate_ids]
    if program and program.workflow and option.dest == "arg":
        return [f"{name}=" for name in _args(program.text)]
    if program and option.metavar == "STEP":
        return program.step_ids
    return ()


def _answers(program: Program | None, gate: str) -> Iterable[str]:
    if program and program.gate_ids.get(gate) == "input":
        return ("reject",)  # any other answer is the user's own JSON
    return "approve", "reject"


def _program(cell: str, words: list[str], variables: Mapping[str, object]) -> Program | None:
    """What the line would run, if that loads: the cell's body, or a run or a file that it names."""
    with suppress(LobsterError):
        whole = CELL.fullmatch(cell)
        if whole:
            return load_program(Source.of_text(whole[2]), BUILT_IN)
        for word in words[1:]:
            run = variables.get(word)
            if isinstance(run, Run):
                return load_program(Driver.of(run).state.source, BUILT_IN)
            path = files.named_by(word, files.locate)
            if path:
                return load_program(files.read_workflow(path), BUILT_IN)
    return None


def _holding(kind: type, variables: Mapping[str, object]) -> list[str]:
    """The user's variables of this kind. `Out` and names such as `_1` are IPython's."""
    names = [name for name, value in variables.items() if isinstance(value, kind)]
    return [name for name in names if name != "Out" and not name.startswith("_")]


def _paths(fragment: str) -> list[str]:
    """The entries of the folder being typed, in both places where a path is looked for."""
    typed_folder = fragment[: fragment.rfind("/") + 1]
    folder = files.as_path(re.sub(r"\\(.)", r"\1", typed_folder))
    shows_hidden = fragment.removeprefix(typed_folder).startswith(".")
    found = []
    for start in (Path.cwd(), files.working_folder()):
        with suppress(OSError):
            for entry in sorted((start / folder).iterdir()):
                if entry.name.startswith(".") and not shows_hidden:
                    continue
                name = re.sub(r"""[\s'"\\#=]""", r"\\\g<0>", entry.name)
                if os.path.isdir(entry):
                    name += "/"
                found.append(typed_folder + name)
    return found
