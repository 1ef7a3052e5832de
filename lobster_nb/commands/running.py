"""What `run`, `resume` and `graph` make of their options."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.gates import Answer
from lobster_nb.errors import RequestError
from lobster_nb.language import js
from lobster_nb.language.source import Source
from lobster_nb.runs.driver import approver

_YES, _NO = ("yes", "y"), ("no", "n")


def target_of(options: Namespace, locate: Callable[[str], Path]) -> Source | Path:
    text = " ".join(options.words).strip()
    if options.file:
        return locate(options.file)
    return files.named_by(text, locate) or Source(text, "pipeline", is_pipeline=True)


def args_of(options: Namespace) -> dict[str, js.Value]:
    args = js.parse_or_undefined(options.args_json or "{}")
    if not isinstance(args, dict | None):
        raise RequestError("""`--args-json` should be a JSON object, such as '{"limit": 5}'.""")
    return args or {}


def cancels(options: Namespace) -> bool:
    word = (options.cancel or "no").strip().lower()
    if word not in (*_YES, *_NO, "true", "false", "1", "0"):
        raise RequestError("`--cancel` takes no value, or true or false.")
    return word in (*_YES, "true", "1")


def answer_of(options: Namespace) -> Answer:
    given = [bool(options.approve), options.response_json is not None, cancels(options)]
    if sum(given) != 1:
        raise RequestError(
            "Give exactly one of `--approve yes|no`, `--response-json` and `--cancel`."
        )
    if options.approve:
        if options.approve.lower() not in (*_YES, *_NO):
            raise RequestError("`--approve` takes yes or no.")
        return Answer("approve" if options.approve.lower() in _YES else "reject", by=approver())
    if options.response_json is None:
        return Answer("cancel")
    if (response := js.parse_or_undefined(options.response_json)) is js.UNDEFINED:
        raise RequestError(
            "`--response-json` should be JSON. Text needs its own quotes: '\"yes\"'."
        )
    return Answer("respond", response)


def dismisses_interrupted_run(options: Namespace) -> bool:
    from lobster_nb.runs.pending import tokens
    from lobster_nb.runs.pending.store import GateStore

    if not (options.id or options.token):
        raise RequestError("Name the gate with `--token` or `--id`.")
    is_id = options.id and tokens.APPROVAL_ID.fullmatch(options.id)
    return bool(is_id and cancels(options) and GateStore().dismiss(options.id))
