"""Reading a config that is split with `$include`."""

import pytest

from lobster_nb import LobsterError
from lobster_nb.openclaw.config import read_config


def test_includes_are_merged_in_order_and_start_at_the_file_that_names_them(project):
    project.write("c/parts/a.json5", "\ufeff{deny: ['a'], profile: 'a', x: {$include: 'x.json'}}")
    project.write("c/parts/x.json", "[1]")
    project.write("c/b.json5", "{deny: ['b'],\r\n profile: 'b'} // 工具")
    text = "{tools: {deny: ['own'], $include: ['./parts/a.json5', 'b.json5']}}"
    assert read_config(project.write("c/main.json", text)) == {
        "tools": {"deny": ["a", "b", "own"], "profile": "b", "x": [1]}
    }


@pytest.mark.parametrize(
    ("part", "message"),
    [
        ("{$include: 'nope.json'}", "c/part.json includes c/nope.json, but there is no such file"),
        ("{$include: 'main.json'}", "itself: c/main.json → c/part.json → c/main.json"),
        ("{$include: '../outside.json'}", "outside the config's folder"),
        ("{$include: 3}", "should be a path"),
        ("[]", "should name an object"),
        ("{", "c/part.json is not valid JSON5"),
    ],
)
def test_a_bad_include_is_explained(project, part, message):
    project.write("outside.json", "{}")
    project.write("c/part.json", part)
    with pytest.raises(LobsterError, match=message):
        read_config(project.write("c/main.json", "{$include: 'part.json', tools: {}}"))


def test_another_folder_can_be_opened_to_includes(project, monkeypatch):
    shared = project.write("common/tools.json", "{tools: {}}")
    monkeypatch.setenv("OPENCLAW_INCLUDE_ROOTS", str(shared.absolute().parent))
    path = project.write("c/main.json", "{$include: '../common/tools.json'}")
    assert read_config(path) == {"tools": {}}
