"""What a redactor hides in a text, and what it must leave alone."""

import base64
import json
import shlex
from urllib.parse import quote

import pytest

from lobster_nb.tools.secrets import Names, Redactor

S = "zq81-made-up-77x"
LEAKS = [
    f'{{"access_token": "{S}"}}',
    f'{{"a":[{{"apiToken":"{S}"}}]}}',
    f'{{"cut": 1, "client_secret": "{S}", "b',
    json.dumps({"text": json.dumps({"password": S})}),
    json.dumps({"text": f"A=1\nAPI_KEY={S}\n"}),
    f'[{{"name":"DB_PASSWORD","value":"{S}"}}]',
    f"{{'password': '{S}'}}",
    f"A=1\r\nexport DB_PASSWORD=a&b;{S}\r\n",
    f'STRIPE_KEY="{S}"',
    f"aws_secret_access_key = {S}",
    f"db:\n  password: {S}\n",
    f"redis://:{S}@host",
    f"postgres://bob:p@{S}@host/db",
    f"curl 'https://a.test/?x=1&api_key={S}&y=2'",
    f'curl -H "X-Api-Key: {S}" a.test',
    f"curl -H 'Authorization: token {S}' a.test",
    f"curl -H 'Authorization: Bearer {S}' a.test",
    f"curl -u bob:{S} a.test",
    f"curl --user 'bob:{S}' a.test",
    f"login --password {S}",
    f"login --password='a b {S}'",
    f"login --api-key={S}",
    f"PGPASSWORD={S} psql",
]
ORDINARY = [
    '{"site":"https://example.com","email":"bob@example.com"}',
    '{"a":"password=","b":"c"}',
    '{"max_tokens":4096,"next_page_token":"CAoQAA81xz","sort_key":"2026-01-15#7"}',
    '{"token":"ETH","has_password":true,"password":null,"token_type":"Bearer"}',
    '{"password":{"type":"string"}}',
    "TOKEN_TTL_MS=3600000",
    "rm --s3-key reports/2026.csv",
    "docker run -u 1000:1000 app; date -u +%H:%M; rsync -u host:dir/a1.txt .",
    "docker login --password-stdin registry; psql --no-password shop",
    "gcloud secrets versions access latest --secret=db-pass-2026",
    'curl -u "bob:$PASSWORD" -H "X-Api-Key: ${key}" "a.test?api_key=$KEY"',
    "connect(password=args.password, token=os.environ['T'])",
    "Invalid password: try again. Basic information follows.",
    "jq '{token: .access_token}'",
    "API_TOKEN=changeme\nAPI_KEY=<token>\nPASSWORD=\n",
]


def hidden(text, **variables):
    redactor = Redactor(variables)
    redactor.learn_text(text)
    return redactor.text(text)


@pytest.mark.parametrize("text", LEAKS)
def test_a_secret_is_known_by_its_place(text):
    safe = hidden(text)
    assert S not in safe and "__REDACTED_" in safe
    assert hidden(safe) == safe


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_is_left_alone(text):
    assert hidden(text) == text


def test_a_name_is_judged_by_its_words():
    for name in ("access_token", "apiToken", "PGPASSWORD", "X-Api-Key", "AWS_SECRET_ACCESS_KEY"):
        assert Names().kind(name) == "sure", name
    for name in ("TOKEN_TTL_MS", "max_tokens", "s3_key", "sort_key", "next_page_token", "PWD"):
        assert Names().kind(name) == "ordinary", name


def test_users_add_and_exempt_names(monkeypatch):
    monkeypatch.setenv("LOBSTER_NB_SECRETS", "pin, *_IBAN")
    monkeypatch.setenv("LOBSTER_NB_NOT_SECRETS", "share-*")
    value = {"pin": 1234, "payee_iban": "XX00MADEUP", "share_token": S}
    assert Redactor().value(value) == {
        "pin": "__REDACTED_pin__",
        "payee_iban": "__REDACTED_payee_iban__",
        "share_token": S,
    }


@pytest.mark.parametrize(
    "spell",
    [
        shlex.quote,
        json.dumps,
        quote,
        lambda secret: json.dumps(shlex.quote(secret)),
        lambda secret: base64.b64encode(f"bo:{secret}".encode()).decode(),
        lambda secret: base64.b64encode(f"bob:{secret}".encode()).decode(),
        lambda secret: base64.b64encode(f"bobo:{secret}".encode()).decode(),
    ],
)
def test_a_known_secret_is_hidden_in_any_spelling(spell):
    secret = 'it\'s "é" 7/up'
    safe = hidden(f"saw {spell(secret)}", password=secret)
    assert safe.replace("'", "").replace('"', "") == "saw __REDACTED_password__"


def test_json_stays_valid_when_a_number_is_secret():
    text = '{"a": [48151623, 148151623], "b": 48151623, "c": "x,48151623,y"}'
    mark = "__REDACTED_password__"
    expected = {"a": [mark, 148151623], "b": mark, "c": f"x,{mark},y"}
    assert json.loads(hidden(text, password=48151623)) == expected
    lines = hidden(f"{text}\n{text}", password=48151623).split("\n")
    assert list(map(json.loads, lines)) == [expected, expected]


def test_a_weak_secret_is_hidden_only_in_its_place():
    text = "PGPASSWORD=postgres psql postgres://postgres:postgres@db --engine postgres"
    mark = "__REDACTED_PGPASSWORD__"
    expected = f"PGPASSWORD={mark} psql postgres://postgres:{mark}@db --engine postgres"
    assert hidden(text) == expected


def test_many_secrets_are_all_hidden_and_stay_distinct():
    tokens = [f"made-up-{number}x" for number in range(500)]
    redactor = Redactor()
    redactor.learn_value([{"api_key": token} for token in tokens])
    safe = redactor.text(" ".join(tokens))
    assert "made-up" not in safe and len(set(safe.split())) == 500
