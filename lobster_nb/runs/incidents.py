"""Pinning a real run in which one of the author's scripts failed.

A pinned traceback would be the same before the fix, after it, and with the bug put back. So that
script is left unpinned, and the run gets a sandbox in which it runs on the input that it had.
Lobster's pause does not say which step failed afterwards, so there each later script runs.

Nobody asked for that sandbox, so other people's tools still need mocks, as they would without it.
Otherwise the case would pass only where they are installed.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from lobster_nb.errors import BoxError, UnmockedError
from lobster_nb.language.program import Program
from lobster_nb.language.step_tree import StepNode, StepPath
from lobster_nb.phrases import shortened
from lobster_nb.runs.children import tree_of
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.own_scripts import StepScripts
from lobster_nb.tools.calls import Call
from lobster_nb.tools.history import History
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.mocks import chosen_mocks
from lobster_nb.tools.recorded.call_format import StoredCall
from lobster_nb.tools.recorded.player import Player, starts_with


@dataclass
class Incident:
    """How a pinned run differs because of the scripts that must run. All steps are named by id."""

    scripts: dict[str, list[str]] = field(default_factory=dict)  # by the step that starts them
    errors: dict[str, str] = field(default_factory=dict)  # what the real run said, by step
    tools: set[tuple[str, ...]] = field(default_factory=set)  # the commands that need a mock
    # Pinned steps that start the same script. Stored under its command, their reply would answer it.
    twins: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)

    def other_failures(self, history: History) -> Iterator[str]:
        """A hint for each script that has failed in other words than it did in the real run."""
        for path, step in history.steps.items():
            real = self.errors.get(path[-1])
            if not (real and step.error and path in history.sandboxed):
                continue
            if isinstance(step.error, UnmockedError | BoxError):  # it says itself what is lacking
                continue
            if _gist(real) not in _gist(f"{step.stderr}\n{step.error.message}"):
                yield (
                    f"In the real run, `{path[-1]}` failed in another way: {real}\n"
                    "If the script lacks something here, give it with `mock.command`, `mock.http`, "
                    "`mock.env` or `mock.sandbox(files=…)`. A pinned step writes no files."
                )

    def unconfirmed_failures(self, history: History) -> Iterator[str]:
        """A pause holds no error to compare with, so the author must see which one is kept."""
        for path, step in history.steps.items():
            if step.error and path[-1] in self.scripts and path[-1] not in self.errors:
                said = _telling_line(step.stderr) or _telling_line(step.error.message)
                yield (
                    f"`{path[-1]}` fails here with: {said}\n"
                    "If the real run said something else, mock what the script lacks and pin again."
                )


class PinPlayer(Player):
    """The player of a pinned run."""

    incident: Incident


def incident_of(responder: object) -> Incident:
    return responder.incident if isinstance(responder, PinPlayer) else Incident()


def without_failed_scripts(
    calls: Sequence[StoredCall], program: Program, options: RunOptions
) -> tuple[list[StoredCall], Incident]:
    """The calls of a real run that stay pinned, and what becomes of the others."""
    nodes = {node.path[-1]: node for node in tree_of(program, options).nodes.values()}
    incident, failed = Incident(), dict[StepPath, StepNode]()
    # A failure that a retry got over is not the last of its kind.
    for call in {(each.step, each.request): each for each in calls}.values():
        node = nodes.get(call.step)
        if node is None or not call.call.argv or not _has_failed(call, node):
            continue
        if options.real_steps and any(each.goes_on_after_failing for each in _with_holders(node)):
            continue  # the run is being finished, and it got past this step
        scripts = StepScripts(node, options)
        if scripts.own_in(call.call):
            failed[node.path] = node
            incident.errors[call.step] = _telling_line(call.stderr)
        elif foreign := scripts.foreign_in(call.call):
            incident.warnings.append(
                f"The failure of `{call.step}` stays pinned, since {foreign[0]} is no script of the "
                "working folder. So no test will notice a change in that script."
            )

    def stays(call: StoredCall) -> bool:
        node = nodes.get(call.step)
        if node is None:
            return True
        if node.path in failed:  # every round of a loop, since one stored reply would serve all
            return not (call.call.argv and StepScripts(node, options).own_in(call.call))
        # A branch that the failure cut short has no reply, and after the fix it will need one.
        return not (call.unfinished and any(path[:-1] == node.path[:-1] for path in failed))

    kept = list(filter(stays, calls))
    for node in failed.values():
        if _is_mocked(node, options):
            incident.warnings.append(
                f"`{node.path[-1]}` failed in the real run, but a mock answers it here. To test its "
                "script, leave that mock out."
            )
    plan_to_run(incident, failed.values(), {call.step for call in kept}, program, options)
    return kept, incident


def plan_to_run(
    incident: Incident,
    steps: Collection[StepNode],
    pinned: Collection[str],
    program: Program,
    options: RunOptions,
) -> None:
    """Add the scripts of these steps to the incident, but for those that are real or mocked."""
    commands: list[Sequence[str]] = []
    for node in steps:
        scripts = StepScripts(node, options)
        if scripts.own and not (_is_mocked(node, options) or {*node.path} & {*options.real_steps}):
            incident.scripts[node.path[-1]] = scripts.own
            commands += [call.argv for call in scripts.calls]
    for node in tree_of(program, options).nodes.values() if incident.scripts else ():
        scripts = StepScripts(node, options)
        if {*node.path}.isdisjoint(pinned):
            incident.tools.update(scripts.tools())
        elif node.shell and any(
            starts_with(argv, call.argv) for call in scripts.calls[:1] for argv in commands
        ):
            incident.twins.add(node.path[-1])


def _with_holders(node: StepNode) -> list[StepNode]:
    return [node, *node.holders()]


def _has_failed(call: StoredCall, node: StepNode) -> bool:
    """A call that did not finish has timed out, unless it was a branch that another one ended."""
    is_branch = node.parent and getattr(node.parent.action, "parallel", None)
    return bool(call.exit_code or call.failure or (call.unfinished and not is_branch))


def _is_mocked(node: StepNode, options: RunOptions) -> bool:
    mocks, scripts = MockResponder(chosen_mocks(options.mocks)), StepScripts(node, options)
    if any(mocks.replaces(Call(step)) for step in node.path):
        return True
    own = [call for call in scripts.calls if scripts.own_in(call)]
    return bool(own) and mocks.claims(own[-1])


def _telling_line(stderr: str) -> str:
    """Python's last line says what went wrong. Node's is its version."""
    lines = [line.strip() for line in stderr.splitlines() if line.strip()]
    named = [line for line in lines if re.match(r"[\w.]*(Error|Exception)\b", line)]
    return shortened((named or lines or [""])[-1], 300)


def _gist(text: str) -> str:
    """Without paths and numbers, which differ from one machine and run to the next."""
    return " ".join(re.sub(r"\S*[/\d]\S*", "", text).split())
