import pytest

from lobster_nb.language.templates import format_date


@pytest.mark.parametrize(
    ("value", "moment"),
    [
        (1500, "1970-01-01T00:00:01.500Z"),
        ("2024-02-30", "2024-03-01T00:00:00.000Z"),
        ("2024-01-02T03:04:05+02:00", "2024-01-02T01:04:05.000Z"),
        ("Tue, 02 Jan 2024 03:04:05 EST", "2024-01-02T08:04:05.000Z"),
        ("soon", "soon"),
    ],
)
def test_dates_are_given_in_utc(value, moment):
    assert format_date(value, "") == moment


def test_each_token_is_filled_in_once():
    assert format_date(0, "YYYY-MM-DD HH:mm:ss DD") == "1970-01-01 00:00:00 DD"
