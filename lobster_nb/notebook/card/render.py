"""Rendering and showing: HTML where it can be seen, and always plain text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from IPython.display import DisplayHandle, display

from lobster_nb.explorer.report import Report, call_summary
from lobster_nb.linter import Finding
from lobster_nb.linter.findings import excerpt
from lobster_nb.notebook.card.excerpts import Excerpt
from lobster_nb.notebook.card.model import HEADLINES, STATES, RunView
from lobster_nb.tools.secrets import Redactor

if TYPE_CHECKING:
    from jinja2 import Environment

_MAX_FINDINGS = 30


@cache
def _templates() -> Environment:
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("lobster_nb.notebook.card")
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.globals.update(STATES=STATES, HEADLINES=HEADLINES, MAX_FINDINGS=_MAX_FINDINGS)
    templates.filters.update(
        excerpt=excerpt, call_summary=call_summary, ticks=re.compile("`([^`]*)`").split
    )
    return templates


def _render(template: str, redactor: Redactor | None = None, **values: Any) -> str:
    return (
        _templates()
        .get_template(template)
        .render(safe_text=(redactor or Redactor()).text, **values)
    )


def redacted(text: str) -> str:
    return Redactor().text(text)


def bundle(text: str, html: str | None) -> dict[str, str]:
    return {"text/plain": text, **({"text/html": html} if html else {})}


def show(
    text: str, html: str | None, metadata: Mapping[str, object] | None = None
) -> DisplayHandle:
    """Metadata is saved with the notebook, and nbval does not compare it."""
    handle = DisplayHandle()
    handle.display(
        bundle(text, html), raw=True, metadata={"lobster_nb": metadata} if metadata else None
    )
    return handle


def show_mermaid(diagram: str, text: str) -> None:
    display({"text/vnd.mermaid": diagram, "text/plain": text}, raw=True)


def card_html(
    view: RunView, findings: Sequence[Finding], note: str, *, live: bool, with_error: bool
) -> str:
    redactor = view.state.redactor()
    return _render(
        "card.html",
        redactor,
        run=view,
        findings=findings,
        note=note,
        live=live,
        with_error=with_error,
    )


def findings_html(findings: Sequence[Finding], summary: str) -> str:
    return _render("lint.html", findings=findings, summary=summary)


def report_html(report: Report) -> str:
    return _render("report.html", report._redactor, report=report)


def export_html(headline: str, notes: Sequence[str], request: str) -> str:
    return _render("export.html", headline=headline, notes=notes, request=request)


def line_html(text: str, *, is_problem: bool = False) -> str:
    return _render("line.html", text=text, is_problem=is_problem)


def card_text(view: RunView, findings: Sequence[Finding], *, with_error: bool) -> str:
    lines = [view.state.redactor().text(str(finding)) for finding in findings[:_MAX_FINDINGS]]
    lines += [f"warning: {text}" for text in view.warnings]
    mode = "REAL TOOLS" if view.mode == "real" else view.mode
    lines.append(f"{view.title} ({mode}): {HEADLINES[view.status].lower()}")
    for row in view.rows():
        extras = "; ".join(filter(None, [row.origin, row.note]))
        words = [
            f"{STATES[row.status][1]:9}",
            "  " * row.depth + row.id,
            row.summary,
            extras and f"[{extras}]",
        ]
        lines.append("  " + "  ".join(filter(None, words)))
    if gate := view.gate():
        lines += filter(None, [gate.prompt, gate.approver])
        lines += [line for label, data in gate.data for line in _text_block(label, data)]
        lines += [f"Next: {name}: {command}" for name, command in gate.next]
        name = view.state.options.name or "NAME"
        go_on = "approve()" if view.status == "needs_approval" else "respond(…)"
        which = (
            "" if view.state.options.name else ", where NAME holds the run, as in `%%lobster NAME`"
        )
        lines.append(f"Answer with {name}.{go_on} or {name}.reject(){which}.")
    lines += _text_block("Output", output) if (output := view.output) else []
    return "\n".join([*lines, view.error] if with_error and view.error else lines)


def _text_block(label: str, data: Excerpt) -> Iterator[str]:
    yield f"{label}:"
    table = (" | ".join(row) for row in (data.columns, *data.rows) if row)
    yield from (f"  {line}" for line in (*data.text.splitlines(), *table, data.cut) if line)
