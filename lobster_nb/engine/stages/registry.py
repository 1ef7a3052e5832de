"""How a stage is declared. Lint, completion and the docs read these declarations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from lobster_nb.engine.context import Context
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage

Items: TypeAlias = list[js.Value]


class Halt(NamedTuple):
    request: dict[str, js.Value]


class Flag(NamedTuple):
    name: str
    help: str
    kind: Literal["string", "number", "boolean"] = "string"
    aliases: Sequence[str] = ()
    required: bool = False


def switch(name: str, help: str, *aliases: str) -> Flag:
    return Flag(name, help, "boolean", aliases)


class StageCall(NamedTuple):
    """One stage, about to run."""

    stage: Stage
    items: Items
    context: Context
    write: Callable[[str], object] | None  # None where nothing is printed

    @property
    def words(self) -> list[str]:
        return [word.value for word in self.stage.positional]

    def flag(self, name: str) -> js.Value:
        """The flag's text, True if it has no value, or None if it is absent."""
        return self.stage.option(*SPECS[self.stage.name].spellings(name))

    def text(self, name: str) -> str | None:
        """The flag's value, if it was given one."""
        value = self.flag(name)
        return value if isinstance(value, str) else None

    def setting(self, name: str | None, *variables: str) -> str:
        """The flag, or else the first of these variables that is set."""
        values = [name and self.flag(name), *map(self.context.env.get, variables)]
        return js.trim(js.to_text(js.coalesce(*values)))

    def json(self, name: str, kind: type | None = None) -> js.Value:
        if not self.flag(name):
            return js.UNDEFINED
        try:
            value = js.parse(js.to_string(self.flag(name)))
        except ValueError as error:
            raise self.error(f"needs JSON in `--{name}`: {error}") from None
        if kind and not isinstance(value, kind):
            raise self.error(f"needs a JSON {'list' if kind is list else 'object'} in `--{name}`")
        return value

    def error(self, complaint: str) -> LobsterError:
        return LobsterError(f"`{self.stage.name}` {complaint}.")


Runner: TypeAlias = Callable[[StageCall], Items | Halt]


class Spec(NamedTuple):
    name: str
    help: str
    flags: Sequence[Flag]
    words: str | None  # what it makes of words that are no flags, if anything
    max_words: int | None
    effect: str | None
    run: Runner

    def spellings(self, name: str) -> list[str]:
        return next([*flag.aliases, name] for flag in self.flags if flag.name == name)

    def flag_named(self, spelling: str) -> Flag | None:
        return next((f for f in self.flags if spelling in (f.name, *f.aliases)), None)


SPECS: dict[str, Spec] = {}


def stage(
    name: str,
    help: str,
    *flags: Flag,
    word: str | None = None,
    words: str | None = None,
    effect: str | None = None,
) -> Callable[[Runner], Runner]:
    def register(run: Runner) -> Runner:
        max_words = None if words else 1 if word else 0
        SPECS[name] = Spec(name, help, flags, word or words, max_words, effect, run)
        return run

    return register
