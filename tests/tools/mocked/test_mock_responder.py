import pytest
from support import steps

from lobster_nb import mock, run

pytestmark = pytest.mark.usefixtures("project")


def test_a_run_keeps_the_mocks_it_began_with_and_later_ones_fill_its_gaps():
    mock.command("inbox list", stdout="at the start, ")

    @mock.command("change")
    def change(call):
        mock.command("inbox list", stdout="replaced, ")
        mock.command("inbox count", stdout="added")

    result = run(steps({"run": "change; inbox list; inbox count"}))
    assert result.steps["a"].stdout == "at the start, added"
