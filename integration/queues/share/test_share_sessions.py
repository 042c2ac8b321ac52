"""Sessions and acknowledgements, request by request. Those with `queue` also hold for Kafka."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from confluent_kafka import Consumer

from integration.harness import wait_until
from integration.harness.errors import (
    INVALID_RECORD_STATE,
    INVALID_REQUEST,
    INVALID_SHARE_SESSION_EPOCH,
    SHARE_SESSION_NOT_FOUND,
    UNKNOWN_TOPIC_ID,
)
from integration.queues.share.share_requests import (
    ACCEPT,
    GAP,
    REJECT,
    RELEASE,
    RENEW,
    Coordinator,
    Session,
    each,
)
from integration.queues.workers import numbered


@pytest.fixture(params=["holdfast", pytest.param("kafka", marks=pytest.mark.campaign)])
def queue(request, kafka, new_topic, group):
    """Opens sessions on one batch of 100 records."""
    bootstrap = (kafka if request.param == "kafka" else request.getfixturevalue("server")).bootstrap
    topic = new_topic(numbered(100))
    with ExitStack() as stack:
        coordinator = stack.enter_context(Coordinator(bootstrap, group))
        assert coordinator.alter(topic, {0: 0}) == 0
        yield lambda **options: stack.enter_context(Session(bootstrap, group, topic, **options))


def test_two_members_hold_parts_of_one_batch_and_one_closes(queue):
    leaver, stayer = queue(), queue()
    left, kept = leaver.take(10), stayer.take(10)
    assert leaver.close() == 0
    assert stayer.acknowledge(each(kept)) == 0
    rest = stayer.work(90)
    assert rest.keys() == set(range(100)) - kept.keys()
    assert {offset for offset, count in rest.items() if count == 2} == left.keys()


def test_a_partitions_acknowledgements_fail_together(queue):
    mine, theirs = queue(), queue()
    assert (list(mine.take(2)), list(theirs.take(1))) == ([0, 1], [2])
    assert mine.acknowledge(each([0, 1, 2], RELEASE)) == INVALID_RECORD_STATE
    assert mine.acknowledge([(0, 1, [ACCEPT, RELEASE])]) == 0
    assert mine.take(1) == {1: 2}


def test_malformed_acknowledgements_change_nothing(queue):
    session = queue()
    session.take(3)
    for acks in (
        [(1, 0, [ACCEPT])],
        [(2, 2, [ACCEPT]), (0, 0, [ACCEPT])],
        [(0, 2, [ACCEPT, ACCEPT])],
        [(0, 0, [])],
        [(0, 0, [5])],
        [(0, 0, [RENEW])],
        [(0, (1 << 63) - 1, [ACCEPT, ACCEPT])],
    ):
        assert session.acknowledge(acks) == INVALID_REQUEST, acks
    assert session.acknowledge([(0, 2, [ACCEPT])]) == 0


def test_one_epoch_counts_both_requests(queue):
    session = queue()
    assert session.acknowledge([]) == INVALID_SHARE_SESSION_EPOCH
    assert session.fetch(acks=each([0])).error == INVALID_REQUEST
    session.epoch = 7
    assert session.fetch().error == SHARE_SESSION_NOT_FOUND
    session.epoch = 0
    assert session.acknowledge(each(session.take(1))) == 0
    session.epoch -= 1
    assert session.fetch().error == INVALID_SHARE_SESSION_EPOCH
    assert session.close() == 0
    assert session.close() == SHARE_SESSION_NOT_FOUND


def test_a_lost_connection_frees_its_records(queue):
    with queue() as doomed:
        doomed.take(100)
    assert queue().take(1) == {0: 2}


def test_version_1_keeps_to_the_limit_and_a_gap_is_a_release(server, new_topic, group):
    with Session(server.bootstrap, group, new_topic(numbered(9)), version=1) as session:
        assert session.take(2) == {0: 1, 1: 1}
        fetched = session.fetch(1, [(0, 1, [ACCEPT, GAP])], wait_ms=5000)
        assert (fetched.ack_error, fetched.deliveries, fetched.lease_ms) == (0, {1: 2}, 1800000)


@pytest.mark.quick
def test_a_parked_fetch_gets_a_new_record(kafka, server, new_topic, group):
    topic = new_topic([b"first"])
    with Session(server.bootstrap, group, topic) as session, ThreadPoolExecutor() as threads:
        session.take(1)
        taken = threads.submit(wait_until, lambda: session.fetch(wait_ms=60_000).deliveries)
        kafka.produce(topic, [b"second"])
        assert taken.result() == {1: 1}


def test_a_renewed_record_is_kept_and_a_silent_members_is_not(start_server, new_topic, group):
    server = start_server(queues=[{"group": group, "lease": "3s"}])
    topic = new_topic([b"job"])
    with (
        Session(server.bootstrap, group, topic) as slow,
        Session(server.bootstrap, group, topic) as idle,
    ):
        slow.take(1)
        slow.keep(0, seconds=4)
        waiting = idle.fetch(wait_ms=0)
        assert (waiting.deliveries, waiting.lease_ms) == ({}, 3000)
        assert idle.take(1) == {0: 2}
        assert slow.acknowledge(each([0], REJECT)) == INVALID_RECORD_STATE
        assert idle.acknowledge(each([0])) == 0


def test_each_session_gets_its_own_partitions_and_ends_alone(kafka, server, new_topic, group):
    topic = new_topic(numbered(50), assignment=[[1], [2]])
    kafka.produce(topic, numbered(3), partition=1)
    with (
        Session(server.bootstrap, group, topic, member="m") as first,
        Session(server.bootstrap, group, topic, member="m", partition=1) as second,
        Session(server.bootstrap, group, topic) as heir,
    ):
        assert list(first.take(2)) == [0, 1]
        assert list(second.take(3)) == [0, 1, 2]
        assert first.close(each([0])) == 0
        assert second.acknowledge([(0, 2, [ACCEPT])]) == 0
        assert heir.take(1) == {1: 2}


def test_an_unknown_topic_is_a_partitions_error(server, new_topic, group):
    topic = new_topic()
    for topic_id in (bytes(16), b"no such topic id"):
        with Session(server.bootstrap, group, topic) as session:
            session.topic_id = topic_id
            fetched = session.fetch()
            assert (fetched.error, fetched.partition_error) == (0, UNKNOWN_TOPIC_ID)


@pytest.mark.parametrize("kill", [False, True])
@pytest.mark.quick
def test_a_batch_of_100_ack_5_restart(start_server, new_topic, group, kill):
    server, topic = start_server(), new_topic(numbered(100))
    accepted = [0, 1, 40, 98, 99]
    with Session(server.bootstrap, group, topic) as session:
        session.take(100)
        assert session.acknowledge(each(accepted)) == 0
        server.restart(kill=kill)
    with Session(server.bootstrap, group, topic) as session:
        wait_until(lambda: not session.fetch(0).error, "the session to open")
        assert session.work(95).keys() == set(range(100)) - set(accepted)
        assert session.fetch().deliveries == {}


def test_no_confirmed_ack_comes_again_after_sigkill_under_load(start_server, new_topic, group):
    server, topic = start_server(), new_topic(numbered(6000))
    confirmed, sent, repeated = set(), set(), set()

    def work():
        with Session(server.bootstrap, group, topic) as session:
            held = {}
            while True:
                sent.update(held)
                try:
                    fetched = session.fetch(7, each(held))
                except (OSError, EOFError):
                    return
                if not fetched.error and not fetched.ack_error:
                    confirmed.update(held)
                held = fetched.deliveries
                repeated.update(confirmed & held.keys())

    for goal in (1000, 2500, 4000, 6000):
        with ThreadPoolExecutor() as threads:
            workers = [threads.submit(work) for _ in range(3)]
            try:
                wait_until(lambda: len(sent) >= goal, f"{goal} acks", interval=0.005)  # noqa: B023
            finally:
                server.kill()
        for worker in workers:
            worker.result()
        server.start()
    assert len(confirmed) > 5000
    assert (sent, repeated) == (set(range(6000)), set())


def test_lanes_and_share_consumers_share_one_queue(server, new_topic, group):
    topic = new_topic(numbered(20))
    lane = Consumer(
        {"bootstrap.servers": server.bootstrap, "group.id": group, "enable.auto.commit": False}
    )
    try:
        with Session(server.bootstrap, group, topic) as session:
            shared = session.take(10)
            assert session.acknowledge(each([3], RELEASE)) == 0
            lane.subscribe([f"{topic}.queue"])
            through_lane = []
            for _ in range(11):
                message = wait_until(lambda: lane.poll(0.2), "a record on the lane")
                through_lane.append(int(message.value()))
                lane.commit(message, asynchronous=False)
            assert sorted(through_lane) == [3, *range(10, 20)]
            assert session.acknowledge(each(shared.keys() - {3})) == 0
    finally:
        lane.close()
