"""Stages that filter, order and reshape items."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Hashable
from functools import cmp_to_key

from lobster_nb.engine.stages.registry import Flag, Items, StageCall, stage, switch
from lobster_nb.language import js
from lobster_nb.language.templates import compile_template, path_reader

PREDICATE = re.compile(
    rf"([a-zA-Z0-9_.]+)[{js.WHITESPACE}]*(==|=|!=|<=|>=|<|>)[{js.WHITESPACE}]*([^\n\r\u2028\u2029]+)"
)


@stage("where", "Keep the items that pass a test.", word="A test, such as `size>=10`")
def where(call: StageCall) -> Items:
    match = PREDICATE.fullmatch(call.words[0] if call.words else "")
    if not match:
        raise call.error("needs one test such as `size>=10`, in quotes if it holds spaces")
    names, passes = match[1].split("."), _test(match[2], _operand(match[3]))
    values = call.items
    for name in names:
        values = [
            v.get(name, js.UNDEFINED) if type(v) is dict else js.field(v, name) for v in values
        ]
    return [item for item, value in zip(call.items, values, strict=True) if passes(value)]


def _operand(text: str) -> js.Value:
    if text in ("true", "false", "null"):
        return js.parse(text)
    number = js.to_number(text)
    return number if js.trim(text) and not math.isnan(number) else text


def _test(sign: str, right: js.Value) -> Callable[[js.Value], bool]:
    kind = type(right)
    if sign not in js.ORDERINGS:
        wanted = sign != "!="
        return lambda left: (
            wanted == (left == right if type(left) is kind else js.loosely_equal(left, right))
        )
    relation = js.ORDERINGS[sign]
    return lambda left: (
        relation(left, right)
        if type(left) is kind is int
        else js.loosely_ordered(left, sign, right)
    )


@stage("pick", "Keep only some fields of each item.", word="Field names, joined by commas")
def pick(call: StageCall) -> Items:
    if not (call.words and call.words[0]):
        raise call.error("needs field names, as in `pick id,subject`")
    names = js.ordered(dict.fromkeys(filter(None, map(js.trim, call.words[0].split(",")))))
    return [
        {name: js.member(item, name) for name in names} if isinstance(item, dict | list) else item
        for item in call.items
    ]


@stage("head", "Keep the first items.", Flag("n", "How many; 10 by default", "number"))
def head(call: StageCall) -> Items:
    count = js.to_number(js.coalesce(call.flag("n"), 10))
    if not 0 <= count < math.inf:
        raise call.error("needs a number that is not negative in `--n`")
    return call.items[: math.ceil(count)]


def _keys(call: StageCall, path: str | None) -> Items:
    return list(map(path_reader(path), call.items)) if path else call.items


@stage(
    "sort",
    "Order the items: numbers by size, all else as text, missing values last.",
    Flag("key", "The path to order by"),
    switch("desc", "Reverse the order"),
)
def sort(call: StageCall) -> Items:
    keys = _keys(call, call.text("key"))
    descending = bool(call.flag("desc"))
    missing = [index for index, key in enumerate(keys) if key is None or key is js.UNDEFINED]
    present = [index for index, key in enumerate(keys) if not (key is None or key is js.UNDEFINED)]
    kinds = set(map(type, keys)) - {type(None), type(js.UNDEFINED)}
    if kinds & {int, float} and kinds - {int, float}:
        sign = -1 if descending else 1
        by_key = cmp_to_key(lambda a, b: sign * _compare(a, b))
        pairs = sorted(zip(keys, call.items, strict=True), key=lambda pair: by_key(pair[0]))
        return [item for _, item in pairs]
    if kinds - {int, float}:
        keys = [js.units(js.to_string(key)) for key in keys]
    present.sort(key=keys.__getitem__, reverse=descending)
    return [call.items[index] for index in (missing + present if descending else present + missing)]


def _compare(left: js.Value, right: js.Value) -> int:
    if js.is_nullish(left) or js.is_nullish(right):
        return js.is_nullish(left) - js.is_nullish(right)
    if not (js.is_number(left) and js.is_number(right)):
        left, right = js.units(js.to_string(left)), js.units(js.to_string(right))
    return int(left > right) - int(left < right)


def _identity(value: js.Value) -> Hashable:
    """Equal for two values exactly when their JSON is."""
    if type(value) in (str, int) or value is js.UNDEFINED:
        identity: Hashable = value
        return identity
    return 0 if type(value) is float and value == 0 else (js.stringify(value),)


@stage("dedupe", "Drop repeated items.", Flag("key", "The path that identifies an item"))
def dedupe(call: StageCall) -> Items:
    first: dict[Hashable, js.Value] = {}
    for item, key in zip(call.items, _keys(call, call.text("key")), strict=True):
        first.setdefault(_identity(key), item)
    return list(first.values())


@stage(
    "groupBy",
    "Gather items into `{key, items, count}`.",
    Flag("key", "The path to group by", required=True),
)
def group_by(call: StageCall) -> Items:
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
    Flag("wrap", "Put each item under this key"),
    Flag("unwrap", "Replace each item by this field"),
    words="Fields to set, such as `label={{id}}`",
)
def map_items(call: StageCall) -> Items:
    wrap, unwrap = call.text("wrap"), call.text("unwrap")
    if wrap and unwrap:
        raise call.error("takes `--wrap` or `--unwrap`, not both")
    if unwrap:
        return [js.field(item, unwrap) for item in call.items]
    assignments = [
        (js.trim(name), compile_template(text, with_filters=False))
        for name, equals, text in (word.partition("=") for word in call.words)
        if equals and js.trim(name)
    ]
    return [_assign(item, {wrap: item} if wrap else item, assignments) for item in call.items]


def _assign(
    item: js.Value, target: js.Value, assignments: list[tuple[str, Callable[[js.Value], str]]]
) -> js.Value:
    if assignments and not isinstance(target, dict):
        target = {"value": target}
    # As in Lobster the item itself changes, which the step that it came from sees too.
    for name, render in assignments:
        target[name] = render(item)
        if js.is_index(name):
            for key in js.ordered(target):
                target[key] = target.pop(key)
    return target
