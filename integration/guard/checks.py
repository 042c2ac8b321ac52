"""What an operator does at the command line, and how the tests see what really happened."""

import re
import shlex
from collections.abc import Callable
from typing import Any

import yaml
from confluent_kafka import Consumer, TopicPartition

from integration.harness import ROOT, Cluster, Holdfast, unique, wait_until
from integration.harness.admin_requests import (
    CLIENT_METRICS,
    CLUSTER,
    OK,
    TOPIC,
    Admin,
    Resource,
    Row,
)
from integration.harness.errors import POLICY_VIOLATION


def example(name: str, **replacements: str) -> dict[str, Any]:
    """A file of conf/examples, with names that no other test uses."""
    text = (ROOT / "conf" / "examples" / f"{name}.yaml").read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    return dict(yaml.safe_load(text))


def approve(holdfast: Holdfast, *words: object) -> None:
    holdfast.cli("approve", *words, "--reason", "a test")


def follow_advice(holdfast: Holdfast, refusal: Row) -> None:
    """Runs the command that a refusal names."""
    advice = re.search("`holdfast ((?:approve|override) .*)`", refusal.message)
    assert refusal.error == POLICY_VIOLATION and advice, refusal
    holdfast.cli(*shlex.split(advice[1]))


def audit(holdfast: Holdfast, **wanted: object) -> list[dict[str, Any]]:
    lines = holdfast.api("audit?limit=1000")["lines"]
    return [line for line in lines if all(line.get(key) == wanted[key] for key in wanted)]


def audited(holdfast: Holdfast, **wanted: object) -> dict[str, Any]:
    lines = wait_until(lambda: audit(holdfast, **wanted), f"an audit line {wanted}", interval=0.2)
    return lines[-1]


def refusal_in_audit(holdfast: Holdfast, **wanted: object) -> Row:
    return Row(POLICY_VIOLATION, f"`{audited(holdfast, verdict='refused', **wanted)['command']}`")


def assert_refused(row: Row, *words: object) -> None:
    assert row.error == POLICY_VIOLATION, row
    for word in words:
        assert str(word) in row.message, row


def assert_passed(row: Row) -> None:
    assert row.error == OK, row


def on_every_broker(cluster: Cluster, holds: Callable[[Admin], object], what: str) -> None:
    for address in cluster.brokers().values():
        with Admin(address) as direct:
            wait_until(lambda: holds(direct), what, interval=0.02)


def assert_setting(cluster: Cluster, on: str | Resource, key: str, value: object) -> None:
    """Waits for earlier changes to reach every broker, so that a wrong value cannot be hiding."""
    catch_up(cluster)
    resource = (TOPIC, on) if isinstance(on, str) else on
    with Admin(cluster.bootstrap) as direct:
        assert direct.describe(resource)[resource].get(key, (None,))[0] == (
            None if value is None else str(value)
        )


def catch_up(cluster: Cluster) -> None:
    """Brokers apply the metadata log in order, so one that shows a marker shows all before it."""
    marker, value = (CLIENT_METRICS, unique("marker")), unique()
    with Admin(cluster.bootstrap) as direct:
        assert_passed(direct.set(marker, "metrics", value))
        on_every_broker(cluster, lambda each: value in str(each.describe(marker)), "the marker")
        assert_passed(direct.unset(marker, "metrics"))


def turn_off_elr(cluster: Cluster) -> None:
    """Leaves the cluster as an upgrade from 3.x does, so the brokers' own minimum counts."""
    with Admin(cluster.bootstrap) as direct:
        assert_passed(direct.set_elr(False))
        assert_passed(direct.unset(CLUSTER, "min.insync.replicas"))
    catch_up(cluster)


def partition_count(cluster: Cluster, topic: str) -> int:
    """0 for a topic that does not exist."""
    catch_up(cluster)
    with Admin(cluster.bootstrap) as direct:
        return len(direct.metadata([topic]).topics[0].partitions)


def wait_for_record(holdfast: Holdfast, topic: str) -> None:
    """Until the ledger has noticed a topic that was made behind holdfast's back."""
    wait_until(lambda: topic in holdfast.cli("topics", "--json").stdout, f"a record of {topic}")


def leader_of(bootstrap: str, topic: str, partition: int = 0) -> Admin:
    with Admin(bootstrap) as any_broker:
        metadata = any_broker.metadata([topic])
    leaders = {each.index: each.leader for each in metadata.topics[0].partitions}
    leader = Admin(metadata.brokers[leaders[partition]])
    wait_until(lambda: leader.offsets(topic, partition), "the leader to serve", interval=0.02)
    return leader


def log_range(cluster: Cluster, topic: str, partition: int = 0) -> tuple[int, int]:
    with leader_of(cluster.bootstrap, topic, partition) as leader:
        return wait_until(lambda: leader.offsets(topic, partition), "the log's offsets")


def committed_group(cluster: Cluster, topic: str, prefix: str = "group") -> tuple[str, int]:
    """A group with an offset and no members, and its coordinator."""
    group = unique(prefix)
    consumer = Consumer({**cluster.client_config(), "group.id": group})
    try:
        wait_until(
            lambda: consumer.commit(offsets=[TopicPartition(topic, 0, 0)], asynchronous=False),
            "a commit",
            ignore=(Exception,),
        )
    finally:
        consumer.close()
    described = cluster.admin.describe_consumer_groups([group])[group].result()
    return group, described.coordinator.id
