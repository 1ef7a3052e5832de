"""What a card and a report show of a sandbox."""

import pytest
from support import steps

from lobster_nb import mock
from lobster_nb.tools.box.levels import ability_here

WRITE = "echo new > added.txt; echo '<b>two</b>' >> kept.txt; rm old.txt; notify ops"
GATE = {"approval": "Go?", "stdin": "$b.stdout", "pipeline": "head"}
JOB = f"%%lobster job\n{steps(WRITE, 'notify all', GATE, 'cat added.txt')}"


def set_up():
    mock.sandbox(files={"kept.txt": "one\n", "old.txt": "gone\n"})
    mock.allow("rm")
    mock.command("notify", stdout="sent")


def test_a_row_lists_its_calls_and_files(either_level, shell):
    set_up()
    card = shell.run(JOB)
    header, first, *listed, second = card.text.splitlines()[:7]
    assert header == "job (sandbox): waiting for approval"
    assert first.endswith("[sandbox; 1 call, 3 files changed]")
    assert [line.split() for line in listed] == [
        ["called", "notify", "ops", "→", "ok"],
        ["added", "added.txt"],
        ["changed", "kept.txt"],
        ["deleted", "old.txt"],
    ]
    assert second.endswith("notify all  [mocked]")
    assert '"lnb-added">+&lt;b&gt;two&lt;/b&gt;<' in card.html
    assert "Runs next, in the sandbox" in card.html


def test_the_level_is_in_view_before_and_after_the_gate(either_level, shell):
    set_up()
    level = ability_here().level
    card = shell.run(JOB)
    assert f"in the {level} sandbox" in card.widget("Approve").tooltip
    card.widget("Approve").click()
    assert "finished" in card.text
    assert f"Sandbox level: {level}." in card.live_html
    assert card.outputs[0].metadata == {"lobster_nb": {"sandbox_level": level}}
    assert f"Sandbox level: {level}." in shell.run("%lobster test job").live_html


def test_what_nbval_compares_is_the_same_at_both_levels(confined, shell, monkeypatch):
    def saved():
        outputs = [shell.run(JOB), shell.run("%lobster test job")]
        return [(each.text, each.html) for each in outputs]

    set_up()
    when_confined = saved()
    monkeypatch.setenv("LOBSTER_NB_SANDBOX", "copied")
    assert saved() == when_confined


def test_a_terminal_has_the_level_in_the_text(either_level, shell):
    set_up()
    shell.ipython.display_formatter.active_types = ["text/plain"]
    named = f"Sandbox level: {ability_here().level}."
    assert named in shell.run(JOB).text
    assert named in shell.run("%lobster test job").text


def test_a_failed_step_shows_its_files_and_a_long_list_is_cut(either_level, shell):
    mock.sandbox()
    script = "for n in a b c d e f g h i j k l; do echo x > $n.txt; done; exit 3"
    card = shell.attempt(f"%%lobster job\n{steps(script)}")
    assert "failed" in card.text and "12 files added" in card.text
    for form in (card.text, card.html):
        assert "j.txt" in form and "k.txt" not in form and "and 2 more files" in form


def test_a_script_keeps_its_own_name_when_it_calls_a_mock(confined, shell):
    mock.sandbox(files={"job.sh": "notify ops || true"})
    mock.command("notify", exit_code=4)
    text = shell.run(f"%%lobster job\n{steps('sh job.sh')}").text
    assert "sh job.sh  [sandbox; 1 call]" in text
    assert "notify ops → exit code 4" in text


@pytest.mark.parametrize("secret", ["made-up-first-half", "made-up-first-half\nmade-up-other-half"])
def test_a_diff_shows_no_secret(either_level, shell, monkeypatch, secret):
    monkeypatch.setenv("SHOP_TOKEN", secret)
    mock.sandbox()
    card = shell.run("%%lobster job\n" + steps('echo "$SHOP_TOKEN" > key.txt'))
    assert "1 file added" in card.text
    assert "made-up" not in card.text + card.html


def test_a_card_says_plainly_when_there_are_no_walls(shell, monkeypatch):
    monkeypatch.setenv("LOBSTER_NB_SANDBOX", "unconfined")
    card = shell.run(f"%%lobster job\n{steps({'approval': 'Go?'}, 'echo 1')}")
    button = card.widget("Approve")
    assert button.button_style == "warning"
    assert "can reach real files and the network" in button.tooltip


def test_a_row_lists_its_requests_with_their_status(confined, shell, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "made-up-shop-token")
    mock.sandbox()
    mock.http("GET https://shop.test/orders", json=[])
    mock.http("POST https://shop.test/refunds", status=503, json={})
    script = "curl -s https://shop.test/orders/$SHOP_TOKEN; curl -sd x https://shop.test/refunds"
    card = shell.run(f"%%lobster job\n{steps(script)}")
    first, second = (line for line in card.text.splitlines() if "called" in line)
    assert "GET https://shop.test/orders/" in first and first.endswith("→ HTTP 200")
    assert second.endswith("POST https://shop.test/refunds → HTTP 503")
    assert "→ HTTP 503" in card.html and "made-up" not in card.text + card.html


def test_a_call_hides_a_secret_that_only_its_script_knows(either_level, shell):
    mock.sandbox(files={"key": "made-up-shop-token"})
    mock.command("notify")
    script = "export SHOP_TOKEN=$(cat key); notify $SHOP_TOKEN"
    card = shell.run(f"%%lobster job\n{steps(script)}")
    assert "called   notify" in card.text and "made-up" not in card.text + card.html
