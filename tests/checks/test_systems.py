"""Commands that work on only one of macOS and Linux, and scripts that allow for both."""

import shlex

import pytest
from support import cli, steps

from lobster_nb import lint

# Each script, and what its hints are about.
HINTED = {
    "timeout 5 tool || true": ["timeout"],
    "timeout 5 env TZ=UTC /bin/date -ud yesterday": ["timeout", "date -d"],
    "date -d yesterday || exit 1  # uname": ["date -d"],
    "date -d monday || date -d friday": ["date -d", "date -d"],
    "date -d monday; date -v-1d": ["date -d", "date -v"],
    "date -d monday; tool || date": ["date -d"],
    "if tool; then date -d monday; date; fi": ["date -d"],
    "find . -name '*.md' -exec sed -i s/a/b/ {} +": ["sed -i"],
    'ls | xargs -d "\\n" sed -Ei "" s/a/b/': ["xargs -d", "sed -i"],
    "stat -c %s f; stat -f%z f": ["stat -c", "stat -f"],
    "if grep -qP '\\d' f; then tool; fi": ["grep -P"],
    "head -n -1 f | tac": ["head -n -N", "tac"],
    "mktemp -t job; touch -d '1 day ago' f": ["mktemp -t NAME", "touch -d"],
    "bash -c 'declare -A n; mapfile -t a; echo \"${1,,}\"'": ["declare -A", "mapfile", "${1,,"],
}
QUIET = [
    "readlink -f f; sha256sum f; date +%s%N; date -r f; ls | xargs -r cut -d, -f1",
    "grep -e -P f; grep -- -P f; grep 'a -P b' f; grep -ePx f; stat -f .; head -n 1 f",
    "mktemp -t job.XXXXXX; curl --timeout 5; ./timeout 5; echo timeout; ssh host date -d now",
    'timeout() { shift; "$@"; }; timeout 5 tool',
    "n=$(stat -c %s f 2>/dev/null) ||\n  n=$(stat -f %z f)",
    "stat -c %s f 2>/dev/null || wc -c < f",
    "date -d @1 | cut -c1-3 || python3 day.py",
    "gdate -d monday || date -v-mon",
    "sed -i s/a/b/ f || { echo again; sed -i '' s/a/b/ f; }",
    "if date -v-1d >/dev/null 2>&1; then date -v-1d; else date -d yesterday; fi",
    "if sed --version >/dev/null 2>&1; then sed -i s/a/b/ f; fi",
    "if command -v timeout >/dev/null; then timeout 5 tool; else tool; fi",
    "timeout 5 tool || tool",
    "case $(uname) in Linux) bash -c 'date -d monday';; esac",
    "bash -c 'date -d monday' || date -v-mon",
    'bash -c \'declare -a n; echo "${1:-a,b} ${1%,}" "mapfile -t"\'',
]


def hints(script):
    found = (each for each in lint(steps(script)) if each.rule == "macos-or-linux")
    return [each.message.split("`")[1] for each in found]


@pytest.mark.parametrize("script", [*HINTED, *QUIET])
def test_a_hint_is_given_unless_the_script_allows_for_both(script):
    expected = HINTED.get(script, [])
    assert hints(script) == expected
    assert hints(f"bash -c {shlex.quote(script)}") == expected


def test_a_hint_fails_nothing(project):
    done = cli("lint", "--strict", project.write("w.lobster", steps("timeout 5 tool")))
    assert done.returncode == 0 and "macos-or-linux" in done.stdout


def test_bash_is_not_advised_for_what_a_macs_bash_lacks():
    [finding] = lint(steps("mapfile -t rows"))
    assert finding.rule == "bash-syntax" and "bash -c" not in finding.message
