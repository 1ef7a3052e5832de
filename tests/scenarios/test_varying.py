"""Exports of workflows whose values differ from run to run."""

import re
import uuid

import pytest
from support import cli, steps

from lobster_nb import LobsterError, export, mock, run
from lobster_nb.exporter.export import write_export
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.stored import read_tests


def exported(text):
    done = write_export(
        run(text), None, CheckOptions(updates=True), overwrite=False, untested=False
    )
    snapshot = read_tests(done.path.with_suffix(".scenarios.yaml")).snapshot
    return done, snapshot["default"][0].events


def calls_in(events):
    return [each for each in events if "command" in each]


def test_a_temporary_name_is_a_wildcard_and_a_changed_flag_still_fails(project, lobster):
    mock.command("upload")(lambda call: call.argv[2])
    done, first = exported(steps('upload --keep "$(mktemp -u)" job-$$ /tmp/lock', name="w"))
    assert first[0]["command"] == "upload --keep __TMPDIR__/tmp.__ANY__ job-__ANY__ /tmp/lock"
    note = "`__ANY__` stands for values that differ from run to run, in: step `a`."
    assert done.notes == [note]
    assert done.verification.startswith("2 scenarios verified")
    assert cli("test", "workflows").returncode == 0
    done.path.write_text(done.path.read_text().replace("--keep", "--drop"))
    assert "0 passed" in cli("test", "workflows").stdout


def test_a_scripts_values_are_wildcards_wherever_they_go(either_level, lobster):
    either_level.write(
        "job.py",
        """
        import datetime, json, os, random, time, uuid
        now = datetime.datetime.now().isoformat(timespec="seconds")
        print(json.dumps([{"id": str(uuid.uuid4()), "n": random.random(), "at": now,
                           "epoch": int(time.time()), "in": os.getcwd() + "/x", "total": 7}]))
        """,
    )
    mock.sandbox()
    mock.allow("python3")
    mock.command("send")
    gate = {"approval": "Send?", "stdin": "$a.json"}
    send = {"run": "send", "stdin": "$a.stdout", "env": {"ID": "$a.json.0.id"}}
    done, first = exported(
        steps("python3 job.py", gate, send, {"run": "cat", "stdin": "$a.stdout"}, name="w")
    )
    shown, call, ending = first
    (item,) = shown["items"]
    assert ending["output"] == [item]
    # A moment keeps its day, which is the case's own.
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT__ANY__", item.pop("at"))
    assert re.fullmatch(r"\d{4,6}__ANY__", item.pop("epoch"))
    assert item == {"id": "__ANY__", "n": "__ANY__", "in": "__FOLDER__/x", "total": 7}
    assert call["env"] == {"ID": "__ANY__"}
    assert "scenarios verified" in done.verification


@pytest.mark.parametrize(
    "other", ["send new $$; send new $$", "true", "send old $$", "send new $$ x"]
)
def test_a_wildcard_lets_no_other_calls_pass(project, other):
    mock.command("send")
    done, first = exported(steps("send new $$", name="w"))
    assert first[0]["command"] == "send new __ANY__"
    done.path.write_text(steps(other, name="w"))
    said = cli("test", "workflows")
    assert said.returncode == 1 and "The calls differ at step `a`" in said.stdout


def test_a_steady_difference_gets_no_wildcard_from_an_update(project):
    mock.command("pay")
    done, _ = exported(steps("pay 10 $$", name="w"))
    done.path.write_text(steps("pay 99 $$", name="w"))
    assert cli("test", "workflows", "--update").returncode == 0
    assert "pay 99 __ANY__" in done.path.with_suffix(".snapshot.yaml").read_text()


def test_a_path_that_does_not_go_the_same_way_twice_is_refused(project):
    mock.command("send")
    with pytest.raises(LobsterError, match="does not go the same way twice"):
        export(run(steps("send --$(mktemp -u XXXXXXXXXXXX | tr A-Z0-9 a-za-j)", name="w")))
    assert not list(project.root.glob("workflows/*"))


def test_calls_whose_order_varies_are_concurrent(project):
    mock.command("send")
    _, first = exported(steps("for i in $(seq 8 | sort -R); do send $i || :; done", name="w"))
    assert [call["command"] for call in calls_in(first)] == [f"send {i + 1}" for i in range(8)]
    assert all(call["concurrent"] for call in calls_in(first))
    assert cli("test", "workflows").returncode == 0


def test_a_new_uuid_from_a_mock_leaves_the_file_alone_but_a_new_total_does_not(project):
    def text_with(total):
        mock.command("create")(lambda call: {"id": str(uuid.uuid4()), "total": total})
        path = export(run(steps("create", {"run": "cat", "stdin": "$a.stdout"}, name="w")))
        tests = read_tests(path.with_suffix(".scenarios.yaml"))
        return tests.saved + tests.saved_snapshot

    assert text_with(7) == text_with(7)
    assert "total: 8" in text_with(8)


def test_a_scenario_too_long_for_lobster_is_exported_and_not_verified(project, lobster):
    mock.command("list", json=list(range(601)))
    mock.command("send")
    loop = {"for_each": "$a.json", "steps": [{"id": "one", "run": "send $item.json"}]}
    done, first = exported(steps("list", {"approval": "Send?"}, loop, name="w"))
    assert len(calls_in(first)) == 602
    assert "602 calls would take real Lobster past the limit" in done.verification
    assert cli("test", "workflows").returncode == 0


def test_a_workflow_of_very_many_steps_is_exported(project, lobster):
    mock.command("send")
    many = [{"id": f"s{number}", "run": f"send {number}"} for number in range(601)]
    done, first = exported(steps(*many, name="w"))
    assert len(calls_in(first)) == 601
    assert "601 calls would take real Lobster past the limit" in done.verification
    assert cli("test", "workflows").returncode == 0
