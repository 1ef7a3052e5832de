"""`${arg}` and `$step.field`: how args and earlier results get into text."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.phrases import did_you_mean

ARG = re.compile(r"\$\{([\w-]+)\}", re.ASCII)
REFERENCE = re.compile(r"\$([\w-]++)\.(\w+(?:\.\w+)*)", re.ASCII)

Result = dict[str, js.Value]
FIELDS = frozenset(
    [
        *("id", "stdout", "json", "skipped", "error", "errorMessage"),
        *("approved", "approvedBy", "initiatedBy", "response", "subject"),
    ]
)


def arg_variable(name: str) -> str | None:
    """The environment variable that holds an arg."""
    suffix = re.sub("[^A-Z0-9]+", "_", name.upper()).strip("_")
    return f"LOBSTER_ARG_{suffix}" if suffix else None


def whole_reference(value: js.Value) -> re.Match[str] | None:
    return REFERENCE.fullmatch(js.trim(value)) if isinstance(value, str) else None


@dataclass(frozen=True)
class Scope:
    """What a step can refer to."""

    args: Mapping[str, js.Value]
    results: dict[str, Result]

    def look_up(self, step: str, path: str) -> js.Value:
        if step not in self.results:
            raise LobsterError(
                f"`${step}.{path}` refers to no step that ran before this one."
                + did_you_mean(step, self.results)
            )
        value: js.Value = self.results[step]
        for name in path.split("."):
            value = _element(value, name) if isinstance(value, list) else js.field(value, name)
        return value

    def with_args(self, text: str) -> str:
        return ARG.sub(lambda m: js.to_string(self.args[m[1]]) if m[1] in self.args else m[0], text)

    def expand(self, text: str) -> str:
        return REFERENCE.sub(self._paste, self.with_args(text)) if "$" in text else text

    def expand_each(self, values: Mapping[str, js.Value]) -> dict[str, js.Value]:
        return {k: self.expand(v) if isinstance(v, str) else v for k, v in values.items()}

    def _paste(self, match: re.Match[str]) -> str:
        step, path = match.groups()
        if step not in self.results:
            return match[0]
        value = self.look_up(step, path)
        is_unset_flag = value is js.UNDEFINED and path in ("approved", "skipped")
        return "false" if is_unset_flag else js.render(value)

    def evaluate(self, value: js.Value) -> js.Value:
        """A `stdin` or `for_each`: a lone reference keeps its type, and other text is expanded."""
        if reference := whole_reference(value):
            return self.look_up(*reference.groups())
        if isinstance(value, list | dict):
            return js.plain(value)  # stages may change their items
        return self.expand(value) if isinstance(value, str) else value

    @cached_property
    def arg_variables(self) -> dict[str, str]:
        named = ((arg_variable(name), value) for name, value in self.args.items())
        variables = {name: js.well_formed(js.to_string(value)) for name, value in named if name}
        return {"LOBSTER_ARGS_JSON": js.stringify(self.args), **variables}


def _element(items: list[js.Value], name: str) -> js.Value:
    index = js.to_number(name)
    return items[index] if isinstance(index, int) and index < len(items) else js.UNDEFINED
