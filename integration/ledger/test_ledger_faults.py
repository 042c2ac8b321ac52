"""The ledger with its store or its cluster in trouble."""

import sqlite3
from contextlib import closing

import pytest

from integration.harness import Operator, raw, wait_until
from integration.harness.admin_requests import Admin
from integration.harness.small_disk import small_disk
from integration.harness.support import DAY
from integration.ledger.changes import admin_of, create, outcome, set_config


def assert_relays(holdfast, topic):
    with raw.connect_to_leader(holdfast.bootstrap, topic) as connection:
        assert connection.produce(topic, [b"x"], acks=1).error == 0
        assert b"x" in connection.fetch(topic).values


def test_on_a_full_disk_only_an_override_lets_a_change_through(kafka, start_holdfast):
    topic = kafka.create_topic(config={"retention.ms": 9 * DAY})
    holdfast = start_holdfast(kafka, start=False)
    with small_disk(holdfast.state_dir) as disk:
        holdfast.prefix = disk.prefix
        operator = Operator(holdfast.start(), disk.seen_from_outside)
        holdfast.wait_for_log("scanned the cluster")
        disk.fill()

        admin = admin_of(holdfast)
        # The store's last page may have room for a few more commits.
        wait_until(lambda: "is full" in set_config(admin, topic, {"retention.ms": DAY}))
        assert_relays(holdfast, topic)
        assert holdfast.metric("holdfast_ledger_up") == 0
        assert "is full" in operator.run("status").stdout
        approve = ("approve", "shrink-retention", "--topic", topic, "--reason", "r")
        assert "is full" in operator.run(*approve, check=False).stderr

        override = ("override", "--match", topic, "--actions", "shrink-retention")
        assert operator.json(*override, "--reason", "3 a.m.")["warnings"] == []
        assert set_config(admin, topic, {"retention.ms": 2 * DAY}) == ""
        holdfast.restart(kill=True)
        assert_relays(holdfast, topic)
        assert set_config(admin_of(holdfast), topic, {"retention.ms": DAY}) == ""

        disk.free()
        wait_until(lambda: operator.ledger_status()["store"] == "ok")
        holdfast.restart(kill=True)
        lines = operator.audit("verdict=overrid*")
        assert [(line["verdict"], line["reason"]) for line in lines] == [
            ("override-granted", "3 a.m."),
            ("overridden", "3 a.m."),
            ("overridden", "3 a.m."),
        ]
        assert operator.get("permits")["approvals"] == []
        holdfast.stop()


def make_newer(file):
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version = 2")


def damage_a_record(file):
    file.write_bytes(file.read_bytes().replace(b'"partitions":3', b'"partitions":4'))


@pytest.mark.parametrize(
    ("spoil", "cause"), [(make_newer, "has format 2"), (damage_a_record, "is damaged")]
)
def test_holdfast_relays_without_a_usable_store_and_takes_it_back(
    kafka, start_holdfast, spoil, cause
):
    topic = kafka.create_topic(partitions=3)
    holdfast = start_holdfast(kafka)
    holdfast.wait_for_log("scanned the cluster")
    holdfast.stop()
    file = holdfast.state_dir / "store.db"
    good = file.read_bytes()
    spoil(file)
    spoiled = file.read_bytes()

    operator, admin = Operator(holdfast.start()), admin_of(holdfast)
    assert_relays(holdfast, topic)
    assert cause in set_config(admin, topic, {"retention.ms": 30 * DAY})
    assert cause in operator.run("ledger", "export", check=False).stderr
    assert len(holdfast.logs("cannot use the store")) == 1
    holdfast.stop()
    assert file.read_bytes() == spoiled

    holdfast.start()
    backup = holdfast.state_dir / "backup"
    backup.write_bytes(good)
    backup.replace(file)
    wait_until(lambda: operator.ledger_status()["store"] == "ok")
    assert set_config(admin_of(holdfast), topic, {"retention.ms": 30 * DAY}) == ""


def test_a_store_that_is_deleted_in_use_is_written_again(kafka, holdfast):
    topic = kafka.create_topic(partitions=4)
    admin = admin_of(holdfast)
    assert outcome(admin.delete_topics([topic])) == ""
    for file in holdfast.state_dir.glob("store.db*"):
        file.unlink()
    assert "POLICY_VIOLATION" in create(admin, topic, 2)
    holdfast.wait_for_log("the store is back")
    holdfast.restart(kill=True)
    assert Operator(holdfast).record(topic)["partitions"] == 4


def test_without_a_cluster_commands_answer_and_say_so(start_holdfast, ports):
    operator = Operator(start_holdfast(f"127.0.0.1:{ports[0]}", ready=False))
    assert "not being kept fresh" in operator.run("topics").stderr
    assert operator.run("drift", "list", "--check", check=False).returncode == 1
    assert "never scanned" in operator.run("ledger", "export", check=False).stderr
    operator.run("override", "--match", "*", "--actions", "delete-topic", "--reason", "r")
    assert operator.ledger_status()["overrides"] == 1


def test_without_credentials_a_refusal_names_the_setting(secure_kafka, start_holdfast):
    topic = secure_kafka.create_topic()
    address = secure_kafka.address("SASL_PLAINTEXT")
    holdfast = start_holdfast(address, {"policy": {"mode": "enforce"}})
    admin = admin_of(holdfast, **secure_kafka.credentials("admin", "SASL_PLAINTEXT"))
    assert "upstream.credentials" in set_config(admin, topic, {"retention.ms": DAY})

    def reload_as(user):
        since = len(holdfast.logs())
        holdfast.reload(
            {"upstream": {"credentials": secure_kafka.credentials(user, "SASL_PLAINTEXT")}}
        )
        holdfast.wait_for_log("reloaded", since=since)

    reload_as("nobody")
    wait_until(lambda: "DescribeConfigs" in set_config(admin, topic, {"retention.ms": DAY}))
    reload_as("holdfast")
    wait_until(lambda: "holdfast approve" in set_config(admin, topic, {"retention.ms": DAY}))


def test_an_empty_cluster_at_the_same_address_changes_no_record(
    disposable_kafka, start_holdfast, ports
):
    first = disposable_kafka(port=ports[0], settings={"log.retention.hours": 240})
    topic = first.create_topic(partitions=3)
    operator = Operator(start_holdfast(first, {"policy": {"mode": "enforce"}}))
    before = operator.run("ledger", "export").stdout
    assert f"retention.ms: {10 * DAY}" in before
    first.kill()
    assert "not being kept fresh" in operator.run("drift", "list").stderr

    second = disposable_kafka(port=ports[0])
    second.create_topic(topic, partitions=1, config={"retention.ms": 99 * DAY})
    operator.wait_for_drift(
        topic,
        ("alter-cluster", "cluster.id"),
        ("delete-topic", "topic"),
        ("recreate-topic", "partitions"),
    )
    assert operator.run("ledger", "export").stdout == before
    assert operator.holdfast.metric("holdfast_cluster_id_changed") == 1

    # With the gate closed that takes `gate adopt`, which the recovery drills cover.
    accept = ("drift", "accept", "--all", "--reason", "a new cluster")
    assert "gate is closed" in operator.run(*accept, check=False).stderr
    operator.holdfast.reload({"policy": {"mode": "observe"}})
    wait_until(lambda: operator.run(*accept, check=False).returncode == 0, "the reload")
    operator.holdfast.restart(kill=True)
    operator.run("drift", "list", "--check")
    assert operator.record(topic)["partitions"] == 1


@pytest.mark.campaign
def test_a_topic_first_seen_while_it_moves_is_recorded_with_its_old_replicas(
    disposable_kafka, start_holdfast
):
    cluster = disposable_kafka(brokers=2)
    topic = cluster.create_topic(assignment=[[1]])
    cluster.stop_broker(2)
    with Admin(cluster.bootstrap) as direct:
        direct.reassign({(topic, 0): [2]}, version=0)
    wait_until(lambda: len(cluster.partitions(topic)[0].replicas) == 2)

    operator = Operator(start_holdfast(cluster))
    assert operator.record(topic)["replicas"] == 1
    cluster.start_broker(2)
    wait_until(lambda: cluster.partitions(topic)[0].replicas == [2])
    assert operator.drift(topic) == []
