"""What shell text takes from the machine: programs, scripts and variables."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Iterator, Sequence

from lobster_nb.language.references import REFERENCE
from lobster_nb.language.shell.programs import inline_script_index
from lobster_nb.language.shell.script import BUILTINS, KEYWORDS, read_script
from lobster_nb.tools.calls import Call
from lobster_nb.tools.mocked.rewrite import BASH_BUILTINS

# Lobster, the shell or any login sets these.
_ALWAYS_SET = re.compile(
    r"LOBSTER_ARG_\w*|LOBSTER_ARGS_JSON|BASH\w*|HOME|PATH|PWD|OLDPWD|USER|LOGNAME|SHELL|IFS|PPID"
    r"|OPTARG|OPTIND|RANDOM|LINENO|SECONDS|REPLY|PIPESTATUS|UID|EUID|HOSTNAME|OSTYPE|_"
)
_INTERPRETER = re.compile(r"python[\d.]*|node|ruby|perl|php|(?:ba|da|z)?sh|\.|source")
# After any other option, the next word may be a program's text or a module, and no file.
_PLAIN_OPTIONS = re.compile(r"-[uBx]+|-eux?")


def is_program(name: str, functions: Collection[str]) -> bool:
    """Whether the shell would look outside itself for this command."""
    if not name or name.startswith("-"):  # as in `command -v`
        return False
    return not any(name in own for own in (BUILTINS, BASH_BUILTINS, KEYWORDS, functions))


def is_worked_out(word: str) -> bool:
    """Whether only a run can know the word's value."""
    return bool(re.search(r"[$`*?{]", word))


def interpreted_file(argv: Sequence[str]) -> str | None:
    """The script in a call such as `python3 plan.py`."""
    if not _INTERPRETER.fullmatch(os.path.basename(argv[0])):
        return None
    for word in argv[1:]:
        if not word.startswith("-"):
            return word
        if not _PLAIN_OPTIONS.fullmatch(word):
            break
    return None


def inner_texts(calls: Sequence[Call]) -> Iterator[str]:
    """The texts that these calls give to `sh -c`."""
    for call in calls:
        index = call.argv and inline_script_index(call.argv)
        if index:
            yield call.argv[index]


def variables_read(text: str, step_names: Collection[str]) -> Iterator[str]:
    """The variables that the text reads with no default, and does not set."""
    script = read_script(text)
    for variable in script.variables:
        name = variable.name
        reference = REFERENCE.match(text, variable.start - 1)
        if reference and reference[1] in step_names:
            continue
        is_braced = text[variable.start - 1] == "{"
        if is_braced and re.match(r":?[-=+]", text[variable.end :]):
            continue
        # An assignment that may not run still shows that the name is the script's own.
        is_set = any(span.start <= variable.start for span in script.assignments.get(name, ()))
        if not (is_set or _ALWAYS_SET.fullmatch(name)):
            yield name
