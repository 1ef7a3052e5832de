"""Record what real Lobster does in the conformance cases.

    PYTHONPATH=tests python scripts/record_conformance.py [FILE/CASE ...]

Records the named cases, and any that has no recording yet. `--all` records every case again.
"""

import argparse
import json
import shutil

from support import HOW_TO_GET
from support.conformance import CASES, FOLDER, in_a_new_process, play


def main():
    parser = argparse.ArgumentParser(description="Record real Lobster in the conformance cases.")
    parser.add_argument("names", metavar="FILE/CASE", nargs="*", help="record these again")
    parser.add_argument("--all", action="store_true", help="record every case again")
    options = parser.parse_args()
    for name in options.names:
        if name not in CASES:
            parser.error(f"there is no case `{name}` in {FOLDER / 'cases'}")
    if not shutil.which("lobster"):
        parser.error(f"`lobster` is not on PATH: {HOW_TO_GET['lobster']}")

    path = FOLDER / "expected.json"
    recorded = json.loads(path.read_text())
    for name, case in CASES.items():
        if options.all or name in options.names or name not in recorded:
            print(name)
            recorded[name] = play(in_a_new_process("lobster"), case)
    # One case to a line, so that a diff shows which of them changed.
    rows = [f"{json.dumps(name)}: {json.dumps(recorded[name])}" for name in CASES]
    path.write_text("{\n" + ",\n".join(rows) + "\n}\n")


if __name__ == "__main__":
    main()
