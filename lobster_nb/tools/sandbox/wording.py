"""How a card, a report and `doctor` name a level of sandbox."""

from __future__ import annotations

_MEANINGS = {
    "confined": "Programs have no network, and what they write is thrown away.",
    "copied": "Steps run in a copy of the folder, and allowed programs are not confined.",
}


def level_sentence(level: str) -> str:
    """The level, and what it means for the programs that run."""
    return f"Sandbox level: {level}. {_MEANINGS[level]}"
