"""What the cluster itself keeps of deleted topics, for a ledger that has lost its store."""

import shutil
from contextlib import closing

import pytest
import yaml
from confluent_kafka import Producer

from integration.harness import Operator, messages, raw, unique, wait_until
from integration.harness.cluster import DELETED_TOPICS
from integration.harness.support import DAY
from integration.ledger.changes import admin_of, create, outcome, set_behind_back


@pytest.fixture(scope="module")
def cluster(module_kafka):
    """One topic stays, since the gate closes on a cluster that has lost all of them."""
    started = module_kafka()
    started.create_topic()
    return started


def lose_store(holdfast):
    holdfast.kill()
    shutil.rmtree(holdfast.state_dir)
    holdfast.start()


def keys_in(cluster):
    latest = {record.key().decode(): record.value() for record in cluster.read_all(DELETED_TOPICS)}
    return {name for name, value in latest.items() if value is not None}


def test_a_topic_keeps_its_shape_across_a_lost_store(cluster, start_holdfast):
    topic = cluster.create_topic(partitions=3, config={"retention.ms": 30 * DAY})
    holdfast = start_holdfast(cluster)
    admin = admin_of(holdfast)
    assert outcome(admin.delete_topics([topic])) == ""
    lose_store(holdfast)
    admin = admin_of(holdfast)
    with raw.Connection(holdfast.bootstrap) as client:
        client.call(messages.metadata_request([topic], 12, auto_create=True))
    refusal = create(admin, topic, 6, **{"retention.ms": str(30 * DAY)})
    assert "it had 3 partitions and would be re-created with 6" in refusal
    assert "retention.ms" in create(admin, topic, 3)

    # The record says nothing of a topic that has been created again since.
    operator = Operator(holdfast)
    operator.approve(refusal)
    assert create(admin, topic, 6, **{"retention.ms": str(30 * DAY)}) == ""
    lose_store(holdfast)
    assert operator.record(topic)["partitions"] == 6 and operator.drift(topic) == []
    admin = admin_of(holdfast)
    assert outcome(admin.delete_topics([topic])) == ""
    lose_store(holdfast)
    assert "it had 6 partitions" in create(admin_of(holdfast), topic, 3)


def test_without_rights_on_that_topic_a_deletion_goes_ahead_with_a_warning(
    secure_kafka, start_holdfast, request
):
    topic = secure_kafka.create_topic()
    acls = secure_kafka.allow("carol", ["describe", "describe_configs"], topic=topic)
    acls += secure_kafka.allow("carol", ["describe", "describe_configs"], cluster=True)
    request.addfinalizer(lambda: secure_kafka.revoke(acls))
    own = {"upstream": {"credentials": secure_kafka.credentials("carol", "SASL_PLAINTEXT")}}
    operator = Operator(start_holdfast(secure_kafka.address("SASL_PLAINTEXT"), own))
    admin = admin_of(operator.holdfast, **secure_kafka.credentials("admin", "SASL_PLAINTEXT"))
    assert outcome(admin.delete_topics([topic])) == ""
    assert any(DELETED_TOPICS in warning for warning in operator.ledger_status()["warnings"])
    assert "it had 1 partitions" in create(admin, topic, 2)


def test_a_deletion_around_holdfast_is_kept_too_until_it_is_pruned(
    cluster, start_holdfast, tmp_path
):
    topic = cluster.create_topic(partitions=3)
    operator = Operator(start_holdfast(cluster))
    operator.scan()
    cluster.delete_topic(topic)
    operator.scan()
    wait_until(lambda: topic in keys_in(cluster), "its record", ignore=(AssertionError,))
    with closing(Producer(cluster.client_config())) as stranger:
        for key, value in ((unique(), b"{not JSON"), (unique(), b'{"name": "another"}')):
            stranger.produce(DELETED_TOPICS, value, key)
        assert stranger.flush(60) == 0
    lose_store(operator.holdfast)
    assert "it had 3 partitions" in create(admin_of(operator.holdfast), topic, 6)

    (tmp_path / "empty.yaml").write_text("format: 1\ntopics: []\n")
    operator.run("ledger", "import", tmp_path / "empty.yaml", "--prune")
    lose_store(operator.holdfast)
    assert topic not in keys_in(cluster)
    assert create(admin_of(operator.holdfast), topic, 6) == ""


def test_an_export_is_stable_and_carries_the_ledger_to_a_new_sidecar(
    cluster, start_holdfast, tmp_path
):
    operator, prefix = Operator(start_holdfast(cluster)), unique()
    settings = {"retention.ms": 30 * DAY, "cleanup.policy": "delete", "compression.type": "zstd"}
    kept = cluster.create_topic(f"{prefix}.kept", partitions=3, config=settings)
    lost = cluster.create_topic(f"{prefix}.lost", partitions=2)
    text = operator.run("ledger", "export", f"{prefix}.*").stdout
    cluster.produce(kept, [b"x"])
    assert operator.run("ledger", "export", f"{prefix}.*").stdout == text
    assert yaml.safe_load(text)["topics"][0]["config"] == settings

    operator.holdfast.kill()  # or it would record the deletion in the cluster
    cluster.delete_topic(lost)
    set_behind_back(cluster, kept, {"retention.ms": DAY})
    file = tmp_path / "ledger.yaml"
    file.write_text(text)
    other = Operator(start_holdfast(cluster))
    other.scan()
    planned = other.json("ledger", "import", file, "--dry-run")
    assert (planned["added"], planned["changed"]) == ([lost], [kept])
    assert other.record(lost) is None

    assert "1 added, 1 changed, 0 dropped" in other.run("ledger", "import", file).stdout
    other.holdfast.restart(kill=True)
    assert other.run("ledger", "export", f"{prefix}.*").stdout == text
    assert other.drift(f"{prefix}.*") == [
        ("shrink-retention", "retention.ms"),
        ("delete-topic", "topic"),
    ]
    assert "POLICY_VIOLATION" in create(admin_of(other.holdfast), lost, 9)

    other.run("drift", "accept", "--topic", lost, "--reason", "not needed")
    wait_until(lambda: lost in keys_in(cluster), "its record", ignore=(AssertionError,))
    file.write_text("format: 1\ntopics: []\n")
    assert lost in other.json("ledger", "import", file, "--prune")["dropped"]
    other.holdfast.restart(kill=True)
    assert other.record(lost) is None and other.record(kept) is not None
