"""Ending a step's processes, even after the Python that started them was killed outright.

Each step is a session of its own. Run as a script, this file reads `+id` and `-id` lines, and ends
the sessions that are still open when its input closes. It must import only the standard library.
"""

import os
import select
import signal
import time

GRACE_SECONDS = 0.25


def members(session: int) -> list[int]:
    """The session's live processes and their descendants. Without /proc: its first group."""
    if not os.path.exists("/proc/self/stat"):
        if group_is_alive(session):
            return [-session]
        return []
    parents, found = {}, set()
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            # The fields follow the program's name, which is in brackets and may hold any text.
            with open(f"/proc/{name}/stat", "rb") as file:
                state, parent, _, own_session = file.read().rpartition(b")")[2].split()[:4]
        except (OSError, ValueError):
            continue
        if state != b"Z":
            parents[int(name)] = int(parent)
            if int(own_session) == session:
                found.add(int(name))
    # Add the descendants that have moved to a session of their own.
    while children := {pid for pid, parent in parents.items() if parent in found} - found:
        found |= children
    return sorted(found)


def group_is_alive(session: int) -> bool:
    return _signal(-session, 0)


def end_session(session: int) -> None:
    """TERM, a moment to tidy up, then KILL."""
    known = members(session)
    for target in known:
        _signal(target, signal.SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    try:
        while known and members(session) and time.monotonic() < deadline:
            time.sleep(0.01)
    finally:
        if known:
            for target in (-session, *known, *members(session)):
                _signal(target, signal.SIGKILL)


def _signal(target: int, number: int) -> bool:
    """Signal a process, or a group if the id is negative. Signal 0 only asks if it is there."""
    try:
        os.kill(target, number)
    except OSError:
        return False
    return True


def _watch() -> None:
    """Follow the list of sessions. The input closes when its writer dies, however it dies."""
    sessions: set[int] = set()
    pending = b""
    while True:
        timeout = None
        if sessions:
            timeout = 5
        if not select.select([0], [], [], timeout)[0]:
            # Forget finished sessions, whose ids may be given out again.
            sessions = {each for each in sessions if group_is_alive(each) or members(each)}
            continue
        if not (chunk := os.read(0, 65536)):
            break
        *lines, pending = (pending + chunk).split(b"\n")
        for session in map(int, lines):
            if session > 0:
                sessions.add(session)
            else:
                sessions.discard(-session)
    for session in sessions:
        end_session(session)


if __name__ == "__main__":
    _watch()
