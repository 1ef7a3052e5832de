"""The verdict on a filter is compared with what the real program does."""

import random
import shlex
import subprocess
import sys

import pytest
import yaml
from support import REPOSITORY, steps

from lobster_nb import LobsterError, run
from lobster_nb.language.shell.programs import is_filter, reads_the_clock

COMMANDS = yaml.safe_load((REPOSITORY / "tests/data/filter_commands.yaml").read_text("utf-8"))
FILES = {
    "d": "victim 2\na/b 1\n",
    "victim": "kept\n",
    "writes.awk": '{print > "out"}\n',
    "writes.sed": "w out\n",
}


def commands(*kinds):
    return [line.replace("⏎", "\n") for kind in kinds for line in COMMANDS[kind].splitlines()]


def may_run(command):
    argv = shlex.split(command)
    return is_filter(argv) or reads_the_clock(argv)


def seed(folder):
    folder.mkdir(exist_ok=True)
    for name, text in FILES.items():
        (folder / name).write_text(text)


def really_run(argv, folder):
    """Whether the command succeeded, and whether it changed a file."""
    seed(folder)
    done = subprocess.run(argv, cwd=folder, input=b"x\n", capture_output=True, timeout=30)
    changed = {path.name: path.read_text() for path in folder.iterdir()} != FILES
    return done.returncode == 0, changed


@pytest.mark.parametrize("command", commands("harmless"))
def test_a_harmless_command_may_run(command, tmp_path):
    assert really_run(shlex.split(command), tmp_path / "work") == (True, False)
    assert may_run(command)


@pytest.mark.parametrize("command", commands("harmful"))
def test_a_command_that_changes_a_file_is_refused(command, tmp_path):
    _, changed = really_run(shlex.split(command), tmp_path / "work")
    assert changed
    assert not may_run(command)


@pytest.mark.parametrize("command", commands("accepted", "refused"))
def test_a_command_that_is_not_run_here_is_judged_by_its_manual(command):
    assert may_run(command) == (command in commands("accepted"))


@pytest.mark.parametrize("command", ["uniq d -c", "tee /dev/null -a", "sed 'w out' -e p"])
def test_an_option_after_an_operand_may_be_a_file_on_a_mac(command, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    assert may_run(command)
    monkeypatch.setattr(sys, "platform", "darwin")
    assert not may_run(command)


def random_sed(chance):
    def text():
        pieces = [
            "a",
            "w",
            "e",
            "/",
            "\\/",
            "[/]",
            "[^]/]",
            "[",
            "]",
            "\\\\",
            ";",
            "|",
            "#",
            "\\\n",
        ]
        return "".join(chance.choices(pieces, k=chance.randrange(3)))

    script = ""
    for _ in range(chance.randint(1, 3)):
        script += chance.choice(["", "", "", "1", "$!", f"/a{text()}/", f"\\|a{text()}|I"])
        substitute = f"s/a{text()}/{text()}/" + chance.choice(["", "g", " i", "w out"])
        others = ["p", "w out", "{p}", ":x", "y/w/e/", f"a x{text()}", f"#{text()}", "r d"]
        script += chance.choice([substitute, chance.choice(others)])
        script += chance.choice([";", "\n", "\n", " "])
    return script


def random_awk(chance):
    def value():
        patterns = ['/"/', "/[/]/", "/#/", "/a|>/", "/\\//", "/;/", "/[]/]/", "/[[]/"]
        strings = ['"/"', '"\\""', '"#"', '"> |"', '"\\\\"', '"}"']
        others = ["$2 / 2", "n++ / 2", "length / 2", "(n > 1)", "a[1] / 2", "(n) / 2"]
        return chance.choice(patterns + strings + others)

    program = ""
    for _ in range(chance.randint(1, 3)):
        joint = chance.choice([", ", ",\n", " \\\n, ", " &&\n", ', # "\n'])
        target = chance.choice(["", "", "", ' > "out"', ' \\\n>> "out"', ' | "cat > out"'])
        printing = f"print {value()}{joint}{value()}{target}"
        others = [f"x = {value()}", f"if ({value()}) x = n > 1", 'system("touch out")']
        program += chance.choice([printing, chance.choice(others)])
        program += chance.choice(["; ", "\n", ' # /"\n'])
    return "{" + program + "}"


@pytest.mark.parametrize(("program", "invent"), [("sed", random_sed), ("awk", random_awk)])
def test_the_verdict_on_a_random_script_agrees_with_the_real_program(program, invent, tmp_path):
    chance = random.Random(1)
    harmful, harmless, needlessly_refused = 0, 0, []
    for number in range(300):
        argv = [program, invent(chance), "d"]
        succeeded, changed = really_run(argv, tmp_path / str(number))
        if changed:
            harmful += 1
            assert not is_filter(argv), argv
        elif succeeded:
            harmless += 1
            if not is_filter(argv):
                needlessly_refused.append(argv)
    assert min(harmful, harmless) > 20
    assert len(needlessly_refused) < harmless / 10, needlessly_refused


@pytest.mark.parametrize(
    "script",
    [
        """awk '{gsub(/"/, ""); system("/bin/rm " $1)}' d""",
        """awk '{printf "%s",\n$1 > "victim"}' d""",
        r"sed '\|a|w victim' d",
        "uniq d 2024",
        "tee /dev/fd/0 < victim",
        "sed 'w /dev/fd/0' d < victim",
    ],
)
def test_a_mocked_run_refuses_a_filter_that_writes(copied, script):
    seed(copied.root)
    with pytest.raises(LobsterError, match=script.split()[0]):
        run(steps(script))
    assert (copied.root / "victim").read_text() == FILES["victim"]
    assert not (copied.root / "2024").exists()


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("echo a@b | awk -F@ '{print $2}'", "b\n"),
        ("echo a/b | sed 's/[^/]*/west/'", "west/b\n"),
        ("echo a b c | xargs -n2 echo", "a b\nc\n"),
        ("echo a b c | xargs --max-args 2 echo", "a b\nc\n"),
        ("echo a b c | xargs -n2", "a b\nc\n"),
    ],
)
def test_a_mocked_run_starts_a_filter_that_only_prints(copied, script, printed):
    assert run(steps(script)).steps["a"].stdout == printed
