"""What a step's result depends on besides its own text and its stdin.

A call is the one that was made before if it asks the same of its tool, and its step has the same
inputs. `--from`, `--pin` and `--replay` all judge by this, so a new kind of input goes only here.
"""

from __future__ import annotations

import hashlib
import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from string import Template

from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.references import Scope, arg_variable
from lobster_nb.runs.options import RunOptions

# By the step's path, as in `loop/send`, and then by the name that a message gives the input.
Inputs = Mapping[str, Mapping[str, js.Value]]

_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)", re.ASCII)
_SET_BY_THE_SHELL = {"PWD", "OLDPWD", "SHLVL", "_"}
_ANY_ARG = re.compile(r"LOBSTER_ARG_?\b")  # the rest of the name is worked out
_FILE = "the file "
_QUOTED = re.compile(r""""([^"\n]{1,200})"|'([^'\n]{1,200})'""")
_NAME = r"""[^\s"'`;&|<>(){}=,]+"""
FOLDER_NAMED = re.compile(rf"""(?:\bcd|\bcwd:)[ \t]+["']?({_NAME})""")
# After these words comes code, whatever its file is called.
_LOADED = re.compile(
    r"(?<![\w.-])(?:(?:ba|da|z)?sh|python[\d.]*|node|ruby|perl|source|\.|import|from|require"
    rf"""|workflow:)[ \t(]+(?:-\w+[ \t]+)*["']?({_NAME})"""
)
_FROM_IMPORT = re.compile(r"\bfrom ([\w.]+) import \(?\s*([\w, ]+)")
_SCRIPT_SUFFIXES = re.compile(
    r"\.(py|[cm]?[jt]s|(ba|z)?sh|rb|pl|php|lua|[rR]|awk|sed|jq|sql|lobster)$"
)
_MAX_SCRIPTS = 200
_MAX_SEARCHED_BYTES = 100_000


class _UnnamedArg(dict[str, js.Value]):
    """An arg that a step's scripts could read, although neither they nor the step name it."""


def inputs_of(program: Program, options: RunOptions) -> Inputs:
    """The inputs of each step, branch and loop step, or of each stage, as they are now."""
    args, inherited = program.with_defaults(options.args), options.environment()
    scope, workflow = Scope(args, {}), program.workflow
    scripts_by_text: dict[tuple[str, Path], dict[str, str]] = {}

    def inputs(
        text: str, code: str, env: Mapping[str, str], cwds: list[js.Value]
    ) -> dict[str, js.Value]:
        cwds = [scope.with_args(each) for each in cwds if each and isinstance(each, str)]
        folder = options.folder_of(cwds[-1] if cwds else "")
        declared = {name: scope.with_args(value) for name, value in env.items()}
        code = Template(scope.with_args(code)).safe_substitute(inherited | declared)
        if (code, folder) not in scripts_by_text:
            scripts_by_text[code, folder] = _scripts_in(code, [folder, own_folder], options.root)
        scripts = scripts_by_text[code, folder]
        found: dict[str, js.Value] = {}
        in_scripts = "\n".join(scripts_named_in({"": scripts}, options.root)) if args else ""
        for name, value in args.items():
            if names_arg(f"{text}\n{in_scripts}", name) or _ANY_ARG.search(in_scripts):
                found[f"the arg `{name}`"] = {name: value}
            elif scripts:  # every arg is in its environment, where a script may read it in any way
                found[f"the arg `{name}`"] = _UnnamedArg({name: value})
        found |= {f"`{name}` in the `env`": {name: value} for name, value in declared.items()}
        for name in inherited_variables(text, program, args):
            found[f"the variable `{name}`"] = {name: inherited.get(name)}
        found["the `cwd`"] = os.path.relpath(folder, options.root)
        return found | scripts

    own_folder = program.source.path.parent if program.source.path else options.root
    steps: dict[str, Mapping[str, js.Value]] = {}
    if workflow is None:
        for name, stage in zip(program.step_ids, program.stages, strict=True):
            text = shlex.join(word.value for word in stage.words)
            steps[name] = inputs(text, text, {}, [])
        return steps
    for step in workflow.steps:
        for child in (None, *step.children):
            action, path = child or step, f"{step.id}/{child.id}" if child else step.id
            env, cwds = workflow.variables_for(step, child), [workflow.cwd, step.cwd, action.cwd]
            code = f"workflow: {step.workflow}" if step.workflow else action.shell + action.pipeline
            steps[path] = inputs(repr([env, cwds, action]), code, env, cwds)
    return steps


def inputs_at(inputs: Inputs, path: str) -> Mapping[str, js.Value]:
    """A step of a sub-workflow has the inputs of the step that runs that workflow."""
    while path and path not in inputs:
        path = path.rpartition("/")[0]
    return inputs.get(path, {})


def changed_inputs(old: Mapping[str, js.Value], new: Mapping[str, js.Value]) -> list[str]:
    """The names of those that differ."""
    new = comparable(old, new)
    return [
        name
        for name in {**old, **new}
        if js.stringify(old.get(name)) != js.stringify(new.get(name))
    ]


def comparable(old: Collection[str], new: Mapping[str, js.Value]) -> dict[str, js.Value]:
    """Less two kinds of new input that mean nothing to the old result.

    A new script was most likely made by the old run. A new arg that nothing here names is for
    another step.
    """
    return {
        name: value
        for name, value in new.items()
        if name in old or not (name.startswith(_FILE) or isinstance(value, _UnnamedArg))
    }


def is_gone(name: str, root: Path) -> bool:
    """Whether this input is a script that no longer exists."""
    return name.startswith(_FILE) and not os.path.exists(root / name.removeprefix(_FILE))


def script_files(code: str, folders: list[Path], root: Path) -> list[str]:
    """The scripts that the code names, and then those that they name, as paths from the root."""
    return [name.removeprefix(_FILE) for name in _scripts_in(code, folders, root)]


def scripts_named_in(inputs: Inputs, root: Path) -> Iterator[str]:
    """The text of each script among the inputs."""
    names = {name for each in inputs.values() for name in each if name.startswith(_FILE)}
    for name in sorted(names):
        data = _read_script(os.path.join(root, name.removeprefix(_FILE)), is_surely_code=True)
        yield (data or b"")[:_MAX_SEARCHED_BYTES].decode(errors="replace")


def inherited_variables(text: str, program: Program, args: Collection[str]) -> list[str]:
    """Each `$NAME` in the text, unless the workflow itself provides it."""
    provided = {*args, *program.step_ids, *_SET_BY_THE_SHELL}
    if program.workflow and isinstance(program.workflow.env, dict):
        for name, value in program.workflow.env.items():
            if isinstance(value, str) and name not in _VARIABLE.findall(value):
                provided.add(name)
    return sorted(set(_VARIABLE.findall(text)) - provided)


def names_arg(text: str, name: str) -> bool:
    if f"${{{name}}}" in text or "LOBSTER_ARGS_JSON" in text:
        return True
    variable = arg_variable(name)
    return bool(variable and re.search(rf"{variable}\b", text))


def _scripts_in(code: str, folders: list[Path], root: Path) -> dict[str, str]:
    """A digest of each script that the code names, and of those that they name or import in turn.

    The code may be in any language, so this goes by words. A file too many only costs a rerun.
    """
    found: dict[str, str] = {}
    waiting = [(code, folders)]
    while waiting and len(found) < _MAX_SCRIPTS:
        code, folders = waiting.pop()
        folders = [
            *folders,
            *(folders[0] / name for name in dict.fromkeys(FOLDER_NAMED.findall(code))),
        ]
        for name, is_surely_code in _file_names(code).items():
            for folder in dict.fromkeys(folders):
                path = os.path.join(folder, os.path.expanduser(name))
                key = os.path.isfile(path) and f"{_FILE}{os.path.relpath(path, root)}"
                if not key or key in found:
                    continue
                if (data := _read_script(path, is_surely_code)) is not None:
                    found[key] = hashlib.sha256(data).hexdigest()
                    text = data[:_MAX_SEARCHED_BYTES].decode(errors="replace")
                    waiting.append((text, [folders[0], Path(path).parent]))
    return found


def _file_names(code: str) -> dict[str, bool]:
    """The words that may name a script, and whether a file of that name surely is one."""
    code = code.replace("\0", " ")
    quoted = [double or single for double, single in _QUOTED.findall(code)]
    names = {}
    for word in (*re.findall(_NAME, code), *quoted):
        has_suffix = bool(_SCRIPT_SUFFIXES.search(word))
        if has_suffix or ("/" in word and not word.startswith(("/bin/", "/usr/"))):
            names[word] = has_suffix
    loaded = _LOADED.findall(code)
    for package, members in _FROM_IMPORT.findall(code):
        loaded += [f"{package}.{each}" for each in re.findall(r"\w+", members)]
    for word in loaded:
        module = word.lstrip(".").replace(".", "/")
        as_python = [f"{module}{end}.py" for end in ("", "/__init__", "/__main__")]
        names |= dict.fromkeys([word, f"{word}.js", *as_python], True)
    return names


def _read_script(path: str, is_surely_code: bool) -> bytes | None:
    """Its bytes, unless it is a data file, which the steps themselves may well change."""
    try:
        with open(path, "rb") as file:
            start = file.read(2)
            return start + file.read() if is_surely_code or start == b"#!" else None
    except OSError:
        return None
