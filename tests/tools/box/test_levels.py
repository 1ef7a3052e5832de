"""The self-test decides, and what runs where it finds no walls."""

import os
import socket
import sys

import pytest
from support import cli, steps

from lobster_nb import LobsterError, explore, mock, run
from lobster_nb.errors import BoxError
from lobster_nb.tools.box import kernel, levels, pool, walls

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these walls are Landlock's")


@pytest.fixture
def untested(copied, monkeypatch):
    """A machine on which no self-test has run yet."""
    monkeypatch.setattr(levels, "_FAULTS", {})
    monkeypatch.setattr(levels, "_SHARED", {})
    pool.close_all()
    yield copied
    pool.close_all()
    levels._close_all()


@pytest.fixture
def no_walls(untested, monkeypatch):
    monkeypatch.setattr(kernel, "landlock_version", lambda: 0)
    return untested


def test_walls_that_stop_nothing_fail_the_self_test(untested, monkeypatch):
    monkeypatch.setattr(
        levels, "landlock_walls", lambda _, listeners, __: walls.Walls([], listeners)
    )
    ability = levels.ability_here()
    assert ability.level == "none"
    assert "a file outside was written" in ability.why_not_better


def test_walls_that_leave_the_network_open_fail_the_self_test(untested, monkeypatch):
    only_files = kernel.filter_in_namespaces(watches_all=False)
    monkeypatch.setattr(
        kernel,
        "filter_beside_landlock",
        lambda **_: only_files._replace(supervised=only_files.alone),
    )
    assert "a server outside was reached" in levels.ability_here().why_not_better


def test_walls_that_stop_ordinary_work_fail_the_self_test(untested, monkeypatch):
    monkeypatch.setattr(
        levels, "landlock_walls", lambda _, *rest: walls.landlock_walls(untested.bin, *rest)
    )
    assert "ordinary work failed" in levels.ability_here().why_not_better


def test_without_walls_mocks_and_filters_still_run(no_walls):
    mock.command("inbox", stdout="b\na\n")
    assert run(steps("inbox 2>/dev/null | sort | head -n1 && echo c")).output == ["a\nc\n"]


@pytest.mark.parametrize("way", [mock.sandbox, lambda: mock.allow("rm", ".")])
@pytest.mark.parametrize(
    "script",
    [
        "rm f",
        ": >f",
        "eval ': >f'",
        "sed -i d f",
        "sort -o f /dev/null",
        "awk 1 f",
        ". ./wipe",
        "bash -c 'cat </dev/tcp/127.0.0.1/PORT'",
    ],
)
def test_without_walls_all_else_is_refused_with_the_ways_out(no_walls, way, script):
    kept = no_walls.write("f", "kept")
    no_walls.write("wipe", ": >f")
    way()
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = script.replace("PORT", str(server.getsockname()[1]))
        with pytest.raises(BoxError, match=r"(?s)no Landlock.*--real.*bubblewrap.*=unconfined"):
            run(steps({"run": script, "on_error": "continue"}))
    assert kept.read_text() == "kept"


def test_unconfined_runs_with_no_walls_and_says_so(no_walls, monkeypatch):
    monkeypatch.setenv("LOBSTER_NB_SANDBOX", "unconfined")
    mock.sandbox()
    done = run(steps(f"echo 1 >copied; echo 2 >'{no_walls.root}/real'"))
    assert done.files == {"copied": "added"}
    assert (no_walls.root / "real").exists()
    assert "can reach real files and the network" in repr(explore(done))
    assert "can reach real files and the network" in cli("doctor").stdout


def test_a_misspelt_level_is_refused(project, monkeypatch):
    monkeypatch.setenv("LOBSTER_NB_SANDBOX", "copy")
    with pytest.raises(LobsterError, match="Use `copied`, `unconfined` or nothing"):
        run(steps("echo 1"))


def test_an_old_kernel_has_no_network_at_all_and_says_what_requests_need(untested, monkeypatch):
    monkeypatch.setattr(kernel, "landlock_version", lambda: 3)
    mock.sandbox()
    mock.http("GET https://api.shop.test", json=[])
    assert run(steps("echo 1 >f")).files == {"f": "added"}
    with pytest.raises(LobsterError, match=r"`mock.http` needs Linux 6.7 or later, or bubblewrap"):
        run(steps("curl -fsS https://api.shop.test"))


def test_before_landlock_knew_signals_a_step_can_end_only_its_own_processes(untested, monkeypatch):
    monkeypatch.setattr(kernel, "landlock_version", lambda: 4)
    mock.sandbox()
    script = f"sleep 60 & kill $! && echo own; kill -0 {os.getpid()} 2>/dev/null || echo refused"
    assert run(steps(script)).output == ["own\nrefused\n"]


def test_bubblewrap_stands_in_where_there_is_no_landlock(confined, no_walls, monkeypatch):
    monkeypatch.delenv("LOBSTER_NB_SANDBOX")
    assert run(steps("echo 1 | awk 1")).output == [1]
    assert levels.shared_walls().walls.has_own_network
