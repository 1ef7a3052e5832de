"""A case's data is never replaced by a slip."""

import html
import random
import re
from pathlib import Path

import pytest
import yaml
from support import CellOutput, cli

from lobster_nb import mock

CELL = """\
%%lobster triage {flags}
name: triage
steps:
  - id: ticket
    run: desk next --json
  - id: review
    approval: {prompt}
    stdin: $ticket.json
  - id: answer
    run: desk reply
    stdin: $ticket.stdout
    when: $review.approved
"""
MOCKS = """\
from lobster_nb import mock
mock.command("desk next", json={{"subject": "ticket-{ticket}"}})
mock.command("desk reply", json={{"sent": True}}, guarded=True)
"""
WORKFLOW = "workflows/triage.lobster"
CASES, SNAPSHOT = Path("workflows/triage.scenarios.yaml"), Path("workflows/triage.snapshot.yaml")
REPLACED = "The data of the case `{}` is replaced"


def _text_of(output):
    """An aside is a widget, so that nbval does not compare it."""
    alone = CellOutput([output], None)
    if not alone.widgets:
        return alone.text
    marked = re.sub(r"</?code>", "`", alone.live_html)
    return html.unescape(re.sub(r"(?s)<style.*?</style>|<[^>]*>", "", marked)).strip()


class Author:
    """Each way to store a run's data gives whether it was done, and all that was said."""

    def __init__(self, shell, project, capsys):
        self.shell, self.project, self.capsys = shell, project, capsys
        self.prompt = "Answer it?"

    def _mock(self, ticket):
        mock.clear()
        self.shell.run(MOCKS.format(ticket=ticket))

    def _run(self, flags=""):
        self.shell.run(CELL.format(flags=flags, prompt=self.prompt), cell_id="triage")

    def _attempt(self, line):
        self.capsys.readouterr()
        output = self.shell.attempt(line)
        printed = self.capsys.readouterr()
        shown = map(_text_of, output.outputs)
        said = [*shown, printed.out, printed.err, str(output.error or "")]
        return output.error is None, "\n".join(filter(None, said))

    def _update(self, *words):
        done = cli("test", WORKFLOW, "--update", *words)
        return done.returncode == 0, done.stdout + done.stderr

    def _recording(self, ticket):
        self.project.program("desk", f"""echo '{{"subject":"ticket-{ticket}"}}'""")
        self._run("--real --record real.yaml")
        return "real.yaml"

    def export(self, ticket, *case):
        self._mock(ticket)
        self._run()
        return self._attempt(f"%lobster export triage {' '.join(case)}")

    def export_in_python(self, ticket, *case):
        self._mock(ticket)
        self._run()
        name = case[1] if case else None
        return self._attempt(f"import lobster_nb; _ = lobster_nb.export(triage, case={name!r})")

    def export_pinned(self, ticket, *case):
        recording = self._recording(ticket)
        self._mock("unused")
        self._run(f"--pin {recording}")
        return self._attempt(f"%lobster export triage {' '.join(case)}")

    def update_in_notebook(self, ticket, *case):
        self._mock(ticket)
        return self._attempt(f"%lobster test {WORKFLOW} --update {' '.join(case)}")

    def update_with_mocks(self, ticket, *case):
        mock.clear()
        path = self.project.write(f"mocks_{ticket}.py", MOCKS.format(ticket=ticket))
        return self._update("--mocks", path, *case)

    def update_pinned(self, ticket, *case):
        recording = self._recording(ticket)
        return self.update_with_mocks("unused", "--pin", recording, *case)

    def update(self):
        mock.clear()
        return self._update()


WAYS = ["export", "export_in_python", "update_in_notebook", "update_with_mocks"]
PINNED_WAYS = ["export_pinned", "update_pinned"]


@pytest.fixture
def author(shell, project, capsys):
    return Author(shell, project, capsys)


def tickets():
    """The ticket that each case holds."""
    cases = yaml.safe_load(CASES.read_text())["cases"]
    return {each["name"]: "".join(re.findall(r"ticket-(\w+)", str(each))) for each in cases}


def done(attempt):
    is_done, said = attempt
    assert is_done, said
    return said


@pytest.fixture
def two_tickets(author):
    done(author.export("A"))
    done(author.export("B", "--case", "calm"))
    assert tickets() == {"default": "A", "calm": "B"}


@pytest.mark.parametrize("way", WAYS + PINNED_WAYS)
def test_a_run_with_a_named_cases_data_is_that_case(author, two_tickets, way):
    before = CASES.read_bytes()
    author.prompt = "Send this answer?"
    if way.startswith("update"):
        Path(WORKFLOW).write_text(Path(WORKFLOW).read_text().replace("Answer it?", author.prompt))

    said = done(getattr(author, way)("B"))
    assert "replaced" not in said
    assert CASES.read_bytes() == before
    snapshot = SNAPSHOT.read_text()
    assert all(text in snapshot for text in ("ticket-A", "ticket-B", author.prompt))
    assert "Answer it?" not in snapshot
    assert cli("test", WORKFLOW).returncode == 0


@pytest.mark.parametrize("way", WAYS)
def test_new_mocks_replace_the_default_case_and_that_is_said_first(author, two_tickets, way):
    said = done(getattr(author, way)("C"))
    assert REPLACED.format("default") in said.splitlines()[0]
    assert tickets() == {"default": "C", "calm": "B"}


@pytest.mark.parametrize("way", PINNED_WAYS)
def test_pinned_data_replaces_only_a_case_that_is_named(author, two_tickets, way):
    before = CASES.read_bytes(), SNAPSHOT.read_bytes()
    is_done, said = getattr(author, way)("C")
    assert not is_done
    assert "`--case NAME`" in said
    assert (CASES.read_bytes(), SNAPSHOT.read_bytes()) == before

    done(getattr(author, way)("C", "--case", "default"))
    assert tickets() == {"default": "C", "calm": "B"}


@pytest.mark.parametrize("seed", range(8))
def test_no_sequence_of_exports_and_updates_loses_data_that_was_not_named(author, seed):
    dice = random.Random(seed)
    done(author.export("A"))
    story = []
    for turn in range(12):
        way, ticket = dice.choice([*WAYS, *PINNED_WAYS, "update"]), dice.choice("ABCD")
        name = dice.choice([None, None, None, "calm", "angry", "default"])
        if way.startswith("export") and dice.random() < 0.5:
            author.prompt = f"Answer number {turn}?"
        story.append((way, ticket, name))
        before = tickets()
        expected = dict(before)
        if way == "update":
            said = done(author.update())
        else:
            is_done, said = getattr(author, way)(ticket, *(["--case", name] if name else []))
            is_unclaimed = not name and ticket not in before.values()
            assert is_done != (is_unclaimed and way in PINNED_WAYS), (story, said)
            if is_done and (name or is_unclaimed):
                expected[name or "default"] = ticket

        assert tickets() == expected, (story, said)
        replaced = [case for case in before if before[case] != expected[case]]
        assert ("is replaced" in said) == bool(replaced), (story, said)
        for case in replaced:
            assert REPLACED.format(case) in said.splitlines()[0], (story, said)
    assert cli("test", WORKFLOW).returncode == 0, story
