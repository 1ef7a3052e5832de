"""Secrets in whole runs: they are never shown or saved, and hiding them changes no result."""

import json
import os
import random

import pytest
from support import cli, command, steps

from lobster_nb import LobsterError, explore, export, lint, mock, run

SECRET = "zq81-made-up-77x"
pytestmark = pytest.mark.usefixtures("project")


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


def output_of(shell, workflow, options):
    shell.run(f"%%lobster job {options}\n{workflow}")
    return shell.variables["job"].output


def everything_shown(shell, project, workflow, options="", response=None):
    """Run it for real, and gather all that is shown or saved on the way to an export."""
    outputs = [shell.run(f"%%lobster job --real --record calls.yaml {options}\n{workflow}")]
    done = shell.variables["job"]
    if response is not None:
        outputs.clear()  # that card was drawn before anything marked the secret
        done.respond(response)
    outputs += [shell.run("%lobster pending"), shell.run("%lobster graph job --format ascii")]
    texts = [cli("pending").stdout]
    if done.status == "needs_approval":
        done.approve()
    assert done.status == "ok"
    outputs.append(shell.run("job"))
    texts += [repr(done), repr(done.steps), str(explore(done))]
    exported = export(done, overwrite=True)
    saved = [exported, exported.with_name("w.scenarios.yaml"), project.root / "calls.yaml"]
    texts += [path.read_text() for path in saved]
    return "\n".join([*texts, *(f"{each.text}\n{each.html}" for each in outputs)])


PRINTED = [
    '{"access_token": "%s"}',
    '{"a": [{"b": {"clientSecret": "%s"}}]}',
    "REGION=eu\nDB_PASSWORD=%s",
    "redis://:%s@host",
    "https://a.test/?api_key=%s&page=2",
    "X-Api-Key: %s",
    "login --password %s",
    "curl -u bob:%s a.test",
]


@pytest.mark.parametrize("seed", range(len(PRINTED) + 4))
def test_a_planted_secret_is_nowhere(shell, project, monkeypatch, seed):
    """The first step prints it bare, before anything marks it as a secret."""
    chance = random.Random(seed)
    core = "".join(chance.choices("abcdefXYZ", k=9)) + str(chance.randrange(1000))
    secret = chance.choice(["", "k.", "sk-", "p~"]) + core
    printed, options, response, middle = "nothing", "", None, []
    place = [*PRINTED, "variable", "arg", "deep arg", "response"][seed]
    if place == "variable":
        monkeypatch.setenv("SHOP_TOKEN", secret)
    elif place == "arg":
        options = f"--arg apiToken={secret}"
    elif place == "deep arg":
        options, shell.variables["given"] = "--args given", {"db": [{"password": secret}]}
    elif place == "response":
        response = {"password": secret}
        middle = [{"input": {"prompt": "Log in", "responseSchema": {"type": "object"}}}]
    else:
        printed = place % secret
    project.program("early", f"echo '{json.dumps({'note': secret})}'")
    project.program("settings", f"echo '{printed}'")
    project.program("use", 'echo "used $1"; echo "with $1" >&2')
    gate = {"approval": "Go on?", "stdin": "$a.json"}
    workflow = steps("early", "settings", *middle, gate, "use $a.json.note", name="w")
    shown = everything_shown(shell, project, workflow, options, response)
    assert core not in shown and "used __REDACTED_" in shown


@pytest.mark.parametrize("password", [48151623, "48151623", "it's-4815162"])
def test_a_secret_arg_is_hidden_and_its_scenario_replays(shell, project, password):
    project.program("login", "echo '{\"ok\": true}'")
    workflow = steps('login "$LOBSTER_ARG_PASSWORD"', name="w", args={"password": {}})
    options, shell.variables["given"] = "--args given", {"password": password}
    assert "4815162" not in everything_shown(shell, project, workflow, options)
    assert output_of(shell, workflow, f"{options} --replay calls.yaml") == [{"ok": True}]


@pytest.mark.parametrize(
    ("wanted", "password"),
    [
        ({"type": "string"}, "swordfish"),
        ({"type": "integer"}, 48151623),
        ({"type": "string", "pattern": "^sk-[a-z0-9]{8}$"}, "sk-zq81zq81"),
    ],
)
def test_a_secret_response_still_fits_its_schema(lobster, monkeypatch, wanted, password):
    monkeypatch.setenv("PATH", os.path.dirname(lobster), prepend=os.pathsep)
    mock.command("login", json={"ok": True})
    schema = {"type": "object", "properties": {"password": wanted}, "required": ["password"]}
    gate = {"input": {"prompt": "Log in", "responseSchema": schema}}
    done = run(steps(gate, "login --password $a.response.password", name="w"))
    done.respond({"password": password})
    assert str(password) not in export(done).with_name("w.scenarios.yaml").read_text()
    assert "0 failed" in cli("test", "workflows", "--on", "lobster").stdout


def test_a_weak_secret_that_is_passed_on_still_matches(shell, project):
    project.program("settings", """echo '{"password": "swordfish"}'""")
    project.program("login", "echo 7")
    workflow = steps("settings", "login $a.json.password")
    assert output_of(shell, workflow, "--real --record calls.yaml") == [7]
    assert output_of(shell, workflow, "--replay calls.yaml") == [7]


@pytest.mark.parametrize(
    "row",
    [
        {"site": "https://example.com", "email": "bob@example.com", "engine": "postgres"},
        {"ttl": 3600000, "engine": "postgres"},
    ],
)
def test_ordinary_data_replays_as_it_was(shell, project, monkeypatch, row):
    monkeypatch.setenv("TOKEN_TTL_MS", "3600000")
    monkeypatch.setenv("PGPASSWORD", "postgres")
    project.program("databases", f"echo '{json.dumps([row], separators=(',', ':'))}'")
    workflow = steps("databases", {"pipeline": "where engine=postgres", "stdin": "$a.json"})
    assert output_of(shell, workflow, "--real --record calls.yaml") == [row]
    assert output_of(shell, workflow, "--replay calls.yaml") == [row]


def test_the_approver_sees_an_ordinary_key(shell):
    workflow = steps({"approval": "Delete?"}, "remove ${s3_key}", args={"s3_key": {}})
    card = shell.run(f"%%lobster job --arg s3_key=reports/2026.csv\n{workflow}")
    assert "remove reports/2026.csv" in card.text


def test_it_stays_hidden_after_its_variable_is_unset(shell, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    shell.run(f"%%lobster job --real\n{steps('echo $SHOP_TOKEN')}")
    monkeypatch.delenv("SHOP_TOKEN")
    assert "__REDACTED_SHOP_TOKEN__" in shell.run("job").text


def spelled_out(value):
    return [
        steps("echo hi", name="w", args={"apiToken": {"default": value}}),
        steps("echo hi", name="w", env={"API_TOKEN": value}),
        steps(f'echo -H "X-Api-Key: {value}"', name="w"),
        steps(f"echo 'redis://:{value}@host'", name="w"),
    ]


@pytest.mark.parametrize("workflow", spelled_out(SECRET))
def test_a_file_that_spells_out_a_secret_is_not_exported(project, workflow):
    with pytest.raises(LobsterError, match="gateway's environment") as refusal:
        export(run(workflow), untested=True)
    graph = cli("graph", str(project.write("w.lobster", workflow))).stdout
    assert SECRET not in "\n".join([str(refusal.value), graph, *map(str, lint(workflow))])


@pytest.mark.parametrize("value", ["$API_TOKEN", "${apiToken}", "", "changeme", "<token>"])
def test_a_stand_in_is_exported(value):
    for workflow in spelled_out(value):
        assert export(run(workflow), untested=True).exists()


def test_a_pending_gate_hides_it_in_another_process(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    gate = {"approval": True, "run": 'echo "{\\"prompt\\": \\"Use $SHOP_TOKEN?\\"}"'}
    assert run(steps(gate), real=True).gate.prompt == f"Use {SECRET}?"
    monkeypatch.delenv("SHOP_TOKEN")
    assert "Use __REDACTED_SHOP_TOKEN__?" in command("lobster-nb", "pending").stdout
