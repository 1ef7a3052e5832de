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
from types import FrameType

from lobster_nb import __version__, commands, phrases
from lobster_nb.commands.parser import HelpWanted, Parser, is_dry_run, looks_like_a_flag
from lobster_nb.errors import LobsterError, RequestError, require_posix, within_limits
from lobster_nb.phrases import INTERRUPTED

# As in Lobster, these are ours even where a stage has a flag of the same name.
_ALWAYS_OURS = ("--mode", "--file", "--args-json", "--dry-run")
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
    is_a_flag = looks_like_a_flag(verb) and verb not in ("-h", "--help")
    if is_a_flag or not set(verb).isdisjoint(" |."):
        verb, rest = "run", words  # as in Lobster, `run` may be left out
    if verb in commands.VERBS and verb not in _ONLY_READ_TEXT:
        require_posix()
    parser = commands.verb_parser(verb, in_notebook=False)
    if verb == "run":
        rest = _pipeline_last(rest, parser)
    return commands.verb_named(verb).in_terminal(parser.read(_joined(rest)))


def _pipeline_last(words: list[str], parser: Parser) -> list[str]:
    """Our flags, then the pipeline as one word, so that its flags are not taken for ours.

    In `run exec --json x`, whose is `--json`? A flag is the pipeline's only if the stage before it
    is known to take it. Any other is ours, so that the parser refuses a misspelt one before
    anything has run.
    """
    ours: list[str] = []
    pipeline: list[str] = []
    rest = list(words)
    while rest:
        word = rest.pop(0)
        if not looks_like_a_flag(word) or _is_the_stages(word.partition("=")[0], pipeline, parser):
            pipeline.append(word)
        elif parser.option_taking_a_value(word) and not (rest and looks_like_a_flag(rest[0])):
            ours.append(f"{word}={rest.pop(0) if rest else ''}")
        elif word.partition("=")[0] in (*parser.flags, "-h") or not pipeline:
            ours.append(word)
        else:
            parser.refuse(
                word, " If it belongs to the pipeline, put it inside the pipeline's quotes."
            )
    if pipeline:
        # The leading space keeps argparse from reading the word as a flag.
        ours.append(" " + " ".join(pipeline))
    return ours


def _is_the_stages(flag: str, pipeline: list[str], parser: Parser) -> bool:
    from lobster_nb.engine.stages import BUILT_IN

    is_after_quotes = bool(pipeline) and " " in pipeline[0]
    if flag in _ALWAYS_OURS or is_dry_run(flag) or (is_after_quotes and flag in parser.flags):
        return False
    name = "".join(" ".join(pipeline).rpartition("|")[2].split()[:1])
    flags = BUILT_IN[name].flags if name in BUILT_IN else ()
    return any(flag == f"--{spelt}" for each in flags for spelt in (each.name, *each.aliases))


def _joined(words: list[str]) -> list[str]:
    """With `--response-json -1` as one word, which argparse would otherwise take for a flag."""
    if "--response-json" in words[:-1]:
        at = words.index("--response-json")
        return [*words[:at], f"--response-json={words[at + 1]}", *words[at + 2 :]]
    return words
