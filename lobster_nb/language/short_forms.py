"""The tutorial's spellings, rewritten once to what real Lobster runs.

The engine, the export and `lint --fix` all use this rewrite.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lobster_nb.language import js, known_keys, vocabulary
from lobster_nb.language.outline import Outline, StepOutline, shell_texts
from lobster_nb.language.pipeline import QUOTED, Stage, parse_pipeline, quote
from lobster_nb.language.references import ARG, REFERENCE, arg_variable, whole_reference
from lobster_nb.language.shell.script import Script, Variable, read_script
from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import Node, read_document
from lobster_nb.language.yaml.splice import Edit


class ShortForm(NamedTuple):
    """`name` is that of the lint rule that reports it, and `edits` make the document portable."""

    name: str
    offset: int
    message: str  # what real Lobster does with it, and what to write instead
    edits: Sequence[Edit]


# `$name` for a declared arg, in shell text.


def bare_args(step: StepOutline, outline: Outline) -> Iterator[ShortForm]:
    """Each `$name` that means an arg. It is rewritten to the arg's environment variable.

    The value is never pasted into the text, so it cannot be read as shell code.
    """
    if not outline.args:
        return
    for shell in shell_texts(step, outline.pasted):
        if "$" not in shell.text:
            continue
        # Reading a script costs an import, so first see whether it can hold an arg at all.
        words = set(re.findall(r"\w+", ARG.sub("", shell.text)))
        names = (words & outline.args.keys()) - outline.env_of(shell.step).keys()
        if not names:
            continue
        script = read_script(shell.text)
        uses = list(_uses(script, names, outline))
        if not uses:
            continue
        # Two args can share a variable, as `a_b` and `A_B` do. Those go through `env:`.
        variables = [arg_variable(name) for name in outline.args]
        shared = {u.name for u in uses if variables.count(arg_variable(u.name)) > 1}
        if shared:
            entry = splice.add_env(step.node, {name: f"${{{name}}}" for name in sorted(shared)})
            edits = [entry] if entry else []
        else:
            edits = shell.edit(_renames(script, uses))
        for use in uses:
            yield ShortForm(
                "bare-arg",
                shell.offset_of(use.start - 1),
                f"Lobster sets no `${use.name}`, so the arg arrives empty. "
                f'Write `"${arg_variable(use.name)}"`.',
                edits,
            )


def _uses(script: Script, names: set[str], outline: Outline) -> Iterator[Variable]:
    """The variables with an arg's name that neither Lobster fills in nor the script has set."""
    for variable in script.variables:
        reference = REFERENCE.match(script.text, variable.start - 1)
        is_lobsters = ARG.match(script.text, max(variable.start - 2, 0)) or (
            reference and reference[1] in outline.names
        )
        is_arg = variable.name in names and arg_variable(variable.name)
        if is_arg and not is_lobsters and not script.is_assigned(variable):
            yield variable


def _renames(script: Script, uses: list[Variable]) -> list[Edit]:
    """Edits of the script that make each use read the arg's variable.

    A bare `$name` also gets double quotes, so that a value with blanks stays one word.
    """
    # A variable that the script may change keeps its name, and starts with the arg's value.
    changed = sorted({use.name for use in uses if use.name in script.assignments})
    edits = []
    if changed:
        separator = "\n" if "\n" in script.text.strip() else "; "
        opening = "".join(f'{name}="${arg_variable(name)}"{separator}' for name in changed)
        edits.append(Edit(0, 0, opening))
    for use in uses:
        if use.name in changed:
            continue
        variable = str(arg_variable(use.name))
        if script.text[use.start - 1] == "$" and script.quoting_at(use.start) == "bare":
            edits.append(Edit(use.start - 1, use.end, f'"${variable}"'))
        else:
            edits.append(Edit(use.start, use.end, variable))
    return edits


# `prompt:` beside `approval:`.


def prompts_beside_approval(step: StepOutline) -> Iterator[ShortForm]:
    """Move a gate's `prompt` into its `approval`, unless that has one of its own."""
    prompt = step.node.string("prompt")
    settings = step.get("approval")
    if not isinstance(settings, dict):
        settings = {}
    if prompt is None or not step.is_gate or "prompt" in settings:
        return
    approval = {"approval": {"prompt": prompt.value, **settings}}
    yield ShortForm(
        "prompt-beside-approval",
        step.node.keys["prompt"].start,
        "Lobster drops a `prompt` beside `approval`, so the approver never sees it. "
        "Write `approval: {prompt: …}`.",
        splice.replace_fields(step.node, ["approval", "prompt"], approval),
    )


# A program's name as a pipeline stage.


# Quoted text is matched too, so that a `#` line inside it is passed over. Group 1 is a comment.
_COMMENT_OR_QUOTED = re.compile(rf"(^[ \t]*#.*)|(?s:{QUOTED})", re.MULTILINE)


def comments_in(pipeline: str) -> list[str]:
    return [match[1].strip() for match in _COMMENT_OR_QUOTED.finditer(pipeline) if match[1]]


def without_comments(pipeline: str) -> str:
    """An inline pipeline with its comment lines blanked, so that offsets stay true."""
    return _COMMENT_OR_QUOTED.sub(
        lambda match: " " * len(match[0]) if match[1] else match[0], pipeline
    )


def portable_pipeline(text: str, built_in: Collection[str]) -> list[Edit]:
    """The edits that turn each program of an inline pipeline into an `exec` stage."""
    return [_as_exec(text, stage, is_fed) for stage, is_fed in _programs(text, built_in, False)]


def bare_programs(step: StepOutline, built_in: Collection[str]) -> Iterator[ShortForm]:
    """Each program that stands as a stage in the step's `pipeline`."""
    node = step.pipeline
    if node is None:
        return
    try:
        programs = list(_programs(node.value, built_in, step.get("stdin") is not None))
    except SourceError:
        return  # it may parse once its references are filled in
    edits = [_as_exec(node.value, *program) for program in programs]
    in_document = splice.edit_string(node, edits)
    for (stage, _), edit in zip(programs, edits, strict=True):
        yield ShortForm(
            "program-as-stage",
            node.offset_of(stage.start),
            f'`{stage.name}` is not a Lobster stage, so the step fails with "Unknown command".'
            f" To run a program, write `{edit.text}`.",
            in_document,
        )


def _programs(text: str, built_in: Collection[str], is_fed: bool) -> Iterator[tuple[Stage, bool]]:
    """The stages that name a program, each with whether it is given input."""
    for index, stage in enumerate(parse_pipeline(text)):
        is_computed = "$" in stage.name and "/" not in stage.name
        if stage.name not in built_in and not is_computed:
            yield stage, is_fed or index > 0


def _as_exec(text: str, stage: Stage, is_fed: bool) -> Edit:
    """The stage as `exec --shell`. A program with `--json` is taken to read and print JSON."""
    words = []
    for word in stage.words:
        # Words keep their spelling, so that variables work, except for Lobster's own `\'`.
        written = text[word.start : word.end]
        if "\\'" in written:
            words.append(shlex.quote(word.value))
        elif written != "\\":  # a lone backslash only continues the line
            words.append(written)
    is_json = any(word.value == "--json" for word in stage.words)
    flags = ["--json"] if is_json else []
    if is_fed:
        flags += ["--stdin", "json" if is_json else "raw"]
    rewritten = " ".join(["exec", *flags, "--shell", quote(" ".join(words))])
    return Edit(stage.start, stage.end, rewritten)


# `tool:` steps: exactly one call of a gateway tool, whatever the data holds.
#
# Lobster pastes references into a pipeline's text unescaped, and spreads a list into several items.
# So each value that is known only at run time is prepared by a small step of its own.


# One item in; its JSON out, fit to stand between single quotes.
_AS_JSON = "template --text " + quote("""{{. | json | replace "'" "\\\\u0027"}}""")
# One text in; the same out, between double quotes and escaped.
_AS_WORD = "template --text '{{. | json}}'"
_LIST_ITEMS = "exec --stdin json cat"
# Reads a value's items as a JSON list, then the value as text, and prints a list of that one value.
# The two are equal only for a list, which must not be spread.
AS_ONE_ITEM = (
    'read -r items; case $items in "$(cat)") printf "[%s]" "$items";; '
    '"[]") echo "[null]";; *) printf %s "$items";; esac'
)
_AS_ONE_ITEM = f"exec --json --stdin raw --shell {quote(AS_ONE_ITEM)}"


def tool_steps(step: StepOutline, outline: Outline) -> Iterator[ShortForm]:
    tool, args = step.get("tool"), js.coalesce(step.get("args"), {})
    action = step.get("action") or None
    if action is None and tool == "llm-task":
        action = "json"
    if not isinstance(tool, str) or any(key in step.node.fields for key in vocabulary.IN_LOBSTER):
        return
    if not isinstance(action, str) or not isinstance(args, dict):
        return  # the loader says what is missing
    if not isinstance(js.coalesce(step.get("session_key"), ""), str):
        return
    call = _Call(step, outline)
    fields = call.fields(tool, action, args)
    edits = splice.replace_fields(step.node, [*known_keys.TOOL_STEP, "stdin"], fields)
    if call.helpers:
        edits.append(splice.add_steps(call.holder.node, call.helpers))
    message = (
        "Lobster has no `tool` steps and refuses the whole file. "
        f"Write `pipeline: openclaw.invoke --tool {tool} …`."
    )
    yield ShortForm("tool-step", step.node.keys["tool"].start, message, edits)


class _Call:
    """Writes one `tool` step as an `openclaw.invoke` pipeline.

    Args that are known now go into `--args-json` as they are. For each of the others, a helper step
    prints the value as escaped JSON, and `--args-json` refers to that step's output. `helpers`
    collects those steps, to be put in front of `holder`.
    """

    def __init__(self, step: StepOutline, outline: Outline) -> None:
        self.step = step
        self.outline = outline
        # A branch cannot see its siblings' results, so its helpers go before the parallel step.
        self.holder = step.parent if step.parent and step.role == "branch" else step
        self.helpers: list[dict[str, js.Value]] = []

    def fields(self, tool: str, action: str, args: dict[str, js.Value]) -> dict[str, js.Value]:
        """The fields that take the place of `tool`, `action`, `args`, `session_key` and `stdin`."""
        stdin = self.step.get("stdin")
        stages: list[str] = []
        invoke = f"openclaw.invoke --tool {quote(tool)} --action {quote(action)}"
        if session_key := self.step.get("session_key"):
            invoke += f" --session-key {self._word(session_key, 'session_key')}"
        fields = {}
        if isinstance(stdin, str):
            fields["stdin"], stages = self._one_item(stdin, "input")
            invoke += " --each --item-key input"
        elif stdin is not None:
            args = {**args, "input": stdin}
        stages.append(f"{invoke} --args-json '{self._json(args, 'args')}'")
        if tool == "llm-task":
            stages += ["map --unwrap details", "map --unwrap json"]
        return {**fields, "pipeline": " | ".join(stages)}

    def _json(self, value: js.Value, name: str) -> str:
        """The value as JSON text, with a reference to a helper step for each computed part."""
        if isinstance(value, dict):
            pairs = (f"{_literal(key)}:{self._json(item, key)}" for key, item in value.items())
            return "{" + ",".join(pairs) + "}"
        if isinstance(value, list):
            return "[" + ",".join(self._json(item, name) for item in value) + "]"
        if not (isinstance(value, str) and self._is_computed(value)):
            return _literal(value)
        stdin, stages = self._one_item(value, name)
        return f"${self._helper(name, stdin, ' | '.join([*stages, _AS_JSON]))}.stdout"

    def _word(self, text: str, name: str) -> str:
        """The text as one word of a pipeline, with a helper step to quote it if it is computed."""
        if not self._is_computed(text):
            return quote(text)
        stdin, stages = self._one_item(text, name)
        return f"${self._helper(name, stdin, ' | '.join([*stages, _AS_WORD]))}.stdout"

    def _is_computed(self, text: str) -> bool:
        steps = (match[1] for match in REFERENCE.finditer(text))
        return bool(ARG.search(text)) or not self.outline.names.isdisjoint(steps)

    def _one_item(self, text: str, name: str) -> tuple[str, list[str]]:
        """A `stdin` and the stages that turn it into exactly one item."""
        reference = whole_reference(text)
        if not reference or self._is_surely_text(*reference.groups()):
            return text, []
        items = self._helper(f"{name}_items", reference[0], _LIST_ITEMS)
        return f"${items}.stdout\n{reference[0]}", [_AS_ONE_ITEM]

    def _is_surely_text(self, step_id: str, path: str) -> bool:
        """Whether the reference is the output of a command that always runs, and so one item."""
        source = self.outline.by_id.get(step_id)
        if path != "stdout" or source is None or source.role == "branch":
            return False
        may_not_run = source.condition or source.get("on_error") == "continue"
        return bool(source.shell or source.pipeline) and not may_not_run

    def _helper(self, name: str, stdin: str, pipeline: str) -> str:
        """Add a helper step that runs only when the call does, and return its id."""
        wanted = re.sub(r"[^\w-]+", "_", f"{self.step.id}_{name}", flags=re.ASCII)
        helper_id = self.outline.fresh_id(wanted)
        helper: dict[str, js.Value] = {"id": helper_id}
        if self.holder.condition:
            helper["when"] = self.holder.condition.value
        self.helpers.append({**helper, "stdin": stdin, "pipeline": pipeline})
        return helper_id


def _literal(value: js.Value) -> str:
    """JSON with no `'` to end the quotes around it, and no `$` for Lobster to expand."""
    return js.stringify(value).replace("'", "\\u0027").replace("$", "\\u0024")


# Finding them all, and rewriting them.


# Forms that overlap take a round each, and a step holds only a few.
_MAX_ROUNDS = 12


def find_short_forms(outline: Outline, built_in: Collection[str]) -> Iterator[ShortForm]:
    for step in outline.steps:
        yield from prompts_beside_approval(step)
        yield from bare_programs(step, built_in)
        yield from bare_args(step, outline)
        yield from tool_steps(step, outline)


@dataclass
class Rewrite:
    """A workflow's text on its way to portable form.

    Each round reads the text, and applies the edits of the short forms that do not overlap. The
    others are found again in the next round. The edits are kept, so that an offset in the result
    can be traced back. `found` has the first round's forms, whose offsets are the user's.
    """

    text: str
    is_json: bool = False
    found: list[ShortForm] = field(default_factory=list)
    _rounds: list[list[Edit]] = field(default_factory=list)

    def run(self, built_in: Collection[str] | None, root: Node | None = None) -> Outline:
        """Rewrite until nothing is left to rewrite. With no stage names, only read.

        `root` is the text's document, if the caller has already read it.
        """
        while True:
            outline = Outline(root or read_document(self.text, is_json=self.is_json))
            if built_in is None:
                return outline
            forms = list(find_short_forms(outline, built_in))
            edits = splice.compatible(form.edits for form in forms)
            if not edits or len(self._rounds) == _MAX_ROUNDS:
                return outline
            self.found = self.found or forms
            self._rounds.append(edits)
            self.text = splice.apply(self.text, edits)
            root = None

    def original_offset(self, offset: int) -> int:
        """Where an offset into the rewritten text was in the text as written."""
        for edits in reversed(self._rounds):
            offset = splice.offset_before(edits, offset)
        return offset
