"""What the engine does with records, seen through lanes on real Kafka."""

import random
import time
from datetime import UTC, datetime

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import ConfigResource, NewPartitions

from integration.harness import unique, wait_until
from integration.harness.support import now_ms
from integration.queues.queue_under_test import Queue, record, texts
from integration.queues.workers import RawWorker, Worker

HOUR_MS = 3_600_000
RULES = {
    "plain": {},
    "patient": {"prefetch": 2, "backoff": {"first": "1h", "max": "1h"}},
    "doubling": {"max_deliveries": 4, "backoff": {"first": "200ms", "max": "10s"}},
    "delayed": {"delay": "2s"},
    "expiring": {"expire_after": "1h", "dead_letter_expired": True},
    "batched": {"prefetch": 10, "lease": "2s", "max_deliveries": 1},
    "narrow": {"prefetch": 1},
    "ordered": {"order": "key"},
    "routed": {"match": {"key": "eu-*", "headers": {"kind": "order.*"}}},
}
GROUPS = {name: unique(name) for name in [*RULES, "ranked"]}
URGENT = unique("urgent")


@pytest.fixture(scope="module")
def make(kafka, module_holdfast):
    rules = [{"group": GROUPS[name], **rule} for name, rule in RULES.items()]
    rules.append({"group": GROUPS["ranked"], "topic": URGENT, "priority": 5})
    defaults = {"prefetch": 500, "backoff": {"first": "0"}}
    holdfast = module_holdfast(kafka, {"queue_defaults": defaults, "queues": rules})
    return lambda name="plain", **options: Queue(kafka, holdfast, GROUPS[name], **options)


def test_back_off_doubles_and_the_last_failure_is_dead_lettered(make):
    queue = make("doubling")
    queue.send([record("job")])
    with queue.worker() as worker:
        (delivery,) = worker.take(1)
        for count, least in [(2, 0.2), (3, 0.4), (4, 0.8)]:
            released = time.monotonic()
            assert worker.settle(release=[delivery]) == 0
            (delivery,) = worker.take(1)
            assert delivery.deliveries == count
            assert time.monotonic() - released > least - 0.01
        assert worker.settle(release=[delivery]) == 0
        (letter,) = queue.dead_letters(1)
    assert dict(letter.headers())["holdfast-cause"] == b"released"


def test_records_in_back_off_take_no_room_in_a_window_of_two(make):
    queue = make("patient")
    queue.send(record(n) for n in range(10))
    with queue.worker() as worker:
        assert worker.settle(release=worker.take(2)) == 0
        assert texts(worker.drain(8)) == [str(n) for n in range(2, 10)]
    queue.wait_for(retrying=2, accepted=8, ready=0)


def test_a_batch_of_ten_jobs_of_half_a_lease_each_is_not_taken_back(make):
    queue = make("batched")
    queue.send(record(n) for n in range(10))
    with queue.worker() as worker:
        for _ in worker.take(10):
            time.sleep(1)
        assert worker.commit() == 0
    queue.wait_for(accepted=10, deliveries=10, failures=0)


def test_a_dead_letter_is_the_record_with_its_cause_in_a_topic_that_keeps_it(kafka, make):
    config = {"cleanup.policy": "compact", "max.message.bytes": 5000, "min.insync.replicas": 2}
    queue = make(replicas=2, config=config)
    headers = [("a", b"1"), ("null", None), ("empty", b""), ("a", b"\0\xff")]
    queue.send([{"key": "k", "value": "v", "headers": headers, "timestamp": 1_700_000_000_000}])
    with queue.worker() as worker:
        assert worker.settle(reject=worker.take(1)) == 0
        (letter,) = queue.dead_letters(1)
    assert (letter.key(), letter.value(), letter.headers()[:4]) == (b"k", b"v", headers)
    assert {name: value.decode() for name, value in letter.headers()[4:]} == {
        "holdfast-group": queue.group,
        "holdfast-origin-topic": queue.topic,
        "holdfast-origin-partition": "0",
        "holdfast-origin-offset": "0",
        "holdfast-origin-timestamp": "1700000000000",
        "holdfast-origin-deliveries": "1",
        "holdfast-cause": "rejected",
    }
    (future,) = kafka.admin.describe_configs([ConfigResource("topic", letter.topic())]).values()
    found = {name: entry.value for name, entry in future.result().items()}
    assert (found["cleanup.policy"], found["retention.ms"]) == ("delete", "-1")
    assert (found["min.insync.replicas"], found["max.message.bytes"]) == ("2", str(5000 + 65536))
    assert len(kafka.partitions(letter.topic())[0].replicas) == 2


def test_a_delayed_record_is_never_early_and_holds_up_no_other(make):
    queue = make()
    with queue.worker() as worker:
        soon, later = now_ms() + 1500, now_ms() + 6500
        text = datetime.fromtimestamp(later / 1000, UTC).isoformat()
        far = record("far", deliver_at=later + HOUR_MS)
        queue.send([far, record("later", deliver_at=text), record("soon", deliver_at=soon)])
        queue.send([record("plain")])
        arrived = {}
        while len(arrived) < 3:
            arrived |= dict.fromkeys(texts(worker.drain(1)), now_ms())
    assert set(arrived) == {"plain", "soon", "later"}
    assert arrived["soon"] >= soon and arrived["later"] >= later
    queue.wait_for(delayed=1, expired=0)


def test_a_queue_may_delay_all_its_records(make):
    queue = make("delayed")
    with queue.worker() as worker:
        sent = now_ms()
        queue.send([record("job")])
        worker.take(1)
        assert now_ms() >= sent + 2000


def test_expired_records_are_counted_and_dead_lettered_on_request(make):
    dropping, keeping = make(), make("expiring")
    dropping.send([record("old", expires_at=now_ms() - 1), record("new", expires_at=2 * now_ms())])
    keeping.send([{"value": "old", "timestamp": now_ms() - 2 * HOUR_MS}, record("new")])
    for queue in dropping, keeping:
        with queue.worker() as worker:
            assert texts(worker.drain(1)) == ["new"]
    dropping.wait_for(expired=1, dead_lettered=0, dead_letters_unwritten=0)
    (letter,) = keeping.dead_letters(1)
    assert (letter.value(), dict(letter.headers())["holdfast-cause"]) == (b"old", b"expired")


def test_priority_goes_first_and_starves_nothing(make):
    queue = make("narrow")
    queue.send([record("low")] * 10 + [record("high", priority=9)] * 21, linger_ms=1000)
    with queue.worker() as worker:
        queue.wait_for(partitions=[{"partition": 0, "floor": 0, "cursor": 31, "end": 31}])
        assert texts(worker.drain(31)) == (["high"] * 7 + ["low"]) * 3 + ["low"] * 7


def test_a_topic_of_lower_priority_yields_but_is_not_starved(kafka, make):
    urgent, usual = make("ranked", topic=kafka.create_topic(URGENT)), make("ranked")
    urgent.send(record(n) for n in range(600))
    usual.send(record(n) for n in range(100))
    with urgent.worker() as first, usual.worker() as second:
        held = first.take(500)
        urgent.wait_for(partitions=[{"partition": 0, "floor": 0, "cursor": 600, "end": 600}])
        trickle = second.take(1) + second.take(1)
        assert len(trickle) < 50
        assert first.commit() == 0
        first.drain(600 - len(held))
        second.take(100 - len(trickle))


def test_a_key_is_served_in_order_through_retries_and_changes_of_worker(make):
    queue = make("ordered", partitions=2)
    queue.send(record(f"{key}{n}", key) for n in range(3) for key in "ab")
    for _ in range(2):
        with queue.worker() as worker:
            while "a0" not in texts(worker.take(1)):
                pass
            assert worker.leave() == 0
    seen = []
    with queue.worker() as worker:
        while len(seen) < 7:
            for delivery in worker.take(1):
                seen += texts([delivery])
                verb = "release" if seen[-1] == "a1" and delivery.deliveries == 1 else "accept"
                assert worker.settle(**{verb: [delivery]}) == 0
    assert [name for name in seen if name[0] == "a"] == ["a0", "a1", "a1", "a2"]
    assert [name for name in seen if name[0] == "b"] == ["b0", "b1", "b2"]


def test_other_keys_flow_past_one_that_is_stuck(make):
    queue = make("ordered")
    padding = "x" * 10_000  # more than the cache keeps
    queue.send(
        [record(f"{n:03}{padding}", "stuck") for n in range(400)] + [record("free", "other")]
    )
    with queue.worker() as worker:
        assert [text[:4] for text in texts(worker.take(2))] == ["000x", "free"]
        queue.wait_for(blocked=399)
        assert worker.commit() == 0
        assert [int(text[:3]) for text in texts(worker.drain(399))] == [*range(1, 400)]


def test_a_queue_takes_only_what_matches_and_another_group_takes_all(make):
    queue = make("routed")
    cases = [("eu-1", "order.paid"), ("us-1", "order.paid"), ("eu-2", "refund"), (None, "order.")]
    queue.send(
        {"value": str(n), "key": k, "headers": {"kind": v}} for n, (k, v) in enumerate(cases)
    )
    queue.send([record(4, "eu-3")])
    with queue.worker() as worker, make(topic=queue.topic).worker() as other:
        assert texts(worker.drain(1)) == ["0"]
        assert len(other.drain(5)) == 5
    queue.wait_for(filtered=4, accepted=1, ready=0)


def test_nulls_compression_and_transactions_pass_through(kafka, make):
    queue = make()
    edges = [(None, None), (b"", b""), (b"k", None), (None, b"v")]
    queue.send({"key": key, "value": value} for key, value in edges)
    codecs = ["gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        queue.send([record(codec * 100)] * 3, compression_type=codec)
    producer = Producer({**kafka.client_config(), "transactional.id": unique()})
    producer.init_transactions(60)
    for value in b"aborted", b"committed", b"aborted":
        producer.begin_transaction()
        producer.produce(queue.topic, value)
        producer.flush(60)
        (producer.commit_transaction if value == b"committed" else producer.abort_transaction)(60)

    with queue.worker() as worker:
        taken = worker.drain(17)
    assert [(delivery.key, delivery.value) for delivery in taken[:4]] == edges
    assert texts(taken[4:]) == [codec * 100 for codec in codecs for _ in range(3)] + ["committed"]
    queue.wait_for(partitions=[{"partition": 0, "floor": 22, "cursor": 22, "end": 22}], gone=0)


def test_records_at_the_size_limit_are_delivered_and_dead_lettered(make):
    limit = 5_000_000
    queue = make(replicas=1, config={"max.message.bytes": limit, "min.insync.replicas": 1})
    values = [random.Random(n).randbytes(limit - 80) for n in range(3)]
    queue.send(({"value": value} for value in values), message_max_bytes=2 * limit)
    with Worker(queue.holdfast.bootstrap, queue.group, queue.topic) as worker:
        for value in values:
            message = worker.take()
            assert message.value() == value
            worker.settle(message, "reject" if value is values[1] else "accept")
        assert [letter.value() for letter in queue.dead_letters(1)] == [values[1]]


def test_a_new_queue_starts_where_the_plain_group_stopped_and_a_new_partition_at_0(kafka, make):
    queue = make()
    queue.send(record(n) for n in range(5))
    plain = Consumer({**kafka.client_config(), "group.id": queue.group})
    plain.commit(offsets=[TopicPartition(queue.topic, 0, 3)], asynchronous=False)
    plain.close()
    with queue.worker() as worker:
        assert texts(worker.drain(2)) == ["3", "4"]
        kafka.admin.create_partitions([NewPartitions(queue.topic, 2)])[queue.topic].result()
        wait_until(lambda: all(len(v.partitions) == 2 for v in kafka._every_broker(queue.topic)))
        queue.send([{"value": "added", "partition": 1}])
        assert texts(worker.drain(1)) == ["added"]


def test_a_worker_cannot_make_a_queue_of_a_topic_that_does_not_exist(make):
    queue = make(topic=unique())
    worker = RawWorker(queue.holdfast.bootstrap, queue.group, queue.topic)
    with worker.connection:
        worker.join()
        assert queue.topic not in queue.holdfast.metrics().text
