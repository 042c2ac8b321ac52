"""Workers across a restart of holdfast, and lanes that change hands."""

import copy
import shutil
import time

from integration.harness import messages, unique, wait_until
from integration.harness.errors import (
    COORDINATOR_LOAD_IN_PROGRESS,
    COORDINATOR_NOT_AVAILABLE,
    GROUP_MAX_SIZE_REACHED,
    ILLEGAL_GENERATION,
    LEADER_NOT_AVAILABLE,
    NOT_LEADER_OR_FOLLOWER,
    REBALANCE_IN_PROGRESS,
    UNKNOWN_MEMBER_ID,
)
from integration.harness.raw import Connection
from integration.queues.workers import RawConsumerWorker, RawWorker, Worker, numbered


def test_after_acking_5_of_a_batch_of_100_the_other_95_come_once(kafka, start_holdfast):
    topic, group = kafka.create_topic(), unique("g")
    kafka.produce(topic, numbered(100))
    holdfast = start_holdfast(kafka, {"queue_defaults": {"prefetch": 100}})
    with RawWorker(holdfast.bootstrap, group, topic) as worker:
        assert worker.commit(worker.take(100)[5].offset) == 0
        holdfast.write_config({"queue_defaults": {"prefetch": 5}})
        holdfast.restart(kill=True)
    with RawWorker(holdfast.bootstrap, group, topic) as worker:
        assert sorted(int(delivery.value) for delivery in worker.drain(95)) == [*range(5, 100)]
        assert worker.poll() == []


def test_with_the_store_lost_an_old_lane_offset_accepts_nothing(kafka, start_holdfast):
    topic, group = kafka.create_topic(), unique("g")
    kafka.produce(topic, numbered(2))
    holdfast = start_holdfast(kafka, {"lanes": {"count": 1}})
    with RawWorker(holdfast.bootstrap, group, topic) as old:
        old.take(2)
        holdfast.kill()
    shutil.rmtree(holdfast.state_dir)
    holdfast.start()
    with RawWorker(holdfast.bootstrap, group, topic) as new:
        assert new.lane == old.lane
        start = new.position
        assert [delivery.value for delivery in new.take(2)] == numbered(2)
        assert new.commit(old.position) == ILLEGAL_GENERATION
        new.member = old.member
        assert new.commit(old.position) == UNKNOWN_MEMBER_ID
        assert new.committed() == start


def test_lanes_run_out_and_a_former_owner_gets_nothing_of_the_next(kafka, start_holdfast):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(2))
    holdfast = start_holdfast(kafka, {"lanes": {"count": 1}})
    second = RawConsumerWorker(holdfast.bootstrap, unique("g"), topic)
    with RawWorker(holdfast.bootstrap, unique("g"), topic) as first, second.connection:
        assert second.join() == GROUP_MAX_SIZE_REACHED
        assert "lanes.count" in second.message
        holdfast.wait_for_log("lanes.count", topic=first.queue)

        assert (first.leave(), second.join(), second.lane) == (0, 0, first.lane)
        second.take(2)
        assert first.poll() == []
        first.position = first.committed()
        assert first.poll() == []


def test_an_owner_that_keeps_an_old_position_is_given_a_new_start(kafka, holdfast):
    with RawWorker(holdfast.bootstrap, unique("g"), kafka.create_topic()) as worker:
        worker.position -= 1000

        def recalled():
            assert worker.poll(500) == []
            return worker.heartbeat() == REBALANCE_IN_PROGRESS

        wait_until(recalled, interval=0)


def test_a_pause_of_holdfast_ends_no_session_and_no_lease(kafka, start_holdfast):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(1))
    holdfast = start_holdfast(kafka, {"queue_defaults": {"lease": "1s"}})
    with RawWorker(holdfast.bootstrap, unique("g"), topic, session_ms=7000) as worker:
        wait_until(lambda: worker.heartbeat() == 0 and worker.poll())
        with holdfast.paused():
            time.sleep(8)
        assert (worker.poll(), worker.heartbeat(), worker.commit()) == ([], 0, 0)


def test_during_an_upgrade_workers_are_told_to_wait_for_the_state_folder(kafka, holdfast):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(1))
    old = copy.copy(holdfast)
    with Connection(holdfast.bootstrap) as unfinished:
        unfinished.api_versions()
        unfinished.send_bytes(messages.metadata_request().frame()[:-1])
        holdfast.process, holdfast.flags = None, ["--take-over"]
        holdfast.start()
        holdfast.wait_for_log("a new process has taken over")
        worker = RawWorker(holdfast.bootstrap, unique("g"), topic)
        assert worker.connection.metadata([worker.queue]).topics[0].error == LEADER_NOT_AVAILABLE
        assert worker.join() == COORDINATOR_LOAD_IN_PROGRESS
        assert worker.fetch(0).error == NOT_LEADER_OR_FOLLOWER
        worker.member = "of-the-old-process@holdfast"
        assert worker.sync().int16() == worker.heartbeat() == COORDINATOR_NOT_AVAILABLE
        worker.member = ""
    old.wait_exit()
    with worker.connection:
        wait_until(lambda: worker.join() == 0)
        assert worker.take(1)[0].value == b"0"


def test_a_stock_worker_carries_on_after_a_graceful_restart(kafka, start_holdfast):
    topic = kafka.create_topic()
    holdfast = start_holdfast(kafka)
    with Worker(holdfast.bootstrap, unique("g"), topic) as worker:
        for value in (b"before", b"after"):
            kafka.produce(topic, [value])
            message = worker.take()
            assert message.value() == value
            worker.settle(message)
            if value == b"before":
                holdfast.restart()
