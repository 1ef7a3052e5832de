"""Places inside a JSON value, named as a reference names them."""

from __future__ import annotations

from collections.abc import Iterator

from lobster_nb.language import js

Location = tuple[str, ...]


def value_at(value: js.Value, location: Location) -> js.Value:
    for name in location:
        if isinstance(value, list) and name.isdecimal() and int(name) < len(value):
            value = value[int(name)]
        else:
            value = js.field(value, name)
    return value


def with_value(value: js.Value, location: Location, new: js.Value) -> js.Value:
    """A copy with `new` at this place. UNDEFINED removes a key, or ends a list there."""
    if not location:
        return new
    name, rest = location[0], location[1:]
    inner = with_value(value_at(value, (name,)), rest, new)
    if isinstance(value, list) and name.isdecimal() and int(name) <= len(value):
        if inner is js.UNDEFINED:
            return value[: int(name)]
        return [*value[: int(name)], inner, *value[int(name) + 1 :]]
    if not isinstance(value, dict | type(js.UNDEFINED)):
        return value
    fields = {**js.coalesce(value, {}), name: inner}
    return {key: item for key, item in fields.items() if item is not js.UNDEFINED}


def every_location(value: js.Value, location: Location = ()) -> Iterator[Location]:
    """From the outside in. Of a list, only the first and the last item are entered."""
    yield location
    names: list[str] = []
    if isinstance(value, dict):
        names = list(value)
    elif isinstance(value, list) and value:
        names = list(dict.fromkeys(["0", str(len(value) - 1)]))
    for name in names:
        yield from every_location(value_at(value, (name,)), (*location, name))
