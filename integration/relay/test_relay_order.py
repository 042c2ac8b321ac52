"""Every request that expects an answer gets one, in order, and every byte arrives."""

import contextlib
import random
import socket
import time

import pytest
from confluent_kafka import Producer

from integration.harness import messages, raw, unique, wait_until
from integration.harness.errors import POLICY_VIOLATION
from integration.harness.messages import fetch_request, metadata_request, produce_request
from integration.harness.observe import MIB, client_tls, closing_for, serving, wait_for_metric

UNHEARD = "holdfast_unheard_failures_total"
UNHEARD_LINE = "a write failed, and its acks=0 producer cannot be told"

# How a Produce travels: patched as it streams by, or held whole when a later topic decides.
POLICIES = {
    "streamed": {},
    "held": {
        "rules": [{"topics": "keep-*", "acks": "keep"}, {"topics": "reject-*", "acks": "reject"}]
    },
}


@pytest.fixture(scope="module")
def relays(kafka, module_holdfast):
    return {name: module_holdfast(kafka, {"policy": policy}) for name, policy in POLICIES.items()}


@pytest.fixture(params=POLICIES)
def relay(request, relays):
    return relays[request.param]


def topic_on_first_broker(kafka, prefix="t", **options):
    return kafka.create_topic(unique(prefix), assignment=[[1]], **options)


def values_in(kafka, topic, count):
    """What the log holds, once that is `count` records."""
    with raw.Connection(kafka.brokers()[1]) as direct:
        wait_until(lambda: direct.fetch(topic, max_bytes=1).high_watermark >= count, "the records")
        return direct.fetch(topic).values


def unanswered_writes(connection, topic, values, version=9):
    requests = (
        produce_request(
            topic, [value], acks=0, version=version, after="keep-nothing" if number % 2 else None
        )
        for number, value in enumerate(values)
    )
    return b"".join(connection.encode(request, answered=False) for request in requests)


@pytest.mark.parametrize(
    ("path", "prefix", "version"),
    [("streamed", "t", 3), ("streamed", "t", 12), ("held", "t", 9), ("held", "keep", 9)],
)
def test_a_thousand_unanswered_writes_then_metadata(kafka, relays, path, prefix, version):
    topic = topic_on_first_broker(kafka, prefix)
    values = [b"%d" % number for number in range(1000)]
    with raw.Connection(relays[path].broker_address(1)) as connection:
        connection.send_bytes(unanswered_writes(connection, topic, values, version))
        assert connection.metadata([topic]).topics[0].name == topic
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.wait_closed() == b""
    assert values_in(kafka, topic, 1000) == values


@pytest.mark.quick
def test_answered_and_unanswered_writes_interleave(kafka, relay):
    topics = [topic_on_first_broker(kafka, prefix) for prefix in ("t", "keep")]
    chance = random.Random(1)
    plan = [(chance.choice(topics), chance.choice([0, 0, 1, -1])) for _ in range(200)]
    with raw.Connection(relay.broker_address(1)) as connection:
        for topic, acks in plan:
            connection.send(produce_request(topic, [b"x"], acks=acks), answered=acks != 0)
        written = dict.fromkeys(topics, 0)
        for topic, acks in plan:
            if acks != 0:
                assert messages.parse_produce(connection.receive()).offset == written[topic]
            written[topic] += 1
        assert connection.metadata().brokers


def test_correlation_ids_are_the_clients_own_business(kafka, relay):
    topic = topic_on_first_broker(kafka)
    ids = [7, 7, 0, -1, 2**31 - 1, -(2**31), 7]
    silent = produce_request(topic, [b"x"], acks=0)
    with raw.Connection(relay.broker_address(1)) as connection:
        for number in ids:
            connection.send_bytes(silent.frame(number) + metadata_request([topic]).frame(number))
        answers = [connection.read_frame() for _ in ids]
    assert [int.from_bytes(answer[:4], signed=True) for answer in answers] == ids
    assert all(topic.encode() in answer for answer in answers)


def test_a_refused_unanswered_write_gets_no_answer(kafka, relays):
    relay, topic = relays["held"], topic_on_first_broker(kafka, "reject")
    before, since = relay.metric(UNHEARD), len(relay.logs())
    with raw.Connection(relay.broker_address(1)) as connection:
        connection.send_bytes(unanswered_writes(connection, topic, [b"refused"]))
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.wait_closed() == b""
    wait_for_metric(relay, UNHEARD, before + 1)
    assert topic in relay.wait_for_log(UNHEARD_LINE, since=since).text
    assert kafka.read_all(topic) == []


def test_a_failure_that_cannot_be_heard_is_counted_and_logged(kafka, relay):
    topic = topic_on_first_broker(kafka, config={"max.message.bytes": 1000})
    before, since = relay.metric(UNHEARD, error="MESSAGE_TOO_LARGE"), len(relay.logs())
    with raw.Connection(relay.broker_address(1)) as connection:
        connection.send_bytes(unanswered_writes(connection, topic, [b"fits", bytes(2000)]))
        connection.socket.shutdown(socket.SHUT_WR)
        assert connection.wait_closed() == b""
    wait_for_metric(relay, UNHEARD, before + 1, error="MESSAGE_TOO_LARGE")
    line = relay.wait_for_log(UNHEARD_LINE, since=since)
    assert topic in line.text and "MESSAGE_TOO_LARGE" in line.text
    assert values_in(kafka, topic, 1) == [b"fits"]


def test_an_unanswered_write_to_the_wrong_broker_closes_as_kafka_does(kafka, relay):
    topic = kafka.create_topic(assignment=[[1, 2]])
    for address in kafka.brokers()[2], relay.broker_address(2):
        with raw.Connection(address, timeout=30) as connection:
            connection.send_bytes(unanswered_writes(connection, topic, [b"astray"]))
            assert connection.wait_closed() == b""


def test_a_producer_without_acks_follows_its_leader(kafka, relays):
    topic = kafka.create_topic(assignment=[[1, 2]])
    producer = Producer(
        {"bootstrap.servers": relays["streamed"].bootstrap, "acks": 0, "log_level": 0}
    )

    def arrives(value):
        producer.produce(topic, value)
        producer.flush(30)
        return value in [record.value() for record in kafka.read_all(topic)]

    wait_until(lambda: arrives(b"before"))
    kafka.move_leader(topic, [2, 1])
    wait_until(lambda: arrives(b"after"), "a write at the new leader", interval=0.5)


@pytest.mark.parametrize(("count", "size"), [(1, 10), (1000, 10), (40, 200_000)])
def test_a_producer_that_closes_at_once_loses_nothing(kafka, relay, count, size):
    topic = topic_on_first_broker(kafka)
    values = [str(number).encode().ljust(size) for number in range(count)]
    with raw.Connection(relay.broker_address(1)) as connection:
        connection.send_bytes(unanswered_writes(connection, topic, values))
    assert values_in(kafka, topic, count) == values


def test_nor_does_one_that_closes_tls_without_notice(kafka, start_holdfast, authority):
    relay = start_holdfast(
        kafka, {"tls": serving(authority.issue("relay")), "limits": {"requests_in_flight": 4}}
    )
    topic = topic_on_first_broker(kafka)
    values = [str(number).encode().ljust(3000) for number in range(300)]
    with raw.Connection(relay.broker_address(1), tls=client_tls(authority)) as connection:
        connection.send_bytes(unanswered_writes(connection, topic, values))
    assert values_in(kafka, topic, len(values)) == values


def test_whole_writes_before_a_cut_one_are_kept(kafka, relay):
    topic = topic_on_first_broker(kafka)
    values = [b"%d" % number for number in range(300)]
    with raw.Connection(relay.broker_address(1)) as connection:
        connection.send_bytes(unanswered_writes(connection, topic, [*values, bytes(5000)])[:-1])
    assert values_in(kafka, topic, len(values)) == values


def test_a_refusal_waits_behind_a_slow_fetch(kafka, relays):
    topic = topic_on_first_broker(kafka, "reject")
    with raw.Connection(relays["held"].broker_address(1)) as connection:
        started = time.monotonic()
        requests = [
            fetch_request(topic, max_wait_ms=2000),
            produce_request(topic, [b"x"], acks=1),
            metadata_request(),
        ]
        connection.send_bytes(b"".join(map(connection.encode, requests)))
        assert messages.parse_fetch(connection.receive()).error == 0
        assert time.monotonic() - started > 1.9
        assert messages.parse_produce(connection.receive()).error == POLICY_VIOLATION
        assert messages.parse_metadata(connection.receive()).brokers


def test_a_close_for_a_bad_request_waits_behind_a_slow_fetch(kafka, relays):
    relay, topic = relays["streamed"], topic_on_first_broker(kafka)
    with closing_for(relay, "unsupported"), raw.Connection(relay.broker_address(1)) as connection:
        fetch = connection.encode(fetch_request(topic, max_wait_ms=500))
        connection.send_bytes(fetch + messages.Request(999, 0, b"").frame())
        assert messages.parse_fetch(connection.receive()).error == 0
        assert connection.wait_closed() == b""


def test_no_answer_follows_a_request_that_a_close_left_unanswered(kafka, relays):
    """A write to the wrong broker begins a close. A long header must not slip past it."""
    astray, topic = kafka.create_topic(assignment=[[2, 1]]), topic_on_first_broker(kafka)
    relay = relays["streamed"]
    since = len(relay.logs())
    with raw.Connection(relay.broker_address(1)) as connection:
        connection.send_bytes(unanswered_writes(connection, astray, [b"x"]))
        connection.send(fetch_request(topic, max_wait_ms=2000))
        relay.wait_for_log("keeping acks=0 writes", since=since)
        connection.send(metadata_request())
        connection.client_id = "x" * 20_000
        last = connection.encode(metadata_request())
        connection.send_bytes(last[:10_000])
        time.sleep(0.2)
        connection.send_bytes(last[10_000:])
        with contextlib.suppress(ConnectionError):
            for _ in range(3):
                connection.receive()  # which checks the order


def test_a_client_that_has_finished_writing_still_gets_its_answers(kafka, relay):
    topic = topic_on_first_broker(kafka)
    with raw.Connection(relay.broker_address(1)) as connection:
        connection.send(fetch_request(topic, max_wait_ms=300))
        connection.send(produce_request(topic, [b"x"], acks=1))
        connection.socket.shutdown(socket.SHUT_WR)
        assert messages.parse_fetch(connection.receive()).error == 0
        assert messages.parse_produce(connection.receive()).error == 0
        assert connection.wait_closed() == b""


@pytest.mark.quick
def test_large_records_are_intact_both_ways(kafka, relay):
    topic = topic_on_first_broker(kafka, config={"max.message.bytes": 60 * MIB})
    sizes = [10**6 - 1, 10**6 + 1, MIB - 1, MIB + 1, 50 * MIB]
    try:
        with raw.Connection(relay.broker_address(1)) as connection:
            for offset, size in enumerate(sizes):
                value = random.Random(size).randbytes(size)
                assert connection.produce(topic, [value], acks=1).offset == offset
                intact = connection.fetch(topic, offset).values == [value]
                assert intact, f"a record of {size} bytes changed"
            wait_for_metric(relay, "holdfast_memory_bytes", 0)
    finally:
        kafka.delete_topic(topic)
