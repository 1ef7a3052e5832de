"""The fast path: pipes of mocks and filters, such as `tool list | jq .id && tool count`, with no shim.

It is the commonest use of the shell, and a shim costs several processes for each program. Here all
the words are known beforehand, so Python answers the mocks itself and hands the text along.
"""

from __future__ import annotations

import os
import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from lobster_nb.engine.ports import MAX_OUTPUT_BYTES, Caller, Command, Reply
from lobster_nb.language import js
from lobster_nb.language.shell.programs import only_prints, surely_only_prints, system_name
from lobster_nb.language.shell.script import BUILTINS, PlainPipe, plain_list
from lobster_nb.tools.box.box import PlacedStep
from lobster_nb.tools.box.login import plain_shell, system_program
from lobster_nb.tools.box.steps import Server, ServingTools
from lobster_nb.tools.calls import Call, step_call
from lobster_nb.tools.mocked.rewrite import BASH_BUILTINS
from lobster_nb.tools.real.processes import check_size
from lobster_nb.tools.shim import utility

_ANY_BUILTIN = {*BUILTINS, *BASH_BUILTINS}
# Filters that look round the folder, or that open files which are not among their words.
_LOOKS_ROUND = re.compile(
    r"(?s)(ls|find|pwd|realpath|readlink|stat|diff|printenv)\b|.?grep\b.* -(\w*[rR]|-(de)?re)"
    r"|awk\b.*(getline|ENVIRON)|sed\b.*\b[rR] |jq\b.*\b(import|include|env|ENV)\b"
)
_HARMLESS_BUILTINS = ("echo", "printf", "true", "false", "exit", ":", "test", "pwd")
# These must be shown a real step's PATH, or the run's clock.
_NEED_THE_SHIM = ("which", "date", "sleep")


class _Mocked(NamedTuple):
    call: Call
    server: Server


# Filters that follow each other run together, so that `yes | head` ends.
_Filters = list[list[str]]


def _pipes_of(command: Command, caller: Caller) -> list[PlainPipe]:
    if command.script is None:
        return [PlainPipe(";", [list(command.argv)], False)]
    return plain_list(command.text, caller.env) or []


def files_read_by(command: Command, caller: Caller, tools: ServingTools) -> list[Path] | None:
    """The only real paths that the command can read. None if its words do not show them all."""
    commands = [argv for pipe in _pipes_of(command, caller) for argv in pipe.commands]
    if not commands or re.search(r"\b(PWD|HOME)\b", command.text):
        return None
    paths = []
    for argv in commands:
        if argv[0] in ("echo", "printf") or tools.find_server(step_call(caller, argv=argv)):
            continue
        is_filter = argv[0] in _HARMLESS_BUILTINS or only_prints(argv)
        if not is_filter or _LOOKS_ROUND.match(" ".join([system_name(argv[0]), *argv[1:]])):
            return None
        words = {part for word in argv[1:] for part in (word, word.partition("=")[2]) if part}
        if any(word.startswith("..") for word in words):
            return None
        paths += [caller.cwd / word for word in words - {"."} if os.path.lexists(caller.cwd / word)]
    return paths


def run_plain_list(command: Command, placed: PlacedStep) -> Reply | None:
    """Run the command if it is made of such pipes. If it is not, do nothing and return None."""
    pipes, planned = _pipes_of(command, placed.caller), []
    for pipe in pipes:
        parts = _parts_of(pipe.commands, placed)
        if not parts:
            return None
        if not isinstance(parts[0], _Mocked) and _needs_a_shell(pipe, pipes, command.stdin):
            return None
        planned.append((pipe, parts))
    whole = Reply()
    for pipe, parts in planned:
        if pipe.after == ";" or (pipe.after == "&&") == (whole.exit_code == 0):
            reply = _run_parts(parts, command, placed, pipe.is_first_quiet)
            whole = Reply(whole.stdout + reply.stdout, whole.stderr + reply.stderr, reply.exit_code)
    for text in (whole.stdout, whole.stderr):
        check_size(len(js.well_formed(text).encode()), command.max_bytes)
    return whole if planned else None


def _needs_a_shell(pipe: PlainPipe, pipes: list[PlainPipe], stdin: str) -> bool:
    """For a pipe that starts with a filter or a builtin: whether its place in the list matters."""
    first = pipe.commands[0]
    if pipe.is_first_quiet:
        return True
    if pipe is pipes[-1]:
        return len(pipes) > 1 and first == ["exit"]  # it gives the code of the pipe before
    # Only a shell knows how much input a filter leaves for the pipes after it.
    return first[0] == "exit" or bool(stdin and first[0] not in _HARMLESS_BUILTINS)


def _run_parts(
    parts: list[_Mocked | _Filters], command: Command, placed: PlacedStep, is_first_quiet: bool
) -> Reply:
    reply, stderr, caller = Reply(command.stdin), "", placed.caller
    for part in parts:
        if isinstance(part, _Mocked):
            call = replace(part.call, stdin=js.well_formed(reply.stdout))
            reply = part.server(call, caller)
        else:
            for argv in part:
                if argv[0] not in BUILTINS:  # a builtin was already noted from the text
                    placed.step.note_real_start([argv])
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
        if not (is_first_quiet and part is parts[0]):
            stderr += reply.stderr
    code = reply.exit_code  # a shell reports a signal as 128 plus its number
    return Reply(reply.stdout, stderr, 128 - code if code < 0 else code)


def _parts_of(commands: list[list[str]], placed: PlacedStep) -> list[_Mocked | _Filters] | None:
    """The pipe's mocks and the filters between them, or None if any program needs a shim."""
    caller, tools = placed.caller, placed.step.tools
    as_in_a_shell = caller._replace(env={**caller.env, "PWD": str(caller.cwd)})
    parts: list[_Mocked | _Filters] = []
    for argv in commands:
        call = step_call(as_in_a_shell, argv=argv)
        if argv[0] in _ANY_BUILTIN:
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
