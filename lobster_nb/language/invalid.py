"""Why a document does not fit its model, said to the person who wrote it."""

from __future__ import annotations

from typing import Any

from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml.nodes import Node

# Our words for pydantic's types of error.
_EXPECTATIONS = {
    "model_type": "should be a mapping of keys to values",
    "dict_type": "should be a mapping of keys to values",
    "list_type": "should be a list",
    "string_type": "should be text; put it in quotes",
    "string_too_short": "should not be empty",
    "too_short": "should not be empty",
    "int_type": "should be a whole number, without quotes",
    "float_type": "should be a number, without quotes",
    "bool_type": "should be true or false",
    "missing": "is missing",
    "extra_forbidden": "is not a key of this format",
}


def describe_invalid(root: Node, details: Any) -> SourceError:
    """One of pydantic's complaints about a document, in the document's own terms.

    The complaint's path is followed down the document as far as it exists, so a missing key is
    reported at the mapping that lacks it. The last id on the way names the step. `<loop>` is not
    in the document: it is the alias under which a step's model gathers its loop.
    """
    if root.value is None:
        return SourceError("The file is empty.", 0)
    node, offset, step, subject = root, root.start, None, "The file"
    for part in details["loc"]:
        if isinstance(part, int) and part < len(node.items):
            node, subject = node.items[part], f"Each entry of {subject}"
            offset = node.start
            if name := node.string("id"):
                step = name.value
        elif part != "<loop>":
            subject = f"`{part}`"
            if part in node.keys:
                offset = node.keys[part].start
            node = node.fields.get(part, node)
    if details["type"] == "value_error":
        return SourceError(str(details["ctx"]["error"]), offset, step)
    expectation = _EXPECTATIONS.get(details["type"], details["msg"].removeprefix("Input "))
    return SourceError(f"{subject} {expectation}.", offset, step)
