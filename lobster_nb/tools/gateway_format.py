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


def llm_result(answer: js.Value, action: str | None) -> dict[str, js.Value]:
    """A model's answer as `llm-task`, or an adapter, wraps it."""
    if action == ADAPTER_ACTION:
        return {"output": {"format": "json", "text": js.stringify(answer), "data": answer}}
    return {
        "content": [{"type": "text", "text": js.stringify(answer, 2)}],
        "details": {"json": answer},
    }


def answer_in(result: js.Value) -> js.Value:
    wrapped = js.field(js.field(result, "details"), "json")
    return js.field(js.field(result, "output"), "data") if wrapped is js.UNDEFINED else wrapped


def as_reply(response: Response) -> Reply:
    body = js.parse_or_undefined(response.text or "null")
    is_wrapped = isinstance(body, dict) and "ok" in body
    if response.status >= 300 or body is js.UNDEFINED or (is_wrapped and body["ok"] is not True):
        return Reply(response.text, exit_code=response.status)
    return Reply(json_text(js.field(body, "result") if is_wrapped else body))


def as_response(reply: Reply) -> Response:
    if not reply.exit_code:
        result = js.parse_or_undefined(reply.stdout or "null")
        body = {"ok": True, "result": reply.stdout if result is js.UNDEFINED else result}
        return Response(200, js.stringify(body))
    if reply.exit_code >= _LOWEST_STATUS and reply.stdout:
        return Response(reply.exit_code, reply.stdout)
    error = {"type": "mocked", "message": reply.stderr or "tool execution failed"}
    status = reply.exit_code if 400 <= reply.exit_code < 600 else 500
    return Response(status, js.stringify({"ok": False, "error": error}))


def checked(call: Call, reply: Reply) -> Reply:
    """The reply, or the failure of `llm-task` if the answer breaks the call's schema."""
    wanted = js.field(call.args, "schema")
    if call.tool != LLM_TOOL or reply.exit_code or not isinstance(wanted, dict):
        return reply
    # The gateway's own validator knows later drafts too.
    wanted = {key: value for key, value in wanted.items() if key != "$schema"}
    if fault := schema.fault_in(wanted):
        return Reply(stderr=f"`schema` cannot be used: {fault}", exit_code=1)
    if faults := schema.violations(wanted, answer_in(js.parse_or_undefined(reply.stdout))):
        return Reply(stderr=f"the answer does not fit the schema: {faults[0]}", exit_code=1)
    return reply
