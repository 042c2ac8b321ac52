"""The adaptive window, with stock clients at their default settings and in real time."""

import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from integration.harness import run_java, unique, wait_until
from integration.harness.errors import REBALANCE_IN_PROGRESS
from integration.queues.workers import RawWorker, Worker, numbered

CLIENTS = [(name, kind) for name in ("librdkafka", "java") for kind in ("classic", "consumer")]


def work(client, protocol, holdfast, group, topic, job_ms, seconds):
    """When each job began and ended."""
    if client == "java":
        arguments = (holdfast.bootstrap, group, topic, protocol, job_ms, seconds)
        lines = run_java(Path(__file__).parent / "PacedWorker.java", *arguments).stdout.splitlines()
        return [tuple(map(float, line.split())) for line in lines]
    jobs, start = [], time.monotonic()
    config = {"enable.auto.commit": True, "group.protocol": protocol}
    with Worker(holdfast.bootstrap, group, topic, config=config) as worker:
        while time.monotonic() - start < seconds:
            if worker.poll() is not None:
                began = time.monotonic() - start
                time.sleep(job_ms / 1000)
                jobs.append((began, time.monotonic() - start))
    return jobs


def test_a_2_s_worker_never_holds_more_than_8(kafka, holdfast):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(200))
    groups = {unique(f"{name}-{kind}"): (name, kind) for name, kind in CLIENTS}
    most = dict.fromkeys(groups, 0)
    with ThreadPoolExecutor(len(groups)) as pool:
        runs = [pool.submit(work, *how, holdfast, g, topic, 2000, 24) for g, how in groups.items()]

        def watch():
            for name, labels, held in holdfast.metrics().samples:
                if name == "holdfast_queue_in_flight_records":
                    most[labels["group"]] = max(most[labels["group"]], held)
            return all(future.done() for future in runs)

        wait_until(watch, timeout=200, interval=0.2)
    print(most)
    assert all(future.result() for future in runs)
    assert 2 <= min(most.values()) <= max(most.values()) <= 8
    assert not holdfast.logs("took a lane back")


def test_the_window_opens_for_a_worker_that_commits_promptly(kafka, holdfast):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(3000))
    with RawWorker(holdfast.bootstrap, unique("g"), topic) as worker:
        assert len(worker.take(2)) <= 8
        assert worker.commit() == 0
        wait_until(lambda: len(worker.drain(1)) > 20, interval=0)


@pytest.mark.campaign
@pytest.mark.parametrize(("client", "protocol"), CLIENTS)
def test_a_1_ms_worker_reaches_80_percent_of_its_ceiling_in_15_s(kafka, holdfast, client, protocol):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(50_000))
    jobs = work(client, protocol, holdfast, unique("g"), topic, 1, 26)
    busy = [sum(end - began for began, end in jobs if int(began) == second) for second in range(25)]
    print(client, protocol, *(f"{share:.0%}" for share in busy))
    assert max(busy[:15]) >= 0.8
    assert sum(busy[15:]) / 10 >= 0.8


@pytest.mark.campaign
def test_a_worker_that_turns_slow_gives_its_hoard_back(kafka, holdfast):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(5000))
    with RawWorker(holdfast.bootstrap, unique("g"), topic) as worker:
        while len(hoard := worker.take(1)) < 200:
            assert worker.commit() == 0
        offsets = (delivery.offset + 1 for delivery in hoard)

        def recalled():
            assert worker.commit(next(offsets)) == 0
            return worker.heartbeat() == REBALANCE_IN_PROGRESS

        wait_until(recalled, timeout=120, interval=2)
        assert worker.commit(done := next(offsets)) == 0
        assert worker.join() == 0
        left = {delivery.value for delivery in hoard if delivery.offset >= done}
        assert {delivery.value for delivery in worker.take(2)} <= left


@pytest.mark.campaign
def test_a_slow_worker_that_may_rejoin_mid_job_is_asked_to_only_for_an_idle_one(kafka, holdfast):
    topic, group = kafka.create_topic(), unique("g")
    kafka.produce(topic, numbered(2000))
    with RawWorker(holdfast.bootstrap, group, topic, software="unknown") as worker:
        while len(hoard := worker.take(1)) < 200:
            assert worker.commit() == 0
        offsets = (delivery.offset + 1 for delivery in hoard)

        def recalled():
            assert worker.commit(next(offsets)) == 0
            return worker.heartbeat() == REBALANCE_IN_PROGRESS

        for _ in range(35):
            time.sleep(2)
            assert not recalled()
        with RawWorker(holdfast.bootstrap, group, topic) as idle, ThreadPoolExecutor() as pool:
            while idle.poll(1000):
                assert idle.commit() == 0
            waiting = pool.submit(idle.take, 1)
            wait_until(recalled, interval=0.5)
            assert worker.join() == 0
            assert waiting.result()


def test_ten_jobs_of_half_a_lease_each_are_not_redelivered(kafka, start_holdfast):
    topic = kafka.create_topic()
    kafka.produce(topic, numbered(10))
    holdfast = start_holdfast(kafka, {"queue_defaults": {"prefetch": 10, "lease": "3s"}})
    with RawWorker(holdfast.bootstrap, unique("g"), topic) as worker:
        for _ in worker.take(10):
            time.sleep(1.5)
        assert (worker.commit(), worker.heartbeat(), worker.poll()) == (0, 0, [])
