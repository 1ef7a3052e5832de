import pytest
from support import steps

from lobster_nb import LobsterError, mock, run


def step(script, **more):
    return run(steps({"run": script, **more}))


def refusal(script, **more):
    with pytest.raises(LobsterError) as caught:
        step(script, **more)
    return str(caught.value)


def test_a_computed_target_is_judged_by_its_value(project):
    script = 'echo a >"${LOG:-/dev/null}"; fd=1; echo b >&$fd'
    assert step(script).steps["a"].stdout == "b\n"
    assert "would write a real file" in refusal(script, env={"LOG": "my log"})
    assert not (project.root / "my log").exists()
    mock.allow(">")
    step(script, env={"LOG": "my log"})
    assert (project.root / "my log").read_text() == "a\n"


@pytest.mark.parametrize("allowed", ["notes show", "my tools/notes", "'my tools/notes' show"])
def test_allow_takes_a_prefix_or_a_path_with_a_space(project, allowed):
    project.program("my tools/notes", 'echo "$@"')
    mock.allow(allowed)
    assert step("'./my tools/notes' show 7").steps["a"].stdout == "show 7\n"


def test_an_allowed_prefix_is_matched_word_by_word(project):
    project.program("notes", 'echo "$@" >>"$HOME/calls.log"')
    mock.allow("notes show")
    for script in ("notes", "notes showall", "notes show 7 && notes drop"):
        assert "is not mocked" in refusal(script)
    assert project.take_log() == ["show 7"]
