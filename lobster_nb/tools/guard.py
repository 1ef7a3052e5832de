"""Rewriting shell text so that every program in it is started through our shim."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from lobster_nb.language import splice
from lobster_nb.language.shell import (
    BUILTINS,
    KEYWORDS,
    Script,
    ShellCommand,
    ancestors,
    read_script,
)
from lobster_nb.language.splice import Edit
from lobster_nb.tools.harmless import STREAMS

if TYPE_CHECKING:
    from tree_sitter import Node

# The shim's path goes where this stands, so that a rewrite can be cached.
SHIM = "\0"
KEEP_STDIN = "--keep-stdin"
GUARD_TEXT = "--guard-text"
_WRITES = (">", ">>", ">|", "&>", "&>>", ">&", "<>")
_BACKTICKS = re.compile(r"\\.|`((?:\\.|[^`\\])*+)`", re.DOTALL)
_COMMAND_START = r"(?:^|[;&|(`{]|\b(?:then|do|else|if|elif|while|until|exec|command)\s)\s*+"
_ESCAPES_THE_PATH = re.compile(
    rf"""{_COMMAND_START}["']?[\w.~${{}}-]*/|\bPATH=|command +-p""", re.M
)


class Guarded(NamedTuple):
    text: str
    programs: frozenset[str]  # those named outright
    writes: tuple[str, ...]  # the redirections to files
    is_understood: bool  # False if something may get past both the shim and PATH


@lru_cache(maxsize=256)
def guard(text: str, mocked: frozenset[str], allowed: frozenset[str]) -> Guarded:
    script = read_script(text)
    edits = [
        edit for command in script.commands for edit in _divert(command, script, mocked, allowed)
    ]
    programs = {command.name for command in script.commands if command.name} - script.functions
    writes, is_understood = list(_writes(script)), _is_understood(script)
    for start, end in _heredoc_backticks(script):
        inner = guard(text[start:end], mocked, allowed)
        edits = [edit for edit in edits if not start <= edit.start <= end]
        edits.append(Edit(start, end, inner.text))
        programs |= inner.programs
        writes += inner.writes
        is_understood &= inner.is_understood
    return Guarded(splice.apply(text, edits), frozenset(programs), tuple(writes), is_understood)


def _divert(
    command: ShellCommand, script: Script, mocked: Collection[str], allowed: Collection[str]
) -> Iterator[Edit]:
    words = command.words
    while words and words[0].literal in ("command", "exec", "time", "builtin"):
        if len(words) > 1 and words[1].text in ("-v", "-V"):
            return
        words = words[1:]
        while words and words[0].text in ("-p", "--"):
            words = words[1:]
    if not words or words[0].text.isdigit():
        return
    name = words[0].literal
    if name in ("eval", "trap") and len(words) > 1:
        code = words[1:] if name == "eval" else words[1:2]
        yield Edit(code[0].start, code[0].start, f'"$({SHIM} {GUARD_TEXT} ')
        yield Edit(code[-1].end, code[-1].end, ')"')
    elif name not in script.functions and not _stays_in_the_shell(name, mocked, allowed):
        option = f" {KEEP_STDIN}" if _shares_a_loops_input(command.node, script) else ""
        yield Edit(words[0].start, words[0].start, f"{SHIM}{option} ")


def _stays_in_the_shell(
    name: str | None, mocked: Collection[str], allowed: Collection[str]
) -> bool:
    if name in (".", "source", "kill"):
        return name in allowed
    return name in KEYWORDS or (name in BUILTINS and name not in mocked)


def _shares_a_loops_input(node: Node, script: Script) -> bool:
    """Whether reading stdin here would take the lines that a `while read` is waiting for."""
    for holder in (node, *ancestors(node)):
        if holder.type == "while_statement":
            body = holder.child_by_field_name("body") or holder
            if re.search(r"\bread\b", script.text[holder.start_byte : body.start_byte]):
                return True
        is_piped_into = holder.type == "pipeline" and holder.children[0].end_byte <= node.start_byte
        redirects = holder.children_by_field_name("redirect")
        if is_piped_into or any(script.word(each).text.startswith("<") for each in redirects):
            return False
    return False


def _writes(script: Script) -> Iterator[str]:
    for node in script.nodes("file_redirect"):
        target = node.child_by_field_name("destination")
        operator = re.match(r"\d*([<>&|]*)", script.word(node).text)
        if target and operator and operator[1] in _WRITES and target.type != "process_substitution":
            name = script.word(target).literal or "?"
            if not (STREAMS.fullmatch(name) or (operator[1] == ">&" and name.isdigit())):
                yield script.text[node.start_byte : target.end_byte]
    # Bash's grammar reads this as a comparison, but to `[` it is a redirection.
    for node in script.nodes("test_command"):
        if match := re.match(
            r"""\[ [^>'"\\]*(?:"[^"]*"[^>'"\\]*)*(> *\S+)""", script.word(node).text
        ):
            yield match[1]


def _heredoc_backticks(script: Script) -> Iterator[tuple[int, int]]:
    """Commands inside heredocs, which the grammar overlooks."""
    for body in filter(script.expands, script.nodes("heredoc_body")):
        for match in _BACKTICKS.finditer(script.text, body.start_byte, body.end_byte):
            if match[1]:
                yield match.span(1)
        yield from _overlooked_substitutions(script, body)


def _overlooked_substitutions(script: Script, body: Node) -> Iterator[tuple[int, int]]:
    seen = [
        (child.start_byte, child.end_byte)
        for child in body.children
        if child.type != "heredoc_content"
    ]
    pattern = re.compile(r"(?<!\\)\$\((?!\()((?:[^()]|\([^()]*\))*+)\)")
    for match in pattern.finditer(script.text, body.start_byte, body.end_byte):
        if not any(start <= match.start() < end for start, end in seen):
            yield match.span(1)


def _is_understood(script: Script) -> bool:
    for node in script.nodes("ERROR"):
        start = script.text.rfind("\n", 0, node.start_byte) + 1
        end = script.text.find("\n", node.end_byte)
        stretch = script.text[start : end if end >= 0 else None]
        code = re.sub(r"""'[^']*'|"[^"$`]*"|\d*>>?\s*(&\d|/dev/null)""", "", stretch)
        if _ESCAPES_THE_PATH.search(code) or ">" in code:
            return False
    return True
