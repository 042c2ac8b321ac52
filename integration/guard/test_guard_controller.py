"""A controller that is no broker, and changes to partitions that have lost replicas.

Node 1 begins as a broker too, so it stays registered as one that is down. Brokers 2 and 3 serve.
"""

import pytest

from integration.guard.checks import (
    assert_passed,
    assert_refused,
    assert_setting,
    audited,
    catch_up,
    follow_advice,
    partition_count,
    turn_off_elr,
)
from integration.harness import Cluster, run_kafka_tool, unique, wait_until
from integration.harness.admin_requests import CLUSTER, OK, Admin
from integration.harness.errors import UNKNOWN_TOPIC_OR_PARTITION

MINIMUM = "min.insync.replicas"


@pytest.fixture(scope="module")
def cluster(module_kafka):
    started = module_kafka(settings={MINIMUM: 2})
    port = int(started.bootstrap.rpartition(":")[2])
    listener = f"CONTROLLER://127.0.0.1:{port + 9}"
    started.close()
    started.stop_broker(1)
    own = {"process.roles": "controller", "listeners": listener, "advertised.listeners": listener}
    started.start_broker(1, settings={**own, MINIMUM: 1, "num.partitions": 3})
    for node in 2, 3:
        started.start_broker(node)
    cluster = Cluster(f"127.0.0.1:{port + 2}", started.folder)
    cluster.wait_for_brokers(2)
    yield cluster
    cluster.close()


@pytest.fixture
def guarded(cluster, start_holdfast):
    return start_holdfast(cluster)


def test_the_controller_s_count_does_not_re_create_a_topic(cluster, guarded, admin):
    topic, new = unique(), unique()
    assert_passed(admin.create(topic, 1, 1))
    wait_until(lambda: admin.delete(topic).error == OK, "the empty topic to be deleted")
    assert partition_count(cluster, topic) == 0
    assert admin.auto_create([topic, new])[topic] == UNKNOWN_TOPIC_OR_PARTITION
    wait_until(lambda: partition_count(cluster, new) == 3, "the other topic")
    assert partition_count(cluster, topic) == 0
    assert "not known" in audited(guarded, resource=topic, verdict="refused")["text"]


def test_kafka_features_may_not_put_the_controller_s_minimum_in_place(cluster, guarded, admin):
    turn_off_elr(cluster)
    topic = cluster.create_topic(replicas=2)
    upgrade = ["--bootstrap-server", guarded.bootstrap, "upgrade", "--release-version", "4.4"]
    result = run_kafka_tool("features", *upgrade, check=False)
    assert f"{MINIMUM} would go from 2 to 1" in result.stdout + result.stderr
    assert_setting(cluster, topic, MINIMUM, 2)

    assert_passed(admin.set(CLUSTER, MINIMUM, 2))
    assert_passed(admin.set_elr(True))
    assert_setting(cluster, topic, MINIMUM, 2)


def in_sync(cluster, topic):
    return sorted(cluster.partitions(topic)[0].isrs)


@pytest.fixture(scope="module")
def degraded(cluster):
    """Topics whose replica on broker 2 has just gone. It stays down, so their tests come last."""
    with Admin(cluster.bootstrap) as direct:
        assert_passed(direct.set(CLUSTER, MINIMUM, 2))
        assert_passed(direct.set_elr(True))
        unclean = {"unclean.leader.election.enable": True}
        topics = {
            "below": cluster.create_topic(assignment=[[3, 2]], config={MINIMUM: 2}),
            "enough": cluster.create_topic(assignment=[[3, 2]], config={MINIMUM: 1}),
            "moving": cluster.create_topic(assignment=[[2]], config={MINIMUM: 1, **unclean}),
        }
        assert_passed(direct.reassign({(topics["moving"], 0): [3, 1]})[topics["moving"], 0])
    wait_until(lambda: in_sync(cluster, topics["moving"]) == [2, 3], "the new replica")
    cluster.stop_broker(2)
    wait_until(lambda: all(in_sync(cluster, each) == [3] for each in topics.values()), "the ISRs")
    cluster.wait_for_brokers(1)
    return topics


def test_a_reassignment_is_not_cancelled_while_only_new_replicas_are_in_sync(
    cluster, degraded, guarded, admin
):
    partition = (degraded["moving"], 0)
    refusal = admin.reassign({partition: None})[partition]
    assert_refused(refusal, "in-sync replicas of partition 0 from 1 to 0", "weaken-replication")
    catch_up(cluster)
    assert in_sync(cluster, degraded["moving"]) == [3]
    follow_advice(guarded, refusal)
    assert_passed(admin.reassign({partition: None})[partition])
    wait_until(lambda: cluster.partitions(degraded["moving"])[0].replicas == [2], "the old replica")


def test_the_minimum_is_not_written_while_a_partition_is_below_it(
    cluster, degraded, guarded, admin
):
    below = degraded["below"]

    def eligible_replicas():
        words = ["--bootstrap-server", cluster.bootstrap, "--describe", "--topic", below]
        return run_kafka_tool("topics", *words).stdout.split("\tElr:")[1].split("\t")[0].strip()

    assert_refused(admin.set(below, MINIMUM, 3), "partition 0 has fewer than 2", "eligible leader")
    assert_refused(admin.unset(below, MINIMUM), "eligible leader")
    assert_refused(admin.set(below, MINIMUM, "02"), "eligible leader")
    refusal = admin.set(CLUSTER, MINIMUM, 2)
    assert_refused(refusal, "a partition has fewer", "eligible leader")
    assert_passed(admin.set(below, MINIMUM, 2))
    assert_passed(admin.set(below, "retention.ms", -1))
    assert_passed(admin.set(degraded["enough"], MINIMUM, 2))
    catch_up(cluster)
    assert eligible_replicas() == "2"

    follow_advice(guarded, admin.set(below, MINIMUM, 3))
    assert_passed(admin.set(below, MINIMUM, 3))
    catch_up(cluster)
    assert eligible_replicas() == ""

    turn_off_elr(cluster)
    assert_passed(admin.set(below, MINIMUM, 4))
