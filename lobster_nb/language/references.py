"""`${arg}` and `$step.field`: how args and earlier results get into text."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.phrases import did_you_mean

ARG = re.compile(r"\$\{([\w-]+)\}", re.ASCII)
REFERENCE = re.compile(r"\$([\w-]++)\.(\w+(?:\.\w+)*)", re.ASCII)

# What a finished step leaves for later ones, and the fields that it can have.
Result = dict[str, js.Value]
FIELDS = frozenset(
    [
        *("id", "stdout", "json", "skipped", "error", "errorMessage"),
        *("approved", "approvedBy", "initiatedBy", "response", "subject"),
    ]
)


def arg_variable(name: str) -> str | None:
    """The environment variable that holds an arg. A name with no ASCII letter or digit has none."""
    suffix = re.sub("[^A-Z0-9]+", "_", name.upper()).strip("_")
    return f"LOBSTER_ARG_{suffix}" if suffix else None


def whole_reference(value: js.Value) -> re.Match[str] | None:
    """The step and the path, if the value is one reference and nothing else."""
    return REFERENCE.fullmatch(js.trim(value)) if isinstance(value, str) else None


@dataclass(frozen=True)
class Scope:
    """What a step can refer to."""

    args: Mapping[str, js.Value]
    results: dict[str, Result]
    on_missing: Callable[[str, str], None] | None = None  # told the step and the path

    def look_up(self, step: str, path: str) -> js.Value:
        """The value of `$step.path`. An unknown step is an error, but a missing field is UNDEFINED."""
        if step not in self.results:
            raise LobsterError(
                f"`${step}.{path}` refers to no step that ran before this one."
                + did_you_mean(step, self.results)
            )
        value: js.Value = self.results[step]
        for name in path.split("."):
            value = follow(value, name)
        if value is js.UNDEFINED and self.on_missing:
            self.on_missing(step, path)
        return value

    def with_args(self, text: str) -> str:
        """The text with each `${arg}` pasted in. References are left alone."""
        return ARG.sub(self._paste_arg, text)

    def expand(self, text: str) -> str:
        """The text with its args pasted in, and then its references.

        As in Lobster, nothing is quoted, and a reference inside an arg's value is expanded too. A
        name that is no arg and no earlier step stays as written, since it may be the shell's.
        """
        return text if "$" not in text else REFERENCE.sub(self._paste, self.with_args(text))

    def expand_each(self, values: Mapping[str, js.Value]) -> dict[str, js.Value]:
        """The mapping with its texts expanded. Texts in nested collections are not."""
        return {
            name: self.expand(value) if isinstance(value, str) else value
            for name, value in values.items()
        }

    def _paste_arg(self, match: re.Match[str]) -> str:
        return match[0] if match[1] not in self.args else js.to_string(self.args[match[1]])

    def _paste(self, match: re.Match[str]) -> str:
        """A reference as text. A missing field is blank, except the two flags, which read false."""
        step, path = match.groups()
        if step not in self.results:
            return match[0]
        value = self.look_up(step, path)
        if value is js.UNDEFINED and path in ("approved", "skipped"):
            return "false"
        return js.render(value)

    def evaluate(self, value: js.Value) -> js.Value:
        """A `stdin` or `for_each`: a lone reference keeps its type, and other text is expanded."""
        if reference := whole_reference(value):
            return self.look_up(*reference.groups())
        if isinstance(value, list | dict):
            return js.plain(value)  # stages may change their items
        return self.expand(value) if isinstance(value, str) else value

    @cached_property
    def arg_variables(self) -> dict[str, str]:
        """The environment variables through which a command gets the args."""
        variables = {"LOBSTER_ARGS_JSON": js.stringify(self.args)}
        for name, value in self.args.items():
            if variable := arg_variable(name):
                variables[variable] = js.well_formed(js.to_string(value))
        return variables


def follow(value: js.Value, name: str) -> js.Value:
    """One step along a path. A list has positions only, so `$step.json.length` is missing."""
    if not isinstance(value, list):
        return js.field(value, name)
    index = js.to_number(name)
    return value[index] if isinstance(index, int) and index < len(value) else js.UNDEFINED
