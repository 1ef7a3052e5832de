"""What `doctor` says of the sandbox."""

from support import command


def test_doctor_names_the_confined_level(confined):
    done = command("lobster-nb", "doctor")
    assert "Sandbox level: confined." in done.stdout and "conda-forge" not in done.stdout


def test_the_copied_level_is_explained_and_is_no_failure(copied):
    done = command("lobster-nb", "doctor")
    assert done.returncode == 0
    for expected in ("Sandbox level: copied.", "Steps run in a copy, because", "conda-forge"):
        assert expected in done.stdout
