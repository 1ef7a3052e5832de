"""Judging a command by its text, so that the answer is the same at both levels of sandbox."""

from __future__ import annotations

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path

from lobster_nb.engine.ports import Caller, Command
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import LobsterError
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.tools.calls import step_call
from lobster_nb.tools.mocked.shell import harmless
from lobster_nb.tools.mocked.shell.reading import commands_in
from lobster_nb.tools.mocked.workplace import Workplace
from lobster_nb.tools.responder import Responder
from lobster_nb.tools.shim.rewrite import BASH_BUILTINS

# A lone `&`, which starts a job in the background. Not `&&`, `>&`, `<&` or `|&`.
_BACKGROUND = re.compile(r"(?<![&>|<])&(?=\s|\)|$)")
# The option of `xargs` for several processes, unless it asks for just one.
_MANY_PROCESSES = re.compile(r"(?:^| )(?:-[0rtx]*P|--max-p[a-z]*)(?![= ]?1(?: |$))")
_INTERPRETERS = re.compile(r"(ba|da)?sh|node|python[\d.]*")
# How scripts in Python and JavaScript do several things at once.
_THREADS = re.compile(
    r"\b(Thread\(|ThreadPool|ProcessPool|multiprocessing|asyncio\.(gather|TaskGroup|create_task)"
    r"|Promise\.(all|any|race))"
)


def runs_real_program(command: Command, caller: Caller, responder: Responder) -> bool:
    """Whether it may start anything but builtins, harmless filters and mocks."""
    for argv in commands_in(command):
        if argv[0] in (".", "source"):
            return True
        if argv[0] in BUILTINS or argv[0] in BASH_BUILTINS or harmless.only_starts_another(argv):
            continue
        if harmless.is_filter(argv) or os.path.basename(argv[0]) in INVOKE_STAGES:
            continue
        if not harmless.reads_the_clock(argv) and not responder.claims(
            step_call(caller, argv=argv)
        ):
            return True
    return False


def runs_at_once(command: Command) -> bool:
    """Whether it may start several programs at once, so that their order is not fixed."""
    text = command.script or shlex.join(command.argv)
    if _BACKGROUND.search(text):
        return True
    if "xargs" not in text and "parallel" not in text:  # most text need not be scanned
        return False
    for argv in commands_in(command):
        name = os.path.basename(argv[0])
        options = " ".join(argv[1 : harmless.wrapped_command_index(argv)])
        if name == "parallel" or (name == "xargs" and _MANY_PROCESSES.search(options)):
            return True
    return False


def script_runs_at_once(command: Command, cwd: Path, workplace: Workplace) -> bool:
    """The same, for the user's scripts that the command names.

    Their text is read, because whether two calls really overlap is a matter of luck.
    """
    for program, *arguments in commands_in(command):
        names = [word for word in arguments if not word.startswith("-")][:1]
        if not _INTERPRETERS.fullmatch(os.path.basename(program)):
            names = [name for name in [program] if "/" in name and not os.path.isabs(name)]
        for name in names:
            with suppress(LobsterError):  # it is no file, or no text
                if _text_runs_at_once(name, workplace.read_text(cwd / name)):
                    return True
    return False


def _text_runs_at_once(name: str, text: str) -> bool:
    if name.endswith((".py", "js")) or re.match(r"#!.*(python|node)", text):
        return _THREADS.search(text) is not None
    return runs_at_once(Command(script=text))
