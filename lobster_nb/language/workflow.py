"""A workflow as frozen models. Exactly what Lobster refuses to load is refused here.

A field is `Any` where Lobster checks nothing at load time, and unknown keys are ignored, as they
are there. Doubts about those are the linter's business.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, ValidationInfo, model_validator

from lobster_nb.errors import Place
from lobster_nb.language import js, schema, vocabulary
from lobster_nb.language.outline import Outline, is_approval
from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml.document import Node

Milliseconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
# The upper limit is the longest delay that a JavaScript timer can hold.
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
        """The shell text. `run` hides `command` even when it is empty."""
        return self.run if "run" in self.model_fields_set else self.command

    @property
    def runs_when(self) -> js.Value:
        """The condition. `condition` is another name for `when`, which wins over it."""
        return self.condition if self.when is None else self.when


class Branch(Action):
    """One of the things that a `parallel` step does at once."""

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if bool(self.shell) == bool(self.pipeline):
            raise ValueError("A branch needs exactly one of `run`, `command` and `pipeline`.")
        return self


class BodyStep(Action):
    """A step inside a `for_each` loop."""

    @model_validator(mode="before")
    @classmethod
    def _is_plain(cls, data: Any) -> Any:
        if isinstance(data, dict):
            if is_approval(data.get("approval")) or isinstance(data.get("input"), dict):
                raise ValueError("A gate cannot sit inside a loop. Put it before or after.")
            if any(js.truthy(data.get(key)) for key in vocabulary.CONTAINERS):
                raise ValueError("A loop's step cannot hold `workflow`, `parallel` or `for_each`.")
        return data

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if bool(js.trim(self.run + self.command)) == bool(js.trim(self.pipeline)):
            raise ValueError("A loop's step needs exactly one of `run`, `command` and `pipeline`.")
        return self


class Parallel(_Model):
    """The `parallel:` mapping. A `timeout_ms` of 0 stands for none."""

    branches: list[Branch] = Field(min_length=1)
    wait: Literal["all", "any"] = "all"
    timeout_ms: Timeout = 0


class Loop(_Model):
    """The keys of a `for_each` step that describe its loop."""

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
    """How often a failing step is tried. `max` counts the first attempt."""

    max: int = Field(default=1, ge=1)
    backoff: Literal["fixed", "exponential"] = "fixed"
    delay_ms: Milliseconds = 1000
    max_delay_ms: Milliseconds = 30_000
    jitter: bool = False


class InputRequest(_Model):
    """What an `input` step asks, and the shape that the answer must have."""

    prompt: str
    responseSchema: Any
    defaults: Any = js.UNDEFINED

    @model_validator(mode="after")
    def _schema_is_sound(self, info: ValidationInfo) -> Self:
        find_fault = schema.fault_in
        if info.context and info.context["has_started"]:
            find_fault = schema.fault_in_compiling
        if fault := find_fault(self.responseSchema):
            raise ValueError(f"`responseSchema` is not a usable JSON Schema: {fault}")
        return self


# The settings of `approval` that say who may answer: each one's other spelling, and its type.
IDENTITY_KEYS = {
    "initiatedBy": ("initiated_by", str),
    "requiredApprover": ("required_approver", str),
    "requireDifferentApprover": ("require_different_approver", bool),
}


class Step(Action):
    """A step at the top of the workflow. Only these can be gates or hold other steps."""

    workflow: str = ""
    workflow_args: dict[str, Any] = {}
    parallel: Parallel | None = None
    loop: Loop | None = Field(default=None, alias="<loop>")
    tool: Any = None  # only a short form that could not be rewritten still has this
    approval: Any = None
    input: InputRequest | None = None
    timeout_ms: Timeout = 0
    retry: Retry = Retry.model_construct()
    on_error: Literal["stop", "continue", "skip_rest"] = "stop"

    @property
    def is_gate(self) -> bool:
        return is_approval(self.approval)

    @property
    def children(self) -> list[Action]:
        """Its parallel branches or its loop's steps."""
        if self.parallel:
            return list(self.parallel.branches)
        return list(self.loop.steps) if self.loop else []

    @model_validator(mode="before")
    @classmethod
    def _gather_loop(cls, data: Any) -> Any:
        # The loop's keys stand beside the step's own, and count only next to `for_each`.
        if isinstance(data, dict) and "for_each" in data:
            return {**data, "<loop>": data}
        return data

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        if fault := next(self._faults(), None):
            raise ValueError(fault)
        return self

    def _faults(self) -> Iterator[str]:
        """What is wrong with the keys taken together. Only the first fault is reported."""
        for key in ("parallel", "input", "workflow"):
            if key in self.model_fields_set and not js.trim(str(getattr(self, key) or "")):
                yield f"`{key}` is empty. Fill it in or remove it."
        parts = [self.shell, self.pipeline, self.workflow, self.parallel, self.loop, self.input]
        given = [part for part in parts if part]
        kinds = ", ".join(f"`{kind}`" for kind in (*vocabulary.ACTIONS, *vocabulary.CONTAINERS))
        if len(given) > 1:
            yield f"A step takes only one of {kinds} and `input`. Split it in two."
        if not given and not self.is_gate:
            if self.tool:
                yield (
                    "Lobster has no `tool` step. A cell and `lint --fix` rewrite one that has an "
                    "`action`, a mapping as its `args`, and text as any `session_key`."
                )
            yield f"This step has nothing to do. Give it one of {kinds}, `approval` and `input`."
        if self.is_gate and (self.input or self.loop):
            yield "`approval` cannot stand beside `input` or `for_each`. Give it its own step."
        if self.loop and not js.is_nullish(self.stdin):
            yield "A `for_each` step takes no `stdin`. Give it to a step inside the loop."
        yield from _identity_faults(_as_mapping(self.approval))


def _identity_faults(settings: dict[str, js.Value]) -> Iterator[str]:
    """What is wrong with the settings that say who may approve."""
    expected = {str: "text", bool: "true or false"}
    for camel, (snake, kind) in IDENTITY_KEYS.items():
        for key in settings.keys() & {camel, snake}:
            if not isinstance(settings[key], kind):
                yield f"`approval.{key}` should be {expected[kind]}."


def _as_mapping(value: js.Value) -> dict[str, js.Value]:
    """Lobster ignores an `env`, `args` or other group of settings that is no mapping."""
    return value if isinstance(value, dict) else {}


class CostLimit(_Model):
    """What the run's model calls may cost. Lobster takes the amount as a number or as text."""

    max_usd: Any
    action: Literal["warn", "stop"] = "warn"

    @model_validator(mode="after")
    def _is_an_amount(self) -> Self:
        if not 0 <= js.to_number(self.max_usd) < math.inf:
            raise ValueError("`max_usd` should be a number that is not negative.")
        return self


class Workflow(_Model):
    """A whole file. Without `cost_limit`, the limit is one that is never reached."""

    steps: list[Step] = Field(min_length=1)
    name: Any = None
    args: Any = None
    env: Any = None
    cwd: Any = None
    cost_limit: CostLimit = CostLimit.model_construct(max_usd=math.inf)

    @property
    def defaults(self) -> dict[str, js.Value]:
        """The value of each arg that declares a default."""
        declared = _as_mapping(self.args).items()
        return {name: arg["default"] for name, arg in declared if "default" in _as_mapping(arg)}

    def variables_for(self, step: Step, child: Action | None = None) -> dict[str, js.Value]:
        """The `env:` that applies. Values that are not text are dropped, and so hide nothing."""
        layers = [_as_mapping(self.env), _as_mapping(step.env)]
        if isinstance(child, Branch):
            # A branch's mapping is merged with its step's before anything is dropped.
            layers[-1] = layers[-1] | _as_mapping(child.env)
        elif child:
            layers.append(_as_mapping(child.env))
        entries = (entry for layer in layers for entry in layer.items())
        return {name: value for name, value in entries if isinstance(value, str)}


def read_workflow(root: Node, has_started: bool = False) -> Workflow | list[SourceError]:
    """The workflow, or every reason why Lobster would not load it."""
    faults = list(_repeated_ids(root))
    try:
        workflow = Workflow.model_validate(root.value, context={"has_started": has_started})
    except ValidationError as error:
        found = [describe_invalid(root, details) for details in error.errors()]
        return sorted(faults + found, key=lambda fault: fault.offset)
    return faults or workflow


def step_places(root: Node, place: Callable[[int], Place]) -> dict[tuple[str, ...], Place]:
    """Where each step does its work, by its path of ids."""
    places = {}
    for step in Outline(root).steps:
        path: tuple[str, ...] = (step.parent.id, step.id) if step.parent else (step.id,)
        work = step.shell or step.pipeline or step.node
        places[path] = place(work.start)
    return places


def _repeated_ids(root: Node) -> Iterator[SourceError]:
    """Steps and branches share one set of ids. A loop checks its own steps."""
    seen = set()
    for step in Outline(root).steps:
        if step.role != "body" and (node := step.node.string("id")):
            if step.id in seen:
                yield SourceError(f"The id `{step.id}` is already taken. Rename one.", node.start)
            seen.add(step.id)


# Why a document does not fit its model, said to the person who wrote it.


# Our words for pydantic's types of error.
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
    """One of pydantic's complaints about a document, in the document's own terms.

    The complaint's path is followed down the document as far as it exists, so a missing key is
    reported at the mapping that lacks it. The last id on the way names the step. `<loop>` is not
    in the document: it is the alias under which a step's model gathers its loop.
    """
    if root.value is None:
        return SourceError("The file is empty.", 0)
    node, offset, step, subject = root, root.start, None, "The file"
    for part in details["loc"]:
        if isinstance(part, int) and part < len(node.items):
            node, subject = node.items[part], f"Each entry of {subject}"
            offset = node.start
            if name := node.string("id"):
                step = name.value
        elif part != "<loop>":
            subject = f"`{part}`"
            if part in node.keys:
                offset = node.keys[part].start
            node = node.fields.get(part, node)
    if details["type"] == "value_error":
        return SourceError(str(details["ctx"]["error"]), offset, step)
    expectation = _EXPECTATIONS.get(details["type"], details["msg"].removeprefix("Input "))
    return SourceError(f"{subject} {expectation}.", offset, step)
