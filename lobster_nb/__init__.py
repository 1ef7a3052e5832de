"""Write, test and export OpenClaw Lobster workflows in a notebook.

The names in `__all__` are the public interface. Every submodule is private.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from IPython.core.interactiveshell import InteractiveShell

    from lobster_nb.checks.finding import Finding
    from lobster_nb.checks.lint import lint
    from lobster_nb.engine.ports import Reply
    from lobster_nb.errors import LobsterError
    from lobster_nb.explorer.report import Report
    from lobster_nb.explorer.search import explore
    from lobster_nb.exporter.export import export
    from lobster_nb.openclaw.requests import invoke
    from lobster_nb.runs.launch import resume, run
    from lobster_nb.runs.run import Run
    from lobster_nb.tools.calls import Call
    from lobster_nb.tools.mocked.mocks import Mocks, mock

__version__ = "0.3.0"
__all__ = [
    "Call",
    "Finding",
    "LobsterError",
    "Mocks",
    "Reply",
    "Report",
    "Run",
    "explore",
    "export",
    "invoke",
    "lint",
    "mock",
    "resume",
    "run",
]

# Each name is imported on first use, so that loading the extension and the command stay quick.
_HOMES = {
    "explorer.search": ("explore",),
    "explorer.report": ("Report",),
    "exporter.export": ("export",),
    "checks.finding": ("Finding",),
    "checks.lint": ("lint",),
    "engine.ports": ("Reply",),
    "errors": ("LobsterError",),
    "runs.launch": ("resume", "run"),
    "openclaw.requests": ("invoke",),
    "runs.run": ("Run",),
    "tools.calls": ("Call",),
    "tools.mocked.mocks": ("Mocks", "mock"),
}


def _load(name: str) -> object:
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"{__name__}.{home}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


if not TYPE_CHECKING:  # or a type checker would accept any name
    __getattr__ = _load


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: InteractiveShell) -> None:
    importlib.import_module(f"{__name__}.notebook.magics").register(shell)
