"""Checking the files that a run has changed against those that a scenario expects."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from lobster_nb.phrases import difference
from lobster_nb.scenarios.format import Expected
from lobster_nb.tools.calls import FileChange
from lobster_nb.tools.recorded.wildcards import fits, has_gaps, tidy_json
from lobster_nb.tools.secrets import Redactor

Changed = Mapping[str, FileChange]


def portable_name(name: str, root: Path) -> str:
    """A path as any machine can read it: from the working folder, or else from `~`."""
    path = Path(name)
    if path.is_relative_to(root):
        return str(path.relative_to(root))
    top = next((each for each in root.parents if os.path.exists(each / ".git")), root)
    if path.is_relative_to(top) and not (root / ".git").exists() and top != Path.home():
        return os.path.relpath(path, root)
    for home in (os.path.expanduser("~"), os.path.realpath(os.path.expanduser("~"))):
        if path.is_relative_to(home):
            return f"~/{path.relative_to(home)}"
    return name


def by_portable_name(changed: Changed, root: Path) -> dict[str, FileChange]:
    return {portable_name(name, root): change for name, change in changed.items()}


def _named_by(pattern: str, changed: Changed) -> list[str]:
    if pattern in changed:
        return [pattern]
    return [name for name in changed if fits(pattern, name)] if has_gaps(pattern) else []


def _entries_for(name: str, kind: str, expected: Mapping[str, str]) -> list[str]:
    """A changed file as the scenario lists it: under its name, or under the patterns that fit."""
    entries = []
    if name not in expected:
        for pattern, wanted in expected.items():
            # A real run may have made the file of today already.
            is_same_kind = wanted == kind or (wanted, kind) == ("added", "changed")
            if is_same_kind and fits(pattern, name):
                entries.append(f"{pattern}: {wanted}")
    return entries or [f"{name}: {kind}"]


def differs(heading: str, expected: str, found: str) -> str:
    return f"{heading}:\n" + difference(expected, found, labels=("expected", "this run"))


def file_differences(expected: Expected, changed: Changed) -> Iterator[str]:
    """How the changed files differ from the scenario, each as a diff."""
    if expected.files is not None:
        wanted = {f"{name}: {kind}" for name, kind in expected.files.items()}
        found: set[str] = set()
        for name, change in changed.items():
            found.update(_entries_for(name, change.kind, expected.files))
        if found != wanted:
            lists = ("\n".join(sorted(each)) for each in (wanted, found))
            yield differs("The files differ", *lists)
    if not expected.contents:
        return
    redactor = Redactor()
    for name, text in expected.contents.items():
        found_names = _named_by(name, changed)
        if not found_names:
            if name not in (expected.files or {}):  # or it has been said above
                yield f"{name} was not written."
            continue
        # Where a wildcard fits several files, one of them must have the text.
        texts = [each for found in found_names if (each := changed[found].text) is not None]
        if not texts:
            yield f"{name} is not a small text file, so its text cannot be compared."
        elif not any(_is_same_text(text, each, redactor) for each in texts):
            yield differs(f"The text of {name} differs", text, texts[0])


def _is_same_text(expected: str, found: str, redactor: Redactor) -> bool:
    if fits(expected, found) or fits(expected, redactor.text(found)):
        return True
    return fits(tidy_json(expected), tidy_json(found))
