"""Scenarios for several sets of data, and for a file that has no cell."""

from pathlib import Path

import pytest
from support import cli, steps

from lobster_nb import LobsterError, export, mock, run
from lobster_nb.exporter.export import write_export
from lobster_nb.testing.folders import check_files
from lobster_nb.testing.options import CheckOptions

pytestmark = pytest.mark.usefixtures("project")
FILE = Path("workflows/w.scenarios.yaml")


def outcomes():
    (result,) = check_files([FILE], CheckOptions())
    assert not result.problems
    return {each.name: each.verdict for each in result.outcomes}


def results():
    return {name: verdict.result for name, verdict in outcomes().items()}


def test_a_file_gets_scenarios_and_stays_as_it_was(project):
    text = "steps:\r\n  - {id: a, command: list}\r\n\r\n"
    project.write("workflows/w.lobster", "").write_bytes(text.encode())
    mock.command("list", json=[])
    done = cli("test", "workflows/w.lobster", "--update")
    assert done.stdout.startswith("updated workflows/w.snapshot.yaml: 2 scenarios\n")
    assert Path("workflows/w.lobster").read_bytes() == text.encode()
    assert results() == {"straight through": "passed", "a fails": "passed"}


def test_an_export_replaces_only_its_own_case():
    for case, reply in [(None, 1), ("big", 2), (None, 3)]:
        mock.command("list", json=[reply])
        export(run(steps("list", name="w")), case=case)
    outputs = {
        name: verdict.execution.output
        for name, verdict in outcomes().items()
        if verdict.execution.status == "ok"
    }
    assert list(outputs.items()) == [("straight through", [3]), ("straight through [big]", [2])]
    assert set(results().values()) == {"passed"}


def test_a_case_needs_a_plain_name():
    with pytest.raises(LobsterError, match="cannot name a case"):
        export(run(steps("echo", name="w")), case="a\nb")


def export_case(case, reply, first="list"):
    mock.command("list", stdout=reply)
    mock.command("pay", guarded=True)
    pay = {"run": "pay", "when": '$b.approved && $c.stdout == "YES"'}
    shout = {"run": "tr a-z A-Z", "stdin": "$a.stdout"}
    text = steps(first, {"approval": "Go?"}, shout, pay, name="w")
    return write_export(
        run(text),
        None,
        CheckOptions(updates=True, case=case or ""),
        overwrite=False,
        untested=False,
    )


def test_coverage_adds_up_over_cases():
    alone = export_case(None, "no").report
    assert alone.unreached == ["d"] and alone.guarded_calls == (0, 1)
    export_case("due", "yes")
    both = export_case(None, "no").report
    assert (both.unreached, both.guarded_calls) == ([], (1, 1))
    export_case(None, "no", "list --all")  # this refreshes the other case too
    assert "approve b [due]" in results()
    assert set(results().values()) == {"passed"}
