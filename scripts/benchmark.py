"""Times us beside real Lobster in one run, and prints ratios of medians. It is not a test.

Its arguments name the sections to run. With none, it runs them all.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from functools import partial
from pathlib import Path
from statistics import median
from unittest.mock import patch

import benchmark_work as work
from benchmark_growth import growth
from benchmark_leaks import kernel, sandboxes
from benchmark_work import process, seconds, workflow
from support.lobster_server import Reference

from lobster_nb import explore, lint, run
from lobster_nb.notebook.card.model import RunView
from lobster_nb.notebook.card.render import card_html
from lobster_nb.tools.box.levels import ability_here

STAND_IN = "echo '[{{\"id\":1}}]'"


def compare(name, ours, baseline, at_most=None, rounds=15):
    """`baseline` reports its own seconds. The two take turns, after one round to warm up."""
    pairs = [(seconds(ours), baseline()) for _ in range(rounds + 1)][1:]
    mine, theirs = map(median, zip(*pairs, strict=True))
    line = f"{name:34} {mine:7.4f} s {theirs:7.4f} s {mine / theirs:6.2f}x"
    if at_most:
        line += f" (at most {at_most}x)"
    print(line)


def _asked(reference, **request):
    def ask():
        assert reference.ask(**request)["ok"]
        return reference.seconds

    return ask


def _steps(reference, name, count, command, stand_in, at_most, **options):
    ours, theirs = workflow(count, command), workflow(count, stand_in)
    compare(name, lambda: run(ours, **options), _asked(reference, filePath=str(theirs)), at_most)


def real_steps():
    with Reference(shutil.which("lobster")) as reference:
        _steps(reference, "100 real steps, warm", 100, "cat", "cat", 0.95, real=True)


def mocked_steps():
    with Reference(shutil.which("lobster")) as reference:
        steps = partial(_steps, reference, mocks=work.tool_mocks())
        steps("10 mocked steps", 10, work.MOCKED, STAND_IN, 0.1)
        steps("20 mocked pipes of two", 20, work.MOCKED_PIPE, f"{STAND_IN} | cat", 1.0)
        steps("20 mocked scripts", 20, work.SCRIPT, work.SCRIPT, 1.0)


def sandboxed_steps():
    mocks = work.sandbox_mocks()
    with Reference(shutil.which("lobster")) as reference:
        steps = partial(_steps, reference, mocks=mocks)
        steps("20 sandboxed steps", 20, work.WRITING, work.WRITING, 1.0)
        mocks.command("tool", json=[{"id": 1}])
        for level in ("confined", "copied"):
            with patch.dict(os.environ, LOBSTER_NB_SANDBOX=level):
                steps(f"the same with a mock, {level}", 20, work.CALLING, work.CALLING, 1.0)


def many_items():
    work.write_items(100_000)
    warned = work.ITEMS.replace("key,count", "key,count,cuont")
    with Reference(shutil.which("lobster")) as reference:
        asked = partial(_asked, reference)
        compare(
            "100,000 items", lambda: run(work.ITEMS, real=True), asked(pipeline=work.ITEMS), 1.0
        )
        compare(
            "the same, with a warning and a card",
            lambda: card_html(RunView(run(warned, real=True)), [], "", live=False, with_error=True),
            asked(pipeline=warned),
            0.6,
        )


def cold_start():
    words = ["run", "--mode", "tool", "--file", workflow(10, STAND_IN)]
    cold = process("lobster", *words)
    compare("10 steps, cold command", process("lobster-nb", *words), lambda: seconds(cold), 0.6)


def beside_a_plain_run():
    loop = work.mocked_loop(400)
    done = loop()
    compare("exploring a loop of 400", lambda: explore(done), lambda: seconds(loop), 15)
    plain = process("lobster-nb", "run", *work.PRINT_ITEMS)
    work.write_items(4 * work.ITEMS_IN_A_MB)
    compare("4 MB with --record", _with("--record"), lambda: seconds(plain), 5, rounds=5)
    work.write_items(50 * work.ITEMS_IN_A_MB)
    writing, reading = seconds(_with("--record")), seconds(_with("--replay"))
    size = Path("calls.yaml").stat().st_size / 10**6
    print(f"a recording of {size:.0f} MB: {writing:.1f} s to record, {reading:.1f} s to replay")


def updating():
    for name, (text, mocks) in work.TESTED.items():
        Path("big.lobster").write_text(text)
        Path("big.py").write_text(f"from lobster_nb import mock\n{mocks}")
        words = ["big.lobster", "--mocks", "big.py"]
        plain = process("lobster-nb", "run", *words)

        def update(words=words):
            _first_update(Path(), words, with_lobster=False)

        compare(f"test --update, {name}", update, partial(seconds, plain), 5, rounds=3)


def _first_update(folder, words, *, with_lobster):
    for stored in folder.glob("*.s*.yaml"):
        stored.unlink()
    places = os.environ["PATH"].split(os.pathsep)
    kept = [each for each in places if with_lobster or not Path(each, "lobster").exists()]
    with patch.dict(os.environ, PATH=os.pathsep.join(kept)):
        process("lobster-nb", "test", *words, "--update")()


def many_files():
    small, sandboxed = Path("small"), Path("sandboxed")
    for folder, count, text in ((small, 10, work.GATED), (sandboxed, 8, work.GATED_SCRIPTS)):
        folder.mkdir()
        for number in range(count):
            (folder / f"{number}.lobster").write_text(text)
    Path("small.py").write_text("from lobster_nb import mock\nmock.command('refunds', json=[1])\n")
    update = partial(_first_update, small, [small, "--mocks", "small.py"])
    compare(
        "10 updates, on Lobster or not",
        partial(update, with_lobster=True),
        lambda: seconds(partial(update, with_lobster=False)),
        4,
        rounds=3,
    )
    Path("sandboxed.py").write_text(Path("small.py").read_text() + "mock.sandbox()\n")
    _first_update(sandboxed, [sandboxed, "--mocks", "sandboxed.py"], with_lobster=False)
    taken = median(seconds(process("lobster-nb", "test", sandboxed)) for _ in range(3))
    print(f"test, 8 sandboxed workflows: {taken:.2f} s")


def _with(option):
    return process("lobster-nb", "run", option, "calls.yaml", *work.PRINT_ITEMS)


def sandbox_start():
    def one_step_among(count):
        folder = Path(f"{count}-files").absolute()
        for number in range(count):
            file = folder / str(number // 100) / str(number)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.touch()

        def start():
            with chdir(folder):
                assert run("steps: [{id: a, run: touch made}]", mocks=work.sandbox_mocks()).files

        return start

    few, many = one_step_among(100), one_step_among(100_000)
    compare("sandbox in 100,000 files, or 100", many, lambda: seconds(few))


def authoring():
    long = workflow(1000, f"{work.MOCKED} | jq -r .id")
    print(f"lint, 1,000 steps: {median(seconds(lambda: lint(long)) for _ in range(5)):.2f} s")
    paused = run(workflow(20, "tool {}", gate_every=4), mocks=work.tool_mocks())
    taken = median(seconds(lambda: explore(paused)) for _ in range(5))
    print(f"explore, 20 steps and 5 gates: {taken:.2f} s for {len(explore(paused).paths)} paths")


SECTIONS = {
    section.__name__: section
    for section in (
        real_steps,
        mocked_steps,
        sandboxed_steps,
        many_items,
        cold_start,
        beside_a_plain_run,
        updating,
        many_files,
        growth,
        authoring,
        kernel,
        sandboxes,
        sandbox_start,
    )
}

if __name__ == "__main__":
    names = sys.argv[1:] or list(SECTIONS)
    if not SECTIONS.keys() >= set(names):
        sys.exit(f"Name any of these sections, or none for all: {' '.join(SECTIONS)}")
    if not shutil.which("lobster"):
        sys.exit("Real Lobster is needed. Run `make reference`.")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        # An empty home, so that no personal login profile is timed.
        os.environ |= {"HOME": folder, "LOBSTER_STATE_DIR": f"{folder}/state"}
        work.install_stand_in(Path(folder))
        ability = ability_here()
        if ability.level != "confined":
            sys.exit(f"A confined sandbox is needed, but {ability.why_not_better}.")
        print(f"{'':34} {'ours':>9} {'baseline':>9}")
        for name in names:
            SECTIONS[name]()
