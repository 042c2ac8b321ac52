"""A store that is down, silent, refused or failed over."""

import re
import signal
import sqlite3
from contextlib import closing

import pytest

from integration.harness import Redis, SentinelRedis, raw, unique, wait_until
from integration.harness.errors import (
    COORDINATOR_LOAD_IN_PROGRESS,
    COORDINATOR_NOT_AVAILABLE,
    ILLEGAL_GENERATION,
    NOT_COORDINATOR,
    NOT_LEADER_OR_FOLLOWER,
)
from integration.harness.redis import RedisError
from integration.harness.small_disk import small_disk
from integration.harness.support import DAY
from integration.ledger.changes import retention_request
from integration.queues.workers import RawWorker, numbered
from integration.store.status import store_status, wait_for_store, wait_for_warning

RETRIABLE = {COORDINATOR_LOAD_IN_PROGRESS, COORDINATOR_NOT_AVAILABLE, NOT_COORDINATOR}


def assert_relays_and_forces_acks(kafka, holdfast):
    topic = kafka.create_topic(assignment=[[1]])
    before = holdfast.metric("holdfast_guard_writes_total", verdict="forced")
    with raw.Connection(holdfast.broker_address(1)) as connection:
        assert connection.produce(topic, [b"x"], acks=1).error == 0
        assert connection.fetch(topic).error == 0
    assert holdfast.metric("holdfast_guard_writes_total", verdict="forced") == before + 1


def join_and_take(worker, count):
    """As a client does, which joins again whenever it is told to."""
    taken = wait_until(
        lambda: worker.join() == 0 and worker.take(count), "deliveries", ignore=(AssertionError,)
    )
    return [delivery.value for delivery in taken]


def watching(start_redis, server, epoch):
    config = {
        "sentinel monitor m": f"{server.host} {server.port} 1",
        "sentinel config-epoch m": epoch,
    }
    return start_redis(config, sentinel=True)


def fall_silent(redis):
    """Returns once a call has hung for so long that each periodic one has been made."""
    redis.call("CLIENT", "PAUSE", 600_000, "WRITE")
    hung = re.compile(r" idle=([2-9]|\d\d+) flags=b .* cmd=evalsha ")
    wait_until(lambda: hung.search(redis.call("CLIENT", "LIST")), "calls to hang")


def test_with_redis_down_from_the_start_or_later_only_queues_wait(kafka, redis, start_holdfast):
    topic, group = kafka.create_topic(), unique("g")
    kafka.produce(topic, numbered(1))
    redis.kill()
    holdfast = start_holdfast(kafka, {"store": redis.settings})
    wait_for_warning(holdfast, f"cannot reach Redis at {redis.address}")
    assert holdfast.metric("holdfast_store_up") == 0
    assert_relays_and_forces_acks(kafka, holdfast)
    worker = RawWorker(holdfast.bootstrap, group, topic)
    with worker.connection:
        if (error := worker.join()) == 0:
            fetched = worker.fetch(worker.position, max_wait_ms=200)
            assert fetched.error in {0, NOT_LEADER_OR_FOLLOWER} and not fetched.values
        assert error in {0, *RETRIABLE}

        redis.start()
        assert join_and_take(worker, 1) == numbered(1)

        redis.kill()
        assert worker.commit() in {ILLEGAL_GENERATION, *RETRIABLE}  # which says to join again
        assert_relays_and_forces_acks(kafka, holdfast)

    redis.start()
    worker = RawWorker(holdfast.bootstrap, group, topic)
    with worker.connection:
        assert join_and_take(worker, 1) == numbered(1)
        assert worker.commit() == 0
    wait_until(lambda: holdfast.metric("holdfast_store_up") == 1)
    assert holdfast.metric("holdfast_store_failures_total") > 0
    assert holdfast.metric("holdfast_store_commit_duration_seconds_count") > 0


def test_a_silent_redis_holds_up_no_event_loop(kafka, redis, start_holdfast):
    redis.pause()
    holdfast = start_holdfast(kafka, {"store": {**redis.settings, "timeout": "200ms"}})
    wait_for_warning(holdfast, "did not answer within 200 ms")

    # With the longest timeout, a call on an event loop would outlast the test's own.
    holdfast.reload({"store": {**redis.settings, "timeout": "60s"}})
    holdfast.wait_for_log("reloaded the configuration")
    redis.resume()
    wait_for_store(holdfast, up=True)
    topic = kafka.create_topic(config={"retention.ms": 2 * DAY})
    redis.pause()
    try:
        worker = RawWorker(holdfast.bootstrap, unique("g"), topic)
        with raw.Connection(holdfast.bootstrap) as admin, worker.connection:
            admin.send(retention_request(topic, DAY))
            worker.join()
            assert_relays_and_forces_acks(kafka, holdfast)
    finally:
        redis.resume()


def test_on_a_full_disk_no_ack_is_confirmed_and_none_is_lost(kafka, tmp_path, start_holdfast):
    topic, group = kafka.create_topic(), unique("g")
    kafka.produce(topic, numbered(1))
    with (
        small_disk(tmp_path / "disk") as disk,
        Redis(tmp_path / "redis", {"dir": tmp_path / "disk"}, prefix=disk.prefix) as redis,
    ):
        holdfast = start_holdfast(kafka, {"store": redis.start().settings})
        with RawWorker(holdfast.bootstrap, group, topic) as worker:
            worker.take(1)
            assert worker.commit() == 0
            kafka.produce(topic, [b"unconfirmed"])
            worker.take(1)
            disk.fill()
            # The last block of the file may have had room.
            with pytest.raises((RedisError, OSError)):
                redis.call("SET", "other", "x" * 8192)
            assert worker.commit() != 0
        wait_for_store(holdfast, up=False)
        disk.free()
        redis.kill()
        redis.start()
        worker = RawWorker(holdfast.bootstrap, group, topic)
        with worker.connection:
            assert join_and_take(worker, 1) == [b"unconfirmed"]
        holdfast.stop()


def test_a_newer_redis_store_is_refused_and_left_untouched(kafka, redis, start_holdfast):
    redis.call("SET", "holdfast:store", "holdfast-store 2 more")
    before = redis.contents()
    holdfast = start_holdfast(kafka, {"store": redis.settings})
    wait_for_warning(holdfast, "has format 2, and this holdfast reads up to 1")
    assert_relays_and_forces_acks(kafka, holdfast)
    holdfast.stop()
    assert redis.contents() == before


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("CREATE TABLE recipes (name)", "another program's database"),
        (f"PRAGMA application_id = {0x486F6C64}; PRAGMA user_version = 2", "has format 2"),
    ],
)
def test_so_is_a_foreign_or_newer_file(kafka, start_holdfast, sql, cause):
    holdfast = start_holdfast(kafka, start=False)
    holdfast.state_dir.mkdir()
    file = holdfast.state_dir / "store.db"
    with closing(sqlite3.connect(file)) as database:
        database.executescript(sql)
    before = file.read_bytes()
    wait_for_warning(holdfast.start(), cause)
    assert_relays_and_forces_acks(kafka, holdfast)
    holdfast.stop()
    assert file.read_bytes() == before


def test_a_dead_master_is_followed_by_its_replica(kafka, tmp_path_factory, start_holdfast):
    topic, group = kafka.create_topic(), unique("g")
    kafka.produce(topic, numbered(1))
    folder = tmp_path_factory.mktemp("redis")
    with SentinelRedis(folder, [{"password": "a"}] * 2, [{"password": "b"}]) as redis:
        master, replica = redis.start().servers
        holdfast = start_holdfast(kafka, {"store": redis.settings})
        worker = RawWorker(holdfast.bootstrap, group, topic)
        with worker.connection:
            assert join_and_take(worker, 1) == numbered(1)
            assert (worker.commit(), worker.leave()) == (0, 0)
        written = int(master.info()["master_repl_offset"])
        wait_until(lambda: int(replica.info()["master_repl_offset"]) >= written)
        store_id = store_status(holdfast)["id"]

        master.kill()
        wait_for_store(holdfast, address=replica.address, up=True, id=store_id)
        kafka.produce(topic, [b"next"])
        worker = RawWorker(holdfast.bootstrap, group, topic)
        with worker.connection:
            assert join_and_take(worker, 1) == [b"next"]
        holdfast.stop()


def test_a_stale_sentinel_does_not_lead_back_to_an_old_master(kafka, start_redis, start_holdfast):
    """Each Sentinel watches one side of a partition, and both servers call themselves master."""
    old, new = start_redis(), start_redis()
    stale, current = watching(start_redis, old, 1), watching(start_redis, new, 2)
    current.kill()
    url = f"redis://{stale.address},{current.address}"
    holdfast = start_holdfast(kafka, {"store": {"url": url, "sentinel": {"master": "m"}}})
    wait_for_store(holdfast, address=old.address, up=True)
    wait_for_warning(holdfast, f"cannot reach Sentinel at {current.address}")

    current.start()
    wait_for_store(holdfast, address=new.address, up=True, warnings=[])
    current.kill()
    wait_for_warning(holdfast, f"Sentinel at {current.address}")
    assert store_status(holdfast)["address"] == new.address

    stale.kill()
    wait_for_warning(holdfast, "no Sentinel names the master m")
    wait_for_store(holdfast, address=new.address, up=True)


def test_neither_a_failover_nor_a_stop_waits_for_a_silent_master(
    kafka, start_redis, start_holdfast
):
    """What only this instance knows must reach the new master before others judge changes there."""
    old, new = start_redis(), start_redis()
    stale, current = watching(start_redis, old, 1), watching(start_redis, new, 2)
    current.kill()
    url = f"redis://{stale.address},{current.address}"
    store = {"url": url, "sentinel": {"master": "m"}, "timeout": "60s"}
    holdfast = start_holdfast(kafka, {"store": store})
    holdfast.wait_for_log("scanned the cluster")

    fall_silent(old)
    current.start()
    wait_until(lambda: new.call("EXISTS", "holdfast:head:ledger"), "the ledger", timeout=30)

    fall_silent(new)
    holdfast.send_signal(signal.SIGTERM)
    holdfast.wait_exit(timeout=30)
