"""Why YAML did not load, in terms of what people paste and type."""

from __future__ import annotations

import re

import yaml

from lobster_nb.language.source import SourceError

_BLOCK_ADVICE = "Put the value in a block: write `|` after the key, and indent the text below it."

# Damage that shows at the start of a line or in a key, wherever the parser came to grief.
_DAMAGE = {
    r"^ *(```|~~~)": "This is a Markdown fence. Remove the lines that open and close it.",
    r"^[ -]*(\t)[ \t]*(?:- |[\w-]+:)": "This line is indented with a tab. Use spaces.",
    r"^[ -]*(?:[\w-]+:)?([\xa0\u2000-\u200b\u202f\u3000])": (
        "This is a non-breaking or full-width space, as web pages leave. Type ordinary spaces."
    ),
    r"^[ -]*[A-Za-z_][\w-]* *(：)": "This is a full-width colon. Type `: ` after a key.",
    r"^[ {-]*([“”‘’])[\w-]+[“”‘’] *:": "These are curly quotes. Type straight ones: \" or '.",
    r"^ *([–—•]) +id:": "This is a typographic dash or bullet. Start a step with `- `.",
    r"^ *(steps) *(?:#.*)?(?:\Z|\n(?:\s*+#.*)*+\s*+- )": "This key lacks its colon. Write `steps:`.",
}
# A step's second key stands right under its dash.
_LOST_INDENT = re.compile(r"^( *)- id:.*\n+\1(?=(?:run|command|pipeline|approval|stdin):)", re.M)
# A quote that opens JSON, which the same line does not close.
_OPEN_JSON = re.compile(r"""['"][\[{] *$|'[\[{][^'\n]*$""", re.MULTILINE)

# Mistakes that show on the line where the parser stopped.
_ON_THE_LINE = {
    r": +[“‘]": "Curly quotes do not quote in YAML. Type straight ones: \" or '.",
    r"^[ -]*[\w-]+: +\{\{": "A value that starts with `{{` is read as a mapping. Lobster's own "
    "forms are `${arg}` and `$step.json`.",
    r"^[ -]*[\w-]+: +[!@`%&*]": "A value that starts with this character must be in quotes.",
    r"""^[ -]*[\w-]+: +(?:"[^"]*"|'[^']*'|\[.*\]) *[^\s#]""": "The value goes on after its "
    f"closing quote or bracket. {_BLOCK_ADVICE}",
    r"""^[ -]*[\w-]+: +[^\s"'{\[|>].*:(?: |$)""": "A colon and a space inside an unquoted value "
    f"start a new key. {_BLOCK_ADVICE}",
    r"^[ -]*[\w-]+:[^\s/]": "A key needs a space after its colon.",
    r"\t": "YAML does not allow a tab here. Use spaces.",
}


def find_damage(text: str) -> SourceError | None:
    """The first sign that the text came through a web page, a chat or an input method."""
    found = []
    for pattern, message in _DAMAGE.items():
        if match := re.search(pattern, text, re.MULTILINE):
            found.append(SourceError(message, match.start(1)))
    if match := _LOST_INDENT.search(text):
        message = "The indentation is lost: a step's keys must line up under its `id`."
        found.append(SourceError(message, match.end()))
    return min(found, key=lambda error: error.offset, default=None)


def explain_syntax_error(text: str, error: yaml.MarkedYAMLError) -> SourceError:
    """The likely cause of the parser's complaint, and what to do about it.

    The parser stops where it can go no further, which is often after the mistake, and speaks in
    terms of its grammar. So the text up to that line is searched for known causes, the surest
    first. The parser's own words are the last resort.
    """
    offset = 0
    if error.problem_mark:
        offset = min(error.problem_mark.index, len(text))
    began = offset
    if error.context_mark:
        began = error.context_mark.index
    if "quoted scalar" in (error.context or "") and "end of" in (error.problem or ""):
        return SourceError("The quote that opens here is never closed.", began)
    # The parser misses a key's colon only on a later line. The mistake is where the key began.
    if "simple key" in (error.context or ""):
        offset = began
    start = text.rfind("\n", 0, offset) + 1
    line = text[start:].partition("\n")[0]
    damage = find_damage(text[: start + len(line)])
    if damage:
        return damage
    if opened := _open_json_before(text, start + len(line)):
        message = f"This multi-line quoted JSON is read as YAML structure. {_BLOCK_ADVICE}"
        return SourceError(message, opened)
    for pattern, message in _ON_THE_LINE.items():
        if re.search(pattern, line[:2000]):
            return SourceError(message, offset)
    cause = f"This is not valid YAML: {error.problem}. Check the indentation and quotes here."
    return SourceError(cause, offset)


def _open_json_before(text: str, end: int) -> int | None:
    """Where quoted JSON opens in the last `run`, `command` or `pipeline` that is not a block."""
    keys = list(re.finditer(r"^[ -]*(?:run|command|pipeline): *(.?)", text[:end], re.MULTILINE))
    if not keys or keys[-1][1] in ("|", ">"):
        return None
    match = _OPEN_JSON.search(text, keys[-1].start(), end)
    if match is None:
        return None
    return match.start()
