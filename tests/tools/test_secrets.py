"""Secrets that are known by their shape, though no variable holds them."""

import pytest
from support import steps

from lobster_nb import export, run


@pytest.fixture(params=["password in a URL", "real token", "mocked token"])
def leak(request, project):
    """A text that a tool prints, and the secret in it."""
    if request.param == "password in a URL":
        return "postgres://shop:hunter-2468@db.test/orders", "hunter-2468"
    token = run("exec seq 1 | approve", real=request.param == "real token").gate.token
    return f"answer with {token}", token


def test_it_stays_out_of_cards_recordings_and_scenarios_but_not_results(shell, project, leak):
    text, secret = leak
    project.program("settings", f"echo '{text}'")
    card = shell.run(f"%%lobster job --real --record calls.yaml\n{steps('settings', name='w')}")
    done = shell.variables["job"]
    assert done.output == [f"{text}\n"]
    scenarios = export(done).with_name("w.scenarios.yaml").read_text()
    for saved in (card.text, card.html, (project.root / "calls.yaml").read_text(), scenarios):
        assert secret not in saved and "__REDACTED_" in saved
