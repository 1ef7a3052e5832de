"""Tools whose calls go to a responder. The programs that are left start in the run's box."""

from __future__ import annotations

import os
import re
import weakref
from collections.abc import Collection, MutableMapping
from contextlib import suppress
from copy import copy
from datetime import UTC, datetime
from pathlib import Path

from lobster_nb.engine.context import Context, Effects
from lobster_nb.engine.cost import Meter
from lobster_nb.engine.pipeline import run_stage
from lobster_nb.engine.ports import (
    Caller,
    Cancel,
    Command,
    Entry,
    Reply,
    Request,
    Response,
)
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import BoxError, FatalError, LobsterError, UnmockedError
from lobster_nb.language import js
from lobster_nb.language.pipeline import Word, stage_of
from lobster_nb.language.shell import programs
from lobster_nb.language.shell.interpreters import language_of
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.language.shell.scripts_run import scripts_run_by
from lobster_nb.phrases import closest
from lobster_nb.tools import replies
from lobster_nb.tools.box import hints
from lobster_nb.tools.box.box import Box, PlacedStep, Use
from lobster_nb.tools.box.login import login_path
from lobster_nb.tools.box.steps import Server
from lobster_nb.tools.box.view import FreshView
from lobster_nb.tools.calls import (
    Call,
    CallLog,
    Exchange,
    RealCall,
    command_call,
    request_call,
    script_of,
    step_call,
)
from lobster_nb.tools.clock import Clock
from lobster_nb.tools.mocked.mock_responder import nearest_script
from lobster_nb.tools.mocked.plain_pipes import files_read_by, run_plain_list
from lobster_nb.tools.mocked.rewrite import BASH_BUILTINS
from lobster_nb.tools.mocked.shell import Shell
from lobster_nb.tools.real.processes import check_size
from lobster_nb.tools.real.tools import RealTools
from lobster_nb.tools.responder import Responder

# Stands for the gateway's address when none is set. No `.invalid` name ever resolves.
MOCK_GATEWAY = "http://gateway.invalid"
# How scripts in Python and JavaScript do several things at once.
_THREADS = re.compile(
    r"\b(Thread\(|ThreadPool|ProcessPool|multiprocessing|asyncio\.(gather|TaskGroup|create_task)"
    r"|Promise\.(all|any|race))"
)
_ANY_BUILTIN = {*BUILTINS, *BASH_BUILTINS}
_FIXED_TIME = datetime(2026, 1, 1, tzinfo=UTC)


class MockedTools:
    """The engine's `Tools` for a run with mocks or recorded calls."""

    def __init__(
        self,
        log: CallLog,
        *,
        box: Box,
        responder: Responder,
        state: MutableMapping[Entry, str],
        clock: Clock | None = None,
        real_steps: Collection[str] = (),
    ) -> None:
        self.box = box
        self.responder = responder
        self.clock = clock or Clock(box.machine.clock)
        self.gateway_url = MOCK_GATEWAY
        self.log = log
        self.sandbox_level = box.level
        # Stands in for Lobster's state folder. Among real tools it lies over the real one.
        self.state = {} if box.is_real else state
        self.first_state = dict(self.state)  # other runs may share the state, and change it
        self._real_steps = set(real_steps)
        self._for_real_steps = RealTools(log, root=box.root, processes=box.processes)
        # Mocks answer at once, so without this a race would be won by luck.
        self.tie_seconds = 0.0 if box.is_real else 0.1
        self._close = weakref.finalize(self, box.close)
        self._cache: dict[Entry, str] = {}  # a run's own, or it would hide a changed mock
        self._real = RealTools(log, root=box.root, processes=box.processes) if box.is_real else None

    def close(self) -> None:
        self._close()

    def unlogged(self) -> MockedTools:
        """The same box, for commands that the run's log must not show."""
        aside = copy(self)
        aside.log = CallLog()
        return aside

    def end_processes(self) -> None:
        self.box.end_processes()

    def release_processes(self) -> None:
        self.box.processes.release()

    def execute(self, command: Command, caller: Caller) -> Reply:
        """Answer a command in the first way that fits.

        A mock of the whole step or of its one program answers at once, and no process starts.
        """
        if self._real_steps.intersection(caller.path):
            reveal = self.box.machine.revealed
            words, script = (
                list(map(reveal, command.argv)),
                command.script and reveal(command.script),
            )
            command = Command(words, script, reveal(command.stdin), command.max_bytes)
            return self._for_real_steps.execute(command, self._as_real(caller))
        call = command_call(command, caller)
        is_script = command.script is not None and script_of(call) == command.script
        server: Server | None = None
        if self.responder.replaces(call):
            server = self.serve
        elif not is_script:
            server = self.find_server(call)
        if server:
            reply = server(call, caller)
            check_size(len(js.well_formed(reply.stdout).encode()), command.max_bytes)
            return reply
        invokes = any(name in command.text for name in INVOKE_STAGES)
        may_meet_a_mock = programs.only_starts_another(call.argv) and (
            self.responder.programs or invokes
        )
        if self._real and not may_meet_a_mock:
            return self._real.execute(command, caller)
        is_real_work = not self._real and self._runs_real_program(command, caller)
        if is_real_work:
            self.log.real_commands.append(RealCall(call, caller.path, len(self.log.exchanges)))
        before = len(self.log.exchanges)
        try:
            reply = self.run_programs(command, caller)
        finally:
            is_changing = (
                self.responder.sandbox or is_real_work or caller.path in self.log.step_files
            )
            if self.box.view and is_changing:
                self.log.sandboxed.add(caller.path)
        made = [each for each in self._made_since(before, caller) if each.origin != "real"]
        if programs.runs_at_once(command.text) or (
            is_real_work and len(made) > 1 and self._script_runs_at_once(command, caller.cwd)
        ):
            for exchange in made:
                exchange.concurrent = True
        return reply

    def _as_real(self, caller: Caller) -> Caller:
        """A real step gets the real variables, where the others have stand-ins."""
        env = self.box.machine.real_environment(caller.env)
        return caller._replace(env=env, declared={name: env[name] for name in caller.declared})

    def _made_since(self, count: int, caller: Caller) -> list[Exchange]:
        return [each for each in self.log.exchanges[count:] if each.path == caller.path]

    def run_programs(self, command: Command, caller: Caller) -> Reply:
        """Run a command that no single mock answers."""
        before = len(self.log.exchanges)
        with self.box.step(caller, self, self._use_of_files(command, caller)) as placed:
            self._note_guarded_builtins(command, placed)
            reply = None
            if not (self._real or self.box.runs_programs):
                reply = run_plain_list(command, placed)
            if reply is None:
                shell = Shell(self.box, placed, command)
                reply = shell.run()
        inside = self._made_since(before, caller)
        if self._real and shell.did_real_work:
            # A replay answers the script as one call, and never reaches the calls inside it.
            for exchange in inside:
                exchange.nested = True
            whole = self.log.open(command_call(command, caller), caller, "real")
            whole.reply, whole.guarded = reply, any(each.guarded for each in inside)
        elif isinstance(placed.view, FreshView):
            self._add_hints(command, placed, placed.view, reply, inside)
            self._check_for_denials(placed, placed.view, reply)
        return reply

    def _use_of_files(self, command: Command, caller: Caller) -> Use:
        """Plain filters need no view of their own if the real files look the same to them."""
        if programs.may_write(command.text):
            return "write"
        if self._real or self.box.view or self.box.runs_programs:
            return "read"
        paths = files_read_by(command, caller, self)
        if paths is None or self.box.machine.included or any(map(self.box.lacks, paths)):
            return "read"
        return "nothing"

    def _check_for_denials(self, placed: PlacedStep, view: FreshView, reply: Reply) -> None:
        """A failure that the box caused is not the workflow's, so no `on_error` may go on from it."""
        for path, is_certain in placed.step.denials if self.sandbox_level != "unconfined" else ():
            denial = hints.denial_of(path, view)
            if is_certain and reply.exit_code:
                raise BoxError(f"{denial}\nThe step said:\n{reply.stderr[-1000:]}".strip())
            if is_certain:
                text = f"it went on after the sandbox stopped it. {denial}"
                self.log.warn(text, "denied", placed.caller.path)
            elif reply.exit_code:
                self.log.hints[denial] = placed.caller.path

    def _add_hints(
        self,
        command: Command,
        placed: PlacedStep,
        view: FreshView,
        reply: Reply,
        inside: list[Exchange],
    ) -> None:
        mocked = {line for each in inside if each.reply for line in each.reply.stderr.splitlines()}
        mocked |= {each.reply.stdout.strip() for each in inside if each.reply and each.call.url}
        own = [line for line in reply.stderr[-20_000:].splitlines() if line not in mocked]
        said = "\n".join(line for line in own if line not in command.text)
        found, box = list[str](), self.box
        if said:
            found += hints.hints_in(said, view, login_path(placed.step.caller.env))
        # After a failure, one line should bring all that the workflow's scripts will miss.
        has_failed = reply.exit_code and not any(
            each.reply and each.reply.exit_code for each in inside
        )
        text = "\n".join([command.text, said, *(box.code() if has_failed else ())])
        sent = [each.status for each in inside if each.origin == "sent"]
        if sent and sent[-1] in (401, 403):
            found.append(hints.REFUSED_CREDENTIALS)
        # A value that is made up would not get a real request through.
        is_about_requests = sent or hints.NO_NETWORK.search(said)
        if (
            has_failed
            and not is_about_requests
            and (stand_ins := hints.stand_in_hint(text, box.machine))
        ):
            found.append(stand_ins)
        missing = hints.missing_paths(text, view.real_path(placed.caller.cwd), view, box.clone)
        # What the run has made is not missed, unless this step made it empty, as SQLite does.
        changes = self.log.step_files.get(placed.caller.path, {}) if has_failed else {}
        empty = {box.root / name for name, change in changes.items() if change.text == ""}
        missing = [each for each in missing if each in empty or not view.has(each)]
        if missing:
            found.append(box.hint_on(missing))
        self.log.hints |= dict.fromkeys(found, placed.caller.path)

    def _note_guarded_builtins(self, command: Command, placed: PlacedStep) -> None:
        """A builtin never reaches the shim, so it counts as started if the text names it."""
        for argv in programs.commands_in(command.text) if self.responder.guards else ():
            if argv[0] in BUILTINS and not self.responder.claims(
                step_call(placed.caller, argv=argv)
            ):
                placed.step.note_real_start([argv])

    def _runs_real_program(self, command: Command, caller: Caller) -> bool:
        """Whether it may start anything but builtins, mocks and filters that only print.

        The text is judged, so that the answer is the same at every level.
        """
        if not self.box.runs_programs:
            return False
        for argv in programs.commands_in(command.text):
            if argv[0] in (".", "source"):
                return True
            if argv[0] in _ANY_BUILTIN or programs.only_starts_another(argv):
                continue
            if not (programs.only_prints(argv) or self.find_server(step_call(caller, argv=argv))):
                return True
        return False

    def _script_runs_at_once(self, command: Command, cwd: Path) -> bool:
        """Whether one of the user's scripts that the command names does several things at once.

        Their text is read, because whether two calls really overlap is a matter of luck.
        """
        for program, *arguments in programs.commands_in(command.text):
            names = [word for word in arguments if not word.startswith("-")][:1]
            if language_of(program) not in ("shell", "python", "node"):
                names = [program] if "/" in program and not os.path.isabs(program) else []
            for name in names:
                with suppress(LobsterError):  # it is no file, or no text
                    text = self.box.read_text(cwd / name)
                    is_shell = not (
                        name.endswith((".py", "js")) or re.match(r"#!.*(python|node)", text)
                    )
                    if programs.runs_at_once(text) if is_shell else _THREADS.search(text):
                        return True
        return False

    def find_server(self, call: Call) -> Server | None:
        """The method that answers this program in Python, if one does."""
        if self.responder.claims(call):
            return self.serve
        is_invoke = os.path.basename(call.argv[0]) in INVOKE_STAGES
        if is_invoke and (not self._real or self.responder.claims(_tool_named_by(call))):
            return self._invoke_as_program
        return None

    def serve(self, call: Call, caller: Caller) -> Reply:
        """Have the responder answer a call, and log it."""
        for script in _scripts_replaced_by(call):
            self._warn_if_absent(script, call, caller)
        exchange = self.log.open(call, caller, self.responder.origin)
        exchange.reply = self.responder.answer(exchange, caller.cancel)
        return exchange.reply

    def _warn_if_absent(self, program: str, call: Call, caller: Caller) -> None:
        """Warn if a mock stands in for a script of the working folder that is not there.

        It is sure to be a mistake if the author's other scripts are here. If none is, the workflow
        may be tested away from them, or a mocked step may build them.
        """
        root, cwd = self.box.root, self.box.real_path(caller.cwd)
        path = self.box.real_path(Path(os.path.normpath(cwd / program)))
        if not path.is_relative_to(root) or os.path.exists(path):
            return
        # In the box, a script that was started by its full path is named from the working folder.
        if self.box.view and os.path.exists(root / program):
            return
        # An earlier mocked call may have made it, as `curl -o setup.sh` would.
        for exchange in list(self.log.exchanges):
            for argument in exchange.call.argv[1:]:
                if path.name in argument and path.name in map(os.path.basename, argument.split()):
                    return
        if self.box.has_made(path, caller, self):
            return
        mocked = "is mocked" if program == call.argv[0] else "is run by a mocked command"
        warning = f"`{program}` {mocked}, but there is no such file, so OpenClaw will not find it."
        nearest = nearest_script(path, root)
        if nearest and not closest(path.stem, [nearest.stem]):  # only the suffix is alike
            nearest = None
        if nearest:
            warning += f" Did you mean `./{os.path.relpath(nearest, cwd)}`?"
        has_others = (
            path.parent != root and path.suffix and any(path.parent.glob(f"*{path.suffix}"))
        )
        if nearest or has_others:
            self.log.certain.add(warning)
        self.log.warn(warning, "absent-script", caller.path)

    def _invoke_as_program(self, call: Call, caller: Caller) -> Reply:
        """Lobster's `openclaw.invoke` program: its stage with no input, printed as a JSON list."""
        # A program of its own shares no cost, warnings or effects with the run.
        context = Context(
            self,
            caller.cwd,
            lambda *_: None,
            lambda program, _: program,
            caller,
            Meter(caller.env, lambda _: None),
            Effects(),
        )
        try:
            items = run_stage(stage_of(_words_of(call)), [], context, None)
        except LobsterError as error:
            caller.cancel.check()
            if isinstance(error, FatalError):
                raise
            return Reply(stderr=f"Error: {error.as_data}\n", exit_code=1)
        return Reply(js.stringify(items, 2) + "\n")

    def post(self, request: Request, caller: Caller) -> Response:
        """Answer a request from the responder, or send it if the other tools are real."""
        call, is_real_step = (
            request_call(request, caller),
            self._real_steps.intersection(caller.path),
        )
        if self.responder.claims(call) and not is_real_step:
            return replies.as_response(self.serve(call, caller))
        if not (self._real or is_real_step):
            raise UnmockedError(self.responder.advise(call))
        if request.url.startswith(self.gateway_url):
            raise LobsterError(
                f"`{call.tool}` has no gateway. Set OPENCLAW_URL and OPENCLAW_TOKEN."
            )
        if self._real:
            return self._real.post(request, caller)
        reveal = self.box.machine.revealed
        request = request._replace(url=reveal(request.url), token=reveal(request.token))
        return self._for_real_steps.post(request, self._as_real(caller))

    def stand_in(self, stdin: str, caller: Caller) -> Reply | None:
        """The reply of a mock of the whole step, if there is one."""
        call = step_call(caller, stdin)
        if self._real_steps.intersection(caller.path) or not self.responder.replaces(call):
            return None
        return self.serve(call, caller)

    def load(self, entry: Entry, caller: Caller) -> str | None:
        """Read state or cache. The log keeps what was found first, for a replay to start from."""
        if self._real and entry.store == "state" and entry not in self.state:
            return self._real.load(entry, caller)
        text = self._cache.get(entry, self.state.get(entry))
        self.log.state_found.setdefault(entry, text)
        return text

    def save(self, entry: Entry, text: str, caller: Caller) -> None:
        """It never reaches the real state, even among real tools, since a mock may have made it up."""
        # What the run wrote before reading is no part of the state that it started from.
        self.log.state_found.setdefault(entry, None)
        if entry.store == "state":
            if self.state.get(entry) != text:
                self.log.state_saved.setdefault(entry, caller.path)
            self.state[entry] = text
        else:
            self._cache[entry] = text

    def state_left(self) -> dict[Entry, str]:
        """The state and the cache, as the next run finds them."""
        return {**self.state, **self._cache}

    def swap(self, entry: Entry, text: str, caller: Caller) -> str | None:
        before = self.load(entry, caller)
        self.save(entry, text, caller)
        return before

    def read_file(self, path: Path) -> str:
        return self.box.read_text(path)

    def sleep(self, seconds: float, cancel: Cancel) -> None:
        if not self._real:
            self.clock.skip(seconds)
            seconds = 0  # mocks need no time to recover
        cancel.sleep(seconds)

    def now(self) -> datetime:
        return self._real.now() if self._real else _FIXED_TIME


def _scripts_replaced_by(call: Call) -> list[str]:
    """The scripts that would have run, had the call not been mocked."""
    commands, text = [call.argv], script_of(call)
    if text:
        reading = programs.read_text(text)
        commands = reading.commands
        # Such a script may move elsewhere, look for the file first, or make it.
        if reading.writes or any(argv[0] in ("cd", "pushd", "test", "[") for argv in commands):
            return []
    return [
        script
        for argv in filter(None, commands)
        for script, _ in scripts_run_by(argv)
        if "\0" not in script and not (text and text.count(os.path.basename(script)) > 1)
    ]


def _words_of(call: Call) -> list[Word]:
    return [Word(word, 0, 0) for word in (os.path.basename(call.argv[0]), *call.argv[1:])]


def _tool_named_by(call: Call) -> Call:
    """The gateway call that an `openclaw.invoke` command line would make, without its args."""
    stage = stage_of(_words_of(call))
    return Call(call.step, tool=str(stage.option("tool")), action=str(stage.option("action")))
