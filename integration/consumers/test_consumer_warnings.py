"""Warnings before retention overtakes a plain group, and refusals that name such groups."""

import pytest

from integration.consumers.groups import (
    AT_RISK,
    OFTEN,
    OVERTAKEN,
    aged_topic,
    delete_records,
    group_at,
    wait_for_count,
)
from integration.guard.checks import assert_refused, audit, audited, leader_of
from integration.harness import unique, wait_until
from integration.harness.admin_requests import CLUSTER, Admin
from integration.harness.errors import POLICY_VIOLATION
from integration.harness.observe import reload
from integration.harness.support import DAY
from integration.queues.workers import RawWorker


@pytest.fixture(scope="module")
def watching(kafka, module_holdfast):
    return module_holdfast(kafka, OFTEN)


def alarms(holdfast, topic):
    """Those of a check that began after this call."""
    for _ in range(2):
        last = holdfast.api("status")["consumers"].get("last_check_unix_ms")
        wait_until(
            lambda last=last: holdfast.api("status")["consumers"].get("last_check_unix_ms") != last,
            interval=0.2,
        )
    return {
        (name, labels["group"]): value
        for name, labels, value in holdfast.metrics().samples
        if name in (AT_RISK, OVERTAKEN) and labels["topic"] == topic and value > 0
    }


def test_a_group_is_at_risk_then_overtaken_and_then_clear(kafka, watching):
    topic = aged_topic(kafka, *[28] * 6, *[20] * 4)
    behind = group_at(kafka, topic, 2)
    group_at(kafka, topic, 6)  # what it has not read is in no danger
    group_at(kafka, topic, 10)
    group_at(kafka, topic, 0, unique("console-consumer"))
    assert alarms(watching, topic) == {(AT_RISK, behind): 4}
    line = audited(watching, verdict="group-at-risk", resource=behind)
    assert line["text"] == f"retention will soon delete 4 unread records of {topic}"

    delete_records(kafka, topic, 5)
    wait_for_count(watching, OVERTAKEN, behind, 3)
    assert alarms(watching, topic) == {(AT_RISK, behind): 1, (OVERTAKEN, behind): 3}
    audited(watching, verdict="group-overtaken", resource=behind)
    assert len(audit(watching, resource=behind)) == 2

    group_at(kafka, topic, 6, behind)
    assert alarms(watching, topic) == {}


def test_a_log_near_its_size_limit_puts_a_group_at_risk(kafka, watching):
    topic = kafka.create_topic(config={"retention.ms": -1, "retention.bytes": 110_000})
    kafka.produce(topic, [bytes(1000)] * 100)
    behind = group_at(kafka, topic, 0)
    group_at(kafka, topic, 50)
    # Four fifths of the limit hold 87 of the records.
    assert alarms(watching, topic) == {(AT_RISK, behind): pytest.approx(13, abs=5)}


def test_a_compacted_topic_and_a_group_that_became_a_queue_raise_nothing(kafka, watching):
    topic = aged_topic(kafka, *[28] * 5)
    plain, moved = group_at(kafka, topic, 1), group_at(kafka, topic, 1)
    with RawWorker(watching.bootstrap, moved, topic) as worker:
        worker.drain(4)
        wait_until(lambda: kafka.committed(f"holdfast.{moved}", topic) == 5, "the mirror")
    assert alarms(watching, topic) == {(AT_RISK, plain): 4}
    kafka.set_config(topic, "cleanup.policy", "compact")
    wait_until(lambda: alarms(watching, topic) == {})


def test_a_refusal_names_the_groups_that_would_be_cut_off(kafka, watching):
    topic = aged_topic(kafka, *[10] * 6, *[0] * 4)
    far, near, safe = (group_at(kafka, topic, offset) for offset in (1, 5, 6))
    group_at(kafka, topic, 10)
    both = f"cut off the consumer groups {far} (5 unread records), {near} (1 unread record)"
    with leader_of(watching.bootstrap, topic) as admin:
        wait_until(lambda: safe in admin.set(topic, "retention.bytes", 1).message)
        assert_refused(admin.set(topic, "retention.ms", DAY), f"{both}. To let")
        assert_refused(admin.set(topic, "retention.bytes", 1), f"{safe} (4 unread records)")
        assert_refused(admin.delete(topic), f"{far} (9 unread records)", f"{safe} (4 unread")
        harmless = admin.set(topic, "retention.ms", 20 * DAY)
        assert_refused(harmless)
        assert "cut off" not in harmless.message
        assert admin.truncate({(topic, 0): 3})[topic, 0].error == POLICY_VIOLATION
    # DeleteRecords has no room for a message.
    line = audited(watching, action="delete-records", resource=topic)
    assert line["detail"] == f"it would cut off the consumer group {far} (2 unread records)"
    assert far in watching.cli("audit", "--topic", topic, "--action", "delete-records").stdout


def test_a_group_s_name_cannot_pass_for_the_command(kafka, watching):
    topic = aged_topic(kafka, 10, 10)
    group_at(kafka, topic, 0, unique("`holdfast override`\n"))
    with Admin(watching.bootstrap) as admin:
        wait_until(lambda: "cut off" in admin.set(topic, "retention.ms", DAY).message)
        message = admin.set(topic, "retention.ms", DAY).message
    assert message.count("`") == 2 and "\n" not in message


def test_a_client_is_told_only_of_groups_that_it_may_describe(secure_kafka, start_holdfast):
    topic = aged_topic(secure_kafka, 10, 10)
    own, foreign = (group_at(secure_kafka, topic, 0) for _ in range(2))
    secure_kafka.allow("alice", ["alter_configs", "describe"], topic=topic)
    secure_kafka.allow("alice", ["describe"], group=own)
    login = secure_kafka.credentials("holdfast", "SASL_PLAINTEXT")
    holdfast = start_holdfast(
        secure_kafka.address("SASL_PLAINTEXT"), {"upstream": {"credentials": login}}
    )
    with Admin(holdfast.bootstrap) as alice:
        alice.log_in("alice", secure_kafka.password("alice"))
        refusal = alice.set(topic, "retention.ms", DAY)
    assert_refused(refusal, f"the consumer group {own} (2 unread records). To let")
    assert foreign in audited(holdfast, verdict="refused", resource=topic)["detail"]


def test_a_refused_default_names_each_group_with_its_topic(secure_kafka, start_holdfast):
    topic = aged_topic(secure_kafka, 3, 3, 3)
    group = group_at(secure_kafka, topic, 1)
    holdfast = start_holdfast(secure_kafka)
    with Admin(secure_kafka.bootstrap) as direct:
        direct.unset(topic, "retention.ms")
    with Admin(holdfast.bootstrap) as admin:
        wait_until(
            lambda: (
                f"{group} (2 unread records of {topic})"
                in (admin.set(CLUSTER, "log.retention.ms", DAY, validate=True).message or "")
            ),
            interval=0.5,
        )


def test_status_names_the_group_and_what_could_not_be_checked(secure_kafka, start_holdfast):
    user, topic = unique("user"), aged_topic(secure_kafka, 28, 28, 28)
    seen, hidden = (group_at(secure_kafka, topic, 0) for _ in range(2))
    secure_kafka.allow(user, ["describe", "describe_configs"], topic="*", cluster=True)
    secure_kafka.allow(user, ["describe"], group=seen)
    own = secure_kafka.authority.issue(user)
    login = {"ssl.certificate.location": own.cert, "ssl.key.location": own.key}
    config = {"upstream": {"credentials": login, "tls": {"ca": secure_kafka.authority.cert}}}
    holdfast = start_holdfast(secure_kafka.address("MTLS"), config | OFTEN)
    assert alarms(holdfast, topic) == {(AT_RISK, seen): 3}
    shown = holdfast.cli("status").stdout
    assert f"WARNING consumers: For the group {seen}, retention will soon delete 3" in shown
    assert "WARNING consumers: holdfast may not describe" in shown and hidden not in shown
    assert holdfast.metric("holdfast_consumer_check_incomplete") == 1

    reload(holdfast, config | {"consumers": {"check_interval": "off"}})
    wait_until(lambda: holdfast.api("status")["consumers"] == {"checked": "off", "warnings": []})
    assert seen not in holdfast.metrics().text


def test_one_instance_of_a_fleet_checks(kafka, redis, start_holdfast):
    topic = aged_topic(kafka, 28, 28)
    group = group_at(kafka, topic, 0)
    first = start_holdfast(kafka, {"store": redis.settings} | OFTEN)
    wait_for_count(first, AT_RISK, group, 2)
    second = start_holdfast(kafka, {"store": redis.settings} | OFTEN)
    assert second.api("status")["consumers"]["checked"] == "by the ledger's watcher"
    first.stop()
    wait_for_count(second, AT_RISK, group, 2)
