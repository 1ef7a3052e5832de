"""Following a run's events, and warning once of each mistake that its data shows."""

from __future__ import annotations

import shlex
from collections.abc import Callable, Hashable
from typing import NamedTuple

from lobster_nb.checks.data.fields import Gap, WrittenStep, find_gap, has_path, judge
from lobster_nb.checks.data.gates_and_mocks import bare_reply, bare_warning, blind_warning, is_blind
from lobster_nb.checks.data.shell import find_swallowed, has_failed
from lobster_nb.engine import context
from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.language.step_tree import StepPath
from lobster_nb.tools.calls import CallLog, DataWarning
from lobster_nb.tools.secrets import Redactor


class _Held(NamedTuple):
    """A warning about the output of a loop's step, which another round may yet take back."""

    warning: DataWarning
    field: list[str]  # its path in a row of the loop's result


class DataWatch:
    """Judges the engine's evidence.

    Some warnings wait. A swallowed failure counts only if its step ends well, and a field that one
    round of a loop lacks counts only if no round has it. Branches report from their own threads,
    but each under its own path, so they never share an entry here.
    """

    def __init__(self, program: Program, log: CallLog) -> None:
        self._program = program
        self._log = log
        self._judged: set[Hashable] = set()  # so that a long loop pays for a judgement once
        self._warned: set[Hashable] = set()
        self._bare_steps: set[StepPath] = set()  # those whose tool's mock was warned of
        self._first_call: dict[StepPath, int] = {}  # where a step's current command began
        self._until_ok: dict[StepPath, list[DataWarning]] = {}
        self._until_loop_ends: dict[StepPath, list[_Held]] = {}

    def note(self, path: StepPath, event: context.Event, redactor: Callable[[], Redactor]) -> None:
        if isinstance(event, context.Evidence):
            site = WrittenStep(path, event.programs or (self._program,), event.env, redactor)
            match event.fact:
                case context.Missing():
                    self._note_missing(event.fact, site)
                case context.Succeeded():
                    self._note_tool_reply(site)
                    if not self._skip_lone_call(path):
                        self._note_success(event.fact, site)
                case context.Invoked():
                    self._note_tool_reply(site)
                case context.GateAsked():
                    self._note_question(event.fact, site)
                    if is_blind(event.fact.request):
                        warning = blind_warning(event.fact, site)
                        self._publish(warning._replace(text=site.hide(warning.text)))
        elif isinstance(event, context.Resolved):
            self._first_call[path] = len(self._log.exchanges)
            self._until_ok.pop(path, None)
        elif isinstance(event, context.Finished):
            for warning in self._until_ok.pop(path, ()):
                self._publish(warning)
            self._end_loop(path, event.result.get("json"))
        elif isinstance(event, context.Failed):
            self._end_loop(path, [])

    def _publish(self, warning: DataWarning) -> None:
        if warning not in self._log.data_warnings:
            self._log.data_warnings.append(warning)
            self._log.warn(warning.text)

    def _note_missing(self, missing: context.Missing, site: WrittenStep) -> None:
        gap = find_gap(missing)
        if gap is None:
            return
        if gap.rest[0] == "details" and site.path_of(gap.step) in self._bare_steps:
            return  # the reference is right, and the mock is at fault
        # One mistake is one warning, at the first step that makes it: a workflow's `env` would
        # otherwise repeat it at every step.
        owner = site.path
        reference = f"${missing.step}.{missing.path}"
        if site.program.workflow and reference in str(site.program.workflow.env):
            owner = site.outer
        mistake = owner, reference
        situation = mistake, missing.condition, _shape(gap)
        if mistake in self._warned or situation in self._judged:
            return
        self._judged.add(situation)
        warning = judge(missing, gap, site, self._log)
        if warning is None:
            return
        self._warned.add(mistake)
        self._weigh(warning._replace(text=site.hide(warning.text)), missing, site)

    def _weigh(self, warning: DataWarning, missing: context.Missing, site: WrittenStep) -> None:
        """Publish the warning, unless another round of its loop has or may have the field."""
        holder = site.top_step(site.ids[0])
        source, *field = missing.path.split(".")
        if holder and holder.loop and len(site.ids) > 1 and source == "json":
            loop = holder.loop
            if missing.step == loop.item_var:
                items = missing.scope.evaluate(loop.for_each)
                if isinstance(items, list) and any(has_path(item, field) for item in items):
                    return
            elif warning.kind == "reference" and missing.step in [each.id for each in loop.steps]:
                held = _Held(warning, [missing.step, *field])
                self._until_loop_ends.setdefault(site.path[:-1], []).append(held)
                return
        self._publish(warning)

    def _end_loop(self, path: StepPath, rows: js.Value) -> None:
        for warning, field in self._until_loop_ends.pop(path, ()):
            if not any(has_path(row, field) for row in js.as_items(rows)):
                self._publish(warning)

    def _skip_lone_call(self, path: StepPath) -> bool:
        """Pass over a command that made at most one call, as most do: it has nothing to judge."""
        end = len(self._log.exchanges)
        if end - self._first_call.get(path, end) > 1:
            return False
        self._first_call[path] = end
        return True

    def _note_success(self, success: context.Succeeded, site: WrittenStep) -> None:
        path, exchanges = site.path, self._log.exchanges
        end = len(exchanges)
        start, self._first_call[path] = self._first_call.get(path, end), end
        own = [each for each in exchanges[start:end] if each.path == path]
        if not any(map(has_failed, own[:-1])):
            return
        script = success.command.script or shlex.join(success.command.argv)
        for warning in find_swallowed(script, own, site):
            hidden = warning._replace(text=site.hide(warning.text))
            self._until_ok.setdefault(path, []).append(hidden)

    def _note_tool_reply(self, site: WrittenStep) -> None:
        """Judge the step's latest call, if a bare mock of a gateway tool answered it."""
        exchanges = self._log.exchanges
        recent = exchanges[self._first_call.get(site.path, len(exchanges)) :]
        latest = next((each for each in reversed(recent) if each.path == site.path), None)
        if latest is None:
            return
        value, situation = bare_reply(latest), (site.path, latest.call.tool)
        if value is js.UNDEFINED or situation in self._judged:
            return
        self._judged.add(situation)
        warning = bare_warning(latest.call, value, site)
        if warning:
            self._bare_steps.add(site.path)
            self._publish(warning)

    def _note_question(self, asked: context.GateAsked, site: WrittenStep) -> None:
        step = site.top_step(site.ids[0])
        assert step
        written = step.approval
        if isinstance(written, dict):
            written = written.get("prompt")
        is_shown = written == asked.request["prompt"]
        if step.approval == "required" or not isinstance(written, str) or is_shown:
            return
        source = "`stdin`"
        if step.shell or step.pipeline or step.workflow or step.parallel:
            source = "output"
        text = (
            f"{site.label}: the approver does not see your question, because a `prompt` field in "
            f"the step's {source} replaces it. Rename that field, or put the data in a list."
        )
        self._publish(DataWarning("prompt", site.path, site.hide(text)))


def _shape(gap: Gap) -> Hashable:
    """What a judgement depends on, as opposed to the values, which differ in every round."""
    if not isinstance(gap.holder, dict):
        return len(gap.found), type(gap.holder).__name__, bool(gap.holder)
    return len(gap.found), tuple(gap.holder), bool(gap.holder.get("stdout"))
