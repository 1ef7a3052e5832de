"""The approver can read all that they approve and all that will run, in HTML and in plain text."""

import html
import re
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright
from support import steps
from support.lab import QUIET_BROWSER

from lobster_nb import mock
from lobster_nb.notebook.card.excerpts import MAX_SHOWN

GATE = {"approval": "Go?"}
SECRET = "made-up-Secret-0123456789"


def words_of(markup):
    """What is left to read when the style is stripped, as in an untrusted notebook."""
    markup = re.sub(r"<style>.*?</style>", "", markup, flags=re.DOTALL)
    markup = re.sub(r"</(div|pre|td|th|summary)>", " ", markup)
    return html.unescape(re.sub(r"<[^>]*>", "", markup))


def both(card):
    return card.text, words_of(card.html)


def runs_next(card):
    return card.text.partition("Next: ")[2], words_of(card.html).partition("Runs next")[2]


def paused(shell, *parts, options=""):
    return shell.run(f"%%lobster job {options}\n{steps(*parts)}")


@pytest.mark.parametrize(
    ("later", "shown", "not_shown"),
    [
        pytest.param(
            [{"pipeline": "exec purge --all | openclaw.invoke --tool m --action s --args-json {}"}],
            ["exec purge --all\n", "| openclaw.invoke --tool m --action s --args-json {}"],
            [],
            id="every stage",
        ),
        pytest.param(
            [{"tool": "message", "action": "send", "args": {"to": "ops", "ok": "$a.approved"}}],
            ['message send {"to":"ops","ok":true}'],
            ["template"],
            id="a tool's args",
        ),
        pytest.param(["log $a.approvedBy"], ["log $a.approvedBy"], [], id="what is not known"),
        pytest.param(["# tidy\nrm old\nrm new"], ["# tidy\n", "rm old\n"], [], id="a script"),
        pytest.param([f"echo {'x' * 900} end"], ["x end"], [], id="a long command"),
        pytest.param([f"echo n{n}" for n in range(20)], ["echo n19"], [], id="many steps"),
        pytest.param(
            [{"for_each": "$a.json", "steps": [{"id": "one", "run": "rm $item.json"}]}],
            ["↳ one", "rm $item.json"],
            [],
            id="a loop",
        ),
        pytest.param(
            [{"parallel": {"branches": [{"id": "left", "run": "rm left"}]}}],
            ["↳ left", "rm left"],
            [],
            id="branches",
        ),
        pytest.param(
            [{**GATE, "run": "draft", "when": "$a.approved"}, "publish"],
            ["draft", "then asks for approval"],
            ["publish"],
            id="a gate's own command",
        ),
        pytest.param(
            [{**GATE, "run": "draft", "on_error": "continue"}, "publish"],
            ["publish"],
            [],
            id="a gate that a failure passes over",
        ),
        pytest.param(
            [{"pipeline": "exec draft | ask | exec publish"}, "announce"],
            ["exec draft", "| ask"],
            ["publish", "announce"],
            id="up to an ask",
        ),
    ],
)
def test_what_runs_next(shell, later, shown, not_shown):
    for text in runs_next(paused(shell, GATE, *later)):
        assert [part for part in shown if part not in text] == []
        assert [part for part in not_shown if part in text] == []


def test_the_rest_of_a_step_that_paused_at_ask_runs_next(shell):
    for text in runs_next(paused(shell, {"pipeline": "exec echo early | ask | exec publish"})):
        assert "exec publish" in text and "early" not in text


def test_a_pipeline_runs_on_to_its_next_gate(shell):
    for text in runs_next(shell.run("%%lobster job\napprove | exec one | approve | exec two")):
        assert "exec one" in text and "exec two" not in text


def test_a_sub_workflow_is_shown_as_it_was_pinned(shell):
    Path("child.lobster").write_text(steps("rm ${what}"))
    card = paused(shell, GATE, {"workflow": "child.lobster", "workflow_args": {"what": "logs"}})
    Path("child.lobster").write_text(steps("edited"))
    for text in (*runs_next(card), *runs_next(shell.run("job"))[:1]):
        assert "rm logs" in text and "edited" not in text


def test_steps_that_will_be_reused_do_not_run_next(shell):
    parts = GATE, "echo costly", "echo cheap"
    paused(shell, *parts, options="--real")
    shell.run("job.approve();")
    for text in runs_next(paused(shell, *parts, options="--real --from c")):
        assert "echo cheap" in text and "costly" not in text


def test_a_row_hides_no_stage_or_line(shell):
    call = {"pipeline": "exec purge | openclaw.invoke --tool m --action s"}
    rows = paused(shell, GATE, call, "# tidy\nrm old").text.partition("Next:")[0]
    assert "exec purge" in rows and "# tidy ↵ rm old" in rows


def test_a_tool_steps_helper_has_no_row(shell):
    call = {"tool": "message", "action": "send", "args": {"text": "Said $a.approved"}}
    for text in both(paused(shell, GATE, call)):
        assert "Said true" in text and "b_text" not in text and "template" not in text


def test_all_items_fields_and_values_can_be_opened(shell):
    items = [{key: f"{key}{n}" for key in "abcdefghij"} for n in range(30)]
    items[0]["a"] = "x" * 500 + "end"
    mock.command("scan", json=items)
    card = paused(shell, {**GATE, "run": "scan"})
    opened = words_of(card.html.partition("Show all</summary>")[2].partition("</details>")[0])
    for text in (card.text, opened):
        assert "j29" in text and items[0]["a"] in text
    assert "Preview" not in card.text and "<script" not in card.html


@pytest.mark.parametrize(
    "items", [[{"v": "x" * 999}] * 150, [{"v": "x" * 150_000}], ["x" * 150_000]]
)
def test_past_the_limit_the_card_says_where_the_rest_is(shell, items):
    mock.command("scan", json=items)
    for text in both(paused(shell, {**GATE, "run": "scan"})):
        assert "stops at 100,000 characters. The rest is in job.gate.items." in text
        assert MAX_SHOWN - 1000 < text.count("x") < MAX_SHOWN + 10_000


def test_past_the_last_item_the_card_says_where_the_rest_is(shell):
    mock.command("scan", json=[f"n{n}" for n in range(1, 1002)])
    for text in both(paused(shell, {**GATE, "run": "scan"})):
        assert "n1000" in text and "n1001" not in text
        assert "stops at 1,000 items. The rest is in job.gate.items." in text


def test_the_manual_states_the_limit():
    manual = Path(__file__).parents[2] / "docs" / "limits.md"
    assert f"{MAX_SHOWN:,} characters and 1,000 items for each" in manual.read_text()


@pytest.mark.parametrize("length", [1995, 2000, 5000])
def test_a_custom_preview_never_vanishes(shell, length):
    preview = "p" * length
    for text in both(paused(shell, {"approval": {"preview": preview, "items": [1]}})):
        assert preview in text


def test_printed_text_is_shown_past_the_end_of_its_preview(shell):
    mock.command("draft", stdout="p" * 3000 + "end")
    for text in both(paused(shell, {**GATE, "run": "draft"})):
        assert "pend" in text


@pytest.mark.parametrize("unseen", ["\u202e", "\u2066", "\u200b", "\x9b", "\r", "\x1b"])
def test_unseen_characters_are_marked(shell, unseen):
    word = f"a{unseen}b"
    gate = {"approval": {"prompt": word, "preview": word, "items": [{"v": word}]}}
    card = paused(shell, gate, f"echo '{word}'")
    for text in both(card):
        assert unseen not in text and text.count("a�b") >= 4


def test_secrets_stay_hidden_in_the_long_form_and_at_its_cut(shell, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", SECRET)
    items = [{"password": "hunter", "v": ""}, {"v": "x" * (MAX_SHOWN - 45) + SECRET * 9}]
    mock.command("scan", json=items)
    for text in both(paused(shell, {**GATE, "run": "scan"}, f"send {SECRET}")):
        assert "made-up" not in text and "hunter" not in text and "__REDACTED_" in text


def test_runs_next_gives_the_value_of_each_arg_that_a_script_reads(shell):
    text = steps(GATE, 'send "$LOBSTER_ARG_TO" >log\ntrue', args={"to": {"default": "a@x.test"}})
    assert '$LOBSTER_ARG_TO is "a@x.test"' in shell.run(f"%%lobster\n{text}").text


def test_words_stay_apart_without_the_style(shell):
    mock.command("scan", json=[1])
    text = " ".join(words_of(paused(shell, "scan").html).split())
    assert "job Finished mocked tools ✓ ok a scan 1 item mocked" in text


@pytest.mark.xdist_group("browser")
def test_a_long_id_leaves_the_real_tag_in_a_narrow_pane(shell, chromium):
    card = paused(shell, {"id": "W" * 60, "run": "echo hi"}, options="--real")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 300, "height": 600})
        page.set_content(card.html)
        tag = page.locator(".lnb-line .lnb-tag-real").bounding_box()
        box = page.locator(".lnb-box").bounding_box()
        assert "WWW" in page.locator(".lnb-id").inner_text()
    assert tag["x"] + tag["width"] <= box["x"] + box["width"]
