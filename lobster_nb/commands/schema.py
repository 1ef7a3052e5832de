"""`schema`: the JSON Schema of a workflow file, made from the models that load one."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Collection

from pydantic.json_schema import GenerateJsonSchema

from lobster_nb.commands.frontend import Notebook, print_json
from lobster_nb.commands.parser import Parser
from lobster_nb.language import js, known_keys
from lobster_nb.language.workflow import Workflow


def add_options(parser: Parser, in_notebook: bool) -> None:
    parser.epilog = (
        "Save it as lobster.schema.json, and start a workflow with the line "
        "`# yaml-language-server: $schema=lobster.schema.json`."
    )


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    in_terminal(options)


def in_terminal(options: Namespace) -> int:
    print_json(workflow_schema())
    return 0


class _WithoutDefaults(GenerateJsonSchema):
    """A model's default stands for a missing key, and is often no value that a file may hold."""

    def default_schema(self, schema: js.Value) -> js.Value:
        return self.generate_inner(schema["schema"])


def workflow_schema() -> dict[str, js.Value]:
    schema = Workflow.model_json_schema(schema_generator=_WithoutDefaults)
    models = schema["$defs"]
    step = models["Step"]["properties"]
    del step["<loop>"], step["tool"]  # a loop's keys stand beside the step's own
    step |= models.pop("Loop")["properties"]
    for model, keys in [
        (schema, known_keys.WORKFLOW),
        (models["Step"], known_keys.STEP),
        (models["Branch"], known_keys.BRANCH),
        (models["BodyStep"], known_keys.BODY_STEP),
    ]:
        _close(model, keys)
    return {"$schema": GenerateJsonSchema.schema_dialect, **schema}


def _close(model: dict[str, js.Value], keys: Collection[str]) -> None:
    """Lobster ignores a key that it does not know, which is just what an editor should mark."""
    names = [*keys, "name", "description", "version"]
    model["properties"] = {name: model["properties"].get(name, {}) for name in names}
    model |= {"patternProperties": {"^x-": {}}, "additionalProperties": False}
