import json
from urllib.parse import unquote

import pytest
from playwright.sync_api import expect
from support import PRUNE, eventually, is_alive, pid_in, steps
from support.lab import running_lab

pytestmark = pytest.mark.xdist_group("browser")
SETUP = """\
%load_ext lobster_nb
from lobster_nb import mock
mock.command("backups", json=[{"id": 1}])
mock.command("backups delete", json={"deleted": 1})
mock.command("evil", json=[{"subject": "<script>window.hacked=1</script><img src=x onerror='window.hacked=1'> $a$ and $b$"}])
"""
JOB = f"%%lobster job --arg keepDays=5\n{PRUNE}"


@pytest.fixture(scope="module")
def open_notebook(chromium, tmp_path_factory):
    with running_lab(chromium, tmp_path_factory.mktemp("lab")) as opener:
        yield lambda *cells: opener(SETUP, *cells)


def test_approve_and_reject(open_notebook):
    with open_notebook(JOB, JOB.replace("job", "other"), "job.output, other.status") as notebook:
        for index in range(3):
            notebook.run_cell(index)
        notebook.shows(1, "删除这些备份？")
        notebook.shows(1, "--older-than 5")
        notebook.button(1, "Approve").click()
        notebook.shows(1, "Finished")
        notebook.button(2, "Reject").click()
        notebook.shows(2, "Cancelled")
        expect(notebook.output(1).locator(".lnb-box:visible")).to_have_count(1)
        expect(notebook.output(1).get_by_role("button")).to_have_count(0)
        notebook.run_cell(3)
        notebook.shows(3, "([{'deleted': 1}], 'cancelled')")


@pytest.mark.parametrize("gap_ms", [0, 250])
def test_a_double_click_leaves_the_second_gate_open(open_notebook, gap_ms):
    gates = steps({"approval": "One?"}, {"approval": "Two?"})
    with open_notebook(f"%%lobster job\n{gates}", "job.gate.prompt") as notebook:
        notebook.run_cell(0)
        notebook.run_cell(1)
        expect(notebook.button(1, "Approve")).to_be_enabled()
        # Both clicks go to whichever Approve button is there at that moment.
        notebook.output(1).evaluate(
            """async (area, gap) => {
                const click = () => area.querySelector("button.mod-success").click();
                click(); await new Promise(done => setTimeout(done, gap)); click();
            }""",
            gap_ms,
        )
        notebook.shows(1, "Two?")
        expect(notebook.button(1, "Approve")).to_be_enabled()
        notebook.run_cell(2)
        notebook.shows(2, "'Two?'")


def test_a_form_explains_a_wrong_answer_and_takes_a_right_one(open_notebook):
    schema = {"properties": {"copies": {"type": "integer", "minimum": 1}}, "required": ["copies"]}
    form = steps(
        {"input": {"prompt": "How many?", "responseSchema": schema}},
        "echo printed $a.response.copies",
    )
    with open_notebook(f"%%lobster\n{form}") as notebook:
        notebook.run_all()
        for typed, expected in [("0", "less than the minimum"), ("3", "printed 3")]:
            notebook.output(1).get_by_label("copies").fill(typed)
            notebook.button(1, "Submit").click()
            notebook.shows(1, expected)


@pytest.mark.parametrize("after_a_click", [False, True])
def test_interrupt_ends_the_steps_processes(open_notebook, after_a_click):
    fields = [{"approval": True}] * after_a_click + [
        f"sleep 300 & echo $! >pid{after_a_click}; wait"
    ]
    with open_notebook(f"%%lobster --real --timeout-ms 300000\n{steps(*fields)}") as notebook:
        notebook.run_all()
        if after_a_click:
            notebook.button(1, "Approve").click()
        sleeper = pid_in(notebook.root / f"pid{after_a_click}")
        notebook.shows(1, "◌ running")
        notebook.do("notebook:interrupt-kernel")
        notebook.shows(1, "was interrupted")
        eventually(lambda: not is_alive(sleeper))


def test_pending_works_after_a_restart(open_notebook):
    gated = steps({"approval": "Ship?"}, "echo shipped | tee shipped", name="release")
    with open_notebook(f"%%lobster --real\n{gated}", "%lobster pending") as notebook:
        notebook.run_cell(0)
        notebook.run_cell(1)
        expect(notebook.button(1, "Approve")).to_be_visible()
        notebook.restart()
        notebook.run_cell(0)
        notebook.run_cell(2)
        notebook.shows(2, "release")
        notebook.button(2, "Approve").click()
        notebook.shows(2, "Finished")
        assert (notebook.root / "shipped").read_text() == "shipped\n"


def test_approve_after_a_reload_shows_the_result_or_the_error(open_notebook):
    cells = [
        f"%%lobster --real\n{steps({'approval': True}, last)}"
        for last in ("expr 4000 + 321", "expr 5000 + 678 >&2; exit 3")
    ]
    with open_notebook(*cells) as notebook:
        notebook.run_all()
        expect(notebook.button(2, "Approve")).to_be_enabled()
        notebook.save()
        notebook.page.reload()
        notebook.wait_until_idle()
        for index, headline, text in [(1, "Finished", "4321"), (2, "Failed", "5678")]:
            notebook.button(index, "Approve").click()
            notebook.shows(index, headline)
            notebook.shows(index, text)
        notebook.wait_until_idle()
        for index in (1, 2):
            shown = notebook.output(index).inner_text()
            assert "Waiting" not in shown and "not run" not in shown
            expect(notebook.output(index).locator(".lnb-box:visible")).to_have_count(1)
        saved = notebook.save()
        assert "4321" in saved and "5678" in saved and "Waiting" not in saved


def test_a_double_click_in_pending_approves_only_the_first_card(open_notebook):
    pause = "import os, lobster_nb\nos.environ['LOBSTER_STATE_DIR'] = os.path.abspath('two-gates')"
    for name in ("one", "two"):
        text = steps({"approval": f"Pay {name}?"}, f"touch paid-{name}", name=name)
        pause += f"\nlobster_nb.run({text!r}, args={{'to': {name!r}}}, real=True);"
    with open_notebook(pause, "%lobster pending") as notebook:
        notebook.run_all()
        expect(notebook.button(2, "Approve")).to_have_count(2)
        notebook.wait_until_idle()
        # The worst case: the second click comes as the next card's button takes the first's place.
        notebook.output(2).evaluate(
            """area => new Promise(done => {
                const buttons = () => area.querySelectorAll("button.mod-warning");
                new MutationObserver((_, observer) => {
                    if (buttons().length == 1) { observer.disconnect(); buttons()[0].click(); done(); }
                }).observe(area, {childList: true, subtree: true});
                buttons()[0].click();
            })"""
        )
        notebook.shows(2, "Finished")
        expect(notebook.button(2, "Approve")).to_be_enabled()
        notebook.run_cell(0)  # any click that was sent is handled before this cell ends
        notebook.wait_until_idle()
        assert [path.name for path in notebook.root.glob("paid-*")] == ["paid-one"]
        assert "snapshot" not in notebook.output(2).inner_text()
        notebook.restart()
        notebook.shows(2, "This is a snapshot")
        expect(notebook.button(2, "Approve")).to_have_count(0)


def test_a_saved_notebook_reads_well_with_no_kernel(open_notebook):
    with open_notebook(JOB, JOB.replace("job", "paused"), "%lobster export job") as notebook:
        notebook.run_all()
        notebook.shows(3, "Exported")
        notebook.button(1, "Approve").click()
        notebook.shows(1, "Finished")
        assert "lnb1" not in notebook.save()
        notebook.restart()
        notebook.page.reload()
        notebook.wait_until_idle()
        notebook.shows(1, "deleted")
        notebook.shows(2, "删除这些备份？")
        notebook.shows(3, "Exported")
        errors = notebook.page.get_by_text("Error displaying widget")
        expect(errors.first).to_be_attached()
        assert not any(each.is_visible() for each in errors.all())


def test_tool_output_stays_text_and_the_graph_draws(open_notebook):
    text = steps(
        {"id": "end", "run": "evil '<img src=x onerror=\"hacked=1\">'"},
        {"approval": True, "stdin": "$end.json"},
    )
    with open_notebook(f"%%lobster job\n{text}", "%lobster graph job") as notebook:
        notebook.run_all()
        notebook.shows(1, "<script>window.hacked=1</script>")
        expect(notebook.output(2).locator("figure img")).to_be_visible()
        notebook.button(1, "Approve").click()
        notebook.shows(1, "Finished")
        notebook.shows(1, "$a$")
        expect(notebook.output(1).locator("img, script, mjx-container")).to_have_count(0)
        assert notebook.page.evaluate("window.hacked") is None


def test_a_form_with_a_list_and_a_graph_with_groups(open_notebook, tmp_path):
    guest = {"name": {"type": "string"}, "age": {"type": "integer"}, "vip": {"type": "boolean"}}
    title = "Budget, from $5 to $9 for <b>each</b> guest, with drinks and the room included"
    properties = {
        "budget": {"type": "number", "title": title, "description": "In $, or $x^2$."},
        "guests": {"type": "array", "items": {"properties": guest, "required": ["name"]}},
        "password": {"type": "string"},
    }
    schema = {"properties": properties, "required": ["budget"]}
    unbroken = "$a.response.a_long_name_that_has_no_blank_to_break_at"
    branches = [{"id": "big", "run": "echo 1"}, {"id": "small", "run": "echo '<i>*2*</i>'"}]
    text = steps(
        {"input": {"prompt": "Who is coming?", "responseSchema": schema}},
        {"for_each": "$a.response.guests", "steps": [{"id": "greet", "run": "echo hello"}]},
        {"parallel": {"branches": branches}, "when": f"{unbroken} || $a.response.budget <= 10"},
    )
    cells = f"%%lobster job\n{text}", "%lobster graph job", "job.steps['a'].json"
    with open_notebook(*cells) as notebook:
        for index in range(3):
            notebook.run_cell(index)
        form = notebook.output(1)
        for rows in (1, 2):
            notebook.button(1, "Add").click()
            expect(notebook.button(1, "Remove")).to_have_count(rows)
        form.get_by_label("item 2, name").fill("Second")
        form.get_by_label("item 2, age").fill("1.5")
        notebook.button(1, "Submit").click()
        expect(form.locator(".lnb-field [role=alert]")).to_have_count(3)
        notebook.shows(1, title)
        expect(form.locator("mjx-container")).to_have_count(0)
        picture = notebook.output(2).locator("figure img")
        expect(picture).to_be_visible()
        assert "budget &lt;= 10" in unquote(picture.get_attribute("src"))
        notebook.page.screenshot(path=tmp_path / "form.png")
        notebook.button(1, "Remove").first.click()
        expect(notebook.button(1, "Remove")).to_have_count(1)
        form.get_by_label("item 1, age").fill("30")
        form.get_by_label("Budget").fill(".5")
        notebook.button(1, "Submit").click()
        notebook.shows(1, "Finished")
        notebook.run_cell(3)
        notebook.shows(3, "{'budget': 0.5, 'guests': [{'name': 'Second', 'age': 30}]}")


def test_a_typed_password_is_no_part_of_the_state_that_a_notebook_saves(open_notebook, tmp_path):
    schema = {"properties": {"user": {"type": "string"}, "password": {"type": "string"}}}
    text = steps({"input": {"prompt": "Sign in", "responseSchema": schema}})
    length = "f\"{len(job.steps['a'].json['password'])} characters\""
    with open_notebook(f"%%lobster job\n{text}", length) as notebook:
        notebook.do("@jupyter-widgets/jupyterlab-manager:saveWidgetState")
        for index in range(2):
            notebook.run_cell(index)
        notebook.output(1).get_by_label("password").fill("made-up-8841")
        notebook.output(1).get_by_label("user").fill("night-shift")
        eventually(lambda: "night-shift" in notebook.save(), 60)
        assert "made-up-8841" not in notebook.save()
        notebook.page.screenshot(path=tmp_path / "password.png")
        notebook.button(1, "Submit").click()
        notebook.shows(1, "Finished")
        notebook.run_cell(2)
        notebook.shows(2, "12 characters")
        assert "made-up-8841" not in notebook.save()
        notebook.do("@jupyter-widgets/jupyterlab-manager:saveWidgetState")


BUSY = "import os, time\nwhile not os.path.exists({0!r}): time.sleep(0.05)"


def test_a_form_that_is_filled_in_while_the_kernel_is_busy_arrives_whole(open_notebook):
    fields = {
        "name": {"type": "string"},
        "amount": {"type": "integer"},
        "size": {"enum": ["S", "L"]},
    }
    form = {"input": {"prompt": "Pay whom?", "responseSchema": {"properties": fields}}}
    text = steps(form, {"run": "cat >form.json", "stdin": "$a.response"})
    with open_notebook(f"%%lobster --real\n{text}", BUSY.format("free-form")) as notebook:
        notebook.run_all()
        card = notebook.output(1)
        card.get_by_label("name").press_sequentially("Bob")
        card.get_by_label("amount").press_sequentially("120")
        card.get_by_label("name").clear()
        card.get_by_label("name").press_sequentially("Alice")
        for size in "SL":
            card.get_by_label("size").select_option(label=size)
        notebook.button(1, "Submit").click()
        expect(card.get_by_label("name")).to_be_disabled()
        (notebook.root / "free-form").touch()
        notebook.shows(1, "Finished")
        sent = json.loads((notebook.root / "form.json").read_text())
        assert sent == {"name": "Alice", "amount": 120, "size": "L"}


def test_a_click_while_the_kernel_is_busy_shows_that_it_waits(open_notebook):
    with open_notebook(JOB, BUSY.format("free-click")) as notebook:
        notebook.run_all()
        expect(notebook.button(1, "Approve")).to_be_enabled()
        assert "waiting for the kernel" not in notebook.output(1).inner_text()
        notebook.button(1, "Approve").click()
        notebook.shows(1, "waiting for the kernel")
        expect(notebook.button(1, "Reject")).to_be_disabled()
        (notebook.root / "free-click").touch()
        notebook.shows(1, "Finished")


def test_shift_enter_works_after_a_click(open_notebook):
    with open_notebook(JOB) as notebook:
        notebook.run_all()
        notebook.button(1, "Approve").click()
        notebook.shows(1, "Finished")
        notebook.page.keyboard.press("Shift+Enter")
        notebook.shows(1, "Waiting for approval")


def test_a_reload_before_a_save_brings_the_card_back(open_notebook):
    with open_notebook(JOB) as notebook:
        notebook.run_all()
        expect(notebook.button(1, "Approve")).to_be_enabled()
        notebook.page.on("dialog", lambda dialog: dialog.accept())
        notebook.page.reload()
        notebook.button(1, "Approve").click()
        notebook.shows(1, "Finished")
        expect(notebook.output(1).locator(".lnb-box:visible")).to_have_count(1)
        assert "Finished" in notebook.save()


def test_three_runs_of_a_file_wait_side_by_side_and_show_all_that_they_will_send(open_notebook):
    script = 'echo "$LOBSTER_ARG_TO" >sent\nseq 100 >&2; echo "Key""Error" >&2; false'
    text = steps({"approval": "Send?"}, script, args={"note": {"default": "x" * 300}, "to": {}})
    runs = [f"%lobster run three.lobster --real --arg to=team{n}@x.test" for n in range(3)]
    own = "import os\nos.environ['LOBSTER_STATE_DIR'] = os.path.abspath('three-gates')"
    with open_notebook(own, *runs, "%lobster pending") as notebook:
        (notebook.root / "three.lobster").write_text(text)
        notebook.run_all()
        expect(notebook.button(5, "Approve")).to_have_count(3)
        notebook.shows(5, '$LOBSTER_ARG_TO is "team2@x.test"')
        notebook.button(5, "Approve").first.click()
        notebook.shows(5, "KeyError")
        answered = notebook.output(5).locator(".lnb-is-error:visible")
        for part in ("gate ", "x" * 300, "team0@x.test"):
            expect(answered).to_contain_text(part)


def test_a_typo_leaves_a_real_gate_waiting(open_notebook):
    cell = "%%lobster --real\n" + steps({"approval": "Ship?"}, "touch despite-typo")
    with open_notebook(cell) as notebook:
        notebook.run_all()
        expect(notebook.button(1, "Approve")).to_be_enabled()
        notebook.edit(1, cell + "\n: [")
        notebook.run_cell(1)
        notebook.shows(1, "Nothing was run")
        notebook.button(1, "Approve").click()
        eventually((notebook.root / "despite-typo").exists)


def test_a_cell_that_was_edited_since_it_ran_is_not_exported(open_notebook):
    with open_notebook(JOB, "%lobster export job workflows/edited.lobster") as notebook:
        notebook.run_cell(0)
        notebook.run_cell(1)
        notebook.shows(1, "Waiting")
        notebook.edit(1, JOB + "\n# more")
        notebook.run_cell(2)
        notebook.shows(2, "edited after it last ran")
        assert not (notebook.root / "workflows/edited.lobster").exists()
        notebook.run_all()
        notebook.shows(2, "Exported")


def test_each_load_line_makes_a_cell(open_notebook):
    with open_notebook("\n".join(f"%lobster load load{n}.lobster" for n in range(3))) as notebook:
        for n in range(3):
            (notebook.root / f"load{n}.lobster").write_text(steps(f"echo {n}"))
        notebook.run_all()
        for n in range(3):
            cell = notebook.page.locator(".jp-Notebook .jp-CodeCell").nth(2 + n)
            expect(cell).to_contain_text(f"%%lobster load{n} ")
