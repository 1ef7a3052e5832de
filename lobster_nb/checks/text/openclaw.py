"""Calls that a mock answers and that OpenClaw's gateway refuses."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from lobster_nb.checks.finding import Fault, rule
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.checks.text.shell import has_chosen_shell
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.engine.stages.gateway import INVOKE_STAGES, how_to_open, is_denied_over_http
from lobster_nb.language.vocabulary import tool_as_program
from lobster_nb.versions import STABLE, differences_met


@rule("denied-tool", "warning")
def denied_tool(linted: LintedText) -> Iterator[Fault]:
    """By default a gateway denies this tool over HTTP, which is how a workflow calls it."""
    for offset, tool in _called_tools(linted):
        if is_denied_over_http(tool):
            yield Fault(offset, f"The call gets HTTP 404. {how_to_open(tool)}")


def _called_tools(linted: LintedText) -> Iterator[tuple[int, str]]:
    """Each tool that a `tool:` step or an `openclaw.invoke` names, with its offset."""
    for step in linted.steps:
        if named := step.node.string("tool"):
            yield named.start, named.value
    for _, node, stage, _ in linted.stages:
        tool = stage.option("tool")
        if stage.name in INVOKE_STAGES and isinstance(tool, str):
            yield node.offset_of(stage.flags["tool"].word.start), tool


# What works here, but not on the older Lobster that will run the workflow.


@rule("lobster-version", "warning")
def lobster_version(linted: LintedText) -> Iterator[Fault]:
    """The Lobster in the stable OpenClaw, or the one that `--lobster` names, behaves differently."""
    version = linted.lobster_version
    opening = f"On Lobster {version}"
    if version == STABLE:
        opening += ", which the stable OpenClaw has"
    is_inline = linted.source.is_pipeline
    for difference, offset in differences_met(linted.outline, version, is_inline=is_inline):
        yield Fault(
            offset,
            f"{opening}, {difference.what}. {difference.way_round} "
            f"Or use Lobster {difference.fixed_in} or later.",
        )


# Programs that will not be there, or will act differently, on the machine that runs OpenClaw.


_DATES = "For both, work out the date with `python3` or `node`."
# A program, a pattern for one of its words, and the message. `echo` reads only its first word so.
_DIFFERENCES = [
    ("echo", r"-n$", "`echo -n` prints the `-n` on macOS, and not on Linux. Write `printf %s`."),
    (
        "echo",
        r"-[nE]*e[neE]*$",
        "`echo -e` prints the `-e` on macOS and on some kinds of Linux. Write `printf '%b\\n'`.",
    ),
    ("date", r"-[uR]*d|--date\b", f"`date -d` works on Linux, and not on macOS. {_DATES}"),
    ("date", r"-[ujnR]*v", f"`date -v` works on macOS, and not on Linux. {_DATES}"),
    ("date", r"-[unR]*j[unRf]*$", f"`date -j` works on macOS, and not on Linux. {_DATES}"),
    (
        "sed",
        r"-[Enr]*i$|--in-place\b",
        "`sed -i` needs a `''` after it on macOS, and fails with one on Linux. "
        "Write `sed -i.bak`, and remove the `.bak` file.",
    ),
]


class _Start(NamedTuple):
    """A place where a step starts a program."""

    words: list[str]
    offset: int
    script: str = ""  # the shell text around it
    is_plain_sh: bool = False


def _starts(linted: LintedText) -> Iterator[_Start]:
    """Each command of shell text, each `exec` with no shell, and each program used as a stage."""
    for shell, script in linted.shells:
        is_plain_sh = not has_chosen_shell(linted, shell.step)
        for command in script.commands:
            if command.name not in script.functions:
                words = [word.literal or word.text for word in command.words]
                offset = shell.offset_of(command.words[0].start)
                yield _Start(words, offset, shell.text, is_plain_sh)
    for step, node, stage, _ in linted.stages:
        if stage.name not in BUILT_IN:
            words = [word.value for word in stage.words]
            is_plain_sh = not has_chosen_shell(linted, step)
            yield _Start(words, node.offset_of(stage.start), is_plain_sh=is_plain_sh)
        elif stage.name == "exec" and stage.positional and not stage.shell_word:
            words = [word.value for word in stage.positional]
            yield _Start(words, node.offset_of(stage.positional[0].start))


@rule("tool-as-program", "warning")
def gateway_tool_as_program(linted: LintedText) -> Iterator[Fault]:
    """A tool of OpenClaw's gateway is started as a program, which does not exist."""
    for start in _starts(linted):
        message = tool_as_program(start.words[0])
        if message:
            yield Fault(start.offset, message)


@rule("macos-or-linux", "hint")
def macos_or_linux(linted: LintedText) -> Iterator[Fault]:
    """A command acts differently on macOS and on Linux, and OpenClaw may run on either."""
    for start in _starts(linted):
        name, *arguments = start.words
        if name == "echo":
            if not start.is_plain_sh:  # it is the `echo` built into `sh` that differs
                continue
            arguments = arguments[:1]
        elif _allows_for_both(start.script, name):
            continue
        for program, option, message in _DIFFERENCES:
            if program == name and any(re.match(option, word) for word in arguments):
                yield Fault(start.offset, message)
                break


def _allows_for_both(script: str, program: str) -> bool:
    """Whether the text asks which system it is on, or tries the program again if it fails."""
    tries_again = rf"\b{re.escape(program)}\b[^\n]*\|\|[\s\\]*{re.escape(program)}\b"
    return re.search(rf"\buname\b|\bOSTYPE\b|{tries_again}", script) is not None
