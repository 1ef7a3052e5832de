"""The files that a sandboxed path changes: what a scenario keeps of them, and checking that."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path

from lobster_nb.diffs import difference
from lobster_nb.scenarios.format import Expected
from lobster_nb.tools.calls import FileChange
from lobster_nb.tools.recorded.call_format import fits
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.sandbox.scratch import PREFIX
from lobster_nb.tools.secrets import Redactor

Changed = Mapping[str, FileChange]

_LABELS = "expected", "this run"
_DAY_FORMATS = ("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%Y_%m_%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y")
_WORDED_DAY_FORMATS = ("%b %d", "%b %e", "%d %b", "%B %d", "%d %B")
# How long ago the paths of an export may have run.
_RECENT_MINUTES = 5


def portable_name(name: str, root: Path) -> str:
    """A path as any machine can read it: from the working folder, or else from `~`."""
    path = Path(name)
    if path.is_relative_to(root):
        return str(path.relative_to(root))
    for home in (os.path.expanduser("~"), os.path.realpath(os.path.expanduser("~"))):
        if path.is_relative_to(home):
            return f"~/{path.relative_to(home)}"
    return name


def by_portable_name(changed: Changed, root: Path) -> dict[str, FileChange]:
    return {portable_name(name, root): change for name, change in changed.items()}


def stable_expectations(first: Changed, again: Changed, root: Path, redactor: Redactor) -> Block:
    """`files` and `contents` for a scenario, from two runs of its path.

    A scenario must also pass tomorrow, and on another machine. So a `*` stands for the part of a
    name that will not last, and a text that will not last is left out.
    """
    today = "|".join(_spellings_of_today(_DAY_FORMATS))
    passing = _passing_text(root)
    kinds, contents = Block(), Block()
    for name, change in first.items():
        stored = redactor.text(name)
        if name not in again and change.kind == "added":
            stored = _common_pattern(stored, again.keys() - first.keys())
        if change.kind == "added":
            stored = re.sub(rf"(?:{today})(?:[T_ -]?\d[\d:-]*\d)?", "*", stored)
        kinds[stored] = change.kind
        if stored != name or change.text is None or name not in again:
            continue
        # A replay may be given a placeholder where the first run had a secret.
        text = redactor.text(change.text)
        if text == redactor.text(again[name].text or "") and not passing.search(text):
            contents[name] = text
    # Even an empty list is kept. It says that the path changes no file.
    expected = Block(files=kinds or {})
    if contents:
        expected["contents"] = contents
    return expected


def _common_pattern(name: str, others: set[str]) -> str:
    """A pattern for a name that is new in each run, such as one from `mktemp`.

    Only whole words at its two ends are kept, since random parts may begin alike by chance.
    """
    words = re.split(r"([\W_])", name)
    best = name
    for other in sorted(others):
        other_words = re.split(r"([\W_])", other)
        start = "".join(os.path.commonprefix([words, other_words]))
        end = "".join(reversed(os.path.commonprefix([words[::-1], other_words[::-1]])))
        pattern = f"{start}*{end}"
        if _is_like(pattern, name) and (best == name or len(pattern) > len(best)):
            best = pattern
    return best


def _spellings_of_today(formats: tuple[str, ...]) -> list[str]:
    """Each as a regular expression, in local time and in UTC."""
    moments = datetime.now().astimezone(), datetime.now(UTC)
    return [re.escape(moment.strftime(each)) for moment in moments for each in formats]


def _passing_text(root: Path) -> re.Pattern[str]:
    """Finds what holds only here and now: this machine's folders, the date and the time."""
    folders = {str(root), os.path.expanduser("~"), tempfile.gettempdir()} - {"/"}
    patterns = [*map(re.escape, folders), f"/{PREFIX}"]
    patterns += _spellings_of_today(_DAY_FORMATS + _WORDED_DAY_FORMATS)
    for minutes in range(_RECENT_MINUTES):
        moment = datetime.now(UTC) - timedelta(minutes=minutes)
        patterns += [f"{moment:%H:%M}", f"{moment.astimezone():%H:%M}"]
        patterns.append(rf"\b{int(moment.timestamp()) // 1000}\d{{3}}")
    return re.compile("|".join(patterns))


def _is_like(pattern: str, name: str) -> bool:
    pieces = map(re.escape, pattern.split("*"))
    return fits(pattern, name) or re.fullmatch(".*".join(pieces), name, re.DOTALL) is not None


def _entries_for(name: str, kind: str, expected: Mapping[str, str]) -> list[str]:
    """A changed file as the scenario lists it: under its name, or under the patterns that fit."""
    entries = []
    if name not in expected:
        for pattern, wanted in expected.items():
            # A real run may have made the file of today already.
            is_same_kind = wanted == kind or (wanted, kind) == ("added", "changed")
            if is_same_kind and _is_like(pattern, name):
                entries.append(f"{pattern}: {wanted}")
    return entries or [f"{name}: {kind}"]


def file_differences(expected: Expected, changed: Changed) -> Iterator[str]:
    """How the changed files differ from the scenario, each as a diff."""
    if expected.files is not None:
        wanted = {f"{name}: {kind}" for name, kind in expected.files.items()}
        found: set[str] = set()
        for name, change in changed.items():
            found.update(_entries_for(name, change.kind, expected.files))
        if found != wanted:
            lists = ("\n".join(sorted(each)) for each in (wanted, found))
            yield "The files differ:\n" + difference(*lists, labels=_LABELS)
    redactor = Redactor()
    for name, text in expected.contents.items():
        if name not in changed:
            if name not in (expected.files or {}):  # or it has been said above
                yield f"{name} was not written."
            continue
        actual = changed[name].text
        if actual is None:
            yield f"{name} was not left as a small text file."
        elif not fits(text, actual) and text != redactor.text(actual):
            yield f"The text of {name} differs:\n" + difference(text, actual, labels=_LABELS)
