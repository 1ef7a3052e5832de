"""What an export shows.

What changed, and whether Lobster verified it, depend on the export before and on the machine. nbval
must not compare them, so they are only in a widget. The saved card follows it, and is hidden for as
long as the widget is there.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from lobster_nb.notebook.card import render
from lobster_nb.testing.changes import HEADINGS

if TYPE_CHECKING:
    from lobster_nb.exporter.export import Export
    from lobster_nb.notebook.card.live import LiveLine


def show_export(export: Export, line: LiveLine) -> None:
    """`line` is open only where HTML can be seen."""
    if not line.is_open:
        render.show(_text(export, live=True), None)
        return
    line.keep(export.full_headline, _html(export, live=True))
    aside = {"verification": export.verification}
    if export.news:
        aside["changes"] = "\n".join(export.news)
    render.show(_text(export, live=False), _html(export, live=False), aside)


def _html(export: Export, *, live: bool) -> str:
    return render._render("export.html", export=export, live=live, HEADINGS=HEADINGS)


def _text(export: Export, *, live: bool) -> str:
    lines = [export.full_headline, *export.news] if live else [export.headline]
    lines += export.notes
    for heading, text in export.handover.sections.items():
        lines += [f"{heading}:", text]
    lines += export.handover.remarks
    return "\n".join([*lines, export.verification if live else ""]).rstrip()
