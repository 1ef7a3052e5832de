import os
import shutil
import signal
import sys
import sysconfig
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from support import HOW_TO_GET, Project

import lobster_nb

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("EXAMPLES", "100")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

collect_ignore = ["data/release"]  # it has tests of its own, with the upgrade step

# A shell ignores SIGINT in a background job, and the commands under test would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

REFERENCE = Path(__file__).parent.parent / ".reference"
FOLDERS = [sysconfig.get_path("scripts")]
FOLDERS += [REFERENCE / name for name in ("node/bin", "node_modules/.bin")]
FOLDERS += [REFERENCE / name / "bin" for name in ("bubblewrap", "actionlint")]
FULL_PATH = os.pathsep.join([*map(str, FOLDERS), os.environ["PATH"]])
os.environ["PATH"] = FULL_PATH


def skip_unless_linux(why):
    if sys.platform != "linux":
        pytest.skip(f"needs Linux: {why}")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("linux"):
        skip_unless_linux(*mark.args)


def may_skip(reason):
    """CI allows no skip, unless it says that its system lacks something. Our own setup must not."""
    if not os.environ.get("CI"):
        return True
    return bool(os.environ.get("LOBSTER_NB_TEST_MAY_SKIP")) and "make reference" not in reason


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and not may_skip(str(report.longrepr)):
        report.outcome, report.longrepr = "failed", f"CI allows no skip: {report.longrepr}"
    return report


def require(program):
    found = shutil.which(program, path=FULL_PATH)
    return found or pytest.skip(f"needs `{program}`: {HOW_TO_GET[program]}")


@pytest.fixture(scope="session")
def lobster():
    require("node")
    return require("lobster")


@pytest.fixture(scope="session")
def openclaw(lobster):
    return require("openclaw")


@pytest.fixture(scope="session")
def chromium():
    return require("chromium")


@pytest.fixture
def actionlint():
    return require("actionlint")


@pytest.fixture
def jq():
    return require("jq")


@pytest.fixture(scope="session")
def path_without_lobster(tmp_path_factory):
    """PATH, where a folder that holds `lobster` gives way to links to its other programs."""
    folders = []
    for folder in map(Path, FULL_PATH.split(os.pathsep)):
        if os.path.exists(folder / "lobster"):
            links = tmp_path_factory.mktemp("programs")
            for program in folder.absolute().iterdir():
                if program.name != "lobster":
                    (links / program.name).symlink_to(program)
            folder = links
        folders.append(str(folder))
    return os.pathsep.join(folders)


@pytest.fixture
def project(tmp_path, monkeypatch, request, path_without_lobster):
    """An empty project as the current folder, with its own home, state and programs.

    An export replays its scenarios on real Lobster if it finds one, which is slow. So only a test
    that asks for the `lobster` fixture has it on PATH.
    """
    if "lobster" not in request.fixturenames:
        monkeypatch.setenv("PATH", path_without_lobster)
    made = Project(tmp_path.resolve() / "项目 one")
    for name in list(os.environ):
        if name.startswith(("LOBSTER_", "OPENCLAW_", "CLAWD_")):
            monkeypatch.delenv(name)
    monkeypatch.chdir(made.root)
    monkeypatch.setenv("HOME", str(made.home))
    monkeypatch.setenv("LOBSTER_STATE_DIR", str(made.state))
    monkeypatch.setenv("PATH", f"{made.bin}{os.pathsep}{os.environ['PATH']}")
    lobster_nb.mock.clear()
    yield made
    lobster_nb.mock.clear()


@pytest.fixture
def confined(project):
    """A project on a machine that can confine a run."""
    from lobster_nb.tools.box.levels import ability_here

    skip_unless_linux("only it has namespaces")
    require("bwrap")
    ability = ability_here()
    if ability.level != "confined":
        pytest.skip(f"needs confinement: {ability.why_not_better}")
    return project


@pytest.fixture
def copied(project, monkeypatch):
    """A project that is run as on a machine with no bubblewrap."""
    monkeypatch.setenv("LOBSTER_NB_SANDBOX", "copied")
    return project


@pytest.fixture(params=["confined", "copied"])
def either_level(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def shell(project, monkeypatch):
    """A real IPython shell with the extension loaded."""
    from IPython.core.interactiveshell import InteractiveShell
    from support import Shell
    from traitlets.config import Config

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    ipython = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    yield Shell(ipython)
    InteractiveShell.clear_instance()
