import yaml
from hypothesis import example, given
from hypothesis import strategies as st

from lobster_nb.language import js
from lobster_nb.language.yaml.document import read_document, resolve_plain
from lobster_nb.tools.recorded.stored_yaml import Block, dump

PIECES = [*" \n\t\r\0\x1b\x85\xa0\u2028\ufeff\ud83d中😀#:-?,[]{}&*!|>'\"%@`\\=~.a1", "k" * 122]
PIECES += ["<<", "no", "null", "---", "...", "1e3", "0o7", "1_0", "2026-01-02", "\\ud800", "a\n"]
TEXT = st.lists(st.sampled_from(PIECES), max_size=4).map("".join)
SCALARS = TEXT | st.none() | st.booleans() | st.integers(-9, 9) | st.floats(allow_nan=False)


def collections(inner):
    mappings = st.dictionaries(TEXT, inner, max_size=3)
    return st.lists(inner, max_size=3) | mappings | mappings.map(Block)


VALUES = st.recursive(SCALARS, collections, max_leaves=12)


class Reference(yaml.SafeDumper):
    """PyYAML, set up as it was for the files that users already have."""

    def ignore_aliases(self, data):
        return True

    def increase_indent(self, flow=False, indentless=False):
        super().increase_indent(flow, False)

    def represent_data(self, data):
        self.alias_key = None
        if isinstance(data, Block):
            return self.represent_mapping("tag:yaml.org,2002:map", data, False)
        if not isinstance(data, str):
            return super().represent_data(data)
        style = None
        if not data.replace("\n", "").isprintable() or data.endswith("\n\n") or not data.strip():
            style = '"'
        elif "\n" in data:
            style = "|"
        elif not isinstance(resolve_plain(data), str):
            style = "'"
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


@given(VALUES)
@example(["a\n\n\n\n\nb", "\n a\n", {"k" * 123: [1], "a\nb": {"c": {}}}, {"k" * 123: 1e21}])
def test_the_bytes_are_those_of_pyyaml(value):
    options = {"sort_keys": False, "allow_unicode": True, "width": 2**30}
    document = Block(value=value)
    assert dump(document) == yaml.dump(
        document, None, Reference, default_flow_style=None, **options
    )


@given(VALUES)
@example({"\U000e0001" * 122: ["\U00100041", "\udc00"]})
def test_what_is_written_reads_back(value):
    assert js.plain(read_document(dump(Block(value=value))).value["value"]) == js.plain(value)


def test_a_repeated_block_gets_an_anchor_named_after_its_step():
    first, second = Block(step="scan"), Block(step="scan", stdout="x")
    assert dump(Block(a=[first, second], b=first, c=[second])) == (
        "a:\n  - &scan\n    step: scan\n  - &scan-2\n    step: scan\n    stdout: x\n"
        "b: *scan\nc:\n  - *scan-2\n"
    )
