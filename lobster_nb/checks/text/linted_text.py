"""The text being linted, read once in each of the ways that the rules need."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.language.conditions import Expression, parse_condition
from lobster_nb.language.outline import Outline, ShellText, StepOutline, shell_texts, stages_of
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.program import try_workflow
from lobster_nb.language.shell.scan import Quoting
from lobster_nb.language.shell.script import Script, read_script
from lobster_nb.language.short_forms import ShortForm, find_short_forms, without_comments
from lobster_nb.language.source import Source, SourceError
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import Node, find_damage, read_document
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.versions import STABLE


class Text(NamedTuple):
    """A string in which Lobster expands references, or a condition."""

    step: StepOutline | None  # None for the workflow's own `env`
    key: str  # the key that it stands under; a condition is `when` in either spelling
    node: Node  # for a script inside shell text, one that holds just that script
    shell: ShellText | None = None  # if it is a `run`, or a script inside one

    def finditer(self, pattern: re.Pattern[str]) -> Iterator[tuple[re.Match[str], int]]:
        """Each match in the string, with its offset in the file.

        A script that it gives to another shell is a `Text` of its own, and is passed over here.
        """
        for match in pattern.finditer(self.node.value):
            if not (self.shell and match.start() in self.shell.handed_on):
                yield match, self.node.offset_of(match.start())

    def replace(self, match: re.Match[str], new: str) -> list[Edit]:
        """The edits that put `new` in the match's place, quoted as the file needs."""
        edits = [Edit(*match.span(), new)]
        return self.shell.edit(edits) if self.shell else splice.edit_string(self.node, edits)

    @property
    def is_shell(self) -> bool:
        return self.key in ("run", "command")


class UsedStage(NamedTuple):
    """A stage, with where it stands in the workflow."""

    step: StepOutline
    node: Node  # the step's `pipeline`
    stage: Stage
    before: Stage | None  # the stage that feeds it


class LintedText:
    """A workflow or a pipeline, as every rule receives it.

    Rules work on the outline, which takes any YAML, and not on the loaded workflow. So a file that
    Lobster refuses still gets its other findings. Each view is worked out once, when first used.
    """

    def __init__(self, source: Source, lobster_version: str = STABLE) -> None:
        self.source = source
        self.lobster_version = lobster_version  # the one to judge by
        self.syntax_error: SourceError | None = None
        root = Node(source.text, None, 0, 0)
        try:
            if source.is_pipeline:
                root = _as_workflow(source.text)
            else:
                root = read_document(source.text, is_json=source.is_json)
        except SourceError as error:
            self.syntax_error = error
        self.outline = Outline(root)
        self.steps = self.outline.steps
        self.args = self.outline.args
        # Text damaged by pasting can still be YAML. If that is why it does not load, the damage
        # counts as a syntax error, since it would set off many other rules.
        if self.is_readable and self.load_errors:
            self.syntax_error = find_damage(source.text)

    @property
    def is_readable(self) -> bool:
        return self.syntax_error is None

    @cached_property
    def load_errors(self) -> list[SourceError]:
        """Every reason for which Lobster would refuse to load the workflow."""
        if self.source.is_pipeline:
            return []
        root = self.outline.root if self.is_readable else None
        loaded = try_workflow(self.source, BUILT_IN, root)
        return loaded if isinstance(loaded, list) else []

    @cached_property
    def short_forms(self) -> list[ShortForm]:
        """The spellings used here that a cell accepts and real Lobster does not."""
        # They get an outline of their own, since finding them reserves ids.
        return list(find_short_forms(Outline(self.outline.root), BUILT_IN))

    def quoting_at(self, text: Text, index: int) -> Quoting | None:
        """How the shell reads this place, or None if the text is no shell's."""
        return read_script(text.node.value).quoting_at(index) if text.is_shell else None

    def env_of(self, text: Text) -> Mapping[str, Node]:
        """The variables that `env:` gives to the text's step."""
        return {} if text.step is None else self.outline.env_of(text.step)

    @cached_property
    def workflow_and_steps(self) -> list[Node]:
        """The mappings that can hold keys such as `env` and `cwd`."""
        return [self.outline.root, *(step.node for step in self.steps)]

    @cached_property
    def shells(self) -> list[tuple[ShellText, Script]]:
        """Every text that a shell will run, in pipelines and in other shell text too, parsed."""
        texts = (each for step in self.steps for each in shell_texts(step, self.outline.pasted))
        return [(shell, read_script(shell.text)) for shell in texts]

    @cached_property
    def stages(self) -> list[UsedStage]:
        """Every stage of every pipeline that can be read, in order."""
        found = []
        for step in self.steps:
            if not step.pipeline:
                continue
            before = None
            for stage in stages_of(step):
                found.append(UsedStage(step, step.pipeline, stage, before))
                before = stage
        return found

    @cached_property
    def texts(self) -> list[Text]:
        """Every string in which Lobster expands references, and every condition."""
        found = [Text(None, "env", node) for node in self.outline.root.entries("env").values()]
        for step in self.steps:
            fields = step.node.fields
            for key in ("run", "command", "pipeline", "stdin", "for_each", "workflow"):
                if key in fields and fields[key] is step.shell:
                    whole = ShellText(step, fields[key], None, self.outline.pasted)
                    found += [Text(s.step, key, _node_of(s), s) for s in whole.with_inner()]
                elif key in fields:
                    found.append(Text(step, key, fields[key]))
            for key in ("env", "workflow_args"):
                found += [Text(step, key, node) for node in step.node.entries(key).values()]
            if step.condition and step.role != "branch":  # Lobster ignores a branch's condition
                found.append(Text(step, "when", step.condition))
            if "tool" in fields and "args" in fields:
                found += [Text(step, "args", node) for node in fields["args"].walk()]
            if "tool" in fields and "session_key" in fields:
                found.append(Text(step, "args", fields["session_key"]))  # expanded as they are
        return [text for text in found if isinstance(text.node.value, str)]

    @cached_property
    def conditions(self) -> list[tuple[Text, Expression | SourceError]]:
        """Each condition with its parse, or with the reason why it has none."""
        return [(text, _parse(text.node.value)) for text in self.texts if text.key == "when"]

    @cached_property
    def _order(self) -> dict[StepOutline, int]:
        """Each step's place in the file, which tells which of two steps runs first."""
        return {step: index for index, step in enumerate(self.steps)}

    @cached_property
    def _owners(self) -> dict[str, list[StepOutline]]:
        """The steps that have each id. There can be several, as in two loops."""
        owners: dict[str, list[StepOutline]] = {}
        for step in self.steps:
            owners.setdefault(step.id, []).append(step)
        return owners

    def resolve(self, name: str, user: StepOutline | None) -> StepOutline | None:
        """The step whose result `$name` means in the step `user`, or None if there is none.

        For a loop's variable, that is the loop. Otherwise it is the latest step of that name that
        has ended before `user` starts. A step in a loop is seen only by the rest of that loop. A
        parallel branch is the reverse: the other branches, which run beside it, cannot see it.
        """
        if user and user.parent and name in user.parent.loop_variables:
            return user.parent
        for owner in reversed(self._owners.get(name, [])):
            if user is None:  # the workflow's `env` is expanded anew for each step
                return owner
            shares_holder = owner.parent is not None and owner.parent is user.parent
            if owner.role == "body" and not shares_holder:
                continue
            if owner.role == "branch" and shares_holder:
                continue
            if owner is not user.parent and self._order[owner] < self._order[user.as_written]:
                return owner
        return None

    def steps_after(self, step: StepOutline) -> list[StepOutline]:
        """The later steps of the workflow itself, without those inside loops and branches."""
        later = self.steps[self._order[step.as_written] + 1 :]
        return [each for each in later if each.role == "step"]


def _node_of(shell: ShellText) -> Node:
    """The shell text as a string of the document. An inner script is like a block in its place."""
    if shell.outer is None:
        return shell.node
    offsets = [shell.offset_of(index) for index in range(len(shell.text) + 1)]
    return Node(shell.node.text, shell.text, offsets[0], offsets[-1], style="|", _offsets=offsets)


def _parse(condition: str) -> Expression | SourceError:
    try:
        return parse_condition(condition)
    except SourceError as error:
        return error


def _as_workflow(pipeline: str) -> Node:
    """An inline pipeline as a workflow of one step, so that the same rules apply."""
    text = without_comments(pipeline)
    # Every node spans the whole text, so an offset in the step is an offset in the source.
    field = Node(text, text, 0, len(text))
    step = Node(
        text, {"pipeline": text}, 0, len(text), keys={"pipeline": field}, fields={"pipeline": field}
    )
    steps = Node(text, [step.value], 0, len(text), items=[step])
    return Node(
        text, {"steps": steps.value}, 0, len(text), keys={"steps": field}, fields={"steps": steps}
    )
