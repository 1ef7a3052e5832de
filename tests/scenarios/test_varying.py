"""Exports of workflows whose values differ from run to run."""

import uuid

import pytest
import yaml
from support import cli, steps

from lobster_nb import LobsterError, explore, export, mock, run
from lobster_nb.exporter.check import CheckOptions
from lobster_nb.exporter.export import write_export
from lobster_nb.language.source import Source
from lobster_nb.scenarios.cases import Drafting, drafts_of
from lobster_nb.scenarios.format import expanded_file


def exported(text):
    done = write_export(
        run(text), None, CheckOptions(updates=True), overwrite=False, untested=False
    )
    stored = yaml.safe_load(done.path.with_suffix(".scenarios.yaml").read_text())
    return done, expanded_file(stored)["scenarios"][0]


def test_a_temporary_name_is_a_wildcard_and_a_changed_flag_still_fails(project, lobster):
    mock.command("upload")(lambda call: call.argv[2])
    done, first = exported(steps('upload --keep "$(mktemp -u)" job-$$ /tmp/lock', name="w"))
    assert first["calls"][0]["command"] == "upload --keep __ANY__/tmp.__ANY__ job-__ANY__ /tmp/lock"
    note = "`__ANY__` stands for values that differ from run to run, in: step `a`, the output."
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
    item = dict.fromkeys(["id", "n", "at", "epoch"], "__ANY__") | {"in": "__ANY__/x", "total": 7}
    assert first["answers"][0]["shows"]["items"] == first["expect"]["output"] == [item]
    assert first["calls"][0]["env"] == {"ID": "__ANY__"}
    assert "scenarios verified" in done.verification


@pytest.mark.parametrize(
    "other", ["send new $$; send new $$", "true", "send old $$", "send new $$ x"]
)
def test_other_calls_than_the_drafts_are_refused(project, other):
    def replay_draft_on(script):
        draft, explored = next(drafts_of(explore(run(steps("send new $$")), max_paths=1)))
        source = Source.of_file(steps(script), project.root / "w.lobster", "w.lobster")
        return replayed_case(source, draft, explored)

    mock.command("send")
    assert replay_draft_on("send new $$").scenario.calls[0].command == "send new __ANY__"
    with pytest.raises(LobsterError, match="The file differs"):
        replay_draft_on(other)


def replayed_case(source, draft, explored):
    return Drafting(source, explored.options).finished([(draft, explored)])[0]


def test_a_steady_difference_between_the_cell_and_the_file_gets_no_wildcard(project):
    mock.command("pay")
    draft, explored = next(drafts_of(explore(run(steps("pay 10")))))
    source = Source.of_file(steps("pay 99"), project.root / "w.lobster", "w.lobster")
    with pytest.raises(LobsterError, match="The file differs"):
        replayed_case(source, draft, explored)


def test_calls_whose_order_varies_are_concurrent(project):
    mock.command("send")
    text = steps("for i in $(seq 8 | sort -R); do send $i; done")
    first, explored = next(drafts_of(explore(run(text), max_paths=1)))
    replayed_case(Source.of_file(text, project.root / "w.lobster", "w.lobster"), first, explored)
    assert sorted(call["command"] for call in first["calls"]) == [f"send {i + 1}" for i in range(8)]
    assert all(call["concurrent"] for call in first["calls"])


def test_a_new_uuid_from_a_mock_leaves_the_file_alone_but_a_new_total_does_not(project):
    def text_with(total):
        mock.command("create")(lambda call: {"id": str(uuid.uuid4()), "total": total})
        path = export(run(steps("create", {"run": "cat", "stdin": "$a.stdout"}, name="w")))
        return path.with_suffix(".scenarios.yaml").read_text()

    assert text_with(7) == text_with(7)
    assert "total: 8" in text_with(8)


def test_a_scenario_too_long_for_lobster_is_exported_and_not_verified(project, lobster):
    mock.command("list", json=list(range(601)))
    mock.command("send")
    loop = {"for_each": "$a.json", "steps": [{"id": "one", "run": "send $item.json"}]}
    done, first = exported(steps("list", {"approval": "Send?"}, loop, name="w"))
    assert len(first["calls"]) == 602
    assert "602 calls would take real Lobster past the limit" in done.verification
    assert cli("test", "workflows").returncode == 0


def test_a_workflow_of_very_many_steps_is_exported(project, lobster):
    mock.command("send")
    many = [{"id": f"s{number}", "run": f"send {number}"} for number in range(601)]
    done, first = exported(steps(*many, name="w"))
    assert len(first["calls"]) == 601
    assert "601 calls would take real Lobster past the limit" in done.verification
    assert cli("test", "workflows").returncode == 0
