"""What a lane does, one request at a time."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from integration.harness import messages, unique, wait_until
from integration.harness.api_keys import DESCRIBE_ACLS, LEAVE_GROUP
from integration.harness.errors import (
    FENCED_INSTANCE_ID,
    ILLEGAL_GENERATION,
    INVALID_REQUEST,
    OFFSET_OUT_OF_RANGE,
    REBALANCE_IN_PROGRESS,
    STALE_MEMBER_EPOCH,
    UNKNOWN_MEMBER_ID,
    UNRELEASED_INSTANCE_ID,
)
from integration.harness.raw import Connection
from integration.harness.wire import Writer
from integration.queues.workers import RawConsumerWorker, RawWorker, numbered, parse_deliveries

BRIEF, WIDE, PATIENT = unique("brief"), unique("wide"), unique("patient")
CONFIG = {
    "queue_defaults": {"prefetch": 4, "max_deliveries": 3, "backoff": {"first": "10ms"}},
    "queues": [
        {"group": BRIEF, "lease": "1s", "prefetch": 1},
        {"group": WIDE, "prefetch": 100},
        {"group": PATIENT, "prefetch": 2, "backoff": {"first": "1h", "max": "1h"}},
    ],
}
STALE = {RawWorker: ILLEGAL_GENERATION, RawConsumerWorker: STALE_MEMBER_EPOCH}

either_protocol = pytest.mark.parametrize("kind", [RawWorker, RawConsumerWorker])


@pytest.fixture(scope="module")
def server(kafka, module_holdfast):
    return module_holdfast(kafka, CONFIG)


@pytest.fixture(scope="module")
def four(kafka):
    """A topic of four records, which each test reads in a group of its own."""
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(4))
    return topic


@pytest.fixture
def new_worker(server, four):
    group = unique("g")

    def make(kind=RawWorker, topic=four, group=group, **options):
        return kind(server.bootstrap, group, topic, **options)

    return make


def values(deliveries):
    return sorted(delivery.value for delivery in deliveries)


def get_new_lane(worker):
    old = worker.lane
    if type(worker) is RawWorker:
        assert worker.heartbeat() == REBALANCE_IN_PROGRESS
        assert worker.join() == 0
    else:
        assert worker.heartbeat() == 0
    assert worker.lane != old


def dead_letters(kafka, topic, count):
    def enough():
        found = kafka.partitions(f"{topic}.dlq") and kafka.read_all(f"{topic}.dlq")
        return len(found) >= count and [message.value() for message in found]

    return wait_until(enough, "dead letters", interval=0.2)


@either_protocol
@pytest.mark.quick
def test_deliveries_are_numbered_and_name_their_origin(new_worker, kind):
    before_us = time.time_ns() // 1000
    with new_worker(kind) as worker:
        start = worker.position
        taken = worker.take(4)
    assert before_us <= start < 2**53
    assert [delivery.offset - start for delivery in taken] == [0, 1, 2, 3]
    assert taken[2].value == b"2"
    assert taken[2].headers == {
        "holdfast-partition": b"0",
        "holdfast-offset": b"2",
        "holdfast-deliveries": b"1",
    }


def test_each_group_gets_every_record_on_lanes_of_its_own(new_worker):
    with new_worker() as one, new_worker(group=unique("g")) as other:
        assert one.lane != other.lane
        assert values(one.take(4)) == values(other.take(4)) == numbered(4)


@either_protocol
def test_a_worker_that_leaves_frees_exactly_what_it_has_not_accepted(kafka, new_worker, kind):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(8))
    with new_worker(kind, topic) as leaver, new_worker(kind, topic) as stayer:
        held, kept = leaver.take(4), stayer.take(4)
        assert leaver.commit(held[1].offset) == 0
        assert leaver.leave() == 0
        assert leaver.commit() == UNKNOWN_MEMBER_ID
        lane = stayer.lane
        assert (stayer.heartbeat(), stayer.commit(), stayer.lane) == (0, 0, lane)
        assert values(stayer.drain(3)) == values(held[1:])
        assert values(held + kept) == numbered(8)
        assert stayer.poll() == []


def test_a_fetch_from_behind_is_served_again_and_every_position_is_the_ack_point(new_worker):
    with new_worker() as worker:
        taken = worker.take(4)
        assert worker.commit(taken[1].offset) == 0
        for offset in (taken[0].offset, 0):
            assert parse_deliveries(worker.fetch(offset).records) == taken[1:]
        positions = {worker.committed(), worker.list_offset(-1), worker.list_offset(-2)}
        assert positions == {taken[1].offset}
        assert worker.fetch(worker.position + 1).error == OFFSET_OUT_OF_RANGE


@pytest.mark.quick
def test_a_record_is_released_until_its_limit_and_a_rejected_one_is_not_retried(kafka, new_worker):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"fine", b"hopeless", b"failing"])
    with new_worker(topic=topic) as worker:
        taken = worker.take(3)
        assert worker.commit(taken[2].offset, "holdfast:reject\0") == 0
        assert worker.commit(metadata="holdfast:release") == 0
        for attempt in (2, 3):
            (again,) = worker.take(1)
            assert (again.value, again.deliveries) == (b"failing", attempt)
            assert worker.commit(metadata="holdfast:release") == 0
        assert dead_letters(kafka, topic, 2) == [b"hopeless", b"failing"]
        assert worker.poll() == []


def test_listed_verbs_touch_only_what_they_name(new_worker):
    with new_worker() as worker:
        first, second, third, fourth = worker.take(4)
        assert worker.settle(accept=[fourth], release=[second]) == 0
        (again,) = worker.take(1)
        assert again.value == second.value
        assert parse_deliveries(worker.fetch(first.offset).records) == [first, third, again]


@either_protocol
@pytest.mark.parametrize(
    ("ahead", "metadata", "error"),
    [(0, "holdfast:relase", INVALID_REQUEST), (1, "holdfast:release", OFFSET_OUT_OF_RANGE)],
)
def test_a_failed_verb_is_not_turned_into_an_accept(new_worker, kind, ahead, metadata, error):
    with new_worker(kind) as worker:
        worker.take(4)
        assert worker.commit(worker.position + ahead, metadata) == error
        assert worker.commit() == STALE[kind]
        get_new_lane(worker)
        assert values(worker.drain(4)) == numbered(4)


def test_a_release_that_auto_commit_has_overtaken_fails_loudly(server, new_worker):
    with new_worker() as worker:
        worker.take(4)
        assert worker.commit() == 0
        assert worker.commit(metadata="holdfast:release") == INVALID_REQUEST
        server.wait_for_log("turn auto-commit off", group=worker.group)


@either_protocol
def test_only_the_owner_commits_and_only_what_it_was_served(new_worker, kind):
    with new_worker(kind) as owner, new_worker(kind) as other:
        start = owner.position
        owner.take(4)
        other.lane, other.position = owner.lane, owner.position
        assert other.commit() == STALE[kind]
        other.member, other.generation = "", -1
        assert other.commit() == UNKNOWN_MEMBER_ID
        assert owner.commit(start - 1) == STALE[kind]
        assert owner.commit(owner.position + 1) == OFFSET_OUT_OF_RANGE
        assert owner.committed() == start
        assert owner.commit() == 0


def test_a_worker_whose_connections_close_is_lost_long_before_its_session_ends(server, new_worker):
    with new_worker() as killed:
        killed.take(4)
    with new_worker() as heir:
        assert [delivery.deliveries for delivery in heir.drain(4)] == [2] * 4
    assert server.logs("lost a worker", member=killed.member, cause="its connections closed")


def test_a_silent_worker_is_lost_when_its_session_ends(new_worker):
    with new_worker(session_ms=5000) as frozen, new_worker() as heir:
        wait_until(lambda: frozen.heartbeat() == 0 and frozen.poll())
        assert values(heir.drain(4)) == numbered(4)
        assert frozen.heartbeat() == UNKNOWN_MEMBER_ID


def test_a_lease_ends_unless_it_is_renewed(kafka, new_worker):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"renewed", b"stuck"])
    with (
        new_worker(topic=topic, group=BRIEF) as busy,
        new_worker(topic=topic, group=BRIEF) as stuck,
    ):
        assert values(busy.take(1) + stuck.take(1)) == [b"renewed", b"stuck"]

        def inherited():
            assert busy.commit(metadata="holdfast:renew") == 0
            return heir.poll(500)

        with new_worker(topic=topic, group=BRIEF) as heir:
            assert values(wait_until(inherited, interval=0)) == [b"stuck"]
        assert stuck.commit(metadata="holdfast:renew") == ILLEGAL_GENERATION
        assert busy.commit() == 0
        get_new_lane(stuck)


def test_an_ack_at_the_moment_of_expiry_counts(kafka, new_worker):
    topic = kafka.create_topic()
    # The lease and its grace end after 6 s. The first ack is surely early, and the last late.
    delays = [0, *(6 + step / 500 for step in range(-10, 10)), None]
    kafka.produce(topic, numbered(len(delays)))

    def race(delay):
        with new_worker(topic=topic, group=BRIEF) as worker:
            (job,) = worker.take(1)
            if delay is None:
                wait_until(worker.heartbeat)
            else:
                time.sleep(delay)
            return job.value, worker.commit()

    with ThreadPoolExecutor(len(delays)) as pool:
        outcomes = list(pool.map(race, delays))
    assert sorted(outcomes) == sorted((value, 0) for value in numbered(len(delays)))
    kafka.produce(topic, [b"the end"])
    with new_worker(topic=topic, group=BRIEF) as heir:
        assert values(heir.drain(1)) == [b"the end"]


def test_released_records_take_no_room_in_the_window(new_worker):
    with new_worker(group=PATIENT) as worker:
        assert worker.settle(release=worker.take(2)) == 0
        assert values(worker.take(2)) == [b"2", b"3"]


def test_workers_come_and_go_with_commits_pending(kafka, new_worker):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(600))
    seen = set()

    def churn(slot):
        while len(seen) < 600:
            # Its successor replaces it, whether or not the commit has been stored by then.
            with new_worker(topic=topic, instance=f"pod-{slot}") as worker:
                seen.update(values(worker.poll()))
                worker.connection.send(worker.commit_request(worker.position))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(4)))
    assert seen == set(numbered(600))


def test_a_connection_that_the_broker_closes_costs_its_worker_nothing(server, new_worker):
    with new_worker() as worker:
        worker.take(4)
        worker.connection.send(messages.Request(DESCRIBE_ACLS, 1, b""))
        worker.connection.wait_closed()
        worker.connection.close()
        with new_worker() as killed:
            pass
        server.wait_for_log("lost a worker", member=killed.member)
        worker.connection = Connection(server.bootstrap)
        assert worker.commit() == 0


def test_a_cooperative_rejoin_keeps_its_lane_and_an_eager_one_does_not(new_worker):
    with new_worker() as worker:
        lane, taken = worker.lane, worker.take(4)
        assert worker.join(keeping=True) == 0
        assert (worker.lane, worker.take(4)) == (lane, taken)
        assert worker.join() == 0
        assert worker.lane != lane
        assert values(worker.drain(4)) == numbered(4)


def test_a_static_member_replaces_its_former_self_at_once(new_worker):
    with new_worker(instance="pod-1") as old:
        old.take(4)
        with new_worker(instance="pod-1") as new:
            assert values(new.drain(4)) == numbered(4)
            assert (old.heartbeat(), old.join()) == (FENCED_INSTANCE_ID,) * 2
            assert old.commit(metadata="holdfast:renew") == FENCED_INSTANCE_ID


@either_protocol
def test_an_admin_client_removes_a_static_member_by_its_instance_id(new_worker, kind):
    with new_worker(kind, instance="pod-1") as worker, new_worker() as heir:
        worker.take(4)

        def remove(instance):
            body = Writer().string(worker.group).count(1).string("").string(instance)
            answer = heir.call(LEAVE_GROUP, 3, body)
            if error := answer.int16():
                return error
            assert (answer.count(), answer.string(), answer.string()) == (1, "", instance)
            return answer.int16()

        assert remove("pod-2") != 0
        assert worker.heartbeat() == 0
        assert remove("pod-1") == 0
        assert worker.heartbeat() == UNKNOWN_MEMBER_ID
        assert values(heir.drain(4)) == numbered(4)


def test_under_kip_848_an_instance_id_is_free_once_its_connection_closes(new_worker):
    twin = new_worker(RawConsumerWorker, instance="pod-1")
    with new_worker(RawConsumerWorker, instance="pod-1") as old:
        old.take(4)
        assert twin.join() == UNRELEASED_INSTANCE_ID
    wait_until(lambda: twin.join() == 0)
    with twin.connection:
        assert values(twin.drain(4)) == numbered(4)


def test_a_lane_that_is_given_up_under_kip_848_may_still_be_committed(kafka, new_worker):
    with new_worker(RawConsumerWorker) as worker:
        taken = worker.take(4)
        assert worker.heartbeat([f"{unique()}.queue"]) == 0
        assert worker.lanes == {}
        assert worker.commit(taken[2].offset) == 0
        assert worker.heartbeat() == 0
        with new_worker() as heir:
            assert values(heir.drain(2)) == values(taken[2:])


def test_a_parked_fetch_ends_for_a_record_and_for_a_request_behind_it(kafka, new_worker):
    topic = kafka.create_topic()
    with new_worker(topic=topic) as worker, new_worker(topic=topic) as fetcher:
        wait = {"partition": fetcher.lane, "max_wait_ms": 60_000}
        request = messages.fetch_request(fetcher.queue, fetcher.position, **wait)
        fetcher.connection.send(request)
        fetcher.connection.send(messages.metadata_request())
        assert messages.parse_fetch(fetcher.connection.receive()).records == b""
        assert messages.parse_metadata(fetcher.connection.receive()).brokers

        fetcher.connection.send(request)
        kafka.produce(topic, [b"late"])
        answer = messages.parse_fetch(fetcher.connection.receive())
        assert values(parse_deliveries(answer.records) or fetcher.take(1)) == [b"late"]
        assert worker.poll() == []


def test_an_answer_keeps_to_its_size_but_for_one_large_record(kafka, new_worker):
    topic = kafka.create_topic()
    sent = [b"x" * 900_000, *[b"y" * 1000] * 30]
    kafka.produce(topic, sent)
    with new_worker(topic=topic, group=WIDE) as worker:
        assert [len(d.value) for d in wait_until(lambda: worker.poll(max_bytes=10))] == [900_000]
        sizes = []
        while sum(sizes) < 30:
            sizes.append(len(worker.poll(max_bytes=5000)))
        assert max(sizes) == 4


def test_answers_that_are_not_read_stay_within_the_memory_limit(kafka, start_holdfast):
    topic, limit = kafka.create_topic(), 32 << 20
    kafka.produce(topic, [b"x" * 900_000] * 8)
    config = {"limits": {"memory": "32MiB", "frame": "8MiB"}, "queue_defaults": {"prefetch": 8}}
    holdfast = start_holdfast(kafka, config)
    with RawWorker(holdfast.bootstrap, unique("g"), topic) as worker:
        start = worker.position
        worker.take(8)
        options = {"partition": worker.lane, "max_bytes": limit, "max_wait_ms": 0}
        with ExitStack() as stack:
            for _ in range(24):
                deaf = stack.enter_context(Connection(holdfast.bootstrap))
                deaf.send(messages.fetch_request(worker.queue, start, **options))
                deaf.read_exactly(4)
                assert holdfast.metric("holdfast_memory_bytes") <= limit
            assert holdfast.metric("holdfast_memory_bytes") > limit / 2
            assert worker.heartbeat() == 0
        worker.position = start
        assert len(worker.drain(8)) == 8


def test_one_record_in_500_kills_its_worker_and_only_that_one_is_dead_lettered(kafka, new_worker):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(500))
    done = set()

    def work_until_killed():
        # A static member's death is known as soon as it starts again.
        with new_worker(topic=topic, group=WIDE, instance="pod") as worker:
            while batch := worker.poll(500):
                if b"250" in values(batch):
                    return False
                assert worker.commit() == 0
                done.update(values(batch))
        return len(done) == 499 and kafka.partitions(f"{topic}.dlq")

    wait_until(work_until_killed, timeout=120, interval=0)
    assert dead_letters(kafka, topic, 1) == [b"250"]
