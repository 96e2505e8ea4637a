"""A JWT names a customer only when it is verified, as of the call's time."""

import asyncio
import json

import jwt
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat
from jwt.algorithms import ECAlgorithm, RSAAlgorithm

from tests.cli.runner import Runner
from tests.exchanges import as_lines, call

CALLED = 1772445600
KEY = rsa.generate_private_key(65537, 2048)
CURVE_KEY = ec.generate_private_key(ec.SECP256R1())
JWKS = {
    "keys": [
        ECAlgorithm.to_jwk(CURVE_KEY.public_key(), True),
        RSAAlgorithm.to_jwk(KEY.public_key(), True),
    ]
}
FLAGS = [
    "--jwt-issuer",
    "https://issuer.example",
    "--jwt-audience",
    "shop",
    "--default-customer",
    "walk-in",
]


def token(key=KEY, algorithm="RS256", **claims):
    valid = {"sub": "acme", "iss": "https://issuer.example", "aud": "shop", "exp": CALLED + 300}
    return jwt.encode({k: v for k, v in (valid | claims).items() if v is not None}, key, algorithm)


def called_with(cli, bearer, *flags, **options):
    record = call(customer=None, headers={"Authorization": f"Bearer {bearer}"})
    cli.run("prices", "publish", cli.write("prices.toml", 'currency = "USD"\ndefault = "1"'))
    cli.run("import", cli.write("log", as_lines([record])), *FLAGS, *flags, **options)
    (row,) = cli.json("calls", "--period", "all")
    assert bearer.encode() not in cli.db.read_bytes()
    return row["customer"], row["detail"]


@pytest.mark.parametrize(
    ("bearer", "customer", "cause"),
    [
        (token(), "acme", None),
        (token(CURVE_KEY, "ES256"), "acme", None),
        (token(exp=CALLED - 61), None, "had expired"),
        (token(nbf=CALLED + 61), None, "not yet valid"),
        (token(iss="https://other.example"), None, "another issuer"),
        (token(aud="other"), None, "another audience"),
        (token(aud=None), None, "no aud claim"),
        (token(sub=None), None, "no sub claim"),
        (token(ec.generate_private_key(ec.SECP256R1()), "ES256"), None, "not signed by"),
        (token(None, "none"), None, "not signed by"),
        (token("a shared secret of thirty-two bytes", "HS256"), None, "not signed by"),
        ("not.a.token", None, "cannot be read"),
    ],
    ids=range(12),
)
def test_against_a_jwks(tmp_path, bearer, customer, cause):
    cli = Runner(tmp_path)
    named, detail = called_with(cli, bearer, "--jwt-keys", cli.write("jwks.json", json.dumps(JWKS)))
    assert named == customer
    assert cause in detail if cause else detail is None


def test_against_a_pem_key_with_another_claim(tmp_path):
    cli = Runner(tmp_path)
    pem = KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    flags = ["--jwt-keys", cli.write("key.pem", pem.decode()), "--jwt-claim", "org"]
    assert called_with(cli, token(org="globex"), *flags) == ("globex", None)


def test_against_a_shared_secret(tmp_path):
    secret = "a shared secret of thirty-two bytes"
    cli = Runner(tmp_path, env={"METER_JWT_SECRET": secret})
    assert called_with(cli, token(secret, "HS256")) == ("acme", None)


async def test_against_a_jwks_url(tmp_path):
    async def keys(_):
        return web.json_response(JWKS)

    app = web.Application()
    app.router.add_get("/jwks", keys)
    async with TestServer(app) as issuer:
        flags = ["--jwt-keys", issuer.make_url("/jwks")]
        assert await asyncio.to_thread(called_with, Runner(tmp_path), token(), *flags) == (
            "acme",
            None,
        )


def test_half_a_set_up_is_refused(tmp_path):
    cli = Runner(tmp_path)
    assert "--jwt-audience" in cli.run("import", "-", "--jwt-keys", "k", status=2).stderr
    garbage = cli.write("key.pem", "-----BEGIN PUBLIC KEY-----\nno")
    assert (
        "key.pem is not a public key"
        in cli.run("import", "-", *FLAGS, "--jwt-keys", garbage, status=2).stderr
    )
