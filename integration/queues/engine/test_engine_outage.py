"""A stock worker whose every job fails, and one that meets a run of poison records."""

import time

import pytest

from integration.harness import wait_until
from integration.queues.queue_under_test import Queue, causes, record
from integration.queues.workers import Worker


class Job:
    """Runs a queue's jobs, and releases those that `fails`."""

    def __init__(self, queue, fails):
        self.queue, self.fails = queue, fails
        self.runs, self.done = 0, set()

    def run_until(self, is_done, timeout=90):
        queue = self.queue
        with Worker(queue.holdfast.bootstrap, queue.group, queue.topic) as worker:

            def step():
                while (message := worker.poll()) is not None:
                    self.runs += 1
                    value = message.value().decode()
                    worker.settle(message, "release" if self.fails(value) else "accept")
                    self.done |= set() if self.fails(value) else {value}
                    if self.runs % 50 == 0:
                        break
                return is_done()

            wait_until(step, interval=0, timeout=timeout)


def elapsed(seconds):
    end = time.monotonic() + seconds
    return lambda: time.monotonic() > end


@pytest.mark.parametrize(
    ("defaults", "seconds"),
    [
        ({"max_deliveries": 2, "backoff": {"first": "100ms"}}, 3),
        pytest.param({}, 600, marks=[pytest.mark.campaign, pytest.mark.timeout(900)]),
    ],
)
def test_an_outage_dead_letters_nothing(kafka, start_holdfast, defaults, seconds):
    queue = Queue(kafka, start_holdfast(kafka, {"queue_defaults": defaults}))
    queue.send(record(number) for number in range(100))
    began = time.monotonic()
    job = Job(queue, fails=lambda _: True)
    job.run_until(lambda: queue.show().get("warnings"))
    assert "every record fails" in queue.holdfast.cli("status", check=False).stdout
    wait_until(lambda: queue.metric("probing") == 1)
    assert queue.holdfast.logs("a queue needs attention")

    queue.holdfast.restart()
    before = job.runs
    job.run_until(elapsed(seconds), timeout=seconds + 90)
    assert job.runs - before <= time.monotonic() - began + 1

    job.fails = lambda _: False
    job.run_until(lambda: len(job.done) == 100)
    queue.wait_for(accepted=100, dead_lettered=0, dead_letters_unwritten=0, warnings=[])


@pytest.mark.parametrize(
    ("defaults", "count"),
    [
        ({"max_deliveries": 2, "backoff": {"first": "100ms"}}, 100),
        pytest.param({}, 1000, marks=[pytest.mark.campaign, pytest.mark.timeout(900)]),
    ],
)
def test_a_run_of_poison_among_good_records_is_dead_lettered(
    kafka, start_holdfast, defaults, count
):
    queue = Queue(kafka, start_holdfast(kafka, {"queue_defaults": defaults}))
    good = [record(number) for number in range(100)]
    queue.send([*good[:50], *[record("poison")] * count, *good[50:]])
    job = Job(queue, fails=lambda value: value == "poison")
    job.run_until(
        lambda: len(job.done) == 100 and queue.show()["dead_lettered"] == count,
        timeout=90 + count // 2,
    )
    assert causes(queue.dead_letters(count)) == [("poison", "released")] * count


def test_failures_count_again_after_max_outage(kafka, start_holdfast):
    defaults = {"max_outage": "3s", "max_deliveries": 2, "backoff": {"first": "500ms"}}
    queue = Queue(kafka, start_holdfast(kafka, {"queue_defaults": defaults}))
    queue.send([record("a"), record("b")])
    job = Job(queue, fails=lambda _: True)
    job.run_until(lambda: queue.show().get("dead_lettered") == 2)
    assert job.runs > 4
    queue.wait_for(warnings=[])
