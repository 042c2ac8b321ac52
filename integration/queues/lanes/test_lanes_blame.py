"""No record pays for what another topic's jobs, or the store, did to its worker."""

import copy
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from integration.harness import messages, wait_until
from integration.harness.api_keys import FETCH
from integration.harness.errors import ILLEGAL_GENERATION
from integration.harness.raw import Connection
from integration.harness.wire import Writer
from integration.queues.queue_under_test import Queue, keep_working, record, store_of, texts
from integration.queues.workers import RawWorker

CONFIG = {"queue_defaults": {"prefetch": 1, "lease": "1s", "max_deliveries": 1}}


@pytest.fixture(scope="module")
def server(kafka, module_holdfast):
    return module_holdfast(kafka, CONFIG)


def two_queues(kafka, server):
    first = Queue(kafka, server)
    return first, Queue(kafka, server, first.group)


def join_both(stack, queues, **options):
    """One member, as a RawWorker for each of its lanes."""
    member = queues[0].worker(**options)
    stack.enter_context(member.connection)
    assert member.join([f"{queue.topic}.queue" for queue in queues]) == 0
    views = [copy.copy(member) for _ in queues]
    for view, queue in zip(views, queues, strict=True):
        view.queue = f"{queue.topic}.queue"
        view.lane = member.lanes[view.queue]
        view.position = view.committed()
    return views


def test_poison_in_one_topic_takes_no_record_of_another_with_it(kafka, server):
    poisoned, healthy = queues = two_queues(kafka, server)
    poisoned.send([record("poison")])
    healthy.send([record("neighbour")])

    # A static member's death is known as soon as it starts again.
    with ExitStack() as stack:
        assert [texts(lane.take(1)) for lane in join_both(stack, queues, instance="pod")] == [
            ["poison"],
            ["neighbour"],
        ]
        first, second = join_both(stack, queues, instance="pod")
        assert [queue.show()["failures"] for queue in queues] == [0, 0]
        assert texts(first.take(1)) == ["poison"]
        assert second.poll() == []

        # The end of the trial must not hand the neighbour to a fetch of the worker that died.
        body = Writer().int32(-1).int32(60_000).int32(1).int32(1 << 20).int8(0).count(2)
        for lane in (first, second):
            body.string(lane.queue).count(1).int32(lane.lane).int64(lane.position).int32(1 << 20)
        parked = stack.enter_context(Connection(server.bootstrap))
        parked.fetch(first.queue, first.position, partition=first.lane, max_wait_ms=0)
        parked.fetch(second.queue, second.position, partition=second.lane, max_wait_ms=0)
        parked.send(messages.request(FETCH, 4, body))
        _, second = join_both(stack, queues, instance="pod")
        assert texts(second.drain(1)) == ["neighbour"]
    assert [letter.value() for letter in poisoned.dead_letters(1)] == [b"poison"]
    healthy.wait_for(accepted=1, failures=0)


def test_a_lease_allows_for_the_jobs_of_the_workers_other_topics(kafka, server):
    waiting, busy = queues = two_queues(kafka, server)
    waiting.send([record("waits"), record("witness")])
    busy.send(record(n) for n in range(9))
    with ExitStack() as stack, waiting.worker() as witness:
        first, second = join_both(stack, queues)
        second.take(1)
        first.take(1)
        assert second.commit() == 0
        second.drain(8)
        witness.take(1)
        wait_until(witness.heartbeat, "a lease that began later to end")
        assert first.commit() == 0


def test_a_session_does_not_end_while_its_heartbeats_wait_behind_the_store(kafka, server):
    queue = Queue(kafka, server)
    queue.send([record("job")])
    witness = queue.worker(session_ms=2000)
    with queue.worker() as worker, witness.connection, ThreadPoolExecutor() as pool:
        worker.take(1)
        with store_of(queue) as store:
            store.execute("BEGIN IMMEDIATE")
            worker.session_ms = 1500
            assert worker.join(keeping=True) == 0
            answer = pool.submit(worker.commit)
            assert witness.join() == 0
            server.wait_for_log("lost a worker", member=witness.member)
        assert answer.result() == 0
        assert not server.logs("lost a worker", member=worker.member)


def test_an_ack_at_expiry_that_the_store_fails_locks_no_record(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, {"queue_defaults": {"prefetch": 1, "lease": "1s"}})
    topic = kafka.create_topic()
    kafka.produce(topic, [b"job"])
    # The lease and its grace end after 6 s. A failure takes down a whole queue, so each has one.
    delays = [0, 5.99, 6, 6.01, None]
    queues = [Queue(kafka, holdfast, topic=topic) for _ in delays]

    def race(worker: RawWorker, renewed, delay):
        if delay is None:
            wait_until(worker.heartbeat)
        else:
            time.sleep(max(0, renewed + delay - time.monotonic()))
        return worker.commit()

    with (
        ExitStack() as stack,
        store_of(queues[0]) as store,
        ThreadPoolExecutor(len(delays)) as pool,
    ):
        workers = [stack.enter_context(queue.worker()) for queue in queues]
        for queue in queues:
            queue.wait_for(workers=1)
        renewals = []
        for worker in workers:
            held = worker.take(1)
            renewals.append(time.monotonic())
            assert worker.settle(renew=held) == 0
        store.execute(
            "CREATE TRIGGER full BEFORE INSERT ON entries BEGIN SELECT RAISE(FAIL, ''); END"
        )
        assert set(pool.map(race, workers, renewals, delays)) == {ILLEGAL_GENERATION}

        store.execute("DROP TRIGGER full")
        for queue, worker in zip(queues, workers, strict=True):
            assert texts(keep_working(worker, bool)) == ["job"]
            queue.wait_for(accepted=1, in_flight=0, ready=0, retrying=0)
