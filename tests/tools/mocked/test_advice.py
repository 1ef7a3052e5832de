import re

import pytest
from support import steps

from lobster_nb import LobsterError, mock, run


def suggestions(script):
    with pytest.raises(LobsterError) as caught:
        run(steps({"run": script}))
    return re.findall(r"(?m)^ +(mock\..*)", str(caught.value))


@pytest.mark.parametrize(
    ("script", "second_way"),
    [
        ("mkdir out", None),
        ("rm notes", None),
        ("git init -q", 'mock.command("git init", stdout="")'),
        ("sh job.sh", 'mock.command("sh job.sh", stdout="")'),
        ("cd scripts && ./job", 'mock.command("./job", stdout="")'),
    ],
)
def test_local_work_is_offered_the_sandbox_and_then_runs(either_level, script, second_way):
    notes = either_level.write("notes", "a")
    either_level.write("job.sh", "echo a")
    either_level.program("scripts/job", "echo a")
    first, *others = suggestions(script)
    assert first.startswith("mock.sandbox()")
    assert next(iter(others), None) == second_way
    exec(first, {"mock": mock})
    assert run(steps({"run": script})).status == "ok"
    assert notes.read_text() == "a"


@pytest.mark.parametrize("script", ["inbox list", "./absent", "sh absent.sh", "git push"])
def test_what_a_sandbox_could_not_run_is_offered_a_mock(either_level, script):
    assert suggestions(script) == [f'mock.command("{script}", stdout="")']


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("-s 'https://me:secret@shop.test/orders?key=1'", "GET https://shop.test/orders"),
        ("-d a=1 https://shop.test/refunds", "POST https://shop.test/refunds"),
        ("-sX DELETE https://shop.test/orders/7", "DELETE https://shop.test/orders/7"),
    ],
)
def test_curl_is_offered_a_stand_in_for_its_request(either_level, words, wanted):
    either_level.program("curl", "")
    first, second = suggestions(f"curl {words}")
    assert first.startswith("mock.sandbox()") and first.endswith(f'http("{wanted}", json={{}})')
    assert second.startswith('mock.command("curl')


def test_the_sandbox_is_not_offered_when_it_is_on(copied):
    mock.sandbox()
    assert "mock.sandbox()" not in " ".join(suggestions("absent"))
