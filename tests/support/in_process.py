"""The `lobster-nb` command, called in this process to save the start of a new Python."""

import gc
import io
import signal
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def cli(*words):
    """Like `command("lobster-nb", *words)`. Use that where the process itself is under test."""
    from lobster_nb.cli import main

    argv = ["lobster-nb", *map(str, words)]
    with (
        _process_settings_restored(),
        patch.object(sys, "argv", argv),
        patch.object(sys, "stdin", io.StringIO()),
        redirect_stdout(io.StringIO()) as stdout,
        redirect_stderr(io.StringIO()) as stderr,
    ):
        code = main()
    return CompletedProcess(argv, code, stdout.getvalue(), stderr.getvalue())


@contextmanager
def _process_settings_restored():
    """The command takes over signals and tunes the collector, since it expects to exit next."""
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS}
    thresholds = gc.get_threshold()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)
        for number, handler in handlers.items():
            signal.signal(number, handler)
