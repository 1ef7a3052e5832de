"""Reading and writing our own versioned YAML files."""

from __future__ import annotations

import re
from collections import Counter
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.invalid import describe_invalid
from lobster_nb.language.source import Source, SourceError
from lobster_nb.language.yaml.document import read_document, resolve_plain
from lobster_nb.language.yaml.nodes import Node

# Scenarios share their calls through aliases, so they may repeat far more than a workflow.
_MAX_ALIAS_GROWTH = 256 * 2**20


class Stored(BaseModel):
    """The base of stored models. An unknown key or a wrong type is an error, and is not guessed at."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)


Model = TypeVar("Model", bound=Stored)


def read_stored(path: Path, model: type[Model], version: int) -> tuple[Model, Node]:
    """Read and check a file. The version comes first, since a newer format may have new keys."""
    files.require_file(path)
    source = Source.of_file(files.read_text(path), path, files.shown(path))
    try:
        root = read_document(source.text, max_growth=_MAX_ALIAS_GROWTH)
        found = js.field(root.value, "version")
        if js.is_number(found) and found > version:
            message = (
                f"This is format {found}, and this release reads {version}. Upgrade lobster-nb."
            )
            raise LobsterError(message, place=source.place(root.keys["version"].start))
        try:
            return model.model_validate(root.value), root
        except ValidationError as error:
            raise describe_invalid(root, error.errors()[0]) from None
    except SourceError as error:
        raise error.located(source.place(error.offset)) from None


class Block(dict[str, js.Value]):
    """A mapping that is written one key a line. One that appears twice gets an anchor."""


class _Dumper(yaml.SafeDumper):
    """Writes YAML for people to read in a diff, with indented lists and named anchors."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._anchor_counts: Counter[str] = Counter()

    def ignore_aliases(self, data: Any) -> bool:
        return not isinstance(data, Block)

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)

    def generate_anchor(self, node: Any) -> str:
        """Name an anchor after its step, so that a new call does not renumber all the others."""
        step = next((value.value for key, value in node.value if key.value == "step"), "")
        # Other mappings go by their first key, which may be a file's name in any script.
        words = (re.sub(r"[^A-Za-z0-9_]", "", each) for each in (step, node.value[0][0].value))
        name = next(filter(None, words), "shared")[:40]
        self._anchor_counts[name] += 1
        if self._anchor_counts[name] == 1:
            return name
        return f"{name}-{self._anchor_counts[name]}"


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    """Write text in the plainest style that reads back unchanged."""
    if not text.replace("\n", "").isprintable() or text.endswith("\n\n") or not text.strip():
        style: str | None = '"'
    elif "\n" in text:
        style = "|"
    elif isinstance(resolve_plain(text), str):
        style = None
    else:
        style = "'"  # it would be read as a number, a boolean or null
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(
    Block, lambda dumper, data: dumper.represent_mapping("tag:yaml.org,2002:map", data, False)
)


def dump(value: js.Value) -> str:
    options: dict[str, Any] = {"sort_keys": False, "allow_unicode": True, "width": 2**30}
    return str(yaml.dump(value, Dumper=_Dumper, default_flow_style=None, **options))
