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


def test_a_graph_with_groups(open_notebook):
    unbroken = "$a.response.a_long_name_that_has_no_blank_to_break_at"
    branches = [{"id": "big", "run": "echo 1"}, {"id": "small", "run": "echo '<i>*2*</i>'"}]
    text = steps(
        {"input": {"prompt": "Who is coming?", "responseSchema": {"type": "object"}}},
        {"for_each": "$a.response.guests", "steps": [{"id": "greet", "run": "echo hello"}]},
        {"parallel": {"branches": branches}, "when": f"{unbroken} || $a.response.budget <= 10"},
    )
    with open_notebook(f"%%lobster job\n{text}", "%lobster graph job") as notebook:
        notebook.run_all()
        picture = notebook.output(2).locator("figure img")
        expect(picture).to_be_visible()
        assert "budget &lt;= 10" in unquote(picture.get_attribute("src"))


BUSY = "import os, time\nwhile not os.path.exists({0!r}): time.sleep(0.05)"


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
