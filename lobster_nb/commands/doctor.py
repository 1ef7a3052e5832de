"""`doctor`: whether this machine and an OpenClaw config are ready."""

from __future__ import annotations

import json
from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from lobster_nb import files
from lobster_nb.commands.frontend import Notebook, Outcome
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import RequestError
from lobster_nb.openclaw.doctor import examine


def add_options(parser: Parser, in_notebook: bool) -> None:
    add = parser.add_argument
    add("--config", metavar="FILE", help="an openclaw.json (~/.openclaw/openclaw.json)")
    add("--agent", metavar="ID", help="check for this agent")
    add("--workflow", metavar="PATH", help="check what this workflow needs, and nothing else")
    add("--cwd", metavar="FOLDER", help="with --workflow, the `cwd` of its request")
    add("--self-test", action="store_true", help="try the walls and ordinary scripts here")
    add("--format", choices=["text", "json"], default="text")


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    # A problem is not raised: it depends on the machine, and should not stop Run All.
    with notebook.showing_progress():
        outcome = _examine(options, files.locate)
    print(outcome.text)


def in_terminal(options: Namespace) -> int:
    return _examine(options, Path).to_terminal()


def _examine(options: Namespace, locate: Callable[[str], Path]) -> Outcome:
    if options.self_test:
        return _self_test(options)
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


def _self_test(options: Namespace) -> Outcome:
    from lobster_nb.openclaw.self_test.report import self_test

    for name in ("config", "agent", "workflow", "cwd"):
        if getattr(options, name):
            raise RequestError(f"`--self-test` tries only this machine. Leave out `--{name}`.")
    report = self_test()
    if options.format == "json":
        rows = [row._asdict() for row in report.rows]
        whole = {"ok": report.ok, "machine": report.machine, "rows": rows}
        return Outcome(json.dumps(whole, indent=2, ensure_ascii=False), report.ok)
    return Outcome(report.text, report.ok)
