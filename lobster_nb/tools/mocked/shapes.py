"""Values that are known only by where they come from, so that using one says what a reply needs.

A reply starts as a `Part` about which nothing is known. Taking a field of it notes that the reply
needs this field. Stages and filters build other shapes from its parts, and those lead back to it. So
after `map --wrap order | where order.amount>100`, the first reply knows that it needs an `amount`.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lobster_nb.language import js

# Besides names and positions, a path has these, which no workflow can spell.
EACH = "\0each"  # every item of a list
SPREAD = "\0spread"  # the same, or else the value itself, as a stage takes its input
TEXT = "\0text"  # a program's output, read as text

# Besides the comparisons, a read has one of these signs.
EXISTS = ""
LIKE = "like"  # it is of the value's kind
TRUTHY = "truthy"  # the value says whether
SEVERAL = "several"  # the list that holds it has this many items, which differ
REPEATED = "repeated"  # that list has each item this many times

OPPOSITES = {"==": "!=", "!=": "==", "<": ">=", ">=": "<", ">": "<=", "<=": ">"}
_MIRRORED = {"<": ">", ">": "<", "<=": ">=", ">=": "<="}


class Read(NamedTuple):
    """One thing that is asked of a reply."""

    path: tuple[str, ...]
    sign: str = EXISTS
    value: js.Value = None
    wish: object = None  # the same for tests that one item must pass together


class Need(NamedTuple):
    """A read, and the reads of the reply that it would join."""

    reply: list[Read]
    read: Read


class Shape:
    """As it stands, a value that comes from no reply."""

    def field(self, name: str) -> Shape:
        return self

    def each(self) -> Shape:
        """The items of what must be a list."""
        return self

    def items(self) -> Shape:
        """The items of a list, or else the value itself."""
        return self

    def needs(self, sign: str, value: js.Value) -> list[Need]:
        """What the replies need, for this to be true of the value."""
        return []

    def at(self, names: Iterable[str]) -> Shape:
        shape = self
        for name in filter(None, names):
            shape = shape.field(name)
        return shape

    def ask(self, sign: str = EXISTS, value: js.Value = None) -> Shape:
        """Note those needs."""
        wish = object()
        for reply, read in self.needs(sign, value):
            reply.append(read._replace(wish=wish))
        return self

    def where(self, test: Shape) -> Shape:
        """The items that pass the test, of which there is to be one at least."""
        test.ask(TRUTHY, True)
        return _Filtered(self, test.needs(TRUTHY, True))


UNKNOWN = Shape()


@dataclass(eq=False)
class Part(Shape):
    """A reply, or something inside it."""

    reply: list[Read]
    path: tuple[str, ...] = ()

    def field(self, name: str) -> Shape:
        return Part(self.reply, (*self.path, name)).ask()

    def each(self) -> Shape:
        return self.field(EACH)

    def items(self) -> Shape:
        self.ask()
        return Part(self.reply, (*self.path, SPREAD))

    def needs(self, sign: str, value: js.Value) -> list[Need]:
        return [Need(self.reply, Read(self.path, sign, value))]


@dataclass(eq=False)
class _Filtered(Shape):
    """A later test of it must hold for an item that has also passed the earlier ones."""

    inner: Shape
    passed: list[Need]

    def field(self, name: str) -> Shape:
        return _Filtered(self.inner.field(name), self.passed)

    def each(self) -> Shape:
        return _Filtered(self.inner.each(), self.passed)

    def items(self) -> Shape:
        return _Filtered(self.inner.items(), self.passed)

    def needs(self, sign: str, value: js.Value) -> list[Need]:
        own = self.inner.needs(sign, value)
        if sign in (EXISTS, LIKE):
            return own
        # A chain of filters gives each need many times over.
        return list({id(each): each for each in (*self.passed, *own)}.values())


@dataclass(eq=False)
class Constant(Shape):
    value: js.Value


@dataclass(eq=False)
class Made(Shape):
    """What is made of each `origin`. It has these fields, and then those of `rest`."""

    origin: Shape
    fields: Mapping[str, Shape]
    rest: Shape = UNKNOWN

    def field(self, name: str) -> Shape:
        return self.fields[name] if name in self.fields else self.rest.field(name)

    def needs(self, sign: str, value: js.Value) -> list[Need]:
        return self.origin.needs(sign, value) if sign in (SEVERAL, REPEATED) else []


@dataclass(eq=False)
class ListOf(Shape):
    item: Shape

    def field(self, name: str) -> Shape:
        """A name is a mistake. The item gets it, so that a run can show the right path."""
        if not js.is_index(name):
            return self.item.field(name)
        return self.each().ask(SEVERAL, int(name) + 1)

    def each(self) -> Shape:
        return self.item.ask()

    def items(self) -> Shape:
        return self.item


class Stream(ListOf):
    """A pipeline's result. One item stands for itself, so it takes two to make a list."""

    def field(self, name: str) -> Shape:
        if isinstance(self.item, Part) and self.item.path == (SPREAD,) and not js.is_index(name):
            return Part(self.item.reply).field(name)  # the reply is that one item
        return super().field(name)

    def each(self) -> Shape:
        return self.item.ask(SEVERAL, 2)

    def needs(self, sign: str, value: js.Value) -> list[Need]:
        return [] if sign == EXISTS else self.item.needs(sign, value)


@dataclass(eq=False)
class Printed(Shape):
    """A value as text."""

    value: Shape

    def needs(self, sign: str, value: js.Value) -> list[Need]:
        if sign in (EXISTS, SEVERAL, REPEATED):
            return []
        if isinstance(self.value, Part) and not self.value.path:
            return [Need(self.value.reply, Read((TEXT,), sign, value))]
        if isinstance(value, str):
            value = js.coalesce(js.parse_or_undefined(value), js.trim(value))
        return self.value.needs(sign, value)


@dataclass(eq=False)
class Count(Shape):
    """How many such items there are. Those of a group are `REPEATED`, since they share a key."""

    item: Shape
    by: str = SEVERAL

    def needs(self, sign: str, value: js.Value) -> list[Need]:
        if sign in (">", ">=", "==") and js.is_number(value) and 0 <= value < 2**53:
            return self.item.needs(self.by, int(value) + (sign == ">"))
        return []


@dataclass(eq=False)
class Test(Shape):
    """True or false, with what makes it each."""

    if_true: list[Need]
    if_false: list[Need]

    def needs(self, sign: str, value: js.Value) -> list[Need]:
        if sign not in (TRUTHY, "==", "!="):
            return []
        return self.if_true if js.truthy(value) != (sign == "!=") else self.if_false


def negated(test: Shape) -> Shape:
    return Test(test.needs(TRUTHY, False), test.needs(TRUTHY, True))


def joined(tests: Sequence[Shape], *, needs_all: bool) -> Shape:
    """`&&` or `||`. Where one of the tests is enough, it is the first that a reply decides."""
    true, false = ([test.needs(TRUTHY, truth) for test in tests] for truth in (True, False))
    every, some = (true, false) if needs_all else (false, true)
    test = Test([need for needs in every for need in needs], next(filter(None, some), []))
    return test if needs_all else negated(test)


def compared(left: Shape, sign: str, right: Shape) -> Shape:
    if isinstance(left, Constant):
        left, sign, right = right, _MIRRORED.get(sign, sign), left
    if isinstance(right, Constant):
        value, fixed = right.value, []
    elif sign in js.ORDERINGS:
        value, fixed = 1, right.ask(LIKE, 1).needs("==", 1)
    else:
        return UNKNOWN  # two placeholders are equal
    left.ask(LIKE, value)
    return Test(left.needs(sign, value) + fixed, left.needs(OPPOSITES[sign], value) + fixed)
