"""The scenario file: each path's args, answers, tool calls and result."""

from __future__ import annotations

import hashlib
import os
import re
import textwrap
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from lobster_nb import files
from lobster_nb.engine.gates import PREVIEW_LENGTH, Answer, Pause
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.explorer import report
from lobster_nb.language import js
from lobster_nb.language.source import WORKFLOW_SUFFIXES
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import read_document
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.history import Decision
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY
from lobster_nb.tools.recorded.recording import Calls, store_calls
from lobster_nb.tools.recorded.stored_yaml import Block, Stored, dump, read_stored

VERSION = 1
SUFFIX = ".scenarios.yaml"
# Variables that change what Lobster does. A scenario holds those it needs and inherits none.
SETTINGS = re.compile(r"LOBSTER_|LLM_TASK_|OPENCLAW_|CLAWD_|GOG_BIN$")
_KEPT_SETTINGS = re.compile(
    r"LOBSTER_(PI_)?LLM_(?!.*TOKEN)|LLM_TASK_|LOBSTER_APPROVAL_(REQ|INIT)|(GOG|LOBSTER_OPENCLAW)_BIN$"
)
LOCATIONS = re.compile(r"LOBSTER_(SHELL|STATE_DIR|CACHE_DIR)")
_HEADER = """\
# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
"""


class Shown(Stored):
    items: list[Any] | None = None
    preview: Any = None


class GateAnswer(Stored):
    """The answer to one gate. What it asks and shows is checked if it is given."""

    gate: str = ""
    prompt: Any = None
    shows: Shown = Field(default_factory=Shown)
    answer: Literal["approve", "reject", "respond", "cancel"] = "respond"
    response: Any = None
    by: str = ""

    @property
    def as_answer(self) -> Answer:
        return Answer(self.answer, self.response, self.by)


class Expected(Stored):
    status: Literal["ok", "cancelled", "error", "needs_approval", "needs_input"]
    output: list[Any] | None = None


class Scenario(Calls):
    name: str
    generated: str = ""
    args: dict[str, Any] = {}
    cwd: str = ""
    env: dict[str, str] = {}
    allow: list[str] = []
    answers: list[GateAnswer] = []
    expect: Expected

    @field_validator("answers", mode="before")
    @classmethod
    def _expand_words(cls, answers: Any) -> Any:
        is_list = isinstance(answers, list)
        return [{"answer": a} if isinstance(a, str) else a for a in answers] if is_list else answers


class ScenarioFile(Stored):
    version: Literal[1]
    workflow: str
    scenarios: list[Scenario] = Field(min_length=1)


def scenarios_path(workflow: Path) -> Path:
    return workflow.with_name(workflow.stem + SUFFIX)


def read_scenarios(path: Path) -> ScenarioFile:
    return read_stored(path, ScenarioFile, VERSION)[0]


def find_scenario_files(paths: Iterable[Path]) -> Iterator[Path]:
    for path in paths:
        if path.is_dir():
            found = list(files.walk(path, (SUFFIX,)))
        elif path.name.endswith(SUFFIX) or path.suffix.lower() not in WORKFLOW_SUFFIXES:
            found = [path]
        else:
            files.require_file(path)
            found = list(filter(Path.exists, [scenarios_path(path)]))
        if not found:
            raise RequestError(
                f"{files.shown(path)} has no scenarios. `%lobster export` writes them."
            )
        yield from found


def scenarios_of(paths: Iterable[report.ExploredPath]) -> list[Block]:
    """One scenario a path. A call that fails in every round of a loop is kept for the first."""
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
        name = base = path._execution.redactor().text(path.name)
        while name in names:
            name = f"{base} ({len(names) + 1})"
        names.add(name)
        scenarios.append(
            Block(name=name, generated=_fingerprint({"name": name, **scenario}), **scenario)
        )
    return scenarios


def _scenario_of(execution: Execution) -> Block:
    options, redactor = execution.options, execution.redactor()
    stored = store_calls(execution.history, redactor)
    expect = Block(status=execution.status)
    if execution.status == "ok":
        expect["output"] = redactor.value(js.plain(execution.output))
    optional = {
        "args": redactor.value(dict(options.args)),
        "cwd": ""
        if options.folder == options.root
        else str(options.folder.relative_to(options.root)),
        "env": redactor.value(_inherited(execution)),
        "allow": sorted(execution.tools.responder.allowed) if execution.tools.responder else [],
        "answers": [redactor.value(_store_decision(each)) for each in execution.history.decisions],
    }
    return Block({key: value for key, value in optional.items() if value}, **stored, expect=expect)


def _inherited(execution: Execution) -> dict[str, str]:
    """The variables of this machine that the workflow reads, which a replay elsewhere needs."""
    texts = [execution.program.text, *(source.text for source in execution.sub_workflows.values())]
    named = set(re.findall(r"\$\{?([A-Za-z_]\w*)", "\n".join(texts))) - {"PATH", "PWD", "_"}
    return {
        name: MOCK_GATEWAY if SETTINGS.match(name) and name.endswith("_URL") else value
        for name, value in sorted(os.environ.items())
        if _KEPT_SETTINGS.match(name) or (name in named and not LOCATIONS.fullmatch(name))
    }


def _store_decision(decision: Decision) -> dict[str, js.Value]:
    pause, answer, _ = decision
    said = {"response": answer.response} if answer.kind == "respond" else {"answer": answer.kind}
    by = {"by": answer.by} if answer.by else {}
    return {"gate": pause.gate, "prompt": pause.request["prompt"], **_shown(pause), **said, **by}


def _shown(pause: Pause) -> dict[str, js.Value]:
    items, preview = pause.request.get("items"), pause.request.get("preview")
    if items and isinstance(items, list):
        return {"shows": {"items": items}}
    # An inline gate's preview changes in export, and one that was cut may end in half a secret.
    is_stable = pause.stage is None and len(js.units(js.to_text(preview))) < PREVIEW_LENGTH
    return {"shows": {"preview": preview}} if preview and is_stable else {}


def _fingerprint(scenario: dict[str, js.Value]) -> str:
    content = {key: value for key, value in scenario.items() if key != "generated"}
    return "x" + hashlib.sha256(js.stringify_sorted(content).encode()).hexdigest()[:7]


def kept_scenarios(path: Path) -> dict[str, str]:
    """The text of each scenario in the file that a person added or changed, by name."""
    if not path.exists():
        return {}
    items = read_stored(path, ScenarioFile, VERSION)[1].fields["scenarios"].items
    by_hand = (item for item in items if item.value.get("generated") != _fingerprint(item.value))
    kept: dict[str, str] = {}
    for item in by_hand:
        kept[item.value["name"]] = kept.get(item.value["name"], "") + _standalone(item)
    return kept


def _standalone(item: Node) -> str:
    """The scenario as written, with its comments, no longer leaning on any anchor."""
    text = item.text
    first = start = item.start - item.column
    while start and text[(above := text.rfind("\n", 0, start - 1) + 1) : start].lstrip().startswith(
        "#"
    ):
        start = above
    end = text.find("\n", item.end) if "\n" in text[item.end :] else len(text)
    edits = [Edit(e.start - start, e.end - start, e.text) for e in _without_anchors(item)]
    written = splice.apply(text[start:end], edits)
    margin = len(text[first:end]) - len(text[first:end].lstrip(" "))
    written = re.sub(rf"(?m)^ {{0,{margin}}}", "", written) + "\n"
    try:
        if read_document(written).value == [item.value]:
            return written
    except LobsterError:
        pass
    return dump([Block(js.plain(item.value))])


def _without_anchors(node: Node) -> Iterator[Edit]:
    if node.anchor:
        yield Edit(node.start, node.end, js.stringify(node.value))
        return
    if anchor := re.compile(r" &[\w-]+(?=\s+\Z)").search(
        node.text, max(0, node.start - 200), node.start
    ):
        yield Edit(*anchor.span(), "")
    for child in (*node.fields.values(), *node.items):
        yield from _without_anchors(child)


def scenario_file_text(workflow: Path, generated: list[Block], kept: dict[str, str]) -> str:
    head = dump(Block(version=VERSION, workflow=workflow.name))
    fresh = [each for each in generated if each["name"] not in kept]
    ours = re.sub(r"(?m)(?<=\n)^- name:", "\n- name:", dump(fresh)) if fresh else ""
    listed = "\n".join(filter(None, [ours, *kept.values()]))
    return (
        f"{_HEADER}{head}scenarios:\n{textwrap.indent(listed, '  ', lambda line: line != chr(10))}"
    )
