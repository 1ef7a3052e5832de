"""`llm.invoke`: one question to a model, checked against a schema and cached."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import count

from lobster_nb.engine.ports import Entry
from lobster_nb.engine.stages.gateway import TOKEN_FLAG
from lobster_nb.engine.stages.llm_providers import Provider, choose_provider, retry_note
from lobster_nb.engine.stages.registry import Flag, Items, Use, stage, switch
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
def ask_model(use: Use) -> Items:
    provider = choose_provider(use)
    payload = _payload(use)
    key = _cache_key(provider, payload)
    places = dict(_stores(use, key))
    if not _is_on(use.flag("refresh"), *_variables(use, "FORCE_REFRESH")):
        for source, entry in places.items():
            if (items := _recall(use, entry, key, source)) is not None:
                return items
    item = _answer(use, provider, payload, key)
    record = {"type": use.stage.name, "version": 1, "cacheKey": key, "items": [item]}
    for entry in places.values():
        text = stored_text(record | {"storedAt": item["createdAt"]})
        use.context.tools.save(entry, text, use.context.site)
    return [item]


def _variables(use: Use, suffix: str) -> list[str]:
    values = (use.setting(None, prefix + suffix) for prefix in ("LOBSTER_LLM_", "LLM_TASK_"))
    return list(filter(None, values))


def _is_on(*values: js.Value) -> bool:
    value = js.coalesce(*values)
    return bool(value) and js.trim(js.to_string(value)).lower() not in ("false", "0", "no")


def _finite(value: js.Value) -> js.Value:
    return number if value is not None and math.isfinite(number := js.to_number(value)) else None


def _digest(value: js.Value) -> str:
    import hashlib

    return hashlib.sha256(js.stringify_sorted(value).encode()).hexdigest()


def _artifact(use: Use, item: js.Value) -> dict[str, js.Value]:
    if isinstance(item, str | int | float):
        return {"kind": "text", "text": js.to_string(item)}
    if not isinstance(item, dict):
        return {"kind": "json", "data": item}
    for name in _TEXT_FIELDS:
        if not isinstance(item.get(name, ""), str | type(js.UNDEFINED)):
            raise use.error(
                f"takes only text in an item's `{name}`. Put `map --wrap data` before it"
            )
    return item


def _payload(use: Use) -> dict[str, js.Value]:
    prompt = js.to_text(use.flag("prompt")) or " ".join(use.words)
    if not prompt:
        raise use.error("needs `--prompt`")
    inputs = [*use.items, *(use.json("artifacts-json", list) or [])]
    artifacts = [_artifact(use, item) for item in inputs]
    payload = {
        "prompt": prompt,
        "model": use.setting("model") or next(iter(_variables(use, "MODEL")), None),
        "artifacts": artifacts,
        "artifactHashes": list(map(_digest, artifacts)),
        "metadata": use.json("metadata-json", dict),
        "outputSchema": use.json("output-schema", dict),
        "schemaVersion": use.setting("schema-version")
        or [*_variables(use, "SCHEMA_VERSION"), "v1"][0],
        "maxOutputTokens": _finite(use.flag("max-output-tokens")),
        "temperature": _finite(use.flag("temperature")),
    }
    return {name: value for name, value in payload.items() if not js.is_nullish(value)}


def _cache_key(provider: Provider, payload: dict[str, js.Value]) -> str:
    names = "prompt schemaVersion artifactHashes outputSchema temperature maxOutputTokens"
    identity = {name: payload.get(name) for name in names.split()}
    model = payload.get("model", f"{provider.name}-default")
    return _digest(identity | {"cacheKeyVersion": 2, "provider": provider.name, "model": model})


def _stores(use: Use, key: str) -> Iterator[tuple[str, Entry]]:
    if state_key := use.setting("state-key", "LOBSTER_RUN_STATE_KEY"):
        yield "run_state", state_entry(state_key)
    if not _is_on(use.flag("disable-cache")):
        yield "cache", Entry("cache", f"{use.stage.name}/{key}.json")


def _recall(use: Use, entry: Entry, key: str, source: str) -> Items | None:
    record = js.parse_or_undefined(use.context.tools.load(entry, use.context.site) or "")
    items = js.field(record, "items")
    is_ours = source == "cache" or js.field(record, "type") == use.stage.name
    if not (is_ours and js.field(record, "cacheKey") == key and isinstance(items, list)):
        return None
    for item in items:
        use.context.meter.count_answer(item, is_live=False)
    marks = {"source": source, "cached": True, "replayed": True}
    return [item | marks for item in items if isinstance(item, dict)]


def _answer(use: Use, provider: Provider, payload: dict[str, js.Value], key: str) -> js.Value:
    wanted = payload.get("outputSchema")
    if wanted is not None and (fault := schema.fault_in(wanted)):
        raise use.error(f"cannot use its `--output-schema`: {fault}")
    given = js.coalesce(use.flag("max-validation-retries"), *_variables(use, "VALIDATION_RETRIES"))
    for attempt in count(1):
        item = _item(use, provider.ask(payload), payload, key)
        item |= {"source": provider.source, "cached": False, "attemptCount": attempt}
        use.context.meter.count_answer(item, is_live=True)
        faults = schema.violations(wanted, item["output"]["data"]) if wanted else []
        if not faults:
            return item
        if attempt > js.coalesce(_finite(given), 1):
            raise use.error(f"got an answer that does not fit the schema: {faults[0]}")
        notes = [note for fault in faults for note in retry_note(fault)]
        payload = payload | {"retryContext": {"attempt": attempt + 1, "validationErrors": notes}}
    raise AssertionError("count() never ends")


def _item(
    use: Use, result: dict[str, js.Value], payload: dict[str, js.Value], key: str
) -> dict[str, js.Value]:
    output = result.get("output", {})
    default_format = "json" if js.truthy(output.get("data")) else "text"
    return {
        "kind": use.stage.name,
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
        "createdAt": iso(use.context.tools.now()),
    }
