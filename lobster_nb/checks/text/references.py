"""`$step.field` that points at nothing, or stands where it is not expanded.

A wrong reference fails the run only in a condition, or as the whole of `stdin` or `for_each`.
Anywhere else, one to an unknown step stays as typed, and one to a missing field becomes empty.
In `REFERENCE`, the first group is the step's name and the second is the path after it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText, Text
from lobster_nb.checks.text.pasting import how_to_write
from lobster_nb.language.outline import StepOutline
from lobster_nb.language.references import ARG, FIELDS, REFERENCE, whole_reference
from lobster_nb.language.yaml.document import Node
from lobster_nb.phrases import did_you_mean

# Three near misses: `$a.json[0]`, `${a.json}`, and `a.json` or `$a` with its other half left out.
_INDEXED = re.compile(rf"""{REFERENCE.pattern}\[(?:(-?\d+)|["'](\w+)["'])\]""", re.ASCII)
_BRACED = re.compile(r"\$\{([\w-]+)\.([\w.\[\]-]+)\}", re.ASCII)
_NO_DOLLAR = re.compile(r"([\w-]+)\.(?:stdout|json)[\w.]*|\$([\w-]+)", re.ASCII)
# The names that other tools give to the parts of a result, and what to do in Lobster.
_OTHER_TOOLS_FIELDS = {
    "output outputs result out text value data content body": "Use `stdout` or `json`.",
    "exitcode exit_code code status success ok failed rc": (
        "To test for failure, give that step `on_error: continue` and read `error`."
    ),
    "stderr": "A step that fails with `on_error: continue` has it in `errorMessage`.",
}
_ADVICE_FOR_A_PROMPT = (
    'Show data with `stdin:`. For a computed prompt, have the step print `{"prompt": …}`.'
)


def _must_resolve(text: Text) -> bool:
    """Whether an unknown step fails the run here. Elsewhere Lobster leaves the text as it is."""
    return text.key == "when" or (
        text.key in ("stdin", "for_each") and bool(whole_reference(text.node.value))
    )


def _belongs_to_another_program(linted: LintedText, text: Text, name: str) -> bool:
    """Whether `$name` may be a variable of the shell, jq or the like, as in `"$file.json"`."""
    env = linted.env_of(text)
    word = re.escape(name)
    # A name is bound by `name=`, or by a word such as `for`, `read`, `as` or jq's `--arg`.
    binds = rf"\b{word}=|\b(?:for|read|as|arg|argjson|\w+file)\b[^;\n|]*?[ $]{word}\b(?!\.)"
    is_bound = re.search(binds, text.node.value)
    return bool(is_bound) or name in env or name in linted.args or name.isupper() or name.isdigit()


@rule("unknown-step", "error")
def unknown_step(linted: LintedText) -> Iterator[Finding]:
    """A reference names a step that does not exist, has not run yet, or is out of reach."""
    for text in linted.texts:
        must_resolve = _must_resolve(text)
        for match, offset in text.finditer(REFERENCE):
            name, field = match[1], match[2].partition(".")[0]
            if linted.resolve(name, text.step):
                continue
            if must_resolve:
                effect = "The run fails here"
            elif name in ("args", "steps"):  # `foreign-template` reports these
                continue
            elif field in FIELDS and not _belongs_to_another_program(linted, text, name):
                effect = "Lobster leaves this unexpanded"
            else:
                continue
            yield finding_at(offset, f"{effect}: {_why_unknown(linted, name, text.step)}")
        if text.key in ("stdin", "for_each"):
            yield from _half_a_reference(linted, text)


def _half_a_reference(linted: LintedText, text: Text) -> Iterator[Finding]:
    """A whole value that names a step, but lacks the `$` or the field."""
    match = _NO_DOLLAR.fullmatch(text.node.value.strip())
    if match is None:
        return
    if match[1]:
        name, meant = match[1], f"${match[0]}"
    else:
        name, meant = match[2], f"{match[0]}.json"
    if linted.resolve(name, text.step) and name not in linted.args:
        yield finding_at(text.node.start, f"Lobster takes this as plain text. Write `{meant}`.")


def _why_unknown(linted: LintedText, name: str, user: StepOutline | None) -> str:
    """Why the step `user` cannot see a result of this name, and the way out."""
    owner = linted.outline.by_id.get(name)
    if owner is None and name in linted.outline.names:
        return f"`${name}` exists only in the steps of its loop."
    if owner is None and name == "args":
        return "there is no `$args`. Write `${name}`; in a condition, test a step that prints it."
    if owner is None:
        return f"there is no step `{name}`.{did_you_mean(name, linted.outline.names)}"
    if owner.parent and owner.role == "body" and not (user and user.parent is owner.parent):
        return f"`{name}` is inside a loop. Read the list in `${owner.parent.id}.json`."
    if owner.role == "branch" and user and user.parent is owner.parent:
        return f"`{name}` runs at the same time. Read it in a later step."
    return f"`{name}` has not run yet. Move it before this step."


@rule("unknown-field", "error")
def unknown_field(linted: LintedText) -> Iterator[Finding]:
    """A reference reads a field that the step's result never has."""
    for text in linted.texts:
        for match, offset in text.finditer(REFERENCE):
            owner = linted.resolve(match[1], text.step)
            field, *rest = match[2].split(".")
            if owner is None:
                continue
            cause = _why_missing(owner, match[1], field, rest)
            if cause:
                if _belongs_to_another_program(linted, text, match[1]) and field not in FIELDS:
                    cause = (
                        "a step has this name, so Lobster replaces it first. Rename one of them."
                    )
                yield finding_at(offset, f"`{match[0]}` is always empty: {cause}")
            elif rest[-1:] == ["length"]:
                message = (
                    "Lists and text have no `length` in a reference. Test `.0`, or count with `jq`."
                )
                yield finding_at(offset, message, severity="warning")


def _why_missing(owner: StepOutline, name: str, field: str, rest: list[str]) -> str | None:
    """Why `$name.field.rest` never has a value, or None if it can have one."""
    is_loop_variable = name != owner.id
    if is_loop_variable and field not in ("id", "json", "stdout"):
        return f"a result has no `{field}`. {_guess_field(name, field)}"
    if field not in FIELDS:
        for names, advice in _OTHER_TOOLS_FIELDS.items():
            if field.lower() in names.split():
                return f"a result has no `{field}`. {advice}"
        return f"a result has no `{field}`. {_guess_field(name, field)}"
    if rest and field not in ("json", "response", "subject"):
        return f"`{field}` has no parts. Did you mean `${name}.json.{'.'.join(rest)}`?"
    if is_loop_variable:
        return None
    return _why_not_this_step(owner, field)


def _guess_field(name: str, field: str) -> str:
    """A field with a similar name. Failing that, the author probably left out `.json`."""
    return did_you_mean(field, FIELDS).strip() or f"Did you mean `${name}.json.{field}`?"


def _why_not_this_step(owner: StepOutline, field: str) -> str | None:
    """Why this step's result lacks a field that other kinds of step have."""
    fields = owner.node.fields
    if field in ("approved", "approvedBy", "initiatedBy") and not owner.is_gate:
        return f"`{owner.id}` is not a gate. Give it `approval:`, or name the gate."
    if field in ("response", "subject") and "input" not in fields:
        return f"`{owner.id}` is not an `input` step. Read `${owner.id}.json`."
    if field in ("error", "errorMessage") and owner.get("on_error") != "continue":
        return f"nothing runs after `{owner.id}` fails. Give it `on_error: continue`."
    if field in ("json", "stdout") and "input" in fields:
        return f"an `input` step has its answer in `${owner.id}.response`."
    if field in ("json", "stdout") and owner.is_gate and not (owner.does_work or "stdin" in fields):
        return f"the gate `{owner.id}` passes nothing on. Name the step that has the data."
    return None


@rule("unreadable-name", "error")
def unreadable_name(linted: LintedText) -> Iterator[Finding]:
    """A step or an arg has a name that no reference can spell, such as one in Chinese."""
    # `REFERENCE` and `ARG` do not match such a name, so its uses need patterns of their own.
    uses = [rf"\${re.escape(name)}\.[a-z]" for name in linted.outline.names if _is_odd(name)]
    uses += [rf"\$\{{{re.escape(name)}\}}" for name in linted.args if _is_odd(name)]
    if not uses:
        return
    for text in linted.texts:
        for _, offset in text.finditer(re.compile("|".join(uses))):
            yield finding_at(
                offset,
                "Lobster does not see a reference here. Rename what it points at, "
                "with only A to Z, digits, `_` and `-`.",
            )


def _is_odd(name: str) -> bool:
    """Whether the name has a character that ends a reference."""
    return bool(name) and not ARG.fullmatch(f"${{{name}}}")


@rule("bracket-index", "error")
def bracket_index(linted: LintedText) -> Iterator[Finding]:
    """A reference uses `[0]`, which Lobster does not read."""
    for text in linted.texts:
        for match, offset in text.finditer(_INDEXED):
            if match[1] not in linted.outline.names:
                continue
            if text.key == "when":
                effect = "The `[…]` cannot be read."
            else:
                effect = "The `[…]` is left after the whole value."
            index = match[3] or match[4]
            if index.startswith("-"):  # Lobster cannot count from the end, so there is no repair
                yield finding_at(offset, f"{effect} Count from the start, as in `.0`.")
            else:
                meant = f"${match[1]}.{match[2]}.{index}"
                yield finding_at(offset, f"{effect} Write `{meant}`.", text.replace(match, meant))


@rule("braced-reference", "error")
def braced_reference(linted: LintedText) -> Iterator[Finding]:
    """A step's result is written as `${step.field}`, a form that is only for args."""
    for text in linted.texts:
        for match, offset in text.finditer(_BRACED):
            if match[1] not in linted.outline.names:
                continue
            effect = "it stays as typed"
            if text.is_shell:
                effect = 'the shell fails with "Bad substitution"'
            meant = match[0].replace("{", "").replace("}", "")
            edits = []
            advice = how_to_write(linted, text, match.start(), meant)
            # Without the braces, a word that follows would become a part of the reference.
            if not re.match(r"\.?\w", text.node.value[match.end() :], re.ASCII):
                edits = text.replace(match, meant)
            elif advice == f"Write `{meant}`.":
                advice = f"Write `{meant}`, with a space before the text that follows it."
            message = f"Lobster expands only args in braces, so {effect}. {advice}"
            yield finding_at(offset, message, edits)


@rule("reference-not-expanded", "error")
def reference_not_expanded(linted: LintedText) -> Iterator[Finding]:
    """A reference stands in a prompt, a mapping or another place where Lobster expands none."""
    for holder, advice, expands_args in _literal_places(linted):
        for node in holder.walk():
            if not isinstance(node.value, str):
                continue
            text = Text(None, "", node)
            for match, offset in text.finditer(REFERENCE):
                if match[1] in linted.outline.names:
                    yield _left_as_typed(offset, match[0], advice)
            for match, offset in text.finditer(ARG):
                if match[1] in linted.args and not expands_args:
                    yield _left_as_typed(offset, match[0], advice)


def _left_as_typed(offset: int, written: str, advice: str) -> Finding:
    return finding_at(offset, f"Lobster leaves `{written}` as typed here. {advice}")


def _literal_places(linted: LintedText) -> Iterator[tuple[Node, str, bool]]:
    """Each value in which no result is expanded, with advice, and whether args are expanded."""
    for arg in linted.args.values():
        if "default" in arg.fields:
            yield arg.fields["default"], "Combine the values where they are used.", False
    for step in linted.steps:
        fields = step.node.fields
        if "approval" in fields:
            yield fields["approval"], _ADVICE_FOR_A_PROMPT, False
        if "prompt" in fields and step.is_gate:
            yield fields["prompt"], _ADVICE_FOR_A_PROMPT, False
        if "input" in fields:
            yield fields["input"], "Show data with `stdin:`.", False
        if isinstance(step.get("stdin"), dict | list) and "tool" not in fields:
            yield fields["stdin"], "Only a `stdin` that is text is expanded.", False
        for node in step.node.entries("workflow_args").values():
            if not isinstance(node.value, str):
                yield node, "Only values that are text are expanded.", False
        if "cwd" in fields:
            yield fields["cwd"], "Use `cd` in the command.", True
