"""Stages that remember values between runs.

Each key is one JSON file. These stages only name the file and make its text. The tools decide where
it is kept, which is how a mocked run leaves the real state alone.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from lobster_nb.engine.context import Context
from lobster_nb.engine.ports import Command, Entry
from lobster_nb.engine.stages.programs import read_json
from lobster_nb.engine.stages.registry import FlagSpec, Items, StageCall, stage
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.phrases import did_you_mean


def state_entry(key: js.Value) -> Entry:
    """The file that Lobster keeps this key in. Keys that differ only in case share one."""
    name = re.sub(r"[^a-z0-9.-]+", "_", js.to_text(key).lower()).strip("_")
    if not name:
        raise LobsterError("A state key needs at least one ASCII letter or digit.")
    return Entry("state", f"{name}.json")


def stored_text(value: js.Value) -> str:
    """The value as Lobster writes it, so that either program can read the other's state."""
    return js.stringify(value, 2) + "\n"


def replace_state(key: js.Value, value: js.Value, context: Context) -> tuple[js.Value, bool]:
    """Store the value. Return the one before, and whether it differs.

    Reading and writing are one swap, so two runs at once cannot both report the same change. A
    missing or damaged file counts as null, and the order of keys makes no difference.
    """
    text = context.tools.swap(state_entry(key), stored_text(value), context.caller)
    before = js.coalesce(js.parse_or_undefined(text or ""), None)
    return before, js.stringify_sorted(before) != js.stringify_sorted(value)


@stage(
    "state.get", "Read a stored value; null if there is none.", word="The key", effect="reads_state"
)
def get(call: StageCall) -> Items:
    entry = state_entry("".join(call.words[:1]))
    text = call.context.tools.load(entry, call.context.caller)
    if text is None:
        return [None]
    value = js.parse_or_undefined(text)
    if value is js.UNDEFINED:
        raise call.error(f"found no JSON in {entry.name}. Delete that file from the state folder")
    return [value]


@stage("state.set", "Store the items as one value.", word="The key", effect="writes_state")
def put(call: StageCall) -> Items:
    entry, value = state_entry("".join(call.words[:1])), js.as_one(call.items)
    call.context.tools.save(entry, stored_text(value), call.context.caller)
    return [value]


@stage(
    "diff.last",
    "Compare the items with the last run's, and store them.",
    FlagSpec("key", "The key to store them under"),
    word="The key",
    effect="writes_state",
)
def diff_last(call: StageCall) -> Items:
    key, after = js.coalesce(call.flag("key"), "".join(call.words[:1])), js.as_one(call.items)
    before, changed = replace_state(key, after, call.context)
    return [{"kind": "diff.last", "key": key, "changed": changed, "before": before, "after": after}]


# Lobster's two ready-made workflows, which watch a GitHub pull request.
#
# They are functions and not workflow files. Each run fetches the pull request with `gh`, and swaps it
# for the one that the last run left in the state. So a change is reported once, by the first run that
# sees it.


Record = dict[str, js.Value]

# The fields that `gh` is asked for, those that a summary compares, and those of a brief report.
_FETCHED = "number,title,url,state,isDraft,mergeable,reviewDecision,author,baseRefName,headRefName,updatedAt"
_COMPARED = (
    "number title url state isDraft mergeable reviewDecision updatedAt baseRefName headRefName"
)
_BRIEF = "number title url state updatedAt"
_COMMON_ARGS = {
    "repo": ("string", "The repository, as owner/name"),
    "pr": ("number", "The pull request's number"),
    "key": ("string", "The state key to compare with"),
}
_MONITOR_ARGS = _COMMON_ARGS | {
    "changesOnly": ("boolean", "Report no details if nothing changed"),
    "summaryOnly": ("boolean", "Leave out the full snapshot"),
}


def _monitor(call: StageCall, args: Record) -> Record:
    """Fetch the pull request, store it, and report how it differs from the one stored before."""
    if not (js.truthy(args.get("repo")) and js.truthy(args.get("pr"))):
        raise call.error("needs `repo` and `pr` in `--args-json`")
    repo, number = js.to_string(args["repo"]), js.to_string(args["pr"])
    command = Command(["gh", "pr", "view", number, "--repo", repo, "--json", _FETCHED])
    now = read_json(call, js.trim(call.context.at(cwd=call.context.root).execute(command, "gh")))
    key = js.coalesce(args.get("key"), f"github.pr:{repo}#{number}")
    before, changed = replace_state(key, now, call.context)
    report = {
        "kind": "github.pr.monitor",
        "repo": args["repo"],
        "prNumber": js.to_number(args["pr"]),
    }
    report |= {"key": key, "changed": changed}
    if js.truthy(args.get("changesOnly")) and not changed:
        return report | {"suppressed": True}
    report["summary"] = _summary(before, now)
    if js.truthy(args.get("summaryOnly")):
        return report | {"pr": {name: js.field(now, name) for name in _BRIEF.split()}}
    return report | {"prSnapshot": now}


def _summary(before: js.Value, now: js.Value) -> Record:
    """The fields that changed. On the first run, every field has changed from null."""
    changes = {}
    is_first = not isinstance(before, dict | list)
    if isinstance(now, dict | list):
        for name in _COMPARED.split():
            old, new = js.field(before, name), js.field(now, name)
            if is_first:
                changes[name] = {"from": None, "to": new}
            # Within an object, a missing value and a null have different JSON.
            elif js.stringify({name: old}) != js.stringify({name: new}):
                changes[name] = {"from": old, "to": new}
    return {"changedFields": list(changes), "changes": changes}


def _notify(call: StageCall, args: Record) -> Record:
    """Monitor the pull request, and put any change into one line for a person."""
    seen = _monitor(call, args | {"changesOnly": True, "summaryOnly": True})
    kind = {"kind": "github.pr.monitor.notify"}
    if seen.get("suppressed"):
        return kind | {"suppressed": True}
    pr, fields = seen["pr"], seen["summary"]["changedFields"]
    message = f"PR updated: {js.to_string(seen['repo'])}#{js.to_string(seen['prNumber'])}"
    if pr["title"]:
        message += f": {js.to_string(pr['title'])}"
    if fields:
        message += f" ({', '.join(fields)})"
    message += "."
    if pr["url"]:
        message += f" {js.to_string(pr['url'])}"
    told = {name: seen[name] for name in ("changed", "repo", "prNumber")}
    return (
        kind | told | {"message": " ".join(message.split()), "pr": pr, "summary": seen["summary"]}
    )


class _ReadyMade(NamedTuple):
    run: Callable[[StageCall, Record], Record]
    description: str
    args: dict[str, tuple[str, str]]  # the JSON type and the description of each


_WORKFLOWS = {
    "github.pr.monitor": _ReadyMade(_monitor, "Report how a pull request changed.", _MONITOR_ARGS),
    "github.pr.monitor.notify": _ReadyMade(
        _notify, "Say in one line that it changed.", _COMMON_ARGS
    ),
}


@stage(
    "workflows.run",
    "Run a ready-made workflow.",
    FlagSpec("name", " or ".join(f"`{name}`" for name in _WORKFLOWS)),
    FlagSpec("args-json", "Its arguments, as JSON"),
    word="The name",
)
def run_named(call: StageCall) -> Items:
    name = js.to_string(js.coalesce(call.flag("name"), "".join(call.words[:1])))
    if name not in _WORKFLOWS:
        raise LobsterError(
            f"There is no ready-made workflow `{name}`.{did_you_mean(name, _WORKFLOWS)}"
        )
    return [_WORKFLOWS[name].run(call, call.json("args-json", dict) or {})]


@stage("workflows.list", "List the ready-made workflows.")
def list_workflows(call: StageCall) -> Items:
    return [_describe(name, workflow) for name, workflow in _WORKFLOWS.items()]


def _describe(name: str, workflow: _ReadyMade) -> Record:
    properties = {
        arg: {"type": kind, "description": text} for arg, (kind, text) in workflow.args.items()
    }
    example = {"args": {"repo": "owner/name", "pr": 1}, "description": workflow.description}
    return {
        "name": name,
        "description": workflow.description,
        "argsSchema": {"type": "object", "properties": properties, "required": ["repo", "pr"]},
        "examples": [example],
        "sideEffects": [],
    }
