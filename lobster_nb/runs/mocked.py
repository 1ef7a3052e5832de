"""Putting a machine, a box and a responder together: the tools of every run that has mocks."""

from __future__ import annotations

import os
from collections.abc import Callable, MutableMapping
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from lobster_nb.engine.ports import Entry
from lobster_nb.language.program import Program
from lobster_nb.runs.inputs import inputs_of, scripts_named_in
from lobster_nb.runs.options import RunOptions
from lobster_nb.tools.box.box import Box
from lobster_nb.tools.box.login import profile_variables
from lobster_nb.tools.clock import Clock
from lobster_nb.tools.machine import Machine
from lobster_nb.tools.mocked.mock_responder import MockResponder
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.responder import OpenTools, Responder


def machine_for(root: Path, mocks: MockResponder, start: Machine | None = None) -> Machine:
    """The machine that a run with these mocks sees. It is like this computer, unless one is given."""
    if start is None:
        profile = profile_variables(os.environ) if mocks.sandbox or mocks.allowed else {}
        start = Machine.here(root, {**os.environ, **profile})
    included = tuple(sorted({*start.included, *mocks.included}))
    return replace(start.with_env(mocks.env), included=included)


def code_of(program: Program, options: RunOptions) -> Callable[[], list[str]]:
    """The workflow's text, and then that of each script. They are read once, and only if needed."""
    return cache(
        lambda: [program.text, *scripts_named_in(inputs_of(program, options), options.root)]
    )


def mocked_tools(
    program: Program,
    options: RunOptions,
    responder: Responder,
    state: MutableMapping[Entry, str],
    *,
    kind: type[MockedTools] = MockedTools,
    clock: Clock | None = None,
    code: Callable[[], list[str]] | None = None,
) -> OpenTools:
    """Without a machine in the options, whatever the responder leaves is real."""
    box = Box(options.root, code or code_of(program, options), responder, options.machine)
    return partial(
        kind, box=box, responder=responder, state=state, clock=clock, real_steps=options.real_steps
    )
