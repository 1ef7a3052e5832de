"""What a second run does after a first that succeeded, failed or was rejected."""

import json
import os
import random
import shutil

import pytest
import yaml
from support import cli, command

from lobster_nb import explore, export, mock, run
from lobster_nb.explorer.search import Search
from lobster_nb.runs.run import Driver

pytestmark = pytest.mark.usefixtures("project")
EARLY = """steps:
  - {id: mails, run: inbox list}
  - {id: diff, stdin: $mails.json, pipeline: diff.last --key inbox}
  - {id: alert, run: pager send, stdin: $mails.json, when: $diff.json.changed}
"""
AS_ADVISED = """steps:
  - {id: mails, run: inbox list}
  - {id: now, run: "jq '{items: .}'", stdin: $mails.json}
  - {id: old, pipeline: state.get inbox}
  - {id: alert, run: pager send, stdin: $mails.json, when: $now.json != $old.json}
  - {id: keep, stdin: $now.json, pipeline: state.set inbox}
"""


def lost(report):
    return [each for each in report.warnings if "work-lost-on-rerun" in each]


def second_of(report):
    [path] = [each for each in report.paths if each.name.startswith("second run")]
    return [each.step for each in path.calls]


@pytest.fixture
def inbox():
    mock.command("inbox list", json=[{"id": 1}])
    mock.command("pager send")


def test_it_names_the_step_that_stored_too_early(inbox):
    [warning] = lost(explore(run(EARLY)))
    assert (
        "Step `diff`" in warning
        and "`alert` fails, the next run does not make up for `pager" in warning
    )


def test_the_advice_works_for_a_list_of_one_item(inbox, jq):
    report = explore(run(AS_ADVISED))
    assert not lost(report) and second_of(report) == ["mails"]


def test_a_lost_only_if_changed_fails_the_test(inbox, lobster):
    path = export(run(EARLY), "workflows/w.lobster")
    assert cli("test", "workflows", "--on", "lobster").returncode == 0
    assert cli("test", "workflows", "--scenario", "second run").returncode == 0
    path.write_text(EARLY.replace(", when: $diff.json.changed", ""))
    done = cli("test", "workflows")
    assert done.returncode == 1 and "second run" in done.stdout


@pytest.mark.parametrize(
    ("script", "is_lost"),
    [
        ("test -e seen && exit; touch seen; pager send", True),
        ("test -e seen && exit; pager send && touch seen", False),
        ("touch seen; pager send $(cat seen); echo a > seen", False),
        (
            'touch seen; new=$(echo a | grep -vxFf seen || :); echo a > seen; pager send "$new"',
            True,
        ),
        ('pager send "$(date +%F)" && echo a >> log', False),
    ],
)
def test_a_scripts_own_marker(either_level, inbox, script, is_lost):
    mock.sandbox(files={"job.sh": f"set -e\n{script}"})
    warnings = lost(explore(run("steps: [{id: job, run: sh job.sh}]")))
    assert ["it stores seen too early" in each for each in warnings] == [True] * is_lost


def test_a_rejection_is_only_shown(inbox):
    gate = "  - {id: review, approval: Page?, when: $diff.json.changed}\n  - {id: alert"
    text = EARLY.replace("when: $diff.json.changed", "when: $review.approved")
    report = explore(run(text.replace("  - {id: alert", gate)))
    said = "If `review` is rejected, the next run does not make up for `pager send`."
    assert said in report.second_runs and not any("rejected" in each for each in report.warnings)


def test_a_workflow_that_leaves_nothing_is_not_run_again_but_its_repeats_are_shown():
    mock.command("bank pay", guarded=True)
    mock.command("notify")
    report = explore(
        run("""steps:
          - {id: review, approval: 'Pay?'}
          - {id: pay, run: bank pay, when: $review.approved}
          - {id: tell, run: notify, when: $review.approved}
        """)
    )
    assert report.second_runs == ["If `tell` fails, running it again repeats `bank pay`."]
    assert report.verdict == "passed" and not any("second" in each.name for each in report.paths)


def generated(draw):
    """Acts and one store in any order. An act may wait for a change, and may go on after failing."""
    acts = [{"id": name, "run": f"act {name}"} for name in "abc"[: draw.randint(1, 3)]]
    first = [{"id": "now", "run": "act now"}]
    if draw.random() < 0.5:
        store, changed = {"pipeline": "diff.last --key k"}, "$store.json.changed"
    else:
        first.append({"id": "old", "pipeline": "state.get k"})
        store, changed = {"pipeline": "state.set k"}, "$now.json != $old.json"
    at = draw.randint(0, len(acts))
    for number, act in enumerate(acts):
        if (number >= at or "old" in changed) and draw.random() < 0.7:
            act["when"] = changed
        if draw.random() < 0.25:
            act["on_error"] = "continue"
    return [*first, *acts[:at], {"id": "store", "stdin": "$now.json", **store}, *acts[at:]]


@pytest.mark.parametrize("seed", range(10))
def test_lost_work_is_reported_exactly_where_real_lobster_loses_it(project, lobster, seed):
    steps = generated(random.Random(seed))
    path = project.write("w.lobster", yaml.safe_dump({"steps": steps}))
    reply = {"n": 1}
    project.program(
        "act", f"""test "$1" != "$FAILS" && echo $1 >> ~/calls.log && echo '{json.dumps(reply)}'"""
    )

    def done_by(*failing):
        shutil.rmtree(project.state, ignore_errors=True)
        for name in failing:
            command(
                lobster, "run", "--mode", "tool", "--file", path, env=os.environ | {"FAILS": name}
            )
        return set(project.take_log())

    clean = done_by("")
    really = {name for name in clean if done_by(name, "") != clean}

    mock.command("act", json=reply)
    search = Search(Driver.of(run(path.read_text())).execution, 100).run()
    assert {each.cause.split("`")[1] for each in search.explored.lost_work} == really
    assert bool(lost(search.judge())) == bool(really)
