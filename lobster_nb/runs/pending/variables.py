"""Noticing that a variable which a workflow reads has changed while its run waited at a gate."""

from __future__ import annotations

import hashlib
import os
import re

from lobster_nb.runs.execution import Execution

_VARIABLE = re.compile(r"\$\{?([A-Za-z_]\w*)", re.ASCII)
_SET_BY_THE_SHELL = {"PWD", "OLDPWD", "SHLVL", "_"}


def note_variables(execution: Execution) -> None:
    """Remember the inherited variables that the workflow reads, by hash and never by value."""
    env = execution.options.environment()
    execution.history.variables_at_pause = {
        name: _hashed(os.urandom(16).hex(), env.get(name)) for name in _inherited_names(execution)
    }


def changed_variables(execution: Execution) -> list[str]:
    """Those that were set, unset or given another value since the pause."""
    env = execution.options.environment()
    changed = []
    for name, noted in execution.history.variables_at_pause.items():
        salt = noted.partition(":")[0]
        if _hashed(salt, env.get(name)) != noted:
            changed.append(name)
    return changed


def _inherited_names(execution: Execution) -> list[str]:
    """Each `$NAME` here or in a pinned sub-workflow, unless the workflow itself provides it."""
    program = execution.program
    texts = [program.text, *(child.text for child in execution.snapshot().pinned.values())]
    read = {name for text in texts for name in _VARIABLE.findall(text)}
    provided = {*execution.args, *program.step_ids, *_SET_BY_THE_SHELL}
    if program.workflow and isinstance(program.workflow.env, dict):
        for name, value in program.workflow.env.items():
            if isinstance(value, str) and name not in _VARIABLE.findall(value):
                provided.add(name)
    return sorted(read - provided)


def _hashed(salt: str, value: str | None) -> str:
    return f"{salt}:{hashlib.sha256(f'{salt}{value!a}'.encode()).hexdigest()}"
