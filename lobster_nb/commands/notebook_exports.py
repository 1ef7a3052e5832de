"""Reading a saved notebook for the cells that it exports. Nothing is run."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from textwrap import dedent
from typing import NamedTuple, TypeAlias

from lobster_nb import files
from lobster_nb.commands import verb_parser
from lobster_nb.commands.cell_options import CELL, cell_parser, tied_to_file
from lobster_nb.commands.parser import HelpWanted, split
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.errors import LobsterError
from lobster_nb.exporter import portable
from lobster_nb.exporter.portable import ExportedCell
from lobster_nb.language import export_header, js
from lobster_nb.language.program import load_program
from lobster_nb.language.source import Source, normalize

# A notebook's cell as a Python syntax tree, although it holds magics and `!` lines.


# In the tree, `%lobster WORDS` is a call of this name, with the words as one string.
MAGIC = "__lobster_magic__"

# The magics that run their argument, or the rest of the cell, as Python.
_WRAPPERS = ("time", "timeit", "capture", "prun")
_CELL_MAGIC = re.compile(r"\s*%%(\w+).*")
_SPECIAL_LINE = re.compile(
    r"(?P<start>\s*(?:[\w., ]+=\s*)?)"
    r"(?:%?lobster\s(?P<words>.*)|%(?P<magic>\w+)(?P<rest>.*)|[!?].*|[\w.*]+\?+\s*)"
)


def parse_cell(text: str) -> ast.Module | None:
    """The cell's Python, or None if it cannot be read. A cell in another language has none.

    A line that starts with `%` may be a magic, or a part of a string or of a long expression. Only
    Python's parser can tell, so a line is rewritten only once the parser has stopped at it.
    """
    if cell_magic := _CELL_MAGIC.match(text):
        if cell_magic[1] not in _WRAPPERS:
            return ast.Module([], [])
        text = text[cell_magic.end() :]
    lines = dedent(text).split("\n")
    while True:
        try:
            with warnings.catch_warnings(action="ignore"):  # such as of "\d" in a string
                return ast.parse("\n".join(lines))
        except SyntaxError as error:
            if not error.lineno or not _rewrite(lines, error.lineno - 1):
                return None
        except (ValueError, RecursionError, MemoryError):  # a null byte, or too deep a nesting
            return None


def _rewrite(lines: list[str], index: int) -> bool:
    """Put Python in place of the magic or shell command on this line. False if it is neither."""
    if index >= len(lines):
        return False
    while lines[index].endswith("\\") and index + 1 < len(lines):
        lines[index] = f"{lines[index][:-1]} {lines.pop(index + 1)}"
    special = _SPECIAL_LINE.fullmatch(lines[index])
    if special is None:
        return False
    python = "None"
    if special["words"] is not None:
        python = f"{MAGIC}({special['words']!r})"
    elif special["magic"] in _WRAPPERS:
        python = special["rest"].strip()
    lines[index] = special["start"] + python
    return True


# Following a notebook's Python far enough to know what each export writes. Nothing is run.


@dataclass(frozen=True)
class Imported:
    """A module, or something in one, by its full name."""

    name: str


@dataclass(frozen=True)
class KnownRun:
    """A run whose text can be read. Only a magic gives a run a name."""

    source: Source
    name: str = ""


# What an expression is known to be. None means that only running it would tell.
Known: TypeAlias = Imported | KnownRun | str | Path | None

_EXPORT, _RUN = Imported("lobster_nb.export"), Imported("lobster_nb.run")
_PATH = Imported("pathlib.Path")
_OURS: dict[str, Known] = {"export": _EXPORT, "run": _RUN}
_ANSWERS = ("approve", "reject", "respond")  # each returns its own run
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_BRANCHES = (ast.If, ast.Try, ast.Match)


class ExportFinder(ast.NodeVisitor):
    """Visits the cells in order, and keeps what each variable is known to hold.

    It knows imports, literal text and paths, and runs of those. Any other assignment makes its
    variable unknown. An export of known things goes to `exports`, and any other to `unfollowed`.
    """

    def __init__(self, folder: Path) -> None:
        self.exports: list[ExportedCell] = []
        self.unfollowed: list[str] = []
        self.label = ""  # the cell that is being visited
        # These may have been imported where we cannot see it, as by `%run`.
        self.names = {**_OURS, "lobster_nb": Imported("lobster_nb"), "Path": _PATH}
        self._folder = folder
        self._enclosure = ""  # "a loop" or "a function", while inside one
        self._is_in_branch = False

    def give_up(self, reason: str) -> None:
        self.unfollowed.append(f"{self.label}: cannot follow an export, since {reason}.")

    # What variables hold

    def _bind(self, name: str, value: Known) -> None:
        """A branch may or may not run, so one that changes a variable leaves it unknown."""
        if self._is_in_branch and self.names.get(name, value) != value:
            value = None
        self.names[name] = value

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            package = alias.name.partition(".")[0]
            if alias.asname:
                self.names[alias.asname] = Imported(alias.name)
            else:
                self.names[package] = Imported(package)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        for alias in node.names:
            if alias.name != "*":
                self.names[alias.asname or alias.name] = Imported(f"{node.module}.{alias.name}")
            elif node.module == "lobster_nb":
                self.names.update(_OURS)

    def visit_Assign(self, node: ast.Assign) -> None:
        self._assign(node.targets, node.value)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        if node.value:
            self._assign([node.target], node.value)

    def _assign(self, targets: list[ast.expr], expression: ast.expr) -> None:
        self.visit(expression)
        value = self._value(expression)
        for target in targets:
            if isinstance(target, ast.Name):
                self._bind(target.id, value)
            else:
                self.visit(target)

    def visit_Name(self, node: ast.Name) -> None:
        if not isinstance(node.ctx, ast.Load):
            self.names[node.id] = None

    def visit_arg(self, node: ast.arg) -> None:
        self.names[node.arg] = None

    def generic_visit(self, node: ast.AST) -> None:
        """Visit the node's parts, noting if they may run many times, later, or not at all."""
        if isinstance(node, _LOOPS):
            with self._inside("a loop"):
                super().generic_visit(node)
        elif isinstance(node, _BRANCHES):
            with self._inside(self._enclosure):
                super().generic_visit(node)
        elif isinstance(node, _COMPREHENSIONS):
            with self._inside("a loop"), self._own_variables():
                super().generic_visit(node)
        elif isinstance(node, _FUNCTIONS):
            with self._inside("a function"), self._own_variables():
                super().generic_visit(node)
            if not isinstance(node, ast.Lambda):
                self.names[node.name] = None
        else:
            super().generic_visit(node)

    @contextmanager
    def _inside(self, enclosure: str) -> Iterator[None]:
        outer = self._enclosure, self._is_in_branch
        self._enclosure, self._is_in_branch = enclosure, True
        yield
        self._enclosure, self._is_in_branch = outer

    @contextmanager
    def _own_variables(self) -> Iterator[None]:
        outer = dict(self.names)
        yield
        self.names = outer

    # What expressions give

    def _value(self, node: ast.expr | None) -> Known:
        match node:
            case ast.Constant(value=str(text)):
                return text
            case ast.Name(id=name):
                return self.names.get(name)
            case ast.Attribute(value=owner, attr=name):
                module = self._value(owner)
                if isinstance(module, Imported):
                    return Imported(f"{module.name}.{name}")
            case ast.BinOp(left=left, op=ast.Div(), right=right):
                folder, rest = self._value(left), self._value(right)
                if isinstance(folder, Path) and isinstance(rest, str | Path):
                    return folder / rest
            case ast.Call():
                return self._result(node)
        return None

    def _result(self, call: ast.Call) -> Known:
        if isinstance(call.func, ast.Attribute) and call.func.attr in _ANSWERS:
            return self._value(call.func.value)
        function = self._value(call.func)
        if function == _RUN:
            return self._run_of(self._value(_argument(call, 0, "source")))
        if function == _PATH:
            path = Path()
            for part in map(self._value, call.args):
                if not isinstance(part, str | Path):
                    return None
                path /= part
            return path
        return None

    def _run_of(self, given: Known, name: str = "") -> KnownRun | None:
        """The run of this text or file."""
        with suppress(LobsterError):
            if isinstance(given, str):
                file = files.named_by(given, self._locate)
                if file is None:
                    return KnownRun(Source.of_text(given, self.label, 1), name)
                given = file
            if isinstance(given, Path):
                return KnownRun(files.read_workflow(self._locate(given)), name)
        return None

    def _locate(self, given: str | Path) -> Path:
        """As the notebook's kernel would: in its own folder, and then in the working folder."""
        beside = self._folder / given
        return beside if beside.exists() else files.working_folder(self._folder) / given

    # Exports

    def visit_Call(self, node: ast.Call) -> None:
        self.generic_visit(node)
        function = ast.unparse(node.func)
        if function == MAGIC:
            with suppress(LobsterError, HelpWanted):  # then the magic did nothing either
                self._magic(split(ast.literal_eval(node.args[0])))
        elif self._value(node.func) == _EXPORT:
            self._python_export(node)
        elif function not in ("help", "print") and _EXPORT in map(self._value, node.args):
            self.give_up(f"`export` is handed to `{function}`")

    def _python_export(self, call: ast.Call) -> None:
        run, path = self._value(_argument(call, 0, "run")), _argument(call, 1, "path")
        given = self._value(path)
        is_unpacked = any(keyword.arg is None for keyword in call.keywords)
        if isinstance(given, str | Path):
            self._add(run, "", str(given))
        elif is_unpacked or (path and ast.unparse(path) != "None"):
            self.give_up("its path is computed")
        else:
            self._add(run, "", None)

    def _magic(self, words: list[str]) -> None:
        if words[:1] not in (["export"], ["run"]):
            return
        options = verb_parser(words[0], in_notebook=True).read(words[1:])
        if words[0] == "run":
            if options.name:
                target = options.file or " ".join(options.words)
                run = self.names.get(target) or self._run_of(target, options.name)
                self._bind(options.name, run)
        elif not options.check:
            name, *given = options.targets
            self._add(self.names.get(name), name, next(iter(given), None))

    def _add(self, run: Known, variable: str, given: str | None) -> None:
        if self._enclosure:
            self.give_up(f"it is in {self._enclosure}")
        elif isinstance(run, KnownRun):
            self.exports.append(ExportedCell(run.name or variable, run.source, given))
        else:
            self.give_up("its run is not from a `%%lobster` cell, literal text or a file")


def _argument(call: ast.Call, position: int, name: str) -> ast.expr | None:
    if position < len(call.args):
        return call.args[position]
    for keyword in call.keywords:
        if keyword.arg == name:
            return keyword.value
    return None


# In a cell that is not valid Python, this may be an export.
_LIKE_AN_EXPORT = re.compile(r"^[^#\n]*(?:%lobster +export\b|\bexport\()", re.M)


class NotebookExports(NamedTuple):
    """The exports whose text and path are known, and a sentence about each of the others."""

    cells: list[ExportedCell]
    unfollowed: list[str]


def exports_in(notebook: Path) -> NotebookExports:
    """Each export, with the text that its run had at that point."""
    folder = notebook.absolute().parent
    root = files.working_folder(folder)
    finder = ExportFinder(folder)
    cells: dict[str, Source] = {}
    for number, text in _code_cells(notebook):
        finder.label = f"{files.shown(notebook)}, cell {number}"
        if cell := CELL.fullmatch(text):
            with suppress(LobsterError, HelpWanted):
                typed = cell_parser().read(split(cell[1]))
                if name := typed.name:
                    source = Source.of_text(cell[2], finder.label, 2)
                    cells[name] = tied_to_file(source, typed, root)
                    finder.names[name] = KnownRun(cells[name], name)
        elif tree := parse_cell(text):
            try:
                finder.visit(tree)
            except RecursionError:
                if _LIKE_AN_EXPORT.search(text):
                    finder.give_up("the cell's Python nests too deeply")
        elif _LIKE_AN_EXPORT.search(text):
            finder.give_up("the cell is not valid Python")
    earlier = _exported_earlier(cells, finder.exports, root)
    return NotebookExports([*finder.exports, *earlier], finder.unfollowed)


def _exported_earlier(
    cells: dict[str, Source], exports: list[ExportedCell], root: Path
) -> Iterator[ExportedCell]:
    """The cells whose export line was deleted once it had run, and those loaded from a file."""
    exported = {each.name for each in exports}
    taken = {_default_path(each.name, each.source, root) for each in exports}
    for name, source in cells.items():
        path = _default_path(name, source, root)
        if name in exported or path is None or path in taken:
            continue
        if source.is_loaded_cell or _was_exported(path):
            yield ExportedCell(name, source, None)


def _default_path(name: str, source: Source, root: Path) -> Path | None:
    try:
        return portable.destination(load_program(source, BUILT_IN), name, None, root)
    except LobsterError:
        return None


def _was_exported(path: Path) -> bool:
    return path.exists() and export_header.has_header(files.read_text(path))


def _code_cells(notebook: Path) -> Iterator[tuple[int, str]]:
    files.require_file(notebook)
    cells = js.field(js.parse_or_undefined(files.read_text(notebook, 2**30)), "cells")
    if not isinstance(cells, list):
        raise LobsterError(f"{files.shown(notebook)} is not a Jupyter notebook.")
    for number, cell in enumerate(cells, 1):
        tags = js.field(js.field(cell, "metadata"), "tags") or []
        if js.field(cell, "cell_type") == "code" and "raises-exception" not in js.as_items(tags):
            yield number, normalize("".join(map(js.to_text, js.as_items(js.field(cell, "source")))))
