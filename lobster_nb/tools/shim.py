"""The shim: a small shell script through which a running shell asks Python about each program.

A shell cannot call Python, so the two talk through a private temporary folder. One named pipe,
`requests`, carries the numbers of boxes to Python. Each shim claims a "box": a numbered named pipe
that only wakes it, with files beside it for the data.

1. The shim writes its words, folder and PATH to `N.argv`, sends the number, and waits on its box.

2. Python decides, writes a few lines of shell (the "orders") to `N.do`, and wakes the shim, which
runs them. For a `Launch` they `exec` the real program, and for a `Say` they print a quoted word. That
is the end.

3. For a `Serve` they save the shim's input and environment to `N.in` and `N.env`, and ask
again. The input is read only now, because a launched program must find it unread. Dash saves its
environment beforehand, at no cost, so with no input to read this round is left out.

4. The last orders print the reply and exit with its code. A short reply is one quoted word, and a
long one is a file, so neither can be run as code.

Starting a process is most of what a call costs, so the shim uses builtins wherever it can.
"""

from __future__ import annotations

import os
import re
import shlex
import shutil
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple, Self

from lobster_nb import files
from lobster_nb.engine.ports import MAX_OUTPUT_BYTES, Reply
from lobster_nb.language import js
from lobster_nb.tools.box import peek
from lobster_nb.tools.box.walls import PYTHON
from lobster_nb.tools.real.processes import SHELL, StepInput, make_scratch, remove_scratch

# The box is opened for reading and writing, so that opening it does not wait for Python. While the
# shim waits on it, a pipe that is its input can be seen at `PIPE_DESCRIPTOR`.
PIPE_DESCRIPTOR = 8
_SHIM = """#!{shell}
[ $# -gt 0 ] || exit 0
read -r lnb_n <{folder}/first-free
set -C
until true 2>&- >{folder}/$lnb_n.argv; do [ -e {folder}/$lnb_n.argv ] || exit 126; lnb_n=$((lnb_n + 1)); done
set +C
lnb_box={folder}/$lnb_n
ask() {{ {{ echo $lnb_n >{folder}/requests && read -r _ <&9; }} 8<&$lnb_shown && . "$lnb_box.do"; }}
[ -p "$lnb_box" ] || {mkfifo} "$lnb_box" 2>&- || [ -p "$lnb_box" ] || exit 126
exec 9<>"$lnb_box"
lnb_shown=9
if [ -S /dev/fd/0 ]; then lnb_input=socket
elif [ -p /dev/fd/0 ]; then lnb_input=pipe lnb_shown=0
elif [ -f /dev/fd/0 ]; then lnb_input=file
else lnb_input=other; fi
printf '%s\\0' $$ $PPID "$lnb_input" "${{LOBSTER_NB_STEP-}}" "$PWD" "$PATH" "$@" >>"$lnb_box.argv"
{save_variables}
ask "$@"
"""
# Comes before the words of a program that was found in one of our folders on PATH.
ON_PATH = "--on-path"
# The shim needs these itself, so nothing may be put in their place.
OWN_PROGRAMS = frozenset(["sh", "dash", "bash", "cat", "env", "head", "ls", "mkfifo"])

_SPARE_BOXES = 3
_LONGEST_WORD = 16_000
_FITS_ANY_PIPE = 4096
_PEEK = shlex.join([PYTHON, "-I", "-S", peek.__file__, str(MAX_OUTPUT_BYTES)])
_IS_DASH = os.path.basename(os.path.realpath(SHELL)) == "dash"
# A line of dash's `export -p`. The value is in single quotes, and its own are in double ones.
_EXPORTED = re.compile(r"""export (\w+)=((?:'[^']*'|"'+")*)\n""")


class ShimRequest(NamedTuple):
    """A program that the shell is about to start, with the shell's folder and PATH."""

    argv: list[str]
    cwd: Path
    path: str
    step_key: str
    pid: str
    parent_pid: str
    input_kind: str  # socket, pipe, file or other


class InputText(str):
    """A shim's input as text. `data` has the bytes, which may not have been text."""

    data = b""

    @classmethod
    def of(cls, data: bytes) -> InputText:
        text = cls(data.decode(errors="replace"))
        text.data = data
        return text


class Launch(NamedTuple):
    """Let the shim become this program."""

    argv: Sequence[str]
    path: str | None = None


class Say(NamedTuple):
    """Let the shim print this text, which the rewritten script asked for."""

    text: str


class Serve(NamedTuple):
    """Answer in Python, given the shim's stdin and environment."""

    answer: Callable[[str, dict[str, str]], Reply]
    reads_stdin: bool = True
    # The real tool may not read its input, so a mock is shown it and does not use it up. That is
    # done for any socket if the step's own is given, and on request for a file or a pipe.
    step_input: StepInput | None = None
    leaves_file: bool = False
    refills_pipe: bool = False
    is_from_the_text: bool = False  # the step's own shell started it, and no other program
    may_stay_open: bool = False  # its pipe comes from code that need not close it, as a shell would


Decision = Launch | Say | Serve


@cache
def utility(name: str) -> str:
    """A program that the shim itself needs, by its full path, since the name may be mocked."""
    return shlex.quote(shutil.which(name, path=os.defpath) or shutil.which(name) or name)


class ShimServer:
    """Serves shims while it is open. An error goes to `fail`, with the key of its step."""

    def __init__(
        self,
        decide: Callable[[ShimRequest], Decision],
        fail: Callable[[str, BaseException], None],
        parent: Path | None = None,
    ) -> None:
        self._decide = decide
        self._fail = fail
        # The shims that will ask again with their input, by box.
        self._waiting: dict[str, tuple[Serve, str]] = {}
        self._threads: list[threading.Thread] = []
        self._lock = threading.Lock()
        self._on_path: dict[str, set[str]] = {}  # the programs in each of its folders
        self._boxes = 0  # how many have been made
        self.folder = make_scratch(parent)
        self.shim = self.folder / "shim"

    def __enter__(self) -> Self:
        names = {"folder": shlex.quote(str(self.folder)), "mkfifo": utility("mkfifo")}
        names["save_variables"] = 'export -p >"$lnb_box.env"' if _IS_DASH else ""
        try:
            self.script("shim", _SHIM.format(shell=SHELL, **names))
        except BaseException:
            remove_scratch(self.folder)
            raise
        os.mkfifo(self.folder / "requests")
        (self.folder / "first-free").write_text("1\n")
        self._make_boxes_after(0)
        # Open for writing too, so that the pipe does not end each time that a shim closes it.
        self._requests = os.open(self.folder / "requests", os.O_RDWR)
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._listener.start()
        return self

    def __exit__(self, *_: object) -> None:
        """Whoever opened it must first cancel the calls that are still being answered."""
        os.write(self._requests, b"\n")  # an empty line tells the listener to stop
        # A dropped sandbox may be collected, and so closed, by one of these very threads.
        if threading.current_thread() not in (self._listener, *self._threads):
            self._listener.join()
            for thread in self._threads:
                thread.join()
        remove_scratch(self.folder)

    @property
    def shim_argv(self) -> list[str]:
        return [SHELL, str(self.shim)]

    def script(self, name: str, text: str) -> Path:
        """Write an executable file in the server's folder."""
        path = self.folder / name
        with files.explained("write", path):
            path.write_text(text, "utf-8")
            path.chmod(0o700)
        return path

    def put_on_path(self, folder_name: str, programs: Iterable[str]) -> str:
        """Make a folder for PATH in which each of these programs is the shim.

        Each is a link to one script, which passes on the name that it was called by.
        """
        folder = self.folder / folder_name
        with self._lock:
            if folder_name not in self._on_path:
                folder.mkdir()
                words = f'{ON_PATH} "${{0##*/}}" "$@"'
                text = f"#!{SHELL}\nset -- {words}\n. {shlex.quote(str(self.shim))}\n"
                self.script(f"{folder_name}.sh", text)
            for name in set(programs) - self._on_path.setdefault(folder_name, set()):
                self._on_path[folder_name].add(name)
                with suppress(OSError, ValueError):  # there already, or no possible file name
                    (folder / os.path.basename(name)).symlink_to(f"{folder}.sh")
        return str(folder)

    def _make_boxes_after(self, claimed: int) -> None:
        """Keep a few ready. A shim that finds none makes its own."""
        while self._boxes < claimed + _SPARE_BOXES:
            self._boxes += 1
            with suppress(OSError):
                os.mkfifo(f"{self.folder}/{self._boxes}")
        if claimed and claimed % 8 == 0:  # in place, since a shim must never read it empty
            with suppress(OSError), open(self.folder / "first-free", "r+") as file:
                file.write(f"{claimed}\n".ljust(12, "\n"))

    def _listen(self) -> None:
        """Give each request a thread, since the programs of a pipeline wait for each other."""
        with open(self._requests) as requests:
            while number := requests.readline().strip():
                thread = threading.Thread(target=self._handle, args=(number,), daemon=True)
                self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]
                thread.start()
                if number.isdecimal():
                    self._make_boxes_after(min(int(number), self._boxes + 100))

    def _handle(self, number: str) -> None:
        """Write a shim's next orders and wake it. After an error it waits until it is ended."""
        box, step_key = self.folder / number, ""
        try:
            pid, parent, kind, step_key, cwd, path, *argv = _read_words(box.with_suffix(".argv"))
            if waiting := self._waiting.pop(number, None):
                orders = self._answer(box, *waiting)
            else:
                request = ShimRequest(argv, Path(cwd), path, step_key, pid, parent, kind)
                orders = self._first_orders(box, request)
            box.with_suffix(".do").write_bytes(os.fsencode(orders))
        except BaseException as error:  # raised again by the thread that runs the shell
            self._fail(step_key, error)
            return
        # The shim may have been killed meanwhile, and then nobody reads its box.
        with suppress(OSError), open(os.open(box, os.O_WRONLY | os.O_NONBLOCK), "w") as wake:
            wake.write("\n")

    def _first_orders(self, box: Path, request: ShimRequest) -> str:
        """The orders to become the real program, or to hand over the input and ask again."""
        decision = self._decide(request)
        if isinstance(decision, Say):
            return f"printf %s {shlex.quote(decision.text)}; exit 0"
        if isinstance(decision, Launch):
            launch = f"exec {shlex.join(decision.argv)} 9>&-"
            if decision.path:
                return f"export PATH={shlex.quote(decision.path)}; {launch}"
            return launch
        input_kind = request.input_kind
        if input_kind == "socket" and decision.step_input and decision.is_from_the_text:
            input_kind = "step"  # a shell makes no socket, so this one is the step's own
        orders = _orders_to_read(decision, input_kind)
        if not _IS_DASH:
            orders += f'; {utility("env")} -0 >"$lnb_box.env"'
        if orders == ":":  # all is here already
            return self._answer(box, decision, input_kind)
        self._waiting[box.name] = decision, input_kind
        return f"{orders}; ask"

    def _answer(self, box: Path, serve: Serve, input_kind: str) -> str:
        """The orders to print the reply and exit. A negative exit code stands for a signal."""
        if not serve.reads_stdin:
            stdin = ""
        elif serve.step_input and (input_kind == "step" or box.with_suffix(".step").exists()):
            stdin = serve.step_input.unread()
        else:
            stdin = InputText.of(box.with_suffix(".in").read_bytes())
        reply = serve.answer(stdin, _read_variables(box.with_suffix(".env")))
        orders = []
        if input_kind == "pipe" and serve.refills_pipe and isinstance(stdin, InputText) and stdin:
            orders.append(_orders_to_refill(stdin.data))
        # Stderr comes first, since a reader that has left would end the shim at its stdout.
        for suffix, text, stream in ((".err", reply.stderr, 2), (".out", reply.stdout, 1)):
            data = js.well_formed(text).encode()
            if len(data) > _LONGEST_WORD or b"\0" in data:
                box.with_suffix(suffix).write_bytes(data)
                orders.append(f'{utility("cat")} "$lnb_box{suffix}" >&{stream}')
            elif data:
                orders.append(f"printf %s {shlex.quote(os.fsdecode(data))} >&{stream}")
        if reply.exit_code < 0:
            orders.append(f"kill {reply.exit_code:d} $$")
        return "; ".join([*orders, f"exit {abs(reply.exit_code):d}"])


def _orders_to_read(serve: Serve, input_kind: str) -> str:
    """Shell text that saves the shim's input to `N.in`."""
    if not serve.reads_stdin or input_kind == "step":
        return ":"
    look = f'{_PEEK} >"$lnb_box.in"'
    if input_kind == "socket" and serve.step_input:
        # The step's own socket is known by its inode, and Python looks into it. Any other comes
        # from a Node script, which may never close it.
        listing = f'" $({utility("ls")} -Ldi /dev/fd/0 2>&-)"'
        is_step = f'*" {serve.step_input.inode} "*) : >"$lnb_box.step"'
        return f"case {listing} in {is_step};; *) {look};; esac"
    if (input_kind == "file" and serve.leaves_file) or (
        input_kind == "pipe" and serve.may_stay_open
    ):
        return look
    return f'{utility("head")} -c {MAX_OUTPUT_BYTES} >"$lnb_box.in"'


def _orders_to_refill(data: bytes) -> str:
    """Shell text that puts the input back. Linux lets a pipe be opened again for writing."""
    if len(data) <= _FITS_ANY_PIPE and b"\0" not in data:
        return f"printf %s {shlex.quote(os.fsdecode(data))} 2>&- >/dev/fd/0"
    return f'{{ {utility("cat")} "$lnb_box.in" </dev/null & }} 2>&- 9>&- >/dev/fd/0'


def _read_words(path: Path) -> list[str]:
    """Read words that each end in NUL, the one character that no word can hold."""
    return os.fsdecode(path.read_bytes()).split("\0")[:-1]


def _read_variables(path: Path) -> dict[str, str]:
    if not _IS_DASH:
        pairs = (word.partition("=") for word in _read_words(path))
        return {name: value for name, _, value in pairs}
    exported = _EXPORTED.findall(os.fsdecode(path.read_bytes()))
    return {
        name: value[1:-1] if '"' not in value else "".join(shlex.split(value))
        for name, value in exported
    }
