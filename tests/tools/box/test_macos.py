"""The code for a Mac, on Linux: with Bash as `sh`, no supervisor, and no program that a Mac lacks."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support import REPOSITORY, steps

from lobster_nb import mock, run
from lobster_nb.tools import shim
from lobster_nb.tools.box import levels, macos, pool

STOCK = "bash cat curl dirname env git grep head id ls mkdir mv printenv rm sed sort tr"
# As Apple's does, it ignores TMPDIR unless it is given a template.
MKTEMP = '#!/bin/sh\nTMPDIR=/var/folders/T exec {} "$@"\n'


def pipe_at(process, descriptor):
    return os.stat(f"/proc/{process}/fd/{descriptor}").st_ino


@pytest.fixture
def mac(copied, monkeypatch, tmp_path):
    if sys.platform == "darwin":
        yield copied
        return
    stock = tmp_path / "stock"
    stock.mkdir()
    for name in STOCK.split():
        (stock / name).symlink_to(shutil.which(name))
    (stock / "sh").symlink_to(shutil.which("bash"))
    (stock / "python3").symlink_to(os.path.realpath(sys.executable))
    stand_in = shlex.join([sys.executable, str(REPOSITORY / "tests/data/sandbox_exec.py")])
    (stock / "sandbox-exec").write_text(f'#!/bin/sh\nexec {stand_in} "$@"\n')
    (stock / "mktemp").write_text(MKTEMP.format(shutil.which("mktemp")))
    for name in ("sandbox-exec", "mktemp"):
        (stock / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{copied.bin}:{stock}")
    (copied.home / ".profile").write_text(f"PATH={shlex.quote(os.environ['PATH'])}\n")
    for name, module in list(sys.modules.items()):
        if name.startswith("lobster_nb.tools.") and hasattr(module, "SHELL"):
            monkeypatch.setattr(module, "SHELL", str(stock / "sh"))
    monkeypatch.setattr(shim, "_IS_DASH", False)
    monkeypatch.setattr(macos, "is_here", lambda: True)
    monkeypatch.setattr(macos, "SANDBOX_EXEC", str(stock / "sandbox-exec"))
    monkeypatch.setattr(macos, "_pipe_at", pipe_at)
    monkeypatch.setattr(levels, "_FAULTS", {})
    monkeypatch.setattr(levels, "_SHARED", {})
    pool.close_all()
    yield copied
    pool.close_all()
    levels._close_all()


@pytest.fixture(params=["mac", "copied"])
def either_system(request):
    return request.getfixturevalue(request.param)


def stdout_of(script, **fields):
    return run(steps({"run": script, **fields})).steps["a"].stdout


def test_the_profile_denies_first_and_keeps_paths_out_of_its_text():
    *words, profile = macos.launcher(Path('/private/tmp/a")(allow default'), [8001])
    assert words == ["/usr/bin/sandbox-exec", "-D", 'FOLDER=/private/tmp/a")(allow default', "-p"]
    assert profile.startswith("(version 1)\n(deny default)\n")
    assert "(allow default" not in profile
    assert profile.endswith('(allow network-outbound (remote tcp "localhost:8001"))\n')
    rules = re.sub(r'(?m)^;.*|"[^"]*"', "", profile)
    assert rules.count("(") == rules.count(")")


def test_a_plain_mocked_run(mac):
    mock.command("inbox")(lambda call: call.stdin + call.env["WHO"])
    script = """WHO=old; cmd=inbox; WHO=me $cmd <<END
hello
END
echo " $WHO $?"; cmd=false; A=1 $cmd || echo "${A-unset}" """
    assert stdout_of(script) == "hello\nme old 0\nunset\n"
    assert levels._FAULTS == {"sandbox-exec": ""}


def test_ordinary_work_in_the_sandbox(mac):
    real = mac.write("real", "kept")
    mac.program("./job.sh", 'for f in "$(mktemp)" "$(mktemp -d -t job)"; do dirname "$f"; done')
    mock.sandbox()
    mock.http("GET https://api.shop.test/orders", stdout="7")
    script = f"""set -e; [ "$(./job.sh | sort -u)" = "$TMPDIR" ]; [ -f "$(mktemp)" ]
(echo oops >'{real}') 2>/dev/null || echo denied
git init -q made; python3 -c 'print(1)'; curl -fsS https://api.shop.test/orders"""
    assert stdout_of(script) == "denied\n1\n7"
    assert real.read_text() == "kept"


def test_a_mock_sees_the_same_input_on_both_systems_and_leaves_it(either_system):
    either_system.write("list", "1\n2\n")
    loop = "while read -r x; do notify $x; done"
    either_system.program("./each.sh", f"cat list | {loop}; {loop} <list; {loop}")
    either_system.program("./own.sh", "echo own | send; echo handed | sh -c send")
    mock.sandbox()
    mock.command("notify")(lambda call: f"{call.argv[1]}:{call.stdin.strip()} ")
    mock.command("send")(lambda call: call.stdin)
    printed = stdout_of("./each.sh; ./own.sh", stdin="1\n2\n")
    assert printed == "1: 2: 1:2 2: 1:2 2: own\nhanded\n"


@pytest.mark.parametrize("width", [1, 5000])
def test_a_loop_that_calls_a_mock_through_a_function_keeps_its_lines(either_system, width):
    either_system.write("list", "".join(f"{n} {'x' * width}\n" for n in "123"))
    script = (
        'tell() { notify "$1"; }; cat list | while read -r x _; do tell $x; done; echo 4 | notify'
    )
    either_system.program("./each.sh", script)
    mock.command("notify")(lambda call: "".join(call.argv[1:]) or call.stdin)
    assert stdout_of(script) == "1234\n"
    mock.sandbox()
    assert stdout_of("./each.sh") == "1234\n"


def test_a_mock_does_not_wait_for_a_socket_that_stays_open(either_system):
    code = "import socket, subprocess; a, b = socket.socketpair(); a.send(b'hi')\n"
    either_system.write("ask.py", f"{code}subprocess.run(['notify'], stdin=b)")
    mock.sandbox()
    mock.command("notify")(lambda call: call.stdin)
    assert stdout_of("python3 ask.py") == "hi"


def test_a_mock_does_not_wait_for_a_pipe_that_stays_open(either_system):
    code = "from subprocess import PIPE, Popen\np = Popen(['notify'], stdin=PIPE, bufsize=0)\n"
    either_system.write("ask.py", f"{code}p.stdin.write(b'hi'); p.wait()")
    mock.sandbox()
    mock.command("notify")(lambda call: call.stdin)
    assert stdout_of("python3 ask.py") == "hi"
