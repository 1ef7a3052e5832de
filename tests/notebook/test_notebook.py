import gc
import os
import re
import sys
import tempfile
import threading

import pytest
from support import BACKUPS, PRUNE, command, mock_backups, open_widgets, steps
from support.forms import FormPage

from lobster_nb import LobsterError, Reply, mock
from lobster_nb.notebook.card.excerpts import MAX_SHOWN

TWO_GATES = steps({"approval": "One?"}, "first", {"approval": "Two?"}, "second")


def test_a_cell_pauses_and_a_click_moves_the_same_run_on(shell):
    mock_backups(mock)
    card = shell.run(f"%%lobster job --arg keepDays=5\n{PRUNE}")
    job = shell.variables["job"]
    token = job.gate.token
    for expected in (
        "删除这些备份？",
        "--older-than 5",
        "Latest output, from rank",
        "backups delete --json",
    ):
        assert expected in card.html and expected in card.text and expected in card.live_html
    assert token not in repr([each.get_state() for each in card.widgets]) + repr(card.outputs)
    card.widget("Approve").click()
    assert job.output == [{"deleted": 1}] and "Finished" in card.html and card.widgets == []


def test_a_second_click_never_reaches_the_next_gate(shell):
    mock.command("first")
    card = shell.run(f"%%lobster job\n{TWO_GATES}")
    button = card.widget("Approve")
    clicks = [threading.Thread(target=button.click) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, clicks))
    button.click()
    assert (shell.variables["job"].gate.prompt, len(shell.variables["job"].calls)) == ("Two?", 1)
    card.widget("Approve").click()
    assert "mock.command(&#34;second&#34;" in card.html and shell.variables["job"].status == "error"


def test_approving_from_python_leaves_the_saved_card_alone(shell):
    mock.command("first")
    card = shell.run(f"%%lobster job\n{TWO_GATES}")
    saved = card.html
    second = shell.run("job.approve()")
    assert card.html == saved and "Two?" in second.html
    second.widget("Reject").click()
    assert shell.variables["job"].status == "cancelled"


@pytest.mark.parametrize("options", ["job", "job --real", ""])
def test_rerunning_a_cell_cancels_its_gate(shell, options):
    first = shell.run(f"%%lobster {options}\napprove", cell_id="same")
    button = first.widget("Approve")
    shell.run(f"%%lobster {options}\nexec echo edited", cell_id="same")
    button.click()
    assert first.widgets == [] and "Finished" not in first.html
    assert command("lobster-nb", "pending").stdout == "No gates are waiting.\n"


def test_magics_called_from_python_keep_their_own_text_and_gates(shell):
    shell.run("%%lobster one\nexec echo old")
    for name in ("one", "two"):
        shell.ipython.run_cell_magic("lobster", name, f"exec echo {name} | approve")
    assert [shell.variables[name].gate.items for name in ("one", "two")] == [["one"], ["two"]]


def test_a_secret_stays_out_of_errors_and_reprs(shell, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "abc123456")
    mock.command("api")(lambda call: Reply(stderr=f"bad key {call.argv[1]}", exit_code=1))
    failed = shell.attempt("%%lobster job\napi $API_TOKEN")
    shown = (
        repr(failed.error) + str(failed.error) + failed.html + repr(shell.variables["job"].calls)
    )
    assert "bad key stand-in-for-API_TOKEN" in shown and "abc123456" not in shown


def test_a_required_approver_is_asked_for(shell):
    card = shell.run(f"%%lobster job\n{steps({'approval': {'required_approver': 'lead'}})}")
    for name, complaint in [("", "Enter the name"), ("intern", "may approve this")]:
        card.widget("Who is approving?").value = name
        card.widget("Approve").click()
        assert complaint in card.live_html
    card.widget("Who is approving?").value = "lead"
    card.widget("Approve").click()
    assert "approved by lead" in card.html


@pytest.mark.parametrize(
    ("schema", "label", "wrong", "right", "response"),
    [
        (
            {"properties": {"n": {"type": "integer"}, "s": {"type": "string"}}},
            "n",
            "many",
            "3",
            {"n": 3},
        ),
        ({"type": "number", "minimum": 1}, "Answer", "0", "1.5", 1.5),
        (
            {"properties": {"do": {"enum": [1, "b"], "type": "string"}}, "required": ["do"]},
            "do",
            "1",
            "b",
            {"do": "b"},
        ),
        ({"type": "array"}, "Answer, as JSON", "[1", "[[1]]", [[1]]),
    ],
)
def test_a_form_refuses_a_wrong_answer_and_takes_a_right_one(
    shell, schema, label, wrong, right, response
):
    card = shell.run(
        f"%%lobster job\n{steps({'input': {'prompt': '?', 'responseSchema': schema}})}"
    )
    form = FormPage(card)
    form[label] = wrong
    form.submit()
    assert list(form.problems) == [label]
    form[label] = right
    form.submit()
    assert shell.variables["job"].steps["a"].json == response


def test_options_are_not_expanded_by_ipython(shell):
    shell.run("x = 'leak'; more = {'k': [1], 'a': 0}; other = Mocks(); other.command('t', json=7)")
    line = """--args more --arg a={x} --arg b=$x --arg 'c=d e' --arg j={"n": "it's"} --mocks other  # note"""
    shell.run(f"%%lobster job {line}\n" + steps('printf %s "$LOBSTER_ARGS_JSON"', "t"))
    job = shell.variables["job"]
    assert job.steps["a"].json == {"k": [1], "a": "{x}", "b": "$x", "c": "d e", "j": {"n": "it's"}}
    assert job.output == [7]


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (
            "%%lobster --rael\nexec true",
            "cell, line 1: %%lobster does not take `--rael`. Did you mean `--real`?",
        ),
        ("%%lobster --arg x\nexec true", "cell, line 1: `--arg` takes"),
        ("%%lobster a-b\nexec true", "cell, line 1: `a-b` cannot be"),
        ("%%lobster --timeout-ms 0\nexec true", "cell, line 1: The time limit"),
        ("%%lobster\n\n\nsteps:\n  - id: a\n   run: x", "cell, line 6: This is not valid YAML"),
        (
            "%%lobster\nsteps:\n- id: a\n  run: echo no >&2; exit 2",
            "cell, line 4, step `a`: Exit code 2.\nno",
        ),
        ("%%lobster\nexec true\n| where", "cell, line 3, step `stage2`"),
        ("%lobster exprot x", "There is no verb `exprot`. Did you mean `export`?"),
        ("%lobster test nothing", "There is no run named `nothing`"),
    ],
)
def test_errors_are_short_and_name_their_place(shell, cell, message):
    error = shell.attempt(cell).error
    assert isinstance(error, LobsterError) and str(error).startswith(message)
    assert len(error._render_traceback_()) <= 2


def test_findings_show_above_a_run_that_still_behaves_as_lobster(shell):
    card = shell.run(
        "%%lobster job\nargs: {x: {default: 1}}\nsteps: [{id: a, run: echo $x, if: false}]"
    )
    assert (
        card.html.index("unknown-key") < card.html.index("Finished") and "bare-arg" not in card.html
    )
    assert shell.variables["job"].output == [1]


def test_rows_tell_what_happened(shell):
    mock.command("flaky")(lambda call: Reply(exit_code=2 - call.attempt))
    loop = {"for_each": "$a.json", "steps": [{"id": "s", "run": "echo"}]}
    fields = [
        "echo [1,2]",
        loop,
        {"run": "flaky", "retry": {"max": 3}},
        {"run": "x", "when": "$a.json.0 > 5"},
    ]
    text = shell.run(f"%%lobster\n{steps(*fields)}").text
    for expected in (
        "2 of 2 done",
        "[mocked; attempt 2 of 3]",
        "$a.json.0 > 5, and $a.json.0 is 1",
    ):
        assert expected in text


def test_output_is_escaped_and_cut(shell):
    mock.command("big", json=[{"<b>": "<script>" * 50, "n": n} for n in range(100_000)])
    card = shell.run(
        "%%lobster --max-stdout-bytes 99000000\nbig --json | pick '<b>,n' | approve --prompt '<img>'"
    )
    assert "100,000 items" in card.html and len(card.html + card.text) < 4 * MAX_SHOWN
    assert not any(tag in card.html + card.live_html for tag in ("<script", "<img"))


def test_every_magic_is_mocked_unless_told(shell, project):
    project.program("backups", BACKUPS)
    project.write("workflows/p.lobster", PRUNE)
    request = '{"action": "run", "pipeline": "workflows/p.lobster", "argsJson": {"keepDays": 2}}'
    for cell in ("%lobster run workflows/p.lobster", f"%%lobster\n{request}"):
        assert "is not mocked" in str(shell.attempt(cell).error)
    assert project.take_log() == []
    card = shell.run(f"%%lobster job --real\n{request}")
    assert "REAL TOOLS" in card.html and "lint --fix" in card.text
    answer = (
        f'{{"action": "resume", "token": "{shell.variables["job"].gate.token}", "approve": true}}'
    )
    for cell in ("%lobster resume job --approve yes", f"%%lobster\n{answer}"):
        assert "Add `--real`" in str(shell.attempt(cell).error)
    shell.run(f"%%lobster --real\n{answer}")
    assert len(project.take_log()) == 3


def test_from_reuses_earlier_results(shell, project):
    mock.command("fetch", json=[{"n": 1}])
    mock.command("mid", json=2)
    head = ["fetch", {"approval": True}, "mid"]
    shell.attempt(f"%%lobster job --answer b=approve\n{steps(*head, 'typo')}")
    shell.attempt("%%lobster job --from d\nsteps: [")
    card = shell.run(f"%%lobster job --from d\n{steps(*head, 'echo $a.json.0.n$c.json')}")
    job = shell.variables["job"]
    assert (job.output, job.calls, card.text.count("[reused")) == ([12], [], 3)
    for options, fields, cause in [
        ("", ["fetch --new", *head[1:]], "step `a` changed"),
        ("--real", head, "is mocked"),
    ]:
        assert cause in str(
            shell.attempt(f"%%lobster job --from d {options}\n{steps(*fields, 'true')}").error
        )


def test_from_never_reuses_a_real_approval(shell, project):
    head = ["echo a >>log", {"approval": True}, "echo c >>log"]
    shell.run(f"%%lobster job --real\n{steps(*head, 'true')}").widget("Approve").click()
    card = shell.run(f"%%lobster job --real --from d\n{steps(*head, 'echo d >>log')}")
    assert (project.root / "log").read_text() == "a\nc\n"
    card.widget("Approve").click()
    assert (project.root / "log").read_text() == "a\nc\nd\n"


def test_a_step_that_ran_an_allowed_program_is_marked(shell):
    mock.command("tool")
    mock.allow("uname")
    card = shell.run(f"%%lobster\n{steps('uname', 'uname | tool', 'tool')}")
    assert re.findall(r"\[\w.*\]", card.text) == ["[sandbox]", "[sandbox; 1 call]", "[mocked]"]


def test_pending_has_working_buttons_for_another_processes_gate(shell, project):
    command(
        "lobster-nb",
        "run",
        project.write("w.lobster", steps("echo 1", {"approval": "Go?"}, "echo 2", name="nightly")),
    )
    card = shell.run("%lobster pending")
    assert "nightly" in card.html and "ago" in card.html
    card.widget("Approve").click()
    assert "Finished" in card.html


def test_the_graph_shows_states_and_keeps_text_as_text(shell):
    shell.run(
        "%%lobster job\n"
        + steps(
            {"id": "end", "run": 'echo "<b>%%{init}"'}, {"approval": True, "stdin": "$end.stdout"}
        )
    )
    diagram = shell.run("%lobster graph job").of_type("text/vnd.mermaid")
    assert ":::ok" in diagram and ":::waiting" in diagram and '-. "stdin" .->' in diagram
    assert "<b>" not in diagram and "%%" not in diagram


def test_mocks_of_a_run_and_a_file_go_in_a_new_cell(shell, project):
    project.write("sum.lobster", "steps: [{id: a, run: ledger sum}]")
    shell.ipython.run_cell("%%lobster flow\nsteps: [{id: a, run: unknown list}]")  # it fails
    shell.run("%lobster mocks flow sum.lobster")
    assert 'mock.command("unknown list", ' in shell.ipython.rl_next_input
    assert 'mock.command("ledger sum", ' in shell.ipython.rl_next_input


def test_load_turns_a_file_into_a_cell(shell, project):
    project.write("workflows/my-flow.lobster", "\ufeff" + PRUNE.replace("\n", "\r\n"))
    shell.run("%lobster load workflows/my-flow.lobster")
    line, body = shell.ipython.rl_next_input.split("\n", 1)
    assert line.startswith("%%lobster my_flow --file workflows/my-flow.lobster --checksum ")
    assert body == PRUNE.strip()


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("    time", "timeout_ms:"),
        ("    retry:\n      back", "backoff:"),
        ("    on_error: sk", "skip_rest"),
        ("    pipeline: exec x | gro", "groupBy"),
        ("    pipeline: sort --d", "--desc"),
        ("    run: echo ${kee", "keepDays"),
        ("    stdin: $sc", "scan"),
        ("    stdin: $scan.js", "scan.json"),
        ("    when: $rank.json.0.r", "rank.json.0.rank"),
    ],
)
def test_completion(shell, typed, offered):
    from IPython.core.completer import provisionalcompleter

    mock_backups(mock)
    shell.run(f"%%lobster job\n{PRUNE}")
    cell = f"%%lobster job\n{PRUNE}  - id: new\n{typed}"
    with provisionalcompleter():
        [completion] = shell.ipython.Completer.completions(cell, len(cell))
    assert completion.text == offered and offered.startswith(cell[completion.start :])


def test_the_help_is_a_reference(shell):
    from lobster_nb.commands.cell_options import cell_parser

    text = shell.ipython.object_inspect("%%lobster")["docstring"]
    assert all(flag in text for flag in cell_parser().flags) and "mock.llm" in text


def test_terminal_ipython_gets_plain_text(project):
    cells = "%load_ext lobster_nb\nget_ipython().run_cell_magic('lobster', 'job', 'exec seq 2 | approve')\njob.approve()\n"
    done = command(
        sys.executable, "-m", "IPython", "--simple-prompt", "--no-banner", stdin=None, input=cells
    )
    assert "Answer with job.approve()" in done.stdout and "job (mocked): finished" in done.stdout
    assert "<div" not in done.stdout and "widget" not in done.stdout


def test_many_cell_runs_leave_nothing_behind(shell, project, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(project.home))
    mock.command("tool")(lambda call: [1])

    def held_after(runs):
        for _ in range(runs):
            shell.run(f"%%lobster job\n{steps('tool | cat', {'approval': True})}", cell_id="paused")
            shell.run("%%lobster\ntool", cell_id="finished")
        gc.collect()
        return (
            threading.active_count(),
            len(os.listdir("/dev/fd")),
            len(open_widgets()),
            os.listdir(project.home),
        )

    assert held_after(2) == held_after(10)
