"""Ten thousand clients at once.

A connection that has reached a broker takes two of holdfast's descriptors. Where the limit on them
is too low for all 10,000 to do so, as many as fit do, and the others stay silent or are refused.
"""

import multiprocessing
import resource
import selectors
import socket
from contextlib import ExitStack, suppress

import pytest

from integration.harness import messages, raw, wait_until
from integration.harness.load import Load
from integration.harness.observe import MEASURABLE, MIB, resident_bytes, wait_for_metric
from integration.harness.scripted import Received, ScriptedBroker, Session, echoes

CROWD = 10_000
BYTES_EACH = 10_000  # with the padding that ASan adds
PATIENT = {"handshake_timeout": "10m", "frame_timeout": "10m", "connect_timeout": "2m"}


@pytest.fixture
def active():
    """How many of the crowd may reach a broker."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    assert most >= CROWD + 2000, f"{most} descriptors are too few: raise ulimit -Hn"
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    return min(CROWD, most - CROWD - 1000)


class CrowdedBroker(ScriptedBroker):
    """Serves every connection from one thread."""

    def _accept(self):
        selector = selectors.DefaultSelector()
        selector.register(self._listener, selectors.EVENT_READ)
        while True:
            for key, _ in selector.select():
                peer, unread = key.fileobj, key.data
                if unread is None:
                    selector.register(peer.accept()[0], selectors.EVENT_READ, bytearray())
                elif not self._take(peer, unread):
                    selector.unregister(peer)
                    peer.close()

    def _take(self, peer, unread):
        with suppress(OSError):
            piece = peer.recv(1 << 18)
            unread += piece
            while len(unread) >= (end := 4 + int.from_bytes(unread[:4])):
                self.behave(Session(peer), Received.parse(bytes(unread[4:end])))
                del unread[:end]
            return bool(piece)
        return False


def serve_scripted_broker(pipe):
    pipe.send(CrowdedBroker().address)
    pipe.recv()


@pytest.fixture
def distant_broker(active):
    """In a process with descriptors of its own. Kafka would set 10 GB aside for these requests."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    process = context.Process(target=serve_scripted_broker, args=[theirs])
    process.start()
    theirs.close()
    yield ours.recv()
    process.kill()
    process.join()


def test_idle_connections_are_held_while_traffic_flows(
    kafka, start_holdfast, active, record_property
):
    relay = start_holdfast(kafka, {"threads": 2, "limits": PATIENT}, env=MEASURABLE)
    relay.wait_for_log("scanned the cluster")
    topic, hello = kafka.create_topic(partitions=3), messages.api_versions_request()
    before = resident_bytes(relay)
    with ExitStack() as stack:
        crowd = []
        # In waves that fit a broker's backlog of 50.
        for _ in range(CROWD // 100):
            addresses = (relay.broker_address(1 + number % 3) for number in range(100))
            wave = [stack.enter_context(raw.Connection(address)) for address in addresses]
            speaking = wave[: max(0, active - len(crowd))]
            for connection in speaking:
                connection.send(hello)
            assert all(connection.receive().int16() == 0 for connection in speaking)
            crowd += wave
        wait_for_metric(relay, "holdfast_connections", CROWD)
        wait_for_metric(relay, "holdfast_memory_bytes", 0)
        each = (resident_bytes(relay) - before) // CROWD
        record_property("bytes_per_idle_connection", each)
        assert each < BYTES_EACH

        with Load(relay.bootstrap, topic) as load:
            load.wait_for_progress()
            assert all(connection.metadata().brokers for connection in crowd[::100])
            load.wait_for_progress()
        load.check_log(kafka)
        wait_for_metric(relay, "holdfast_connections", CROWD)
        assert relay.logs("closed a connection") == []
    wait_for_metric(relay, "holdfast_connections", 0)


@pytest.mark.parametrize(
    ("path", "finishing"),
    [
        ("held", 200),
        ("streamed", 200),
        pytest.param("held", CROWD, marks=[pytest.mark.campaign, pytest.mark.timeout(1200)]),
    ],
)
def test_everyone_starts_a_megabyte(
    distant_broker, start_holdfast, active, record_property, path, finishing
):
    budget = 64 * MIB
    config = {"threads": 2, "limits": {"memory": budget, "frame": "2MiB", **PATIENT}}
    if path == "held":
        config["policy"] = {"rules": [{"topics": "other", "acks": "keep"}]}
    relay = start_holdfast(distant_broker, config, env=MEASURABLE)
    frame = memoryview(messages.produce_request("t", [bytes(10**6)], acks=1, after="other").frame())
    begun, before = 20_000, resident_bytes(relay)

    def started():
        if path == "held":
            return relay.metric("holdfast_limit_hits_total", limit="limits.memory")
        return relay.metric("holdfast_requests_total")

    def refused():
        return relay.metric("holdfast_connections_closed_total", reason="limit")

    with ExitStack() as stack:
        other = stack.enter_context(raw.Connection(relay.bootstrap))
        assert echoes(other)
        crowd = []
        for number in range(CROWD):
            if number == active:
                wait_until(lambda: started() >= active - 100, "those that fit")
            crowd.append(stack.enter_context(raw.Connection(relay.bootstrap)))
            with suppress(ConnectionError):
                crowd[-1].send_bytes(frame[:begun])
        wait_until(lambda: started() + refused() >= CROWD - 100, "everyone")
        assert other.metadata().brokers
        assert echoes(other, bytes(MIB))
        assert relay.metric("holdfast_memory_bytes") <= budget
        record_property("held_bytes", relay.metric("holdfast_memory_bytes"))
        record_property("refused_for_descriptors", refused())

        finishers = crowd[: active : max(1, active // finishing)]
        for connection in set(crowd) - set(finishers):
            connection.close()
        finish_together(finishers, frame[begun:])
    grown = resident_bytes(relay, peak=True) - before
    record_property("peak_growth_bytes", grown)
    assert grown < budget * 1.5 + CROWD * BYTES_EACH
    wait_for_metric(relay, "holdfast_connections", 0)
    wait_for_metric(relay, "holdfast_memory_bytes", 0)


def finish_together(connections, rest):
    """Each sends `rest` as fast as holdfast will take it, reads its answer, and leaves."""
    with selectors.DefaultSelector() as selector:
        for connection in connections:
            # Or the kernel would hold the whole crowd's requests, and run out of socket memory.
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 14)
            selector.register(connection.socket, selectors.EVENT_WRITE, (connection, rest))
        while selector.get_map():
            ready = selector.select(60)
            assert ready, f"{len(selector.get_map())} clients are stuck"
            for key, _ in ready:
                connection, unsent = key.data
                if unsent:
                    unsent = unsent[connection.socket.send(unsent) :]
                    event = selectors.EVENT_WRITE if unsent else selectors.EVENT_READ
                    selector.modify(connection.socket, event, (connection, unsent))
                else:
                    assert connection.read_frame()[:4] == (1).to_bytes(4)
                    selector.unregister(connection.socket)
                    connection.close()
