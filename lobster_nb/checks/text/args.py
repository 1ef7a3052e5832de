"""Args and variables that do not arrive as the author expects.

An arg arrives in two ways: Lobster pastes it in place of `${name}`, and it sets the variable
`LOBSTER_ARG_NAME` for the shell. No variable carries a step's result. Values outside shell text,
such as those of `env` and `cwd`, are read by no shell, so `$HOME` and `~` mean nothing there.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText, Text
from lobster_nb.checks.text.pasting import how_to_write
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.language.outline import script_word, stages_of
from lobster_nb.language.references import ARG, arg_variable
from lobster_nb.language.yaml import splice
from lobster_nb.phrases import closest

# `${NAME}` or `$NAME`. The third group catches a `.x` after it, which may make it a reference.
_VARIABLE = re.compile(r"(?<![\\$])\$(?:\{([A-Za-z_]\w*)\}|([A-Za-z_]\w*+)(\.\w)?)", re.ASCII)
_ARG_VARIABLE = re.compile(r"\bLOBSTER_ARG_\w+", re.ASCII)
# Names under which people expect to find a step's result.
_STEP_VARIABLE = re.compile(
    r"\bLOBSTER_(?:STEPS?|PREV|PREVIOUS|OUTPUT|STDIN|STDOUT|RESULT|ITEM)(?:_\w+)?\b"
)
# Variables that a shell has anyway, so that reading one is no slip for an arg of that name.
_AMBIENT = {"HOME", "USER", "PATH", "PWD", "SHELL", "LANG", "TMPDIR", "TZ", "HOSTNAME", "TERM"}


def _by_variable(linted: LintedText) -> dict[str, str]:
    """The name of the arg behind each `LOBSTER_ARG_…` variable."""
    return {variable: name for name in linted.args if (variable := arg_variable(name))}


def _is_set(linted: LintedText, text: Text, name: str) -> bool:
    """Whether `env:` or the text itself, in shell or in a script inside it, sets the name."""
    env = linted.env_of(text)
    word, binders = re.escape(name), "read|for|getopts|let|const|local"
    sets_it = rf"(?<![\w$]){word}\s*=|\b(?:{binders})\b[^;\n|]*(?<![${{])\b{word}\b"
    return name in env or re.search(sets_it, text.node.value) is not None


def _in_shell_text(text: Text, index: int) -> bool:
    """Whether a shell reads this place: in `run`, in `exec --shell`, or in a program as a stage."""
    if text.key != "pipeline" or text.step is None:
        return text.is_shell
    for stage in stages_of(text.step):
        shell = script_word(stage)
        if shell and shell.start <= index < shell.end:
            return True
        if not shell and stage.name not in BUILT_IN and stage.start <= index < stage.end:
            return True
    return False


@rule("unknown-arg", "error")
def unknown_arg(linted: LintedText) -> Iterator[Finding]:
    """A name is used as an arg, but no such arg is declared, so it is empty."""
    variables = _by_variable(linted)
    for text in linted.texts:
        for match, offset in text.finditer(_ARG_VARIABLE):
            if match[0] not in variables and not _is_set(linted, text, match[0]):
                suffixes = [variable.removeprefix("LOBSTER_ARG_") for variable in variables]
                meant = closest(match[0].removeprefix("LOBSTER_ARG_"), suffixes)
                yield _undeclared(offset, f"${match[0]}", meant and f"$LOBSTER_ARG_{meant}")
        if text.key not in ("when", "env"):
            yield from _unknown_in_braces(linted, text)
    for name, offset in _unset_variables(linted):
        # `$CITY`, `$ARG_CITY` and `$LOBSTER_ARGS_CITY` are all guesses at `$LOBSTER_ARG_CITY`.
        full = "LOBSTER_ARG_" + re.sub("^(LOBSTER_)?(ARGS?_)?", "", name)
        if full in variables and name not in (full, *_AMBIENT, *linted.args, "LOBSTER_ARGS_JSON"):
            message = f'Lobster sets no `${name}`. For the arg, write `"${full}"`.'
            yield finding_at(offset, message, severity="warning")


def _unset_variables(linted: LintedText) -> Iterator[tuple[str, int]]:
    """The variables that shell text reads, with no default, and that the workflow never sets."""
    for shell, script in linted.shells:
        for use in script.variables:
            # `${x:-…}` has a default, and `$x.json` or `$x-y` may be the start of a reference.
            is_plain = not re.compile(r":-|\.\w|-\w").match(shell.text, use.end)
            if is_plain and not _is_set(linted, Text(shell.step, "run", shell.node), use.name):
                yield use.name, shell.offset_of(use.start - 1)


def _unknown_in_braces(linted: LintedText, text: Text) -> Iterator[Finding]:
    """Each `${name}` that looks like an arg and is none.

    The shell has the same spelling for its variables, so a name in capitals is let through. So is,
    in shell text, one that resembles no arg and that may come from elsewhere: it stands where the
    shell expands nothing, or the text loads other files, or it is a name such as `http_proxy`.
    """
    for match, offset in text.finditer(ARG):
        name = match[1]
        if name in linted.args or not re.search("[a-z]", name) or _is_set(linted, text, name):
            continue
        meant = closest(name, linted.args)
        if _in_shell_text(text, match.start()):
            is_foreign = linted.quoting_at(text, match.start()) not in ("bare", "double", None)
            may_be_ambient = re.search(
                r"(?m)^\s*(\.|source|eval) |_proxy\}|\w-\w*\}", text.node.value
            )
            if not meant and (is_foreign or may_be_ambient):
                continue
        if meant and (text.is_shell or text.key == "pipeline"):
            advice = how_to_write(linted, text, match.start(), f"${{{meant}}}")
            message = f"No arg gives `{match[0]}` a value. Did you mean `{meant}`? {advice}"
            yield finding_at(offset, message)
        else:
            yield _undeclared(offset, match[0], meant and f"${{{meant}}}")


def _undeclared(offset: int, written: str, meant: str | None) -> Finding:
    """An error if a declared arg was meant. Otherwise a warning, as a caller may pass any arg."""
    if meant:
        return finding_at(offset, f"No arg gives `{written}` a value. Did you mean `{meant}`?")
    message = f"`{written}` has no value unless the caller passes one. Declare it under `args`."
    return finding_at(offset, message, severity="warning")


@rule("arg-value", "warning")
def arg_value(linted: LintedText) -> Iterator[Finding]:
    """An arg has no default, or one that does not survive being turned into text."""
    variables = _by_variable(linted)
    # An arg that no text reads cannot arrive wrongly.
    used = set()
    for text in linted.texts:
        used |= set(ARG.findall(text.node.value))
        used |= {variables.get(variable) for variable in _ARG_VARIABLE.findall(text.node.value)}
    for name, node in linted.args.items():
        default = node.fields.get("default")
        if name not in used or not isinstance(node.value, dict | None):
            continue
        if default is None:
            message = f"If the caller leaves `{name}` out, the run goes on with it empty. Add a `default`."
            yield finding_at(
                linted.outline.root.fields["args"].keys[name].start, message, severity="hint"
            )
        elif default.value is None:
            yield finding_at(
                default.start, f'`{name}` arrives as the text "null". For nothing, write `""`.'
            )
        elif any(isinstance(part.value, dict) for part in default.walk()):
            message = f'`{name}` arrives as "[object Object]". Read it from `$LOBSTER_ARGS_JSON`.'
            yield finding_at(default.start, message)


@rule("invented-variable", "error")
def invented_variable(linted: LintedText) -> Iterator[Finding]:
    """Shell text reads a step's result from a variable that Lobster does not set."""
    for text in linted.texts:
        for match, offset in text.finditer(_STEP_VARIABLE):
            if not _is_set(linted, text, match[0]):
                yield finding_at(
                    offset,
                    f"Lobster never sets `{match[0]}`, so it is empty. "
                    "Pass a result in with `stdin: $step.stdout`, or through `env:`.",
                )
    for name, offset in _unset_variables(linted):
        # A step's id, alone or dressed up as in `$STEP_BUILD_STDOUT`.
        guess = re.fullmatch(r"(?:STEPS?_)?(\w+)_(?:STDOUT|JSON|OUTPUT)", name)
        step = guess[1].lower() if guess else name
        if step in linted.outline.by_id and name not in linted.args:
            message = f"Lobster sets no `${name}`. Pass the result in with `stdin: ${step}.stdout`."
            yield finding_at(offset, message, severity="warning")


@rule("dropped-env", "error")
def dropped_env(linted: LintedText) -> Iterator[Finding]:
    """An `env:` value is not text, so Lobster leaves the variable unset."""
    for holder in linted.workflow_and_steps:
        env = holder.fields.get("env")
        if env and env.value and not isinstance(env.value, dict):
            yield finding_at(
                env.start, "Lobster reads `env` only as a mapping. Write `NAME: value`."
            )
        for name, node in holder.entries("env").items():
            if isinstance(node.value, str) or name == "<<":  # `unknown-key` reports a merge
                continue
            effect = f"Lobster drops values that are not text, so `{name}` is not set."
            if isinstance(node.value, int | float):
                # Quote what was typed and not its value, so that `1.10` does not become `1.1`.
                written = (node.anchor or node).written
                edits = [splice.set_value(node, written)]
                yield finding_at(node.start, f'{effect} Write `"{written}"`.', edits)
            else:
                yield finding_at(node.start, f"{effect} Put it in quotes.")


@rule("variable-not-expanded", "error")
def variable_not_expanded(linted: LintedText) -> Iterator[Finding]:
    """A `$VARIABLE` stands where no shell reads it, so it stays as typed."""
    variables = _by_variable(linted)
    for text in (*linted.texts, *_folders(linted)):
        if text.is_shell or text.key == "when":
            continue
        if text.key == "cwd" and text.node.value.startswith("~"):
            yield finding_at(
                text.node.start, "Lobster does not expand `~` in `cwd`. Write the full path."
            )
        if text.key == "env" and re.fullmatch(r"\$\([a-z].*\)", text.node.value):
            yield finding_at(
                text.node.start, "No shell runs this `$(…)`. Move it into the command."
            )
        for match, offset in text.finditer(_VARIABLE):
            name = match[1] or match[2]
            is_lobsters = match[1] in linted.args or (match[3] and name in linted.outline.names)
            if not (is_lobsters or _in_shell_text(text, match.start())):
                arg = variables.get(name)
                if arg is None and name in linted.args:
                    arg = name
                yield from _unexpanded(linted, text, match, offset, arg)


def _folders(linted: LintedText) -> Iterator[Text]:
    """The `cwd` of the workflow and of each step."""
    for holder in linted.workflow_and_steps:
        node = holder.string("cwd")
        if node:
            yield Text(None, "cwd", node)


def _unexpanded(
    linted: LintedText, text: Text, match: re.Match[str], offset: int, arg: str | None
) -> Iterator[Finding]:
    """The fault of a `$name` outside shell text, if it means this arg or looks like a variable."""
    name, value = match[1] or match[2], text.node.value
    # A pipeline may hand `$name` to a program that has variables of its own.
    if text.key == "pipeline" and re.search(r"\b(jq|awk|sh|bash|perl)\b", value):
        return
    if arg:
        meant = f"${{{arg}}}"
        edits = text.replace(match, meant + (match[3] or "")) if ARG.fullmatch(meant) else []
        advice = how_to_write(linted, text, match.start(), meant)
        yield finding_at(offset, f"Lobster leaves `${name}` as typed here. {advice}", edits)
        return
    # In a longer text for a program to read, or inside a word, a `$` is probably meant as it is.
    is_prose = text.key in ("stdin", "args") and value.strip() != match[0]
    is_inside_a_word = value[: match.start()][-1:].isalnum()
    if name.isupper() and not (is_prose or is_inside_a_word):
        yield finding_at(
            offset,
            f"Lobster leaves `${name}` as typed here. Read it in shell text, which inherits it.",
        )
