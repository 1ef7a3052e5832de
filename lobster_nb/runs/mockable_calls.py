"""The calls in a step's text that a mocked run would refuse, and the key that would mock each."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field

from lobster_nb.engine.ports import Command
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.language import js
from lobster_nb.language.pipeline import Stage, Word, stage_of
from lobster_nb.language.references import ARG, REFERENCE
from lobster_nb.language.shell.programs import (
    COMPUTED,
    is_filter,
    only_starts_another,
    read_text,
)
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.tools.calls import LLM_TOOL, Call
from lobster_nb.tools.mocked.mock_responder import SUBCOMMAND
from lobster_nb.tools.mocked.rewrite import BASH_BUILTINS
from lobster_nb.tools.responder import Key, tidy_word

# Takes the place of an arg or a reference. It is a plain word, so quoted text can still be read.
_DATA = "%data%"
SCRIPT = re.compile(r"[\w./-]+\.(py|[cm]?js|ts|pl|rb|php|sh|bash)")
_PLAIN_URL = re.compile(r"https?://[\w./:-]+")
_OPTION = re.compile(r"--?[A-Za-z][A-Za-z-]*|GET|POST|PUT|PATCH|DELETE")
# The stages that start a program of their own, and an empty reply that they accept.
_STAGE_COMMANDS: dict[str, tuple[str, js.Value]] = {
    "gog.gmail.search": ("gog gmail search", []),
    "gog.gmail.send": ("gog gmail send", {}),
    "openclaw.agent": ("openclaw agent", {}),
    "workflows.run": ("gh pr view", {}),
}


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
        self._read_command(Command(script=text))

    def read_stage(self, stage: Stage) -> None:
        before = len(self.calls)
        if stage.name in INVOKE_STAGES:
            self._add_tool(stage)
        elif stage.name in _STAGE_COMMANDS:
            prefix, reply = _STAGE_COMMANDS[stage.name]
            words = prefix.split()
            self._add(("command", tuple(words)), Call(self.step, words), reply)
        elif stage.name in ("llm.invoke", "llm_task.invoke") or (
            stage.name == "email.triage" and stage.option("llm")
        ):
            self._add(("llm", (self.step,)), Call(self.step, tool=LLM_TOOL))
        elif stage.shell_word:
            self.read_shell(stage.shell_word.value)
        elif stage.name == "exec":
            self._read_command(Command([word.value for word in stage.positional]))
        if stage.name == "exec" and stage.option("json") and len(self.calls) > before:
            self.calls[-1].empty_reply = []

    def _add(self, key: Key, call: Call, empty_reply: js.Value = js.UNDEFINED) -> None:
        self.calls.append(MockableCall(key, call, empty_reply))
        self.is_reshaped = False

    def _read_command(self, command: Command) -> None:
        commands = read_text(command.text).commands
        if commands == [[COMPUTED]]:  # which is also the answer for text that nests too deeply
            self.obstacle = "its command is computed"
            return
        if read_text(command.text).writes:
            self.obstacle = "it writes a file"
        for argv in commands:
            self._read_words(argv)

    def _read_words(self, argv: list[str]) -> None:
        name = argv[0]
        if is_data(name):
            self.obstacle = "its command is computed"
        elif name in (".", "source", "kill"):
            self.obstacle = f"it uses `{name}`"
        elif name in BUILTINS or name in BASH_BUILTINS:
            return
        elif os.path.basename(name) in INVOKE_STAGES:
            self._add_tool(stage_of([Word(word, 0, 0) for word in argv]))
        elif only_starts_another(argv):
            return  # what it starts is listed next
        elif is_filter(argv):
            self.is_reshaped |= name != "cat"
        elif "--json" in argv:
            self._add(("command", _prefix_of(argv)), Call(self.step, argv), [])
        else:
            self._add(("command", _prefix_of(argv)), Call(self.step, argv))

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


def spelled_prefix(words: Sequence[str]) -> str:
    return js.stringify(shlex.join(words))
