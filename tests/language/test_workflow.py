import pytest

from lobster_nb.language.workflow import read_workflow
from lobster_nb.language.yaml.document import read_document

KINDS = "`run`, `command`, `pipeline`, `workflow`, `parallel`, `for_each`"


def read(text):
    return read_workflow(read_document(text))


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ("", f"This step has nothing to do. Give it one of {KINDS}, `approval` and `input`."),
        ("run: x, pipeline: y", f"A step takes only one of {KINDS} and `input`. Split it in two."),
        ("workflow: ' '", "`workflow` is empty. Fill it in or remove it."),
        ("tool: t", "Lobster has no `tool` step. A cell and `lint --fix` rewrite one that has an `action`, a mapping as its `args`, and text as any `session_key`."),
        ("approval: {initiated_by: 1}", "`approval.initiated_by` should be text."),
        ("approval: {requireDifferentApprover: x}", "`approval.requireDifferentApprover` should be true or false."),
        ("parallel: {branches: [{id: b}]}", "A branch needs exactly one of `run`, `command` and `pipeline`."),
        ("parallel: {branches: [{id: a, run: x}]}", "The id `a` is already taken. Rename one."),
        ("for_each: x, steps: [{id: b, approval: true}]", "A gate cannot sit inside a loop. Put it before or after."),
        ("for_each: x, steps: [{id: b, workflow: w}]", "A loop's step cannot hold `workflow`, `parallel` or `for_each`."),
        ("for_each: x, steps: [{id: item, run: x}]", "The loop's step ids, `item_var` and `index_var` must all differ."),
        ("for_each: x, stdin: y, steps: [{id: b, run: x}]", "A `for_each` step takes no `stdin`. Give it to a step inside the loop."),
    ],
)  # fmt: skip
def test_a_step_that_lobster_refuses(keys, message):
    assert [fault.message for fault in read(f"steps: [{{id: a, {keys}}}]")] == [message]


def test_only_args_with_a_default_have_one():
    workflow = read("args: {a: {default: null}, b: {}, c: default}\nsteps: [{id: a, run: x}]")
    assert workflow.defaults == {"a": None}


def test_a_variable_that_is_not_text_hides_its_steps_only_in_a_branch():
    child = "{id: c, run: x, env: {A: 1}}"
    workflow = read(
        "env: {A: top}\nsteps:\n"
        f"- {{id: a, env: {{A: own}}, parallel: {{branches: [{child}]}}}}\n"
        f"- {{id: b, env: {{A: own}}, for_each: x, steps: [{child}]}}"
    )
    variables = [workflow.variables_for(step, step.children[0]) for step in workflow.steps]
    assert variables == [{"A": "top"}, {"A": "own"}]
