"""Makes a test's Python programs see the test's own clock, user, host and folder.

This folder is first on a step's PYTHONPATH, so Python imports this file as it starts. It reads:

    LOBSTER_NB_CLOCK         seconds to add to the real clock
    LOBSTER_NB_USER          the user's name
    LOBSTER_NB_HOST          the host's name
    LOBSTER_NB_REAL_FOLDER   the real project folder
    LOBSTER_NB_FOLDER        its throwaway copy

It runs in the user's Python, 3.8 or later, before every program. So it never prints, and imports
only what is quick: `_datetime` and `_socket`, the C halves of `datetime` and `socket`, for example.
`machine.cjs` does the same job for Node.
"""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

BILLION = 1_000_000_000
HERE = os.path.dirname(os.path.abspath(__file__))


# A Python function cannot simply take a built-in's place. Stored in a class, as in logging's
# `converter = time.localtime`, it would become a method and be handed `self`. Nor could a nested
# function be pickled. This object does not bind, and is pickled by name, as the built-in is.
class StandIn:
    def __init__(self, module: Any, name: str, function: Callable[..., Any]) -> None:
        self.function = function
        self.__wrapped__ = getattr(module, name)
        self.__doc__ = self.__wrapped__.__doc__
        self.__module__ = module.__name__
        self.__name__ = self.__qualname__ = name

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(self.__wrapped__, *args, **kwargs)

    def __reduce__(self) -> str:
        return self.__name__


def replace(module: Any, name: str, function: Callable[..., Any]) -> None:
    """Send calls of `module.name` to `function`, with the real one as the first argument."""
    stand_in = StandIn(module, name, function)
    setattr(module, name, stand_in)
    # shutil looks a function up in these sets to learn which options it takes.
    for able in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
        if stand_in.__wrapped__ in able:
            able.add(stand_in)


# A class written in C refuses new attributes, and a subclass in its place would upset `isinstance`,
# pickle and pandas. So we write to the dictionary behind its read-only `__dict__`, which the
# garbage collector can reach. Python also caches what it finds in a class. Setting
# `__abstractmethods__` is a change that even a C class allows, and it empties that cache.
def replace_method(cls: type, name: str, method: object) -> None:
    import gc

    gc.get_referents(cls.__dict__)[0][name] = method
    abstract_methods = type.__dict__["__abstractmethods__"]
    abstract_methods.__set__(cls, ())
    abstract_methods.__delete__(cls)


def set_clock(seconds: str) -> None:
    offset_ns = round(float(seconds) * BILLION)
    if offset_ns:
        shift_time(offset_ns)
        shift_datetime()
        shift_file_times(offset_ns)


def shift_time(offset_ns: int) -> None:
    """Move the wall clock. Sleeps and timeouts use the monotonic one, which stays as it is."""
    real_time, real_localtime, offset = time.time, time.localtime, offset_ns / BILLION

    def now() -> float:
        return real_time() + offset

    def shift_of(clock: int, amount: float) -> float:
        return amount if clock == time.CLOCK_REALTIME else 0

    replace(time, "time", lambda real: now())
    replace(time, "time_ns", lambda real: real() + offset_ns)
    replace(time, "clock_gettime", lambda real, clock: real(clock) + shift_of(clock, offset))
    replace(time, "clock_gettime_ns", lambda real, clock: real(clock) + shift_of(clock, offset_ns))
    for name in ("localtime", "gmtime", "ctime"):
        replace(time, name, lambda real, when=None: real(now() if when is None else when))
    replace(time, "asctime", lambda real, *when: real(*when or [real_localtime(now())]))
    replace(time, "strftime", lambda real, fmt, *when: real(fmt, *when or [real_localtime(now())]))


def shift_datetime() -> None:
    module = __import__("_datetime")
    clock = time.time
    from_timestamp = module.datetime.__dict__["fromtimestamp"]  # not a subclass's own version

    def now(cls: Any, tz: Any = None) -> Any:
        return from_timestamp(cls, clock(), tz)

    def utcnow(cls: Any) -> Any:
        return now(cls, module.timezone.utc).replace(tzinfo=None)

    def today(cls: Any) -> Any:
        return cls.fromtimestamp(time.time())

    replace_method(module.datetime, "now", classmethod(now))
    replace_method(module.datetime, "utcnow", classmethod(utcnow))
    replace_method(module.date, "today", classmethod(today))  # datetime inherits it


# The kernel stamps files with the real clock, so under a moved one a new file would look years old.
# We add the offset to the times that a program reads, and take it from those that it writes.
# Cached bytecode records its source's real time. It stays valid because the import system calls
# `posix.stat`, which we leave alone, and not `os.stat`.
def shift_file_times(offset_ns: int) -> None:
    def read(real: Callable[..., Any], *args: Any, **kwargs: Any) -> os.stat_result:
        # A result has ten numbered fields, the last three being whole seconds, and some named ones.
        numbered, named = real(*args, **kwargs).__reduce__()[1]
        whole_seconds = []
        for name in ("st_atime", "st_mtime", "st_ctime"):
            named[name + "_ns"] += offset_ns
            seconds, rest = divmod(named[name + "_ns"], BILLION)
            named[name] = seconds + rest * 1e-9
            whole_seconds.append(seconds)
        if "st_birthtime" in named:  # macOS
            named["st_birthtime"] += offset_ns / BILLION
        return os.stat_result((*numbered[:7], *whole_seconds), named)

    def write(real: Callable[..., Any], path: Any, times: Any = None, **options: Any) -> None:
        if isinstance(times, tuple):
            times = tuple(each - offset_ns / BILLION for each in times)
        if isinstance(options.get("ns"), tuple):
            options["ns"] = tuple(each - offset_ns for each in options["ns"])
        real(path, times, **options)

    for name in ("stat", "lstat", "fstat"):
        replace(os, name, read)
    replace(os, "utime", write)
    entry_stat = os.DirEntry.stat
    replace_method(os.DirEntry, "stat", lambda entry, **options: read(entry_stat, entry, **options))


def set_user(user: str) -> None:
    import pwd

    def own_entry() -> pwd.struct_passwd:
        home = os.environ.get("HOME", "/")
        return pwd.struct_passwd((user, "x", os.getuid(), os.getgid(), user, home, "/bin/sh"))

    replace(os, "getlogin", lambda real: user)
    replace(pwd, "getpwuid", lambda real, uid: own_entry() if uid == os.getuid() else real(uid))
    replace(pwd, "getpwnam", lambda real, name: own_entry() if name == user else real(name))


def set_host(name: str) -> None:
    # No name server knows the test's host, yet programs often look up their own.
    def look_up(real: Callable[..., Any], host: Any, *args: Any, **kwargs: Any) -> Any:
        return real("127.0.0.1" if host == name else host, *args, **kwargs)

    def describe(real: Callable[..., Any], host: Any) -> Any:
        return (name, [], ["127.0.0.1"]) if host == name else real(host)

    system, _, *rest = os.uname()
    uname = type(os.uname())((system, name, *rest))
    replace(os, "uname", lambda real: uname)

    # `socket` copies these names from `_socket`. A .pth file may have imported it already.
    for module in (__import__("_socket"), sys.modules.get("socket")):
        if module:
            replace(module, "gethostname", lambda real: name)
            replace(module, "gethostbyname", look_up)
            replace(module, "getaddrinfo", look_up)
            replace(module, "gethostbyname_ex", describe)
            replace(module, "gethostbyaddr", describe)


def is_inside(path: str, folder: str) -> bool:
    return os.path.join(path, "").startswith(os.path.join(folder, ""))


def path_in_copy(path: str, real: str, copy: str) -> str:
    """The copy's version of one of the project's paths. Any other path is returned as it is."""
    resolved = os.path.realpath(path)
    if not is_inside(resolved, real) or is_inside(resolved, os.path.realpath(copy)):
        return path
    parts = resolved[len(real) :].split(os.sep)
    library = os.path.realpath(os.path.dirname(os.__file__))
    if {"site-packages", "dist-packages"} & set(parts) or is_inside(resolved, library):
        return path
    moved = os.path.normpath(os.path.join(copy, *parts))
    # setuptools names a lone module without its ".py".
    return moved if os.path.exists(moved) or os.path.exists(moved + ".py") else path


# An editable install points at the real folder, so a test would not import the files of its copy.
# The install is either an entry on `sys.path` or a finder with a table from names to paths. Python
# has read the .pth files that set up both by now, so we correct the entries and the tables.
def set_folder(real: str, copy: str) -> None:
    real = os.path.realpath(real)

    def move(path: str) -> str:
        return path_in_copy(path, real, copy) if os.path.isabs(path) and path != HERE else path

    sys.path[:] = map(move, sys.path)

    tables = []
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools
            tables += [getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})]
        elif name == "editables.redirector":  # hatch and pdm
            tables.append(module.RedirectingFinder._redirections)
    for table in tables:
        for name, paths in table.items():
            table[name] = move(paths) if isinstance(paths, str) else [move(p) for p in paths]


def set_machine() -> None:
    parts: list[tuple[Callable[..., None], list[str]]] = [
        (set_folder, ["LOBSTER_NB_REAL_FOLDER", "LOBSTER_NB_FOLDER"]),
        (set_clock, ["LOBSTER_NB_CLOCK"]),
        (set_user, ["LOBSTER_NB_USER"]),
        (set_host, ["LOBSTER_NB_HOST"]),
    ]
    for set_part, variables in parts:
        values = [os.environ.get(variable) for variable in variables]
        try:
            if all(values):
                set_part(*values)
        except Exception:  # a bad value or an unusual Python loses this part, not the program
            continue


# Python imports only the first `sitecustomize` on its path, so ours may hide the user's or the
# system's. We step off the path and import the name again. If that one fails, Python reports it
# just as it would without us.
def run_hidden_sitecustomize() -> None:
    ours = sys.modules.pop(__name__)
    places = [(i, path) for i, path in enumerate(sys.path) if os.path.abspath(path) == HERE]
    for i, _ in reversed(places):
        del sys.path[i]
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)
        for i, path in places:
            sys.path.insert(i, path)


if __name__ == "sitecustomize":
    # A second copy of this file, further down the path, must not move the clock again.
    if not hasattr(sys, "_lobster_nb_machine"):
        vars(sys)["_lobster_nb_machine"] = True
        set_machine()
    run_hidden_sitecustomize()
