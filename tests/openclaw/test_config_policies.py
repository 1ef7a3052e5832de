import pytest

from lobster_nb.openclaw.config import Refusal, why_refused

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
        assert found == Refusal(refusal)
