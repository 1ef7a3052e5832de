"""The keys that Lobster reads in each part of a workflow.

Lobster ignores every other key in silence, so the linter reports them. The lists come from the
models, and so cannot drift from what is loaded.
"""

from __future__ import annotations

from lobster_nb.language.workflow import (
    IDENTITY_KEYS,
    Action,
    CostLimit,
    InputRequest,
    Loop,
    Parallel,
    Retry,
    Step,
    Workflow,
)

WORKFLOW = (*Workflow.model_fields,)
LOOP = (*Loop.model_fields,)
BODY_STEP = (*Action.model_fields,)
BRANCH = tuple(key for key in BODY_STEP if key not in ("when", "condition"))
STEP = (*(key for key in Step.model_fields if key not in ("loop", "tool")), *LOOP)
TOOL_STEP = ("tool", "action", "args", "session_key")
ARG = ("default", "description")
# The keys inside the mapping that each of these keys holds.
NESTED = {
    "approval": (
        "prompt",
        "items",
        "preview",
        *IDENTITY_KEYS,
        *(alias for alias, _ in IDENTITY_KEYS.values()),
    ),
    "input": (*InputRequest.model_fields,),
    "parallel": (*Parallel.model_fields,),
    "retry": (*Retry.model_fields,),
    "cost_limit": (*CostLimit.model_fields,),
}
