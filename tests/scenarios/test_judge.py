"""The judge of a replay: does this result match this scenario?"""

import pytest

from lobster_nb import LobsterError
from lobster_nb.errors import UnmockedError
from lobster_nb.scenarios.format import Scenario
from lobster_nb.scenarios.replay import Observed, judge
from lobster_nb.tools.calls import FileChange
from lobster_nb.tools.recorded.replay import Replay

TWO = [{"command": "a"}, {"command": "b"}]
AT_ONCE = [{**each, "concurrent": True} for each in TWO]
GATE = [{"prompt": "Go?", "shows": {"items": [1]}, "answer": "approve"}]
FAILURE = {"status": "error", "error": LobsterError("Exit code 3.\ndisk is full", step="save")}
NOTE = {"note.txt": FileChange("added", "", "hi\n")}


@pytest.mark.parametrize(
    ("stored", "order", "observed", "difference"),
    [
        ({"calls": TWO}, [0, 1], {}, ""),
        ({"calls": TWO}, [1, 0], {}, "The calls differ"),
        ({"calls": TWO}, [0], {}, "The calls differ"),
        ({"calls": AT_ONCE}, [1, 0], {}, ""),
        ({"calls": [TWO[0], {**TWO[1], "unfinished": True}]}, [0], {}, ""),
        ({}, [], {"status": "cancelled"}, "+status: cancelled"),
        ({"expect": {"status": "ok", "output": [{"a": 1, "b": 2}]}}, [], {"output": [{"b": 2, "a": 1}]}, ""),
        ({"expect": {"status": "ok", "output": [1]}}, [], {"output": [True]}, "The result differs"),
        ({"expect": {"status": "ok", "output": [1]}}, [], {"output": ["1"]}, "The result differs"),
        ({"expect": {"status": "ok", "output": ["id __ANY__"]}}, [], {"output": ["id 7"]}, ""),
        ({"expect": {"status": "ok", "output": ["id __ANY__"]}}, [], {"output": ["id 7 8"]}, "The result differs"),
        ({"answers": GATE}, [], {"gates": [{"prompt": "Go?", "items": [1]}]}, ""),
        ({"answers": GATE}, [], {"gates": [{"prompt": "Stop?", "items": [1]}]}, "The gates differ"),
        ({"answers": GATE}, [], {"gates": [{"prompt": "Go?", "items": []}]}, "The gates differ"),
        ({"answers": GATE}, [], {}, "(no gate)"),
        ({"expect": {"step": "save", "error": "disk is full"}}, [], FAILURE, ""),
        ({"expect": {"step": "send"}}, [], FAILURE, "`send` should fail"),
        ({"expect": {"error": "no paper"}}, [], FAILURE, 'should say "no paper"'),
        ({"expect": {"step": "save"}}, [], {}, "+status: ok"),
        ({"expect": {"status": "error"}}, [], {"status": "error", "error": UnmockedError("new call")}, "new call"),
        ({"expect": {"status": "ok", "files": {"note.txt": "added"}}}, [], {"files": NOTE}, ""),
        ({"expect": {"status": "ok", "files": {}}}, [], {"files": NOTE}, "The files differ"),
        ({"expect": {"status": "ok", "contents": {"note.txt": "ho\n"}}}, [], {"files": NOTE}, "text of note.txt"),
    ],
)  # fmt: skip
def test_the_verdict(stored, order, observed, difference):
    scenario = Scenario.model_validate({"name": "x", "expect": {"status": "ok"}, **stored})
    replay = Replay(scenario.calls)
    replay.order = order
    verdict = judge(scenario, replay, Observed(**{"status": "ok", "is_ours": True, **observed}))
    assert verdict.result == ("failed" if difference else "passed")
    assert difference in verdict.detail
