"""`--from`, `--pin` and `--replay` notice the same changes."""

import pytest
from support import steps

from lobster_nb import mock

FILES = {
    "job.sh": ". ./lib.sh; echo job",
    "lib.sh": "true",
    "plain": "echo plain",
    "my job.sh": "echo spaced",
    "sub/inner.sh": "echo inner",
    "pkg/main.py": "from pkg import helper",
    "pkg/helper.py": "print(1)",
    "child.lobster": steps({"id": "inner", "run": "sh job.sh"}),
}


@pytest.fixture(autouse=True)
def scripts(project):
    for name, text in FILES.items():
        project.write(name, text)


def noticed(shell, before, after, *, edit=lambda: None, flags=""):
    """Which ways of reusing step `a` find it out of date."""
    shell.run(f"%%lobster job --real --record calls.yaml --arg x=1\n{steps(before, 'true')}")
    edit()
    rest = f"{flags or '--arg x=1'}\n{steps(after, 'true')}"
    found = []
    for way in ("--pin job", "--pin calls.yaml"):
        if "changed since the real run" in str(
            shell.attempt(f"%%lobster other {way} {rest}").error
        ):
            found.append(way)
    replay = shell.attempt(f"%%lobster other --replay calls.yaml {rest}")
    if "Since the recording was made" in replay.text:
        found.append("--replay")
    if "changed since the last" in str(
        shell.attempt(f"%%lobster job --real --from b {rest}").error
    ):
        found.append("--from")
    return found


EVERY_WAY = ["--pin job", "--pin calls.yaml", "--replay", "--from"]


@pytest.mark.parametrize(
    ("step", "edited"),
    [
        ("sh job.sh", "job.sh"),
        ("sh job.sh", "lib.sh"),
        ("sh -e plain", "plain"),
        ("sh 'my job.sh'", "my job.sh"),
        ("cd sub && sh inner.sh", "sub/inner.sh"),
        ({"run": "sh inner.sh", "cwd": "sub"}, "sub/inner.sh"),
        ({"run": 'sh "$DIR/inner.sh"', "env": {"DIR": "sub"}}, "sub/inner.sh"),
        ("python3 -B -m pkg.main", "pkg/helper.py"),
        ({"pipeline": "exec sh job.sh"}, "job.sh"),
        ({"parallel": {"branches": [{"id": "one", "run": "sh job.sh"}]}}, "job.sh"),
        ({"workflow": "child.lobster"}, "lib.sh"),
    ],
)
def test_an_edited_script(shell, project, step, edited):
    assert noticed(shell, step, step, edit=lambda: project.write(edited, "# new")) == EVERY_WAY


def test_an_arg_that_a_script_may_read(shell):
    assert noticed(shell, "sh job.sh", "sh job.sh", flags="--arg x=2") == EVERY_WAY


@pytest.mark.parametrize("change", [{"cwd": "sub"}, {"env": {"NEW": "x"}}])
def test_other_surroundings(shell, change):
    assert noticed(shell, "uname", {"run": "uname", **change}) == EVERY_WAY


def test_an_inherited_variable(shell, monkeypatch):
    step = 'uname; echo "$REGION"'
    assert noticed(shell, step, step, edit=lambda: monkeypatch.setenv("REGION", "eu")) == EVERY_WAY


def test_data_and_other_scripts_may_change(shell, project):
    step = "sh job.sh >> sub/log"
    assert noticed(shell, step, step, edit=lambda: project.write("plain", "# new")) == []


@pytest.mark.parametrize(
    "change",
    [
        lambda: mock.command("fetch", stdout="new"),
        lambda: mock.command("fetch all", stdout="new"),
        lambda: mock.step("b", stdout="new"),
    ],
)
def test_from_is_refused_once_a_mock_has_changed(shell, change):
    body = steps("fetch all", "echo 1", "send")
    mock.command("fetch", stdout="old")
    mock.command("send")
    shell.run(f"%%lobster job\n{body}")
    mock.command("fetch", stdout="old")
    mock.command("send", stdout="later")
    assert "[reused]" in shell.run(f"%%lobster job --from c\n{body}").text
    change()
    assert "the mock of" in str(shell.attempt(f"%%lobster job --from c\n{body}").error)


@pytest.mark.parametrize(("script", "ways"), [("true", []), ("echo $LOBSTER_ARG_NEW", EVERY_WAY)])
def test_a_new_arg_counts_only_if_the_script_names_it(shell, project, script, ways):
    project.write("lib.sh", script)
    assert noticed(shell, "sh job.sh", "sh job.sh", flags="--arg x=1 --arg new=2") == ways
