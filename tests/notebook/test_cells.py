import re
from textwrap import dedent

import pytest

from lobster_nb import LobsterError
from lobster_nb.commands import VERBS
from lobster_nb.language import known_keys


def test_a_cell_that_does_not_load_shows_every_finding(shell):
    body = "steps:\n- id: a\n  comand: ls\n- id: b\n  run: ls\n  retry: 3\n"
    output = shell.attempt(f"%%lobster job\n{body}")
    assert isinstance(output.error, LobsterError) and len(output.error._render_traceback_()) == 1
    for part in ("Did you mean `command`?", "Write `retry: {max: 3}`", "comand: ls\n      ^"):
        assert part in output.text
    assert "cell:7:3" in output.text and "comand: ls" in output.html


@pytest.mark.parametrize("start", ["steps", "steps  # all\n# first", "name: x\nsteps"])
def test_steps_without_its_colon_is_no_command(shell, start):
    output = shell.attempt(f"%%lobster\n{start}\n  - id: a\n    run: ls\n")
    assert "Write `steps:`" in str(output.error) and "Write `steps:`" in output.text


@pytest.mark.parametrize("cell", ["%%lobster --answer no=approve\nexec ls", "%lobster run no.yaml"])
def test_other_reasons_not_to_start_show_no_findings(shell, cell):
    output = shell.attempt(cell)
    assert isinstance(output.error, LobsterError) and output.text == ""


@pytest.mark.parametrize("magic", ["%%lobster", *(f"%lobster {verb}" for verb in VERBS)])
def test_help(shell, capsys, magic):
    cell = f"{magic} --help"
    if magic == "%%lobster":
        cell += "\nexec true"
    shell.run(cell)
    assert capsys.readouterr().out.startswith(f"usage: {magic} [-h]")


def test_the_example_in_the_help_runs_and_passes_its_test(shell):
    text = shell.ipython.object_inspect("%%lobster")["docstring"]
    example = re.search(r"(?s)in one cell:\n(.*)and this in the next:\n(.*?)\n\n", text)
    shell.run(dedent(example[1]))
    assert "warning" not in shell.run(dedent(example[2])).text
    shell.run("%lobster test tidy")
    assert shell.variables["tidy"].approve().output == [{"archived": 2}]
    keys = text[text.index("The keys of a step") : text.index("References:")]
    assert set(known_keys.STEP) - set(re.findall(r"\w+", keys)) == set()


@pytest.mark.parametrize("value", ["{city}", "$city"])
def test_a_python_name_in_an_arg_is_text_with_a_warning(shell, value):
    cell = f'%%lobster job --arg who={value}\nsteps: [{{id: a, run: echo "$LOBSTER_ARG_WHO"}}]'
    assert "not filled in" not in shell.run(cell).text
    shell.run("city = 'Oslo'")
    for card in (shell.run(cell), shell.run(f"%lobster run job --arg who={value}")):
        assert "Python names are not filled in" in card.text and "--args values" in card.html
        assert shell.variables["job"].steps["a"].stdout == f"{value}\n"


def test_a_repaired_cell_keeps_its_options_and_its_repairs_are_not_listed(shell):
    line = "%%lobster job --arg n=[1, 2] --timeout-ms 9000"
    shell.run(f"{line}\nsteps:\n- id: a\n  run: echo hi\n  timeoutMs: 5000\n")
    assert shell.run("%lobster lint --fix job").text == "Repaired `job` in a new cell. No findings."
    assert shell.ipython.rl_next_input.startswith(f"{line}\n")
    assert "timeout_ms: 5000" in shell.ipython.rl_next_input
