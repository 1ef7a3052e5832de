"""The secrets in this machine's private settings, so that a value can be looked up.

We never work out which files a step reads. Whatever is about to be shown or saved is looked for
here instead, in the working folder's config, key and `.env` files and in the usual places in `HOME`.
The files are read as text. Nothing in them is run, and nothing from them is kept on disk or sent.
"""

from __future__ import annotations

import os
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from lobster_nb.language import js
from lobster_nb.tools.secrets.detection import ADDED_VARIABLE, EXEMPT_VARIABLE
from lobster_nb.tools.secrets.redactor import KnownSecrets, leaves

# For each of the two places. The nearest folders are listed first.
_MAX_FOLDERS, _MAX_FILES, _MAX_ENTRIES, _MAX_DEPTH, _MAX_BYTES = 200, 300, 1000, 4, 100_000

_SETTINGS = r"json5?|ya?ml|toml|ini|cfg|conf|properties|txt|sh|py|js"
_ABOUT_SECRETS = r"secrets?|credentials?|creds|tokens?|(api)?keys?|auth|passw(or)?ds?|private"
_PRIVATE_FILE = re.compile(
    r"(?i)\.env.*|.*\.(env|key|pem|token|secrets?|ini|cfg|conf|tfvars)|\.\w*(rc|pass)|id_[a-z\d]+"
    rf"|(.*[-_.])?({_ABOUT_SECRETS}|config|settings|service.account)([-_.][\w-]+)?(\.({_SETTINGS}))?"
)
# In a folder of settings, a file's name need not say so.
_ANY_SETTINGS_FILE = re.compile(rf"(?i)\.?[^.]+|.*\.({_SETTINGS})")
_SETTINGS_FOLDER = re.compile(rf"(?i)\.?({_ABOUT_SECRETS}|configs?|conf|settings|etc)")
_NO_SETTINGS = re.compile(
    r"(?i).*(cache|history|hsts).*|\.(git|hg|npm|nvm|pyenv|rustup|local|vscode.*|lobster|tox|Trash)"
    r"|\.?venv|node_modules|site-packages|sessions?|logs?|state|workspace.*|.*[-.]lock(\.\w+)?"
    r"|.*\.(scenarios|snapshot)\.yaml|known_hosts.*|authorized_keys"
)
_ASSIGNMENT = re.compile(
    r"""(?m)(?:^|[;{,]|\bexport |/:)[ \t-]*["']?([\w.-]++)["']? *[:=] *"""
    r"""(?:"([^"\n]*)"|'([^'\n]*)'|([^\s#]\S*))"""
)
_NETRC_PASSWORD = re.compile(r"\b(password)\s+(\S+)()()")
_Stamp = tuple[int, int] | None


class PrivateSettings:
    """What is found for one working folder. `current` reads again only what has changed."""

    def __init__(self, root: Path, home: Path) -> None:
        self._root, self._home = root, home
        self._stamps: dict[Path, _Stamp] = {}
        self._secrets = KnownSecrets()

    def current(self) -> KnownSecrets:
        stamps = self._stamps
        if not stamps or any(_stamp_of(path) != stamp for path, stamp in stamps.items()):
            stamps, secrets = {}, KnownSecrets()
            for top, is_home in ((self._root, False), (self._home, True)):
                for path in _settings_below(top, stamps, is_home=is_home):
                    stamps[path] = _stamp_of(path)
                    for name, value in _values_in(path):
                        secrets.learn_environment({name: value})
            self._secrets, self._stamps = secrets, stamps
        return self._secrets


def private_settings(root: Path) -> PrivateSettings:
    lists = os.environ.get(ADDED_VARIABLE), os.environ.get(EXEMPT_VARIABLE)
    return _settings_for(root, Path(os.path.expanduser("~")), lists)


@lru_cache(maxsize=8)
def _settings_for(root: Path, home: Path, _names_listed_by_the_user: object) -> PrivateSettings:
    return PrivateSettings(root, home)


def _stamp_of(path: Path) -> _Stamp:
    with suppress(OSError):
        status = os.stat(path)
        return status.st_mtime_ns, status.st_size
    return None


def _settings_below(top: Path, stamps: dict[Path, _Stamp], *, is_home: bool) -> list[Path]:
    """In `HOME` only hidden files and folders count, and all of those hold settings."""
    waiting, found = deque([(top, 0, False)]), list[Path]()
    for _ in range(_MAX_FOLDERS):
        if not waiting:
            break
        folder, depth, holds_settings = waiting.popleft()
        stamps[folder] = _stamp_of(folder)
        for entry in _entries_of(folder):
            name, is_hidden_at_home = entry.name, is_home and entry.name.startswith(".")
            is_marked = holds_settings or is_hidden_at_home
            if _NO_SETTINGS.fullmatch(name):
                continue
            if not os.path.isdir(entry):
                if _PRIVATE_FILE.fullmatch(name) or (
                    is_marked and _ANY_SETTINGS_FILE.fullmatch(name)
                ):
                    found.append(Path(entry))
            elif _SETTINGS_FOLDER.fullmatch(name) or name == ".openclaw":
                waiting.appendleft((Path(entry), depth, True))  # before the budget is spent
            elif depth < _MAX_DEPTH and (is_marked or not is_home):
                waiting.append((Path(entry), depth + 1, is_marked))
    return found[:_MAX_FILES]


def _entries_of(folder: Path) -> list[os.DirEntry[str]]:
    """In order, so that a secret has the same name on each machine. A huge folder holds data."""
    with suppress(OSError), os.scandir(folder) as listing:
        entries = [each for _, each in zip(range(_MAX_ENTRIES), listing, strict=False)]
        return sorted(entries, key=lambda each: each.name)
    return []


def _values_in(path: Path) -> Iterator[tuple[str, str]]:
    """Each value of a file, with the name that it has there."""
    text = ""
    with suppress(OSError, ValueError):
        if path.is_file() and path.stat().st_size <= _MAX_BYTES:
            text = path.read_text("utf-8-sig").strip()
    data = js.parse_or_undefined(text) if text.startswith(("{", "[")) else None
    if isinstance(data, dict | list):
        yield from leaves(data, path.stem)
    elif re.fullmatch(r"[^\s=]+=*", text):  # a key file
        yield path.name, text
    else:
        pattern = _NETRC_PASSWORD if path.name == ".netrc" else _ASSIGNMENT
        for name, *spellings in pattern.findall(text):
            if not (value := "".join(spellings)).startswith(("$", "`")):
                yield name, value
