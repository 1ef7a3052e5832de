"""What is asked of a check."""

from __future__ import annotations

from typing import Any, NamedTuple

from lobster_nb.defaults import MAX_PATHS
from lobster_nb.errors import RequestError
from lobster_nb.runs.options import Limits
from lobster_nb.scenarios.format import case_name
from lobster_nb.versions import STABLE, Lobster, version_key


class CheckOptions(NamedTuple):
    updates: bool = False  # the caller will write the snapshot, so the paths may differ from it
    fixes: bool = False  # an update also makes the certain repairs
    overwrites: bool = False  # even in an export, or under a paused run
    case: str = ""  # the one that a run's data is for, if the user has named it
    max_paths: int = MAX_PATHS
    lobster: Lobster | None = None  # if real Lobster was asked for. An update tries it anyway.
    verifies: bool = True  # false for an update that only shows what would change
    strict: bool = False
    version: str = ""  # of the Lobster that will run it, if that was given
    expects_error: bool = False
    limits: Limits = Limits()  # those that were given
    scenario: str | None = None  # the only path or scenario to play


def check_options(*, case: str | None, version: str | None, **others: Any) -> CheckOptions:
    """The options as a user gave them. A bad one is refused once, before anything is written."""
    options = CheckOptions(case=case_name(case), version=version or "", **others)
    version_key(options.version or STABLE)
    options.limits.check()
    if options.max_paths < 1:
        raise RequestError("`--max-paths` should be a whole number above zero.")
    if options.expects_error and not (options.case and options.updates):
        raise RequestError(
            "`--expect-error` keeps a failing run as a case of its own. Name it with `--case` "
            "(`case=` in Python), in an export or with `--update`."
        )
    return options
