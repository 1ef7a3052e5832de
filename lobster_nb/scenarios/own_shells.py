"""Catching the commands of a step that sets its own LOBSTER_SHELL, outside a confined sandbox.

Lobster would start that shell, and miss our shim. So in the temporary copy of the workflow each
such value becomes a shim of its own, by which we know the shell that the step chose.
"""

from __future__ import annotations

import os
from collections.abc import Collection

from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.shell.programs import system_name
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import read_document
from lobster_nb.language.yaml.nodes import Node
from lobster_nb.scenarios.lobster_commands import NoResult
from lobster_nb.tools.box.view import system_program
from lobster_nb.tools.shim import ShimServer

_VARIABLE = "LOBSTER_SHELL"
_NOT_PLAIN = f"a step sets {_VARIABLE}, and its value is not written out in place"


def is_bash(shell: str) -> bool:
    """Whether this is an installed Bash, whose text our engine runs in that same shell."""
    return system_name(shell) == "bash" and system_program(shell) is not None


class OwnShells:
    def __init__(self, shims: ShimServer, name: str) -> None:
        self._shims = shims
        self._name = name
        self.chosen: dict[str, str] = {}  # what the workflow says, by the shim that replaces it

    def divert(self, text: str) -> str:
        """The workflow's text with shims for shells. It is read again, so that none is missed."""
        if _VARIABLE not in text:
            return text
        try:
            edits = []
            for node in _shells_in(text):
                name = f"{self._name}-{len(self.chosen)}"
                shim = os.path.join(self._shims.put_on_path("shells", [name]), name)
                self.chosen[shim] = js.to_text(node.value)
                edits.append(splice.set_value(node, shim))
            diverted = splice.apply(text, edits)
            if all(js.to_text(node.value) in self.chosen for node in _shells_in(diverted)):
                return diverted
        except LobsterError:
            pass  # an anchor was lost, for example
        raise NoResult(_NOT_PLAIN)

    def require(self, shells: Collection[str]) -> None:
        """Raise unless these shells, which a rehearsal met, have all been diverted."""
        if not set(shells) <= set(self.chosen.values()):
            raise NoResult(_NOT_PLAIN)


def _shells_in(text: str) -> list[Node]:
    """Each value once, although an alias may repeat the `env` that holds it."""
    found = {}
    for node in read_document(text).walk():
        if shell := node.entries("env").get(_VARIABLE):
            found[shell.start] = shell
    return list(found.values())
