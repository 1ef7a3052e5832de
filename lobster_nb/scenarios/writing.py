"""Writing scenarios from the paths that the explorer found."""

from __future__ import annotations

import os
import re
import textwrap
from collections.abc import Iterable
from pathlib import Path

from lobster_nb.engine.gates import PREVIEW_LENGTH, Pause
from lobster_nb.explorer.report import ExploredPath
from lobster_nb.language import js
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.history import Decision
from lobster_nb.scenarios.format import LOCATIONS, SETTINGS, VERSION, fingerprint
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY
from lobster_nb.tools.recorded.recording import store_calls
from lobster_nb.tools.recorded.stored_yaml import Block, dump

# Settings that a scenario holds even if the workflow's text does not name them.
_KEPT_SETTINGS = re.compile(
    r"LOBSTER_(PI_)?LLM_(?!.*TOKEN)|LLM_TASK_|LOBSTER_APPROVAL_(REQ|INIT)|(GOG|LOBSTER_OPENCLAW)_BIN$"
)
_HEADER = """\
# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
"""


def scenarios_of(paths: Iterable[ExploredPath]) -> list[Block]:
    """One scenario a path. A call that fails in every round of a loop is kept for the first.

    Paths have most of their calls in common. Equal calls and previews are made one object,
    which the YAML writer spells once, with an anchor, and then refers to.
    """
    shared: dict[str, Block] = {}
    names: set[str] = set()
    scenarios = []
    for path in paths:
        if path._repeats_another:
            continue
        scenario = _scenario_of(path._execution)
        scenario["calls"] = [shared.setdefault(js.stringify(c), c) for c in scenario["calls"]]
        for answer in scenario.get("answers", []):
            if shows := answer.get("shows"):
                answer["shows"] = shared.setdefault(js.stringify(shows), Block(shows))
        # Names must be unique, and redacting or shortening an answer can make two of them equal.
        name = base = path._execution.redactor().text(path.name)
        while name in names:
            name = f"{base} ({len(names) + 1})"
        names.add(name)
        scenarios.append(
            Block(name=name, generated=fingerprint({"name": name, **scenario}), **scenario)
        )
    return scenarios


def _scenario_of(execution: Execution) -> Block:
    """A finished run as a scenario, with secrets redacted and empty fields left out."""
    options, redactor = execution.options, execution.redactor()
    stored = store_calls(execution.history, redactor)
    expect = Block(status=execution.status)
    if execution.status == "ok":
        expect["output"] = redactor.value(js.plain(execution.output))
    cwd = ""
    if options.folder != options.root:
        cwd = str(options.folder.relative_to(options.root))
    allowed = []
    if execution.tools.responder:
        allowed = sorted(execution.tools.responder.allowed)
    optional = {
        "args": redactor.value(dict(options.args)),
        "cwd": cwd,
        "env": redactor.value(_inherited(execution)),
        "allow": allowed,
        "answers": [redactor.value(_store_decision(each)) for each in execution.history.decisions],
    }
    return Block({key: value for key, value in optional.items() if value}, **stored, expect=expect)


def _inherited(execution: Execution) -> dict[str, str]:
    """The variables of this machine that the workflow reads, which a replay elsewhere needs."""
    texts = [execution.program.text, *(source.text for source in execution.sub_workflows.values())]
    # Any `$NAME` in the text counts, except those that every shell has its own value for.
    named = set(re.findall(r"\$\{?([A-Za-z_]\w*)", "\n".join(texts))) - {"PATH", "PWD", "_"}
    inherited = {}
    for name, value in sorted(os.environ.items()):
        if _KEPT_SETTINGS.match(name) or (name in named and not LOCATIONS.fullmatch(name)):
            inherited[name] = value
            if SETTINGS.match(name) and name.endswith("_URL"):
                inherited[name] = MOCK_GATEWAY  # a replay must never reach the real one
    return inherited


def _store_decision(decision: Decision) -> dict[str, js.Value]:
    """A gate's entry in `answers`: what it asked and showed, and what was answered."""
    pause, answer, _ = decision
    stored = {"gate": pause.gate, "prompt": pause.request["prompt"], **_shown(pause)}
    if answer.kind == "respond":
        stored["response"] = answer.response
    else:
        stored["answer"] = answer.kind
    if answer.by:
        stored["by"] = answer.by
    return stored


def _shown(pause: Pause) -> dict[str, js.Value]:
    """What the gate showed, if a replay of the exported file would show the same."""
    items, preview = pause.request.get("items"), pause.request.get("preview")
    if items and isinstance(items, list):
        return {"shows": {"items": items}}
    # An inline gate's preview changes in export, and one that was cut may end in half a secret.
    is_stable = pause.stage is None and len(js.units(js.to_text(preview))) < PREVIEW_LENGTH
    if preview and is_stable:
        return {"shows": {"preview": preview}}
    return {}


def scenario_file_text(workflow: Path, generated: list[Block], kept: dict[str, str]) -> str:
    """The file's text. A kept scenario replaces a generated one of the same name."""
    head = dump(Block(version=VERSION, workflow=workflow.name))
    fresh = [each for each in generated if each["name"] not in kept]
    parts = []
    if fresh:
        # A blank line goes between scenarios.
        parts.append(re.sub(r"(?m)(?<=\n)^- name:", "\n- name:", dump(fresh)))
    parts.extend(kept.values())
    listed = textwrap.indent("\n".join(parts), "  ", lambda line: line != "\n")
    return f"{_HEADER}{head}scenarios:\n{listed}"
