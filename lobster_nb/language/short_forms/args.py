"""`$name` for a declared arg, in shell text."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.language.outline import Outline, StepOutline
from lobster_nb.language.references import ARG, REFERENCE, arg_variable
from lobster_nb.language.shell.script import Script, Variable, read_script
from lobster_nb.language.shell.texts import shell_texts
from lobster_nb.language.short_forms.form import ShortForm
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit


def bare_args(step: StepOutline, outline: Outline) -> Iterator[ShortForm]:
    """Each `$name` that means an arg. It is rewritten to the arg's environment variable.

    The value is never pasted into the text, so it cannot be read as shell code.
    """
    if not outline.args:
        return
    env = outline.env_of(step)
    for shell in shell_texts(step):
        if "$" not in shell.text:
            continue
        # Reading a script costs an import, so first see whether it can hold an arg at all.
        words = set(re.findall(r"\w+", ARG.sub("", shell.text)))
        names = (words & outline.args.keys()) - env.keys()
        if not names:
            continue
        script = read_script(shell.text)
        uses = list(_uses(script, names, outline))
        if not uses:
            continue
        # Two args can share a variable, as `a_b` and `A_B` do. Those go through `env:`.
        variables = [arg_variable(name) for name in outline.args]
        shared = {u.name for u in uses if variables.count(arg_variable(u.name)) > 1}
        if shared:
            entry = splice.add_env(step.node, {name: f"${{{name}}}" for name in sorted(shared)})
            edits = []
            if entry:
                edits.append(entry)
        else:
            edits = shell.edit(_renames(script, uses))
        for use in uses:
            yield ShortForm(
                "bare-arg",
                shell.offset_of(use.start - 1),
                f"Lobster sets no `${use.name}`, so the arg arrives empty. "
                f'Write `"${arg_variable(use.name)}"`.',
                edits,
            )


def _uses(script: Script, names: set[str], outline: Outline) -> Iterator[Variable]:
    """The variables with an arg's name that neither Lobster fills in nor the script has set."""
    for variable in script.variables:
        reference = REFERENCE.match(script.text, variable.start - 1)
        is_lobsters = ARG.match(script.text, max(variable.start - 2, 0)) or (
            reference and reference[1] in outline.names
        )
        is_arg = variable.name in names and arg_variable(variable.name)
        if is_arg and not is_lobsters and not script.is_assigned(variable):
            yield variable


def _renames(script: Script, uses: list[Variable]) -> list[Edit]:
    """Edits of the script that make each use read the arg's variable.

    A bare `$name` also gets double quotes, so that a value with blanks stays one word.
    """
    # A variable that the script may change keeps its name, and starts with the arg's value.
    changed = sorted({use.name for use in uses if use.name in script.assignments})
    edits = []
    if changed:
        separator = "; "
        if "\n" in script.text.strip():
            separator = "\n"
        opening = "".join(f'{name}="${arg_variable(name)}"{separator}' for name in changed)
        edits.append(Edit(0, 0, opening))
    for use in uses:
        if use.name in changed:
            continue
        variable = str(arg_variable(use.name))
        if script.text[use.start - 1] == "$" and script.quoting_at(use.start) == "bare":
            edits.append(Edit(use.start - 1, use.end, f'"${variable}"'))
        else:
            edits.append(Edit(use.start, use.end, variable))
    return edits
