"""The engine when its store, its process, its topic or its dead-letter topic fails."""

import shutil
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from confluent_kafka import Consumer, TopicPartition

from integration.harness import unique, wait_until
from integration.harness.secure import password
from integration.queues.queue_under_test import Queue, keep_working, record, store_of, texts

DEFAULTS = {"prefetch": 100, "backoff": {"first": "1h", "max": "1h"}}


@pytest.fixture
def make(kafka, start_holdfast):
    def start(defaults=None, **options):
        config = {"queue_defaults": DEFAULTS | (defaults or {})}
        return Queue(kafka, start_holdfast(kafka, config), **options)

    return start


def back_up(queue):
    copy = sqlite3.connect(":memory:")
    with store_of(queue) as store:
        store.backup(copy)
    return copy


def roll_back(queue, copy):
    with store_of(queue) as store, closing(copy):
        copy.backup(store)


def test_back_offs_delays_ids_and_key_order_survive_a_crash(make):
    queue = make({"order": "key"})
    far_ms = int(time.time() + 3600) * 1000
    queue.send([record("a0", "a"), record("a1", "a"), record("far", deliver_at=far_ms)])
    queue.send([record("first", id="x"), record("twin", id="x")])
    with queue.worker() as worker:
        a0, first = worker.take(2)
        assert worker.settle(release=[a0], accept=[first]) == 0
        queue.holdfast.restart(kill=True)
    queue.send([record("late twin", id="x"), record("a2", "a"), record("new", id="y")])
    with queue.worker() as worker:
        assert texts(worker.drain(1)) == ["new"]
    queue.wait_for(retrying=1, blocked=2, delayed=1, duplicates=2, ready=0)


def test_a_store_that_drops_a_commit_fails_the_next_ack_and_nothing_is_forgotten(make):
    queue = make()
    queue.send(record(n) for n in range(3))
    with queue.worker() as worker:
        first, second, _ = worker.take(3)
        copy = back_up(queue)
        assert worker.settle(accept=[first]) == 0
        roll_back(queue, copy)
        assert worker.settle(accept=[second]) != 0
        queue.holdfast.wait_for_log("rolled back", group=queue.group)
        assert texts(keep_working(worker, lambda taken: len(taken) >= 3)) == ["0", "1", "2"]


def test_a_lost_store_starts_at_the_mirror_and_an_old_one_does_not_undo_a_replay(make):
    queue = make()
    queue.send(record(n) for n in range(4))
    with queue.worker() as worker:
        taken = worker.take(4)
        assert worker.settle(accept=[taken[0], taken[1], taken[3]]) == 0
        queue.holdfast.stop()
    shutil.rmtree(queue.holdfast.state_dir)
    queue.holdfast.start()
    with queue.worker() as worker:
        assert texts(worker.drain(2)) == ["2", "3"]
        assert worker.leave() == 0

    copy = back_up(queue)
    queue.command("replay", "--offset", 1)
    queue.holdfast.kill()
    roll_back(queue, copy)
    queue.holdfast.start()
    with queue.worker() as worker:
        assert texts(worker.drain(3)) == ["1", "2", "3"]


def test_a_second_instance_refuses_a_queue_until_the_first_lets_go(kafka, make, start_holdfast):
    first = make()
    second = Queue(kafka, start_holdfast(kafka), first.group, first.topic)
    first.send([record("early")])
    late = second.worker()
    with first.worker() as worker, late.connection:
        worker.drain(1)
        late.join()
        assert "one instance" in second.warning("another holdfast")
        first.send([record("late")])
        first.holdfast.stop()
        assert texts(keep_working(late, bool)) == ["late"]


def test_acks_wait_for_a_slow_store_and_no_lease_runs_meanwhile(make):
    queue = make({"lease": "1s", "max_deliveries": 1, "prefetch": 1})
    queue.send([record("quick"), record("slow"), *[record("x" * 500_000)] * 40])
    with queue.worker() as acker, queue.worker() as waiter, ThreadPoolExecutor() as pool:
        acker.take(1)
        waiter.take(1)
        began = time.monotonic()
        while time.monotonic() - began < 7:  # past the lease and the lane's grace
            with store_of(queue) as store:
                store.execute("BEGIN IMMEDIATE")
                answer = pool.submit(acker.commit)
                time.sleep(3.5)
                assert waiter.heartbeat() == 0
                assert not answer.done()
            assert answer.result() == 0
            acker.take(1)
        assert waiter.commit() == 0
    queue.wait_for(failures=0)


def test_an_outage_of_the_store_does_not_shorten_a_back_off(make):
    queue = make({"backoff": {"first": "8s", "max": "8s"}})
    queue.send([record("released"), record("accepted")])
    with queue.worker() as worker, store_of(queue) as store:
        first, second = worker.take(2)
        released = time.monotonic()
        assert worker.settle(release=[first]) == 0
        store.execute(
            "CREATE TRIGGER out BEFORE UPDATE ON spaces BEGIN SELECT RAISE(FAIL, ''); END"
        )
        assert worker.settle(accept=[second]) != 0
        time.sleep(3)
        store.execute("DROP TRIGGER out")
        keep_working(worker, lambda taken: "released" in texts(taken))
        assert time.monotonic() - released > 7.9


def test_a_pause_of_holdfast_past_every_lease_costs_no_record(make):
    queue = make({"lease": "1s", "max_deliveries": 1})
    queue.send([record("healthy")])
    with queue.worker() as worker:
        worker.take(1)
        with queue.holdfast.paused():
            time.sleep(8)
        queue.holdfast.wait_for_log("queues were stalled")
        assert (worker.heartbeat(), worker.commit()) == (0, 0)
    queue.wait_for(accepted=1, failures=0)


def test_damaged_state_is_refused_and_can_be_deleted(make):
    queue = make()
    queue.send([record("job")])
    with queue.worker() as worker:
        worker.take(1)
        queue.holdfast.stop()
    with store_of(queue) as store:
        space = f"queue/{queue.topic}/{queue.group}".encode()
        where = "key = x'7000000001' AND space = (SELECT number FROM spaces WHERE name = ?)"
        assert store.execute(f"DELETE FROM entries WHERE {where}", [space]).rowcount == 1
    queue.holdfast.start()
    queue.warning("corrupt")
    queue.command("delete")
    with queue.worker() as worker:
        assert texts(worker.take(1)) == ["job"]


@pytest.mark.parametrize("is_running", [True, False], ids=["running", "down"])
def test_a_topic_that_is_re_created_and_regrows_is_delivered_from_its_start(
    kafka, make, is_running
):
    queue = make()
    queue.send(record("old") for _ in range(3))
    with queue.worker() as worker:
        assert worker.commit(worker.take(3)[2].offset) == 0
        assert worker.leave() == 0
    if not is_running:
        queue.holdfast.stop()
    kafka.delete_topic(queue.topic)
    kafka.create_topic(queue.topic)
    queue.send(record(n) for n in range(5))
    if not is_running:
        plain = Consumer({**kafka.client_config(), "group.id": queue.group})
        plain.commit(offsets=[TopicPartition(queue.topic, 0, 4)], asynchronous=False)
        plain.close()
        queue.holdfast.start()
    queue.holdfast.wait_for_log("rewound a queue", group=queue.group)
    with queue.worker() as worker:
        assert texts(worker.drain(5)) == [str(n) for n in range(5)]
    queue.wait_for(gone=1, rewinds=1)


def test_retention_is_announced_and_what_it_takes_is_counted(kafka, make):
    queue = make(config={"retention.ms": 36_000_000})
    nine_hours_ago_ms = int(time.time() - 9 * 3600) * 1000
    queue.send([*[{"value": "old", "timestamp": nine_hours_ago_ms}] * 3, record("young")])
    with queue.worker() as worker:
        assert worker.settle(release=worker.take(4)) == 0
        queue.warning("retention is about to delete")
        wait_until(lambda: queue.metric("at_risk_records") == 3)

        (future,) = kafka.admin.delete_records([TopicPartition(queue.topic, 0, 3)]).values()
        future.result()
        queue.holdfast.wait_for_log("gone from the log", group=queue.group, count=3)
        queue.send([record("next")])
        assert texts(worker.drain(1)) == ["next"]
    queue.wait_for(gone=3, retrying=1)


def test_the_first_fifth_of_a_log_that_is_trimmed_by_size_is_at_risk(kafka, make):
    queue = make(config={"retention.bytes": 1 << 30})
    queue.send(record(n) for n in range(11))
    (future,) = kafka.admin.delete_records([TopicPartition(queue.topic, 0, 1)]).values()
    future.result()
    with queue.worker() as worker:
        worker.take(1)  # on a topic that has lost records, its fetch says where the queue starts
        queue.warning("retention is about to delete")
        queue.wait_for(at_risk=2, gone=0)


def test_a_dead_letter_that_does_not_fit_waits_while_the_rest_flows(kafka, make):
    queue = make()
    letters = kafka.create_topic(
        f"{queue.topic}.dlq", config={"max.message.bytes": 1000, "retention.ms": -1}
    )
    large = " ".join(str(n * n) for n in range(2000))
    queue.send([record(large), record("small"), record("good")])
    with queue.worker() as worker:
        *bad, good = worker.take(3)
        assert worker.settle(reject=bad, accept=[good]) == 0
        assert "too large" in queue.warning("dead letters wait")
        queue.wait_for(dead_lettered=1, dead_letters_unwritten=1, accepted=1)
        queue.holdfast.restart(kill=True)
    assert queue.wait_for(dead_letters_unwritten=1)["partitions"][0]["floor"] == 0

    kafka.set_config(letters, "max.message.bytes", "100000")
    assert {letter.value().decode() for letter in queue.dead_letters(2)} == {"small", large}
    queue.wait_for(warnings=[])


def test_dead_letters_wait_for_a_topic_that_is_compacted_or_cannot_be_named(kafka, make):
    compacted = make()
    kafka.create_topic(f"{compacted.topic}.dlq", config={"cleanup.policy": "compact"})
    long = Queue(kafka, compacted.holdfast, topic=kafka.create_topic(unique().ljust(246, "x")))
    for queue, cause in [(compacted, "it is compacted"), (long, "so long a name")]:
        queue.send([record("bad", "key")])
        with queue.worker() as worker:
            assert worker.settle(reject=worker.take(1)) == 0
        queue.warning(cause)
        queue.wait_for(dead_letters_unwritten=1, dead_lettered=0)
    kafka.set_config(f"{compacted.topic}.dlq", "cleanup.policy", "delete")
    assert len(compacted.dead_letters(1)) == 1


def test_each_right_that_holdfast_lacks_is_named_and_costs_nothing(secure_kafka, start_holdfast):
    credentials = secure_kafka.credentials("bob", "SASL_PLAINTEXT", "PLAIN")
    config = {"upstream": {"credentials": credentials}, "queue_defaults": DEFAULTS}
    queue = Queue(secure_kafka, start_holdfast(secure_kafka.address("SASL_PLAINTEXT"), config))
    queue.send([record("bad"), record("good")])
    secure_kafka.allow("alice", ["read"], topic=queue.topic, group=queue.group)
    secure_kafka.allow("bob", ["read", "describe_configs"], topic=queue.topic)
    secure_kafka.allow("bob", ["describe"], group=queue.group)
    worker = queue.worker(login=("alice", password("alice")))
    with worker.connection:
        worker.join()
        assert "upstream.credentials" in queue.warning("Group authorization failed")
        secure_kafka.allow("bob", ["read"], group=f"holdfast.{queue.group}")
        wait_until(lambda: worker.join() == 0 and worker.lanes)
        bad, good = worker.take(2)
        assert worker.settle(reject=[bad], accept=[good]) == 0

    secure_kafka.allow("bob", ["describe"], topic=f"{queue.topic}.dlq")
    queue.warning("cannot create it: Broker: Topic authorization failed")
    secure_kafka.allow("bob", ["create"], topic=f"{queue.topic}.dlq")
    queue.warning(".dlq: Broker: Topic authorization failed")
    secure_kafka.allow("bob", ["write"], topic=f"{queue.topic}.dlq")
    assert [letter.value() for letter in queue.dead_letters(1)] == [b"bad"]
