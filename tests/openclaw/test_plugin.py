"""Our exports and `invoke`, against OpenClaw's own `lobster` plugin in a real gateway.

The plugin is the last one that the `openclaw` package bundled. `make reference` fetches it.
It cannot answer an input gate, so test_requests.py compares those with Lobster itself.
"""

import json
import re
import shutil
import sys
import tarfile
from types import SimpleNamespace

import httpx
import nbformat
import pytest
import yaml
from support import REPOSITORY, http_server, steps
from support.real_gateway import TOKEN, running_gateway, streamed

from lobster_nb import invoke
from lobster_nb.language.source import Source
from lobster_nb.testing.check import check
from lobster_nb.testing.options import CheckOptions
from lobster_nb.testing.stored import Workflow, read_tests
from lobster_nb.tools.mocked.tools import MockedTools

pytestmark = pytest.mark.xdist_group("gateway")

REFERENCE = REPOSITORY / ".reference"
LOBSTERS = {"2026.6.11": REFERENCE / "lobster-2026.6.11", "2026.9.16": REFERENCE}
EXPORTS = sorted(path.stem for path in (REPOSITORY / "workflows").glob("*.lobster"))
# Stands in for Lobster's shell. It gives the reply that the same text and stdin got on our engine.
SHELL = f"""#!{sys.executable}
import fcntl, json, os, sys
path = os.path.expanduser("~/replies.json")
if not os.path.exists(path):
    os.execv("/bin/sh", ["sh", "-c", sys.argv[-1]])
asked = [sys.argv[-1], sys.stdin.read()]
with open(path, "r+") as file:
    fcntl.flock(file, fcntl.LOCK_EX)
    left = json.load(file)
    reply = left.pop([each[:2] for each in left].index(asked))
    file.seek(0), file.truncate(), json.dump(left, file)
sys.stdout.write(reply[2])
sys.exit(reply[3])
"""


def unpack_plugin(folder, lobster_home):
    """The plugin, with the two changes that let a newer gateway load it."""
    archives = list(REFERENCE.glob("openclaw-*.tgz")) or pytest.skip("needs `make reference`")
    with tarfile.open(archives[0]) as archive:
        for name in ("index.js", "package.json", "openclaw.plugin.json"):
            data = archive.extractfile(f"package/dist/extensions/lobster/{name}").read()
            (folder / name).write_bytes(data)
    code = (folder / "index.js").read_text().partition("\n")[2]
    first = 'import { definePluginEntry } from "openclaw/plugin-sdk/plugin-entry";'
    (folder / "index.js").write_text(f"{first}\n{code}")
    manifest = json.loads((folder / "openclaw.plugin.json").read_text())
    manifest["contracts"] = {"tools": ["lobster"]}
    manifest["toolMetadata"] = {"lobster": {"optional": True}}
    (folder / "openclaw.plugin.json").write_text(json.dumps(manifest))
    (folder / "node_modules/@clawdbot").mkdir(parents=True)
    for name, home in {
        "@clawdbot/lobster": lobster_home,
        "ajv": REFERENCE,
        "typebox": REFERENCE,
    }.items():
        (folder / "node_modules" / name).symlink_to(home / "node_modules" / name)


@pytest.fixture(scope="module", params=LOBSTERS)
def plugin(request, openclaw, tmp_path_factory):
    home, folder, answers = (
        tmp_path_factory.mktemp("gateway"),
        tmp_path_factory.mktemp("plugin"),
        [],
    )
    unpack_plugin(folder, LOBSTERS[request.param])
    shutil.copytree(REPOSITORY / "workflows", home / "workflows")
    shell = home / "shell"
    shell.write_text(SHELL)
    shell.chmod(0o755)
    with (
        http_server(lambda _: (200, streamed(json.dumps(answers.pop(0))))) as model,
        running_gateway(openclaw, home, model.url, folder, LOBSTER_SHELL=str(shell)) as url,
    ):

        def send(args):
            """The envelope, or None if the tool failed."""
            options = {"headers": {"authorization": f"Bearer {TOKEN}"}, "trust_env": False}
            body = {"tool": "lobster", "args": args}
            response = httpx.post(f"{url}/tools/invoke", json=body, timeout=120, **options)
            assert response.status_code != 404, (home / "gateway.log").read_text()
            return response.json()["result"]["details"] if response.is_success else None

        yield SimpleNamespace(home=home, send=send, answers=answers, version=request.param)


def printed_requests(name):
    """The requests that the manual's notebooks show for this export."""
    for path in (REPOSITORY / "notebooks").glob("*.ipynb"):
        for cell in nbformat.read(path, 4).cells:
            for output in cell.get("outputs", []):
                text = output.get("data", {}).get("text/plain", "")
                if text.startswith(f"Exported workflows/{name}.lobster"):
                    return [json.loads(line) for line in re.findall(r'(?m)^\{"action".*', text)]
    raise AssertionError(f"No notebook exports {name}.")


def replies_on_our_engine(tests, name, monkeypatch):
    commands, answers = [], []
    execute, post = MockedTools.execute, MockedTools.post

    def noting_execute(tools, command, caller):
        reply = execute(tools, command, caller)
        if command.script is not None:  # any other starts with no shell, and so really runs
            commands.append([command.text, command.stdin, reply.stdout, reply.exit_code])
        return reply

    def noting_post(tools, request, caller):
        response = post(tools, request, caller)
        answers.append(json.loads(response.text)["result"]["details"]["json"])
        return response

    with monkeypatch.context() as patch:
        patch.setattr(MockedTools, "execute", noting_execute)
        patch.setattr(MockedTools, "post", noting_post)
        path = tests.path.with_name(tests.workflow)
        workflow = Workflow(Source.of_file(path.read_text(), path, path.name), REPOSITORY)
        result = check(workflow, [tests], CheckOptions(scenario=name))
        assert result.ok and len(result.outcomes) == 1
    return commands, answers


@pytest.mark.parametrize("name", EXPORTS)
def test_an_exports_printed_requests_give_its_scenarios_result(plugin, name, monkeypatch):
    tests = read_tests(REPOSITORY / f"workflows/{name}.scenarios.yaml")
    snapshot = yaml.safe_load(tests.saved_snapshot)
    first = snapshot["cases"][0]["paths"][0]
    commands, plugin.answers[:] = replies_on_our_engine(tests, first["name"], monkeypatch)
    replies = plugin.home / "replies.json"
    replies.write_text(json.dumps(commands))
    start, *resume = printed_requests(name)
    envelope = plugin.send(start)
    for answer in first.get("answers", {}).values():
        assert answer == "approve"
        token = envelope["requiresApproval"]["resumeToken"]
        envelope = plugin.send(resume[0] | {"token": token})
    assert {key: envelope[key] for key in ("status", "output")} == {"output": []} | first["ends"]
    assert json.loads(replies.read_text()) == []


def without_tokens(envelope):
    if envelope is None or envelope.get("ok") is False:
        return None
    gate = envelope["requiresApproval"] or {}
    shown = {key: value for key, value in gate.items() if key not in ("resumeToken", "approvalId")}
    return envelope["status"], envelope["output"], shown


@pytest.mark.filterwarnings("ignore")
def test_invoke_answers_as_the_plugin_does(plugin, project):
    (plugin.home / "replies.json").unlink(missing_ok=True)
    gate = {"approval": "Go?", "stdin": "$a.json"}
    texts = {
        "gated": steps("""echo '[{"id": 1}]'""", gate, {"run": "echo went", "when": "$b.approved"}),
        "plain": steps("echo hello", {"approval": "Go?", "stdin": "$a.stdout"}),
        "args": steps('echo "$LOBSTER_ARG_WHO"', args={"who": {"default": "nobody"}}),
        "fails": steps("exit 3"),
    }
    for name, text in texts.items():
        project.write(f"{name}.lobster", text)
        (plugin.home / f"{name}.lobster").write_text(text)
    requests = [{"pipeline": f"{name}.lobster"} for name in [*texts, "absent"]]
    requests += [
        {"pipeline": "args.lobster", "argsJson": text} for text in ('{"who": "运维"}', "{")
    ]
    requests += [{"pipeline": "exec --shell 'echo 1' | approve --prompt Sure"}]
    requests += [{"pipeline": "args.lobster", "cwd": ".."}]
    for request in requests:
        for approve in (True, False):
            seen = []
            for send in (plugin.send, lambda each: invoke(each)["details"]):
                envelopes = [send({"action": "run", **request})]
                if paused := (envelopes[0] or {}).get("requiresApproval"):
                    resume = {"action": "resume", "token": paused["resumeToken"]}
                    envelopes.append(send(resume | {"approve": approve}))
                seen.append(list(map(without_tokens, envelopes)))
            assert seen[0] == seen[1], request
