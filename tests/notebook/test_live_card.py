"""A card never contradicts what happened to its gate."""

import shutil

import pytest
from support import command, open_widgets, steps

from lobster_nb import LobsterError, run
from lobster_nb.runs.pending import store
from lobster_nb.runs.pending.store import GateStore

PAY = steps({"approval": "Pay?"}, "echo paid $REGION >>log", name="pay")
TWO_GATES = steps({"approval": "One?"}, {"approval": "Two?"})


@pytest.fixture(autouse=True)
def no_wait_after_a_click(monkeypatch):
    monkeypatch.setattr("lobster_nb.notebook.card.controls._DOUBLE_CLICK_SECONDS", 0)


def buttons(card):
    return [each for each in card.widgets if type(each).__name__ == "Choice"]


def gate_id(paused):
    return paused.envelope["requiresApproval"]["approvalId"]


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("job.approve(by='lead')", "approved by lead, and the run then finished"),
        ("job.reject()", "rejected, so nothing after it ran"),
        ("%lobster resume job --approve yes --real", "the run then finished"),
        ("%%lobster job\nexec true", "a newer run took its place"),
    ],
)
def test_an_answer_from_another_cell_shows_only_in_the_widget(shell, cell, expected):
    card = shell.run(f"%%lobster job --real\n{PAY}")
    saved = card.html, card.text
    shell.run(cell)
    assert expected in card.live_html and "Waiting" not in card.live_html
    assert (card.html, card.text) == saved and buttons(card) == []


def test_an_answer_on_a_pending_card_shows_on_the_first_card(shell):
    card = shell.run(f"%%lobster --real\n{PAY}")
    shell.run("%lobster pending").widget("Approve").click()
    assert "answered elsewhere" in card.live_html and "Finished" in card.live_html


def test_a_card_does_not_say_waiting_while_the_run_goes_on(shell):
    seen = []
    shell.variables["mock"].command("look")(lambda call: seen.append(card.live_html) or "")
    card = shell.run(f"%%lobster job\n{steps({'approval': True}, 'look')}")
    shell.run("job.approve()")
    assert "is going on" in seen[0] and "Waiting" not in seen[0]


@pytest.mark.parametrize("is_clicked", [True, False])
def test_an_answer_in_another_process_shows_at_a_click_or_after_a_cell(shell, project, is_clicked):
    card = shell.run(f"%%lobster job --real\n{steps({'approval': True}, 'echo 1 >>log; exit 3')}")
    command("lobster-nb", "resume", "--id", gate_id(shell.variables["job"]), "--approve", "yes")
    if is_clicked:
        card.widget("Approve").click()
    else:
        shell.run("pass")
    assert "the run then failed" in card.live_html and "Exit code 3" in card.live_html
    assert "Waiting" not in card.live_html and "again" not in card.live_html
    assert buttons(card) == [] and (project.root / "log").read_text() == "1\n"
    with pytest.raises(LobsterError, match=r"already answered\. It was approved"):
        shell.variables["job"].approve()


def test_only_the_latest_outcomes_are_kept(project, monkeypatch):
    monkeypatch.setattr(store, "MAX_OUTCOMES", 2)
    for _ in range(4):
        run(PAY, real=True).reject()
    assert len(list(project.state.rglob("*.txt"))) == 2


@pytest.mark.parametrize(
    ("options", "advice", "warns_of_restart"),
    [
        ("--real", "%lobster pending", False),
        ("", "Run the cell again", False),
        ("--real --mocks mock", "Run the cell again", True),
    ],
)
def test_a_waiting_card_says_how_long_it_holds(shell, options, advice, warns_of_restart):
    card = shell.run(f"%%lobster {options}\n{PAY}")
    assert "This is a snapshot" in card.html and advice in card.html
    assert ("will not survive a restart" in card.live_html) == warns_of_restart
    card.widget("Reject").click()
    assert "This is a snapshot" not in card.html


def test_a_new_card_warns_of_an_older_gate_of_its_workflow(shell):
    older, unrelated = run(PAY.replace("paid", "edited"), real=True), run(TWO_GATES, real=True)
    older_id = gate_id(older)
    card = shell.run(f"%%lobster --real\n{PAY}")
    assert older_id in card.live_html and gate_id(unrelated) not in card.live_html
    assert older_id not in card.html + card.text
    shell.run(f"%lobster resume --id {older_id} --cancel")
    assert "older gate" not in card.live_html


def test_the_warning_names_only_gates_of_the_same_job_that_still_wait(shell):
    text = steps({"approval": "Pay?"}, name="pay", args={"n": {"default": 5}})
    same, other = run(text, real=True), run(text, args={"n": 6}, real=True)
    card = shell.run(f"%%lobster --real --arg n=5\n{text}")
    assert gate_id(same) in card.live_html and gate_id(other) not in card.live_html
    shell.run("%lobster pending").widget("Reject").click()
    assert same.status == "cancelled" and "older gate" not in card.live_html


def test_changed_variables_are_named_before_the_click(shell, project, monkeypatch):
    monkeypatch.setenv("REGION", "staging")
    card = shell.run(f"%%lobster --real\n{PAY}")
    assert "since the pause" not in card.live_html
    shell.run("%env REGION=live")
    for each in (card, shell.run("%lobster pending")):
        assert "since the pause: <code>REGION</code>" in each.live_html
    card.widget("Approve").click()
    assert (project.root / "log").read_text() == "paid live\n"


def test_a_click_that_finds_a_changed_variable_runs_nothing(shell, project, monkeypatch):
    monkeypatch.setenv("REGION", "staging")
    card = shell.run(f"%%lobster --real\n{PAY}")
    monkeypatch.delenv("REGION")
    card.widget("Approve").value = True
    assert "<code>REGION</code>" in card.live_html and not (project.root / "log").exists()
    card.widget("Approve").click()
    assert (project.root / "log").read_text() == "paid\n"


def test_every_button_is_disabled_after_a_click_and_an_interrupt_frees_them(shell, monkeypatch):
    cards = [shell.run(f"%%lobster {name}\n{TWO_GATES}") for name in ("one", "two")]
    seen = []

    def disabled():
        return [button.disabled for card in cards for button in buttons(card)]

    def interrupted_wait(_):
        seen.extend(disabled())
        raise KeyboardInterrupt

    monkeypatch.setattr("lobster_nb.notebook.card.controls.time.sleep", interrupted_wait)
    cards[0].widget("Approve").click()
    assert (seen, disabled()) == ([True] * 4, [False] * 4) and "Two?" in cards[0].live_html


def test_rerunning_an_answered_cell_leaves_no_widgets_behind(shell):
    counts = []
    for _ in range(3):
        shell.run(f"%%lobster\n{PAY}", cell_id="same").widget("Reject").click()
        counts.append(len(open_widgets()))
    assert len(set(counts)) == 1


def test_pending_shows_a_page_with_ids_folders_and_args(shell, project, monkeypatch, capsys):
    ids = [
        gate_id(run(PAY, args={"n": n, "password": "zebra-123456"}, real=True)) for n in range(12)
    ]
    read, real_read = [], store._read
    monkeypatch.setattr(store, "_read", lambda path: read.append(path.stem) or real_read(path))
    first = shell.run("%lobster pending")
    assert len(buttons(first)) == 20 and len(set(read)) == 10
    assert (
        "There are 12 gates, listed with the oldest first. This is page 1 of 2"
        in capsys.readouterr().out
    )
    second = shell.run("%lobster pending --page 2")
    assert len(buttons(second)) == 4 and all(each in first.html + second.html for each in ids)
    assert str(project.root) in second.live_html and "<pre>11</pre>" in second.live_html
    assert "zebra" not in second.live_html + second.html
    assert "no page 3" in str(shell.attempt("%lobster pending --page 3").error)


def test_pending_says_how_to_clear_an_interrupted_run(shell, project, capsys):
    run(PAY, real=True)
    [record] = project.state.rglob("*.json")
    shutil.move(record, record.with_suffix(".claimed"))
    shell.run("%lobster pending")
    shell.run(capsys.readouterr().out.split("`")[1])
    assert GateStore().pending() == []


def test_a_cell_that_no_longer_shows_a_card_lets_its_widgets_go(shell):
    before = len(open_widgets())
    shell.run(f"%%lobster\n{PAY}", cell_id="same")
    shell.run("1 + 1", cell_id="same")
    assert len(open_widgets()) == before
