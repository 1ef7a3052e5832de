"""The built-in stages. Each module here registers its own."""

import importlib
import pkgutil

from lobster_nb.engine.stages.registry import BUILT_IN

__all__ = ["BUILT_IN"]

for _module in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_module.name}")
