"""Making up a reply that has all that is read of it.

The paths of the reads give the reply's shape. A value passes the tests that are made of it, and a
list has an item for each set of tests that cannot be passed together. Any other value is a
placeholder. A model's answer also fits its schema.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from itertools import pairwise

from lobster_nb.language import js, schema
from lobster_nb.language.outline import Outline, StepOutline, stages_of
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.references import REFERENCE, whole_reference
from lobster_nb.language.schema import choices_of, sample_of
from lobster_nb.language.shell.programs import read_text
from lobster_nb.language.yaml.document import Node
from lobster_nb.tools.calls import LLM_TOOL, Call
from lobster_nb.tools.mocked.data_flow import reads_by_stages
from lobster_nb.tools.mocked.jq_shapes import SAMPLE_TIME, leading_constant
from lobster_nb.tools.mocked.shapes import (
    EACH,
    LIKE,
    OPPOSITES,
    REPEATED,
    SEVERAL,
    SPREAD,
    TEXT,
    TRUTHY,
    Read,
)

_LONGEST_LIST = 20
_DEEPEST = 50
_TESTS = (*OPPOSITES, TRUTHY)
# Where a result holds a model's answer: that of `openclaw.invoke`, and that of `llm.invoke`.
_ANSWER_PATHS = (("details", "json"), ("output", "data"))
# For a schema's `format` or `pattern`.
_USUAL_TEXTS = ("https://example.com", "2026-01-01", SAMPLE_TIME, "a@example.com", "1", "A-1")
_BEFORE_A_SCHEMA = re.compile(r"""schema["'\s:=]{1,80}(?=\{)""", re.IGNORECASE)


def reply_with(call: Call, reads: list[Read], schemas: Sequence[js.Value]) -> js.Value:
    """The `json=` of a mock, or a gateway tool's `details=`. UNDEFINED if nothing asks for JSON."""
    reads = [read for read in reads if TEXT not in read.path and len(read.path) < _DEEPEST]
    if call.tool == LLM_TOOL:
        reads = [read for path in _ANSWER_PATHS for read in _under(reads, *path)]
        merged: dict[str, js.Value] = {}
        for wanted in schemas or [None]:
            answer = _sample(reads, wanted) if wanted or _says_anything(reads) else {}
            if not isinstance(answer, dict):
                return answer
            merged = answer | merged
        return merged
    if call.tool:
        reads = _in_details(reads)
    if not reads:
        return js.UNDEFINED
    return _sample(reads) if _says_anything(reads) else []


def text_with(reads: list[Read]) -> str:
    """The `stdout=` of a mock whose JSON is not read."""
    reads = _under(reads, TEXT)
    return js.to_text(_sample(reads)) if reads else ""


def _says_anything(reads: list[Read]) -> bool:
    return any(read.path or read.sign for read in reads)


def _in_details(reads: list[Read]) -> list[Read]:
    """The reads of a tool's own value.

    A field that is read without `details` belongs there too, and the run then names its real path.
    """
    reads = _unspread(reads)
    astray = [read for read in reads if read.path and "content" not in read.path[:2]]
    return _under(reads, "details") or astray


def _under(reads: list[Read], *prefix: str) -> list[Read]:
    """The reads inside one part of the value, with paths that start there."""
    inside = (read for read in reads if read.path[: len(prefix)] == prefix)
    return [read._replace(path=read.path[len(prefix) :]) for read in inside]


def _unspread(reads: list[Read]) -> list[Read]:
    """For a value that is no list, and so is its own only item."""
    return [r._replace(path=r.path[1:]) if r.path[:1] == (SPREAD,) else r for r in reads]


def _is_position(name: str) -> bool:
    return name in (EACH, SPREAD) or js.is_index(name)


def _sample(reads: list[Read], wanted: js.Value = None, variant: int = 0) -> js.Value:
    """The smallest value that serves. Those of other variants differ from it wherever they may."""
    names = list(dict.fromkeys(read.path[0] for read in reads if read.path))
    if isinstance(wanted, dict) and wanted.keys() & {"oneOf", "anyOf"} and "type" not in wanted:
        wanted = (wanted.get("oneOf") or wanted["anyOf"])[0]
    kind = _kind_of(wanted)
    is_single = any(not r.path and r.sign == LIKE and _is_single(r.value) for r in reads)
    if SPREAD in names and (kind not in (None, "array") or is_single or not _are_positions(names)):
        return _sample(_unspread(reads), wanted, variant)
    if kind == "array" or (kind is None and names and _are_positions(names)):
        return _list(reads, wanted, variant)
    if kind == "object" or (kind is None and names):
        described = js.coalesce(js.field(wanted, "properties"), {})
        # A name that the schema does not have is a mistake, which the reply must not hide.
        names = [n for n in names if n in described or not (described or n in (EACH, TEXT))]
        names = [*js.coalesce(js.field(wanted, "required"), []), *names]
        return {name: _sample(_under(reads, name), described.get(name), variant) for name in names}
    return _single([read for read in reads if not read.path], wanted, variant)


def _are_positions(names: list[str]) -> bool:
    return all(map(_is_position, names))


def _is_single(value: js.Value) -> bool:
    return value is not None and not isinstance(value, list | dict)


def _kind_of(wanted: js.Value) -> str | None:
    if not isinstance(wanted, dict):
        return None
    if choices_of(wanted) or "const" in wanted:
        return "choice"
    implied = "object" if wanted.keys() & {"properties", "required"} else None
    kinds = js.as_items(wanted.get("type", "array" if "items" in wanted else implied))
    return next((kind for kind in kinds if kind != "null"), "null")


def _list(reads: list[Read], wanted: js.Value, variant: int) -> list[js.Value]:
    shared = _under(reads, EACH) + _under(reads, SPREAD)
    positions = [int(read.path[0]) for read in reads if read.path and js.is_index(read.path[0])]
    counts = {SEVERAL: 1, REPEATED: 1}
    for read in shared:
        if read.sign in counts and not any(map(_is_position, read.path)):
            counts[read.sign] = min(max(counts[read.sign], read.value), _LONGEST_LIST)
    # An item is of the kind that every test expects, even if it is not there to pass that test.
    plain = [read._replace(sign=LIKE) if read.sign in OPPOSITES else read for read in shared]
    plain = [read for read in plain if read.sign != TRUTHY]
    groups = _compatible(shared) if shared else []
    tests = [group for group in groups for _ in range(counts[SEVERAL])]
    length = max(max(positions, default=-1) + 1, js.coalesce(js.field(wanted, "minItems"), 0))
    tests += (groups[:1] or [[]]) * (min(length, 5 * _LONGEST_LIST) - len(tests))
    items = []
    for index, passed in enumerate(tests):
        like = index if index in positions else min(positions, default=0)  # one that is read
        own = [*passed, *_under(reads, str(like)), *plain]
        items.append(_sample(own, js.field(wanted, "items"), variant + index))
    items *= counts[REPEATED]
    return items[: int(js.coalesce(js.field(wanted, "maxItems"), len(items)))]


def _compatible(reads: list[Read]) -> list[list[Read]]:
    """The tests in as few groups as may be, such that one item can pass all those of a group."""
    wishes: dict[object, list[Read]] = {}
    for read in reads:
        if read.sign in _TESTS:
            wishes.setdefault(read.wish, []).append(read)
    groups: list[list[Read]] = [[]]
    for tests in wishes.values():
        group = next((each for each in groups if _can_pass(each + tests)), None)
        if group is not None:
            group += tests
        elif _can_pass(tests):
            groups.append(tests)
    return groups


def _can_pass(tests: list[Read]) -> bool:
    for path in {test.path for test in tests}:
        own = [test for test in tests if test.path == path]
        if not any(all(_passes(value, test) for test in own) for value in _candidates(own)):
            return False
    return True


def _passes(value: js.Value, test: Read) -> bool:
    if test.sign == TRUTHY:
        return js.truthy(value) == bool(test.value)
    if test.sign in js.ORDERINGS:
        return _is_single(test.value) and js.loosely_ordered(value, test.sign, test.value)
    return js.same(value, test.value) == (test.sign == "==")


def _single(reads: list[Read], wanted: js.Value, variant: int) -> js.Value:
    """Of two tests that no value passes, the earlier counts."""
    values = _candidates(reads)
    if _kind_of(wanted):
        own = [js.plain(sample_of(wanted)), *choices_of(wanted)]
        values = [*own, *values, *_USUAL_TEXTS]
        if schema.fault_in(wanted) is None:
            values = [v for v in values if not schema.violations(wanted, v, on_gateway=True)] or own
    for test in reads:
        if test.sign in _TESTS:
            values = [value for value in values if _passes(value, test)] or values
    alike = [value for value in values if js.is_number(value) == js.is_number(values[0])]
    alike = [value for value in alike if js.is_number(value) or type(value) is type(values[0])]
    distinct = list({js.stringify(value): value for value in alike}.values())
    return distinct[variant % len(distinct)]


def _candidates(reads: list[Read]) -> list[js.Value]:
    """Values near those that the reads name, the likeliest first."""
    named = [read.value for read in reads if read.sign in (*OPPOSITES, LIKE)]
    numbers = sorted(value for value in named if js.is_number(value) and abs(value) < 2**53)
    values: list[js.Value] = []
    for value in sorted(named, key=lambda each: not js.is_number(each)):
        if isinstance(value, bool):
            values += [value, not value]
        elif value in numbers:
            at = Decimal(js.to_string(value))
            unit = Decimal(1).scaleb(min(0, int(at.as_tuple().exponent)))  # its last decimal place
            steps = [*range(_LONGEST_LIST), *range(-1, -_LONGEST_LIST, -1)]
            values += [js.number(str(at + step * unit)) for step in steps]
        elif value is not None:
            values += [value, ["text"]] if value == [] else [value]
    values += [(low + high) / 2 for low, high in pairwise(numbers)]
    if SAMPLE_TIME in named:
        return values
    values += ["text", *(f"text{number}" for number in range(2, _LONGEST_LIST + 1))]
    return [*values, False, None, ""]


def schema_of(call: Call, stages: Sequence[Stage] = (), text: str = "") -> js.Value:
    """The schema of a model's answer. `llm.invoke` sends it as prose, so its flag is read.

    A script may put its args together as it runs, so a schema is also looked for in its `text`.
    """
    if call.tool != LLM_TOOL:
        return None
    flags = [stage.option("output-schema") for stage in stages]
    found = [js.field(call.args, "schema"), js.field(call.args, "outputSchema")]
    found += [js.parse_or_undefined(flag) for flag in flags if isinstance(flag, str)]
    for spelt in (text, text.replace('\\"', '"')):
        found += [leading_constant(spelt[at.end() :]) for at in _BEFORE_A_SCHEMA.finditer(spelt)]
    return next((x for x in found if isinstance(x, dict) and schema.fault_in(x) is None), None)


def paths_read(outline: Outline, step: StepOutline, call: Call) -> list[list[str]]:
    """The paths that the workflow spells out in the step's JSON, if that is this call's reply."""
    if not (step.pipeline or _gives_the_output(step, call)):
        return []
    paths = list(_paths_in(outline.root, step.id))
    for reader in outline.steps:
        given = whole_reference(reader.get("for_each") or reader.get("stdin"))
        if given is None or given[1] != step.id or given[2].split(".")[0] != "json":
            continue
        inside = [list(read.path) for read in reads_by_stages(stages_of(reader))]
        if reader.loop_variables:
            inside = [[], *_paths_in(reader.node, reader.loop_variables[0])]
        paths += [[*given[2].split(".")[1:], "0", *path] for path in inside]
    return paths


def _paths_in(within: Node, name: str) -> Iterator[list[str]]:
    for node in within.walk():
        for match in REFERENCE.finditer(node.value) if isinstance(node.value, str) else ():
            field, *path = match[2].split(".")
            if (match[1], field) == (name, "json"):
                yield path


def _gives_the_output(step: StepOutline, call: Call) -> bool:
    """Whether the call comes last in its script. Else what is read is some other program's work."""
    starts = read_text(step.shell.value).starts if step.shell else []
    name = starts[-1].written[0] if starts else ""
    return name.endswith(".invoke") if call.tool else [name] == call.argv[:1]
