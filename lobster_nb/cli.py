"""The `lobster-nb` command."""

from __future__ import annotations

import gc
import io
import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from types import FrameType

from lobster_nb import __version__, commands, phrases
from lobster_nb.commands.parser import HelpWanted
from lobster_nb.errors import LobsterError, RequestError, require_posix, within_limits
from lobster_nb.phrases import INTERRUPTED

# These are ours wherever they stand. The other flags of `run` may also be a stage's own.
_ALWAYS_OURS = ("--mode", "--file", "--args-json")
_RUN_FLAGS = (
    *_ALWAYS_OURS,
    "--timeout-ms",
    "--max-stdout-bytes",
    "--cwd",
    "--record",
    "--replay",
)
# These are ours only before the pipeline has two words, however their value is written.
_MOCK_FLAGS = ("--mocks", "--answer", "--pin", "--real-step", "--real-http", "--to", "--format")
_ONLY_READ_TEXT = ("lint", "graph", "export", "schema")  # so they work on Windows too


class _Signalled(BaseException):
    """A signal, raised so that clean-up runs. No `except Exception` can swallow it."""


def _on_signal(number: int, frame: FrameType | None) -> None:
    raise _Signalled(number)


def main() -> int:
    """Run the command. It exits with 2 for a wrong request and with 1 for any other error."""
    words = sys.argv[1:]
    # Output is UTF-8 whatever the locale, and half an emoji cannot make printing fail.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # A signal that the caller ignores, as `nohup` does, stays ignored.
    for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), _on_signal)
    gc.set_threshold(100_000)  # start-up makes many objects and little garbage
    try:
        with within_limits():
            with _progress_on_a_terminal():
                code = _dispatch(words)
            print(end="", flush=True)  # a full disk may show only now
        return code
    except HelpWanted as wanted:
        print(wanted, end="")
        return 0
    except RequestError as error:
        return _fail(words, error, 2)
    except LobsterError as error:
        return _fail(words, error, 1)
    except _Signalled as stopped:
        return _fail(words, LobsterError(INTERRUPTED), 128 + int(stopped.args[0]))
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        _drop_stdout()
        return 1
    finally:
        gc.freeze()  # or leaving would collect it all once more


@contextmanager
def _progress_on_a_terminal() -> Iterator[None]:
    """Work of over a second says how far it is, on a line that the next output replaces."""
    started = time.monotonic()

    def show(text: str) -> None:
        if time.monotonic() - started > 1 and sys.stderr and sys.stderr.isatty():
            print(f"\033[K{text}\r", end="", file=sys.stderr, flush=True)

    with phrases.shown_by(show):
        yield


def _drop_stdout() -> None:
    """Python flushes stdout on its way out, which would fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _fail(words: list[str], error: LobsterError, code: int) -> int:
    """Report the error: as an envelope where a program reads the output, and else on stderr."""
    is_tool_mode = "--mode=tool" in words or ("--mode", "tool") in pairwise(words)
    wants_envelope = is_tool_mode or words[:1] == ["resume"]
    try:
        if wants_envelope:
            from lobster_nb.commands.frontend import print_json
            from lobster_nb.engine.gates import error_envelope

            print_json(error_envelope(error))
        print(end="", flush=True)
    except OSError:  # stdout itself cannot be written
        _drop_stdout()
        wants_envelope = False
    if not wants_envelope:
        print(f"Error: {error}", file=sys.stderr)
    return code


def _dispatch(words: list[str]) -> int:
    """Find the verb, read its options, and do it."""
    verb, *rest = words or [""]
    if verb in ("version", "--version", "-v"):
        print(__version__)
        return 0
    if verb.partition("=")[0] in (*_RUN_FLAGS, *_MOCK_FLAGS, "--dry-run", "--trace") or not set(
        verb
    ).isdisjoint(" |."):
        verb, rest = "run", words  # as in Lobster, `run` may be left out
    if verb in commands.VERBS and verb not in _ONLY_READ_TEXT:
        require_posix()
    parser = commands.verb_parser(verb, in_notebook=False)
    if verb == "run":
        rest = _pipeline_last(rest)
    return commands.verb_named(verb).in_terminal(parser.read(_joined(rest)))


def _pipeline_last(words: list[str]) -> list[str]:
    """Our flags, then an unquoted pipeline as one word, so that its flags are not taken for ours.

    In `run exec --cwd x`, whose is `--cwd`? A flag of `run` with its value in the next word is ours
    until the pipeline has two words. An unknown flag is ours before the pipeline or after a file's
    name, so that the parser can refuse it.
    """
    ours: list[str] = []
    pipeline: list[str] = []
    rest = iter(words)
    for word in rest:
        is_file = len(pipeline) == 1 and Path(pipeline[0]).suffix and " " not in pipeline[0]
        is_early = len(pipeline) < 2
        is_stages_own = (
            word in ("--to", "--format")
            and bool(pipeline)
            and not is_file
            and " " not in pipeline[0]
        )
        if is_stages_own:
            pipeline.append(word)
        elif word in _ALWAYS_OURS or (is_early and word in (*_RUN_FLAGS, *_MOCK_FLAGS)):
            ours.append(f"{word}={next(rest, '')}")
        elif (
            (is_early and word.partition("=")[0] in _MOCK_FLAGS)
            or word.partition("=")[0] in _RUN_FLAGS
            or (word[:1] == "-" and (is_file or not pipeline))
            or (is_early and word == "--trace")
        ):
            ours.append(word)
        else:
            pipeline.append(word)
    if pipeline:
        # The leading space keeps argparse from reading the word as a flag.
        ours.append(" " + " ".join(pipeline))
    return ours


def _joined(words: list[str]) -> list[str]:
    """With `--response-json -1` as one word, which argparse would otherwise take for a flag."""
    if "--response-json" in words[:-1]:
        at = words.index("--response-json")
        return [*words[:at], f"--response-json={words[at + 1]}", *words[at + 2 :]]
    return words
