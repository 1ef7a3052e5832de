"""Where the repository is, and how to get the programs that some tests need."""

from pathlib import Path

REPOSITORY = Path(__file__).parent.parent.parent
# Python 3.11, from `make reference`.
CONDA_PYTHON = REPOSITORY / ".reference/conda-python/bin/python"
HOW_TO_GET = {
    "node": "run `make reference`, or install Node 24",
    "lobster": "run `make reference`, or `npm install -g @clawdbot/lobster@2026.9.16`",
    "openclaw": "run `make reference`, or `npm install -g openclaw@2026.9.6`",
    "chromium": "install it, for example with `apt-get install chromium`",
    "bwrap": "run `make reference`, or install bubblewrap 0.11 or later",
    "actionlint": "install micromamba, and run `make reference`",
    "jq": "install it, for example with `apt-get install jq`",
}
