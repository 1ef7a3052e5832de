"""The box of one run, in which all its processes start unless the run is real.

A step that writes nothing sees the real files, in walls that all runs share. The run gets a view
of its own, whose changes are thrown away, once it may run a real program or write a file. From then
on all its steps start there.
"""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lobster_nb import files
from lobster_nb.engine.ports import Caller, Command
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import BoxError, FatalError, LobsterError
from lobster_nb.language.program import Program
from lobster_nb.tools.box.changes import Changes
from lobster_nb.tools.box.levels import WAYS_TO_WALLS, Level, ability_for, chosen_level
from lobster_nb.tools.box.masks import Mask, Masks, unique_folders
from lobster_nb.tools.box.steps import (
    SETUP_PATH,
    STEP_VARIABLE,
    RunningStep,
    RunningSteps,
    ServingTools,
)
from lobster_nb.tools.box.view import Copy, Layer, View, WritableView, login_path, read_only_view
from lobster_nb.tools.real.processes import Processes, make_scratch, remove_scratch
from lobster_nb.tools.responder import Responder, guarded_programs
from lobster_nb.tools.shim import ShimServer

if TYPE_CHECKING:
    from lobster_nb.tools.box.proxy import Proxy


# The lowest layer of git's settings, so that a commit works on a machine where nobody is named.
_GIT_SETTINGS = (
    "[user]\nname = lobster-nb\nemail = sandbox@lobster-nb.invalid\n[include]\npath = {}\n"
)


class PlacedStep(NamedTuple):
    """One command, and where it starts."""

    step: RunningStep
    caller: Caller  # with the folder and the variables that it has there
    view: View


class Box:
    """With `is_real` there are no walls, and it only keeps track of a run that mixes in mocks."""

    def __init__(
        self,
        root: Path,
        program: Program,
        responder: Responder,
        *,
        absent: Collection[str] = (),
        is_real: bool = False,
    ) -> None:
        self.root = root
        self.is_real = is_real
        self.steps = RunningSteps()
        self.processes = Processes()  # holds what the steps left running
        self.view: WritableView | None = None
        self.shims: ShimServer | None = None  # for as long as it has a view
        self.masks: dict[Path, Mask] = {}
        self.masked_on_path: Collection[str] = ()  # the mocked programs that need no help from PATH
        self._program = program
        self._responder = responder
        # Files that a scenario adds. A real run may have made them since, so they are taken out.
        self._absent = absent
        self._resources = ExitStack()
        self._changes = Changes(root)
        self._proxy: Proxy | None = None
        self._is_closed = False
        self._lock = threading.RLock()

    @property
    def runs_programs(self) -> bool:
        """Whether more than filters may run."""
        responder = self._responder
        return not self.is_real and bool(responder.sandbox or responder.allowed)

    @property
    def level(self) -> Level | None:
        """The level, if it is worth a word to the user."""
        if self.runs_programs or (not self.is_real and chosen_level() == "unconfined"):
            return ability_for(self.root).level
        return None

    def refusal(self, what: str) -> BoxError:
        """For what cannot run on a machine without walls."""
        return BoxError(
            f"{what} could change something real, and this machine gives no walls to prevent that: "
            f"{ability_for(self.root).why_not_better}.\nMock the step, or run it with `--real`. "
            + WAYS_TO_WALLS
        )

    @contextmanager
    def step(self, caller: Caller, tools: ServingTools, *, may_write: bool) -> Iterator[PlacedStep]:
        """Surrounds each command that starts a process."""
        if self.runs_programs or (may_write and not self.is_real):
            self._open_once(caller, tools)
        view = self.view or (View() if self.is_real else read_only_view())
        try:
            with self.steps.running(caller, tools) as step:
                yield PlacedStep(step, self._placed(step, view), view)
        finally:
            if view is self.view and caller.path != SETUP_PATH:
                with self._lock:
                    found = self._changes.look(self.view.touched())
                    if found:
                        tools.log.note_changes(caller.path, found, self._changes.overall())

    def _placed(self, step: RunningStep, view: View) -> Caller:
        caller = step.caller
        if self.is_real:
            return caller
        ours = {STEP_VARIABLE: step.key}
        if view is self.view and self._proxy:
            caller = self._proxy.routed(caller, step.key)
            ours["GIT_CONFIG_SYSTEM"] = str(self.view.shared / "gitconfig")
        return view.placed(caller._replace(env={**caller.env, **ours}))

    def end_processes(self) -> None:
        self.processes.end_all()
        if self.view:
            self.view.walls.end_processes()

    def close(self) -> None:
        """Give back all that it holds. It may be called twice, and from any thread."""
        with self._lock:
            self._is_closed = True
            self.steps.cancel_all()
            self._resources.close()

    # Files.

    def real_path(self, place: Path) -> Path:
        return self.view.real_path(place) if self.view else place

    def read_text(self, path: Path) -> str:
        """A file as the run sees it."""
        if self.view is None:  # no program has run, so only the recipe can have changed anything
            seeded = self._seeded_files()
            return seeded[path] if path in seeded else files.read_text(path)
        with files.explained("read", path):
            place = os.fsencode(self.view.place_of(path))
            data = self.view.walls.ask("read", place, files.MAX_DATA_BYTES + 1)
        return files.text_of(bytes(data), path)

    def has_made(self, path: Path, caller: Caller, tools: ServingTools) -> bool:
        """Whether this file, given its real path, was made in the box."""
        if self._responder.sandbox and self._responder.sandbox.setup:
            self._open_once(caller, tools)
        if path in self._seeded_files():
            return True
        return self.view is not None and self.view.touched().get(str(path)) is not None

    def _seeded_files(self) -> dict[Path, str]:
        """The recipe's files, by their real paths."""
        recipe = self._responder.sandbox
        named = recipe.files.items() if recipe else ()
        return {
            Path(os.path.normpath(self.root / files.as_path(name))): text for name, text in named
        }

    # Making its own view.

    def _open_once(self, caller: Caller, tools: ServingTools) -> None:
        with self._lock:
            if self._is_closed:
                raise BoxError("The sandbox has stopped. Run the workflow again.")
            try:
                if self.view is None and self._open_view():
                    self._set_up(caller, tools)
                if self.view and self.runs_programs and self._proxy is None:
                    self._open_proxy(self.view)  # `mock.allow` was called at a gate
            except BaseException:
                self.close()
                raise

    def _open_view(self) -> bool:
        ability, recipe = ability_for(self.root), self._responder.sandbox
        if ability.level == "none":
            if recipe and (recipe.files or recipe.setup):
                raise self.refusal("Setting the sandbox up")
            return False
        scratch = make_scratch(ability.scratch_parent)
        self._resources.callback(remove_scratch, scratch)
        view: WritableView
        if ability.level == "confined":
            view = Layer(self.root, scratch, ability.bubblewrap)
        else:
            view = Copy(self.root, scratch)
        shims = ShimServer(self.steps.decide, self.steps.fail, view.shared)
        self.shims = self._resources.enter_context(shims)
        masks = Masks(view, shims.shim, self.root)
        if self.runs_programs:
            self._put_masks(masks)
            if ability.level == "confined":
                self.masked_on_path = {*self._responder.programs, *INVOKE_STAGES, "date"}
                self.masked_on_path |= guarded_programs(self._responder.guards)
        view.open(self._resources, masks.options)
        self.view, self.masks = view, masks.by_path
        if self.runs_programs:
            self._open_proxy(view)
        return True

    def _put_masks(self, masks: Masks) -> None:
        folders = unique_folders([login_path(os.environ), os.environ.get("PATH", ""), os.defpath])
        # What is not installed goes where even `env -i` and a reset PATH will look.
        folders.sort(key=lambda folder: folder != Path(os.path.realpath("/usr/bin")))
        always = [("date", "*"), *((name,) for name in INVOKE_STAGES)]
        masks.cover([*self._responder.prefixes, *always], folders, self._program.text)
        masks.watch(guarded_programs(self._responder.guards), folders, self._seeded_files())

    def _open_proxy(self, view: WritableView) -> None:
        """It is there even with no `mock.http`, so that no request goes unseen."""
        from lobster_nb.tools.box.proxy import Proxy

        system_settings = os.environ.get("GIT_CONFIG_SYSTEM", "/etc/gitconfig")
        (view.shared / "gitconfig").write_text(_GIT_SETTINGS.format(system_settings), "utf-8")
        self._proxy = Proxy(view, self.steps)
        self._resources.callback(self._proxy.close)

    def _set_up(self, first: Caller, tools: ServingTools) -> None:
        view, recipe = self.view, self._responder.sandbox
        assert view
        for name in self._absent:
            with suppress(OSError):  # it is seldom there
                view.walls.ask(
                    "remove", os.fsencode(view.place_of(self.root / files.as_path(name)))
                )
        try:
            for path, text in self._seeded_files().items():
                if not view.can_write(view.place_of(path).parent):
                    raise LobsterError(
                        f"{path} is outside it. Start the path at the working folder or `~`."
                    )
                if path not in self.masks:  # the mock wins
                    with suppress(OSError):  # in a copy, it may be a link to a real file
                        view.walls.ask("remove", os.fsencode(view.place_of(path)))
                    with files.explained("write", path):
                        view.walls.ask("write", os.fsencode(view.place_of(path)), text.encode())
            if recipe and recipe.setup:
                # It runs in the working folder, with none of the workflow's own variables.
                caller = Caller(SETUP_PATH, dict(os.environ), {}, self.root, first.cancel)
                reply = tools.run_programs(Command(script=recipe.setup), caller)
                if reply.exit_code:
                    said = (reply.stderr or reply.stdout).strip()[-2000:]
                    raise LobsterError(
                        f"Its `setup` ended with exit code {reply.exit_code}.\n{said}"
                    )
        except LobsterError as error:
            first.cancel.check()
            if isinstance(error, FatalError):
                raise
            # No `on_error` may go on in a sandbox that is half made.
            raise FatalError(f"The sandbox could not be set up. {error.message}") from None
        self._changes.start_from(view.touched())


# Telling from what a step printed that the box stopped it, and what to write instead.
#
# The system gives a program only an error number, so its own message is all that there is to go by.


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
