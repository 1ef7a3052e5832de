"""`--mocks FILE.py`: a Python file that sets up `lobster_nb.mock` for the command."""

from __future__ import annotations

import sys
import traceback
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from typing import TYPE_CHECKING

from lobster_nb import files
from lobster_nb.errors import LobsterError, Place, RequestError

if TYPE_CHECKING:
    from lobster_nb.tools.mocked.mocks import Mocks


def load_mocks(given: str) -> Mocks:
    """Run the file, and return the mocks that it has set up."""
    import runpy

    from lobster_nb.tools.mocked.mocks import mock

    path = files.as_path(given)
    files.require_file(path)
    try:
        with prints_kept_aside(True):
            runpy.run_path(str(path), run_name="__main__")
    except (Exception, SystemExit) as error:
        raise _explained(error, str(path), files.shown(path)) from None
    return mock


def prints_kept_aside(is_wanted: bool) -> AbstractContextManager[object]:
    """Send what the user's Python prints to stderr, where a program reads our stdout."""
    if is_wanted:
        return redirect_stdout(sys.stderr)
    return nullcontext()


def _explained(error: BaseException, filename: str, label: str) -> RequestError:
    """The error in one line, placed at the last line of the file that was running."""
    frames = traceback.extract_tb(error.__traceback__)
    lines = [frame.lineno for frame in frames if frame.filename == filename]
    message = f"{type(error).__name__}: {error}"
    if isinstance(error, LobsterError):
        message = str(error)
    elif isinstance(error, SyntaxError) and error.filename == filename:
        lines, message = [error.lineno], f"SyntaxError: {error.msg}"
    elif isinstance(error, NameError) and error.name == "mock":
        message += ". Start the file with `from lobster_nb import mock`."
    if lines and lines[-1]:
        return RequestError(message, place=Place(label, lines[-1]))
    return RequestError(f"{label}: {message}")
