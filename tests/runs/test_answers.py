import pytest
from support import steps

from lobster_nb import run

pytestmark = pytest.mark.usefixtures("project")


@pytest.mark.parametrize(
    ("choices", "status"), [(["reject", "keep"], "ok"), (["keep"], "cancelled")]
)
def test_reject_is_a_response_only_where_the_schema_takes_it(choices, status):
    form = {"prompt": "Which?", "responseSchema": {"enum": choices}}
    assert run(steps({"input": form}), answers={"a": "reject"}).status == status
