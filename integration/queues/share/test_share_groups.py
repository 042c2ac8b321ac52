"""Membership, the admin calls, and who runs a group."""

import pytest
from confluent_kafka.admin import NewPartitions

from integration.harness import unique, wait_until
from integration.harness.errors import (
    FENCED_MEMBER_EPOCH,
    GROUP_AUTHORIZATION_FAILED,
    GROUP_ID_NOT_FOUND,
    INVALID_REQUEST,
    NON_EMPTY_GROUP,
    POLICY_VIOLATION,
    TOPIC_AUTHORIZATION_FAILED,
    UNKNOWN_MEMBER_ID,
    UNKNOWN_TOPIC_OR_PARTITION,
)
from integration.harness.raw import Connection
from integration.queues.share import share_requests
from integration.queues.share.share_requests import Coordinator, Session, each
from integration.queues.workers import numbered

OUR_EPOCHS = 0xF00000


def test_a_member_joins_follows_its_topics_and_leaves(kafka, server, new_topic, group):
    topic, later = new_topic(partitions=2), unique()
    with Coordinator(server.bootstrap, group) as member:
        assert member.describe()[group][0] == GROUP_ID_NOT_FOUND
        assert member.beat() == member.beat([]) == INVALID_REQUEST
        assert member.beat([f"t{number}" for number in range(257)]) == INVALID_REQUEST
        assert member.beat(epoch=5) == UNKNOWN_MEMBER_ID
        assert member.beat([topic, later]) == 0
        assert list(member.assignment.values()) == [[0, 1]]
        assert member.beat(epoch=member.epoch + 1) == FENCED_MEMBER_EPOCH
        assert member.describe() == {group: (0, "Stable", [member.member])}
        assert member.listed() == "Stable"

        assert not kafka.partitions(later), "a subscription made its topic"
        new_topic(name=later)
        kafka.admin.create_partitions([NewPartitions(topic, 3)])[topic].result()
        wait_until(
            lambda: member.beat() == 0 and sorted(member.assignment.values()) == [[0], [0, 1, 2]],
            "the new partitions",
        )
        assert member.beat(epoch=-1) == 0
        assert member.listed() is None


def test_offsets_are_shown_moved_and_deleted(server, new_topic, group):
    topic = new_topic(numbered(10))

    def next_offset():
        with Session(server.bootstrap, group, topic) as session:
            (offset,) = session.take(1)
            assert session.close(each([offset])) == 0
        return offset

    with Coordinator(server.bootstrap, group) as admin:
        assert admin.offsets() == {}
        assert admin.delete_offsets(topic) == admin.delete() == GROUP_ID_NOT_FOUND
        assert admin.beat([topic]) == 0
        with Session(server.bootstrap, group, topic) as session:
            session.take(5)
            assert session.close(each([0, 1, 3])) == 0
        wait_until(lambda: admin.offsets() == {(topic, 0): (2, 7)}, "the lag")
        refusals = {admin.alter(topic, {0: 0}), admin.delete_offsets(topic), admin.delete()}
        assert refusals == {NON_EMPTY_GROUP}
        assert admin.beat(epoch=-1) == 0
        assert admin.describe() == {group: (0, "Empty", [])}
        wait_until(lambda: admin.listed() == "Empty", "the empty group")

        assert admin.alter(topic, {1: 0}) == UNKNOWN_TOPIC_OR_PARTITION
        assert admin.alter(topic, {0: 8}) == 0
        assert next_offset() == 8
        skipped = {"group": group, "topic": topic}
        assert server.metric("holdfast_queue_skipped_total", **skipped) == 5
        assert admin.alter(topic, {0: 1}) == 0
        assert next_offset() == 1
        assert admin.alter(topic, {0: 999}) == 0
        assert admin.offsets() == {(topic, 0): (10, 0)}
        assert server.logs("judged a change", action="reset-offsets", group=group)

        assert admin.delete_offsets(topic) == 0
        assert next_offset() == 0
        wait_until(lambda: admin.delete() == 0, "the last worker to be forgotten")
        wait_until(lambda: admin.describe()[group][0] == GROUP_ID_NOT_FOUND, "no group")


def test_a_move_survives_sigkill_and_the_guard_may_refuse_one(start_server, new_topic, group):
    server, topic = start_server(), new_topic(numbered(10))
    with Coordinator(server.bootstrap, group) as admin:
        assert admin.alter(topic, {0: 6}) == 0
    server.write_config({"share": "serve", "policy": {"rules": [{"refuse": ["reset-offsets"]}]}})
    server.restart(kill=True)
    with Coordinator(server.bootstrap, group) as admin:
        assert admin.alter(topic, {0: 9}) == admin.delete_offsets(topic) == POLICY_VIOLATION
        with Session(server.bootstrap, group, topic) as session:
            assert session.take(1) == {6: 1}


def test_a_cluster_keeps_its_groups_unless_they_are_listed_or_have_a_queue(
    kafka, start_holdfast, new_topic, group
):
    server, topic = start_holdfast(kafka, {"queues": [{"group": group}]}), new_topic([b"job"])

    def is_served(name):
        with Coordinator(server.bootstrap, name) as member:
            wait_until(lambda: member.beat([topic]) == 0, "a member")
            return member.epoch >= OUR_EPOCHS

    other = unique("g")
    assert is_served(group)
    assert not is_served(other)
    with Session(server.bootstrap, group, topic) as session:
        session.take(1)
    with Coordinator(server.bootstrap, other) as admin:
        described = admin.describe(group)
        assert described.keys() == {group, other}
        assert described[other][:2] == (0, "Stable")

    server.write_config({})
    server.restart()
    assert is_served(group)
    with Coordinator(server.bootstrap, group) as member:
        assert member.beat([topic]) == 0
        server.reload({"share": "relay"})
        wait_until(lambda: member.beat() == UNKNOWN_MEMBER_ID, "the member to be sent on")
    assert not is_served(group)


@pytest.fixture
def secured(secure_kafka, start_holdfast):
    credentials = secure_kafka.credentials("holdfast", "SASL_PLAINTEXT", "PLAIN")
    config = {"share": "serve", "upstream": {"credentials": credentials}}
    return start_holdfast(secure_kafka.address("SASL_PLAINTEXT"), config)


def test_each_missing_right_keeps_a_client_out(secure_kafka, secured, group):
    topic = secure_kafka.create_topic()
    secure_kafka.produce(topic, numbered(5))
    secure_kafka.allow("alice", ["read"], topic=topic, group=group)
    alice, bob = ((user, secure_kafka.password(user)) for user in ("alice", "bob"))
    with share_requests.connect(secured.bootstrap, alice) as connection:
        known = connection.metadata([topic])
    with (
        Coordinator(secured.bootstrap, group, alice) as member,
        Session(secured.bootstrap, group, topic, login=alice) as worker,
        Coordinator(secured.bootstrap, group, bob, at=member.address) as stranger,
        Session(secured.bootstrap, group, topic, login=bob, known=known) as thief,
    ):
        assert member.beat([topic]) == 0
        assert worker.take(1) == {0: 1}

        def attempts():
            return {
                stranger.beat([topic]),
                stranger.describe()[group][0],
                thief.fetch().error or thief.fetch().partition_error,
            }

        assert attempts() == {GROUP_AUTHORIZATION_FAILED}
        changes = {stranger.alter(topic, {0: 5}), stranger.delete_offsets(topic), stranger.delete()}
        assert changes == {stranger.offsets()} == {GROUP_AUTHORIZATION_FAILED}
        assert stranger.listed() is None

        secure_kafka.allow("bob", ["read"], group=group)
        assert attempts() == {TOPIC_AUTHORIZATION_FAILED}
        assert stranger.offsets() == {}
        secure_kafka.allow("bob", ["describe"], topic=topic)
        assert thief.fetch().partition_error == TOPIC_AUTHORIZATION_FAILED
        thief.member, thief.epoch = worker.member, worker.epoch
        assert thief.acknowledge(each([0])) == TOPIC_AUTHORIZATION_FAILED
        worker.epoch = thief.epoch
        assert worker.close(each([0])) == member.beat(epoch=-1) == 0
        assert stranger.alter(topic, {0: 5}) == TOPIC_AUTHORIZATION_FAILED
        assert member.delete_offsets(topic) == GROUP_AUTHORIZATION_FAILED


@pytest.mark.campaign
def test_a_revoked_right_ends_a_session_that_is_open(secure_kafka, secured, group):
    topic = secure_kafka.create_topic()
    secure_kafka.allow("alice", ["read"], group=group)
    right = secure_kafka.allow("alice", ["read"], topic=topic)
    login = ("alice", secure_kafka.password("alice"))
    with Session(secured.bootstrap, group, topic, login=login) as worker:
        assert worker.fetch().partition_error == 0
        secure_kafka.revoke(right)
        wait_until(lambda: worker.fetch().partition_error, "the right to lapse", timeout=30)


def test_a_client_that_never_asked_for_versions_is_still_relayed(holdfast, new_topic, group):
    with Coordinator(holdfast.bootstrap, group) as member:
        member.connection.close()
        member.connection = Connection(member.address)
        topic = new_topic()
        wait_until(lambda: member.beat([topic]) == 0, "a member")
        assert 0 < member.epoch < OUR_EPOCHS
