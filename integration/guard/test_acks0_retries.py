"""A write with acks=0 is kept until a broker has confirmed it, and keeps its place in the order."""

import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.harness import Operator, messages, raw, unique, wait_until
from integration.harness.observe import wait_for_metric
from integration.harness.scripted import OPAQUE
from integration.harness.secure import password

KEPT = "holdfast_unconfirmed_records"
LOST = "holdfast_unheard_failures_total"
RETRYING = "keeping acks=0 writes to try them again"


def numbered(first, count, size=0):
    return [str(number).encode().ljust(size) for number in range(first, first + count)]


def frames(topic, values):
    return b"".join(messages.produce_request(topic, [value], acks=0).frame() for value in values)


def write(address, topic, values):
    with raw.Connection(address) as connection:
        connection.send_bytes(frames(topic, values))


def assert_written(kafka, relay, topic, values):
    """Duplicates are allowed, so it is the first copies that must be in order."""

    def first_copies():
        found = list(dict.fromkeys(record.value() for record in kafka.read_all(topic)))
        return found if len(found) >= len(values) else None

    assert wait_until(first_copies, "every record") == values
    if relay:
        wait_until(lambda: relay.metric(KEPT) == 0, "every confirmation")
        assert relay.metric(LOST) == 0


@pytest.mark.parametrize("version", [7, 13])
def test_writes_to_a_former_leader_arrive_after_their_client_has_gone(kafka, holdfast, version):
    topic = kafka.create_topic(assignment=[[1, 2]])
    with raw.Connection(holdfast.broker_address(2)) as connection:
        ref = connection.metadata([topic]).topics[0].topic_id if version == 13 else topic
        for value in numbered(0, 200):
            write = messages.produce_request(ref, [value], acks=0, version=version)
            connection.send(write, answered=False)
    assert_written(kafka, holdfast, topic, numbered(0, 200))
    assert holdfast.logs(RETRYING, error="NOT_LEADER_OR_FOLLOWER")


@pytest.mark.parametrize("threads", [1, 2])
def test_a_reconnected_client_overtakes_nothing(kafka, start_holdfast, threads):
    relay = start_holdfast(kafka, {"threads": threads})
    topic = kafka.create_topic(assignment=[[1, 2]])
    for first in range(0, 3000, 600):
        with raw.Connection(relay.broker_address(2)) as astray:
            astray.send_bytes(frames(topic, numbered(first, 300, 1000)))
            assert astray.wait_closed() == b""
        with raw.Connection(relay.broker_address(1)) as leader:
            leader.send_bytes(frames(topic, numbered(first + 300, 300, 1000)))
            leader.metadata()
    assert_written(kafka, relay, topic, numbered(0, 3000, 1000))


def test_a_client_that_never_reads_goes_on_writing_to_the_former_leader(kafka, holdfast):
    topic = kafka.create_topic(assignment=[[1, 2]])
    sent = 0
    with raw.Connection(holdfast.broker_address(1)) as connection, ThreadPoolExecutor() as pool:
        moved = pool.submit(kafka.move_leader, topic, [2, 1])

        def write_more():
            nonlocal sent
            connection.send_bytes(frames(topic, numbered(sent, 5)))
            sent += 5
            return moved.done() and holdfast.logs(RETRYING)

        wait_until(write_more, "a write to the former leader", interval=0.01)
        moved.result()
    assert_written(kafka, holdfast, topic, numbered(0, sent))


def test_a_quiet_client_that_never_reads_finds_its_next_write_refused(kafka, holdfast):
    """After an orderly close that write would seem to succeed, and be lost."""
    topic = kafka.create_topic(assignment=[[1, 2]])
    with raw.Connection(holdfast.broker_address(2)) as connection:
        connection.send_bytes(frames(topic, [b"astray"]))
        assert_written(kafka, holdfast, topic, [b"astray"])
        wait_for_metric(holdfast, "holdfast_connections", 0)
        with pytest.raises(ConnectionError):
            connection.send_bytes(frames(topic, [b"late"]))


def test_a_closed_gate_keeps_writes_until_it_opens(disposable_kafka, start_holdfast):
    kafka = disposable_kafka()  # on the shared one, other tests' topics would keep the gate closed
    holdfast = start_holdfast(kafka)
    topic, replaced = (kafka.create_topic(replicas=1) for _ in range(2))
    operator = Operator(holdfast)
    operator.scan()
    operator.run("gate", "hold")
    write(holdfast.broker_address(1), topic, numbered(0, 100))
    with raw.Connection(holdfast.broker_address(1)) as connection:
        old_id = connection.metadata([replaced]).topics[0].topic_id
        by_id = messages.produce_request(old_id, numbered(0, 5), acks=0, version=13)
        connection.send(by_id, answered=False)
    wait_for_metric(holdfast, KEPT, 105)
    holdfast.wait_for_log(RETRYING, topic=replaced)
    assert "being tried again" in operator.run("status", check=False).stdout
    assert kafka.read_all(topic) == []

    kafka.delete_topic(replaced)
    kafka.create_topic(replaced, replicas=1)
    operator.run("gate", "adopt", "--drop-missing", "--reason", "a test")
    operator.run("gate", "open", "all")
    assert_written(kafka, holdfast, topic, numbered(0, 100))
    assert_written(kafka, holdfast, replaced, numbered(0, 5))


def test_full_room_stops_the_reading_of_that_producer_alone(kafka, start_holdfast):
    floor = {"topics": "floored-*", "min_in_sync": 2, "refuse_writes_below_floor": True}
    limits = {"memory": "32MiB", "frame": "4MiB", "frame_timeout": "1m"}
    relay = start_holdfast(kafka, {"policy": {"rules": [floor]}, "limits": limits})
    floored = kafka.create_topic(unique("floored"), assignment=[[1]])
    sound = kafka.create_topic(assignment=[[1]])
    values = numbered(0, 400, 100_000)
    unsent = memoryview(frames(floored, values))
    with raw.Connection(relay.broker_address(1)) as connection:
        connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 100_000)
        connection.socket.settimeout(2)
        with pytest.raises(TimeoutError):
            while unsent:
                unsent = unsent[connection.socket.send(unsent) :]
        relay.wait_for_log(RETRYING, topic=floored, error="NOT_ENOUGH_REPLICAS")
        assert relay.metric("holdfast_memory_bytes") < 4 << 20
        write(relay.broker_address(1), sound, [b"flows"])
        assert_written(kafka, None, sound, [b"flows"])
        assert kafka.read_all(floored) == []

        relay.reload({"limits": limits})
        connection.socket.settimeout(120)
        connection.send_bytes(unsent)
    assert_written(kafka, relay, floored, values)
    assert relay.metric("holdfast_limit_hits_total", limit="unconfirmed_writes") > 0


def test_a_retry_is_never_taken_for_the_rest_of_a_request_that_was_cut(kafka, start_holdfast):
    floor = {"topics": "floored-*", "min_in_sync": 2, "refuse_writes_below_floor": True}
    relay = start_holdfast(kafka, {"policy": {"rules": [floor]}})
    floored = kafka.create_topic(unique("floored"), assignment=[[1]])
    with raw.Connection(relay.broker_address(1)) as connection:
        connection.send_bytes(frames(floored, numbered(0, 5)))
        relay.wait_for_log(RETRYING, topic=floored)
        connection.send_bytes(
            messages.Request(OPAQUE, 0, bytes(10**6), flexible=True).frame()[:100]
        )
    relay.reload({})
    assert_written(kafka, relay, floored, numbered(0, 5))
    assert relay.logs("closed a connection", reason="timeout") == []


def test_records_are_counted_and_their_topic_is_logged_when_time_is_up(kafka, start_holdfast):
    relay = start_holdfast(kafka, {"limits": {"delivery_timeout": "1s"}})
    topic = kafka.create_topic(assignment=[[1]])
    Operator(relay).scan()
    Operator(relay).run("gate", "hold")
    with raw.Connection(relay.broker_address(1)) as connection:
        topic_id = connection.metadata([topic]).topics[0].topic_id
        seven = messages.produce_request(topic_id, numbered(0, 7), acks=0, version=13)
        connection.send(seven, answered=False)
        line = relay.wait_for_log("cannot be told", topic=topic, records=7)
    assert "limits.delivery_timeout" in line.text
    assert (relay.metric(LOST), relay.metric(KEPT)) == (7, 0)
    wait_for_metric(relay, "holdfast_gate_lost_writes_total", 7)


def test_sigterm_waits_for_the_writes_that_are_kept(kafka, holdfast):
    topic = kafka.create_topic(assignment=[[1, 2]])
    with raw.Connection(holdfast.broker_address(2)) as astray:
        astray.send_bytes(frames(topic, numbered(0, 100)))
        assert astray.wait_closed() == b""
    holdfast.send_signal(signal.SIGTERM)
    holdfast.wait_exit()
    assert [record.value() for record in kafka.read_all(topic)] == numbered(0, 100)


def test_what_sigterm_cannot_write_is_reported(kafka, start_holdfast):
    relay = start_holdfast(kafka, {"limits": {"drain_timeout": "1s"}})
    topic = kafka.create_topic(assignment=[[1]])
    Operator(relay).run("gate", "hold")
    write(relay.broker_address(1), topic, numbered(0, 5))
    wait_for_metric(relay, KEPT, 5)
    relay.stop()
    (loss,) = relay.logs("cannot be told", topic=topic, records=5, error="NOT_ENOUGH_REPLICAS")
    assert "holdfast is stopping" in loss.text and "gate" in loss.text


# A broker closes a connection whose session has expired at its next request, and says no more.


def secured_relay(secure_kafka, start_holdfast, own_user):
    config = {"upstream": {"credentials": secure_kafka.credentials(own_user, "REAUTH")}}
    return start_holdfast(secure_kafka.address("REAUTH"), config)


def write_past_the_session(relay, user, topic, before, after):
    with raw.Connection(relay.bootstrap) as connection:
        lifetime_ms = connection.log_in(user, password(user))
        expired = time.monotonic() + lifetime_ms / 1000 + 0.2
        connection.send_bytes(frames(topic, before))
        connection.metadata()
        wait_until(lambda: time.monotonic() > expired, "the session to expire")
        connection.send_bytes(frames(topic, after))
        assert connection.wait_closed() == b""


def test_holdfast_writes_as_itself_what_it_has_shown_that_the_client_may(
    secure_kafka, start_holdfast
):
    relay = secured_relay(secure_kafka, start_holdfast, "holdfast")
    topic = secure_kafka.create_topic()
    secure_kafka.allow("alice", ["write"], topic=topic)
    write_past_the_session(relay, "alice", topic, numbered(0, 5), numbered(5, 5))
    assert_written(secure_kafka, relay, topic, numbered(0, 10))


def test_it_never_writes_what_the_client_may_not(secure_kafka, start_holdfast):
    config = {
        "upstream": {"credentials": secure_kafka.credentials("admin", "REAUTH")},
        "limits": {"delivery_timeout": "4s"},
    }
    relay = start_holdfast(secure_kafka.address("REAUTH"), config)
    topic = secure_kafka.create_topic()
    secure_kafka.allow("bob", ["describe"], topic=topic)
    write_past_the_session(relay, "bob", topic, numbered(0, 5), numbered(5, 5))
    wait_for_metric(relay, LOST, 10)
    assert relay.metric(LOST, error="TOPIC_AUTHORIZATION_FAILED") == 5
    assert secure_kafka.read_all(topic) == []


def test_without_that_right_the_clients_next_connection_sends_them(secure_kafka, start_holdfast):
    relay = secured_relay(secure_kafka, start_holdfast, "carol")
    topic = secure_kafka.create_topic()
    secure_kafka.allow("alice", ["write"], topic=topic)
    secure_kafka.allow("carol", ["describe"], topic=topic)
    write_past_the_session(relay, "alice", topic, numbered(0, 5), numbered(5, 5))
    assert "own principal" in relay.wait_for_log(RETRYING, error="TOPIC_AUTHORIZATION_FAILED").text
    with raw.Connection(relay.bootstrap) as connection:
        connection.log_in("alice", password("alice"))
        connection.send_bytes(frames(topic, numbered(10, 5)))
    assert_written(secure_kafka, relay, topic, numbered(0, 15))
