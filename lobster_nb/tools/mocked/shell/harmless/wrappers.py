"""Programs that start another, and where in their words that other command is."""

from __future__ import annotations

import re
from collections.abc import Sequence

from lobster_nb.tools.mocked.shell.harmless.options import DoubtError, Options
from lobster_nb.tools.mocked.shell.harmless.paths import system_name

# Left out: `env -S`, which hides the command in one word, `time -o`, which writes a file, and the
# options of `xargs` that need a terminal.
_WRAPPERS = {
    "env": Options("0ivC:u:", "chdir: debug ignore-environment null unset:"),
    "nice": Options("0123456789n:", "adjustment:"),
    "nohup": Options(),
    "stdbuf": Options("e:i:o:", "error: input: output:"),
    "time": Options("hlpqvf:", "format: portability quiet verbose"),
    "timeout": Options("fpvk:s:", "foreground kill-after: preserve-status signal: verbose"),
    "xargs": Options(
        "0rtxa:d:E:I:J:L:n:P:R:s:S:e::i::l::",
        """arg-file: delimiter: eof:: exit max-args: max-chars: max-lines:: max-procs:
        no-run-if-empty null process-slot-var: replace:: show-limits verbose""",
    ),
}
_SHELLS = ("sh", "bash", "dash")


def wrapped_command_index(argv: Sequence[str]) -> int | None:
    """For `env`, `xargs` and their kin, where the command that they start begins.

    It is the length of `argv` if no command follows. It is None for any other program, and for an
    option that we do not know, which might take the next word as its value.
    """
    name = system_name(argv[0]) or ""
    if name not in _WRAPPERS:
        return None
    try:
        operands = _WRAPPERS[name].read(argv[1:]).operands
    except DoubtError:
        return None
    index = len(argv) - len(operands)
    if name == "env":
        return _after_variables(argv, index)
    if name == "timeout":
        if not operands:
            return None
        return index + 1  # past the duration
    return index


def _after_variables(argv: Sequence[str], index: int) -> int | None:
    """Skip what `env` takes between its options and its command: `-`, then each `NAME=value`."""
    if list(argv[index : index + 1]) == ["-"]:
        index += 1
    while index < len(argv) and re.match(r"(?!-)[^=]*=", argv[index]):
        index += 1
    if list(argv[index : index + 1]) == ["--"]:
        return index + 1
    if index < len(argv) and argv[index].startswith("-"):
        return None  # BSD's env reads on for options after `-`
    return index


def inline_script_index(argv: Sequence[str]) -> int | None:
    """For `sh -c TEXT`, where the text is."""
    if system_name(argv[0]) not in _SHELLS:
        return None
    index = 1
    while index < len(argv) and argv[index][:1] in ("-", "+"):
        if re.fullmatch(r"[-+]\w*[oO]", argv[index]):  # takes a value, as in `-o pipefail`
            index += 2
        else:
            index += 1
    if index < len(argv) and any(re.match(r"-[a-zA-Z]*c", word) for word in argv[1:index]):
        return index
    return None


def only_starts_another(argv: Sequence[str]) -> bool:
    """Whether this is a wrapper or an `sh -c`, so that what matters is the command inside."""
    return wrapped_command_index(argv) is not None or inline_script_index(argv) is not None
