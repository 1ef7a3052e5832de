"""Keeping secrets out of what is shown or saved: cards, recordings, scenarios and exports.

`detection` judges names, values and texts. The `redactor` collects a run's secrets, and hides them.

A placeholder keeps the secret's name, so that a replay can set that variable to the placeholder and
build the same commands.
"""

from lobster_nb.tools.secrets.detection import PLACEHOLDER, Names, is_weak, places_in
from lobster_nb.tools.secrets.redactor import Redactor

__all__ = ["PLACEHOLDER", "Names", "Redactor", "is_weak", "places_in"]
