"""The advice for an unmocked call is pasted as it is, and the cell is run again."""

import json

import pytest
from support import steps

SCHEMA = {
    "type": "object",
    "required": ["label", "urgent"],
    "properties": {
        "label": {"enum": ["spam", "ham"]},
        "urgent": {"type": "boolean"},
        "score": {"type": "integer", "minimum": 3},
    },
}


def follow_advice(shell, cell):
    """The line that was pasted. The cell then runs with no warning of a missing field."""
    line = str(shell.attempt(cell).error).splitlines()[1].strip()
    shell.run(line)
    assert "has no" not in shell.run(cell).text
    return line


def reading(first, *later):
    return f"%%lobster job\n{steps({'id': 'a', **first}, *later)}"


@pytest.mark.parametrize("before", ["del mock", "from unittest import mock", "mock = Mocks()"])
def test_advice_imports_mock_where_that_name_is_not_the_mocks(shell, before):
    shell.run(before)
    line = follow_advice(shell, "%%lobster\ninbox list")
    assert line == 'from lobster_nb import mock; mock.command("inbox list", stdout="")'


def test_advice_names_the_variable_after_mocks(shell):
    shell.run("del mock; mine = Mocks()")
    line = follow_advice(shell, "%%lobster --mocks mine\ninbox list")
    assert line == 'mine.command("inbox list", stdout="")'


@pytest.mark.parametrize("first", [{"run": "inbox list"}, {"pipeline": "exec --json inbox list"}])
def test_a_reply_has_the_fields_that_are_read(shell, first):
    body = [{"id": "show", "run": "cat", "stdin": "$mail.json.from.name"}]
    cell = reading(
        first,
        {"id": "b", "run": "true", "when": "$a.json.count >= 2 && $a.json.ok == true"},
        {"id": "c", "for_each": "$a.json.mails", "item_var": "mail", "steps": body},
    )
    reply = '{"count": 2, "ok": True, "mails": [{"from": {"name": "text"}}]}'
    assert follow_advice(shell, cell) == f'mock.command("inbox list", json={reply})'
    assert shell.variables["job"].steps["b"].status == "ok"


@pytest.mark.parametrize(
    ("first", "read", "line"),
    [
        ({"run": "inbox list"}, "$a.json", 'mock.command("inbox list", json=[])'),
        ({"run": "inbox list"}, "$a.stdout", 'mock.command("inbox list", stdout="")'),
        ({"run": "inbox list | wc -l"}, "$a.json", 'mock.command("inbox list", stdout="")'),
        (
            {"tool": "web", "action": "get"},
            "$a.json.details.url",
            'mock.tool("web", details={"url": "text"})',
        ),
    ],
)
def test_a_reply_is_json_only_if_its_own_json_is_read(shell, first, read, line):
    assert follow_advice(shell, reading(first, {"run": "cat", "stdin": read})) == line


@pytest.mark.parametrize(
    ("stage", "path"),
    [
        (
            "openclaw.invoke --tool llm-task --action json --args-json "
            f"'{json.dumps({'prompt': 'Sort', 'schema': SCHEMA})}'",
            "details.json",
        ),
        (f"llm.invoke --prompt Sort --output-schema '{json.dumps(SCHEMA)}'", "output.data"),
    ],
)
def test_a_models_answer_fits_its_schema(shell, stage, path):
    cell = reading({"pipeline": stage}, {"run": "cat", "stdin": f"$a.json.{path}.score"})
    line = follow_advice(shell, cell)
    assert line == 'mock.llm("a", json={"label": "spam", "urgent": True, "score": 3})'
    assert shell.variables["job"].output == [3]
