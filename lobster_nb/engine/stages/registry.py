"""How a stage is declared. Lint, completion, the docs and `commands.list` read these declarations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from lobster_nb.engine.context import Context
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage

Items: TypeAlias = list[js.Value]


class Halt(NamedTuple):
    """What a stage returns in place of items when it must wait for a person."""

    request: dict[str, js.Value]


class FlagSpec(NamedTuple):
    """An option of a stage. Its name and aliases are written without the dashes."""

    name: str
    help: str
    kind: Literal["string", "number", "boolean"] = "string"
    aliases: Sequence[str] = ()
    required: bool = False


def switch(name: str, help: str, *aliases: str) -> FlagSpec:
    """A flag that needs no value."""
    return FlagSpec(name, help, "boolean", aliases)


class StageCall(NamedTuple):
    """One call of a stage: how it was written, the items that it gets, and where it runs."""

    stage: Stage
    items: Items
    context: Context
    write: Callable[[str], object] | None  # None where nothing is printed

    @property
    def words(self) -> list[str]:
        """The arguments that are not flags."""
        return [word.value for word in self.stage.positional]

    def flag(self, name: str) -> js.Value:
        """The flag's text, True if it has no value, or None if it is absent."""
        return self.stage.option(*SPECS[self.stage.name].spellings(name))

    def text(self, name: str) -> str | None:
        """The flag's value, if it was given one."""
        value = self.flag(name)
        return value if isinstance(value, str) else None

    def setting(self, name: str | None, *variables: str) -> str:
        """The flag, or else the first of these variables that is set.

        The value is trimmed text, which is empty if nothing is set. With None for a name, only the
        variables are read.
        """
        values = [name and self.flag(name), *map(self.context.env.get, variables)]
        return js.trim(js.to_text(js.coalesce(*values)))

    def json(
        self, name: str, kind: type[Items] | type[dict[str, js.Value]] | None = None
    ) -> js.Value:
        """The flag read as JSON, or undefined if it is absent. `kind` demands a list or a dict."""
        if not self.flag(name):
            return js.UNDEFINED
        try:
            value = js.parse(js.to_string(self.flag(name)))
        except ValueError as error:
            raise self.error(f"needs JSON in `--{name}`: {error}") from None
        if kind is list and not isinstance(value, list):
            raise self.error(f"needs a JSON list in `--{name}`")
        if kind is dict and not isinstance(value, dict):
            raise self.error(f"needs a JSON object in `--{name}`")
        return value

    def error(self, complaint: str) -> LobsterError:
        """An error whose sentence starts with the stage's name and goes on with the complaint."""
        return LobsterError(f"`{self.stage.name}` {complaint}.")


Runner: TypeAlias = Callable[[StageCall], Items | Halt]


class Spec(NamedTuple):
    """A stage's declaration, with the function that runs it."""

    name: str
    help: str
    flags: Sequence[FlagSpec]
    words: str | None  # what it makes of words that are no flags, if anything
    max_words: int | None  # None for any number
    effect: str | None  # Lobster's name for its side effect
    run: Runner

    def spellings(self, name: str) -> list[str]:
        """Every way to write the flag that is declared under this name."""
        return next([*flag.aliases, name] for flag in self.flags if flag.name == name)

    def flag_named(self, spelling: str) -> FlagSpec | None:
        """The flag that has this name or alias, if there is one."""
        return next((f for f in self.flags if spelling in (f.name, *f.aliases)), None)


SPECS: dict[str, Spec] = {}


def stage(
    name: str,
    help: str,
    *flags: FlagSpec,
    word: str | None = None,
    words: str | None = None,
    effect: str | None = None,
) -> Callable[[Runner], Runner]:
    """Declare the decorated function as a built-in stage.

    Give `word` if it takes one argument that is not a flag, or `words` if it takes any number.
    Either is the text that describes them.
    """

    def register(run: Runner) -> Runner:
        max_words = None if words else int(bool(word))
        SPECS[name] = Spec(name, help, flags, word or words, max_words, effect, run)
        return run

    return register


@stage("commands.list", "List the stages.")
def list_stages(call: StageCall) -> Items:
    return [_describe(SPECS[name]) for name in sorted(SPECS)]


def _describe(spec: Spec) -> dict[str, js.Value]:
    """A stage in the form that Lobster lists. The property `_` stands for its plain words."""
    properties: dict[str, js.Value] = {}
    for flag in spec.flags:
        for name in (flag.name, *flag.aliases):
            properties[name] = {"type": flag.kind, "description": flag.help}
    if spec.words:
        properties["_"] = {"type": "array", "items": {"type": "string"}, "description": spec.words}
    required = [flag.name for flag in spec.flags if flag.required]
    return {
        "name": spec.name,
        "description": spec.help,
        "argsSchema": {"type": "object", "properties": properties, "required": required},
        "examples": None,
        "sideEffects": [spec.effect] if spec.effect else [],
    }
