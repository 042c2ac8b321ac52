"""The client's side of SASL by hand, so that a test can choose the framing and stop half-way."""

import base64
import hashlib
import hmac
import json
import secrets
import time
from collections.abc import Callable

from integration.harness import messages, raw
from integration.harness.api_keys import SASL_AUTHENTICATE, SASL_HANDSHAKE
from integration.harness.wire import Writer

Exchange = Callable[[bytes], bytes]


def encode(data: bytes) -> str:
    return base64.b64encode(data).decode()


def plain(exchange: Exchange, user: str, password: str) -> None:
    exchange(f"\0{user}\0{password}".encode())


def scram(exchange: Exchange, user: str, password: str, digest: str) -> None:
    """RFC 5802."""
    first = f"n={user.replace('=', '=3D').replace(',', '=2C')},r={secrets.token_hex(12)}"
    challenge = exchange(f"n,,{first}".encode()).decode()
    given = dict(part.split("=", 1) for part in challenge.split(","))
    salt = base64.b64decode(given["s"])
    salted = hashlib.pbkdf2_hmac(digest, password.encode(), salt, int(given["i"]))
    key, final = hmac.digest(salted, b"Client Key", digest), f"c=biws,r={given['r']}"
    transcript = f"{first},{challenge},{final}".encode()
    signature = hmac.digest(hashlib.new(digest, key).digest(), transcript, digest)
    proof = bytes(a ^ b for a, b in zip(key, signature, strict=True))
    expected = hmac.digest(hmac.digest(salted, b"Server Key", digest), transcript, digest)
    assert exchange(f"{final},p={encode(proof)}".encode()).decode() == f"v={encode(expected)}"


def oauthbearer(exchange: Exchange, user: str, valid: bool) -> None:
    """RFC 7628, with the unsigned token that the test broker takes. An invalid one has expired."""
    now = int(time.time()) - (0 if valid else 7200)
    parts = [{"alg": "none"}, {"sub": user, "iat": now - 5, "exp": now + 3600, "pad": "x" * 6000}]
    token = "".join(
        base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "."
        for part in parts
    )
    if exchange(f"n,,\1auth=Bearer {token}\1\1".encode()):
        exchange(b"\1")  # the broker described an error, and fails the login on hearing this


def handshake(connection: raw.Connection, mechanism: str, version: int) -> int:
    request = messages.request(SASL_HANDSHAKE, version, Writer().string(mechanism))
    return connection.call(request).int16()


def framing(connection: raw.Connection, authenticate_version: int | None) -> Exchange:
    """Tokens go in SaslAuthenticate of that version or, with None, in bare frames."""

    def exchange(token: bytes) -> bytes:
        if authenticate_version is None:
            connection.send_bytes(messages.frame(token))
            return connection.read_frame()
        body = Writer(authenticate_version >= 2).blob(token).tags()
        request = messages.request(SASL_AUTHENTICATE, authenticate_version, body)
        answer = connection.call(request)
        if error := answer.int16():
            raise PermissionError(f"error {error}: {answer.string()}")
        answer.string()
        return answer.blob() or b""

    return exchange


def log_in(
    connection: raw.Connection,
    mechanism: str,
    user: str,
    password: str,
    authenticate_version: int | None = 2,
) -> None:
    """A failure is a PermissionError or, in bare frames, a ConnectionError."""
    assert handshake(connection, mechanism, 0 if authenticate_version is None else 1) == 0
    exchange = framing(connection, authenticate_version)
    if mechanism == "PLAIN":
        plain(exchange, user, password)
    elif mechanism == "OAUTHBEARER":
        oauthbearer(exchange, user, valid=password == f"{user}-secret")
    else:
        scram(exchange, user, password, "sha" + mechanism[-3:])
