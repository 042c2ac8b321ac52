"""Disasters, one after the other, under the same applications, none of which is restarted.

The client cases come first, while the broker has none of those applications' topics and groups.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import pytest
from confluent_kafka.admin import ConfigResource, ResourceType

from integration.harness import Cluster, Holdfast, Operator, run, wait_until
from integration.harness.operator import PATIENCE
from integration.harness.redis import Redis
from integration.recovery import client_cases
from integration.recovery.applications import (
    GROUPS,
    QUEUE,
    Applications,
    Reader,
    committed,
    runbook,
    stored_values,
)
from integration.recovery.client_cases import Setup

pytestmark = pytest.mark.long

MONTH = 30 * 24 * 3600 * 1000
SETTINGS = {
    f"group.{protocol}.{bound}heartbeat.interval.ms": 1000
    for protocol in ("consumer", "share", "streams")
    for bound in ("", "min.")
}


@pytest.fixture(scope="module")
def cluster(module_kafka: Callable[..., Cluster]) -> Cluster:
    """Opening the gate moves groups' offsets, so no other file can share it."""
    return module_kafka(settings=SETTINGS)


@pytest.mark.parametrize("case", client_cases.ALL, ids=lambda case: case.__name__)
def test_client_case(
    case: Callable[[Setup], None],
    cluster: Cluster,
    start_redis: Callable[..., Redis],
    start_holdfast: Callable[..., Holdfast],
) -> None:
    with Setup(cluster, start_redis, start_holdfast) as setup:
        case(setup)


@dataclass
class Site:
    cluster: Cluster
    holdfast: Holdfast
    operator: Operator
    apps: Applications


@pytest.fixture(scope="module")
def running(cluster: Cluster, module_holdfast: Callable[..., Holdfast]) -> Iterator[Site]:
    config = {"retention.ms": MONTH, "max.message.bytes": 2000000}
    cluster.create_topic("orders", partitions=5, config=config)
    # As the brokers would auto-create it, so that only the gate stands in the way of that.
    cluster.create_topic("clicks", partitions=1)
    holdfast = module_holdfast(cluster)
    operator = Operator(holdfast)
    operator.scan()
    apps = Applications(holdfast, ["orders", "clicks"])
    yield Site(cluster, holdfast, operator, apps)
    apps.close()


@pytest.fixture
def site(running: Site) -> Site:
    assert running.operator.gate_status()["stage"] == "all", "an earlier drill did not finish"
    running.apps.wait_to_flow()
    running.operator.scan()
    return running


def hold(site: Site) -> None:
    """Some members may not have heard of it yet."""
    site.operator.run("gate", "hold", "--reason", "a drill")
    site.operator.wait_to_turn_away("Produce", "ConsumerGroupHeartbeat", "JoinGroup")


def test_stages_open_in_order_and_consumers_resume(site: Site) -> None:
    operator, apps = site.operator, site.apps
    hold(site)
    held, before = apps.mark(), stored_values(site.cluster, "orders")
    direct = {"backlog", "later"}

    def readers(value: str) -> set[str]:
        return {event.who for event in apps.seen("read") if event.value == value}

    site.cluster.produce("orders", [b"backlog"])
    assert "an operator closed it: a drill" in operator.run("status").stdout
    opened = operator.run("gate", "open", "consumers").stdout
    assert all(group in opened for group in (*GROUPS, QUEUE))
    operator.wait_to_turn_away("Produce", "JoinGroup", "ConsumerGroupHeartbeat")
    assert readers("backlog") == set()

    operator.run("gate", "decide", "java-c?assic", "replay", "--reason", "idempotent")
    apps.wait_to_read("java-classic", before | {"backlog"}, since=held)

    time_ms = int(time.time() * 1000) + 1
    operator.run("gate", "decide", "java-consumer", "skip", "--reason", "stale")
    site.cluster.produce("orders", [b"later"])
    operator.run("gate", "decide", "rdkafka", "replay", "--since", time_ms, "--reason", "recent")
    for group in GROUPS:
        apps.wait_to_read(group, {"later"})
    assert readers("backlog") == {"java-classic"}
    assert stored_values(site.cluster, "orders") == before | direct

    operator.run("gate", "open", "producers")
    written = apps.wait_to_write("orders", held)
    assert apps.values("read", QUEUE) <= before
    assert "open to producers already" in operator.refused("gate", "open", "consumers")

    resumed = operator.run("gate", "open", "all").stdout.split("resume:")[1].split()
    assert {*GROUPS, QUEUE} & {*resumed} == {QUEUE}
    apps.wait_to_read(QUEUE, written | direct)
    reasons = {line["reason"] for line in operator.get("audit")["lines"] if "reason" in line}
    assert {"a drill", "idempotent", "stale", "recent"} <= reasons


def test_a_topic_that_is_back_in_another_shape_is_held_alone(site: Site) -> None:
    operator, apps, cluster = site.operator, site.apps, site.cluster
    # Stopped, so that no client can auto-create the topic between the two steps.
    site.holdfast.stop()
    cluster.delete_topic("clicks")
    cluster.create_topic("clicks", partitions=3)
    site.holdfast.start()
    line = site.holdfast.wait_for_log("the recovery gate holds a topic", topic="clicks")
    assert "came back with 3 partitions, and had 1" in line["cause"]
    assert operator.gate_status()["stage"] == "all"

    apps.wait_to_flow("orders")
    cluster.produce("clicks", [b"unread"], partition=0)
    stored, held = stored_values(cluster, "clicks"), apps.mark()
    offsets = committed(cluster, "java-classic")
    operator.wait_to_turn_away("Produce", "Fetch")
    apps.wait_to_flow("orders")
    wait_until(lambda: committed(cluster, "java-classic") != offsets, "commits for orders")
    assert stored_values(cluster, "clicks") == stored
    assert [event for event in apps.events[held:] if event.topic == "clicks"] == []
    assert operator.problems()["topic clicks"]["codes"] >= {"replaced", "partitions"}
    assert "topic clicks" in operator.refused("gate", "open", "all")
    assert "exists with 3 partitions" in operator.refused("restore")

    cluster.delete_topic("clicks")
    operator.run("restore")
    wait_until(lambda: operator.problems()["topic clicks"]["codes"] == {"replaced"}, interval=1)
    operator.run("gate", "adopt", "--reason", "its records are gone")
    operator.run("gate", "open", "all")
    apps.wait_to_write("clicks", apps.mark())
    assert len(cluster.partitions("clicks")) == 1
    assert len(site.holdfast.logs("the recovery gate holds a topic")) == 1
    # Consumers that kept a position in the old topic start from their committed offsets again.
    hold(site)
    operator.run("gate", "adopt", "--reason", "offsets in the old topic")
    operator.run("gate", "open", "all")


def test_brokers_come_back_with_their_data(site: Site) -> None:
    operator, apps = site.operator, site.apps
    site.cluster.kill()
    for command in runbook("The brokers are down, or come back from a copy"):
        operator.type(command)
    assert {verdict["verdict"] for verdict in operator.problems().values()} == {"unchecked"}
    assert "does not pass" in operator.refused("gate", "open", "all")
    site.cluster.start_broker(1)
    operator.wait_to_pass()
    operator.run("gate", "open", "all")
    apps.wait_to_flow()
    assert apps.values("acked", topic="orders") <= stored_values(site.cluster, "orders")


def test_brokers_come_back_from_an_older_copy(site: Site, tmp_path: Path) -> None:
    operator, apps, cluster = site.operator, site.apps, site.cluster
    assert cluster.folder
    data = cluster.folder / "broker-1" / "data"
    hold(site)
    run(["cp", "-a", data, tmp_path / "copy"])
    in_copy = len(cluster.read_all("orders"))
    operator.run("gate", "open", "all")
    apps.wait_to_flow()
    wait_until(
        lambda: all(
            sum(at for (topic, _), at in committed(cluster, group).items() if topic == "orders")
            > in_copy
            for group in (*GROUPS, f"holdfast.{QUEUE}")
        ),
        "commits past the copy",
        timeout=PATIENCE,
        interval=0.5,
    )
    recorded = len(cluster.read_all("orders"))
    operator.scan()
    hold(site)
    at_the_end = len(cluster.read_all("orders"))
    cluster.kill()
    # As when disks are copied at different times: the groups' offsets are newer than the topics.
    for partition in data.glob("__consumer_offsets-*"):
        shutil.rmtree(tmp_path / "copy" / partition.name)
        partition.rename(tmp_path / "copy" / partition.name)
    shutil.rmtree(data)
    shutil.move(tmp_path / "copy", data)
    cluster.start_broker(1)

    def settled() -> bool:
        verdicts = {verdict["verdict"] for verdict in operator.problems().values()}
        return not verdicts & {"unchecked", "unready"}

    wait_until(settled, "the broker to serve", timeout=PATIENCE, interval=1)
    problems = operator.problems()
    assert problems["topic orders"]["codes"] == {"truncated"}
    assert recorded <= in_copy + problems["topic orders"]["lost_records"] <= at_the_end
    for reader in (*(f"group {group}" for group in GROUPS), f"queue {QUEUE}"):
        assert problems[reader]["codes"] == {"past-end"}
    assert "records are missing" in operator.refused("gate", "open", "consumers")

    operator.run("gate", "adopt", "--reason", "the copy is all that we have")
    since = apps.mark()
    operator.run("gate", "open", "producers")
    # The log grows past every old position before any of those readers is let in.
    cluster.produce("orders", [f"after-{n}".encode() for n in range(1000)])
    operator.run("gate", "open", "all")
    apps.wait_to_flow("orders", since=since)
    for reader in (*GROUPS, QUEUE):
        apps.wait_to_read(reader, {f"after-{n}" for n in range(1000)})
    operator.wait_to_pass()


@pytest.fixture
def stubborn(site: Site) -> Iterator[Reader]:
    """It never forgets a leader's epoch by itself. With stock settings that is a matter of luck."""
    config = {"metadata_recovery_strategy": "none", "topic_metadata_propagation_max_ms": 3600000}
    with closing(Reader(site.holdfast, "stubborn", "clicks", **config)) as reader:
        wait_until(lambda: reader.values, "a record", timeout=PATIENCE)
        yield reader


def test_the_cluster_is_replaced_by_an_empty_one(site: Site, stubborn: Reader) -> None:
    operator, apps, cluster = site.operator, site.apps, site.cluster
    assert cluster.folder
    places = {(event.who, event.key): event.partition for event in apps.seen("acked", "", "orders")}
    cluster.kill()
    shutil.rmtree(cluster.folder / "broker-1" / "data")
    (cluster.folder / "cluster-id").unlink()
    since = len(site.holdfast.logs())
    cluster.start_broker(1)
    replaced = apps.mark()

    line = site.holdfast.wait_for_log("the recovery gate is closed", since=since)
    assert "another cluster" in line["cause"] and "test cluster" in line["next"]
    operator.wait_to_turn_away("JoinGroup", "ConsumerGroupHeartbeat")
    assert set(cluster.admin.list_topics(timeout=30).topics) <= {"__consumer_offsets"}
    assert "holdfast restore first" in operator.refused("gate", "adopt", "--reason", "too soon")

    commands = runbook("The cluster is empty")
    assert commands[-1] == "holdfast gate open all"
    for command in commands:
        if command.startswith("holdfast gate adopt"):
            operator.wait_to_turn_away("Produce", "JoinGroup")
            assert cluster.read_all("orders") == cluster.read_all("clicks") == []
            assert not any(committed(cluster, group) for group in (*GROUPS, f"holdfast.{QUEUE}"))
            assert apps.seen("acked", since=replaced) == []
        operator.type(command)

    apps.wait_to_flow(since=replaced)
    stubborn.wait_for(apps.seen("acked", topic="clicks", since=replaced)[0].value)
    after = apps.seen("acked", topic="orders", since=replaced)
    assert len({event.partition for event in after}) > 1
    assert [event for event in after if places[event.who, event.key] != event.partition] == []
    resource = ConfigResource(ResourceType.TOPIC, "orders")
    config = cluster.admin.describe_configs([resource])[resource].result()
    assert (config["retention.ms"].value, config["max.message.bytes"].value) == (
        str(MONTH),
        "2000000",
    )
    assert operator.run("restore").stdout.startswith("0 created")
    operator.wait_to_pass()


def test_restore_does_not_lower_the_replica_count(
    running: Site, start_holdfast: Callable[..., Holdfast]
) -> None:
    operator = Operator(start_holdfast(running.cluster))
    export = operator.holdfast.folder / "ledger.yaml"
    export.write_text("format: 1\ntopics: [{name: wide, partitions: 2, replicas: 3}]\n")
    operator.run("ledger", "import", export)
    assert "it needs 3 brokers and the cluster has 1" in operator.refused("restore")
    assert "wide" not in running.cluster.admin.list_topics(timeout=30).topics
