"""Reading and writing our own versioned YAML files."""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.invalid import describe_invalid
from lobster_nb.language.source import Source, SourceError
from lobster_nb.language.yaml.document import read_document
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.tools.recorded.yaml_writer import Block, dump

__all__ = ["MAX_STORED_DEPTH", "Block", "Stored", "dump", "read_stored"]

# Scenarios share their calls through aliases, so they may repeat far more than a workflow.
_MAX_ALIAS_GROWTH = 256 * 2**20
# What we write must open again, so these are far above the limits on a workflow.
_MAX_BYTES = 2**30
MAX_STORED_DEPTH = 900


class Stored(BaseModel):
    """The base of stored models. An unknown key or a wrong type is an error, and is not guessed at."""

    model_config = ConfigDict(frozen=True, strict=True, extra="forbid", defer_build=True)


Model = TypeVar("Model", bound=Stored)


def read_stored(path: Path, model: type[Model], version: int) -> tuple[Model, Node]:
    """Read and check a file. The version comes first, since a newer format may have new keys."""
    files.require_file(path)
    source = Source.of_file(files.read_text(path, _MAX_BYTES), path, files.shown(path))
    try:
        root = read_document(source.text, max_growth=_MAX_ALIAS_GROWTH, max_depth=MAX_STORED_DEPTH)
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
