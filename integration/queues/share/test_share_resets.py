"""Kafka's tools for consumer groups move a queue, and each reset is audited as it ended."""

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient

from integration.harness import run_kafka_tool, wait_until
from integration.harness.errors import INVALID_REQUEST, NON_EMPTY_GROUP, UNKNOWN_TOPIC_OR_PARTITION
from integration.queues.queue_under_test import Queue, texts
from integration.queues.share.share_requests import Coordinator
from integration.queues.workers import numbered


@pytest.fixture(scope="module")
def holdfast(kafka, module_holdfast):
    return module_holdfast(kafka)


def idle_queue(kafka, holdfast, **options):
    """Of 100 records, of which a worker has finished ten."""
    queue = Queue(kafka, holdfast, **options)
    kafka.produce(queue.topic, numbered(10), partition=0)
    with queue.worker() as worker:
        worker.drain(10)
        assert worker.leave() == 0
    kafka.produce(queue.topic, numbered(100)[10:], partition=0)
    return queue


def next_record(queue):
    with queue.worker() as worker:
        first = texts(worker.take(1))[0]
        assert worker.leave() == 0
    return int(first)


def reset(holdfast, group, *offsets):
    """Each offset is a topic, a partition and the offset. Returns their errors' names."""
    admin = AdminClient({"bootstrap.servers": holdfast.bootstrap})
    asked = ConsumerGroupTopicPartitions(group, [TopicPartition(*one) for one in offsets])
    try:
        rows = admin.alter_consumer_group_offsets([asked])[group].result().topic_partitions
    except KafkaException as error:
        return [error.args[0].name()]
    errors = {(row.topic, row.partition): row.error and row.error.name() for row in rows}
    return [errors[topic, partition] for topic, partition, _ in offsets]


def listed(holdfast, group):
    admin = AdminClient({"bootstrap.servers": holdfast.bootstrap})
    found = admin.list_consumer_group_offsets([ConsumerGroupTopicPartitions(group)])[group].result()
    return {(row.topic, row.partition): row.offset for row in found.topic_partitions}


def audited(holdfast, group, count):
    """The group's lines, oldest first, once it has that many."""

    def lines():
        every = holdfast.api("audit?limit=1000")["lines"]
        own = [line for line in every if line.get("resource") == group]
        return sorted(own, key=lambda line: line["seq"]) if len(own) >= count else None

    return wait_until(lines, f"{count} audit lines")


def test_the_consumer_groups_tool_moves_a_queue(kafka, holdfast):
    queue = idle_queue(kafka, holdfast)
    words = ["--bootstrap-server", holdfast.bootstrap, "--group", queue.group, "--reset-offsets"]
    run_kafka_tool("consumer-groups", *words, "--all-topics", "--shift-by", 30, "--execute")
    assert next_record(queue) == 40
    queue.wait_for(skipped=30)
    (line,) = audited(holdfast, queue.group, 1)
    assert line["result"] == "done" and "skips 30 records" in line["text"]

    assert reset(holdfast, queue.group, (queue.topic, 0, 3)) == [None]
    assert listed(holdfast, queue.group) == {(queue.topic, 0): 3}
    assert next_record(queue) == 3
    with Coordinator(holdfast.bootstrap, queue.group) as admin:
        assert wait_until(lambda: {admin.delete()} - {NON_EMPTY_GROUP}) == {0}
    assert not queue.show()


def test_a_group_s_other_topics_and_earlier_offsets_are_the_broker_s(kafka, holdfast, group):
    topic, other = kafka.create_topic(), kafka.create_topic()
    assert reset(holdfast, group, (topic, 0, 0)) == [None]
    queue = idle_queue(kafka, holdfast, group=group, topic=topic)
    assert listed(holdfast, group) == {(topic, 0): 10}

    errors = reset(holdfast, group, (other, 0, 7), (topic, 0, 60), (topic, 5, 1))
    assert errors == [None, None, "UNKNOWN_TOPIC_OR_PART"]
    assert listed(holdfast, group) == {(topic, 0): 60, (other, 0): 7}
    assert (next_record(queue), kafka.committed(group, other)) == (60, 7)
    assert [line["result"] for line in audited(holdfast, group, 1)] == ["partial"]
    with Coordinator(holdfast.bootstrap, group) as admin:
        assert admin.delete() == 0
    holdfast.wait_for_log("kept the queue", group=group)
    assert listed(holdfast, group) == {(topic, 0): 60}


def test_a_queue_with_a_worker_stays_and_so_does_its_mirror(kafka, holdfast):
    queue = idle_queue(kafka, holdfast)
    with queue.worker() as worker:
        worker.take(1)
        assert reset(holdfast, queue.group, (queue.topic, 0, 90)) == ["INVALID_REQUEST"]
        assert (
            "workers" in holdfast.wait_for_log("did not move a queue", group=queue.group)["cause"]
        )
        assert worker.leave() == 0
    assert [line["result"] for line in audited(holdfast, queue.group, 1)] == ["failed"]
    assert reset(holdfast, f"holdfast.{queue.group}", (queue.topic, 0, 90)) == ["INVALID_GROUP_ID"]
    assert reset(holdfast, queue.group, (f"{queue.topic}.queue", 0, 90)) == ["UNKNOWN_MEMBER_ID"]
    assert any(
        "to move a queue" in line["cause"]
        for line in holdfast.logs(group=queue.group)
        if "cause" in line
    )
    assert listed(holdfast, queue.group) == {(queue.topic, 0): 10}


def test_a_rule_refuses_the_reset_of_a_queue(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, {"policy": {"rules": [{"refuse": ["reset-offsets"]}]}})
    queue = idle_queue(kafka, holdfast)
    assert reset(holdfast, queue.group, (queue.topic, 0, 100)) == ["POLICY_VIOLATION"]
    assert next_record(queue) == 10


def test_a_queue_is_moved_through_an_instance_that_does_not_own_it(kafka, redis, start_holdfast):
    owner = start_holdfast(kafka, {"store": redis.settings, "fleet": {"lease": "60s"}})
    other = start_holdfast(kafka, {"store": redis.settings, "fleet": {"own_queues": False}})
    queue = Queue(kafka, owner)
    kafka.produce(queue.topic, numbered(100))
    first = queue.worker()
    wait_until(lambda: first.join() == 0, "an owner")
    first.take(1)
    assert first.leave() == 0
    first.connection.close()
    wait_until(lambda: listed(other, queue.group) == {(queue.topic, 0): 0}, "the group")
    assert reset(other, queue.group, (queue.topic, 0, 70)) == [None]
    assert next_record(queue) == 70
    assert "skips 70 records" in audited(other, queue.group, 1)[0]["text"]


def test_a_share_group_s_reset_is_audited_as_it_ended(server, new_topic, group):
    topic, other = new_topic(numbered(10)), new_topic()
    with Coordinator(server.bootstrap, group) as admin:
        assert admin.alter(topic, {0: 4}) == 0
        assert admin.alter(topic, {0: -5}) == INVALID_REQUEST
        assert admin.alter(topic, {0: 5, 9: 0}) == UNKNOWN_TOPIC_OR_PARTITION
        assert admin.delete_offsets(other) == UNKNOWN_TOPIC_OR_PARTITION
        assert admin.beat([topic]) == 0
        assert {admin.alter(topic, {0: 6}), admin.delete()} == {NON_EMPTY_GROUP}
        assert admin.beat(epoch=-1) == 0
    results = [line["result"] for line in audited(server, group, 6)]
    assert results == ["done", "failed", "partial", "failed", "failed", "failed"]
