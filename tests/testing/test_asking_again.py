"""Real answers in a case: when they are stale, asking again, and the right ones."""

import json
import re
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import pytest
from support import cli, http_server

from lobster_nb import export, mock, run
from lobster_nb.testing.asking_tools import Sent

TICKETS = ["disk full", "<b>lunch</b>", "机房着火", "disk full"]
FILE, CASES = Path("workflows/sort.lobster"), Path("workflows/sort.scenarios.yaml")
ASKS = {
    "llm.invoke": (
        "pipeline: llm.invoke --prompt 'Label it' --disable-cache | map --unwrap output "
        "| map --unwrap data"
    ),
    "llm-task": (
        "pipeline: openclaw.invoke --tool llm-task --action json --each --item-key input "
        """--args-json '{"prompt":"Label it"}' | map --unwrap details | map --unwrap json"""
    ),
    "a program": (
        "run: >-\n          openclaw.invoke --tool llm-task --action json --args-json "
        """'{"prompt":"Label it: $item.json"}'"""
    ),
}


def workflow(ask=ASKS["llm-task"], first=""):
    answer = "$ask.json.0.details.json"
    if ask.startswith("pipeline:"):
        answer, ask = "$ask.json", f"stdin: $item.json\n        {ask}"
    return f"""\
name: sort
steps:{first}
  - {{id: list, run: tickets list}}
  - id: each
    for_each: $list.json
    steps:
      - id: ask
        {ask}
      - {{id: page, run: pager send, stdin: $item.json, when: {answer}.label == "urgent"}}
"""


@pytest.fixture
def model(project, monkeypatch):
    """A gateway whose model finds a ticket urgent if it has one of the `urgent` words."""
    model = SimpleNamespace(urgent=["disk"], fails_at="nothing")

    def answer(body):
        text = json.dumps(body["args"], ensure_ascii=False)
        if model.fails_at in text:
            return 500, {"ok": False, "error": {"message": "overloaded"}}
        label = "urgent" if any(word in text for word in model.urgent) else "normal"
        details = {"json": {"label": label, "why": "words"}, "model": "tiny"}
        return 200, {"ok": True, "result": {"details": details}}

    mock.command("tickets list", json=TICKETS)
    mock.command("pager send")
    monkeypatch.setattr("lobster_nb.testing.check._verified", lambda result, *_: result)  # is slow
    with http_server(answer) as server:
        monkeypatch.setenv("OPENCLAW_URL", server.url)
        monkeypatch.setenv("OPENCLAW_TOKEN", "made-up-token-4711")
        model.seen = server.seen
        yield model


def stored(model, text):
    export(run(text, real_steps=["ask"], timeout_ms=120_000))
    mock.clear()
    model.seen.clear()


def edit_the_prompt():
    FILE.write_text(FILE.read_text().replace("Label it", "Label it well"))


def state_right(*labels):
    left = iter(labels)
    CASES.write_text(
        re.sub(
            "(?m)^( +)real: true$",
            lambda line: f"{line[0]}\n{line[1]}right: {{label: {next(left)}}}",
            CASES.read_text(),
        )
    )


def assert_fresh():
    done = cli("test", FILE)
    assert done.returncode == 0 and "stale-answer" not in done.stdout, done.stdout


def ask(*words):
    done = cli("test", FILE, "--real-step", "ask", "--format", "json", *words)
    return json.loads(done.stdout)


@pytest.mark.parametrize("kind", ASKS)
def test_an_answer_is_stale_until_it_is_asked_again(model, kind):
    mock.llm(json={"label": "normal"})
    export(run(workflow(ASKS[kind])), lobster="2026.9.16")
    mock.clear()
    edit_the_prompt()
    assert "stale-answer" not in cli("test", FILE, "--update").stdout  # a mock gave those
    first = ask("--update")
    assert first["ok"] and len(model.seen) == 3, first
    assert {each.auth for each in model.seen} == {"Bearer made-up-token-4711"}
    assert_fresh()

    edit_the_prompt()
    failed = cli("test", FILE)
    assert failed.returncode == 1 and "[stale-answer]" in failed.stdout
    for words in (["--update"], []):
        done = cli("test", FILE, *words)
        assert done.returncode == 0 and "its prompt changed" in done.stdout, done.stdout
    assert cli("test", FILE, "--strict").returncode == 1 and len(model.seen) == 3

    model.urgent, before = ["disk", "着火"], CASES.read_text()
    changed, *same = ask()["answers"]["rows"]
    assert "机房着火" in changed["input"] and "runs `page`" in changed["effect"]
    assert (changed["old"]["label"], changed["new"]["label"]) == ("normal", "urgent")
    assert [row["changed"] for row in same] == [False, False] and CASES.read_text() == before
    advice = re.search(r"`lobster-nb (test [^`]*)`. \[stale-answer", done.stdout)[1]
    assert "1 of 3 answers changed" in cli(*advice.split()).stdout
    assert_fresh()
    assert "4711" not in CASES.read_text()


def test_a_wrong_answer_fails_and_is_kept_and_the_table_stays_text(model, shell):
    stored(model, workflow())
    state_right("urgent", "normal", "urgent")
    assert "1 wrong answer" in cli("test", FILE).stdout
    model.urgent = ["disk", "着火", "lunch"]
    edit_the_prompt()
    cell = shell.attempt(f"%lobster test {FILE} --real-step ask --update")
    assert cell.error and "wrong-answer" in cell.text
    assert "2 of 3 answers changed; 2 of 3 right, 1 fixed, 1 newly wrong" in cell.text
    assert "&lt;b&gt;lunch" in cell.html and "<b>lunch" not in cell.html
    frame = shell.variables["lobster_answers"].to_pandas()
    assert list(frame.verdict) == ["newly wrong", "fixed", "right"]
    assert CASES.read_text().count("Label it well") == CASES.read_text().count("right:") == 3


def test_an_export_of_new_answers_keeps_the_right_ones(model):
    export(run(workflow(), real_steps=["ask"]))
    state_right("urgent", "normal", "urgent")
    model.urgent = ["disk", "着火"]
    for prompt in ("Label it well", "Label it better"):  # the second changes no answer
        export(run(workflow().replace("Label it", prompt), real_steps=["ask"]))
        assert CASES.read_text().count(prompt) == CASES.read_text().count("right:") == 3
        assert cli("test", FILE, "--strict").returncode == 0


def test_answers_outlast_a_failed_call_and_an_interrupt(model, shell, monkeypatch):
    stored(model, workflow())
    edit_the_prompt()
    model.fails_at = "lunch"
    report = ask("--update")
    assert not report["ok"] and "overloaded" in report["answers"]["rows"][0]["error"]
    assert CASES.read_text().count("Label it well") == 2
    assert "1 stored answer " in cli("test", FILE, "--update").stdout

    def interrupt_the_second(sent, _):
        if sent.exchanges:
            raise KeyboardInterrupt

    edit_the_prompt()
    monkeypatch.setattr(Sent, "show_progress", interrupt_the_second)
    cell = shell.attempt(f"%lobster test {FILE} --real-step ask --update")
    assert isinstance(cell.error, KeyboardInterrupt)
    assert CASES.read_text().count("Label it well well") == 1
    assert CASES.read_text().count("real: true") == 3


def test_the_time_in_a_prompt_is_no_edit(model):
    mock.sandbox()
    first = "\n  - {id: now, run: \"date '+%F %T %N' | tr -d '\\\\n'\"}"
    stored(model, workflow(first=first).replace("Label it", "Label it at $now.stdout"))
    assert_fresh()


def test_a_script_that_really_ran_openclaw_invoke_is_asked_as_a_whole(model, project, lobster):
    node, program = map(shutil.which, ("node", "openclaw.invoke"))
    project.program("openclaw.invoke", f'exec "{node}" "{program}" "$@"')
    stored(model, workflow(ASKS["a program"] + " | cat"))
    edit_the_prompt()
    assert "its prompt changed" in cli("test", FILE, "--update").stdout
    model.urgent = ["lunch", "disk"]
    assert ask("--update")["answers"]["changed"] == 1 and len(model.seen) == 3
    assert_fresh()


def test_a_prompt_that_quotes_an_input_leaves_each_answer_with_its_own(model):
    stored(model, workflow())
    FILE.write_text(FILE.read_text().replace("Label it", "Label it, as in disk full"))
    assert cli("test", FILE, "--update").returncode == 0
    paged = cli("test", FILE, "--trace", "--scenario", "straight through").stdout
    assert paged.count("pager send (mocked)") == 2, paged


def test_past_a_gate_only_a_model_that_was_asked_before_is_asked(model):
    text = workflow(first="\n  - {id: ok, approval: Go on}")
    export(run(text, real_steps=["ask"]).approve())
    mock.clear()
    model.seen.clear()
    assert ask()["answers"]["asked"] == len(model.seen) == 3
    assert "comes after the gate `ok`" in cli("test", FILE, "--real-step", "page").stderr
    assert "Did you mean `ask`?" in cli("test", FILE, "--real-step", "asks").stderr
    CASES.write_text(CASES.read_text().replace("real: true", "real: false"))
    assert not ask()["ok"] and len(model.seen) == 3


def test_mocks_and_a_real_step_still_make_a_case(model, project):
    project.write(str(FILE), workflow())
    mocks = 'from lobster_nb import mock\nmock.command("tickets", json=[%r])\nmock.command("pager")'
    for ticket in ("disk full", "lunch"):
        assert ask("--update", "--mocks", project.write("mocks.py", mocks % ticket))["ok"]
        assert ticket in CASES.read_text() and CASES.read_text().count("real: true") == 1


def test_answers_for_a_new_case_outlast_a_failed_update(model, project):
    project.write(str(FILE), workflow())
    project.write(
        "mocks.py", "from lobster_nb import mock\nmock.command('tickets', json=['disk'])\n"
    )
    words = "test", "workflows", "--update", "--mocks", "mocks.py"
    failed = cli(*words, "--real-step", "ask")
    saved = Path(re.search(r"--pin (\S+)`", failed.stdout + failed.stderr)[1])
    with Path("mocks.py").open("a") as file:
        file.write("mock.command('pager send')\n")
    done = cli(*words, "--pin", str(saved))
    saved.unlink()
    assert (failed.returncode, done.returncode, len(model.seen)) == (1, 0, 1), done.stdout
    assert "real: true" in CASES.read_text()


def test_every_case_is_asked_and_an_input_that_two_share_only_once(model):
    mock.step("ask", json={"label": "normal"})
    export(run(workflow()))
    mock.command("tickets list", json=["disk full", "disk gone"])
    export(run(workflow()), case="disks")
    mock.clear()
    report = ask("--update")
    assert report["ok"] and (report["answers"]["asked"], len(model.seen)) == (5, 4), report
    shown = []
    with patch("lobster_nb.phrases.report", shown.append):
        assert ask("--case", "disks")["answers"]["asked"] == 2
    assert f"Asking `ask`: {'█' * 10}{'░' * 10} 1 of 2" in shown
    assert_fresh()


def test_a_card_shows_the_answer_and_no_hashes(model, shell):
    card = shell.run(
        "%%lobster --real-step a\nsteps: [{id: a, pipeline: llm.invoke --prompt disk}]"
    )
    assert "urgent | words" in card.text and "cacheKey" not in card.text + card.html
