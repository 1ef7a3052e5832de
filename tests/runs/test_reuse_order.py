from support import steps


def test_from_is_refused_when_the_earlier_steps_changed_places(shell):
    one, two = {"id": "one", "run": "echo 1"}, {"id": "two", "run": "echo 2"}
    shell.run(f"%%lobster job\n{steps(one, two, 'echo 3')}")
    refused = shell.attempt(f"%%lobster job --from c\n{steps(two, one, 'echo 3')}")
    assert "the order of the steps changed" in str(refused.error)
