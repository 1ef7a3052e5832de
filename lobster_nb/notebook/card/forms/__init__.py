"""A form built from a JSON Schema, field by field.

`shapes` reads the schema, and `building` picks a control for each part of it. `fields` has the
controls for one value, and `groups` those for lists and objects. `typed` reads numbers and JSON.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

import ipywidgets

from lobster_nb.errors import RequestError
from lobster_nb.language import js, schema
from lobster_nb.notebook.card.forms.building import Builder
from lobster_nb.notebook.card.forms.fields import MISSING, STYLE, Field, SecretField

__all__ = ["Form", "labelled"]


def labelled(widget: Any, label: str) -> Any:
    """The widget, with a short label of our own beside it."""
    widget.description = label
    widget.style.description_width = "11em"
    widget.layout.width = "min(100%, 42em)"
    return widget


class Form:
    """The fields for a gate's response. `close` disposes of a row that is removed from a list."""

    def __init__(self, request: dict[str, js.Value], close: Callable[[Any], None]) -> None:
        self._schema = request["responseSchema"]
        defaults = js.coalesce(request.get("defaults"), js.UNDEFINED)
        self._whole = Builder(self._schema, close).whole(defaults)
        style = ipywidgets.HTML(STYLE, layout={"display": "none"})
        self.widgets = [style, self._whole.box]

    def read(self) -> js.Value:
        """The response, without the fields that were left empty.

        If it does not fit, each problem is shown at its field, and the error names those fields.
        """
        fields = dict(self._whole.walk(""))
        for field in fields.values():
            field.problems = []
        response = self._whole.read()
        if response is not js.UNDEFINED:
            self._check(response, fields)
        elif not self._whole.problems:
            self._whole.problems.append(MISSING)
        for field in fields.values():
            field.show_problems()
        wrong = [field.label.full for field in fields.values() if field.problems]
        if wrong:
            raise RequestError(f"Nothing was sent. Check: {'; '.join(wrong)}.")
        return response

    def _check(self, response: js.Value, fields: dict[str, Field]) -> None:
        """Judge it as the gate will, and give each violation to the nearest field that holds it."""
        # These have a problem already. That they are also missing would be no news.
        unreadable = [field for field in fields.values() if field.problems]
        secrets = [field.read() for field in fields.values() if isinstance(field, SecretField)]
        for violation in schema.violations(self._schema, response):
            path, message = violation.path, violation.message
            if violation.keyword == "required" and f"{path}/{violation.names[0]}" in fields:
                path, message = f"{path}/{violation.names[0]}", MISSING
            while path not in fields:
                path = path.rpartition("/")[0]
            for secret in secrets:
                if isinstance(secret, str):  # the validator quotes the value that it refuses
                    message = message.replace(json.dumps(secret, ensure_ascii=False), "•••")
            if fields[path] not in unreadable:
                fields[path].problems.append(message)
