"""What one path did, as a list of events that any machine would write alike, and comparing two lists.

An event is a call, a gate, a changed file or the ending. They come in the order in which they
happened, so the first difference is the cause and not one of its effects.
"""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from lobster_nb.engine.gates import PREVIEW_LENGTH, Pause
from lobster_nb.engine.ports import Reply
from lobster_nb.language import js
from lobster_nb.phrases import shortened, word_difference
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.changed_files import differs, portable_name
from lobster_nb.tools.calls import LLM_TOOL, Exchange, FileChange, Headers, script_of
from lobster_nb.tools.machine import real_home
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.recorded.call_format import store_call, with_tidy_json
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.recorded.wildcards import fits, tidy_json
from lobster_nb.tools.replies import with_sorted_query

Event = Block
# These stand for the folders that lie elsewhere in each run.
FOLDER, HOME, TEMPORARY, BOX = "__FOLDER__", "__HOME__", "__TMPDIR__", "__BOX__"
VARIES = "__ANY_TEXT__"  # for the whole text of a file
CALL_KEYS = ("command", "shell", "http", "sends", "tool", "action", "args", "env", "stdin")


class Events:
    """Writes the events of runs. The paths of a case share most calls, so each is written once."""

    def __init__(self) -> None:
        self._calls: dict[object, Event] = {}

    def of(self, execution: Execution) -> list[Event]:
        history, writer = execution.history, _Writer(execution)
        steps = {path[0]: place for place, path in enumerate(history.steps) if len(path) == 1}
        # Within a step, a gate stands between its calls, and its files come last.
        placed: list[tuple[tuple[int, float, int], Event]] = []
        at_once = {each.path[0] for each in history.exchanges if each.concurrent}
        for index, exchange in enumerate(history.exchanges):
            # One that lost a race, or was cut short, may not even start in another run.
            if not (exchange.lost or (exchange.reply is None and not exchange.failure)):
                event = self._call(exchange, writer)
                if exchange.path[0] in at_once:
                    event = Block(event, concurrent=True)
                placed.append(((steps.get(exchange.path[0], 0), index, 1), event))
        for pause, _, calls_before in history.decisions:
            placed.append(((steps[execution.step_of(pause)], calls_before, 0), writer.gate(pause)))
        for step, changes in history.left_by_step.items():
            moment = steps.get(step, len(steps)), float("inf"), 0
            placed += [(moment, event) for event in writer.files(step, changes)]
        events = [event for _, event in sorted(placed, key=lambda each: each[0])]
        return [*events, writer.ending()]

    def _call(self, exchange: Exchange, writer: _Writer) -> Event:
        call = exchange.call
        given = call.stdin, call._summary, call.url, call.method, *call.headers.items()
        tool = call.tool and (call.tool, call.action, js.stringify(call.args))
        env = [(name, call.env.get(name)) for name in exchange.declared]
        key = call.step, *call.argv, given, tool, *env, writer.places_key
        if script_of(call):  # it may read args, which are the same for the whole case
            key += (call.env.get("LOBSTER_ARGS_JSON"),)
        if key not in self._calls:
            self._calls[key] = writer.call(exchange)
        return self._calls[key]


class _Writer:
    """Hides one run's secrets, and the places that only this run has."""

    def __init__(self, execution: Execution) -> None:
        self._execution = execution
        self._redactor = execution.redactor()
        tools = execution.tools
        assert isinstance(tools, MockedTools)
        self._box = tools.box
        self.places_key = tools.box.view and str(tools.box.view.scratch)

    @cached_property
    def _places(self) -> dict[str, str]:
        box, view = self._box, self._box.view
        real = {str(real_home()): HOME, str(box.root): FOLDER}
        real[self._execution.options.environment().get("HOME", "")] = HOME
        # A path that the author spelled out is the same text on every machine.
        written = "\n".join([*box.code(), js.stringify(self._execution.args)])
        places = {
            path: name for path, name in real.items() if len(path) > 1 and path not in written
        }
        if view:
            places |= {str(view.scratch): BOX, str(view.home): HOME, str(view.tmp): TEMPORARY}
            places[str(view.place_of(box.root))] = FOLDER
        return places

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        longest_first = sorted(self._places, key=len, reverse=True)
        return re.compile(
            rf"(?<![\w.~-])({'|'.join(map(re.escape, longest_first)) or '$^'})(?![\w-])"
        )

    def portable(self, value: js.Value) -> js.Value:
        def text(each: str) -> str:
            has_path = "/" in each and self._places
            return (
                self._pattern.sub(lambda found: self._places[found[0]], each) if has_path else each
            )

        return with_texts(value, text)

    def call(self, exchange: Exchange) -> Event:
        call = with_tidy_json(exchange.call)
        call = replace(
            call,
            argv=self.portable(call.argv),
            stdin=call._summary or self.portable(call.stdin),
            args=self.portable(js.plain(call.args)),
            env={
                **call.env,
                **self.portable({name: call.env.get(name, "") for name in exchange.declared}),
            },
            url=call.url and with_sorted_query(self.portable(call.url)),
            headers=Headers(self.portable(dict(call.headers))),
        )
        stored = store_call(replace(exchange, call=call, reply=Reply()), self._redactor)
        return Block({key: stored[key] for key in ("step", *CALL_KEYS) if key in stored})

    def gate(self, pause: Pause) -> Event:
        event = Block(gate=pause.gate, prompt=pause.request["prompt"])
        items, preview = pause.request.get("items"), pause.request.get("preview")
        if items and isinstance(items, list):
            event["items"] = items
        elif preview and len(js.units(js.to_text(preview))) < PREVIEW_LENGTH:
            event["preview"] = preview  # one that was cut may end in half a secret
        return Block(self._shown(event))

    def files(self, step: str, changes: dict[str, FileChange | None]) -> Iterator[Event]:
        for name, change in sorted(changes.items()):
            # A folder that holds something needs no word of its own.
            is_implied = name.endswith("/") and any(
                other != name and other.startswith(name) and changes[other] for other in changes
            )
            if is_implied and not (change and change.details):
                continue
            portable = portable_name(name, self._box.root) + ("/" if name.endswith("/") else "")
            event = Block(step=step, file=portable.replace("//", "/"), change="as at the start")
            if change:
                event |= {"change": change.kind, **change.details}
            elif not self._was_left_by_another(step, name):
                continue
            if change and change.text is not None:
                event["text"] = tidy_json(change.text)
            yield Block(self._shown(event))

    def _was_left_by_another(self, step: str, name: str) -> bool:
        steps = self._execution.history.left_by_step
        return any(changes.get(name) for other, changes in steps.items() if other != step)

    def ending(self) -> Event:
        execution = self._execution
        event = Block(status=execution.status)
        if execution.status == "ok":
            event["output"] = js.plain(execution.output)
        elif execution.error and execution.error.step:
            event["step"] = execution.error.step
        return Block(self._shown(event))

    def _shown(self, event: Event) -> dict[str, js.Value]:
        return {key: self._redactor.value(self.portable(value)) for key, value in event.items()}


def with_texts(value: js.Value, change: Callable[[str], js.Value]) -> js.Value:
    """A copy with each text changed, keys included."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [with_texts(item, change) for item in value]
    if isinstance(value, dict):
        return {change(key): with_texts(item, change) for key, item in value.items()}
    return value


# Comparing.


def event_fits(stored: Event, actual: Event) -> bool:
    if stored is actual or js.stringify(stored) == js.stringify(actual):
        return True
    return _value_fits(as_compared(stored), as_compared(actual))


def as_compared(event: Event) -> dict[str, js.Value]:
    """A command is compared word by word, since a wildcard may change how a word is quoted."""
    compared = {key: value for key, value in event.items() if key != "concurrent"}
    if "command" in event:
        compared["command"] = shlex.split(event["command"])
    return compared


def _value_fits(stored: js.Value, actual: js.Value) -> bool:
    if isinstance(stored, dict) and isinstance(actual, dict):
        if stored.keys() != actual.keys():  # a key may hold a wildcard
            return _value_fits(list(map(list, stored.items())), list(map(list, actual.items())))
        return all(_value_fits(stored[key], actual[key]) for key in stored)
    if isinstance(stored, list) and isinstance(actual, list):
        return len(stored) == len(actual) and all(map(_value_fits, stored, actual))
    if isinstance(stored, str) and isinstance(actual, str):
        return (
            stored == VARIES or fits(stored, actual) or fits(tidy_json(stored), tidy_json(actual))
        )
    return fits(js.stringify(stored), js.stringify(actual))


def stretch_of(event: Event) -> str | None:
    """Neighbours of one stretch may come in any order: a step's files, or concurrent calls."""
    if "file" in event:
        return f"files of {event['step']}"
    return "concurrent calls" if event.get("concurrent") else None


def in_order_of(stored: Sequence[Event], actual: Sequence[Event]) -> list[Event]:
    """The actual events, with those whose order means nothing put where the stored list has them."""
    ordered = list(actual)
    for index, event in enumerate(stored[: len(ordered)]):
        if (stretch := stretch_of(event)) is None:
            continue
        for later in range(index, len(ordered)):
            if (
                stretch_of(stored[min(later, len(stored) - 1)])
                != stretch
                != stretch_of(ordered[later])
            ):
                break
            if event_fits(event, ordered[later]):
                ordered.insert(index, ordered.pop(later))
                break
    return ordered


def first_difference(
    stored: Sequence[Event], actual: Sequence[Event]
) -> tuple[Event, Event] | None:
    """Each list closes with its ending, so lists of two lengths always have such a pair."""
    pairs = zip(stored, in_order_of(stored, actual), strict=False)
    return next(((old, new) for old, new in pairs if not event_fits(old, new)), None)


def explained(stored: Sequence[Event], actual: Sequence[Event], error: Exception | None) -> str:
    """The first difference as a message, or "" if there is none. `error` ended the actual run."""
    pair = first_difference(stored, actual)
    if pair is None:
        return ""
    old, new = pair
    is_early_end = error is not None and "status" in new
    if is_early_end and "status" not in old:
        return f"The run ended before {_named(old)}: {error}"
    message = _changed_prompt(old, new) or _changed_event(*_at_fault(old, new, stored, actual))
    return f"{message}\n{error}" if is_early_end else message


def place_of_difference(stored: Sequence[Event], actual: Sequence[Event]) -> str:
    """Such as "step `pay`". It is empty if only the wildcards differ."""
    pair = first_difference(stored, actual)
    if pair is None:
        return ""
    old, new = _at_fault(*pair, stored, actual)
    return _place(old or new)


def _at_fault(
    old: Event, new: Event, stored: Sequence[Event], actual: Sequence[Event]
) -> tuple[Event, Event]:
    """If one event is missing or new, the other only stands in its place, and is left empty."""
    if _kind(old) != _kind(new) or any(old.get(key) != new.get(key) for key in ("file", "gate")):
        if "status" in old or any(event_fits(old, each) for each in actual):
            return Block(), new
        if "status" in new or any(event_fits(each, new) for each in stored):
            return old, Block()
    return old, new


def _changed_event(old: Event, new: Event) -> str:
    message = differs(_heading(old or new, bool(old and new)), _lines_of(old), _lines_of(new))
    return message if old and new else re.sub(r"(?m)^[-+]\n|\n[-+]$", "", message)


def _changed_prompt(old: Event, new: Event) -> str:
    """A prompt is prose in one long line, so its words are compared. It is "" if none has changed."""
    (before, old_rest), (after, new_rest) = _split_prompt(old), _split_prompt(new)
    if not (before and after) or _place(old) != _place(new) or fits(before, after):
        return ""
    what = "call to the model" if "command" in old or "shell" in old else "prompt"
    message = f"The {what} differs at {_place(old)}:\n{word_difference(before, after)}"
    if not event_fits(old_rest, new_rest):
        message += "\n" + differs("So does the rest", _lines_of(old_rest), _lines_of(new_rest))
    return message


def _split_prompt(event: Event) -> tuple[str, Event]:
    """The text that holds a gate's or a model's prompt, and the event without it."""
    args = event.get("args")
    if isinstance(args, dict) and isinstance(args.get("prompt"), str):
        return args["prompt"], Block(
            event, args={key: args[key] for key in args if key != "prompt"}
        )
    for key in ("prompt", "command", "shell"):
        if isinstance(text := event.get(key), str) and (key == "prompt" or LLM_TOOL in text):
            return text, Block({other: event[other] for other in event if other != key})
    return "", event


def _place(event: Event) -> str:
    if "status" in event:
        return "the result"
    return f"gate `{event['gate']}`" if "gate" in event else f"step `{event['step']}`"


def _kind(event: Event) -> str:
    return next((key for key in ("status", "gate", "file") if key in event), "call")


def _heading(event: Event, is_in_both: bool) -> str:
    match _kind(event):
        case "status":
            return "The result differs"
        case "gate":
            return f"The gates differ at `{event['gate']}`"
        case "file" if is_in_both:
            return f"The file {event['file']} differs at step `{event['step']}`"
        case "file":
            return f"The files differ at step `{event['step']}`"
    return f"The calls differ at step `{event['step']}`"


def _named(event: Event) -> str:
    if "gate" in event:
        return f"the gate `{event['gate']}`"
    if "file" in event:
        return f"step `{event['step']}` had {event['change']} {event['file']}"
    what = event.get("command") or event.get("http") or event.get("tool") or "its script"
    return f"step `{event['step']}` had called `{shortened(what, 80)}`"


def _lines_of(event: Event) -> str:
    """One value a line, so that a diff shows only what has changed."""
    lines = []
    for key, value in event.items():
        if key == "concurrent":
            continue
        parsed = js.parse_or_undefined(value) if key in ("stdin", "text") else value
        if isinstance(parsed, dict | list):
            value = js.stringify(js.parse(js.stringify_sorted(parsed)), 2)
        text = js.to_text(value).removesuffix("\n")
        lines.append(f"{key}:\n{text}" if "\n" in text else f"{key}: {text}")
    return "\n".join(lines)
