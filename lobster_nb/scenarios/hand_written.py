"""Updating a scenario file without losing anything that a person wrote in it.

Only a generated scenario or shared block that nobody has edited is ever replaced or removed. This
module decides which those are, and `yaml_list` does the splicing.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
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
from lobster_nb.scenarios.format import (
    FAILED,
    INHERITED,
    OWN_EXPECTATIONS,
    REPLY_KEYS,
    RESULT_KEYS,
    VERSION,
    Fields,
    Scenario,
    ScenarioFile,
    UnknownName,
    expanded_block,
    expanded_file,
    expanded_scenario,
    fingerprint,
    is_as_generated,
    varied,
    without_notes,
)
from lobster_nb.scenarios.yaml_list import Piece
from lobster_nb.tools.recorded.stored_yaml import Block, dump, read_stored

# Saying once what the scenarios of a case have in common. `format` is the way back.
#
# A scenario then holds only names and what is its own. So its text and its checksum stay the same
# when a command or a reply changes, and the diff is as small as the change.


_HEADING_KEYS = ("step", "command", "shell", "tool", "action", "http", "gate", "prompt")
_ANSWER_KEYS = ("answer", "response", "by")


def _part(fields: Fields, keys: Collection[str]) -> Fields:
    return {key: value for key, value in fields.items() if key in keys}


def _without(fields: Fields, keys: Collection[str]) -> Fields:
    return {key: value for key, value in fields.items() if key not in keys}


def _same(one: js.Value, other: js.Value) -> bool:
    """Unlike `==`, this tells 1 from true, and minds the order of keys, which shows in output."""
    return js.stringify(one) == js.stringify(other)


def _identity(fields: Fields) -> str:
    return js.stringify([[key, fields[key]] for key in sorted(fields)])


def _differences(base: Fields, wanted: Fields) -> Fields | None:
    """What turns `base` into `wanted`, if anything does."""
    reply = _part(wanted, REPLY_KEYS)
    changes = {}
    for key, value in _without(wanted, REPLY_KEYS).items():
        if key not in base or not _same(base[key], value):
            changes[key] = value
    if not _same(reply, _part(base, REPLY_KEYS)):
        changes |= reply or {"stdout": ""}
    return changes if _identity(varied(base, changes)) == _identity(wanted) else None


class _Table:
    """Calls or gates, each named after its step. A near copy is written as `like` the first."""

    def __init__(self, place: str) -> None:
        self.entries = Block()
        self._place = place  # the key that holds the step's id
        self._names: dict[str, str] = {}
        self._by_request: dict[str, str] = {}
        self._by_heading: dict[str, str] = {}
        self._full: dict[str, Fields] = {}
        self._numbers: Counter[str] = Counter()

    def name_of(self, fields: Fields) -> str | None:
        return self._names.get(_identity(fields))

    def with_request_of(self, fields: Fields) -> str | None:
        """The name of the first entry that differs from this in its reply at most."""
        return self._by_request.get(_identity(_without(fields, REPLY_KEYS)))

    def as_variant(self, fields: Fields) -> Block | None:
        heading = _identity(_part(fields, _HEADING_KEYS))
        name = self.with_request_of(fields) or self._by_heading.get(heading)
        if name is None:
            return None
        changes = _differences(self._full[name], fields)
        return None if changes is None else Block(like=name, **changes)

    def add(self, fields: Fields) -> str:
        name = self.name_of(fields)
        if name:
            return name
        step = fields.get(self._place, "")
        stem = re.sub(r"[^\w.-]+", "-", step) or "call"
        # A reader of YAML would move a key such as `2` to the front, before what it is `like`.
        name = stem = stem if stem[0].isalpha() else f"step-{stem}"
        while name in self.entries:
            self._numbers[stem] += 1
            name = f"{stem}-{self._numbers[stem] + 1}"
        entry = Block({self._place: step, **fields})
        if name == step:
            del entry[self._place]
        self.entries[name] = self.as_variant(fields) or entry
        self._full[name] = fields
        self._names[_identity(fields)] = name
        self._by_request.setdefault(_identity(_without(fields, REPLY_KEYS)), name)
        self._by_heading.setdefault(_identity(_part(fields, _HEADING_KEYS)), name)
        return name


def _is_made_to_fail(call: Fields) -> bool:
    return _part(call, REPLY_KEYS) == FAILED


class Sharing:
    """The drafts of one case, as a block and the short scenarios that use it."""

    def __init__(self, drafts: list[Block], case: str) -> None:
        self._drafts = drafts
        self._case = case
        self._common = {}
        for key in INHERITED:
            if drafts and all(key in draft for draft in drafts):
                self._common[key] = drafts[0][key]
        self._gates, self._calls = _Table("gate"), _Table("step")
        for draft in drafts:
            for answer in draft.get("answers", []):
                self._gates.add(_without(answer, _ANSWER_KEYS))
        self._name_calls([call for draft in drafts for call in draft["calls"]])
        self._results = Block()
        self._result_names: dict[str, str] = {}
        for key in RESULT_KEYS:
            self._name_results(key, (draft["expect"].get(key) for draft in drafts))

    def _name_calls(self, calls: list[Fields]) -> None:
        """A variant that only one path has gets no name: it is written in that scenario."""
        uses = Counter(map(_identity, calls))
        for call in calls:
            if _is_made_to_fail(call):
                continue
            if uses[_identity(call)] > 1 or not self._calls.as_variant(call):
                self._calls.add(call)
        for call in filter(_is_made_to_fail, calls):
            if not self._calls.with_request_of(call):
                self._calls.add(_without(call, REPLY_KEYS))

    def _name_results(self, key: str, values: Iterable[js.Value]) -> None:
        """Only an output or a list of files that several paths expect is shared."""
        seen, number = set(), 0
        for value in filter(None, values):
            text = js.stringify(value)
            if text in seen and text not in self._result_names:
                number += 1
                name = self._result_names[text] = f"{key}-{number}"
                self._results[name] = value
            seen.add(text)

    def block(self, name: str) -> Block:
        tables = {
            "gates": self._gates.entries,
            "calls": self._calls.entries,
            "results": self._results,
        }
        filled = {key: table for key, table in tables.items() if table}
        return self._signed(name, self._common | filled)

    def scenarios(self, block_name: str) -> list[Block]:
        return [self._short(draft, block_name) for draft in self._drafts]

    def _signed(self, name: str, fields: Fields) -> Block:
        signed = Block(name=name, generated="")
        if self._case:
            signed["case"] = self._case
        signed.update(fields)
        signed["generated"] = fingerprint(signed)
        return signed

    def _short(self, draft: Block, block_name: str) -> Block:
        short: Fields = {"uses": block_name}
        for key, value in _without(draft, ("name", "case")).items():
            if key not in self._common or not _same(self._common[key], value):
                short[key] = value
        if "answers" in draft:
            short["answers"] = list(map(self._short_answer, draft["answers"]))
        short["calls"] = list(map(self._short_call, draft["calls"]))
        expect = short["expect"] = dict(draft["expect"])
        for key, value in _part(expect, RESULT_KEYS).items():
            expect[key] = self._result_names.get(js.stringify(value), value)
        return self._signed(draft["name"], short)

    def _short_answer(self, answer: Fields) -> js.Value:
        name = self._gates.name_of(_without(answer, _ANSWER_KEYS))
        given = _part(answer, _ANSWER_KEYS)
        if list(given) == ["answer"]:
            return f"{given['answer']} {name}"
        return {"like": name, **given}

    def _short_call(self, call: Fields) -> js.Value:
        if _is_made_to_fail(call):
            return f"{self._calls.with_request_of(call)} fails"
        return self._calls.name_of(call) or self._calls.as_variant(call) or Block(call)


_HEADER = """\
# Replay these with `lobster-nb test` or pytest.
# An export rewrites each scenario that it generated, and keeps those that you add or change.
"""


class _MaybeEmptyFile(ScenarioFile):
    """Every scenario may have been commented out."""

    scenarios: list[Scenario] | None  # type: ignore[assignment]


@dataclass
class ScenarioChanges:
    """The names of the generated scenarios that an update adds, changes and removes."""

    added: list[str] = field(default_factory=list)
    changed: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)


class ScenarioText:
    """A scenario file as it is now. It need not exist, but a typo in it is an error."""

    def __init__(self, path: Path, workflow: Path, saved: str | None, case: str = "") -> None:
        self._case = case  # the one that an update replaces
        self._path = path
        self._workflow = workflow.name
        self._saved = _HEADER if saved is None else saved
        text = normalize(self._saved)
        self.scenarios: list[Scenario] = []
        if re.search(r"(?m)^\s*[^\s#]", text):
            stored, root = self._read(text)
            self.scenarios = stored.scenarios or []
        else:  # nothing but comments
            head = dump(Block(version=VERSION, workflow=self._workflow))
            root = yaml_list.parse(f"{text.rstrip()}\n{head}shared:\n\nscenarios:\n".lstrip("\n"))
        self._root = root
        self._orphans: set[str] = set()  # their paths are gone, but they hold an author's checks
        self._listing = yaml_list.cut(root, "scenarios")
        self._blocks = root.value.get("shared") or []
        self._edited_blocks = {each["name"] for each in self._blocks if not is_as_generated(each)}
        self.by_hand: list[Scenario] = []
        self.generated: list[Scenario] = []
        for scenario, piece in zip(self.scenarios, self._listing.pieces, strict=True):
            (self.generated if self._is_untouched(piece) else self.by_hand).append(scenario)

    def _is_untouched(self, piece: Piece) -> bool:
        """An edit of a shared block is an edit of every scenario that uses it."""
        return is_as_generated(piece.value) and piece.value.get("uses") not in self._edited_blocks

    def _is_replaced(self, piece: Piece) -> bool:
        is_its_case = self._is_untouched(piece) and piece.value.get("case", "") == self._case
        return is_its_case and piece.value["name"] not in self._orphans

    def _with_own_expectations(self, drafts: list[Block]) -> list[Block]:
        """The author's checks pass to the fresh scenario. If there is none, the old one stays."""
        self._orphans, own = set(), {}
        for piece in filter(self._is_replaced, self._listing.pieces):
            expect = piece.value["expect"]
            if kept := {key: expect[key] for key in OWN_EXPECTATIONS if key in expect}:
                own[piece.value["name"]] = kept
        self._orphans = own.keys() - {draft["name"] for draft in drafts}
        return [
            Block(draft, expect=Block(draft["expect"], **own[draft["name"]]))
            if draft["name"] in own
            else draft
            for draft in drafts
        ]

    def _read(self, text: str) -> tuple[_MaybeEmptyFile, Node]:
        try:
            return read_stored(self._path, _MaybeEmptyFile, VERSION, text)
        except LobsterError:
            for mark in ("# ?", "#"):  # editors differ in whether they add a space
                with suppress(LobsterError, ValidationError):
                    mended = _with_lost_aliases_filled(text.split("\n"), mark)
                    if mended != text:
                        root = yaml_list.parse(mended)
                        return _MaybeEmptyFile.model_validate(root.value), root
            raise

    def updated(self, drafts: list[Block]) -> tuple[str, ScenarioChanges]:
        """The file's text with these as the generated scenarios of its case, and what changes."""
        drafts = self._with_own_expectations(drafts)
        sharing = Sharing(drafts, self._case)
        staying = [each.value for each in self._listing.pieces if not self._is_replaced(each)]
        block, unneeded = self._fresh_block(sharing, staying)
        placed = self._placed(sharing.scenarios(block["name"]))
        before = expanded_file(self._root.value)["scenarios"] or []
        replaced, kept = {}, []
        for scenario, piece in zip(before, self._listing.pieces, strict=True):
            if self._is_replaced(piece):
                replaced[scenario["name"]] = scenario
            else:
                kept.append(scenario)
        changes = _changes(replaced, drafts)
        text = self._checked(placed, block, unneeded, [*kept, *drafts])
        if text.rstrip("\n") == normalize(self._saved).rstrip("\n"):
            return self._saved, changes
        # The file keeps the line ends and the BOM that its editor gave it.
        if "\r\n" in self._saved:
            text = text.replace("\n", "\r\n")
        if self._saved.startswith("\ufeff"):
            text = "\ufeff" + text
        return text, changes

    def _fresh_block(self, sharing: Sharing, staying: list[Fields]) -> tuple[Block, set[str]]:
        """The case's shared block, and the names of its generated ones that nothing needs any more.

        It takes the name of the case's old block, unless somebody edited that one, or a scenario
        that stays would come to mean something else. Then the old block stays too.
        """
        own = [b for b in self._blocks if is_as_generated(b) and b.get("case", "") == self._case]
        name = stem = self._case or "default"
        number = 1
        while any(each["name"] == name for each in self._blocks):
            number += 1
            name = f"{stem}-{number}"
        for old in own:
            if _changes_none(staying, old, sharing.block(old["name"])):
                name = old["name"]
                break
        needed = {name, *(scenario.get("uses") for scenario in staying)}
        return sharing.block(name), {each["name"] for each in own} - needed

    def _placed(self, generated: list[Block]) -> list[Piece]:
        """A fresh scenario takes its namesake's place, or else follows the fresh one before it."""
        waiting = {each["name"]: each for each in generated}
        placed = []
        for piece in self._listing.pieces:
            if self._is_replaced(piece):
                fresh = waiting.pop(piece.value["name"], None)
                placed.append(_replaced(piece, fresh, self._listing.margin))
            else:
                placed.append(piece)
        at = 0
        if self._case and len(waiting) == len(generated):  # a new case comes last
            at = len(placed)
        for scenario in generated:
            if scenario["name"] in waiting:
                placed.insert(at, Piece(fresh=scenario))
                at += 1
            else:
                names = [piece.fresh and piece.fresh["name"] for piece in placed]
                at = names.index(scenario["name"]) + 1
        # What was first in the list needs a blank line above it, now that it may not be.
        for index, piece in enumerate(placed):
            if index and piece.node and piece.start == self._listing.pieces[0].start:
                placed[index] = replace(piece, above="\n" + piece.above)
        return placed

    def _checked(
        self, placed: list[Piece], block: Block, unneeded: set[str], meant: list[js.Value]
    ) -> str:
        """The new text with today's version, once it is seen to read back as the scenarios meant."""
        with suppress(LobsterError, UnknownName):
            text = _with_block(yaml_list.join(self._listing, placed), block, unneeded)
            root = yaml_list.parse(text)
            found = expanded_file(root.value)["scenarios"] or []
            if sorted(map(_meaning, found)) == sorted(map(_meaning, meant)):
                version, workflow = root.fields["version"], root.fields["workflow"]
                today = str(VERSION)
                # Later versions only add to 2, so the number alone is no reason to rewrite a file.
                if version.value > 1 and text.rstrip("\n") == normalize(self._saved).rstrip("\n"):
                    today = str(version.value)
                # In version 1 every scenario matches exactly, and those that stay must go on so.
                is_any_loose = any(not scenario.generated for scenario in self.by_hand)
                if version.value == 1 and is_any_loose and "exact" not in root.keys:
                    today += f"\n{' ' * root.keys['version'].column}exact: true"
                edits = [Edit(version.start, version.end, today)]
                if Path(workflow.value) != Path(self._workflow):
                    edits.append(Edit(workflow.start, workflow.end, splice.spell(self._workflow)))
                return splice.apply(text, edits)
        raise LobsterError(
            f"Nothing was exported: updating {files.shown(self._path)} would change what one of "
            "its scenarios means. Move your own scenarios to a scenario file of another name."
        )


def _replaced(piece: Piece, fresh: Block | None, margin: str) -> Piece:
    """A description passes to the fresh scenario. If there is none, it becomes a comment."""
    name, description = piece.value["name"], piece.value.get("description")
    if fresh is None:
        lines = f"{name}: {description}".splitlines() if description else []
        comment = "".join(f"{margin}# {line}".rstrip() + "\n" for line in lines)
        return replace(piece, above=piece.above + comment, is_removed=True)
    if description is not None:
        fresh = Block({"name": name, "description": description, **fresh})
    return replace(piece, fresh=fresh)


def _with_block(text: str, block: Block, unneeded: set[str]) -> str:
    """The text with this block in `shared`, in its namesake's place or else at the end."""
    root = yaml_list.parse(text)
    if "shared" not in root.keys:
        key = root.keys["scenarios"]
        root = yaml_list.parse(
            f"{text[: key.start]}shared:\n\n{' ' * key.column}{text[key.start :]}"
        )
    listing = yaml_list.cut(root, "shared")
    placed = []
    for piece in listing.pieces:
        if piece.value["name"] == block["name"]:
            placed.append(replace(piece, fresh=block))
        else:
            placed.append(replace(piece, is_removed=piece.value["name"] in unneeded))
    if not any(piece.fresh for piece in placed):
        placed.append(Piece(fresh=block))
    return yaml_list.join(listing, placed)


def _changes(old: dict[str, js.Value], drafts: list[Block]) -> ScenarioChanges:
    names = {draft["name"] for draft in drafts}
    changes = ScenarioChanges(removed=[name for name in old if name not in names])
    for draft in drafts:
        if draft["name"] not in old:
            changes.added.append(draft["name"])
        elif _meaning(draft) != _meaning(old[draft["name"]]):
            changes.changed.append(draft["name"])
    return changes


def _meaning(scenario: Fields) -> str:
    return js.stringify_sorted(without_notes(scenario))


def _changes_none(scenarios: list[Fields], old: Fields, fresh: Fields) -> bool:
    """Whether the scenarios that use the old block mean the same with the fresh one."""
    users = [each for each in scenarios if each.get("uses") == old["name"]]

    def meaning(block: Fields) -> str:
        blocks = {old["name"]: expanded_block(block)}
        return js.stringify([expanded_scenario(each, blocks) for each in users])

    try:
        return meaning(old) == meaning(fresh)
    except UnknownName:
        return False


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
