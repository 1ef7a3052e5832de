"""Secrets of each source and shape, planted among ordinary data."""

import base64
import json
import random
import string
import uuid

import pytest
from support import steps

from lobster_nb import run
from lobster_nb.tools.secrets import Redactor

ALPHABET = string.ascii_letters + string.digits


def planted(seed):
    """Made-up secrets by where they come from, and the parts of them that must not be seen."""
    draw = random.Random(seed)
    parts = []

    def word(length, letters=ALPHABET):
        parts.append("".join(draw.choices(letters, k=length)))
        return parts[-1]

    def key():
        parts.append(base64.b64encode(draw.randbytes(32)).decode())
        return parts[-1]

    variables = {
        "ACME": word(32),
        "SALT": word(32, "0123456789abcdef"),
        "CHAT_URL": f"https://chat.test/hooks/T01/{word(28)}",
        "STORAGE": f"Protocol=https;AccountName=shop;AccountKey={key()};Suffix=core.test",
        "DB_PASSWORD": draw.choice(["hunter2", "sunshine", "4711"]),
    }
    shapes = [
        f"ghp_{word(36)}",
        f"xoxb-1234567890-{word(24)}",
        f"sk-{word(40)}",
        f"AKIA{word(16, string.ascii_uppercase + string.digits)}",
        f"eyJ{word(20)}.eyJ{word(30)}.{word(43)}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{word(64)}\n{word(64)}\n-----END RSA PRIVATE KEY-----",
        f"Set-Cookie: sid={word(20)}; Path=/",
        {"SecretString": word(20)},
        {"SecretString": json.dumps({"user": "app", "blob": word(32)})},
    ]
    ordinary = [
        {"authorization": "pending_review", "token": "ETH-mainnet"},
        "TICKET_KEY=OPS-1234",
        "Basic understanding2024",
        'headers = {"Authorization": "Bearer " + token}',
        draw.randbytes(20).hex(),
        str(uuid.UUID(int=draw.getrandbits(128))),
        f"cus_{''.join(draw.choices(ALPHABET, k=20))}",
        "task-management-for-teams, risk-assessment-2026-final",
    ]
    files = {name: word(32) for name in ("profile", "dotenv", "key")}
    return variables, files, shapes, ordinary, parts


@pytest.mark.parametrize("seed", range(6))
def test_no_secret_is_shown_or_saved_and_ordinary_data_is_unchanged(
    seed, project, shell, monkeypatch
):
    variables, files, shapes, ordinary, parts = planted(seed)
    for name, value in {**variables, "GIT_SHA": ordinary[4], "TICKET_KEY": "OPS-1234"}.items():
        monkeypatch.setenv(name, value)
    with (project.home / ".profile").open("a") as profile:
        profile.write(f"export FROM_PROFILE={files['profile']}\n")
    project.write("conf/prod.env", f"FROM_FILE='{files['dotenv']}'\n")
    project.write("key.txt", files["key"] + "\n")
    project.write("data.json", json.dumps([*shapes, *ordinary]))
    project.program("show", 'printf "%s\\n" "$@"')
    project.program("fetch", "cat data.json")
    reads = " ".join(f'"${name}"' for name in [*variables, "FROM_PROFILE", "FROM_FILE"])
    text = steps(f'. ./conf/prod.env; show {reads} "$(cat key.txt)"', "fetch", name="w")

    shown = shell.run(f"%%lobster job --real --record calls.yaml\n{text}")
    exported = shell.run("%lobster export job")
    saved = [
        (project.root / name).read_text() for name in ("calls.yaml", "workflows/w.scenarios.yaml")
    ]
    for each in (shown.text, shown.html, shown.live_html, exported.text, *saved):
        assert [part for part in parts if part in each] == []
    assert all(
        f"\n      {variables['DB_PASSWORD']}\n" not in each.replace("  " * 4, "  " * 3)
        for each in saved
    )
    assert (
        "Hidden in the cases and the snapshot: " in exported.text
        and "DB_PASSWORD (" in exported.text
    )
    shell.run(f"%%lobster again --replay calls.yaml\n{text}")
    assert shell.variables["again"].output[len(shapes) :] == ordinary


def test_random_variables_are_found():
    for seed in range(500):
        variables, _, shapes, ordinary, _ = planted(seed)
        del variables["DB_PASSWORD"]
        redactor = Redactor()
        redactor.learn_environment(variables)
        redactor.learn_value([shapes, ordinary])
        assert [
            each for each in (*variables.values(), *shapes) if redactor.value(each) == each
        ] == []
        assert redactor.value(ordinary) == ordinary


def test_hiding_a_weak_password_changes_no_result(project, monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "sunshine")
    assert run(steps('echo "$DB_PASSWORD"'), real=True).output == ["sunshine\n"]
