"""A running bubblewrap, and our end of the agent inside it."""

from __future__ import annotations

import os
import select
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from lobster_nb.engine.cancel import POLL_SECONDS, Cancel
from lobster_nb.errors import FatalError
from lobster_nb.tools.box import agent
from lobster_nb.tools.real import watchdog

# The real file, since a link such as `python3` may be masked by a mock.
PYTHON = os.path.realpath(sys.executable)
# An import uses cached bytecode, where a script would be compiled at every start.
_START_AGENT = "import sys; sys.path += sys.argv[2:]; import agent; agent.main(int(sys.argv[1]))"
_START_SECONDS = 60
_CAP_SYS_ADMIN = 1 << 21
# Root keeps its usual rights over files, and loses the right to undo the mounts.
_ROOT_KEEPS = ("CHOWN", "DAC_OVERRIDE", "FOWNER", "FSETID", "KILL", "NET_BIND_SERVICE")


class CannotConfine(FatalError):
    """Bubblewrap did not start, or has stopped."""


@cache
def needs_user_namespace() -> bool:
    """Only full root can do without. Inside one, no file of another user or group can be changed."""
    status = Path("/proc/self/status").read_text()
    capabilities = int(status.partition("CapEff:")[2].split()[0], 16)
    return not capabilities & _CAP_SYS_ADMIN


def isolation_options(*, keeps_network: bool = False) -> list[str]:
    """Bubblewrap's options for everything but the files."""
    options = ["--unshare-pid", "--unshare-ipc", "--unshare-uts", "--unshare-cgroup-try"]
    options += ["--new-session", "--as-pid-1", "--chdir", "/"]
    if needs_user_namespace():
        options.append("--unshare-user-try")
    if not keeps_network:
        options.append("--unshare-net")
    if os.geteuid() == 0:
        options += ["--cap-drop", "ALL"]
        for capability in _ROOT_KEEPS:
            options += ["--cap-add", f"CAP_{capability}"]
    return options


class Confinement:
    """Starts programs, and reads and writes files, inside one bubblewrap."""

    def __init__(self, bubblewrap_argv: Sequence[str]) -> None:
        # Not `--die-with-parent`: that ties it to the starting thread, which may be a branch's.
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        folders = [os.path.dirname(file) for file in (agent.__file__, watchdog.__file__)]
        arguments = ["-c", _START_AGENT, str(theirs.fileno()), *folders]
        with theirs:
            self._process = subprocess.Popen(
                [*bubblewrap_argv, "--", PYTHON, "-I", "-S", "-B", *arguments],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                pass_fds=[theirs.fileno()],
                cwd="/",
                start_new_session=True,
            )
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
        raise CannotConfine(f"Bubblewrap did not start: {cause or 'it gave no reason'}")

    @property
    def is_running(self) -> bool:
        return self._process.poll() is None

    def start(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: Path, streams: Sequence[int]
    ) -> ConfinedSession:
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
            return ConfinedSession(self, line, _answer_on(line))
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
        """A TCP socket in the confinement's own network, where only loopback exists."""
        with self._open_line(("new_socket",)) as line:
            _, descriptors, _, _ = socket.recv_fds(line, 1, 1)
        if not descriptors:
            raise _stopped()
        os.set_inheritable(descriptors[0], False)
        return socket.socket(fileno=descriptors[0])

    def close(self) -> None:
        """End every process inside, and wait until the mounts are gone."""
        with suppress(OSError):
            self._control.shutdown(socket.SHUT_RDWR)  # a forked Python may hold a copy
        self._control.close()
        self._process.wait()

    def _open_line(self, request: object, streams: Sequence[int] = ()) -> socket.socket:
        line, theirs = socket.socketpair()
        try:
            with theirs:
                socket.send_fds(self._control, [b"r"], [theirs.fileno(), *streams])
            agent.send(line, request)
        except OSError:
            line.close()
            raise _stopped() from None
        return line


class ConfinedSession:
    """A `Session` inside a confinement. Its id means something only there."""

    def __init__(self, confinement: Confinement, line: socket.socket, session: int) -> None:
        self._confinement = confinement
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
        return self._left_something and self._confinement.ask("is_alive", self._session)

    def end(self) -> None:
        with suppress(CannotConfine):  # then its processes are gone too
            self._confinement.ask("end", self._session)

    def release(self) -> None:
        self._line.close()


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


def _stopped() -> CannotConfine:
    return CannotConfine("The sandbox has stopped. Run the workflow again.")
