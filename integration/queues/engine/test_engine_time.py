"""The engine when its clock jumps, and when its store is slow to load or to commit."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions

from integration.harness.clock import Clock
from integration.queues.queue_under_test import Queue, keep_working, record, store_of, texts

MONTH_S = 30 * 86400
# One failure would dead-letter a record.
STRICT = {"lease": "1s", "max_deliveries": 1}


@pytest.mark.parametrize("step_s", [MONTH_S, -MONTH_S])
def test_a_jump_of_the_clock_ends_no_lease_wait_or_life(kafka, start_holdfast, tmp_path, step_s):
    clock = Clock(tmp_path / "clock")
    rule = {"expire_after": "1h", "prefetch": 1, "backoff": {"first": "1h", "max": "1h"}}
    queue = Queue(kafka, start_holdfast(kafka, {"queue_defaults": rule}, env=clock.env))
    in_half_an_hour_ms = int(time.time() + 1800) * 1000
    queue.send([record("released"), record("held"), record("waiting")])
    queue.send([record("delayed", deliver_at=in_half_an_hour_ms)])
    with queue.worker() as worker:
        assert worker.settle(release=worker.take(1)) == 0
        assert texts(worker.take(1)) == ["held"]
        queue.wait_for(delayed=1, retrying=1, ready=1)

        clock.set(step_s)
        queue.holdfast.wait_for_log("the wall clock jumped")
        assert (worker.heartbeat(), worker.commit()) == (0, 0)
        queue.send([record("written since")])
        assert texts(worker.drain(2)) == ["waiting", "written since"]

        clock.set(0)
        queue.send([record("last")])
        assert texts(worker.drain(1)) == ["last"]
    queue.wait_for(accepted=4, delayed=1, retrying=1, failures=1, expired=0, dead_lettered=0)


def mirrored_floor(queue):
    wanted = [ConsumerGroupTopicPartitions(f"holdfast.{queue.group}")]
    (future,) = queue.kafka.admin.list_consumer_group_offsets(wanted).values()
    return future.result().topic_partitions[0].offset


def test_no_timer_runs_before_a_long_history_is_loaded(kafka, start_holdfast):
    config = {"queue_defaults": STRICT | {"lease": "1m", "prefetch": 5000}}
    queue = Queue(kafka, start_holdfast(kafka, config))
    queue.send(record(n) for n in range(5000))
    with queue.worker() as worker:
        done = worker.take(5000)[1::2]
        for start in range(0, len(done), 200):
            assert worker.settle(accept=done[start : start + 200]) == 0
        queue.holdfast.kill()

    queue.holdfast.write_config({"queue_defaults": STRICT | {"prefetch": 5000}})
    with store_of(queue) as store, ThreadPoolExecutor() as pool:
        store.execute("BEGIN IMMEDIATE")
        queue.holdfast.start()
        worker = queue.worker()
        working = pool.submit(keep_working, worker, lambda taken: len(taken) >= 2500)
        time.sleep(11)  # past a lease with its grace, and past the mirror's interval
        assert (working.done(), mirrored_floor(queue)) == (False, 0)
        store.execute("ROLLBACK")
        with worker.connection:
            assert sorted(map(int, texts(working.result()))) == list(range(0, 5000, 2))
    queue.wait_for(accepted=5000, failures=0, gone=0, dead_lettered=0)


def test_acks_pass_a_burst_of_large_records_while_the_store_is_slow(kafka, start_holdfast):
    config = {"queue_defaults": {"prefetch": 100}, "queue_limits": {"memory": "22MiB"}}
    queue = Queue(kafka, start_holdfast(kafka, config), replicas=1)
    queue.send(record(n) for n in range(5))
    with queue.worker() as acker, store_of(queue) as store:
        small = acker.take(5)
        store.execute("CREATE TABLE weights AS SELECT 1 AS n")
        store.executemany("INSERT INTO weights VALUES (?)", [(n,) for n in range(400)])
        store.execute(
            "CREATE TRIGGER slow BEFORE UPDATE ON spaces"
            " BEGIN SELECT sum(a.n * b.n) FROM weights a, weights b; END"
        )
        queue.send([record("x" * 500_000)] * 60)
        with queue.worker() as hoarder:
            hoard = hoarder.take(3)  # all the room that one worker gets
            queue.wait_for(ready=60 - len(hoard))
            assert [acker.settle(accept=[one]) for one in small] == [0] * 5
            queue.wait_for(accepted=5, in_flight=len(hoard))
            assert hoarder.commit() == 0
            hoarder.drain(60 - len(hoard))
    queue.wait_for(accepted=65, failures=0)
    kafka.admin.delete_topics([queue.topic])[queue.topic].result()
