"""What `llm.invoke` sends to the gateway or to an adapter. The wording is part of the protocol.

There are two protocols. The provider `openclaw` is the gateway's `llm-task` tool, which needs the
payload turned into its own arguments. The providers `pi` and `http` are adapters: servers that take
the payload as it is.
"""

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
    """The service that answers one call of an LLM stage."""

    call: StageCall
    name: str
    url: str

    @property
    def source(self) -> str:
        """The name that an answer gives as its `source`."""
        if self.call.stage.name == "llm_task.invoke":
            return "clawd"
        return self.name

    def ask(self, payload: dict[str, js.Value]) -> dict[str, js.Value]:
        """Send the question. Whoever answers, the result has the form of an adapter's."""
        if self.name == "openclaw":
            return self._ask_gateway(payload)
        return self._ask_adapter(payload)

    def _ask_gateway(self, payload: dict[str, js.Value]) -> dict[str, js.Value]:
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
        result = None
        if js.field(reply, "ok"):
            result = js.field(reply, "result")
        details = js.field(result, "details")
        answer, model = js.field(details, "json"), js.field(details, "model")
        if answer is js.UNDEFINED or js.truthy(js.field(result, "isError")):
            raise self.call.error("got no `details.json` from `llm-task`. Check the gateway's log")
        if not isinstance(model, str):
            model = None
        return {
            "prompt": payload["prompt"],
            "model": model,
            "output": {"format": "json", "text": js.stringify(answer), "data": answer},
        }

    def _ask_adapter(self, payload: dict[str, js.Value]) -> dict[str, js.Value]:
        """Post the payload to an adapter, and check the shape of its result."""
        # The token's variable is named after the URL's, as in LOBSTER_LLM_ADAPTER_TOKEN.
        token = self.call.setting("token", PROVIDER_URLS[self.name][0].replace("_URL", "_TOKEN"))
        url = endpoint(self.url, "/invoke", keep_path=True)
        reply = send(self.call, Request(url, payload, "adapter", token))
        # An adapter may wrap its result in `{ok, result}`, or send it bare.
        result = reply
        if js.field(reply, "ok"):
            result = reply.get("result", {"output": {}})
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
    if call.context.tools.gateway_url:
        return "openclaw"
    return None


def choose_provider(call: StageCall) -> Provider:
    """The provider that the flag or the environment names, or else the stage's default."""
    default: str | None = "openclaw"
    if call.stage.name != "llm_task.invoke":
        default = configured_provider(call)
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
        side = "fewer"
        if keyword.startswith("max"):
            side = "more"
        note = f"must NOT have {side} than {rule} {_COUNTED[keyword[3:]]}"
    else:
        note = {
            "type": f"must be {js.to_string(rule)}",
            "enum": "must be equal to one of the allowed values",
            "const": "must be equal to constant",
            "pattern": f'must match pattern "{rule}"',
        }.get(keyword, fault.message)
    return [f"{fault.path or '/'} {note}"]
