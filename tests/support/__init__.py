"""Real parts for tests. The ones that most tests need can be imported from here."""

from support.in_process import cli
from support.machine import HOW_TO_GET, REPOSITORY
from support.processes import approve, command, envelope, eventually, is_alive, pid_in, run_file
from support.project import Project
from support.server import http_server
from support.shell import WIDGET, CellOutput, Shell, open_widgets
from support.workflows import BACKUPS, PRUNE, mock_backups, steps

__all__ = [
    "BACKUPS",
    "HOW_TO_GET",
    "PRUNE",
    "REPOSITORY",
    "WIDGET",
    "CellOutput",
    "Project",
    "Shell",
    "approve",
    "cli",
    "command",
    "envelope",
    "eventually",
    "http_server",
    "is_alive",
    "mock_backups",
    "open_widgets",
    "pid_in",
    "run_file",
    "steps",
]
