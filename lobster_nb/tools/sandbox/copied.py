"""The copied level: steps run in a copy of the working folder."""

from __future__ import annotations

from lobster_nb.tools.mocked.workplace import Level
from lobster_nb.tools.sandbox.throwaway import Throwaway


class Copied(Throwaway):
    level: Level = "copied"
