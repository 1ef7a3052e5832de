import pytest

from lobster_nb.tools.recorded.call_format import StoredCall


@pytest.mark.parametrize(
    ("command", "matches"),
    [
        ("deploy --key abc123 staging", True),
        ("deploy --key abc123 --force staging", False),
        ("deploy --key 'abc\n123' staging", False),
        ("deploy --key abc123 production", False),
    ],
)
def test_a_redacted_secret_stands_for_one_word_only(command, matches):
    recorded = StoredCall(command="deploy --key __REDACTED_API_KEY__ staging")
    assert recorded.matches(StoredCall(command=command).call) is matches
