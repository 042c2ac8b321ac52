"""The peer port lets in the instances of its own store, and nobody else."""

import base64
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial

import pytest

from integration.fleet.instances import Fleet
from integration.fleet.tcp_relays import Link
from integration.harness import messages, wait_until
from integration.harness.certificates import Authority
from integration.harness.holdfast import run_holdfast
from integration.harness.observe import client_tls, reload, wait_for_metric
from integration.harness.raw import Connection
from integration.harness.wire import Reader, Writer
from integration.queues.queue_under_test import record, texts

SECRET, NEW_SECRET = "a" * 16, "b" * 16
HELLO, CALL, ABORT, ORDER, REPORT = 0, 1, 8, 11, 12


@pytest.fixture
def fleet(kafka, redis, start_holdfast):
    return Fleet(kafka, redis, start_holdfast)


def reaches_owner(sidecar):
    """Whether a new connection to the owner works, or else why not."""
    listing = sidecar.api("queues")
    return bool(listing["queues"]) or listing["warnings"][0]


def working_queue(fleet, sidecar):
    queue = fleet.queue(sidecar)
    queue.send([record("a payment")])
    with queue.worker() as worker:
        assert texts(worker.drain(1)) == ["a payment"]
    return queue


def send_until_closed(peer, data):
    """Fails by the socket's timeout if the other end stays."""
    with suppress(ConnectionError, ssl.SSLError):
        peer.sendall(data)
        while peer.recv(4096):
            pass


@pytest.mark.parametrize(
    ("flags", "mistake"),
    [
        (["--peer", "192.0.2.1:17090"], "needs fleet.secret or fleet.tls.certificate"),
        (["--peer", "0.0.0.0:17090", "--fleet-advertise", "a"], "needs fleet.secret"),
        (["--peer", "0.0.0.0:17090", "--fleet-secret", SECRET], "needs --fleet-advertise"),
        (["--fleet-secret", "short"], "at least 16 bytes"),
        (["--fleet-tls-certificate", "own.pem"], "needs fleet.tls.ca"),
    ],
)
def test_a_peer_port_that_would_be_open_to_all_is_refused(flags, mistake):
    result = run_holdfast("check", "--upstream", "127.0.0.1:1", *flags, check=False)
    assert result.returncode != 0
    assert mistake in result.stderr


def test_a_secret_hides_the_traffic_allows_no_replay_and_can_be_changed(fleet, ports):
    with Link(ports[0]) as link:
        settings = {"secret": SECRET, "advertise": link.address}
        owner = fleet.add(settings, peer=f"127.0.0.1:{ports[0]}")
        sidecar = fleet.add_sidecar({"secret": SECRET})
        queue = working_queue(fleet, sidecar)
        assert queue.group.encode() not in link.sent

        wait_until(lambda: owner.metric("holdfast_fleet_peer_connections") == 0)
        link.sent.clear()
        queue.order("pause")
        recording = bytes(link.sent)
        queue.order("resume")
        for data in (recording, b"GET / HTTP/1.1\r\n\r\n"):
            with socket.create_connection(("127.0.0.1", ports[0]), 60) as peer:
                send_until_closed(peer, data)
        wait_until(lambda: owner.metric("holdfast_fleet_peer_refusals_total") == 2)
        assert queue.order("show")["state"] == "up"

        reload(sidecar, fleet.config({"own_queues": False, "secret": NEW_SECRET}))
        wait_until(lambda: "differ in fleet.secret" in str(reaches_owner(sidecar)))
        assert "differ in fleet.secret" in sidecar.api("status")["fleet"]["warnings"][0]
        both = {**settings, "other_secret": NEW_SECRET}
        reload(owner, fleet.config(both, peer=f"127.0.0.1:{ports[0]}"))
        wait_until(lambda: reaches_owner(sidecar) is True)
        assert SECRET not in owner.log_text()


def frame(body):
    return struct.pack(">i", len(bytes(body))) + bytes(body)


def read_body(stream, kind):
    message = Reader(stream.read(struct.unpack(">i", stream.read(4))[0]), True)
    assert message.int8() == kind
    return message.blob()


def test_certificates_are_checked_both_ways_and_a_newer_release_is_understood(
    fleet, ports, authority, tmp_path
):
    own, foreign = authority.issue("holdfast"), Authority(tmp_path)
    trusted = {"certificate": own.cert, "key": own.key, "ca": authority.cert}
    limits = {"handshake_timeout": "3s"}
    owner = fleet.add({"tls": trusted}, peer=f"127.0.0.1:{ports[0]}", limits=limits)
    sidecar = fleet.add_sidecar({"tls": trusted})
    queue = working_queue(fleet, sidecar)
    silent = socket.create_connection(("127.0.0.1", ports[0]), 60)

    reload(sidecar, fleet.config({"own_queues": False, "tls": {**trusted, "ca": foreign.cert}}))
    wait_until(lambda: "certificate not accepted" in str(reaches_owner(sidecar)))

    def dial(certificate):
        plain = socket.create_connection(("127.0.0.1", ports[0]), 60)
        return client_tls(authority, certificate).wrap_socket(plain, server_hostname="localhost")

    (lease,) = fleet.redis.call("KEYS", "*lease:fleet/instance/*")
    note = fleet.redis.call("GET", lease).partition("\0")[2]
    password = base64.urlsafe_b64decode(note.split(" ")[2] + "==")
    hello = Writer(True).int8(HELLO).int16(1).raw(password)
    order = Writer(True).int8(ORDER).blob(b'{"order": "list", "since": "a later release"}')
    for certificate, data, cause in [
        (foreign.issue("holdfast"), frame(hello), "certificate not accepted"),
        (None, frame(hello), "did not return a certificate"),
        (own, frame(Writer().int8(HELLO).int16(1).raw(bytes(16))), "no instance of this store"),
        (own, frame(Writer().int8(HELLO).int16(99).raw(password)), "does not speak its version"),
        (own, struct.pack(">i", 1 << 20), "too large"),
    ]:
        with dial(certificate) as peer:
            send_until_closed(peer, data + frame(order))
        owner.wait_for_log(cause)

    with dial(own) as peer, peer.makefile("rb") as stream:
        peer.sendall(frame(hello.string("a new field")) + frame(order.int32(7)))
        assert queue.group.encode() in read_body(stream, REPORT)
        fetch = Writer(True).int8(CALL).int16(1).int16(99).string("client")
        fetch.int32(1).string("address").string(None).blob(b"").int8(0).int8(1).blob(b"")
        peer.sendall(frame(fetch))
        assert b"upgrade it" in read_body(stream, ABORT)
    with silent:
        assert silent.recv(1) == b""
    owner.wait_for_log("did not prove itself")


def test_large_answers_wait_at_the_owner_while_a_sidecar_has_no_room(fleet, ports):
    limit, count = 32 << 20, 12
    fleet.shared["queue_defaults"] = {"prefetch": 8}
    with Link(ports[0]) as link, ExitStack() as stack:
        fleet.add({"advertise": link.address}, peer=f"127.0.0.1:{ports[0]}")
        sidecar = fleet.add_sidecar(limits={"memory": "32MiB", "frame": "8MiB"})
        queue = fleet.queue(sidecar)
        fleet.kafka.produce(queue.topic, [b"x" * 900_000] * 8)
        worker = stack.enter_context(queue.worker())
        start = worker.position
        assert {delivery.value for delivery in worker.take(8)} == {b"x" * 900_000}
        readers = [stack.enter_context(Connection(sidecar.bootstrap)) for _ in range(count)]
        options = {"partition": worker.lane, "max_bytes": limit, "max_wait_ms": 0}
        small = {**options, "max_bytes": 1}
        for reader in readers:
            wait_until(lambda one=reader: one.fetch(worker.queue, start, **small).records)

        link.hold()  # so that all are passed on while there is room
        passed = sidecar.metric("holdfast_fleet_passed_calls_total")
        for reader in readers:
            reader.send(messages.fetch_request(worker.queue, start, **options))
        wait_for_metric(sidecar, "holdfast_fleet_passed_calls_total", passed + count)
        link.release()
        waits = partial(sidecar.metric, "holdfast_limit_hits_total", limit="limits.memory")
        wait_until(lambda: waits() >= count / 4, "answers to wait")
        assert worker.commit() == 0
        assert sidecar.metric("holdfast_memory_bytes") < 1.5 * limit
        with ThreadPoolExecutor(count) as threads:
            assert min(threads.map(lambda one: len(one.read_frame()), readers)) > 8 * 900_000
    fleet.kafka.delete_topic(queue.topic)
