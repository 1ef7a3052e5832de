"""Feeding a program its input, and collecting its output.

All three streams are sockets, as Node gives its children. So a step that opens /dev/stdin fails
here as it does under Lobster.
"""

from __future__ import annotations

import fcntl
import os
import select
import socket
import sys
import termios
import threading
from collections.abc import Callable, Sequence

from lobster_nb.engine.cancel import POLL_SECONDS, Cancel
from lobster_nb.errors import LobsterError
from lobster_nb.language import js


class StepInput:
    """The text on a program's stdin.

    We keep the program's end of the socket open too. That shows how much is still unread, so that a
    mock can be shown the input without using it up.
    """

    def __init__(self, text: str) -> None:
        self._data = memoryview(js.well_formed(text).encode())
        self._sent = 0
        self._lock = threading.Lock()
        self.ours, self.theirs = socket.socketpair()
        self.ours.setblocking(False)
        self.inode = os.fstat(self.theirs.fileno()).st_ino  # by which a shim knows the socket

    def feed(self) -> bool:
        """Send what fits without waiting. Return whether all is sent, and then end the input."""
        with self._lock:
            try:
                if self._sent < len(self._data):
                    self._sent += self.ours.send(self._data[self._sent :])
            except BlockingIOError:
                return False
            except OSError:  # the program has shut the socket down
                self._sent = len(self._data)
            if self._sent < len(self._data):
                return False
            self.ours.close()
            return True

    def unread(self) -> str:
        with self._lock:
            if self.theirs.fileno() < 0:
                return ""
            answer = fcntl.ioctl(self.theirs, termios.FIONREAD, bytes(4))
            start = self._sent - int.from_bytes(answer, sys.byteorder)
        return bytes(self._data[start:]).decode(errors="replace")

    def close(self) -> None:
        with self._lock:
            self.ours.close()
            self.theirs.close()


def exchange(
    stdin: StepInput,
    outputs: Sequence[socket.socket],
    has_ended: Callable[[], bool],
    max_bytes: int,
    cancel: Cancel,
) -> list[bytearray]:
    """Feed the input while collecting each output.

    One loop serves them all, because a program whose output is not read stops reading its input.
    It goes on feeding a program that has closed its output, as `exec cat >file 2>&1` does. The loop
    wakes often enough to notice a timeout or an interrupt.
    """
    received = {end.fileno(): bytearray() for end in outputs}
    waiting = select.poll()
    for descriptor in received:
        waiting.register(descriptor, select.POLLIN)
    is_fed = stdin.feed()
    if not is_fed:
        waiting.register(stdin.ours, select.POLLOUT)
    open_outputs = len(received)
    while open_outputs or not (is_fed or has_ended()):
        cancel.check()
        for descriptor, _ in waiting.poll(POLL_SECONDS * 1000):
            if descriptor not in received:
                is_fed = stdin.feed()
                if is_fed:
                    waiting.unregister(descriptor)
            elif chunk := os.read(descriptor, 2**17):
                received[descriptor] += chunk
                check_size(len(received[descriptor]), max_bytes)
            else:
                waiting.unregister(descriptor)
                open_outputs -= 1
    return list(received.values())


def check_size(size: int, max_bytes: int) -> None:
    """Refuse output that is over the limit, whether it is real or mocked."""
    if size > max_bytes:
        raise LobsterError(
            f"The output is over the limit of {max_bytes:,} bytes. "
            "Print less, or raise LOBSTER_MAX_OUTPUT_BYTES.",
            as_data=f"Process output exceeded {max_bytes} bytes",
        )
