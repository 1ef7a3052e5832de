"""Print what is waiting on a socket, without taking it. It runs as a script, in a confinement.

Node gives its children sockets, so this is how a mock sees the input from real Lobster, or from the
user's Node script, and still leaves it for the next program.
"""

import os
import select
import socket
import sys

_WAIT_MS = 1000  # a script may never close the socket
_MAX_PEEKED_BYTES = 2**24


def _main() -> None:
    closed, readable = select.poll(), select.poll()
    closed.register(0, select.POLLRDHUP)
    readable.register(0, select.POLLIN)
    if closed.poll(_WAIT_MS):
        sys.stdout.buffer.write(socket.socket(fileno=0).recv(_MAX_PEEKED_BYTES, socket.MSG_PEEK))
        return
    # The input is more than the socket holds, so the rest comes only if this part is taken.
    while readable.poll(0) and (chunk := os.read(0, 2**20)):
        sys.stdout.buffer.write(chunk)
        readable.poll(_WAIT_MS)


if __name__ == "__main__":
    _main()
