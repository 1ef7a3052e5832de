"""Following each reply through a workflow's text, to learn all that is read of it.

The steps are gone through once, in order, with shapes in place of data (see `shapes.py`). Filters
and conditions ask for data that passes them, so that one run goes through as much as it can.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.engine.stages.items import PREDICATE
from lobster_nb.errors import LobsterError
from lobster_nb.language import conditions, js
from lobster_nb.language.pipeline import Stage, parse_pipeline
from lobster_nb.language.program import stage_id
from lobster_nb.language.references import REFERENCE, whole_reference
from lobster_nb.language.shell.programs import Start, is_filter, only_starts_another, read_text
from lobster_nb.language.shell.scan import PIPES, Statement
from lobster_nb.language.shell.script import BUILTINS, Script
from lobster_nb.language.step_tree import StepNode, StepPath
from lobster_nb.language.templates import placeholders, split_filters
from lobster_nb.language.workflow import Step
from lobster_nb.tools.calls import LLM_TOOL, STAGE_COMMANDS, command_of, invoked_by
from lobster_nb.tools.mocked import shapes
from lobster_nb.tools.mocked.jq_shapes import SAMPLE_TIME, after_jq, as_json
from lobster_nb.tools.mocked.shapes import (
    LIKE,
    REPEATED,
    TRUTHY,
    UNKNOWN,
    Constant,
    Count,
    ListOf,
    Made,
    Part,
    Printed,
    Read,
    Shape,
    Stream,
)

_STOPS = re.compile(r"\bexit +[1-9]")
_KEEP_ITEMS = ("head", "sort", "dedupe", "approve", "state.set", "json")
_SHELL_SIGNS = {"-eq": "==", "-ne": "!=", "-lt": "<", "-le": "<=", "-gt": ">", "-ge": ">="}
_SHELL_SIGNS |= {"=": "==", "==": "==", "!=": "!="}
# Stands for a reference in a step's text. It is a plain word, so the text can still be read.
_MARKER = re.compile(r"%ref(\d+)%")


@dataclass
class StepReads:
    """What is read of the replies that one step could be given."""

    # For each program or tool, the reads of each of its calls.
    calls: dict[str, list[list[Read]]] = field(default_factory=lambda: defaultdict(list))
    whole: list[Read] = field(default_factory=list)  # of its output, if it is mocked whole
    untraced: list[Read] = field(default_factory=list)  # of what a filter makes, we know not how

    def new_reply(self, name: str) -> Shape:
        self.calls[name].append([])
        return Part(self.calls[name][-1])


def reads_in_workflow(
    parts: Sequence[StepNode], mocked_whole: Collection[StepPath] = ()
) -> dict[StepPath, StepReads]:
    flow = _Flow(mocked_whole)
    flow.through(parts, {})
    return flow.reads


def reads_in_pipeline(stages: Sequence[Stage]) -> dict[StepPath, StepReads]:
    """Of an inline pipeline, each of whose stages counts as a step."""
    reads: dict[StepPath, StepReads] = {}
    item = UNKNOWN
    for index, stage in enumerate(stages):
        own = reads[stage_id(index),] = StepReads()
        item = _Work(own, {}, {}).after_stage(stage, item)
    return reads


def reads_by_stages(stages: Sequence[Stage]) -> list[Read]:
    """The fields of each item that these stages look at."""
    reads: list[Read] = []
    item: Shape = Part(reads)
    for stage in stages:
        item = _Work(StepReads(), {}, {}).after_stage(stage, item)
    return [read for read in reads if read.path and "\0" not in "".join(read.path)]


class _Flow:
    """`known` holds the JSON of each step that a reference can name."""

    def __init__(self, mocked_whole: Collection[StepPath]) -> None:
        self._mocked_whole = mocked_whole
        self.reads: dict[StepPath, StepReads] = {}

    def through(self, parts: Sequence[StepNode], known: dict[str, Shape]) -> Shape:
        output = UNKNOWN
        for part in parts:
            output = known[part.action.id] = self._output_of(part, known)
        return output

    def _output_of(self, part: StepNode, known: dict[str, Shape]) -> Shape:
        action, reads = part.action, self.reads.setdefault(part.path, StepReads())
        work = _Work(reads, known, part.env)
        pipeline = part.scope.with_args(action.pipeline)
        texts = [part.shell, pipeline, action.stdin, dict(part.env)]
        if isinstance(action, Step):
            texts += [action.workflow, action.workflow_args]
        work.marked("\n".join(js.render(each) for each in texts if each))
        if part.condition:  # a step that is there to stop the run is better skipped
            work.result_of(part.condition).ask(TRUTHY, not _STOPS.search(part.shell))
        output = work.value_of(action.stdin)
        if part.is_gate and not part.shell:  # the approver is to see something
            as_json(output).items().ask(TRUTHY, True)
        if part.children:
            output = self._through_children(part, work, known)
        elif pipeline:
            output = work.after_pipeline(pipeline, output)
        elif part.shell:
            output = work.after_shell(work.marked(part.shell), as_json(output))
        else:
            output = as_json(output)
        return Part(reads.whole) if part.path in self._mocked_whole else output

    def _through_children(self, part: StepNode, work: _Work, known: dict[str, Shape]) -> Shape:
        assert isinstance(part.action, Step)
        if part.action.workflow:
            return self.through(part.children, dict(known))
        names = [child.action.id for child in part.children]
        if part.loop is None:
            self.through(part.children, known)
            return Made(UNKNOWN, {name: known[name] for name in names})
        item = work.value_of(part.loop.for_each).each()
        inner = known | {part.loop.item_var: item, part.loop.index_var: UNKNOWN}
        self.through(part.children, inner)
        return ListOf(Made(item, {name: inner[name] for name in (part.loop.item_var, *names)}))


class _Work:
    """The flow inside one step."""

    def __init__(
        self, reads: StepReads, known: Mapping[str, Shape], env: Mapping[str, js.Value]
    ) -> None:
        self._reads = reads
        self._known = known
        self._untraced = Part(reads.untraced)
        self._pasted: list[Shape] = []
        self._variables = {name: self.value_of(value) for name, value in env.items()}

    def _referred_to(self, step: str, path: str) -> Shape:
        source, (first, *names) = self._known.get(step, UNKNOWN), path.split(".")
        if first == "json":
            return source.at(names).ask()
        return Printed(source) if path == "stdout" else UNKNOWN

    def value_of(self, written: js.Value) -> Shape:
        reference = whole_reference(written)
        return self._referred_to(*reference.groups()) if reference else UNKNOWN

    def marked(self, text: str) -> str:
        """The text with a marker for each reference, all of which are thereby read."""

        def marker(reference: re.Match[str]) -> str:
            if reference[1] not in self._known:
                return reference[0]
            self._pasted.append(self._referred_to(*reference.groups()))
            return f"%ref{len(self._pasted) - 1}%"

        return REFERENCE.sub(marker, text)

    def _word(self, word: str) -> Shape:
        if (marker := _MARKER.fullmatch(word)) and int(marker[1]) < len(self._pasted):
            return self._pasted[int(marker[1])]
        if variable := re.fullmatch(r"\$\{?(\w+)\}?", word):
            return self._variables.get(variable[1], UNKNOWN)
        return UNKNOWN if "$" in word or _MARKER.search(word) else Constant(word)

    def result_of(self, expression: conditions.Expression) -> Shape:
        if isinstance(expression, conditions.Constant):
            # A null would satisfy the condition, but leave nothing for the other steps to read.
            return UNKNOWN if expression.value is None else Constant(expression.value)
        if isinstance(expression, conditions.Reference):
            return self._referred_to(expression.step, expression.path)
        operands = list(map(self.result_of, expression.operands))
        if expression.sign == "!":
            return shapes.negated(operands[0])
        if expression.sign in conditions.COMPARISONS:
            return shapes.compared(operands[0], expression.sign, operands[1])
        return shapes.joined(operands, needs_all=expression.sign == "&&")

    # Stages. One shape stands for all the items.

    def after_pipeline(self, text: str, given: Shape) -> Shape:
        with suppress(LobsterError):  # lint reports it
            stages, item = parse_pipeline(self.marked(text)), given.items()
            for stage in stages:
                item = self.after_stage(stage, item)
            return ListOf(item) if stages[-1].name == "json" else Stream(item)
        return UNKNOWN

    def after_stage(self, stage: Stage, item: Shape) -> Shape:
        words = [word.value for word in stage.positional]
        first, key = "".join(words[:1]), js.to_text(stage.option("key")).split(".")
        match stage.name:
            case "where" if test := PREDICATE.fullmatch(first):
                sign = "==" if test[2] == "=" else test[2]
                operand = as_json(self._word(test[3]))
                return item.where(shapes.compared(item.at(test[1].split(".")), sign, operand))
            case "pick":
                names = filter(None, map(js.trim, first.split(",")))
                return Made(item, {name: item.field(name) for name in names})
            case "sort" | "dedupe":
                item.at(key)
            case "groupBy":
                group = {"key": item.at(key), "items": ListOf(item), "count": Count(item, REPEATED)}
                return Made(item, group)
            case "map":
                return _mapped(stage, words, item)
            case "template":
                return _filled_in(js.to_text(stage.option("text")) or " ".join(words), item)
            case "diff.last":
                return Made(UNKNOWN, {"after": Stream(item)})
            case "exec":
                forms = {"json": ListOf(item), "jsonl": item, "raw": as_json(item)}
                given = forms.get(js.to_text(stage.option("stdin")), UNKNOWN)
                printed = self.after_shell(command_of(stage), given)
                return printed.items() if stage.option("json") else Printed(printed)
        return item if stage.name in _KEEP_ITEMS else self._reply_to(stage, item)

    def _reply_to(self, stage: Stage, item: Shape) -> Shape:
        if stage.name in INVOKE_STAGES:
            reply = self._reads.new_reply(js.to_text(stage.option("tool")))
            return Made(item.ask(), {}, reply) if stage.option("each") else reply
        if stage.name in ("llm.invoke", "llm_task.invoke"):
            return self._reads.new_reply(LLM_TOOL)
        if stage.name not in STAGE_COMMANDS or stage.name == "workflows.run":
            return UNKNOWN
        reply = self._reads.new_reply(command_of(stage).split()[0])
        return reply.items() if stage.name == "gog.gmail.search" else reply

    # Shell text. A shape stands for the JSON that a command prints.

    def after_shell(self, text: str, stdin: Shape) -> Shape:
        printed: dict[Statement, Shape] = {}
        starters: dict[int, Start | None] = {}  # of each inner text, by the identity of its script
        previous, output = None, UNKNOWN
        for start in read_text(text).starts:
            starters.setdefault(id(start.script), previous)
            around = [start]
            while starter := starters[id(around[-1].script)]:
                around.append(starter)
            given = next(filter(None, (self._input_of(each, printed) for each in around)), stdin)
            result, previous = self._after_command(start, given, printed), start
            if result is None:
                continue
            for statement in (outer for each in around for outer in each.statement.outwards()):
                printed[statement] = result
                holder = statement.block.holder
                if holder and statement.block.kind in ("substitution", "backticks"):
                    self._variables |= {name: Printed(result) for name, _ in holder.sets[-1:]}
                    break
            else:
                output = result
        return output

    def _input_of(self, start: Start, printed: Mapping[Statement, Shape]) -> Shape | None:
        """What a pipe or a here-string gives the command, or a statement around it."""
        for statement in start.statement.outwards():
            written = start.script.text[statement.start : statement.end]
            if here := re.search(r"""<<< *["']?([^\s"']+)["']?\s*$""", written):
                return as_json(self._word(here[1]))
            if statement.before in PIPES:
                return printed.get(_before(statement, start.script), UNKNOWN)
        return None

    def _after_command(
        self, start: Start, given: Shape, printed: Mapping[Statement, Shape]
    ) -> Shape | None:
        """None if it prints nothing of its own."""
        name, *words = argv = start.written

        def value_of(word: str) -> Shape:
            if not (word.startswith("$(") and word.endswith(")")):
                return self._word(word)
            inside = [each for each in printed if each.block.holder is start.statement]
            return Printed(printed[inside[0]]) if len(inside) == 1 else UNKNOWN

        if re.search(r">&2\s*$", start.script.text[start.statement.start : start.statement.end]):
            return None
        if stage := invoked_by(argv):
            return ListOf(self._reply_to(stage, given.items() if stage.option("each") else UNKNOWN))
        if name in ("echo", "printf"):
            shown = [each for each in words if not re.fullmatch(r"-[neE]+|%s(\\n)?", each)]
            value = as_json(value_of(shown[0])) if len(shown) == 1 else UNKNOWN
            return self._untraced if value is UNKNOWN else value
        if name in ("[", "[[", "test"):
            _ask_to_go_on(start, [each for each in words if each not in ("]", "]]")], value_of)
        elif name == "read" and words:
            self._variables[words[-1]] = Printed(given)
        if name in BUILTINS or name == "[[" or start.is_function or only_starts_another(argv):
            return None
        if not is_filter(argv):
            return self._reads.new_reply(name)
        if name.rpartition("/")[2] == "jq":
            return after_jq(words, given, self._untraced, value_of)
        return (
            given if name == "tee" or (name == "cat" and words in ([], ["-"])) else self._untraced
        )


def _before(statement: Statement, script: Script) -> Statement:
    return next((each for each in script.statements if each.next is statement), statement)


def _ask_to_go_on(start: Start, words: list[str], value_of: Callable[[str], Shape]) -> None:
    """A `test` is to be true, unless it leads to an `exit 1`."""
    if len(words) == 2 and words[0] in ("-n", "-z"):
        test = value_of(words[1]) if words[0] == "-n" else shapes.negated(value_of(words[1]))
    elif len(words) == 3 and words[1] in _SHELL_SIGNS:
        left, right = (value_of(word) for word in words[::2])
        if words[1].startswith("-"):
            left, right = (as_json(x) if isinstance(x, Constant) else x for x in (left, right))
        test = shapes.compared(left, _SHELL_SIGNS[words[1]], right)
    else:
        return
    statement = start.statement
    follows = statement.block.holder if statement.block.kind == "test" else None
    follows = follows or (statement.next if statement.after == "&&" else None)
    stops = follows and _STOPS.search(start.script.text, follows.start, follows.end)
    test.ask(TRUTHY, not stops)


def _mapped(stage: Stage, words: list[str], item: Shape) -> Shape:
    if unwrap := js.to_text(stage.option("unwrap")):
        return item.field(unwrap)
    pairs = (word.partition("=") for word in words if "=" in word)
    fields = {js.trim(name): _filled_in(text, item) for name, _, text in pairs}
    if wrap := js.to_text(stage.option("wrap")):
        return Made(item, {wrap: item, **fields})
    return Made(item, fields, item) if fields else item


def _filled_in(template: str, item: Shape) -> Shape:
    for start, end, expression in placeholders(template):
        path, filters = split_filters(expression)
        value = item.at([] if path == "this" else path.removesuffix(".length").split(".")).ask()
        name = filters[0][0] if filters else ""
        if name in ("join", "first", "last") or path.endswith(".length"):
            value.items().ask()
        elif name in ("round", "date"):
            value.ask(LIKE, 1 if name == "round" else SAMPLE_TIME)
        elif not filters and (start, end) == (0, len(template)) and value is not item:
            return value  # so a later test of it reaches the reply
    return Made(item, {})
