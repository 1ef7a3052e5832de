"""`pending`: the real gates that wait for an answer."""

from __future__ import annotations

import time
from argparse import Namespace

from lobster_nb.commands.front import Notebook
from lobster_nb.commands.parser import Parser
from lobster_nb.phrases import counted, printable
from lobster_nb.runs import launch
from lobster_nb.runs.pending.store import GateStore, Pending
from lobster_nb.tools.secrets import Redactor


def add_options(parser: Parser, in_notebook: bool) -> None:
    """It has none."""


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    gates = GateStore().pending()
    if not (gates and notebook.is_rich):
        print(_listing(gates))
        return
    for gate in gates:
        if gate.stored and gate.state == "waiting":
            run, _ = launch.find_gate(gate.stored.token)
            notebook.show_run(run, note=f"paused {_age_of(gate.stored.created)}")
        else:
            print(_describe(gate))


def in_terminal(options: Namespace) -> int:
    print(_listing(GateStore().pending()))
    return 0


def _listing(gates: list[Pending]) -> str:
    return "\n".join(map(_describe, gates)) or "No gates are waiting."


def _describe(gate: Pending) -> str:
    stored = gate.stored
    if stored is None:
        return f"{gate.id}  {gate.state}  {gate.problem}"
    redactor = Redactor()
    for value, name in stored.secrets.items():
        redactor.add(value, name)
    prompt = " ".join(redactor.text(str(stored.pause.request["prompt"])).split())[:200]
    return printable(f"{gate.id}  {gate.state}  {stored.name}  {_age_of(stored.created)}  {prompt}")


def _age_of(created: float) -> str:
    seconds = max(0, time.time() - created)
    for unit, size in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= size:
            return f"{counted(int(seconds // size), unit)} ago"
    return f"{counted(int(seconds), 'second')} ago"
