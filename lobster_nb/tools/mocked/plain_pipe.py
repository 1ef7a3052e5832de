"""The fast path: a filter, or a pipe of mocks and filters such as `tool list | jq .id`, with no shim.

It is the commonest use of the shell, and a shim costs several processes for each program. Here
all the words are known beforehand, so Python answers the mocks itself and hands the text along.
"""

from __future__ import annotations

import shlex
from dataclasses import replace
from typing import NamedTuple

from lobster_nb.engine.ports import MAX_OUTPUT_BYTES, Command, Reply
from lobster_nb.language import js
from lobster_nb.language.shell.programs import only_prints, surely_only_prints, system_name
from lobster_nb.language.shell.script import BUILTINS, plain_pipe
from lobster_nb.tools.box.box import PlacedStep
from lobster_nb.tools.box.steps import Server
from lobster_nb.tools.box.view import plain_shell, system_program
from lobster_nb.tools.calls import Call, step_call
from lobster_nb.tools.mocked.rewrite import BASH_BUILTINS
from lobster_nb.tools.mocked.shell import note_real_start
from lobster_nb.tools.real.streams import check_size
from lobster_nb.tools.shim import utility

_HARMLESS_BUILTINS = ("echo", "printf", "true", "false", "exit", ":", "test", "pwd")
# These must be shown a real step's PATH, or the run's clock.
_NEED_THE_SHIM = ("which", "date", "sleep")


class _Mocked(NamedTuple):
    call: Call
    server: Server


# Filters that follow each other run together, so that `yes | head` ends.
_Filters = list[list[str]]


def run_plain_pipe(command: Command, placed: PlacedStep) -> Reply | None:
    """Run the command if it is such a pipe. If it is not, do nothing and return None."""
    parts, caller = _parts_of(command, placed), placed.caller
    if not parts:
        return None
    reply, stderr = Reply(command.stdin), ""
    for part in parts:
        if isinstance(part, _Mocked):
            call = replace(part.call, stdin=js.well_formed(reply.stdout))
            reply = part.server(call, caller)
        else:
            for argv in part:
                if argv[0] not in BUILTINS:  # a builtin was already noted from the text
                    note_real_start([argv], placed.step)
            # `cat` and `head` stand in a mock's place, so that each filter has a true pipe there.
            pieces = [shlex.join(_by_full_path(argv)) for argv in part]
            limit = command.max_bytes
            if part is not parts[0]:
                pieces.insert(0, utility("cat"))
            if part is not parts[-1]:
                pieces.append(f"{utility('head')} -c {MAX_OUTPUT_BYTES}")
                limit = MAX_OUTPUT_BYTES
            argv = [plain_shell(caller.env), "-c", " | ".join(pieces)]
            if len(pieces) == 1 and part[0][0] not in _HARMLESS_BUILTINS:
                argv = _by_full_path(part[0])
            reply = placed.view.processes().run(argv, caller, reply.stdout, limit)
        stderr += reply.stderr
    for text in (reply.stdout, stderr):
        check_size(len(js.well_formed(text).encode()), command.max_bytes)
    if reply.exit_code < 0:  # a shell reports a signal as 128 plus its number
        return Reply(reply.stdout, stderr, 128 - reply.exit_code)
    return Reply(reply.stdout, stderr, reply.exit_code)


def _parts_of(command: Command, placed: PlacedStep) -> list[_Mocked | _Filters] | None:
    """The pipe's mocks and the filters between them, or None if any program needs a shim."""
    caller, tools = placed.caller, placed.step.tools
    commands = plain_pipe(command.text, caller.env) or []
    if command.script is None:
        commands = [list(command.argv)]
    as_in_a_shell = caller._replace(env={**caller.env, "PWD": str(caller.cwd)})
    parts: list[_Mocked | _Filters] = []
    for argv in commands:
        call = step_call(as_in_a_shell, argv=argv)
        if argv[0] in BUILTINS or argv[0] in BASH_BUILTINS:
            if argv[0] not in _HARMLESS_BUILTINS or argv[0] in tools.responder.programs:
                return None
        elif server := tools.find_server(call):
            parts.append(_Mocked(call, server))
            continue
        elif not _is_plain_filter(argv, has_walls=placed.view.walls is not None):
            return None
        if parts and not isinstance(parts[-1], _Mocked):
            parts[-1].append(argv)
        else:
            parts.append([argv])
    return parts


def _is_plain_filter(argv: list[str], *, has_walls: bool) -> bool:
    is_harmless = only_prints(argv) if has_walls else surely_only_prints(argv)
    return (
        is_harmless and system_name(argv[0]) not in _NEED_THE_SHIM and bool(system_program(argv[0]))
    )


def _by_full_path(argv: list[str]) -> list[str]:
    """So that the step's PATH cannot put anything else in a filter's place."""
    return argv if argv[0] in _HARMLESS_BUILTINS else [str(system_program(argv[0])), *argv[1:]]
