"""What `llm.invoke` sends to the gateway or to an adapter. The wording is part of the protocol."""

from __future__ import annotations

from typing import NamedTuple

from lobster_nb.engine.ports import Request
from lobster_nb.engine.stages.gateway import URL_VARIABLES, endpoint, gateway_request, send
from lobster_nb.engine.stages.registry import StageCall
from lobster_nb.language import js
from lobster_nb.language.schema import Violation

# In the order in which they are tried.
PROVIDER_URLS = {
    "pi": ("LOBSTER_PI_LLM_ADAPTER_URL",),
    "openclaw": URL_VARIABLES,
    "http": ("LOBSTER_LLM_ADAPTER_URL",),
}
_RESULT_SHAPE = {
    **dict.fromkeys(("runId", "model", "prompt", "status"), str),
    **dict.fromkeys(("output", "usage", "metadata", "diagnostics"), dict),
    "warnings": list,
}
_BOUNDS = {"minimum": ">=", "maximum": "<=", "exclusiveMinimum": ">", "exclusiveMaximum": "<"}
_COUNTED = {"Length": "characters", "Items": "items", "Properties": "properties"}


class Provider(NamedTuple):
    call: StageCall
    name: str
    url: str

    @property
    def source(self) -> str:
        return "clawd" if self.call.stage.name == "llm_task.invoke" else self.name

    def ask(self, payload: dict[str, js.Value]) -> dict[str, js.Value]:
        return (self._ask_gateway if self.name == "openclaw" else self._ask_adapter)(payload)

    def _ask_gateway(self, payload: dict[str, js.Value]) -> dict[str, js.Value]:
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

    def _ask_adapter(self, payload: dict[str, js.Value]) -> dict[str, js.Value]:
        token = self.call.setting("token", PROVIDER_URLS[self.name][0].replace("_URL", "_TOKEN"))
        url = endpoint(self.url, "/invoke", keep_path=True)
        reply = send(self.call, Request(url, payload, "adapter", token))
        result = reply.get("result", {"output": {}}) if js.field(reply, "ok") else reply
        if not (isinstance(result, dict) and "output" in result):
            raise self.call.error("got a reply with no `output` from the adapter")
        for name, kind in _RESULT_SHAPE.items():
            if not isinstance(result.get(name, kind()), kind):
                raise self.call.error(f"got the wrong kind of value in the adapter's `{name}`")
        return result


def configured_provider(call: StageCall) -> str | None:
    found = (name for name, variables in PROVIDER_URLS.items() if call.setting(None, *variables))
    return next(found, "openclaw" if call.context.tools.gateway_url else None)


def choose_provider(call: StageCall) -> Provider:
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
    """A schema violation as Lobster reports it to the model."""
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
