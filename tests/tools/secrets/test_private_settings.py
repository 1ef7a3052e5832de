"""Secrets are looked up in the machine's settings, however a script came by them."""

import json
import random
import shutil
import string
import uuid
from pathlib import Path

import pytest
from support import cli, steps

from lobster_nb import export, mock, run
from lobster_nb.tools.recorded.wildcards import fits
from lobster_nb.tools.secrets import Redactor

ALPHABET = string.ascii_letters + string.digits
# Where a secret is kept, and how that file spells it.
PLACES = {
    "~/.config/shop.json": '{"api_key": "%s"}',
    "~/.config/shop/hosts.yml": "shop.test:\n    oauth_token: %s\n",
    "~/.openclaw/openclaw.json": '// mine\n{gateway: {auth: {token: "%s"}}}',
    "~/.aws/credentials": "[default]\naws_secret_access_key = %s\n",
    "~/.netrc": "machine shop.test login ops password %s\n",
    "~/.shop_token": "%s\n",
    "~/.bashrc": "export SSHPASS='%s'\n",
    "jobs/nightly/.env": "\ufeffREGION=eu\r\nSHOP_SECRET=%s\r\n",
    "config/settings.json": '{"shop": {"password": "%s"}}',
    "config/shop.toml": '[shop]\nclient_secret = "%s"\n',
    "secrets/shop.key": "%s",
    "deploy.env": "DATABASE_URL=postgres://shop:%s@db.test/orders\n",
}
# Each gets the path backwards, so that no text names it, and prints the secret with no name beside it.
READERS = [
    'tail -c +"$2" "$(printf %s "$1" | rev)" | head -c "$3"',
    "python3 -c 'import sys; _, p, a, n = sys.argv; "
    'print(open(p[::-1], "rb").read()[int(a) - 1:][:int(n)].decode())\' "$@"',
    'node -e \'const [p, a, n] = process.argv.slice(1); console.log(require("fs").readFileSync('
    '[...p].reverse().join("")).subarray(a - 1, a - 1 + +n).toString())\' -- "$@"',
]


def word(draw, length, letters=ALPHABET):
    return "".join(draw.choices(letters, k=length))


def some_uuid(draw):
    return str(uuid.UUID(int=draw.getrandbits(128)))


def some_secret(draw):
    return draw.choice(
        [
            word(draw, 32),
            word(draw, 32, "0123456789abcdef"),
            some_uuid(draw),
            f"{word(draw, 6)}/{word(draw, 7)}+9",
            f"Tr0ub4dor!{word(draw, 4)}",
        ]
    )


@pytest.mark.parametrize("seed", range(4))
def test_planted_secrets_are_nowhere_and_ordinary_ids_are_unchanged(seed, project, shell, lobster):
    draw, secrets, lines = random.Random(seed), [], []
    ping = some_uuid(draw)
    planted = [(place, form, some_secret(draw)) for place, form in PLACES.items()]
    for place, form, secret in [*planted, (".env", "PING=https://ping.test/%s\n", ping)]:
        path = Path(place).expanduser().absolute()
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes((form % secret).encode())
        link = project.root / f"link{len(secrets)}"  # `rev` may not know the folder's characters
        link.symlink_to(path)
        start = len(form.partition("%s")[0].encode()) + 1
        lines.append(f"read{draw.randrange(3)} {link.name[::-1]} {start} {len(secret)}; echo")
        secrets.append(secret)
    for number, reader in enumerate(READERS):
        project.program(f"read{number}", reader.replace("node", shutil.which("node"), 1))
    ordinary = [f"ord_{word(draw, 20)}", draw.randbytes(20).hex(), some_uuid(draw)]
    price, coin = f"price_{word(draw, 24)}", f"0x{draw.randbytes(20).hex()}"
    project.write("prices.env", f"STRIPE_PRICE_ID={price}\n")
    project.write("data/orders.json", json.dumps([*ordinary, price, {"token": coin}]))
    project.program("orders", "cat data/orders.json")
    project.program("report", "cat")
    text = steps("\n".join(lines), {"run": "report", "stdin": "$a.stdout"}, "orders", name="w")

    card = shell.run(f"%%lobster job --real --record calls.yaml\n{text}")
    assert shell.variables["job"].steps["b"].stdout.split() == secrets
    exported = shell.run("%lobster export job")
    trace = cli("run", "workflows/w.lobster", "--trace")
    assert trace.returncode == 0 and "report" in trace.stderr

    saved = ["calls.yaml", "workflows/w.scenarios.yaml", "workflows/w.snapshot.yaml"]
    saved = [Path(name).read_text() for name in saved]
    shown = [card.text, card.html, card.live_html, exported.text, trace.stderr]
    assert [each for each in secrets if each in "\n".join([*saved, *shown])] == []
    for each in (*saved, card.html):
        assert [value for value in (*ordinary, price, coin) if value not in each] == []


def test_a_secret_that_a_real_step_has_just_saved_is_hidden(project):
    project.program("log-in", "echo Zk81mQ4xT7vB2nW9pL | tee ~/.shop_token")
    project.write("w.lobster", steps("log-in"))
    assert cli("run", "w.lobster", "--record", "calls.yaml").returncode == 0
    assert "Zk81mQ4x" not in Path("calls.yaml").read_text()


def test_a_signed_url_keeps_all_but_its_signature():
    url = "https://files.test/a.pdf?X-Amz-Expires=60&X-Amz-Signature="
    assert Redactor().text(url + "9f" * 32) == f"{url}__REDACTED_SIGNATURE__"


@pytest.mark.parametrize("stored", ["Bearer __REDACTED_A__", "Bearer __REDACTED_A__ __ANY__"])
def test_a_placeholder_never_matches_nothing(stored):
    end = " 7" if "__ANY__" in stored else ""
    assert fits(stored, f"Bearer abc{end}") and not fits(stored, f"Bearer {end}")


PAY = (
    'for order in 7 8; do curl -s -H "Authorization: Bearer $STAGING_TOKEN" '
    '-H "Idempotency-Key: pay-$order" -d x https://shop.test/pay; done'
)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("STAGING_TOKEN", "STAGING_TOKNE"),
        ("STAGING_TOKEN", "PROD_TOKEN"),
        ("Bearer ", ""),
        ("pay-$order", "pay-7"),
    ],
)
def test_hiding_does_not_make_a_test_blind(project, monkeypatch, old, new):
    for name in ("STAGING_TOKEN", "PROD_TOKEN"):
        monkeypatch.setenv(name, word(random.Random(name), 30))
    mock.sandbox()
    mock.http("POST https://shop.test/pay", json={})
    project.write("pay.sh", PAY)
    path = export(run(steps("sh pay.sh")), "workflows/pay.lobster")
    assert "Bearer stand-in-for-STAGING_TOKEN" in path.with_suffix(".snapshot.yaml").read_text()
    assert cli("test", "workflows").returncode == 0
    project.write("pay.sh", PAY.replace(old, new))
    assert cli("test", "workflows").returncode == 1
