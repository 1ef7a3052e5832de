"""The built-in stages. Each module here registers its own.

To add a stage, write a function that takes a `StageCall` and returns items, and declare it with
`registry.stage`. A new module is found by itself. Look stages up in `BUILT_IN`, because `SPECS`
holds only those whose modules happen to be imported.
"""

import importlib
from collections.abc import Iterator, Mapping
from functools import cached_property

from lobster_nb.engine.stages.registry import SPECS, Spec


class _BuiltIn(Mapping[str, Spec]):
    """Loaded on first use, since most workflows have only shell steps."""

    @cached_property
    def _specs(self) -> Mapping[str, Spec]:
        import pkgutil

        for module in pkgutil.iter_modules(__path__):
            importlib.import_module(f"{__name__}.{module.name}")
        return SPECS

    def __getitem__(self, name: str) -> Spec:
        return self._specs[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._specs)

    def __len__(self) -> int:
        return len(self._specs)


BUILT_IN = _BuiltIn()
