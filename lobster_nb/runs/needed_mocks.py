"""Every mock that some workflows need, on any branch, worked out from their text.

Each call in the text is a `MockUse`. Uses with the same key share one mock, whose reply has all the
fields that are read of any of them.
"""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import takewhile

from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.conditions import Expression, Operation
from lobster_nb.language.pipeline import Stage, parse_pipeline
from lobster_nb.language.program import GATE_STAGES, Program, stage_id
from lobster_nb.language.references import ARG, REFERENCE
from lobster_nb.language.shell.programs import COMPUTED, is_filter, only_starts_another, read_text
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.language.step_tree import StepNode, StepPath, flattened
from lobster_nb.language.workflow import Step
from lobster_nb.runs.children import parts_of
from lobster_nb.runs.options import RunOptions
from lobster_nb.tools.calls import LLM_TOOL, STAGE_COMMANDS, Call, command_of, invoked_by
from lobster_nb.tools.mocked import sample_replies
from lobster_nb.tools.mocked.data_flow import StepReads, reads_in_pipeline, reads_in_workflow
from lobster_nb.tools.mocked.mock_responder import (
    SUBCOMMAND,
    as_python,
    could_be_a_program,
    suggested_words,
)
from lobster_nb.tools.mocked.mocks import is_named
from lobster_nb.tools.mocked.rewrite import BASH_BUILTINS, RISKY_BUILTINS
from lobster_nb.tools.mocked.shapes import Read
from lobster_nb.tools.responder import Guard, Key, Responder, keys_for, tidy_word
from lobster_nb.tools.secrets import Redactor

# The calls in a step's text that a mocked run would refuse, and the key that would mock each.


# Takes the place of an arg or a reference. It is a plain word, so quoted text can still be read.
_DATA = "%data%"
SCRIPT = re.compile(r"[\w./-]+\.(py|[cm]?js|ts|pl|rb|php|sh|bash)")
_LOOK_AT_FILES = (
    "cd",
    "ls",
    "cat",
    "test",
    "[",
    "head",
    "tail",
    "wc",
    "find",
    "stat",
    "jq",
    "grep",
)
_PLAIN_URL = re.compile(r"https?://[\w./:-]+")
_OPTION = re.compile(r"--?[A-Za-z][A-Za-z-]*|GET|POST|PUT|PATCH|DELETE")


@dataclass
class MockableCall:
    key: Key
    call: Call
    empty_reply: js.Value = js.UNDEFINED  # the JSON to give if nothing is read


@dataclass
class StepCalls:
    """What one step's text shows."""

    step: str
    calls: list[MockableCall] = field(default_factory=list)
    obstacle: str = ""  # why mocks of its calls would not be enough
    is_reshaped: bool = False  # whether a filter such as `jq` follows its last call

    def read_shell(self, text: str) -> None:
        reading = read_text(text)
        if reading.writes:
            self.obstacle = "it writes a file"
        for argv in reading.commands:
            self._read_words(argv)
        looks = [argv[1:] for argv in reading.commands if argv[0] in _LOOK_AT_FILES]
        for word in (*reading.reads, *(word for words in looks for word in words)):
            if re.match(r"/(?!dev/|tmp\b)\w", word) and not os.path.exists(word):
                self.obstacle = f"it needs {word}, which this machine does not have"
        if re.search(r"\b(cd|ls|cat|-[defrsx]) +[\"']?(~/|\$\{?HOME\b)", text):
            self.obstacle = "it needs a file in the home folder"

    def read_stage(self, stage: Stage) -> None:
        before = len(self.calls)
        if stage.name in INVOKE_STAGES:
            self._add_tool(stage)
        elif stage.name in STAGE_COMMANDS:
            words = command_of(stage).split()
            reply: js.Value = [] if stage.name == "gog.gmail.search" else {}
            self._add(("command", tuple(words)), Call(self.step, words), reply)
        elif stage.name in ("llm.invoke", "llm_task.invoke") or (
            stage.name == "email.triage" and stage.option("llm")
        ):
            self._add(("llm", (self.step,)), Call(self.step, tool=LLM_TOOL))
        else:
            self.read_shell(command_of(stage))
        if stage.name == "exec" and stage.option("json") and len(self.calls) > before:
            self.calls[-1].empty_reply = []

    def _add(self, key: Key, call: Call, empty_reply: js.Value = js.UNDEFINED) -> None:
        self.calls.append(MockableCall(key, call, empty_reply))
        self.is_reshaped = False

    def _read_words(self, argv: list[str]) -> None:
        name = argv[0]
        if is_data(name):
            self.obstacle = "its command is computed"
        elif name in RISKY_BUILTINS:
            self.obstacle = f"it uses `{name}`"
        elif name in BUILTINS or name in BASH_BUILTINS:
            return
        elif stage := invoked_by(argv):
            self._add_tool(stage)
        elif only_starts_another(argv):
            return  # what it starts is listed next
        elif is_filter(argv):
            self.is_reshaped |= name != "cat"
        else:
            empty_reply: js.Value = [] if "--json" in argv else js.UNDEFINED
            self._add(("command", _prefix_of(argv)), Call(self.step, argv), empty_reply)

    def _add_tool(self, stage: Stage) -> None:
        tool, action = js.to_text(stage.option("tool")), stage.option("action")
        # A number is valid JSON both inside a string and outside one.
        args = js.parse_or_undefined(js.to_text(stage.option("args-json")).replace(_DATA, "0"))
        call = Call(self.step, tool=tool, action=js.to_text(action), args=args)
        if is_data(tool):
            self.obstacle = "its tool is computed"
        elif tool == LLM_TOOL:
            self._add(("llm", (self.step,)), call)
        elif isinstance(action, str) and not is_data(action):
            self._add(("tool", (tool, action)), call)
        else:
            self._add(("tool", (tool,)), call)


def without_data(text: str) -> str:
    """The text with a marker for each arg and reference, whose values differ from run to run."""
    return REFERENCE.sub(_DATA, ARG.sub(_DATA, text))


def is_data(word: str) -> bool:
    return _DATA in word or COMPUTED in word


def _prefix_of(argv: Sequence[str]) -> tuple[str, ...]:
    """The program, its script or URL, and up to two words that look like subcommands."""
    end = 1
    while end < len(argv) and _OPTION.fullmatch(argv[end]):
        end += 1
    target = "".join(argv[end : end + 1])
    is_module = argv[end - 1] == "-m" and "python" in argv[0] and SUBCOMMAND.fullmatch(target)
    if is_module or SCRIPT.fullmatch(target) or _PLAIN_URL.fullmatch(target):
        end += 1
    else:
        end = 1
    for word in argv[end : end + 2]:
        if not SUBCOMMAND.fullmatch(word):
            break
        end += 1
    return tuple(map(tidy_word, argv[:end]))


@dataclass
class MockUse:
    """One place where a mock would answer."""

    key: Key | None  # None for a step that needs no mock of its own
    call: Call
    file: str
    path: tuple[str, ...]
    gate: Guard  # the approval that it comes after
    reads: list[Read] = field(default_factory=list)
    schema: js.Value = None
    empty_reply: js.Value = js.UNDEFINED
    reason: str = ""  # why the whole step is mocked

    def may_fit(self, key: Key) -> bool:
        """Whether a mock or guard with this key could apply, for some values of the data."""
        if key in keys_for(self.call, ()):
            return True
        method, words = key
        if method == "tool":
            return self.key == ("tool", words[:1])
        if method != "command":
            return False
        for index, word in enumerate(self.call.argv[: len(words)]):
            if is_data(word):
                return ("command", words[:index]) in keys_for(self.call, ())
        return False


@dataclass
class NeededMock:
    key: Key
    uses: list[MockUse]
    guard: Guard = False

    @property
    def reply(self) -> js.Value:
        """Its `json=` or `details=`, or UNDEFINED if nothing asks for JSON."""
        reads = [read for use in self.uses for read in use.reads]
        schemas = [use.schema for use in self.uses if use.schema]
        value = sample_replies.reply_with(self.uses[0].call, reads, schemas)
        for use in self.uses:
            if value is js.UNDEFINED:
                value = use.empty_reply
        return value

    def as_method(self, *, with_guard: bool) -> str:
        """The call of a `Mocks` method, as Python text."""
        (method, words), reply = self.key, self.reply
        arguments = [js.stringify(word) for word in words]
        if method == "command":
            arguments = [js.stringify(shlex.join(words))]
        if method == "tool" and reply is js.UNDEFINED:
            arguments.append("details={}")
        elif method == "tool":
            arguments.append(f"details={as_python(reply)}")
        elif reply is js.UNDEFINED:
            text = sample_replies.text_with([read for use in self.uses for read in use.reads])
            arguments.append(f"stdout={js.stringify(text)}")
        else:
            arguments.append(f"json={as_python(reply)}")
        if with_guard and self.guard:
            arguments.append(f"guarded={as_python(self.guard)}")
        return f"{method}({', '.join(arguments)})"


def needed_mocks(uses: Sequence[MockUse]) -> list[NeededMock]:
    """One for each key, in the order of first use."""
    needed = []
    for key in dict.fromkeys(use.key for use in uses if use.key):
        fitting = [use for use in uses if use.may_fit(key)]
        answered = [use for use in uses if use.key == key]
        if key[0] == "step":  # it replaces every step with this id, in whichever file
            answered = [use for use in fitting if not (use.call.argv or use.call.tool)]
        needed.append(NeededMock(key, answered, _guard_for([*answered, *fitting])))
    return needed


def _guard_for(uses: Sequence[MockUse]) -> Guard:
    """A guard holds for every call that it fits, so one call before a gate rules it out."""
    gates = {use.gate for use in uses}
    if False in gates:
        return False
    return True if len(gates) > 1 else gates.pop()


def uses_in(program: Program, options: RunOptions) -> list[MockUse]:
    """Those of a workflow with its sub-workflows, or of an inline pipeline."""
    uses = [*_uses_in_pipeline(program), *_uses_in_workflow(program, options)]
    redactor = Redactor()
    redactor.learn_program(program)
    for use in uses:
        if use.key and use.key[0] == "command":
            # The prefix stops before a secret, since a placeholder would match nothing.
            name, *rest = use.key[1]
            shown = takewhile(lambda word: redactor.text(word) == word, rest)
            use.key = "command", (name, *shown)
    return uses


def _uses_in_workflow(program: Program, options: RunOptions) -> Iterator[MockUse]:
    if program.workflow is None:
        return
    parts, gates = parts_of(program, options), list[Step]()
    found = {part.path: _calls_of(part) for part in flattened(parts)}
    _note_files_never_written(parts, found)
    reads = _reads_with_obstacles(parts, found)
    for top, step in zip(parts, program.workflow.steps, strict=True):
        gate = _gate_before(step, top.condition, gates)
        for part in top.with_descendants():
            whole = MockUse(None, Call(part.action.id), part.program.source.label, part.path, gate)
            text = "\n".join([part.shell, *(f"{k}={js.render(v)}" for k, v in part.env.items())])
            yield from _uses_of_step(found[part.path], whole, reads[part.path], part.stages, text)
        if step.is_gate:  # its own command runs before its question
            gates.append(step)


def _gate_before(step: Step, parsed: Expression | None, gates: Sequence[Step]) -> Guard:
    """The gate that the step needs, True if several may serve, and False if it is not known."""
    condition = js.to_text(step.runs_when)
    named = [gate.id for gate in gates if f"${gate.id}.approved" in condition]
    if len(named) == 1 and isinstance(parsed, Operation) and parsed.sign == "||":
        return False  # it also runs without that approval, on purpose
    if named:
        return True if len(named) > 1 and "||" in condition else named[-1]
    if not gates or gates[-1].runs_when is None:
        return gates[-1].id if gates else False
    # A step that tests what the gate tests may be the other branch, which is never behind it.
    tested = {each[0] for each in REFERENCE.finditer(js.to_text(gates[-1].runs_when))}
    if f"${gates[-1].id}." in condition or tested & {
        each[0] for each in REFERENCE.finditer(condition)
    }:
        return False
    return True if len(gates) > 1 and gates[-2].runs_when is not None else gates[-1].id


def _uses_in_pipeline(program: Program) -> Iterator[MockUse]:
    gate: Guard = False
    gate_count = 0
    reads = reads_in_pipeline(program.stages)
    for index, stage in enumerate(program.stages):
        found = StepCalls(stage_id(index))
        found.read_stage(stage)
        whole = MockUse(None, Call(found.step), program.source.label, (found.step,), gate)
        yield from _uses_of_step(found, whole, reads[whole.path], [stage], command_of(stage))
        if stage.name in GATE_STAGES:
            gate_count += 1
        if stage.name == "approve":
            gate = str(gate_count)


def _calls_of(part: StepNode) -> StepCalls:
    action = part.action
    found = StepCalls(action.id)
    found.read_shell(without_data(action.shell))
    with suppress(LobsterError):  # it has no pipeline, or one that lint reports
        for stage in parse_pipeline(without_data(action.pipeline)):
            found.read_stage(stage)
    if part.unread and is_data(without_data(getattr(action, "workflow", ""))):
        found.obstacle = "its sub-workflow is computed"
    return found


def _note_files_never_written(parts: Sequence[StepNode], found: dict[StepPath, StepCalls]) -> None:
    """A step that is mocked whole writes nothing, so one that reads its file needs a mock too."""
    written: set[str] = set()
    for part in flattened(parts):
        reading, step = read_text(part.shell), found[part.path]
        looks = [each.written for each in reading.starts if is_filter(each.written)]
        opened = {*reading.reads, *(word for words in looks for word in words[1:])}
        if not step.obstacle and opened & written:
            step.obstacle = "it reads a file that a mocked step would write"
        written |= {each.partition(" ")[2].strip("\"'") for each in reading.writes}


def _reads_with_obstacles(
    parts: Sequence[StepNode], found: dict[StepPath, StepCalls]
) -> dict[StepPath, StepReads]:
    """A step is also mocked whole if we cannot tell which reply would give what is read of it."""
    reads = reads_in_workflow(parts, [path for path in found if found[path].obstacle])
    for path, step in found.items():
        is_lost = any(read.path for read in reads[path].untraced)
        if is_lost and step.calls and step.is_reshaped and not step.obstacle:
            step.obstacle = "a filter makes the fields that later steps read"
    return reads_in_workflow(parts, [path for path in found if found[path].obstacle])


def _uses_of_step(
    found: StepCalls, whole: MockUse, reads: StepReads, stages: Sequence[Stage], text: str
) -> Iterator[MockUse]:
    """The step as a whole, and then its calls. `text` is its script, with its variables."""
    if found.obstacle:
        yield replace(whole, key=("step", (found.step,)), reason=found.obstacle, reads=reads.whole)
    else:
        yield whole
    replies = {name: iter(each) for name, each in reads.calls.items()}
    for each in found.calls:
        name = each.call.tool or "".join(each.call.argv[:1])
        if not (each.call.tool or could_be_a_program(name)):
            continue
        use = replace(whole, key=each.key, call=each.call, empty_reply=each.empty_reply)
        use.reads = next(replies.get(name, iter(())), [])
        use.schema = sample_replies.schema_of(each.call, stages, text)
        if found.obstacle:
            use.key = None  # it is never made, but a guard that fits it is still checked
        yield use


# The Python file that sets up every mock that some workflows need.


_HEADING = "# Mocks for Lobster workflows. The replies are placeholders: fill in realistic ones."
_SANDBOX_HINT = (
    "# Local scripts are mocked here, so their own code is not tested. To run them with their",
    "# writes thrown away, delete their mocks and call `mock.sandbox()` instead.",
)


def skeleton_of(uses: Sequence[MockUse]) -> str:
    needed = needed_mocks(uses)
    lines = [_HEADING]
    if any(map(_is_local_script, needed)):
        lines += _SANDBOX_HINT
    lines.append("from lobster_nb import mock")
    for each in needed:
        lines += ["", *dict.fromkeys(map(_comment_on, each.uses))]
        lines.append(f"mock.{each.as_method(with_guard=True)}")
    if not needed:
        lines += ["", "# No call needs a mock."]
    return "\n".join(map(on_one_line, lines))


def on_one_line(text: str) -> str:
    """With Python's escapes for all that is not printable, which could end a comment or a line."""
    shown = []
    for character in text:
        if character.isprintable():
            shown.append(character)
        else:
            shown.append(character.encode("unicode_escape").decode())
    return "".join(shown)


def _comment_on(use: MockUse) -> str:
    comment = f"# {use.file}, step {use.path[-1]}"
    if use.reason:
        comment += f": mocked whole, because {use.reason}"
    return comment


def _is_local_script(needed: NeededMock) -> bool:
    method, words = needed.key
    return method == "command" and ("/" in words[0] or any(map(SCRIPT.fullmatch, words)))


class MissingMocks:
    """The workflow's text is read only when a call has failed, so other runs pay nothing."""

    def __init__(self, program: Program, options: RunOptions) -> None:
        self._program = program
        self._options = options

    @cached_property
    def _needed(self) -> list[NeededMock]:
        return needed_mocks(uses_in(self._program, self._options))

    def _needed_for(self, call: Call) -> NeededMock | None:
        by_key = {each.key: each for each in self._needed if each.key[0] != "step"}
        return next((by_key[key] for key in keys_for(call, ()) if key in by_key), None)

    def reply_for(self, call: Call) -> js.Value:
        """A reply that also suits the other steps which the same mock would answer."""
        needed = self._needed_for(call)
        if needed is None:
            schemas = list(filter(None, [sample_replies.schema_of(call)]))
            return sample_replies.reply_with(call, self._reads_of(call), schemas)
        uses = needed.uses
        if schema := sample_replies.schema_of(call):  # the text may not have shown it
            uses = [replace(uses[0], schema=schema), *uses]
        return replace(needed, uses=uses).reply

    def _reads_of(self, call: Call) -> list[Read]:
        """For a call that has no mock among the needed ones, as its step would be mocked whole."""
        steps = reads_in_pipeline(self._program.stages)
        if self._program.workflow:
            steps = reads_in_workflow(parts_of(self._program, self._options))
        name = call.tool or "".join(call.argv[:1])
        own = (each.calls[name] for path, each in steps.items() if path[-1] == call.step)
        return [read for replies in own for reads in replies for read in reads]

    def besides(self, call: Call, responder: Responder) -> list[str]:
        """The `Mocks` methods that are still to call, once this call has its suggested mock."""
        covered = self._needed_for(call)
        # A prefix that holds this call's data does not cover the same command with other data.
        if covered and len(suggested_words(call)) > len(covered.key[1]):
            covered = None
        methods = []
        for needed in self._needed:
            if needed is covered:
                continue
            if responder.sandbox and needed.key[0] in ("command", "step"):
                continue  # programs really run there
            if not all(_is_answered(use, responder) for use in needed.uses):
                methods.append(on_one_line(needed.as_method(with_guard=False)))
        return methods


def _is_answered(use: MockUse, responder: Responder) -> bool:
    if responder.claims(use.call) or any(responder.replaces(Call(step)) for step in use.path):
        return True
    if use.call.argv and is_named(use.call.argv, responder.allowed):
        return True
    return any(use.may_fit(("command", words)) for words in responder.prefixes)
