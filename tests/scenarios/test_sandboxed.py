"""Scenarios that rerun the user's own scripts, here and on real Lobster."""

import shutil

import pytest
from support import REPOSITORY, cli, steps

from lobster_nb import export, mock, run
from lobster_nb.exporter.export import write_export
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.stored import read_tests

REPORT = steps(
    "./report.sh",
    {"approval": "Send?"},
    {"run": "mailer send <out/report.txt && rm in/orders.csv", "when": "$b.approved"},
    name="w",
)


def stored(project):
    return read_tests(project.root / "workflows/w.scenarios.yaml")


def events_of(project, name):
    (path,) = (each for each in stored(project).snapshot["default"] if each.name == name)
    return path.events


def files_in(events):
    return {each["file"]: (each["change"], each.get("text")) for each in events if "file" in each}


def export_report(project):
    project.program("./report.sh", "mkdir -p out; shop total | cat - in/orders.csv >out/report.txt")
    mock.sandbox(files={"in/orders.csv": "7,40\n"}, setup="echo 8,2 >>in/orders.csv")
    mock.command("shop total", stdout="42\n")
    mock.command("mailer send", guarded=True)
    return export(run(REPORT))


def test_a_case_keeps_the_sandbox_and_the_snapshot_what_each_path_changed(either_level):
    export_report(either_level)
    case = stored(either_level).entries["default"]
    assert case["sandbox"] == {
        "files": {"in/orders.csv": "7,40\n"},
        "setup": "echo 8,2 >>in/orders.csv",
    }
    assert [each["command"] for each in case["replies"]] == ["shop total", "mailer send"]
    report = {"out/report.txt": ("added", "42\n7,40\n8,2\n")}
    approved = events_of(either_level, "approve b")
    assert files_in(approved) == {**report, "in/orders.csv": ("deleted", None)}
    failing = events_of(either_level, "approve b, c fails at mailer send")
    assert failing[-1]["status"] == "error"
    assert files_in(failing) == report
    assert cli("test", "workflows").returncode == 0


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ("cat -", "cat - in/orders.csv", "The file out/report.txt differs"),
        ("mkdir -p out", "mkdir -p out; touch stray", "+file: stray"),
        ("shop total", "shop total --all", "+command: shop total --all"),
    ],
)
def test_breaking_a_script_fails_the_test(either_level, before, after, said):
    export_report(either_level)
    script = either_level.root / "report.sh"
    script.write_text(script.read_text().replace(before, after))
    done = cli("test", "workflows")
    assert done.returncode == 1
    assert said in done.stdout


def test_a_file_that_a_real_run_has_made_since_is_added_all_the_same(either_level):
    export_report(either_level)
    made = either_level.write("out/report.txt", "42\n7,40\n8,2\n")
    assert cli("test", "workflows").returncode == 0
    assert made.exists()
    script = either_level.root / "report.sh"
    script.write_text(script.read_text().replace(">out/report.txt", ">/dev/null"))
    assert "-file: out/report.txt" in cli("test", "workflows").stdout


def test_a_scenario_adds_a_file_that_is_there_and_removes_no_real_one(either_level):
    real = [either_level.write(name, "real") for name in ("f", "../outside", "../linked/g")]
    (either_level.root / "link").symlink_to(real[2].parent)
    either_level.write("workflows/w.lobster", steps("echo x >>f"))
    either_level.write(
        "workflows/w.scenarios.yaml",
        """
        version: 4
        workflow: w.lobster
        scenarios:
          - {name: one, sandbox: {}, expect: {status: ok, files: {f: added}, contents: {f: "x\\n"}}}
          - {name: two, sandbox: {}, expect: {status: ok, files: {../outside: added, link/g: added}}}
        """,
    )
    said = cli("test", "workflows").stdout
    assert "w.lobster: two" in said and "1 passed, 1 failed" in said
    assert [each.read_text() for each in real] == ["real"] * 3


def test_a_mocked_program_never_runs_on_a_path_that_did_not_call_it(either_level):
    either_level.program("mailer", "echo really >sent")
    path = export_report(either_level)
    path.write_text(path.read_text().replace("./report.sh", "mailer send now"))
    said = cli("test", "workflows").stdout
    assert "0 passed" in said
    assert "mailer send now" in said and "file: sent" not in said
    assert not (either_level.root / "sent").exists()


def test_a_step_mocked_whole_never_runs_after_its_text_changed(either_level):
    mock.sandbox()
    mock.step("a", stdout="done")
    path = export(run(steps("echo one >f; echo done", name="w")))
    path.write_text(path.read_text().replace("one >f", "two >f"))
    said = cli("test", "workflows").stdout
    assert said.count("+shell: echo two >f; echo done") == 1 and "1 more path" in said
    assert cli("test", "workflows", "--update").returncode == 0
    assert not files_in(events_of(either_level, "straight through"))


def test_only_what_will_last_is_expected_of_files(either_level):
    either_level.write(
        "job.py",
        """
        import datetime, os, pathlib, uuid
        today = datetime.date.today()
        texts = {"random": uuid.uuid4().hex, "dated": today, "placed": os.getcwd(), "plain": "好"}
        texts |= {f"log-{today}.txt": "", f"run-{uuid.uuid4().hex}.txt": "", "~/note": "x"}
        for name, text in texts.items():
            pathlib.Path(name).expanduser().write_text(str(text))
        """,
    )
    mock.sandbox()
    export(run(steps("python3 job.py", name="w")))
    today = stored(either_level).cases[0].clock[:10]
    texts = {"random": "__ANY__", "dated": today, "placed": "__FOLDER__", "plain": "好"}
    texts |= {f"log-{today}.txt": "", "run-__ANY__.txt": "", "~/note": "x"}
    expected = {name: ("added", text) for name, text in texts.items()}
    assert files_in(events_of(either_level, "straight through")) == expected
    assert cli("test", "workflows").returncode == 0


def test_a_secret_stays_out_of_the_files_that_a_scenario_keeps(either_level, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cr3t-value")
    mock.sandbox(files={"key": "s3cr3t-value"})
    export(run(steps('cat key >copy; echo "$SHOP_TOKEN" >own', name="w")))
    tests = stored(either_level)
    assert "s3cr3t" not in tests.saved + tests.saved_snapshot
    assert cli("test", "workflows").returncode == 0


def test_an_export_is_verified_on_lobster_before_it_is_written(either_level, lobster):
    either_level.program("./note.sh", "shop total >>notes; cat notes")
    mock.sandbox(files={"notes": "0\n"})
    mock.command("shop total", stdout="42\n")
    mock.tool("message", json={"sent": True})
    pipeline = "state.get k | openclaw.invoke --tool message --action send"
    text = steps("./note.sh", {"approval": "Send?"}, {"pipeline": pipeline}, name="w")
    done = write_export(
        run(text), None, CheckOptions(updates=True), overwrite=False, untested=False
    )
    assert done.verification.startswith(f"{done.scenario_count - 1} scenarios verified on Lobster")
    assert "A second run that starts from files" in done.verification
    assert not (either_level.root / "notes").exists()


def verification_of(*fields):
    done = write_export(
        run(steps(*fields, name="w")),
        None,
        CheckOptions(updates=True),
        overwrite=False,
        untested=False,
    )
    return done.verification


def test_masks_serve_lobster_by_path_with_input_and_through_the_gateway(confined, lobster):
    mock.sandbox()
    mock.command("bin/fetch", json=[1])
    mock.command("sort", stdout="mocked")
    mock.tool("message", json={})
    said = verification_of(
        {"pipeline": "exec --json bin/fetch"},
        {"run": "/usr/bin/sort -r", "stdin": "$a.json", "env": {"MODE": "dry"}},
        "date +%F >day; openclaw.invoke --tool message --action send",
    )
    assert said.startswith("4 scenarios verified")


def test_on_lobster_too_a_mock_leaves_the_steps_input_for_the_next_program(confined, lobster):
    mock.sandbox()
    mock.command("notify")
    said = verification_of("echo one", {"run": "notify; cat", "stdin": "$a.stdout"})
    assert "2 scenarios verified on Lobster" in said


@pytest.mark.parametrize(
    ("scenario", "said"),
    [
        ("clock: noon, expect: {status: ok}", "`clock` should be a moment"),
        ("sandbox: {}, expect: {status: ok, files: {a: made}}", "added"),
        ('mocked: ["a \'b"], expect: {status: ok}', "never closed"),
        ('mocked: [""], expect: {status: ok}', "start with a program"),
    ],
)
def test_a_mistake_in_a_scenario_is_named_with_its_line(project, scenario, said):
    text = f"version: 2\nworkflow: w.lobster\nscenarios:\n  - {{name: one, {scenario}}}\n"
    done = cli("test", project.write("workflows/w.scenarios.yaml", text))
    assert done.returncode == 1
    assert "line 4" in done.stdout
    assert said in done.stdout


def test_requests_and_the_gateway_are_both_served_on_lobster(confined, lobster):
    mock.sandbox()
    mock.http("GET https://api.shop.test/orders", json=[7])
    mock.tool("message", json={})
    said = verification_of(
        "curl -fsS https://api.shop.test/orders -o orders.json",
        {"pipeline": "openclaw.invoke --tool message --action send"},
    )
    assert said.startswith("4 scenarios verified")


def test_the_sample_of_version_2_replays(either_level):
    shutil.copytree(REPOSITORY / "tests/data/formats/scenarios-v2", "workflows", dirs_exist_ok=True)
    assert cli("test", "workflows").stdout == "5 passed, 0 failed\n"
