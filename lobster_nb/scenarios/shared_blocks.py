"""The `shared` blocks and the checksums with which scenario files of versions 2 to 4 were written.

A scenario that `uses` a block names its calls, gates and results. Spelling those out works on plain
values, and passes on one of the wrong type as it is, for the models to report. A scenario that a
person has edited keeps its block, so a file of today's version may hold one too.
"""

from __future__ import annotations

import hashlib

from lobster_nb.language import js
from lobster_nb.phrases import did_you_mean

Fields = dict[str, js.Value]
Where = tuple[str | int, ...]

# What a scenario takes from its block, unless it has its own.
INHERITED = (
    "args",
    "cwd",
    "env",
    "clock",
    "limits",
    "lobster",
    "guards",
    "expect_error",
    "allow",
    "mocked",
    "mocked_steps",
    "sandbox",
    "state",
)
RESULT_KEYS = ("output", "files", "contents")
OWN_EXPECTATIONS = ("error", "checks")
REPLY_KEYS = frozenset(
    [
        "stdout",
        "json",
        "answer",
        "stderr",
        "exit_code",
        "status",
        "headers",
        "failure",
        "unfinished",
    ]
)
# What `NAME fails` stands for. Files rely on it, so it must never change.
FAILED: Fields = {"stderr": "made to fail by the test\n", "exit_code": 1}


class UnknownName(ValueError):
    """A name that nothing defines, and the keys that lead to where it is used."""

    def __init__(self, name: js.Value, what: str, known: Fields, where: Where) -> None:
        advice = did_you_mean(js.to_text(name), list(known)).strip()
        super().__init__(f"`shared` has no {what} `{js.to_text(name)}`. {advice}".strip())
        self.where = where


def varied(base: Fields, changes: Fields) -> Fields:
    """`base` with these changes. A new reply replaces all of the old one."""
    if not REPLY_KEYS.isdisjoint(changes):
        base = {key: value for key, value in base.items() if key not in REPLY_KEYS}
    merged = base | changes
    merged.pop("like", None)
    # An empty text is how to say that there is no output, or no step.
    for key in ("stdout", "step"):
        if merged.get(key) == "":
            del merged[key]
    return merged


def _mapping(value: js.Value) -> Fields:
    return value if isinstance(value, dict) else {}


def _look_up(name: js.Value, what: str, known: Fields, where: Where) -> js.Value:
    if not isinstance(name, str) or name not in known:
        raise UnknownName(name, what, known, where)
    return known[name]


def _resolved(entry: js.Value, what: str, known: Fields, where: Where) -> js.Value:
    """A call or a gate in full, if it is written as `like` another."""
    if "like" not in _mapping(entry):
        return entry
    return varied(_mapping(_look_up(entry["like"], what, known, where)), entry)


def expanded_block(block: Fields, where: Where = ()) -> Fields:
    """The block with each call and gate in full. An entry's name is its step, unless it says."""
    full = dict(block)
    for key, what, place in [("gates", "gate", "gate"), ("calls", "call", "step")]:
        if not isinstance(block.get(key), dict):
            continue
        known = full[key] = {}
        for name, entry in block[key].items():
            if isinstance(entry, dict) and "like" not in entry:
                known[name] = varied({place: name}, entry)
            else:
                known[name] = _resolved(entry, f"earlier {what}", known, (*where, key, name))
    return full


def _call(entry: js.Value, calls: Fields, where: Where) -> js.Value:
    if isinstance(entry, str):
        if entry not in calls and entry.endswith(" fails"):
            entry = {"like": entry.removesuffix(" fails"), **FAILED}
        else:
            entry = {"like": entry}
    return _resolved(entry, "call", calls, where)


def _answer(entry: js.Value, gates: Fields, where: Where) -> js.Value:
    if isinstance(entry, str) and " " in entry:
        answer, name = entry.split(" ", 1)
        entry = {"like": name, "answer": answer}
    return _resolved(entry, "gate", gates, where)


def expanded_scenario(scenario: Fields, blocks: Fields, where: Where = ()) -> Fields:
    """The scenario with no name left to look up. `blocks` are expanded, and go by their names."""
    if "uses" not in scenario:
        return scenario
    block = _look_up(scenario["uses"], "block", blocks, (*where, "uses"))
    full = {key: block[key] for key in INHERITED if key in block} | scenario
    del full["uses"]
    for key, table, expand in [("answers", "gates", _answer), ("calls", "calls", _call)]:
        if isinstance(scenario.get(key), list):
            known = _mapping(block.get(table))
            full[key] = [
                expand(entry, known, (*where, key, index))
                for index, entry in enumerate(scenario[key])
            ]
    results = _mapping(block.get("results"))
    for key in RESULT_KEYS:
        name = _mapping(scenario.get("expect")).get(key)
        if isinstance(name, str):
            value = _look_up(name, "result", results, (*where, "expect", key))
            full["expect"] = full["expect"] | {key: value}
    return full


def expanded_file(stored: Fields) -> Fields:
    """A whole file with its blocks and its scenarios spelled out."""
    full, blocks = dict(stored), {}
    if isinstance(stored.get("shared"), list):
        full["shared"] = list(stored["shared"])
        for index, block in enumerate(stored["shared"]):
            if isinstance(block, dict):
                block = full["shared"][index] = expanded_block(block, ("shared", index))
                blocks[js.to_text(block.get("name"))] = block
    if isinstance(stored.get("scenarios"), list):
        full["scenarios"] = list(stored["scenarios"])
        for index, scenario in enumerate(stored["scenarios"]):
            if isinstance(scenario, dict):
                full["scenarios"][index] = expanded_scenario(scenario, blocks, ("scenarios", index))
    return full


def is_as_generated(entry: dict[str, js.Value]) -> bool:
    """Whether an export wrote this scenario or shared block, and nobody has edited it."""
    return bool(entry.get("generated") == fingerprint(entry))


def fingerprint(scenario: dict[str, js.Value]) -> str:
    """The checksum kept in `generated`. Once a person edits the scenario, it no longer fits.

    It covers the text as written, not what its names stand for. A shared block has a checksum of
    its own.
    """
    return (
        "x" + hashlib.sha256(js.stringify_sorted(without_notes(scenario)).encode()).hexdigest()[:7]
    )


def without_notes(scenario: Fields) -> Fields:
    """All that an export generates: not the checksum, nor what an author may add and keep."""
    generated = {key: scenario[key] for key in scenario if key not in ("generated", "description")}
    if isinstance(expect := generated.get("expect"), dict):
        generated["expect"] = {key: expect[key] for key in expect if key not in OWN_EXPECTATIONS}
    return generated
