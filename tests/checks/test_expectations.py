"""What people expect from shells and other tools: the advice works, and look-alikes stay quiet."""

import pytest
from support import steps

from lobster_nb import LobsterError, lint, mock, run

pytestmark = pytest.mark.usefixtures("project")
BASH = {"LOBSTER_SHELL": "/bin/bash"}


@pytest.mark.parametrize(
    "step",
    [
        "docker ps --format '{{.Names}} {{ json .Ports }}'",
        "awk '{print $(NF-1)}' x; find . -exec ls {} +",
        "python3 -c 'print(f\"{args.day}\")'",
        'echo "${HOME}" "$(date -u -Iseconds)" x -n # {args.day} date -d',
        "date -d yesterday +%F 2>/dev/null || date -v-1d +%F",
        "sed -i.bak s/a/b/ x; sed -n 1p x; printf %s x; printf '%b\\n' x",
        "web_search() { curl x; }; web_search; ./llm-task; echo llm-task",
        {"run": "set -o pipefail; echo -n x | cat; echo -e x", "env": BASH},
        {"run": "sh", "stdin": "echo $(date)"},
        {"pipeline": "exec --shell 'echo $(date) `pwd`'"},
        {"pipeline": "exec sh -c 'echo $(date)'"},
        {"pipeline": "exec echo -n x"},
        {"pipeline": "exec --json cat x | template '{{ items | length }}'"},
        {
            "pipeline": "llm.invoke --provider pi --prompt 'Give `title` and `date` as JSON, in $(USD)'"
        },
    ],
)
def test_look_alikes_get_no_finding(step):
    assert lint(steps(step, args={"day": {"default": "mon"}})) == []


@pytest.mark.parametrize("real", [False, True])
@pytest.mark.parametrize(
    "step",
    ["llm-task --prompt x", "echo x | llm-task", {"pipeline": "exec llm-task x"}],
)
def test_a_gateway_tool_as_a_program_points_to_a_tool_step(step, real):
    with pytest.raises(LobsterError, match="Write a step with `tool: llm-task`") as caught:
        run(steps(step), real=real)
    assert "mock." not in str(caught.value)


@pytest.mark.parametrize(
    "step",
    [
        {"tool": "llm-task", "args": {"prompt": "$text.stdout"}},
        {"tool": "web_search", "action": "json", "args": {"query": "$text.stdout"}},
        {"pipeline": "llm.invoke --provider pi --prompt 'Sum up'", "stdin": "$text.stdout"},
        {"pipeline": "openclaw.agent --agent main --prompt 'Sum up'", "stdin": "$text.stdout"},
    ],
)
def test_the_advised_step_delivers_the_text(step):
    seen = []

    def answer(call):
        seen.append(repr((call.args, call.argv, call.stdin)))
        return {}

    mock.llm()(answer)
    mock.tool("web_search")(answer)
    mock.command("openclaw agent")(answer)
    run(steps({"id": "text", "run": "printf lobsters"}, step))
    assert len(seen) == 1 and "lobsters" in seen[0]


def test_the_advised_shell_has_pipefail():
    with pytest.raises(LobsterError, match="Exit code 1"):
        run(steps({"run": "set -o pipefail; false | true", "env": BASH}), real=True)


@pytest.mark.parametrize("path", ["my flows/nope.lobster", "no pe.lobster", "our flows/nope.yaml"])
def test_a_missing_file_with_a_blank_in_its_path_is_not_found(project, path):
    project.write("our flows/other.yaml", "")
    with pytest.raises(LobsterError, match=f"{path}: file not found"):
        run(path)


@pytest.mark.parametrize("text", ["cat x.json", "cat x.lobster", "inbox read in/x.json"])
def test_a_command_that_ends_in_a_file_is_still_a_pipeline(text):
    mock.command(text, stdout="read")
    assert run(text).output == ["read"]


@pytest.mark.parametrize(
    "gate",
    [
        {"approval": "Close {{ n + 1 }}?"},
        {"approval": True, "prompt": "Close {{ n + 1 }}?"},
        {"input": {"prompt": "Close {{ n + 1 }}?", "responseSchema": {"type": "object"}}},
        {"pipeline": "approve --prompt 'Close {{ n + 1 }}?'"},
    ],
)
def test_braces_are_reported_in_every_spelling_of_a_question(gate):
    found = [each.severity for each in lint(steps(gate)) if each.rule == "foreign-template"]
    assert found == ["warning"]


def test_the_form_that_shows_text_to_openclaws_approver_gets_no_finding():
    gate = "{id: b, approval: Go?, stdin: $a.stdout, pipeline: head}"
    assert lint(f"steps:\n  - {{id: a, run: git log}}\n  - {gate}") == []
