import pytest
from support.fake_tools import Engine, steps

from lobster_nb.engine.context import Progress
from lobster_nb.errors import LobsterError


def loop(items, body, settings=""):
    return Engine(
        steps(
            f"id: list, run: 'echo {items}'",
            f"id: each, for_each: $list.json, steps: [{body}], {settings}",
        )
    )


def test_each_item_gives_a_row_of_json_or_else_text():
    engine = loop("[7, 8]", "{id: a, run: echo $item.json}, {id: b, run: echo at $index.json}")
    assert engine.run() == [
        {"item": 7, "index": 0, "a": 7, "b": "at 0"},
        {"item": 8, "index": 1, "a": 8, "b": "at 1"},
    ]
    assert engine.seen(Progress) == [Progress(0, 2), Progress(1, 2), Progress(2, 2)]


def test_a_skipped_step_is_left_out_of_its_row():
    engine = loop("[1, 2]", "{id: a, run: echo 0, when: $item.json == 1}")
    assert engine.run() == [{"item": 1, "index": 0, "a": 0}, {"item": 2, "index": 1}]


def test_it_pauses_only_between_batches():
    engine = loop("[1, 2, 3, 4, 5, 6]", "{id: a, run: echo}", "batch_size: 2, pause_ms: 250")
    engine.run()
    assert engine.tools.sleeps == [0.25, 0.25]


def test_a_failure_names_the_inner_step_and_ends_the_loop():
    engine = loop("[1, 2]", "{id: a, run: fail $item.json}")
    with pytest.raises(LobsterError, match="step `a`"):
        engine.run()
    assert engine.tools.commands[1:] == ["fail 1"]


@pytest.mark.parametrize(("printed", "seen"), [("5", "5"), ("words", "missing")])
def test_it_needs_a_list(printed, seen):
    with pytest.raises(LobsterError) as caught:
        loop(printed, "{id: a, run: echo}").run()
    assert caught.value.message == f"`for_each` needs a list, but `$list.json` is {seen}."


def test_an_item_cannot_see_the_results_of_the_item_before():
    early = "{id: a, run: cat, stdin: $b.json, when: $index.json == 1}"
    engine = loop("[1, 2]", early + ", {id: b, run: echo 5}")
    with pytest.raises(LobsterError, match="step `a`"):
        engine.run()
    assert engine.tools.commands[1:] == ["echo 5"]
