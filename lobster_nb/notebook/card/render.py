"""Rendering and showing: HTML where it can be seen, and always plain text."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import zip_longest
from textwrap import indent
from typing import TYPE_CHECKING, Any

from IPython.display import DisplayHandle, display

from lobster_nb.checks.finding import Finding
from lobster_nb.explorer.report import Report, call_summary
from lobster_nb.notebook.card.excerpts import Excerpt
from lobster_nb.notebook.card.gate import GateView
from lobster_nb.notebook.card.model import STATES, RunView
from lobster_nb.notebook.card.rows import RowView, diff_style
from lobster_nb.phrases import WARNING
from lobster_nb.tools.secrets import Redactor

if TYPE_CHECKING:
    from jinja2 import Environment

_MAX_FINDINGS = 30
_WORD_EDIT = re.compile(r"(\[-.+?-\]|\{\+.+?\+\})")


@cache
def _templates() -> Environment:
    """Loaded at first use. Every value is escaped, so tool output stays text."""
    from jinja2 import Environment, PackageLoader

    loader = PackageLoader("lobster_nb.notebook.card")
    templates = Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.globals.update(STATES=STATES, MAX_FINDINGS=_MAX_FINDINGS, WARNING=WARNING)
    templates.filters.update(
        call_summary=call_summary,
        diff_style=diff_style,
        ticks=re.compile("`([^`]*)`").split,
        styled_lines=_styled_lines,
        word_edits=_WORD_EDIT.split,
    )
    return templates


def _styled_lines(message: str) -> Iterator[tuple[str, str]]:
    """Each line of a message, with what it is: prose, code, or a part of a diff."""
    is_in_diff = has_word_edits = False
    for index, line in enumerate(message.split("\n")):
        is_in_diff = line.startswith("--- ") or (is_in_diff and line[:1] in ("+", "-", " ", "…"))
        if index and is_in_diff:
            yield {"-": "gone", "+": "come"}.get(line[0], "soft"), line
        elif index and line.startswith(" "):
            yield "words" if has_word_edits else "code", line
        else:
            has_word_edits = " differs" in line and line.endswith(":")
            yield "prose", line


def _render(template: str, redactor: Redactor | None = None, **values: Any) -> str:
    """Fill a template, which hides secrets in any raw text by calling `safe_text`."""
    return (
        _templates()
        .get_template(template)
        .render(safe_text=(redactor or Redactor()).text, **values)
    )


def redacted(text: str) -> str:
    """For text that belongs to no run, and so has no secrets of a run's own to hide."""
    return Redactor().text(text)


def bundle(text: str, html: str | None) -> dict[str, str]:
    """One output in each of its forms. The front end picks the richest that it can show."""
    forms = {"text/plain": text}
    if html:
        forms["text/html"] = html
    return forms


def show(
    text: str, html: str | None, metadata: Mapping[str, object] | None = None
) -> DisplayHandle:
    """Metadata is saved with the notebook, and nbval does not compare it."""
    handle = DisplayHandle()
    saved = {"lobster_nb": metadata} if metadata else None
    handle.display(bundle(text, html), raw=True, metadata=saved)
    return handle


def show_mermaid(diagram: str, text: str) -> None:
    """A front end picks one form. Notebook 7 draws Mermaid only inside Markdown.

    The diagram has its backticks escaped, so nothing in it can end the fence.
    """
    fenced = f"```mermaid\n{diagram}\n```"
    display({"text/vnd.mermaid": diagram, "text/markdown": fenced, "text/plain": text}, raw=True)


def card_html(
    view: RunView, findings: Sequence[Finding], note: str, *, live: bool, with_error: bool
) -> str:
    """Only a `live` card shows timings, which would make saved output differ on every run."""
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


def line_html(text: str, *, is_problem: bool = False) -> str:
    """One line of progress or, if it is a problem, an alert."""
    return _render("line.html", text=text, is_problem=is_problem)


def notice_html(text: str) -> str:
    """A sentence that stands in place of a card."""
    return _render("notice.html", text=text)


def card_text(view: RunView, findings: Sequence[Finding], *, with_error: bool) -> str:
    """The card for a terminal. This is also the form that nbval compares."""
    lines = [view.state.redactor().text(str(finding)) for finding in findings[:_MAX_FINDINGS]]
    lines += [WARNING + text for text in view.warnings]
    mode = view.mode
    if mode == "real":
        mode = "REAL TOOLS"
    elif view.real_steps:
        mode += f", with REAL TOOLS in {view.real_steps}"
    if view.real_http:
        mode += f", with REAL REQUESTS to {view.real_http}"
    lines.append(f"{view.title} ({mode}): {view.headline.lower()}")
    lines += [f"  arg {name}: {value}" for name, value in view.args]
    lines += _rows_text(view.rows())
    for label, requests in view.requests:
        lines += _text_block(label, requests.whole or requests)
    gate = view.gate()
    if gate:
        lines += _gate_lines(gate)
        lines.append(_how_to_answer(view))
    output = view.output
    if output:
        lines += _text_block("Output", output)
    if with_error and view.error:
        lines.append(view.error)
    return "\n".join(lines)


def _rows_text(rows: list[RowView]) -> Iterator[str]:
    """Each row, with its calls and files below it."""
    for row, following in zip_longest(rows, rows[1:]):
        yield _row_text(row)
        if row.rounds:
            yield from _text_block(f"  Rounds of {row.id}", row.rounds)
        if following and following.depth > row.depth:
            continue  # the steps inside it list them
        margin = " " * 15 + "  " * row.depth
        yield from (margin + line for line in row.effects.lines())


def _row_text(row: RowView) -> str:
    _, state = STATES[row.status]
    words = [f"{state:9}", "  " * row.depth + row.id, row.summary]
    extras = "; ".join(filter(None, [row.origin, row.note]))
    if extras:
        words.append(f"[{extras}]")
    return "  " + "  ".join(filter(None, words))


def _gate_lines(gate: GateView) -> Iterator[str]:
    yield from filter(None, [gate.prompt, gate.approver])
    for label, data in gate.data:
        yield from _text_block(label, data.whole or data)  # text cannot be unfolded
    for step in gate.next:
        first, *others = step.text.split("\n")
        yield f"Next: {'↳ ' * step.depth}{step.name}: {first}"
        for line in (*others, *(f"({note})" for note in step.notes)):
            yield indent(line, " " * 8)


def _how_to_answer(view: RunView) -> str:
    """Text has no buttons, so it names the Python calls that do their work."""
    go_on = "approve()" if view.status == "needs_approval" else "respond(…)"
    name = view.state.options.name
    if name:
        return f"Answer with {name}.{go_on} or {name}.reject()."
    return f"Answer with NAME.{go_on} or NAME.reject(), where NAME holds the run, as in `%%lobster NAME`."


def _text_block(label: str, data: Excerpt) -> Iterator[str]:
    """An excerpt, indented under its label."""
    yield f"{label}:"
    table = (" | ".join(row) for row in (data.columns, *data.rows) if row)
    for part in (data.text, *table, data.cut):
        if part:
            yield indent(part, "  ")
