"""`run` and `resume`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lobster_nb import defaults, files
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import RequestError, within_limits
from lobster_nb.language import js
from lobster_nb.language.source import Source
from lobster_nb.runs import launch
from lobster_nb.runs.answers import approval
from lobster_nb.runs.options import Limits, Options
from lobster_nb.runs.run import Run, answer_gate, print_new_warnings, raise_if_failed, start
from lobster_nb.tools.values import to_value

if TYPE_CHECKING:
    from lobster_nb.tools.mocked.mocks import Mocks


def source_of(given: str | Path, label: str = "source", first_line: int = 1) -> Source | Path:
    """Text, unless it is a Path or one word that names a workflow file."""
    if isinstance(given, Path):
        return files.locate(given)
    if not isinstance(given, str):
        raise RequestError(f"The source should be text or a Path, not a {type(given).__name__}.")
    return files.named_by(given, files.locate) or Source.of_text(given, label, first_line)


@within_limits()
def run(
    source: str | Path,
    *,
    args: Mapping[str, Any] | None = None,
    mocks: Mocks | None = None,
    real: bool = False,
    answers: Mapping[Any, Any] | None = None,
    cwd: str | Path | None = None,
    timeout_ms: int | None = defaults.TIMEOUT_MS,
    max_stdout_bytes: int | None = defaults.MAX_STDOUT_BYTES,
) -> Run:
    """Run a workflow or an inline pipeline, up to its end or its first unanswered gate.

    Tools are mocked unless `real` is true; then only those in `mocks` are. `answers` maps a gate
    to "approve", "reject" or a response. A failure raises `LobsterError`, which has the `.run`.
    """
    options = Options(
        args=js.coalesce(args, {}),
        mocks=mocks,
        real=real,
        answers=js.coalesce(answers, {}),
        cwd=cwd,
        limits=Limits(timeout_ms, max_stdout_bytes),
    )
    started = start(launch.prepare(source_of(source), options))
    print_new_warnings(started)
    return raise_if_failed(started)


@within_limits()
def resume(token: str, *, approve: bool | None = None, response: object = None) -> Run:
    """Answer the gate that a token names. A real run's gate may come from another process."""
    if isinstance(approve, bool) and response is None:
        answer = approval(approve)
    elif approve is None and response is not None:
        answer = Answer("respond", to_value(response, "The response"))
    else:
        raise RequestError("Give either `approve` as true or false, or a `response`.")
    waiting, token = launch.find_gate(token)
    answer_gate(waiting, token, answer)
    return raise_if_failed(waiting)
