"""Other tools' template syntax.

Braces alone prove nothing, since many programs read templates of their own. So a form is reported
only if it names something in this workflow, and no program near it is known to read that form.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from lobster_nb.checks.finding import Finding, finding_at, rule
from lobster_nb.checks.text.linted_text import LintedText, Text
from lobster_nb.checks.text.pasting import how_to_write
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.language.outline import stages_of
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.program import GATE_STAGES
from lobster_nb.language.references import FIELDS

# Four spellings of a path: `{{ args.x }}`, `${args.x}`, `$args.x` and `$(args.x)`.
_FOREIGN = re.compile(
    r"\$?\{\{-?\s*(?P<mustache>\$?\.?[\w.\[\]-]+)\s*(?P<filter>\|[^{}]*)?\}\}"
    r"|\$\{(?P<braced>(?:args|inputs|params|steps|env|secrets)\.[\w.-]+)\}"
    r"|\$(?P<bare>(?:args|inputs|params|steps)\.\w+(?:[.-]\w+)*|(?:env|secrets)\.[A-Z][A-Z\d_]+\b)"
    r"|\$\((?P<bracketed>(?:args|inputs|params|steps)\.[\w.-]+|[\w-]+\.(?:stdout|json)(?:\.[\w.]+)?)\)",
    re.ASCII,
)
# `{x}`, `<%= x %>` and `%x%`.
_PLACEHOLDER = re.compile(
    r"(?<![$%#@{\\])\{([\w-]+)\}|<%= *([\w-]+) *%>|(?<![%+])%([\w-]{3,})%", re.ASCII
)
# `{args.x}` or `{fetch.json.n}`, as in a Python format string.
_FORMAT_FIELD = re.compile(r"(?<![$%#@{\\])\{([\w-]+(?:\.[\w-]+)+)\}", re.ASCII)
_ANY_MUSTACHE = re.compile(r"\$?\{\{[^{}\n]+\}\}")
_STATEMENT = re.compile(r"\{%-? *(?:if|for) ")
# What other tools call a workflow's args.
_ARG_ROOTS = ("args", "arg", "inputs", "input", "params", "parameters", "vars")
# These take `{{ }}` of their own, or are used to fill it in.
_HAS_OWN_TEMPLATES = re.compile(
    r"\b(sed|awk|perl|jq|yq|python3?|node|grep|docker|podman|helm|kubectl|gh|go|gomplate|ansible\S*"
    r"|jinja2?|j2|mustache|handlebars|cookiecutter)\b"
)
# Those among them that fill in a template from variables, or that look for its placeholders.
_RENDERS = re.compile(
    r"\b(sed|awk|perl|grep|helm|gomplate|ansible\S*|jinja2?|j2|mustache|handlebars|cookiecutter)\b"
    r"|(?i:render|templat)|\b(replace|g?sub)\("
)
_MAY_RENDER_INPUT = re.compile(rf"{_RENDERS.pattern}|{_HAS_OWN_TEMPLATES.pattern}")
# These give single braces a meaning.
_HAS_OWN_BRACES = re.compile(r"\b(xargs|parallel|find|fd|rg|ruby|php|gojq|jaq|gawk)\b|(?i:graphql)")


@rule("foreign-template", "error")
def foreign_template(linted: LintedText) -> Iterator[Finding]:
    """An arg, a variable or a result is written in the syntax of Jinja, GitHub Actions or the like."""
    for text in [*linted.texts, *_prompts(linted)]:
        yield from _foreign_paths(linted, text)
        yield from _format_fields(linted, text)
        if not ("<<" in text.node.value or _HAS_OWN_TEMPLATES.search(text.node.value)):
            yield from _doubtful(linted, text)
    yield from _in_questions(linted)
    # An unquoted value that starts with `{{` is no string, so it is not among the texts.
    for step in linted.steps:
        if "{{" not in step.node.written:
            continue
        for node in step.node.walk():
            if node.style == "flow" and node.written.startswith("{{"):
                message = (
                    "YAML reads this as a mapping. Lobster's forms are `${arg}` and `$step.json`."
                )
                yield finding_at(node.start, message)


def _foreign_paths(linted: LintedText, text: Text) -> Iterator[Finding]:
    """Each path to an arg or a result that is spelt as in another tool."""
    for match, offset in text.finditer(_FOREIGN):
        written = match["mustache"] or match["braced"] or match["bare"] or match["bracketed"]
        path = written.lstrip("$.").split(".")
        if variable := _variable_named(linted, text, path):
            if not _fills_in_variables(linted, text, match, path):
                yield _as_variable(linted, text, match, variable)
            continue
        meant, is_certain = _translate(linted, path)
        if meant is None or _is_for_another_program(linted, text, match, path):
            continue
        # A reference has no closing brace, so a word that follows would become a part of it.
        runs_on = "{" not in meant and re.match(r"\.?\w", text.node.value[match.end() :])
        edits = []
        if is_certain and _can_hold(text, meant) and not (match["filter"] or runs_on):
            edits = text.replace(match, meant)
        advice = _advice(linted, text, match.start(), meant)
        yield finding_at(offset, f"Lobster does not fill in `{match[0]}`. {advice}", edits)


def _variable_named(linted: LintedText, text: Text, path: list[str]) -> str | None:
    """The key of `env` that a path such as `DEPOT` or `env.DEPOT` means here."""
    *roots, name = path
    is_taken = path[0] in linted.args or path[0] in linted.outline.names
    if roots not in ([], ["env"]) or is_taken or not re.fullmatch(r"[A-Za-z_]\w*", name):
        return None
    return name if name in (linted.env_of(text) or linted.outline.root.entries("env")) else None


def _fills_in_variables(
    linted: LintedText, text: Text, match: re.Match[str], path: list[str]
) -> bool:
    """Whether a program may fill in this name of a variable, as `env` is how it would get the value."""
    if text.key in ("stdin", "env"):
        steps = [text.step] if text.step else linted.steps
        commands = (step.shell or step.pipeline for step in steps)
        return any(each and _MAY_RENDER_INPUT.search(each.value) for each in commands)
    if not text.is_shell:
        return _is_for_another_program(linted, text, match, path)
    quoting, value = linted.quoting_at(text, match.start()), text.node.value
    if quoting == "bare":  # a template for a program would be in quotes
        return False
    if (match["mustache"] or "").startswith(".") or (match["bare"] and "jq" in value):
        return True
    is_written_out = "<<" in value[: match.start()] and ">" in value
    return quoting == "comment" or is_written_out or _RENDERS.search(value) is not None


def _as_variable(linted: LintedText, text: Text, match: re.Match[str], name: str) -> Finding:
    quoting, value = linted.quoting_at(text, match.start()), text.node.value
    spellings = {"bare": f'"${name}"', "double": f"${{{name}}}", "single": f"'\"${name}\"'"}
    advice, edits = f"Only a shell reads `env`. Make it an arg, and write `${{{name}}}`.", []
    if text.key in ("prompt", "when"):
        advice = "Nothing can be filled in here."
    elif quoting in spellings:
        advice = f"Write `{spellings[quoting]}`."
        # In quoted code, the value would be pasted into that code.
        is_code = quoting != "bare" and re.search(r"<<|\s-\w*[ce]\s|\b(jq|eval)\b", value)
        if match.re is _FOREIGN and not (match["filter"] or is_code):
            edits = text.replace(match, spellings[quoting])
    elif text.is_shell:
        advice = f"Read the variable `{name}` there."
    elif text.key == "pipeline":
        advice = f'Read it as `"${name}"` in `exec --shell`, or make it an arg: `${{{name}}}`.'
    message = f"Lobster does not fill in `{match[0]}`. {advice}"
    return finding_at(text.node.offset_of(match.start()), message, edits)


def _format_fields(linted: LintedText, text: Text) -> Iterator[Finding]:
    """Each path to an arg or a result in single braces, unless it may be a program's own code."""
    value = text.node.value
    has_reader = "<<" in value or _HAS_OWN_TEMPLATES.search(value) or _HAS_OWN_BRACES.search(value)
    for match, offset in text.finditer(_FORMAT_FIELD):
        meant, _ = _translate(linted, match[1].split("."))
        quoting = linted.quoting_at(text, match.start())
        if meant is None or quoting == "comment":
            continue
        if has_reader and quoting != "bare" and text.key != "prompt":
            continue
        if text.key == "stdin" and "\n" in value.strip():  # it may be a script
            continue
        advice = _advice(linted, text, match.start(), meant)
        yield finding_at(
            offset, f"Lobster does not fill in `{match[0]}`. {advice}", severity="warning"
        )


def questions(linted: LintedText) -> Iterator[Text]:
    """What each gate asks, however the step spells it."""
    for step in linted.steps:
        nodes = [step.node.entries(key).get("prompt") for key in ("approval", "input")]
        if step.is_gate:
            nodes += [step.node.string("approval"), step.node.string("prompt")]
        for node in nodes:
            if node and isinstance(node.value, str):
                yield Text(step, "prompt", node)


def _in_questions(linted: LintedText) -> Iterator[Finding]:
    """Any other `{{ }}` in a question. Only a person reads it, so no program can be meant."""
    spans = [(text, 0, len(text.node.value)) for text in questions(linted)]
    for step, node, stage, _ in linted.stages:
        if stage.name in GATE_STAGES:
            spans.append((Text(step, "pipeline", node), stage.start, stage.end))
    for text, start, end in spans:
        reported = {fault.offset for fault in _foreign_paths(linted, text)}
        for match in _ANY_MUSTACHE.finditer(text.node.value, start, end):
            offset = text.node.offset_of(match.start())
            if offset not in reported:
                message = (
                    f"Lobster does not fill in `{match[0]}`, so the question shows it as typed. "
                    "Ask in fixed words, and show the data with `stdin: $step.json`."
                )
                yield finding_at(offset, message, severity="warning")


def _doubtful(linted: LintedText, text: Text) -> Iterator[Finding]:
    """Forms that a program unknown to us may well read itself."""
    for _, offset in text.finditer(_STATEMENT):
        message = "Lobster has no `{% %}`. Use `when:` or `for_each:`."
        yield finding_at(offset, message, severity="warning")
    for match, offset in text.finditer(_PLACEHOLDER):
        name = match[1] or match[2] or match[3]
        variable = _variable_named(linted, text, [name]) if text.is_shell else None
        if not (name in linted.args or variable) or _HAS_OWN_BRACES.search(text.node.value):
            continue
        if linted.quoting_at(text, match.start()) == "comment":
            continue
        if variable:
            yield replace(_as_variable(linted, text, match, variable), severity="warning")
            continue
        advice = _advice(linted, text, match.start(), f"${{{name}}}")
        yield finding_at(
            offset, f"Lobster does not fill in `{match[0]}`. {advice}", severity="warning"
        )


def _can_hold(text: Text, reference: str) -> bool:
    """Whether Lobster would expand this here. A prompt takes nothing, and a condition no arg."""
    return text.key != "prompt" and not (text.key == "when" and reference.startswith("${"))


def _advice(linted: LintedText, text: Text, index: int, meant: str) -> str:
    if _can_hold(text, meant):
        return how_to_write(linted, text, index, meant)
    return "Nothing can be filled in here."


def _prompts(linted: LintedText) -> Iterator[Text]:
    """The strings beside `linted.texts` in which people write templates: prompts and `cwd`."""
    kinds = {"approval": "prompt", "prompt": "prompt", "input": "prompt", "cwd": "cwd"}
    for step in linted.steps:
        for key, kind in kinds.items():
            if key not in step.node.fields:
                continue
            for node in step.node.fields[key].walk():
                if isinstance(node.value, str):
                    yield Text(step, kind, node)


def _translate(linted: LintedText, path: list[str]) -> tuple[str | None, bool]:
    """Lobster's spelling, if the path is about this workflow, and whether it is certain."""
    root, *rest = path
    is_step = root in linted.outline.names
    # `inputs.x` and the like may be anybody's, so they count only if `x` is declared here.
    if root in _ARG_ROOTS and rest and not is_step:
        is_declared = rest[0] in linted.args
        if not is_declared and root != "args":
            return None, False
        return f"${{{rest[0]}}}", is_declared and len(rest) == 1
    if root in linted.args and not rest:
        return f"${{{root}}}", True
    if root in ("env", "secrets") and len(rest) == 1 and not is_step:
        return f"${rest[0]}", False
    return _translate_result(linted, path)


def _translate_result(linted: LintedText, path: list[str]) -> tuple[str | None, bool]:
    """As `_translate`, for a path such as `fetch.json.n` or `steps.fetch.output`."""
    name, *fields = path
    if name == "steps" and fields:
        name, *fields = fields
    if name not in linted.outline.names:
        return None, False
    if fields and fields[0] in FIELDS:
        return f"${name}.{'.'.join(fields)}", True
    is_loop_variable = name not in linted.outline.by_id
    if is_loop_variable:
        return ".".join([f"${name}.json", *fields]), False
    if fields or path[0] == "steps":
        return f"${name}.stdout", False
    return None, False  # a lone word may match a step's id by chance


def _is_for_another_program(
    linted: LintedText, text: Text, match: re.Match[str], path: list[str]
) -> bool:
    """Whether something will read the match as it stands, so that it is no mistake.

    In a pipeline, the `template` and `map` stages fill in `{{ }}` themselves. In shell text, a
    here-document, a Go template (`{{.Name}}`) or a program such as sed gets the benefit of the
    doubt, unless the path plainly names one of this workflow's args or steps.
    """
    value = text.node.value
    # `$args.x` is a true reference if a step is called `args`, and jq's own if jq binds that name.
    if match["bare"] and path[0] in linted.outline.names:
        return True
    if match["bare"] and re.search(rf"(--\w+|\bas) \$?{path[0]}\b(?!\.)", value):
        return True
    is_plainly_ours = path[0] in ("args", "steps") and len(path) > 1
    if text.key == "pipeline" and text.step and not is_plainly_ours:
        stages = (stage for stage in stages_of(text.step) if stage.name in ("template", "map"))
        if any(stage.start <= match.start() < stage.end for stage in stages):
            return True
    if not (text.is_shell or text.key == "pipeline"):
        return False
    if linted.quoting_at(text, match.start()) == "comment":
        return True
    if is_plainly_ours and (path[1] in linted.args or path[1] in linted.outline.names):
        return False
    in_heredoc = "<<" in value[: value.rfind("\n", 0, match.start()) + 1]
    command = re.split(r"[\n;]|&&", value[: match.start()])[-1]
    is_go = (match["mustache"] or "").startswith(".")
    return in_heredoc or is_go or _HAS_OWN_TEMPLATES.search(command) is not None


# A shell's `$(…)` or backticks, in text that no shell reads.
#
# A pipeline's quoting looks like a shell's, so people expect the rest of a shell too. The text may
# also be meant as it stands, as in a prompt about code, so these are warnings.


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
def command_not_run(linted: LintedText) -> Iterator[Finding]:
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


def _fault(offset: int, match: re.Match[str], advice: str) -> Finding:
    form = "this command in backticks" if match[0].startswith("`") else "this `$(…)`"
    return finding_at(offset, f"No shell runs {form}, so it is sent as typed. {advice}")
