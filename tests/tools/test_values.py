"""Tables and large numbers on their way to JSON."""

import pandas as pd
import polars as pl
import pytest
from support import steps

from lobster_nb import LobsterError
from lobster_nb.tools.values import to_value

SALES = pd.DataFrame({"city": ["Oslo", "Rome"], "year": [1, 2], "n": [3, 4]})
ROWS = SALES.to_dict("records")


@pytest.mark.parametrize(
    ("thing", "expected"),
    [
        (SALES, ROWS),
        (SALES[SALES.n > 3], ROWS[1:]),
        (SALES.set_index("year"), ROWS),
        (SALES.set_index("city", drop=False), ROWS),
        (SALES.set_index(["city", "year"]), ROWS),
        (SALES.set_index(["city", "year"]).n, ROWS),
        (SALES.groupby("city").n.sum(), {"Oslo": 3, "Rome": 4}),
        (pd.Series([1], pd.to_datetime(["2026-01-02"])), {"2026-01-02T00:00:00": 1}),
        (SALES.n[SALES.n > 3], [4]),
        (pl.Series([1, 2]), [1, 2]),
    ],
)
def test_labels_are_kept_and_row_numbers_are_not(thing, expected):
    assert to_value(thing, "It") == expected


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame])
def test_a_column_that_cannot_be_converted_is_named(table):
    with pytest.raises(LobsterError, match="in the column `blob`, it holds a bytes"):
        to_value(table({"n": [1], "blob": [b"x"]}), "It")


def test_only_an_integer_that_would_be_rounded_gives_a_warning():
    table = pd.DataFrame({"id": [2**53, 10**18, 2**53 + 1], "text": str(2**53 + 1)})
    with pytest.warns(UserWarning, match=r"The args: .* rounded, at `users\[2\].id`\. Give"):
        to_value({"users": table}, "The args")


def test_a_typed_arg_that_would_be_rounded_gives_a_warning(shell):
    with pytest.warns(UserWarning, match="`--arg id`: an integer past"):
        shell.run(f"%%lobster --arg id={2**53 + 1}\n{steps('true')}")
