"""The start-up hooks, tried in real Python and Node programs, which make their own assertions."""

import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

HOOKS = Path(__file__).parents[3] / "lobster_nb" / "tools" / "box" / "hooks"
NODE = shutil.which("node")
DAY = 86400


@pytest.fixture(params=[400 * DAY + 0.5, -4000 * DAY], ids=["ahead", "behind"])
def offset(request):
    return request.param


@pytest.fixture
def run(tmp_path):
    """Runs a command under the hooks, in a folder with a file `old` that is 40 days old."""
    (tmp_path / "old").touch()
    os.utime(tmp_path / "old", (time.time() - 40 * DAY,) * 2)

    def run(*command, path=(), **machine):
        env = {
            "HOME": str(tmp_path),
            "TZ": "UTC",
            "PYTHONPATH": os.pathsep.join(map(str, [HOOKS, *path])),
            "NODE_OPTIONS": f'--require "{HOOKS / "machine.cjs"}"',
            **{f"LOBSTER_NB_{name.upper()}": str(value) for name, value in machine.items()},
        }
        done = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60
        )
        assert (done.returncode, done.stderr) == (0, ""), done.stderr
        return done.stdout.strip()

    return run


@pytest.fixture
def python(run):
    def python(code, program=sys.executable, **machine):
        start = (
            "import os, sys, time\n"
            f"NOW = {time.time()} + {machine.get('clock', 0)!r}\n"
            "def near(seconds, wanted=NOW): assert abs(seconds - wanted) < 60, (seconds, wanted)\n"
        )
        return run(program, "-c", start + textwrap.dedent(code), **machine)

    return python


@pytest.fixture
def node(run):
    if not NODE:
        pytest.skip("needs node")

    def node(code, **machine):
        start = f"""
            import assert from "node:assert/strict";
            const NOW = {(time.time() + machine.get("clock", 0)) * 1000};
            const near = (ms, wanted = NOW) => assert(Math.abs(Number(ms) - wanted) < 60000, `${{ms}}`);
        """
        return run(NODE, "--input-type=module", "-e", start + code, **machine)

    return node


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_the_folder_holds_no_other_module():
    assert [path.name for path in HOOKS.rglob("*.py")] == ["sitecustomize.py"]


def test_python_clock(python, offset):
    code = """
        import logging, pickle
        from datetime import date, datetime, timezone
        near(time.time()); near(time.time_ns() / 1e9)
        near(time.clock_gettime(time.CLOCK_REALTIME))
        near(time.clock_gettime_ns(time.CLOCK_REALTIME) / 1e9)
        near(time.mktime(time.localtime())); near(time.mktime(time.gmtime(None)))
        for text in time.ctime(), time.asctime(), time.strftime("%c"):
            near(time.mktime(time.strptime(text)))
        assert time.strftime("%Y", time.gmtime(0)) == "1970"

        class Mine(datetime): pass
        for cls in datetime, Mine:
            for now in cls.now(), cls.utcnow(), cls.today(), cls.now(tz=timezone.utc):
                assert type(now) is cls
                near(pickle.loads(pickle.dumps(now)).timestamp())
        assert date.fromtimestamp(NOW) <= date.today() <= date.fromtimestamp(NOW + 60)
        for function in time.time, os.stat, datetime.now:
            assert pickle.loads(pickle.dumps(function)) == function

        text = logging.Formatter("%(asctime)s", "%c").format(logging.makeLogRecord({}))
        near(time.mktime(time.strptime(text)))
    """
    python(code, clock=offset)


def test_pandas_follows(python):
    pytest.importorskip("pandas")
    python("import pandas; near(pandas.Timestamp.now().timestamp())", clock=400 * DAY)


def test_python_timeouts_stay_right(python, offset):
    code = """
        import asyncio, multiprocessing, queue, subprocess, threading
        near(time.clock_gettime(time.CLOCK_MONOTONIC), time.monotonic())
        for wait in [
            time.sleep,
            threading.Event().wait,
            multiprocessing.Event().wait,
            lambda t: queue.Queue().get(timeout=t),
            lambda t: multiprocessing.Queue().get(timeout=t),
            lambda t: subprocess.run(["sleep", "30"], timeout=t),
            lambda t: asyncio.run(asyncio.sleep(t)),
        ]:
            start = time.monotonic()
            try: wait(0.03)
            except (queue.Empty, subprocess.TimeoutExpired): pass
            assert 0.02 < time.monotonic() - start < 10
    """
    python(code, clock=offset)


def test_python_file_ages_stay_true(python, offset, tmp_path):
    code = """
        import pathlib, shutil
        then = NOW - 40 * 86400
        [entry] = [entry for entry in os.scandir() if entry.name == "old"]
        for s in os.stat("old"), os.lstat("old"), os.fstat(os.open("old", 0)), entry.stat(), pathlib.Path("old").stat():
            for seconds in s.st_mtime, s.st_atime, s.st_mtime_ns / 1e9, s[8]:
                near(seconds, then)
            near(s.st_ctime)
            assert s.st_size == 0 and s.st_blksize
        near(os.path.getmtime("old"), then)
        shutil.copy2("old", "copy")
        os.symlink("old", "link"); shutil.copy2("link", "link2", follow_symlinks=False)
        assert shutil.rmtree.avoids_symlink_attacks
        for name, times in ("given", (NOW, NOW)), ("touched", None):
            open(name, "w").close(); os.utime(name, times)
            near(os.path.getmtime(name))
    """
    python(code, clock=offset)
    assert (tmp_path / "copy").stat().st_mtime_ns == (tmp_path / "old").stat().st_mtime_ns
    assert (tmp_path / "given").stat().st_mtime == pytest.approx(time.time(), abs=60)


def test_bytecode_stays_valid(python, offset, tmp_path):
    write(tmp_path / "mine.py")
    cached = tmp_path / python("import mine; print(mine.__spec__.cached)")
    before = cached.stat().st_ino, cached.read_bytes()
    python("import mine", clock=offset)
    assert (cached.stat().st_ino, cached.read_bytes()) == before


def test_python_user_and_host(python):
    code = """
        import getpass, platform, pwd, socket
        entry = pwd.getpwuid(os.getuid())
        assert os.getlogin() == getpass.getuser() == entry.pw_name == "ada"
        assert entry.pw_dir == os.path.expanduser("~ada") == os.environ["HOME"]
        assert socket.gethostname() == os.uname().nodename == platform.node() == "lab"
        assert socket.getfqdn() == "lab" and socket.gethostbyname("lab") == "127.0.0.1"
        assert socket.getaddrinfo(host="lab", port=80)[0][4] == ("127.0.0.1", 80)
    """
    python(code, user="ada", host="lab")


@pytest.fixture
def project(python, tmp_path):
    """A project with a venv inside, and its copy. Gives a runner and the venv's site-packages."""
    real, copy = tmp_path / "real", tmp_path / "copy"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", real / ".venv"], check=True)
    [site] = real.glob(".venv/lib/*/site-packages")
    for folder in real, copy:
        for file in "src/pkg/__init__.py", "lone.py", site.relative_to(real) / "installed.py":
            write(folder / file, f"WHERE = {folder.name!r}")

    def where(module):
        code = f"import {module}; print({module}.WHERE)"
        return python(code, real / ".venv/bin/python", real_folder=real, folder=copy, clock=DAY)

    return where, site


def test_path_entries_move_to_the_copy(project, tmp_path):
    where, site = project
    write(tmp_path / "real/build/built.py", "WHERE = 'real'")
    write(site / "project.pth", f"{tmp_path}/real/src\n{tmp_path}/real/build\n{tmp_path}/real\n")
    assert [where("pkg"), where("lone")] == ["copy", "copy"]
    assert [where("built"), where("installed")] == ["real", "real"]


def test_a_setuptools_finder_moves_to_the_copy(project, tmp_path):
    where, site = project
    template = pytest.importorskip("setuptools.command.editable_wheel")._finder_template
    mapping = {"pkg": f"{tmp_path}/real/src/pkg", "lone": f"{tmp_path}/real/lone"}
    write(site / "__editable___p_finder.py", template("__editable__.p.finder", mapping, {}))
    write(site / "project.pth", "import __editable___p_finder as f; f.install()\n")
    assert [where("pkg"), where("lone")] == ["copy", "copy"]


def test_a_hatch_finder_moves_to_the_copy(project, tmp_path):
    where, site = project
    finder = f"""
        import importlib.util, sys
        class RedirectingFinder:
            _redirections = {{"pkg": "{tmp_path}/real/src/pkg/__init__.py"}}
            @classmethod
            def find_spec(cls, name, *rest):
                if name in cls._redirections:
                    return importlib.util.spec_from_file_location(name, cls._redirections[name])
        sys.meta_path.append(RedirectingFinder)
    """
    write(site / "editables/redirector.py", textwrap.dedent(finder))
    write(site / "project.pth", "import editables.redirector\n")
    assert where("pkg") == "copy"


def test_modules_that_were_used_before_the_hook_follow(project, python, tmp_path):
    _, site = project
    write(site / "early.pth", "import datetime, socket; datetime.datetime.now()\n")
    code = """
        import datetime, socket
        near(datetime.datetime.now().timestamp())
        assert socket.gethostname() == "lab"
    """
    python(code, tmp_path / "real/.venv/bin/python", clock=DAY, host="lab")


def test_a_hidden_sitecustomize_runs_and_a_second_hook_does_nothing(python, tmp_path):
    write(tmp_path / "theirs/sitecustomize.py", "print('theirs'); MARK = 1")
    shutil.copytree(HOOKS, tmp_path / "second")
    code = f"import sitecustomize; sitecustomize.MARK; near(time.time()); sys.path.index('{HOOKS}')"
    assert python(code, path=[tmp_path / "second", tmp_path / "theirs"], clock=DAY) == "theirs"


@pytest.mark.parametrize("clock", ["", "soon", "nan", "inf"])
def test_a_bad_clock_is_ignored(run, clock):
    now = pytest.approx(time.time(), abs=60)
    assert float(run(sys.executable, "-c", "import time; print(time.time())", clock=clock)) == now
    if NODE:
        assert float(run(NODE, "-p", "Date.now() / 1000", clock=clock)) == now


def test_node_clock(node, offset):
    code = """
        class Mine extends Date {}
        for (const now of [Date.now(), new Date(), Date.parse(Date()), new Mine()]) near(now);
        assert(new Mine() instanceof Mine && new Mine() instanceof Date);
        assert(structuredClone(new Date()) instanceof Date && new Date().constructor === Date);
        assert.equal(+new Date(0), 0);
        const format = new Intl.DateTimeFormat("en-US", { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });
        near(Date.parse(format.format()));
        near(Date.parse(format.formatToParts().map((part) => part.value).join("")));
        assert.match(format.format(0), /1970/);
        await new Promise((done) => setTimeout(done, 10));
    """
    node(code, clock=offset)


def test_node_file_ages_stay_true(node, offset, tmp_path):
    code = """
        import fs, { statSync } from "node:fs";
        import { stat, open, utimes, cp } from "node:fs/promises";
        import { promisify } from "node:util";
        const then = NOW - 40 * 86400e3, file = await open("old"), big = statSync("old", { bigint: true });
        for (const s of [statSync("old"), fs.lstatSync("old"), fs.fstatSync(file.fd), big,
                         await stat("old"), await file.stat(), await promisify(fs.stat)("old")]) {
            near(s.mtime, then); near(s.mtimeMs, then); near(s.ctime);
            assert(s.isFile() && s.mtime instanceof Date);
        }
        near(big.mtimeNs / 1000000n, then);
        assert.equal(statSync("missing", { throwIfNoEntry: false }), undefined);
        await assert.rejects(promisify(fs.stat)("missing"), { code: "ENOENT" });
        fs.cpSync("old", "copy", { preserveTimestamps: true });
        await cp("old", "copy2", { preserveTimestamps: true });
        for (const set of [(t) => fs.utimesSync("old", t, t), (t) => utimes("old", t, t), (t) => file.utimes(t, t)])
            for (const [time, wanted] of [[new Date(), NOW], [then / 1000, then], [-1, NOW]]) {
                await set(time);
                near(statSync("old").mtime, wanted);
            }
        await file.close();
    """
    node(code, clock=offset)
    for name in "copy", "copy2":
        assert (tmp_path / name).stat().st_mtime == pytest.approx(time.time() - 40 * DAY, abs=60)


def test_node_user_and_host(node):
    code = """
        import os, { hostname, userInfo } from "node:os";
        assert.deepEqual([hostname(), os.hostname(), `${os.hostname}`], ["lab", "lab", "lab"]);
        assert.deepEqual([userInfo().username, userInfo().homedir], ["ada", process.env.HOME]);
    """
    node(code, user="ada", host="lab")
