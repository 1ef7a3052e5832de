"""The files that a sandboxed path changes: what a scenario keeps of them, and checking that."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from pathlib import Path

from lobster_nb.language import js
from lobster_nb.phrases import difference
from lobster_nb.scenarios.format import Expected
from lobster_nb.tools.calls import FileChange
from lobster_nb.tools.recorded.stored_yaml import Block
from lobster_nb.tools.recorded.wildcards import ANY, fits, has_gaps, widened
from lobster_nb.tools.secrets import Redactor

Changed = Mapping[str, FileChange]
# Hides the secrets in a text, and what holds only here and now.
Lasting = Callable[[js.Value], js.Value]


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


def expect_files(expect: Block, changed: Changed, lasting: Lasting) -> None:
    """Add `files` and `contents` to a draft, from the first run of its path."""
    kinds, contents = Block(), Block()
    for name, change in changed.items():
        stored = lasting(name)
        kinds[stored] = change.kind
        if change.text is not None:
            contents[stored] = lasting(change.text)
    _store(expect, kinds, contents)


def widen_files(expect: Block, changed: Changed, lasting: Lasting) -> None:
    """Put wildcards where another run has other names or texts.

    A text that no wildcard can describe, such as one with more lines, is no longer expected.
    """
    actual = {lasting(name): change for name, change in changed.items()}
    new_names = [name for name in actual if name not in expect["files"]]
    kinds, contents = Block(), Block()
    for name, kind in expect["files"].items():
        pattern = _closest_pattern(name, new_names) if name not in actual else name
        kinds[pattern] = kind
        if name not in expect.get("contents", {}):
            continue
        texts = [lasting(actual[each].text or "") for each in _named_by(pattern, actual)]
        text = reduce(widened, texts, expect["contents"][name])
        if all(fits(text, each) for each in texts):
            contents[pattern] = text
    _store(expect, kinds, contents)


def _store(expect: Block, kinds: Block, contents: Block) -> None:
    # Even an empty list is kept. It says that the path changes no file.
    expect["files"] = kinds or {}
    expect.pop("contents", None)
    if contents:
        expect["contents"] = contents


def _closest_pattern(name: str, others: list[str]) -> str:
    """The name with the wildcards that make it fit the likest of the others."""
    patterns = [pattern for other in others if fits(pattern := widened(name, other), other)]
    return max(patterns, key=lambda each: len(each.replace(ANY, "")), default=name)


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
        elif not any(fits(text, each) or fits(text, redactor.text(each)) for each in texts):
            yield differs(f"The text of {name} differs", text, texts[0])
