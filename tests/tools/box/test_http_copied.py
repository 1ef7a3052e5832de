"""`mock.http` at the copied level, which shares this machine's network."""

import socket

import pytest
from support import steps

from lobster_nb import LobsterError, mock, run


@pytest.fixture(autouse=True)
def sandboxed(copied):
    mock.sandbox()
    mock.allow("curl")


def test_an_allowed_program_is_served():
    mock.http("POST https://api.shop.test")(lambda call: call.json)
    done = run(steps("curl -sS -d '[7]' https://api.shop.test/orders"))
    assert done.steps["a"].json == [7]
    assert [call.url for call in done.calls] == ["https://api.shop.test/orders"]


def test_nothing_is_passed_through():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        with pytest.raises(LobsterError, match=r"mock\.http\("):
            run(steps(f"curl http://127.0.0.1:{server.getsockname()[1]} || true"))
        with pytest.raises(BlockingIOError):
            server.accept()
