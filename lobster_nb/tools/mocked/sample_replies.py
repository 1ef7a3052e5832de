"""Making up a reply for a call, with the fields that later steps read.

Every `$step.json.a.b` in the workflow gives a path, and the paths together give the reply's shape.
A loop over a path makes it a list, and what the loop reads of its item goes inside. A value that a
condition compares with a literal gets that literal's kind. Any other value is a placeholder.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile

from lobster_nb.language import js, schema
from lobster_nb.language.outline import Outline, StepOutline, stages_of
from lobster_nb.language.pipeline import Stage
from lobster_nb.language.program import Program
from lobster_nb.language.references import REFERENCE, whole_reference
from lobster_nb.language.schema import sample_of
from lobster_nb.language.shell.script import read_script
from lobster_nb.language.yaml.document import Node, read_document
from lobster_nb.tools.calls import LLM_TOOL, Call

# The path of something that is read, and a value for it. None says nothing of its kind.
Read = tuple[list[str], js.Value]

_COMPARISON = re.compile(r"""\s*[=!<>]=?\s*(-?\d+(?:\.\d+)?|true|false|"[^"]*")""")
_LONGEST_LIST = 20
# Where a step's JSON holds a model's answer: after `openclaw.invoke`, and after `llm.invoke`.
_ANSWER_PATHS = (["details", "json"], ["0", "details", "json"], ["output", "data"])


def reply_for(program: Program, call: Call) -> js.Value:
    """What a mock of this call should give, or UNDEFINED if nothing is known.

    That is its `json=`, or for a gateway tool its `details=`.
    """
    reads: list[Read] = []
    stages = program.stages
    if program.workflow:
        outline = Outline(read_document(program.text, is_json=program.source.is_json))
        step = outline.by_id.get(call.step)
        if step:
            stages = list(stages_of(step))
        if step and _gives_the_output(step, call):
            reads = list(_reads_of(outline, outline.root, step.id))
    return reply_with(call, reads or reads_by_stages(stages), [schema_of(call, stages)])


def reads_by_stages(stages: Sequence[Stage]) -> list[Read]:
    """The fields of each item that the first stages after a program, or on `stdin`, look at."""
    reads: list[Read] = []
    for stage in dropwhile(lambda each: each.name == "exec", stages):
        word = stage.positional[0].value if stage.positional else ""
        if stage.name == "where" and (test := re.match(r"([\w.]+) *[=!<>]=? *(.*)", word)):
            value = js.coalesce(js.parse_or_undefined(test[2]), test[2])
            reads.append((["0", *test[1].split(".")], value))
        elif stage.name in ("pick", "sort", "groupBy", "dedupe"):
            names = js.to_text(stage.option("key") or word).split(",")
            reads += [(["0", *name.split(".")], None) for name in names if name]
        elif stage.name != "head":
            break
    return reads


def reads_of_step(outline: Outline, step_id: str) -> list[Read]:
    return list(_reads_of(outline, outline.root, step_id))


def reply_with(call: Call, reads: list[Read], schemas: Sequence[js.Value]) -> js.Value:
    """A reply that has all these fields. A model's answer fits the schemas of its steps."""
    if call.tool == LLM_TOOL:
        answers = [_model_answer(wanted, reads) for wanted in schemas or [None]]
        merged: dict[str, js.Value] = {}
        for answer in answers:
            if not isinstance(answer, dict):
                return answer
            merged = answer | merged
        return merged
    if call.tool:
        reads = _in_details(reads)
    return js.UNDEFINED if not reads else js.coalesce(_shaped(reads), [])


def paths_read(outline: Outline, step: StepOutline, call: Call) -> list[list[str]]:
    """The paths that the workflow reads in the step's JSON, if that is this call's reply."""
    if not (step.pipeline or _gives_the_output(step, call)):
        return []
    return [path for path, _ in _reads_of(outline, outline.root, step.id)]


def _in_details(reads: list[Read]) -> list[Read]:
    """The reads of a tool's own value. As a program, `openclaw.invoke` puts a list around it.

    A field that is read without `details` belongs there too, and the run then names its real path.
    """
    inside = reads_under(reads, ["details"]) + reads_under(reads, ["0", "details"])
    return inside or [(path, value) for path, value in reads if path and "content" not in path[:2]]


def _gives_the_output(step: StepOutline, call: Call) -> bool:
    """Whether the call comes last in its step. Else what is read is some other program's work."""
    if step.shell:
        commands = read_script(step.shell.value).commands
        words = [word.literal for command in commands[-1:] for word in command.words]
        if call.tool:
            return any(word and word.endswith(".invoke") for word in words[:1])
        return bool(call.argv) and words[:1] == call.argv[:1]
    stages = list(stages_of(step))
    if not (step.pipeline and stages):
        return False
    last = stages[-1]
    if call.argv:
        return last.name == "exec" and call.argv[0] in step.pipeline.value[last.start : last.end]
    return last.name.endswith(".invoke")


def _reads_of(outline: Outline, within: Node, name: str) -> Iterator[Read]:
    """All that this part of the workflow reads of `$name.json`."""
    for node in within.walk():
        if isinstance(node.value, str):
            for match in REFERENCE.finditer(node.value):
                field, *path = match[2].split(".")
                if (match[1], field) == (name, "json"):
                    yield path, _compared_with(match)
    if within is not outline.root:  # loops do not nest
        return
    for step in outline.steps:
        given, stages = whole_reference(step.get("stdin")), stages_of(step)
        if (
            given
            and given[1] == name
            and given[2].split(".")[0] == "json"
            and stages
            and stages[0].name != "exec"
        ):
            yield from (
                (given[2].split(".")[1:] + path, value) for path, value in reads_by_stages(stages)
            )
    for loop in outline.steps:
        source = whole_reference(loop.get("for_each"))
        if source is None or source[1] != name or "steps" not in loop.node.fields:
            continue
        field, *to_list = source[2].split(".")
        if field == "json":
            yield [*to_list, "0"], None
            for path, value in _reads_of(
                outline, loop.node.fields["steps"], loop.loop_variables[0]
            ):
                yield [*to_list, "0", *path], value


def _compared_with(reference: re.Match[str]) -> js.Value:
    comparison = _COMPARISON.match(reference.string, reference.end())
    return None if comparison is None else js.coalesce(js.parse_or_undefined(comparison[1]), None)


def reads_under(reads: list[Read], prefix: list[str]) -> list[Read]:
    """The reads inside one part of the value, with paths that start there."""
    return [(path[len(prefix) :], value) for path, value in reads if path[: len(prefix)] == prefix]


def _names_in(reads: list[Read]) -> list[str]:
    return list(dict.fromkeys(path[0] for path, _ in reads if path))


def _shaped(reads: list[Read]) -> js.Value:
    """The smallest value in which every path exists, or None if it is only read whole."""
    names = _names_in(reads)
    if not names:
        return next((value for _, value in reads if value is not None), None)
    if all(map(str.isdecimal, names)):
        length = min(max(map(int, names)) + 1, _LONGEST_LIST)
        return [_part(reads, str(index)) for index in range(length)]
    return {name: _part(reads, name) for name in names}


def _part(reads: list[Read], name: str) -> js.Value:
    return js.coalesce(_shaped(reads_under(reads, [name])), "text")


def schema_of(call: Call, stages: Sequence[Stage]) -> js.Value:
    """The schema of a model's answer. `llm.invoke` sends it as prose, so its flag is read."""
    written = [stage.option("output-schema") for stage in stages]
    of_flags = [js.parse_or_undefined(text) for text in written if isinstance(text, str)]
    for wanted in (js.field(call.args, "schema"), js.field(call.args, "outputSchema"), *of_flags):
        if isinstance(wanted, dict) and schema.fault_in(wanted) is None:
            return wanted
    return None


def _model_answer(wanted: js.Value, reads: list[Read]) -> js.Value:
    """A mock of a model gives only the answer, which the step's JSON holds further in."""
    reads = [read for path in _ANSWER_PATHS for read in reads_under(reads, path)]
    return _fitting(wanted, reads) if wanted else js.coalesce(_shaped(reads), {})


def _fitting(wanted: js.Value, reads: list[Read]) -> js.Value:
    """A sample of the schema, with those of its optional parts that are read."""
    sample = js.plain(sample_of(wanted))
    for name in _names_in(reads):
        inside = reads_under(reads, [name])
        part = js.field(js.field(wanted, "properties"), name)
        if isinstance(sample, dict) and isinstance(part, dict):
            sample[name] = _fitting(part, inside)
        elif isinstance(sample, list) and name == "0":
            sample[:1] = [_fitting(js.field(wanted, "items"), inside)]
    return sample
