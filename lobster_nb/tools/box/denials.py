"""Telling from what a step printed that the box stopped it, and what to write instead.

The system gives a program only an error number, so its own message is all that there is to go by.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path

from lobster_nb.tools.box.view import View, WritableView

_NO_NETWORK = re.compile(
    r"(?i)network is unreachable|ENETUNREACH|could not resolve|name resolution|EAI_AGAIN|ENOTFOUND"
    r"|name or service not known|nodename nor servname|(failed to|couldn.t|could not) connect to"
    r"|connection refused|ECONNREFUSED"
)
_READ_ONLY = re.compile(r"(?i)read-?only (file system|database)|EROFS")
_DENIED = re.compile(r"(?i)permission denied|not permitted|EACCES|EPERM|unable to (open|create)")
_ACROSS_DEVICES = re.compile(r"(?i)cross-device link|EXDEV")
# A path in quotes, one as a shell names it, or a word with a slash.
_PATHS = re.compile(
    r"""['"‘]([^'"’\n]+)['"’]|(?:cannot create|line \d+:) ([^:\n]+)|([^\s'"‘:]*/[^\s'"’:]*)"""
)
_WRITE_INSIDE = "Write inside the working folder, in `~` or in `$TMPDIR`, or mock the step."


def denial_in(said: str, view: View, root: Path, cwd: Path, text: str) -> str | None:
    """The cause and the way out, if these messages of a step show that it met the walls."""
    if _NO_NETWORK.search(said):
        return _no_network(view)
    if re.search("Network is down|ENETDOWN", said):
        return "A step can start a server only at the confined level. Install bubblewrap, or mock the step."
    if _ACROSS_DEVICES.search(said):
        return (
            "In the sandbox, the working folder and the temporary folder are different devices, so "
            "no file can be renamed or linked from one to the other. Use `mv` or `shutil.move`, or "
            "make the file beside its target."
        )
    denied = "\n".join(line for line in said.splitlines() if _DENIED.search(line))
    outside = next(_written_outside(denied, view, cwd), None)
    if not (outside or _READ_ONLY.search(said)):
        return None
    if not isinstance(view, WritableView):
        return "The step tried to write a file. Add `mock.sandbox()` to have it written and thrown away."
    if view.place_of(root) != root and f"{root}/" in f"{said} {text}".replace(
        str(view.place_of(root)), ""
    ):
        return (
            f"The step names the working folder by its full path, {root}, but here it runs in a copy. "
            'Use a relative path, or start it with "$PWD".'
        )
    return f"The sandbox does not let a step write {outside or 'there'}. {_WRITE_INSIDE}"


def _no_network(view: View) -> str:
    if view.walls and not view.walls.lets_us_serve:
        return (
            "On this kernel the sandbox must close the whole network. `mock.http` needs Linux 6.7 "
            "or later, or bubblewrap 0.11. Or stand in for the program with `mock.command`."
        )
    return (
        "Only `--real` has a network, and this program did not use the proxy that serves "
        "`mock.http`. Let it follow `https_proxy`, or stand in for it with `mock.command`."
    )


def _written_outside(denied: str, view: View, cwd: Path) -> Iterator[Path]:
    """The paths in these lines that a real run could write, and the box cannot."""
    for match in _PATHS.finditer(denied[-5000:].replace("\0", "")):
        place = cwd / (match[1] or match[2] or match[3]).strip()
        is_script_name = (
            match[3] and denied.startswith(":", match.end()) and os.access(place, os.X_OK)
        )
        if is_script_name or (isinstance(view, WritableView) and view.can_write(place)):
            continue
        real = Path(os.path.realpath(place))
        if os.access(next(filter(os.path.exists, (real, *real.parents))), os.W_OK):
            yield real
