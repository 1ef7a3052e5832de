"""`$step.field` that points at nothing, or stands where it is not expanded."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.language.outline import StepOutline
from lobster_nb.language.references import ARG, FIELDS, REFERENCE, whole_reference
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.linter.linted_text import LintedText, Text
from lobster_nb.linter.registry import Fault, rule
from lobster_nb.phrases import did_you_mean

_INDEXED = re.compile(rf"""{REFERENCE.pattern}\[(?:(-?\d+)|["'](\w+)["'])\]""", re.ASCII)
_BRACED = re.compile(r"\$\{([\w-]+)\.([\w.\[\]-]+)\}", re.ASCII)
_NO_DOLLAR = re.compile(r"([\w-]+)\.(?:stdout|json)[\w.]*|\$([\w-]+)", re.ASCII)
_OTHER_TOOLS_FIELDS = {
    "output outputs result out text value data content body": "Use `stdout` or `json`.",
    "exitcode exit_code code status success ok failed rc": (
        "To test for failure, give that step `on_error: continue` and read `error`."
    ),
    "stderr": "A step that fails with `on_error: continue` has it in `errorMessage`.",
}


def _must_resolve(text: Text) -> bool:
    return text.key == "when" or (
        text.key in ("stdin", "for_each") and bool(whole_reference(text.node.value))
    )


def _belongs_to_another_program(linted: LintedText, text: Text, name: str) -> bool:
    env = linted.outline.env_of(text.step) if text.step else {}
    word = re.escape(name)
    binds = rf"\b{word}=|\b(?:for|read|as|arg|argjson|\w+file)\b[^;\n|]*?[ $]{word}\b(?!\.)"
    is_bound = re.search(binds, text.node.value)
    return bool(is_bound) or name in env or name in linted.args or name.isupper() or name.isdigit()


@rule("unknown-step", "error")
def unknown_step(linted: LintedText) -> Iterator[Fault]:
    """A reference names a step that does not exist, has not run yet, or is out of reach."""
    for text in linted.texts:
        is_strict = _must_resolve(text)
        for match, offset in text.finditer(REFERENCE):
            name, field = match[1], match[2].partition(".")[0]
            if linted.resolve(name, text.step) or (name in ("args", "steps") and not is_strict):
                continue
            if is_strict or (
                field in FIELDS and not _belongs_to_another_program(linted, text, name)
            ):
                effect = "The run fails here" if is_strict else "Lobster leaves this unexpanded"
                yield Fault(offset, f"{effect}: {_why_unknown(linted, name, text.step)}")
        lone = (
            _NO_DOLLAR.fullmatch(text.node.value.strip())
            if text.key in ("stdin", "for_each")
            else None
        )
        if (
            lone
            and linted.resolve(name := lone[1] or lone[2], text.step)
            and name not in linted.args
        ):
            meant = f"${lone[0]}" if lone[1] else f"${name}.json"
            yield Fault(text.node.start, f"Lobster takes this as plain text. Write `{meant}`.")


def _why_unknown(linted: LintedText, name: str, user: StepOutline | None) -> str:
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
def unknown_field(linted: LintedText) -> Iterator[Fault]:
    """A reference reads a field that the step's result never has."""
    for text in linted.texts:
        for match, offset in text.finditer(REFERENCE):
            owner = linted.resolve(match[1], text.step)
            field, *rest = match[2].split(".")
            if owner is None:
                continue
            if cause := _why_missing(owner, match[1], field, rest):
                if _belongs_to_another_program(linted, text, match[1]) and field not in FIELDS:
                    cause = (
                        "a step has this name, so Lobster replaces it first. Rename one of them."
                    )
                yield Fault(offset, f"`{match[0]}` is always empty: {cause}")
            elif rest[-1:] == ["length"]:
                message = (
                    "Lists and text have no `length` in a reference. Test `.0`, or count with `jq`."
                )
                yield Fault(offset, message, severity="warning")


def _why_missing(owner: StepOutline, name: str, field: str, rest: list[str]) -> str | None:
    is_variable = name != owner.id
    if field not in FIELDS or (is_variable and field not in ("id", "json", "stdout")):
        known = (
            advice
            for names, advice in _OTHER_TOOLS_FIELDS.items()
            if field.lower() in names.split()
        )
        fallback = did_you_mean(field, FIELDS).strip() or f"Did you mean `${name}.json.{field}`?"
        return f"a result has no `{field}`. {fallback if is_variable else next(known, fallback)}"
    if rest and field not in ("json", "response", "subject"):
        return f"`{field}` has no parts. Did you mean `${name}.json.{'.'.join(rest)}`?"
    return None if is_variable else _why_not_this_step(owner, field)


def _why_not_this_step(owner: StepOutline, field: str) -> str | None:
    fields = owner.node.fields
    if field in ("approved", "approvedBy", "initiatedBy") and not owner.is_gate:
        return f"`{owner.id}` is no gate. Give it `approval:`, or name the gate."
    if field in ("response", "subject") and "input" not in fields:
        return f"`{owner.id}` is no `input` step. Read `${owner.id}.json`."
    if field in ("error", "errorMessage") and owner.get("on_error") != "continue":
        return f"nothing runs after `{owner.id}` fails. Give it `on_error: continue`."
    if field in ("json", "stdout") and "input" in fields:
        return f"an `input` step has its answer in `${owner.id}.response`."
    if field in ("json", "stdout") and owner.is_gate and not (owner.does_work or "stdin" in fields):
        return f"the gate `{owner.id}` passes nothing on. Name the step that has the data."
    return None


@rule("unreadable-name", "error")
def unreadable_name(linted: LintedText) -> Iterator[Fault]:
    """A step or an arg has a name that no reference can spell, such as one in Chinese."""
    uses = [rf"\${re.escape(name)}\.[a-z]" for name in linted.outline.names if _is_odd(name)]
    uses += [rf"\$\{{{re.escape(name)}\}}" for name in linted.args if _is_odd(name)]
    for text in linted.texts if uses else ():
        for _, offset in text.finditer(re.compile("|".join(uses))):
            yield Fault(
                offset,
                "Lobster does not see a reference here. Rename what it points at, "
                "with only A to Z, digits, `_` and `-`.",
            )


def _is_odd(name: str) -> bool:
    return bool(name) and not ARG.fullmatch(f"${{{name}}}")


@rule("bracket-index", "error")
def bracket_index(linted: LintedText) -> Iterator[Fault]:
    """A reference uses `[0]`, which Lobster does not read."""
    for text in linted.texts:
        for match, offset in text.finditer(_INDEXED):
            if match[1] in linted.outline.names:
                index = match[3] or match[4]
                meant = f"${match[1]}.{match[2]}.{index}"
                effect = "cannot be read" if text.key == "when" else "is left after the whole value"
                advice = (
                    "Count from the start, as in `.0`." if "-" in index else f"Write `{meant}`."
                )
                edits = [] if "-" in index else text.replace(match, meant)
                yield Fault(offset, f"The `[…]` {effect}. {advice}", edits)


@rule("braced-reference", "error")
def braced_reference(linted: LintedText) -> Iterator[Fault]:
    """A step's result is written as `${step.field}`, a form that is only for args."""
    for text in linted.texts:
        for match, offset in text.finditer(_BRACED):
            if match[1] in linted.outline.names:
                meant = match[0].replace("{", "").replace("}", "")
                runs_on = re.match(r"\.?\w", text.node.value[match.end() :], re.ASCII)
                effect = (
                    'the shell fails with "Bad substitution"'
                    if text.is_shell
                    else "it stays as typed"
                )
                yield Fault(
                    offset,
                    f"Lobster expands only args in braces, so {effect}. Write `{meant}`.",
                    [] if runs_on else text.replace(match, meant),
                )


@rule("reference-not-expanded", "error")
def reference_not_expanded(linted: LintedText) -> Iterator[Fault]:
    """A reference stands in a prompt, a mapping or another place where Lobster expands none."""
    for holder, advice, expands_args in _literal_places(linted):
        for node in holder.walk():
            text = Text(None, "", node)
            known = [
                (REFERENCE, linted.outline.names),
                (ARG, () if expands_args else linted.args),
            ]
            for pattern, names in known if isinstance(node.value, str) else ():
                for match, offset in text.finditer(pattern):
                    if match[1] in names:
                        yield Fault(offset, f"Lobster leaves `{match[0]}` as typed here. {advice}")


def _literal_places(linted: LintedText) -> Iterator[tuple[Node, str, bool]]:
    for arg in linted.args.values():
        if "default" in arg.fields:
            yield arg.fields["default"], "Combine the values where they are used.", False
    for step in linted.steps:
        fields = step.node.fields
        for key in fields.keys() & {"approval", "input", *(["prompt"] if step.is_gate else [])}:
            computed = ' For a computed prompt, have the step print `{"prompt": …}`.'
            yield fields[key], f"Show data with `stdin:`.{computed * (key != 'input')}", False
        if isinstance(step.get("stdin"), dict | list) and "tool" not in fields:
            yield fields["stdin"], "Only a `stdin` that is text is expanded.", False
        for node in step.node.entries("workflow_args").values():
            if not isinstance(node.value, str):
                yield node, "Only values that are text are expanded.", False
        if "cwd" in fields:
            yield fields["cwd"], "Use `cd` in the command.", True
