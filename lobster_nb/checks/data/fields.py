"""The step that a warning is about, as its author wrote it."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from lobster_nb.engine.context import Missing
from lobster_nb.language import conditions, js
from lobster_nb.language.program import Program
from lobster_nb.language.references import FIELDS, follow
from lobster_nb.language.step_tree import StepPath
from lobster_nb.language.workflow import Action, Step
from lobster_nb.phrases import closest, counted, printable, shortened
from lobster_nb.tools.calls import CallLog, DataWarning
from lobster_nb.tools.secrets import Redactor


@dataclass(frozen=True)
class WrittenStep:
    """A step's place in a run. Nothing is looked up until a warning needs it."""

    path: StepPath
    programs: tuple[Program, ...]  # its workflow, after those that hold it
    env: Mapping[str, str]
    run_redactor: Callable[[], Redactor]

    @property
    def program(self) -> Program:
        return self.programs[-1]

    @property
    def outer(self) -> StepPath:
        """The `workflow:` steps that lead to its file."""
        return self.path[: len(self.programs) - 1]

    @property
    def ids(self) -> StepPath:
        """Its path within its own file."""
        return self.path[len(self.programs) - 1 :]

    @property
    def label(self) -> str:
        return f"Step `{self.path[-1]}` ({self.program.places[self.ids]})"

    def top_step(self, name: str) -> Step | None:
        """The step with this id at the top of the same file."""
        if self.program.workflow:
            for step in self.program.workflow.steps:
                if step.id == name:
                    return step
        return None

    @cached_property
    def written(self) -> str:
        """Its command or pipeline, before any reference is filled in."""
        holder = self.top_step(self.ids[0])
        if holder is None:
            return self.program.text
        actions: list[Action] = [*holder.children, holder]
        action = next(each for each in actions if each.id == self.ids[-1])
        return action.shell or action.pipeline

    def path_of(self, name: str) -> StepPath:
        """The path of the step that `$name` means here."""
        places = self.program.places
        for ids in ((self.ids[0], name), (name,), *places):
            if ids in places and ids[-1] == name:
                return (*self.outer, *ids)
        return self.path

    def hide(self, text: str) -> str:
        """The text without secrets, including those in the `env:` of steps that made no call."""
        redactor = self.run_redactor()
        redactor.learn_variables(self.env)
        return redactor.text(text)


# Why a reference found nothing, and whether its author meant it to.


# A result has these only when something has happened to its step, so asking is how one finds out.
_OCCASIONAL = FIELDS - {"id", "stdout", "json"}
_MAX_SEARCHED = 200
_MAX_LISTED = 8


class Gap(NamedTuple):
    """Where a reference's path leaves the data."""

    step: str
    found: list[str]  # the names that led somewhere
    holder: js.Value  # what they led to
    rest: list[str]  # the name that is missing, and those after it

    @property
    def reached(self) -> str:
        return ".".join([f"${self.step}", *self.found])


def find_gap(missing: Missing) -> Gap | None:
    """The gap, or None if the state of the step explains it."""
    result = missing.scope.results[missing.step]
    if "skipped" in result or "error" in result:
        return None
    names = missing.path.split(".")
    holder: js.Value = result
    depth = 0
    while (inner := follow(holder, names[depth])) is not js.UNDEFINED:
        holder = inner
        depth += 1
    if depth == 0 and names[0] in _OCCASIONAL:
        return None
    return Gap(missing.step, names[:depth], holder, names[depth:])


def has_path(value: js.Value, names: list[str]) -> bool:
    for name in names:
        value = follow(value, name)
    return value is not js.UNDEFINED


def judge(missing: Missing, gap: Gap, site: WrittenStep, log: CallLog) -> DataWarning | None:
    """The warning for this gap, unless nothing is a fair answer here."""
    source = site.top_step(gap.step)
    if source and gap.found[:1] == ["json"] and _names_child(gap, site):
        # A branch that lost its race, or a loop's step that was skipped, leaves no field.
        result = missing.scope.results.get(gap.rest[0])
        if result is None:
            return None
        gap = Gap(gap.rest[0], [], result, ["json", *gap.rest[1:]])
    is_probe = _tests_presence(missing)
    opening = f"{site.label}: `${missing.step}.{missing.path}` finds nothing"
    if not gap.found and gap.rest[0] == "json" and "stdout" in gap.holder:
        if is_probe and not js.trim(gap.holder["stdout"]):
            return None
        return DataWarning("not-json", site.path, f"{opening}, {_why_not_json(gap, site, log)}")
    if not gap.found and gap.rest[0] in FIELDS and source and source.stdin is not js.UNDEFINED:
        return None  # a gate passes its `stdin` on, and that was judged where it was read
    advice = _correction(gap)
    if advice is None:
        if is_probe or (missing.condition and _is_empty_handed(gap)):
            return None
        advice = _what_is_there(gap)
    return DataWarning("reference", site.path, f"{opening}. {advice}")


def _names_child(gap: Gap, site: WrittenStep) -> bool:
    """Whether the missing name is the id of a branch, or of a loop's step in one of its rows."""
    source = site.top_step(gap.step)
    if source is None or gap.rest[0] not in [child.id for child in source.children]:
        return False
    if source.loop:
        return len(gap.found) == 2
    return len(gap.found) == 1


def _tests_presence(missing: Missing) -> bool:
    """Whether the condition asks if the field, or one that holds it, is there at all."""
    if not missing.condition:
        return False
    tree = conditions.parse_condition(missing.condition)
    tested = [tree]
    for part in conditions.walk(tree):
        if isinstance(part, conditions.Operation):
            is_logic = part.sign not in conditions.COMPARISONS
            if is_logic or conditions.Constant(None) in part.operands:
                tested += part.operands
    for part in tested:
        if isinstance(part, conditions.Reference) and part.step == missing.step:
            is_on_the_way = f"{missing.path}.".startswith(f"{part.path}.")
            value = conditions.evaluate(part, missing.scope)
            if is_on_the_way and not js.truthy(value):
                return True
    return False


def _is_empty_handed(gap: Gap) -> bool:
    """Whether the data says "none": a null, or a list that is too short."""
    return gap.holder is None or (isinstance(gap.holder, list) and js.is_index(gap.rest[0]))


def _why_not_json(gap: Gap, site: WrittenStep, log: CallLog) -> str:
    output = js.trim(gap.holder["stdout"])
    if output:
        # Secrets go before the cut, which could leave half of one.
        start = printable(shortened(site.hide(output).splitlines()[0], 60))
        return (
            f"because the output of `{gap.step}` is not JSON. It starts with `{start}`. "
            f"Print one JSON value and send all else to stderr with `>&2`, "
            f"or read the text as `${gap.step}.stdout`."
        )
    if any(each.origin == "mocked" for each in log.under(site.path_of(gap.step))):
        return f"because `{gap.step}` printed nothing. Give its mock a reply with `json=`."
    return f"because `{gap.step}` printed nothing. Make it print JSON, such as `[]` or `null`."


def _correction(gap: Gap) -> str | None:
    """What was most likely meant, if the data shows it."""
    name, after = gap.rest[0], gap.rest[1:]
    if name == "length" and isinstance(gap.holder, list | str):
        advice = "A reference has no `.length`. Print the count in a step, as with `jq length`"
        if isinstance(gap.holder, list):
            return f"{advice}, or test `{gap.reached}.0` for a first item."
        return f"{advice}."
    if js.is_index(name) and isinstance(gap.holder, list):
        return None
    names = _deeper(gap.holder, name) or _respelled(gap, name)
    if names:
        meant = ".".join([gap.reached, *names, *after])
        if isinstance(gap.holder, list):
            return f"`{gap.reached}` is a list. Write `{meant}`, or go through it with `for_each`."
        return f"Did you mean `{meant}`?"
    if js.is_index(name) and after and has_path(gap.holder, after):
        return f"`{gap.reached}` is not a list. Write `{'.'.join([gap.reached, *after])}`."
    return None


def _deeper(holder: js.Value, name: str) -> list[str] | None:
    """The shortest way down to a field of this very name. Of a list, the first item is searched."""
    waiting: deque[tuple[list[str], js.Value]] = deque([([], holder)])
    for _ in range(_MAX_SEARCHED):
        if not waiting:
            break
        names, value = waiting.popleft()
        if isinstance(value, list) and value:
            waiting.append(([*names, "0"], value[0]))
        elif isinstance(value, dict):
            if value.get(name, js.UNDEFINED) is not js.UNDEFINED:
                return [*names, name]
            for key, inner in islice(value.items(), _MAX_SEARCHED):
                if isinstance(inner, list | dict):
                    waiting.append(([*names, key], inner))
    return None


def _respelled(gap: Gap, name: str) -> list[str] | None:
    """The way to a field whose name is nearly this one."""
    holder, way = gap.holder, []
    if isinstance(holder, list) and holder:
        holder, way = holder[0], ["0"]
    if not isinstance(holder, dict):
        return None
    known = set(islice(holder, _MAX_SEARCHED))
    if not gap.found:
        known |= _OCCASIONAL
    near = closest(name, sorted(known - {name}))
    if near is None:
        return None
    return [*way, near]


def _what_is_there(gap: Gap) -> str:
    holder = gap.holder
    if isinstance(holder, dict) and holder:
        fields = ", ".join(f"`{printable(key)}`" for key in islice(holder, _MAX_LISTED))
        if len(holder) > _MAX_LISTED:
            fields += f" and {counted(len(holder) - _MAX_LISTED, 'other')}"
        return f"`{gap.reached}` has {fields}. Use one of those, or test for it in a `when:`."
    if isinstance(holder, list) and js.is_index(gap.rest[0]):
        item = f"{gap.reached}.{gap.rest[0]}"
        return f"The list has no such item. Add `when: {item}` to skip the step then."
    if isinstance(holder, list):
        return f"`{gap.reached}` is a list. Pick an item, as in `{gap.reached}.0`."
    if holder is None or isinstance(holder, dict):
        return f"`{gap.reached}` is `{js.stringify(holder)}`. Test for the field in a `when:`."
    return f"`{gap.reached}` is a single value with no fields. Write `{gap.reached}`."
