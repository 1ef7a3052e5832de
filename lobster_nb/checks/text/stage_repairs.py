"""Repairs for a stage that stands in shell text, and for an `exec` that drops its input.

Both come from taking Lobster's `|` for the shell's. So that is the meaning that a repair keeps:
each part gets what the part before it printed. A text with any other reading is left to its author.
"""

from __future__ import annotations

import re
import shutil
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from lobster_nb.checks.text.linted_text import LintedText, UsedStage
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.engine.stages.items import PREDICATE
from lobster_nb.language import js
from lobster_nb.language.outline import ShellText, StepOutline, stages_of
from lobster_nb.language.pipeline import Stage, Word, parse_pipeline, quote, stage_of
from lobster_nb.language.references import ARG, REFERENCE, whole_reference
from lobster_nb.language.shell.scan import Statement
from lobster_nb.language.shell.script import BUILTINS, Script, read_script
from lobster_nb.language.source import SourceError
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.splice import Edit

# Stages that are also programs, and the flags that give the stage away.
_ALSO_PROGRAMS = {"exec": "--(json|shell|stdin)", "head": "--n$|--n=", "sort": "--desc"}
# Stages with names so common that the user may have such a program.
MAY_BE_PROGRAMS = ("json", "table", "pick", "map", "ask", "template", "where", "dedupe")
# The words with which such a name is surely the stage.
_AS_THE_STAGE = {
    "where": PREDICATE.pattern,
    "pick": r"\w+(,\w+)*",
    "map": r"--(un)?wrap\b.*",
    "template": r"--text\b.*",
    "dedupe": r"--key\b.*",
    "ask": r"--prompt\b.*",
}
# Stages that read fields, so that a program before them must print JSON.
_READ_FIELDS = ("where", "pick", "map", "sort", "groupBy", "dedupe", "email.triage")
# Filters, and how many words that are no options they take when they read their input.
_FILTERS = {"jq": 1, "grep": 1, "sed": 1, "awk": 1, "tr": 2, "tee": 1}
_FILTERS |= dict.fromkeys(("cat", "sort", "uniq", "cut", "head", "tail", "base64"), 0)
_NAMES_ITS_INPUT = re.compile(r"\b(sys|process)\.stdin\b|readFileSync\(0\b|\s@-(\s|$)|\$\(cat\)")
# These lose a last line that has no line end, and `--stdin raw` gives it none.
_NEED_A_LINE_END = ("wc", "read")


def is_stage(script: Script, command: Statement) -> bool:
    """Whether the command means a stage, and not a program or a function of the same name."""
    name, *arguments = [word.text for word in command.words]
    if name not in BUILT_IN or name in INVOKE_STAGES or name in script.functions:
        return False
    if name not in _ALSO_PROGRAMS:
        return True
    if name == "exec":  # later flags are those of the program that the shell's `exec` starts
        arguments = arguments[:1]
    return any(re.match(_ALSO_PROGRAMS[name], argument) for argument in arguments)


def out_of_the_shell(linted: LintedText, shell: ShellText) -> list[Edit]:
    """The repair of a step whose `run` has a stage in it, if there is one."""
    step = shell.step
    if shell.word or shell.node is not step.shell or shell.text != shell.node.value:
        return []  # the text is only a part of the step
    if shell.node.anchor or read_script(shell.text).unclosed_quotes:
        return []
    if header := re.match(r"exec( +--json)? +--shell +(?=\|-?\n)", shell.node.written):
        # The author meant a YAML block. A step's output is read as JSON without being asked.
        return [Edit(shell.node.start, shell.node.start + header.end(), "")]
    pipe = _Pipe.of(shell)
    if pipe and pipe.parts[-1].stage.name == "approve":
        return _as_gate(shell, pipe)
    return (pipe and _as_pipeline(linted, shell, pipe)) or _with_inner_shells(shell)


class _Part(NamedTuple):
    """What stands between two bars, as the shell reads it and as Lobster would."""

    command: Statement
    stage: Stage


class _Pipe(NamedTuple):
    """Shell text that is one pipe and nothing else."""

    script: Script  # of the text on one line, in which every offset is the same
    parts: list[_Part]

    @classmethod
    def of(cls, shell: ShellText) -> _Pipe | None:
        text = shell.text
        for edit in _not_for_a_pipeline(text):
            text = text[: edit.start] + " " * (edit.end - edit.start) + text[edit.end :]
        script = read_script(text)
        # Lobster lets a line start with a bar or a flag, and the shell does not.
        text = re.sub(
            r"\n(?=\s*(\||--))",
            lambda found: " " if script.quoting_at(found.start()) == "bare" else "\n",
            text,
        )
        script = read_script(text)
        commands = [each for each in script.statements if each.block.holder is None]
        if not commands or commands[0].joined_by("|") != commands or commands[-1].after == "&":
            return None
        if text[commands[-1].end :].strip() or not all(each.words for each in commands):
            return None
        if any(script.quoting_at(each.start()) == "bare" for each in re.finditer("<<", text)):
            return None
        return cls(script, [_Part(each, _as_stage(each)) for each in commands])

    def text_of(self, first: _Part, last: _Part) -> str:
        return self.script.text[first.command.start : last.command.end].rstrip()

    def span_of(self, first: _Part, last: _Part) -> tuple[int, int]:
        return first.command.start, first.command.start + len(self.text_of(first, last))


def _as_stage(command: Statement) -> Stage:
    return stage_of([Word(word.unquoted, word.start, word.end) for word in command.words])


def _not_for_a_pipeline(text: str) -> list[Edit]:
    """The edits that remove comments and the backslashes that continue lines."""
    script = read_script(text)
    edits: list[Edit] = []
    for found in re.finditer(r"[ \t]\\\n|(?<=\|)\\\n|\\\n(?=[\s|])|(?<!\S)#", text):
        if edits and found.start() < edits[-1].end:  # inside a comment
            continue
        if found[0] != "#":
            if script.quoting_at(found.end() - 2) == "bare":
                edits.append(Edit(found.start(), found.end(), "\n"))
        elif script.quoting_at(found.start()) == "comment":
            edits.append(Edit(found.start(), (text + "\n").index("\n", found.start()), ""))
    return edits


def _as_gate(shell: ShellText, pipe: _Pipe) -> list[Edit]:
    """A last `approve` becomes the step's `approval`. What is before it is the next round's repair."""
    step, (*work, last) = shell.step, pipe.parts
    prompt, settings = last.stage.option("prompt"), step.get("approval")
    has_comments = any(not edit.text for edit in _not_for_a_pipeline(shell.text))
    if step.role != "step" or has_comments or _respelt(pipe, last) is None or last.stage.positional:
        return []
    if not isinstance(settings, dict):
        is_a_prompt = isinstance(settings, str) and settings != "required"
        settings = {"prompt": settings} if is_a_prompt else {}
    if isinstance(prompt, str):
        if settings.get("prompt", prompt) != prompt:
            return []
        settings = {"prompt": prompt, **settings}
    key = _shell_key(step)
    approval = {"approval": settings or "required"}
    if not work:
        return splice.replace_fields(step.node, [key, "approval"], approval)
    tail = Edit(pipe.span_of(work[0], work[-1])[1], pipe.span_of(last, last)[1], "")
    if "approval" not in step.node.keys:
        return [splice.add_fields(step.node, key, approval), *shell.edit([tail])]
    if step.node.style == "flow":  # it is written anew as a whole
        fields = {key: splice.apply(shell.text, [tail]), **approval}
        return splice.replace_fields(step.node, [key, "approval"], fields)
    return [*splice.replace_fields(step.node, ["approval"], approval), *shell.edit([tail])]


def _shell_key(step: StepOutline) -> str:
    return "run" if step.node.string("run") else "command"


def _as_pipeline(linted: LintedText, shell: ShellText, pipe: _Pipe) -> list[Edit]:
    """The step as a `pipeline:`, in which each run of programs is one `exec`."""
    step = shell.step
    if "pipeline" in step.node.fields or not any(_is_surely_a_stage(pipe, p) for p in pipe.parts):
        return []
    groups: list[list[_Part]] = []
    for part in pipe.parts:
        if groups and not (_stays_a_stage(pipe, part) or _stays_a_stage(pipe, groups[-1][0])):
            groups[-1].append(part)
        else:
            groups.append([part])
    form, of_stdin = None, list[Edit]()
    if step.get("stdin") is not None and _is_a_program(pipe, pipe.parts[0]):
        form, of_stdin = _as_a_shell_gets_it(linted, step)

    edits: list[Edit] = []
    for group in groups:
        part = group[0]
        found = _as_exec(pipe, group, form) if _is_a_program(pipe, part) else _respelt(pipe, part)
        if found is None or part.stage.name == "approve":
            return []
        is_fed_by_us = not part.stage.option("stdin") and any("--stdin" in e.text for e in found)
        if group is groups[0] and not is_fed_by_us:
            of_stdin = []
        edits += found
        form = _form_after(pipe, part)
    renamed = _under_pipeline(shell, edits)
    return renamed and [*renamed, *of_stdin]


def _under_pipeline(shell: ShellText, edits: list[Edit]) -> list[Edit]:
    """The edited text under its new key. A pipeline can have no comments, so they go above it."""
    removed = _not_for_a_pipeline(shell.text)
    comments = [shell.text[each.start : each.end] for each in removed if not each.text]
    if comments and shell.node.style != "|":
        return []  # in folded text a comment may have swallowed a stage
    for each in removed:
        if not any(edit.start <= each.start < edit.end for edit in edits):
            edits = [*edits, Edit(each.start, each.end - len(each.text), "")]
    key = shell.step.node.keys[_shell_key(shell.step)]
    renamed = splice.set_value(key, "pipeline")
    above = "".join(f"{comment}\n{' ' * key.column}" for comment in comments)
    return [renamed._replace(text=above + renamed.text), *(shell.edit(edits) if edits else ())]


def _form_after(pipe: _Pipe, part: _Part) -> str:
    """The form for `--stdin` in which a program takes what this part gives. Empty if there is none."""
    if _is_a_program(pipe, part) or part.stage.name == "template":
        return "raw"
    return "" if part.stage.name in ("json", "table") else "json"


def _as_exec(pipe: _Pipe, group: list[_Part], form: str | None) -> list[Edit] | None:
    """The edits that make these parts one `exec --shell`. `form` is None if nothing feeds them."""
    first, text = group[0], pipe.script.text
    start, end = pipe.span_of(first, group[-1])
    following = next(iter(pipe.parts[pipe.parts.index(group[-1]) + 1 :]), None)
    word = first.stage.shell_word
    if first.stage.name != "exec":
        line = text[start:end]
        flags = ["--json"] if following and _wants_json(following.stage, line) else []
    else:
        flags, program_at = _parts_of_exec(first)
        is_plain = _is_only_a_command_line(pipe, first) if word else program_at
        if not is_plain or start != first.stage.start:  # as after `NAME=value`
            return None
        line = word.value if word else text[program_at:end]
    if following and _is_a_program(pipe, following) and not following.stage.option("stdin"):
        flags = [flag for flag in flags if flag != "--json"]  # the text goes on as it is
    if form is not None and "--stdin" not in " ".join(flags) and _may_read(line):
        if not form or (first is not pipe.parts[0] and not _can_take(form, line)):
            return None
        flags += ["--stdin", form]

    head = " ".join(["exec", *flags, "--shell "])
    if not (word and word.end == end and _reads_the_same(text[word.start : end], line)):
        return [Edit(start, end, head + quote(line))]
    # Its lines stay as they are written.
    is_same = sorted(head.split()) == sorted(text[start : word.start].split())
    return [] if is_same else [Edit(start, word.start, head)]


def _is_surely_a_stage(pipe: _Pipe, part: _Part) -> bool:
    name = part.stage.name
    if name not in MAY_BE_PROGRAMS:
        return is_stage(pipe.script, part.command)
    _, *words = [word.value for word in _words_of(pipe, part)]
    fits = name in _AS_THE_STAGE and re.fullmatch(_AS_THE_STAGE[name], " ".join(words), re.DOTALL)
    return bool(fits) and part is not pipe.parts[0] and not shutil.which(name)


def _stays_a_stage(pipe: _Pipe, part: _Part) -> bool:
    """`head` and `sort` are stages where they get items, and `exec` is one anywhere in such a pipe."""
    stage, index = part.stage, pipe.parts.index(part)
    if is_stage(pipe.script, part.command) or stage.name in (*INVOKE_STAGES, "exec"):
        return True
    if stage.name not in ("head", "sort") or not index:
        return False
    before = pipe.parts[index - 1]
    gets_items = not _is_a_program(pipe, before) or before.stage.name == "exec"
    words = " ".join(word.value for word in stage.words[1:])
    as_the_stage = r"(-n ?|-)?\d*" if stage.name == "head" else r"(--key[ =][A-Za-z_].*)?"
    return gets_items and re.fullmatch(as_the_stage, words) is not None


def _is_a_program(pipe: _Pipe, part: _Part) -> bool:
    return part.stage.name == "exec" or not _stays_a_stage(pipe, part)


def _wants_json(stage: Stage, line: str) -> bool:
    if stage.name in _READ_FIELDS or re.search(r"{{\s*\w", js.to_text(stage.option("text"))):
        return True
    return "--json" in line.split()


def _words_of(pipe: _Pipe, part: _Part) -> Sequence[Word]:
    """As Lobster reads them, to which `size>5` is one word. There are none if it cannot."""
    try:
        [stage] = parse_pipeline(pipe.text_of(part, part))
    except (SourceError, ValueError):
        return part.stage.words[:1]
    return stage.words


def _respelt(pipe: _Pipe, part: _Part) -> list[Edit] | None:
    """The edits after which Lobster reads the stage's words as meant. None if they need a shell."""
    command, text = part.command, pipe.text_of(part, part)
    if part.stage.name == "where" and re.fullmatch(r"where +[\w.]+[<>]=?[\w.${}-]+", text):
        return []
    words = command.words
    gaps = [pipe.script.text[one.end : other.start] for one, other in pairwise(words)]
    if command.start != words[0].start or words[-1].end != command.start + len(text):
        return None
    if "".join(gaps).strip() or any(_expands(word.text) for word in words):
        return None
    return [
        Edit(word.start, word.end, quote(word.unquoted))
        for word in words
        if not _reads_the_same(word.text, word.unquoted)
    ]


def _expands(word: str) -> bool:
    """Whether the shell would put something in, once Lobster has filled in its own references."""
    word = ARG.sub(lambda found: found[0] if found[1].isupper() else "x", REFERENCE.sub("x", word))
    script = read_script(word)
    signs = (each for each in re.finditer(r"\\.|\$[\w({]|`|^~", word) if each[0][0] != "\\")
    return any(script.quoting_at(each.start()) != "single" for each in signs)


def _reads_the_same(written: str, value: str) -> bool:
    try:
        return [[word.value for word in each.words] for each in parse_pipeline(written)] == [
            [value]
        ]
    except SourceError:
        return False


def _parts_of_exec(part: _Part) -> tuple[list[str], int | None]:
    """Its own flags but `--shell`, and where a program follows them. Later flags are the program's."""
    words = part.stage.words[1:]
    if not part.stage.shell_word:
        own = re.match(r"(--json |--stdin[ =]\w+ )*", "".join(f"{each.value} " for each in words))
        count = len(own[0].split()) if own else 0
        program = next((each for each in words[count:][:1] if each.value[:1] != "-"), None)
        return [each.value for each in words[:count]], program.start if program else None
    flags = ["--json"] if part.stage.option("json") else []
    if form := part.stage.option("stdin"):
        flags += ["--stdin", js.to_text(form)]
    return flags, None


def _is_only_a_command_line(pipe: _Pipe, part: _Part) -> bool:
    """Whether an `exec` has only its own flags and one text, with no redirection beside them."""
    stage, words = part.stage, part.command.words
    between = [pipe.script.text[one.end : other.start] for one, other in pairwise(words)]
    is_whole = pipe.span_of(part, part) == (words[0].start, words[-1].end)
    has_more = stage.flags.keys() - {"json", "stdin", "shell"} or any(
        word is not stage.shell_word for word in stage.positional
    )
    # In `"… '$NAME'"` the outer shell fills in the variable, and the inner one would not.
    assert stage.shell_word
    written = pipe.script.text[stage.shell_word.start : stage.shell_word.end]
    inner = read_script(stage.shell_word.value)
    is_lost = _expands(written) and any(
        inner.quoting_at(each.start()) == "single" and _expands(each[0])
        for each in re.finditer(r"\$[\w({][\w.}-]*", inner.text)
    )
    return is_whole and not ("".join(between).strip() or has_more or is_lost)


def _with_inner_shells(shell: ShellText) -> list[Edit]:
    """In a script, `exec --shell TEXT` is `sh -c TEXT`. It is repaired if there is no other stage."""
    script, edits = read_script(shell.text), []
    for command in script.commands:
        if not is_stage(script, command):
            continue
        stage = _as_stage(command)
        word = stage.shell_word
        if not word or word is not stage.words[-1] or stage.option("stdin") not in (None, "raw"):
            return []
        if len(stage.positional) > 1 or stage.flags.keys() - {"json", "stdin", "shell"}:
            return []
        edits.append(Edit(stage.start, word.start, "sh -c "))
    has_a_leading_bar = re.search(r"(?m)^\s*\|", shell.text)
    return shell.edit(edits) if edits and not has_a_leading_bar else []


def with_its_input(linted: LintedText, used: UsedStage) -> list[Edit]:
    """The repair of an `exec` that drops its input.

    After another stage the author may only want an order, so the program must plainly read.
    """
    step, node, stage, before = used
    line = stage.shell_word.value if stage.shell_word else ""
    line = line or " ".join(quote(word.value) for word in stage.positional)
    edits, of_stdin = [], list[Edit]()
    if before is None:
        form, of_stdin = _as_a_shell_gets_it(linted, step)
        if not (form and _may_read(line)):
            return []
    else:
        form = "raw" if before.name in ("exec", "template") else "json"
        if before.name in ("json", "table") or not (_surely_reads(line) and _can_take(form, line)):
            return []
        flag = before.flags.get("json")
        if flag and form == "raw":  # as items, an object would look like a list of one
            start = len(node.value[: flag.word.start].rstrip(" "))
            edits.append(Edit(start, flag.word.end, ""))
    end = stage.words[0].end
    edits.append(Edit(end - len("exec"), end, f"exec --stdin {form}"))
    return [*splice.edit_string(node, edits), *of_stdin]


def _as_a_shell_gets_it(linted: LintedText, step: StepOutline) -> tuple[str, list[Edit]]:
    """The form for `--stdin`, and any edit of `stdin:`, that give a program what `run:` would.

    A pipeline spreads a list into items, after which a list of one looks like its element. Text
    stays one item, so a step's JSON is read as its text. For a mere field there is no such form.
    """
    node = step.node.fields["stdin"]
    reference = whole_reference(node.value)
    if not reference or reference[2] == "stdout":
        return "json" if isinstance(node.value, list) else "raw", []
    source = linted.resolve(reference[1], step)
    if reference[2] == "json" and source and (source.shell or _ends_in_json(source)):
        return "raw", [splice.set_value(node, f"${reference[1]}.stdout")]
    return "", []


def _ends_in_json(step: StepOutline) -> bool:
    """Whether a pipeline's `stdout` is its JSON, which it is not for lines of text."""
    return any(
        stage.option("json") or stage.name in (*_READ_FIELDS, *INVOKE_STAGES, "llm.invoke", "json")
        for stage in stages_of(step)[-1:]
    )


def _first_command(line: str) -> list[str]:
    commands = (each for each in read_script(line).commands if each.block.holder is None)
    return next(([word.unquoted for word in each.words] for each in commands), [""])


def _may_read(line: str) -> bool:
    """False if the line starts with a command that never reads, and so has input of its own."""
    name, *_ = _first_command(line)
    is_one_pipe = all(each.after in ("", "|") for each in read_script(line.strip()).statements)
    never_reads = name in {*BUILTINS, "seq", "date", "ls"} - {
        "read",
        "eval",
        "exec",
        ".",
        "command",
    }
    return _surely_reads(line) or not (never_reads and is_one_pipe and "$(" not in line)


def _surely_reads(line: str) -> bool:
    name, *words = _first_command(line)
    if name == "jq" and any(re.fullmatch(r"-[a-z]*n[a-z]*|--null-input", each) for each in words):
        return False
    operands = [word for word in words if not re.fullmatch(r"-.*|\d+", word)]
    is_a_filter = len(operands) <= _FILTERS.get(name, -1) and not read_script(line).inputs
    return is_a_filter or _NAMES_ITS_INPUT.search(line) is not None


def _wants_a_list(line: str) -> bool:
    """Whether it takes a stage's items as one list. A `jq` filter such as `.name` does not."""
    name, *words = _first_command(line)
    if name != "jq":
        return name not in _FILTERS or name in ("cat", "tee")
    *options, program = words or [""]
    slurps = any(re.fullmatch(r"-[a-z]*s[a-z]*|--slurp", each) for each in options)
    starts = r"\s*(\[\s*)?(\.\[|\.$|(map|length|add|first|last|\w+_by|unique|sort)\b)"
    return not slurps and re.match(starts, program) is not None


def _can_take(form: str, line: str) -> bool:
    """Whether the program is right to get an earlier stage's items in this form."""
    if form == "json":
        return _wants_a_list(line)
    return not any(each.name in _NEED_A_LINE_END for each in read_script(line).commands)
