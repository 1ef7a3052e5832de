"""What works on Linux and not on macOS, or the reverse.

Only the text is read, so the verdict is the same on every machine. "macOS" is a stock macOS 15 or
later. That has `readlink -f`, `sha256sum`, `xargs -r` and `date +%N`, so they get no hint.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText
from lobster_nb.checks.text.shell import chosen_shell, newer_bash_in
from lobster_nb.checks.text.starts import Start, starts_in
from lobster_nb.language.shell.interpreters import language_of
from lobster_nb.language.shell.script import read_script


class _Difference(NamedTuple):
    program: str
    arguments: str  # a pattern to search for in `_arguments`
    works_on: Literal["Linux", "macOS", "neither"]
    message: str


def _linux(shown: str, arguments: str, advice: str) -> _Difference:
    message = f"`{shown}` works on Linux, and not on macOS. {advice}"
    return _Difference(shown.split()[0], arguments, "Linux", message)


def _macos(shown: str, arguments: str, advice: str) -> _Difference:
    message = f"`{shown}` works on macOS, and not on Linux. {advice}"
    return _Difference(shown.split()[0], arguments, "macOS", message)


_DATES = "For both, work out the date with `python3` or `node`."
_PATHS = "For both, write `readlink -f`, or use `os.path` in `python3`."
_REVERSE = "For both, write `sed '1!G;h;$!d'`."
_STAT = (
    "For both, get a size with `wc -c < FILE`, a time with `date -r FILE +%s`, or use `python3`."
)
_IN_PLACE = (
    "`sed -i` needs a `''` after it on macOS, and fails with one on Linux. "
    "Write `sed -i.bak`, and remove the `.bak` file."
)
_ECHO_N = "`echo -n` prints the `-n` on macOS, and not on Linux. Write `printf %s`."
_ECHO_E = "`echo -e` prints the `-e` on macOS and on some kinds of Linux. Write `printf '%b\\n'`."
# The first that fits a command is reported.
_DIFFERENCES = [
    _Difference("echo", r"^ -n ", "Linux", _ECHO_N),
    _Difference("echo", r"^ -[nE]*e[neE]* ", "neither", _ECHO_E),
    _Difference("sed", r" -[Enr]*i '' ", "macOS", _IN_PLACE),
    _Difference("sed", r" -[Enr]*i | --in-place\b", "Linux", _IN_PLACE),
    _linux("sed -z", r" -[Enr]*z[Enre]* | --null-data ", "For both, use `perl -0pe`."),
    _linux("date -d", r" -[uR]*d| --date\b", _DATES),
    _linux("date --iso-8601", r" --iso", "For both, write `date -I` or `date -Iseconds`."),
    _linux("date --rfc-3339", r" --rfc-3339", "For both, give a format, such as `'+%F %T%z'`."),
    _linux("date --utc", r" --(utc|universal) ", "For both, write `date -u`."),
    _macos("date -v", r" -[ujnR]*v", _DATES),
    _macos("date -j", r" -[unR]*j[unRf]* ", _DATES),
    _macos("date -r SECONDS", r" -u?r \d+ ", _DATES),
    _linux("touch -d", r" (-[acm]*d |--date[ =])(?!\d{4}-|\$)", "For both, write `touch -t`."),
    _linux("stat -c", r" -L?c| --(format|printf)\b", _STAT),
    _macos("stat -f", r" -L?f ?\S*%", _STAT),
    _linux(
        "grep -P",
        r"(?<! -e) (-[a-dh-lnoqrsvwxzHIR]*P[a-zA-Z]*|--perl-regexp) ",
        "For both, rewrite the pattern for `grep -E`, or use `perl -ne`.",
    ),
    _linux(
        "xargs -d",
        r" -[0rtx]*d| --delimiter\b",
        "For both, turn the delimiter into NUL, as in `tr '\\n' '\\0' | xargs -0`.",
    ),
    _linux("xargs -a", r" -[0rtx]*a| --arg-file\b", "For both, write `xargs … < FILE`."),
    _linux(
        "head -n -N",
        r" (-n ?|--lines[ =])-\d",
        "For both, use `sed '$d'` once for each last line to drop.",
    ),
    _macos("tail -r", r" -r ", _REVERSE),
    _linux("find -printf", r" -printf ", "For both, use `-print` or `-exec`."),
    _linux("find -regextype", r" -regextype ", "For both, pipe the names into `grep -E`."),
    _macos("find -E", r"^ -E ", "For both, pipe the names into `grep -E`."),
    _linux("du -b", r" -[achs]*b[achs]* | --bytes ", "For both, use `du -k` or `wc -c < FILE`."),
    _linux("cp -t", r" -[afprRv]*t | --target-directory\b", "For both, put the folder last."),
    _linux("mv -t", r" -[fnv]*t | --target-directory\b", "For both, put the folder last."),
    _linux("readlink -e", r" -n?e ", _PATHS),
    _linux("readlink -m", r" -n?m ", _PATHS),
    _linux("realpath -m", r" -m ", _PATHS),
    _linux("realpath --relative-to", r" --relative-to\b", "For both, use `os.path` in `python3`."),
    _linux("mktemp --suffix", r" --suffix\b", "For both, put the file in a `mktemp -d` folder."),
    _macos(
        "mktemp -t NAME", r" -d?t (?!\S*(XXX|\$))[^-\s]", "For both, end the name in `.XXXXXX`."
    ),
    _macos("base64 -D", r" -D ", "For both, write `base64 -d`."),
    _linux(
        "timeout",
        "",
        "For both, use `timeout_ms:` on the step, or on the loop or `parallel` that holds it.",
    ),
    _linux("tac", "", _REVERSE),
    _linux("shuf", "", "For both, use `sort -R`, or `random` in `python3`."),
    _linux("nproc", "", "For both, write `getconf _NPROCESSORS_ONLN`."),
    _linux("flock", "", "For both, take the lock with `mkdir`, which fails if the folder exists."),
    _linux("setsid", "", "For both, use `nohup`."),
    _macos("md5", "", "For both, use `md5sum`."),
]
# Besides the program itself and an interpreter, what a script may try when a program fails.
_COUNTERPARTS = [
    {"tac", "tail", "sed", "awk"},
    {"md5", "md5sum", "openssl"},
    {"stat", "wc", "date"},
]
_COUNTERPARTS += [{"nproc", "sysctl", "getconf"}, {"shuf", "sort"}, {"readlink", "realpath"}]
_NAMES_THE_SYSTEM = ("OSTYPE", "BASH_VERSION", "BASH_VERSINFO")


@rule("macos-or-linux", "hint")
def macos_or_linux(linted: LintedText) -> Iterator[Finding]:
    """A command acts differently on macOS and on Linux, and OpenClaw may run on either."""
    scripts: dict[int, list[Start]] = defaultdict(list)  # each text, with the texts inside it
    for whole in starts_in(linted):
        outermost = [*whole.shell.outwards()][-1] if whole.shell else whole
        scripts[id(outermost)] += whole.unwrapped()
    for starts in scripts.values():
        for start in starts:
            difference = _difference_of(start)
            if difference and not _allows_for_both(start, difference, starts):
                yield finding_at(start.offsets[0], difference.message)
    for shell, script in linted.shells:
        if chosen_shell(linted, shell.step) == "bash":
            for match, advice in newer_bash_in(script):
                if not any(_asks_the_system(each.text) for each in shell.outwards()):
                    message = f"`{match[1]}` needs Bash 4, and macOS has Bash 3.2. {advice}."
                    yield finding_at(shell.offset_of(match.start(1)), message)


def _difference_of(start: Start) -> _Difference | None:
    name = start.name
    if name == "echo" and not start.is_plain_sh:  # only the `echo` built into `sh` differs
        return None
    known = (each for each in _DIFFERENCES if each.program == name)
    return next((each for each in known if re.search(each.arguments, _arguments(start))), None)


def _arguments(start: Start) -> str:
    """The words up to `--`, with a space on each side and none inside. An empty one is `''`."""
    words = (re.sub(r"\s", "_", word) or "''" for word in start.words[1:])
    return f" {' '.join(words)} ".partition(" -- ")[0] + " "


def _allows_for_both(start: Start, difference: _Difference, script: list[Start]) -> bool:
    """Whether the script asks what the system has, or holds another way to do the same."""
    if start.shell and any(_asks_the_system(each.text) for each in start.shell.outwards()):
        return True
    for other in script:
        if _looks_up(other, start.name):
            return True
        its_own = _difference_of(other)
        if its_own == difference or not _does_the_same(start, other):
            continue
        if _runs_on_failure(start, other) or _runs_on_failure(other, start):
            return True
        is_for_the_other_system = its_own and its_own.works_on != difference.works_on
        if is_for_the_other_system and _is_conditional(start) and _is_conditional(other):
            return True
    return False


def _asks_the_system(text: str) -> bool:
    script = read_script(text)
    return any(each.name in ("uname", "sw_vers") for each in script.commands) or any(
        each.name in _NAMES_THE_SYSTEM for each in script.variables
    )


def _looks_up(start: Start, program: str) -> bool:
    """As in `command -v timeout` or `sed --version`. Homebrew puts a `g` before GNU's names."""
    names = {program, f"g{program}"}
    if start.name in ("command", "which", "type", "hash"):
        return bool(names & set(start.words[1:]))
    return start.name in names and start.words[1:] in (["--version"], ["--help"])


def _does_the_same(start: Start, other: Start) -> bool:
    if start.name in ("timeout", "flock", "setsid") and start.command:  # the same, without it
        wrapped = [word.unquoted for word in start.command.words]
        if other.command is not start.command and other.words[0] in wrapped:
            return True
    return (
        other.name in (start.name, f"g{start.name}")
        or language_of(other.words[0]) not in (None, "shell")
        or any({start.name, other.name} <= names for names in _COUNTERPARTS)
    )


def _runs_on_failure(first: Start, second: Start) -> bool:
    """Whether the second stands after an `||` that follows the first, or in the `if` that tries it."""
    places = {(id(shell), each.start, each.end) for shell, each in second.holders()}
    for shell, statement in first.holders():
        chain = statement.joined_by("|", "&&", "||")
        after = next((at for at, each in enumerate(chain, 1) if each.after == "||"), len(chain))
        later, holder = chain[after:], statement.block.holder
        if statement.block.kind == "test" and holder and first.name == second.name:
            later.append(holder)
        if any((id(shell), each.start, each.end) in places for each in later):
            return True
    return False


def _is_conditional(start: Start) -> bool:
    return any(
        each.keyword in ("if", "case") or {each.before, each.after} & {"&&", "||"}
        for _, each in start.holders()
    )
