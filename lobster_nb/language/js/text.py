"""Text as JavaScript holds it: a row of UTF-16 units, in which an emoji takes two."""

from __future__ import annotations

WHITESPACE = (
    "\t\n\v\f\r \xa0\u1680\u2000\u2001\u2002\u2003\u2004\u2005\u2006\u2007\u2008\u2009\u200a"
    "\u2028\u2029\u202f\u205f\u3000\ufeff"
)


def trim(text: str) -> str:
    """`text.trim()`, whose blanks are not quite those of Python's `strip`."""
    return text.strip(WHITESPACE)


def units(text: str) -> str:
    """The text with one character per UTF-16 unit, so that it counts and sorts as in JavaScript."""
    if text.isascii() or max(text) <= "\uffff":
        return text
    return "".join(map(chr, memoryview(text.encode("utf-16", "surrogatepass")[2:]).cast("H")))


def join_units(text: str, errors: str = "surrogatepass") -> str:
    """The reverse of `units`: two halves that stand together become one character again."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", errors)


def cut(text: str, end: int) -> str:
    """`text.slice(0, end)`."""
    if end >= 0:
        text = text[:end]  # a character is at least one unit, so the rest need not be converted
    return join_units(units(text)[:end])


def well_formed(text: str) -> str:
    """The text as it leaves JavaScript: half an emoji becomes U+FFFD."""
    if text.isascii():
        return text
    return join_units(text, "replace")
