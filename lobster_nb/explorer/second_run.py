"""What a second run makes of a first: the work that is lost for good, and the acts that repeat.

Lobster cannot resume a failed run. The next one starts from the first step, with the state and the
files that were left. So a workflow that stores "done" before the work is done never does that work.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache

from lobster_nb.checks.paths import Explored, LostWork
from lobster_nb.explorer.rerun import Rerun
from lobster_nb.language.step_tree import StepPath
from lobster_nb.phrases import first_few
from lobster_nb.tools.calls import Exchange, label_of
from lobster_nb.tools.history import History
from lobster_nb.tools.recorded.call_format import request_text
from lobster_nb.tools.recorded.wildcards import without_times

_MOST_NAMED = 3
_READS = ("GET", "HEAD", "OPTIONS")


def judge_second_runs(
    reruns: Sequence[Rerun], explored: Explored, clean_a_day_later: Callable[[], Rerun]
) -> list[str]:
    """Adds the lost work to `explored`, and gives what else the author should know."""
    clean, notes = reruns[0], []
    if clean.execution.status != "ok":
        return []
    later = cache(clean_a_day_later)
    repeats: dict[str, list[str]] = {}  # the causes, by the acts that they repeat
    for first in reruns[1:]:
        cause = _cause_of(first, clean)
        if not cause or (first.second and first.second.tried.lacks_a_reply):
            continue
        if first.execution.error and (acts := _named(_repeated(first), explored)):
            repeats.setdefault(acts, []).append(cause)
        if first.second and (lost := _named(_lost(first, clean, later), explored)):
            if first.plan.has_failure:
                stores = _stores_of(first.execution.history)
                explored.lost_work.append(LostWork(first.path.name, cause, lost, stores))
            else:
                notes.append(f"If {cause}, the next run does not make up for {lost}.")
    for acts, causes in repeats.items():
        notes.append(f"If {' or '.join(dict.fromkeys(causes))}, running it again repeats {acts}.")
    return list(dict.fromkeys(notes))


def _cause_of(first: Rerun, clean: Rerun) -> str:
    """The one failure or rejection in which it differs from the clean run, if that is all."""
    if first.plan.is_derived or first.plan.args or not first.tried.counts:
        return ""
    usual = {each.pause.gate: each.answer for each in clean.execution.history.decisions}
    causes = [f"`{each.key.path[-1]}` fails" for each in first.plan.deviations]
    for pause, answer, _ in first.execution.history.decisions:
        if answer.kind == "reject":
            causes.append(f"`{pause.gate}` is rejected")
        elif answer != usual.get(pause.gate, answer):
            return ""
    return causes[0] if len(causes) == 1 else ""


def _lost(first: Rerun, clean: Rerun, later: Callable[[], Rerun]) -> Iterator[Exchange]:
    """The clean run's calls that neither of the two runs made with success."""
    assert first.second
    made = [*_succeeded(first), *_succeeded(first.second)]
    counts, requests = Counter(map(_kind_of, made)), set(map(_request_of, made))
    failed = set(map(_request_of, first.injector.landed.values()))
    failed_steps = {each.key.path for each in first.plan.deviations if each.is_real_command}
    for call in _succeeded(clean):
        counts[_kind_of(call)] -= 1
        request = _request_of(call)
        # The call that failed may be made again with less in it. That shows only in a request that
        # is the same on another day, and so holds no date and nothing random.
        is_missed = (request in failed or call.path in failed_steps) and request not in requests
        if counts[_kind_of(call)] < 0 or (
            is_missed and request in map(_request_of, _succeeded(later()))
        ):
            yield call


def _repeated(first: Rerun) -> list[Exchange]:
    """If it left nothing behind, the next run does just the same."""
    acts = [
        each
        for each in _succeeded(first)
        if each.guarded or (each.call.url and each.call.method not in _READS)
    ]
    if first.second is None:
        return acts
    again = set(map(_request_of, _succeeded(first.second)))
    return [each for each in acts if _request_of(each) in again]


def _succeeded(rerun: Rerun) -> list[Exchange]:
    return [
        each
        for each in rerun.execution.history.exchanges
        if each.reply and not each.reply.exit_code and (each.status or 200) < 400
    ]


def _kind_of(exchange: Exchange) -> tuple[StepPath, str]:
    """A command's second word may be data, so only the first counts."""
    return exchange.path, label_of(exchange.call).partition(" ")[0]


def _request_of(exchange: Exchange) -> tuple[StepPath, str]:
    return exchange.path, without_times(request_text(exchange.call))


def _named(exchanges: Iterable[Exchange], explored: Explored) -> str:
    names = dict.fromkeys(f"`{explored.brief(each.call)}`" for each in exchanges)
    return first_few(list(names), _MOST_NAMED)


def _stores_of(history: History) -> dict[StepPath, str]:
    """What each step left behind. State comes first, since files may be mere scratch."""
    stores = {
        path: f"the state `{entry.name.removesuffix('.json')}`"
        for entry, path in history.state_saved.items()
    }
    for path, changes in history.step_files.items():
        if len(path) == 1 and (names := [name for name in changes if name in history.files]):
            stores.setdefault(path, first_few(names, _MOST_NAMED))
    return stores
