"""Mail: finding and sending it through the `gog` program, and sorting it.

GOG_BIN may name another program, or a script for Node. Each call is an ordinary command, so it is
mocked and recorded like any other.
"""

from __future__ import annotations

import math
import re

from lobster_nb.engine.ports import Command
from lobster_nb.engine.stages.gateway import TOKEN_FLAG
from lobster_nb.engine.stages.llm import configured_provider
from lobster_nb.engine.stages.programs import read_json
from lobster_nb.engine.stages.registry import SPECS, FlagSpec, Items, StageCall, stage, switch
from lobster_nb.language import js
from lobster_nb.language.pipeline import Word, stage_of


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
    FlagSpec("query", "A Gmail search; `newer_than:1d` by default"),
    FlagSpec("limit", "The most threads; 20 by default", "number", ["max"]),
    effect="reads_email",
)
def search(call: StageCall) -> Items:
    """Give the threads that were found, whether `gog` prints them in pages or one by one."""
    query = js.to_string(js.coalesce(call.flag("query"), "newer_than:1d"))
    limit = js.to_string(js.to_number(js.coalesce(call.flag("limit"), 20)))
    found = []
    for page in js.as_items(read_json(call, _gog(call, "search", query, "--json", "--max", limit))):
        threads = js.field(page, "threads")
        found += threads if isinstance(threads, list) else [page]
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
    flags = [word for key, value in draft.items() if value for word in (f"--{key}", value)]
    stdout = _gog(call, "send", *flags, "--json")
    reply = js.parse_or_undefined(stdout or '{"ok":true}')
    return {"ok": True, "raw": stdout} if reply is js.UNDEFINED else reply


# `email.triage`: sorting mail by rule or by model.
#
# Both ways make a list of decisions, each with a mail's id and its category, and the report is built
# from that list. The model may also write replies. They become drafts in the form that
# `gog.gmail.send` takes, and nothing is sent from here.


Mail = dict[str, js.Value]

# Each category, with the name of its list in the report.
_BUCKETS = {"needs_reply": "needsReply", "needs_action": "needsAction", "fyi": "fyi"}
_AUTOMATED = re.compile("no-?reply|do-not-reply|donotreply", re.IGNORECASE)
# The flags that are handed on to `llm.invoke`.
_PASSED_ON = ("model", "token", "temperature", "max-output-tokens", "state-key")
PROMPT = (
    "File each email in the input under needs_reply, needs_action or fyi. For needs_reply, also "
    "write a brief, polite answer in plain text. Mail from an automated sender gets no answer, "
    "and is fyi unless it plainly calls for action."
)


def _record(required: list[str], **properties: js.Value) -> dict[str, js.Value]:
    """The JSON Schema of an object that has these properties and no others."""
    closed = {"required": required, "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


# The schema that the model's answer must fit.
_TEXT = {"type": "string"}
_DECISION = _record(
    ["id", "category"],
    id=_TEXT,
    category={**_TEXT, "enum": list(_BUCKETS)},
    rationale=_TEXT,
    reply=_record(["body"], subject=_TEXT, body=_TEXT),
)
_ANSWER = _record(["decisions"], decisions={"type": "array", "items": _DECISION})


@stage(
    "email.triage",
    "Sort mail into needs-reply, needs-action and for-information.",
    FlagSpec("limit", "The most mails to read; 20 by default", "number"),
    switch("llm", "Let a model sort them and draft replies"),
    FlagSpec("emit", "`report`, the default, or `drafts`"),
    FlagSpec("model", "The model's name"),
    FlagSpec("temperature", "The sampling temperature", "number"),
    FlagSpec("max-output-tokens", "The longest answer", "number"),
    FlagSpec("state-key", "Also keep the model's answer in the state under this key"),
    FlagSpec("url", "Accepted and not used"),
    TOKEN_FLAG,
)
def triage(call: StageCall) -> Items:
    """Sort by model only if `--llm` is given and a provider is set. The rules write no drafts."""
    limit = js.to_number(js.coalesce(call.flag("limit"), 20))
    items = call.items[: math.ceil(max(limit, 1))] if limit < math.inf else call.items
    mails = list(map(_mail, items))
    wants_drafts = call.setting("emit") == "drafts"
    has_model = configured_provider(call) or call.setting(None, "LOBSTER_LLM_PROVIDER")
    if not (call.flag("llm") and has_model):
        decisions = [{"id": mail["id"], "category": _by_rule(mail)} for mail in mails]
        return [] if wants_drafts else [_report(decisions, mails) | {"mode": "deterministic"}]
    decisions = _by_model(call, mails)
    by_id = {mail["id"]: mail for mail in mails}
    drafts = [draft for each in decisions if (draft := _draft(each, by_id.get(each["id"])))]
    if wants_drafts:
        return [
            {key: draft[key] for key in ("to", "subject", "body", "emailId")} for draft in drafts
        ]
    return [_report(decisions, mails) | {"decisions": decisions, "drafts": drafts, "mode": "llm"}]


def _mail(item: js.Value) -> Mail:
    """An item as a mail whose fields are all present, whichever names its source uses."""

    def text(*names: str) -> str:
        return js.trim(js.to_text(js.coalesce(*(js.field(item, name) for name in names))))

    labels = js.field(item, "labels")
    return {
        "id": text("id", "messageId"),
        "threadId": text("threadId", "thread_id") or text("id", "messageId"),
        "from": text("from", "sender"),
        "subject": text("subject"),
        "date": text("date", "internalDate", "timestamp"),
        "snippet": text("snippet", "bodyPreview"),
        "labels": list(map(js.to_string, labels)) if isinstance(labels, list) else [],
    }


def _by_rule(mail: Mail) -> str:
    """An urgent subject needs action. Unread mail from a person needs a reply."""
    if re.search("action required|urgent", mail["subject"].lower()):
        return "needs_action"
    is_unread = "UNREAD" in map(str.upper, mail["labels"])
    return "needs_reply" if is_unread and not _AUTOMATED.search(mail["from"]) else "fyi"


def _by_model(call: StageCall, mails: list[Mail]) -> list[dict[str, js.Value]]:
    """The model's decisions. They go through `llm.invoke`, for its cache, checks and costs."""
    flags = {
        name: js.to_string(call.flag(name)) for name in _PASSED_ON if call.flag(name) is not None
    }
    flags |= {"prompt": PROMPT, "output-schema": js.stringify(_ANSWER)}
    flags |= {"schema-version": "email_triage.v1"}
    words = ["llm.invoke", *(f"--{name}={value}" for name, value in flags.items())]
    question = call._replace(stage=stage_of([Word(word, 0, 0) for word in words]), items=mails)
    answer: js.Value = SPECS["llm.invoke"].run(question)[0]
    return [
        {
            "id": js.trim(each["id"]),
            "category": each["category"],
            "rationale": each.get("rationale") or js.UNDEFINED,
            "reply": js.field(each, "reply"),
        }
        for each in answer["output"]["data"]["decisions"]
        if js.trim(each["id"])
    ]


def _draft(decision: dict[str, js.Value], mail: Mail | None) -> dict[str, str] | None:
    """The reply to send, or None unless the mail needs one and a person's address sent it.

    The address comes from the mail and never from the model, so a reply can go only to the sender.
    `mail` is None if the model gave an id that no mail has.
    """
    reply = decision["reply"]
    if not (mail and decision["category"] == "needs_reply" and js.field(reply, "body")):
        return None
    sender = mail["from"]
    address = re.search(r"<([^>]+)>", sender) or re.search(
        r"([\w.%+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,})", sender, re.ASCII
    )
    if not address or not address[1].strip() or _AUTOMATED.search(sender):
        return None
    subject = mail["subject"]
    if not subject.lower().startswith("re:"):
        subject = f"Re: {subject}".strip()
    return {
        "emailId": decision["id"],
        "to": address[1].strip(),
        "subject": reply.get("subject") or subject,
        "body": reply["body"],
    }


def _report(decisions: list[dict[str, js.Value]], mails: list[Mail]) -> dict[str, js.Value]:
    """The ids in each category, with a line that counts them."""
    buckets = {
        bucket: [each["id"] for each in decisions if each["category"] == category]
        for category, bucket in _BUCKETS.items()
    }
    summary = "{} need replies, {} need action, {} FYI".format(*map(len, buckets.values()))
    return {"summary": summary, "buckets": buckets, "emails": mails}
