"""holdfast decodes the log itself, so it must agree with other clients' encoders and with Kafka."""

import random

import pytest
from confluent_kafka import Producer
from kafka import KafkaProducer
from kafka.record.legacy_records import LegacyRecordBatchBuilder

from integration.harness import unique
from integration.queues.queue_under_test import Queue, record, texts

CONFIG = {"queue_defaults": {"prefetch": 500}}


@pytest.fixture(scope="module")
def reader(kafka, module_holdfast):
    return module_holdfast(kafka, CONFIG)


def prose(seed, size):
    """Text with short, long and overlapping repeats, and stretches that have none."""
    chance = random.Random(seed)
    words = [chance.randbytes(chance.choice([1, 2, 9, 40, 400])) for _ in range(300)]
    return b"".join(chance.choice(words) * chance.choice([1, 1, 30]) for _ in range(size // 1000))


def test_large_batches_in_each_compression_of_two_clients(kafka, reader):
    queue = Queue(kafka, reader)
    sent = []
    for codec in "gzip", "snappy", "lz4", "zstd":
        values = [prose(f"{codec}{number}", 100_000) for number in range(6)]
        queue.send(({"value": value} for value in values[:3]), compression_type=codec)
        # Its snappy has Java's framing.
        producer = KafkaProducer(bootstrap_servers=kafka.bootstrap, compression_type=codec)
        for value in values[3:]:
            producer.send(queue.topic, value).get(60)
        producer.close()
        sent += values
    with queue.worker() as worker:
        assert [delivery.value for delivery in worker.drain(len(sent))] == sent


def test_queues_read_on_while_an_idle_one_fills_the_room_for_fetches(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, CONFIG | {"queue_limits": {"memory": "2MiB"}})
    idle = Queue(kafka, holdfast, partitions=6)
    values = [f"{number:01000}" for number in range(3000)]
    for codec, half in ("none", values[:1500]), ("zstd", values[1500:]):
        idle.send((record(value, value) for value in half), compression_type=codec, batch_size=9000)
    with idle.worker() as sleeper:
        sleeper.take(1)
        busy = Queue(kafka, holdfast, topic=idle.topic)
        with busy.worker() as worker:
            assert sorted(texts(worker.drain(len(values)))) == values
    assert holdfast.metric("holdfast_limit_hits_total", limit="queue_limits.memory") > 0


def test_transactions_that_overlap_and_span_fetches(kafka, reader):
    queue = Queue(kafka, reader)
    config = kafka.client_config()
    producers = [Producer({**config, "transactional.id": unique()}) for _ in range(2)]
    for producer in producers:
        producer.init_transactions(60)
    for kept in 0, 1, 0:
        for producer in producers:
            producer.begin_transaction()
        for _ in range(2):
            for index, producer in enumerate(producers):
                producer.produce(queue.topic, b"kept" if index == kept else bytes(700_000))
                producer.flush(60)
        producers[1 - kept].abort_transaction(60)
        producers[kept].commit_transaction(60)
    with queue.worker() as worker:
        assert texts(worker.drain(6)) == ["kept"] * 6
    queue.wait_for(partitions=[{"partition": 0, "floor": 18, "cursor": 18, "end": 18}], accepted=6)
    kafka.delete_topic(queue.topic)


def old_messages(magic, codec, first):
    builder = LegacyRecordBatchBuilder(magic, codec, 1 << 20)
    is_relative = magic == 1 and codec
    for offset in range(first, first + 3):
        builder.append(offset - first if is_relative else offset, 1000, None, b"%d" % offset)
    built = bytes(builder.build())
    return (first + 2).to_bytes(8) + built[8:] if codec else built


@pytest.mark.campaign
def test_a_log_from_before_record_batches(disposable_kafka, start_holdfast):
    kinds = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (1, 3)]
    broker = disposable_kafka()
    topic = broker.create_topic(config={"retention.ms": -1})
    broker.kill_broker(1)
    segment = broker.folder / "broker-1" / "data" / f"{topic}-0" / f"{0:020}.log"
    segment.write_bytes(b"".join(old_messages(*kind, 3 * at) for at, kind in enumerate(kinds)))
    broker.start_broker(1)
    queue = Queue(broker, start_holdfast(broker, CONFIG), topic=topic)
    queue.send([record(21)])
    with queue.worker() as worker:
        assert texts(worker.drain(22)) == [str(number) for number in range(22)]
