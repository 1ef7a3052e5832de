"""What the user asks of a run: its args, folder, tools and limits, and its answers at gates."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from lobster_nb import defaults, files
from lobster_nb.engine.gates import APPROVER_VARIABLE, Answer, Pause
from lobster_nb.engine.ports import Cancel
from lobster_nb.errors import FatalError, RequestError
from lobster_nb.language import js, schema
from lobster_nb.language.program import GATE_STAGES, Program
from lobster_nb.phrases import did_you_mean
from lobster_nb.tools.values import to_value

if TYPE_CHECKING:
    from lobster_nb.tools.machine import Machine
    from lobster_nb.tools.mocked.mocks import Mocks


class Limits(NamedTuple):
    """OpenClaw's limits on one call of its tool. None is no limit."""

    timeout_ms: float | None = None
    max_stdout_bytes: float | None = None

    def check(self) -> None:
        """Refuse a limit that is no positive number."""
        for what, value in (("time", self.timeout_ms), ("size", self.max_stdout_bytes)):
            is_number = isinstance(value, int | float) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 < value < 2**53):
                raise RequestError(
                    f"The {what} limit should be a number above zero, not {value!r}."
                )

    def over(self, others: Limits) -> Limits:
        """These limits, and the others where none is given. A whole number stays one in messages."""
        chosen = (js.coalesce(mine, other) for mine, other in zip(self, others, strict=True))
        return Limits(*(each and js.number(each) for each in chosen))

    def start_clock(self) -> Cancel:
        """A scope that ends when the time is up. Each stretch between gates gets its own."""
        if self.timeout_ms is None:
            return Cancel()
        message = (
            f"The run timed out after {self.timeout_ms:,} ms, as it would on OpenClaw. Raise "
            "`--timeout-ms` (`timeout_ms` in Python, `timeoutMs` in a request)."
        )
        return Cancel().after(self.timeout_ms, FatalError(message))

    def check_size(self, envelope: js.Value) -> int:
        """Refuse a result that is too long as indented JSON. Give its length, or 0 with no limit."""
        limit = self.max_stdout_bytes
        if limit is None:
            return 0
        # Compact JSON is far quicker to write, and often too long already.
        for indent in (None, 2):
            text = js.stringify(envelope, indent)
            if len(text.encode()) > limit:
                raise FatalError(
                    f"The result is over {limit:,} bytes, which OpenClaw would refuse. Return less, "
                    "or raise `--max-stdout-bytes` (`max_stdout_bytes` in Python, `maxStdoutBytes` "
                    "in a request)."
                )
        return len(text)


OPENCLAW_LIMITS = Limits(defaults.TIMEOUT_MS, defaults.MAX_STDOUT_BYTES)


@dataclass(frozen=True)
class RunOptions:
    """The values come straight from the user, so `checked` must see them before a run does."""

    name: str | None = None  # the notebook variable that holds the run
    args: Mapping[str, js.Value] = field(default_factory=dict)
    answers: Mapping[str, js.Value] = field(default_factory=dict)  # given in advance, by gate
    root: Path = field(default_factory=files.working_folder)
    cwd: str | Path | None = None  # where steps run, from the root
    limits: Limits = OPENCLAW_LIMITS
    last: str | None = None  # the step after which the run stops

    # Which tools the run gets.
    real: bool = False
    real_steps: Sequence[str] = ()  # among mocks, the steps that use real tools
    real_http: Sequence[str] = ()  # each "METHOD URL": the requests that a sandbox really sends
    mocks: Mocks | None = None
    mocks_name: str | None = None  # the notebook variable that holds them
    lacks_mock: bool = False  # the notebook has not imported `mock`, so advice must
    has_real_flag: bool = True  # `test` and the terminal have no `--real` to advise
    cell: object = None  # its id. A rerun starts from the state that the earlier cells left.
    keeps_state: bool = False  # it goes on from the mocked state that its last run left
    record: Path | None = None
    replay: Path | None = None
    # These two hold a `Run`, which is built on this module and so cannot be named in it.
    pin: object = None  # a real run or the path of a recording, whose results serve as mocks
    reuse: tuple[Sequence[object], str] | None = None  # earlier runs, and the step to start at

    machine: Machine | None = None  # what the run sees in place of this computer, unless it is real
    env: Mapping[str, str] = field(default_factory=dict)  # placeholders for a recording's secrets
    accepts_short_forms: bool = True

    # For the command at a terminal.
    write: Callable[[str], object] | None = None  # where an inline `json` or `table` prints
    ask_now: Callable[[Pause], Answer] | None = None  # answers a gate, so the run need not pause
    exits_at_a_gate: bool = False  # so a gate that cannot be saved is lost

    @cached_property
    def folder(self) -> Path:
        """Where steps run."""
        return self.root / (self.cwd or "")

    def folder_of(self, step_cwd: str) -> Path:
        """Where a step runs. Its own `cwd:` starts at the root, whatever the request's `cwd` is."""
        return self.root / step_cwd if step_cwd else self.folder

    def checked(self) -> RunOptions:
        """These options with Python objects turned into JSON, or an error that names the fault."""
        self.limits.check()
        folder = folder_inside(self.root, self.cwd)
        args = _mapping(self.args, "The args")
        if self.record and not self.real:
            way = "Add `--real`" if self.has_real_flag else "Leave out `--mocks` and `--replay`"
            if self.real_http:
                way = "Leave it out: an export or `test --update` stores what `--real-http` fetches"
            raise RequestError(f"`--record` saves the calls of real tools. {way}.")
        if self.real_steps and (self.real or self.replay):
            raise RequestError("`--real-step` mocks all else. Leave out `--real` and `--replay`.")
        if self.real_http and (self.real or self.replay):
            raise RequestError("`--real-http` mocks all else. Leave out `--real` and `--replay`.")
        if self.replay and (self.real or self.mocks is not None):
            raise RequestError(
                "`--replay` serves every call itself. Leave out `--real` and `--mocks`."
            )
        if self.pin is not None and (self.real or self.replay):
            raise RequestError("`--pin` makes a mocked run. Leave out `--real` and `--replay`.")
        return replace(self, cwd=folder, args=args, answers=_mapping(self.answers, "The answers"))

    def environment(self) -> dict[str, str]:
        """The variables that steps inherit, as they are now."""
        return {**(self.machine.environment() if self.machine else os.environ), **self.env}


def folder_inside(root: Path, cwd: str | Path | None) -> Path:
    """The folder that `cwd` names. Like OpenClaw, refuse one that leads out of the root."""
    folder = Path(os.path.realpath(root / str(cwd or "").replace("\0", "")))
    if not folder.is_relative_to(root):
        raise RequestError(
            f"The `cwd` {cwd} leads outside the working folder, which OpenClaw refuses. "
            "Give `--cwd` a folder inside it."
        )
    if not os.path.isdir(folder):
        raise RequestError(f"The `cwd` {cwd} is not a folder.")
    return folder


def _mapping(given: object, what: str) -> dict[str, js.Value]:
    value = to_value(given, what)
    if not isinstance(value, dict):
        raise RequestError(f"{what} should be a mapping of names to values.")
    return value


def step_named(program: Program, name: str, flag: str) -> str:
    """The id of the top-level step that an option names. A stage may be named by its number."""
    ids = program.step_ids
    if program.stages and name.isdigit():
        name = f"stage{name}"
    if name not in ids:
        raise RequestError(f"`{flag}` names no top-level step `{name}`.{did_you_mean(name, ids)}")
    return name


def with_checked_stop(program: Program, options: RunOptions) -> RunOptions:
    """The options with `last` as a step's id. A run to the final step is a whole run."""
    if options.last is None:
        return options
    ids, last = program.step_ids, step_named(program, options.last, "--to")
    if options.reuse:
        first = step_named(program, options.reuse[1], "--from")
        if ids.index(last) < ids.index(first):
            raise RequestError(
                f"`--to {last}` comes before `--from {first}`, so nothing was run. "
                f"Stop at `{first}` or at a later step."
            )
    return replace(options, last=None if last == ids[-1] else last)


def end_of(program: Program, options: RunOptions) -> int | None:
    """The index of the first step that is left out, if any is."""
    return None if options.last is None else program.step_ids.index(options.last) + 1


def approver() -> str:
    """Who approves, unless the answer names someone."""
    return os.environ.get(APPROVER_VARIABLE, "").strip()


def approval(is_approved: bool) -> Answer:
    """A yes or a no from the default approver."""
    return Answer("approve" if is_approved else "reject", by=approver())


def answer_for(pause: Pause, given: js.Value) -> Answer:
    """What a value in `answers=` means at this gate."""
    if pause.is_approval:
        return approval(given is True or given == "approve")
    # At an input gate these words decline, unless its schema takes them as a response.
    if given in ("reject", "cancel") and schema.violations(pause.request["responseSchema"], given):
        return Answer("cancel")
    return Answer("respond", given)


def check_answers(program: Program, options: RunOptions, real_positions: Sequence[int]) -> None:
    """Refuse an answer in advance that fits no gate, or that would approve real tools unseen."""
    kinds = program.gate_ids
    for gate, given in options.answers.items():
        if gate not in kinds:
            known = f"Its gates are {', '.join(kinds)}." if kinds else "It has no gates."
            raise RequestError(f"There is no gate `{gate}`.{did_you_mean(gate, kinds)} {known}")
        if kinds[gate] != "approval":
            continue
        if not (isinstance(given, bool) or given in ("approve", "reject")):
            raise RequestError(
                f"Gate `{gate}` takes `approve` or `reject`, not {js.stringify(given)}."
            )
    for gate, position in approved_in_advance(program, options).items():
        if options.real or any(each > position for each in real_positions):
            raise RequestError(
                f"With real tools, `{gate}` cannot be approved in advance, so nothing was run. "
                "Leave the answer out, and approve once you have seen the gate."
            )


def approved_in_advance(program: Program, options: RunOptions) -> dict[str, int]:
    """The index of the step or stage of each gate that the answers approve."""
    in_stages = [index for index, each in enumerate(program.stages) if each.name in GATE_STAGES]
    return {
        gate: in_stages[int(gate) - 1] if program.stages else program.step_ids.index(gate)
        for gate, given in options.answers.items()
        if program.gate_ids[gate] == "approval" and (given is True or given == "approve")
    }
