from lobster_nb import explore, mock, run
from lobster_nb.scenarios.cases import drafts_of
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY


def test_a_scenario_holds_the_mock_gateway_in_place_of_this_machines(project, monkeypatch):
    monkeypatch.setenv("LLM_TASK_URL", "https://models.example.test")
    monkeypatch.setenv("SHOP_URL", "https://shop.example.test")
    mock.command("fetch", json=[])
    report = explore(run("steps:\n  - {id: a, run: fetch $SHOP_URL}\n"))
    draft, _ = next(drafts_of(report))
    env = draft["env"]
    assert env["LLM_TASK_URL"] == MOCK_GATEWAY
    assert env["SHOP_URL"] == "https://shop.example.test"
