"""What needs a cluster to itself: defaults, a broker that is down, and that the walk can fail.

Broker 1 is the controller, so broker 2 can be stopped.
"""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer

from integration.guard import differential
from integration.guard.checks import (
    assert_passed,
    assert_refused,
    assert_setting,
    audited,
    catch_up,
    follow_advice,
    leader_of,
    log_range,
)
from integration.harness import messages, unique, wait_until
from integration.harness.admin_requests import (
    APPEND,
    BROKER,
    CLUSTER,
    DELETE,
    OK,
    SET,
    SUBTRACT,
    TOPIC,
    Admin,
)
from integration.harness.errors import NOT_ENOUGH_REPLICAS, POLICY_VIOLATION
from integration.harness.support import DAY


@pytest.fixture(scope="module")
def pair(module_kafka):
    return module_kafka(brokers=2, settings={"log.retention.hours": 48})


@pytest.fixture
def cluster(pair):
    """The pair, with no topics and no dynamic configuration."""
    for node, address in pair.brokers().items():
        with Admin(address) as direct:
            assert_passed(direct.replace((BROKER, str(node)), {}))
            assert_passed(direct.replace(CLUSTER, {"min.insync.replicas": 1}))
            direct.delete_all([topic.name for topic in direct.metadata(None).topics])
    catch_up(pair)
    return pair


@pytest.fixture
def guarded(cluster, start_holdfast):
    return start_holdfast(cluster)


def test_the_default_may_fall_only_while_no_topic_inherits_it(cluster, guarded, admin):
    cluster.create_topic(config={"retention.ms": 30 * DAY})
    cluster.create_topic(config={"cleanup.policy": "compact"})
    assert_passed(admin.set(CLUSTER, "log.retention.ms", DAY))
    heir = cluster.create_topic()
    assert_passed(admin.set(CLUSTER, "log.retention.ms", 9 * DAY))

    refusal = admin.set(CLUSTER, "log.retention.ms", 8 * DAY)
    assert_refused(refusal, "the cluster", "(9 d) to 691200000 (8 d) on topics that inherit it")
    assert heir not in refusal.message
    assert heir in audited(guarded, kind="cluster", verdict="refused")["detail"]
    assert_refused(admin.unset(CLUSTER, "log.retention.ms"), "to 172800000 (2 d)")
    assert_refused(admin.replace(CLUSTER, {"min.insync.replicas": 1}), "retention.ms", "omits")
    assert admin.set(CLUSTER, "log.retention.hours", 1).error != OK
    assert_refused(admin.set(CLUSTER, "log.retention.bytes", 1 << 30))
    assert_refused(admin.set(CLUSTER, "unclean.leader.election.enable", True))
    assert_setting(cluster, heir, "retention.ms", 9 * DAY)

    follow_advice(guarded, refusal)
    assert_passed(admin.set(CLUSTER, "log.retention.ms", 8 * DAY))
    assert_passed(admin.set(heir, "retention.ms", 8 * DAY))


def test_one_broker_s_own_default(cluster, guarded):
    topic, second = cluster.create_topic(), (BROKER, "2")
    with Admin(guarded.broker_address(2)) as admin:
        assert_refused(admin.set(second, "log.retention.ms", DAY), "broker 2", "(2 d) to")
        assert admin.set((BROKER, "02"), "log.retention.ms", DAY).error != OK
        assert_passed(admin.set(second, "log.retention.ms", 9 * DAY))
        assert_refused(admin.unset(second, "log.retention.ms"))
        assert_refused(admin.set(topic, "retention.ms", 5 * DAY), "(9 d) to")
        assert_passed(admin.set(second, "log.cleaner.threads", 1))


def test_append_starts_from_kafka_s_default_and_not_the_cluster_s(cluster, admin):
    assert_passed(admin.set(CLUSTER, "log.cleanup.policy", "compact"))
    topic = cluster.create_topic()
    assert_refused(admin.edit(topic, ("cleanup.policy", APPEND, "compact")), "compact,delete")
    assert_refused(admin.edit(topic, ("cleanup.policy", SUBTRACT, "compact")), "to delete")
    assert_refused(admin.edit(topic, ("cleanup.policy", SUBTRACT, " delete")), "to delete")
    assert_setting(cluster, topic, "cleanup.policy", "compact")


@pytest.fixture(params=["one instance", "two instances"])
def two_addresses(request, cluster, start_redis, start_holdfast):
    """An address for each of the two brokers."""
    if request.param == "one instance":
        instances = [start_holdfast(cluster)] * 2
    else:
        config = {"store": start_redis().settings}
        instances = [start_holdfast(cluster, config) for _ in range(2)]
    return [each.broker_address(node) for node, each in enumerate(instances, 1)]


def test_of_two_changes_that_are_harmless_alone_the_second_is_refused(cluster, two_addresses):
    topic = cluster.create_topic()
    changes = [
        ((TOPIC, topic), [("retention.ms", DELETE, None)]),
        (CLUSTER, [("log.retention.ms", SET, DAY)]),
    ]

    def send(change, address):
        with Admin(address) as own:
            return own.configure([change])[change[0]]

    with ThreadPoolExecutor(2) as pool, Admin(two_addresses[0]) as admin:
        for attempt in range(8):
            assert_passed(admin.set(CLUSTER, "log.retention.ms", 2 * DAY))
            assert_passed(admin.set(topic, "retention.ms", 2 * DAY))
            changes.reverse()
            in_one_request = attempt >= 6
            rows = (
                admin.configure(changes).values()
                if in_one_request
                else pool.map(send, changes, two_addresses)
            )
            assert sorted(row.error for row in rows) == [OK, POLICY_VIOLATION]
            assert_setting(cluster, topic, "retention.ms", 2 * DAY)


def test_a_reassignment_under_way_may_be_redirected_or_cancelled(cluster, guarded, admin):
    topic = cluster.create_topic(assignment=[[1]])
    partition = (topic, 0)
    pid = int((cluster.folder / "broker-2" / "pid").read_text().split()[0])
    os.kill(pid, signal.SIGSTOP)
    try:
        with Admin(cluster.bootstrap) as direct:
            assert_passed(direct.reassign({partition: [2]})[partition])
            wait_until(lambda: len(direct.metadata([topic]).topics[0].partitions[0].replicas) == 2)
            wait_until(lambda: len(direct.metadata().brokers) == 1, "broker 2 to be fenced")
        wait_until(lambda: admin.set(topic, "retention.ms", -1).error == OK, "facts from broker 1")
        assert_passed(admin.reassign({partition: [2]})[partition])
        assert_passed(admin.reassign({partition: None})[partition])
    finally:
        os.kill(pid, signal.SIGCONT)
    cluster.wait_for_brokers(2)


@pytest.mark.parametrize(
    ("policy", "complaint"),
    [
        ({"mode": "observe"}, "weaker without an approval"),
        ({"recovery_time": "60d"}, "a harmless change was refused"),
    ],
)
def test_the_walk_can_fail(cluster, start_holdfast, policy, complaint):
    with pytest.raises(AssertionError, match=complaint):
        differential.walk(cluster, start_holdfast(cluster, {"policy": policy}), seed=1, steps=50)


def test_with_a_broker_down(cluster, start_holdfast):
    """Last, since broker 2 stays down."""
    floor = {"topics": "floored-*", "min_in_sync": 2, "refuse_writes_below_floor": True}
    plain = start_holdfast(cluster)
    ruled = start_holdfast(cluster, {"policy": {"rules": [floor, {"topics": "*", "acks": "keep"}]}})
    observing = start_holdfast(cluster, {"policy": {"mode": "observe"}})
    topic = cluster.create_topic(assignment=[[1, 2]], config={"min.insync.replicas": 2})
    floored = cluster.create_topic(unique("floored"), assignment=[[1, 2]])
    stranded = cluster.create_topic(assignment=[[2]])

    with leader_of(plain.bootstrap, topic) as leader:
        for _ in range(100):
            leader.send(messages.produce_request(topic, [b"x"], acks=0), answered=False)
        assert leader.produce(topic, [b"x"], acks=1).offset == 100
    with leader_of(ruled.bootstrap, floored) as leader:
        assert leader.produce(floored, [b"x"]).error == OK

    cluster.stop_broker(2)
    wait_until(lambda: cluster.partitions(topic)[0].isrs == [1], "the in-sync set to shrink")

    def write(bootstrap):
        errors = []
        producer = Producer(
            {"bootstrap.servers": bootstrap, "acks": 1, "retries": 0, "log_level": 0}
        )
        producer.produce(topic, b"x", on_delivery=lambda error, _: errors.append(error))
        assert producer.flush(60) == 0
        return errors[0].code() if errors[0] else OK

    assert write(cluster.brokers()[1]) == OK
    assert write(plain.bootstrap) == NOT_ENOUGH_REPLICAS
    assert (write(ruled.bootstrap), write(observing.bootstrap)) == (OK, OK)

    with Admin(plain.broker_address(1)) as leader:
        leader.send(messages.produce_request(topic, [b"kept"], acks=0), answered=False)
        plain.wait_for_log("NOT_ENOUGH_REPLICAS")
    cluster.set_config(topic, "min.insync.replicas", 1)
    wait_until(lambda: b"kept" in [record.value() for record in cluster.read_all(topic)])
    with Admin(plain.broker_address(1)) as admin:
        assert_refused(admin.delete(stranded), "may hold records")

    with leader_of(ruled.bootstrap, floored) as leader:
        wait_until(
            lambda: leader.produce(floored, [b"x"]).error == NOT_ENOUGH_REPLICAS, "a refusal"
        )
        end = log_range(cluster, floored)[1]
        assert "1 in sync" in leader.produce(floored, [b"x"]).message
        assert log_range(cluster, floored)[1] == end
