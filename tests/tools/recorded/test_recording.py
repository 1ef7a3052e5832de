import pytest
import yaml
from support import BACKUPS, PRUNE, REPOSITORY, http_server, steps

from lobster_nb import export


def test_a_recording_follows_the_gate_and_replays_without_the_tools(shell, project):
    tool = project.program("backups", BACKUPS)
    shell.run(f"%%lobster job --real --record calls.yaml\n{PRUNE}")
    shell.run("job.approve()")
    calls = yaml.safe_load((project.root / "calls.yaml").read_text())["calls"]
    assert [call["step"] for call in calls] == ["scan", "rank", "prune"]
    tool.unlink()
    card = shell.run(f"%%lobster job --replay calls.yaml --answer review=approve\n{PRUNE}")
    assert shell.variables["job"].output == [{"deleted": 1}] and "[replayed]" in card.text


def test_repeated_calls_replay_in_order_and_a_miss_shows_the_nearest(shell, project):
    project.program("next", 'echo x >>"$HOME/calls.log"; wc -l <"$HOME/calls.log"; exit ${2:-0}')
    fields = [
        "next one",
        "next one",
        "next two | cat",
        {"run": "next one 3", "on_error": "continue"},
    ]
    shell.run(f"%%lobster --real --record calls.yaml\n{steps(*fields)}")
    project.take_log()
    shell.run(f"%%lobster job --replay calls.yaml\n{steps(*fields)}")
    assert [step.json for step in shell.variables["job"].steps.values()] == [1, 2, 3, None]
    for changed, expected in [
        (["next once"], "-next one\n+next once"),
        ([{"run": "next one", "stdin": "new"}], "+stdin: new"),
        (["next one"] * 3, "more often"),
    ]:
        assert expected in str(
            shell.attempt(f"%%lobster --replay calls.yaml\n{steps(*changed)}").error
        )
    assert project.take_log() == []


def test_secrets_stay_out_of_cards_recordings_and_scenarios(shell, project, monkeypatch):
    secrets = {"API_TOKEN": 'tok"en-123456', "OPENCLAW_TOKEN": "gateway-987654"}
    project.program("api", 'echo "$* Bearer abc.def.ghi9"')
    send = {"tool": "t", "action": "x", "stdin": "$a.stdout"}
    text = steps('api --key "$API_TOKEN"', "api $API_TOKEN | cat", send, name="w")
    with http_server(lambda body: (200, {"ok": True, "result": body["args"]})) as gateway:
        for name, value in {**secrets, "OPENCLAW_URL": gateway.url}.items():
            monkeypatch.setenv(name, value)
        card = shell.run(f"%%lobster job --real --record calls.yaml\n{text}")
    export(shell.variables["job"])
    saved = (
        card.html + card.text + "".join(path.read_text() for path in project.root.rglob("*.yaml"))
    )
    assert "__REDACTED_API_TOKEN__" in saved
    assert not any(part in saved for part in ("123456", "987654", "ghi9"))
    for value in ("another-value", None):
        monkeypatch.setenv("API_TOKEN", value) if value else monkeypatch.delenv("API_TOKEN")
        shell.run(f"%%lobster job --replay calls.yaml\n{text}")
        shell.run("%lobster test workflows")


def test_state_that_a_run_read_is_recorded(shell):
    pipeline = "exec seq 1 | diff.last --key k | pick changed"
    shell.run(f"%%lobster --real\n{pipeline}")
    shell.run(f"%%lobster --real --record calls.yaml\n{pipeline}")
    shell.run(f"%%lobster job --replay calls.yaml\n{pipeline}")
    assert shell.variables["job"].output == [{"changed": False}]


@pytest.mark.parametrize(
    "sample", sorted((REPOSITORY / "tests/data/formats").glob("recording-v*.yaml"))
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_every_released_recording_format_replays(shell, project, sample, line_end):
    (project.root / "calls.yaml").write_bytes(
        ("\ufeff" + sample.read_text().replace("\n", line_end)).encode()
    )
    shell.run(f"%%lobster job --replay calls.yaml --answer review=approve\n{PRUNE}")
    assert shell.variables["job"].output == [{"deleted": 1}]


@pytest.mark.parametrize(
    ("options", "text", "complaint"),
    [
        ("--replay", "version: 4", "Upgrade"),
        ("--replay", "version: 1\ncalls:\n- command: x\n  exit_code: zero", "line 4"),
        ("--replay", "version: 1\nstate: {../../x: y}", "state file"),
        ("--real --replay", "version: 1", "Leave out `--real`"),
        ("--record", "", "Add `--real`"),
        ("--real --record", "precious: notes", "is not a recording"),
    ],
)
def test_bad_recordings_and_options(shell, project, options, text, complaint):
    path = project.write("calls.yaml", text)
    assert complaint in str(shell.attempt(f"%%lobster {options} calls.yaml\nexec true").error)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("recorded", "named"), [("cafe\u0301 au lait", r"'e\u0301'"), ("café\xa0au lait", r"'\xa0a'")]
)
def test_a_miss_names_characters_that_look_the_same(shell, project, recorded, named):
    project.write("calls.yaml", f"version: 2\ncalls: [{{command: order '{recorded}'}}]")
    error = shell.attempt("%%lobster --replay calls.yaml\norder 'café au lait'").error
    assert f"They look the same, but one has {named} where" in str(error)
