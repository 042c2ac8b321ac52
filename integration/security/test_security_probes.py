"""holdfast grants and reveals nothing that the broker would refuse the client.

Each test takes one thing that holdfast decides or serves itself, and asks for it with and without
the right. holdfast's own credentials may do everything, so any use of them would show.
"""

import time

import pytest

from integration.harness import messages, raw, unique, wait_until
from integration.harness.admin_requests import SET, config_request
from integration.harness.api_keys import (
    CREATE_PARTITIONS,
    CREATE_TOPICS,
    DELETE_RECORDS,
    DELETE_TOPICS,
    INCREMENTAL_ALTER_CONFIGS,
    JOIN_GROUP,
)
from integration.harness.errors import (
    CLUSTER_AUTHORIZATION_FAILED,
    GROUP_AUTHORIZATION_FAILED,
    POLICY_VIOLATION,
    TOPIC_AUTHORIZATION_FAILED,
)
from integration.harness.secure import password
from integration.harness.wire import Writer

TOPIC_RESOURCE, BROKER_RESOURCE = 2, 4
RETENTION_MS = 987654321000


@pytest.fixture(scope="module")
def relay(secure_kafka, module_holdfast):
    config = {
        "upstream": {"credentials": secure_kafka.credentials("admin", "SASL_PLAINTEXT")},
        "policy": {"rules": [{"topics": "reject-*", "acks": "reject"}]},
    }
    return module_holdfast(secure_kafka.address("SASL_PLAINTEXT"), config)


def logged_in(address, user="carol"):
    connection = raw.Connection(address)
    connection.api_versions()
    connection.log_in(user, password(user))
    return connection


@pytest.fixture
def relayed(relay):
    with logged_in(relay.bootstrap) as connection:
        yield connection


@pytest.fixture
def direct(secure_kafka):
    with logged_in(secure_kafka.address("SASL_PLAINTEXT")) as connection:
        yield connection


def set_config(connection, resource, name, key, value):
    change = (resource, name), [(key, SET, value)]
    answer = connection.call(config_request(INCREMENTAL_ALTER_CONFIGS, 0, [change], validate=False))
    answer.int32(), answer.count()
    return answer.int16(), answer.string()


def delete_topic(connection, name):
    body = Writer(True).count(1).string(name).int32(30000).tags()
    answer = connection.call(messages.request(DELETE_TOPICS, 5, body))
    answer.int32(), answer.count(), answer.string()
    return answer.int16(), answer.string()


def shrink_retention(connection, name):
    return set_config(connection, TOPIC_RESOURCE, name, "retention.ms", "1")


def ask_about_one_topic(connection, key, version, name, rest):
    """The answer from the topic's result on."""
    body = Writer().count(1).string(name).raw(bytes(rest))
    answer = connection.call(messages.request(key, version, body))
    answer.int32(), answer.count(), answer.string()
    return answer


def delete_records(connection, name):
    rest = Writer().count(1).int32(0).int64(1).int32(30000)
    answer = ask_about_one_topic(connection, DELETE_RECORDS, 1, name, rest)
    _, _, low_watermark = answer.count(), answer.int32(), answer.int64()
    return answer.int16(), low_watermark


def add_partitions(connection, name):
    rest = Writer().int32(5).count(-1).int32(30000).int8(False)
    answer = ask_about_one_topic(connection, CREATE_PARTITIONS, 1, name, rest)
    return answer.int16(), answer.string()


def create_topic(connection, name):
    rest = Writer().int32(5).int16(1).count(0).count(0).int32(30000).int8(False)
    answer = ask_about_one_topic(connection, CREATE_TOPICS, 4, name, rest)
    return answer.int16(), answer.string()


def join_queue(connection, group, topic):
    subscription = Writer().int16(0).count(1).string(f"{topic}.queue").blob(None)
    body = Writer().string(group).int32(10000).int32(10000).string("").string("consumer")
    body.count(1).string("range").blob(bytes(subscription))
    answer = connection.call(messages.request(JOIN_GROUP, 2, body))
    answer.int32()
    return answer.int16()


def test_a_refused_write_needs_the_right_to_write(secure_kafka, relayed, direct):
    topic = secure_kafka.create_topic(unique("reject"))
    secure_kafka.allow("carol", ["describe"], topic=topic)
    assert relayed.produce(topic, [b"x"], acks=1) == direct.produce(topic, [b"x"], acks=1)
    secure_kafka.allow("carol", ["write"], topic=topic)
    assert relayed.produce(topic, [b"x"], acks=1).error == POLICY_VIOLATION


def test_a_topics_retention_is_told_only_to_one_who_may_change_it(secure_kafka, relayed, direct):
    topic = secure_kafka.create_topic(config={"retention.ms": RETENTION_MS})
    assert shrink_retention(relayed, topic) == shrink_retention(direct, topic)
    assert shrink_retention(relayed, topic)[0] == TOPIC_AUTHORIZATION_FAILED
    secure_kafka.allow("carol", ["alter_configs"], topic=topic)
    assert shrink_retention(relayed, topic)[0] == POLICY_VIOLATION


def test_the_clusters_defaults_need_the_clusters_right(relayed, direct):
    shrink = (BROKER_RESOURCE, "", "log.retention.ms", "86400000")
    assert set_config(relayed, *shrink) == set_config(direct, *shrink)
    assert set_config(relayed, *shrink)[0] == CLUSTER_AUTHORIZATION_FAILED


def test_a_hidden_topic_looks_like_one_that_does_not_exist(secure_kafka, relayed, direct):
    hidden, missing = secure_kafka.create_topic(), unique()
    secure_kafka.produce(hidden, [b"x"])
    for ask in delete_topic, shrink_retention, delete_records, add_partitions, create_topic:
        assert ask(relayed, hidden) == ask(relayed, missing), ask.__name__
        assert ask(relayed, hidden)[0] == ask(direct, hidden)[0] == TOPIC_AUTHORIZATION_FAILED, (
            ask.__name__
        )
    lanes = relayed.metadata([f"{hidden}.queue", f"{missing}.queue"]).topics
    assert [(topic.error, topic.partitions) for topic in lanes] == [
        (TOPIC_AUTHORIZATION_FAILED, [])
    ] * 2

    secure_kafka.allow("carol", ["delete"], topic=hidden)
    assert delete_topic(relayed, hidden)[0] == POLICY_VIOLATION


def test_a_queue_needs_its_group_and_a_revoked_right_ends(secure_kafka, relayed):
    topic, group = secure_kafka.create_topic(), unique("group")
    secure_kafka.allow("carol", ["read"], topic=topic)
    assert join_queue(relayed, group, topic) == GROUP_AUTHORIZATION_FAILED
    right = secure_kafka.allow("carol", ["read"], group=group)
    wait_until(lambda: join_queue(relayed, group, topic) == 0, "a place in the group")

    secure_kafka.revoke(right)
    time.sleep(30)  # the promise itself, which a slow machine can only make easier to keep
    assert join_queue(relayed, group, topic) == GROUP_AUTHORIZATION_FAILED


def test_probes_leave_no_trace_in_a_pipeline(secure_kafka, relayed):
    topics = [secure_kafka.create_topic(unique(prefix)) for prefix in ("reject", "reject", "t")]
    for topic in topics[1:]:
        secure_kafka.allow("carol", ["write"], topic=topic)
    writes = [messages.produce_request(topic, [b"x"], acks=1) for topic in topics] * 20
    relayed.send_bytes(b"".join(map(relayed.encode, writes)))
    errors = [messages.parse_produce(relayed.receive()).error for _ in writes]
    assert errors == [TOPIC_AUTHORIZATION_FAILED, POLICY_VIOLATION, 0] * 20
    assert relayed.metadata().brokers
