"""Calling a tool of OpenClaw's gateway.

A call is a POST of `{tool, action, args}` to `/tools/invoke`. The reply is `{ok: true, result}` or
`{ok: false, error}`. The LLM stages send their requests through this module too, so that every
request has the same size limit and fails with the same messages.
"""

from __future__ import annotations

from urllib.parse import urlsplit

from lobster_nb.engine.ports import Request, Response
from lobster_nb.engine.stages.registry import FlagSpec, Items, StageCall, stage, switch
from lobster_nb.errors import LobsterError
from lobster_nb.language import js

# The CLAWD names are the older ones, and are read only if the newer are not set.
URL_VARIABLES = ("OPENCLAW_URL", "CLAWD_URL")
TOKEN_VARIABLES = ("OPENCLAW_TOKEN", "CLAWD_TOKEN")
TOKEN_FLAG = FlagSpec("token", "A bearer token, in place of the environment's")
INVOKE_STAGES = ("openclaw.invoke", "clawd.invoke")

# The tools that OpenClaw 2026.9.6 denies over HTTP until `gateway.tools.allow` lists them.
_DENIED_OVER_HTTP = """
    apply_patch automations computer conversations_list conversations_send conversations_turn exec
    fs_delete fs_move fs_write gateway mobile_ui nodes openclaw plugins portal sessions_send
    sessions_spawn shell spawn terminal
"""
_TOOL_ALIASES = {"bash": "exec", "apply-patch": "apply_patch", "cron": "automations"}

# Advice for each HTTP status with which the gateway refuses a call.
WHAT_TO_CHECK = {
    400: "Check the tool's args. A gateway with several agents also needs a session key: write "
    "`session_key: agent:ID:main` in a `tool:` step, or give `openclaw.invoke` a `--session-key`.",
    401: "Check that OPENCLAW_TOKEN is the gateway's `gateway.auth.token`.",
    403: "Check that the gateway's policy lets this caller use the tool.",
    404: "The tool is unknown or not allowed. Check its name, its plugin, `tools.alsoAllow`, "
    "`gateway.tools.allow` and `gateway.tools.deny`; `lobster-nb doctor` reads the config.",
    413: "The request is over the gateway's limit of 2 MiB. Send less input.",
    429: "The gateway is rate-limiting this caller, often after wrong tokens. Wait, and check "
    "OPENCLAW_TOKEN.",
    500: "Check the gateway's log for the cause. For `llm-task` it is often an answer that is not "
    "JSON or does not fit the schema, a timeout, a model that is not permitted, or several "
    "agents with no `agents.defaults.systemAgent`.",
}


def policy_name(tool: str) -> str:
    """The one spelling under which OpenClaw's allow and deny lists know a tool."""
    name = js.trim(tool).lower()
    return _TOOL_ALIASES.get(name, name)


def is_denied_over_http(tool: str) -> bool:
    """Whether a gateway refuses the tool to a workflow by default, even if its agents have it."""
    return policy_name(tool) in _DENIED_OVER_HTTP.split()


def how_to_open(tool: str) -> str:
    """The advice for a tool that is denied over HTTP."""
    return f"A gateway denies `{tool}` over HTTP unless its `gateway.tools.allow` lists it."


def endpoint(url: str, path: str, *, keep_path: bool = False) -> str:
    """The URL with this path. With `keep_path`, a path that the URL already has is kept."""
    try:
        parts = urlsplit(url)
    except ValueError:
        parts = urlsplit("")
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise LobsterError("The gateway's address should be a URL such as http://127.0.0.1:18789.")
    if not keep_path:
        return parts._replace(path=path, query="", fragment="").geturl()
    if parts.path in ("", "/"):
        parts = parts._replace(path=path)
    return parts.geturl()


def gateway_request(call: StageCall, url: str, body: dict[str, js.Value]) -> Request:
    """A request for a gateway tool, with the token from `--token` or the environment."""
    token = call.setting("token", *TOKEN_VARIABLES)
    return Request(
        endpoint(url, "/tools/invoke"), body, "gateway", token, call.flag("token") is None
    )


def send(call: StageCall, request: Request) -> js.Value:
    """The reply's JSON. Any kind of failure is raised.

    A call can fail in three ways: by its HTTP status, by a body that is not JSON, or by an `ok`
    that is not true in a reply whose status was fine.
    """
    context = call.context
    context.caller.cancel.check()
    limit = context.byte_limit("LOBSTER_MAX_HTTP_RESPONSE_BYTES")
    response = context.tools.post(request._replace(max_bytes=limit), context.caller)
    if not 200 <= response.status < 300:
        raise _refusal(call, request, response)
    reply = js.parse_or_undefined(response.text or "null")
    if reply is js.UNDEFINED:
        raise call.error("got a reply that is not JSON. Check that the URL is the gateway's")
    if isinstance(reply, dict) and reply.get("ok", True) is not True:
        cause = cause_of(reply) or "Unknown error"
        raise LobsterError(
            f"The tool failed: {cause}", as_data=f"{call.stage.name} tool error: {cause}"
        )
    return reply


def cause_of(reply: js.Value) -> str:
    """The message in a reply's `error`, or empty text if it has none."""
    return js.to_text(js.field(js.field(reply, "error"), "message"))


def _refusal(call: StageCall, request: Request, response: Response) -> LobsterError:
    """The error for a failing status. A mocked failure gets no advice: no gateway is at fault."""
    status, text = response.status, js.cut(response.text, 400)
    reply = js.parse_or_undefined(response.text)
    is_mocked = js.field(js.field(reply, "error"), "type") == "mocked"
    name = request.body.get("tool", "the LLM adapter")
    message = f"`{name}` got HTTP {status}: {cause_of(reply) or text}"
    if request.service == "gateway" and not is_mocked and status in WHAT_TO_CHECK:
        message += f"\n{WHAT_TO_CHECK[status]}"
        if status == 404 and is_denied_over_http(name):
            message += f"\n{how_to_open(name)}"
    return LobsterError(message, as_data=f"{call.stage.name} failed ({status}): {text}")


_FLAGS = (
    FlagSpec("tool", "The tool's name", required=True),
    FlagSpec("action", "What the tool should do", required=True),
    FlagSpec("args-json", "The tool's arguments, as JSON"),
    switch("each", "Call the tool once for each item. Without this, the items are dropped"),
    FlagSpec(
        "item-key", "The argument that takes the item; `item` by default", aliases=["itemKey"]
    ),
    FlagSpec("session-key", "The session to act for", aliases=["sessionKey"]),
    switch("dry-run", "Sent to the gateway, which ignores it and runs the tool", "dryRun"),
    FlagSpec("url", "The gateway, in place of OPENCLAW_URL"),
    TOKEN_FLAG,
)


@stage("openclaw.invoke", "Call a gateway tool.", *_FLAGS, effect="calls_clawd_tool")
@stage("clawd.invoke", "An older name of `openclaw.invoke`.", *_FLAGS, effect="calls_clawd_tool")
def invoke(call: StageCall) -> Items:
    """Send the requests one after another, and join their results into one list of items."""
    url = call.setting("url", *URL_VARIABLES) or call.context.tools.gateway_url
    if not url:
        raise call.error("has no gateway. Set OPENCLAW_URL and OPENCLAW_TOKEN")
    if not (call.flag("tool") and call.flag("action")):
        raise call.error("needs `--tool` and `--action`")
    arguments = _arguments(call)
    # The fields that every request has before and after its `args`.
    head = {name: js.to_string(call.flag(name)) for name in ("tool", "action")}
    tail: dict[str, js.Value] = {}
    if call.flag("session-key"):
        tail["sessionKey"] = js.to_string(call.flag("session-key"))
    if call.flag("dry-run") is not None:
        tail["dryRun"] = bool(call.flag("dry-run"))
    items = []
    for args in arguments:
        request = gateway_request(call, url, {**head, "args": args, **tail})
        # The tool may have acted even if the request fails, so the step is not retried.
        call.context.effects.mark()
        reply = send(call, request)
        if isinstance(reply, dict) and "ok" in reply:
            reply = js.field(reply, "result")
        items += js.as_items(reply)
    return items


def _arguments(call: StageCall) -> list[js.Value]:
    """The tool's arguments for each request: one request, or with `--each` one for each item."""
    if call.flag("each"):
        shared = call.json("args-json", dict) or {}
        key = js.to_string(js.coalesce(call.flag("item-key"), "item"))
        return [js.ordered({**shared, key: item}) for item in call.items]
    args = call.json("args-json")
    return [{}] if args is js.UNDEFINED else [args]
