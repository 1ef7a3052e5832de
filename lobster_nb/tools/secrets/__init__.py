"""Keeping secrets out of what is shown or saved: cards, recordings, scenarios and exports.

`names` judges a name and its value. `places` finds where a text holds a secret, as after
`--password`. `learning` collects a run's secrets, `spellings` finds them again however they are
quoted, and `hiding` puts placeholders in their place.

A placeholder keeps the secret's name, so that a replay can set that variable to the placeholder and
build the same commands.
"""

from lobster_nb.tools.secrets.hiding import Redactor
from lobster_nb.tools.secrets.names import PLACEHOLDER, Names, is_weak
from lobster_nb.tools.secrets.places import places_in

__all__ = ["PLACEHOLDER", "Names", "Redactor", "is_weak", "places_in"]
