"""A forgiving view of a workflow's steps and their shell text, with their places in the document.

The models in `workflow.py`, and the step tree that is built from them, exist only for a document
that loads. The linter and the short forms must also work on one that does not, and edit its text.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple

from lobster_nb.language import js, vocabulary
from lobster_nb.language.pipeline import Stage, Word, parse_pipeline, quote
from lobster_nb.language.shell.excerpt import NOTHING
from lobster_nb.language.shell.interpreters import code_place, language_of
from lobster_nb.language.shell.programs import MAX_INNER_TEXTS, InlineCode, inline_code
from lobster_nb.language.shell.scan import PIPES
from lobster_nb.language.shell.script import read_script
from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import Node
from lobster_nb.language.yaml.splice import Edit


def is_approval(value: js.Value) -> bool:
    """Whether this value of `approval:` makes a gate. False, a number or blank text does not."""
    return (
        value is True
        or isinstance(value, dict)
        or (isinstance(value, str) and js.trim(value) != "")
    )


class InnerShell(NamedTuple):
    """How a step differs for a shell that its text starts, as with `bash -c`."""

    step: StepOutline  # as it is written
    env: dict[str, Node]  # what the text round it sets, and the shell's name as LOBSTER_SHELL
    has_own_input: bool  # so the step's `stdin` does not reach it


@dataclass(frozen=True, eq=False)
class StepOutline:
    """A step, a parallel branch or a loop's step, as written. Any key may be missing or wrong."""

    node: Node
    role: Literal["step", "branch", "body"] = "step"
    parent: StepOutline | None = None
    seen_by: InnerShell | None = None

    @property
    def as_written(self) -> StepOutline:
        return self.seen_by.step if self.seen_by else self

    @property
    def id(self) -> str:
        return js.to_text(self.get("id"))

    @property
    def path(self) -> tuple[str, ...]:
        return (self.parent.id, self.id) if self.parent else (self.id,)

    def get(self, key: str) -> js.Value:
        if key == "stdin" and self.seen_by and self.seen_by.has_own_input:
            return None
        return self.node.value.get(key)

    @property
    def shell(self) -> Node | None:
        return self.node.string("run") or self.node.string("command")

    @property
    def pipeline(self) -> Node | None:
        return self.node.string("pipeline")

    @property
    def condition(self) -> Node | None:
        """The node of `when`, or else of `condition`, which is its other name."""
        if self.get("when") is not None:
            return self.node.fields["when"]
        return self.node.fields.get("condition")

    @property
    def is_gate(self) -> bool:
        return is_approval(self.get("approval"))

    @property
    def does_work(self) -> bool:
        """Whether it does more than ask a person."""
        return any(key in self.node.fields for key in vocabulary.WORKING)

    @property
    def loop_variables(self) -> tuple[str, ...]:
        """The names under which a loop's steps find the item and its index."""
        if "for_each" not in self.node.fields:
            return ()
        return tuple(js.to_text(self.get(f"{name}_var") or name) for name in ("item", "index"))

    def children(self) -> Iterator[StepOutline]:
        """Its parallel branches and its loop's steps. Lobster nests no deeper."""
        for node in _mappings(self.node.entries("parallel").get("branches")):
            yield StepOutline(node, "branch", self)
        if "for_each" in self.node.fields:
            for node in _mappings(self.node.fields.get("steps")):
                yield StepOutline(node, "body", self)


def _mappings(sequence: Node | None) -> list[Node]:
    """The list's entries that can be steps. The loader reports the others."""
    if sequence is None:
        return []
    return [item for item in sequence.items if isinstance(item.value, dict)]


@dataclass(frozen=True, eq=False)
class Outline:
    """A whole document's steps and args, whether or not it would load."""

    root: Node

    @cached_property
    def steps(self) -> list[StepOutline]:
        """Every step in file order, with branches and loop bodies after their holder."""
        steps = []
        for node in _mappings(self.root.fields.get("steps")):
            holder = StepOutline(node)
            steps.append(holder)
            steps.extend(holder.children())
        return steps

    @cached_property
    def by_id(self) -> dict[str, StepOutline]:
        """The steps by id. Of two with the same id, the first wins."""
        return {step.id: step for step in reversed(self.steps)}

    @cached_property
    def names(self) -> set[str]:
        """Everything that may stand between `$` and a dot."""
        return {name for step in self.steps for name in (step.id, *step.loop_variables)}

    @property
    def args(self) -> dict[str, Node]:
        return self.root.entries("args")

    def env_of(self, step: StepOutline) -> dict[str, Node]:
        """The `env:` entries that reach the step, the nearest hiding the others."""
        around = self.env_of(step.parent) if step.parent else self.root.entries("env")
        return around | step.node.entries("env") | (step.seen_by.env if step.seen_by else {})

    @cached_property
    def pasted(self) -> re.Pattern[str]:
        """What Lobster replaces in a step's text, before any shell reads it."""
        args, names = ("|".join(map(re.escape, sorted(each))) for each in (self.args, self.names))
        return re.compile(rf"\$\{{(?:{args})\}}|\$(?:{names})(?:\.\w+)+", re.ASCII)

    def fresh_id(self, wanted: str) -> str:
        """An id that no step has, kept from later callers too."""
        name, number = wanted, 1
        while name in self.names:
            number += 1
            name = f"{wanted}{number}"
        self.names.add(name)
        return name


@dataclass(frozen=True, eq=False)
class ShellText:
    """A step's `run`, an `exec` stage, or a script that one of these gives to another shell."""

    step: StepOutline
    node: Node  # the YAML string that holds it
    word: Word | None = None  # its place in a pipeline or in `outer`, unless it is a whole `run`
    kept: re.Pattern[str] = NOTHING  # what Lobster pastes into it
    outer: ShellText | None = None
    code: InlineCode | None = None  # how `outer` holds it

    @property
    def program(self) -> str:
        """The name of the shell that reads it, or "" for the step's own."""
        return str(self.step.seen_by.env["LOBSTER_SHELL"].value) if self.step.seen_by else ""

    @property
    def is_in_a_pipeline(self) -> bool:
        return self.node is self.step.pipeline

    @property
    def has_own_input(self) -> bool:
        """Whether the text round it gives it a pipe, a file or a here-document to read."""
        return self.step.seen_by is not None and self.step.seen_by.has_own_input

    @cached_property
    def inner(self) -> list[ShellText]:
        """The scripts that it gives to other shells."""
        if len(list(self.outwards())) > MAX_INNER_TEXTS:
            return []
        return [self._inner_text(code) for code in _inner_scripts(self.text, self.kept)]

    def _inner_text(self, code: InlineCode) -> ShellText:
        first, last = code.excerpt.places[0], code.excerpt.places[-1]
        around = f"{self.text[: first.start]} {self.text[last.end :]}"
        names = [*read_script(self.text).assignments, *re.findall(r"\b(\w+)=", around)]
        is_fed = any(s.redirects_input or s.before in PIPES for s in code.command.outwards())
        step = _seen_by_shell(self.step, code.program, names, is_fed or self.has_own_input)
        word = Word(code.excerpt.text, first.start, last.end)
        return ShellText(step, self.node, word, self.kept, self, code)

    def outwards(self) -> Iterator[ShellText]:
        yield self
        if self.outer:
            yield from self.outer.outwards()

    def with_inner(self) -> Iterator[ShellText]:
        yield self
        for each in self.inner:
            yield from each.with_inner()

    @cached_property
    def handed_on(self) -> frozenset[int]:
        """The indexes of the characters that an inner shell reads, and this one only passes on."""
        places = (place for each in self.inner if each.code for place in each.code.excerpt.places)
        return frozenset(place.end - 1 for place in places if not place.is_expanded)

    @property
    def text(self) -> str:
        return self.word.value if self.word else str(self.node.value)

    def offset_of(self, index: int) -> int:
        """Where a character of the shell text stands in the document."""
        if self.outer and self.code:
            return self.outer.offset_of(self.code.excerpt.offset_of(index))
        if self.word:
            inside = self.node.value.find(self.text, self.word.start, self.word.end)
            if inside >= 0:
                index += inside
            else:  # escapes have changed the text, so point at the word as a whole
                index = self.word.start
        return self.node.offset_of(index)

    def spelt(self, index: int, new: str) -> str:
        """What to write at this place, so that `new` gets past the shells round this one."""
        if not (self.outer and self.code):
            return new
        excerpt = self.code.excerpt
        return self.outer.spelt(excerpt.offset_of(index), excerpt.spelt(index, new))

    def edit(self, edits: Sequence[Edit]) -> list[Edit]:
        """Turn edits of the shell text into edits of the document, or none if that is not safe."""
        if self.outer and self.code:
            wanted = splice.apply(self.text, edits)
            edits = [self.code.excerpt.outer_edit(edit) for edit in edits]
            read_back = _inner_scripts(splice.apply(self.outer.text, edits), self.kept)
            # Most repairs read a variable, and `env -i` takes those away.
            loses_variables = {"-", "-i", "--ignore-environment"} & set(self.code.wrappers)
            if loses_variables or all(each.excerpt.text != wanted for each in read_back):
                return []
            return self.outer.edit(edits)
        if self.word:
            spelt = quote(splice.apply(self.text, edits))
            if self.node.value.startswith("--shell=", self.word.start):
                spelt = f"--shell={spelt}"
            edits = [Edit(self.word.start, self.word.end, spelt)]
        return splice.edit_string(self.node, edits)


@lru_cache(maxsize=256)
def _inner_scripts(text: str, kept: re.Pattern[str]) -> list[InlineCode]:
    if not re.search(r"sh\b", text):  # most text need not be scanned
        return []
    script = read_script(text)
    if script.unclosed_quotes:
        return []
    found = (inline_code(script, command, kept) for command in script.commands)
    return [code for code in found if code and language_of(code.program) == "shell"]


def _seen_by_shell(
    step: StepOutline, program: str, variables: Sequence[str] = (), has_own_input: bool = False
) -> StepOutline:
    values = dict.fromkeys(variables, "") | {"LOBSTER_SHELL": posixpath.basename(program)}
    env = {name: Node(value, value, 0, len(value)) for name, value in values.items()}
    inherited = step.seen_by.env if step.seen_by else {}
    return replace(step, seen_by=InnerShell(step.as_written, inherited | env, has_own_input))


def stages_of(step: StepOutline) -> list[Stage]:
    """The stages of the step's pipeline. One that does not parse has none."""
    if step.pipeline is None:
        return []
    try:
        return parse_pipeline(step.pipeline.value)
    except SourceError:
        return []


def code_word(stage: Stage) -> Word | None:
    """For a stage such as `exec bash -c '…'` or `exec jq .id`, the word that holds the code."""
    argv = [word.value for word in stage.positional]
    if stage.name != "exec" or not argv or stage.flags.keys() - {"json", "stdin"}:
        return None
    place = code_place(argv)
    return stage.positional[place] if isinstance(place, int) else None


def script_word(stage: Stage) -> Word | None:
    """The word of a stage that a shell reads: the step's own, or one that the stage starts."""
    word = code_word(stage)
    return word if word and language_of(stage.positional[0].value) == "shell" else stage.shell_word


def shell_texts(step: StepOutline, kept: re.Pattern[str] = NOTHING) -> Iterator[ShellText]:
    """Each text that a shell reads, followed by those inside it. `kept` is `Outline.pasted`."""
    if step.shell:
        yield from ShellText(step, step.shell, None, kept).with_inner()
    for stage in stages_of(step):
        if step.pipeline and (word := script_word(stage)):
            seen = step if stage.shell_word else _seen_by_shell(step, stage.positional[0].value)
            yield from ShellText(seen, step.pipeline, word, kept).with_inner()
