"""Admin requests for a queue topic's name, and the retry topics that are named after it."""

import pytest
from confluent_kafka import Consumer, TopicPartition

from integration.harness import unique, wait_until
from integration.harness.admin_requests import OK, TOPIC, Admin, NewTopic
from integration.harness.clock import Clock
from integration.harness.errors import (
    INVALID_PARTITIONS,
    INVALID_REQUEST,
    INVALID_TOPIC_EXCEPTION,
    POLICY_VIOLATION,
    TOPIC_ALREADY_EXISTS,
    TOPIC_AUTHORIZATION_FAILED,
)
from integration.harness.operator import Operator
from integration.queues.workers import RawWorker

NO_OFFSET = -1001  # librdkafka's


@pytest.fixture(scope="module")
def server(kafka, module_holdfast):
    return module_holdfast(
        kafka, {"policy": {"rules": [{"topics": "floored-*", "min_replicas": 3}]}}
    )


@pytest.fixture
def admin(server):
    with Admin(server.bootstrap) as connection:
        yield connection


def real_topics(kafka):
    """The controller makes topics in order, so earlier ones are known once this one is."""
    kafka.create_topic()
    return set(kafka.admin.list_topics(timeout=60).topics)


@pytest.mark.parametrize("version", [2, 4, 5, 7])
def test_creating_a_queue_topic_makes_nothing_and_spoils_no_other_item(kafka, admin, version):
    topic, awaited, other, weak = kafka.create_topic(), unique(), unique(), unique("floored")
    queues = [f"{topic}.queue", f"{awaited}.queue"]
    asked = [
        *(NewTopic(name, 1, 1) for name in queues),
        NewTopic(f"{topic}.queue-retry", 1, 3),
        NewTopic(other, 1, 3),
        NewTopic(weak, 1, 1),
        NewTopic("no name.queue", 1, 3),
    ]
    expected = [*[TOPIC_ALREADY_EXISTS] * 2, OK, OK, POLICY_VIOLATION, INVALID_TOPIC_EXCEPTION]
    for validate in (True, False):
        assert other not in real_topics(kafka)
        rows = admin.create_all(asked, version=version, validate=validate)
        assert [rows[each.name].error for each in asked] == expected
    assert f"the queue of the topic '{topic}'. " in rows[queues[0]].message
    assert f"'{awaited}', once that is created" in rows[queues[1]].message
    made = real_topics(kafka) & {awaited, *(each.name for each in asked)}
    assert made == {f"{topic}.queue-retry", other}


def test_a_worker_that_created_its_queue_first_gets_the_topics_records(kafka, server, admin):
    topic = unique()
    assert admin.create(f"{topic}.queue").error == TOPIC_ALREADY_EXISTS
    server.wait_for_log("made no topic under a queue's name", topic=f"{topic}.queue")
    kafka.produce(kafka.create_topic(topic), [b"job"])
    with RawWorker(server.bootstrap, unique("g"), topic) as worker:
        assert worker.take(1)[0].value == b"job"


def test_a_queue_topic_has_no_settings_and_cannot_be_changed(kafka, admin):
    topic = kafka.create_topic(config={"segment.ms": 987654321})
    queue = f"{topic}.queue"
    described = admin.describe((TOPIC, queue), (TOPIC, topic))
    assert described[TOPIC, queue] == {}
    assert described[TOPIC, topic]["segment.ms"][0] == "987654321"
    assert admin.grow(queue, 5000).error == INVALID_PARTITIONS
    for row in (admin.set(queue, "segment.ms", 1), admin.replace(queue, {"segment.ms": 1})):
        assert (row.error, f"change '{topic}'" in row.message) == (INVALID_REQUEST, True)


def test_a_real_topic_that_hides_a_queue_is_warned_of_until_it_is_deleted(kafka, server, admin):
    def is_warned_of(name):
        Operator(server).scan()
        return f"The real topic {name} hides" in server.cli("status").stdout

    alone = kafka.create_topic(f"{unique()}.queue")
    hiding = kafka.create_topic(f"{kafka.create_topic()}.queue")
    admin.metadata([alone, hiding])
    server.wait_for_log("a real topic hides a queue", topic=hiding)
    wait_until(lambda: is_warned_of(hiding))
    assert not is_warned_of(alone)
    assert not server.logs("a real topic hides a queue", topic=alone)
    assert admin.set(hiding, "segment.ms", 987654321).error == OK
    kafka.delete_topic(hiding)
    wait_until(lambda: not is_warned_of(hiding))


def test_creation_reveals_nothing_and_makes_nothing_whatever_the_rights(
    secure_kafka, start_holdfast
):
    listener = "SASL_PLAINTEXT"
    upstream = {"credentials": secure_kafka.credentials("holdfast", listener, "PLAIN")}
    holdfast = start_holdfast(secure_kafka.address(listener), {"upstream": upstream})
    topic = secure_kafka.create_topic()
    queues = [f"{topic}.queue", f"{unique()}.queue"]
    secure_kafka.allow("alice", ["read"], topic=topic)
    for name in queues:
        secure_kafka.allow("bob", ["create"], topic=name)

    def errors(user):
        with Admin(holdfast.bootstrap) as admin:
            admin.log_in(user, secure_kafka.password(user))
            return [admin.create(name).error for name in queues]

    assert errors("alice") == [TOPIC_ALREADY_EXISTS, TOPIC_AUTHORIZATION_FAILED]
    assert errors("bob") == [TOPIC_AUTHORIZATION_FAILED] * 2
    assert real_topics(secure_kafka).isdisjoint(queues)


def committed(holdfast, group, *topics, commit=None):
    consumer = Consumer({"bootstrap.servers": holdfast.bootstrap, "group.id": group})
    try:
        if commit:
            consumer.commit(offsets=[commit], asynchronous=False)
        found = consumer.committed([TopicPartition(topic, 0) for topic in topics], timeout=60)
        return [{each.topic: each.offset for each in found}[topic] for topic in topics]
    finally:
        consumer.close()


def test_a_new_group_reads_a_retry_topic_from_its_start_for_a_day(kafka, start_holdfast, tmp_path):
    topic, group, clock = kafka.create_topic(), unique("g"), Clock(tmp_path / "clock")
    retries = [kafka.create_topic(f"{topic}.queue-{end}") for end in ("retry-1000", "dlt")]
    kafka.produce(retries[0], [b"a", b"b"])
    holdfast = start_holdfast(kafka, env=clock.env)
    assert committed(holdfast, group, topic, *retries) == [NO_OFFSET, 0, 0]
    assert committed(holdfast, group, *retries, commit=TopicPartition(retries[0], 0, 1)) == [1, 0]

    wait_until(lambda: "fresh_since" in holdfast.api("status")["ledger"])
    holdfast.stop()
    clock.set(25 * 3600)
    holdfast.start()
    wait_until(lambda: committed(holdfast, group, *retries) == [1, NO_OFFSET])
