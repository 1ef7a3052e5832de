"""The rules on the answers that a case has stored for a model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from lobster_nb.checks.finding import Finding, InAWorkflow, finding_at, rule
from lobster_nb.phrases import counted, first_few

_MOST_NAMED = 3


class StoredAnswers(NamedTuple):
    """Those of one step, in all the cases. Its texts hold no secret."""

    cases: Sequence[str]  # those with a stale answer
    stale: int
    changed: Sequence[str]  # the parts of the question that differ, such as "prompt"
    wrong: Sequence[str]  # each as a message names it
    command: str  # the one that asks again


@rule("stale-answer", "warning", StoredAnswers)
def stale_answer(answers: StoredAnswers, step: InAWorkflow | None) -> Iterator[Finding]:
    """A stored real answer came from another prompt, schema, model or input."""
    if answers.stale:
        cases = first_few([f"`{name}`" for name in answers.cases], _MOST_NAMED)
        yield finding_at(
            step,
            f"its {' and '.join(answers.changed)} changed since the model gave "
            f"{counted(answers.stale, 'stored answer')} (in {cases}), so it may answer otherwise "
            f"now. Ask again with `{answers.command}`.",
        )


@rule("wrong-answer", "error", StoredAnswers)
def wrong_answer(answers: StoredAnswers, step: InAWorkflow | None) -> Iterator[Finding]:
    """An answer differs from the `right` one that its case states."""
    if answers.wrong:
        yield finding_at(
            step,
            f"it has {counted(len(answers.wrong), 'wrong answer')}: "
            f"{first_few(answers.wrong, _MOST_NAMED)}. Correct `right` in the case, or improve the "
            f"prompt and ask again with `{answers.command}`.",
        )
