"""Keys that Lobster passes over without a word.

Lobster checks the values of the keys that it knows and ignores all others, so a misspelt `when`
or `approval` gives a workflow that loads and runs with no condition or no gate.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.language import js, known_keys
from lobster_nb.language.outline import StepOutline
from lobster_nb.language.references import FIELDS
from lobster_nb.language.shell.scan import ShellWord
from lobster_nb.language.shell.script import read_script
from lobster_nb.language.vocabulary import ASK_AN_AGENT
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import Node
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.phrases import closest
from lobster_nb.tools.secrets import Names, places_in

# Files that do not load, or that YAML reads differently from how they look.
#
# Shell text and conditions use `!` and `#`, which YAML acts on first in an unquoted value. The file
# then loads, but with a part of the value gone, so those rules look at the text around the node.


# What word processors and chat programs put in place of a space, an opening quote and `--`.
_ODD_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u3000]")
_CURLY_QUOTE = re.compile(r"(?<![^\s=])[“‘]")
_LONG_DASH = re.compile(r"(?<=\s)[–—](?=[a-z])")


@rule("syntax", "error")
def syntax(linted: LintedText) -> Iterator[Finding]:
    """The file is not YAML or JSON that Lobster's parser accepts."""
    if linted.syntax_error:
        yield finding_at(linted.syntax_error.offset, linted.syntax_error.message)
    if linted.source.is_json and linted.source.had_bom:
        yield finding_at(0, "Lobster cannot read JSON that starts with a BOM. Save it without one.")


@rule("invalid", "error")
def invalid(linted: LintedText) -> Iterator[Finding]:
    """Lobster refuses to load the workflow."""
    counts = {}  # the number in each `retry: 3`, by the offset of its key
    for step in linted.steps:
        if type(step.get("retry")) is int and step.get("retry") > 0:
            counts[step.node.keys["retry"].start] = step.get("retry")
    for error in linted.load_errors:
        message = f"Lobster refuses the file. {error.message}"
        if error.offset in counts:
            message += f" Write `retry: {{max: {counts[error.offset]}}}`."
        yield finding_at(error.offset, message)


@rule("pasted-character", "warning")
def pasted_character(linted: LintedText) -> Iterator[Finding]:
    """A curly quote, a long dash or a non-breaking space stands where the shell needs a plain one."""
    messages = {
        _ODD_SPACE: "This non-breaking or full-width space does not separate words. Type a plain one.",
        _CURLY_QUOTE: "Curly quotes do not quote; they are passed on as text. Type straight ones.",
        _LONG_DASH: "This long dash does not start an option. Type `--`.",
    }
    for text in linted.texts:
        if text.node.value.isascii() or not (text.is_shell or text.key == "pipeline"):
            continue
        for pattern, message in messages.items():
            for match, offset in text.finditer(pattern):
                if read_script(text.node.value).quoting_at(match.start()) == "bare":
                    yield finding_at(offset, message)
                    break  # one of each kind is enough for a text


@rule("yaml-tag", "error")
def yaml_tag(linted: LintedText) -> Iterator[Finding]:
    """An unquoted value starts with `!`, which YAML takes as a tag and removes."""
    for text in linted.texts:
        node = text.node
        if not (node.tag and node.tag.startswith("!")) or node.anchor:
            continue
        # A node starts after its tag, so the `!` has to be found in the text before it.
        start = node.text.rfind(node.tag[:2], 0, node.start)
        if start < 0:
            start = node.text.rfind("!", 0, node.start)
        written = node.text[start : node.end]
        quoted = splice.spell(written.strip(), in_flow=True)
        edits = []
        if not node.style and "\n" not in written:
            edits.append(Edit(start, node.end, quoted))
        message = f"YAML reads this `!` as a tag, so Lobster gets `{node.value}`. Write {quoted}."
        yield finding_at(start, message, edits)


@rule("cut-by-comment", "error")
def cut_by_comment(linted: LintedText) -> Iterator[Finding]:
    """A ` #` inside shell quotes starts a YAML comment, which cuts the command short."""
    for text in linted.texts:
        node = text.node
        comment = re.compile(r" +#").match(node.text, node.end)
        if comment and not node.style and (text.is_shell or text.key == "pipeline"):
            # With nothing left to expand, only an open quote keeps the text from being literal.
            without_expansions = re.sub(r"[$`*?~]", "", node.value)
            if ShellWord(without_expansions, 0, 0).literal is None:
                yield finding_at(
                    comment.end() - 1,
                    "YAML ends the value at this `#`, leaving a quote open. Put it in a `|` block.",
                )


@rule("secret-in-file", "warning")
def secret_in_file(linted: LintedText) -> Iterator[Finding]:
    """A token or password is written out, so it goes wherever the file goes."""
    message = "This secret is saved with the file. Set it in the gateway's environment instead."
    names = Names()
    for holder in linted.workflow_and_steps:
        for name, node in holder.entries("env").items():
            if (
                isinstance(node.value, str)
                and "$" not in node.value
                and names.is_secret(name, node.value)
            ):
                yield finding_at(node.start, message)
    for text in linted.texts:
        for index in sorted({found.start for found in places_in(text.node.value, names)}):
            yield finding_at(text.node.offset_of(index), message)


# Keys that are written for the reader, who expects no effect from them.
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
# Kinds of step that people expect, by their squeezed names, and how Lobster does that work.
_INVENTED_KINDS = {
    "fork concurrent concurrently fanout": (
        "To run steps side by side, write `parallel: {branches: [{id: …, run: …}, …]}`."
    ),
    "prompt llm llmtask": (
        "To ask a model, write `tool: llm-task` with `args: {prompt: …}`, or on a new Lobster "
        "`pipeline: llm.invoke --prompt '…'`. To ask a person, write `approval:`."
    ),
    "lobster subworkflow subflow include uses": (
        "To run another workflow, write `workflow: other.lobster`, with `workflow_args`."
    ),
    "sessionsspawn spawn agent subagent": ASK_AN_AGENT,
}
_NAMES_A_SOURCE = ("stdinfrom", "inputfrom", "pipefrom", "stdinstep", "fromstep")
_MOST_KEYS_LISTED = 8  # in a message
# The keys that work in a step, by where it stands, and the key that holds each inner kind.
_ROLES = {"step": known_keys.STEP, "body": known_keys.BODY_STEP, "branch": known_keys.BRANCH}
_HOLDERS = {"body": "for_each", "branch": "parallel"}
# Keys that work only beside another key, and keys that another key overrides.
_NEEDS = {"workflow_args": "workflow"} | dict.fromkeys(known_keys.LOOP, "for_each")
_LOSES_TO = {"command": "run", "condition": "when"}


def _squeezed(key: str) -> str:
    """The key without case or separators, so that `timeoutMs` equals `timeout_ms`."""
    return re.sub(r"[\W_]", "", key).lower()


def _intended(key: str, known: Collection[str]) -> tuple[str | None, bool]:
    """The key that was meant, and whether that is certain."""
    plain = _squeezed(key)
    for name in known:
        if _squeezed(name) == plain:
            return name, True
    for name in known:
        if plain in _SYNONYMS.get(name, "").split():
            # Other synonyms may take another kind of value, such as a `timeout` in seconds.
            return name, key == "if"
    return closest(key, known), False


def _unknown(
    mapping: Node, known: Collection[str], skip: Collection[str] = ()
) -> Iterator[Finding]:
    """A fault for each key of the mapping that is neither known nor to be skipped."""
    for key, node in mapping.keys.items():
        if key in known or key in skip or key in _HARMLESS or key.startswith("x-"):
            continue
        # A key close to a known one is an error. One that resembles none may be a note for the
        # reader, and gets a warning.
        meant, is_certain = _intended(key, known)
        if key == "<<":
            yield finding_at(node.start, "Lobster does not merge `<<`. Write the keys out.")
        elif not key.isprintable():
            yield finding_at(
                node.start, "This key holds a non-breaking space, so it is ignored. Retype it."
            )
        elif meant:
            edits = []
            if is_certain and meant not in mapping.keys:
                edits.append(splice.set_value(node, meant))
            yield finding_at(node.start, f"Lobster ignores `{key}`. Did you mean `{meant}`?", edits)
        elif not _holds_anchor(mapping, key):
            if len(known) <= _MOST_KEYS_LISTED:
                advice = f"It reads {', '.join(known)}."
            else:
                advice = "Remove it, or make it a comment."
            yield finding_at(
                node.start, f"Lobster ignores `{key}` here. {advice}", severity="warning"
            )


def _holds_anchor(mapping: Node, key: str) -> bool:
    """Whether the key's value has an `&anchor`, which gives the key a use of its own."""
    between = mapping.text[mapping.keys[key].end : mapping.fields[key].start]
    return re.search(r"&\S+\s*$", between) is not None


@rule("unknown-key", "error")
def unknown_key(linted: LintedText) -> Iterator[Finding]:
    """Lobster does not know the key, so it has no effect."""
    root = linted.outline.root
    yield from _unknown(root, known_keys.WORKFLOW)
    for node in linted.args.values():
        yield from _unknown(node, known_keys.ARG)
    for holder in linted.workflow_and_steps:
        for key in known_keys.NESTED.keys() & holder.fields:
            yield from _unknown(holder.fields[key], known_keys.NESTED[key])
        # Under `env` any name is good, except YAML's merge key.
        if "<<" in holder.entries("env"):
            yield from _unknown(holder.fields["env"], (), holder.entries("env").keys() - {"<<"})
    for step in linted.steps:
        # These are left to `misplaced-key`, `tool-step` and `prompt-beside-approval`.
        skip = list(known_keys.STEP)
        if "tool" in step.node.fields:
            skip.extend(known_keys.TOOL_STEP)
        if step.is_gate and "prompt" not in step.node.entries("approval"):
            skip.append("prompt")
        for key, node in step.node.keys.items():
            if step.is_gate and key in known_keys.NESTED["approval"] and key not in skip:
                skip.append(key)
                asked = step.get("approval")
                settings = asked if isinstance(asked, dict) else {}
                if isinstance(asked, str) and asked != "required":
                    settings = {"prompt": asked}
                meant = splice.spell({**settings, key: step.get(key)}, in_flow=True)
                effect = ", so anyone may approve" if "approver" in key.lower() else ""
                message = (
                    f"Lobster ignores `{key}` beside `approval`{effect}. Move it under that: "
                    f"`approval: {meant}`."
                )
                yield finding_at(node.start, message)
            advice = _advice_for_kind(key, step)
            if advice and key not in skip:
                skip.append(key)
                yield finding_at(
                    node.start, f"Lobster ignores `{key}`. {advice}", severity="warning"
                )
        sources = [key for key in step.node.keys if _squeezed(key) in _NAMES_A_SOURCE]
        yield from (_as_stdin(linted, step, key) for key in sources)
        yield from _unknown(step.node, _ROLES[step.role], [*skip, *sources])


def _as_stdin(linted: LintedText, step: StepOutline, key: str) -> Finding:
    """For a key such as `stdin_from`, whose value is a step's id or a reference."""
    written = js.to_text(step.get(key)).strip().removeprefix("$")
    name, _, field = written.partition(".")
    source = linted.resolve(name, step)
    meant, edits = "$step.stdout", []
    if source and (not field or field.partition(".")[0] in FIELDS):
        # A pipeline takes items, and `stdout` would be one item of text.
        meant = f"${name}.{field or ('json' if step.pipeline else 'stdout')}"
        if "stdin" not in step.node.keys and (field or (step.shell and source.shell)):
            edits = [
                splice.set_value(step.node.keys[key], "stdin"),
                splice.set_value(step.node.fields[key], meant),
            ]
    message = f"Lobster ignores `{key}`. Write `stdin: {meant}`."
    return finding_at(step.node.keys[key].start, message, edits)


def _advice_for_kind(key: str, step: StepOutline) -> str | None:
    """What to write instead, if the key was meant to give an idle step its work."""
    if step.does_work or step.is_gate or "input" in step.node.fields:
        return None
    for names, advice in _INVENTED_KINDS.items():
        if _squeezed(key) in names.split():
            return advice
    return None


@rule("misplaced-key", "error")
def misplaced_key(linted: LintedText) -> Iterator[Finding]:
    """The key is Lobster's, but has no effect where it stands."""
    for step in linted.steps:
        for key, node in step.node.keys.items():
            if key in known_keys.STEP and (reason := _why_ignored(key, step)):
                yield finding_at(node.start, f"Lobster ignores `{key}` {reason}")


def _why_ignored(key: str, step: StepOutline) -> str | None:
    """The end of the sentence "Lobster ignores this key…", or None if the key has its effect."""
    fields = step.node.fields
    if step.role in _HOLDERS and key not in _ROLES[step.role]:
        return f"inside `{_HOLDERS[step.role]}`. Put it on the step that holds this one."
    needed = _NEEDS.get(key)
    if needed and needed not in fields:
        return f"without `{needed}`. Add that, or remove this."
    winner = _LOSES_TO.get(key)
    if winner and step.get(winner) is not None:
        return f"beside `{winner}`. Keep one of them."
    if key == "stdin" and "parallel" in fields:
        return "beside `parallel`. Give it to each branch."
    if key == "stdin" and "workflow" in fields:
        return "beside `workflow`. Use `workflow_args`."
    if key in ("timeout_ms", "retry") and "input" in fields:
        return "on an `input` step, which waits for as long as it takes. Remove it."
    return None


@rule("arg-without-default-key", "error")
def arg_without_default_key(linted: LintedText) -> Iterator[Finding]:
    """An arg's value is not under `default:`, so Lobster does not use it."""
    declared = linted.outline.root.fields.get("args")
    if declared and declared.value and not isinstance(declared.value, dict):
        yield finding_at(
            declared.start, "Lobster reads `args` only as a mapping: `name: {default: …}`."
        )
    for name, node in linted.args.items():
        if node.value is None or isinstance(node.value, dict):
            continue
        value = splice.spell(node.value, in_flow=True)
        fixed = f'{{"default": {value}}}' if linted.source.is_json else f"{{default: {value}}}"
        edits = []
        if node.style != "block":  # rewriting a block on one line would lose its comments
            edits.append(Edit(node.start, node.end, fixed))
        message = f"Lobster ignores this value, so `{name}` arrives empty. Write `{fixed}`."
        yield finding_at(node.start, message, edits)
