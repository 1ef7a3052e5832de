"""A pipe of mocks and harmless filters, such as `tool list | jq .id`, run without any shim.

It is the commonest use of the shell, and a shim costs several processes for each program. Here
all the words are known beforehand, so Python answers the mocks itself and hands the text along.
"""

from __future__ import annotations

import shlex
from dataclasses import replace
from typing import NamedTuple

from lobster_nb.engine.ports import MAX_OUTPUT_BYTES, Caller, Command, Reply
from lobster_nb.language import js
from lobster_nb.language.shell.script import BUILTINS, plain_pipe
from lobster_nb.tools.box.login import plain_shell
from lobster_nb.tools.calls import Call, step_call
from lobster_nb.tools.mocked.guarded import note_real_start
from lobster_nb.tools.mocked.shell import harmless
from lobster_nb.tools.mocked.workplace import Answerer, Server, Workplace
from lobster_nb.tools.real.streams import check_size
from lobster_nb.tools.shim.rewrite import BASH_BUILTINS
from lobster_nb.tools.shim.server import system_program, utility
from lobster_nb.tools.shim.shell import is_allowed, temporary_folder_for

_PRINTING_BUILTINS = ("echo", "printf")


class _Mocked(NamedTuple):
    call: Call
    server: Server


# Filters that follow each other run together, so that `yes | head` ends.
_Filters = list[list[str]]


def run_plain_pipe(
    command: Command, caller: Caller, answerer: Answerer, workplace: Workplace
) -> Reply | None:
    """Run the command if it is such a pipe. If it is not, do nothing and return None."""
    parts = _parts_of(command, caller, answerer, workplace)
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
                    note_real_start([argv], caller, answerer.responder, answerer.log)
            # `cat` and `head` stand in a mock's place, so that each filter has a true pipe there.
            pieces = [_shell_text(argv, workplace) for argv in part]
            limit = command.max_bytes
            if part is not parts[0]:
                pieces.insert(0, utility("cat"))
            if part is not parts[-1]:
                pieces.append(f"{utility('head')} -c {MAX_OUTPUT_BYTES}")
                limit = MAX_OUTPUT_BYTES
            argv = [plain_shell(caller), "-c", " | ".join(pieces)]
            reply = workplace.processes.run(argv, caller, reply.stdout, limit)
        stderr += reply.stderr
    for text in (reply.stdout, stderr):
        check_size(len(js.well_formed(text).encode()), command.max_bytes)
    if reply.exit_code < 0:  # a shell reports a signal as 128 plus its number
        return Reply(reply.stdout, stderr, 128 - reply.exit_code)
    return Reply(reply.stdout, stderr, reply.exit_code)


def _parts_of(
    command: Command, caller: Caller, answerer: Answerer, workplace: Workplace
) -> list[_Mocked | _Filters] | None:
    """The pipe's mocks and the filters between them, or None if any program needs a shim."""
    commands = plain_pipe(command.script or "", caller.env) or []
    if len(commands) < 2 or workplace.is_throwaway:
        return None
    as_in_a_shell = caller._replace(env={**caller.env, "PWD": str(caller.cwd)})
    parts: list[_Mocked | _Filters] = []
    for argv in commands:
        call = step_call(as_in_a_shell, argv=argv)
        if argv[0] in BUILTINS or argv[0] in BASH_BUILTINS:
            if argv[0] not in _PRINTING_BUILTINS or argv[0] in answerer.responder.programs:
                return None
        elif server := answerer.find_server(call):
            parts.append(_Mocked(call, server))
            continue
        elif is_allowed(argv, answerer.responder) or not _is_plain_filter(argv):
            return None
        if parts and not isinstance(parts[-1], _Mocked):
            parts[-1].append(argv)
        else:
            parts.append([argv])
    return parts


def _is_plain_filter(argv: list[str]) -> bool:
    if harmless.system_name(argv[0]) == "which":  # it must be shown a real step's PATH
        return False
    return harmless.is_filter(argv) and system_program(argv[0]) is not None


def _shell_text(argv: list[str], workplace: Workplace) -> str:
    """A filter by its full path, so that the step's PATH cannot put anything else in its place."""
    if argv[0] in _PRINTING_BUILTINS:
        return shlex.join(argv)
    text = shlex.join([str(system_program(argv[0])), *argv[1:]])
    if folder := temporary_folder_for(argv, workplace):
        return f"TMPDIR={shlex.quote(str(folder))} {text}"
    return text
