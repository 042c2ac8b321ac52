"""A job that fails, or whose worker dies, is not taken for done."""

import pytest
from confluent_kafka import KafkaException, TopicPartition

from integration.harness import unique, wait_until
from integration.harness.errors import POLICY_VIOLATION
from integration.harness.raw import Connection
from integration.queues.queue_under_test import Queue, causes, keep_working, record, texts
from integration.queues.workers import Worker, parse_deliveries

EXPLICIT = unique("explicit")
CONFIG = {
    "queue_defaults": {"prefetch": 4, "max_deliveries": 2, "backoff": {"first": "10ms"}},
    "queues": [{"group": EXPLICIT, "ack_mode": "explicit"}],
}
QUICK_FETCH = {"fetch.wait.max.ms": 50}


@pytest.fixture(scope="module")
def server(kafka, module_holdfast):
    return module_holdfast(kafka, CONFIG)


@pytest.fixture
def queue(kafka, server):
    return Queue(kafka, server)


def place_of(message):
    return TopicPartition(message.topic(), message.partition(), message.offset())


def test_a_job_that_is_retried_by_seeking_back_ends_as_a_dead_letter(queue):
    """As Spring's default error handler does, it commits a job that has failed ten times."""
    queue.send(record(value) for value in ("before", "bad", "after"))
    done, tries = [], []

    def work():
        if (job := worker.poll()) is not None:
            tries.append(job.offset())
            if job.value() == b"bad" and tries.count(job.offset()) < 10:
                worker.consumer.seek(place_of(job))
            else:
                done.append(job.value())
                worker.consumer.commit(job, asynchronous=False)
        return len(done) >= 2 and queue.show()["dead_lettered"]

    with Worker(queue.holdfast.bootstrap, queue.group, queue.topic, config=QUICK_FETCH) as worker:
        wait_until(work, interval=0)
    assert done == [b"before", b"after"]
    assert causes(queue.dead_letters(1)) == [("bad", "released")]
    assert queue.holdfast.metric("holdfast_lane_seek_failures_total") >= 2


def test_pausing_for_every_job_fails_none(queue):
    queue.send(record(n) for n in range(8))
    with Worker(queue.holdfast.bootstrap, queue.group, queue.topic, config=QUICK_FETCH) as worker:
        for number in range(8):
            job = worker.take()
            worker.consumer.pause([place_of(job)])
            assert (job.value(), worker.poll()) == (b"%d" % number, None)
            worker.consumer.commit(job, asynchronous=False)
            worker.consumer.resume([place_of(job)])
    queue.wait_for(accepted=8, failures=0, deliveries=8)


def test_responses_that_are_lost_with_their_connections_fail_nothing(queue):
    queue.send([record("job")])
    with queue.worker() as worker:
        (job,) = worker.take(1)
        for _ in range(12):
            with Connection(queue.holdfast.bootstrap) as doomed:
                fetched = doomed.fetch(worker.queue, job.offset, partition=worker.lane)
            assert parse_deliveries(fetched.records) == [job]
        assert worker.commit() == 0
    queue.wait_for(accepted=1, failures=0)


@pytest.mark.parametrize(
    ("then", "again"),
    [
        (lambda worker, jobs: 0, ["1", "2"]),
        (lambda worker, jobs: worker.commit(jobs[2].offset), ["1", "2"]),
        (lambda worker, jobs: worker.commit(), ["2"]),
        (lambda worker, jobs: worker.commit(metadata="holdfast:accept"), []),
        (lambda worker, jobs: worker.settle(accept=[jobs[1]]), ["2"]),
        (lambda worker, jobs: worker.leave(), ["2"]),
    ],
    ids=["dies", "repeats", "moves-on", "verb", "verb-for-the-same", "leaves"],
)
def test_the_last_job_under_a_plain_commit_comes_again_if_its_worker_dies(queue, then, again):
    queue.send(record(n) for n in range(3))
    with queue.worker(software="librdkafka", instance="pod") as worker:
        jobs = worker.take(3)
        assert worker.commit(jobs[2].offset) == 0
        queue.wait_for(accepted=2, in_flight=1)
        assert then(worker, jobs) == 0
    queue.send([record("the end")])
    # A static member's death is known as soon as it starts again.
    with queue.worker(instance="pod") as heir:

        def is_drained(done):
            return "the end" in texts(done) and queue.show()["partitions"][0]["floor"] == 4

        assert sorted(texts(keep_working(heir, is_drained))) == [*again, "the end"]


def test_a_job_that_auto_commit_has_covered_is_retried_if_its_worker_seeks_back(queue):
    queue.send([record("job")])
    with queue.worker(software="librdkafka") as worker:
        (job,) = worker.take(1)
        assert worker.commit() == 0
        worker.position = job.offset
        (again,) = worker.take(1)
    assert (again.value, again.deliveries) == (b"job", 2)


def test_a_slow_job_that_kills_its_workers_after_auto_commit_ends_as_a_dead_letter(queue):
    queue.send([record("poison")])

    def work_until_killed():
        with queue.worker(software="librdkafka", instance="pod") as worker:
            assert not worker.poll(500) or worker.commit() == 0
        return queue.show()["dead_lettered"]

    wait_until(work_until_killed, interval=0)
    assert causes(queue.dead_letters(1)) == [("poison", "worker-died")]


def test_explicit_mode_accepts_only_by_verb_and_tells_a_worker_that_sends_none(kafka, server):
    queue = Queue(kafka, server, EXPLICIT)
    queue.send([record("job")])
    with Worker(server.bootstrap, queue.group, queue.topic) as worker:
        job = worker.take()
        with pytest.raises(KafkaException) as refusal:
            worker.consumer.commit(job, asynchronous=False)
        assert refusal.value.args[0].code() == POLICY_VIOLATION
        server.wait_for_log("ack_mode is explicit", group=EXPLICIT)
        queue.wait_for(accepted=0, in_flight=1)
        worker.settle(job)
    queue.wait_for(accepted=1, deliveries=1)
