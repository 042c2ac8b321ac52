"""One broker with an authorizer, and a listener for each way of logging in."""

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from confluent_kafka.admin import (
    AclBinding,
    AclBindingFilter,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from integration.harness.certificates import Authority
from integration.harness.cluster import Cluster
from integration.harness.support import wait_until

# In port order. A client that does not log in is ANONYMOUS, and may do everything.
LISTENERS = {
    "PLAINTEXT": "PLAINTEXT",
    "SASL_SSL": "SASL_SSL",
    "SASL_PLAINTEXT": "SASL_PLAINTEXT",
    "MTLS": "SSL",  # needs a client certificate, whose CN is the user
    "REAUTH": "SASL_PLAINTEXT",  # sessions last REAUTH_MS
    "SSL": "SSL",
}
REAUTH_MS = 5000
MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")

# admin may do everything, holdfast what its own client needs, and the others what a test allows.
USERS = ("admin", "holdfast", "alice", "bob", "carol", "nobody")

LOGIN_MODULES = {
    "PLAIN": "org.apache.kafka.common.security.plain.PlainLoginModule",
    "SCRAM-SHA-256": "org.apache.kafka.common.security.scram.ScramLoginModule",
    "SCRAM-SHA-512": "org.apache.kafka.common.security.scram.ScramLoginModule",
    "OAUTHBEARER": "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule",
}


def password(user: str) -> str:
    return f"{user}-secret"


def broker_settings(authority: Authority, port: int) -> dict[str, object]:
    settings: dict[str, object] = {
        "listeners": ",".join(
            f"{name}://127.0.0.1:{port + index}" for index, name in enumerate(LISTENERS)
        ),
        "listener.security.protocol.map": ",".join(f"{k}:{v}" for k, v in LISTENERS.items()),
        "num.network.threads": 1,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:admin;User:ANONYMOUS",
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": authority.issue("broker").bundle,
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": authority.cert,
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/,DEFAULT",
        "listener.name.mtls.ssl.client.auth": "required",
        "listener.name.reauth.connections.max.reauth.ms": REAUTH_MS,
    }
    options = {
        "PLAIN": " ".join(f'user_{user}="{password(user)}"' for user in USERS),
        "OAUTHBEARER": 'unsecuredLoginStringClaim_sub="admin"',
    }
    for name, protocol in LISTENERS.items():
        for mechanism in MECHANISMS if protocol.startswith("SASL") else ():
            key = f"listener.name.{name}.{mechanism}.sasl.jaas.config".lower()
            settings[key] = f"{LOGIN_MODULES[mechanism]} required {options.get(mechanism, '')};"
    return settings


class SecureCluster(Cluster):
    """`bootstrap`, `admin` and the inherited methods use the PLAINTEXT listener."""

    password = staticmethod(password)

    @classmethod
    def start_secured(cls, folder: Path, port: int) -> Self:
        cluster = cls.start(
            folder,
            port,
            settings=broker_settings(Authority(folder / "authority"), port),
            options=[f"--scram={user}:{password(user)}" for user in USERS],
        )
        cluster.allow("holdfast", ["read", "write", "create", "describe_configs"], topic="*")
        cluster.allow("holdfast", ["read"], group="*")
        cluster.allow("holdfast", ["describe", "describe_configs"], cluster=True)
        return cluster

    @functools.cached_property
    def authority(self) -> Authority:
        """Signed the broker's certificate, and is trusted by it."""
        assert self.folder, "a secured cluster must be given by its folder"
        return Authority(self.folder / "authority")

    def address(self, listener: str) -> str:
        host, port = self.bootstrap.split(":")
        return f"{host}:{int(port) + list(LISTENERS).index(listener)}"

    def credentials(
        self, user: str, listener: str = "SASL_SSL", mechanism: str = "SCRAM-SHA-256"
    ) -> dict[str, Any]:
        """librdkafka properties, without the address."""
        protocol = LISTENERS[listener]
        config = {"security.protocol": protocol}
        if protocol.endswith("SSL"):
            config["ssl.ca.location"] = str(self.authority.cert)
        if listener == "MTLS":
            own = self.authority.issue(user)
            config |= {"ssl.certificate.location": str(own.cert), "ssl.key.location": str(own.key)}
        if protocol.startswith("SASL"):
            config["sasl.mechanism"] = mechanism
            if mechanism == "OAUTHBEARER":
                config["enable.sasl.oauthbearer.unsecure.jwt"] = "true"
                config["sasl.oauthbearer.config"] = f"principal={user}"
            else:
                config |= {"sasl.username": user, "sasl.password": password(user)}
        return config

    def java_credentials(
        self, user: str, listener: str = "SASL_SSL", mechanism: str = "SCRAM-SHA-256"
    ) -> dict[str, str]:
        """The same for the Java client."""
        protocol = LISTENERS[listener]
        config = {"security.protocol": protocol}
        if protocol.endswith("SSL"):
            config["ssl.truststore.type"] = "PEM"
            config["ssl.truststore.location"] = str(self.authority.cert)
        if listener == "MTLS":
            config["ssl.keystore.type"] = "PEM"
            config["ssl.keystore.location"] = str(self.authority.issue(user).bundle)
        if protocol.startswith("SASL"):
            login = f'username="{user}" password="{password(user)}"'
            if mechanism == "OAUTHBEARER":
                login = f'unsecuredLoginStringClaim_sub="{user}"'
            config["sasl.mechanism"] = mechanism
            config["sasl.jaas.config"] = f"{LOGIN_MODULES[mechanism]} required {login};"
        return config

    def allow(
        self,
        user: str,
        operations: Sequence[str],
        *,
        topic: str | None = None,
        group: str | None = None,
        transactional_id: str | None = None,
        cluster: bool = False,
        prefixed: bool = False,
    ) -> list[AclBinding]:
        """Returns the new ACLs once the broker applies them. Operations are read, write, all..."""
        resources = {
            ResourceType.TOPIC: topic,
            ResourceType.GROUP: group,
            ResourceType.TRANSACTIONAL_ID: transactional_id,
            ResourceType.BROKER: "kafka-cluster" if cluster else None,
        }
        pattern = ResourcePatternType.PREFIXED if prefixed else ResourcePatternType.LITERAL
        acls = [
            AclBinding(
                kind,
                name,
                pattern,
                f"User:{user}",
                "*",
                AclOperation[operation.upper()],
                AclPermissionType.ALLOW,
            )
            for kind, name in resources.items()
            if name is not None
            for operation in operations
        ]
        for outcome in self.admin.create_acls(acls).values():
            outcome.result()
        wait_until(lambda: all(self._holds(acl) for acl in acls), "the ACLs to apply")
        return acls

    def revoke(self, acls: Sequence[AclBinding]) -> None:
        """Takes back what `allow` returned."""
        for outcome in self.admin.delete_acls([matching(acl) for acl in acls]).values():
            outcome.result()
        wait_until(lambda: not any(self._holds(acl) for acl in acls), "the ACLs to go")

    def _holds(self, acl: AclBinding) -> bool:
        return bool(self.admin.describe_acls(matching(acl)).result())


def matching(acl: AclBinding) -> AclBindingFilter:
    return AclBindingFilter(
        acl.restype,
        acl.name,
        acl.resource_pattern_type,
        acl.principal,
        acl.host,
        acl.operation,
        acl.permission_type,
    )
