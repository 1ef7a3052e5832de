"""Stages that fail, or that ignore what they are given."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.engine.stages.items import PREDICATE
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage, Word, parse_pipeline
from lobster_nb.language.program import GATE_STAGES
from lobster_nb.language.references import whole_reference
from lobster_nb.language.source import SourceError
from lobster_nb.language.templates import FILTERS, placeholders, split_filters
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.linter.linted_text import LintedText, UsedStage
from lobster_nb.linter.registry import Fault, rule
from lobster_nb.phrases import closest, did_you_mean

# The flag that a lone word was meant for.
_MAIN_FLAGS = {
    "head": "n",
    "sort": "key",
    "dedupe": "key",
    "groupBy": "key",
    "approve": "prompt",
    "ask": "prompt",
}
_JSON_FLAGS = ("args-json", "schema", "output-schema", "artifacts-json", "metadata-json")
_TAKE_NO_ITEMS = (
    "state.get",
    "gog.gmail.search",
    "workflows.run",
    "workflows.list",
    "commands.list",
)
_NEED_OBJECTS = (
    "where",
    "pick",
    "sort",
    "groupBy",
    "dedupe",
    "head",
    "email.triage",
    "gog.gmail.send",
)
_SHELL_SIGNS = ("&&", ";", ">", ">>", "<", "2>&1", "2>/dev/null", ">/dev/null")


def _known(linted: LintedText) -> Iterator[UsedStage]:
    return (used for used in linted.stages if used.stage.name in BUILT_IN)


@rule("bad-stage", "error")
def bad_stage(linted: LintedText) -> Iterator[Fault]:
    """A pipeline cannot be read, or a stage lacks what it needs."""
    for step in linted.steps:
        try:
            if step.pipeline and js.trim(step.pipeline.value):
                parse_pipeline(step.pipeline.value)
        except SourceError as error:
            assert step.pipeline
            yield Fault(
                step.pipeline.offset_of(error.offset), f"The pipeline fails. {error.message}"
            )
    for _, node, stage, _ in _known(linted):
        for index, complaint in _complaints(stage):
            yield Fault(node.offset_of(index), f"`{stage.name}` fails: {complaint}")


def _complaints(stage: Stage) -> Iterator[tuple[int, str]]:
    for flag in BUILT_IN[stage.name].flags:
        if flag.required and not stage.option(flag.name):
            yield stage.start, f"it needs `--{flag.name}`."
    for name in _JSON_FLAGS:
        text = stage.option(name)
        if (
            isinstance(text, str)
            and "$" not in text
            and js.parse_or_undefined(text) is js.UNDEFINED
        ):
            yield stage.flags[name].word.start, f"`--{name}` is not JSON. Put it in single quotes."
    first = stage.positional[0].value if stage.positional else ""
    if stage.name == "where" and "$" not in first and not PREDICATE.fullmatch(first):
        yield stage.start, "it needs one word such as `size>=10`. Put a test with spaces in quotes."
    if stage.name in ("pick", "state.get", "state.set") and not first:
        yield stage.start, f"it needs a word after it. {BUILT_IN[stage.name].words}."
    for word in stage.words if stage.name == "template" else ():
        used = (
            each[0]
            for part in placeholders(word.value)
            for each in split_filters(part.expression)[1]
        )
        for name in sorted(set(used) - FILTERS.keys()):
            yield word.start, f"there is no filter `{name}`.{did_you_mean(name, FILTERS)}"


def meant_stage(stage: Stage) -> str | None:
    """The built-in stage that this one resembles, in its name and in what it is given."""
    name = None if stage.name in BUILT_IN else closest(stage.name, BUILT_IN)
    if name is None:
        return None
    spec = BUILT_IN[name]
    takes_the_words = spec.max_words is None or len(stage.positional) <= spec.max_words
    return name if takes_the_words and all(map(spec.flag_named, stage.flags)) else None


@rule("misspelt-stage", "warning")
def misspelt_stage(linted: LintedText) -> Iterator[Fault]:
    """A name that is close to a stage's is taken for a program."""
    for _, node, stage, _ in linted.stages:
        if meant := meant_stage(stage):
            message = (
                f"`{stage.name}` is no stage. Did you mean `{meant}`? For a program, use `exec`."
            )
            yield Fault(node.offset_of(stage.start), message)


@rule("ignored-flag", "error")
def ignored_flag(linted: LintedText) -> Iterator[Fault]:
    """A stage passes over a flag that it does not know."""
    for _, node, stage, _ in _known(linted):
        spec = BUILT_IN[stage.name]
        for name, (word, value) in stage.flags.items():
            flag, offset = spec.flag_named(name), node.offset_of(word.start)
            follows_program = stage.name == "exec" and any(
                w.start < word.start for w in stage.positional
            )
            if flag is None and follows_program:
                yield Fault(
                    offset, f"`exec` keeps `--{name}` from the program. Use `exec --shell '…'`."
                )
            elif flag is None:
                names = [each.name for each in spec.flags]
                meant = closest(name, names) or (names[0] if len(names) == 1 else None)
                takes = f"It takes {', '.join(f'--{each}' for each in names) or 'no flags'}."
                advice = f"Did you mean `--{meant}`?" if meant else takes
                yield Fault(offset, f"`{stage.name}` ignores `--{name}`. {advice}")
            elif follows_program and name == "json" and not stage.shell_word:
                message = "`exec` takes this `--json` for itself. For the program, use `exec --shell '…'`."
                yield Fault(offset, message, severity="warning")
            elif stage.name in INVOKE_STAGES and flag.name == "dry-run":
                yield Fault(
                    offset, "The gateway ignores `--dry-run` and runs the tool. Remove the step."
                )
            elif (
                flag.kind == "boolean"
                and value
                and value.value != "true"
                and "llm" not in stage.name
            ):
                yield Fault(
                    offset,
                    f"`--{name}` is on whatever follows, and `{value.value}` is lost. Remove it.",
                )


@rule("ignored-word", "error")
def ignored_word(linted: LintedText) -> Iterator[Fault]:
    """A stage passes over a word that has no flag before it."""
    for _, node, stage, _ in _known(linted):
        if not (extra := _unread_words(stage)):
            continue
        offset, flag = node.offset_of(extra[0].start), _MAIN_FLAGS.get(stage.name)
        values = " ".join(word.value for word in extra)
        count = re.fullmatch(r"(?:-n ?|-)?(\d+)", values) if stage.name == "head" else None
        is_value = len(extra) == 1 and stage.name != "head" and not values.startswith("-")
        if flag and flag not in stage.flags and (count or is_value):
            meant = f"--{flag} {count[1] if count else node.value[extra[0].start : extra[0].end]}"
            edits = splice.edit_string(node, [Edit(extra[0].start, extra[-1].end, meant)])
            yield Fault(offset, f"`{stage.name}` ignores `{values}`. Write `{meant}`.", edits)
        elif all(word.value == "\\" for word in extra):
            yield Fault(offset, "A pipeline needs no `\\` to go on. Remove it.", severity="hint")
        elif stage.name == "exec" and not stage.shell_word:
            yield Fault(
                offset, f"With no shell, `{values}` is a plain argument. Use `exec --shell '…'`."
            )
        else:
            yield Fault(
                offset, f"`{stage.name}` ignores `{values}`. Quote words that belong together."
            )


def _unread_words(stage: Stage) -> list[Word]:
    words, limit = stage.positional, BUILT_IN[stage.name].max_words
    if stage.name == "exec" and not stage.shell_word:
        if words and words[0].value == "find":
            return []
        unquoted = (word for word in words if word.end - word.start == len(word.value))
        return [word for word in unquoted if word.value in _SHELL_SIGNS][:1]
    if stage.name == "exec":
        return [word for word in words if word is not stage.shell_word]
    if stage.name == "map":
        return [word for word in words if "=" not in word.value or stage.option("unwrap")]
    if stage.name == "where" and words and not PREDICATE.fullmatch(words[0].value):
        return []
    given_by_flag = limit is None and stage.option("text", "file", "prompt", "message")
    return words if given_by_flag else words[limit:] if limit is not None else []


@rule("dropped-input", "error")
def dropped_input(linted: LintedText) -> Iterator[Fault]:
    """A stage is given items that it never reads."""
    for step, node, stage, before in _known(linted):
        is_fed = before.name not in GATE_STAGES if before else step.get("stdin") is not None
        if stage.name in INVOKE_STAGES and not stage.option("each"):
            advice = "Add `--each --item-key input`."
        elif stage.name == "exec" and not stage.option("stdin"):
            advice = "Add `--stdin json` or `--stdin raw`."
        else:
            advice = "Remove what feeds it." * (stage.name in _TAKE_NO_ITEMS)
        if is_fed and advice:
            # After another stage, the author may only want things to happen in order.
            message = f"`{stage.name}` drops its input. {advice}"
            yield Fault(
                node.offset_of(stage.start), message, severity="warning" if before else None
            )


@rule("text-as-items", "warning")
def text_as_items(linted: LintedText) -> Iterator[Fault]:
    """A stage that works on a list is given `stdout`, which is a single item of text."""
    for step, _, stage, before in linted.stages:
        reference = whole_reference(step.get("stdin"))
        is_output = reference and reference[2] == "stdout" and reference[1] in linted.outline.by_id
        if reference and is_output and not before and stage.name in _NEED_OBJECTS:
            message = (
                f"`{stage.name}` gets the whole output as one item. Write `${reference[1]}.json`."
            )
            yield Fault(step.node.fields["stdin"].start, message)
