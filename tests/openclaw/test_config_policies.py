import json

import pytest

from lobster_nb.openclaw.config import Denial, snippet_for, why_refused, why_refused_over_http

ALLOWED = {"alsoAllow": ["lobster"]}


@pytest.mark.parametrize(
    ("plugins", "refusal"),
    [
        ({"allow": ["lobster"]}, None),
        ({"deny": ["other"]}, None),
        ({"allow": ["other"]}, "its plugin is kept out by `plugins.allow` or `plugins.deny`."),
        ({"deny": ["lobster"]}, "its plugin is kept out by `plugins.allow` or `plugins.deny`."),
        ({"enabled": False}, "its plugin is disabled under `plugins`."),
    ],
)
def test_an_allowed_tool_also_needs_its_plugin(plugins, refusal):
    found = why_refused({"tools": ALLOWED, "plugins": plugins}, "lobster")
    if refusal is None:
        assert found is None
    else:
        assert found == Denial(refusal)


@pytest.mark.parametrize(
    ("config", "tool", "cause"),
    [
        ({}, "sessions_list", None),
        ({}, "cron", "gateway.tools.allow"),
        ({"gateway": {"tools": {"allow": ["automations"]}}}, "cron", None),
        ({"gateway": {"tools": {"allow": ["exec"], "deny": ["exec"]}}}, "exec", "tools.deny"),
        ({"tools": {"allow": ["group:sessions"]}}, "sessions_list", None),
        ({"tools": {"allow": ["group:plugins"]}}, "sessions_list", "leaves it out"),
        ({"agents": {"entries": {"a": {}, "b": {}}}}, "message", "session_key: agent:a:main"),
        ({"agents": {"list": [{"id": "a"}, {"id": "b", "default": True}]}}, "message", None),
        ({"agents": {"entries": {"a": {"tools": {"deny": ["mess*"]}}}}}, "message", "agent `a`"),
    ],
)
def test_a_call_over_http_meets_the_gateways_own_rules(config, tool, cause):
    found = why_refused_over_http(config, tool)
    if cause is None:
        assert found is None
    else:
        assert cause in found.cause


def test_one_snippet_puts_right_a_refusal_that_another_hides():
    def refusals(config):
        return [why_refused_over_http(config, tool) for tool in ("llm-task", "exec", "cron")]

    assert json.loads(snippet_for({"tools": {"allow": ["read"]}}, refusals)) == {
        "plugins": {"entries": {"llm-task": {"enabled": True}}},
        "tools": {"allow": ["read", "llm-task", "exec", "cron"]},
        "gateway": {"tools": {"allow": ["exec", "cron"]}},
    }
