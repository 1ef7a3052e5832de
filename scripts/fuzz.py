"""A seeded mutation fuzzer.

For a long run: `PYTHONPATH=tests python scripts/fuzz.py TARGET SECONDS`.
"""

import faulthandler
import os
import random
import sys
import tempfile
import time
from collections import Counter
from contextlib import chdir

from fuzz_targets import TARGETS

from lobster_nb import LobsterError

PIECES = [
    *"'\"\\|&!$.:,#*-?[]{}()<>=`%@~\t\n\r\0 ",
    *(
        "\n  ",
        "- ",
        ": ",
        "{{",
        "}}",
        "${",
        "$a.json",
        "&a ",
        "*a",
        "!!int ",
        "---\n",
        "|\n",
        ">-\n",
    ),
    *(
        "null",
        "true",
        "1e999",
        "-1",
        "9" * 30,
        "[]",
        "{}",
        "中",
        "🦞",
        "\ufeff",
        "\u2028",
        "\\ud83d",
        "\xa0",
    ),
]


def mutate(text, seeds, chance):
    for _ in range(chance.choice([0, 1, 1, 1, 2, 3, 6])):
        start = chance.randrange(len(text) + 1)
        end = start + chance.choice([0, 0, 1, 3, 12])
        other = chance.choice(seeds)
        borrowed = other[(at := chance.randrange(len(other))) : at + chance.randrange(40)]
        piece = chance.choice([chance.choice(PIECES)] * 4 + [borrowed, borrowed, ""])
        text = text[:start] + piece * chance.choice([1] * 40 + [2, 300]) + text[end:]
    return text


def fuzz(name, seed, keep_going):
    target, seeds = TARGETS[name][0], TARGETS[name][1]()
    chance, outcomes = random.Random(seed), Counter()
    while keep_going(outcomes.total()):
        text = mutate(chance.choice(seeds), seeds, chance)
        try:
            target(text)
            outcomes["result"] += 1
        except LobsterError:
            outcomes["error"] += 1
        except BaseException as error:
            error.add_note(f"The input was {text!r}")
            raise
    return outcomes


if __name__ == "__main__":
    name, end = sys.argv[1], time.monotonic() + float(sys.argv[2])

    def has_time(tried):
        faulthandler.dump_traceback_later(30, exit=True)  # one input that takes so long is a hang
        return time.monotonic() < end

    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["LOBSTER_STATE_DIR"] = folder
        print(name, dict(fuzz(name, time.time_ns(), has_time)))
