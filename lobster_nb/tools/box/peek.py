"""Print a mock's input, and never wait long for one that stays open. It runs as a script.

A file or a socket is left for the next program. Node gives its children sockets, so those come from
real Lobster or from the user's Node script. A pipe can be seen only by taking it.
"""

import _socket  # `socket` is slow to import
import os
import select
import stat
import sys
import time

_WAIT_SECONDS = 1  # a script may never close its end
_MAX_PEEKED_BYTES = 2**24
# Linux has a flag of its own for a socket whose writer has finished.
_FINISHED = select.POLLHUP | getattr(select, "POLLRDHUP", 0)


def _print_file(limit: int) -> None:
    start = os.lseek(0, 0, os.SEEK_CUR)
    sys.stdout.buffer.write(os.pread(0, min(limit, max(os.fstat(0).st_size - start, 2**16)), start))


def _print_socket() -> None:
    waiting = select.poll()
    waiting.register(0, select.POLLIN | _FINISHED)
    deadline = time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        if any(events & _FINISHED for _, events in waiting.poll(0)):
            peeked = _socket.socket(fileno=0).recv(_MAX_PEEKED_BYTES, _socket.MSG_PEEK)
            sys.stdout.buffer.write(peeked)
            return
        time.sleep(0.002)
    # The input may be more than the socket holds, and then the rest comes only if this part is taken.
    while waiting.poll(0) and (chunk := os.read(0, 2**20)):
        sys.stdout.buffer.write(chunk)
        waiting.poll(_WAIT_SECONDS * 1000)


def _print_pipe(limit: int) -> None:
    while limit > 0 and select.select([0], [], [], 2 * _WAIT_SECONDS)[0]:
        if not (chunk := os.read(0, min(limit, 2**20))):
            return
        limit -= sys.stdout.buffer.write(chunk)


if __name__ == "__main__":
    mode = os.fstat(0).st_mode
    if stat.S_ISSOCK(mode):
        _print_socket()
    elif stat.S_ISFIFO(mode):
        _print_pipe(int(sys.argv[1]))
    else:
        _print_file(int(sys.argv[1]))
