"""Walls that the operating system enforces, and our end of the agent inside them."""

from __future__ import annotations

import itertools
import os
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lobster_nb.engine.ports import POLL_SECONDS, Cancel
from lobster_nb.errors import BoxError
from lobster_nb.tools.box import agent, macos
from lobster_nb.tools.real import watchdog
from lobster_nb.tools.real.processes import WATCHDOG

if TYPE_CHECKING:
    from lobster_nb.tools.box.kernel import Filter
    from lobster_nb.tools.box.supervisor import Watcher

LOOPBACK = "127.0.0.1"
# The real file, since a link such as `python3` may be masked by a mock.
PYTHON = os.path.realpath(sys.executable)
# An import uses cached bytecode, where a script would be compiled at every start.
_START_AGENT = "import sys; sys.path += sys.argv[2:]; import agent; agent.main(int(sys.argv[1]))"
_IDS_TO_SKIP = itertools.cycle(range(13))
_START_SECONDS = 60
_CAP_SYS_ADMIN = 1 << 21
# Root keeps its usual rights over files, and loses the right to undo the mounts.
_ROOT_KEEPS = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE")


@cache
def needs_user_namespace() -> bool:
    """Only full root can do without. Inside one, no file of another user or group can be changed."""
    status = Path("/proc/self/status").read_text()
    capabilities = int(status.partition("CapEff:")[2].split()[0], 16)
    return not capabilities & _CAP_SYS_ADMIN


def isolation_options() -> list[str]:
    """Bubblewrap's options for everything but the files."""
    options = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    options += ["--unshare-net", "--new-session", "--as-pid-1", "--chdir", "/"]
    if needs_user_namespace():
        options.append("--unshare-user-try")
    if os.geteuid() == 0:
        options += ["--cap-drop", "ALL"]
        for capability in _ROOT_KEEPS:
            options += ["--cap-add", f"CAP_{capability}"]
    return options


def landlock_walls(folder: Path, listeners: list[socket.socket], watches_all: bool) -> Walls:
    from lobster_nb.tools.box import kernel

    if not kernel.landlock_version():
        raise BoxError("this kernel has no Landlock")
    code = kernel.filter_beside_landlock(watches_all=watches_all)
    with open(kernel.landlock_rules(folder, map(_port_of, listeners)), "rb") as rules:
        walls = Walls([], listeners)
        walls.restrict(code, folder, rules.fileno())
    walls.lets_us_serve = kernel.landlock_version() >= kernel.OLDEST_WITH_PORTS
    return walls


def macos_walls(folder: Path, listeners: list[socket.socket], watches_all: bool) -> Walls:
    return Walls(macos.launcher(folder, map(_port_of, listeners)), listeners)


def bubblewrap_walls(
    bubblewrap: str,
    mounts: Sequence[str],
    folder: Path,
    *,
    watches_all: bool = False,
    has_layer: bool = False,
) -> Walls:
    """The whole machine read-only, and then these mounts."""
    from lobster_nb.tools.box import kernel

    machine = ["--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]
    walls = Walls([bubblewrap, *isolation_options(), *machine, *mounts, "--"], None)
    walls.has_layer = has_layer
    if code := kernel.filter_in_namespaces(watches_all=watches_all):
        walls.restrict(code, folder)
    # Otherwise `$$` would be the same in every run, and a scenario would come to expect it.
    walls.ask("skip_ids", next(_IDS_TO_SKIP))
    return walls


def _port_of(listener: socket.socket) -> int:
    return int(listener.getsockname()[1])


class Walls:
    """Starts programs, and reads and writes files, inside one set of walls.

    `listeners` are the sockets that programs may reach. None says that they have their own network.
    """

    def __init__(self, launcher: Sequence[str], listeners: list[socket.socket] | None) -> None:
        self.has_own_network = listeners is None
        self.lets_us_serve = True  # whether a program can reach our listeners
        self.has_layer = False
        self.is_supervised = False
        self.watcher: Watcher | None = None  # the box that uses them now
        self._listeners = listeners or []
        # Not `--die-with-parent`: that ties it to the starting thread, which may be a branch's.
        self._control, theirs = socket.socketpair()
        folders = [os.path.dirname(file) for file in (agent.__file__, watchdog.__file__)]
        arguments = ["-c", _START_AGENT, str(theirs.fileno()), *folders]
        with theirs:
            self._process = subprocess.Popen(
                [*launcher, PYTHON, "-I", "-S", "-B", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                cwd="/",
                start_new_session=True,
            )
        WATCHDOG.watch(self._process.pid)
        try:
            self._wait_until_ready()
        except BaseException:
            self.close()
            raise

    def _wait_until_ready(self) -> None:
        assert self._process.stderr
        self._control.settimeout(_START_SECONDS)
        with self._process.stderr:
            with suppress(OSError):
                if self._control.recv(16) == agent.READY:
                    self._control.settimeout(None)
                    return
            self._process.kill()
            cause = self._process.stderr.read1().decode(errors="replace").strip()  # type: ignore[attr-defined]
        raise BoxError(f"The box did not start: {cause or 'it gave no reason'}")

    def restrict(self, code: Filter, folder: Path, rules: int | None = None) -> None:
        """Have the agent take on a seccomp filter, and Landlock rules that grant the folder."""
        from lobster_nb.tools.box.supervisor import Supervisor

        try:
            with self._open_line(("restrict", *code), [] if rules is None else [rules]) as line:
                for listener in _handed_over(line):
                    Supervisor(listener, self, folder, list(map(_port_of, self._listeners)))
                    self.is_supervised = True
                _answer_on(line)
        except BaseException:
            self.close()
            raise

    @property
    def agent_id(self) -> int:
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def start(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, streams: Sequence[int]
    ) -> WalledSession:
        """A `Starter` for `Processes`."""
        words = list(map(os.fsencode, argv))
        variables = {os.fsencode(name): os.fsencode(value) for name, value in env.items()}
        folder = os.fsencode(cwd)
        if any(b"\0" in text for text in (*words, *variables, *variables.values(), folder)):
            raise ValueError("embedded null byte")
        if any(not name or b"=" in name for name in variables):
            raise ValueError("illegal environment variable name")
        line = self._open_line(("start", words, variables, folder), streams)
        try:
            return WalledSession(self, line, _answer_on(line))
        except BaseException as error:
            line.close()
            if isinstance(error, OSError) and error.filename == folder:
                error.filename = cwd
            raise

    def ask(self, *request: object) -> Any:
        """Call one of the agent's methods. An OSError there is raised here."""
        with self._open_line(request) as line:
            return _answer_on(line)

    def new_socket(self) -> socket.socket:
        """A TCP socket in the walls' own network, where only loopback exists."""
        with self._open_line(("new_socket",)) as line:
            for descriptor in _handed_over(line):
                return socket.socket(fileno=descriptor)
        raise _stopped()

    def listener(self) -> socket.socket:
        """A socket on which we can serve the programs inside. The caller closes it."""
        if not self.has_own_network:
            shared = self._listeners[0].dup()
            shared.setblocking(False)
            with suppress(OSError):  # an earlier run may have left connections waiting
                while True:
                    shared.accept()[0].close()
            shared.setblocking(True)
            return shared
        made = self.new_socket()
        made.bind((LOOPBACK, 0))
        made.listen(socket.SOMAXCONN)
        return made

    def end_processes(self) -> None:
        """End all that runs inside, even a daemon that has left its session."""
        if self.has_own_network or sys.platform != "linux":
            with suppress(BoxError):  # then its processes are gone too
                self.ask("end_all")
            return
        while self.is_running and (
            left := {*watchdog.members(self._process.pid)} - {self._process.pid}
        ):
            if not any([watchdog.send_signal(pid, signal.SIGKILL) for pid in left]):  # noqa: C419
                return

    def close(self) -> None:
        """End every process inside, and wait until the mounts are gone."""
        self.watcher = None
        if sys.platform == "linux" and not self.has_own_network:
            self.end_processes()
            self._process.kill()
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)  # a forked Python may hold a copy
        for each in (self._control, *self._listeners):
            each.close()
        self._process.wait()
        WATCHDOG.forget(self._process.pid)

    def _open_line(self, request: object, streams: Sequence[int] = ()) -> socket.socket:
        line, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(self._control, [b"r"], [theirs.fileno(), *streams])
                self._wait_until_taken(line)
            agent.send(line, request)
        except (OSError, ValueError):  # the latter if the walls were closed meanwhile
            line.close()
            raise _stopped() from None
        return line

    def _wait_until_taken(self, line: socket.socket) -> None:
        """macOS may discard a socket that is closed while it is still on its way."""
        waiting = select.poll()
        for each in (line, self._control):  # the latter stirs only when the agent has gone
            waiting.register(each, select.POLLIN)
        if line.fileno() not in dict(waiting.poll()):
            raise ConnectionResetError
        line.recv(len(agent.TAKEN))


class WalledSession:
    """A `Session` inside walls. Its id may mean something only there."""

    def __init__(self, walls: Walls, line: socket.socket, session: int) -> None:
        self._walls = walls
        self._line = line
        self._session = session
        self._code: int | None = None
        self._left_something = True
        self._waiting = select.poll()
        self._waiting.register(line, select.POLLIN)

    def has_ended(self, seconds: float = 0) -> bool:
        if self._code is None and self._waiting.poll(seconds * 1000):
            self._code, self._left_something = _next_message(self._line)
            self._line.close()
        return self._code is not None

    def wait(self, cancel: Cancel) -> int:
        while not self.has_ended(POLL_SECONDS):
            cancel.check()
        assert self._code is not None
        return self._code

    def is_alive(self) -> bool:
        return self._left_something and self._walls.ask("is_alive", self._session)

    def end(self) -> None:
        with suppress(BoxError):  # then its processes are gone too
            self._walls.ask("end", self._session)

    def release(self) -> None:
        self._line.close()


def _handed_over(line: socket.socket) -> list[int]:
    descriptors = socket.recv_fds(line, 1, 1)[1]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors


def _answer_on(line: socket.socket) -> Any:
    number, result = _next_message(line)
    if number:
        raise OSError(number, os.strerror(number), result)
    return result


def _next_message(line: socket.socket) -> Any:
    try:
        return agent.receive(line)
    except (EOFError, ConnectionError):
        raise _stopped() from None


def _stopped() -> BoxError:
    return BoxError("The sandbox has stopped. Run the workflow again.")
