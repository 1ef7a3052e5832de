"""Learning a run's secrets, and putting placeholders in their place however they are quoted."""

from __future__ import annotations

import base64
import json
import os
import re
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from urllib.parse import quote, quote_plus

from lobster_nb.language import js
from lobster_nb.language.program import Program
from lobster_nb.phrases import first_few
from lobster_nb.tools.secrets.detection import (
    PLACEHOLDER,
    Found,
    Names,
    is_stand_in,
    is_weak,
    places_in,
    secret_names_in,
)

# So many secrets are searched for one by one, which finds them even inside a longer word.
MAX_SEARCHED = 64
_MOST_NAMED = 10
_WORD = re.compile(r"[A-Za-z\d]+")
_NEEDS_NO_QUOTING = re.compile(r"[\w.-]+", re.ASCII)
_BASE64 = re.compile(r"[A-Za-z\d+/]{8,}={0,2}")


class Spellings:
    """An index of secrets.

    A listing may hold thousands, and a search for each would take minutes. So the later ones are
    filed under their longest word, and the text is read once, word by word.
    """

    def __init__(self) -> None:
        self._count = 0
        self._words: set[str] = set()
        self._searched: dict[str, str] = {}  # each of these gives the secret by its spelling
        self._in_base64: dict[str, str] = {}
        self._filed: dict[str, str] = {}
        self._shapes: dict[str, set[tuple[int, int]]] = {}  # by word: its offset, and the length

    def add_word(self, secret: str) -> None:
        """For a weak one, which must not be found inside another word."""
        self._words.add(secret)

    def add(self, secret: str) -> None:
        self._count += 1
        is_early = self._count <= MAX_SEARCHED
        if is_early:
            self._in_base64.update(dict.fromkeys(_in_base64(secret), secret))
        for spelling in _spellings_of(secret):
            word = max(_WORD.findall(spelling), key=len, default="")
            if is_early or not word:
                self._searched.setdefault(spelling, secret)
                continue
            self._filed.setdefault(spelling, secret)
            self._shapes.setdefault(word, set()).add((spelling.index(word), len(spelling)))

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """The start, the end and the secret of each occurrence. They may overlap."""
        for spelling in filter(text.__contains__, self._searched):
            pattern = re.escape(spelling)
            if spelling.isdigit():  # a longer number is another number
                pattern += rf"(?<!\d{spelling})(?<!\d\.{spelling})(?!\.?\d)"
            for match in re.finditer(pattern, text):
                yield *match.span(), self._searched[spelling]
        for word in filter(text.__contains__, self._words):
            for match in re.finditer(
                rf"(?:(?<![\w.-])|(?<=\\n)){re.escape(word)}(?![\w-]|://|\.\w)", text
            ):
                yield *match.span(), word
        for part in filter(text.__contains__, self._in_base64):
            for match in _BASE64.finditer(text):
                if part in match[0]:
                    yield *match.span(), self._in_base64[part]
        if self._shapes:
            yield from self._find_filed(text)

    def _find_filed(self, text: str) -> Iterator[tuple[int, int, str]]:
        # The letter of an escape such as `\n` is no part of the word after it.
        for word in _WORD.finditer(re.sub(r"\\[nrt]", "  ", text)):
            for offset, length in self._shapes.get(word[0], ()):
                start = word.start() - offset
                secret = self._filed.get(text[start : start + length])
                if secret:
                    yield start, start + length, secret


def _spellings_of(secret: str) -> list[str]:
    if _NEEDS_NO_QUOTING.fullmatch(secret):
        return [secret]
    in_shell = [
        secret,
        secret.replace("'", "'\"'\"'"),
        secret.replace("'", "'\\''"),
        secret.replace("'", "\\'"),
        re.sub(r'(["$`\\])', r"\\\1", secret),
        re.sub(r"([^\w./:@%+=-])", r"\\\1", secret),
    ]
    in_json = [js.stringify(each)[1:-1] for each in in_shell]
    in_json += [json.dumps(each)[1:-1] for each in in_shell]  # it escapes all but ASCII
    in_json.append(in_json[0].replace("/", "\\/"))
    in_json.append(js.stringify(in_json[0])[1:-1])  # JSON inside a string of JSON
    whole = js.well_formed(secret)
    in_url = [quote(whole), quote(whole, safe=""), quote(whole, safe="!'()*"), quote_plus(whole)]
    # curl writes the escapes in lower case.
    in_url += [re.sub("%..", lambda escape: escape[0].lower(), each) for each in in_url]
    return list(dict.fromkeys([*in_shell, *in_json, *in_url]))


def _in_base64(secret: str) -> Iterator[str]:
    """What base64 makes of it, as in Basic auth, after a user name of any length.

    Three bytes become four characters, so there are three ways for it to fall. The characters at
    each end depend on the neighbouring bytes, and are left out.
    """
    data = js.well_formed(secret).encode()
    for shift, mixed in ((0, 0), (1, 2), (2, 3)):
        encoded = base64.b64encode(bytes(shift) + data).decode()
        yield encoded[mixed : (shift + len(data)) * 4 // 3]


# Collecting secrets from variables, values, commands and output.


_SHORTEST_PASSWORD = 4
_SCHEME = re.compile(r"(Bearer|Basic|[Tt]oken|Bot) +(?=\S+$)")
_NAME_FIELD = re.compile(r'"[Nn]ame": *"([^"\\]*)"')
_STARTS_AS_JSON = re.compile(r'\s*[\[{"]')


class KnownSecrets:
    """Secrets with their names. It only ever grows, and any thread may use it."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}  # by value
        self._judge = Names()
        self._spellings = Spellings()  # of all but the weak ones
        self._passwords: dict[str, str] = {}  # by the name of their variable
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

    def learn_environment(self, variables: Mapping[str, str]) -> None:
        """Variables of the machine's, whose source is evidence enough if they look random."""
        for name, value in variables.items():
            if self._judge.is_secret(name, value.strip()):
                self.add(without_scheme(value), name)
                self._passwords[name] = value.strip()
            for part in self._judge.random_parts(name, value):
                # A replay sets each variable that a placeholder names, so a part has its own name.
                self.add(part, name if part == value.strip() else f"{name}_PART")
            self.learn_text(value)

    def learn_value(self, value: js.Value, name: str = "", *, is_setting: bool = False) -> None:
        """A JSON value. Its strings are read as one text, which is far quicker than one by one."""
        is_secret = self._judge.is_secret if is_setting else self._judge.is_secret_field
        texts = []
        for key, text in leaves(value, name):
            if is_secret(key, text.strip()):
                self.add(without_scheme(text), key)
            if text.startswith(("{", "[")):
                self.learn_text(text)
                if self._judge.kind(key) == "sure":  # as from a vault, whose fields have any name
                    self.learn_environment(dict(leaves(js.parse_or_undefined(text), key)))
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
    return value[scheme.end() :] if scheme else value


def field_name(holder: Mapping[str, js.Value], key: str, outer: str) -> str:
    """What names a field. In `{"name": "API_KEY", "value": …}` it is not the key."""
    if key.lower() != "value":
        return key
    name = holder.get("name", holder.get("Name"))
    return name if isinstance(name, str) else outer or key


def first_part(value: js.Value, count: int) -> js.Value:
    """The value with its lists cut once they have given this many items between them."""
    left = count

    def cut(part: js.Value) -> js.Value:
        nonlocal left
        if isinstance(part, dict):
            return {key: cut(item) for key, item in part.items()}
        if not isinstance(part, list):
            return part
        kept = []
        for item in part:
            if left <= 0:
                break
            left -= 1
            kept.append(cut(item))
        return kept

    with suppress(RecursionError):
        return cut(value)
    return value


def leaves(value: js.Value, name: str) -> Iterator[tuple[str, str]]:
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


# Putting placeholders in the place of secrets, without changing anything else.


_JSON_SCALAR = re.compile(r'"(?:[^"\\]++|\\.)*+"|-?\d[\d.eE+-]*+')
_AFTER_KEY = re.compile(r'(\\*")\s*:\s*\Z')
_BETWEEN_WORDS = "\x1f"


class Redactor(KnownSecrets):
    """Hides what it has learned, and whatever else stands where only a secret would.

    It begins with the secrets of this process's environment, and of the given ones. A weak secret,
    such as the password `postgres`, is hidden only in such a place, so other data stays as it is.
    """

    def __init__(self, *environments: Mapping[str, js.Value]) -> None:
        super().__init__()
        self.settings = KnownSecrets()  # the machine's, which become ours as we meet them
        self.learn_environment(os.environ)
        for variables in environments:
            self.learn_variables(variables)

    def note_uses(self, text: str) -> None:
        """Hide a weak password everywhere if this code can print it, unless it is the code's word."""
        prints_all = re.search(r"(?<![\w./-])(env|printenv|set -\w*x)(?![\w:./-])", text)
        for name, value in {**self.settings._passwords, **self._passwords}.items():
            is_hidden_well = not is_weak(value) or len(value) < _SHORTEST_PASSWORD
            is_used = name in text or (prints_all and name.isupper())
            if is_used and not is_hidden_well and value not in text:
                self.add(value, name)
                with self._lock:
                    self._spellings.add_word(value)

    def text(self, text: str) -> str:
        """The text without secrets. JSON, and lines of JSON, stay valid and keep their layout."""
        hidden = self._replaced(text)
        if hidden == text:
            return text
        if _is_json(text):
            return self._kept_valid(text, hidden)
        lines, hidden_lines = text.split("\n"), hidden.split("\n")
        if len(lines) != len(hidden_lines):
            return hidden
        for index, line in enumerate(lines):
            if line != hidden_lines[index] and _is_json(line):
                hidden_lines[index] = self._kept_valid(line, hidden_lines[index])
        return "\n".join(hidden_lines)

    def value(self, value: js.Value, name: str = "") -> js.Value:
        """A copy of a JSON value without secrets. `name` is that of the field that holds it."""
        if isinstance(value, dict):
            hidden = {}
            for key, item in value.items():
                hidden[self.text(key)] = self.value(item, field_name(value, key, name))
            return hidden
        if isinstance(value, list):
            return [self.value(item, name) for item in value]
        if not isinstance(value, str) and not js.is_number(value):
            return value
        text = js.to_text(value)
        if self._judge.is_secret_field(name, text.strip()):
            secret = without_scheme(text)
            return text.replace(secret, self._placeholder(secret, name))
        if isinstance(value, str):
            return self.text(value)
        if (text in self.names or text in self.settings.names) and not is_weak(text):
            return self._placeholder(text, name)
        return value

    def variables(self, variables: Mapping[str, js.Value]) -> dict[str, js.Value]:
        """Variables or args, for which a vague name such as `STRIPE_KEY` counts too."""
        hidden = {}
        for name, value in variables.items():
            if isinstance(value, str) and self._judge.is_secret(name, value.strip()):
                secret = without_scheme(value)
                hidden[name] = value.replace(secret, self._placeholder(secret, name))
            else:
                hidden[name] = self.value(value, name)
        return hidden

    def words(self, argv: Sequence[str]) -> list[str]:
        """A command's words. One may be known as a secret only by the flag before it."""
        words = [self.text(word) for word in argv]
        together = self._replaced(_BETWEEN_WORDS.join(words)).split(_BETWEEN_WORDS)
        return together if len(together) == len(words) else words

    def known_in(self, text: str) -> dict[str, str]:
        self._look_up(text)
        return super().known_in(text)

    def _look_up(self, text: str) -> None:
        for _, _, secret in self.settings._spellings.find(text):
            self.add(secret, self.settings.names[secret])

    def _placeholder(self, secret: str, name: str) -> str:
        if secret not in self.names and secret in self.settings.names:
            self.add(secret, self.settings.names[secret])
        return f"__REDACTED_{self.names.get(secret) or label(name)}__"

    def _replaced(self, text: str) -> str:
        self._look_up(text)
        with self._lock:
            found = [Found(*each[:2], "", each[2]) for each in self._spellings.find(text)]
        found += places_in(text, self._judge, self.names)
        if not found:
            return text
        # A placeholder is taken along, with no value, so that nothing inside it is hidden again.
        found += [Found(*each.span(), "", "") for each in PLACEHOLDER.finditer(text)]
        pieces, done = [], 0
        for each in sorted(found, key=lambda each: (each.start, -each.end, not each.quote)):
            if each.start >= done and each.value:
                quote = each.quote or _quote_for(text, each)
                placeholder = self._placeholder(each.value, each.name)
                pieces += [text[done : each.start], quote, placeholder, quote]
            elif each.start >= done:
                pieces.append(text[done : each.end])
            done = max(done, each.end)
        return "".join([*pieces, text[done:]])

    def _kept_valid(self, text: str, hidden: str) -> str:
        """Nearly always the quick replacement left JSON. If not, go value by value."""
        if _is_json(hidden):
            return hidden
        by_value = _JSON_SCALAR.sub(self._scalar, text)
        # What is left is known only by its key.
        again = self._replaced(by_value)
        return again if _is_json(again) else js.stringify(self.value(js.parse(text)))

    def _scalar(self, match: re.Match[str]) -> str:
        value = js.parse(match[0])
        hidden = self.value(value)
        return match[0] if hidden == value else js.stringify(hidden)


def _is_json(text: str) -> bool:
    """Whether it is a collection or a string. A bare number may as well be plain text."""
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        js.parse(text)
    except (ValueError, RecursionError):
        return False
    return True


def _quote_for(text: str, found: Found) -> str:
    """A number that is the value of a JSON key becomes a string, quoted as that key is."""
    if found.value.isdigit():
        key = _AFTER_KEY.search(text, max(0, found.start - 20), found.start)
        if key:
            return key[1]
    return ""


def what_was_hidden(text: str) -> str:
    """The placeholders in a text, by name and count. It is empty if there are none."""
    counts = Counter(match[1] for match in PLACEHOLDER.finditer(text))
    return first_few([f"{name} ({count})" for name, count in counts.items()], _MOST_NAMED)
