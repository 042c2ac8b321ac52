"""On a cluster with ACLs, a client learns and spends nothing that the broker would refuse it."""

from contextlib import ExitStack

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from integration.guard.checks import (
    approve,
    assert_passed,
    assert_refused,
    assert_setting,
    audit,
    audited,
    catch_up,
    committed_group,
    example,
    log_range,
)
from integration.harness import unique
from integration.harness.admin_requests import CLUSTER, OK, SET, TOPIC, Admin
from integration.harness.errors import (
    CLUSTER_AUTHORIZATION_FAILED,
    GROUP_AUTHORIZATION_FAILED,
    POLICY_VIOLATION,
    TOPIC_AUTHORIZATION_FAILED,
)
from integration.harness.support import DAY

LISTENER = "SASL_PLAINTEXT"
SECRET = 13 * DAY + 77


@pytest.fixture(scope="module")
def guarded(secure_kafka, module_holdfast):
    rules = [
        *example("mirror-maker", mm2="carol")["policy"]["rules"],
        {"groups": "*", "refuse": ["reset-offsets"]},
        {"topics": "strict-*", "acks": "reject"},
    ]
    credentials = secure_kafka.credentials("holdfast", LISTENER)
    config = {"upstream": {"credentials": credentials}, "policy": {"rules": rules}}
    return module_holdfast(secure_kafka.address(LISTENER), config)


@pytest.fixture
def log_in(secure_kafka, guarded):
    with ExitStack() as stack:

        def connect(user, address=guarded.bootstrap):
            connection = stack.enter_context(Admin(address))
            connection.log_in(user, secure_kafka.password(user))
            return connection

        yield connect


def make_topic(cluster, prefix="t"):
    topic = cluster.create_topic(unique(prefix), config={"retention.ms": SECRET})
    cluster.produce(topic, [b"record"] * 3)
    return topic


ROUTES = {
    "incremental": ("shrink-retention", lambda a, t, _: a.set(t, "retention.ms", DAY)),
    "legacy": ("shrink-retention", lambda a, t, _: a.replace(t, {})),
    "delete": ("delete-topic", lambda a, t, _: a.delete(t)),
    "delete by id": ("delete-topic", lambda a, _, topic_id: a.delete(topic_id)),
    "truncate": ("delete-records", lambda a, t, _: a.truncate({(t, 0): 1})[t, 0]),
}


@pytest.mark.parametrize("route", ROUTES)
def test_a_stranger_gets_the_broker_s_error_and_spends_no_approval(
    secure_kafka, guarded, log_in, route
):
    action, call = ROUTES[route]
    topic = make_topic(secure_kafka)
    secure_kafka.allow("alice", ["all"], topic=topic)
    secure_kafka.allow("bob", ["describe", "read", "write"], topic=topic)
    alice = log_in("alice")
    topic_id = alice.metadata([topic]).topics[0].topic_id
    assert_refused(call(alice, topic, topic_id))

    for approved in (False, True):
        if approved:
            approve(guarded, action, "--topic", topic)
        for user in ("bob", "nobody"):
            direct = call(log_in(user, secure_kafka.address(LISTENER)), topic, topic_id)
            relayed = call(log_in(user), topic, topic_id)
            assert relayed == direct and direct.error == TOPIC_AUTHORIZATION_FAILED
    assert log_range(secure_kafka, topic) == (0, 3)

    assert_passed(call(alice, topic, topic_id))
    assert audited(guarded, resource=topic, verdict="approved")["principal"] == "alice"
    assert not audit(guarded, principal="nobody")


def test_a_stranger_does_not_get_the_guard_lock(secure_kafka, start_holdfast, log_in):
    topic = make_topic(secure_kafka)
    config = {"upstream": {"credentials": secure_kafka.credentials("holdfast", LISTENER)}}
    holdfast = start_holdfast(secure_kafka.address(LISTENER), config)
    admin, stranger = log_in("admin", holdfast.bootstrap), log_in("nobody", holdfast.bootstrap)
    direct = log_in("nobody", secure_kafka.address(LISTENER))
    topic_id = admin.metadata([topic]).topics[0].topic_id
    calls = [call for _, call in ROUTES.values()] + [
        lambda a, t, _: a.create(t, 2),
        lambda a, t, _: a.grow(t, 2),
        lambda a, *_: a.delete(b"no such topic id"),
        lambda a, *_: a.set(CLUSTER, "log.retention.ms", DAY),
    ]
    for call in calls:
        assert call(stranger, topic, topic_id) == call(direct, topic, topic_id)
    assert holdfast.metric("holdfast_guard_lock_turns_total") == 0
    assert_refused(admin.delete(topic_id))
    assert holdfast.metric("holdfast_guard_lock_turns_total") == 1


def test_a_right_to_one_topic_reveals_nothing_of_another(secure_kafka, log_in):
    own, other = make_topic(secure_kafka), make_topic(secure_kafka)
    secure_kafka.allow("alice", ["alter_configs"], topic=own)
    changes = [((TOPIC, name), [("retention.ms", SET, DAY)]) for name in (own, other)]
    rows = log_in("alice").configure(changes)
    assert_refused(rows[TOPIC, own], SECRET)
    direct = log_in("alice", secure_kafka.address(LISTENER)).set(other, "retention.ms", DAY)
    assert rows[TOPIC, other] == direct and direct.error == TOPIC_AUTHORIZATION_FAILED

    # Nor can it find the value by trying which ones holdfast would let through.
    assert log_in("alice").set(other, "retention.ms", 30 * DAY) == direct


def test_a_stranger_does_not_learn_a_deleted_topic_s_shape(log_in):
    admin, topic = log_in("admin"), unique()
    assert_passed(admin.create(topic, 7))
    assert_passed(admin.delete(topic))
    stranger = log_in("nobody")
    assert stranger.create(topic, 2) == stranger.create(topic, 7)
    assert stranger.create(topic, 2).error == TOPIC_AUTHORIZATION_FAILED
    assert stranger.auto_create([topic]) == {topic: TOPIC_AUTHORIZATION_FAILED}


def test_auto_creation_keeps_the_broker_s_own_denial(secure_kafka, log_in):
    prefix = unique()
    secure_kafka.allow("bob", ["describe"], topic=prefix, prefixed=True)
    there, missing = secure_kafka.create_topic(f"{prefix}-a", partitions=2), f"{prefix}-b"
    assert_passed(log_in("admin").set(there, "retention.ms", -1))  # now it is in the ledger
    for version in (1, 12):
        assert log_in("bob").auto_create([there, missing], version) == {
            there: OK,
            missing: TOPIC_AUTHORIZATION_FAILED,
        }


def test_a_topic_that_holdfast_may_not_see_spoils_no_other_item(secure_kafka, log_in):
    hidden, seen = make_topic(secure_kafka), make_topic(secure_kafka)
    deny = AclBinding(
        ResourceType.TOPIC,
        hidden,
        ResourcePatternType.LITERAL,
        "User:holdfast",
        "*",
        AclOperation.DESCRIBE_CONFIGS,
        AclPermissionType.DENY,
    )
    secure_kafka.admin.create_acls([deny])[deny].result()
    try:
        catch_up(secure_kafka)
        changes = [((TOPIC, name), [("retention.ms", SET, -1)]) for name in (hidden, seen)]
        rows = log_in("admin").configure(changes)
    finally:
        secure_kafka.delete_topic(hidden)
    assert_refused(rows[TOPIC, hidden], "cannot look at a topic")
    assert_passed(rows[TOPIC, seen])


def test_cluster_rights(secure_kafka, log_in):
    partition = (make_topic(secure_kafka), 0)
    secure_kafka.create_topic()
    calls = [
        lambda admin: admin.elect(partition, unclean=True),
        lambda admin: admin.reassign({partition: []})[partition],
        lambda admin: admin.remove_node(64, 777),
        lambda admin: admin.set(CLUSTER, "log.retention.ms", DAY, validate=True),
    ]
    assert [call(log_in("nobody")).error for call in calls] == [CLUSTER_AUTHORIZATION_FAILED] * len(
        calls
    )
    assert log_in("nobody").reassign({partition: [1]}) == log_in("nobody").reassign({partition: []})
    assert [call(log_in("admin")).error for call in calls] == [POLICY_VIOLATION] * len(calls)


def test_group_rights(secure_kafka, guarded, log_in):
    topic = make_topic(secure_kafka)
    group, _ = committed_group(secure_kafka, topic)
    secure_kafka.allow("bob", ["read"], group=group)
    secure_kafka.allow("alice", ["delete"], group=group)
    assert_refused(log_in("alice").delete_groups([group])[group])
    approve(guarded, "reset-offsets", "--group", group)
    for user in ("bob", "nobody"):
        assert log_in(user).delete_groups([group])[group].error == GROUP_AUTHORIZATION_FAILED
        assert log_in(user).delete_offset(group, topic).error == GROUP_AUTHORIZATION_FAILED
    assert_passed(log_in("alice").delete_groups([group])[group])


def test_a_stranger_s_write_is_denied_before_it_is_judged(secure_kafka, log_in):
    topic = make_topic(secure_kafka, "strict")
    secure_kafka.allow("alice", ["write"], topic=topic)
    secure_kafka.allow("bob", ["read"], topic=topic)
    errors = [
        log_in(user).produce(topic, [b"x"], acks=1).error for user in ("alice", "bob", "nobody")
    ]
    assert errors == [POLICY_VIOLATION, TOPIC_AUTHORIZATION_FAILED, TOPIC_AUTHORIZATION_FAILED]


def test_a_rule_by_principal(secure_kafka, log_in):
    mirrored, local = make_topic(secure_kafka, "primary.t"), make_topic(secure_kafka)
    for topic in (mirrored, local):
        secure_kafka.allow("carol", ["alter_configs"], topic=topic)
    assert_refused(log_in("admin").set(mirrored, "retention.ms", DAY))
    assert_refused(log_in("carol").set(local, "retention.ms", DAY))
    assert_passed(log_in("carol").set(mirrored, "retention.ms", DAY))
    assert_setting(secure_kafka, mirrored, "retention.ms", DAY)


def test_a_topic_named_by_an_unknown_id_has_the_strictest_rule(
    secure_kafka, start_holdfast, log_in
):
    holdfast = start_holdfast(secure_kafka.address(LISTENER), example("observe"))
    topic = make_topic(secure_kafka, "payments.t")
    admin = log_in("admin", holdfast.bootstrap)
    topic_id = admin.metadata([topic]).topics[0].topic_id
    assert_refused(admin.delete(topic_id), "payments.*", "upstream.credentials", "--match '*'")
    assert log_range(secure_kafka, topic) == (0, 3)


def test_without_credentials_of_its_own(secure_kafka, start_holdfast, log_in):
    holdfast = start_holdfast(secure_kafka.address(LISTENER))
    topic = make_topic(secure_kafka)
    admin = log_in("admin", holdfast.bootstrap)
    assert admin.produce(topic, [b"x"], acks=1).error == OK
    assert holdfast.metric("holdfast_guard_writes_total", verdict="forced") == 1
    assert_refused(admin.set(topic, "retention.ms", DAY), "upstream.credentials")
    assert (
        log_in("nobody", holdfast.bootstrap).set(topic, "retention.ms", 1).error
        == TOPIC_AUTHORIZATION_FAILED
    )
