"""Answers that wait for a busy kernel, and cells that change, on JupyterLab and on Notebook 7."""

import json

import pytest
from playwright.sync_api import expect
from support import eventually, steps
from support.lab import KERNEL, NOTEBOOK_PAGES, running_lab

pytestmark = pytest.mark.xdist_group("browser")
# Each notebook has gates and files of its own.
SETUP = """\
%load_ext lobster_nb
import os, lobster_nb
os.makedirs({0!r} + "/workflows"); os.chdir({0!r})
os.environ["LOBSTER_STATE_DIR"] = os.path.abspath("state")"""
# IPython catches an interrupt of `!`, so such a cell ends as if nothing had happened.
BUSY = "!touch busy; while [ ! -e free ]; do sleep 0.05; done; rm busy free"


@pytest.fixture(scope="module", params=NOTEBOOK_PAGES)
def open_notebook(request, chromium, tmp_path_factory):
    with running_lab(chromium, tmp_path_factory.mktemp("lab"), request.param) as opener:
        yield lambda folder, *cells: opener(SETUP.format(folder), *cells)


def tab_to(notebook, button):
    for _ in range(30):
        if button.evaluate("button => button === document.activeElement"):
            return
        notebook.page.keyboard.press("Tab")
    raise AssertionError("The keyboard does not reach the button.")


def reload(notebook):
    notebook.save()
    notebook.page.once("dialog", lambda dialog: dialog.accept())
    notebook.page.reload()


def test_a_waiting_answer_is_taken_back_and_shift_enter_goes_on(open_notebook, tmp_path):
    gate = {"approval": {"prompt": "Pay?", "requiredApprover": "lead"}}
    form = {
        "input": {"prompt": "Whom?", "responseSchema": {"properties": {"to": {"type": "string"}}}}
    }
    cells = [
        f"%%lobster --real\n{steps('echo started >>log', gate, 'echo paid >>log')}",
        f"%%lobster --real\n{steps(form, 'echo $a.response.to >>log')}",
    ]
    with open_notebook("back", *cells, BUSY, "print('the', 'end')") as notebook:
        folder, keys = notebook.root / "back", notebook.page.keyboard
        notebook.run_all()
        eventually((folder / "busy").exists, 60)
        notebook.output(1).get_by_label("Who is approving?").fill("lead")
        for answer, key in [("Approve", "Enter"), ("Reject", "Space")]:
            tab_to(notebook, notebook.button(1, answer))
            keys.press(key)
            notebook.shows(1, "waiting for the kernel")
            notebook.page.screenshot(path=tmp_path / "waiting.png")
            tab_to(notebook, notebook.button(1, "Take back"))
            keys.press(key)
            notebook.shows(1, "was taken back")
            expect(notebook.button(1, "Approve")).to_be_enabled()
            expect(notebook.button(1, "Take back")).to_have_count(0)

        notebook.output(2).get_by_label("to", exact=True).fill("wrong")
        notebook.button(2, "Submit").click()
        notebook.page.screenshot(path=tmp_path / "taken-back.png")
        notebook.button(2, "Take back").click()
        notebook.output(2).get_by_label("to", exact=True).fill("right")
        notebook.button(2, "Submit").click()
        notebook.page.wait_for_function(f"{KERNEL}.status == 'busy'")
        (folder / "free").touch()
        notebook.shows(2, "Finished")
        keys.press("Shift+Enter")
        assert notebook.active_cell() == 3
        assert (folder / "log").read_text() == "started\nright\n"

        notebook.button(1, "Approve").click()
        keys.press("Shift+Enter")
        assert notebook.active_cell() == 2
        notebook.shows(1, "Finished")
        notebook.edit(4, "print('no', 'more')")
        notebook.run_cell(4)
        notebook.shows(4, "no more")
        assert (folder / "log").read_text() == "started\nright\npaid\n"


def test_an_interrupt_runs_no_waiting_answer_even_after_a_reload(open_notebook):
    form = {"input": {"prompt": "Sure?", "responseSchema": {"properties": {"note": {}}}}}
    cells = [
        f"%%lobster --real\n{steps(gate, 'echo ran >>log')}" for gate in ({"approval": True}, form)
    ]
    with open_notebook("stop", *cells, BUSY) as notebook:
        folder = notebook.root / "stop"
        notebook.run_all()
        eventually((folder / "busy").exists, 60)
        for index, answer in [(1, "Approve"), (2, "Submit")]:
            notebook.button(index, answer).click()
            notebook.shows(index, "waiting for the kernel")
        reload(notebook)
        notebook.page.wait_for_function(f"{KERNEL}?.connectionStatus == 'connected'")
        notebook.do("notebook:interrupt-kernel")
        for index in (1, 2):
            notebook.shows(index, "interrupted while your answer waited")
        notebook.wait_until_idle()

        (folder / "busy").unlink()
        notebook.edit(3, f"os.system({BUSY[1:]!r})")
        notebook.run_cell(3)
        eventually((folder / "busy").exists, 60)
        notebook.button(1, "Approve").click()
        notebook.shows(1, "waiting for the kernel")
        notebook.do("notebook:interrupt-kernel")
        notebook.shows(1, "was taken back")
        notebook.wait_until_idle()
        assert not (folder / "log").exists()
        notebook.button(1, "Approve").click()
        notebook.shows(1, "Finished")
        assert (folder / "log").read_text() == "ran\n"


def test_pending_does_not_jump_and_no_card_or_test_is_of_an_older_state(open_notebook, tmp_path):
    gate = {"approval": "Pay?", "stdin": "$a.json"}
    text = steps(f"echo '{json.dumps([{'n': n} for n in range(20)])}'", gate, "echo paid")
    three = f"for n in range(3): lobster_nb.run({text!r}, args={{'n': n}}, real=True)"
    job = f"%%lobster job\n{steps({'approval': 'Go?'}, 'echo done')}"
    cells = three, "%lobster pending", job, "job.approve();", "%lobster test job"
    with open_notebook("view", *cells) as notebook:
        page, errors = notebook.page, []
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("console", lambda message: errors.append(message.text))
        notebook.run_all()
        notebook.shows(5, "passed")
        notebook.edit(3, f"%%lobster job\n{steps('echo done')}")
        notebook.run_cell(5)
        notebook.shows(5, "Nothing was tested: the cell was edited")

        page.set_viewport_size({"width": 1280, "height": 600})
        approve = notebook.button(2, "Approve").nth(1)
        approve.evaluate("button => button.scrollIntoView({block: 'center'})")
        approve.click()
        finished = notebook.output(2).locator(".lnb-is-ok:visible .lnb-head")
        expect(notebook.button(2, "Approve")).to_have_count(2)
        expect(notebook.button(2, "Approve").last).to_be_enabled()
        page.screenshot(path=tmp_path / "pending.png")
        expect(finished).to_be_in_viewport()
        expect(notebook.button(2, "Approve").last).not_to_be_in_viewport()

        page.set_viewport_size({"width": 1280, "height": 3600})
        notebook.restart()
        reload(notebook)
        notebook.wait_until_idle()
        notebook.shows(3, "Finished")
        assert "Waiting" not in notebook.output(3).inner_text()
        page.screenshot(path=tmp_path / "reopened.png")

        notebook.save()
        page.evaluate("jupyterapp.shell.currentWidget.dispose()")
        page.evaluate("new Promise(requestAnimationFrame)")
        assert [each for each in errors if "lobster-nb/static/entry.js" in each] == []
