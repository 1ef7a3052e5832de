"""Reading an OpenClaw config: JSON5, in which `$include` brings in other files."""

from __future__ import annotations

import os
from pathlib import Path

from lobster_nb import files
from lobster_nb.errors import RequestError
from lobster_nb.language import js
from lobster_nb.language.source import normalize

_INCLUDE = "$include"
_MAX_INCLUDE_DEPTH = 10  # OpenClaw's own limit


def read_config_file(path: Path) -> dict[str, js.Value]:
    """The whole config, with each `$include` replaced by what it names."""
    files.require_file(path)
    config = _read([Path(os.path.abspath(path))])
    if not isinstance(config, dict):
        raise RequestError(f"{files.shown(path)} should hold one JSON5 object.")
    return config


def _read(chain: list[Path]) -> js.Value:
    """The last file of the chain, in which each file includes the next."""
    import json5

    try:
        return _expand(json5.loads(normalize(files.read_text(chain[-1]))), chain)
    except (ValueError, RecursionError) as error:
        cause = str(error).replace("<string>:", "line ")
        raise RequestError(f"{files.shown(chain[-1])} is not valid JSON5: {cause}.") from None


def _expand(value: js.Value, chain: list[Path]) -> js.Value:
    """The value with its includes followed. Later files win, and keys beside them win over all."""
    if isinstance(value, list):
        return [_expand(item, chain) for item in value]
    if not isinstance(value, dict):
        return value
    own = {key: _expand(item, chain) for key, item in value.items() if key != _INCLUDE}
    if _INCLUDE not in value:
        return own
    included: js.Value = {}
    for name in js.as_items(value[_INCLUDE]):
        included = _merged(included, _read([*chain, _included_path(name, chain)]))
    if not own:
        return included
    if not isinstance(included, dict):
        raise RequestError(
            f"{files.shown(chain[-1])}: an `$include` with keys beside it should name an object."
        )
    return _merged(included, own)


def _included_path(name: js.Value, chain: list[Path]) -> Path:
    """The file that an `$include` names, if OpenClaw would read it."""
    holder = files.shown(chain[-1])
    if not isinstance(name, str):
        raise RequestError(f"{holder}: `$include` should be a path or a list of paths.")
    path = Path(os.path.abspath(chain[-1].parent / name))
    start = f"{holder} includes {files.shown(path)}"
    if not os.path.isfile(path):
        raise RequestError(f"{start}, but there is no such file. Correct the `$include`.")
    if not any(path.resolve().is_relative_to(root.resolve()) for root in _roots(chain[0])):
        raise RequestError(
            f"{start}, which is outside the config's folder. "
            "Move it there, or name its folder in OPENCLAW_INCLUDE_ROOTS."
        )
    if path in chain:
        cycle = " → ".join(files.shown(each) for each in [*chain, path])
        raise RequestError(f"The config includes itself: {cycle}. Remove one `$include`.")
    if len(chain) > _MAX_INCLUDE_DEPTH:
        raise RequestError(f"{start}, but OpenClaw follows only {_MAX_INCLUDE_DEPTH} levels.")
    return path


def _roots(config: Path) -> list[Path]:
    """The folders in which an included file may be."""
    listed = os.environ.get("OPENCLAW_INCLUDE_ROOTS", "").split(os.pathsep)
    return [config.parent, *filter(Path.is_absolute, map(files.as_path, listed))]


def _merged(earlier: js.Value, later: js.Value) -> js.Value:
    """Objects are merged key by key, and lists are joined. Otherwise the later value wins."""
    if isinstance(earlier, dict) and isinstance(later, dict):
        return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}
    if isinstance(earlier, list) and isinstance(later, list):
        return earlier + later
    return later
