"""Bad bytes from either side close that one connection, and the log says why."""

import contextlib
import random
import socket
import struct

import pytest

from integration.guard import produce_requests
from integration.harness import messages, raw, wait_until
from integration.harness.api_keys import METADATA, PRODUCE
from integration.harness.messages import Request, frame
from integration.harness.observe import (
    MEASURABLE,
    MIB,
    closing_for,
    resident_bytes,
    wait_for_metric,
)
from integration.harness.scripted import echoes, metadata_answer, opaque_request
from integration.harness.wire import Writer

HUGE_VARINT = b"\xff\xff\xff\xff\x0f"


def header(key, version):
    return Writer().int16(key).int16(version).int32(1)


def flexible_header(tags):
    return frame(bytes(header(METADATA, 12).string("raw")) + tags + bytes(4))


BAD_FRAMES = {
    "empty": (frame(b""), "malformed", ""),
    "short of a header": (frame(bytes(header(METADATA, 1))[:7]), "malformed", ""),
    "negative length": (b"\xff\xff\xff\xfe" + bytes(20), "malformed", ""),
    "client id past the frame": (frame(bytes(header(METADATA, 1).int16(500))), "malformed", ""),
    "tagged field past the frame": (flexible_header(b"\x01\x00\xff\x7f"), "malformed", ""),
    "tagged field of 4 GB": (flexible_header(b"\x01\x00" + HUGE_VARINT), "malformed", ""),
    "4 billion tagged fields": (flexible_header(HUGE_VARINT), "malformed", ""),
    "endless varint": (flexible_header(b"\xff" * 30), "malformed", ""),
    "Produce that ends before acks": (Request(PRODUCE, 7, b"\xff\xff\0").frame(), "malformed", ""),
    "transactional id past the frame": (Request(PRODUCE, 7, b"\x7f\0abc").frame(), "malformed", ""),
    "one byte over 100 MiB": ((100 * MIB + 1).to_bytes(4) + bytes(20), "oversized", "limits.frame"),
    "HTTP": (b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n", "malformed", "HTTP"),
    "PROXY v1": (b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n", "malformed", "proxy_protocol"),
    "PROXY v2": (b"\r\n\r\n\0\r\nQUIT\n\x20\0\0\0", "malformed", "proxy_protocol"),
}

# Whether holdfast or the broker finds these depends on the policy, so no reason is expected.
BAD_BODIES = {
    "2 billion topics": Request(METADATA, 4, b"\x7f\xff\xff\xff\0\1a\1"),
    "4 billion topics": Request(METADATA, 12, HUGE_VARINT + bytes(30), flexible=True),
    "null topics in Produce": Request(PRODUCE, 7, b"\xff\xff\0\1\0\0\0\1\xff\xff\xff\xff"),
    "null topics in CreateTopics": Request(19, 4, b"\xff\xff\xff\xff" + bytes(5)),
    "tagged field past the body": Request(METADATA, 12, b"\1\0\0\1\0\xff\x7f", flexible=True),
}


@pytest.fixture(scope="module")
def relay(kafka, module_holdfast):
    started = module_holdfast(kafka, env=MEASURABLE)
    started.wait_for_log("scanned the cluster")  # which takes memory of its own
    return started


@pytest.fixture
def bystander(relay):
    """Checks that the test cost another client nothing, and holdfast no memory."""
    with raw.Connection(relay.bootstrap) as connection:
        connection.metadata()
        before = resident_bytes(relay, peak=True)
        yield
        assert connection.metadata().brokers
        wait_for_metric(relay, "holdfast_connections", 1)
        wait_for_metric(relay, "holdfast_memory_bytes", 0)
        assert resident_bytes(relay, peak=True) - before < 32 * MIB


@pytest.mark.parametrize("name", BAD_FRAMES)
def test_a_bad_frame_closes_its_connection(relay, bystander, name):
    data, reason, cause = BAD_FRAMES[name]
    with (
        closing_for(relay, reason, cause) as line,
        raw.Connection(relay.broker_address(2), timeout=20) as connection,
    ):
        port = connection.socket.getsockname()[1]
        connection.send_bytes(data)
        assert connection.wait_closed() == b""
    assert (line["client"], line["node"]) == (f"127.0.0.1:{port}", "2")


@pytest.mark.parametrize("name", BAD_BODIES)
def test_a_bad_body_closes_its_connection(relay, bystander, name):
    since = len(relay.logs())
    with raw.Connection(relay.bootstrap, timeout=20) as connection:
        connection.send(BAD_BODIES[name])
        assert connection.wait_closed() == b""
    assert relay.wait_for_log("closed a connection", since=since)["cause"]


def test_a_client_that_just_leaves_is_no_news(relay, bystander):
    since = len(relay.logs())
    raw.Connection(relay.bootstrap).close()
    with raw.Connection(relay.bootstrap) as connection:
        connection.metadata()
    wait_for_metric(relay, "holdfast_connections", 1)
    assert relay.logs("closed a connection", since=since) == []


def test_unusual_but_valid_headers_pass(relay, bystander):
    body = messages.metadata_request(version=12).body
    with raw.Connection(relay.bootstrap) as connection:
        for client_id, tags in [
            (None, {}),
            ("", {}),
            ("é" * 16383, {}),
            ("raw", {5: b"", 900: bytes(20_000)}),
        ]:
            head = bytes(header(METADATA, 12).string(client_id)) + bytes(Writer(True).tags(tags))
            connection.send_bytes(frame(head + body))
            assert connection.read_frame()[:4] == (1).to_bytes(4)


def test_mangled_and_abandoned_requests_leave_nothing_behind(broker, start_holdfast):
    """The scripted broker stands in so that no mangled request changes a shared cluster."""
    broker.script = lambda session, request: session.send(request.answer(request.body))
    relay = start_holdfast(broker.address, {"limits": {"delivery_timeout": "1s"}})
    chance = random.Random(2)
    requests = [
        messages.api_versions_request(),
        messages.metadata_request(["a", "b"]),
        messages.produce_request("a", [bytes(100)], acks=0),
        messages.produce_request("a", [bytes(70_000)], acks=1),
        messages.fetch_request("a"),
        opaque_request(),
    ]
    for _ in range(400):
        frames = [bytearray(request.frame()) for request in chance.choices(requests, k=3)]
        # From byte 17 on: the scripted broker knows its clients by the id before that.
        frames[1][chance.randrange(17, min(len(frames[1]), 60))] = chance.choice([0, 127, 255])
        data = b"".join(frames)
        with raw.Connection(relay.bootstrap) as connection, contextlib.suppress(ConnectionError):
            connection.send_bytes(data[: chance.choice([len(data), chance.randrange(len(data))])])
            if chance.random() < 0.5:
                reset = struct.pack("ii", 1, 0)
                connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, reset)
    with raw.Connection(relay.bootstrap) as connection:
        assert echoes(connection)
    wait_for_metric(relay, "holdfast_connections", 0)
    wait_for_metric(relay, "holdfast_memory_bytes", 0)
    wait_until(lambda: len(broker.sessions) < 10, "the broker's connections to close")


def test_a_brokers_bad_answer_never_reaches_the_client(broker, start_holdfast):
    relay = start_holdfast(broker.address, {"limits": {"frame_timeout": "1s"}})
    good = metadata_answer(12, broker.brokers)
    for reason, answer in [
        (
            "malformed",
            lambda request: frame((request.correlation_id + 1).to_bytes(4) + b"\0" + good),
        ),
        ("malformed", lambda request: request.answer(good[:12])),
        ("malformed", lambda request: request.answer(good[:4] + HUGE_VARINT + good[5:])),
        ("malformed", lambda _: frame(b"\0\0")),
        ("malformed", lambda _: b"\xff\xff\xff\xff" + bytes(8)),
        ("timeout", lambda request: request.answer(good)[:-1]),
    ]:
        broker.script = lambda session, request, answer=answer: session.send(answer(request))
        with closing_for(relay, reason, "broker"), raw.Connection(relay.bootstrap) as connection:
            connection.send(messages.metadata_request())
            assert connection.wait_closed() == b""
    wait_for_metric(relay, "holdfast_memory_bytes", 0)


def test_an_answer_to_nothing_is_not_passed_on(broker, start_holdfast):
    relay = start_holdfast(broker.address)
    broker.script = lambda session, request: session.send(request.answer(request.body) * 2)
    with closing_for(relay, "malformed", "broker"), raw.Connection(relay.bootstrap) as connection:
        assert echoes(connection)
        assert connection.wait_closed() == b""


@pytest.mark.parametrize("size", [10, 8 * MIB])
def test_a_brokers_last_answer_arrives_before_its_close(broker, start_holdfast, size):
    def answer_and_leave(session, request):
        session.send(request.answer(bytes(size)))
        session.hang_up()

    broker.script = answer_and_leave
    with raw.Connection(start_holdfast(broker.address).bootstrap) as connection:
        assert connection.call(opaque_request()).left == size
        assert connection.wait_closed() == b""


def test_a_broker_that_leaves_answers_owing_is_named(broker, start_holdfast):
    relay = start_holdfast(broker.address)
    broker.script = lambda session, _: session.hang_up()
    with closing_for(relay, "broker_closed"), raw.Connection(relay.bootstrap) as connection:
        connection.send(opaque_request())
        assert connection.wait_closed() == b""


def test_unanswered_writes_that_cannot_be_kept_and_die_with_the_broker_are_counted(
    broker, start_holdfast
):
    def take_three_and_leave(session, _):
        session.receive(), session.receive()
        session.hang_up()

    relay = start_holdfast(broker.address)
    broker.script = take_three_and_leave
    write = produce_requests.request(
        {("a", 0): produce_requests.idempotent_batch(b"x", 1, 0)}, 0, 9
    )
    with raw.Connection(relay.bootstrap) as connection:
        connection.send_bytes(write.frame() * 3)
        assert connection.wait_closed() == b""
    wait_for_metric(relay, "holdfast_unheard_failures_total", 3)
