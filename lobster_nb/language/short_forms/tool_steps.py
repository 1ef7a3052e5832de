"""`tool:` steps: exactly one call of a gateway tool, whatever the data holds.

Lobster pastes references into a pipeline's text unescaped, and spreads a list into several items.
So each value that is known only at run time is prepared by a small step of its own.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.language import js, known_keys, step_kinds
from lobster_nb.language.outline import Outline, StepOutline
from lobster_nb.language.pipeline import quote
from lobster_nb.language.references import ARG, REFERENCE, whole_reference
from lobster_nb.language.short_forms.form import ShortForm
from lobster_nb.language.yaml import splice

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
    if not isinstance(tool, str) or any(key in step.node.fields for key in step_kinds.IN_LOBSTER):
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
        self.holder = step
        if step.parent and step.role == "branch":
            self.holder = step.parent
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
