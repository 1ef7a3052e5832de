"""A workflow as frozen models. Exactly what Lobster refuses to load is refused here."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from lobster_nb.errors import Place
from lobster_nb.language import js, schema
from lobster_nb.language.outline import Outline, is_approval
from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml.nodes import Node

Milliseconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Timeout = Annotated[int, Field(ge=1, le=2**31 - 1)]


class _Model(BaseModel):
    # A default stands for a missing key. An explicit null is an error, as it is in Lobster.
    model_config = ConfigDict(frozen=True, strict=True, defer_build=True)


class Action(_Model):
    """What steps, parallel branches and loop bodies have in common."""

    id: str = Field(min_length=1)
    run: str = ""
    command: str = ""
    pipeline: str = ""
    stdin: Any = js.UNDEFINED
    env: Any = None
    cwd: Any = None
    when: Any = None
    condition: Any = None

    @property
    def shell(self) -> str:
        return self.run if "run" in self.model_fields_set else self.command

    @property
    def runs_when(self) -> js.Value:
        return self.condition if self.when is None else self.when


class Branch(Action):
    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if bool(self.shell) == bool(self.pipeline):
            raise ValueError("A branch needs exactly one of `run`, `command` and `pipeline`.")
        return self


class BodyStep(Action):
    @model_validator(mode="before")
    @classmethod
    def _is_plain(cls, data: Any) -> Any:
        if isinstance(data, dict):
            if is_approval(data.get("approval")) or isinstance(data.get("input"), dict):
                raise ValueError("A gate cannot sit inside a loop. Put it before or after.")
            if any(js.truthy(data.get(key)) for key in ("workflow", "parallel", "for_each")):
                raise ValueError("A loop's step cannot hold `workflow`, `parallel` or `for_each`.")
        return data

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if bool(js.trim(self.run + self.command)) == bool(js.trim(self.pipeline)):
            raise ValueError("A loop's step needs exactly one of `run`, `command` and `pipeline`.")
        return self


class Parallel(_Model):
    branches: list[Branch] = Field(min_length=1)
    wait: Literal["all", "any"] = "all"
    timeout_ms: Timeout = 0


class Loop(_Model):
    for_each: str
    steps: list[BodyStep] = Field(min_length=1)
    item_var: str = "item"
    index_var: str = "index"
    batch_size: int = Field(default=1, ge=1)
    pause_ms: Milliseconds = 0

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        names = [self.item_var, self.index_var, *(step.id for step in self.steps)]
        if len(set(names)) < len(names):
            raise ValueError("The loop's step ids, `item_var` and `index_var` must all differ.")
        return self


class Retry(_Model):
    max: int = Field(default=1, ge=1)
    backoff: Literal["fixed", "exponential"] = "fixed"
    delay_ms: Milliseconds = 1000
    max_delay_ms: Milliseconds = 30_000
    jitter: bool = False


class Form(_Model):
    prompt: str
    responseSchema: Any
    defaults: Any = js.UNDEFINED

    @model_validator(mode="after")
    def _schema_is_sound(self) -> Self:
        if fault := schema.fault_in(self.responseSchema):
            raise ValueError(f"`responseSchema` is not a usable JSON Schema: {fault}")
        return self


IDENTITY_KEYS = {
    "initiatedBy": ("initiated_by", str),
    "requiredApprover": ("required_approver", str),
    "requireDifferentApprover": ("require_different_approver", bool),
}


class Step(Action):
    workflow: str = ""
    workflow_args: dict[str, Any] = {}
    parallel: Parallel | None = None
    loop: Loop | None = Field(default=None, alias="<loop>")
    tool: Any = None  # only a short form that could not be rewritten still has this
    approval: Any = None
    input: Form | None = None
    timeout_ms: Timeout = 0
    retry: Retry = Retry()
    on_error: Literal["stop", "continue", "skip_rest"] = "stop"

    @property
    def is_gate(self) -> bool:
        return is_approval(self.approval)

    @property
    def children(self) -> list[Action]:
        return [
            *(self.parallel.branches if self.parallel else self.loop.steps if self.loop else [])
        ]

    @model_validator(mode="before")
    @classmethod
    def _gather_loop(cls, data: Any) -> Any:
        # The loop's keys stand beside the step's own, and count only next to `for_each`.
        return {**data, "<loop>": data} if isinstance(data, dict) and "for_each" in data else data

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if fault := next(self._faults(), None):
            raise ValueError(fault)
        return self

    def _faults(self) -> Iterator[str]:
        for key in ("parallel", "input", "workflow"):
            if key in self.model_fields_set and not js.trim(str(getattr(self, key) or "")):
                yield f"`{key}` is empty. Fill it in or remove it."
        parts = [self.shell, self.pipeline, self.workflow, self.parallel, self.loop, self.input]
        kinds = "`run`, `command`, `pipeline`, `workflow`, `parallel`, `for_each`"
        if sum(map(bool, parts)) > 1:
            yield f"A step takes only one of {kinds} and `input`. Split it in two."
        if not any(parts) and not self.is_gate:
            if self.tool:
                yield "A `tool` step needs an `action`, and `args` that are a mapping."
            yield f"This step has nothing to do. Give it one of {kinds}, `approval` and `input`."
        if self.is_gate and (self.input or self.loop):
            yield "`approval` cannot stand beside `input` or `for_each`. Give it its own step."
        if self.loop and not js.is_nullish(self.stdin):
            yield "A `for_each` step takes no `stdin`. Give it to a step inside the loop."
        settings = self.approval if isinstance(self.approval, dict) else {}
        for camel, (snake, kind) in IDENTITY_KEYS.items():
            for key in settings.keys() & {camel, snake}:
                if not isinstance(settings[key], kind):
                    yield f"`approval.{key}` should be {'text' if kind is str else 'true or false'}."


class CostLimit(_Model):
    max_usd: Any
    action: Literal["warn", "stop"] = "warn"

    @model_validator(mode="after")
    def _is_an_amount(self) -> Self:
        if not 0 <= js.to_number(self.max_usd) < math.inf:
            raise ValueError("`max_usd` should be a number that is not negative.")
        return self


class Workflow(_Model):
    steps: list[Step] = Field(min_length=1)
    name: Any = None
    args: Any = None
    env: Any = None
    cwd: Any = None
    cost_limit: CostLimit = CostLimit.model_construct(max_usd=math.inf)

    @property
    def defaults(self) -> dict[str, js.Value]:
        declared = self.args.items() if isinstance(self.args, dict) else ()
        return {k: v["default"] for k, v in declared if isinstance(v, dict) and "default" in v}

    def variables_for(self, step: Step, child: Action | None = None) -> dict[str, js.Value]:
        """The `env:` that applies. Values that are not text are dropped, and so hide nothing."""
        layers = [self.env, step.env, child and child.env]
        flow, own, inner = (layer if isinstance(layer, dict) else {} for layer in layers)
        # A branch's mapping is merged with its step's before anything is dropped.
        merged = [flow, own | inner] if isinstance(child, Branch) else [flow, own, inner]
        return {k: v for layer in merged for k, v in layer.items() if isinstance(v, str)}


def read_workflow(root: Node) -> Workflow | list[SourceError]:
    """The workflow, or every reason why Lobster would not load it."""
    faults = list(_repeated_ids(root))
    try:
        workflow = Workflow.model_validate(root.value)
    except ValidationError as error:
        found = [describe_invalid(root, details) for details in error.errors()]
        return sorted(faults + found, key=lambda fault: fault.offset)
    return faults or workflow


def step_places(root: Node, place: Callable[[int], Place]) -> dict[tuple[str, ...], Place]:
    """Where each step does its work, by its path of ids."""
    return {
        (step.parent.id, step.id) if step.parent else (step.id,): place(
            (step.shell or step.pipeline or step.node).start
        )
        for step in Outline(root).steps
    }


def _repeated_ids(root: Node) -> Iterator[SourceError]:
    seen = set()
    for step in Outline(root).steps:
        if step.role != "body" and (node := step.node.string("id")):
            if step.id in seen:
                yield SourceError(f"The id `{step.id}` is already taken. Rename one.", node.start)
            seen.add(step.id)


_EXPECTATIONS = {
    "model_type": "should be a mapping of keys to values",
    "dict_type": "should be a mapping of keys to values",
    "list_type": "should be a list",
    "string_type": "should be text; put it in quotes",
    "string_too_short": "should not be empty",
    "too_short": "should not be empty",
    "int_type": "should be a whole number, without quotes",
    "float_type": "should be a number, without quotes",
    "bool_type": "should be true or false",
    "missing": "is missing",
    "extra_forbidden": "is not a key of this format",
}


def describe_invalid(root: Node, details: Any) -> SourceError:
    """One of pydantic's complaints about a document, in the document's own terms."""
    if root.value is None:
        return SourceError("The file is empty.", 0)
    node, offset, step, subject = root, root.start, None, "The file"
    for part in details["loc"]:
        if isinstance(part, int) and part < len(node.items):
            node, subject = node.items[part], f"Each entry of {subject}"
            offset = node.start
            step = name.value if (name := node.string("id")) else step
        elif part != "<loop>":
            subject = f"`{part}`"
            offset = node.keys[part].start if part in node.keys else offset
            node = node.fields.get(part, node)
    if details["type"] == "value_error":
        return SourceError(str(details["ctx"]["error"]), offset, step)
    expectation = _EXPECTATIONS.get(details["type"], details["msg"].removeprefix("Input "))
    return SourceError(f"{subject} {expectation}.", offset, step)
