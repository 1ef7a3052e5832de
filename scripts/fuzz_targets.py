"""What the fuzzer calls, and the texts that it starts from. No target runs a command."""

import json
from contextlib import suppress
from pathlib import Path

import yaml
from support import PRUNE

from lobster_nb import Call, LobsterError, Mocks, resume
from lobster_nb.checks.lint import fix, lint_source
from lobster_nb.commands.cell_options import cell_parser
from lobster_nb.commands.parser import HelpWanted, split
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.language import conditions, js, schema
from lobster_nb.language.export_header import split_header
from lobster_nb.language.program import load_program
from lobster_nb.language.references import Scope
from lobster_nb.language.shell.programs import commands_in, may_write, only_prints
from lobster_nb.language.shell.script import plain_list, plain_pipe
from lobster_nb.language.source import Source
from lobster_nb.language.templates import compile_template
from lobster_nb.language.yaml.document import read_document
from lobster_nb.openclaw.config import read_config, why_refused_over_http
from lobster_nb.runs.needed_mocks import skeleton_of, uses_in
from lobster_nb.runs.options import RunOptions
from lobster_nb.runs.pending.store import GateStore
from lobster_nb.scenarios.editing import in_todays_version
from lobster_nb.scenarios.format import read_scenarios
from lobster_nb.scenarios.snapshot import read_snapshot
from lobster_nb.testing.stored import read_tests
from lobster_nb.tools.mocked.rewrite import Policy, rewrite_script
from lobster_nb.tools.recorded.recording import read_recording
from lobster_nb.tools.recorded.replay import Replay, secrets_in
from lobster_nb.tools.recorded.stored_yaml import Block, dump
from lobster_nb.tools.recorded.wildcards import fits, widened
from lobster_nb.tools.secrets import Redactor

DATA = Path(__file__).absolute().parent.parent / "tests/data"
ITEM = {"a": [1, "x", None], "n": 2.5, "s": "🦞 b", "t": "2026-01-02"}
CONFIG = """{
  tools: {$include: './included.json'}, // a comment
  gateway: {tools: {allow: ['cron'], deny: ['exec']}},
  plugins: {allow: ['llm-task'], entries: {'llm-task': {enabled: true}}},
  agents: {entries: {ops: {default: true, tools: {deny: ['web_*']}}}},
}"""
SCRIPTS = [
    """tool list "$A" 2>/dev/null | head -n1 && tool 'a;b' || echo no; tool count""",
    """tool list --tag "$TAG" | jq -r '.[].id' | sort -k2 -o /dev/stdout | xargs -I{} rm {}""",
    """for f in $(ls `pwd`/in); do case $f in *.csv) sed -n 's/a/b/p' "$f" >>"${LOG:-x}";; esac; done""",
    """cat <<-END | while read -r a; do env A=1 timeout 5 sh -c 'send "$1"' _ "$a" & done\n\t$(date -u)\nEND""",
    """f() { [[ $1 =~ ^(a|b)$ ]] && ((n += 1)); }; trap 'f a' EXIT; eval "f $((1 + 2))" < <(find . -name x)""",
]
SECRET = "sk-9fQ2xL7vB4mZ8rT1"
OUTPUTS = [
    json.dumps({"password": 12345678, "env": [{"name": "API_KEY", "value": "Zx81kq0Pw3"}]}),
    json.dumps([SECRET, json.dumps({"url": "postgres://shop:hunter22@db/shop", "token": SECRET})]),
    f"curl -u me:pa55word -H 'Authorization: Bearer {SECRET}' https://x.test/?key={SECRET}\n",
]
SCHEMA = {
    "definitions": {"word": {"type": "string", "pattern": "^[^]\\w+(b|🦞)$", "format": "date"}},
    "properties": {"s": {"$ref": "#/definitions/word"}, "a": {"items": [{"enum": [1, None]}]}},
    "required": ["n", "m"],
    "additionalProperties": False,
}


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
    split_header(text)
    program = load_program(source, BUILT_IN)
    compile(skeleton_of(uses_in(program, RunOptions())), "mocks.py", "exec")


def _recording(text):
    Path("fuzz.yaml").write_bytes(text.encode())
    calls = read_recording(Path("fuzz.yaml")).calls
    replay = Replay(calls)
    assert all(replay.claims(each.call) and each.reply is not None for each in calls)
    replay.advise(Call("a", ["backups", *secrets_in(calls)]))


def _scenarios(text):
    path = Path("fuzz.scenarios.yaml")
    path.write_bytes(text.encode())
    read_scenarios(path)
    updated = in_todays_version(path, "fuzz.lobster", text)
    try:
        read_tests(path, updated)
    except LobsterError as error:
        raise AssertionError("An update damaged the file.") from error


def _snapshot(text):
    read_snapshot(Path("fuzz.snapshot.yaml"), text)


def _config(text):
    path = Path("fuzz.json").absolute()
    path.write_bytes(text.encode())
    path.with_name("included.json").write_text("{alsoAllow: ['llm-task']}")
    config = read_config(path)
    for agent in (None, "ops"):
        why_refused_over_http(config, "llm-task", agent)


def _shell(text):
    plain_list(text, {})
    for argv in plain_pipe(text, {}) or commands_in(text):
        only_prints(argv)
    for is_bash in (False, True):
        rewrite_script(text, Policy(is_bash=is_bash))
    if may_write(text):
        raise LobsterError("It would write a file.")


def _parsed(text):
    try:
        return js.parse(text)
    except (ValueError, RecursionError):
        raise LobsterError("It is not JSON.") from None


def _secrets(text):
    redactor = Redactor({"API_TOKEN": SECRET})
    redactor.learn_text(text)
    hidden = redactor.text(text)
    assert SECRET not in hidden
    redactor.words(text.split(" "))
    redactor.value(_parsed(text))
    js.parse(hidden)  # what was JSON still is


def _stored_text(text):
    """Any text is read back as it was written, and can be matched with wildcards."""
    stored = {"stdout": text, "args": [text, {text: text}]}
    assert read_document(dump(Block(stored))).value == stored
    other = text[: len(text) // 2] + "7" + text[len(text) // 2 :]
    fits(widened(text, other), other)
    value = _parsed(text)
    assert read_document(dump(Block(json=value))).value == {"json": value}


def _gate(text):
    store = GateStore()
    store.folder.mkdir(parents=True, exist_ok=True)
    for sample in _samples("gate-v*.json"):
        approval_id = json.loads(sample)["token"][6:14]
        if approval_id in text:
            break
    (store.folder / f"{approval_id}.json").write_bytes(text.encode())
    store.waiting_like(approval_id)
    store.open(approval_id, None)


def _magic_line(text):
    with suppress(HelpWanted):
        cell_parser().read(split(text))


def _schema(text):
    rules = _parsed(text)
    if schema.fault_in(rules) is None:
        schema.violations(rules, ITEM)


def _http_mock(text):
    Mocks().http(text, json={})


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
    "snapshot": (_snapshot, lambda: _samples("*.snapshot.yaml")),
    "config": (_config, lambda: [CONFIG]),
    "shell": (_shell, lambda: SCRIPTS),
    "secrets": (_secrets, lambda: OUTPUTS),
    "stored-text": (_stored_text, lambda: [*OUTPUTS, *SCRIPTS]),
    "gate": (_gate, lambda: _samples("gate-v*.json")),
    "magic-line": (
        _magic_line,
        lambda: ["""a --real --arg n={"a": [1]} --to b --record 'x y.yaml' --answer yes # note"""],
    ),
    "schema": (_schema, lambda: [json.dumps(SCHEMA)]),
    "http-mock": (_http_mock, lambda: ["POST https://me@shop.test:8443/v1/北京?id=7#top"]),
    "token": (_token, lambda: ["lnb1r_" + "0a" * 16, "lnb1m_" + "0a" * 16]),
}
