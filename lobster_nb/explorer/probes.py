"""Odd output: whether an empty value, or a text with a quote, breaks a later step.

Odd text does harm where data becomes code, an argument or JSON text, and that may be deep inside
the author's script. But a script may also fail only because it does not know the value, as
`rates[plan]` does, and no real reply would have a quote there. So a probe that breaks a step is
followed by a control, in which the same texts get a harmless mark. If the step fails just the same,
the oddness was not the cause. The fields are then tried in halves, so that a field with fixed values
does not hide a fault in another.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from functools import partial

from lobster_nb.checks.paths import Explored, OddOutput, TriedPath
from lobster_nb.explorer.faults import CallKey, Deviation, Plan, data_in
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.language import js
from lobster_nb.phrases import first_few

Field = tuple[str, ...]  # without positions, so the items of a list share their fields
Change = Callable[[js.Value], js.Value]  # of a text or a list

_QUOTES = "'\""
_MARK = "~"  # it means nothing at the end of a word, and is as unexpected in an id as a quote is
_LONG_LIST, _PROBED_ITEMS = 100, 3
_MOST_RUNS = 40
_MOST_NAMED = 3


def _ending_in(ending: str, value: js.Value) -> js.Value:
    if isinstance(value, list):
        return value
    body = value.rstrip("\n")
    return f"{body}{ending}{value[len(body) :]}"


_EMPTY, _QUOTED = "is empty", "holds a quote"
_ODDITIES: dict[str, Change] = {
    _EMPTY: lambda value: type(value)(),
    _QUOTED: partial(_ending_in, _QUOTES),
}


def probes_of(key: CallKey) -> Iterator[Deviation]:
    """Each changes every field of the call's reply."""
    for words, change in _ODDITIES.items():
        yield Deviation(key, words, partial(_changed, change, None))


def _changed(
    change: Change, fields: Collection[Field] | None, value: js.Value, at: Field = ()
) -> js.Value:
    if isinstance(value, str | list) and (fields is None or at in fields):
        value = change(value)
    if isinstance(value, dict):
        return {key: _changed(change, fields, item, (*at, key)) for key, item in value.items()}
    if isinstance(value, list):
        return [_changed(change, fields, item, (*at, "")) for item in _few_of(value)]
    return value


def _few_of(items: list[js.Value]) -> list[js.Value]:
    """A few rounds of a long loop show all that its thousands would."""
    return items if len(items) <= _LONG_LIST else items[:_PROBED_ITEMS]


def _fields_in(value: js.Value, at: Field = ()) -> Iterator[Field]:
    if isinstance(value, str | list):
        yield at
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _fields_in(item, (*at, key))
    elif isinstance(value, list):
        for item in _few_of(value):
            yield from _fields_in(item, (*at, ""))


class Probe:
    """Follows up the rerun of one probe, and adds what it shows to `explored`."""

    def __init__(self, first: Rerun, explored: Explored, play: Callable[[Plan], Rerun]) -> None:
        self._first = first
        self._deviation = first.plan.deviations[0]
        self._explored = explored
        self._play = play
        self._runs = 0

    def follow_up(self) -> None:
        injector = self._first.injector
        exchange = injector.landed.get(self._deviation)
        reply = exchange and injector.true_replies.get(id(exchange))
        if exchange and reply and self._first.tried.error:
            data = data_in(reply, exchange.call)
            fields = _fields_in(reply.stdout if data is js.UNDEFINED else data)
            self._narrow(self._first.tried, list(dict.fromkeys(fields)))

    def _narrow(self, odd: TriedPath, fields: list[Field]) -> None:
        """`odd` is the path on which just these fields are odd."""
        source = self._deviation.key.path
        if odd.error is None or odd.error.step == source[-1]:
            return
        if odd.lacks_a_reply and not self._explored.has_every_reply:
            self._explored.not_probed.setdefault(source, "it leads to a call with no stored reply")
        elif self._runs >= _MOST_RUNS:
            self._explored.not_probed.setdefault(source, "too many of its fields have fixed values")
        elif self._is_the_cause(odd, fields):
            self._explored.odd_outputs.append(OddOutput(odd, source, self._words(odd, fields)))
        elif len(fields) > 1:
            middle = len(fields) // 2
            for half in (fields[:middle], fields[middle:]):
                self._narrow(self._try(_ODDITIES[self._deviation.words], half), half)
        elif odd.lacks_a_reply:
            self._explored.not_probed.setdefault(source, "it leads to a call that no mock answers")

    def _is_the_cause(self, odd: TriedPath, fields: list[Field]) -> bool:
        if odd.lacks_a_reply and self._deviation.words == _EMPTY:
            return False  # a script may well do something else when there is nothing to do
        if not odd.lacks_a_reply and self._has_become_code(odd):
            return True
        return _ending_of(self._try(partial(_ending_in, _MARK), fields)) != _ending_of(odd)

    def _has_become_code(self, odd: TriedPath) -> bool:
        """Whether Lobster pasted the quotes into the text of the step that failed."""
        node = self._explored.failed_step(odd)
        step = node and odd.history.steps.get(node.path)
        if not (node and step and self._deviation.words == _QUOTED):
            return False
        return step.command.count(_QUOTES) > (node.shell + node.action.pipeline).count(_QUOTES)

    def _try(self, change: Change, fields: list[Field]) -> TriedPath:
        self._runs += 1
        deviation = replace(self._deviation, change=partial(_changed, change, set(fields)))
        return self._play(replace(self._first.plan, deviations=(deviation,))).tried

    def _words(self, odd: TriedPath, fields: list[Field]) -> str:
        names = dict.fromkeys(".".join(filter(None, field)) for field in fields)
        if odd is self._first.tried or "" in names:
            return self._deviation.words
        return f"{self._deviation.words} in {first_few([f'`{n}`' for n in names], _MOST_NAMED)}"


def _ending_of(path: TriedPath) -> object:
    """Equal for two paths that stop at one step in one way. The error's words may hold the data."""
    if path.error is None:
        return None
    return path.error.step, path.lacks_a_reply, path.exit_code
