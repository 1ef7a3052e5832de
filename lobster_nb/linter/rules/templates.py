"""Other tools' template syntax."""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.language.references import FIELDS
from lobster_nb.language.shell.texts import stages_of
from lobster_nb.linter.linted_text import LintedText, Text
from lobster_nb.linter.registry import Fault, rule

_FOREIGN = re.compile(
    r"\$?\{\{-?\s*(?P<a>\$?\.?[\w.\[\]-]+)\s*(?P<filter>\|[^{}]*)?\}\}"
    r"|\$\{(?P<b>(?:args|inputs|params|steps|env|secrets)\.[\w.-]+)\}"
    r"|\$(?P<c>(?:args|inputs|params|steps)\.\w+(?:[.-]\w+)*|(?:env|secrets)\.[A-Z][A-Z\d_]+\b)"
    r"|\$\((?P<d>(?:args|inputs|params|steps)\.[\w.-]+|[\w-]+\.(?:stdout|json)(?:\.[\w.]+)?)\)",
    re.ASCII,
)
_PLACEHOLDER = re.compile(
    r"(?<![$%#@{\\])\{([\w-]+)\}|<%= *([\w-]+) *%>|(?<![%+])%([\w-]{3,})%", re.ASCII
)
_STATEMENT = re.compile(r"\{%-? *(?:if|for) ")
_ARG_ROOTS = ("args", "arg", "inputs", "input", "params", "parameters", "vars")
# These take `{{ }}` of their own, or are used to fill it in.
_HAS_OWN_TEMPLATES = re.compile(
    r"\b(sed|awk|perl|jq|yq|python3?|node|grep|docker|podman|helm|kubectl|gh|go|gomplate|ansible\S*"
    r"|jinja2?|j2|mustache|handlebars|cookiecutter)\b"
)
_HAS_OWN_BRACES = re.compile(r"\b(xargs|parallel|find|fd|rg|ruby|php|gojq|jaq|gawk)\b|(?i:graphql)")


@rule("foreign-template", "error")
def foreign_template(linted: LintedText) -> Iterator[Fault]:
    """An arg or a result is written in the syntax of Jinja, GitHub Actions or the like."""
    for text in [*linted.texts, *_prompts(linted)]:
        for match, offset in text.finditer(_FOREIGN):
            path = (match["a"] or match["b"] or match["c"] or match["d"]).lstrip("$.").split(".")
            meant, is_certain = _translate(linted, path)
            if meant is None or _is_another_programs(linted, text, match, path):
                continue
            runs_on = "{" not in meant and re.match(r"\.?\w", text.node.value[match.end() :])
            fixes = is_certain and _can_hold(text, meant) and not (match["filter"] or runs_on)
            message = f"Lobster does not fill in `{match[0]}`. {_advice(text, meant)}"
            yield Fault(offset, message, text.replace(match, meant) if fixes else [])
        if not ("<<" in text.node.value or _HAS_OWN_TEMPLATES.search(text.node.value)):
            yield from _doubtful(linted, text)
    for step in linted.steps:
        for node in step.node.walk() if "{{" in step.node.written else ():
            if node.style == "flow" and node.written.startswith("{{"):
                message = (
                    "YAML reads this as a mapping. Lobster's forms are `${arg}` and `$step.json`."
                )
                yield Fault(node.start, message)


def _doubtful(linted: LintedText, text: Text) -> Iterator[Fault]:
    """Forms that a program unknown to us may well read itself."""
    for _, offset in text.finditer(_STATEMENT):
        message = "Lobster has no `{% %}`. Use `when:` or `for_each:`."
        yield Fault(offset, message, severity="warning")
    for match, offset in text.finditer(_PLACEHOLDER):
        name = match[1] or match[2] or match[3]
        if name not in linted.args or _HAS_OWN_BRACES.search(text.node.value):
            continue
        if linted.quoting_at(text, match.start()) == "comment":
            continue
        advice = _advice(text, f"${{{name}}}")
        yield Fault(offset, f"Lobster does not fill in `{match[0]}`. {advice}", severity="warning")


def _can_hold(text: Text, reference: str) -> bool:
    return text.key != "prompt" and not (text.key == "when" and reference.startswith("${"))


def _advice(text: Text, meant: str) -> str:
    return f"Write `{meant}`." if _can_hold(text, meant) else "Nothing can be filled in here."


def _prompts(linted: LintedText) -> Iterator[Text]:
    for step in linted.steps:
        for key in step.node.fields.keys() & {"approval", "prompt", "input", "cwd"}:
            nodes = (node for node in step.node.fields[key].walk() if isinstance(node.value, str))
            yield from (Text(step, "cwd" if key == "cwd" else "prompt", node) for node in nodes)


def _translate(linted: LintedText, path: list[str]) -> tuple[str | None, bool]:
    """Lobster's spelling, if the path is about this workflow, and whether it is certain."""
    root, *rest = path
    if root in _ARG_ROOTS and rest and root not in linted.outline.names:
        is_declared = rest[0] in linted.args
        meant = f"${{{rest[0]}}}" if is_declared or root == "args" else None
        return meant, is_declared and len(rest) == 1
    if root in linted.args and not rest:
        return f"${{{root}}}", True
    if root in ("env", "secrets") and len(rest) == 1 and root not in linted.outline.names:
        return f"${rest[0]}", False
    name, *fields = rest if root == "steps" and rest else path
    if name not in linted.outline.names:
        return None, False
    if fields and fields[0] in FIELDS:
        return f"${name}.{'.'.join(fields)}", True
    is_loop_variable = name not in linted.outline.by_id
    if is_loop_variable:
        return ".".join([f"${name}.json", *fields]), False
    return (f"${name}.stdout" if fields or root == "steps" else None), False


def _is_another_programs(
    linted: LintedText, text: Text, match: re.Match[str], path: list[str]
) -> bool:
    value = text.node.value
    if match["c"] and path[0] in linted.outline.names:
        return True
    if match["c"] and re.search(rf"(--\w+|\bas) \$?{path[0]}\b(?!\.)", value):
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
    is_go = (match["a"] or "").startswith(".")
    return in_heredoc or is_go or _HAS_OWN_TEMPLATES.search(command) is not None
