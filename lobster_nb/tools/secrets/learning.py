"""Collecting secrets from variables, values, commands and output."""

from __future__ import annotations

import base64
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise

from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.tools.secrets.names import Names, is_stand_in, is_weak
from lobster_nb.tools.secrets.places import places_in, secret_names_in
from lobster_nb.tools.secrets.spellings import MAX_SEARCHED, Spellings

_SCHEME = re.compile(r"(Bearer|Basic|[Tt]oken|Bot) +(?=\S+$)")
_NAME_FIELD = re.compile(r'"[Nn]ame": *"([^"\\]*)"')
_STARTS_AS_JSON = re.compile(r'\s*[\[{"]')


class KnownSecrets:
    """Secrets with their names. It only ever grows, and any thread may use it."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # by value
        self._judge = Names()
        self._spellings = Spellings()  # of all but the weak ones
        self._uses: dict[str, int] = {}  # how many secrets have each name
        self._read: set[int] = set()  # the hashes of texts, since one is passed from step to step
        self._lock = threading.RLock()

    def add(self, value: str, name: str) -> None:
        """Two secrets never share a placeholder, or a replay would take them to be equal."""
        with self._lock:
            if not value or value in self.names:
                return
            base = name = label(name)
            while name in self._uses:
                self._uses[base] += 1
                name = f"{base}_{self._uses[base]}"
            self._uses[name] = 1
            self.names[value] = name
            if not is_weak(value):
                self._spellings.add(value)
        if base in ("BASIC", "Authorization", "authorization"):
            with suppress(ValueError):
                pair = base64.b64decode(value, validate=True).decode()
                self.add(pair.partition(":")[2], "PASSWORD")

    def learn_variables(self, variables: Mapping[str, js.Value]) -> None:
        """Variables, args or headers. Their values may be of any type and depth."""
        for name, value in variables.items():
            if not isinstance(value, str):
                self.learn_value(value, name, is_setting=True)
                continue
            if self._judge.is_secret(name, value.strip()):
                self.add(without_scheme(value), name)
            self.learn_text(value)

    def learn_value(self, value: js.Value, name: str = "", *, is_setting: bool = False) -> None:
        """A JSON value. Its strings are read as one text, which is far quicker than one by one."""
        is_secret = self._judge.is_secret_field
        if is_setting:
            is_secret = self._judge.is_secret
        texts = []
        for key, text in _leaves(value, name):
            if is_secret(key, text.strip()):
                self.add(without_scheme(text), key)
            if text.startswith(("{", "[")):
                self.learn_text(text)
            else:
                texts.append(text)
        self._learn_places("\n".join(texts))

    def learn_text(self, text: str) -> None:
        """A script, a file or a tool's output, which may be JSON."""
        if hash(text) in self._read:
            return
        self._read.add(hash(text))
        if _STARTS_AS_JSON.match(text) and self._may_name_one(text):
            with suppress(ValueError, RecursionError):
                self.learn_value(js.parse(text))
                return
        self._learn_places(text)

    def learn_words(self, argv: Sequence[str]) -> None:
        """A command's words, where a value is whole whatever characters it has."""
        for before, word in pairwise(["", *argv]):
            flag, _, value = word.partition("=")
            if before.startswith("-") and not word.startswith("-"):
                flag, value = before, word
            is_long_flag = flag.startswith("--") and flag != "--secret"
            if is_long_flag and self._judge.is_secret_field(flag.lstrip("-"), value):
                self.add(value, flag)
            password = value.partition(":")[2]
            if flag in ("-u", "--user") and argv[0].endswith("curl") and not is_stand_in(password):
                self.add(password, "PASSWORD")
            if _STARTS_AS_JSON.match(word):
                self.learn_text(word)
        self._learn_places("\x1f".join(word for word in argv if not self._has_secret(word)))

    def learn_program(self, program: Program) -> None:
        """What a workflow spells out: in its defaults, its `env:` and its text."""
        workflow = program.workflow
        if workflow is not None:
            self.learn_variables(workflow.defaults)
            for step in workflow.steps:
                self.learn_variables(workflow.variables_for(step))
                for child in step.children:
                    self.learn_variables(workflow.variables_for(step, child))
                for action in (step, *step.children):
                    self.learn_text(action.shell or action.pipeline)
        self._learn_places(program.text)

    def known_in(self, text: str) -> dict[str, str]:
        """The secrets that occur in the text in any spelling, as names by value."""
        with self._lock:
            found = {secret for _, _, secret in self._spellings.find(text)}
            found.update(value for value in self.names if is_weak(value) and value in text)
            return {value: name for value, name in self.names.items() if value in found}

    def _may_name_one(self, text: str) -> bool:
        """Whether some JSON is worth parsing. Most has no secret name at all."""
        if secret_names_in(text, self._judge):
            return True
        return any(self._judge.kind(name) == "sure" for name in set(_NAME_FIELD.findall(text)))

    def _has_secret(self, word: str) -> bool:
        """Whether the word is a flag with a known value, of which a pattern would find a part."""
        return word.startswith("--") and word.partition("=")[2] in self.names

    def _learn_places(self, text: str) -> None:
        for found in places_in(text, self._judge):
            if not self._is_start_of_known(text, found.start, found.value):
                self.add(found.value, found.name)

    def _is_start_of_known(self, text: str, start: int, value: str) -> bool:
        """A pattern stops at a quote or a space, which the secret itself may have."""
        if value in self.names or len(self.names) > MAX_SEARCHED:
            return False
        with self._lock:
            return any(at == 0 for at, _, _ in self._spellings.find(text[start : start + 1000]))


def label(name: str) -> str:
    """The name as a placeholder can hold it."""
    return re.sub(r"\W+", "_", name).strip("_") or "SECRET"


def without_scheme(value: str) -> str:
    """The secret itself, without the `Bearer` that a header has before it."""
    value = value.strip()
    scheme = _SCHEME.match(value)
    if scheme:
        return value[scheme.end() :]
    return value


def field_name(holder: Mapping[str, js.Value], key: str, outer: str) -> str:
    """What names a field. In `{"name": "API_KEY", "value": …}` it is not the key."""
    if key.lower() != "value":
        return key
    name = holder.get("name", holder.get("Name"))
    if isinstance(name, str):
        return name
    return outer or key


def _leaves(value: js.Value, name: str) -> Iterator[tuple[str, str]]:
    """Each string and number as text, with its field's name, in order and at any depth."""
    waiting = [(name, value)]
    while waiting:
        name, value = waiting.pop()
        if isinstance(value, str):
            yield name, value
        elif isinstance(value, dict):
            waiting += [(field_name(value, key, name), value[key]) for key in reversed(value)]
        elif isinstance(value, list):
            waiting += [(name, item) for item in reversed(value)]
        elif js.is_number(value):
            yield name, js.to_text(value)
