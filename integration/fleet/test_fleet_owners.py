"""Who comes to own a group, and how its workers reach that instance from another."""

import pytest

from integration.fleet.instances import (
    SHORT_LEASE,
    Fleet,
    name_of,
    owners,
    runs_queues,
    wait_for_owner,
)
from integration.harness import unique, wait_until
from integration.harness.errors import (
    COORDINATOR_LOAD_IN_PROGRESS,
    GROUP_AUTHORIZATION_FAILED,
    GROUP_MAX_SIZE_REACHED,
    TOPIC_AUTHORIZATION_FAILED,
)
from integration.harness.holdfast import run_holdfast
from integration.harness.raw import Connection
from integration.queues.queue_under_test import keep_working, record, texts
from integration.queues.share.share_requests import Session
from integration.queues.workers import RawConsumerWorker, RawWorker


@pytest.fixture
def fleet(kafka, redis, start_holdfast):
    return Fleet(kafka, redis, start_holdfast)


def test_groups_spread_to_an_instance_that_joins_and_then_stay(fleet):
    fleet.lease = SHORT_LEASE
    first = fleet.add()
    topic = fleet.kafka.create_topic()
    queues = [fleet.queue(first, topic=topic) for _ in range(5)]
    queues[0].send([record("old")])
    for queue in queues:
        with queue.worker() as worker:
            keep_working(worker, bool)
            assert worker.leave() == 0
    second = fleet.add()
    instances = (first, second)

    def is_even():
        counts = [one.metric("holdfast_fleet_owned_groups") for one in instances]
        return sorted(counts) == [2, 3] and owners(first) == owners(second)

    wait_until(is_even, "the groups to spread")
    queues[0].send([record("new")])
    for queue in queues:
        queue.wait_for(accepted=1, ready=1, owner=owners(first)[queue.group])
        owner = wait_for_owner(queue.group, *instances)
        assert owner.metric("holdfast_fleet_group_owned", group=queue.group) == 1
    # Only a machine so busy that a lease lapses may move more than it must.
    if not any(one.metric("holdfast_fleet_lease_lapses_total") for one in instances):
        assert [one.metric("holdfast_fleet_handovers_total") for one in instances] == [2, 0]


def test_a_sidecar_never_owns_and_says_so_when_nobody_can(fleet):
    sidecar = fleet.add_sidecar()
    queue = fleet.queue(sidecar)
    queue.send([record("a")])
    worker = queue.worker()
    assert worker.join() == COORDINATOR_LOAD_IN_PROGRESS
    assert (
        "no instance that can own queues" in run_holdfast("status", "--admin", sidecar.admin).stdout
    )

    owner = fleet.add()
    assert texts(keep_working(worker, bool)) == ["a"]
    assert owners(sidecar) == {queue.group: name_of(owner)}
    assert sidecar.api("status")["fleet"]["warnings"] == []
    wait_until(lambda: runs_queues(owner))
    assert not runs_queues(sidecar)


def test_owners_of_one_topic_share_its_lanes_and_any_instance_routes_a_fetch(fleet):
    fleet.shared["lanes"] = {"count": 2}
    instances = fleet.add(), fleet.add()
    topic = fleet.kafka.create_topic()
    fleet.kafka.produce(topic, [b"a"])
    workers = [RawWorker(instances[0].bootstrap, unique("g"), topic) for _ in range(3)]
    assert [worker.join() for worker in workers] == [0, 0, GROUP_MAX_SIZE_REACHED]
    assert {wait_for_owner(worker.group, *instances) for worker in workers[:2]} == {*instances}
    assert {worker.lane for worker in workers[:2]} == {0, 1}
    for worker in workers[:2]:
        for instance in instances:
            worker.connection = Connection(instance.bootstrap)
            assert worker.list_offset(-1) == worker.position
            wait_until(lambda worker=worker: worker.fetch(worker.position).records, "a delivery")
        assert texts(worker.drain(1)) == ["a"]

    assert [worker.leave() for worker in workers[:2]] == [0, 0]
    for worker in (workers[2], RawWorker(instances[1].bootstrap, workers[2].group, topic)):
        wait_until(lambda worker=worker: worker.join() == 0, "the other owner's lane")


def test_the_owner_hears_of_a_workers_death_but_takes_none_for_its_sidecars(fleet):
    owner, sidecar = fleet.add(), fleet.add_sidecar()
    queue = fleet.queue(sidecar)
    queue.send([record("a")])
    with queue.worker() as doomed:
        doomed.take(1)
    owner.wait_for_log("lost a worker", cause="its connections closed", member=doomed.member)
    queue.wait_for(failures=1)
    with Session(sidecar.bootstrap, queue.group, queue.topic) as session:
        assert session.take(1) == {0: 2}
    queue.wait_for(failures=2)

    with RawConsumerWorker(sidecar.bootstrap, queue.group, queue.topic) as worker:
        worker.take(1)
        sidecar.kill()
        wait_until(lambda: owner.metric("holdfast_fleet_peer_connections") == 0)
        worker.connection = Connection(owner.bootstrap)
        assert (worker.commit(), worker.leave()) == (0, 0)
    queue.holdfast = owner
    queue.wait_for(failures=2, accepted=1)


def test_the_broker_judges_a_client_on_its_own_connection(secure_kafka, redis, start_holdfast):
    listener = "SASL_PLAINTEXT"
    fleet = Fleet(secure_kafka, redis, start_holdfast)
    fleet.upstream = secure_kafka.address(listener)
    owner = fleet.add(
        upstream={"credentials": secure_kafka.credentials("holdfast", listener, "PLAIN")}
    )
    sidecar = fleet.add_sidecar()  # with no credentials of its own
    group, topic = unique("g"), secure_kafka.create_topic()
    secure_kafka.produce(topic, [b"secret"])
    secure_kafka.allow("alice", ["read"], topic=topic, group=group)

    def new_worker(user):
        login = user, secure_kafka.password(user)
        return RawWorker(sidecar.bootstrap, group, topic, login=login)

    stranger = new_worker("bob")
    assert stranger.join() == GROUP_AUTHORIZATION_FAILED
    assert owners(owner) == {}
    with new_worker("alice") as worker:
        start = worker.position
        assert texts(worker.take(1)) == ["secret"]
        stranger.lane = worker.lane
        secure_kafka.allow("bob", ["read"], group=group)
        secure_kafka.allow("bob", ["describe"], topic=topic)
        assert stranger.join() == TOPIC_AUTHORIZATION_FAILED
        assert stranger.fetch(start).error == TOPIC_AUTHORIZATION_FAILED
        secure_kafka.allow("bob", ["read"], topic=topic)
        fetched = stranger.fetch(start, max_wait_ms=0)
        assert (fetched.error, fetched.records) == (0, b"")
        assert worker.commit() == 0
