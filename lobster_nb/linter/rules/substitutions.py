"""A shell's `$(…)` or backticks, in text that no shell reads.

A pipeline's quoting looks like a shell's, so people expect the rest of a shell too. The text may
also be meant as it stands, as in a prompt about code, so these are warnings.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.language.pipeline import Stage
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.registry import Fault, rule
from lobster_nb.linter.rules.templates import questions

# A command starts with a program's name or `<`, which `$(args.x)` and `$('#id')` do not. Backticks
# mostly mark code in prose, so they count only around a program that is used for what it prints.
_SUBSTITUTION = re.compile(
    r"(?<!\\)\$\( *(?:<|\.{0,2}/|[a-z][\w-]*+(?:[ )/]|\.(?:sh|py)\b))"
    r"|(?<![\\`])`(?:(?:cat|curl|echo|printf|jq|date) [^`\n]+|date(?=`(?! \w))|pwd|whoami|hostname)`"
)
# These programs, and these tools of the gateway, may hand their text to a shell or read `$(` too.
_INTERPRETS = re.compile(
    r"\b((ba|da|z|k|s)?sh|[gmn]?awk|perl|ruby|php|python[\d.]*|node|make|sed|grep|rg|jq)\b"
)
_TOOLS_WITH_A_SHELL = ("exec", "bash", "process", "nodes", "cron")
_RUN_IT_FIRST = "Run the command in an earlier step,"
_AS_STDIN = f"{_RUN_IT_FIRST} and give this one its output with `stdin: $step.stdout`."
_AS_REFERENCE = f"{_RUN_IT_FIRST} and put `$step.stdout` here."


@rule("command-not-run", "warning")
def command_not_run(linted: LintedText) -> Iterator[Fault]:
    """A `$(…)` or a command in backticks stands where no shell reads it, so it is sent as typed."""
    for _, node, stage, _ in linted.stages:
        if _may_reach_a_shell(stage):
            continue
        for match in _SUBSTITUTION.finditer(node.value, stage.start, stage.end):
            yield _fault(node.offset_of(match.start()), match, _advice_for(stage))
    for text in linted.texts:
        if text.step is None or text.step.get("tool") in _TOOLS_WITH_A_SHELL:
            continue
        for match, offset in text.finditer(_SUBSTITUTION):
            # A longer `stdin` may be a script for the step to run.
            is_whole_input = text.key == "stdin" and re.fullmatch(r"\$\(.*\)", text.node.value)
            if text.key in ("args", "workflow_args") or is_whole_input:
                yield _fault(offset, match, _AS_REFERENCE)
    for text in questions(linted):
        for match, offset in text.finditer(_SUBSTITUTION):
            if match[0].startswith("$"):  # a question may well quote the command that it is about
                yield _fault(offset, match, _AS_STDIN)


def _may_reach_a_shell(stage: Stage) -> bool:
    if stage.name not in BUILT_IN or stage.shell_word:
        return True
    if stage.name == "exec":
        return any(_INTERPRETS.fullmatch(word.value.split("/")[-1]) for word in stage.positional)
    return stage.option("tool") in _TOOLS_WITH_A_SHELL


def _advice_for(stage: Stage) -> str:
    if stage.name == "exec":
        return "Use `exec --shell '…'`."
    if stage.name in INVOKE_STAGES:
        return f"{_RUN_IT_FIRST} and put `$step.stdout` in the `args` of a `tool:` step."
    return _AS_STDIN


def _fault(offset: int, match: re.Match[str], advice: str) -> Fault:
    form = "this `$(…)`"
    if match[0].startswith("`"):
        form = "this command in backticks"
    return Fault(offset, f"No shell runs {form}, so it is sent as typed. {advice}")
