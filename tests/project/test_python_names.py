"""The names that the manual documents. Programs rely on them, so none may be taken away."""

import inspect

import pytest
from support import steps

import lobster_nb
from lobster_nb import Call, LobsterError, Mocks, Reply, explore, lint, mock, run

pytestmark = pytest.mark.usefixtures("project")

NAMES = (
    "Call Finding LobsterError Mocks Reply Report Run explore export invoke lint mock resume run"
)
MADE_BY_A_FACTORY = object()  # the argument is optional, and a test below checks its value

# Each lambda only carries a signature. `Run` and `Report` are made by the product, not by users.
SIGNATURES = {
    "run": lambda source, *, args=None, mocks=None, real=False, answers=None, cwd=None, timeout_ms=20000, max_stdout_bytes=512000: ...,
    "resume": lambda token, *, approve=None, response=None: ...,
    "invoke": lambda request, *, config=None, agent=None, sandboxed=False: ...,
    "lint": lambda source: ...,
    "explore": lambda run, *, max_paths=500: ...,
    "export": lambda run, path=None, *, overwrite=False, untested=False: ...,
    "Call": lambda step, argv=MADE_BY_A_FACTORY, stdin="", env=MADE_BY_A_FACTORY, tool=None, action=None, args=None, attempt=1: ...,
    "Finding": lambda path, line, column, rule, severity, message: ...,
    "LobsterError": lambda message, *, place=None, step=None, as_data=None: ...,
    "Reply": lambda stdout="", stderr="", exit_code=0: ...,
    "Mocks": lambda: ...,
    "Mocks.allow": lambda self, *programs: ...,
    "Mocks.clear": lambda self: ...,
    "Mocks.command": lambda self, prefix: ...,
    "Mocks.llm": lambda self, step=None: ...,
    "Mocks.step": lambda self, id: ...,
    "Mocks.tool": lambda self, name, action=None: ...,
    "Run.approve": lambda self, by=None: ...,
    "Run.reject": lambda self: ...,
    "Run.respond": lambda self, value: ...,
    "Run.to_pandas": lambda self: ...,
    "Run.to_polars": lambda self: ...,
}  # fmt: skip


def paused():
    mock.command("inbox", json=[1])
    return run(steps("inbox list", {"approval": "Go?", "stdin": "$a.json"}))


def failure():
    with pytest.raises(LobsterError) as caught:
        run(steps("exit 3"))
    return caught.value


# How a user comes by each kind of object, and what it offers.
ATTRIBUTES = {
    "Run": (lambda: paused().approve(), "status output steps calls gate envelope"),
    "gate": (lambda: paused().gate, "id prompt items preview schema subject token"),
    "step": (lambda: paused().steps["a"], "id status stdout stderr json to_pandas to_polars"),
    "Call": (lambda: paused().calls[0], "step argv stdin env tool action args attempt json"),
    "Reply": (Reply, "stdout stderr exit_code"),
    "Finding": (lambda: lint("steps: []")[0], "path line column rule severity message"),
    "Report": (
        lambda: explore(paused()),
        "title max_paths paths problems warnings unreached ok summary bound",
    ),
    "path": (lambda: explore(paused()).paths[0], "name decisions calls status outcome"),
    "LobsterError": (failure, "message place step as_data run envelope_type"),
    "place": (lambda: failure().place, "file line column"),
}


def test_every_name_is_still_public():
    assert set(NAMES.split()) <= set(lobster_nb.__all__)
    assert all(getattr(lobster_nb, name) for name in NAMES.split())
    assert isinstance(mock, Mocks) and issubclass(LobsterError, Exception)


@pytest.mark.parametrize("name", SIGNATURES)
def test_every_argument_keeps_its_name_kind_place_and_default(name):
    target = lobster_nb
    for part in name.split("."):
        target = getattr(target, part)
    today = inspect.signature(target).parameters
    released = inspect.signature(SIGNATURES[name]).parameters
    for position, old in enumerate(released.values()):
        new = today[old.name]
        if old.kind is old.KEYWORD_ONLY:
            assert new.kind in (new.KEYWORD_ONLY, new.POSITIONAL_OR_KEYWORD)
        else:
            assert (new.kind, list(today).index(old.name)) == (old.kind, position)
        if old.default is MADE_BY_A_FACTORY:
            assert new.default is not new.empty
        elif old.default is not old.empty:
            assert new.default == old.default, old.name
    for added in today.keys() - released.keys():
        new = today[added]
        is_variadic = new.kind in (new.VAR_POSITIONAL, new.VAR_KEYWORD)
        assert is_variadic or new.default is not new.empty, f"`{added}` must be optional"


@pytest.mark.parametrize("kind", ATTRIBUTES)
def test_every_attribute_can_still_be_read(kind):
    make, names = ATTRIBUTES[kind]
    value = make()
    assert [name for name in names.split() if not hasattr(value, name)] == []
    if kind in lobster_nb.__all__:
        assert isinstance(value, getattr(lobster_nb, kind))


def test_a_call_starts_empty_and_a_reply_unpacks():
    assert (Call("a").argv, Call("a").env) == ([], {})
    stdout, stderr, exit_code = Reply("out", "err", 2)
    assert (stdout, stderr, exit_code) == ("out", "err", 2)


@pytest.mark.parametrize(
    ("method", "target", "step"),
    [
        ("command", "inbox", {"run": "inbox list"}),
        ("step", "a", {"run": "inbox list"}),
        ("tool", "message", {"tool": "message", "action": "send"}),
        ("llm", "a", {"tool": "llm-task", "action": "json", "args": {"prompt": "?"}}),
    ],
)
def test_every_mock_takes_the_released_keywords_or_a_function(method, target, step):
    declare = getattr(mock, method)
    for reply in ({"json": {"n": 7}}, {"stdout": '{"n": 7}'}):
        declare(target, **reply)
        assert "7" in run(steps(step)).steps["a"].stdout
    declare(target)(lambda call: {"n": 8})
    assert "8" in run(steps(step)).steps["a"].stdout
    declare(target, stderr="out of paper", exit_code=1)
    with pytest.raises(LobsterError, match="out of paper"):
        run(steps(step))
    declare(target, json={"n": 7}, guarded=True)
    assert not explore(run(steps(step))).ok
    assert explore(run(steps({"id": "gate", "approval": True}, {"id": "a", **step}))).ok
