"""`email.triage`: sorting mail by rule or by model."""

from __future__ import annotations

import math
import re

from lobster_nb.engine.stages.gateway import TOKEN_FLAG
from lobster_nb.engine.stages.llm_providers import configured_provider
from lobster_nb.engine.stages.registry import SPECS, Flag, Items, StageCall, stage, switch
from lobster_nb.language import js
from lobster_nb.language.pipeline import Word, stage_of

Mail = dict[str, js.Value]

_BUCKETS = {"needs_reply": "needsReply", "needs_action": "needsAction", "fyi": "fyi"}
_AUTOMATED = re.compile("no-?reply|do-not-reply|donotreply", re.IGNORECASE)
_PASSED_ON = ("model", "token", "temperature", "max-output-tokens", "state-key")
PROMPT = (
    "File each email in the input under needs_reply, needs_action or fyi. For needs_reply, also "
    "write a brief, polite answer in plain text. Mail from an automated sender gets no answer, "
    "and is fyi unless it plainly calls for action."
)


def _record(required: list[str], **properties: js.Value) -> dict[str, js.Value]:
    closed = {"required": required, "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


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
    Flag("limit", "The most mails to read; 20 by default", "number"),
    switch("llm", "Let a model sort them and draft replies"),
    Flag("emit", "`report`, the default, or `drafts`"),
    Flag("model", "The model's name"),
    Flag("temperature", "The sampling temperature", "number"),
    Flag("max-output-tokens", "The longest answer", "number"),
    Flag("state-key", "Also keep the model's answer in the state under this key"),
    Flag("url", "Accepted and not used"),
    TOKEN_FLAG,
)
def triage(call: StageCall) -> Items:
    limit = js.to_number(js.coalesce(call.flag("limit"), 20))
    count = math.ceil(max(limit, 1)) if limit < math.inf else None
    mails = list(map(_mail, call.items[:count]))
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
    if re.search("action required|urgent", mail["subject"].lower()):
        return "needs_action"
    is_unread = "UNREAD" in map(str.upper, mail["labels"])
    return "needs_reply" if is_unread and not _AUTOMATED.search(mail["from"]) else "fyi"


def _by_model(call: StageCall, mails: list[Mail]) -> list[dict[str, js.Value]]:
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
    subject = subject if subject.lower().startswith("re:") else f"Re: {subject}".strip()
    return {
        "emailId": decision["id"],
        "to": address[1].strip(),
        "subject": reply.get("subject") or subject,
        "body": reply["body"],
    }


def _report(decisions: list[dict[str, js.Value]], mails: list[Mail]) -> dict[str, js.Value]:
    buckets = {
        bucket: [each["id"] for each in decisions if each["category"] == category]
        for category, bucket in _BUCKETS.items()
    }
    summary = "{} need replies, {} need action, {} FYI".format(*map(len, buckets.values()))
    return {"summary": summary, "buckets": buckets, "emails": mails}
