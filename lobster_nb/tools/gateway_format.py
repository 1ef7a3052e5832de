"""A gateway tool's answer in the form of a program's, so that one call format serves both.

On success `stdout` is the tool's result as JSON. A real failure keeps its HTTP status as the exit
code and its body as `stdout`; a made-up one has any other code and a message in `stderr`.
"""

from __future__ import annotations

from lobster_nb.engine.ports import Reply, Response
from lobster_nb.language import js, schema
from lobster_nb.tools.calls import ADAPTER_ACTION, LLM_TOOL, Call

_LOWEST_STATUS = 200


def json_text(value: js.Value) -> str:
    return js.stringify(value) + "\n"


def tool_result(tool: str, details: js.Value) -> dict[str, js.Value]:
    """A tool's value as the gateway wraps it: once as text for a model, and once as data."""
    shown = details
    if tool == LLM_TOOL:
        shown = details["json"]
    return {"content": [{"type": "text", "text": js.stringify(shown, 2)}], "details": details}


def is_wrapped(result: js.Value) -> bool:
    """Whether a result has the gateway's shape, or the half of it that a mock needs."""
    if not isinstance(result, dict):
        return False
    if "details" in result:
        return "content" in result or len(result) == 1
    content = result.get("content")
    return isinstance(content, list) and all(js.field(part, "type") for part in content)


def llm_result(answer: js.Value, action: str | None) -> dict[str, js.Value]:
    """A model's answer as `llm-task`, or an adapter, wraps it."""
    if action == ADAPTER_ACTION:
        return {"output": {"format": "json", "text": js.stringify(answer), "data": answer}}
    return tool_result(LLM_TOOL, {"json": answer})


def answer_in(result: js.Value) -> js.Value:
    """The model's answer inside a result: the reverse of `llm_result`."""
    wrapped = js.field(js.field(result, "details"), "json")
    if wrapped is js.UNDEFINED:
        return js.field(js.field(result, "output"), "data")
    return wrapped


def as_reply(response: Response) -> Reply:
    """The gateway's response as a reply, without its `{ok, result}` envelope."""
    body = js.parse_or_undefined(response.text or "null")
    has_envelope = isinstance(body, dict) and "ok" in body
    if response.status >= 300 or body is js.UNDEFINED or (has_envelope and body["ok"] is not True):
        return Reply(response.text, exit_code=response.status)
    if has_envelope:
        body = js.field(body, "result")
    return Reply(json_text(body))


def as_response(reply: Reply) -> Response:
    """The response that the gateway would send for this reply."""
    if not reply.exit_code:
        result = js.parse_or_undefined(reply.stdout or "null")
        if result is js.UNDEFINED:
            result = reply.stdout
        return Response(200, js.stringify({"ok": True, "result": result}))
    if reply.exit_code >= _LOWEST_STATUS and reply.stdout:
        return Response(reply.exit_code, reply.stdout)
    error = {"type": "mocked", "message": reply.stderr or "tool execution failed"}
    status = 500
    if 400 <= reply.exit_code < 600:
        status = reply.exit_code
    return Response(status, js.stringify({"ok": False, "error": error}))


def checked(call: Call, reply: Reply) -> Reply:
    """The reply, or the failure of `llm-task` if the answer breaks the call's schema."""
    wanted = js.field(call.args, "schema")
    if call.tool != LLM_TOOL or reply.exit_code or not isinstance(wanted, dict):
        return reply
    # The gateway's own validator knows later drafts too.
    wanted = {key: value for key, value in wanted.items() if key != "$schema"}
    if fault := schema.fault_in(wanted, on_gateway=True):
        return Reply(stderr=f"`schema` cannot be used: {fault}", exit_code=1)
    answer = answer_in(js.parse_or_undefined(reply.stdout))
    if faults := schema.violations(wanted, answer, on_gateway=True):
        return Reply(stderr=f"the answer does not fit the schema: {faults[0]}", exit_code=1)
    return reply
