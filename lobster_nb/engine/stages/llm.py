"""`llm.invoke`: one question to a model, checked against a schema and cached.

The question is a payload, with the items as its "artifacts". The provider `openclaw` is the
gateway's `llm-task` tool, which needs the payload turned into its own arguments. The providers `pi`
and `http` are adapters: servers that take it as it is. The wording sent is part of the protocol.

Whoever answers, the stage gives one item, whose `output.data` is the answer's JSON and whose
`source` says whether it came from a provider or from a store.
"""

from __future__ import annotations

import math
from itertools import count
from typing import NamedTuple

from lobster_nb.engine.ports import Entry, Request
from lobster_nb.engine.stages.gateway import (
    TOKEN_FLAG,
    URL_VARIABLES,
    endpoint,
    gateway_request,
    send,
)
from lobster_nb.engine.stages.registry import FlagSpec, Items, StageCall, stage, switch
from lobster_nb.engine.stages.state import state_entry, stored_text
from lobster_nb.language import js, schema
from lobster_nb.language.schema import Violation
from lobster_nb.language.templates import iso

# In the order in which they are tried.
PROVIDER_URLS = {
    "pi": ("LOBSTER_PI_LLM_ADAPTER_URL",),
    "openclaw": URL_VARIABLES,
    "http": ("LOBSTER_LLM_ADAPTER_URL",),
}
# The kind of value that each field of an adapter's result must have, if it is present.
_RESULT_SHAPE = {
    **dict.fromkeys(("runId", "model", "prompt", "status"), str),
    **dict.fromkeys(("output", "usage", "metadata", "diagnostics"), dict),
    "warnings": list,
}
_BOUNDS = {"minimum": ">=", "maximum": "<=", "exclusiveMinimum": ">", "exclusiveMaximum": "<"}
# What a keyword such as `maxLength` counts, by the part after `min` or `max`.
_COUNTED = {"Length": "characters", "Items": "items", "Properties": "properties"}


class Provider(NamedTuple):
    """The service that answers one call. Either way, its result has the form of an adapter's."""

    call: StageCall
    name: str
    url: str

    def ask_gateway(self, payload: dict[str, js.Value]) -> dict[str, js.Value]:
        """Ask the gateway's `llm-task` tool. The schema and any retry notes go in the prompt."""
        additions = {
            "outputSchema": "Return JSON matching this JSON Schema: ",
            "retryContext": "Correct the previous validation failure: ",
        }
        extra = [
            lead + js.stringify(payload[key]) for key, lead in additions.items() if key in payload
        ]
        names = {"model": "model", "temperature": "temperature", "maxTokens": "maxOutputTokens"}
        args = {"prompt": "\n\n".join([payload["prompt"], *extra]), "input": payload["artifacts"]}
        args |= {name: payload[key] for name, key in names.items() if key in payload}
        body = {"tool": "llm-task", "action": "invoke", "args": args}
        reply = send(self.call, gateway_request(self.call, self.url, body))
        result = js.field(reply, "result") if js.field(reply, "ok") else None
        details = js.field(result, "details")
        answer, model = js.field(details, "json"), js.field(details, "model")
        if answer is js.UNDEFINED or js.truthy(js.field(result, "isError")):
            raise self.call.error("got no `details.json` from `llm-task`. Check the gateway's log")
        return {
            "prompt": payload["prompt"],
            "model": model if isinstance(model, str) else None,
            "output": {"format": "json", "text": js.stringify(answer), "data": answer},
        }

    def ask_adapter(self, payload: dict[str, js.Value]) -> dict[str, js.Value]:
        """Post the payload to an adapter, and check the shape of its result."""
        # The token's variable is named after the URL's, as in LOBSTER_LLM_ADAPTER_TOKEN.
        token = self.call.setting("token", PROVIDER_URLS[self.name][0].replace("_URL", "_TOKEN"))
        url = endpoint(self.url, "/invoke", keep_path=True)
        reply = send(self.call, Request(url, payload, "adapter", token))
        # An adapter may wrap its result in `{ok, result}`, or send it bare.
        result = reply.get("result", {"output": {}}) if js.field(reply, "ok") else reply
        if not (isinstance(result, dict) and "output" in result):
            raise self.call.error("got a reply with no `output` from the adapter")
        for name, kind in _RESULT_SHAPE.items():
            if not isinstance(result.get(name, kind()), kind):
                raise self.call.error(f"got the wrong kind of value in the adapter's `{name}`")
        return result


def configured_provider(call: StageCall) -> str | None:
    """The first provider that has a URL, if any has."""
    for name, variables in PROVIDER_URLS.items():
        if call.setting(None, *variables):
            return name
    return "openclaw" if call.context.tools.gateway_url else None


def choose_provider(call: StageCall) -> Provider:
    """The provider that the flag or the environment names, or else the stage's default."""
    default = "openclaw" if call.stage.name == "llm_task.invoke" else configured_provider(call)
    name = call.setting("provider", "LOBSTER_LLM_PROVIDER").lower() or default
    if name is None:
        raise call.error("has no provider. Set OPENCLAW_URL and OPENCLAW_TOKEN")
    if name not in PROVIDER_URLS:
        raise call.error(f"knows no provider `{name}`. Use one of {', '.join(PROVIDER_URLS)}")
    url = call.setting(None, *PROVIDER_URLS[name]) or call.context.tools.gateway_url
    if not url:
        raise call.error(f"needs {PROVIDER_URLS[name][0]} for the provider `{name}`")
    return Provider(call, name, url)


def retry_note(fault: Violation) -> list[str]:
    """A schema violation as Lobster reports it to the model.

    These words become part of the next prompt, so they follow Lobster's and not our own messages.
    One violation gives several notes if it is about several extra properties.
    """
    keyword, rule = fault.keyword, fault.rule
    if keyword == "additionalProperties":
        return [f"{fault.path or '/'} must NOT have additional properties"] * len(fault.names)
    if keyword == "required":
        note = f"must have required property '{fault.names[0]}'"
    elif keyword in _BOUNDS:
        note = f"must be {_BOUNDS[keyword]} {js.to_string(rule)}"
    elif keyword[3:] in _COUNTED:
        side = "more" if keyword.startswith("max") else "fewer"
        note = f"must NOT have {side} than {rule} {_COUNTED[keyword[3:]]}"
    else:
        note = {
            "type": f"must be {js.to_string(rule)}",
            "enum": "must be equal to one of the allowed values",
            "const": "must be equal to constant",
            "pattern": f'must match pattern "{rule}"',
        }.get(keyword, fault.message)
    return [f"{fault.path or '/'} {note}"]


_FLAGS = (
    FlagSpec("prompt", "The instruction"),
    FlagSpec(
        "provider", "`openclaw`, `pi` or `http`; by default the one with a URL in the environment"
    ),
    FlagSpec("model", "The model's name"),
    FlagSpec("output-schema", "A JSON Schema for the answer"),
    FlagSpec(
        "max-validation-retries",
        "How often to ask again if the answer does not fit; 1 by default",
        "number",
    ),
    FlagSpec("temperature", "The sampling temperature", "number"),
    FlagSpec("max-output-tokens", "The longest answer", "number"),
    FlagSpec("artifacts-json", "More inputs, as a JSON list"),
    FlagSpec("metadata-json", "A JSON object for the adapter"),
    FlagSpec("schema-version", "A label. If you change it, earlier cached answers are not used"),
    FlagSpec("state-key", "Also keep the answer in the state under this key"),
    switch("refresh", "Ask again even if the answer is stored"),
    switch("disable-cache", "Neither read nor write the cache"),
    TOKEN_FLAG,
)
# The fields of an input item that mean something to the adapter, and so must be text.
_TEXT_FIELDS = ("kind", "role", "name", "mimeType", "text", "uri")


@stage(
    "llm.invoke", "Ask a model about the items.", *_FLAGS, words="The prompt", effect="calls_llm"
)
@stage(
    "llm_task.invoke",
    "`llm.invoke`, with the gateway as its default provider.",
    *_FLAGS,
    words="The prompt",
    effect="calls_llm",
)
def ask_model(call: StageCall) -> Items:
    """Give a stored answer to the same question if there is one, or else ask and store it.

    The question is known by a hash of all that could change its answer. An answer may be kept in
    two places: the state, under `--state-key`, and the cache. `--refresh` reads neither, but still
    writes both.
    """
    provider = choose_provider(call)
    payload = _payload(call)
    key = _cache_key(provider, payload)
    places = {}  # in the order of reading, by the `source` that each reports
    if state_key := call.setting("state-key", "LOBSTER_RUN_STATE_KEY"):
        places["run_state"] = state_entry(state_key)
    if not _is_on(call.flag("disable-cache")):
        places["cache"] = Entry("cache", f"{call.stage.name}/{key}.json")
    if not _is_on(call.flag("refresh"), *_variables(call, "FORCE_REFRESH")):
        for source, entry in places.items():
            items = _recall(call, entry, key, source)
            if items is not None:
                return items
    item = _answer(call, provider, payload, key)
    record = {"type": call.stage.name, "version": 1, "cacheKey": key, "items": [item]}
    for entry in places.values():
        text = stored_text(record | {"storedAt": item["createdAt"]})
        call.context.tools.save(entry, text, call.context.caller)
    return [item]


def _variables(call: StageCall, suffix: str) -> list[str]:
    """The values that are set for this setting: under its name, then under its older name."""
    values = (call.setting(None, prefix + suffix) for prefix in ("LOBSTER_LLM_", "LLM_TASK_"))
    return list(filter(None, values))


def _is_on(*values: js.Value) -> bool:
    """Whether the first value that is given turns a switch on."""
    value = js.coalesce(*values)
    return bool(value) and js.trim(js.to_string(value)).lower() not in ("false", "0", "no")


def _finite(value: js.Value) -> js.Value:
    """The value as a number, or None if it is absent or no finite number."""
    if value is None:
        return None
    number = js.to_number(value)
    return number if math.isfinite(number) else None


def _digest(value: js.Value) -> str:
    """A hash of the value that does not depend on the order of its keys."""
    import hashlib

    return hashlib.sha256(js.stringify_sorted(value).encode()).hexdigest()


def _artifact(call: StageCall, item: js.Value) -> dict[str, js.Value]:
    """An item as an input for the model. An object is taken to be in that form already."""
    if isinstance(item, str | int | float):
        return {"kind": "text", "text": js.to_string(item)}
    if not isinstance(item, dict):
        return {"kind": "json", "data": item}
    for name in _TEXT_FIELDS:
        if not isinstance(item.get(name, ""), str | type(js.UNDEFINED)):
            raise call.error(
                f"takes only text in an item's `{name}`. Put `map --wrap data` before it"
            )
    return item


def _payload(call: StageCall) -> dict[str, js.Value]:
    """The question in the form that an adapter takes, without the fields that are not set."""
    prompt = js.to_text(call.flag("prompt")) or " ".join(call.words)
    if not prompt:
        raise call.error("needs `--prompt`")
    inputs = [*call.items, *(call.json("artifacts-json", list) or [])]
    artifacts = [_artifact(call, item) for item in inputs]
    model = js.coalesce(call.setting("model") or None, *_variables(call, "MODEL"))
    version = js.coalesce(
        call.setting("schema-version") or None, *_variables(call, "SCHEMA_VERSION"), "v1"
    )
    payload = {
        "prompt": prompt,
        "model": model,
        "artifacts": artifacts,
        "artifactHashes": list(map(_digest, artifacts)),
        "metadata": call.json("metadata-json", dict),
        "outputSchema": call.json("output-schema", dict),
        "schemaVersion": version,
        "maxOutputTokens": _finite(call.flag("max-output-tokens")),
        "temperature": _finite(call.flag("temperature")),
    }
    return {name: value for name, value in payload.items() if not js.is_nullish(value)}


def _cache_key(provider: Provider, payload: dict[str, js.Value]) -> str:
    """The hash by which a stored answer is matched with its question.

    The items count by their hashes. The metadata is left out, so changing it does not miss the
    cache. The provider is included, since two may give the same name to different models.
    """
    names = "prompt schemaVersion artifactHashes outputSchema temperature maxOutputTokens"
    identity = {name: payload.get(name) for name in names.split()}
    model = payload.get("model", f"{provider.name}-default")
    return _digest(identity | {"cacheKeyVersion": 2, "provider": provider.name, "model": model})


def _recall(call: StageCall, entry: Entry, key: str, source: str) -> Items | None:
    """The items stored in this entry, or None if it holds no answer to this very question."""
    record = js.parse_or_undefined(call.context.tools.load(entry, call.context.caller) or "")
    items = js.field(record, "items")
    # A state key is the user's choice, so something else may have been stored under it.
    is_ours = source == "cache" or js.field(record, "type") == call.stage.name
    if not (is_ours and js.field(record, "cacheKey") == key and isinstance(items, list)):
        return None
    for item in items:
        # The stored item still has its `usage`, which must not be charged a second time.
        call.context.meter.count_answer(item, is_live=False)
    marks = {"source": source, "cached": True, "replayed": True}
    return [item | marks for item in items if isinstance(item, dict)]


def _answer(
    call: StageCall, provider: Provider, payload: dict[str, js.Value], key: str
) -> js.Value:
    """Ask until the answer fits the schema or the retries are used up.

    Each retry tells the model what was wrong with its last answer. Every answer is charged, whether
    it fits or not.
    """
    wanted = payload.get("outputSchema")
    if wanted is not None and (fault := schema.fault_in(wanted)):
        raise call.error(f"cannot use its `--output-schema`: {fault}")
    given = js.coalesce(
        call.flag("max-validation-retries"), *_variables(call, "VALIDATION_RETRIES")
    )
    retries = js.coalesce(_finite(given), 1)
    ask = provider.ask_gateway if provider.name == "openclaw" else provider.ask_adapter
    source = "clawd" if call.stage.name == "llm_task.invoke" else provider.name
    for attempt in count(1):
        item = _item(call, ask(payload), payload, key)
        item |= {"source": source, "cached": False, "attemptCount": attempt}
        call.context.meter.count_answer(item, is_live=True)
        faults = schema.violations(wanted, item["output"]["data"]) if wanted else []
        if not faults:
            return item
        if attempt > retries:
            raise call.error(f"got an answer that does not fit the schema: {faults[0]}")
        notes = [note for fault in faults for note in retry_note(fault)]
        payload = payload | {"retryContext": {"attempt": attempt + 1, "validationErrors": notes}}
    raise AssertionError("count() never ends")


def _item(
    call: StageCall, result: dict[str, js.Value], payload: dict[str, js.Value], key: str
) -> dict[str, js.Value]:
    """A provider's result as the item that the stage gives."""
    output = result.get("output", {})
    default_format = "json" if js.truthy(output.get("data")) else "text"
    return {
        "kind": call.stage.name,
        **{name: result.get(name) for name in ("runId", "prompt", "model")},
        "schemaVersion": payload["schemaVersion"],
        "status": result.get("status", "completed"),
        "cacheKey": key,
        "artifactHashes": payload["artifactHashes"],
        "output": {
            "format": output.get("format", default_format),
            "text": output.get("text"),
            "data": output.get("data"),
        },
        **{name: result.get(name) for name in ("usage", "metadata", "warnings", "diagnostics")},
        "createdAt": iso(call.context.tools.now()),
    }
