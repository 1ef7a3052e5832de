"""The kinds of step, each named by the key that makes a step of that kind.

A step has at most one kind. `approval` is not a kind: it may stand alone or beside most kinds.
"""

from __future__ import annotations

# These run shell text or a pipeline. A branch or a loop's step can be of no other kind.
ACTIONS = ("run", "command", "pipeline")
# These run other steps.
CONTAINERS = ("workflow", "parallel", "for_each")
# Every kind that Lobster loads. An `input` step only asks a person.
IN_LOBSTER = (*ACTIONS, *CONTAINERS, "input")
# The kinds that do something by themselves. `tool` is a short form, which becomes a `pipeline`.
WORKING = (*ACTIONS, *CONTAINERS, "tool")
