"""The box of one run, in which all its processes start unless the run is real.

A step that reads no file runs in read-only walls that all runs share. The run gets a fresh view of
its own once a step may read or write a file. From then on all its steps start there.
"""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from lobster_nb import files
from lobster_nb.engine.ports import Caller, Command
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import BoxError, FatalError, LobsterError
from lobster_nb.tools.box import hints, pool
from lobster_nb.tools.box.changes import Changes
from lobster_nb.tools.box.clone import Clone, clone_of
from lobster_nb.tools.box.levels import WAYS_TO_WALLS, Level, ability_here, chosen_level
from lobster_nb.tools.box.masks import Mask, Masks
from lobster_nb.tools.box.steps import (
    SETUP_PATH,
    STEP_VARIABLE,
    RunningStep,
    RunningSteps,
    ServingTools,
)
from lobster_nb.tools.box.surroundings import (
    CLOCK_VARIABLE,
    program_variables,
    surroundings_of,
    with_hooks,
)
from lobster_nb.tools.box.view import FreshView, TooLarge, View, read_only_view, shape_for
from lobster_nb.tools.box.watcher import BoxWatcher, cannot_mock
from lobster_nb.tools.machine import Machine
from lobster_nb.tools.real.processes import Processes
from lobster_nb.tools.responder import Responder, guarded_programs
from lobster_nb.tools.shim import OWN_PROGRAMS, ShimServer

if TYPE_CHECKING:
    from lobster_nb.tools.box.proxy import Proxy

# What a step may do with files.
Use = Literal["nothing", "read", "write"]
# The lowest layer of git's settings, so that a commit works on a machine where nobody is named.
_GIT_SETTINGS = """[user]
name = lobster-nb
email = sandbox@lobster-nb.invalid
[safe]
directory = *
"""
_SETS_PATH = re.compile(r"""\bPATH=(?!["']?\$\{?PATH\b)|\benv +-i?\s|\b(ba|z)?sh +(-l|--login)""")


class PlacedStep(NamedTuple):
    """One command, and where it starts."""

    step: RunningStep
    caller: Caller  # with the folder and the variables that it has there
    view: View


class Box:
    """`code` gives the text of the workflow and then of each script, which tell what to watch.

    With no machine the run is real. There are no walls then, and it only keeps track of the mocks.
    """

    def __init__(
        self,
        root: Path,
        code: Callable[[], list[str]],
        responder: Responder,
        machine: Machine | None,
    ) -> None:
        self.root = root
        self.code = code
        self.machine = machine or Machine()
        self.is_real = machine is None
        self.steps = RunningSteps()
        self.processes = Processes()  # holds what the steps left running
        self.view: FreshView | None = None
        self.shims: ShimServer | None = None  # for as long as it has a view
        self.masks: dict[Path, Mask] = {}
        self.has_started_a_process = False
        self._responder = responder
        self._resources = ExitStack()
        self._changes = Changes(root)
        self._proxy: Proxy | None = None
        self._is_too_large = False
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
            return ability_here().level
        return None

    @cached_property
    def clone(self) -> Clone:
        return clone_of(self.root, self.machine.included)

    def refusal(self, what: str) -> BoxError:
        """For what cannot run on a machine without walls."""
        return BoxError(
            f"{what} could change something real, and this machine gives no walls to prevent that: "
            f"{ability_here().why_not_better}.\nMock the step, or run it with `--real`. "
            + WAYS_TO_WALLS
        )

    @contextmanager
    def step(self, caller: Caller, tools: ServingTools, use: Use) -> Iterator[PlacedStep]:
        """Surrounds each command that starts a process."""
        self.has_started_a_process = True
        if self.runs_programs or (use != "nothing" and not self.is_real):
            self._open_once(caller, tools, needs_writes=self.runs_programs or use == "write")
        view = self.view or (View() if self.is_real else read_only_view())
        try:
            with self.steps.running(caller, tools) as step:
                yield PlacedStep(step, self._placed(step, view), view)
        finally:
            if view is self.view and caller.path != SETUP_PATH:
                with self._lock:
                    found = {} if self._is_closed else self._changes.look(self.view.touched())
                    if found:
                        tools.log.note_changes(caller.path, found, self._changes.overall())

    def _placed(self, step: RunningStep, view: View) -> Caller:
        caller = step.caller
        if self.is_real:
            return caller
        ours = {STEP_VARIABLE: step.key}
        if view is self.view and self._proxy:
            caller = self._proxy.routed(caller, step.key)
            clock = {CLOCK_VARIABLE: f"{step.tools.clock.offset:.6f}"}
            step.surroundings = self._surroundings | clock
            ours |= program_variables(caller)
            ours |= with_hooks({**caller.env, **ours}, step.surroundings)
            ours["GIT_CONFIG_SYSTEM"] = str(self.view.shared / "gitconfig")
        declared = {name: text for name, text in caller.declared.items() if name not in ours}
        return view.placed(caller._replace(env={**caller.env, **ours}, declared=declared))

    def end_processes(self) -> None:
        self.processes.end_all()
        with self._lock:
            if self.view and not self._is_closed:
                self.view.walls.end_processes()

    def start_next_run(self) -> None:
        """The files stay as they are, and from now on changes are counted from there."""
        self.end_processes()
        if self.view:
            self._changes.start_from(self.view.touched())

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
            if path in (seeded := self._seeded_files()):
                return seeded[path]
            if self.lacks(path):
                raise LobsterError(f"Cannot read {files.shown(path)}. {self.hint_on([path])}")
            return files.read_text(path)
        if self._is_closed:
            raise BoxError("The sandbox has stopped. Run the workflow again.")
        with files.explained("read", path):
            place = os.fsencode(self.view.place_of(path))
            data = self.view.walls.ask("read", place, files.MAX_DATA_BYTES + 1)
        return files.text_of(bytes(data), path)

    def lacks(self, path: Path) -> bool:
        """Whether this is a real file of the working folder or of HOME that a test does not have."""
        if self.is_real or not os.path.lexists(path):
            return False
        path = Path(os.path.normpath(path))
        is_near = path.is_relative_to(self.root) or path.is_relative_to(Path.home())
        return is_near and self.clone.lacks(path)

    def hint_on(self, missing: list[Path]) -> str:
        home = Path(os.path.realpath(Path.home()))
        return hints.missing_paths_hint(missing, self.root, home, bool(self._seeded_files()))

    def has_made(self, path: Path, caller: Caller, tools: ServingTools) -> bool:
        """Whether this file, given its real path, was made in the box."""
        if self._responder.sandbox and self._responder.sandbox.setup:
            self._open_once(caller, tools, needs_writes=True)
        if path in self._seeded_files():
            return True
        if self.view is None or self.view.place_of(path) in self.masks:
            return False
        touch = self.view.touched().get(str(path))
        return bool(touch and touch.now)

    def _seeded_files(self) -> dict[Path, str]:
        """The recipe's files, by their real paths."""
        recipe = self._responder.sandbox
        named = recipe.files.items() if recipe else ()
        return {
            Path(os.path.normpath(self.root / files.as_path(name))): text for name, text in named
        }

    # Making its own view.

    def _open_once(self, caller: Caller, tools: ServingTools, *, needs_writes: bool) -> None:
        with self._lock:
            if self._is_closed:
                raise BoxError("The sandbox has stopped. Run the workflow again.")
            try:
                if self.view is None and self._open_view(needs_writes):
                    self._set_up(caller, tools)
                if self.view and self.runs_programs and self._proxy is None:
                    self._open_for_programs(self.view)  # `mock.allow` was called at a gate
            except BaseException:
                self.close()
                raise

    def _open_view(self, needs_writes: bool) -> bool:
        ability, recipe = ability_here(), self._responder.sandbox
        if ability.level == "none":
            if recipe and (recipe.files or recipe.setup):
                raise self.refusal("Setting the sandbox up")
            return False
        if self._is_too_large and not needs_writes:
            return False
        # Watching every path slows each program down, so it is done only where the code needs it.
        code = "\n".join(self.code())
        uses_tmp = "/tmp" in code and ability.level != "confined"
        watches_all = uses_tmp or (self.runs_programs and bool(_SETS_PATH.search(code)))
        shape = shape_for(ability, self.clone, self.machine.folder, watches_all=watches_all)
        try:
            view = pool.take(shape, self.clone)
        except TooLarge:
            if needs_writes:
                raise
            self._is_too_large = True  # filters can still read it where it is
            return False
        self._resources.callback(pool.give_back, view)
        self.shims = self._resources.enter_context(
            ShimServer(self.steps.decide, self.steps.fail, view.shared)
        )
        self._masks = Masks(view, self.shims)
        self.view, self.masks = view, self._masks.by_path
        view.walls.watcher = BoxWatcher(view, self.steps, self.shims, self._masks, self._watched)
        self._resources.callback(setattr, view.walls, "watcher", None)
        self._resources.callback(view.walls.end_processes)
        if self.runs_programs:
            self._open_for_programs(view)
        return True

    def _watched(self) -> set[str] | None:
        """The names of the programs whose starts matter, or None if the shim sees every start."""
        if not self.runs_programs:
            return None
        programs = (*self._responder.programs, *guarded_programs(self._responder.guards))
        return {*map(os.path.basename, programs), *INVOKE_STAGES}

    def _open_for_programs(self, view: FreshView) -> None:
        """The proxy is there even with no `mock.http`, so that no request goes unseen."""
        from lobster_nb.tools.box.proxy import Proxy

        if not view.walls.is_supervised:
            self._refuse_what_would_pass_a_mock()
        self._masks.cover(self._responder.prefixes)
        self._masks.watch(guarded_programs(self._responder.guards), self._seeded_files())
        (view.shared / "gitconfig").write_text(_GIT_SETTINGS, "utf-8")
        self._surroundings = surroundings_of(self.machine, view)
        self._proxy = Proxy(view, self.steps)
        self._resources.callback(self._proxy.close)

    def _refuse_what_would_pass_a_mock(self) -> None:
        """With no supervisor, only PATH leads a script to a mock. So its text must keep to that."""
        scripts = self.code()[1:]
        for name in sorted({*map(os.path.basename, self._responder.programs)} - OWN_PROGRAMS):
            word = rf"(?<![\w.-]){re.escape(name)}(?![\w.-])"
            for script in filter(re.compile(word).search, scripts):
                if _SETS_PATH.search(script) or re.search(rf"bin/{word}", script):
                    raise cannot_mock(name)

    def _set_up(self, first: Caller, tools: ServingTools) -> None:
        view, recipe = self.view, self._responder.sandbox
        assert view
        has_removed = self._remove_leftovers(view)
        try:
            for path, text in self._seeded_files().items():
                place = view.place_of(path)
                if not view.can_write(str(place.parent)):
                    raise LobsterError(
                        f"{path} is outside it. Start the path at the working folder or `~`."
                    )
                if place not in self.masks:  # the mock wins
                    with suppress(OSError):  # it may be a link to a real file
                        view.walls.ask("remove", os.fsencode(place))
                    with files.explained("write", path):
                        view.walls.ask("write", os.fsencode(place), text.encode())
            if recipe and recipe.setup:
                # It runs in the working folder, with none of the workflow's own variables.
                caller = Caller(SETUP_PATH, self.machine.environment(), {}, self.root, first.cancel)
                reply = tools.run_programs(Command(script=recipe.setup), caller)
                if reply.exit_code:
                    said = (reply.stderr or reply.stdout).strip()[-2000:]
                    ending = [f"Its `setup` ended with exit code {reply.exit_code}.", said]
                    raise LobsterError("\n".join([*ending, *tools.log.hints_at(SETUP_PATH)]))
        except LobsterError as error:
            first.cancel.check()
            if isinstance(error, FatalError):
                raise
            # No `on_error` may go on in a sandbox that is half made.
            raise FatalError(f"The sandbox could not be set up. {error.message}") from None
        if has_removed or self.masks or (recipe and (recipe.files or recipe.setup)):
            self._changes.start_from(view.touched())

    def _remove_leftovers(self, view: FreshView) -> bool:
        """A real run may have made the files that a test adds, and git may not ignore them."""
        has_removed = False
        for name in self.machine.absent:
            path = os.path.normpath(self.root / name)
            place = view.place_of(Path(path))
            is_plain = os.path.isfile(path) and os.path.realpath(path) == path
            if is_plain and view.can_write(str(place)) and place not in self.masks:
                with suppress(OSError):  # a clone does not have it
                    view.walls.ask("remove", os.fsencode(place))
                    has_removed = True
        return has_removed
