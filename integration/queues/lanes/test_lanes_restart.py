"""A job that auto-commit covered while it ran, when holdfast and its worker are lost together."""

from contextlib import ExitStack

import pytest

from integration.fleet.instances import SHORT_LEASE, Fleet
from integration.harness import wait_until
from integration.queues.queue_under_test import Queue, record
from integration.queues.workers import Worker


def check_only_the_lost_workers_job_comes_back(kafka, server, lose_holdfast):
    lost = Queue(kafka, server)
    lost.send([record("running")])
    survivors = []
    with ExitStack() as stack:
        for protocol in ("classic", "consumer"):
            queue = Queue(kafka, server, topic=lost.topic)
            config = {"group.protocol": protocol}
            worker = Worker(server.bootstrap, queue.group, queue.topic, config=config)
            stack.enter_context(worker).consumer.commit(worker.take(), asynchronous=False)
            survivors.append((queue, worker))
        with lost.worker(software="librdkafka") as raw:
            raw.take(1)
            assert raw.commit() == 0
            lose_holdfast()
        heir = stack.enter_context(Worker(server.bootstrap, lost.group, lost.topic))

        def heirs_jobs():
            assert [worker.poll() for _, worker in survivors] == [None, None]
            return [job.value() for job in [heir.poll()] if job is not None]

        assert wait_until(heirs_jobs, timeout=120, interval=0) == [b"running"]
        lost.send([record("next")])
        for queue, worker in survivors:
            assert worker.take().value() == b"next"
            assert queue.show()["reopened"] == 0


def test_over_a_restart(kafka, start_holdfast):
    server = start_holdfast(kafka)
    check_only_the_lost_workers_job_comes_back(kafka, server, lambda: server.restart(kill=True))


@pytest.mark.campaign
def test_over_the_death_of_an_owner(kafka, redis, start_holdfast):
    fleet = Fleet(kafka, redis, start_holdfast, SHORT_LEASE)
    owner = fleet.add()

    def replace_owner():
        owner.kill()
        fleet.add()

    check_only_the_lost_workers_job_comes_back(kafka, fleet.add_sidecar(), replace_owner)
