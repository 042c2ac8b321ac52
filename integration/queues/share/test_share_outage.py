"""Share groups while Redis is down."""

from integration.harness import wait_until
from integration.harness.errors import (
    COORDINATOR_LOAD_IN_PROGRESS,
    COORDINATOR_NOT_AVAILABLE,
    INVALID_RECORD_STATE,
    KAFKA_STORAGE_ERROR,
    NOT_COORDINATOR,
    NOT_LEADER_OR_FOLLOWER,
    REQUEST_TIMED_OUT,
    SHARE_SESSION_NOT_FOUND,
)
from integration.queues.share.share_requests import Coordinator, Session, each
from integration.queues.workers import numbered

# After these, a share consumer tries again. Most others end it.
FOR_A_HEARTBEAT = {0, COORDINATOR_LOAD_IN_PROGRESS, COORDINATOR_NOT_AVAILABLE, NOT_COORDINATOR}
FOR_A_FETCH = {0, NOT_LEADER_OR_FOLLOWER, KAFKA_STORAGE_ERROR, SHARE_SESSION_NOT_FOUND}
FOR_AN_ACK = {*FOR_A_FETCH, REQUEST_TIMED_OUT, INVALID_RECORD_STATE} - {0}


def take_one(holdfast, group, topic):
    """With a new session for each try, as a client opens one when it is told to."""

    def attempt():
        session = Session(holdfast.bootstrap, group, topic)
        if taken := session.fetch(1).deliveries:
            return session, list(taken)
        with session:
            session.close()
        return None

    return wait_until(attempt, "a delivery")


def assert_waits(holdfast, group, topic):
    with Coordinator(holdfast.bootstrap, group, at=holdfast.broker_address(1)) as coordinator:
        assert coordinator.beat([topic]) in FOR_A_HEARTBEAT
    with Session(holdfast.bootstrap, group, topic) as session:
        fetched = session.fetch()
    assert {fetched.error, fetched.partition_error} <= FOR_A_FETCH and not fetched.deliveries


def test_without_redis_members_wait_and_no_ack_is_confirmed(start_server, redis, new_topic, group):
    topic = new_topic(numbered(2))
    redis.kill()
    holdfast = start_server(store=redis.settings)
    assert_waits(holdfast, group, topic)

    redis.start()
    session, offsets = take_one(holdfast, group, topic)
    with session:
        assert (offsets, session.acknowledge(each(offsets))) == ([0], 0)
        assert list(session.take(1)) == [1]
        redis.kill()
        assert session.acknowledge(each([1])) in FOR_AN_ACK
    assert_waits(holdfast, group, topic)

    redis.start()
    session, offsets = take_one(holdfast, group, topic)
    with session:
        assert (offsets, session.acknowledge(each(offsets))) == ([1], 0)
