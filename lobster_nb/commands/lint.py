"""`lint`: findings for files, folders and the cells of runs."""

from __future__ import annotations

import json
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lobster_nb import files
from lobster_nb.checks.finding import Finding, as_json
from lobster_nb.checks.lint import fix, lint_source
from lobster_nb.commands import cell_options
from lobster_nb.commands.frontend import Notebook, Outcome
from lobster_nb.commands.parser import Parser
from lobster_nb.errors import LobsterError
from lobster_nb.language.source import MAX_SOURCE_BYTES, Source
from lobster_nb.openclaw import pauses
from lobster_nb.phrases import counted, usual_line_end, with_line_ends_of
from lobster_nb.runs.run import Driver
from lobster_nb.versions import STABLE, version_key


def add_options(parser: Parser, in_notebook: bool) -> None:
    cell_options.add_paths(parser, "files or folders, or - for standard input", in_notebook)
    parser.add_argument("--fix", action="store_true", help="repair what is certain")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="with --fix, repair a file even if that changes what a paused run does",
    )
    parser.add_argument("--strict", action="store_true", help="also fail on a warning")
    parser.add_argument("--format", choices=["text", "json"], default="text")
    parser.add_argument(
        "--lobster",
        metavar="VERSION",
        default=STABLE,
        help=f"the Lobster to judge by (default: {STABLE}, as in the current OpenClaw)",
    )


def in_notebook(options: Namespace, notebook: Notebook) -> None:
    paths = notebook.paths_among(options.targets)
    findings, repaired = _lint_as_asked(paths, options)
    line_end = "\n" if options.format == "json" else None
    for name in options.targets:
        run = notebook.find_run(name)
        if run is None:
            continue
        source = Driver.of(run).state.source
        if options.fix and (text := fix(source)) != source.text:
            notebook.write_cell(f"%%lobster {notebook.cell_line(run) or name}\n{text.rstrip()}")
            source = replace(source, text=text)
            repaired.append(f"`{name}` in a new cell")
        findings += lint_source(
            source, as_cell=not source.is_file, lobster_version=options.lobster, edits_with=line_end
        )
    text, ok = _outcome(findings, repaired, options)
    if options.format == "json":
        notebook.show_text(text)
    else:
        notebook.show_findings(findings, _summary(findings, repaired), text)
    if options.strict and not ok:
        raise LobsterError(f"`--strict` allows no error or warning. {_summary(findings, [])}")


def in_terminal(options: Namespace) -> int:
    paths = [Path(each) for each in options.targets if each != "-"]
    findings, repaired = _lint_as_asked(paths, options)
    if "-" not in options.targets:
        return _outcome(findings, repaired, options).to_terminal()
    data = sys.stdin.buffer.read(MAX_SOURCE_BYTES + 1)
    source = Source.of_text(files.text_of(data, Path("stdin"), MAX_SOURCE_BYTES), "stdin")
    if options.fix:  # the repaired text takes standard output, as it does in other linters
        source = replace(source, text=fix(source))
        print(source.text, end="")
    line_end = "\n" if options.format == "json" else None
    findings += lint_source(source, lobster_version=options.lobster, edits_with=line_end)
    with cell_options.prints_kept_aside(options.fix):
        return _outcome(findings, repaired, options).to_terminal()


def _lint_as_asked(paths: Sequence[Path], options: Namespace) -> tuple[list[Finding], list[str]]:
    return lint_files(
        paths,
        repair=options.fix,
        overwrite=options.overwrite,
        lobster_version=options.lobster,
        with_edits=options.format == "json",
    )


def lint_files(
    paths: Sequence[Path],
    *,
    repair: bool,
    overwrite: bool = False,
    lobster_version: str = STABLE,
    with_edits: bool = False,
) -> tuple[list[Finding], list[str]]:
    """The findings that remain, and the files that were repaired."""
    version_key(lobster_version)  # refuse a malformed one before any file is repaired
    findings, repaired = [], []
    for path in files.workflow_files(paths):
        try:
            as_read, source = files.current_text(path), files.read_workflow(path)
        except LobsterError as error:  # one unreadable file must not hide the others' findings
            findings.append(Finding(files.shown(path), 1, 1, "syntax", "error", error.message))
            continue
        if repair and (text := fix(source)) != source.text:
            saved = with_line_ends_of(as_read or "", text)
            if not overwrite and (runs := pauses.derailed_runs(path, saved)):
                message = f"Nothing was repaired. {pauses.refusal('this file', runs)}"
                findings.append(Finding(source.label, 1, 1, "paused-run", "error", message))
            else:
                files.safe_write({path: files.if_unchanged(path, as_read, saved)})
                source = replace(source, text=text)
                repaired.append(source.label)
        line_end = usual_line_end(files.read_text(path)) if with_edits else None
        findings += lint_source(source, lobster_version=lobster_version, edits_with=line_end)
    return findings, repaired


def _summary(findings: Sequence[Finding], repaired: Sequence[str]) -> str:
    counts = Counter(finding.severity for finding in findings)
    parts = [counted(counts[kind], kind) for kind in ("error", "warning", "hint") if counts[kind]]
    repairs = "".join(f"Repaired {name}. " for name in repaired)
    return f"{repairs}{', '.join(parts) or 'No findings'}."


def _outcome(findings: Sequence[Finding], repaired: Sequence[str], options: Namespace) -> Outcome:
    failing = ("error", "warning") if options.strict else ("error",)
    ok = all(finding.severity not in failing for finding in findings)
    if options.format == "json":
        rows = [as_json(finding) for finding in findings]
        return Outcome(json.dumps(rows, indent=2, ensure_ascii=False), ok)
    return Outcome("\n".join([*map(str, findings), _summary(findings, repaired)]), ok)
