"""Stages that fail, or that ignore what they are given.

Lobster's stages read the flags and words that they know and drop the rest without an error, so
`head 2` runs and keeps ten items. These rules compare each use with the stage's declaration.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText, UsedStage
from lobster_nb.checks.text.stage_repairs import with_its_input
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.engine.stages.items import PREDICATE
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage, Word, parse_pipeline, quote
from lobster_nb.language.program import GATE_STAGES
from lobster_nb.language.references import whole_reference
from lobster_nb.language.source import SourceError
from lobster_nb.language.templates import FILTERS, placeholders, split_filters
from lobster_nb.language.vocabulary import ASK_AN_AGENT, tool_as_program
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit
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
# Stages that start a stream of their own.
_TAKE_NO_ITEMS = (
    "state.get",
    "gog.gmail.search",
    "workflows.run",
    "workflows.list",
    "commands.list",
)
# Stages that are of no use on a single item of text.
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
# Words that only a shell would act on.
_SHELL_SIGNS = ("&&", ";", ">", ">>", "<", "2>&1", "2>/dev/null", ">/dev/null")


def _known(linted: LintedText) -> Iterator[UsedStage]:
    """The uses of Lobster's own stages, whose flags and words we know."""
    return (used for used in linted.stages if used.stage.name in BUILT_IN)


@rule("bad-stage", "error")
def bad_stage(linted: LintedText) -> Iterator[Finding]:
    """A pipeline cannot be read, or a stage lacks what it needs."""
    for step in linted.steps:
        if not (step.pipeline and js.trim(step.pipeline.value)):
            continue
        try:
            parse_pipeline(step.pipeline.value)
        except SourceError as error:
            yield finding_at(
                step.pipeline.offset_of(error.offset), f"The pipeline fails. {error.message}"
            )
    for _, node, stage, _ in _known(linted):
        for index, complaint in _complaints(stage):
            yield finding_at(node.offset_of(index), f"`{stage.name}` fails: {complaint}")


def _complaints(stage: Stage) -> Iterator[tuple[int, str]]:
    """Each reason why the stage would fail, with its index in the pipeline's text.

    A value that holds a `$` is not judged, since Lobster may replace a part of it first.
    """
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
    if stage.name == "template":
        for word in stage.words:
            for name in _unknown_filters(word.value):
                yield word.start, f"there is no filter `{name}`.{did_you_mean(name, FILTERS)}"


def _unknown_filters(template: str) -> list[str]:
    used = set()
    for placeholder in placeholders(template):
        _, filters = split_filters(placeholder.expression)
        for name, *_ in filters:
            used.add(name)
    return sorted(used - FILTERS.keys())


@rule("quoted-value", "error")
def quoted_value(linted: LintedText) -> Iterator[Finding]:
    """`where` compares with a value in quotes, which count as a part of it."""
    for _, node, stage, _ in linted.stages:
        for word in stage.positional[:1] if stage.name == "where" else ():
            if match := re.fullmatch(r"""([^=!<>]+[=!<>]=? *)(["'])(.*)\2""", word.value):
                meant = quote(match[1] + match[3])
                message = f"The quotes are a part of the value, so no item equals it. Write `where {meant}`."
                edits = splice.edit_string(node, [Edit(word.start, word.end, meant)])
                yield finding_at(node.offset_of(word.start), message, edits)


def meant_stage(stage: Stage) -> str | None:
    """The built-in stage that this one resembles, in its name and in what it is given."""
    if stage.name in BUILT_IN or tool_as_program(stage.name):
        return None
    name = closest(stage.name, BUILT_IN)
    if name is None:
        return None
    spec = BUILT_IN[name]
    takes_the_words = spec.max_words is None or len(stage.positional) <= spec.max_words
    takes_the_flags = all(spec.flag_named(flag) for flag in stage.flags)
    return name if takes_the_words and takes_the_flags else None


@rule("misspelt-stage", "warning")
def misspelt_stage(linted: LintedText) -> Iterator[Finding]:
    """A name that is close to a stage's is taken for a program."""
    for _, node, stage, _ in linted.stages:
        if meant := meant_stage(stage):
            message = (
                f"`{stage.name}` is not a stage. Did you mean `{meant}`? For a program, use `exec`."
            )
            yield finding_at(node.offset_of(stage.start), message)


@rule("ignored-flag", "error")
def ignored_flag(linted: LintedText) -> Iterator[Finding]:
    """A stage passes over a flag that it does not know."""
    for _, node, stage, _ in _known(linted):
        for name, (word, value) in stage.flags.items():
            flag = BUILT_IN[stage.name].flag_named(name)
            offset = node.offset_of(word.start)
            # `exec` takes every flag for itself, even one written after the program's name.
            follows_program = stage.name == "exec" and any(
                other.start < word.start for other in stage.positional
            )
            if flag is None and follows_program:
                message = f"`exec` keeps `--{name}` from the program. Use `exec --shell '…'`."
                yield finding_at(offset, message)
            elif flag is None:
                yield finding_at(
                    offset, f"`{stage.name}` ignores `--{name}`. {_flag_advice(stage, name)}"
                )
            elif follows_program and name == "json" and not stage.shell_word:
                message = "`exec` takes this `--json` for itself. For the program, use `exec --shell '…'`."
                yield finding_at(offset, message, severity="warning")
            elif stage.name in INVOKE_STAGES and flag.name == "dry-run":
                message = "The gateway ignores `--dry-run` and runs the tool. Remove the step."
                yield finding_at(offset, message)
            elif flag.kind == "boolean" and value and value.value != "true":
                if "llm" in stage.name:  # these stages do read a switch's value
                    continue
                message = (
                    f"`--{name}` is on whatever follows, and `{value.value}` is lost. Remove it."
                )
                yield finding_at(offset, message)


def _flag_advice(stage: Stage, unknown: str) -> str:
    """The flag that was probably meant, or else all that the stage takes."""
    names = [flag.name for flag in BUILT_IN[stage.name].flags]
    if not names:
        return "It takes no flags."
    if len(names) == 1:
        return f"Did you mean `--{names[0]}`?"
    meant = closest(unknown, names)
    if meant:
        return f"Did you mean `--{meant}`?"
    listed = ", ".join(f"--{name}" for name in names)
    return f"It takes {listed}."


@rule("ignored-word", "error")
def ignored_word(linted: LintedText) -> Iterator[Finding]:
    """A stage passes over a word that has no flag before it."""
    for _, node, stage, _ in _known(linted):
        extra = _unread_words(stage)
        if not extra:
            continue
        offset = node.offset_of(extra[0].start)
        values = " ".join(word.value for word in extra)
        meant = _as_main_flag(stage, extra, node.value)
        if meant:
            edits = splice.edit_string(node, [Edit(extra[0].start, extra[-1].end, meant)])
            yield finding_at(offset, f"`{stage.name}` ignores `{values}`. Write `{meant}`.", edits)
        elif all(word.value == "\\" for word in extra):
            yield finding_at(
                offset, "A pipeline needs no `\\` to go on. Remove it.", severity="hint"
            )
        elif stage.name == "exec" and not stage.shell_word:
            yield finding_at(
                offset, f"With no shell, `{values}` is a plain argument. Use `exec --shell '…'`."
            )
        else:
            yield finding_at(
                offset, f"`{stage.name}` ignores `{values}`. Quote words that belong together."
            )


def _as_main_flag(stage: Stage, extra: list[Word], pipeline: str) -> str | None:
    """The unread words as the flag that they were meant for, if that is certain."""
    flag = _MAIN_FLAGS.get(stage.name)
    if flag is None or flag in stage.flags:
        return None
    values = " ".join(word.value for word in extra)
    if stage.name == "head":  # written as for the program: `head 3`, `head -3` or `head -n 3`
        count = re.fullmatch(r"(?:-n ?|-)?(\d+)", values)
        if count:
            return f"--{flag} {count[1]}"
    elif len(extra) == 1 and not values.startswith("-"):
        return f"--{flag} {pipeline[extra[0].start : extra[0].end]}"
    return None


def _unread_words(stage: Stage) -> list[Word]:
    """The words without a flag that do not have the effect that their author expects."""
    words = stage.positional
    if stage.name == "exec":
        return _unread_by_exec(stage)
    if stage.name == "map":
        return [word for word in words if "=" not in word.value or stage.option("unwrap")]
    if stage.name == "where" and words and not PREDICATE.fullmatch(words[0].value):
        return []  # `bad-stage` reports it
    limit = BUILT_IN[stage.name].max_words
    if limit is not None:
        return words[limit:]
    # A stage that joins its words into a text drops them when a flag gives that text.
    if stage.option("text", "file", "prompt", "message"):
        return words
    return []


def _unread_by_exec(stage: Stage) -> list[Word]:
    """With a shell, the words beside its text. Without one, the first that needs a shell."""
    words = stage.positional
    if stage.shell_word:
        return [word for word in words if word is not stage.shell_word]
    if words and words[0].value == "find":  # its `-exec` ends with a `;` of its own
        return []
    for word in words:
        is_unquoted = word.end - word.start == len(word.value)
        if is_unquoted and word.value in _SHELL_SIGNS:
            return [word]
    return []


@rule("dropped-input", "error")
def dropped_input(linted: LintedText) -> Iterator[Finding]:
    """A stage is given items that it never reads."""
    for used in _known(linted):
        step, node, stage, before = used
        if stage.name in INVOKE_STAGES and not stage.option("each"):
            advice = "Add `--each --item-key input`."
            if stage.option("tool") != "llm-task":
                advice = (
                    "Add `--each --item-key KEY`, where KEY is the arg that should get each item."
                )
        elif stage.name == "exec" and not stage.option("stdin"):
            advice = "Add `--stdin json` or `--stdin raw`."
        elif stage.name in _TAKE_NO_ITEMS:
            advice = "Remove what feeds it."
        else:
            continue
        offset = node.offset_of(stage.start)
        message = f"`{stage.name}` drops its input. {advice}"
        is_fed = before.name not in GATE_STAGES if before else step.get("stdin") is not None
        if is_fed:
            edits = with_its_input(linted, used) if stage.name == "exec" else []
            # After another stage, the author may only want things to happen in order.
            yield finding_at(offset, message, edits, severity="warning" if before else "error")


@rule("text-as-items", "warning")
def text_as_items(linted: LintedText) -> Iterator[Finding]:
    """A stage that works on a list is given `stdout`, which is a single item of text."""
    for step, _, stage, before in linted.stages:
        if step.is_gate and js.trim(js.to_text(step.get("pipeline"))) == "head":
            continue  # the way to show a gate's text to OpenClaw's approver
        reference = whole_reference(step.get("stdin"))
        is_output = reference and reference[2] == "stdout" and reference[1] in linted.outline.by_id
        if reference and is_output and not before and stage.name in _NEED_OBJECTS:
            message = (
                f"`{stage.name}` gets the whole output as one item. Write `${reference[1]}.json`."
            )
            yield finding_at(step.node.fields["stdin"].start, message)


@rule("spawned-session", "hint")
def spawned_session(linted: LintedText) -> Iterator[Finding]:
    """A step calls `sessions_spawn`, where Lobster has a stage that waits for an agent's answer."""
    message = f"`sessions_spawn` does not wait for the agent's answer. {ASK_AN_AGENT}"
    for step in linted.steps:
        if step.get("tool") == "sessions_spawn":
            yield finding_at(step.node.fields["tool"].start, message)
    for _, node, stage, _ in linted.stages:
        if stage.name in INVOKE_STAGES and stage.option("tool") == "sessions_spawn":
            yield finding_at(node.offset_of(stage.start), message)


# The tutorial's spellings, which a cell accepts and real Lobster does not.
#
# These rules are off for a cell, since export rewrites the forms. In a file they are errors.


def _uses(linted: LintedText, name: str) -> Iterator[Finding]:
    """The places that use this short form. The language finds them, with message and repair."""
    for form in linted.short_forms:
        if form.name == name:
            yield finding_at(form.offset, form.message, form.edits)


@rule("program-as-stage", "error", short_form=True)
def program_as_stage(linted: LintedText) -> Iterator[Finding]:
    """A pipeline names a program where Lobster wants one of its own stages."""
    typos = [used.node for used in linted.stages if meant_stage(used.stage)]
    tools = {}  # the name of each gateway tool that stands as a stage, by its offset
    for _, node, stage, _ in linted.stages:
        if tool_as_program(stage.name):
            tools[node.offset_of(stage.start)] = stage.name
            typos.append(node)
    for fault in _uses(linted, "program-as-stage"):
        if fault.offset in tools:  # `tool-as-program` says what to write
            name = tools[fault.offset]
            yield finding_at(fault.offset, f"`{name}` is not a Lobster stage, so the step fails.")
            continue
        # Rewriting would turn a mistyped stage into a missing program.
        if any(node.start <= fault.offset < node.end for node in typos):
            yield replace(fault, edits=())
        else:
            yield fault


@rule("bare-arg", "error", short_form=True)
def bare_arg(linted: LintedText) -> Iterator[Finding]:
    """Shell text reads an arg as `$name`, a variable that Lobster does not set."""
    return _uses(linted, "bare-arg")


@rule("prompt-beside-approval", "error", short_form=True)
def prompt_beside_approval(linted: LintedText) -> Iterator[Finding]:
    """A gate's prompt stands beside `approval`, where Lobster does not look."""
    return _uses(linted, "prompt-beside-approval")


@rule("tool-step", "error", short_form=True)
def tool_step(linted: LintedText) -> Iterator[Finding]:
    """A step uses `tool:`, which Lobster does not have."""
    return _uses(linted, "tool-step")
