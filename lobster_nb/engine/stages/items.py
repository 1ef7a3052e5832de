"""Stages that filter, order and reshape items, or turn them into text.

They may be given very many items. So the code that runs for each item tries the common types first,
with plain Python, and leaves only the rest to the slower rules of JavaScript in `js`.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable
from functools import cmp_to_key

from lobster_nb.engine.context import Rendering, SortedMissingFirst
from lobster_nb.engine.stages.registry import FlagSpec, Items, StageCall, stage, switch
from lobster_nb.language import js
from lobster_nb.language.templates import compile_template, path_reader

# The test of a `where` stage: a path, a sign and an operand.
PREDICATE = re.compile(
    rf"([a-zA-Z0-9_.]+)[{js.WHITESPACE}]*(==|=|!=|<=|>=|<|>)[{js.WHITESPACE}]*([^\n\r\u2028\u2029]+)"
)


@stage("where", "Keep the items that pass a test.", word="A test, such as `size>=10`")
def where(call: StageCall) -> Items:
    match = PREDICATE.fullmatch("".join(call.words[:1]))
    if not match:
        raise call.error("needs one test such as `size>=10`, in quotes if it holds spaces")
    names, passes = match[1].split("."), _test(match[2], _operand(match[3]))
    values = call.items
    for name in names:
        # One level of the path for all items at once, which saves a call for each object.
        values = [
            v.get(name, js.UNDEFINED) if type(v) is dict else js.field(v, name) for v in values
        ]
    return [item for item, value in zip(call.items, values, strict=True) if passes(value)]


def _operand(text: str) -> js.Value:
    """The right side of a test: true, false, null or a number if it reads as one, or else text."""
    if text in ("true", "false", "null"):
        return js.parse(text)
    number = js.to_number(text)
    return number if js.trim(text) and not math.isnan(number) else text


def _test(sign: str, right: js.Value) -> Callable[[js.Value], bool]:
    """A function that compares a value with `right`, as JavaScript's loose operators do."""
    kind = type(right)
    if sign not in js.ORDERINGS:
        wants_equal = sign != "!="

        def passes_equality(left: js.Value) -> bool:
            is_equal: bool = left == right if type(left) is kind else js.loosely_equal(left, right)
            return is_equal == wants_equal

        return passes_equality
    relation = js.ORDERINGS[sign]

    def passes_ordering(left: js.Value) -> bool:
        if kind is int and type(left) is int:
            return relation(left, right)
        return js.loosely_ordered(left, sign, right)

    return passes_ordering


@stage("pick", "Keep only some fields of each item.", word="Field names, joined by commas")
def pick(call: StageCall) -> Items:
    """Keep the named fields. An item that has no fields, such as a number, passes unchanged."""
    if not (call.words and call.words[0]):
        raise call.error("needs field names, as in `pick id,subject`")
    names = js.ordered(dict.fromkeys(filter(None, map(js.trim, call.words[0].split(",")))))
    return [
        {name: js.member(item, name) for name in names} if isinstance(item, dict | list) else item
        for item in call.items
    ]


@stage("head", "Keep the first items.", FlagSpec("n", "How many; 10 by default", "number"))
def head(call: StageCall) -> Items:
    count = js.to_number(js.coalesce(call.flag("n"), 10))
    if not 0 <= count < math.inf:
        raise call.error("needs a number that is not negative in `--n`")
    return call.items[: math.ceil(count)]


def _keys(call: StageCall, path: str | None) -> Items:
    """What each item has at this path, or the items themselves if there is no path."""
    return call.items if not path else list(map(path_reader(path), call.items))


@stage(
    "sort",
    "Order the items: numbers by size, all else as text, missing values last.",
    FlagSpec("key", "The path to order by"),
    switch("desc", "Reverse the order"),
)
def sort(call: StageCall) -> Items:
    """Order the items, keeping equal ones as they came.

    Two numbers compare by size and any other pair as text. If the keys are all numbers, or none is,
    Python's own sort by key does that quickly. Only a mixture needs the slow comparison of each
    pair.
    """
    keys = _keys(call, call.text("key"))
    descending = bool(call.flag("desc"))
    missing = [index for index, key in enumerate(keys) if key is None or key is js.UNDEFINED]
    present = [index for index, key in enumerate(keys) if not (key is None or key is js.UNDEFINED)]
    if descending and missing and present and (path := call.text("key")):
        call.context.testify(SortedMissingFirst(path))
    kinds = set(map(type, keys)) - {type(None), type(js.UNDEFINED)}
    if kinds & {int, float} and kinds - {int, float}:
        sign = -1 if descending else 1
        by_key = cmp_to_key(lambda a, b: sign * _compare(a, b))
        pairs = sorted(zip(keys, call.items, strict=True), key=lambda pair: by_key(pair[0]))
        return [item for _, item in pairs]
    if kinds - {int, float}:
        keys = [js.units(js.to_string(key)) for key in keys]
    present.sort(key=keys.__getitem__, reverse=descending)
    order = missing + present if descending else present + missing
    return [call.items[index] for index in order]


def _compare(left: js.Value, right: js.Value) -> int:
    """Negative if `left` comes first, positive if `right` does, and 0 for a tie."""
    if js.is_nullish(left):
        return 0 if js.is_nullish(right) else 1
    if js.is_nullish(right):
        return -1
    if not (js.is_number(left) and js.is_number(right)):
        left, right = js.units(js.to_string(left)), js.units(js.to_string(right))
    return int(left > right) - int(left < right)


def _identity(value: js.Value) -> Hashable:
    """Equal for two values exactly when their JSON is."""
    if type(value) in (str, int) or value is js.UNDEFINED:
        identity: Hashable = value
        return identity
    if type(value) is float and value == 0:
        return 0  # JSON writes -0 as 0
    # In a tuple, so that the list [1] differs from the text "[1]".
    return (js.stringify(value),)


@stage("dedupe", "Drop repeated items.", FlagSpec("key", "The path that identifies an item"))
def dedupe(call: StageCall) -> Items:
    """Keep the first item with each key."""
    first: dict[Hashable, js.Value] = {}
    for item, key in zip(call.items, _keys(call, call.text("key")), strict=True):
        first.setdefault(_identity(key), item)
    return list(first.values())


@stage(
    "groupBy",
    "Gather items into `{key, items, count}`.",
    FlagSpec("key", "The path to group by", required=True),
)
def group_by(call: StageCall) -> Items:
    """Group the items, in the order in which each key first appears."""
    if not call.setting("key"):
        raise call.error("needs `--key`")
    groups: dict[Hashable, tuple[js.Value, Items]] = {}
    for item, key in zip(call.items, _keys(call, call.setting("key")), strict=True):
        identity = key if type(key) is str else _identity(key)
        if identity not in groups:
            groups[identity] = key, []
        groups[identity][1].append(item)
    return [{"key": key, "items": items, "count": len(items)} for key, items in groups.values()]


@stage(
    "map",
    "Wrap, unwrap or add fields.",
    FlagSpec("wrap", "Put each item under this key"),
    FlagSpec("unwrap", "Replace each item by this field"),
    words="Fields to set, such as `label={{id}}`",
)
def map_items(call: StageCall) -> Items:
    """Reshape each item. A word with no `=` is ignored, and so is every word with `--unwrap`."""
    wrap, unwrap = call.text("wrap"), call.text("unwrap")
    if wrap and unwrap:
        raise call.error("takes `--wrap` or `--unwrap`, not both")
    if unwrap:
        return [js.field(item, unwrap) for item in call.items]
    assignments: list[tuple[str, Callable[[js.Value], str]]] = []
    for word in call.words:
        name, equals, text = word.partition("=")
        if equals and js.trim(name):
            assigned = [earlier for earlier, _ in assignments]
            call.context.testify(Rendering(text, call.items, has_filters=False, assigned=assigned))
            assignments.append((js.trim(name), compile_template(text, with_filters=False)))
    if wrap:
        return [_assign(item, {wrap: item}, assignments) for item in call.items]
    return [_assign(item, item, assignments) for item in call.items]


def _assign(
    item: js.Value, target: js.Value, assignments: list[tuple[str, Callable[[js.Value], str]]]
) -> js.Value:
    """Set fields of `target`, which is the item or its wrapper, from templates about the item."""
    if assignments and not isinstance(target, dict):
        target = {"value": target}
    # As in Lobster the item itself changes, which the step that it came from sees too.
    for name, render in assignments:
        target[name] = render(item)
        if js.is_index(name):
            # JavaScript keeps keys that are whole numbers first, in rising order.
            for key in js.ordered(target):
                target[key] = target.pop(key)
    return target


# `template` gives its text as items. `json` and `table` print theirs through `StageCall.write`. Where
# nothing can be printed, as in a tool call whose only output is the envelope, those two pass the
# items on unchanged.


_SAMPLED_ROWS = 20


@stage(
    "template",
    "Turn each item into text, with `{{path | filter}}`.",
    FlagSpec("text", "The template"),
    FlagSpec("file", "A file that holds the template"),
    words="The template",
)
def template(call: StageCall) -> Items:
    text, file = call.text("text"), call.text("file")
    if file and not text:
        text = call.context.tools.read_file(call.context.root / file)
    text = text or " ".join(call.words)
    if not text:
        raise call.error("needs `--text` or `--file`")
    call.context.testify(Rendering(text, call.items, has_filters=True))
    return list(map(compile_template(text, with_filters=True), call.items))


@stage(
    "json",
    "Print the items as one JSON list. In an inline pipeline that OpenClaw runs, pass them on.",
)
def json(call: StageCall) -> Items:
    if call.write is None:
        return call.items
    call.write(js.stringify(call.items, 2) + "\n")
    return []


@stage(
    "table", "Print the items as a table. In an inline pipeline that OpenClaw runs, pass them on."
)
def table(call: StageCall) -> Items:
    if call.write is None:
        return call.items
    call.write("".join(f"{line}\n" for line in _table_lines(call.items)))
    return []


def _table_lines(items: Items) -> list[str]:
    """The items as aligned rows, or one to a line if they are not objects.

    The columns come from the first rows only. Widths are counted in UTF-16 units, as JavaScript
    counts them, so that the text is the same as Lobster's.
    """
    sample = items[:_SAMPLED_ROWS]
    if not items:
        return ["(no results)"]
    if not all(isinstance(item, dict) for item in sample):
        return list(map(js.render, items))
    columns = list(dict.fromkeys(key for item in sample for key in item))
    cells = [columns, *([js.render(js.member(item, key)) for key in columns] for item in items)]
    rows = [[js.units(cell.replace("\n", " ")) for cell in row] for row in cells]
    widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return [js.join_units("  ".join(map(str.ljust, row, widths))) for row in rows]
