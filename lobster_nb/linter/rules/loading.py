"""Files that do not load, or that YAML reads differently from how they look.

Shell text and conditions use `!` and `#`, which YAML acts on first in an unquoted value. The file
then loads, but with a part of the value gone, so those rules look at the text around the node.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from lobster_nb.language.shell.script import ShellWord
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.linter.linted_text import LintedText
from lobster_nb.linter.registry import Fault, rule
from lobster_nb.tools.secrets import Names, places_in

# What word processors and chat programs put in place of a space, an opening quote and `--`.
_ODD_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u3000]")
_CURLY_QUOTE = re.compile(r"(?<![^\s=])[“‘]")
_LONG_DASH = re.compile(r"(?<=\s)[–—](?=[a-z])")


@rule("syntax", "error")
def syntax(linted: LintedText) -> Iterator[Fault]:
    """The file is not YAML or JSON that Lobster's parser accepts."""
    if linted.syntax_error:
        yield Fault(linted.syntax_error.offset, linted.syntax_error.message)
    if linted.source.is_json and linted.source.had_bom:
        yield Fault(0, "Lobster cannot read JSON that starts with a BOM. Save it without one.")


@rule("invalid", "error")
def invalid(linted: LintedText) -> Iterator[Fault]:
    """Lobster refuses to load the workflow."""
    counts = {}  # the number in each `retry: 3`, by the offset of its key
    for step in linted.steps:
        if type(step.get("retry")) is int and step.get("retry") > 0:
            counts[step.node.keys["retry"].start] = step.get("retry")
    for error in linted.load_errors:
        message = f"Lobster refuses the file. {error.message}"
        if error.offset in counts:
            message += f" Write `retry: {{max: {counts[error.offset]}}}`."
        yield Fault(error.offset, message)


@rule("pasted-character", "warning")
def pasted_character(linted: LintedText) -> Iterator[Fault]:
    """A curly quote, a long dash or a non-breaking space stands where the shell needs a plain one."""
    messages = {
        _ODD_SPACE: "This non-breaking or full-width space does not separate words. Type a plain one.",
        _CURLY_QUOTE: "Curly quotes do not quote; they are passed on as text. Type straight ones.",
        _LONG_DASH: "This long dash does not start an option. Type `--`.",
    }
    for text in linted.texts:
        if text.node.value.isascii() or not (text.is_shell or text.key == "pipeline"):
            continue
        for pattern, message in messages.items():
            for match, offset in text.finditer(pattern):
                if linted.script(text.node.value).quoting_at(match.start()) == "bare":
                    yield Fault(offset, message)
                    break  # one of each kind is enough for a text


@rule("yaml-tag", "error")
def yaml_tag(linted: LintedText) -> Iterator[Fault]:
    """An unquoted value starts with `!`, which YAML takes as a tag and removes."""
    for text in linted.texts:
        node = text.node
        if not (node.tag and node.tag.startswith("!")) or node.anchor:
            continue
        # A node starts after its tag, so the `!` has to be found in the text before it.
        start = node.text.rfind(node.tag[:2], 0, node.start)
        if start < 0:
            start = node.text.rfind("!", 0, node.start)
        written = node.text[start : node.end]
        quoted = splice.spell(written.strip(), in_flow=True)
        edits = []
        if not node.style and "\n" not in written:
            edits.append(Edit(start, node.end, quoted))
        message = f"YAML reads this `!` as a tag, so Lobster gets `{node.value}`. Write {quoted}."
        yield Fault(start, message, edits)


@rule("cut-by-comment", "error")
def cut_by_comment(linted: LintedText) -> Iterator[Fault]:
    """A ` #` inside shell quotes starts a YAML comment, which cuts the command short."""
    for text in linted.texts:
        node = text.node
        comment = re.compile(r" +#").match(node.text, node.end)
        if comment and not node.style and (text.is_shell or text.key == "pipeline"):
            # With nothing left to expand, only an open quote keeps the text from being literal.
            without_expansions = re.sub(r"[$`*?~]", "", node.value)
            if ShellWord(without_expansions, 0, 0).literal is None:
                yield Fault(
                    comment.end() - 1,
                    "YAML ends the value at this `#`, leaving a quote open. Put it in a `|` block.",
                )


@rule("secret-in-file", "warning")
def secret_in_file(linted: LintedText) -> Iterator[Fault]:
    """A token or password is written out, so it goes wherever the file goes."""
    message = "This secret is saved with the file. Set it in the gateway's environment instead."
    names = Names()
    for holder in linted.workflow_and_steps:
        for name, node in holder.entries("env").items():
            if (
                isinstance(node.value, str)
                and "$" not in node.value
                and names.is_secret(name, node.value)
            ):
                yield Fault(node.start, message)
    for text in linted.texts:
        for index in sorted({found.start for found in places_in(text.node.value, names)}):
            yield Fault(text.node.offset_of(index), message)
