"""A worker needs what a consumer needs: READ on its group, and on the topic behind the queue."""

import pytest
from confluent_kafka.admin import AdminClient

from integration.harness import unique, wait_until
from integration.harness.errors import (
    GROUP_AUTHORIZATION_FAILED,
    ILLEGAL_GENERATION,
    TOPIC_AUTHORIZATION_FAILED,
)
from integration.harness.raw import Connection
from integration.queues.workers import RawConsumerWorker, RawWorker, Worker, numbered

LISTENER = "SASL_PLAINTEXT"


@pytest.fixture(scope="module")
def server(secure_kafka, module_holdfast):
    upstream = {"credentials": secure_kafka.credentials("holdfast", LISTENER, "PLAIN")}
    return module_holdfast(secure_kafka.address(LISTENER), {"upstream": upstream})


@pytest.fixture
def queue(secure_kafka):
    """A group and a topic of two records, which alice may read."""
    group, topic = unique("g"), secure_kafka.create_topic()
    secure_kafka.produce(topic, numbered(2))
    secure_kafka.allow("alice", ["read"], topic=topic, group=group)
    return group, topic


@pytest.fixture
def new_worker(secure_kafka, server, queue):
    def make(user, kind=RawWorker):
        return kind(server.bootstrap, *queue, login=(user, secure_kafka.password(user)))

    return make


def impersonate(worker, victim):
    for name in ("member", "generation", "lane", "position"):
        setattr(worker, name, getattr(victim, name))


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_reader_works_the_queue_and_may_reject(secure_kafka, server, queue, protocol):
    config = {**secure_kafka.credentials("alice", LISTENER), "group.protocol": protocol}
    with Worker(server.bootstrap, *queue, config=config) as worker:
        worker.settle(worker.take())
        worker.settle(worker.take(), "reject")
    letters = f"{queue[1]}.dlq"
    found = wait_until(lambda: secure_kafka.partitions(letters) and secure_kafka.read_all(letters))
    assert [message.value() for message in found] == [b"1"]


@pytest.mark.parametrize("kind", [RawWorker, RawConsumerWorker])
def test_each_missing_right_keeps_a_worker_out(secure_kafka, new_worker, queue, kind):
    group, topic = queue
    worker = new_worker("bob", kind)
    with worker.connection:
        assert worker.join() == GROUP_AUTHORIZATION_FAILED
        secure_kafka.allow("bob", ["read"], group=group)
        assert worker.join() == TOPIC_AUTHORIZATION_FAILED
        secure_kafka.allow("bob", ["describe"], topic=topic)
        secure_kafka.allow("bob", ["read"], topic=worker.queue)
        assert worker.join() == TOPIC_AUTHORIZATION_FAILED
        secure_kafka.allow("bob", ["read"], topic=topic)
        assert worker.join() == 0


def test_a_stranger_learns_nothing_and_changes_nothing(secure_kafka, server, new_worker, queue):
    group, topic = queue
    stranger = new_worker("nobody")
    with new_worker("alice") as worker, stranger.connection:
        start = worker.position
        worker.take(2)
        impersonate(stranger, worker)
        for name in (worker.queue, f"{unique()}.queue"):
            (described,) = stranger.connection.metadata([name]).topics
            assert (described.error, described.partitions) == (TOPIC_AUTHORIZATION_FAILED, [])
        assert stranger.fetch(start).error == TOPIC_AUTHORIZATION_FAILED
        secure_kafka.allow("nobody", ["describe"], topic=topic)
        assert stranger.fetch(start).error == TOPIC_AUTHORIZATION_FAILED
        assert stranger.committed() == -1
        refused = (stranger.commit(), stranger.commit(0, "holdfast:?"), stranger.leave())
        assert set(refused) == {GROUP_AUTHORIZATION_FAILED}
        assert (worker.heartbeat(), worker.committed()) == (0, start)
        secure_kafka.allow("nobody", ["read"], topic=topic)
        assert (stranger.fetch(start).error, stranger.fetch(start).records) == (0, b"")

        def is_listed_for(user):
            config = secure_kafka.credentials(user, LISTENER)
            admin = AdminClient({**config, "bootstrap.servers": server.bootstrap})
            described = admin.describe_consumer_groups([group])[group].exception() is None
            listed = [found.group_id for found in admin.list_consumer_groups().result().valid]
            assert described == (group in listed)
            return described

        assert is_listed_for("alice")
        assert not is_listed_for("nobody")


def test_a_client_that_has_not_logged_in_is_served_nothing(server, new_worker):
    with new_worker("alice") as worker:
        start = worker.position
        worker.take(2)
        with Connection(server.bootstrap) as connection, pytest.raises(ConnectionError):
            connection.fetch(worker.queue, start, partition=worker.lane)


def test_a_revoked_right_ends_and_the_release_that_it_fails_is_not_lost(
    secure_kafka, new_worker, queue
):
    group, topic = queue
    secure_kafka.allow("carol", ["read", "describe"], group=group)
    secure_kafka.allow("carol", ["describe"], topic=topic)
    right = secure_kafka.allow("carol", ["read"], topic=topic)
    with new_worker("carol") as worker:
        worker.take(2)
        secure_kafka.revoke(right)
        wait_until(lambda: worker.fetch(worker.position).error, timeout=30, interval=0.5)
        assert worker.commit(metadata="holdfast:release") == TOPIC_AUTHORIZATION_FAILED
        secure_kafka.allow("carol", ["read"], topic=topic)
        assert worker.commit() == ILLEGAL_GENERATION
    with new_worker("alice") as heir:
        assert sorted(delivery.value for delivery in heir.drain(2)) == numbered(2)
