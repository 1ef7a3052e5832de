"""Ten workflows go through a team's ordinary changes, and nobody edits a snapshot by hand."""

import json
from pathlib import Path

import pytest
import yaml
from support import cli, command

# Each workflow fetches, does something of its own, asks, and acts.
FRAME = """\
name: NAME
args:
  region: {default: north}
steps:
  - id: fetch
    run: NAME list --json
MIDDLE
  - id: review
    approval: Go on?
    stdin: $fetch.json
  # The only step that changes anything.
  - id: act
    run: NAME apply
    stdin: $fetch.stdout
    when: $review.approved
"""
MIDDLES = {
    "refunds": "{id: small, pipeline: where total<100 | json, stdin: $fetch.json}",
    "backups": "{id: count, run: wc -c, stdin: $fetch.stdout}",
    "alerts": "{id: page, run: pager send, when: $fetch.json.0.total > 20}",
    "invoices": "{id: each, for_each: $fetch.json, steps: [{id: stamp, run: stamper add}]}",
    "stock": "{id: sync, run: warehouse sync, on_error: continue}",
    "payroll": "{id: second, approval: Is the month closed?}",
    "tickets": "{id: note, pipeline: openclaw.invoke --tool notes --action add}",
    "mirrors": "{id: both, parallel: {branches: [{id: x, run: probe eu}, {id: y, run: probe us}]}}",
    "digest": "{id: first, pipeline: head --n 1 | pick id | json, stdin: $fetch.json}",
    "ledger": "{id: keep, pipeline: state.set last-ledger, stdin: $fetch.json}",
}
MOCKS = """
from lobster_nb import mock

for name in {names}:
    mock.command(f"{{name}} list", json={rows})
    mock.command(f"{{name}} apply", json={{"done": True}}, guarded=True)
for program in ("pager", "stamper", "warehouse", "probe", "audit"):
    mock.command(program, json={{"ok": True}})
mock.tool("notes", details={{"ok": True}})
"""
USUAL = [{"id": 1, "total": 15}, {"id": 2, "total": 40}]
LARGE = [{"id": 8, "total": 900}, {"id": 9, "total": 60}]


class Team:
    def __init__(self, project, names):
        self.project, self.names = project, list(names)
        for name in names:
            text = FRAME.replace("NAME", name).replace("MIDDLE", f"  - {MIDDLES[name]}")
            project.write(f"workflows/{name}.lobster", text)
        for file, rows in (("usual.py", USUAL), ("large.py", LARGE)):
            project.write(file, MOCKS.format(names=self.names, rows=rows))
        self.update("--mocks", "usual.py")
        self.update("--mocks", "large.py", "--case", "large")
        self.git("init", "-q", "-b", "main")
        self.commit()

    def git(self, *words, code=0):
        done = command("git", "-c", "user.name=Ann", "-c", "user.email=ann@shop.test", *words)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    def commit(self):
        self.git("add", ".")
        self.git("commit", "-qm", "Change")

    def edit(self, old, new):
        for name in self.names:
            path = Path(f"workflows/{name}.lobster")
            before = path.read_text()
            path.write_text(before.replace(old.replace("NAME", name), new.replace("NAME", name)))
            assert path.read_text() != before

    def files(self, kind):
        return {path: path.read_bytes() for path in Path("workflows").glob(f"*.{kind}.yaml")}

    def update(self, *words):
        done = cli("test", "workflows", "--update", *words)
        assert done.returncode == 0, done.stdout + done.stderr

    def passes(self):
        done = cli("test", "workflows", "--format", "json")
        assert done.returncode == 0, done.stdout + done.stderr
        scenarios = json.loads(done.stdout)["scenarios"]
        assert {each["result"] for each in scenarios} == {"passed"}
        assert len({each["file"] for each in scenarios}) == len(self.names)

    def failure(self, *words):
        done = cli("test", "workflows", *words)
        assert done.returncode != 0, done.stdout
        return done.stdout + done.stderr

    def accept(self, text):
        """An update alone brings `text` into every snapshot, and leaves the authors' files."""
        cases = self.files("scenarios")
        assert not any(text.encode() in each for each in self.files("snapshot").values())
        self.update()
        assert all(text.encode() in each for each in self.files("snapshot").values())
        assert self.files("scenarios") == cases
        self.commit()

    def snapshots_follow_from_the_rest(self):
        snapshots, cases = self.files("snapshot"), self.files("scenarios")
        assert len(snapshots) == len(self.names)
        for path in snapshots:
            path.unlink()
        self.update()
        assert (self.files("snapshot"), self.files("scenarios")) == (snapshots, cases)


@pytest.fixture
def team(project):
    return Team(project, MIDDLES)


@pytest.fixture
def small_team(project):
    return Team(project, ["refunds"])


def test_ten_workflows_go_through_renames_new_steps_an_arg_and_a_sub_workflow(team):
    team.snapshots_follow_from_the_rest()

    team.edit("fetch", "gather")
    team.edit("review", "confirm")
    team.accept("gather")

    team.edit(
        "  # The only", "  - {id: tidy, run: tr a-z A-Z, stdin: $gather.stdout}\n  # The only"
    )
    team.edit("apply\n    stdin: $gather.stdout", "apply\n    stdin: $tidy.stdout")
    team.accept("TOTAL")

    team.edit("args:\n", "args:\n  limit: {default: 25}\n")
    team.edit("NAME list --json", "NAME list --json --limit ${limit}")
    team.accept("--limit 25")

    for name in team.names:
        team.project.write(f"parts/{name}.lobster", f"steps: [{{id: inner, run: {name} list}}]")
    team.edit("run: NAME list --json --limit ${limit}", "workflow: ../parts/NAME.lobster")
    team.accept("inner")

    team.passes()
    team.snapshots_follow_from_the_rest()
    assert all(b"900" in each for each in team.files("snapshot").values())


def test_a_new_call_adds_its_reply_to_each_case_and_takes_nothing_away(team):
    before = team.files("scenarios")
    team.edit("  # The only", "  - {id: log, run: audit write}\n  # The only")
    assert "audit write" in team.failure()
    team.update("--mocks", "usual.py")
    for path, text in team.files("scenarios").items():
        expected = yaml.safe_load(before[path])
        for case in expected["cases"]:
            case["replies"].append({"step": "log", "command": "audit", "json": {"ok": True}})
        assert yaml.safe_load(text) == expected
    team.passes()


def test_after_a_merge_of_two_updated_branches_an_update_is_all_it_takes(team):
    cases = team.files("scenarios")
    team.git("checkout", "-qb", "theirs")
    team.edit("NAME apply", "NAME apply --region ${region}")
    team.accept("--region north")
    team.git("checkout", "-q", "main")
    team.edit("NAME list --json", "NAME list --json --all")
    team.edit("when: $review.approved", "when: $review.approved\n    env: {MODE: careful}")
    team.accept("careful")

    team.git("merge", "theirs", code=1)
    conflicts = team.git("diff", "--name-only", "--diff-filter=U").split()
    assert set(map(Path, conflicts)) == set(team.files("snapshot"))
    assert all(b"<<<<<<<" in each for each in team.files("snapshot").values())
    said = team.failure()
    assert "conflict markers" in said
    assert "--update" in said

    team.update()
    for text in team.files("snapshot").values():
        assert b"<<<<<<<" not in text
        assert all(part in text for part in (b"--region north", b"--all", b"careful"))
    assert team.files("scenarios") == cases
    team.passes()
    team.snapshots_follow_from_the_rest()


def test_branches_that_edit_steps_far_apart_merge_to_the_snapshot_of_an_update(small_team):
    team = small_team
    team.git("checkout", "-qb", "theirs")
    team.edit("NAME apply", "NAME apply --quietly")
    team.accept("--quietly")
    team.git("checkout", "-q", "main")
    team.edit("--json", "--json --all")
    team.accept("--all")
    team.git("merge", "--no-edit", "theirs")
    team.passes()
    team.snapshots_follow_from_the_rest()


@pytest.mark.parametrize("words", [(), ("--update",)], ids=["test", "update"])
def test_a_conflict_in_the_cases_is_named_and_left_to_a_person(small_team, words):
    team, path = small_team, Path("workflows/refunds.scenarios.yaml")
    for branch, total in (("theirs", "901"), ("ours", "902")):
        team.git("checkout", "-qb", branch, "main")
        path.write_text(path.read_text().replace("900", total))
        team.accept(total)
    team.git("merge", "theirs", code=1)
    before = team.files("*")

    said = team.failure(*words)
    assert "refunds.scenarios.yaml" in said
    assert "conflict markers" in said
    assert team.files("*") == before


def test_a_case_fails_until_it_has_a_snapshot(small_team):
    with open("workflows/refunds.scenarios.yaml", "a") as cases:
        cases.write(
            "  - name: by hand\n"
            "    replies:\n"
            "      - {command: refunds list, json: [{id: 5, total: 777}]}\n"
            "      - {command: refunds apply, json: {}}\n"
        )
    assert "The case `by hand` has no snapshot" in small_team.failure()
    small_team.accept("777")
    small_team.passes()

    Path("workflows/refunds.snapshot.yaml").unlink()
    assert "The case `default` has no snapshot" in small_team.failure()
