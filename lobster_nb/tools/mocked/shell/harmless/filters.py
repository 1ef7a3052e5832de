"""The programs that only read and print, always or with the right options."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence

from lobster_nb.tools.mocked.shell.harmless.awk import awk_only_prints
from lobster_nb.tools.mocked.shell.harmless.options import DoubtError, Options
from lobster_nb.tools.mocked.shell.harmless.paths import OUTPUTS, STREAMS, system_name
from lobster_nb.tools.mocked.shell.harmless.sed import sed_only_prints

# These only read and print, whatever their options.
_ALWAYS = frozenset(
    """[ basename cat cksum cmp column comm cut diff dirname echo egrep expand expr false
    fgrep fmt fold grep head join jq ls md5sum nl od paste printenv printf pwd readlink realpath
    rev seq sha1sum sha256sum sleep stat tac tail test tr true wc which yes""".split()  # noqa: SIM905
)

# Each table joins the options of the GNU and the BSD program.
# Left out: the `-o` of macOS, which writes a file. Its `-i` takes the input, read here as an operand.
_BASE64 = Options("dDhib:w:", "break: decode ignore-garbage input: wrap:")
# Left out: `-s`, which sets the clock.
_DATE = Options(
    "jnRud:f:r:v:z:I::",
    """date: debug file: iso-8601:: reference: resolution rfc-2822 rfc-3339: rfc-822 rfc-email
    universal utc""",
)
_MKTEMP = Options("dqtup:", "directory dry-run quiet suffix: tmpdir::")
# Left out: `--compress-program`.
_SORT = Options(
    "bcCdfghiMmnRrsuVzk:o:S:t:T:",
    """batch-size: buffer-size: check:: debug dictionary-order field-separator: files0-from:
    general-numeric-sort heapsort human-numeric-sort ignore-case ignore-leading-blanks
    ignore-nonprinting key: merge mergesort mmap month-sort numeric-sort output: parallel: qsort
    radixsort random-sort random-source: reverse sort: stable temporary-directory: unique
    version-sort zero-terminated""",
)
_TEE = Options("aip", "append ignore-interrupts output-error::")
_UNIQ = Options(
    "0123456789cdDiuzf:s:w:",
    """all-repeated:: check-chars: count group:: ignore-case repeated skip-chars: skip-fields:
    unique zero-terminated""",
)
# `find` has whole words after one dash. Left out: -delete, -exec…, -ok…, -fls and -fprint….
_FIND_ALONE = re.compile(
    r"""-( [EHLPXdsx]+ | O\d | - | -?help | -?version | a | and | o | or | not | acl | daystart
    | depth | empty | executable | false | follow | (no)?ignore_readdir_race | ls | mount | nogroup
    | noleaf | nouser | print0? | prune | quit | readable | sparse | true | (no)?warn | writable
    | xattr | xdev )""",
    re.VERBOSE,
)
_FIND_WITH_VALUE = re.compile(
    r"""-( D | f | [aBcm](min|newer|time) | context | files0-from | flags | fstype | [gu]id | group
    | i?(l?name|path|regex|wholename) | inum | links | (max|min)depth | newer([aBcm][aBcmt])?
    | perm | printf | regextype | samefile | size | x?type | used | user | xattrname )""",
    re.VERBOSE,
)


def _are_outputs(paths: Sequence[str]) -> bool:
    return all(map(OUTPUTS.fullmatch, paths))


def _base64_only_prints(words: Sequence[str]) -> bool:
    return bool(_BASE64.readings(words))  # any option that it knows is harmless


def _find_only_prints(words: Sequence[str]) -> bool:
    remaining = iter(words)
    for word in remaining:
        if _FIND_WITH_VALUE.fullmatch(word):
            next(remaining, None)
        elif word.startswith("-") and not _FIND_ALONE.fullmatch(word):
            return False
    return True


def _mktemp_only_prints(words: Sequence[str]) -> bool:
    return all(line.values("u", "dry-run") for line in _MKTEMP.readings(words))


def _sort_only_prints(words: Sequence[str]) -> bool:
    return all(_are_outputs(line.values("o", "output")) for line in _SORT.readings(words))


def _tee_only_prints(words: Sequence[str]) -> bool:
    """Higher descriptors pass too, for the sake of `tee >(wc -l)` and `exec 3>&1`."""
    paths = [path for line in _TEE.readings(words) for path in line.operands]
    return "/dev/fd/0" not in paths and all(map(STREAMS.fullmatch, paths))


def _uniq_only_prints(words: Sequence[str]) -> bool:
    """The second operand is the file to write, or `-` for standard output."""
    for line in _UNIQ.readings(words):
        outputs = line.operands[1:]
        if outputs != ["-"] and not _are_outputs(outputs):
            return False
    return True


# These can also write files or start programs. Each test says whether the words ask for neither.
_SOMETIMES: dict[str, Callable[[Sequence[str]], bool]] = {
    "awk": awk_only_prints,
    "base64": _base64_only_prints,
    "find": _find_only_prints,
    "mktemp": _mktemp_only_prints,
    "sed": sed_only_prints,
    "sort": _sort_only_prints,
    "tee": _tee_only_prints,
    "uniq": _uniq_only_prints,
}


def is_filter(argv: Sequence[str]) -> bool:
    """Whether this command line only reads and prints."""
    name = system_name(argv[0]) or ""
    if name not in _SOMETIMES:
        return name in _ALWAYS
    try:
        return _SOMETIMES[name](argv[1:])
    except DoubtError:
        return False


def reads_the_clock(argv: Sequence[str]) -> bool:
    """Whether this is a `date` that tells the time and does not set it."""
    if system_name(argv[0]) != "date":
        return False
    try:
        line = _DATE.read(argv[1:], past_operands=True)
    except DoubtError:
        return False
    # BSD's `-j` says not to set the clock, and GNU's date never sets it when given a time to show.
    if line.values("j", "d", "date"):
        return True
    # An operand that is not a format is the new time.
    return all(operand.startswith("+") for operand in line.operands)
