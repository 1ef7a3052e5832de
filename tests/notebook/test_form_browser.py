"""A gate's form in a real browser, on JupyterLab and on Notebook 7."""

import json

import pytest
from playwright.sync_api import expect
from support import steps
from support.lab import NOTEBOOK_PAGES, running_lab

pytestmark = pytest.mark.xdist_group("browser")
TEXT = {"type": "string"}
TITLE = "Budget, from $5 to $9 for <b>each</b> guest, with drinks and the room included"
GUEST = {"properties": {"name": TEXT, "age": {"type": "integer"}}, "required": ["name"]}
PARTY = {
    "properties": {
        "budget": {"type": "number", "title": TITLE, "description": "<img src=x> or $x^2$."},
        "meal": {"enum": ["dinner", "midnight <i>snack</i>"]},
        "outdoors": {"type": "boolean"},
        "guests": {"type": "array", "items": GUEST, "minItems": 1},
        "password": TEXT,
        "note": TEXT,
    },
    "required": ["budget", "guests"],
}


@pytest.fixture(scope="module", params=NOTEBOOK_PAGES)
def open_form(request, chromium, tmp_path_factory):
    """Cell 1 has the form, whose step logs what it gets. Cell 2 is busy until it is freed."""

    def cells(name):
        form = {"input": {"prompt": "Who is coming?", "responseSchema": PARTY}}
        log = {"run": f"cat >>{name}.log; echo >>{name}.log", "stdin": "$a.response"}
        busy = f"import os, time\nwhile not os.path.exists('{name}.free'): time.sleep(0.05)"
        return "%load_ext lobster_nb", f"%%lobster --real\n{steps(form, log)}", busy

    with running_lab(chromium, tmp_path_factory.mktemp("lab"), request.param) as opener:
        yield lambda name: opener(*cells(name))


def received(notebook, name):
    return list(map(json.loads, (notebook.root / f"{name}.log").read_text().splitlines()))


def test_with_the_keyboard_alone(open_form, tmp_path):
    with open_form("keys") as notebook:
        notebook.do("@jupyter-widgets/jupyterlab-manager:saveWidgetState")
        notebook.run_cell(0)
        notebook.run_cell(1)
        card, keyboard = notebook.output(1), notebook.page.keyboard

        def press(*keys):
            for key in keys:
                keyboard.press(key)

        notebook.shows(1, TITLE)
        expect(card.locator("form").locator("img, i, mjx-container")).to_have_count(0)
        card.get_by_label("Budget").focus()
        keyboard.type("9007199254740993")
        press("Enter", "d", "d", "Tab", "Space", "Tab", "Tab")  # "d d" would delete the cell
        keyboard.type("made-up-8841")
        press("Shift+Enter")  # it would run the cell again
        keyboard.type("one\ntwo")
        press("Tab", "Enter")
        notebook.shows(1, "This needs at least 1 item.")
        notebook.shows(1, "Lobster would round this number")
        expect(card.get_by_label("Budget")).to_be_focused()
        notebook.page.screenshot(path=tmp_path / "problems.png")

        press("ControlOrMeta+a")
        keyboard.type(".5")
        press("Tab", "m", "Tab", "Tab", "Enter")  # "m" would make the cell Markdown
        keyboard.type("甲\n1e1")
        saved = notebook.save()
        assert "lnb-form" in saved and "made-up-8841" not in saved
        assert "made-up-8841" not in notebook.page.evaluate("JSON.stringify(sessionStorage)")
        press("Enter", "Enter", "Tab", "Enter")
        notebook.shows(1, "Finished")
        expect(notebook.page.locator(".jp-Cell").nth(1)).to_be_focused()
        notebook.page.wait_for_function("!JSON.stringify(sessionStorage).includes('lobster-nb')")
        assert received(notebook, "keys") == [
            {
                "budget": 0.5,
                "meal": "midnight <i>snack</i>",
                "outdoors": True,
                "guests": [{"name": "甲", "age": 10}],
                "password": "made-up-8841",
                "note": "one\ntwo",
            }
        ]
        notebook.do("@jupyter-widgets/jupyterlab-manager:saveWidgetState")


def test_with_a_busy_kernel_double_clicks_and_a_reload(open_form, tmp_path):
    with open_form("busy") as notebook:
        notebook.page.on("dialog", lambda dialog: dialog.accept())
        notebook.run_all()
        card = notebook.output(1)
        card.get_by_label("Budget").press_sequentially("2500")
        card.get_by_text("outdoors").click()
        for number, name in enumerate(["bob", "alice", "carol"], 1):
            notebook.button(1, "Add").click()
            card.get_by_label(f"item {number}, name").press_sequentially(name)
        notebook.button(1, "Remove").first.dblclick()
        notebook.button(1, "Submit").dblclick()
        notebook.shows(1, "waiting for the kernel")
        expect(card.get_by_label("Budget")).to_be_disabled()
        notebook.page.screenshot(path=tmp_path / "waiting.png")
        notebook.save()
        notebook.page.reload()
        (notebook.root / "busy.free").touch()
        notebook.shows(1, "Finished")
        guests = [{"name": "alice"}, {"name": "carol"}]
        assert received(notebook, "busy") == [{"budget": 2500, "outdoors": True, "guests": guests}]


def test_an_answer_that_is_called_off_and_a_second_tab(open_form):
    with open_form("off") as notebook:
        notebook.page.on("dialog", lambda dialog: dialog.accept())
        notebook.run_all()
        card, budget = notebook.output(1), notebook.output(1).get_by_label("Budget")
        budget.fill("1")
        notebook.button(1, "Add").click()
        card.get_by_label("item 1, name").fill("alice")
        notebook.button(1, "Submit").click()
        notebook.button(1, "Take back").click()
        budget.fill("2")
        notebook.button(1, "Submit").click()
        notebook.do("notebook:interrupt-kernel")
        notebook.wait_until_idle()
        budget.fill("3")
        notebook.save()
        notebook.page.reload()
        expect(budget).to_have_value("3")
        expect(card.get_by_label("item 1, name")).to_have_value("alice")

        other = notebook.page.context.browser.new_page(
            storage_state=notebook.page.context.storage_state()
        )
        other.goto(notebook.page.url.replace(f"workspaces/{notebook.name}", "workspaces/other"))
        other.get_by_label("Budget").fill("4")
        other.locator(".lnb-form").get_by_role("button", name="Submit").click()
        expect(other.get_by_text("This needs at least 1 item.")).to_be_visible()
        expect(card.get_by_role("alert").filter(has_text="✕")).to_have_count(0)
        notebook.button(1, "Submit").click()
        notebook.shows(1, "Finished")
        expect(other.locator(".lnb-form")).to_have_count(0)
        other.close()
        assert received(notebook, "off") == [{"budget": 3, "guests": [{"name": "alice"}]}]
