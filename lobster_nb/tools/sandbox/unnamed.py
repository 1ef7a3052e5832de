"""The programs that a workflow's text needs, and that are neither mocked, harmless nor allowed.

This only makes one error complete. Whether a program may start is decided when it is about to.
"""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from lobster_nb import files
from lobster_nb.engine.ports import Command
from lobster_nb.engine.stages import BUILT_IN
from lobster_nb.engine.stages.gateway import INVOKE_STAGES
from lobster_nb.errors import LobsterError
from lobster_nb.language.pipeline import Stage, parse_pipeline
from lobster_nb.language.program import Program, load_program
from lobster_nb.language.shell.script import BUILTINS
from lobster_nb.tools.calls import Call
from lobster_nb.tools.mocked.advice import SUBCOMMAND
from lobster_nb.tools.mocked.shell import harmless
from lobster_nb.tools.mocked.shell.reading import COMPUTED, commands_in
from lobster_nb.tools.mocked.workplace import SETUP_PATH
from lobster_nb.tools.responder import Responder
from lobster_nb.tools.shim.rewrite import RISKY_BUILTINS
from lobster_nb.tools.shim.shell import is_allowed


def unnamed_programs(first: Call, program: Program, responder: Responder, root: Path) -> list[str]:
    """What to give to `mock.allow`, starting with the call that could not go on."""
    texts = list(_shell_texts(program, responder, root, set()))
    if responder.sandbox:
        texts.insert(0, (SETUP_PATH[-1], responder.sandbox.setup))
    names = [_name_to_allow(first.argv, responder)]
    for step, text in texts:
        for argv in _programs_in(text):
            if not _may_run(Call(step, argv=argv), responder):
                names.append(_name_to_allow(argv, responder))
    return list(dict.fromkeys(names))


def _may_run(call: Call, responder: Responder) -> bool:
    argv = call.argv
    if os.path.basename(argv[0]) in INVOKE_STAGES or responder.claims(call):
        return True
    if _is_named_in_part(argv, responder) and argv[1:2] == [COMPUTED]:
        return True  # it may turn out to fit
    return is_allowed(argv, responder) or harmless.is_filter(argv) or harmless.reads_the_clock(argv)


def _is_named_in_part(argv: Sequence[str], responder: Responder) -> bool:
    """Whether the author tells this program's commands apart, as `git diff` from `git push`."""
    name = os.path.basename(argv[0])
    return name in responder.programs or any(
        allowed.startswith(f"{name} ") for allowed in responder.allowed
    )


def _name_to_allow(argv: Sequence[str], responder: Responder) -> str:
    if _is_named_in_part(argv, responder) and argv[1:] and SUBCOMMAND.fullmatch(argv[1]):
        return shlex.join(argv[:2])
    return argv[0]


def _shell_texts(
    program: Program, responder: Responder, root: Path, seen: set[Path]
) -> Iterator[tuple[str, str]]:
    """The step's id and the text of all that may reach a shell, in sub-workflows too."""
    if program.workflow is None:
        for step_id, stage in zip(program.step_ids, program.stages, strict=True):
            if not responder.replaces(Call(step_id)):
                yield step_id, _text_of(stage)
        return
    for step in program.workflow.steps:
        if responder.replaces(Call(step.id)):
            continue
        for action in (step, *step.children):
            if responder.replaces(Call(action.id)):
                continue
            yield action.id, action.shell
            with suppress(LobsterError):
                for stage in parse_pipeline(action.pipeline):
                    yield action.id, _text_of(stage)
        if step.workflow:
            path = files.sub_workflow_path(program.source, step.workflow, root)
            if path not in seen:
                seen.add(path)
                with suppress(LobsterError):
                    child = load_program(files.read_sub_workflow(path), BUILT_IN)
                    yield from _shell_texts(child, responder, root, seen)


def _text_of(stage: Stage) -> str:
    if stage.shell_word:
        return stage.shell_word.value
    if stage.name == "exec":
        return shlex.join(word.value for word in stage.positional)
    return ""


def _programs_in(text: str) -> Iterator[list[str]]:
    """The words of each program that the text names outright, also behind `xargs` or `sh -c`."""
    for argv in commands_in(Command(script=text)):
        is_builtin = argv[0] in BUILTINS and argv[0] not in RISKY_BUILTINS
        is_named = argv[0] not in ("", COMPUTED) and not argv[0].startswith("-")
        if is_named and not is_builtin and not harmless.only_starts_another(argv):
            yield argv
