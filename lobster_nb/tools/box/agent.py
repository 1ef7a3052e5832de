"""The one long-lived process inside the walls, which starts the steps there.

All steps must share one view of the files and one network, so they cannot each get walls of their
own. This process ends them all, and exits, when its control socket closes. That happens however
Python outside dies.

Each request comes over the control socket as a fresh socket, its "line", along with any streams to
pass on. The request itself and its answers then travel over that line.

It runs without the package, and starts once for each box, so it imports as little as it
can. `socket` and `signal` are slow to import, so it uses the C modules that they wrap.
"""

from __future__ import annotations

import _socket
import _thread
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
TAKEN = b"t"  # the first thing on each line
_DESCRIPTOR_BYTES = 4
# Linux's own numbers.
_ADOPT_ORPHANS, _NO_NEW_PRIVILEGES, _LANDLOCK_RESTRICT = 36, 38, 446
_LISTEN, _UNINTERRUPTED = 8, 32
_RIGHTS_OVER_FILES = 0b111111  # root keeps these capabilities, and can no longer set the clock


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
        self._sessions: set[int] = set()  # those that may still have a process

    def serve(self, control: _socket.socket) -> None:
        os.set_inheritable(control.fileno(), False)
        os.umask(0o022)  # so that a new file has the same mode for every user
        ended, wake = os.pipe()
        os.set_blocking(wake, False)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.siginterrupt(signal.SIGCHLD, False)  # a call that waits for the supervisor goes on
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
                    return self._leave(control)
                self._handle(descriptors)

    def _leave(self, control: _socket.socket) -> None:
        self.end_all(control, [])
        if os.getpid() != 1 and sys.platform == "linux":
            # The watchdog finds the daemons as our descendants, so give it time to look.
            select.select([], [], [], 1)

    def _handle(self, descriptors: list[int]) -> None:
        """Answer with the error's number and file, or with 0 and the result."""
        line, streams = _socket.socket(fileno=descriptors[0]), descriptors[1:]
        try:
            line.send(TAKEN)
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
                is_alive = self._watchdog.session_is_alive(pid)
                if not is_alive:
                    self._sessions.discard(pid)
                try:  # noqa: SIM105 - `contextlib` is not worth its import
                    send(line, (code, is_alive))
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
        self._sessions.add(pid)
        return pid

    def is_alive(self, line: _socket.socket, streams: list[int], session: int) -> bool:
        return bool(self._watchdog.members(session))

    def end(self, line: _socket.socket, streams: list[int], session: int) -> None:
        self._watchdog.end_session(session)
        self._sessions.discard(session)

    def end_all(self, line: _socket.socket, streams: list[int]) -> None:
        """In a namespace this ends even a daemon that has left its session."""
        if os.getpid() == 1:
            self._watchdog.send_signal(-1, signal.SIGKILL)
        elif sys.platform != "linux":  # where Python outside can find them all
            while self._sessions:
                self._watchdog.send_signal(-self._sessions.pop(), signal.SIGKILL)

    def restrict(
        self,
        line: _socket.socket,
        streams: list[int],
        seccomp: int,
        supervised: bytes,
        alone: bytes,
    ) -> None:
        """Put this process, and all that it starts, under a seccomp filter and any Landlock rules.

        The filter's listener is handed over, if the kernel gives one.
        """
        import ctypes

        libc = ctypes.CDLL(None, use_errno=True)
        none = [ctypes.c_long(0)] * 3
        failed = libc.prctl(_NO_NEW_PRIVILEGES, 1, *none)
        if streams:
            libc.prctl(_ADOPT_ORPHANS, 1, *none)
            header, capabilities = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
            libc.capget(header, capabilities)
            kept = capabilities[0] & _RIGHTS_OVER_FILES
            capabilities = (ctypes.c_uint32 * 6)(kept, kept)
            failed |= libc.capset(header, capabilities)
            failed |= libc.syscall(_LANDLOCK_RESTRICT, streams[0], 0)
        for flags, code in (
            (_LISTEN | _UNINTERRUPTED, supervised),
            (_LISTEN, supervised),
            (0, alone),
        ):
            address = ctypes.cast(ctypes.c_char_p(code), ctypes.c_void_p).value or 0
            listener = libc.syscall(
                seccomp, 1, flags, (ctypes.c_uint64 * 2)(len(code) // 8, address)
            )
            if listener >= 0:
                break
        _hand_over(line, [listener] if listener > 0 else [])
        if failed or listener < 0:
            raise OSError(ctypes.get_errno(), "")

    def skip_ids(self, line: _socket.socket, streams: list[int], count: int) -> None:
        """Use up some process ids. A thread is the cheapest thing that takes one."""
        for _ in range(count):
            _thread.start_new_thread(int, ())

    def copy_up(self, line: _socket.socket, streams: list[int], folder: bytes) -> None:
        """Make a folder wholly the layer's own. Until then the kernel refuses to rename it."""
        folder = folder.rstrip(b"/")
        aside = os.path.join(os.path.dirname(folder), b".lobster-nb-moving")
        try:
            os.rename(folder, aside)
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
            import shutil

            shutil.move(os.fsdecode(folder), os.fsdecode(aside))
        os.rename(aside, folder)

    def reach(
        self, line: _socket.socket, streams: list[int], kind: int, address: tuple[str, int]
    ) -> None:
        """For the self-test."""
        client = _socket.socket(_socket.AF_INET, kind)
        try:
            client.settimeout(1)
            client.connect(address)
            client.send(b".")
        finally:
            client.close()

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

    def exists(self, line: _socket.socket, streams: list[int], path: bytes) -> bool:
        return os.path.lexists(path)

    def move(self, line: _socket.socket, streams: list[int], path: bytes, target: bytes) -> None:
        os.rename(path, target)

    def remove(self, line: _socket.socket, streams: list[int], path: bytes) -> None:
        os.unlink(path)

    def new_socket(self, line: _socket.socket, streams: list[int]) -> None:
        """A socket belongs to the network in which it was made, whoever uses it afterwards."""
        _hand_over(line, [_socket.socket().detach()])


def _hand_over(line: _socket.socket, descriptors: list[int]) -> None:
    packed = [each.to_bytes(_DESCRIPTOR_BYTES, sys.byteorder) for each in descriptors]
    line.sendmsg([b"s"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, each) for each in packed])
    for descriptor in descriptors:
        os.close(descriptor)


def _receive_descriptors(control: _socket.socket) -> list[int]:
    """A request's line, and up to three streams. There are none once the other side has gone."""
    room = _socket.CMSG_LEN(4 * _DESCRIPTOR_BYTES)
    _, attached, _, _ = control.recvmsg(1, room)
    descriptors = [
        descriptor for _, _, data in attached for descriptor in memoryview(data).cast("i")
    ]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    return descriptors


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
