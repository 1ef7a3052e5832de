"""`doctor --format json` says what the text says."""

import json

from support import cli


def test_the_json_has_the_same_checks_and_exit_code(project):
    path = project.write("a.lobster", "steps:\n  - {id: a, run: no-such-program-here}\n")
    text = cli("doctor", "--workflow", path)
    done = cli("doctor", "--workflow", path, "--format", "json")
    report = json.loads(done.stdout)
    lines = [f"{check['result']:8} {check['text']}\n" for check in report["checks"]]
    assert "".join(lines) == text.stdout and "no-such-program-here" in text.stdout
    assert (report["ok"], done.returncode, text.returncode) == (False, 1, 1)
