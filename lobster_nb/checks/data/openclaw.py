"""What a run shows about how it would go on OpenClaw's own machine, and with its own Lobster."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path

from lobster_nb.checks.data.step import WrittenStep
from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.engine.context import Moved, SortedMissingFirst
from lobster_nb.versions import CURRENT, SORTS_MISSING_LAST


@rule("later-lobster", "warning", SortedMissingFirst)
def later_lobster(sort: SortedMissingFirst, site: WrittenStep) -> Iterator[Finding]:
    """The run's data would give another result on a later Lobster, which OpenClaw may have."""
    yield finding_at(
        site,
        f"some items have no `{sort.key}`, and `sort --desc` puts them first. From Lobster "
        f"{SORTS_MISSING_LAST.lobster}, which OpenClaw {CURRENT.openclaw} may have, it puts them "
        f"last. For one order on both, drop them before the sort, with `where '{sort.key}!=null'`.",
    )


@rule("relative-cwd", "error", Moved)
def relative_cwd(moved: Moved, site: WrittenStep) -> Iterator[Finding]:
    """A `cwd:` is written as if it started at the request's `cwd`, or beside the workflow."""
    if not site.is_first("relative-cwd", moved, site.outer):
        return
    cwd, root, outer = moved
    folder = Path(os.path.normpath(root / cwd))
    is_there = os.path.isdir(folder)
    # That the folder is missing proves nothing by itself: a mocked step may be meant to make it.
    starts = [outer] if is_there else [outer, *_folders_above(site, root)]
    meant = next((each for each in starts if each != root and os.path.isdir(each / cwd)), None)
    is_certain = meant is not None and not is_there
    if not is_certain and (
        folder.is_relative_to(outer) or outer == root or (is_there and not meant)
    ):
        return
    start = meant or outer
    lack = "" if is_there else ", which has no such folder"
    yield finding_at(
        site,
        f"`cwd: {cwd}` starts at the gateway's folder{lack}, and not at "
        f"{os.path.relpath(start, root)}. For the one there, write "
        f"`cwd: {os.path.relpath(start / cwd, root)}`.",
        severity="error" if is_certain else "warning",
    )


def _folders_above(site: WrittenStep, root: Path) -> list[Path]:
    """Those that hold the workflow's file, from the nearest up to the root."""
    path = site.program.source.path
    return [each for each in path.parents if each.is_relative_to(root)] if path else []
