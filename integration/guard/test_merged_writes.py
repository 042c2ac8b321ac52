"""Forced requests that queue up are merged, and nobody can tell from the log or the responses."""

import gzip
import os
import random
import time
from dataclasses import dataclass

import lz4.frame
import pytest
import snappy
import zstandard
from confluent_kafka import Producer
from crc32c import crc32c

from integration.guard import produce_requests
from integration.harness import messages, raw, unique, wait_until
from integration.harness.wire import Writer

MERGED = "holdfast_merged_batches_total"
LOST = "holdfast_unheard_failures_total"
SEEDS = [int(seed) for seed in os.environ.get("MERGE_SEEDS", "1 2 3 4 5 6").split()]
CODECS = {
    "none": bytes,
    "gzip": gzip.compress,
    "snappy": snappy.compress,
    "lz4": lambda data: lz4.frame.compress(data, block_linked=False, store_size=False),
    "zstd": zstandard.compress,
}
SIZE_LIMIT = 20_000
# Each refuses another kind of batch. The first never compacts, which would change its log.
TOPICS = {
    "compact": {"cleanup.policy": "compact", "min.compaction.lag.ms": 10**10},
    "small": {"max.message.bytes": SIZE_LIMIT},
    "recent": {"message.timestamp.after.max.ms": 3_600_000},
}
FAULTS = ["no key", "large", "future", "checksum", "count", "cut record"]


@pytest.fixture(scope="module")
def relay(kafka, module_holdfast):
    return module_holdfast(kafka)


def encode_record(chance, index, fault):
    def text(data):
        return bytes(Writer().varint(-1 if data is None else len(data)).raw(data or b""))

    value = chance.choice([None, b"", chance.randbytes(200), b"payment " * chance.randrange(90)])
    if fault == "large":
        value = chance.choice([chance.randbytes(SIZE_LIMIT), bytes(SIZE_LIMIT)])
    headers = [(b"h%d" % n, chance.choice([None, b"v"])) for n in range(chance.randrange(3))]
    delta_ms = 10**9 if fault == "future" else chance.choice([0, 5, -70_000, 100_000])
    record = Writer().int8(0).varint(delta_ms).varint(index)
    record.raw(text(None if fault == "no key" else chance.randbytes(8))).raw(text(value))
    record.varint(len(headers)).raw(b"".join(text(name) + text(held) for name, held in headers))
    return text(bytes(record)[: -1 if fault == "cut record" else None])


def encode_batch(chance, codec, now_ms):
    fault = chance.choice(FAULTS) if chance.random() < 0.06 else None
    count = chance.choice([1, 1, 1, 2, 7])
    bad = chance.randrange(count)
    records = b"".join(encode_record(chance, n, fault if n == bad else None) for n in range(count))
    codec = codec if chance.random() < 0.8 else "none"
    checked = Writer().int16(list(CODECS).index(codec)).int32(count - 1)
    checked.int64(now_ms - chance.randrange(10**6)).int64(now_ms).int64(-1).int16(-1).int32(-1)
    checked.int32(count + (fault == "count")).raw(CODECS[codec](records))
    crc = crc32c(bytes(checked)) ^ (fault == "checksum")
    batch = Writer().int32(-1).int8(2).raw(crc.to_bytes(4)).raw(bytes(checked))
    return bytes(Writer().int64(0).blob(bytes(batch)))


def read_rows(response, version, kinds):
    rows = {}
    for _ in range(response.count()):
        kind = kinds[response.raw(16) if version >= 13 else response.string()]
        for _ in range(response.count()):
            index, row = response.int32(), [response.int16(), response.int64(), response.int64()]
            row.append(response.int64())
            if version >= 8:  # the texts name the topic
                row.append(
                    response.array(
                        lambda: (response.int32(), bool(response.string()), response.tags())
                    )
                )
                row.append(bool(response.string()))
            rows[kind, index] = row
            response.tags()
        response.tags()
    response.int32(), response.tags()
    response.end()
    return rows


@dataclass
class Outcome:
    responses: list
    log: dict


def read_log(kafka, topics):
    return {
        (kind, m.partition(), m.offset()): (m.key(), m.value(), m.headers(), m.timestamp())
        for kind, topic in topics.items()
        for m in kafka.read_all(topic)
    }


def run(kafka, address, requests, acks, version, relay=None):
    topics = {
        kind: kafka.create_topic(assignment=[[1, 2], [1, 3]], config=config)
        for kind, config in TOPICS.items()
    }
    with raw.Connection(address) as connection:
        found = {t.name: t.topic_id for t in connection.metadata(list(topics.values())).topics}
        refs = {kind: found[name] if version >= 13 else name for kind, name in topics.items()}
        frames = (
            connection.encode(
                produce_requests.request(
                    {(refs[kind], index): batch for (kind, index), batch in batches.items()},
                    acks,
                    version,
                ),
                answered=acks != 0,
            )
            for batches in requests
        )
        connection.send_bytes(b"".join(frames))
        kinds = {ref: kind for kind, ref in refs.items()}
        responses = [read_rows(connection.receive(), version, kinds) for _ in requests if acks]
        connection.metadata()
    if relay:
        wait_until(lambda: relay.metric("holdfast_unconfirmed_records") == 0, "every record")
    return Outcome(responses, read_log(kafka, topics))


@pytest.mark.parametrize("seed", SEEDS)
def test_merged_and_unmerged_runs_give_the_same_log_and_responses(kafka, relay, seed):
    chance, now_ms = random.Random(seed), time.time_ns() // 1_000_000
    codec, version = list(CODECS)[seed % 5], [7, 9, 12, 13][seed % 4]
    partitions = [(kind, index) for kind in TOPICS for index in range(2)]
    requests = [
        {
            partition: encode_batch(chance, codec, now_ms)
            for partition in chance.sample(partitions, chance.choice([1, 1, 2, 6]))
        }
        for _ in range(150)
    ]
    direct = run(kafka, kafka.brokers()[1], requests, -1, version)
    errors = [row[0] for response in direct.responses for row in response.values()]
    assert 0 < sum(map(bool, errors)) < len(errors) / 4

    acks, merged = min(seed % 3, 1), relay.metric(MERGED)
    through = run(kafka, relay.broker_address(1), requests, acks, version, relay)
    assert relay.metric(MERGED) > merged
    assert through.log == direct.log
    assert through.responses == (direct.responses if acks else [])


def test_a_bad_record_with_acks_0_costs_only_its_own_batch(kafka, relay):
    topic = kafka.create_topic(assignment=[[1, 2]], config={"max.message.bytes": 1000})
    batches = [[b"%d" % n] * 3 if n != 40 else [bytes(400)] * 3 for n in range(100)]
    before = relay.metric(LOST, error="MESSAGE_TOO_LARGE")
    with raw.Connection(relay.broker_address(1)) as connection:
        topic_id = connection.metadata([topic]).topics[0].topic_id
        writes = (messages.produce_request(topic_id, b, acks=0, version=13) for b in batches)
        connection.send_bytes(b"".join(connection.encode(w, answered=False) for w in writes))
        assert connection.produce(topic, [b"last"]).offset == 297
    assert relay.metric(LOST, error="MESSAGE_TOO_LARGE") == before + 3
    assert relay.wait_for_log("cannot be told", error="MESSAGE_TOO_LARGE", records=3)


def test_an_idempotent_batch_reaches_the_log_as_it_was_sent(kafka, relay):
    topic = kafka.create_topic(assignment=[[1, 2]])
    batches = [produce_requests.idempotent_batch(b"%d" % n, 4711, n) for n in range(20)]
    with raw.Connection(relay.broker_address(1)) as connection:
        writes = (produce_requests.request({(topic, 0): batch}, 1, 9) for batch in batches)
        connection.send_bytes(b"".join(map(connection.encode, writes)))
        assert [messages.parse_produce(connection.receive()).offset for _ in batches] == [
            *range(20)
        ]
        stored = connection.fetch(topic).records
    assert all(batch[17:] in stored for batch in batches)


@pytest.mark.parametrize("codec", CODECS)
def test_a_stock_producers_small_batches_are_merged_and_stay_compressed(kafka, relay, codec):
    topic = kafka.create_topic(unique(), assignment=[[1, 2]])
    values = [b"%d " % n + b"payment " * 100 for n in range(2000)]
    merged = relay.metric(MERGED)
    config = {"acks": 1, "compression.type": codec, "batch.num.messages": 1, "linger.ms": 0}
    producer = Producer({"bootstrap.servers": relay.bootstrap, **config})
    offsets = {}
    for value in values:
        producer.produce(
            topic, value, on_delivery=lambda _, m: offsets.update({m.offset(): m.value()})
        )
    assert producer.flush(120) == 0
    assert offsets == dict(enumerate(values))
    assert [record.value() for record in kafka.read_all(topic)] == values
    assert relay.metric(MERGED) > merged
    with raw.Connection(kafka.brokers()[1]) as direct:
        log = direct.fetch(topic, max_bytes=10 << 20).records
    codecs = set()
    while len(log) > 22:
        codecs.add(log[22] & 7)
        log = log[12 + int.from_bytes(log[8:12]) :]
    assert codecs == {list(CODECS).index(codec)}
