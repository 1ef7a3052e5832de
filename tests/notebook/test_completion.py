import pytest
from IPython.core.completer import provisionalcompleter

GATED = "steps: [{id: review, approval: Go?}]"
ASK = "%%lobster\nsteps:\n  - id: a\n    tool: llm-task\n"


def offered(shell, cell):
    """What Tab would add at the `‸`, or else at the end, as whole words."""
    before, _, after = cell.partition("‸")
    with provisionalcompleter():
        found = list(shell.ipython.Completer.completions(before + after, len(before)))
    assert all(each.text.startswith(before[each.start :]) for each in found)
    return [each.text for each in found]


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("%lobster load work", ["workflows/"]),
        ("%lobster load workflows/m", ["workflows/my\\ flow.lobster"]),
        ("%lobster load workflows/my\\ f", ["workflows/my\\ flow.lobster"]),
        ("%%lobster --replay workflows/g", ["workflows/gated.lobster"]),
        ("%lobster lint --format ", ["text", "json"]),
        ("x = 1\n%lobster lint --format=j", ["json"]),
        ("%lobster test --on ", ["lobster"]),
        (f"%%lobster job --answer ‸\n{GATED}", ["review="]),
        (f"%%lobster job --answer review=‸\n{GATED}", ["approve", "reject"]),
        ("%lobster run workflows/gated.lobster --answer r", ["review="]),
        ("%%lobster\nsteps:\n  - {id: a, time", ["timeout_ms:"]),
        ("%%lobster\nsteps: [{id: a, run: x},\n  {id: b, retry: {back", ["backoff:"]),
        ("%%lobster\nsteps:\n  - {id: a, retry: {max: 2}, on_error: sk", ["skip_rest"]),
        ("%%lobster\nsteps:\n  - id: a\n    retry: {back‸}", ["backoff:"]),
        ("%%lobster\n# A note\nste", ["steps:"]),
        ("%%lobster\nsteps:\n  - id: a\n    # note: x\n    time", ["timeout_ms:"]),
        ("%%lobster\nargs:\n# Where\n  city: {}\nsteps:\n  - run: echo ${‸}", ["city"]),
        ("%%lobster\nsteps:\n  - run: pri", []),
        ("%%lobster\nsteps:\n  - run: echo ${", []),
        ("%%lobster\nsteps:\n  - run: ", []),
        ("%lobster lint pri", []),
        ("%%lobster\nsteps:\n  - run: cat work", []),
        ("%%lobster\nsteps:\n  - on_error: stop ", []),
        ("%%lobster\nsteps:\n  - id: a\n    # time", []),
        ("%%lobster\nsteps:\n  ", ["- id:"]),
        (f"{ASK}    args:\n      pro", ["prompt:", "provider:"]),
        (
            f"{ASK}    args:\n      schema:\n        required:\n        - a\n      max",
            ["maxTokens:"],
        ),
        (f"{ASK}    args: {{prompt: Hi, sch", ["schema:"]),
        (f"{ASK}    args: {{prompt: 'Hi, sch", []),
        (f"{ASK}    args:\n      input:\n        pro", []),
        (f"{ASK}  - args:\n      pro‸\n    tool: message", []),
        (f"{ASK}  - args:\n      pro‸\n  - tool: llm-task", []),
        ("%%lobster\nsteps:\n  - args:\n      sch‸\n    tool: llm-task", ["schema:"]),
        ("%%lobster\nsteps:\n  - steps:\n    - {tool: llm-task, args: {sch‸}}", ["schema:"]),
        ("%%lobster\nopenclaw.invoke --tool llm-task --args-json '{\"sch", ["schema"]),
        (
            "%%lobster\nsteps:\n  - {id: a, approval: Don't}\n  - {id: b, run: it's, time",
            ["timeout_ms:"],
        ),
        ("%%lobster\nsteps:\n  - {id: a, run: 'x, }', time", ["timeout_ms:"]),
        ("%lobster mocks workflows/g", ["workflows/gated.lobster"]),
        ("%%lobster --arg c‸\nargs:\n  city: {}\nsteps: [{id: a, run: x}]", ["city="]),
        ("%%lobster\nsteps:\n  - workflow: workflows/g", ["workflows/gated.lobster"]),
    ],
)
def test_what_tab_offers(shell, project, cell, words):
    project.write("workflows/my flow.lobster", GATED)
    project.write("workflows/gated.lobster", GATED)
    assert offered(shell, cell) == words


def test_an_empty_cell_starts_with_steps(shell):
    assert offered(shell, "%%lobster job\n")[0] == "steps:"


def test_python_below_a_magic_line_is_still_completed(shell):
    shell.ipython.Completer.use_jedi = False
    assert "print" in offered(shell, "%lobster pending\npri")
