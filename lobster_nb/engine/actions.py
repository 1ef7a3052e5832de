"""The work of one step, branch or loop body: its environment, and its command or pipeline.

An action is what those three have in common. Its result is a mapping with `stdout` and `json`,
which later steps read as `$id.stdout` and `$id.json`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from lobster_nb.engine.context import Context
from lobster_nb.engine.events import Failed, Finished, Resolved, Skipped, Started
from lobster_nb.engine.pipeline import run_in_step
from lobster_nb.engine.ports import Command
from lobster_nb.errors import LobsterError
from lobster_nb.language import conditions, js
from lobster_nb.language.references import Result, Scope
from lobster_nb.language.workflow import Action


@contextmanager
def blamed(context: Context, *ids: str) -> Iterator[None]:
    """Give any error the place of this step, and report the step as failed.

    An error keeps the first place that it is given. So a failure in a loop or a sub-workflow points
    at the innermost step, while every step around it is reported as failed too.
    """
    try:
        yield
    except LobsterError as error:
        context.emit(Failed(error.located(context.programs[-1].places[ids], ids[-1])))
        raise


def is_skipped(action: Action, scope: Scope, context: Context) -> bool:
    """Test the `when:`. If it does not hold, report the skip and store it as the result."""
    if action.runs_when is None:
        return False
    if conditions.holds(action.runs_when, context.watching(scope, action.runs_when)):
        return False
    context.emit(Skipped(conditions.explain(action.runs_when, scope)))
    scope.results[action.id] = {"id": action.id, "skipped": True}
    return True


def configured(
    context: Context, scope: Scope, variables: Mapping[str, js.Value], cwd: js.Value
) -> Context:
    """The context with the args, an `env:` mapping and a `cwd:` applied.

    Declared variables override those of the args, which override the inherited ones. A relative
    `cwd` starts from Lobster's own folder, and not from that of the step around this one.
    """
    declared = {}
    if variables:
        declared = context.watching(scope).expand_each(variables)
    folder = context.caller.cwd
    if js.truthy(cwd):
        if not isinstance(cwd, str):
            raise LobsterError("`cwd` should be text. Put it in quotes.")
        folder = context.root / scope.with_args(cwd)
    return context.at(
        env={**context.env, **scope.arg_variables, **declared},
        declared={**context.caller.declared, **declared},
        cwd=folder,
    )


def stand_in(action: Action, stdin: str, context: Context) -> Result | None:
    """The result that the tools put in place of this whole step, if they have one."""
    reply = context.tools.stand_in(stdin, context.caller)
    if reply is None:
        return None
    return _printed(context.accept(reply, Command([action.id]), "workflow command"))


def perform(
    action: Action,
    scope: Scope,
    context: Context,
    *,
    may_ask: bool = False,
    answered: tuple[int, js.Value] | None = None,
) -> Result:
    """Fill in the action's references, and run its pipeline or its shell command once.

    `may_ask` lets an `ask` stage pause the step. `answered` is the index of such a stage and its
    response, when the step goes on after that pause.
    """
    scope = context.watching(scope)
    value = scope.evaluate(action.stdin)
    if js.trim(action.pipeline):
        text, stdin = scope.expand(action.pipeline), js.serialize(value)
        context.emit(Resolved(text, stdin))
        # An answered step is already half run, so it is too late to stand in for it.
        if not answered:
            replaced = stand_in(action, stdin, context)
            if replaced:
                return replaced
        return run_in_step(text, value, context, may_ask=may_ask, answered=answered)
    if js.trim(action.shell):
        command = Command(script=scope.expand(action.shell), stdin=js.serialize(value))
        context.emit(Resolved(command.script or "", command.stdin))
        return _printed(context.execute(command, "workflow command"))
    # A gate with no command passes its `stdin` on, for the approver to see.
    if js.is_nullish(value):
        return {}
    if isinstance(value, str):
        return _printed(value)
    return {"stdout": js.serialize(value), "json": value}


def perform_child(action: Action, holder: str, scope: Scope, context: Context) -> Result:
    """Perform and report a branch or a loop's step. `holder` is the id of the step around it."""
    context.emit(Started())
    with blamed(context, holder, action.id):
        result = {"id": action.id, **perform(action, scope, context)}
    context.emit(Finished(result))
    return result


def _printed(stdout: str) -> Result:
    """The result of a step that printed this text."""
    return {"stdout": stdout, "json": js.parse_or_undefined(stdout)}


def charge(action: Action, result: Result, context: Context) -> None:
    """Add any model usage in the result to what the run has cost."""
    context.meter.count_output(result.get("json"), from_shell=bool(action.shell))
