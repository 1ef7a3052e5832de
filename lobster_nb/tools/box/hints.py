"""Hints on why a step may have gone otherwise in the box than it would for real.

Most come from a step's text or its error messages, and so are guesses. A hint stands beside the
step's own result and never changes it.
"""

from __future__ import annotations

import importlib.util
import os
import re
import shutil
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from lobster_nb.language import js
from lobster_nb.tools.box.clone import Clone
from lobster_nb.tools.box.view import FreshView, View
from lobster_nb.tools.machine import Machine
from lobster_nb.tools.secrets.detection import STAND_IN

NO_NETWORK = re.compile(
    r"\b(ENETUNREACH|EAI_AGAIN|ENOTFOUND|ECONNREFUSED)\b|(?i:network is unreachable|name resolution"
    r"|could not resolve|name or service not known|nodename nor servname|connection refused"
    r"|(failed to|couldn.t|could not) connect to)"
)
_NO_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)")
_MAY_BE_A_PATH = re.compile(r"""'([^'\n]{1,300})'|"([^"\n]{1,300})"|([^\s"'`;&|<>()=,:]{1,300})""")
_HOME = re.compile(r"^(~|\$HOME|\$\{HOME\})(?=/)")
_MOST_WORDS, _MOST_PATHS = 2000, 8
REFUSED_CREDENTIALS = (
    "The server refused a request. `--real-http` sends the real value of a variable that is set on "
    "this machine and not by `mock.env`, if the script passes it on as it is or in Basic auth. A "
    "file that a clone lacks needs `mock.include`, and a script that signs with a key needs "
    "`--real-step`."
)


def hints_in(said: str, view: View, path: str) -> Iterator[str]:
    """For the error text of a step that has this PATH."""
    if NO_NETWORK.search(said):
        yield _no_network(view)
    if re.search("Network is down|ENETDOWN", said):
        yield "A step can start a server only at the confined level. Install bubblewrap, or mock the step."
    if re.search(r"(?i:cross-device link)|\bEXDEV\b", said):
        yield (
            "In the sandbox, the working folder and /tmp are different devices, so no file can be "
            "renamed or linked from one to the other. Use `$TMPDIR`, `mv` or `shutil.move`."
        )
    if missing := _NO_MODULE.search(said):
        python = shutil.which("python3", path=path)
        with suppress(ImportError, ValueError):
            if python and python != sys.executable and importlib.util.find_spec(missing[1]):
                yield (
                    f"A step's `python3` is {python}, from the login shell's PATH, as on OpenClaw. "
                    f"`{missing[1]}` is installed only for {sys.executable}. Install it with "
                    f"`{python} -m pip install`, or name that other Python in the step."
                )


def stand_in_hint(text: str, machine: Machine) -> str | None:
    """For a step that has failed, and whose text or scripts are these."""
    names = [name for name in machine.hidden if re.search(rf"\b{re.escape(name)}\b", text)]
    names = [name for name in names if STAND_IN in machine.env[name]]
    if not names:
        return None
    values = ", ".join(f'{name}="…"' for name in names)
    return (
        f"Only `--real` gets the real {', '.join(names)}, and this run has a stand-in. If a script "
        f"needs a value of a certain form, make one up:\n    mock.env({values})"
    )


def _no_network(view: View) -> str:
    if view.walls and not view.walls.lets_us_serve:
        return (
            "On this kernel the sandbox must close the whole network. `mock.http` needs Linux 6.7 "
            "or later, or bubblewrap. Or stand in for the program with `mock.command`."
        )
    return (
        "Only `--real` has a network, and `mock.http` serves only programs that follow "
        "`https_proxy`, as does `--real-http`. Node 20, Java, aiohttp, `urllib3` and `http.client` "
        "do not by default. Stand in for such a program with `mock.command`."
    )


def denial_of(path: Path, view: FreshView) -> str:
    """Why a write was stopped, and what to write instead."""
    shape = view.shape
    for aside, real in ((view.scratch / "real", shape.top), (shape.top, shape.top)):
        if path.is_relative_to(aside):
            name = path.relative_to(aside)
            if os.path.islink(view.top / name) or not view.can_write(str(view.top / name)):
                return f"Installed software is read-only in the sandbox, as {name} is. Install it beforehand."
            return (
                f"The step names {real / name} by its full path, but here it runs in a copy of the "
                f'working folder. Use a relative path, or start it with "$PWD".'
            )
    if path.is_relative_to(shape.home):
        return (
            f"The step names {path} by its full path, but here HOME is a folder of the sandbox's. "
            f"Write it as ~/{path.relative_to(shape.home)}."
        )
    return (
        f"The sandbox does not let a step write {path}. Write inside the working folder, in `~` or "
        "in `$TMPDIR`, or mock the step."
    )


def missing_paths(text: str, cwd: Path, view: FreshView, clone: Clone) -> list[Path]:
    """The real paths that this text names and the box lacks. `cwd` is real too."""
    found: dict[Path, None] = {}
    words = dict.fromkeys("".join(each) for each in _MAY_BE_A_PATH.findall(text.replace("\0", " ")))
    words |= dict.fromkeys(re.findall(r"[~$\w./{}-]*[/.][\w./-]+", text))
    for word in list(words)[:_MOST_WORDS]:
        named = _HOME.sub(lambda _: str(view.shape.home), word)
        is_in_the_box = named.startswith(str(view.scratch))
        if os.path.isabs(word) and not is_in_the_box and not word.startswith(str(clone.top)):
            continue  # it can be read where it is
        if not (is_in_the_box or os.path.lexists(os.path.join(cwd, named))):
            continue  # as for most words
        path = view.real_path(Path(os.path.normpath(cwd / named)))
        if is_in_the_box and path.is_relative_to(view.top.parent):  # beside the working folder
            path = clone.top.parent / path.relative_to(view.top.parent)
        with suppress(OSError, ValueError):
            if (
                os.path.lexists(path)
                and clone.lacks(path)
                and not path.is_relative_to(view.scratch)
            ):
                found[path] = None
    return [path for path in found if found.keys().isdisjoint(path.parents)][:_MOST_PATHS]


def missing_paths_hint(paths: list[Path], root: Path, home: Path, has_files: bool) -> str:
    """Both ways out, each as one line."""
    names = []
    for path in paths:
        is_in_home = path.is_relative_to(home) and not path.is_relative_to(root)
        names.append(f"~/{path.relative_to(home)}" if is_in_home else os.path.relpath(path, root))
    inside = ["/NAME" if path.is_dir() else "" for path in paths]
    stand_ins = [
        f'{js.stringify(name + end)}: "…"' for name, end in zip(names, inside, strict=True)
    ]
    is_one = len(names) == 1
    return (
        f"{', '.join(names)} {'is' if is_one else 'are'} on this machine but not in a test, which "
        "has only what a clone would, and an empty HOME. Give a stand-in"
        f"{', beside the files that you give now' if has_files else ''}:\n"
        f"    mock.sandbox(files={{{', '.join(stand_ins)}}})\n"
        "or use the real thing, without which the test will not pass elsewhere:\n"
        f"    mock.include({', '.join(map(js.stringify, names))})"
    )
