import json

import pytest

from lobster_nb.language.yaml.document import read_document


@pytest.mark.parametrize("character", ["\U00100000", "\U00100041", "\U0010005c", "\U0010fffd"])
@pytest.mark.parametrize("awkward", ["\x7f", "\u2028", "\\ud83d\\ude00"])
def test_a_mask_is_never_taken_for_a_real_character(character, awkward):
    meant = json.loads(f'"{awkward}"')
    written = f'["{awkward}", "{character}u0041", {character}]'
    assert read_document(written).value == [meant, f"{character}u0041", character]
    escaped = f'["{awkward}", "\\U{ord(character):08x}"]'
    assert read_document(escaped).value == [meant, character]
