"""Each limit holds, says so, and costs only the connection that meets it."""

import contextlib
import resource
import select
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from integration.harness import messages, raw, wait_until
from integration.harness.observe import (
    MEASURABLE,
    MIB,
    closing_for,
    cpu_seconds,
    resident_bytes,
    wait_for_metric,
)
from integration.harness.scripted import (
    OPAQUE,
    ScriptedBroker,
    echoes,
    metadata_answer,
    opaque_request,
)

# A write that names "other" first must be read whole, since a later topic may force its acks.
HOLDING = {"rules": [{"topics": "other", "acks": "keep"}]}
MEMORY = "holdfast_memory_bytes"
RELAYED = "holdfast_relayed_bytes_total"
HITS = "holdfast_limit_hits_total"


def write_of(size):
    """A Produce whose frame is `size` bytes after its length, on a `raw.Connection`."""
    write = partial(messages.produce_request, "t", version=8, acks=1, after="other")
    overhead = len(write([bytes(size)]).frame()) - 4 - size
    request = write([bytes(size - overhead)])
    assert len(request.frame()) == size + 4
    return request


def send_until_stuck(connection, data):
    """Repeats `data` until the peer has taken nothing for a second. Returns how much it took."""
    connection.socket.setblocking(False)
    sent = 0
    while select.select([], [connection.socket], [], 1)[1]:
        sent += connection.socket.send(memoryview(data)[sent % len(data) :])
        assert sent < 300 * MIB, "nothing pushes back"
    connection.socket.settimeout(60)
    return sent


def assert_rests(relay):
    """A loop that spins never has a quiet second. One that works off what it has read soon does."""

    def is_quiet():
        before = cpu_seconds(relay)
        time.sleep(1)
        return cpu_seconds(relay) - before < 0.1

    wait_until(is_quiet, "holdfast to rest", timeout=20, interval=0)


def test_a_frame_may_be_as_long_as_the_limit_and_no_longer(broker, start_holdfast):
    relay = start_holdfast(broker.address, {"limits": {"frame": "2MiB"}})
    with (
        closing_for(relay, "oversized", f"{2 * MIB + 1}.*limits.frame"),
        raw.Connection(relay.bootstrap) as connection,
    ):
        assert messages.parse_produce(connection.call(write_of(2 * MIB)), 8).error == 0
        connection.send_bytes(write_of(2 * MIB + 1).frame()[:100])
        assert connection.wait_closed() == b""


@pytest.mark.parametrize("policy", [{}, HOLDING], ids=["streamed", "held"])
def test_100_mib_passes_by_default(broker, start_holdfast, policy):
    relay = start_holdfast(broker.address, {"policy": policy}, env=MEASURABLE)
    before = resident_bytes(relay)
    with raw.Connection(relay.bootstrap) as connection:
        assert messages.parse_produce(connection.call(write_of(100 * MIB)), 8).error == 0
    assert resident_bytes(relay, peak=True) - before < (150 if policy else 16) * MIB


def test_connections_past_the_limit_are_refused_until_one_leaves(broker, start_holdfast):
    relay = start_holdfast(broker.address, {"threads": 2, "limits": {"connections": 5}})
    with ExitStack() as stack:
        admitted = [stack.enter_context(raw.Connection(relay.bootstrap)) for _ in range(5)]
        assert all(map(echoes, admitted))
        with (
            closing_for(relay, "limit", "limits.connections"),
            raw.Connection(relay.broker_address(1)) as extra,
        ):
            assert extra.wait_closed() == b""
        admitted.pop().close()
        wait_for_metric(relay, "holdfast_connections", 4)
        admitted.append(stack.enter_context(raw.Connection(relay.bootstrap)))
        assert all(map(echoes, admitted))


@pytest.mark.parametrize("acks", [-1, 1])
def test_requests_past_the_limit_wait_their_turn(broker, start_holdfast, acks):
    relay = start_holdfast(broker.address, {"limits": {"requests_in_flight": 4}})
    windows = []

    def answer_when_quiet(session, request):
        window = [request]
        while select.select([session.socket], [], [], 0.3)[0]:
            window.append(session.receive())
        windows.append(sum(asked.body.count(b"<record>") for asked in window))
        for waiting in window:
            broker.behave(session, waiting)

    broker.script = answer_when_quiet
    with raw.Connection(relay.bootstrap) as connection:
        write = messages.produce_request("t", [b"<record>"], acks=acks)
        frames = [connection.encode(write) for _ in range(11)]
        connection.send_bytes(b"".join(frames))
        for _ in range(11):
            connection.receive()
        assert echoes(connection)
    assert max(windows) == 4 and sum(windows) == 11


def test_a_frame_must_be_finished_in_time(broker, start_holdfast):
    relay = start_holdfast(
        broker.address, {"policy": HOLDING, "limits": {"frame_timeout": "500ms"}}
    )
    streamed, held = opaque_request(bytes(200_000)).frame(), write_of(200_000).frame()
    for unfinished in streamed[:-1], held[:-1], opaque_request().frame()[:-1], streamed[:2]:
        with (
            closing_for(relay, "timeout", "limits.frame_timeout"),
            raw.Connection(relay.bootstrap) as connection,
        ):
            assert echoes(connection)
            started = time.monotonic()
            connection.send_bytes(unfinished)
            assert connection.wait_closed() == b""
            assert time.monotonic() - started > 0.45
    wait_for_metric(relay, MEMORY, 0)


def test_a_trickle_does_not_keep_a_frame_open(broker, start_holdfast):
    relay = start_holdfast(broker.address, {"limits": {"frame_timeout": "500ms"}})
    with (
        closing_for(relay, "timeout", "limits.frame_timeout"),
        raw.Connection(relay.bootstrap) as connection,
        pytest.raises(ConnectionError),
    ):
        assert echoes(connection)
        for byte in opaque_request(bytes(300)).frame():
            connection.send_bytes(bytes([byte]))
            time.sleep(0.1)


def test_only_the_senders_own_delay_counts_against_a_frame(broker, start_holdfast):
    """An idle client, a slow answer, a stalled broker, a slow reader and an endless pipeline."""
    limits = {"frame_timeout": "2s", "handshake_timeout": "2s"}
    relay = start_holdfast(broker.address, {"limits": limits})
    pause = 3

    def script(session, request):
        if request.body == b"slow":
            time.sleep(pause)
        session.send(request.answer(bytes(20 * MIB) if request.body == b"much" else b"ping"))

    def idle(connection):
        connection.call(opaque_request())
        time.sleep(pause)

    def stalled_broker(connection):
        connection.send(opaque_request(b"slow"))
        connection.send(opaque_request(bytes(20 * MIB)))
        connection.receive(), connection.receive()

    def slow_reader(connection):
        connection.send(opaque_request(b"much"))
        time.sleep(pause)
        connection.receive()

    def always_in_a_frame(connection):
        rest = b""
        for _ in range(pause * 10):
            frame = connection.encode(opaque_request())
            connection.send_bytes(rest + frame[:10])
            rest = frame[10:]
            time.sleep(0.1)
        connection.send_bytes(rest)
        for _ in range(pause * 10):
            connection.receive()

    def survives(behaviour):
        with raw.Connection(relay.bootstrap) as connection:
            behaviour(connection)
            return echoes(connection)

    broker.script = script
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(survives, [idle, stalled_broker, slow_reader, always_in_a_frame]))


def test_an_unfinished_proxy_header_times_out(broker, start_holdfast):
    config = {"proxy_protocol": True, "limits": {"handshake_timeout": "300ms"}}
    relay = start_holdfast(broker.address, config)
    for start in b"", b"PROXY TCP4 192.":
        with (
            closing_for(relay, "timeout", "limits.handshake_timeout"),
            raw.Connection(relay.bootstrap, preamble=start) as connection,
        ):
            assert connection.wait_closed() == b""


@pytest.mark.parametrize("policy", [{}, HOLDING], ids=["streamed", "held"])
def test_a_stalled_broker_slows_only_its_own_clients(broker, start_holdfast, policy):
    with ScriptedBroker(node=2) as stalled:
        broker.brokers = stalled.brokers = broker.brokers | stalled.brokers
        resumed = threading.Event()
        stalled.script = lambda *asked: resumed.wait() and stalled.behave(*asked)
        relay = start_holdfast(broker.address, {"policy": policy}, env=MEASURABLE)
        before, frame = resident_bytes(relay), write_of(500_000).frame()
        with raw.Connection(relay.broker_address(2)) as connection:
            sent = send_until_stuck(connection, frame)
            waiting = 0 if policy else 3 * MIB  # to be merged
            assert relay.metric(MEMORY) <= waiting + 2 * MIB
            assert resident_bytes(relay) - before < 16 * MIB
            assert_rests(relay)
            with raw.Connection(relay.broker_address(1)) as other:
                assert echoes(other, bytes(MIB))

            resumed.set()
            connection.send_bytes(frame[sent % len(frame) :])
            responses = [connection.read_frame() for _ in range(sent // len(frame) + 1)]
            assert {response[:4] for response in responses} == {frame[8:12]}  # correlation ids


def test_a_client_that_stops_reading_costs_no_more_than_its_cap(kafka, start_holdfast):
    topic, value = kafka.create_topic(assignment=[[1]]), bytes(900_000)
    kafka.produce(topic, [value])
    relay = start_holdfast(kafka, env=MEASURABLE)
    relay.wait_for_log("scanned the cluster")
    before = resident_bytes(relay)
    with (
        raw.Connection(relay.broker_address(1)) as deaf,
        raw.Connection(relay.broker_address(1)) as other,
    ):
        for _ in range(100):
            deaf.send(messages.fetch_request(topic))
        assert select.select([deaf.socket], [], [], 60)[0]
        for _ in range(20):
            assert other.fetch(topic).values == [value]
            assert relay.metric(MEMORY) <= 2 * MIB
        assert resident_bytes(relay) - before < 32 * MIB
        assert all(messages.parse_fetch(deaf.receive()).values == [value] for _ in range(100))
    wait_for_metric(relay, MEMORY, 0)


@pytest.mark.parametrize("asked", ["rewritten answers", "refusals"])
def test_nor_does_one_that_leaves_holdfasts_own_answers_unread(broker, start_holdfast, asked):
    relay = start_holdfast(
        broker.address, {"policy": {"rules": [{"topics": "t*", "acks": "reject"}]}}, env=MEASURABLE
    )
    answer = metadata_answer(12, broker.brokers, bytes(300_000))
    request = messages.metadata_request()
    if asked == "refusals":
        request = messages.produce_request("t" * 200, [b"x"], acks=1)
    else:
        broker.script = lambda session, request: session.send(request.answer(answer))
    before = resident_bytes(relay)
    with raw.Connection(relay.bootstrap) as deaf:
        send_until_stuck(deaf, request.frame() * 100)
        assert relay.metric(MEMORY) <= 2 * MIB
        assert resident_bytes(relay) - before < 16 * MIB
        assert_rests(relay)
    wait_for_metric(relay, MEMORY, 0)


def test_a_client_that_is_gone_has_its_unanswered_writes_relayed_and_little_else(
    broker, start_holdfast
):
    gone, arrived = threading.Event(), []
    broker.script = lambda *asked: (
        gone.wait(),
        arrived.append(asked[1]),
        broker.behave(*asked),
    )
    relay = start_holdfast(broker.address, {"limits": {"requests_in_flight": 2}})
    write = messages.produce_request("t", [b"<record>"], acks=0)
    with raw.Connection(relay.bootstrap) as connection:
        gone.set()
        connection.metadata()  # or the first write would wait for the broker to name its cluster
        gone.clear()
        connection.send_bytes((opaque_request().frame() + write.frame()) * 200)
        wait_until(lambda: relay.metric("holdfast_requests_total") >= 3)
    gone.set()
    wait_for_metric(relay, "holdfast_connections", 0)
    assert sum(request.body.count(b"<record>") for request in arrived) == 200
    assert [request.key for request in arrived].count(OPAQUE) < 20


def test_held_requests_share_the_budget_and_starve_nothing(broker, start_holdfast):
    config = {"threads": 2, "policy": HOLDING, "limits": {"memory": "16MiB", "frame": "4MiB"}}
    relay = start_holdfast(broker.address, config, env=MEASURABLE)
    before, write, finish = resident_bytes(relay), write_of(3 * MIB), threading.Event()

    def hesitant_client(_):
        with raw.Connection(relay.bootstrap) as connection:
            frame = memoryview(connection.encode(write))
            connection.send_bytes(frame[:-1])
            finish.wait()
            connection.send_bytes(frame[-1:])
            return messages.parse_produce(connection.receive(), 8).error

    with ThreadPoolExecutor(30) as pool:
        errors = pool.map(hesitant_client, range(30))
        try:
            wait_until(lambda: relay.metric(HITS, limit="limits.memory") >= 25, "most to wait")
            assert relay.metric(MEMORY) <= 16 * MIB
            with raw.Connection(relay.bootstrap, timeout=20) as other:
                assert other.metadata().brokers
                assert other.produce("t", [b"small"]).error == 0
                assert echoes(other, bytes(4 * MIB - 100))
            assert_rests(relay)
        finally:
            finish.set()
        assert list(errors) == [0] * 30
    assert resident_bytes(relay, peak=True) - before < 48 * MIB
    wait_for_metric(relay, MEMORY, 0)


@pytest.mark.parametrize(
    ("topic", "after", "is_streamed"),
    [("t", None, True), ("other", None, True), ("other", "t", True), ("t", "other", False)],
)
def test_a_write_is_streamed_when_its_first_topic_settles_it(
    broker, start_holdfast, topic, after, is_streamed
):
    relay = start_holdfast(broker.address, {"policy": HOLDING})
    write = messages.produce_request(topic, [bytes(3 * MIB)], acks=1, after=after)
    with raw.Connection(relay.bootstrap) as connection:
        frame = connection.encode(write)
        connection.send_bytes(frame[:-1])
        if is_streamed:
            wait_until(lambda: relay.metric(RELAYED, direction="to_broker") >= len(frame) - 1)
        else:
            wait_until(lambda: relay.metric(MEMORY) >= 3 * MIB)
        connection.send_bytes(frame[-1:])
        assert messages.parse_produce(connection.receive()).error == 0
    is_forced = "t" in (topic, after)
    assert relay.metric("holdfast_guard_writes_total", verdict="forced") == is_forced
    assert relay.metric("holdfast_requests_total", api="Produce") == 1
    assert relay.metric("holdfast_request_duration_seconds_count", api="Produce") == 1


def test_those_who_wait_for_memory_do_not_keep_it_from_the_first_in_line(broker, start_holdfast):
    limits = {"memory": "20MiB", "frame": "10MiB", "frame_timeout": "5m"}
    relay = start_holdfast(broker.address, {"threads": 1, "policy": HOLDING, "limits": limits})
    with ExitStack() as stack, ThreadPoolExecutor(251) as pool:
        holder, first, *others = (
            stack.enter_context(raw.Connection(relay.bootstrap, timeout=30)) for _ in range(252)
        )
        assert all(map(echoes, [holder, first, *others]))
        frame = holder.encode(write_of(5 * MIB + 500_000))
        holder.send_bytes(frame[:-1])
        wait_until(lambda: relay.metric(MEMORY) >= 5 * MIB)
        answers = [pool.submit(first.call, write_of(10 * MIB))]
        wait_for_metric(relay, HITS, 1, limit="limits.memory")
        answers += [pool.submit(other.call, write_of(300_000)) for other in others]
        wait_for_metric(relay, HITS, 251, limit="limits.memory")
        holder.send_bytes(frame[-1:])
        assert all(answer.result() for answer in answers)


def test_clients_that_stop_reading_do_not_use_up_the_budget_of_others(broker, start_holdfast):
    config = {"limits": {"memory": "8MiB", "frame": "2MiB"}}
    relay = start_holdfast(broker.address, config, env=MEASURABLE)
    flood, flooded = bytes(12 * MIB), []

    def script(session, request):
        if request.body != b"flood":
            return broker.behave(session, request)
        flooded.append(session)
        session.send((5 + len(flood)).to_bytes(4) + request.answer(b"")[4:])
        session.send(flood)

    broker.script = script
    with ExitStack() as stack:
        for _ in range(100):
            stack.enter_context(raw.Connection(relay.bootstrap)).send(opaque_request(b"flood"))
        wait_until(lambda: len(flooded) == 100 and relay.metric(MEMORY) > 0)
        with raw.Connection(relay.bootstrap, timeout=20) as other:
            for _ in range(20):
                assert other.metadata().brokers
                assert echoes(other, bytes(MIB))
                assert relay.metric(MEMORY) <= 8 * MIB
    wait_for_metric(relay, MEMORY, 0)


def test_an_answer_that_could_never_fit_is_refused_at_once(broker, start_holdfast):
    relay = start_holdfast(broker.address, {"limits": {"memory": "8MiB", "frame": "2MiB"}})
    answer = metadata_answer(12, broker.brokers, bytes(9 * MIB))
    broker.script = lambda session, request: session.send(request.answer(answer))
    with (
        closing_for(relay, "memory", "limits.memory"),
        raw.Connection(relay.bootstrap, timeout=20) as connection,
    ):
        connection.send(messages.metadata_request())
        assert connection.wait_closed() == b""


@pytest.mark.parametrize("descriptors", [150, 251])
def test_running_out_of_descriptors_neither_spins_nor_crashes(broker, start_holdfast, descriptors):
    relay = start_holdfast(broker.address, prefix=["prlimit", f"--nofile={descriptors}"])
    with ExitStack() as stack:
        first = stack.enter_context(raw.Connection(relay.bootstrap))
        assert echoes(first)
        for _ in range(200):
            with contextlib.suppress(ConnectionError):
                stack.enter_context(raw.Connection(relay.bootstrap)).send(opaque_request())
        relay.wait_for_log("descriptors")
        assert echoes(first)
        assert relay.metric("holdfast_connections") > 10
        assert_rests(relay)
    wait_for_metric(relay, "holdfast_connections", 0)
    with raw.Connection(relay.bootstrap) as connection:
        assert echoes(connection)


def test_nor_does_losing_them_while_running(broker, start_holdfast):
    relay = start_holdfast(broker.address)
    limits = resource.prlimit(relay.pid, resource.RLIMIT_NOFILE)
    with raw.Connection(relay.bootstrap) as first, raw.Connection(relay.bootstrap) as undialled:
        assert echoes(first)
        wait_for_metric(relay, "holdfast_connections", 2)
        resource.prlimit(relay.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
        try:
            with raw.Connection(relay.bootstrap), raw.Connection(relay.admin):
                undialled.send(opaque_request())
                assert undialled.wait_closed() == b""
                relay.wait_for_log("Too many open files")
                assert_rests(relay)
                assert echoes(first)
        finally:
            resource.prlimit(relay.pid, resource.RLIMIT_NOFILE, limits)
    with raw.Connection(relay.bootstrap) as connection:
        assert echoes(connection)
