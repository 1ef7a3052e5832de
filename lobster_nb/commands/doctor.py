"""`doctor`: whether this machine and an OpenClaw config are ready."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands.frontend import Notebook, Outcome
from lobster_nb.commands.parser import Parser
from lobster_nb.openclaw.doctor import examine


def add_options(parser: Parser, in_notebook: bool) -> None:
    add = parser.add_argument
    add("--config", metavar="FILE", help="an openclaw.json (~/.openclaw/openclaw.json)")
    add("--agent", metavar="ID", help="check for this agent")
    add("--workflow", metavar="PATH", help="check what this workflow needs, and nothing else")
    add("--cwd", metavar="FOLDER", help="with --workflow, the `cwd` of its request")
    add("--format", choices=["text", "json"], default="text")


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    # A problem is not raised: it depends on the machine, and should not stop Run All.
    print(_examine(options, files.locate).text)


def in_terminal(options: Namespace) -> int:
    return _examine(options, Path).to_terminal()


def _examine(options: Namespace, locate: Callable[[str], Path]) -> Outcome:
    config = locate(options.config) if options.config else None
    if options.workflow:
        from lobster_nb.openclaw.doctor import examine_workflow

        checks = list(
            examine_workflow(locate(options.workflow), config, options.agent, options.cwd)
        )
    else:
        checks = list(examine(config, options.agent))
    ok = all(check.result != "problem" for check in checks)
    if options.format == "json":
        report = {"ok": ok, "checks": [check._asdict() for check in checks]}
        return Outcome(json.dumps(report, indent=2, ensure_ascii=False), ok)
    return Outcome("\n".join(f"{check.result:8} {check.text}" for check in checks), ok)
