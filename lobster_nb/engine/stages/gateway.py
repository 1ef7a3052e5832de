"""Calling a tool of OpenClaw's gateway."""

from __future__ import annotations

from urllib.parse import urlsplit

from lobster_nb.engine.ports import Request, Response
from lobster_nb.engine.stages.registry import Flag, Items, StageCall, stage, switch
from lobster_nb.errors import LobsterError
from lobster_nb.language import js

URL_VARIABLES = ("OPENCLAW_URL", "CLAWD_URL")
TOKEN_VARIABLES = ("OPENCLAW_TOKEN", "CLAWD_TOKEN")
TOKEN_FLAG = Flag("token", "A bearer token, in place of the environment's")
INVOKE_STAGES = ("openclaw.invoke", "clawd.invoke")

WHAT_TO_CHECK = {
    401: "Check that OPENCLAW_TOKEN is the gateway's `gateway.auth.token`.",
    403: "Check that the gateway's policy lets this caller use the tool.",
    404: "The tool is unknown or not allowed. Check its name, its plugin and `tools.alsoAllow`; "
    "`lobster-nb doctor` reads the config.",
    413: "The request is over the gateway's limit of 2 MiB. Send less input.",
    429: "The gateway is rate-limiting this caller, often after wrong tokens. Wait, and check "
    "OPENCLAW_TOKEN.",
    500: "Check the gateway's log for the cause. For `llm-task` it is often an answer that is not "
    "JSON or does not fit the schema, a timeout, or a model that is not permitted.",
}


def endpoint(url: str, path: str, *, keep_path: bool = False) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise LobsterError("The gateway's address should be a URL such as http://127.0.0.1:18789.")
    if not keep_path:
        return parts._replace(path=path, query="", fragment="").geturl()
    return parts._replace(path=path if parts.path in ("", "/") else parts.path).geturl()


def gateway_request(call: StageCall, url: str, body: dict[str, js.Value]) -> Request:
    token = call.setting("token", *TOKEN_VARIABLES)
    return Request(
        endpoint(url, "/tools/invoke"), body, "gateway", token, call.flag("token") is None
    )


def send(call: StageCall, request: Request) -> js.Value:
    """The reply's JSON. Any kind of failure is raised."""
    context = call.context
    context.caller.cancel.check()
    limit = context.byte_limit("LOBSTER_MAX_HTTP_RESPONSE_BYTES")
    response = context.tools.post(request._replace(max_bytes=limit), context.caller)
    if not 200 <= response.status < 300:
        raise _refusal(call, request, response)
    if (reply := js.parse_or_undefined(response.text or "null")) is js.UNDEFINED:
        raise call.error("got a reply that is not JSON. Check that the URL is the gateway's")
    if isinstance(reply, dict) and reply.get("ok", True) is not True:
        cause = _cause(reply) or "Unknown error"
        raise LobsterError(
            f"The tool failed: {cause}", as_data=f"{call.stage.name} tool error: {cause}"
        )
    return reply


def _cause(reply: js.Value) -> str:
    return js.to_text(js.field(js.field(reply, "error"), "message"))


def _refusal(call: StageCall, request: Request, response: Response) -> LobsterError:
    status, text = response.status, js.cut(response.text, 400)
    reply = js.parse_or_undefined(response.text)
    is_mocked = js.field(js.field(reply, "error"), "type") == "mocked"
    advice = WHAT_TO_CHECK.get(status) if request.service == "gateway" and not is_mocked else None
    said = f"`{request.body.get('tool', 'the LLM adapter')}` got HTTP {status}: {_cause(reply) or text}"
    return LobsterError(
        f"{said}\n{advice}" if advice else said,
        as_data=f"{call.stage.name} failed ({status}): {text}",
    )


_FLAGS = (
    Flag("tool", "The tool's name", required=True),
    Flag("action", "What the tool should do", required=True),
    Flag("args-json", "The tool's arguments, as JSON"),
    switch("each", "Call once for each item; without this the items are dropped"),
    Flag("item-key", "The argument that takes the item; `item` by default", aliases=["itemKey"]),
    Flag("session-key", "The session to act for", aliases=["sessionKey"]),
    switch("dry-run", "Sent to the gateway, which ignores it and runs the tool", "dryRun"),
    Flag("url", "The gateway, in place of OPENCLAW_URL"),
    TOKEN_FLAG,
)


@stage("openclaw.invoke", "Call a gateway tool.", *_FLAGS, effect="calls_clawd_tool")
@stage("clawd.invoke", "An older name of `openclaw.invoke`.", *_FLAGS, effect="calls_clawd_tool")
def invoke(call: StageCall) -> Items:
    url = call.setting("url", *URL_VARIABLES) or call.context.tools.gateway_url
    if not url:
        raise call.error("has no gateway. Set OPENCLAW_URL and OPENCLAW_TOKEN")
    if not (call.flag("tool") and call.flag("action")):
        raise call.error("needs `--tool` and `--action`")
    args = call.json("args-json", dict if call.flag("each") else None)
    calls = [{} if args is js.UNDEFINED else args]
    if call.flag("each"):
        key = js.to_string(js.coalesce(call.flag("item-key"), "item"))
        calls = [js.ordered({**calls[0], key: item}) for item in call.items]
    head = {name: js.to_string(call.flag(name)) for name in ("tool", "action")}
    tail: dict[str, js.Value] = {}
    if call.flag("session-key"):
        tail["sessionKey"] = js.to_string(call.flag("session-key"))
    if call.flag("dry-run") is not None:
        tail["dryRun"] = bool(call.flag("dry-run"))
    items = []
    for args in calls:
        request = gateway_request(call, url, {**head, "args": args, **tail})
        call.context.effects.mark()
        reply = send(call, request)
        is_wrapped = isinstance(reply, dict) and "ok" in reply
        items += js.as_items(js.field(reply, "result") if is_wrapped else reply)
    return items
