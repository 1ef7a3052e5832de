import os
import shutil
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

REFERENCE = Path(__file__).parent.parent / ".reference"
FOLDERS = [sysconfig.get_path("scripts"), REFERENCE / "node/bin", REFERENCE / "node_modules/.bin"]
os.environ["PATH"] = os.pathsep.join([*map(str, FOLDERS), os.environ["PATH"]])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI allows no skip: {report.longrepr}"
    return report


def require(program):
    return shutil.which(program) or pytest.skip(f"needs `{program}`: {HOW_TO_GET[program]}")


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
def jq():
    return require("jq")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """An empty project as the current folder, with its own home, state and programs."""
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
def shell(project, monkeypatch):
    """A real IPython shell with the extension loaded."""
    from IPython.core.interactiveshell import InteractiveShell
    from support import Shell
    from traitlets.config import Config

    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    ipython = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    yield Shell(ipython)
    InteractiveShell.clear_instance()
