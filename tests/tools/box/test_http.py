"""`mock.http`, with real clients. Every host is made up, and every server is the test's own."""

import gc
import json
import os
import shlex
import shutil
import socket
import sys
import threading

import pytest
from support import eventually, steps

from lobster_nb import LobsterError, Reply, explore, mock, run
from lobster_nb.runs.mocked import mocked_tools
from lobster_nb.runs.run import Driver
from lobster_nb.tools.calls import describe
from lobster_nb.tools.recorded.call_format import StoredCall, store_call
from lobster_nb.tools.recorded.replay import Replay

API = "https://api.shop.test"


@pytest.fixture(autouse=True)
def sandboxed(confined):
    mock.sandbox()


def stdout_of(script, **fields):
    return run(steps({"run": script, **fields})).steps["a"].stdout


def error_of(script, **fields):
    with pytest.raises(LobsterError) as caught:
        run(steps({"run": script, **fields}))
    return str(caught.value)


def python(code):
    return shlex.join([sys.executable, "-c", code])


def node(code):
    return shlex.join([shutil.which("node"), "--input-type=module", "-e", code])


def posting(client, url):
    """A command that posts `[7]` and prints the answer."""
    if client == "curl":
        return f"curl -sS -d '[7]' {url}"
    if client == "wget":
        return f"wget -qO- --post-data '[7]' {url}"
    if client == "fetch":
        asked = f"await fetch('{url}', {{method: 'POST', body: '[7]'}})"
        return node(f"console.log(await ({asked}).text())")
    if client == "urllib":
        asked = f"r.urlopen('{url}', b'[7]')"
        return python(f"import urllib.request as r; print({asked}.read().decode())")
    return python(f"import {client}; print({client}.post('{url}', json=[7]).text)")


def stored_calls(done):
    execution = Driver.of(done).execution
    return [store_call(each, execution.redactor()) for each in execution.history.exchanges]


def replayed(done):
    """The run again, with its calls served as a scenario stores them."""
    original = Driver.of(done).execution
    calls = [StoredCall(**each) for each in stored_calls(done)]
    replay = Replay(calls, sandbox=original.tools.responder.sandbox)
    program, options = original.program, original.options
    again = type(original)(program, options, mocked_tools(program, options, replay, {}))
    again.start()
    assert (again.error, replay.unused) == (None, {})
    return again


@pytest.mark.parametrize("client", ["curl", "wget", "urllib", "requests", "httpx", "fetch"])
@pytest.mark.usefixtures("lobster")  # for its Node
def test_each_client_is_served_both_schemes(client, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    urls = [f"{scheme}://api.shop.test/orders?a=1" for scheme in ("http", "https")]
    for url in urls:
        mock.http(f"POST {url}")(lambda call: {"got": call.json})
    done = run(steps(*(posting(client, url) for url in urls)))
    assert [step.json for step in done.steps.values()] == [{"got": [7]}] * 2
    assert [(call.step, describe(call)) for call in done.calls] == [
        ("a", f"POST {urls[0]}"),
        ("b", f"POST {urls[1]}"),
    ]


def test_git_trusts_the_proxy():
    assert 'mock.http("GET https://git.test/a/info/refs"' in error_of(
        "git ls-remote https://git.test/a"
    )


def test_one_connection_carries_head_no_content_and_chunks():
    mock.http(f"HEAD {API}", stdout="four")
    mock.http(f"DELETE {API}", status=204, stdout="never sent")
    mock.http(f"PUT {API}")(lambda call: f"{call.stdin} {call.headers['X-NAME']}\n")
    each = f"-sS -w '%{{http_code}} %{{num_connects}}\\n' {API}:443/x"
    put = "-T - -H 'x-name: 北京' -H 'Expect: 100-continue' --expect100-timeout 600"
    script = f"printf hi | curl -I -o /dev/null {each} --next -X DELETE {each} --next {put} {each}"
    assert stdout_of(script) == "200 1\n204 0\nhi 北京\n200 0\n"


def test_a_prefix_ends_at_a_segment_and_parameters_match_by_name():
    mock.http(f"GET {API}/order", stdout="order ")
    mock.http(f"GET {API}/list?page=1&size=5", stdout="page")
    assert stdout_of(f"curl -s {API}/order/7 '{API}/list?size=5&sort=id&page=1'") == "order page"
    assert f'The nearest is `mock.http("GET {API}/order")`' in error_of(
        f"curl {API}/orders-archive"
    )
    assert "is not mocked" in error_of(f"curl '{API}/list?page=12&size=5'")


def test_a_header_may_come_twice_and_a_body_may_be_bytes():
    mock.http(f"GET {API}", stdout=b"\xff\x00", headers={"Link": ["<a>", "<b>"]})
    done = run(steps(f"curl -sI -X GET {API} | grep -ci ^link; curl -s {API} | od -An -tx1"))
    assert done.steps["a"].stdout.split() == ["2", "ff", "00"]
    assert replayed(done).output == done.output


def test_the_longest_prefix_with_the_same_method_wins():
    mock.http("get HTTPS://API.shop.test:443", stdout="host ")
    mock.http(f"GET {API}/orders/7", stdout="seven ")
    mock.http(f"GET {API}/orders", stdout="orders ")
    mock.http(f"POST {API}/orders/70", stdout="post ")
    mock.http(f"GET {API}/?city=北京", stdout="city")
    script = f"curl -s {API}/x {API}/orders/7/lines {API}/orders/70 '{API}/?city=北京'"
    assert stdout_of(script) == "host seven orders city"
    assert "is not mocked" in error_of(f"curl {API}.other.test")
    assert "is not mocked" in error_of(f"curl {API}:8443")


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ({"a": 1}, '{"a":1}\n201 application/json'),
        ("words", "words201 text/plain; charset=utf-8"),
        (Reply("gone", exit_code=404), "gone404 text/plain; charset=utf-8"),
        (Reply(exit_code=1), "500 text/plain; charset=utf-8"),
    ],
)
def test_a_function_gives_the_answer(result, shown):
    mock.http(f"GET {API}", status=201)(lambda call: result)
    assert stdout_of(f"curl -s -w '%{{http_code}} %{{content_type}}' {API}") == shown


def test_a_function_that_raises_fails_the_run():
    mock.http(f"GET {API}")(lambda call: 1 / 0)
    assert "raised ZeroDivisionError" in error_of(f"curl {API} || true")


def test_an_unmocked_request_fails_the_run_and_its_line_works(monkeypatch):
    monkeypatch.setenv("BOT_TOKEN", "s3cret-value")
    mock.step("other", stdout="")
    script = f'curl -s -d x "{API}/bot$BOT_TOKEN/send?to=1" || true'
    message = error_of(script)
    assert "s3cret" not in message
    (line,) = [line.strip() for line in message.splitlines() if line.startswith("    mock.")]
    exec(line)
    assert stdout_of(script) == "{}\n"


def test_parallel_branches_keep_their_own_requests():
    mock.http(f"GET {API}", json=1)
    branches = [{"id": name, "run": f"curl -s {API}/{name}"} for name in "xyz"]
    done = run(steps({"parallel": {"branches": branches}}))
    assert [(call.step, call.url) for call in done.calls] == [(n, f"{API}/{n}") for n in "xyz"]


def test_only_requests_that_overlap_are_concurrent():
    both = threading.Barrier(2)
    mock.http(f"GET {API}", json=1)
    mock.http(f"GET {API}/both")(lambda call: both.wait(30))
    together = f"curl -sZ --parallel-immediate {API}/both/1 {API}/both/2"
    done = run(steps(f"curl -s {API}/1 {API}/2; curl -s {API}/3; {together}"))
    marks = [each.get("concurrent", False) for each in stored_calls(done)]
    assert marks == [False, False, False, True, True]


def test_limits_and_refusals_are_explained():
    mock.http(f"POST {API}", json=1)
    big = f"head -c 17000000 /dev/zero | curl -s --data-binary @- {API} || true"
    assert "over 16 MiB" in error_of(big)
    distrusts = "import ssl, urllib.request as r; c = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)"
    script = python(f"{distrusts}; r.urlopen('{API}', context=c)")
    assert "refused the sandbox's certificate" in error_of(f"{script} || true")
    mock.sandbox(setup=f"curl -d x {API} || true")
    assert "only steps can make requests" in error_of("true")


def test_it_needs_the_sandbox():
    mock.clear()
    mock.http(f"GET {API}", json=1)
    assert "`mock.http` needs `mock.sandbox()`" in error_of("true")


@pytest.mark.parametrize(
    ("request_line", "reply", "said"),
    [
        (API, {}, "a method, a space and a URL"),
        (7, {}, "as text"),
        ("GET api.shop.test", {}, "not an http:// or https:// address"),
        ("GET https://*.test", {}, "not a name or an address"),
        (f"GET {API}", {"status": 99}, "200 to 599"),
        (f"GET {API}", {"exit_code": 1}, "takes no `exit_code=`"),
        (f"GET {API}", {"headers": {"A": "x\r\nB: y"}}, "one line of text"),
        (f"GET {API}", {"headers": ["A"]}, "a mapping"),
        (f"GET {API}", {"json": 1, "stdout": ""}, "not both"),
    ],
)
def test_bad_arguments_are_explained(request_line, reply, said):
    with pytest.raises(LobsterError, match=said):
        mock.http(request_line, **reply)


@pytest.mark.usefixtures("lobster")  # for its Node
def test_a_server_inside_is_reached_and_is_no_call(project):
    project.write("page", "inside\n")
    serve = python(
        "import http.server as h, os\n"
        "server = h.HTTPServer(('127.0.0.1', 8123), h.SimpleHTTPRequestHandler)\n"
        "if not os.fork(): [server.handle_request() for _ in range(2)]"
    )
    fetch = node("console.log(await (await fetch('http://127.0.0.1:8123/page')).text())")
    mock.http("GET http://localhost:8123/mocked", stdout="mocked\n")
    curl = "curl -s http://localhost:8123/page http://localhost:8123/mocked"
    done = run(steps(f"{serve}; {curl}; {fetch}"))
    assert done.steps["a"].stdout.split() == ["inside", "mocked", "inside"]
    assert [call.url for call in done.calls] == ["http://localhost:8123/mocked"]


def test_a_server_outside_is_never_reached():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        assert "is not mocked" in error_of(f"curl http://127.0.0.1:{server.getsockname()[1]}")
        with pytest.raises(BlockingIOError):
            server.accept()


def test_exploration_fails_each_sound_request_and_checks_guards():
    mock.http(f"GET {API}", status=404)
    mock.http(f"POST {API}", status=201, json={}, guarded=True)
    report = explore(run(steps(f"curl -s {API}", f"curl -sSf -d x {API}/pay")))
    names = [
        "straight through",
        "a fails at curl",
        "b fails at curl",
        "b fails at POST api.shop.test",
    ]
    assert [path.name for path in report.paths] == names
    assert any(f"`POST {API}/pay` is guarded" in text for text in report.problems)


def test_requests_are_stored_without_secrets_and_replayed(monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "s3cret+/value")
    mock.http(f"POST {API}", status=201, headers={"Location": "/7"}, json={"id": 7})
    mock.http(f"GET {API}", status=404, stdout="[]\n")
    form = f"curl -si -H 'X-Key: unstored' -F a=b {API}/form"
    done = run(steps(f'{form}; curl -siG --data-urlencode "key=$SHOP_TOKEN" {API}'))
    posted, got = stored_calls(done)
    assert "--lobster-nb-boundary--" in posted.pop("stdin")
    assert json.loads(json.dumps(posted)) == {
        "step": "a",
        "http": f"POST {API}/form",
        "sends": {"x-key": "__REDACTED_X_KEY_HEADER__"},
        "status": 201,
        "headers": {"Location": "/7"},
        "json": {"id": 7},
    }
    assert got["http"] == f"GET {API}/?key=stand-in-for-SHOP_TOKEN"
    assert replayed(done).output == Driver.of(done).execution.output


@pytest.mark.parametrize("path", ["mocked", "unmocked"])
@pytest.mark.skipif(sys.platform != "linux", reason="it looks in /proc")
def test_a_dropped_run_leaves_no_thread_or_descriptor(path):
    def held():
        gc.collect()
        return threading.active_count(), len(os.listdir("/proc/self/fd"))

    mock.http(f"GET {API}/mocked", json=1)
    stdout_of(f"curl -s {API}/mocked")
    before = held()
    try:
        stdout_of(f"curl -s {API}/{path}")
    except LobsterError:
        assert path == "unmocked"
    eventually(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
