from lobster_nb import explore, mock, run

FALLBACK = """\
steps:
  - {id: scan, run: scan, on_error: continue}
  - {id: always, approval: Go on?}
  - {id: fallback, approval: Use old data?, when: $scan.error == true}
"""


def test_after_a_failure_only_a_new_gate_is_declined(project):
    mock.command("scan", json=[1])
    names = {path.name for path in explore(run(FALLBACK)).paths}
    assert names == {
        "approve always",
        "reject always",
        "scan fails, approve always, approve fallback",
        "scan fails, approve always, reject fallback",
    }
