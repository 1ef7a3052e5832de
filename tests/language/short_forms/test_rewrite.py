import pytest

from lobster_nb.language.short_forms import Rewrite

INVOKE = "openclaw.invoke --tool t --action a --args-json"


def portable_steps(*steps):
    text = "args: {dir: {}}\nsteps:\n" + "".join(f"  - {step}\n" for step in steps)
    return (
        Rewrite(text)
        .run({"exec", "head", "map", "template", "openclaw.invoke"})
        .root.value["steps"]
    )


@pytest.mark.parametrize(
    ("step", "portable"),
    [
        ("{approval: true, prompt: Go}", {"approval": {"prompt": "Go"}}),
        ("{run: ls $dir}", {"run": 'ls "$LOBSTER_ARG_DIR"'}),
        ("{run: 'dir=$dir/a; ls $dir'}", {"run": 'dir="$LOBSTER_ARG_DIR"; dir=$dir/a; ls $dir'}),
        ("{run: ls $dir, env: {dir: x}}", {"run": "ls $dir", "env": {"dir": "x"}}),
        ("{pipeline: a --json | head | b}", {"pipeline": "exec --json --shell 'a --json' | head | exec --stdin raw --shell b"}),
        ("{tool: t, action: a, args: {k: it's $5}}", {"pipeline": INVOKE + """ '{"k":"it\\u0027s \\u00245"}'"""}),
        ("{tool: t, action: a, input: {}}", {"tool": "t", "action": "a", "input": {}}),
    ],
)  # fmt: skip
def test_each_short_form_becomes_what_lobster_runs(step, portable):
    assert portable_steps(step) == [portable]


def test_a_computed_arg_gets_a_step_of_its_own_under_the_same_condition():
    helper, call = portable_steps(
        "{id: s, tool: t, action: a, args: {k: '${dir}'}, when: $x.approved}"
    )
    assert (helper["id"], helper["when"], helper["stdin"]) == ("s_k", "$x.approved", "${dir}")
    assert call["pipeline"] == INVOKE + """ '{"k":$s_k.stdout}'"""


@pytest.mark.parametrize(
    ("keys", "ids"),
    [
        ("", ["a", "s"]),
        ("on_error: continue", ["a", "s_input_items", "s"]),
        ("when: $x.approved", ["a", "s_input_items", "s"]),
    ],
)
def test_output_that_may_be_missing_is_made_one_item_so_that_the_tool_is_still_called(keys, ids):
    steps = portable_steps(
        f"{{id: a, run: x, {keys}}}", "{id: s, tool: t, action: a, stdin: $a.stdout}"
    )
    assert [step["id"] for step in steps] == ids
