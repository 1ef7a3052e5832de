"""What works here, but not on the older Lobster that will run the workflow."""

from __future__ import annotations

from collections.abc import Iterator

from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.registry import Fault, rule
from lobster_nb.openclaw.versions import STABLE, differences_met


@rule("lobster-version", "warning")
def lobster_version(linted: LintedText) -> Iterator[Fault]:
    """The Lobster in the stable OpenClaw, or the one that `--lobster` names, behaves differently."""
    version = linted.lobster_version
    opening = f"On Lobster {version}"
    if version == STABLE:
        opening += ", which the stable OpenClaw has"
    is_inline = linted.source.is_pipeline
    for difference, offset in differences_met(linted.outline, version, is_inline=is_inline):
        yield Fault(
            offset,
            f"{opening}, {difference.what}. {difference.way_round} "
            f"Or use Lobster {difference.fixed_in} or later.",
        )
