import gc
import weakref

import pytest
from support import steps

from lobster_nb import LobsterError, explore, export, resume, run
from lobster_nb.runs.execution import NotStarted
from lobster_nb.runs.options import Limits
from lobster_nb.runs.run import MAX_KEPT_RUNS, Driver

pytestmark = pytest.mark.usefixtures("project")
GATED = steps({"approval": True}, "echo done")


def test_a_paused_run_goes_when_it_is_dropped_with_its_token_unread():
    paused = weakref.ref(run(GATED))
    gc.collect()
    assert paused() is None


@pytest.mark.parametrize(
    "token_of",
    [lambda paused: paused.gate.token, lambda p: p.envelope["requiresApproval"]["resumeToken"]],
)
def test_a_token_is_enough_to_resume_a_dropped_run(token_of):
    token = token_of(run(GATED))
    gc.collect()
    assert resume(token, approve=True).output == ["done\n"]


def test_only_the_latest_dropped_runs_are_kept_and_a_held_one_always_is():
    held = run(GATED)
    held_token = held.gate.token
    tokens = [run(GATED).gate.token for _ in range(MAX_KEPT_RUNS + 1)]
    gc.collect()
    with pytest.raises(LobsterError, match="already answered, or was never here"):
        resume(tokens[0], approve=True)
    assert resume(tokens[1], approve=False).status == "cancelled"
    assert resume(held_token, approve=True) is held


def test_a_source_that_does_not_load_is_a_run_that_did_not_start():
    with pytest.raises(LobsterError, match="`steps` should be a list") as caught:
        run("steps: 1")
    failed = caught.value.run
    assert isinstance(Driver.of(failed).state, NotStarted)
    assert (failed.status, failed.gate, failed.calls, dict(failed.steps)) == ("error", None, [], {})
    assert failed.envelope["ok"] is False
    for use in (explore, export):
        with pytest.raises(LobsterError, match="the run did not start"):
            use(failed)
    with pytest.raises(LobsterError, match="the run is now error"):
        failed.approve()


def test_a_refused_answer_leaves_the_limits_as_they_were():
    paused = run(GATED, timeout_ms=9000)
    with pytest.raises(LobsterError, match="already answered"):
        Driver.of(paused).answer("another token", None, limits=Limits(1, 1))
    assert Driver.of(paused).state.options.limits.timeout_ms == 9000


def test_a_listener_hears_each_answer_and_stop_until_it_is_removed():
    paused, heard = run(steps({"approval": True}, {"approval": True}, {"approval": True})), []
    stop_listening = Driver.of(paused).on_change(
        lambda: heard.append(paused.gate and paused.gate.id)
    )
    paused.approve()
    stop_listening()
    paused.approve()
    assert heard == [None, "b"]
