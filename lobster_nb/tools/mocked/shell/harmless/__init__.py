"""Which programs a mocked run may really start: those that only read and print.

Some programs never do more. Others, such as `sed`, are judged by their words. A doubt counts
against the program, since the cost of that is only that the user is asked for a mock.
"""

from lobster_nb.tools.mocked.shell.harmless.filters import is_filter, reads_the_clock
from lobster_nb.tools.mocked.shell.harmless.paths import STREAMS, system_name
from lobster_nb.tools.mocked.shell.harmless.wrappers import (
    inline_script_index,
    only_starts_another,
    wrapped_command_index,
)

__all__ = [
    "STREAMS",
    "inline_script_index",
    "is_filter",
    "only_starts_another",
    "reads_the_clock",
    "system_name",
    "wrapped_command_index",
]
