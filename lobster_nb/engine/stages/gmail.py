"""Gmail, through the `gog` program.

GOG_BIN may name another program, or a script for Node. Each call is an ordinary command, so it is
mocked and recorded like any other.
"""

from __future__ import annotations

from lobster_nb.engine.ports import Command
from lobster_nb.engine.stages.programs import read_json
from lobster_nb.engine.stages.registry import Flag, Items, StageCall, stage, switch
from lobster_nb.language import js


def _gog(call: StageCall, *words: str) -> str:
    """Run `gog gmail` in Lobster's own folder, whatever the step's `cwd`, and return its output."""
    program = call.context.env.get("GOG_BIN", "gog")
    argv = [program, "gmail", *words]
    if program.lower().endswith((".js", ".mjs", ".cjs", ".ts")):
        argv.insert(0, "node")
    context = call.context.at(cwd=call.context.root)
    return context.execute(Command(argv), call.stage.name)


@stage(
    "gog.gmail.search",
    "Find mail threads.",
    Flag("query", "A Gmail search; `newer_than:1d` by default"),
    Flag("limit", "The most threads; 20 by default", "number", ["max"]),
    effect="reads_email",
)
def search(call: StageCall) -> Items:
    """Give the threads that were found, whether `gog` prints them in pages or one by one."""
    query = js.to_string(js.coalesce(call.flag("query"), "newer_than:1d"))
    limit = js.to_string(js.to_number(js.coalesce(call.flag("limit"), 20)))
    found = []
    for page in js.as_items(read_json(call, _gog(call, "search", query, "--json", "--max", limit))):
        threads = js.field(page, "threads")
        if isinstance(threads, list):
            found += threads
        else:
            found.append(page)
    return found


@stage(
    "gog.gmail.send",
    "Send each `{to, subject, body}` item.",
    switch("dry-run", "Send nothing", "dryRun"),
    effect="sends_email",
)
def send(call: StageCall) -> Items:
    return [_send(call, item) for item in call.items]


def _send(call: StageCall, item: js.Value) -> js.Value:
    """Send one mail. The result is what `gog` printed, wrapped if that is not JSON."""
    draft = {key: js.trim(js.to_text(js.field(item, key))) for key in ("to", "subject", "body")}
    if not draft["to"]:
        raise call.error("needs items with a `to` address")
    if call.flag("dry-run"):
        return {"ok": True, "dryRun": True, **draft}
    # The mail may have gone even if the command fails, so the step is not retried.
    call.context.effects.mark()
    flags = []
    for key, value in draft.items():
        if value:
            flags += [f"--{key}", value]
    stdout = _gog(call, "send", *flags, "--json")
    reply = js.parse_or_undefined(stdout or '{"ok":true}')
    if reply is js.UNDEFINED:
        return {"ok": True, "raw": stdout}
    return reply
