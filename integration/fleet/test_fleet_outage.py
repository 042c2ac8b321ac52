"""Calls whose owner lives on, while their own instance cannot reach it."""

import pytest

from integration.fleet.instances import Fleet
from integration.fleet.tcp_relays import Link
from integration.harness.errors import UNKNOWN_MEMBER_ID
from integration.queues.queue_under_test import keep_working, record, texts
from integration.queues.workers import RawConsumerWorker, RawWorker


@pytest.mark.parametrize("kind", [RawWorker, RawConsumerWorker])
def test_a_release_that_never_reached_the_owner_is_not_turned_into_an_accept(
    kafka, redis, start_holdfast, ports, kind
):
    fleet = Fleet(kafka, redis, start_holdfast)
    with Link(ports[0]) as link:
        fleet.add({"advertise": link.address}, peer=f"127.0.0.1:{ports[0]}")
        sidecar = fleet.add_sidecar({"lease": "1s"})
        queue = fleet.queue(sidecar)
        queue.send([record("failed"), record("done")])
        with kind(sidecar.bootstrap, queue.group, queue.topic) as worker:
            failed, done = worker.take(2)
            with link.cut():
                assert worker.commit(failed.offset + 1, "holdfast:release") == UNKNOWN_MEMBER_ID
            # Some clients join again only when a heartbeat tells them to.
            assert worker.commit(done.offset + 1) == UNKNOWN_MEMBER_ID
            assert worker.heartbeat() == UNKNOWN_MEMBER_ID
            keep_working(worker, lambda taken: "failed" in texts(taken))
