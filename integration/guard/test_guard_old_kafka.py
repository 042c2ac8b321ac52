"""Kafka 2.2, whose answers report no client's rights."""

import pytest
from confluent_kafka import Consumer, TopicPartition

from integration.guard.checks import approve, assert_passed, assert_refused, follow_advice
from integration.harness import unique, wait_until
from integration.harness.admin_requests import OK, TOPIC
from integration.harness.errors import POLICY_VIOLATION, TOPIC_ALREADY_EXISTS, UNSUPPORTED_VERSION
from integration.harness.support import DAY
from integration.queues.workers import RawWorker

pytestmark = pytest.mark.campaign


@pytest.fixture(scope="module")
def cluster(module_kafka):
    return module_kafka(version="2.2.2", options=["--zookeeper"])


@pytest.fixture(scope="module")
def guarded(cluster, module_holdfast):
    rules = [{"topics": "strict-*", "acks": "reject"}, {"groups": "*", "refuse": ["reset-offsets"]}]
    return module_holdfast(cluster, {"policy": {"rules": rules}})


@pytest.fixture
def topic(admin):
    admin.api_versions(2)
    name = unique("strict")
    assert_passed(admin.create(name, 1, 1, version=3, config={"retention.ms": 30 * DAY}))
    wait_until(lambda: admin.produce(name, [b"record"] * 3, version=7).error == OK, "a leader")
    return name


def test_a_deletion_is_refused_and_can_be_approved(guarded, admin, topic):
    assert admin.truncate({(topic, 0): 1}, version=1)[topic, 0].error == POLICY_VIOLATION
    assert admin.delete(topic, version=3).error == POLICY_VIOLATION
    approve(guarded, "delete-topic", "--topic", topic)
    assert_passed(admin.delete(topic, version=3))
    wait_until(lambda: not admin.metadata([topic], 7).topics[0].partitions, "the deletion")
    wait_until(lambda: admin.create(topic, 2, 1, version=3).error == POLICY_VIOLATION, "a refusal")


def test_a_configuration_is_refused_and_can_be_approved(guarded, admin, topic):
    refusal = admin.replace(topic, {"retention.ms": DAY})
    assert_refused(refusal, 30 * DAY)
    assert admin.describe((TOPIC, topic))[TOPIC, topic]["retention.ms"][0] == str(30 * DAY)
    follow_advice(guarded, refusal)
    assert_passed(admin.replace(topic, {"retention.ms": DAY}))
    assert admin.create(topic, 2, 1, version=3).error == TOPIC_ALREADY_EXISTS


def test_a_write_is_refused_by_its_rule(admin, topic):
    assert admin.produce(topic, [b"x"], version=7, acks=1).error == POLICY_VIOLATION


def test_a_group_s_deletion_is_refused(guarded, admin, topic):
    group = unique()
    consumer = Consumer({"bootstrap.servers": guarded.bootstrap, "group.id": group})
    offsets = [TopicPartition(topic, 0, 1)]
    wait_until(lambda: consumer.commit(offsets=offsets, asynchronous=False), ignore=(Exception,))
    consumer.close()
    assert admin.delete_groups([group], version=1)[group].error == POLICY_VIOLATION


def test_a_worker_is_told_why_it_gets_no_queue(guarded, topic):
    worker = RawWorker(guarded.bootstrap, unique(), topic)
    with worker.connection:
        worker.connection.api_versions(2)
        assert worker.join() == UNSUPPORTED_VERSION
    assert "2.3" in guarded.wait_for_log("refused a worker's request")["cause"]
