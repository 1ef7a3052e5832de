"""`%%lobster` and `%lobster`. They only parse and delegate, and import little until used."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from IPython.core.completer import context_matcher
from IPython.core.interactiveshell import ExecutionInfo, InteractiveShell
from IPython.core.magic import no_var_expand

from lobster_nb.commands import overview
from lobster_nb.commands.cell_options import cell_parser
from lobster_nb.commands.parser import HelpWanted
from lobster_nb.errors import LobsterError, require_posix, within_limits
from lobster_nb.phrases import INTERRUPTED

if TYPE_CHECKING:
    from lobster_nb.notebook.workspace import Workspace


# The help of `%%lobster`. It is plain text, so that loading the extension stays quick.


# The end of `%%lobster?`, after the options.
CELL_REFERENCE = """
The body is one of:
  a workflow         a YAML or JSON mapping with `steps`
  a pipeline         stages joined by `|`, on one line or several
  a tool request     {"action": "run", "pipeline": ...}, as an agent sends it

An example. Run this in one cell:
  from lobster_nb import mock
  mock.command("inbox list", json={"count": 2})
  mock.command("inbox archive", json={"archived": 2}, guarded="review")
and this in the next:
  %%lobster tidy
  args:
    folder: {default: news}
  steps:
    - id: scan
      run: inbox list --folder "$LOBSTER_ARG_FOLDER"
    - id: review
      approval: Archive these?
      stdin: $scan.json
    - id: archive
      run: inbox archive
      stdin: $scan.json
      when: $review.approved && $scan.json.count > 0

The keys of a step:
  id                         its name in references
  run (or command)           shell text
  pipeline                   stages joined by `|`
  workflow, workflow_args    another workflow file, and its args
  approval, input            pause for a yes or no, or for a form
  for_each, steps            a loop; also item_var, index_var, batch_size and pause_ms
  parallel                   branches that run at the same time
  stdin, env, cwd            what the step is given, and where it runs
  when (or condition)        run the step only if this holds
  retry, timeout_ms          such as {max: 3}; a time limit
  on_error                   stop, continue or skip_rest

References:
  $scan.stdout, $scan.json.count    an earlier step's output, as text or as JSON
  $review.approved, $form.response  the answer at a gate
  $item.json                        the item, in a loop
  ${folder}                         an arg; in shell text, write "$LOBSTER_ARG_FOLDER"

Mocks (from lobster_nb import mock):
  mock.command("inbox list", json=[...])    a program, by its first words
  mock.tool("message", details={...})       a gateway tool; read it as $step.json.details
  mock.llm("classify", json={...})          a model's answer
  mock.step("fetch", stdout="...")          a whole step
  Each also takes stdout=, stderr=, exit_code= and guarded=, or decorates a function of a Call.
  mock.allow("git")                         let a program really run

A guard says that a call may happen only after an approval. It does not stop a run:
%lobster test NAME checks it on every path.
  guarded="review"    that very gate must have been approved
  guarded=True        some gate before the call must have been approved
  guarded=False       the call needs no approval, and the test does not warn of it

The sandbox, where your own scripts really run and their files are thrown away:
  mock.sandbox(files={...}, setup="...")    turn it on, with these files and this shell text first
  mock.http("GET https://...", json=[...])  a request; also takes status= and headers=

Short forms, which an export rewrites for real Lobster:
  inbox list --json | ...     a program as a stage
  $maxEmails                  a declared arg, in shell text
  prompt: beside approval:    the gate's prompt
  tool:, action:, args:       one call of a gateway tool

NAME is then a Run: .status, .output, .steps[id], .calls, .gate, .envelope, .approve(), .reject(),
.respond(value), .to_pandas() and .to_polars(). Next: %lobster test NAME, %lobster export NAME.
"""


class _Extension:
    """The extension's state in one shell. IPython tells it which cell is running."""

    def __init__(self, shell: InteractiveShell) -> None:
        self.shell = shell
        self.running: ExecutionInfo | None = None

    @cached_property
    def workspace(self) -> Workspace:
        from lobster_nb.notebook.workspace import Workspace

        return Workspace(self.shell, lambda: self.running)

    def note_cell(self, info: ExecutionInfo) -> None:
        self.running = info

    def forget_cell(self, _: object) -> None:
        self.running = None

    def cell(self, line: str, cell: str) -> None:
        from lobster_nb.notebook.cells import run_cell

        _briefly(lambda: run_cell(self.workspace, line, cell))

    def line(self, line: str) -> None:
        from lobster_nb.notebook.cells import run_verb

        _briefly(lambda: run_verb(self.workspace, line))

    def complete(self, context: Any) -> Any:
        """IPython asks this about every cell, so it leaves at once unless the text is ours."""
        is_our_cell = re.match(r"\s*%%lobster\s", context.full_text)
        is_our_line = context.text_until_cursor.lstrip().startswith("%lobster ")
        if not (is_our_cell or is_our_line):
            return {"completions": []}
        from lobster_nb.notebook.completion import complete

        return complete(context, self.shell.user_ns)


def _briefly(action: Callable[[], None]) -> None:
    """Run a magic so that help, an interrupt or the user's error shows no traceback."""
    try:
        with within_limits():
            action()
    except HelpWanted as wanted:
        print(wanted, end="")
    except KeyboardInterrupt as interrupt:
        lines = [f"KeyboardInterrupt: {INTERRUPTED}"]
        # IPython shows these lines in place of a traceback.
        interrupt._render_traceback_ = lambda: lines  # type: ignore[attr-defined]
        raise
    except LobsterError as error:
        raise error.with_traceback(None) from None


def register(shell: Any) -> None:
    """Add the magics, tab completion, and the display of runs and reports to a shell."""
    require_posix()
    extension = _Extension(shell)

    # IPython would otherwise fill in `$name` and `{name}` on the magic's line.
    @no_var_expand
    def cell_magic(line: str, cell: str) -> None:
        extension.cell(line, cell)

    @no_var_expand
    def line_magic(line: str) -> None:
        extension.line(line)

    @context_matcher(identifier="lobster_nb")  # type: ignore[untyped-decorator]
    def matcher(context: Any) -> Any:
        return extension.complete(context)

    cell_magic.__doc__ = cell_parser().format_help() + CELL_REFERENCE
    line_magic.__doc__ = overview(in_notebook=True)
    shell.register_magic_function(cell_magic, "cell", "lobster")
    shell.register_magic_function(line_magic, "line", "lobster")
    shell.events.register("pre_run_cell", extension.note_cell)
    shell.events.register("post_run_cell", extension.forget_cell)
    # Reloading the extension must replace our matcher, not add a second one.
    others = [
        m
        for m in shell.Completer.custom_matchers
        if getattr(m, "matcher_identifier", "") != "lobster_nb"
    ]
    shell.Completer.custom_matchers[:] = [matcher, *others]
    # By name, so that these classes are not imported before they are needed.
    displays = shell.display_formatter.ipython_display_formatter
    displays.for_type_by_name(
        "lobster_nb.runs.run",
        "Run",
        lambda run: _briefly(lambda: extension.workspace.show_run(run)),
    )
    displays.for_type_by_name(
        "lobster_nb.explorer.report",
        "Report",
        lambda report: _briefly(lambda: extension.workspace.show_report(report)),
    )
    displays.for_type_by_name(
        "lobster_nb.testing.answer_table",
        "AnswerTable",
        lambda table: _briefly(lambda: extension.workspace.show_answers(table)),
    )
