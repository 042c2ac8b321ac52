"""A share consumer gets each record as the log has it, and every record that is redriven."""

import time

import pytest
from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, ShareConsumer

from integration.harness import wait_until
from integration.queues.queue_under_test import Queue, orders
from integration.queues.share.share_requests import ACCEPT, REJECT, Session, each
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


def filled(kafka, server, group, codec, batches=5):
    """With batches of 100 records. Also returns the log's bytes."""
    queue = Queue(kafka, server, group)
    values = [{"value": value} for value in orders(100 * batches)]
    queue.send(values, compression_type=codec, batch_num_messages=100, linger_ms=60_000)
    with Session(kafka.bootstrap, group, queue.topic) as at_broker:
        return queue, at_broker.connection.fetch(queue.topic, 0).records


def next_response(session, most, **options):
    fetched = wait_until(lambda: (f := session.fetch(most, **options)).deliveries and f, "records")
    assert session.acknowledge([(min(fetched.deliveries), max(fetched.deliveries), [ACCEPT])]) == 0
    return fetched


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_whole_batches_go_as_stored_and_parts_are_no_larger(kafka, start_server, group, codec):
    server = start_server(queue_defaults={"prefetch": 1000})
    queue, log = filled(kafka, server, group, codec)
    with Session(server.bootstrap, group, queue.topic) as session:
        whole = next_response(session, 200)
        part = next_response(session, 50)
    assert list(whole.deliveries) == list(range(200))
    assert len(whole.records) > len(log) / 3
    assert log.startswith(whole.records)
    assert list(part.deliveries) == list(range(200, 250))
    assert len(part.records) < len(log) / 6


def test_only_a_quick_consumer_gets_more_than_it_asks_for_to_finish_a_batch(kafka, server, group):
    queue, _ = filled(kafka, server, group, "none", batches=50)
    with Session(server.bootstrap, group, queue.topic) as session:
        next_response(session, 1)
        taken = session.take(40)
        time.sleep(1)  # the jobs
        assert session.acknowledge(each(list(taken))) == 0
        assert list(next_response(session, 40, is_strict=False).deliveries) == list(range(41, 81))

        def finishes_a_batch():
            offsets = list(next_response(session, 49, is_strict=False).deliveries)
            return len(offsets) > 49 and offsets[-1] % 100 == 99

        wait_until(finishes_a_batch, "a whole batch", interval=0)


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
