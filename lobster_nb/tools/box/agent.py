"""The one long-lived process inside a confinement, which starts the steps there.

All steps must share one view of the files and one network, so they cannot each get a bubblewrap of
their own. This process is the first in the confinement. When it exits, the kernel ends all the
others. It exits when its control socket closes, which happens however Python outside dies.

Each request comes over the control socket as a fresh socket, its "line", along with any streams to
pass on. The request itself and its answers then travel over that line.

It runs without the package, and starts once for each sandbox, so it imports as little as it
can. `socket` and `signal` are slow to import, so it uses the C modules that they wrap.
"""

from __future__ import annotations

import _socket
import errno
import marshal
import os
import select
import sys

TYPE_CHECKING = False  # `typing` alone would add a fifth to the start-up
if TYPE_CHECKING:
    import signal
    from typing import Any
else:
    import _signal as signal

READY = b"ready"
_DESCRIPTOR_BYTES = 4


def send(line: _socket.socket, message: Any) -> None:
    data = marshal.dumps(message)
    line.sendall(len(data).to_bytes(8, "big") + data)


def receive(line: _socket.socket) -> Any:
    """The next message. Raises EOFError if the other side has gone."""
    return marshal.loads(_read_exactly(line, int.from_bytes(_read_exactly(line, 8), "big")))


def _read_exactly(line: _socket.socket, size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        chunk = line.recv(min(size - len(data), 2**20))
        if not chunk:
            raise EOFError
        data += chunk
    return data


class _Agent:
    def __init__(self, watchdog: Any) -> None:
        self._watchdog = watchdog
        self._lines: dict[int, _socket.socket] = {}  # who waits for each started program

    def serve(self, control: _socket.socket) -> None:
        os.set_inheritable(control.fileno(), False)
        ended, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # The first process of a namespace gets no signal that it does not handle.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        control.send(READY)
        while True:
            ready = select.select([control.fileno(), ended], [], [])[0]
            if ended in ready:
                os.read(ended, 4096)
                self._report_exits()
            if control.fileno() in ready:
                descriptors = _receive_descriptors(control)
                if not descriptors:
                    return
                self._handle(descriptors)

    def _handle(self, descriptors: list[int]) -> None:
        """Answer with the error's number and file, or with 0 and the result."""
        line, streams = _socket.socket(fileno=descriptors[0]), descriptors[1:]
        try:
            action, *arguments = receive(line)
            try:
                answer = 0, getattr(self, action)(line, streams, *arguments)
            except OSError as error:
                answer = error.errno or errno.EIO, error.filename
            send(line, answer)
        except (EOFError, OSError):  # the asker was interrupted
            pass
        for descriptor in streams:
            os.close(descriptor)
        if line not in self._lines.values():
            line.close()

    def _report_exits(self) -> None:
        """Orphans end up here too, and nobody waits for those."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return
            if not pid:
                return
            line = self._lines.pop(pid, None)
            if line:
                code = os.waitstatus_to_exitcode(status)
                try:  # noqa: SIM105 - `contextlib` is not worth its import
                    send(line, (code, self._watchdog.session_is_alive(pid)))
                except OSError:
                    pass
                line.close()

    # The requests.

    def start(
        self,
        line: _socket.socket,
        streams: list[int],
        argv: list[bytes],
        env: dict[bytes, bytes],
        cwd: bytes,
    ) -> int:
        """Start a program in a session of its own. Its exit is reported on the same line."""
        os.chdir(cwd)
        program = _find_program(argv[0], env)
        try:
            pid = os.posix_spawn(
                program,
                argv,
                env,
                file_actions=[(os.POSIX_SPAWN_DUP2, ours, n) for n, ours in enumerate(streams)],
                setsid=True,
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),  # which Python ignores
            )
        except NotImplementedError:  # conda's Python is built without `setsid`
            pid = _start_with_subprocess(program, argv, env, streams)
        self._lines[pid] = line
        return pid

    def is_alive(self, line: _socket.socket, streams: list[int], session: int) -> bool:
        return bool(self._watchdog.members(session))

    def end(self, line: _socket.socket, streams: list[int], session: int) -> None:
        self._watchdog.end_session(session)

    def end_all(self, line: _socket.socket, streams: list[int]) -> None:
        """Ends even a daemon that has left its session. Only this confinement is within reach."""
        if os.getpid() == 1:
            os.kill(-1, signal.SIGKILL)

    def read(self, line: _socket.socket, streams: list[int], path: bytes, limit: int) -> bytes:
        # Without waiting, in case it is a named pipe.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return file.read(limit) or b""

    def write(self, line: _socket.socket, streams: list[int], path: bytes, data: bytes) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "wb") as file:
            file.write(data)
        if data.startswith(b"#!"):
            os.chmod(path, 0o755)

    def remove(self, line: _socket.socket, streams: list[int], path: bytes) -> None:
        os.unlink(path)

    def new_socket(self, line: _socket.socket, streams: list[int]) -> None:
        """A socket belongs to the network in which it was made, whoever uses it afterwards."""
        made = _socket.socket()
        descriptor = made.fileno().to_bytes(_DESCRIPTOR_BYTES, sys.byteorder)
        line.sendmsg([b"s"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
        made.close()


def _receive_descriptors(control: _socket.socket) -> list[int]:
    """A request's line, and up to three streams. There are none once the other side has gone."""
    room = _socket.CMSG_LEN(4 * _DESCRIPTOR_BYTES)
    _, attached, _, _ = control.recvmsg(1, room, _socket.MSG_CMSG_CLOEXEC)
    return [descriptor for _, _, data in attached for descriptor in memoryview(data).cast("i")]


def _start_with_subprocess(
    program: bytes, argv: list[bytes], env: dict[bytes, bytes], streams: list[int]
) -> int:
    import subprocess

    stdin, stdout, stderr = streams
    process = subprocess.Popen(
        argv,
        executable=program,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        env=env,
        start_new_session=True,
    )
    process.returncode = 0  # `_report_exits` waits for it, so Popen must not
    return process.pid


def _find_program(name: bytes, env: dict[bytes, bytes]) -> bytes:
    if b"/" in name:
        return name
    for folder in env.get(b"PATH", os.defpath.encode()).split(b":"):
        path = os.path.join(folder or b".", name)
        if os.access(path, os.X_OK) and not os.path.isdir(path):
            return path
    raise FileNotFoundError(errno.ENOENT, "", name)


def main(control_descriptor: int) -> None:
    # Importing the watchdog through the package would bring the whole package in.
    _Agent(__import__("watchdog")).serve(_socket.socket(fileno=control_descriptor))
