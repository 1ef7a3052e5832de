"""`--trace`: what each step of a run did, for a terminal or a program. Secrets are hidden."""

from __future__ import annotations

from collections.abc import Iterator

from lobster_nb.language import js
from lobster_nb.phrases import counted, printable, shortened
from lobster_nb.runs.execution import Execution
from lobster_nb.tools.calls import describe

_MOST_LINES = 10
_WIDTH = 200


def as_json(execution: Execution) -> list[dict[str, js.Value]]:
    history, hide = execution.history, execution.redactor().text
    calls: dict[tuple[str, ...], list[js.Value]] = {}
    for each in history.exchanges:
        code = each.reply.exit_code if each.reply else None
        entry = {"call": hide(describe(each.call)), "origin": each.origin, "exitCode": code}
        calls.setdefault(each.path, []).append(entry)
    steps = []
    for path, step in history.steps.items():
        result, changes = step.result, history.step_files.get(path, {})
        output = result.get("stdout") or js.render(
            js.coalesce(result.get("json"), result.get("response"), "")
        )
        steps.append(
            {
                "id": "/".join(path),
                "status": step.status,
                "reason": hide(step.error.message if step.error else step.reason),
                "stdout": hide(output),
                "stderr": hide(step.stderr),
                "calls": calls.get(path, []),
                "files": {hide(name): each.kind for name, each in changes.items()},
                "diffs": {
                    hide(name): hide(each.diff) for name, each in changes.items() if each.diff
                },
            }
        )
    return steps


def as_lines(execution: Execution) -> Iterator[str]:
    for step in as_json(execution):
        yield printable(f"{step['id']}: {step['status']}")
        parts = {
            "call": [f"{each['call']} ({each['origin']})" for each in step["calls"]],
            "output": step["stdout"].splitlines(),
            "stderr": [] if step["status"] == "error" else step["stderr"].splitlines(),
            "because": step["reason"].splitlines()[-_MOST_LINES:],  # a traceback ends in its cause
            "file": [f"{name} ({kind})" for name, kind in step["files"].items()],
            "change": [line for diff in step["diffs"].values() for line in diff.splitlines()],
        }
        for label, lines in parts.items():
            for line in lines[:_MOST_LINES]:
                yield f"  {label:8}{printable(shortened(line, _WIDTH), ' ')}"
            if len(lines) > _MOST_LINES:
                yield f"  {label:8}… and {counted(len(lines) - _MOST_LINES, 'more line')}"
