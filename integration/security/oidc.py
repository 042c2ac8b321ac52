"""An OIDC provider: signed JWTs, its key as a JWKS, and the client credentials grant."""

import base64
import json
import ssl
import time
from pathlib import Path

from integration.harness import run, unique
from integration.harness.secure import password
from integration.security.http_service import Call, HttpService

ISSUER = "https://issuer.test"
AUDIENCE = "kafka"


def base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


class Issuer:
    def __init__(self, folder: Path) -> None:
        self._key, self.jwks = folder / "issuer.key", folder / "jwks.json"
        run(["openssl", "genrsa", "-out", self._key, 2048])
        modulus = run(["openssl", "rsa", "-in", self._key, "-noout", "-modulus"]).stdout
        n = base64url(bytes.fromhex(modulus.split("=")[1]))
        key = {"kty": "RSA", "kid": "1", "alg": "RS256", "use": "sig", "n": n, "e": "AQAB"}
        self.jwks.write_text(json.dumps({"keys": [key]}))

    def token(self, user: str, lifetime_s: int, audience: str = AUDIENCE) -> str:
        now = int(time.time())
        claims = {"iss": ISSUER, "aud": audience, "sub": user, "jti": unique()}
        parts = {"alg": "RS256", "kid": "1"}, claims | {"iat": now, "exp": now + lifetime_s}
        text = ".".join(base64url(json.dumps(part).encode()) for part in parts)
        signed = run(["openssl", "dgst", "-sha256", "-hex", "-sign", self._key], stdin=text)
        return f"{text}.{base64url(bytes.fromhex(signed.stdout.split()[-1]))}"


class TokenEndpoint(HttpService):
    """A client's id is its user, and its secret that user's password."""

    def __init__(self, issuer: Issuer, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(tls)
        self.issuer = issuer
        self.lifetime_s = 3600
        self.audience = AUDIENCE
        self.is_down = False

    def respond(self, call: Call) -> tuple[int, str]:
        if self.is_down:
            return 503, "<html>down for maintenance</html>"
        basic = call.headers.get("Authorization", "").removeprefix("Basic ")
        user, _, secret = base64.b64decode(basic).decode().partition(":")
        if secret != password(user) or call.form.get("grant_type") != "client_credentials":
            return 401, json.dumps({"error": "invalid_client"})
        token = self.issuer.token(user, self.lifetime_s, self.audience)
        return 200, json.dumps({"access_token": token, "expires_in": self.lifetime_s})

    def credentials(self, user: str) -> dict[str, object]:
        return {
            "sasl.mechanism": "OAUTHBEARER",
            "sasl.oauthbearer.method": "oidc",
            "sasl.oauthbearer.token.endpoint.url": f"{self.url}/token",
            "sasl.oauthbearer.client.id": user,
            "sasl.oauthbearer.client.secret": password(user),
            "sasl.oauthbearer.scope": "kafka read&write",
            "sasl.oauthbearer.extensions": "logicalCluster=lkc-1,identityPoolId=pool-2",
        }
