"""The one way to run a step's text among mocks: in a real shell, with a shim before its programs.

The rewrite sends the text's own commands to the shim. What those start in turn is caught by the
box's masks, by its supervisor, and by folders of shims on PATH. Whichever way a program comes,
`decide` answers it with a mock, lets it start, or fails the run.

Without a sandbox, every program but the filters and the allowed ones needs a mock. PATH then holds
only our folders: "mocked", and "net" with the other programs that the text names.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Callable, Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property, lru_cache
from pathlib import Path

from lobster_nb.engine.ports import Cancel, Command, Reply
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import UnmockedError
from lobster_nb.language.shell import programs
from lobster_nb.language.shell.scan import LOOPS, Statement
from lobster_nb.language.shell.script import BUILTINS, read_script
from lobster_nb.tools.box import macos
from lobster_nb.tools.box.box import Box, PlacedStep
from lobster_nb.tools.box.changes import summary_of
from lobster_nb.tools.box.login import login_path, plain_shell, system_program
from lobster_nb.tools.box.masks import BY_MASK, Mask
from lobster_nb.tools.box.surroundings import NAMING_PROGRAMS, name_printed_by
from lobster_nb.tools.box.watcher import AS_IT_IS
from lobster_nb.tools.calls import Call, is_binary, step_call
from lobster_nb.tools.machine import FINDS_PROGRAMS
from lobster_nb.tools.mocked.mock_responder import is_local
from lobster_nb.tools.mocked.mocks import is_named
from lobster_nb.tools.mocked.rewrite import (
    BASH_BUILTINS,
    KEEP_STDIN,
    REWRITE_SCRIPT,
    REWRITE_TEXT,
    RISKY_BUILTINS,
    SHIM,
    STEP_PATH,
    Policy,
    rewrite_script,
    with_dispatcher,
)
from lobster_nb.tools.real.processes import SHELL, NotInstalled, StepInput
from lobster_nb.tools.real.tools import login_shell
from lobster_nb.tools.responder import guarded_programs
from lobster_nb.tools.shim import (
    ON_PATH,
    OWN_PROGRAMS,
    PIPE_DESCRIPTOR,
    Decision,
    InputText,
    Launch,
    Say,
    Serve,
    ShimRequest,
    ShimServer,
    utility,
)

# What dash, Bash and `env` say, after the name of the script that they are running.
_NOT_FOUND = re.compile(
    r"^[^\n]*?: (?:(?:line )?\d+: )(?:exec: |eval: )?([\w.+/~-]+): (?:command )?not found$"
    r"|^(?:\S*/)?(?:env|xargs): .?([\w.+-]+?)['’]?: No such file or directory$",
    re.MULTILINE,
)
_SET_ON_THE_WAY = re.compile(rf"(OLD)?PWD|_|SHLVL|NODE_OPTIONS|lnb_\w+|{FINDS_PROGRAMS.pattern}")
_ASKS_IF_INSTALLED = re.compile(r"\b(?:command +-[vV]|which|type|hash)\b")
_LOGIN = ("-l", "--login")
_SECONDS_IN = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86400}


class Shell:
    """Runs one command. It goes on deciding for whatever that leaves running in the box."""

    def __init__(self, box: Box, placed: PlacedStep, command: Command) -> None:
        self._box = box
        self._step, self._caller, self._view = placed
        self._command = command
        self._responder = placed.step.tools.responder
        self._has_no_walls = not (box.is_real or placed.view.walls)
        self._is_sandbox = bool(self._responder.sandbox and box.view)
        self._needs_mocks = not (box.is_real or self._is_sandbox)
        self._functions: frozenset[str] = frozenset()  # of all the text that was seen so far
        self._started: set[tuple[str, ...]] = set()
        self._stdin = StepInput(command.stdin)
        # Among real tools: whether it did something that its mocked calls alone could not replay.
        self.did_real_work = False

    def run(self) -> Reply:
        """Jobs in the background go on, as under Lobster, if anything can still answer their shims."""
        box, step, processes = self._box, self._step, self._view.processes()
        step.decide = self.decide
        with ExitStack() as stack:
            stack.callback(self._stdin.close)
            self._shims = (
                box.shims if self._view is box.view and box.shims else self._own_shims(stack)
            )
            if box.is_real or self._view is box.view:
                stack.callback(lambda: box.processes.left_behind.extend(processes.left_behind))
            else:
                stack.callback(processes.end_all)
            argv, variables = self._command_line()
            caller = self._caller._replace(declared={**self._caller.declared, **variables})
            try:
                reply = processes.run(argv, caller, self._stdin, self._command.max_bytes)
            except NotInstalled:
                if self._is_sandbox:
                    raise self._not_installed(argv) from None
                raise
            processes.wait_for_background(caller.cancel)
            caller.cancel.check()
        if box.runs_programs and ("not found" in reply.stderr or "No such file" in reply.stderr):
            for match in _NOT_FOUND.finditer(reply.stderr):
                # The message only says where to look. The code must call it, and it must be absent.
                name = match[1] or match[2]
                texts = self._code
                is_called = any(
                    argv[0] == name for text in texts for argv in programs.commands_in(text)
                )
                if not shutil.which(name, path=self._step_path):
                    if is_called and "/" not in name:
                        raise self._not_installed([name])
                    step.tools.log.hints[self._not_installed([name]).message] = caller.path
        return reply

    def _own_shims(self, stack: ExitStack) -> ShimServer:
        """A server for this command alone, so that a run without a view holds no thread."""
        calls = Cancel(self._caller.cancel)
        self._caller = self._caller._replace(cancel=calls)
        shims = ShimServer(self.decide, lambda _, error: calls.stop(error), self._view.shared)
        stack.enter_context(shims)
        stack.callback(calls.stop, InterruptedError())
        stack.callback(setattr, self._step, "decide", None)
        return shims

    # Preparing the text.

    def _command_line(self) -> tuple[list[str], dict[str, str]]:
        """What to start, and the variables that it needs beside the step's."""
        command, env = self._command, self._caller.env
        on_path = set(self._watched)
        if self._is_sandbox:
            on_path -= OWN_PROGRAMS
        self._mocked_folder = self._shims.put_on_path("mocked", on_path)
        self._net_folder = self._shims.put_on_path("net", [])
        if self._is_sandbox and command.script is None:
            path = {**env, **self._caller.declared}.get("PATH", os.defpath)
            return list(command.argv), {"PATH": f"{self._mocked_folder}:{path}"} if on_path else {}
        text = self._whole_text(command.text, plain_shell(env))
        if self._needs_mocks:
            text = f"PATH={shlex.quote(f'{self._mocked_folder}:{self._net_folder}')}; {text}"
            return [plain_shell(env), "-c", text], {}
        if not self._is_sandbox:
            return login_shell(f"PATH={shlex.quote(self._mocked_folder)}:$PATH; {text}", env), {}
        folders = [self._mocked_folder, self._view.search_path(self._step_path)]
        if absent := self._absent_programs():
            # These come last, so that a call of one is seen even behind `|| true`.
            folders.append(self._shims.put_on_path(f"absent-{self._step.key}", absent))
        return [login_shell(text, env)[0], "-c", text], {"PATH": os.pathsep.join(folders)}

    @cached_property
    def _watched(self) -> set[str]:
        """The programs that Python must see, wherever they are started."""
        names = {*self._responder.programs, *INVOKE_STAGES}
        if self._box.runs_programs:
            guarded = guarded_programs(self._responder.guards)
            names |= {
                *NAMING_PROGRAMS,
                *(["mktemp"] if macos.is_here() else []),
                *(name for name in guarded if shutil.which(name, path=self._step_path)),
            }
        return names

    def _absent_programs(self) -> set[str]:
        """A text that asks whether something is installed must get the true answer."""
        if _ASKS_IF_INSTALLED.search(self._command.text):
            return set()
        named = {argv[0] for argv in programs.commands_in(self._command.text)}
        named -= {*BUILTINS, *BASH_BUILTINS, *self._watched, ".."}
        names = filter(re.compile(r"[\w.+-]+").fullmatch, named)
        return {name for name in names if not shutil.which(name, path=self._step_path)}

    def _whole_text(self, text: str, shell: str, *, keeps_stdin: bool = False) -> str:
        """Rewrite all that a new shell is given, with what that shell needs before it."""
        policy = self._policy(is_bash=_is_bash(shell))
        return self._with_shim(with_dispatcher(self._rewritten(text, policy, keeps_stdin), policy))

    def _policy(self, *, is_bash: bool) -> Policy:
        mocked, only = frozenset(self._responder.programs), None
        if self._is_sandbox:
            # What the shim itself needs has no mask, so real Lobster would not meet its mock.
            names = {*(mocked - OWN_PROGRAMS - BUILTINS), *INVOKE_STAGES}
            names |= guarded_programs(self._responder.guards)
            only = frozenset(map(os.path.basename, names))
        allowed = frozenset(self._allowed()) if self._needs_mocks else RISKY_BUILTINS
        return Policy(mocked, allowed, is_bash, self._functions, only)

    def _allowed(self) -> Collection[str]:
        return () if self._has_no_walls else self._responder.allowed

    def _rewritten(self, text: str, policy: Policy, keeps_stdin: bool = False) -> str:
        if SHIM in text:
            raise UnmockedError("The command holds a NUL character, which no shell can take.")
        reading = programs.read_text(text)
        self.did_real_work |= bool(reading.writes)
        if self._has_no_walls:
            sockets = [
                f"< {each}" for each in reading.reads if re.match(r"/dev/(tcp|udp)|\$\?", each)
            ]
            for redirection in (*reading.writes, *sockets):
                raise self._box.refusal(f"`{redirection}`")
        rewritten = rewrite_script(text, policy, keeps_stdin)
        self._functions |= rewritten.functions
        if self._needs_mocks:  # a filter may start any program that the text names
            folders = self._caller.env.get("PATH", "").split(os.pathsep)
            words = set(re.findall(r"[\w.+-]+", text))
            installed = [
                word for word in words if any(os.path.isfile(f"{each}/{word}") for each in folders)
            ]
            self._shims.put_on_path("net", [*rewritten.programs - BUILTINS, *installed])
        return rewritten.text

    def _with_shim(self, text: str) -> str:
        return text.replace(SHIM, shlex.join(self._shims.shim_argv))

    # Answering a shim.

    def decide(self, request: ShimRequest) -> Decision:
        """Answer with rewritten text, with a mock's reply, or with a program to start."""
        argv, way, mask = request.argv, "", None
        if argv[0] in (KEEP_STDIN, ON_PATH):
            way, *argv = argv
        elif argv[0] == BY_MASK:
            way, mask_path, *argv = argv
            mask = self._box.masks[Path(mask_path)]
        if not argv:
            return Say("")
        if argv[0] == STEP_PATH:
            return Say(self._path_to_look_up(request))
        if argv[0] == REWRITE_SCRIPT:  # a mock must not use up the lines that are still to run
            return Say(self._whole_text(argv[2], argv[1], keeps_stdin=True))
        if argv[0] == REWRITE_TEXT:
            text = " ".join(argv[2:])
            if re.search("[A-Za-z]", text):  # not the `-` or the signal number of a `trap`
                text = self._with_shim(
                    self._rewritten(text, self._policy(is_bash=argv[1] == "bash"))
                )
            return Say(text)
        return self._decide_program(argv, way, mask, request)

    def _decide_program(
        self, argv: list[str], way: str, mask: Mask | None, request: ShimRequest
    ) -> Launch | Serve:
        spellings = [[name, *argv[1:]] for name in self._names_for(argv[0], mask)]
        for words in () if self._step.is_setup else spellings:
            if serve := self._mocked(step_call(self._caller, argv=words), request, way):
                return serve
        # What a real program starts is real too, unless it is mocked.
        is_from_a_program = way in (ON_PATH, BY_MASK) and self._net_folder not in request.path
        if mask is None and not is_from_a_program:
            if (inner := self._with_inner_command_diverted(argv, way)) is not None:
                self._note_start(spellings, request)
                return self._launch(inner, request, is_filter=self._needs_mocks)
            if self._is_sandbox:  # the shell can find what earlier steps have made, and we cannot
                self._note_start(spellings, request)
                return Launch(argv)
        is_free = is_from_a_program or not self._needs_mocks
        is_free = is_free or any(is_named(words, self._allowed()) for words in spellings)
        if not is_free and (instead := self._instead_of(spellings[0], request)):
            return instead
        self._note_start(spellings, request)
        self.did_real_work |= not programs.only_prints(argv)
        return self._launch(argv, request, mask, is_filter=not is_free)

    def _names_for(self, started_as: str, mask: Mask | None) -> list[str]:
        """How a call may be known to a mock. A mask cannot tell if it was found on PATH."""
        root = self._view.place_of(self._box.root)
        is_absolute = os.path.isabs(started_as)
        if self._box.view and is_absolute and Path(started_as).is_relative_to(root):
            started_as = f"./{os.path.relpath(started_as, root)}"  # so that it suits any machine
        elif is_absolute and self._is_sandbox and mask is None:
            plain = os.path.basename(started_as)
            return [plain, str(self._view.real_path(Path(started_as)))]
        spellings = mask.spellings if mask else []
        plain_names = [name for name in spellings if is_absolute and "/" not in name]
        return [*plain_names, started_as, *spellings]

    def _mocked(self, call: Call, request: ShimRequest, way: str) -> Serve | None:
        step, caller = self._step, self._caller._replace(cwd=request.cwd)
        if step.tools.find_server(call) is None:
            return None

        def answer(stdin: str, env: dict[str, str]) -> Reply:
            server = step.tools.find_server(call)
            assert server
            asking = caller._replace(
                env=env, declared={**step.caller.declared, **self._exported(env)}
            )
            summary = (
                summary_of(stdin.data) if isinstance(stdin, InputText) and is_binary(stdin) else ""
            )
            return server(replace(call, stdin=str(stdin), env=env, _summary=summary), asking)

        is_from_the_text = way not in (ON_PATH, BY_MASK)
        # A later command may need this input. Without a sandbox, the text tells if it is a loop's.
        may_share = self._is_sandbox or not is_from_the_text
        may_share = may_share or (way != KEEP_STDIN and _has_read_loop(self._command.text))
        if request.input_kind == "pipe":
            reads = way != KEEP_STDIN and not (may_share and self._feeds_a_loop(call, request))
        else:
            reads = may_share or way != KEEP_STDIN
        if may_share and request.input_kind == "file":  # to take one of its own is quicker
            may_share = not self._is_true_of_each(call, lambda each: each.redirects_input)
        refills = may_share and not macos.is_here()
        stays_open = request.input_kind == "pipe" and not is_from_the_text and self._is_quoted(call)
        return Serve(answer, reads, self._stdin, may_share, refills, is_from_the_text, stays_open)

    def _is_quoted(self, call: Call) -> bool:
        """Whether code in another language may have started it, as `Popen(["tool"])` does."""
        name = os.path.basename(call.argv[0])
        quoted = re.compile(rf"""[(\[]\s*["'](\S*/)?{re.escape(name)}["' ]""")
        return not _all_calls_of(name, self._code) and any(map(quoted.search, self._code))

    def _feeds_a_loop(self, call: Call, request: ShimRequest) -> bool:
        """Whether this pipe holds the next lines of a `while read`, so that it must stay unread.

        Where the text leaves that in doubt, Linux can read the pipe and refill it. A Mac cannot.
        """
        if not any(map(_has_read_loop, self._code)):
            return False
        if self._is_true_of_each(call, _has_a_loops_input):
            return True
        return macos.is_here() and macos.is_input_of(
            int(request.parent_pid), int(request.pid), PIPE_DESCRIPTOR
        )

    def _is_true_of_each(self, call: Call, test: Callable[[Statement], bool]) -> bool:
        """Of all the commands in the code from which this call could have come."""
        calls = _all_calls_of(os.path.basename(call.argv[0]), self._code)
        return bool(calls) and all(map(test, calls))

    @cached_property
    def _code(self) -> tuple[str, ...]:
        return (self._command.text, *self._box.code()[1:])

    def _exported(self, env: dict[str, str]) -> dict[str, str]:
        """What the step's own code has set for a call. Shells and launchers set more by themselves."""
        changed = {
            name: value for name, value in env.items() if self._caller.env.get(name) != value
        }
        names = [name for name in sorted(changed) if not _SET_ON_THE_WAY.fullmatch(name)]
        code = "\n".join(self._code) if names else ""
        return {name: changed[name] for name in names if re.search(rf"\b{re.escape(name)}\b", code)}

    def _with_inner_command_diverted(self, argv: list[str], way: str) -> list[str] | None:
        """For a wrapper such as `xargs`, or `sh -c`: its words, with the shim before what it starts."""
        argv = list(argv)
        if (index := programs.wrapped_command_index(argv)) is not None:
            if index < len(argv):
                argv[index:index] = [*self._shims.shim_argv, *([way] if way == KEEP_STDIN else [])]
            return argv
        index = programs.inline_script_index(argv)
        if index is not None:
            argv[index] = self._whole_text(argv[index], argv[0], keeps_stdin=way == KEEP_STDIN)
        elif not programs.reads_script_from_stdin(argv) or is_named(argv, self._allowed()):
            return None
        if self._needs_mocks:  # a login shell's profile would put real programs back on PATH
            end = index or (argv.index("--") if "--" in argv else len(argv))
            argv[1:end] = [_without_login(word) for word in argv[1:end] if word not in _LOGIN]
        return argv if index else self._with_stdin_rewritten(argv)

    def _with_stdin_rewritten(self, argv: list[str]) -> list[str] | None:
        """The script stays on stdin, so a command that reads there swallows it as in a real run."""
        shell = system_program(argv[0])
        if shell is None:
            return None
        rewrite = f'{self._with_shim(SHIM)} {REWRITE_SCRIPT} "$1" "$({utility("cat")})"'
        return [SHELL, "-c", f'exec "$@" <<END\n$({rewrite})\nEND', "sh", shell, *argv[1:]]

    def _instead_of(self, argv: list[str], request: ShimRequest) -> Serve | None:
        """For a program that was not allowed: None if it is a filter that should really run."""
        if seconds := self._seconds_to_skip(argv):
            self._step.tools.clock.skip(seconds)
            return _fixed(Reply())
        if (programs.surely_only_prints if self._has_no_walls else programs.is_filter)(argv):
            return None
        is_builtin = argv[0] in BASH_BUILTINS and Policy(is_bash=True).stays_in_the_shell(argv)
        if is_builtin and not shutil.which(argv[0], path=self._real_path(request)):
            return _not_found(argv[0])  # it came from a plainer shell, and fails as in a real run
        responder = self._responder
        would_run = (
            responder.sandbox or is_named(argv, responder.allowed) or programs.is_filter(argv)
        )
        if self._has_no_walls and would_run:
            raise self._box.refusal(f"`{argv[0]}`")
        is_here = is_local(argv, self._view.real_path(request.cwd), self._step_path)
        raise UnmockedError(responder.advise(step_call(self._caller, argv=argv), is_local=is_here))

    def _seconds_to_skip(self, argv: list[str]) -> float:
        """How long a `sleep` would take, unless something in the workflow is timing it."""
        parts = [re.fullmatch(r"(\d+\.?\d*|\.\d+)([smhd]?)", word) for word in argv[1:]]
        if programs.system_name(argv[0]) != "sleep" or not all(parts):
            return 0
        seconds = sum(float(part[1]) * _SECONDS_IN[part[2]] for part in parts if part)
        text = self._command.text
        is_timed = re.search(r"\btimeout\b", text) or programs.runs_at_once(text)
        return 0 if is_timed or self._caller.cancel.would_notice(seconds) else seconds

    def _note_start(self, spellings: Sequence[list[str]], request: ShimRequest) -> None:
        """One start may come here twice: from the text, and then from its mask."""
        key = request.pid, os.path.basename(spellings[0][0]), *spellings[0][1:]
        if self._responder.guards and key not in self._started:
            self._started.add(key)
            self._step.note_real_start(spellings)

    # Starting a real program.

    def _launch(
        self, argv: list[str], request: ShimRequest, mask: Mask | None = None, *, is_filter: bool
    ) -> Launch | Serve:
        """A filter is the system's own. Anything else is looked for where a real step would."""
        path, program = None, argv[0]
        if mask and mask.real:
            program = str(mask.real)
        elif is_filter:
            program = system_program(program) or ""
        elif mask or "/" not in program:
            program = self._found_on_path(os.path.basename(program), request)
        if not program and self._box.is_real:
            return _not_found(argv[0])
        if not program:
            raise self._not_installed(argv)
        if self._needs_mocks and not is_filter:
            path = os.pathsep.join(
                [self._mocked_folder, self._real_path(request), *self._own_paths()]
            )
        elif programs.system_name(argv[0]) == "which" and not self._is_sandbox:
            path = self._path_to_look_up(request)
        return self._on_the_runs_machine(argv, program, path)

    def _on_the_runs_machine(
        self, argv: list[str], program: str, path: str | None
    ) -> Launch | Serve:
        """Some programs must be given the run's names, its clock or its temporary folder."""
        name = "" if self._box.is_real else os.path.basename(argv[0])
        if name in NAMING_PROGRAMS:
            if (printed := name_printed_by(argv, self._box.machine)) is not None:
                return _fixed(Reply(f"{printed}\n"))
            if os.path.isabs(program):
                program = AS_IT_IS + program[1:]
            if programs.reads_the_clock([name, *argv[1:]]):
                clock = self._step.tools.clock
                return Launch(clock.date_command(argv, program, self._caller.env), path)
        if name == "mktemp" and macos.is_here():
            return Launch(macos.mktemp_command(program, argv[1:]), path)
        return Launch([program, *argv[1:]], path)

    def _found_on_path(self, name: str, request: ShimRequest) -> str:
        """The real program, past our own folders and beneath any mask. It is "" if there is none."""
        folders = self._real_path(request).split(os.pathsep)
        for folder in [*folders, *self._own_paths()]:
            found = shutil.which(name, path=request.cwd / folder)
            if mask := self._box.masks.get(Path(os.path.realpath(request.cwd / folder), name)):
                found = str(mask.real) if mask.real else None
            if found and folder not in folders:
                self._step.tools.log.warn(
                    f"`{name}` is on this Python's PATH, but a real step would not find it: "
                    "its login shell has another PATH. Call it by its full path, or add its "
                    "folder to PATH in ~/.profile."
                )
            if found:
                return found
        return ""

    def _own_paths(self) -> list[str]:
        """Where else an allowed program is looked for."""
        return os.get_exec_path() if self._needs_mocks else []

    def _real_path(self, request: ShimRequest) -> str:
        """The PATH that a real step would have here, with the script's own changes to it."""
        folders = []
        for folder in request.path.split(os.pathsep):
            if folder == self._net_folder:
                folders.append(self._view.search_path(self._step_path))
            elif not folder.startswith(str(self._shims.folder)):
                folders.append(folder)
        return os.pathsep.join(folders)

    def _path_to_look_up(self, request: ShimRequest) -> str:
        """The PATH for `command -v` and its kin, on which a mocked program counts as installed."""
        folders = [self._real_path(request), self._mocked_folder]
        if self._box.is_real or self._responder.allowed:
            folders.reverse()  # a real program that was handed the real path would miss the mock
        return os.pathsep.join(folders)

    @cached_property
    def _step_path(self) -> str:
        env = {**self._step.caller.env, **self._step.caller.declared}
        return env.get("PATH", os.defpath) if self._command.script is None else login_path(env)

    def _not_installed(self, argv: Sequence[str]) -> UnmockedError:
        advice = self._responder.advise(step_call(self._caller, argv=argv))
        return UnmockedError(f"`{argv[0]}` is not installed on a step's PATH. {advice}")


@lru_cache(maxsize=256)
def _has_read_loop(text: str) -> bool:
    return "read" in text and any(each.shares_loop_input for each in read_script(text).commands)


@lru_cache(maxsize=64)
def _all_calls_of(program: str, texts: tuple[str, ...]) -> list[Statement]:
    """The commands that start it. There are none if it is named elsewhere too, as in Python code."""
    word = re.compile(rf"(?<![\w.-]){re.escape(program)}(?![\w.-])")
    calls = [
        each
        for text in filter(word.search, texts)
        for each in read_script(text).commands
        if os.path.basename(each.name or "") == program
    ]
    return calls if len(calls) == sum(len(word.findall(text)) for text in texts) else []


def _has_a_loops_input(call: Statement) -> bool:
    is_redirected = any(
        each.redirects_input and each.keyword not in LOOPS for each in call.outwards()
    )
    return call.shares_loop_input and not is_redirected


def _fixed(reply: Reply) -> Serve:
    return Serve(lambda *_: reply, reads_stdin=False)


def _not_found(program: str) -> Serve:
    return _fixed(Reply("", f"{program}: not found\n", 127))


def _without_login(option: str) -> str:
    return option.replace("l", "") if re.fullmatch(r"-\w+", option) else option


def _is_bash(shell: str) -> bool:
    # On macOS, /bin/sh is Bash under another name.
    path = shell if os.path.isabs(shell) else system_program(shell) or shell
    name = os.path.basename(os.path.realpath(path))
    return name == "bash" or (name == "sh" and macos.is_here())
