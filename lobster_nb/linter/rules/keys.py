"""Keys that Lobster passes over without a word."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from lobster_nb.language import known_keys
from lobster_nb.language.outline import StepOutline
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.registry import Fault, rule
from lobster_nb.phrases import closest

_HARMLESS = ("description", "name", "version")
# What people write, coming from other tools, for each of Lobster's keys.
_SYNONYMS = {
    "when": "if onlyif runif",
    "run": "cmd shell script exec bash",
    "cwd": "workdir workingdirectory workingdir dir",
    "env": "environment envs",
    "timeout_ms": "timeout timeoutseconds timeoutminutes",
    "retry": "retries maxretries",
    "on_error": "continueonerror ignoreerrors onfailure allowfailure",
    "approval": "approve confirm gate requireapproval requiresapproval needsapproval",
    "for_each": "loop each withitems",
    "workflow_args": "with args",
    "args": "inputs params parameters vars variables",
    "prompt": "message question text",
    "max": "attempts maxattempts count retries times",
    "delay_ms": "delay",
    "responseSchema": "schema",
    "default": "value",
}
_ROLES = {"step": known_keys.STEP, "body": known_keys.BODY_STEP, "branch": known_keys.BRANCH}


def _squeezed(key: str) -> str:
    return re.sub(r"[\W_]", "", key).lower()


def _intended(key: str, known: Collection[str]) -> tuple[str | None, bool]:
    """The key that was meant, and whether that is certain."""
    plain = _squeezed(key)
    if same := [name for name in known if _squeezed(name) == plain]:
        return same[0], True
    if synonyms := [name for name in known if plain in _SYNONYMS.get(name, "").split()]:
        return synonyms[0], key == "if"
    return closest(key, known), False


def _unknown(mapping: Node, known: Collection[str], skip: Collection[str] = ()) -> Iterator[Fault]:
    for key, node in mapping.keys.items():
        if key in known or key in skip or key in _HARMLESS or key.startswith("x-"):
            continue
        meant, is_certain = _intended(key, known)
        if key == "<<":
            yield Fault(node.start, "Lobster does not merge `<<`. Write the keys out.")
        elif not key.isprintable():
            yield Fault(
                node.start, "This key holds a non-breaking space, so it is ignored. Retype it."
            )
        elif meant:
            renames = is_certain and meant not in mapping.keys
            edits = [splice.set_value(node, meant)] if renames else []
            yield Fault(node.start, f"Lobster ignores `{key}`. Did you mean `{meant}`?", edits)
        elif not re.search(r"&\S+\s*$", mapping.text[node.end : mapping.fields[key].start]):
            advice = (
                f"It reads {', '.join(known)}."
                if len(known) < 9
                else "Remove it, or make it a comment."
            )
            yield Fault(node.start, f"Lobster ignores `{key}` here. {advice}", severity="warning")


@rule("unknown-key", "error")
def unknown_key(linted: LintedText) -> Iterator[Fault]:
    """Lobster does not know the key, so it has no effect."""
    root = linted.outline.root
    yield from _unknown(root, known_keys.WORKFLOW)
    for node in linted.args.values():
        yield from _unknown(node, known_keys.ARG)
    for holder in (root, *(step.node for step in linted.steps)):
        for key in known_keys.NESTED.keys() & holder.fields:
            yield from _unknown(holder.fields[key], known_keys.NESTED[key])
        if "<<" in holder.entries("env"):
            yield from _unknown(holder.fields["env"], (), holder.entries("env").keys() - {"<<"})
    for step in linted.steps:
        skip = [*known_keys.STEP, *(known_keys.TOOL_STEP if "tool" in step.node.fields else ())]
        has_own_prompt = "prompt" in step.node.entries("approval")
        skip += ["prompt"] if step.is_gate and not has_own_prompt else []
        yield from _unknown(step.node, _ROLES[step.role], skip)


@rule("misplaced-key", "error")
def misplaced_key(linted: LintedText) -> Iterator[Fault]:
    """The key is Lobster's, but has no effect where it stands."""
    for step in linted.steps:
        for key, node in step.node.keys.items():
            if key in known_keys.STEP and (reason := _why_ignored(key, step)):
                yield Fault(node.start, f"Lobster ignores `{key}` {reason}")


def _why_ignored(key: str, step: StepOutline) -> str | None:
    fields = step.node.fields
    if key not in _ROLES[step.role]:
        holder = "parallel" if step.role == "branch" else "for_each"
        return f"inside `{holder}`. Put it on the step that holds this one."
    needs = "for_each" if key in known_keys.LOOP else "workflow" if key == "workflow_args" else key
    if needs not in fields:
        return f"without `{needs}`. Add that, or remove this."
    winner = {"command": "run", "condition": "when"}.get(key)
    if winner and step.get(winner) is not None:
        return f"beside `{winner}`. Keep one of them."
    if key == "stdin" and (
        holder := next((k for k in ("parallel", "workflow") if k in fields), "")
    ):
        way = "Give it to each branch." if holder == "parallel" else "Use `workflow_args`."
        return f"beside `{holder}`. {way}"
    if key in ("timeout_ms", "retry") and "input" in fields:
        return "on an `input` step, which waits for as long as it takes. Remove it."
    return None


@rule("arg-without-default-key", "error")
def arg_without_default_key(linted: LintedText) -> Iterator[Fault]:
    """An arg's value is not under `default:`, so Lobster does not use it."""
    declared = linted.outline.root.fields.get("args")
    if declared and declared.value and not isinstance(declared.value, dict):
        yield Fault(declared.start, "Lobster reads `args` only as a mapping: `name: {default: …}`.")
    for name, node in linted.args.items():
        if node.value is not None and not isinstance(node.value, dict):
            value = splice.spell(node.value, in_flow=True)
            fixed = f'{{"default": {value}}}' if linted.source.is_json else f"{{default: {value}}}"
            yield Fault(
                node.start,
                f"Lobster ignores this value, so `{name}` arrives empty. Write `{fixed}`.",
                [] if node.style == "block" else [Edit(node.start, node.end, fixed)],
            )
