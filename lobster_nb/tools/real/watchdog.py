"""Ending a step's processes, even after the Python that started them was killed outright.

Each step is a session of its own. Run as a script, this file reads orders that each end in NUL: `+`
to watch a session's id or a scratch folder's path, and `-` to forget one. When its input closes, it
ends those sessions and removes those folders. It must import only the standard library.
"""

import os
import select
import time

GRACE_SECONDS = 0.25
# POSIX fixes these numbers. Each sandbox imports this file, and `signal` is slow to import.
_SIGKILL = 9
_SIGTERM = 15


def members(session: int) -> list[int]:
    """The session's live processes and their descendants. Without /proc: its first group."""
    if not os.path.exists("/proc/self/stat"):
        return [-session] if group_is_alive(session) else []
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
    return send_signal(-session, 0)


def session_is_alive(session: int) -> bool:
    """A quick look, since it follows every step. `timeout` and job control leave the first group."""
    if group_is_alive(session):
        return True
    if not os.path.exists("/proc/self/stat"):
        return False
    for name in filter(str.isdigit, os.listdir("/proc")):
        try:
            if os.getsid(int(name)) == session:
                return True
        except OSError:  # it has just ended
            continue
    return False


def remove_folder(folder: str) -> None:
    """Remove a scratch folder, even the parts that an overlay or a step has made unreadable."""
    import shutil

    for parent, children, _ in os.walk(folder):
        for child in children:
            path = os.path.join(parent, child)
            if not (os.path.islink(path) or os.access(path, os.R_OK | os.W_OK | os.X_OK)):
                try:
                    os.chmod(path, 0o700)
                except OSError:
                    continue
    shutil.rmtree(folder, ignore_errors=True)


def end_session(session: int) -> None:
    """TERM, a moment to tidy up, then KILL."""
    known = members(session)
    for target in known:
        send_signal(target, _SIGTERM)
    deadline = time.monotonic() + GRACE_SECONDS
    try:
        while known and members(session) and time.monotonic() < deadline:
            time.sleep(0.01)
    finally:
        if known:
            for target in (-session, *known, *members(session)):
                send_signal(target, _SIGKILL)


def send_signal(target: int, number: int) -> bool:
    """Signal a process, or a group if the id is negative. Signal 0 only asks if it is there."""
    try:
        os.kill(target, number)
    except OSError:
        return False
    return True


def _watch() -> None:
    """Follow the orders. The input closes when its writer dies, however it dies."""
    watched: set[str] = set()
    pending = b""
    while True:
        sessions = set(filter(str.isdigit, watched))
        timeout = 5 if sessions else None
        if not select.select([0], [], [], timeout)[0]:
            # Forget finished sessions, whose ids may be given out again.
            watched -= {each for each in sessions if not members(int(each))}
            continue
        chunk = os.read(0, 65536)
        if not chunk:
            break
        *orders, pending = (pending + chunk).split(b"\0")
        for order in map(os.fsdecode, orders):
            if order[0] == "+":
                watched.add(order[1:])
            else:
                watched.discard(order[1:])
    for session in sessions:
        end_session(int(session))
    if watched - sessions:
        time.sleep(GRACE_SECONDS)  # a sandbox ends by itself, and may still be writing
    for folder in watched - sessions:
        remove_folder(folder)


if __name__ == "__main__":
    _watch()
