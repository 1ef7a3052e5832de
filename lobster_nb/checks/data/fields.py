"""References that find nothing, and whether their author meant them to."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Hashable, Iterator
from itertools import islice
from typing import NamedTuple

from lobster_nb.checks.data.step import WrittenStep
from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.engine.context import Missing
from lobster_nb.language import conditions, js
from lobster_nb.language.references import FIELDS, follow
from lobster_nb.language.step_tree import ResultField
from lobster_nb.phrases import closest, counted, printable, shortened
from lobster_nb.tools.calls import CallLog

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


@rule("missing-field", "error", Missing)
def missing_field(missing: Missing, site: WrittenStep) -> Iterator[Finding]:
    """A reference finds nothing, or `.json` reads what is not JSON."""
    gap = find_gap(missing)
    if gap is None:
        return
    source = site.path_of(gap.step)
    if gap.rest[0] == "details" and ("unwrapped-mock", source) in site.noted:
        return  # the reference is right, and the mock is at fault
    # One mistake is one finding, at the first step that makes it: a workflow's `env` would
    # otherwise repeat it at every step.
    reference, workflow = f"${missing.step}.{missing.path}", site.program.workflow
    owner = site.outer if workflow and reference in str(workflow.env) else site.path
    if not site.is_first(owner, reference, missing.condition, _shape(gap)):
        return
    message = _explained(missing, gap, site)
    if message and site.is_first(owner, reference) and not _some_item_has(missing, site):
        field = ResultField(source, tuple(missing.path.split(".")))
        severity = "warning" if _is_optional_response(gap, site) else "error"
        yield finding_at(site, message, subject=field, severity=severity)


@rule("reads-skipped-step", "warning", Missing)
def reads_skipped_step(missing: Missing, site: WrittenStep) -> Iterator[Finding]:
    """A step reads the output of a step that was skipped, and so gets nothing."""
    is_output = missing.path.partition(".")[0] in ("json", "stdout", "response")
    if missing.condition or not is_output or "skipped" not in missing.scope.results[missing.step]:
        return
    name, workflow = missing.step, site.program.workflow
    is_inherited = workflow and f"${name}." in str(workflow.env)
    if not is_inherited and site.is_first("skipped", site.path, name):
        yield finding_at(
            site,
            f"`${name}.{missing.path}` is empty, since `{name}` was skipped. To skip this step "
            f'too, write `when: "!${name}.skipped"`.',
            subject=name,
        )


def _shape(gap: Gap) -> Hashable:
    """What a judgement depends on, as opposed to the values, which differ in every round."""
    if not isinstance(gap.holder, dict):
        return len(gap.found), type(gap.holder).__name__, bool(gap.holder)
    return len(gap.found), tuple(gap.holder), bool(gap.holder.get("stdout"))


def _some_item_has(missing: Missing, site: WrittenStep) -> bool:
    """Whether it is a field of a loop's item that another item has."""
    holder, (source, *field) = site.top_step(site.ids[0]), missing.path.split(".")
    if not (holder and holder.loop and len(site.ids) > 1 and source == "json"):
        return False
    if missing.step != holder.loop.item_var:
        return False
    items = missing.scope.evaluate(holder.loop.for_each)
    return isinstance(items, list) and any(has_path(item, field) for item in items)


def _is_optional_response(gap: Gap, site: WrittenStep) -> bool:
    source = site.top_step(gap.step)
    form = source.input.responseSchema if source and source.input else None
    for name in (*gap.found[1:], gap.rest[0]):
        form = js.field(js.field(form, "properties"), name)
    return gap.found[:1] == ["response"] and form is not js.UNDEFINED


def _explained(missing: Missing, gap: Gap, site: WrittenStep) -> str | None:
    """What to say of this gap, unless nothing is a fair answer here."""
    source = site.top_step(gap.step)
    if source and gap.found[:1] == ["json"] and _names_child(gap, site):
        # A branch that lost its race, or a loop's step that was skipped, leaves no field.
        result = missing.scope.results.get(gap.rest[0])
        if result is None:
            return None
        gap = Gap(gap.rest[0], [], result, ["json", *gap.rest[1:]])
    is_probe = _tests_presence(missing)
    opening = f"`${missing.step}.{missing.path}` finds nothing"
    if not gap.found and gap.rest[0] == "json" and "stdout" in gap.holder:
        if is_probe and not js.trim(gap.holder["stdout"]):
            return None
        return f"{opening}, {_why_not_json(gap, site, site.log)}"
    if not gap.found and gap.rest[0] in FIELDS and source and source.stdin is not js.UNDEFINED:
        return None  # a gate passes its `stdin` on, and that was judged where it was read
    advice = _correction(gap)
    if advice is None:
        if is_probe or (missing.condition and _is_empty_handed(gap)):
            return None
        advice = _what_is_there(gap)
    return f"{opening}. {advice}"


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
    names = deeper(gap.holder, name) or _respelled(gap, name)
    if names:
        meant = ".".join([gap.reached, *names, *after])
        if isinstance(gap.holder, list):
            return f"`{gap.reached}` is a list. Write `{meant}`, or go through it with `for_each`."
        return f"Did you mean `{meant}`?"
    if js.is_index(name) and after and has_path(gap.holder, after):
        return f"`{gap.reached}` is not a list. Write `{'.'.join([gap.reached, *after])}`."
    return None


def deeper(holder: js.Value, name: str) -> list[str] | None:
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


def listed(names: Collection[str]) -> str:
    """The first few names of fields, for a message."""
    text = ", ".join(f"`{printable(name)}`" for name in islice(names, _MAX_LISTED))
    if len(names) > _MAX_LISTED:
        text += f" and {counted(len(names) - _MAX_LISTED, 'other')}"
    return text


def _what_is_there(gap: Gap) -> str:
    holder = gap.holder
    if isinstance(holder, dict) and holder:
        return (
            f"`{gap.reached}` has {listed(holder)}. Use one of those, or test for it in a `when:`."
        )
    if isinstance(holder, list) and js.is_index(gap.rest[0]):
        item = f"{gap.reached}.{gap.rest[0]}"
        return f"The list has no such item. Add `when: {item}` to skip the step then."
    if isinstance(holder, list):
        return f"`{gap.reached}` is a list. Pick an item, as in `{gap.reached}.0`."
    if holder is None or isinstance(holder, dict):
        return f"`{gap.reached}` is `{js.stringify(holder)}`. Test for the field in a `when:`."
    return f"`{gap.reached}` is a single value with no fields. Write `{gap.reached}`."
