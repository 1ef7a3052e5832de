"""`llm.invoke`: one question to a model, checked against a schema and cached."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count

from lobster_nb.engine.ports import Entry
from lobster_nb.engine.stages.gateway import TOKEN_FLAG
from lobster_nb.engine.stages.llm_providers import Provider, choose_provider, retry_note
from lobster_nb.engine.stages.registry import Flag, Items, StageCall, stage, switch
from lobster_nb.engine.stages.state import state_entry, stored_text
from lobster_nb.language import js, schema
from lobster_nb.language.js.dates import iso

_FLAGS = (
    Flag("prompt", "The instruction"),
    Flag(
        "provider", "`openclaw`, `pi` or `http`; by default the one with a URL in the environment"
    ),
    Flag("model", "The model's name"),
    Flag("output-schema", "A JSON Schema for the answer"),
    Flag("max-validation-retries", "More calls if the answer does not fit; 1 by default", "number"),
    Flag("temperature", "The sampling temperature", "number"),
    Flag("max-output-tokens", "The longest answer", "number"),
    Flag("artifacts-json", "More inputs, as a JSON list"),
    Flag("metadata-json", "A JSON object for the adapter"),
    Flag("schema-version", "A label; changing it misses the cache"),
    Flag("state-key", "Also keep the answer in the state under this key"),
    switch("refresh", "Ask again even if the answer is stored"),
    switch("disable-cache", "Neither read nor write the cache"),
    TOKEN_FLAG,
)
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
    provider = choose_provider(call)
    payload = _payload(call)
    key = _cache_key(provider, payload)
    places = dict(_stores(call, key))
    if not _is_on(call.flag("refresh"), *_variables(call, "FORCE_REFRESH")):
        for source, entry in places.items():
            if (items := _recall(call, entry, key, source)) is not None:
                return items
    item = _answer(call, provider, payload, key)
    record = {"type": call.stage.name, "version": 1, "cacheKey": key, "items": [item]}
    for entry in places.values():
        text = stored_text(record | {"storedAt": item["createdAt"]})
        call.context.tools.save(entry, text, call.context.caller)
    return [item]


def _variables(call: StageCall, suffix: str) -> list[str]:
    values = (call.setting(None, prefix + suffix) for prefix in ("LOBSTER_LLM_", "LLM_TASK_"))
    return list(filter(None, values))


def _is_on(*values: js.Value) -> bool:
    value = js.coalesce(*values)
    return bool(value) and js.trim(js.to_string(value)).lower() not in ("false", "0", "no")


def _finite(value: js.Value) -> js.Value:
    return number if value is not None and math.isfinite(number := js.to_number(value)) else None


def _digest(value: js.Value) -> str:
    import hashlib

    return hashlib.sha256(js.stringify_sorted(value).encode()).hexdigest()


def _artifact(call: StageCall, item: js.Value) -> dict[str, js.Value]:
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
    prompt = js.to_text(call.flag("prompt")) or " ".join(call.words)
    if not prompt:
        raise call.error("needs `--prompt`")
    inputs = [*call.items, *(call.json("artifacts-json", list) or [])]
    artifacts = [_artifact(call, item) for item in inputs]
    payload = {
        "prompt": prompt,
        "model": call.setting("model") or next(iter(_variables(call, "MODEL")), None),
        "artifacts": artifacts,
        "artifactHashes": list(map(_digest, artifacts)),
        "metadata": call.json("metadata-json", dict),
        "outputSchema": call.json("output-schema", dict),
        "schemaVersion": call.setting("schema-version")
        or [*_variables(call, "SCHEMA_VERSION"), "v1"][0],
        "maxOutputTokens": _finite(call.flag("max-output-tokens")),
        "temperature": _finite(call.flag("temperature")),
    }
    return {name: value for name, value in payload.items() if not js.is_nullish(value)}


def _cache_key(provider: Provider, payload: dict[str, js.Value]) -> str:
    names = "prompt schemaVersion artifactHashes outputSchema temperature maxOutputTokens"
    identity = {name: payload.get(name) for name in names.split()}
    model = payload.get("model", f"{provider.name}-default")
    return _digest(identity | {"cacheKeyVersion": 2, "provider": provider.name, "model": model})


def _stores(call: StageCall, key: str) -> Iterator[tuple[str, Entry]]:
    if state_key := call.setting("state-key", "LOBSTER_RUN_STATE_KEY"):
        yield "run_state", state_entry(state_key)
    if not _is_on(call.flag("disable-cache")):
        yield "cache", Entry("cache", f"{call.stage.name}/{key}.json")


def _recall(call: StageCall, entry: Entry, key: str, source: str) -> Items | None:
    record = js.parse_or_undefined(call.context.tools.load(entry, call.context.caller) or "")
    items = js.field(record, "items")
    is_ours = source == "cache" or js.field(record, "type") == call.stage.name
    if not (is_ours and js.field(record, "cacheKey") == key and isinstance(items, list)):
        return None
    for item in items:
        call.context.meter.count_answer(item, is_live=False)
    marks = {"source": source, "cached": True, "replayed": True}
    return [item | marks for item in items if isinstance(item, dict)]


def _answer(
    call: StageCall, provider: Provider, payload: dict[str, js.Value], key: str
) -> js.Value:
    wanted = payload.get("outputSchema")
    if wanted is not None and (fault := schema.fault_in(wanted)):
        raise call.error(f"cannot use its `--output-schema`: {fault}")
    given = js.coalesce(
        call.flag("max-validation-retries"), *_variables(call, "VALIDATION_RETRIES")
    )
    for attempt in count(1):
        item = _item(call, provider.ask(payload), payload, key)
        item |= {"source": provider.source, "cached": False, "attemptCount": attempt}
        call.context.meter.count_answer(item, is_live=True)
        faults = schema.violations(wanted, item["output"]["data"]) if wanted else []
        if not faults:
            return item
        if attempt > js.coalesce(_finite(given), 1):
            raise call.error(f"got an answer that does not fit the schema: {faults[0]}")
        notes = [note for fault in faults for note in retry_note(fault)]
        payload = payload | {"retryContext": {"attempt": attempt + 1, "validationErrors": notes}}
    raise AssertionError("count() never ends")


def _item(
    call: StageCall, result: dict[str, js.Value], payload: dict[str, js.Value], key: str
) -> dict[str, js.Value]:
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
