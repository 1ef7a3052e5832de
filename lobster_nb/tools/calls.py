"""Tool calls, and the log that a run keeps of them."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from lobster_nb.engine.ports import Caller, Command, Entry, Reply, Request
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage, Word, parse_pipeline, stage_of
from lobster_nb.language.shell.programs import read_text
from lobster_nb.language.shell.script import plain_command
from lobster_nb.language.step_tree import StepPath
from lobster_nb.language.workflow import Action
from lobster_nb.tools.secrets import Redactor

# A request of `--real-http` is "sent", and in any later run its reply is "kept".
Origin = Literal["real", "mocked", "replayed", "pinned", "sent", "kept"]
LLM_TOOL = "llm-task"
ADAPTER_ACTION = "adapter"
_SHELL = ["sh", "-c"]

_SUBCOMMAND = re.compile(r"[a-z][a-z-]*|[\w./-]+\.(py|[cm]?js|ts|pl|rb|php|sh|bash)")

_MAX_JOINED_DIFF = 50_000


class Headers(Mapping[str, str]):
    """The headers of a request, whose names are found in any case."""

    def __init__(self, headers: Mapping[str, str]) -> None:
        self._values = {name.lower(): value for name, value in headers.items()}

    def __getitem__(self, name: str) -> str:
        return self._values[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return f"Headers({', '.join(self)})"  # the values may be secrets


@dataclass(frozen=True, repr=False)
class Call:
    """One call of a program (`argv`) or of a gateway tool (`tool`, `action`, `args`).

    It may also be an HTTP request (`method`, `url`, `headers`), whose body is its `stdin`.
    """

    step: str
    argv: list[str] = field(default_factory=list)
    stdin: str = ""
    env: Mapping[str, str] = field(default_factory=dict, compare=False)
    tool: str | None = None
    action: str | None = None
    args: Any = None
    attempt: int = 1
    method: str | None = None
    url: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict, compare=False)
    # What tells this input from others, if it is not text and so `stdin` cannot.
    _summary: str = field(default="", compare=False)
    _body: bytes = field(default=b"", compare=False)  # of a request, as it can be sent on

    @property
    def json(self) -> Any:
        """The input as JSON, or None if it is not JSON."""
        return js.coalesce(js.parse_or_undefined(self.stdin), None)

    def __repr__(self) -> str:
        redactor = Redactor(self.env, self.headers)
        redactor.learn_words(self.argv)
        return f"Call({redactor.text(describe(self))!r}, step={self.step!r})"


def is_binary(text: str) -> bool:
    """Whether it was decoded from bytes that are not text."""
    return "\0" in text or "\ufffd" in text


def script_of(call: Call) -> str | None:
    """The shell text of a call that stands for a whole script."""
    return call.argv[2] if len(call.argv) == 3 and call.argv[:2] == _SHELL else None


def script_argv(script: str) -> list[str]:
    return [*_SHELL, script]


def describe(call: Call) -> str:
    """The call as a message names it. Secrets are not yet hidden."""
    if call.url:
        return f"{call.method} {call.url}"
    if call.tool:
        return f"{call.tool} {call.action}"
    return script_of(call) or shlex.join(call.argv) or f"step {call.step}"


def program_of(call: Call) -> str:
    """The part of a call that does not depend on data."""
    if call.url:
        return f"{call.method} {call.url.split('/')[2]}"
    if call.tool:
        return f"{call.tool} {call.action}"
    return "".join(call.argv[:1]).rpartition("/")[2]


def label_of(call: Call) -> str:
    """A call in a word or two: its program with its subcommand or script, its tool, or its host."""
    if call.url or call.tool:
        return program_of(call)
    if script_of(call):
        return "its script"
    return " ".join(
        call.argv[:1] + [word for word in call.argv[1:2] if _SUBCOMMAND.fullmatch(word)]
    )


def step_call(caller: Caller, stdin: str = "", argv: Sequence[str] = ()) -> Call:
    return Call(caller.path[-1], list(argv), stdin, caller.env, attempt=caller.attempt)


def command_call(command: Command, caller: Caller) -> Call:
    """The command as one call: its words if it is a single program, or else the whole script."""
    argv = command.argv
    if command.script is not None:
        argv = plain_command(command.script, caller.env) or script_argv(command.script)
    return step_call(caller, command.stdin, argv)


def request_call(request: Request, caller: Caller) -> Call:
    """A request as a tool's call. An adapter counts as `llm-task`, so one mock fits both."""
    body = js.plain(request.body)
    if request.service == "adapter":
        body = {"tool": LLM_TOOL, "action": ADAPTER_ACTION, "args": body}
    given = js.coalesce(js.field(body["args"], "input"), js.field(body["args"], "artifacts"))
    names = {key: body[key] for key in ("tool", "action", "args")}
    return Call(caller.path[-1], [], js.render(given), caller.env, **names, attempt=caller.attempt)


@dataclass
class Exchange:
    """A call and what came of it."""

    call: Call
    path: StepPath
    declared: Mapping[str, str]  # the variables that the workflow set
    origin: Origin
    reply: Reply | None = None  # None if it was stopped, or if it could not start
    failure: str | None = None  # why it could not start
    guarded: bool = False
    nested: bool = False  # made inside a script that is itself in the log
    concurrent: bool = False  # so its order is not fixed
    joined: bool = False  # its parallel step has ended
    replaces_real: bool = False  # a test's failure, in place of one of the log's real commands
    lost: bool = False  # its branch lost a race
    is_stored: bool = False  # a stored call answered it, and no mock
    reused: bool = False  # made by the earlier run that this one starts from
    status: int | None = None  # of the answer to an HTTP request
    headers: Mapping[str, str] = field(default_factory=dict)  # of that answer


class RealCall(NamedTuple):
    """Something that really ran among mocks."""

    call: Call
    path: StepPath
    calls_before: int  # its place among the run's exchanges


class FileChange(NamedTuple):
    """What became of one file in a sandbox."""

    kind: Literal["added", "changed", "deleted"]
    diff: str  # empty unless the file is small text or a database
    text: str | None  # to compare: its small text, a database's changed rows, or else a digest
    details: Mapping[str, str] = {}  # an unusual `mode`, a `link`'s target or an archive's `holds`


class CallLog:
    """What the tools of one run were asked, and what they answered."""

    def __init__(self) -> None:
        self.exchanges: list[Exchange] = []
        # What the state and the cache held when the run first looked, which a replay starts from.
        self.state_found: dict[Entry, str | None] = {}
        self.state_saved: dict[Entry, StepPath] = {}  # the step that changed each entry
        # The steps that may have changed the box's own view of the files.
        self.sandboxed: set[StepPath] = set()
        # The files that each step changed, and those of the run as a whole.
        self.step_files: dict[StepPath, dict[str, FileChange]] = {}
        self.files: dict[str, FileChange] = {}
        # For each top step: how the files and folders that it changed then differed from the start.
        # A folder's name ends in a slash, and None says that it is as it was again.
        self.left_by_step: dict[str, dict[str, FileChange | None]] = {}
        # Each warning, with the rule by which it can be waived and the step that it is about.
        self.warnings: dict[str, tuple[str, StepPath]] = {}
        self.certain: set[str] = (
            set()
        )  # the warnings of what is sure to go wrong, which fail a test
        # Guesses at why a step went as it did. Unlike a warning, a hint fails no test.
        self.hints: dict[str, StepPath] = {}
        # Each whole command that runs a real program, which a test can make fail.
        self.real_commands: list[RealCall] = []
        self.guarded_real_calls: list[RealCall] = []  # the real programs that a guard names

    def warn(self, text: str, rule: str = "", step: StepPath = ()) -> None:
        self.warnings.setdefault(text, (rule, step))

    def hints_at(self, path: StepPath) -> list[str]:
        return [f"Hint: {text}" for text, at in list(self.hints.items()) if at[-1:] == path[-1:]]

    def note_changes(
        self, path: StepPath, found: dict[str, FileChange], overall: dict[str, FileChange]
    ) -> None:
        """A step may run many commands, as in a loop. The steps that hold it share its changes."""
        left = self.left_by_step.setdefault(path[0], {})
        left |= {name: overall.get(name) for name in found}
        self.files = {name: change for name, change in overall.items() if name[-1] != "/"}
        found = {name: change for name, change in found.items() if name[-1] != "/"}
        for depth in range(1, len(path) + 1) if found else ():
            known = self.step_files.setdefault(path[:depth], {})
            for name, change in found.items():
                _add_change(known, name, change)

    def open(self, call: Call, caller: Caller, origin: Origin) -> Exchange:
        """Log a call as it begins. Whoever makes it fills in the reply."""
        exchange = Exchange(call, caller.path, caller.declared, origin)
        self.exchanges.append(exchange)
        return exchange

    def under(self, path: StepPath) -> list[Exchange]:
        """The calls of a step and of the steps inside it."""
        return [each for each in self.exchanges if each.path[: len(path)] == path]

    def ran_in_sandbox(self, path: StepPath) -> bool:
        """Whether this step, or one inside it, started a process in a sandbox."""
        return any(each[: len(path)] == path for each in list(self.sandboxed))

    def join(self, path: StepPath, branches: list[str], lost: list[str]) -> None:
        """Put the calls of a parallel step in file order, so that timing does not show."""
        depth, start = len(path), len(self.exchanges)
        # Walk back over this step's calls. Those of an earlier attempt are joined already.
        while start and not (last := self.exchanges[start - 1]).joined:
            if last.path[:depth] != path or len(last.path) == depth:
                break
            start -= 1
        joined = sorted(self.exchanges[start:], key=lambda each: branches.index(each.path[depth]))
        self.exchanges[start:] = joined
        for exchange in joined:
            exchange.joined = exchange.concurrent = True
            exchange.lost = exchange.path[depth] in lost

    @property
    def initial_state(self) -> dict[Entry, str]:
        return {entry: text for entry, text in self.state_found.items() if text is not None}


def _add_change(known: dict[str, FileChange], name: str, change: FileChange) -> None:
    """Join a file's latest change with its earlier one."""
    earlier = known.get(name)
    if earlier is None:
        known[name] = change
        return
    kind = change.kind
    if earlier.kind == "added" and kind == "deleted":
        del known[name]
        return
    if earlier.kind == "added":
        kind = "added"
    elif kind == "added":  # it had been deleted
        kind = "changed"
    diff = f"{earlier.diff}\n{change.diff}".strip("\n")[:_MAX_JOINED_DIFF]
    known[name] = FileChange(kind, diff, change.text)


# The programs and gateway tools that a step's text names, whether or not a run calls them.


# The stages that start a command of their own, and the variable that names another program for it.
STAGE_COMMANDS = {
    "gog.gmail.search": ("gog gmail search", "GOG_BIN"),
    "gog.gmail.send": ("gog gmail send", "GOG_BIN"),
    "openclaw.agent": ("openclaw agent", "LOBSTER_OPENCLAW_BIN"),
    "workflows.run": ("gh pr view", ""),
}


def command_of(stage: Stage) -> str:
    """What the stage starts, as shell text. It is empty if the stage starts no program."""
    if stage.shell_word:
        return stage.shell_word.value
    if stage.name == "exec":
        return shlex.join(word.value for word in stage.positional)
    return STAGE_COMMANDS[stage.name][0] if stage.name in STAGE_COMMANDS else ""


def invoked_by(argv: Sequence[str]) -> Stage | None:
    """For `openclaw.invoke` as a program, the stage that has the same flags."""
    if os.path.basename(argv[0]) not in INVOKE_STAGES:
        return None
    return stage_of([Word(word, 0, 0) for word in argv])


def calls_named_by(action: Action | None) -> list[Call]:
    """Those of the step's own text. A word that only the run can know is left as it is written."""
    if action is None:
        return []
    found = list(calls_in_script(action.shell, action.id))
    with suppress(LobsterError):  # it has no pipeline, or one that lint reports
        for stage in parse_pipeline(action.pipeline):
            found += calls_in_script(command_of(stage), action.id)
            if stage.name in INVOKE_STAGES:
                found.append(_tool_call(stage, action.id))
    return found


def calls_in_script(text: str, step: str) -> Iterator[Call]:
    for start in read_text(text).starts:
        yield Call(step, start.written)
        if stage := invoked_by(start.written):
            yield _tool_call(stage, step)


def _tool_call(stage: Stage, step: str) -> Call:
    return Call(step, tool=str(stage.option("tool")), action=str(stage.option("action")))
