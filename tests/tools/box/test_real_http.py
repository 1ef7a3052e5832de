"""`--real-http`, with real clients. Every server is the test's own, on loopback."""

import base64
import gzip
import json
import re
import ssl
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import parse_qs, quote, urlsplit

import pytest
import trustme
from support import cli, steps

from lobster_nb import LobsterError, explore, mock, run

TOKEN, SESSION, COOKIE = "Zk3+q8/Xw1Lm9=Tt4Rb7", "f9Qa2Lx7Vb4Nc8Md1Ke5", "c7Hs3Jd9Wq2Pz6Yt4Ur8"
PICTURE = bytes(range(256))
ORDERS = """\
import gzip, json, os, re, sys
from urllib.request import Request, urlopen

url, orders = sys.argv[1] + "/orders", []
while url:
    headers = {"Authorization": "Bearer " + os.environ["SHOP_TOKEN"], "Accept-Encoding": "br, gzip"}
    page = urlopen(Request(url, headers=headers))
    orders += json.loads(gzip.decompress(page.read()))
    url = "".join(re.findall("<(.*)>", page.headers.get("Link", "")))
print(json.dumps({"total": sum(order["total"] for order in orders)}))
"""


class Shop(BaseHTTPRequestHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        seen, parts = self.server.seen, urlsplit(self.path)
        seen.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        query, status, headers, reply = parse_qs(parts.query), 200, {}, b"{}"
        if parts.path == "/orders" and self.headers["authorization"] != f"Bearer {TOKEN}":
            status = 401
        elif parts.path == "/orders":
            page = int(query.get("page", [1])[0])
            reply = gzip.compress(json.dumps([{"id": page, "total": 10 * page}]).encode())
            headers = {"Content-Encoding": "gzip", "Content-Type": "application/json"}
            if page < 3:
                link = f"{self.server.url}/orders?page={page + 1}&key={quote(TOKEN, safe='')}"
                headers["Link"] = f'<{link}>; rel="next"'
        elif parts.path == "/login":
            reply = json.dumps({"access_token": SESSION, "echo": COOKIE}).encode()
            headers["Set-Cookie"] = f"sid={COOKIE}; Path=/"
        elif parts.path == "/away":
            status, headers = 302, {"Location": query["to"][0]}
        elif parts.path in ("/count", "/picture", "/bait"):
            reply = {"/picture": PICTURE, "/bait": b"stand-in-for-SHOP_TOKEN"}.get(
                parts.path, b"%d" % len(seen)
            )
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(reply)

    do_GET = do_POST = answer

    def log_message(self, *_):
        pass


@contextmanager
def serving(authority=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Shop) as server:
        server.seen, server.url = [], f"http://127.0.0.1:{server.server_port}"
        if authority:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            authority.issue_cert("127.0.0.1").configure_cert(context)
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.url = server.url.replace("http", "https")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(autouse=True)
def variables(project, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", TOKEN)
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture
def shop(confined):
    with serving() as server:
        yield server


def failure_of(text, **options):
    with pytest.raises(LobsterError) as caught:
        run(text, **options)
    return str(caught.value)


def stored_in(project):
    return "".join(path.read_text() for path in project.root.glob("*.yaml"))


def test_a_paged_api_goes_from_real_requests_to_a_strict_test(either_level, project, monkeypatch):
    project.write("orders.py", ORDERS)
    with serving() as shop:
        project.write("sum.lobster", steps(f"python3 orders.py {shop.url}"))
        done = cli("test", "sum.lobster", "--update", "--real-http", f"GET {shop.url}/orders")
    assert done.returncode == 0, done.stdout + done.stderr
    pages = [parse_qs(urlsplit(each.path).query) for each in shop.seen]
    assert pages == [{}, {"page": ["2"], "key": [TOKEN]}, {"page": ["3"], "key": [TOKEN]}]
    assert TOKEN[-6:] not in stored_in(project) and "60" in stored_in(project)
    monkeypatch.delenv("SHOP_TOKEN")
    strict = cli("test", "sum.lobster", "--strict")
    assert strict.returncode == 0, strict.stdout
    project.write("orders.py", ORDERS.replace("sum(", "max("))
    assert cli("test", "sum.lobster").returncode == 1


def test_stand_ins_become_the_real_values_wherever_a_request_has_them(shop, monkeypatch):
    monkeypatch.setenv("HOOK", shop.url.replace("//", "//ann:p%40ss@") + f"/in/{SESSION}")
    script = f"""
        curl -s -u "ann:$SHOP_TOKEN" -d "key=$SHOP_TOKEN" {shop.url}/form
        curl -s -d "{{\\"key\\": \\"$SHOP_TOKEN\\"}}" "$HOOK"
        curl -s {shop.url}/picture | curl -s -F "file=@-" {shop.url}/upload
        echo "$SHOP_TOKEN"
    """
    done = run(steps(script), real_http=[f"POST {shop.url}", f"GET {shop.url}"])
    form, hook, _, upload = shop.seen
    pairs = [base64.b64decode(each.headers["authorization"][6:]).decode() for each in (form, hook)]
    assert pairs == [f"ann:{TOKEN}", "ann:p@ss"]
    assert parse_qs(form.body.decode()) == {"key": [TOKEN]}
    assert (hook.path, json.loads(hook.body)) == (f"/in/{SESSION}", {"key": TOKEN})
    assert PICTURE in upload.body
    assert done.steps["a"].stdout.endswith("stand-in-for-SHOP_TOKEN\n")


def test_a_server_cannot_ask_for_a_secret_by_its_stand_in(shop):
    script = f'curl -s "{shop.url}/next?cursor=$(curl -s {shop.url}/bait)"'
    run(steps(script), real_http=[f"GET {shop.url}"])
    assert shop.seen[1].path == "/next?cursor=stand-in-for-SHOP_TOKEN"


def test_a_new_token_or_cookie_works_and_is_not_kept(shop, project):
    script = (
        f"said=$(curl -fs -c $TMPDIR/jar {shop.url}/login) && curl -fs -b $TMPDIR/jar -o me.bin "
        f"""-H "Authorization: Bearer $(echo "$said" | cut -d'"' -f4)" {shop.url}/picture"""
    )
    project.write("me.lobster", steps(script))
    done = cli("test", "me.lobster", "--update", "--real-http", f"GET {shop.url}")
    assert done.returncode == 0, done.stdout
    sent = shop.seen[1].headers
    assert (sent["authorization"], sent["cookie"]) == (f"Bearer {SESSION}", f"sid={COOKIE}")
    assert SESSION not in stored_in(project) and COOKIE not in stored_in(project)
    assert cli("test", "me.lobster").returncode == 0 and len(shop.seen) == 2


def test_a_poll_is_sent_each_time_and_a_test_gets_its_replies_in_order(shop):
    poll = f"for n in 1 2 3; do curl -fs {shop.url}/count || exit 1; done"
    done = run(steps(poll), real_http=[f"GET {shop.url}/count"])
    first = explore(done).paths[0]
    assert done.output == [123] and first.status == "ok" and len(shop.seen) == 3
    assert first._execution.output == [123]


def test_nothing_else_is_sent(shop):
    named = {"real_http": [f"GET {shop.url}/away"]}
    with serving() as other:
        for script in (
            f"curl -sL {shop.url}/away?to={other.url}/",
            f"curl -s -d x {shop.url}/away",
            f"curl -s --path-as-is {shop.url}/away/../count",
        ):
            assert "was not sent" in failure_of(steps(f"{script} || true"), **named)
        assert '/away"` does not match' in failure_of(steps(f"curl {shop.url}/awya"), **named)
    assert not other.seen and len(shop.seen) == 1


def test_a_closer_mock_wins_and_a_pattern_that_sent_nothing_is_named(shop, capsys):
    mock.http(f"GET {shop.url}/count", json=7)
    text = steps(f"curl -s {shop.url}/count")
    assert run(text, real_http=[f"GET {shop.url}"]).output == [7]
    assert "sent nothing" in capsys.readouterr().err
    assert run(text, real_http=[f"GET {shop.url}/count"]).output == [1]
    assert "needs a method" in failure_of(text, real_http=[shop.url])


def test_a_request_behind_a_gate_needs_an_approval_that_saw_it(shop):
    text = steps(f"curl -s {shop.url}/count", {"approval": "Go?"}, f"curl -s -d x {shop.url}/count")
    named = {"real_http": [f"GET {shop.url}", f"POST {shop.url}"]}
    assert "approved in advance" in failure_of(text, answers={"b": "approve"}, **named)
    paused = run(text, **named)
    assert "a test sends nothing" in repr(explore(paused)) and len(shop.seen) == 2
    assert paused.approve().output == [3]


def test_the_users_proxy_and_authority_are_used(shop, project, monkeypatch):
    authority = trustme.CA()
    with serving(authority) as secure:
        text, named = steps(f"curl -s {secure.url}/count"), [f"GET {secure.url}"]
        assert "set SSL_CERT_FILE" in failure_of(text, real_http=named)
        project.write("ca.pem", authority.cert_pem.bytes().decode())
        monkeypatch.setenv("SSL_CERT_FILE", str(project.root / "ca.pem"))
        assert run(text, real_http=named).output == [1]
    with serving() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        text, named = steps(f"curl -s {shop.url}/count"), [f"GET {shop.url}"]
        run(text, real_http=named)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        run(text, real_http=named)
    assert [each.path for each in (*proxy.seen, *shop.seen)] == [f"{shop.url}/count", "/count"]


def test_a_cell_keeps_its_replies_after_a_failure_and_without_the_flag(shop, shell):
    def cell(flags, last):
        return f"%%lobster job {flags}\n{steps(f'curl -fs {shop.url}/count', last)}"

    flag = f'--real-http "GET {shop.url}"'
    shell.run("%load_ext lobster_nb")
    failed = shell.attempt(cell(flag, "exit 3"))
    assert failed.error and f"Sent for real:\n  a: GET {shop.url}/count → HTTP 200" in failed.text
    for flags in (f"{flag} --from b", ""):
        again = shell.run(cell(flags, "echo 5"))
        assert "kept from an earlier run" in again.text and "Sent for real" not in again.text
    shell.run("%lobster export job")
    assert len(shop.seen) == 1
    assert "Sent for real" in shell.run(cell(flag, "echo 5")).text and len(shop.seen) == 2


def test_the_command_saves_the_replies_of_a_failed_run(shop, project, monkeypatch, tmp_path):
    monkeypatch.setattr(
        tempfile,
        "mkstemp",
        lambda *a, real=tempfile.mkstemp, **k: real(*a, **{"dir": tmp_path} | k),
    )
    project.write("orders.py", ORDERS.replace("sum(", "summ("))
    project.write("sum.lobster", steps(f"python3 orders.py {shop.url}"))
    failed = cli("run", "sum.lobster", "--real-http", f"GET {shop.url}")
    saved = re.search(r"--pin (\S+)`", failed.stderr)[1]
    project.write("orders.py", ORDERS)
    done = cli("test", "sum.lobster", "--update", "--pin", saved)
    assert done.returncode == 0 and len(shop.seen) == 3, done.stdout


def test_https_to_a_host_with_an_underscore_can_be_mocked(confined):
    mock.sandbox()
    mock.http("GET https://my_shop.test/", json=1)
    fetch = "from urllib.request import urlopen; print(urlopen('https://my_shop.test').status)"
    done = run(steps("curl -sS https://my_shop.test", f'python3 -c "{fetch}"'))
    assert (done.steps["a"].json, done.output) == (1, [200])
