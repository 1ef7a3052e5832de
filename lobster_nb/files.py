"""Finding, reading and writing the user's files."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from lobster_nb.errors import LobsterError, RequestError
from lobster_nb.language.source import MAX_SOURCE_BYTES, WORKFLOW_SUFFIXES, Source
from lobster_nb.phrases import did_you_mean

MAX_DATA_BYTES = 64 * 2**20
MAX_STORED_BYTES = 2**30  # what we write must open again
_WRITE_ATTEMPTS = 5


def working_folder(start: Path | None = None) -> Path:
    """The nearest folder upward that holds `workflows/` or `.git`; failing that, the start."""
    start = (start or Path.cwd()).resolve()
    for folder in (start, *start.parents):
        if (folder / "workflows").is_dir() or (folder / ".git").exists():
            return folder
    return start


def as_path(given: str | Path) -> Path:
    """A path that a user gave, with `~` expanded."""
    if not isinstance(given, str | os.PathLike):
        raise RequestError(f"A path should be text or a Path, not a {type(given).__name__}.")
    return Path(os.path.expanduser(given))  # pathlib's own raises for an unknown `~user`


def locate(path: str | Path) -> Path:
    """A path as typed in a notebook: from the current folder, else from the working folder."""
    path = as_path(path)
    return path.absolute() if os.path.exists(path) else working_folder() / path


def named_by(text: str, find: Callable[[str], Path]) -> Path | None:
    """The workflow file that the text names, or None if it is a pipeline, by OpenClaw's rule."""
    text = text.strip()
    if "|" in text or not text.lower().endswith(WORKFLOW_SUFFIXES):
        return None
    if len(text.split()) == 1 or os.path.isfile(find(text)) or _is_missing_file(text, find):
        return find(text)
    return None


def _is_missing_file(text: str, find: Callable[[str], Path]) -> bool:
    """Whether several words are a path with a blank in it, and not a command such as `cat a.json`.

    OpenClaw takes both for a path. We also run programs as stages, and a mocked program need not
    be installed, so the text needs a sign of a path: its folder exists, or it ends in `.lobster`
    and does not start with a program.
    """
    if re.search(r"""[\n"']|\s-+\w|:\s""", text):  # YAML, quotes or an option
        return False
    folder = os.path.dirname(text)
    if " " in folder and os.path.isdir(find(folder)):
        return True
    first = text.split()[0]
    is_program = first == "exec" or shutil.which(first) or os.path.isfile(find(first))
    return text.lower().endswith(".lobster") and not is_program


def walk(folder: Path, suffixes: tuple[str, ...]) -> Iterator[Path]:
    """The files below a folder, in order, leaving out hidden folders and installed packages."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if name[0] != "." and name != "node_modules")
        yield from (Path(parent, name) for name in sorted(names) if name.lower().endswith(suffixes))


def shown(path: Path) -> str:
    """A path for messages. It is relative where it can be, so saved output suits any machine."""
    path, folder = Path(os.path.abspath(path)), working_folder()
    return str(path.relative_to(folder)) if path.is_relative_to(folder) else str(path)


@contextmanager
def explained(doing: str, path: Path) -> Iterator[None]:
    """Turn a failure of the file system into an error such as `Cannot read a.json: …`."""
    try:
        yield
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise LobsterError(f"Cannot {doing} {shown(path)}: {cause}.") from None


def read_text(path: Path, limit: int = MAX_DATA_BYTES) -> str:
    """The file as it is, with its BOM and line ends."""
    with explained("read", path), path.open("rb") as file:
        return text_of(file.read(limit + 1), path, limit)


def text_of(data: bytes, path: Path, limit: int = MAX_DATA_BYTES) -> str:
    """The bytes of a file as text. They were read up to one past the limit."""
    if len(data) > limit:
        raise LobsterError(f"{shown(path)} is over the limit of {limit // 2**20} MiB. Split it.")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise LobsterError(f"{shown(path)} is UTF-16, not UTF-8. Save it as UTF-8.")
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        if b"\0\0" in data[:1000]:
            raise LobsterError(
                f"{shown(path)} is not a text file, so it has no text to read."
            ) from None
        line = data.count(b"\n", 0, error.start) + 1
        raise LobsterError(f"{shown(path)}, line {line}: not UTF-8. Save it as UTF-8.") from None


def require_file(path: Path) -> None:
    """Refuse a folder or a missing file, and suggest a file with a similar name."""
    if os.path.isdir(path):
        raise RequestError(f"{shown(path)} is a folder. Name a file in it.")
    if not os.path.isfile(path):
        siblings = os.listdir(path.parent) if os.path.isdir(path.parent) else []
        raise RequestError(f"{shown(path)}: file not found.{did_you_mean(path.name, siblings)}")


def read_workflow(path: Path) -> Source:
    require_file(path)
    if path.suffix.lower() not in WORKFLOW_SUFFIXES:
        raise RequestError(f"{shown(path)}: a workflow must end in {', '.join(WORKFLOW_SUFFIXES)}.")
    return Source.of_file(read_text(path, MAX_SOURCE_BYTES), path.absolute(), shown(path))


@contextmanager
def locked(folder: Path, *, private: bool = False) -> Iterator[None]:
    """Hold a lock on the folder, so that two of our writers cannot both read the same old text."""
    with explained("write", folder):
        folder.mkdir(0o700 if private else 0o777, parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY) if sys.platform != "win32" else None
    try:
        if descriptor is not None:
            import fcntl  # Windows, where `lint --fix` works too, has none

            with suppress(OSError):  # some network drives cannot lock; the second look remains
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        if descriptor is not None:
            os.close(descriptor)


def current_text(path: Path) -> str | None:
    """None if there is no file. Bytes that are not UTF-8 are kept, for its reader to refuse."""
    if not os.path.exists(path):
        return None
    with explained("read", path):
        return path.read_bytes().decode(errors="surrogateescape")


# Given a file's text as it is now, or None if there is no file, it gives the new text or raises.
Rewrite = Callable[[str | None], str]


def safe_write(rewrites: Mapping[Path, Rewrite]) -> None:
    """The one way in which a user's files are written: lock, look at what they hold now, replace.

    An editor takes no lock, so the files are read once more when the new ones are ready to move in.
    """
    with ExitStack() as locks:
        for folder in sorted({path.resolve().parent for path in rewrites}):
            locks.enter_context(locked(folder))
        for _ in range(_WRITE_ATTEMPTS):
            old = {path: current_text(path) for path in rewrites}
            new = {path: rewrite(old[path]) for path, rewrite in rewrites.items()}
            changed = {path: text for path, text in new.items() if text != old[path]}
            if write_atomically(changed, as_read=old):
                return
    names = " and ".join(map(shown, rewrites))
    raise LobsterError(f"Nothing was written: another program keeps changing {names}. Try again.")


def if_unchanged(path: Path, as_read: str | None, text: str) -> Rewrite:
    """For a file that cannot be merged: the new text, unless it has changed since it was read."""

    def rewrite(now: str | None) -> str:
        if now not in (as_read, text):
            raise LobsterError(
                f"Nothing was written: {shown(path)} was changed meanwhile. Look at it, and try again."
            )
        return text

    return rewrite


def write_atomically(
    contents: Mapping[Path, str],
    *,
    private: bool = False,
    as_read: Mapping[Path, str | None] | None = None,
) -> bool:
    """Replace no file until all are safely on disk, so a full disk leaves the old ones whole.

    Each text goes to a draft beside its target, because a rename is atomic only within one file
    system. Links are followed, so a link stays a link. Only its owner can read a `private` file.
    If a file is no longer `as_read`, none is replaced, and the result is False.
    """
    folder_mode = 0o700 if private else 0o777
    drafts: dict[Path, Path] = {}
    try:
        for path, text in contents.items():
            with explained("write", path):
                target = path.resolve()
                target.parent.mkdir(folder_mode, parents=True, exist_ok=True)
                drafts[target] = target.with_name(f".{os.urandom(6).hex()}.tmp")
                _write_draft(drafts[target], target, text, private)
        if any(current_text(path) != text for path, text in (as_read or {}).items()):
            return False
        for target, draft in drafts.items():
            with explained("write", target):
                draft.replace(target)
        return True
    finally:
        for draft in drafts.values():
            with suppress(OSError):
                draft.unlink()


def _write_draft(draft: Path, target: Path, text: str, private: bool) -> None:
    """A private draft is private from its creation. Any other takes its target's permissions."""
    mode = 0o600 if private else 0o666
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    with open(descriptor, "wb") as file:
        if target.exists() and not private:
            draft.chmod(target.stat().st_mode)
        file.write(text.encode())
        file.flush()
        os.fsync(descriptor)


def workflow_files(paths: Iterable[Path]) -> list[Path]:
    """The files themselves, and in folders the `.lobster` files and others that hold steps."""
    found: list[Path] = []
    for path in paths:
        if path.is_dir():
            found += filter(_is_workflow, walk(path, WORKFLOW_SUFFIXES))
        else:
            require_file(path)
            found.append(path)
    return found


def _is_workflow(path: Path) -> bool:
    """A folder holds other YAML and JSON too, so only a file with `steps` and an `id` counts."""
    suffix = path.suffix.lower()
    if suffix == ".lobster":
        return True
    try:
        with path.open("rb") as file:
            # Its keys show in any encoding, so one that is not UTF-8 is found and then refused.
            text = file.read(MAX_SOURCE_BYTES).replace(b"\0", b"").decode("ascii", "ignore")
    except OSError:
        return False
    top_level_steps = r'"steps"\s*:\s*\[' if suffix == ".json" else r"(?m)^steps:"
    return bool(re.search(top_level_steps, text) and re.search(r'\bid"?\s*:', text))


def sub_workflow_path(parent: Source, reference: str, root: Path) -> Path:
    """A file's sub-workflows are beside it. A cell's are beside its export, or else in the root."""
    folders = [parent.path.parent] if parent.path else [root / "workflows", root]
    paths = [Path(os.path.normpath(folder / reference)) for folder in folders]
    return next(filter(os.path.exists, paths), paths[0])


def read_sub_workflow(path: Path) -> Source:
    """Unlike a workflow that the user names, a sub-workflow may have any suffix."""
    require_file(path)
    return Source.of_file(read_text(path, MAX_SOURCE_BYTES), path, shown(path))


def source_of(given: str | Path, label: str = "source", first_line: int = 1) -> Source | Path:
    """Text, unless it is a Path or one word that names a workflow file."""
    if isinstance(given, Path):
        return locate(given)
    if not isinstance(given, str):
        raise RequestError(f"The source should be text or a Path, not a {type(given).__name__}.")
    return named_by(given, locate) or Source.of_text(given, label, first_line)
