"""How a recorded run ended, kept as digests, so that a replay can tell if it ends otherwise."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable

from lobster_nb.language import js
from lobster_nb.tools.recorded.stored_yaml import Stored
from lobster_nb.tools.secrets import Redactor

# Stands for an input that holds a secret. A short password could be guessed from its digest.
_HIDDEN = "hidden"


class Outcome(Stored):
    """The `run` of a recording: what the run was given, and what came of it."""

    status: str
    workflow: str
    args: dict[str, str] = {}
    answers: list[str] = []
    result: str
    checksum: str = ""  # of the calls and the state, which shows an edit

    def is_contradicted_by(self, replay: Outcome) -> bool:
        """Whether the replay was given the same, got as far as it could, and ended otherwise."""
        if replay.workflow != self.workflow or replay.args.keys() != self.args.keys():
            return False
        if not _agree(self.args.values(), map(replay.args.__getitem__, self.args)):
            return False
        if not _agree(self.answers, replay.answers) or len(replay.answers) > len(self.answers):
            return False
        if len(replay.answers) < len(self.answers):
            return not replay.status.startswith("needs_")  # it ended before the next gate
        return (replay.status, replay.result) != (self.status, self.result)


def _agree(recorded: Iterable[str], replayed: Iterable[str]) -> bool:
    pairs = zip(recorded, replayed, strict=False)
    return all(before == now or _HIDDEN in (before, now) for before, now in pairs)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def digest_of_input(name: str, value: js.Value, redactor: Redactor) -> str:
    """An arg or an answer. Its name may be what marks it as a secret."""
    text = js.stringify({name: value})
    if js.stringify(redactor.value({name: value})) != text:
        return _HIDDEN
    return digest(text)
