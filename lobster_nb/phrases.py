"""Pieces of the messages that users read: phrases, diffs, and reports of progress."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

INTERRUPTED = "The run was interrupted, and its processes were ended."
WARNING = "warning: "  # starts every warning that is shown as plain text


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known word is close."""
    match = closest(word, known)
    return f" Did you mean `{match}`?" if match else ""


def closest(word: str, known: Iterable[str]) -> str | None:
    """The known word that this one is most likely a typo of, whatever the case."""
    by_lowercase = {name.lower(): name for name in known}
    matches = difflib.get_close_matches(word.lower(), by_lowercase, n=1, cutoff=0.7)
    return by_lowercase[matches[0]] if matches else None


def counted(number: int, noun: str) -> str:
    """As in `1 step` or `1,200 steps`. The noun's plural must be a plain `s`."""
    return f"{number} {noun}" if number == 1 else f"{number:,} {noun}s"


def first_few(names: Sequence[str], most: int, separator: str = ", ") -> str:
    """As in `a, b and 3 more`."""
    text = separator.join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most} more"
    return text


def shortened(text: str, width: int) -> str:
    """At most `width` characters, counting the `…` that marks a cut."""
    return text if len(text) <= width else f"{text[: width - 1]}…"


def first_sentence(text: str) -> str:
    """With its full stop, and without a colon that leads to the lines below it."""
    line = text.strip().partition("\n")[0]
    # A full stop between backticks is part of a command.
    sentence = re.match(r"(?:`[^`]*`|.)*?(?:[.?](?= )|$)", line)
    assert sentence
    said = sentence[0].rstrip(": ")
    return said if said.endswith((".", "?", "…")) else f"{said}."


def as_table(rows: Sequence[Sequence[str]]) -> list[str]:
    """The rows as lines, with their columns lined up for a terminal."""
    widths = [max(map(columns_of, column)) for column in zip(*rows, strict=True)]
    lines = []
    for *cells, last in rows:
        pairs = zip(cells, widths, strict=False)
        padded = [text + " " * (width - columns_of(text)) for text, width in pairs]
        lines.append(" | ".join([*padded, last]))
    return lines


def columns_of(text: str) -> int:
    """In a terminal a wide character, as in Chinese, takes two."""
    return len(text) + sum(unicodedata.east_asian_width(each) in "WF" for each in text)


def ends_of(text: str) -> str:
    """The first and last lines of a long error. Hide secrets first, or half of one could be left."""
    lines = text.split("\n")
    if len(lines) > 14:
        lines[4:-8] = [f"… {len(lines) - 12} more lines …"]
    return "\n".join(
        line if len(line) <= 2200 else f"{line[:600]} … {line[-1400:]}" for line in lines
    )


def printable(line: str, instead: str = "�") -> str:
    """With no control character, so that users' text cannot steer a terminal."""
    return "".join(character if character.isprintable() else instead for character in line)


_WATCHER: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)


def report(text: str) -> None:
    """Say how far the job is. With nobody watching, this does nothing."""
    if watcher := _WATCHER.get():
        watcher(text)


@contextmanager
def shown_by(watcher: Callable[[str], None]) -> Iterator[None]:
    """Give each report that is made inside this block to `watcher`."""
    earlier = _WATCHER.set(watcher)
    try:
        yield
    finally:
        _WATCHER.reset(earlier)


# The difference between two texts: shown in a message, or kept small in a file.


_SHOWN_LINES = 30
_SHOWN_WIDTH = 300
_SHOWN_EDITS = 8
_TOKENS_AROUND = 10  # five words, with their spaces
# Chinese has no spaces, so each of its characters counts as a word.
_TOKEN = re.compile(r"[^\W\u2e80-\u9fff]+|.", re.DOTALL)
_BOM = "\ufeff"
_LINE = re.compile(r".*\n|.+")


def difference(before: str, after: str, *, labels: tuple[str, str]) -> str:
    """A unified diff without line numbers. `labels` name the two sides."""
    lines = list(difflib.unified_diff(before.split("\n"), after.split("\n"), *labels, lineterm=""))
    kept = list(_around_first_change([line for line in lines if not line.startswith("@@")]))
    shown = kept[:_SHOWN_LINES]
    if len(kept) > _SHOWN_LINES:
        shown.append(f"… and {len(kept) - _SHOWN_LINES} more lines")
    # A diff cannot show a non-breaking space, or an accent that is a character of its own.
    looks = {unicodedata.normalize("NFC", text).replace("\xa0", " ") for text in (before, after)}
    if before != after and len(looks) == 1:
        at = shared_length(before, after)
        one, other = (ascii(text[at : at + 2]) for text in (before, after))
        shown.append(f"They look the same, but one has {one} where the other has {other}.")
    return "\n".join(shown)


def word_difference(before: str, after: str) -> str:
    """One indented line for each edit of a prose text, as in `by how [-urgent-]{+important+} it is`."""
    old, new = _TOKEN.findall(before), _TOKEN.findall(after)
    edits: list[tuple[slice, slice]] = []
    for kind, start, end, new_start, new_end in difflib.SequenceMatcher(
        None, old, new
    ).get_opcodes():
        if kind == "equal":
            continue
        if edits and not "".join(old[edits[-1][0].stop : start]).strip():  # words in a row
            start, new_start = (each.start for each in edits.pop())
        edits.append((slice(start, end), slice(new_start, new_end)))
    lines, shown_to = list[str](), 0
    for index, (gone, come) in enumerate(edits):
        start = max(shown_to, gone.start - _TOKENS_AROUND)
        if start > shown_to or not lines:
            lines.append("… " if start else "")
        following = edits[index + 1][0].start if index + 1 < len(edits) else len(old)
        is_joined = following - gone.stop <= 2 * _TOKENS_AROUND
        shown_to = following if is_joined else gone.stop + _TOKENS_AROUND
        removed, added = (shortened("".join(each), _SHOWN_WIDTH) for each in (old[gone], new[come]))
        lines[-1] += "".join(old[start : gone.start]).lstrip(" ")
        lines[-1] += (removed and f"[-{removed}-]") + (added and f"{{+{added}+}}")
        lines[-1] += "".join(old[gone.stop : shown_to])
        if not is_joined:
            lines[-1] = f"{lines[-1].rstrip(' ')} …"
    if len(lines) > _SHOWN_EDITS:
        lines[_SHOWN_EDITS:] = [f"… and {counted(len(lines) - _SHOWN_EDITS, 'more edit')}"]
    return "\n".join("  " + printable(line.replace("\n", "↵")) for line in lines)


def shared_length(*sequences: Sequence[str]) -> int:
    """How many characters, or items, they all have in common at the start."""
    for index, column in enumerate(zip(*sequences, strict=False)):
        if len(set(column)) > 1:
            return index
    return min(map(len, sequences))


def _around_first_change(lines: list[str]) -> Iterable[str]:
    """Cut long lines to the part where they begin to differ, which may be far from the start."""
    long_lines = [line[1:] for line in lines if len(line) > _SHOWN_WIDTH and line[0] in "+-"]
    shared = shared_length(*long_lines) if len(long_lines) > 1 else 0
    skip = max(0, shared - _SHOWN_WIDTH // 3)
    for line in lines:
        if len(line) > _SHOWN_WIDTH:
            line = f"{line[0]}{'…' if skip else ''}{line[1 + skip :][:_SHOWN_WIDTH]}…"
        yield line


def usual_line_end(text: str) -> str:
    """The line end that most of the text's lines have."""
    return "\r\n" if 2 * text.count("\r\n") > text.count("\n") else "\n"


def with_line_ends_of(old: str, new: str) -> str:
    """Normalized text with the BOM and line ends of the file that it replaces.

    A line that both have keeps its own end, so the file's diff shows only what was edited.
    """
    old_lines = _LINE.findall(old.removeprefix(_BOM))
    new_lines = _LINE.findall(new)
    line_end = usual_line_end(old)
    written = [line.replace("\n", line_end) for line in new_lines]
    normalized = [line.replace("\r\n", "\n") for line in old_lines]
    matcher = difflib.SequenceMatcher(None, normalized, new_lines)
    for old_start, new_start, size in matcher.get_matching_blocks():
        written[new_start : new_start + size] = old_lines[old_start : old_start + size]
    if old.startswith(_BOM):
        written.insert(0, _BOM)
    return "".join(written)
