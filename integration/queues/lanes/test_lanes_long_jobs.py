"""A worker that lives keeps its job, however its library behaves meanwhile."""

import asyncio
import time

import pytest
from aiokafka import AIOKafkaConsumer

from integration.harness import unique, wait_until
from integration.harness.errors import ILLEGAL_GENERATION, INVALID_REQUEST
from integration.queues.queue_under_test import Queue, keep_working, record, texts
from integration.queues.workers import RawConsumerWorker, RawWorker, Worker

ADAPTIVE, BRIEF = unique("adaptive"), unique("brief")
CONFIG = {
    "queue_defaults": {"prefetch": 4, "backoff": {"first": "10ms"}},
    "queues": [{"group": ADAPTIVE, "prefetch": "auto"}, {"group": BRIEF, "lease": "1s"}],
}


@pytest.fixture(scope="module")
def server(kafka, module_holdfast):
    return module_holdfast(kafka, CONFIG)


@pytest.fixture
def queue(kafka, server):
    return Queue(kafka, server)


def outlast_a_session(queue):
    """Returns once a session of 2 s, which begins now, has timed out."""
    with queue.worker(session_ms=2000) as witness:
        queue.holdfast.wait_for_log("lost a worker", member=witness.member)


def silent_worker(queue):
    """It sends no heartbeat during a job, as kafkajs does not. Its session is short from now on."""
    worker = queue.worker(software="unknown")
    assert worker.join() == 0
    worker.take(1)
    worker.session_ms = 1900
    assert worker.join(keeping=True) == 0
    return worker


def test_a_silent_worker_keeps_its_job_for_as_long_as_it_is_connected(queue):
    queue.send([record("job")])
    worker = silent_worker(queue)
    with worker.connection:
        outlast_a_session(queue)
        assert worker.heartbeat() == 0
        outlast_a_session(queue)
        queue.wait_for(in_flight=1, deliveries=1)
    with queue.worker() as heir:
        assert texts(heir.take(1)) == ["job"]


def test_a_silent_worker_keeps_its_job_no_longer_than_the_lease(kafka, server):
    queue = Queue(kafka, server, BRIEF)
    queue.send([record("job")])
    worker = silent_worker(queue)
    with worker.connection, queue.worker() as heir:
        assert texts(heir.take(1)) == ["job"]
        server.wait_for_log("lost a worker", member=worker.member)


def test_a_job_that_outlasts_max_poll_interval_runs_once_and_those_behind_it_move_on(queue):
    queue.send(record(value) for value in ("long", "a", "b"))
    config = {
        "max.poll.interval.ms": 6000,
        "session.timeout.ms": 6000,
        "heartbeat.interval.ms": 500,
    }
    with Worker(queue.holdfast.bootstrap, queue.group, queue.topic, config=config) as worker:
        job = worker.take()
        queue.wait_for(in_flight=3)
        with queue.worker() as idle:
            assert texts(idle.drain(2)) == ["a", "b"]
            queue.holdfast.wait_for_log("outlasts max.poll.interval.ms", group=queue.group)
            assert idle.poll() == []
        worker.consumer.commit(job, asynchronous=False)
    queue.wait_for(accepted=3, in_flight=0, ready=0, failures=0, workers=0)


@pytest.mark.parametrize("kind", [RawWorker, RawConsumerWorker])
def test_a_job_whose_worker_has_left_is_free_once_that_worker_joins_again(queue, kind):
    """Java sends no commit after max.poll.interval.ms, so whether the job succeeded is unknown."""
    queue.send([record("job")])
    with kind(queue.holdfast.bootstrap, queue.group, queue.topic, max_poll_ms=0) as worker:
        worker.take(1)
        assert worker.leave() == 0
        with queue.worker() as idle:
            assert idle.poll() == []
            worker.member = ""
            assert worker.join() == 0
            assert texts(idle.take(1)) == ["job"]


def lose_lane(worker):
    """Leaves it with a new lane, and the old one's number and position."""
    old = worker.lane, worker.position
    assert worker.join() == 0
    worker.lane, worker.position = old


@pytest.mark.parametrize("member", ["new", "old", "none"])
def test_a_late_accept_counts_under_any_member_id(queue, member):
    queue.send([record("done"), record("not done")])
    with queue.worker() as worker:
        _, second = worker.take(2)
        lose_lane(worker)
        if member != "new":
            assert worker.leave() == 0
        if member == "none":
            worker.member, worker.generation = "", -1
        assert worker.commit(second.offset) == 0
        with queue.worker() as heir:
            assert texts(heir.drain(1)) == ["not done"]
    queue.wait_for(accepted=2, in_flight=0, ready=0)


def test_a_late_accept_counts_even_if_the_next_worker_fails_the_job(queue):
    queue.send([record("job")])
    with queue.worker() as worker, queue.worker() as heir:
        worker.take(1)
        lose_lane(worker)
        heir.take(1)
        assert worker.commit() == 0
        assert heir.commit(metadata="holdfast:reject") == 0
        queue.wait_for(accepted=1, in_flight=0, ready=0, dead_lettered=0)


@pytest.mark.parametrize("verb", ["release", "reject", "relaese"])
def test_a_late_failure_is_not_turned_into_an_accept(queue, verb):
    queue.send([record("failed")])
    with queue.worker() as worker:
        worker.take(1)
        lose_lane(worker)
        assert worker.commit(metadata=f"holdfast:{verb}") in (ILLEGAL_GENERATION, INVALID_REQUEST)
        assert worker.commit() == ILLEGAL_GENERATION
        queue.wait_for(accepted=0, ready=1)


def test_another_group_cannot_accept_late(kafka, queue):
    queue.send([record("job")])
    stranger = Queue(kafka, queue.holdfast, topic=queue.topic).worker()
    with queue.worker() as worker, stranger:
        worker.take(1)
        lose_lane(worker)
        stranger.lane, stranger.position = worker.lane, worker.position
        assert stranger.commit() == ILLEGAL_GENERATION
        queue.wait_for(accepted=0, ready=1)


# These two depend on commits that are on time to a tenth of a second, so they want a quiet machine.

JOBS = ["long", "a", "b", "c", "d"]
WARM_UP = 2  # jobs whose commits show when the timer fires


@pytest.mark.campaign
@pytest.mark.parametrize(
    "options",
    [{}, {"partition.assignment.strategy": "cooperative-sticky"}, {"group.protocol": "consumer"}],
    ids=["eager", "cooperative", "kip-848"],
)
def test_what_waits_behind_a_long_job_in_librdkafka_goes_to_an_idle_worker(kafka, server, options):
    queue = Queue(kafka, server, ADAPTIVE)
    config = {"enable.auto.commit": True, **options}
    with Worker(server.bootstrap, queue.group, queue.topic, config=config) as worker:
        for done in range(1, WARM_UP + 1):
            queue.send([record("quick")])
            worker.take()
            queue.wait_for(accepted=done)
        queue.send(map(record, JOBS))
        assert worker.take().value() == b"long"
        queue.wait_for(deliveries=WARM_UP + len(JOBS))
        with queue.worker() as idle:
            assert texts(keep_working(idle, lambda done: len(done) >= 3)) == ["b", "c", "d"]
            time.sleep(50)  # the job goes on for longer than a session
            assert idle.poll() == []
        assert worker.take().value() == b"a"
        wait_until(
            lambda: worker.poll() is None and queue.show()["accepted"] == WARM_UP + len(JOBS)
        )
        assert worker.poll(2) is None
    queue.wait_for(accepted=WARM_UP + len(JOBS), failures=0)


@pytest.mark.campaign
def test_what_waits_behind_a_long_job_in_aiokafka_goes_to_an_idle_worker(kafka, server):
    queue = Queue(kafka, server, ADAPTIVE)
    queue.send(map(record, JOBS[:2]))

    def work_beside_it():
        with queue.worker() as idle:
            return texts(keep_working(idle, bool))

    async def work():
        names = {"bootstrap_servers": server.bootstrap, "group_id": queue.group}
        async with AIOKafkaConsumer(f"{queue.topic}.queue", **names) as consumer:
            assert (await consumer.getone()).value == b"long"
            assert await asyncio.to_thread(work_beside_it) == ["a"]
            queue.send([record("later")])
            assert (await asyncio.wait_for(consumer.getone(), 60)).value == b"later"

    asyncio.run(work())
    queue.wait_for(accepted=3, in_flight=0, ready=0, failures=0)
