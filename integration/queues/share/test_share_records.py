"""A share consumer gets each record as the log has it, and every record that is redriven."""

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, ShareConsumer

from integration.harness import wait_until
from integration.queues.queue_under_test import Queue
from integration.queues.share.share_requests import REJECT, Session, each
from integration.queues.workers import numbered


def test_a_broker_s_timestamps_keep_their_type(kafka, server, new_topic, group):
    topic = new_topic(numbered(3), config={"message.timestamp.type": "LogAppendTime"})
    kafka.produce(topic, numbered(2))
    stored = [record.timestamp() for record in kafka.read_all(topic)]
    assert {kind for kind, _ in stored} == {TIMESTAMP_LOG_APPEND_TIME}
    consumer = ShareConsumer({"bootstrap.servers": server.bootstrap, "group.id": group})
    delivered = []
    try:
        consumer.subscribe([topic])
        wait_until(lambda: delivered.extend(consumer.poll(0.1)) or len(delivered) >= len(stored))
    finally:
        consumer.close()
    assert [record.timestamp() for record in delivered] == stored


def test_a_letter_whose_partition_is_gone_is_redriven_to_another(kafka, server, group):
    queue = Queue(kafka, server, group, partitions=3)
    kafka.produce(queue.topic, numbered(1), partition=2)
    with Session(server.bootstrap, group, queue.topic, partition=2) as session:
        assert session.close(each(list(session.take(1)), REJECT)) == 0
    queue.dead_letters(1)
    queue.wait_for(dead_letters=1)

    kafka.delete_topic(queue.topic)
    kafka.create_topic(queue.topic, partitions=1)
    with Session(server.bootstrap, group, queue.topic) as session:
        wait_until(lambda: session.fetch() and queue.show().get("rewinds"), "the new topic")
        queue.wait_for(state="up")
        assert queue.order("redrive")["count"] == 1
        assert session.work(1) == {0: 1}
    queue.wait_for(accepted=1, dead_letters=0)
