"""The gate on a cluster with ACLs: what it tells clients, and what it needs for itself."""

import json
from collections.abc import Callable

from integration.harness import (
    Holdfast,
    Operator,
    SecureCluster,
    messages,
    raw,
    run_holdfast,
    unique,
    wait_until,
)
from integration.harness.api_keys import HEARTBEAT, JOIN_GROUP
from integration.harness.errors import (
    COORDINATOR_LOAD_IN_PROGRESS,
    GROUP_AUTHORIZATION_FAILED,
    NOT_ENOUGH_REPLICAS,
    NOT_LEADER_OR_FOLLOWER,
    TOPIC_AUTHORIZATION_FAILED,
    UNKNOWN_MEMBER_ID,
)
from integration.harness.operator import PATIENCE
from integration.harness.secure import password
from integration.harness.wire import Writer
from integration.recovery.applications import commit_request, committed

Start = Callable[..., Holdfast]


def errors(address: str, user: str, topic: str, group: str) -> list[object]:
    """Of a write with its message, a read, a join, a heartbeat and a commit."""
    join = Writer().string(group).int32(10000).string("").string("consumer").count(1)
    beat = Writer().string(group).int32(1).string("member")
    with raw.Connection(address) as client:
        assert client.log_in(user, password(user)) == 0
        produced = client.produce(topic, [b"v"])
        found: list[object] = [produced.error, produced.message, client.fetch(topic).error]
        found += [
            client.call(messages.request(key, 0, body)).int16()
            for key, body in ((JOIN_GROUP, join.string("range").blob(b"")), (HEARTBEAT, beat))
        ]
        answer = client.call(commit_request(group, topic, 0))
        answer.raw(answer.left - 2)
        return [*found, answer.int16()]


def test_only_a_client_with_rights_hears_what_is_held(
    secure_kafka: SecureCluster, start_holdfast: Start
) -> None:
    topic, group = secure_kafka.create_topic(), unique("group")
    direct = secure_kafka.address("SASL_PLAINTEXT")
    credentials = {"sasl.mechanism": "PLAIN", "sasl.username": "admin"}
    config = {"upstream": {"credentials": credentials | {"sasl.password": password("admin")}}}
    holdfast = start_holdfast(direct, config)
    operator = Operator(holdfast)
    operator.scan()
    secure_kafka.delete_topic(topic)
    secure_kafka.create_topic(topic, partitions=7)
    holdfast.wait_for_log("the recovery gate holds a topic", topic=topic)
    secure_kafka.allow("bob", ["describe"], topic=topic)

    denied = errors(direct, "bob", topic, group)
    assert denied == [
        TOPIC_AUTHORIZATION_FAILED,
        denied[1],
        TOPIC_AUTHORIZATION_FAILED,
        *[GROUP_AUTHORIZATION_FAILED] * 3,
    ]
    for user in ("bob", "nobody"):
        assert errors(holdfast.bootstrap, user, topic, group) == denied
    operator.run("gate", "hold")
    for user in ("bob", "nobody"):
        assert errors(holdfast.bootstrap, user, topic, group) == denied
    assert operator.gate_status()["waiting_groups"] == 0

    held = errors(holdfast.bootstrap, "admin", topic, group)
    assert "recovery gate" in str(held.pop(1))
    assert held == [
        NOT_ENOUGH_REPLICAS,
        NOT_LEADER_OR_FOLLOWER,
        COORDINATOR_LOAD_IN_PROGRESS,
        UNKNOWN_MEMBER_ID,
        COORDINATOR_LOAD_IN_PROGRESS,
    ]
    assert operator.gate_status()["waiting_groups"] == 1
    secure_kafka.delete_topic(topic)


def test_doctor_names_the_rights_that_restore_and_decide_need(
    secure_kafka: SecureCluster, start_holdfast: Start
) -> None:
    user, topic, group = unique("user"), secure_kafka.create_topic(), unique("group")
    own = secure_kafka.authority.issue(user)
    tls = {"ca": secure_kafka.authority.cert}
    credentials = {"ssl.certificate.location": own.cert, "ssl.key.location": own.key}
    upstream = {"bootstrap": secure_kafka.address("MTLS"), "tls": tls, "credentials": credentials}
    secure_kafka.allow(user, ["describe", "describe_configs"], topic="*")
    secure_kafka.allow(user, ["describe", "describe_configs"], cluster=True)
    holdfast = start_holdfast(None, {"upstream": upstream})
    operator = Operator(holdfast)
    operator.scan()
    operator.run("gate", "hold")
    secure_kafka.delete_topic(topic)

    def warnings() -> list[str]:
        report = run_holdfast("doctor", "--config", holdfast.config_file, "--no-queues", "--json")
        return [
            check["detail"]
            for check in json.loads(report.stdout)["checks"]
            if check["outcome"] == "warning" and check["subject"] != "topics"
        ]

    def restore() -> str:
        """Only this topic: other tests delete theirs."""
        token = holdfast.admin_token()
        body = json.dumps({"topics": {topic: 0}})
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
        return holdfast.http("/api/v1/restore", "POST", body, headers)[1]

    decide = ("gate", "decide", group, "skip", "--topic", topic, "--reason", "test")
    assert warnings() == [
        "lacks Read, Write and Create on topic __holdfast_deleted_topics",
        "lacks Create on every topic",
        "lacks Read on every topic",
        "lacks Read on every group",
    ]
    assert "needs Create on it" in restore()
    secure_kafka.allow(user, ["create"], topic="*")
    assert '"created"' in restore()
    secure_kafka.allow(user, ["read"], group="*")
    wait_until(
        lambda: "which takes Read on both" in operator.refused(*decide),
        timeout=PATIENCE,
        interval=1,
    )
    secure_kafka.allow(user, ["read"], topic="*")
    secure_kafka.allow(user, ["write"], topic="__holdfast_deleted_topics")
    operator.run(*decide)
    assert committed(secure_kafka, group) == {(topic, 0): 0}
    assert warnings() == []
    secure_kafka.delete_topic(topic)
