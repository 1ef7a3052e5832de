"""The state of a run that was refused before its first step."""

from __future__ import annotations

from collections.abc import Sequence

from lobster_nb.errors import LobsterError
from lobster_nb.language.source import Source
from lobster_nb.runs.history import History
from lobster_nb.runs.options import RunOptions
from lobster_nb.tools.secrets import Redactor


class NotStarted:
    """Stands where the execution would be, when the source did not load or an option is wrong."""

    status = "error"
    pause = None
    warnings: Sequence[str] = ()

    def __init__(self, source: Source, options: RunOptions, error: LobsterError) -> None:
        self.source = source
        self.options = options
        self.error = error
        self.title = default_title(source, options)
        self.history = History()
        error.message = self.redactor().text(error.message)
        error.args = (error.message,)

    def redactor(self) -> Redactor:
        redactor = Redactor()
        redactor.learn_text(self.source.text)
        return redactor


def default_title(source: Source, options: RunOptions) -> str:
    """What to call a workflow that has no `name:`."""
    if options.name:
        return options.name
    if source.path:
        return source.path.stem
    if source.is_pipeline:
        return "pipeline"
    return "workflow"
