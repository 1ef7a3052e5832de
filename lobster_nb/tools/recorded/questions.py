"""What a call asks of a model, what came back, and which earlier call was about the same thing."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import NamedTuple

from lobster_nb.engine.ports import Reply
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.language import js
from lobster_nb.tools.calls import LLM_TOOL, Call, describe, invoked_by, script_of
from lobster_nb.tools.replies import answer_in

# What `llm.invoke` adds to the prompt that it sends to a gateway.
_SCHEMA_LEAD = "\n\nReturn JSON matching this JSON Schema: "
_RETRY_LEAD = "\n\nCorrect the previous validation failure: "


class Question(NamedTuple):
    """Each part is text, and is empty if the call has none."""

    prompt: str
    input: str = ""
    schema: str = ""
    model: str = ""
    is_retry: bool = False  # the answer before it did not fit the schema


def asks_a_model(call: Call) -> bool:
    if script := script_of(call):
        return LLM_TOOL in script and any(name in script for name in INVOKE_STAGES)
    stage = invoked_by(call.argv) if call.argv else None
    return (stage.option("tool") if stage else call.tool) == LLM_TOOL


def question_of(call: Call) -> Question:
    """For a call that is not plainly a model's, its words stand for the prompt."""
    args = call.args
    if call.argv and (stage := invoked_by(call.argv)):
        args = js.parse_or_undefined(js.to_text(stage.option("args-json")))
    if not (isinstance(args, dict) and asks_a_model(call)):
        return Question(describe(call), _as_text(args) if call.tool else call.stdin)
    prompt, is_retry, _ = _as_text(args.get("prompt")).partition(_RETRY_LEAD)
    prompt, _, schema = prompt.partition(_SCHEMA_LEAD)
    return Question(
        prompt,
        _as_text(js.coalesce(args.get("input"), args.get("artifacts"))),
        schema or _as_text(js.coalesce(args.get("schema"), args.get("outputSchema"))),
        "/".join(_as_text(args[key]) for key in ("provider", "model") if args.get(key)),
        bool(is_retry) or "retryContext" in args,
    )


def _as_text(value: js.Value) -> str:
    if js.is_nullish(value) or value == []:
        return ""
    return value if isinstance(value, str) else js.stringify_sorted(value)


def answer_of(reply: Reply) -> js.Value:
    """The model's answer without its wrapping. Any other reply gives its JSON, or else its text."""
    value = js.parse_or_undefined(reply.stdout)
    if value is js.UNDEFINED:
        return reply.stdout.strip()
    # The program `openclaw.invoke` prints a list of one result.
    result = value[0] if isinstance(value, list) and len(value) == 1 else value
    return js.coalesce(answer_in(result), js.field(js.field(result, "output"), "text"), value)


def is_right(answer: js.Value, right: js.Value) -> bool:
    """Of an object, at any depth, only the fields that `right` has are compared."""
    if isinstance(right, dict) and isinstance(answer, dict):
        return all(key in answer and is_right(answer[key], right[key]) for key in right)
    if isinstance(right, list) and isinstance(answer, list):
        return len(right) == len(answer) and all(map(is_right, answer, right))
    return js.stringify(answer) == js.stringify(right)


class Pairing:
    """Finds the earlier question that was about the same thing, although the prompt has been edited.

    Mostly the input tells. Where a loop writes each item into the prompt, the item is known by the
    words that the other rounds' prompts lack. If several fit, they are taken in their order.
    """

    def __init__(self, earlier: Mapping[int, Question]) -> None:
        self._earlier = earlier
        self._paired: dict[Question, int | None] = {}
        prompts = [_words(each.prompt) for each in earlier.values()]
        self._in_every_prompt = frozenset.intersection(*prompts) if prompts else frozenset()
        for index, question in earlier.items():
            self._paired.setdefault(question, index)
        self._taken: set[int | None] = set()

    def find(self, question: Question, used: Collection[int] = ()) -> int | None:
        if question not in self._paired:
            fitting = sorted(
                self._fitting(question),
                key=lambda index: (
                    self._earlier[index].is_retry != question.is_retry,
                    index in self._taken or index in used,
                ),
            )
            self._paired[question] = next(iter(fitting), None)
        self._taken.add(self._paired[question])
        return self._paired[question]

    def _fitting(self, question: Question) -> list[int]:
        earlier, words = self._earlier, _words(question.prompt) | _words(question.input)
        same = [index for index in earlier if earlier[index].input == question.input]
        if question.input and len(same) == 1:
            return same
        # The input may have been given more fields, or moved into the prompt.
        pool = same or [index for index in earlier if _words(earlier[index].input) <= words]
        return [
            index
            for index in pool
            if _words(earlier[index].prompt) - self._in_every_prompt <= words
        ]


@lru_cache(maxsize=4096)
def _words(text: str) -> frozenset[str]:
    # Chinese has no spaces, so each of its characters counts as a word.
    return frozenset(re.findall(r"[\u2e80-\u9fff]|[^\W\u2e80-\u9fff]+", text))
