"""Shell text that `sh` will not run as meant.

Lobster starts a new `/bin/sh` for each shell text. That shell has none of Lobster's stages, may
not be Bash, and keeps nothing from the step before.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.checks.text.stage_repairs import MAY_BE_PROGRAMS, is_stage, out_of_the_shell
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.language.outline import StepOutline
from lobster_nb.language.shell.scan import PIPES, Statement
from lobster_nb.language.shell.script import BUILTINS, Script

# Programs that read variables in the text that they are given, or hand it to a shell.
_READS_CODE = re.compile(
    r"\b((ba|da|z|k|s)?sh|eval|trap|alias|[gmn]?awk|perl|php|envsubst|sed|e?grep|rg|jq|watch|su|docker|parallel)\b"
)
_HAS_STRUCTURE = re.compile(
    r"\b(if|then|fi|for|while|until|do|done|case|esac)\b|[()`]|[|&;]\s*($|[|&;] )"
)
# What comes before the first word of a command.
_START = r"(?:^|[;&|({!]|\b(?:if|then|do|else|elif|while|until))[ \t]*+"
# Each piece of Bash, and what to write for `sh`. A pattern's first group is what the message
# shows. The patterns take no notice of quotes: `_is_code` then drops a match that is only text.
_BASHISMS = [
    (re.compile(pattern, re.MULTILINE), advice)
    for pattern, advice in {
        rf"{_START}(\[\[)\s": "Write `[ … ]`",
        rf"{_START}(source)\s": "Write `.`",
        rf"{_START}(function) \w": "Write `name() { … }`",
        rf"{_START}(declare|typeset|let|shopt|mapfile|readarray|pushd|popd)\s": "Use plain variables",
        rf"(?:{_START}|\bfor *)(\(\()[^()]*\)\)": "Write `[ … ]` or `$((…))`",
        rf"{_START}set\s[^\n;]*?(pipefail)": "Write `env: {LOBSTER_SHELL: /bin/bash}`",
        rf"{_START}(read -\w*[ad])\s": "Use plain `read -r`",
        r"\[ [^]\n]*? (==) ": "Write `=`",
        r"(<<<)": "Write `printf %s … |`",
        r"\s([<>]\()": "Use a pipe",
        r"(&>|\|&)": "Write `2>&1`",
        r"\b\w+(\+?=\(|\+=)": "Use plain variables",
        r"(?<!\$)(\{\w+\.\.\w+\})": "Write `$(seq …)`",
        r"(?<!\$)(\{[\w./-]*+(?:,[\w./-]*+)++\})": "Write each word out",
        r"(?<![\w'\"\\])(\$)'": "Write `$(printf …)`",
        r"(\$\{!\w|\$\{#?\w+(?:/|\^|,|\[|:(?:\d| -)))": "Use `sed`, `cut` or `tr`",
        r"(\$\{?(?:RANDOM|PIPESTATUS|BASH_\w+))\b": "Use a program for it",
    }.items()
]
# The same for what came with Bash 4. A Mac has 3.2.
_NEWER_BASH = [
    (re.compile(pattern, re.MULTILINE), advice)
    for pattern, advice in {
        rf"{_START}(mapfile|readarray)\s": "Use a `while read -r` loop",
        rf"{_START}((?:declare|typeset|local) -[a-z]*A)": "Use `case` or `jq` to look values up",
        r"(\$\{\w+(?:,,?|\^\^?))\}": "Change the case with `tr`",
        r"(&>>|\|&)": "Write `2>&1`",
    }.items()
]


@rule("stage-in-shell", "error")
def stage_in_shell(linted: LintedText) -> Iterator[Finding]:
    """One of Lobster's stages is used as a shell command."""
    for shell, script in linted.shells:
        for command in script.commands:
            if not is_stage(script, command):
                continue
            name = command.words[0].text
            place = "a step with `approval:`" if name == "approve" else "`pipeline:`"
            offset = shell.offset_of(command.words[0].start)
            message = (
                f"This `{name}` is a Lobster stage, which the shell does not have. Use {place}."
            )
            severity = "warning" if name in MAY_BE_PROGRAMS else "error"
            yield finding_at(offset, message, out_of_the_shell(linted, shell), severity=severity)


@rule("invoke-in-shell", "warning")
def invoke_in_shell(linted: LintedText) -> Iterator[Finding]:
    """`openclaw.invoke` runs as a program, which behaves differently from the stage."""
    for shell, script in linted.shells:
        for command in script.commands:
            name = command.words[0].text
            if name not in INVOKE_STAGES:
                continue
            fault = finding_at(
                shell.offset_of(command.words[0].start),
                f"As a program, `{name}` drops its input, wraps its result in a list, and is "
                "often not on PATH. Use it under `pipeline:`, with `--each` for input.",
            )
            # Among several commands, the step's `stdin` may be meant for another one.
            has_input = shell.step.get("stdin") is not None and len(script.commands) == 1
            if has_input or any(each.before in PIPES for each in command.outwards()):
                fault = replace(fault, severity="error")
            yield fault


@rule("bash-syntax", "warning")
def bash_syntax(linted: LintedText) -> Iterator[Finding]:
    """The text needs Bash, and Lobster runs `/bin/sh`, which on Debian and Ubuntu is not Bash."""
    for shell, script in linted.shells:
        if has_chosen_shell(linted, shell.step):
            continue
        newer = {match.start(1): advice for match, advice in newer_bash_in(script)}
        for pattern, advice in _BASHISMS:
            for match in pattern.finditer(shell.text):
                if _is_code(script, match):
                    way = f"{advice}, or wrap the text in `bash -c`."
                    if match.start(1) in newer:  # a Mac's `bash` would fail too
                        way = f"{newer[match.start(1)]}."
                    elif shell.program:
                        way = f"Start the script with `bash` in place of `{shell.program}`."
                    yield finding_at(
                        shell.offset_of(match.start(1)),
                        f"`{match[1]}` needs Bash, and fails where /bin/sh is not Bash, as on "
                        f"Debian. {way}",
                    )


def newer_bash_in(script: Script) -> Iterator[tuple[re.Match[str], str]]:
    """Each piece that needs Bash 4, with what to write for any shell."""
    for pattern, advice in _NEWER_BASH:
        matches = pattern.finditer(script.text)
        yield from ((match, advice) for match in matches if _is_code(script, match))


def chosen_shell(linted: LintedText, step: StepOutline) -> str:
    """The name of the shell that `env:` gives the step, or ""."""
    chosen = linted.outline.env_of(step).get("LOBSTER_SHELL")
    return "" if chosen is None else str(chosen.value).strip().split("/")[-1]


def has_chosen_shell(linted: LintedText, step: StepOutline) -> bool:
    """Whether `env:` gives the step a shell that can do more than `sh`, such as Bash."""
    return chosen_shell(linted, step) not in ("", "sh", "dash")


def _is_code(script: Script, match: re.Match[str]) -> bool:
    """Whether the shell acts on the match, which it does not in a comment or most quotes."""
    start = match.start(1)
    if script.text[:start].endswith("\\"):
        return False
    quoting = script.quoting_at(start)
    is_expansion = match[1].startswith("$") and match[1] != "$"  # which starts `$'…'`
    return quoting == "bare" or (quoting == "double" and is_expansion)


@rule("lost-shell-state", "warning")
def lost_shell_state(linted: LintedText) -> Iterator[Finding]:
    """A step counts on a variable or a `cd` of an earlier step, whose shell has ended."""
    # Go through the shell texts in order, noting what each one sets. A later text that reads such
    # a variable, and has no other way to get it, expects the earlier shell to be still there.
    set_by: dict[str, str] = {}  # each variable so far, and the last step that set it
    for number, (shell, script) in enumerate(linted.shells, 1):
        given = {*linted.outline.env_of(shell.step), *linted.args, *script.assignments}
        for use in script.variables:
            if use.name in set_by and use.name not in given and not _may_set(script, use.name):
                yield finding_at(
                    shell.offset_of(use.start - 1),
                    f"Each step has a shell of its own, so `{use.name}` from `{set_by[use.name]}` "
                    "is empty here. Print the value there, and read it through `env:` or `stdin:`.",
                    fails_a_test=True,
                )
        read = {use.name for use in script.variables}
        # A name in capitals that the script also reads, such as PATH, may be inherited later too.
        for name in script.assignments:
            if name.islower() or name not in read:
                set_by[name] = shell.step.id
        if number < len(linted.shells) and _ends_with_cd(script):
            message = "Each step has a shell of its own, so this `cd` is lost. Write `cwd:`."
            yield finding_at(shell.offset_of(script.commands[-1].words[0].start), message)


def _may_set(script: Script, name: str) -> bool:
    """Whether the script may give the variable a value or a default in some less plain way."""
    loads_more = any(command.name in (".", "source", "eval") for command in script.commands)
    return loads_more or re.search(rf"\b{name}=|\{{{name}:?[-=?]", script.text) is not None


def _ends_with_cd(script: Script) -> bool:
    """Whether nothing follows a `cd`, so that it can only be meant for a later step."""
    if not script.commands:
        return False
    last = script.commands[-1]
    return last.name == "cd" and not script.text[last.end :].strip()


@rule("stream-by-path", "warning")
def stream_by_path(linted: LintedText) -> Iterator[Finding]:
    """A step opens `/dev/stdin` or `/dev/stderr`, which Linux refuses for Lobster's sockets."""
    for shell, script in linted.shells:
        for match in re.finditer(r"(?<=[\s<>])/dev/std(in|out|err)\b", shell.text):
            if script.quoting_at(match.start()) != "bare":
                continue
            # Where the shell has made a pipe of its own, the path names that pipe, which opens.
            holders = [each for each in script.statements if each.start <= match.start() < each.end]
            if match[1] == "in":
                is_own = shell.has_own_input or any(_has_own_input(script, s) for s in holders)
            else:
                pipes = (re.search(r"[|`]|\$\((?!cat <<)", each.text) for each in shell.outwards())
                is_own = match[1] == "out" and any(pipes)
            if not is_own:
                instead = {"in": "`-`", "out": "`>&1`", "err": "`>&2`"}[match[1]]
                message = f'On Linux this fails with "No such device or address". Write {instead}.'
                yield finding_at(
                    shell.offset_of(match.start()), message, fails_a_test=match[1] == "in"
                )


def _has_own_input(script: Script, statement: Statement) -> bool:
    """Whether a pipe, a here-document or a file feeds it, and not the step's `stdin`."""
    signs = re.compile(r"(?<![<\d])<(?![&(]| */dev/stdin)").finditer(
        script.text, statement.start, statement.end
    )
    is_redirected = bool(statement.words and statement.redirects_input) and any(
        script.quoting_at(each.start()) == "bare" for each in signs
    )
    return statement.before in PIPES or is_redirected


@rule("stdin-not-read", "error")
def stdin_not_read(linted: LintedText) -> Iterator[Finding]:
    """A step has `stdin`, but a here-document or a file takes its place."""
    for shell, script in linted.shells:
        if shell.is_in_a_pipeline or shell.step.get("stdin") is None or "<&" in shell.text:
            continue
        readers = [
            each
            for each in script.commands
            if each.name not in BUILTINS - {"read", "eval", "exec", "."}
        ]
        fed = [
            each
            for each in readers
            if any(_has_own_input(script, outer) for outer in each.outwards())
        ]
        if fed and fed == readers and "<<" in shell.text and not shell.step.is_gate:
            yield finding_at(
                shell.offset_of(fed[0].start),
                f"`{fed[0].words[0].text}` reads the here-document in place of the step's `stdin`, so "
                "the data never arrives. Put the script in a file, or pass it as an argument, as "
                "in `python3 -c '…'`.",
            )


@rule("quoted-variable", "error")
def quoted_variable(linted: LintedText) -> Iterator[Finding]:
    """A variable stands in single quotes, so the program gets its name and not its value."""
    for shell, script in linted.shells:
        known = {*linted.outline.env_of(shell.step), *script.assignments}
        for command in script.commands:
            words = [os.path.basename(word.unquoted) for word in command.words]
            if any(map(_READS_CODE.fullmatch, words)) or _READS_CODE.search(
                shell.text[command.end :].partition("\n")[0]
            ):
                continue
            for word in command.words:
                for match in re.finditer(r"\$\{?([A-Za-z_]\w*)\}?(?!\.\w)", word.text):
                    is_ours = match[1].startswith("LOBSTER_ARG") or (
                        match[1] in known and match[1].isupper()
                    )
                    at = word.start + match.start()
                    if (
                        is_ours
                        and script.quoting_at(at) == "single"
                        and match[1] not in linted.args
                    ):
                        meant = f"{word.text[: match.start()]}'\"{match[0]}\"'{word.text[match.end() :]}"
                        yield finding_at(
                            shell.offset_of(at),
                            f"The shell expands nothing in single quotes, so `{words[0]}` gets the "
                            f"text `{match[0]}`. Write `{meant.replace(chr(39) * 2, '')}` in place of "
                            f"`{word.text}`.",
                        )


@rule("shell-syntax", "error")
def shell_syntax(linted: LintedText) -> Iterator[Finding]:
    """The shell cannot read the text: a quote, a bracket or an `if` is never closed."""
    for shell, script in linted.shells:
        if shell.node.text.startswith(" #", shell.node.end):  # see `cut-by-comment`
            continue
        if script.unclosed_quotes:
            message = "This quote is never closed, so the step fails with a syntax error. Close it."
            yield finding_at(shell.offset_of(script.unclosed_quotes[-1]), message)
        elif (
            _HAS_STRUCTURE.search(shell.text)
            and (shell.program == "bash" or not has_chosen_shell(linted, shell.step))
            and not _is_valid(shell.text, "bash" if shell.program == "bash" else "/bin/sh")
        ):
            message = (
                "The shell cannot read this text, so the step fails. Look for a missing `fi`, "
                "`done`, `then` or `)`."
            )
            yield finding_at(shell.offset_of(0), message)


@lru_cache(maxsize=256)
def _is_valid(text: str, program: str) -> bool:
    """What the shell itself says. With `-n` it only reads. Bash's syntax is another rule's."""
    differs_by_machine = _NEWER_BASH if program == "bash" else _BASHISMS
    is_bash = any(pattern.search(text) for pattern, _ in differs_by_machine)
    if is_bash or "extglob" in text or "{{" in text or "\0" in text:
        return True
    text = re.sub(r"\$\{[\w.\[\]-]+\}", "x", text)
    try:
        done = subprocess.run(
            [program, "-n"], input=text.encode(errors="replace"), capture_output=True, timeout=10
        )
    except (OSError, subprocess.SubprocessError):
        return True
    return done.returncode == 0
