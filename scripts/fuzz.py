"""A seeded mutation fuzzer and its targets, which run no command.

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
from pathlib import Path

import yaml
from support import PRUNE

from lobster_nb import Call, LobsterError, resume
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.language import conditions
from lobster_nb.language.program import load_program
from lobster_nb.language.references import Scope
from lobster_nb.language.source import Source
from lobster_nb.language.templates import compile_template
from lobster_nb.linter import fix, lint_source
from lobster_nb.openclaw.config import read_config, why_refused_over_http
from lobster_nb.scenarios.format import read_scenarios
from lobster_nb.tools.mocked.shell.harmless.awk import awk_tokens
from lobster_nb.tools.mocked.shell.harmless.options import DoubtError
from lobster_nb.tools.mocked.shell.harmless.sed import sed_commands
from lobster_nb.tools.mocked.shell.rewrite import Policy, rewrite_script
from lobster_nb.tools.recorded.recording import Replay
from lobster_nb.tools.recorded.recording_file import read_recording

DATA = Path(__file__).absolute().parent.parent / "tests/data"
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
ITEM = {"a": [1, "x", None], "n": 2.5, "s": "🦞 b", "t": "2026-01-02"}
CONFIG = """{
  tools: {$include: './included.json'}, // a comment
  gateway: {tools: {allow: ['cron'], deny: ['exec']}},
  plugins: {allow: ['llm-task'], entries: {'llm-task': {enabled: true}}},
  agents: {entries: {ops: {default: true, tools: {deny: ['web_*']}}}},
}"""


def _workflows():
    cases = yaml.safe_load((DATA / "lint_cases.yaml").read_text())
    texts = [case["text"] for each in cases.values() for case in each]
    mistakes = yaml.safe_load((DATA / "mistakes.yaml").read_text())
    return [PRUNE, *texts, *(case["workflow"] for case in mistakes.values())]


def _pipeline(text):
    source = Source(text, "fuzz", is_pipeline=True)
    lint_source(source)
    for stage in load_program(source, BUILT_IN).stages:
        if stage.shell_word:
            rewrite_script(stage.shell_word.value, Policy(is_bash=len(text) % 2 == 0))


def _rewrite(text):
    source = Source.of_file(text, Path("fuzz.lobster").absolute(), "fuzz")
    list(map(str, lint_source(source)))
    fix(source)
    load_program(source, BUILT_IN)


def _recording(text):
    Path("fuzz.yaml").write_bytes(text.encode())
    calls = read_recording(Path("fuzz.yaml")).calls
    replay = Replay(calls)
    assert all(replay.claims(each.call) and each.reply is not None for each in calls)
    replay.advise(Call("a", ["backups", *replay.secrets]))


def _scenarios(text):
    path = Path("fuzz.scenarios.yaml")
    path.write_bytes(text.encode())
    read_scenarios(path)


def _config(text):
    path = Path("fuzz.json").absolute()
    path.write_bytes(text.encode())
    path.with_name("included.json").write_text("{alsoAllow: ['llm-task']}")
    config = read_config(path)
    for agent in (None, "ops"):
        why_refused_over_http(config, "llm-task", agent)


def _samples(pattern):
    return [path.read_text() for path in sorted(DATA.glob(f"formats/**/{pattern}"))]


def _token(text):
    try:
        resume(text, approve=False)
    except LobsterError as error:
        if "already answered" not in str(error):
            raise


TARGETS = {
    "pipeline": (
        _pipeline,
        lambda: ["a b --json | exec --shell 'x \"$(y)\" >z' | where 'n>=1' | map a={{b}} | ask"],
    ),
    "condition": (
        lambda text: conditions.holds(text, Scope({}, {"a": {"json": ITEM}})),
        lambda: ["!($a.json.n >= 2.5 || $a.json.a.1 == 'x') && $a.skipped != null"],
    ),
    "template": (
        lambda text: compile_template(text, with_filters=True)(ITEM),
        lambda: [
            '{{s | truncate 1 | replace "b" "$&" | split "" | join}} {{n | round 2 | date}} {{t | date YYYY}}'
        ],
    ),
    "rewrite": (_rewrite, _workflows),
    "recording": (_recording, lambda: _samples("recording-*.yaml")),
    "scenarios": (_scenarios, lambda: _samples("*.scenarios.yaml")),
    "config": (_config, lambda: [CONFIG]),
    "awk": (
        lambda text: list(awk_tokens(text)),
        lambda: ['/[/"]/ { if ($1 / 2 > 1) printf "%s\\n", \\\n $2 > "/dev/stderr" } # note'],
    ),
    "sed": (
        lambda text: list(sed_commands(text)),
        lambda: [":a;1,\\|b|I!{s/[^/]*/w/g;y/a/b/;ba}\n$a\\\ntext\nw out"],
    ),
    "token": (_token, lambda: ["lnb1r_" + "0a" * 16, "lnb1m_" + "0a" * 16]),
}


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
        except (LobsterError, DoubtError):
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
