"""Tools whose calls go to a responder. With `rest_is_real`, the rest go through."""

from __future__ import annotations

import os
import re
import shlex
import weakref
from datetime import UTC, datetime
from pathlib import Path

from lobster_nb.engine.cancel import Cancel
from lobster_nb.engine.context import Context, Effects
from lobster_nb.engine.cost import Meter
from lobster_nb.engine.pipeline import run_stage
from lobster_nb.engine.ports import Caller, Command, Entry, Reply, Request, Response
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import FatalError, LobsterError, UnmockedError
from lobster_nb.language import js
from lobster_nb.language.pipeline import Word, stage_of
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.tools import gateway_format
from lobster_nb.tools.calls import (
    Call,
    CallLog,
    RealCall,
    command_call,
    request_call,
    script_of,
    step_call,
)
from lobster_nb.tools.mocked.absent_scripts import absence_of
from lobster_nb.tools.mocked.guarded import note_real_start
from lobster_nb.tools.mocked.plain_pipe import run_plain_pipe
from lobster_nb.tools.mocked.real_work import runs_at_once, runs_real_program, script_runs_at_once
from lobster_nb.tools.mocked.shell import harmless
from lobster_nb.tools.mocked.shell.reading import commands_in
from lobster_nb.tools.mocked.workplace import Server, Workplace
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.real.streams import check_size
from lobster_nb.tools.real.tools import RealTools
from lobster_nb.tools.responder import Responder
from lobster_nb.tools.shim.rewrite import BASH_BUILTINS
from lobster_nb.tools.shim.server import system_program
from lobster_nb.tools.shim.shell import (
    MockedShell,
    is_allowed,
    temporary_folder_for,
    unmocked,
)

# Stands for the gateway's address when none is set. No `.invalid` name ever resolves.
MOCK_GATEWAY = "http://gateway.invalid"
_NAMES_A_FILE = re.compile(r"-[uR]*[rf]|--ref|--file")
_FIXED_TIME = datetime(2026, 1, 1, tzinfo=UTC)


class MockedTools:
    """The engine's `Tools` for a run with mocks or recorded calls."""

    def __init__(
        self,
        log: CallLog,
        *,
        root: Path,
        responder: Responder,
        state: dict[Entry, str],
        workplace: Workplace,
        clock: dict[tuple[str, ...], Reply] | None = None,
        rest_is_real: bool = False,
    ) -> None:
        self.root = root
        self.responder = responder
        self.state = state  # stands in for Lobster's state folder
        self.clock = js.coalesce(clock, {})  # what `date` has said
        self.gateway_url = MOCK_GATEWAY
        # Mocks answer at once, so without this a race would be won by luck.
        self.tie_seconds = 0.1
        self.log = log
        self.workplace = workplace
        self.sandbox_level = workplace.sandbox_level
        self._close = weakref.finalize(self, workplace.close)
        self._processes = workplace.processes
        self._cache: dict[Entry, str] = {}  # a run's own, or it would hide a changed mock
        self._real: RealTools | None = None
        if rest_is_real:
            self._real = RealTools(log, root=root, processes=self._processes)
            self.tie_seconds = 0.0

    def close(self) -> None:
        self._close()

    def end_processes(self) -> None:
        self.workplace.end_processes()

    def release_processes(self) -> None:
        self._processes.release()

    def execute(self, command: Command, caller: Caller) -> Reply:
        """Answer a command in the first way that fits.

        A mock of the whole step or of its one program answers at once, and no process starts.
        """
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
        self._note_text(call, command, caller)
        with self.workplace.step(caller, self) as placed:
            if self.sandbox_level:
                self.log.sandboxed.add(caller.path)
            before = len(self.log.exchanges)
            reply = self.run_programs(command, placed)
        self._mark_concurrent(command, caller, before)
        return reply

    def _mark_concurrent(self, command: Command, caller: Caller, before: int) -> None:
        """Mark the calls that the command has just made, if their order is not fixed."""
        since = self.log.exchanges[before:]
        made = [each for each in since if each.path == caller.path and each.origin != "real"]
        is_concurrent = runs_at_once(command)
        if self.sandbox_level and len(made) > 1 and not is_concurrent:
            is_concurrent = script_runs_at_once(command, caller.cwd, self.workplace)
        if is_concurrent:
            for exchange in made:
                exchange.concurrent = True

    def _note_text(self, call: Call, command: Command, caller: Caller) -> None:
        """Log what only the text can tell: real work in a sandbox, and guarded builtins."""
        if self.sandbox_level and runs_real_program(command, caller, self.responder):
            self.log.real_commands.append(RealCall(call, caller.path, len(self.log.exchanges)))
        if self.responder.guards:
            for argv in commands_in(command):
                if argv[0] in BUILTINS and not self.responder.claims(step_call(caller, argv=argv)):
                    note_real_start([argv], caller, self.responder, self.log)

    def run_programs(self, command: Command, caller: Caller) -> Reply:
        """Run a command that no single mock answers.

        In a confined sandbox it runs as it is. Among real tools it runs for real, unless it could
        start something that is mocked. A harmless filter and a plain pipe run directly. Other
        scripts, wrappers and allowed programs go to a `MockedShell`. Anything else is unmocked.
        """
        reply = self.workplace.run_freely(command, caller)
        if reply is not None:
            return reply
        call = command_call(command, caller)
        starts_others = harmless.only_starts_another(call.argv)
        invokes = any(name in (command.script or "") for name in INVOKE_STAGES)
        if self._real and not (starts_others and (self.responder.programs or invokes)):
            return self._real.execute(command, caller)
        if not self._real and (reply := run_plain_pipe(command, caller, self, self.workplace)):
            return reply
        if starts_others or is_allowed(call.argv, self.responder):
            return self._run_script(call, command, caller)
        if command.script is not None and call.argv[0] in (*BUILTINS, *BASH_BUILTINS):
            return self._run_script(call, command, caller)
        if harmless.system_name(call.argv[0]) == "which":  # it must be shown a real step's PATH
            return self._run_script(call, command, caller)
        if not harmless.is_filter(call.argv):
            raise unmocked(call, command, caller, self.responder, self.workplace)
        self.workplace.check_start(call.argv, caller.cwd)
        note_real_start([call.argv], caller, self.responder, self.log)
        return self._run_filter(call, caller, command.max_bytes, self._processes)

    def find_server(self, call: Call) -> Server | None:
        """The method that answers this program in Python, if one does."""
        if self.responder.claims(call) and self.workplace.takes_mock(call):
            return self.serve
        if os.path.basename(call.argv[0]) in INVOKE_STAGES:
            if not self._real or self.responder.claims(_tool_named_by(call)):
                return self._invoke_as_program
        elif harmless.reads_the_clock(call.argv) and not self._real:
            return self._clock_for(call)
        return None

    def _clock_for(self, call: Call) -> Server | None:
        """The time of a throwaway file can be read only where that file is."""
        if self.workplace.is_throwaway and any(map(_NAMES_A_FILE.match, call.argv)):
            return None
        return self._read_clock

    def serve(self, call: Call, caller: Caller) -> Reply:
        """Have the responder answer a call, and log it."""
        if warning := absence_of(call, caller, self.root, self.workplace, self):
            self.log.warn(warning)
        exchange = self.log.open(call, caller, self.responder.origin)
        exchange.reply = self.responder.answer(exchange, caller.cancel)
        return exchange.reply

    def _read_clock(self, call: Call, caller: Caller) -> Reply:
        # Time stands still for a run and its explorations, and a scenario keeps it as a call.
        exchange = self.log.open(call, caller, self.responder.origin)
        key = *call.argv, call.env.get("TZ", "")
        if key not in self.clock:
            if self.workplace.is_throwaway:  # in there, `date` leads back here
                outside = caller._replace(cwd=Path("/"))
                self.clock[key] = self._run_filter(call, outside, 2**20, Processes())
            else:
                self.clock[key] = self._run_filter(call, caller, 2**20, self._processes)
        reply: Reply = self.clock[key]
        exchange.reply = reply
        return reply

    def _run_filter(
        self, call: Call, caller: Caller, max_bytes: int, processes: Processes
    ) -> Reply:
        """Really run a program that only reads and prints."""
        program = system_program(call.argv[0])
        if program is None:
            raise UnmockedError(f"`{call.argv[0]}` is not installed. {self.responder.advise(call)}")
        folder = temporary_folder_for(call.argv, self.workplace)
        if folder:
            caller = caller._replace(declared={**caller.declared, "TMPDIR": str(folder)})
        return processes.run([program, *call.argv[1:]], caller, call.stdin, max_bytes)

    def _run_script(self, call: Call, command: Command, caller: Caller) -> Reply:
        """Run shell text with its programs decided one by one.

        If it did real work among real tools, the log gets the whole script as one call. The calls
        inside are marked as nested, since a replay answers the script and never reaches them.
        """
        is_real = self._real is not None
        shell = MockedShell(
            self.responder, self.find_server, self.workplace, caller, self.log, is_real=is_real
        )
        script, before = command.script or shlex.join(command.argv), len(self.log.exchanges)
        reply = shell.run(script, command)
        if shell.let_through:
            self.log.let_through.setdefault(caller.path, set()).update(shell.let_through)
        inside = [each for each in self.log.exchanges[before:] if each.path == caller.path]
        for exchange in inside:
            exchange.nested = is_real and shell.did_real_work
        if is_real and shell.did_real_work:
            whole = self.log.open(call, caller, "real")
            whole.reply, whole.guarded = reply, any(each.guarded for each in inside)
        return reply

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
        call = request_call(request, caller)
        if self.responder.claims(call):
            return gateway_format.as_response(self.serve(call, caller))
        if not self._real:
            raise UnmockedError(self.responder.advise(call))
        if request.url.startswith(self.gateway_url):
            raise LobsterError(
                f"`{call.tool}` has no gateway. Set OPENCLAW_URL and OPENCLAW_TOKEN."
            )
        return self._real.post(request, caller)

    def stand_in(self, stdin: str, caller: Caller) -> Reply | None:
        """The reply of a mock of the whole step, if there is one."""
        call = step_call(caller, stdin)
        if self.responder.replaces(call):
            return self.serve(call, caller)
        return None

    def _is_real(self, entry: Entry) -> bool:
        # A mocked answer must never reach the real cache.
        return self._real is not None and entry.store == "state"

    def load(self, entry: Entry, caller: Caller) -> str | None:
        """Read state or cache. The log keeps what was found first, for a replay to start from."""
        if self._real and self._is_real(entry):
            return self._real.load(entry, caller)
        text = self._cache.get(entry, self.state.get(entry))
        self.log.state_found.setdefault(entry, text)
        return text

    def save(self, entry: Entry, text: str, caller: Caller) -> None:
        if self._real and self._is_real(entry):
            return self._real.save(entry, text, caller)
        # What the run wrote before reading is no part of the state that it started from.
        self.log.state_found.setdefault(entry, None)
        if entry.store == "state":
            self.state[entry] = text
        else:
            self._cache[entry] = text
        return None

    def swap(self, entry: Entry, text: str, caller: Caller) -> str | None:
        if self._real:
            return self._real.swap(entry, text, caller)
        before = self.load(entry, caller)
        self.save(entry, text, caller)
        return before

    def read_file(self, path: Path) -> str:
        return self.workplace.read_text(path)

    def sleep(self, seconds: float, cancel: Cancel) -> None:
        if not self._real:
            seconds = 0  # mocks need no time to recover
        cancel.sleep(seconds)

    def now(self) -> datetime:
        if self._real:
            return self._real.now()
        return _FIXED_TIME


def _words_of(call: Call) -> list[Word]:
    return [Word(word, 0, 0) for word in (os.path.basename(call.argv[0]), *call.argv[1:])]


def _tool_named_by(call: Call) -> Call:
    """The gateway call that an `openclaw.invoke` command line would make, without its args."""
    stage = stage_of(_words_of(call))
    return Call(call.step, tool=str(stage.option("tool")), action=str(stage.option("action")))
