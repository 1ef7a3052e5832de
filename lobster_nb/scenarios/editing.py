"""Changing a scenario file without losing anything that a person wrote in it.

We only ever add or replace a case, and move a file of an older version to today's. `yaml_list` does
the splicing, so comments and all other entries stay as they were typed.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from lobster_nb import files
from lobster_nb.errors import LobsterError
from lobster_nb.language import js
from lobster_nb.language.source import normalize
from lobster_nb.language.yaml import splice
from lobster_nb.language.yaml.document import Node
from lobster_nb.language.yaml.splice import Edit
from lobster_nb.scenarios import yaml_list
from lobster_nb.scenarios.format import DEFAULT_CASE, VERSION, Scenario, ScenarioFile
from lobster_nb.scenarios.older import by_case, case_of
from lobster_nb.scenarios.shared_blocks import is_as_generated
from lobster_nb.scenarios.yaml_list import Piece
from lobster_nb.tools.recorded.stored_yaml import Block, dump, read_stored

_HEADER = """\
# The cases that test this workflow, with `lobster-nb test` or pytest. Edit them freely.
# What each case does is kept in the snapshot beside this file.
"""
_OLDER_HEADER = """\
# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
"""


def in_todays_version(path: Path, workflow: str, saved: str | None) -> str:
    """The file's text as we can edit it, with plain line ends. It need not exist yet."""
    text = normalize(_HEADER if saved is None else saved)
    if not re.search(r"(?m)^\s*[^\s#]", text):  # nothing but comments
        return f"{text.rstrip()}\n{dump(Block(version=VERSION, workflow=workflow))}".lstrip("\n")
    stored, root = _read(path, text)
    if stored.version < VERSION:
        root = _migrated(path, stored, root)
    node = root.fields["workflow"]
    if Path(node.value) == Path(workflow):
        return root.text
    return splice.apply(root.text, [Edit(node.start, node.end, splice.spell(workflow))])


def as_it_was_saved(saved: str | None, text: str) -> str:
    """The text with the line ends and the BOM that the file's editor gave it."""
    if saved is None:
        return text
    if text.rstrip("\n") == normalize(saved).rstrip("\n"):
        return saved
    if "\r\n" in saved:
        text = text.replace("\n", "\r\n")
    return "\ufeff" + text if saved.startswith("\ufeff") else text


def with_cases(text: str, cases: Sequence[Block]) -> str:
    """Each case takes its namesake's place. A new one goes in by name, so that branches merge."""
    if not cases:
        return text
    root = yaml_list.parse(text)
    if "cases" not in root.keys:
        later = [root.keys[key].start for key in ("shared", "scenarios") if key in root.keys]
        root = yaml_list.with_key(root, "cases", min(later, default=None))
    listing = yaml_list.cut(root, "cases")
    pieces = list(listing.pieces)
    for case in cases:
        names = [(piece.fresh or piece.value)["name"] for piece in pieces]
        if case["name"] in names:
            at = names.index(case["name"])
            pieces[at] = replace(pieces[at], fresh=case)
            continue
        at = order_with(names, case["name"]).index(case["name"])
        if at == 0 and pieces:  # what was first needs a blank line above it now
            pieces[0] = replace(pieces[0], above="\n" + pieces[0].above)
        pieces.insert(at, Piece(fresh=case))
    return yaml_list.join(listing, pieces)


def order_with(names: list[str], name: str) -> list[str]:
    """The names with this one among them: before the first that sorts after it."""
    if name in names:
        return names
    at = next((at for at, other in enumerate(names) if _rank(other) > _rank(name)), len(names))
    return [*names[:at], name, *names[at:]]


def _rank(name: str) -> tuple[bool, str]:
    return name != DEFAULT_CASE, name


def _read(path: Path, text: str) -> tuple[ScenarioFile, Node]:
    try:
        return read_stored(path, ScenarioFile, VERSION, text)
    except LobsterError:
        for mark in ("# ?", "#"):  # editors differ in whether they add a space
            with suppress(LobsterError, ValidationError):
                mended = _with_lost_aliases_filled(text.split("\n"), mark)
                if mended != text:
                    root = yaml_list.parse(mended)
                    return ScenarioFile.model_validate(root.value), root
        raise


# From versions 1 to 4.


def _migrated(path: Path, stored: ScenarioFile, root: Node) -> Node:
    """Generated scenarios become cases. Those that a person wrote or edited stay as they are."""
    edited_blocks = {
        each["name"] for each in root.value.get("shared") or [] if not is_as_generated(each)
    }
    values = root.value.get("scenarios") or []
    goes = [is_as_generated(each) and each.get("uses") not in edited_blocks for each in values]
    going = [each for each, is_going in zip(stored.scenarios, goes, strict=True) if is_going]
    staying = [each for each, is_going in zip(stored.scenarios, goes, strict=True) if not is_going]
    text = root.text
    if "scenarios" in root.keys:
        text = _without_scenarios(root, goes)
    used = {each.get("uses") for each, is_going in zip(values, goes, strict=True) if not is_going}
    text = _without_blocks(text, used | edited_blocks)
    text = with_cases(text, _cases_among(going, [each for each in staying if each.generated]))
    root = yaml_list.parse(_with_todays_keys(text, stored, staying).replace(_OLDER_HEADER, _HEADER))
    kept = ScenarioFile.model_validate(root.value).scenarios
    if list(map(_meaning, kept)) != list(map(_meaning, staying)):
        raise LobsterError(
            f"Updating {files.shown(path)} would change what one of its scenarios means. Move your "
            "own scenarios to a scenario file of another name."
        )
    return root


def _meaning(scenario: Scenario) -> object:
    return scenario.model_copy(update={"generated": ""}).__dict__


def _cases_among(going: list[Scenario], edited: list[Scenario]) -> list[Block]:
    """If every scenario of a case was edited, the case has the edited data."""
    cases = []
    for name, scenarios in by_case([*going, *edited]).items():
        own = [each for each in scenarios if any(each is other for other in going)]
        # Generated ones come first. An edited one has the only replies of the steps that it alone reaches.
        case = case_of(name, scenarios)
        if ("sandbox" in case or "allow" in case) and "clock" not in case:
            # Its scripts have had the real clock so far, and its data may be about these days.
            case["clock"] = (
                datetime.now(UTC).replace(hour=12, minute=0, second=0, microsecond=0).isoformat()
            )
        checks = [check for each in own for check in _checks_of(each)]
        cases.append(Block(case, checks=checks) if checks else case)
    return cases


def _checks_of(scenario: Scenario) -> list[Block]:
    path = re.sub(rf"( \[{re.escape(scenario.case)}\])?( \(generated\))?$", "", scenario.name)
    checks = [
        Block(path=path, **each.model_dump(exclude_unset=True)) for each in scenario.expect.checks
    ]
    return (
        [*checks, Block(path=path, error=scenario.expect.error)]
        if scenario.expect.error
        else checks
    )


def _without_scenarios(root: Node, goes: list[bool]) -> str:
    """Their comments stay, and a description becomes one."""
    listing, pieces = yaml_list.cut(root, "scenarios"), []
    for piece, is_going in zip(listing.pieces, goes, strict=True):
        if is_going:
            name, description = piece.value["name"], piece.value.get("description")
            lines = f"{name}: {description}".splitlines() if description else []
            comment = "".join(f"{listing.margin}# {line}".rstrip() + "\n" for line in lines)
            piece = replace(piece, above=piece.above + comment, is_removed=True)
        pieces.append(piece)
    return yaml_list.join(listing, pieces)


def _without_blocks(text: str, kept: set[str | None]) -> str:
    root = yaml_list.parse(text)
    if "shared" not in root.keys:
        return text
    listing = yaml_list.cut(root, "shared")
    pieces = [replace(each, is_removed=each.value["name"] not in kept) for each in listing.pieces]
    return yaml_list.join(listing, pieces)


def _with_todays_keys(text: str, stored: ScenarioFile, staying: list[Scenario]) -> str:
    """Today's version, no checksum, and no list that is left empty."""
    root = yaml_list.parse(text)
    version, today = root.fields["version"], str(VERSION)
    # In version 1 every scenario matches exactly, and those that stay must go on so.
    if (
        stored.version == 1
        and "exact" not in root.keys
        and any(not each.generated for each in staying)
    ):
        today += f"\n{' ' * root.keys['version'].column}exact: true"
    edits = [Edit(version.start, version.end, today)]
    for key in root.keys.keys() & {"shared", "scenarios"}:
        if root.fields[key].value is None:
            start = root.keys[key].start
            edits.append(Edit(start, text.index(":", start) + 1, ""))
        for item in root.fields[key].items:
            if "generated" in item.keys:
                # A scenario that was ever generated is matched exactly, which it must now say.
                is_exact = key == "scenarios" and "exact" not in item.keys
                start, end = item.keys["generated"].start, item.fields["generated"].end
                if is_exact:
                    edits.append(Edit(start, end, "exact: true"))
                elif line := re.compile(r"(?m)^ *generated: \S+\n").match(
                    text, text.rfind("\n", 0, start) + 1
                ):
                    edits.append(Edit(*line.span(), ""))
    return re.sub(r"\n{2,}\Z", "\n", splice.apply(text, sorted(edits, key=lambda edit: edit.start)))


def _with_lost_aliases_filled(lines: list[str], mark: str) -> str:
    """The text with a value for each alias whose anchor is commented out.

    Version 1 scenarios share their calls, so commenting out the first one breaks the aliases of the
    others. The values are still there in the comment. They are read from a copy of the text that
    has those scenarios back in.
    """
    restored = _uncommented(lines, mark)
    root = yaml_list.parse("\n".join(restored))
    filled = list(lines)
    # From the end, so that an edit does not move the aliases before it on its line.
    for alias in sorted(yaml_list.aliases(root), key=lambda each: each.start, reverse=True):
        assert alias.anchor
        used, defined = (root.text.count("\n", 0, each.start) for each in (alias, alias.anchor))
        if lines[used] == restored[used] and lines[defined] != restored[defined]:
            before, after = filled[used][: alias.column], filled[used][alias.column :]
            filled[used] = before + js.stringify(alias.value) + after.removeprefix(alias.written)
    return "\n".join(filled)


def _uncommented(lines: list[str], mark: str) -> list[str]:
    """The lines with each commented-out scenario back in. Other comments stay comments."""
    restored = []
    inside = None  # how the lines of the current commented-out scenario start
    for line in lines:
        bare = re.sub(rf"^( *){mark}", r"\1", line)
        first = re.match(r"( *)- name:", bare)
        if bare != line and first:
            inside = first[1] + " "
        elif bare.strip() and (bare == line or inside is None or not bare.startswith(inside)):
            inside = None
        if inside is None:
            restored.append(line)
        else:
            restored.append(bare)
    return restored
