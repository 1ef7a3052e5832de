"""Stored text with gaps in it: redacted secrets, and wildcards for what differs between runs.

A word here ends at a space, a quote, a bracket, or a mark that separates values in JSON, a URL or
a shell. A wildcard stays inside one word, so it can never hide an added option or field.
"""

from __future__ import annotations

import json
import os
import re
from contextlib import suppress
from functools import lru_cache

from lobster_nb.language import js
from lobster_nb.phrases import shared_length
from lobster_nb.tools.secrets import PLACEHOLDER, is_weak
from lobster_nb.tools.secrets.detection import UUID

ANY = "__ANY__"
_ENDS_WORD = r"""\s\x1f"'`,;&?=|<>(){}\[\]\\"""
IN_WORD = f"[^{_ENDS_WORD}]"

_WORD = re.compile(f"({IN_WORD}+)")
# The parts of a word that change as a whole. Two values may share characters by chance.
# A day is a part of its own, so that it stays exact beside a time that does not.
_PART = re.compile(
    rf"{ANY}|{UUID}|20\d\d-?[01]\d-?[0-3]\d(?:T|(?=\d{{4}}))|\d+(?::\d+)+(?:\.\d+)?"
    r"|\d+(?:\.\d+)+(?![^\W_])|[^\W_]+|."
)
_EPOCH = re.compile(r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?")  # seconds since 1970, or finer
_EPOCH_DIGITS_KEPT = 6  # which tell the moment to within three hours
_NUMBER = re.compile(r"-?[\d.]+(e[-+]?\d+)?")
_OPTION = rf"(?:-[A-Za-z]{{1,4}}|--[a-z][a-z-]*)(?!{IN_WORD})"
# A wildcard that begins a word may be a whole path, but no option. Further in, it may be an
# absolute path, or else one name: `orders/__ANY__` does not fit `orders/7/refund`.
_LEADING = f"(?!{_OPTION}){IN_WORD}+"
_INNER = f"(?:/{IN_WORD}+|[^/{_ENDS_WORD}]+)"
_PLAIN_WORD = re.compile(r"(\w+)")
_QUOTED_PLACEHOLDER = re.compile(r'(?<=[:,\[ ])"(__REDACTED_\w+?__)"')
_HASH = re.compile(r'(?<=")[0-9a-f]{64}(?=\\*")')
_LINE_END = re.compile("([\n\x1f])")
_CREATED_AT = re.compile(r"(createdAt[\\\"': ]+)\d{4}-\d\d-\d\dT[\d:.]+Z")


def has_gaps(stored: str) -> bool:
    """Whether anything but the very same text can fit."""
    return ANY in stored or "createdAt" in stored or PLACEHOLDER.search(stored) is not None


def without_times(text: str) -> str:
    """The text without the times of LLM answers, which differ in each run."""
    if "createdAt" not in text:
        return text
    # An answer that is passed to another model is hashed, with its time in it.
    return _HASH.sub("", _CREATED_AT.sub(r"\1", text))


def fits(stored: str, actual: str) -> bool:
    """Whether the texts agree, apart from wildcards, secrets and the times of LLM answers."""
    if stored == actual:
        return True
    if PLACEHOLDER.search(actual) and _fits_weak_secrets(stored, actual):
        return True
    if not has_gaps(stored):
        return False
    # A secret number was stored as a string.
    if _lines_fit(_QUOTED_PLACEHOLDER.sub(r"\1", stored), actual):
        return True
    if _lines_fit(without_times(stored), without_times(actual)):
        return True
    if ANY not in stored:
        return False
    # The name of a folder may have spaces, and is one word all the same.
    here = os.getcwd()
    for folder in (here, os.path.expanduser("~"), f"/{os.path.basename(here)}"):
        actual = actual.replace(folder, re.sub(f"[{_ENDS_WORD}]", "_", folder))
    return _lines_fit(stored, actual)


def tidy_json(text: str) -> str:
    """JSON, or lines of JSON, with sorted keys and no spaces. Any other text stays as it is."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    for pieces in ([text], text.splitlines()):
        with suppress(ValueError, RecursionError):
            values = [json.loads(piece) for piece in pieces]
            return "\n".join(
                json.dumps(each, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
                for each in values
            )
    return text


def _fits_weak_secrets(stored: str, actual: str) -> bool:
    """A weak secret is stored as it is where nothing marks it, but a replay has its placeholder."""
    words, others = _PLAIN_WORD.split(stored), _PLAIN_WORD.split(actual)
    if len(words) != len(others):
        return False
    for word, other in zip(words, others, strict=True):
        is_hidden = PLACEHOLDER.fullmatch(other) and is_weak(word)
        if not (is_hidden or _line_fits(word, other)):
            return False
    return True


def _lines_fit(stored: str, actual: str) -> bool:
    """No gap reaches past the end of a line, or of a command's argument."""
    lines, others = _LINE_END.split(stored), _LINE_END.split(actual)
    return len(lines) == len(others) and all(map(_line_fits, lines, others))


def _line_fits(stored: str, actual: str) -> bool:
    if stored == actual:
        return True
    if ANY in stored:
        return _pattern_of(stored).fullmatch(actual) is not None
    # The pieces between secrets must appear in order, the first at the start, the last at the end.
    # Each secret takes at least one character.
    first, *rest = PLACEHOLDER.split(stored)[::2]
    if not rest or not actual.startswith(first):
        return False
    at = len(first)
    for piece in rest[:-1]:
        found = actual.find(piece, at + 1)
        if found == -1:
            return False
        at = found + len(piece)
    return len(actual) > at + len(rest[-1]) and actual.endswith(rest[-1])


@lru_cache(maxsize=1024)
def _pattern_of(line: str) -> re.Pattern[str]:
    """Each word is an atomic group, so a mismatch late in a long line is found at once."""
    pattern = ""
    for piece in re.split(rf'("\d*{ANY}"|{IN_WORD}+)', line):
        if epoch := re.fullmatch(rf'"(\d+){ANY}"', piece):
            pattern += rf'(?>"?{epoch[1]}[\d.]+"?)'
            continue
        if piece == f'"{ANY}"':  # a whole JSON value, which may also be a number
            pattern += f'(?>"{IN_WORD}+"|{IN_WORD}+)'
            continue
        text = re.escape(piece)
        if piece.startswith(ANY):
            text = _LEADING + text.removeprefix(ANY)
        text = text.replace(ANY, _INNER)
        if PLACEHOLDER.search(piece):
            pattern += PLACEHOLDER.sub(".+?", text)
        elif ANY in piece:
            pattern += f"(?>{text}(?!{IN_WORD}))"
        elif piece.isspace() and ANY in line:  # columns are padded to the width of their value
            pattern += r"[^\S\n]++"
        else:
            pattern += text
    return re.compile(pattern)


def widened(stored: js.Value, actual: js.Value) -> js.Value:
    """The stored value, with a wildcard wherever the actual one has something else.

    What has another shape, such as a longer list or more words, is left as it is and will not fit.
    """
    if stored == actual:
        return stored
    if isinstance(stored, str) and isinstance(actual, str):
        return _widened_text(stored, actual)
    if isinstance(stored, list) and isinstance(actual, list) and len(stored) == len(actual):
        return list(map(widened, stored, actual))
    if isinstance(stored, dict) and isinstance(actual, dict):
        if len(stored) == len(actual) == 1:  # then even the key can be paired
            return dict([widened(list(*stored.items()), list(*actual.items()))])
        return {key: widened(item, actual.get(key, item)) for key, item in stored.items()}
    if isinstance(stored, list | dict) or isinstance(actual, list | dict):
        return stored
    return _widened_number(js.to_text(stored), js.to_text(actual))


def _widened_number(number: str, other: str) -> str:
    """A moment keeps its first digits, so that 3 days ago is not taken for 30."""
    if _EPOCH.fullmatch(other) and re.fullmatch(rf"{_EPOCH.pattern}|\d{{4,}}{ANY}", number):
        kept = min(shared_length(number, other), _EPOCH_DIGITS_KEPT)
        if kept >= _EPOCH_DIGITS_KEPT - 2:
            return number[:kept] + ANY
    return ANY


def _widened_text(stored: str, actual: str) -> str:
    pieces, others = _WORD.split(stored), _WORD.split(actual)
    if len(pieces) != len(others) or fits(stored, actual):
        return stored
    for at in range(1, len(pieces), 2):
        is_parameter_name = pieces[at - 1] in ("?", "&") and pieces[at + 1].startswith("=")
        if not is_parameter_name:
            pieces[at] = _widened_word(pieces[at], others[at])
    return "".join(pieces)


def _widened_word(word: str, other: str) -> str:
    if fits(word, other) or re.match(_OPTION, word):
        return word
    names, others = word.split("/"), other.split("/")
    if _NUMBER.fullmatch(word) and not re.fullmatch(r"20\d\d[01]\d[0-3]\d\d{4,6}", word):
        return _widened_number(word, other)
    if len(names) != len(others):
        return ANY
    names = list(map(_widened_name, names, others))
    if set(names) == {ANY}:  # the slashes may be random too, as in base64
        return ANY
    return "/".join(names)


def _widened_name(name: str, other: str) -> str:
    """Keep the whole parts that the two have in common at their start and at their end."""
    if name == other:
        return name
    parts, others = _PART.findall(name), _PART.findall(other)
    start = shared_length(parts, others)
    end = shared_length(parts[::-1], others[::-1])
    if start + end >= min(len(parts), len(others)):
        return ANY
    if start + end + 1 == len(parts) == len(others):
        changed = _widened_number(parts[start], others[start])
        return "".join([*parts[:start], changed, *parts[start + 1 :]])
    return "".join([*parts[:start], ANY, *parts[len(parts) - end :]])
