"""`run` and `resume`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lobster_nb import files
from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language.source import Source
from lobster_nb.runs import launch
from lobster_nb.runs.driver import approver
from lobster_nb.runs.options import MAX_STDOUT_BYTES, TIMEOUT_MS
from lobster_nb.runs.run import Run, raise_if_failed, run_of

if TYPE_CHECKING:
    from lobster_nb.tools.mocked.mocks import Mocks


def source_of(given: str | Path, label: str = "source", first_line: int = 1) -> Source | Path:
    """Text, unless it is a Path or one word that names a workflow file."""
    if isinstance(given, Path):
        return files.locate(given)
    if not isinstance(given, str):
        raise RequestError(f"The source should be text or a Path, not a {type(given).__name__}.")
    return files.named_by(given, files.locate) or Source.of_text(given, label, first_line)


def run(
    source: str | Path,
    *,
    args: Mapping[str, Any] | None = None,
    mocks: Mocks | None = None,
    real: bool = False,
    answers: Mapping[Any, Any] | None = None,
    cwd: str | Path | None = None,
    timeout_ms: int | None = TIMEOUT_MS,
    max_stdout_bytes: int | None = MAX_STDOUT_BYTES,
) -> Run:
    """Run a workflow or an inline pipeline, up to its end or its first unanswered gate.

    Tools are mocked unless `real` is true; then only those in `mocks` are. `answers` maps a gate
    to "approve", "reject" or a response. A failure raises `LobsterError`, which has the `.run`.
    """
    options = launch.Options(
        args=args,
        mocks=mocks,
        real=real,
        answers=answers,
        cwd=cwd,
        timeout_ms=timeout_ms,
        max_stdout_bytes=max_stdout_bytes,
    )
    driver = launch.start(launch.prepare(source_of(source), options))
    driver.execution.warnings.print_new()
    return raise_if_failed(run_of(driver))


def resume(token: str, *, approve: bool | None = None, response: object = None) -> Run:
    """Answer the gate that a token names. A real run's gate may come from another process."""
    answer = launch.answer_of(approve, response, response is not None, approver())
    driver, token = launch.find_gate(token)
    try:
        driver.answer(token, answer)
    except LobsterError as error:
        error.run = run_of(driver)
        raise
    return raise_if_failed(run_of(driver))
