"""A stand-in for STS, a container's and an instance's endpoints, and MSK's check of a token.

Every signature is judged by AWS's own code, which is handed its keys and so looks none up.
"""

import base64
import json
import re
import secrets
import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import CredentialProvider, Credentials

from integration.security.http_service import Call, HttpService

REGION = "eu-west-1"
WEB_TOKEN = "web.identity+token"
CONTAINER_TOKEN = "container-token"
INSTANCE_TOKEN = "instance-token"
ROLES = "/latest/meta-data/iam/security-credentials/"


def role(user: str) -> str:
    return f"arn:aws:iam::123456789012:role/{user}"


@dataclass(frozen=True)
class Keys:
    user: str
    id: str
    secret: str
    session: str | None
    ends_at: int

    @property
    def expiration(self) -> str:
        return datetime.fromtimestamp(self.ends_at, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    @property
    def env(self) -> dict[str, str]:
        return {"AWS_ACCESS_KEY_ID": self.id, "AWS_SECRET_ACCESS_KEY": self.secret}

    def for_botocore(self) -> Credentials:
        return Credentials(self.id, self.secret, self.session)


class Aws(HttpService):
    """The container's and the instance's keys are those of the user holdfast."""

    def __init__(self) -> None:
        super().__init__()
        self.lifetime_s = 3600
        self.is_down = False
        self._issued: dict[str, Keys] = {}
        self._patching = threading.Lock()

    @property
    def env(self) -> dict[str, str]:
        """Leads each endpoint that has a default address here."""
        return {
            "AWS_REGION": REGION,
            "AWS_ENDPOINT_URL_STS": f"{self.url}/sts",
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": self.url,
            "AWS_EC2_METADATA_DISABLED": "false",
        }

    def issue(self, user: str, *, temporary: bool = True) -> Keys:
        session = f"a+b/{secrets.token_hex(400)}==" if temporary else None
        ends_at = int(time.time()) + (self.lifetime_s if temporary else 86400)
        keys = Keys(
            user, secrets.token_hex(10), f"aws+secret/{secrets.token_hex()}", session, ends_at
        )
        self._issued[keys.id] = keys
        return keys

    @staticmethod
    def sign(keys: Keys) -> tuple[str, int]:
        """A token by AWS's signer, and when it ends."""
        provider = mock.Mock(CredentialProvider, load=keys.for_botocore)
        sign = MSKAuthTokenProvider.generate_auth_token_from_credentials_provider
        token, ends_at_ms = sign(REGION, provider)
        return token, ends_at_ms

    def respond(self, call: Call) -> tuple[int, str]:
        if call.path == "/msk":
            return self._check_token(call.body)
        if self.is_down:
            return 503, ""
        if call.path == "/sts":
            return self._assume_role(call)
        if (call.method, call.path) == ("PUT", "/latest/api/token"):
            has_ttl = "X-aws-ec2-metadata-token-ttl-seconds" in call.headers
            return (200, INSTANCE_TOKEN) if has_ttl else (400, "")
        if call.path == "/container":
            is_allowed = call.headers["Authorization"] == CONTAINER_TOKEN
        else:
            is_allowed = call.headers["X-aws-ec2-metadata-token"] == INSTANCE_TOKEN
        if not is_allowed or call.path not in ("/container", ROLES, f"{ROLES}node"):
            return 401, ""
        if call.path == ROLES:
            return 200, "node"
        keys = self.issue("holdfast")
        given = {"AccessKeyId": keys.id, "SecretAccessKey": keys.secret, "Token": keys.session}
        return 200, json.dumps(given | {"Expiration": keys.expiration})

    def _check_token(self, token: str) -> tuple[int, str]:
        """It must be, byte for byte, what AWS's signer makes at that time under that name."""
        query = dict(parse_qsl(urlsplit(base64.urlsafe_b64decode(f"{token}==").decode()).query))
        keys = self._issued.get(query["X-Amz-Credential"].split("/")[0])
        signed_at = datetime.strptime(query["X-Amz-Date"] + "+0000", "%Y%m%dT%H%M%SZ%z")
        if not keys or keys.ends_at < time.time() or abs(signed_at.timestamp() - time.time()) > 300:
            return 403, ""
        with (
            self._patching,
            mock.patch("botocore.auth.get_current_datetime", lambda: signed_at),
            mock.patch.object(
                MSKAuthTokenProvider, "__get_user_agent__", lambda: query["User-Agent"]
            ),
        ):
            expected, ends_at_ms = self.sign(keys)
        return (200, f"{keys.user} {ends_at_ms}") if token == expected else (403, "")

    def _is_signed(self, call: Call) -> bool:
        form = rf"Credential=(\w+)/\d+/{REGION}/sts/.*SignedHeaders=(\S+), Signature=(\w+)"
        parts = re.search(form, call.headers.get("Authorization", ""))
        keys = self._issued.get(parts[1]) if parts else None
        if not parts or not keys or call.headers["X-Amz-Security-Token"] != keys.session:
            return False
        headers = {name: call.headers[name] for name in parts[2].split(";")}
        request = AWSRequest("POST", self.url + call.path, headers, call.body.encode())
        request.context["timestamp"] = call.headers["X-Amz-Date"]
        signer = SigV4Auth(keys.for_botocore(), "sts", REGION)
        text = signer.string_to_sign(request, signer.canonical_request(request))
        return bool(signer.signature(text, request) == parts[3])

    def _assume_role(self, call: Call) -> tuple[int, str]:
        action = call.form["Action"]
        is_by_web = action == "AssumeRoleWithWebIdentity"
        if not (call.form["WebIdentityToken"] == WEB_TOKEN if is_by_web else self._is_signed(call)):
            error = "<Code>AccessDenied</Code><Message>Not authorized</Message>"
            return 403, f"<ErrorResponse><Error>{error}</Error></ErrorResponse>"
        keys = self.issue(call.form["RoleArn"].split("/")[-1])
        return 200, (
            f"<{action}Response><{action}Result><Credentials><AccessKeyId>{keys.id}</AccessKeyId>"
            f"<SecretAccessKey>{keys.secret}</SecretAccessKey>"
            f"<SessionToken>\n  {keys.session}\n</SessionToken>"
            f"<Expiration>{keys.expiration}</Expiration>"
            f"</Credentials></{action}Result></{action}Response>"
        )
