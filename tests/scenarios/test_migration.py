"""Each stored version passes as it is, and an update moves it to today's with nothing lost."""

import re
import shutil
from pathlib import Path

import pytest
import yaml
from support import REPOSITORY
from support.in_process import cli

from lobster_nb.scenarios.format import VERSION

FORMATS = REPOSITORY / "tests/data/formats"
SAMPLES = [FORMATS / "export-v1", *sorted(FORMATS.glob("scenarios-v*"))]
OLDER = [each for each in SAMPLES if each.name != f"scenarios-v{VERSION}"]
by_name = {"ids": lambda sample: sample.name}


def passes(*words):
    done = cli("test", "workflows", *words)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def stored():
    return {path: path.read_text() for path in sorted(Path("workflows").glob("*.yaml"))}


def test_there_is_a_sample_of_each_version():
    files = FORMATS.glob("*/*.scenarios.yaml")
    versions = {yaml.safe_load(path.read_text())["version"] for path in files}
    assert versions == set(range(1, VERSION + 1)) and list(FORMATS.glob("*/*.snapshot.yaml"))


@pytest.mark.parametrize("sample", SAMPLES, **by_name)
def test_a_sample_passes_as_it_is(either_level, sample):
    shutil.copytree(sample, "workflows", dirs_exist_ok=True)
    before = stored()
    assert re.search(r"\b[1-9]\d* passed, 0 failed", passes()) and stored() == before


@pytest.mark.parametrize("sample", OLDER, **by_name)
def test_an_update_keeps_each_case_comment_and_edited_scenario(confined, sample):
    shutil.copytree(sample, "workflows", dirs_exist_ok=True)
    for path, text in stored().items():
        if "generated:" not in text:  # all of it is a person's, so there is nothing to move
            path.unlink()
            path.with_suffix("").with_suffix(".lobster").unlink()
            continue
        head, _, listed = text.partition("\nscenarios:\n")
        *others, last = re.split(r"(?m)^(?=  - name: )", listed)
        edited = re.sub(r"- name: .*", "- name: my own", last, count=1)
        path.write_text(f"{head}\nscenarios:\n  # Why it matters.\n{''.join(others)}{edited}")
    before = {path: yaml.safe_load(text)["scenarios"] for path, text in stored().items()}

    passes("--update")

    after = stored()
    for path, scenarios in before.items():
        file = yaml.safe_load(after[path])
        assert file["version"] == VERSION and "# Why it matters." in after[path]
        assert "generated:" not in after[path]
        assert [each["name"] for each in file["scenarios"] if each["name"] == "my own"] == [
            "my own"
        ]
        cases = {each.get("case") or each.get("uses") or "default" for each in scenarios}
        assert {each["name"] for each in file["cases"]} == cases
        checks = [check for each in scenarios for check in each["expect"].get("checks", [])]
        assert all(check["run"] in after[path] for check in checks)
    assert "passed, 0 failed" in passes()
    passes("--update")
    assert stored() == after
