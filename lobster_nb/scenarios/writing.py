"""Writing scenarios from the paths that the explorer found."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection, Iterator

from lobster_nb.engine.gates import PREVIEW_LENGTH, Pause
from lobster_nb.explorer.report import Report
from lobster_nb.language import js, schema
from lobster_nb.language.schema import sample_of
from lobster_nb.runs.execution import Execution
from lobster_nb.runs.options import OPENCLAW_LIMITS
from lobster_nb.scenarios.changed_files import portable_name
from lobster_nb.scenarios.format import LOCATIONS, SETTINGS
from lobster_nb.tools.calls import Call
from lobster_nb.tools.history import Decision
from lobster_nb.tools.mocked.tools import MOCK_GATEWAY, MockedTools
from lobster_nb.tools.recorded.replay import store_calls
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.secrets import Redactor

# Settings that a scenario holds even if the workflow's text does not name them.
_KEPT_SETTINGS = re.compile(
    r"LOBSTER_(PI_)?LLM_(?!.*TOKEN)|LLM_TASK_|LOBSTER_APPROVAL_(REQ|INIT)|(GOG|LOBSTER_OPENCLAW)_BIN$"
)


def drafts_of(
    report: Report, taken: Collection[str] = (), case: str = "", lobster: str = ""
) -> Iterator[tuple[Block, Execution]]:
    """One scenario a path, with the run that it comes from. It says nothing of files yet.

    A call that fails in every round of a loop is kept for the first. `taken` has the names of
    the scenarios that a person wrote or edited, which stay beside these. The name of a case is
    part of each scenario's, so that it shows in every test id and message.
    """
    names: set[str] = set()
    for path in report.paths:
        if not path._is_stored:
            continue
        # Names must be unique, and redacting or shortening an answer can make two of them equal.
        name = base = path._execution.redactor().text(path.name)
        if case:
            name = base = f"{base} [{case}]"
        if name in taken:
            name = base = f"{base} (generated)"
        number = len(names)
        while name in names or name in taken:
            number += 1
            name = f"{base} ({number})"
        names.add(name)
        draft = Block(name=name, case=case) if case else Block(name=name)
        yield Block(draft, **_scenario_of(path._execution, report, lobster)), path._execution


def _scenario_of(execution: Execution, report: Report, lobster: str) -> Block:
    """A finished run as a scenario, with secrets redacted and empty fields left out."""
    options, redactor = execution.options, execution.redactor()
    stored = store_calls(execution.history, redactor)
    if execution.program.stages:  # its steps get other names in the export
        for call in stored["calls"]:
            if call.get("replaces_real"):
                del call["step"]
                # A run of stages ends at its failure, so that comes after all of its real commands.
                call["after"] = len(execution.history.real_commands)
    expect = Block(status=execution.status)
    if execution.status == "ok":
        expect["output"] = redactor.value(js.plain(execution.output))
    elif execution.error and execution.error.step and execution.program.workflow:
        expect["step"] = execution.error.step
    limits = zip(options.limits._asdict().items(), OPENCLAW_LIMITS, strict=True)
    cwd = str(options.folder.relative_to(options.root)) if options.folder != options.root else ""
    optional = {
        "args": redactor.variables(options.args),
        "cwd": cwd,
        "env": redactor.variables(_inherited(execution)),
        "limits": {name: limit for (name, limit), usual in limits if limit != usual},
        "lobster": lobster,
        "expect_error": report._failing_step,
    }
    scenario = Block({key: value for key, value in optional.items() if value})
    if isinstance(execution.tools, MockedTools) and execution.tools.clock.was_read:
        scenario["clock"] = execution.tools.clock.start.astimezone().isoformat()
    steps = execution.program.workflow.steps if execution.program.workflow else []
    # Where a gate can be passed, having no guard is worth saying: an older file does not know.
    if report._guards or any(
        each.is_gate and (each.runs_when or each.on_error != "stop") for each in steps
    ):
        guards = sorted(report._guards.items())
        scenario["guards"] = Block(
            {redactor.text(shlex.join([kind, *words])): guard for (kind, words), guard in guards}
        )
    scenario.update(_what_really_runs(execution))
    decisions = execution.history.decisions
    if decisions:
        scenario["answers"] = [_store_decision(each, redactor) for each in decisions]
    return Block(scenario, **stored, expect=expect)


def _what_really_runs(execution: Execution) -> dict[str, js.Value]:
    """The sandbox and the allowed programs, and with either the mocks that overrule them."""
    responder, redactor = execution.tools.responder, execution.redactor()
    if responder is None:
        return {}
    prefixes = responder.prefixes if responder.sandbox or responder.allowed else ()
    steps = {path[-1] for path in (*execution.program.places, *execution.history.steps) if path}
    if execution.program.stages or responder.origin == "replayed":  # stages get other names
        steps = set()
    lists = {
        "allow": sorted(responder.allowed),
        "mocked": sorted(redactor.text(shlex.join(words)) for words in prefixes),
        "mocked_steps": sorted(step for step in steps if responder.replaces(Call(step))),
    }
    stored: dict[str, js.Value] = {key: value for key, value in lists.items() if value}
    recipe = responder.sandbox
    if recipe is not None:
        sandbox = stored["sandbox"] = {}
        if recipe.files:
            sandbox["files"] = Block()
        for name, text in recipe.files.items():
            sandbox["files"][portable_name(name, execution.options.root)] = redactor.text(text)
        if recipe.setup:
            sandbox["setup"] = redactor.text(recipe.setup)
    return stored


def _inherited(execution: Execution) -> dict[str, str]:
    """The variables of this machine that the workflow reads, which a replay elsewhere needs."""
    texts = [execution.program.text, *(source.text for source in execution.sub_workflows.values())]
    # Any `$NAME` in the text counts, except those that every shell has its own value for.
    named = set(re.findall(r"\$\{?([A-Za-z_]\w*)", "\n".join(texts))) - {"PATH", "PWD", "_"}
    inherited = {}
    for name, value in sorted(execution.options.environment().items()):
        if _KEPT_SETTINGS.match(name) or (name in named and not LOCATIONS.fullmatch(name)):
            inherited[name] = value
            if SETTINGS.match(name) and name.endswith("_URL"):
                inherited[name] = MOCK_GATEWAY  # a replay must never reach the real one
    return inherited


def _store_decision(decision: Decision, redactor: Redactor) -> dict[str, js.Value]:
    """A gate's entry in `answers`: what it asked and showed, and what was answered."""
    pause, answer, _ = decision
    stored = {"gate": pause.gate, "prompt": pause.request["prompt"], **_shown(pause)}
    stored = dict(redactor.value(stored))
    if answer.kind == "respond":
        hidden = redactor.value(answer.response, pause.gate)
        stored["response"] = _fitting(hidden, answer.response, pause.request["responseSchema"])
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
    return {"shows": {"preview": preview}} if preview and is_stable else {}


def _fitting(hidden: js.Value, real: js.Value, wanted: js.Value) -> js.Value:
    """The hidden response, with a made-up value wherever the schema would refuse a placeholder.

    Both engines check a response against its schema, which may ask for a number or a pattern. The
    scenario's calls hold the placeholder, and that matches the made-up value too.
    """
    if hidden == real or not schema.violations(wanted, hidden):
        return hidden
    if isinstance(hidden, dict) and isinstance(real, dict) and len(hidden) == len(real):
        fields = js.field(wanted, "properties")
        mended = {}
        for (key, item), real_item in zip(hidden.items(), real.values(), strict=True):
            mended[key] = _fitting(item, real_item, js.field(fields, key) or {})
        return mended
    if isinstance(hidden, list):
        each = js.field(wanted, "items") or {}
        return [_fitting(*pair, each) for pair in zip(hidden, real, strict=True)]
    for candidate in _made_up(real, wanted):
        if candidate != real and not schema.violations(wanted, candidate):
            return candidate
    return hidden


def _made_up(real: js.Value, wanted: js.Value) -> Iterator[js.Value]:
    """Values that have the real one's form, and none of its letters or digits."""
    if js.is_number(real):
        yield int("1" * len(str(int(abs(real)))))
        yield sample_of(wanted)
    elif isinstance(real, str):
        # A pattern may spell out how the value starts, as in `^sk-`.
        start = re.match(r"\^?([\w-]*)", js.to_text(js.field(wanted, "pattern")))
        kept = start[1] if start and real.startswith(start[1]) else ""
        rest = re.sub(r"\d", "1", re.sub("[A-Z]", "A", re.sub("[a-z]", "a", real[len(kept) :])))
        yield kept + rest
