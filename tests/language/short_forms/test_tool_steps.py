"""The session key of a `tool:` step."""

import pytest
from support import http_server, run_file

from lobster_nb import LobsterError, export, lint, run

ASK = """\
name: ask
args: {{who: {{default: "o'ps \\" | 运维"}}}}
steps:
  - {{id: ask, tool: sessions_list, action: json, session_key: {key}}}
"""


@pytest.mark.parametrize(
    ("key", "sent"),
    [("agent:ops:main", "agent:ops:main"), ('"agent:${who}:main"', "agent:o'ps \" | 运维:main")],
)
def test_the_session_key_is_sent_here_and_by_lobster(project, lobster, monkeypatch, key, sent):
    with http_server(lambda _: (200, {"ok": True, "result": 1})) as gateway:
        monkeypatch.setenv("OPENCLAW_URL", gateway.url)
        run_file(lobster, export(run(ASK.format(key=key), real=True)))
    assert [request.body["sessionKey"] for request in gateway.seen] == [sent, sent]


def test_a_session_key_that_is_not_text_is_refused(project):
    with pytest.raises(LobsterError, match="`session_key`"):
        run(ASK.format(key="[ops]"))


def test_lint_knows_the_key_and_sees_a_denied_tool_in_a_tool_step():
    found = lint("steps:\n  - {id: a, tool: cron, action: list, session_key: agent:ops:main}\n")
    assert {finding.rule for finding in found} == {"tool-step", "denied-tool"}
