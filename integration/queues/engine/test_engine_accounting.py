"""What retention, compaction, transactions and a failover do to a queue's records and figures."""

import pytest
from confluent_kafka import Producer

from integration.harness import unique, wait_until
from integration.harness.support import now_ms
from integration.queues.queue_under_test import Queue, accept_cluster, causes, record, texts

COMPACTED = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0}
HOUR_MS = 3_600_000


@pytest.fixture(scope="module")
def broker(module_kafka):
    """It compacts and deletes promptly."""
    settings = {
        "log.cleaner.backoff.ms": 200,
        "log.retention.check.interval.ms": 200,
        "log.initial.task.delay.ms": 0,
    }
    return module_kafka(settings=settings)


@pytest.fixture(scope="module")
def holdfast(broker, module_holdfast):
    patient = {"group": "patient", "backoff": {"first": "2h", "max": "2h"}}
    return module_holdfast(broker, {"queues": [patient]})


def transactional(cluster):
    producer = Producer({**cluster.client_config(), "transactional.id": unique()})
    producer.init_transactions(60)
    return producer


def begin(producer, topic, keys):
    producer.begin_transaction()
    for key in keys:
        producer.produce(topic, b"job", str(key))
    assert producer.flush(60) == 0


def test_records_behind_an_open_transaction_are_not_ready(broker, holdfast):
    queue = Queue(broker, holdfast)
    producer = transactional(broker)
    queue.send([record("before")])
    begin(producer, queue.topic, [0])
    queue.send(record(n) for n in range(49))
    with queue.worker() as worker:
        assert texts(worker.drain(1)) == ["before"]
        queue.wait_for(ready=0, behind_transaction=50)
        assert "offset 1 of partition 0" in queue.warning("open transaction")
        assert "open transaction" in queue.command("show").stdout
        assert (queue.metric("ready_records"), queue.metric("behind_transaction_records")) == (
            0,
            50,
        )
        producer.commit_transaction(60)
        worker.drain(50)
    queue.wait_for(ready=0, behind_transaction=0, gone=0, warnings=[])


def test_a_backlog_that_is_compacted_unread_is_counted_without_its_markers(broker, holdfast):
    queue = Queue(broker, holdfast, config={"segment.ms": 100})
    producer = transactional(broker)
    queue.send(record(n, n % 700) for n in range(2000))
    for end in producer.commit_transaction, producer.abort_transaction, producer.commit_transaction:
        begin(producer, queue.topic, range(100))
        end(60)
    sent = 2000 + 200
    for name, value in COMPACTED.items():
        broker.set_config(queue.topic, name, value)

    def is_compacted():
        nonlocal sent
        queue.send([record("filler", sent)])
        sent += 1
        keys = [message.key() for message in broker.read_all(queue.topic)]
        return len(keys) == len(set(keys)) and keys

    kept = len(wait_until(is_compacted, "compaction", interval=0.3))
    with queue.worker() as worker:
        worker.drain(kept)
        queue.wait_for(accepted=kept, gone=1500, ready=0)
        assert kept + 1500 == sent
        queue.warning("compacted")


def test_a_record_that_is_due_after_retention_is_dead_lettered_and_waits_there(broker, holdfast):
    queue = Queue(broker, holdfast, config={"retention.ms": HOUR_MS})
    queue.send([record("late", deliver_at=now_ms() + 2 * HOUR_MS)])
    queue.send([record("timely", deliver_at=now_ms() + HOUR_MS // 2)])
    with queue.worker():
        assert causes(queue.dead_letters(1)) == [("late", "retention")]
        queue.command("redrive")
        queue.wait_for(delayed=2, deliveries=0, dead_letters=0)


def test_a_wait_outlives_a_retention_that_is_cut(broker, holdfast):
    queue = Queue(broker, holdfast, group="patient")
    queue.send([record("released"), record("delayed", deliver_at=now_ms() + HOUR_MS)])
    with queue.worker() as worker:
        assert worker.settle(release=worker.take(1)) == 0
        queue.wait_for(delayed=1, retrying=1)
        broker.set_config(queue.topic, "retention.ms", 1)
        wait_until(lambda: not broker.read_all(queue.topic), "retention")
        assert causes(queue.dead_letters(2)) == [
            ("delayed", "retention"),
            ("released", "retention"),
        ]
    queue.wait_for(gone=0)


def test_a_wait_is_dead_lettered_as_the_log_nears_its_size(broker, start_holdfast):
    queue = Queue(broker, start_holdfast(broker), config={"retention.bytes": 1_000_000})
    later = record("first", deliver_at=now_ms() + HOUR_MS)
    queue.send([later])
    with queue.worker():
        queue.wait_for(delayed=1)
        queue.holdfast.restart()  # so the log has its only copy
    queue.send([*[record("x" * 10_000)] * 90, later | {"value": "last"}], batch_size=10_000)
    with queue.worker() as worker:
        worker.drain(90)
        assert causes(queue.dead_letters(1)) == [("first", "retention")]
    queue.wait_for(delayed=1, gone=0)


def test_after_a_failover_only_what_the_copy_lacks_is_gone(
    broker, disposable_kafka, start_holdfast
):
    standby = disposable_kafka()
    holdfast = start_holdfast(broker)
    jobs = [record(n) | {"timestamp": now_ms() - 60_000 + n // 7} for n in range(2000)]
    queues = {Queue(broker, holdfast): copied for copied in (2000, 1500, 300, 0)}
    for queue, copied in queues.items():
        queue.send(jobs)
        with queue.worker() as worker:
            worker.take(1)
            assert worker.leave() == 0
        queue.wait_for(ready=2000)
        queue.kafka = standby
        standby.create_topic(queue.topic)
        queue.send(jobs[:copied])
    holdfast.stop()
    for queue in queues:
        queue.send([record("new")] * 10)

    holdfast.upstream = standby.bootstrap
    holdfast.start(ready=False)
    accept_cluster(holdfast)
    for queue, copied in queues.items():
        queue.wait_for(state="up", rewinds=1)
        with queue.worker() as worker:
            worker.drain(copied + 10)
        queue.wait_for(ready=0, gone=2000 - copied)


def work_a_wide_topic(cluster, holdfast, partitions, name_length):
    group, topic = unique().ljust(name_length, "g"), unique().ljust(name_length, "t")
    cluster.create_topic(topic, partitions=partitions)
    queue = Queue(cluster, holdfast, group, topic)
    queue.send({"value": "job", "partition": index} for index in range(partitions))
    with queue.worker() as worker:
        worker.drain(partitions)
        assert worker.leave() == 0
    holdfast.restart()
    assert len(queue.wait_for(state="up", accepted=partitions)["partitions"]) == partitions
    assert cluster.committed(f"holdfast.{group}", queue.topic, partitions - 1) == 1
    assert queue.order("replay", "--offset", 0)["count"] == partitions
    queue.command("eject")
    assert cluster.committed(group, queue.topic, partitions - 1) == 0
    assert cluster.committed(f"holdfast.{group}", queue.topic, partitions - 1) < 0


def test_offsets_that_no_one_batch_can_hold(broker, start_holdfast):
    """Long names and a small limit stand in for thousands of partitions."""
    broker.wait_for_coordinators()
    broker.set_config("__consumer_offsets", "max.message.bytes", 80_000)
    work_a_wide_topic(broker, start_holdfast(broker), 200, 220)


@pytest.mark.campaign
def test_a_topic_of_six_thousand_partitions(disposable_kafka, start_holdfast):
    cluster = disposable_kafka(settings={"log.index.size.max.bytes": 4096})
    work_a_wide_topic(cluster, start_holdfast(cluster), 6000, 60)
