"""Real Lobster inside a scenario's own sandbox, at the real paths and with its own real shell.

To the sandbox, Lobster is one long step. So the masks that serve the mocks on our engine serve
them here too, and the changed files are found in the same way.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.ports import Caller, Command, Reply
from lobster_nb.errors import LobsterError
from lobster_nb.language.source import Source
from lobster_nb.openclaw.installed_lobster import Lobster
from lobster_nb.runs.execution import Execution
from lobster_nb.scenarios.lobster_commands import (
    STEP_PATH,
    lobster_variables,
    play_on_lobster,
    stand_in_gateway,
)
from lobster_nb.scenarios.real_failures import RealFailures
from lobster_nb.scenarios.replay import Case, Observed
from lobster_nb.tools.box.view import system_program
from lobster_nb.tools.calls import command_call
from lobster_nb.tools.mocked.shell import Shell
from lobster_nb.tools.mocked.tools import MockedTools
from lobster_nb.tools.real.processes import SHELL
from lobster_nb.tools.real.tools import entry_path
from lobster_nb.tools.recorded.call_format import read_entries
from lobster_nb.tools.shim import (
    Launch,
    Serve,
    ShimRequest,
    ShimServer,
)

_SHELL_NAME = "lobster-nb-shell"


def with_workflow_seeded(case: Case) -> Case:
    """An export is not written yet. As one of the sandbox's first files, it counts as no change."""
    source, sandbox = case.source, case.scenario.sandbox
    assert source.path and sandbox
    if _is_saved(source):
        return case
    seeded = sandbox.model_copy(update={"files": {**sandbox.files, str(source.path): source.text}})
    return case._replace(scenario=case.scenario.model_copy(update={"sandbox": seeded}))


def _is_saved(source: Source) -> bool:
    assert source.path
    with suppress(LobsterError):
        return files.read_workflow(source.path).text == source.text
    return False


def play_confined(
    case: Case, execution: Execution, lobster: Lobster, failures: RealFailures, cancel: Cancel
) -> Observed:
    """The execution is never started. Only its tools and its options are used."""
    tools, options = execution.tools, execution.options
    assert isinstance(tools, MockedTools)
    assert case.source.path
    caller = Caller(STEP_PATH, options.environment(), {}, options.folder, cancel)
    with ExitStack() as stack:
        placed = stack.enter_context(tools.box.step(caller, tools, may_write=True))
        view, caller = tools.box.view, placed.caller
        assert view
        url = stack.enter_context(stand_in_gateway(view.walls.listener(), tools, caller))
        shell_variables = stack.enter_context(_failing_shell(failures, tools, caller, view.shared))
        private = view.shared / "lobster"
        env = {**caller.env, **lobster_variables(dict(caller.env), url, private), **shell_variables}
        state = read_entries(case.scenario.state)
        files.write_atomically({entry_path(each, env, private): state[each] for each in state})

        def run_lobster(words: list[str], variables: dict[str, str]) -> Reply:
            here = placed._replace(caller=caller._replace(env=env | variables))
            return Shell(tools.box, here, Command([*lobster.argv, *words])).run()

        return play_on_lobster(case.scenario, case.source.path.absolute(), run_lobster)


@contextmanager
def _failing_shell(
    failures: RealFailures, tools: MockedTools, caller: Caller, folder: Path
) -> Iterator[dict[str, str]]:
    """The variables that give Lobster a shell which fails the planned commands, if there are any.

    For every other command it becomes the real shell.
    """
    if not failures.planned:
        yield {}
        return

    def decide(request: ShimRequest) -> Launch | Serve:
        command = Command(script=request.argv[-1])

        def answer(stdin: str, env: dict[str, str]) -> Reply:
            asking = caller._replace(env=env, cwd=request.cwd)
            return tools.serve(command_call(command._replace(stdin=stdin), asking), asking)

        if failures.take_turn(command):
            return Serve(answer)
        return Launch(
            [system_program("env") or "env", "-u", "LOBSTER_SHELL", SHELL, *request.argv[2:]]
        )

    with ShimServer(decide, lambda _, error: caller.cancel.stop(error), folder) as shims:
        yield {"LOBSTER_SHELL": f"{shims.put_on_path('bin', [_SHELL_NAME])}/{_SHELL_NAME}"}
