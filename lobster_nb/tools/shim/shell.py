"""One shell script of a mocked run: real shell logic, with every program decided in Python."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from lobster_nb.engine.ports import Caller, Command, Reply
from lobster_nb.errors import UnmockedError
from lobster_nb.language import js
from lobster_nb.language.shell.script import plain_command
from lobster_nb.tools.box.login import plain_shell, step_path
from lobster_nb.tools.calls import Call, CallLog, step_call
from lobster_nb.tools.mocked.advice import is_local
from lobster_nb.tools.mocked.mocks import is_named
from lobster_nb.tools.mocked.shell import harmless
from lobster_nb.tools.mocked.shell.launcher import GUARDED, Launcher, not_found
from lobster_nb.tools.mocked.workplace import Server, Workplace
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.real.streams import StepInput
from lobster_nb.tools.real.tools import login_shell
from lobster_nb.tools.responder import WRITE_FILES, Responder
from lobster_nb.tools.shim.rewrite import (
    BASH_BUILTINS,
    KEEP_STDIN,
    REWRITE_TEXT,
    RISKY_BUILTINS,
    SHIM,
    STEP_PATH,
    WRITE_TO,
    Policy,
    Rewritten,
    is_file,
    rewrite_script,
    with_dispatcher,
)
from lobster_nb.tools.shim.server import (
    Decision,
    Launch,
    Say,
    Serve,
    ShimRequest,
    ShimServer,
    system_program,
)


def is_allowed(argv: Sequence[str], responder: Responder) -> bool:
    """Whether `mock.allow` named this program, or this command's first words."""
    return is_named(argv, responder.allowed)


def temporary_folder_for(argv: Sequence[str], workplace: Workplace) -> Path | None:
    """Where this filter can keep a large input, if the usual folder cannot be written."""
    if os.path.basename(argv[0]) in ("sort", "tac") and not workplace.is_throwaway:
        return workplace.shim_parent()
    return None


class MockedShell:
    """Runs one script in a real shell, and decides each program that the script starts.

    The rewrite sends the script's own commands to the shim. What those programs start in turn is
    caught by two folders of shims on PATH: "mocked" has the mocked programs, and "net", the safety
    net, has the other programs that the script names. In a mocked run they are all of PATH. Among
    real tools, "mocked" only goes before the user's PATH.
    """

    def __init__(
        self,
        responder: Responder,
        find_server: Callable[[Call], Server | None],
        workplace: Workplace,
        caller: Caller,
        log: CallLog,
        *,
        is_real: bool,
    ) -> None:
        self._responder = responder
        self._find_server = find_server
        self._workplace = workplace
        self._processes = workplace.processes
        self._caller = caller
        self._log = log
        self._is_real = is_real  # whether what is not mocked runs for real
        self._writes_files = False
        self._functions: frozenset[str] = frozenset()  # of all the text that was seen so far
        self.let_through: set[str] = set()

    @property
    def did_real_work(self) -> bool:
        """Whether the script did something that its mocked calls alone could not replay."""
        return self._writes_files or bool(self.let_through)

    def run(self, script: str, command: Command) -> Reply:
        """Run the script with the command's input and limit of output."""
        self._command = command
        rewritten = self._rewrite_whole(script, plain_shell(self._caller))
        if not self._is_real and plain_command(script, {}) and SHIM not in rewritten.text:
            argv = [plain_shell(self._caller), "-c", script]  # one of the shell's own commands
            return self._processes.run(argv, self._caller, command.stdin, command.max_bytes)
        parent = self._workplace.shim_parent()
        with ShimServer(self._decide, self._caller.cancel, parent) as self._shims:
            self._stdin = StepInput(command.stdin)
            return self._run_with_shims(rewritten, command.max_bytes)

    def _run_with_shims(self, rewritten: Rewritten, max_bytes: int) -> Reply:
        """Run the rewritten text while the shim server is open.

        In a mocked run its background jobs end with it, since nothing would answer their shims
        afterwards. Among real tools they go on, as they would under Lobster.
        """
        shims, caller = self._shims, self._caller._replace(cancel=self._shims.cancel)
        launcher = self._launcher = Launcher(
            shims,
            self._command,
            self._caller,
            self._responder,
            self._workplace,
            self._log,
            is_real=self._is_real,
        )
        text = self._install(rewritten)
        if self._is_real:
            argv = login_shell(
                f"PATH={shlex.quote(launcher.mocked_folder)}:$PATH; {text}", caller.env
            )
        else:
            # No login shell: its profile would put the real programs back on PATH.
            argv = [plain_shell(caller), "-c", text]
            path = os.pathsep.join([launcher.mocked_folder, launcher.net_folder])
            declared = {name: value for name, value in caller.declared.items() if name != "PATH"}
            caller = caller._replace(env={**caller.env, "PATH": path}, declared=declared)
        processes = Processes(self._processes.start)
        try:
            reply = processes.run(argv, caller, self._stdin, max_bytes)
            processes.wait_for_background(caller.cancel)
        finally:
            if self._is_real:
                self._processes.left_behind += processes.left_behind
            else:
                processes.end_all()
        return reply

    def _rewrite_whole(self, script: str, shell: str) -> Rewritten:
        """Rewrite all that a new shell is given, with what that shell needs before it."""
        policy = self._policy(is_bash=_is_bash(shell))
        rewritten = self._rewrite(script, policy)
        text = with_dispatcher(rewritten.text, policy)
        # Bash keeps a long here-document in a file, and a confined one can write in no usual place.
        if policy.is_bash and "<<" in script and "TMPDIR" not in script:
            folder = self._workplace.shim_parent()
            if folder and not self._workplace.is_throwaway:
                text = f"TMPDIR={shlex.quote(str(folder))}; {text}"
        return rewritten._replace(text=text)

    def _policy(self, *, is_bash: bool) -> Policy:
        responder = self._responder
        allowed = frozenset(responder.allowed)
        if self._is_real:
            allowed = RISKY_BUILTINS
        return Policy(
            frozenset(responder.programs),
            allowed,
            is_bash,
            self._functions,
            checks_every_write=self._workplace.is_throwaway,
        )

    def _rewrite(self, text: str, policy: Policy) -> Rewritten:
        """Rewrite text, and refuse it if it would write a file that it may not."""
        if SHIM in text:
            raise UnmockedError("The command holds a NUL character, which no shell can take.")
        rewritten = rewrite_script(text, policy)
        self._functions |= rewritten.functions
        if rewritten.writes:
            self._permit_writing(rewritten.writes[0], "the step was not run")
        return rewritten

    def _permit_writing(self, redirection: str, outcome: str) -> None:
        """Raise unless this run may write files."""
        responder = self._responder
        if self._is_real:
            self._writes_files = True
        elif responder.sandbox is None and WRITE_FILES not in responder.allowed:
            raise UnmockedError(
                f"`{redirection}` would write a real file, so {outcome}. Add:\n"
                "    mock.sandbox()\n"
                "to have it written and then thrown away. Or stand in for the whole step:\n"
                f'    mock.step({js.stringify(self._caller.path[-1])}, stdout="")\n'
                'or let steps write real files with `mock.allow(">")`.'
            )

    def _open_target(self, operator: str, target: str, request: ShimRequest) -> Say:
        """Judge a redirection that the shell is about to open."""
        target = target.rstrip("\n")  # as the shell will, when it reads the answer
        if operator == "<":  # judged like any filter that reads the file
            self._workplace.check_start(["cat", target], request.cwd)
        elif target and is_file(operator, target):
            self._permit_writing(f"{operator} {shlex.quote(target)}", "the step was stopped")
            self._workplace.check_write(request.cwd / target)
        return Say(target)

    def _install(self, rewritten: Rewritten) -> str:
        """The text as the shell is given it, with the programs that it names on PATH."""
        self._launcher.widen_net(rewritten)
        return rewritten.text.replace(SHIM, shlex.join(self._shims.shim_argv))

    def _decide(self, request: ShimRequest) -> Decision:
        """Answer a shim: with rewritten text, with a mock's reply, or with a program to start."""
        argv, options = request.argv, []
        if argv[0] == WRITE_TO:
            return self._open_target(argv[1], argv[2], request)
        if argv[0] == STEP_PATH:
            return Say(self._launcher.path_to_look_up(request))
        if argv[0] == GUARDED:
            return self._launcher.launch_guarded(argv[1:], request)
        keeps_stdin = argv[0] == KEEP_STDIN
        if keeps_stdin:
            argv, options = argv[1:], [KEEP_STDIN]
        if not argv:
            return Say("")
        if argv[0] == REWRITE_TEXT:
            text = " ".join(argv[2:])
            if re.search("[A-Za-z]", text):  # not the `-` or the signal number of a `trap`
                text = self._install(self._rewrite(text, self._policy(is_bash=argv[1] == "bash")))
            return Say(text)
        call = step_call(self._caller, argv=argv)
        if server := self._find_server(call):
            caller = self._caller._replace(cwd=request.cwd, cancel=self._shims.cancel)

            def answer(stdin: str, env: dict[str, str]) -> Reply:
                return server(replace(call, stdin=stdin, env=env), caller._replace(env=env))

            return Serve(answer, reads_stdin=not keeps_stdin, step_input=self._stdin)
        return self._launch(call, request, options)

    def _launch(self, call: Call, request: ShimRequest, options: list[str]) -> Launch | Serve:
        """Start a program that has no mock, if it may run.

        A wrapper such as `xargs` gets the shim before its command, and the text of `sh -c` is
        rewritten, so that what they start is decided here too.
        """
        argv = list(call.argv)
        if (index := harmless.wrapped_command_index(argv)) is not None:
            if index < len(argv):
                argv[index:index] = [*self._shims.shim_argv, *options]
        elif (index := harmless.inline_script_index(argv)) is not None:
            argv[index] = self._install(self._rewrite_whole(argv[index], argv[0]))
            argv[1:index] = [each for each in map(self._without_login, argv[1:index]) if each]
        elif self._is_real or is_allowed(argv, self._responder):
            if not harmless.is_filter(argv):
                self.let_through.add(argv[0])
            return self._launcher.launch_real(argv, request)
        elif self._lacks_builtin(argv, request):
            return not_found(argv[0])
        elif not harmless.is_filter(argv):
            caller = self._caller._replace(cwd=request.cwd)
            raise unmocked(call, self._command, caller, self._responder, self._workplace)
        program = system_program(argv[0])
        if program is None:
            raise UnmockedError(f"`{argv[0]}` is not installed. {self._responder.advise(call)}")
        self._workplace.check_start(call.argv, request.cwd)
        self._launcher.note_start(call.argv)
        path = None
        if harmless.system_name(argv[0]) == "which":
            path = self._launcher.path_to_look_up(request)
        return Launch([program, *argv[1:]], path, temporary_folder_for(argv, self._workplace))

    def _lacks_builtin(self, argv: list[str], request: ShimRequest) -> bool:
        """Whether a builtin of Bash's came from a plainer shell, where it fails as in a real run."""
        is_builtin = argv[0] in BASH_BUILTINS and Policy(is_bash=True).stays_in_the_shell(argv)
        return is_builtin and not shutil.which(argv[0], path=self._launcher.real_path(request))

    def _without_login(self, option: str) -> str:
        """A shell's option without `-l`, whose profile would put real programs back on PATH."""
        if self._is_real or not re.fullmatch(r"-\w+|--login", option):
            return option
        if option in ("-l", "--login"):
            return ""
        return option.replace("l", "")


def unmocked(
    call: Call, command: Command, caller: Caller, responder: Responder, workplace: Workplace
) -> UnmockedError:
    """The error for a program that may not run, whose advice depends on whether it is here."""
    workplace.check_unmocked(call)
    path = step_path(command, caller, plain_shell(caller), workplace.processes)
    return UnmockedError(responder.advise(call, is_local=is_local(call.argv, caller.cwd, path)))


def _is_bash(shell: str) -> bool:
    # On macOS, /bin/sh is Bash under another name.
    name = os.path.basename(os.path.realpath(system_program(shell) or shell))
    return name == "bash" or (name == "sh" and sys.platform == "darwin")
