"""Asking Python, Node and `jq` whether they can read some code. None of it is run.

Python only compiles it, and Node has `--check`. `jq` compiles a filter first and then runs it once
for each input, so it is given none. A program that is missing, or that fails in some other way,
has no complaint.
"""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from lobster_nb.language.shell.interpreters import language_of

_TIMEOUT_SECONDS = 20
# Version managers need these. Others, such as NODE_OPTIONS, could load code.
_PASSED_ON = re.compile(r"PATH|HOME|(PYENV|ASDF|MISE|VOLTA|NVM)_\w+")


class Complaint(NamedTuple):
    reason: str
    line: int
    column: int = 1
    may_be_too_old: bool = False  # a later version of the program may read the code


@lru_cache(maxsize=1024)
def complaint_of(name: str, code: str, variables: tuple[str, ...] = ()) -> Complaint | None:
    """What the program of this name says against the code. `variables` are those of `jq --arg`."""
    if name == "jq":
        return _ask_jq(code, variables)
    return _ask_python(name, code) if language_of(name) == "python" else _ask_node(name, code)


def _installed(name: str) -> list[str]:
    """Every program of this name on PATH. A relative folder could hold anybody's script."""
    found = (shutil.which(name, path=each) for each in os.get_exec_path() if os.path.isabs(each))
    return list({os.path.realpath(each): each for each in found if each}.values())


def _run(argv: Sequence[str], stdin: str = "") -> subprocess.CompletedProcess[str]:
    env = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    try:
        return subprocess.run(
            argv,
            input=stdin,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            env=env,
            cwd="/",
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, ValueError, subprocess.SubprocessError):
        return subprocess.CompletedProcess(argv, -1, "", "")


_COMPILE = """
import json, sys
try:
    compile(json.load(sys.stdin), "<code>", "exec")
except SyntaxError as error:
    print(json.dumps([error.msg, error.lineno or 1, error.offset or 1, sys.version_info[:2]]))
"""
# Lines that Python reads only from some version on.
_NEWER_PYTHON = {
    (3, 10): r"^\s*(match|case) .*:",
    (3, 11): r"\bexcept *\*",
    # Any text in the braces of an f-string, but for `\"`, which no version takes.
    (3, 12): r"""(?i:\br?fr?)["'](?!.*\{[^{}]*[\[(]\\["'])|^\s*type \w|\b(def|class) \w+\[""",
    (3, 14): r"""\br?tr?["']|\bexcept [\w.]+ *,""",
}


def _ask_python(name: str, code: str) -> Complaint | None:
    """Our own Python passes right code at no cost. Before it is called wrong, the others are asked."""
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(code, "<code>", "exec", dont_inherit=True)
        return None
    except SyntaxError:
        pass
    except (ValueError, RecursionError, MemoryError):
        return None
    complaints = []
    for program in _installed(name):
        done = _run([program, "-I", "-S", "-c", _COMPILE], json.dumps(code))
        if done.returncode == 0 and not done.stdout.startswith('["'):
            return None
        if done.returncode == 0:
            reason, line, column, version = json.loads(done.stdout)
            written = "".join(code.split("\n")[line - 1 : line])
            newer = [each for since, each in _NEWER_PYTHON.items() if since > tuple(version)]
            is_doubtful = any(re.search(each, written) for each in newer)
            is_doubtful |= "f-string" in reason and version < [3, 12] and "\\" not in written
            complaints.append((version, Complaint(reason, line, column, is_doubtful)))
    return max(complaints)[1] if complaints else None


_NODE_ERROR = re.compile(r"(?ms)^\[stdin\]:(\d+)\n[^\n]*\n([ \t]*).*?^SyntaxError: ([^\n]*)")
# Since version 22, `node -e` also takes TypeScript.
_HAS_TYPES = """const code = require("fs").readFileSync(0, "utf8");
process.exit(require("module").stripTypeScriptTypes(code) === code ? 1 : 0)"""


def _ask_node(name: str, code: str) -> Complaint | None:
    """Node works out by itself whether code is a module, so it is right if either kind reads it."""
    program, complaints = next(iter(_installed(name)), None), []
    if program is None:
        return None
    for kind in ("commonjs", "module"):
        said = _NODE_ERROR.search(_run([program, f"--input-type={kind}", "--check"], code).stderr)
        if said is None:
            return None
        complaints.append(Complaint(said[3], int(said[1]), len(said[2]) + 1))
    if _run([program, "-e", _HAS_TYPES], code).returncode == 0:
        return None
    # The kind that was meant reads further.
    return max(complaints, key=lambda each: (each.line, each.column))


# Most filters are a path or a count, which need no process.
_PATH = r"(?:\.|length|keys|(?:\.[A-Za-z_]\w*|\.\[\d*\])(?:\.[A-Za-z_]\w*|\[\d*\])*)"
_PLAIN_FILTER = re.compile(rf"\s*{_PATH}(?:\s*\|\s*{_PATH})*\s*", re.ASCII)
_JQ_ERROR = re.compile(r"jq: error: (.*?)(?: \(Unix shell.*?\))? at <top-level>, line (\d+)")
# What `jq` has learnt since 1.6, as an older one complains of it.
_NEWER_JQ = re.compile(
    r"(abs|pick|[lr]?trim|trimstr|toarray|toboolean|skip|have_\w+)/|(add|debug)/1|scan/2"
    r"|syntax error, unexpected (end\b(?! of)|'\[', expecting FORMAT|\w+, expecting IDENT or __loc__)"
)


def _ask_jq(code: str, variables: Sequence[str]) -> Complaint | None:
    # A module is a file that only the step's own folder may have.
    if _PLAIN_FILTER.fullmatch(code) or re.search(r'\b(import|include)\s*"', code):
        return None
    options = [word for name in variables for word in ("--arg", name, "")]
    for program in _installed("jq")[:1]:
        if said := _JQ_ERROR.search(_run([program, *options, f" {code}"]).stderr):
            return Complaint(said[1], int(said[2]), 1, bool(_NEWER_JQ.match(said[1])))
    return None
