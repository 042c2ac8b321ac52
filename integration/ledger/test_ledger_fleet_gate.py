"""Instances with one recovery gate. Opening it acts on every group, so the cluster is their own."""

from contextlib import suppress

import pytest

from integration.harness import Operator, raw, unique, wait_until
from integration.harness.errors import NOT_ENOUGH_REPLICAS
from integration.ledger.changes import start_fleet


@pytest.fixture(scope="module")
def cluster(module_kafka):
    return module_kafka()


def stage(operator):
    return operator.get("status")["gate"]["stage"]


def reach(wanted, *operators):
    wait_until(lambda: all(stage(each) == wanted for each in operators), f"the stage {wanted}")


def write(operator, topic):
    with raw.Connection(operator.holdfast.bootstrap) as client:
        return client.produce(topic, [b"v"]).error


def test_a_recovery_may_be_worked_through_any_instance(cluster, redis, start_holdfast):
    topic, group = cluster.create_topic(), unique("group")
    a, b = start_fleet(start_holdfast, cluster, redis, 2)
    with raw.Connection(b.holdfast.bootstrap) as earlier:
        assert earlier.produce(topic, [b"v"]).error == 0
        a.run("gate", "hold", "--reason", "a drill")
        assert earlier.wait_closed() == b""
    newcomer = Operator(start_holdfast(cluster, {"store": redis.settings}))
    assert write(b, topic) == write(newcomer, topic) == NOT_ENOUGH_REPLICAS

    b.run("gate", "open", "consumers")
    newcomer.run("gate", "decide", group, "resume", "--reason", "r")
    wait_until(lambda: a.get("status")["gate"].get("decided_groups") == 1, "the decision")
    a.run("gate", "open", "all")
    reach("all", b, newcomer)
    assert write(b, topic) == 0

    # Only the watcher sees the topic come back, and only another instance is told to accept it.
    a.scan()
    cluster.delete_topic(topic)
    cluster.create_topic(topic, partitions=2)
    a.scan()
    wait_until(lambda: write(b, topic) == NOT_ENOUGH_REPLICAS, "the topic to be held")
    b.run("gate", "adopt", "--reason", "on purpose")
    b.run("gate", "open", "all")
    wait_until(lambda: all(write(each, topic) == 0 for each in (a, b, newcomer)), "the opening")
    a.scan()
    assert all("held_topics" not in each.get("status")["gate"] for each in (a, b, newcomer))


def test_only_an_opening_that_knew_of_a_hold_ends_it(cluster, redis, start_holdfast, tmp_path):
    a, b = start_fleet(start_holdfast, cluster, redis, 2)
    a.run("gate", "hold")
    a.run("gate", "open", "all")
    redis.back_up(tmp_path / "open")
    a.run("gate", "hold", "--reason", "the first")
    reach("held", b)

    for lose in (redis.wipe, lambda: redis.roll_back(tmp_path / "open")):
        since = len(b.holdfast.logs())
        lose()
        b.holdfast.wait_for_log("the store is back", since=since)
        newcomer = Operator(start_holdfast(cluster, {"store": redis.settings}))
        reach("held", newcomer)
        assert stage(a) == stage(b) == "held"
        newcomer.holdfast.stop()

    # One is held anew with the store down, and is away while the first hold is ended.
    redis.kill()
    b.holdfast.restart(kill=True)
    assert stage(b) == "held"
    b.run("gate", "hold", "--reason", "the second", check=False)
    b.holdfast.stop()
    since = len(a.holdfast.logs())
    redis.start()
    a.holdfast.wait_for_log("the store is back", since=since)
    wait_until(lambda: a.run("gate", "open", "all", check=False).returncode == 0, "the opening")
    assert stage(a) == "all"
    b.holdfast.start()
    reach("held", a, b)
    assert "the second" in a.run("status").stdout


def test_a_newcomer_knows_the_cluster_before_it_has_read_the_ledger(
    kafka, cluster, redis, start_holdfast
):
    """After a disaster every sidecar may be new, and a large ledger takes a while to read."""
    topic = cluster.create_topic()
    [first] = start_fleet(start_holdfast, kafka, redis, 1)
    wait_until(lambda: (first.holdfast.state_dir / "gate.json").exists(), "the cluster's id")
    first.holdfast.stop()
    redis.call("DEL", "holdfast:order:ledger")  # so this one is never read

    newcomer = Operator(start_holdfast(cluster, {"store": redis.settings}))
    with suppress(ConnectionError):  # a hold closes the connections that are open
        assert write(newcomer, topic) == NOT_ENOUGH_REPLICAS
    assert stage(newcomer) == "held"
    assert write(newcomer, topic) == NOT_ENOUGH_REPLICAS
