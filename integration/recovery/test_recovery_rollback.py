"""Brokers that come back under the same cluster id, while nobody works the gate."""

import json
import shutil

import pytest
from confluent_kafka import KafkaException, Producer, TopicPartition

from integration.harness import Operator, raw, unique, wait_until
from integration.harness.cluster import WITHOUT_TOPIC_IDS
from integration.harness.errors import NOT_ENOUGH_REPLICAS
from integration.harness.operator import PATIENCE
from integration.harness.tap import tap
from integration.ledger.changes import admin_of, create
from integration.recovery.applications import stored_values

CREATE_TOPICS = b"\x00\x13"


class Broker:
    """One broker and its disk."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.data = cluster.folder / "broker-1" / "data"
        self.copy = cluster.folder / "copy"

    def take_copy(self):
        self.cluster.stop_broker(1)
        shutil.copytree(self.data, self.copy, symlinks=True)
        self.start()

    def lose_disk(self, *, with_copy):
        self.cluster.kill_broker(1)
        shutil.rmtree(self.data)
        if with_copy:
            self.copy.rename(self.data)

    def start(self):
        self.cluster.close()
        self.cluster.start_broker(1)


@pytest.fixture
def broker(disposable_kafka):
    return Broker(disposable_kafka())


def write(holdfast, topic):
    with raw.Connection(holdfast.bootstrap) as client:
        return client.produce(topic, [b"new"]).error


def first_answer_to_a_write(holdfast, topic):
    """In a list, since it may be 0."""
    [error] = wait_until(
        lambda: [write(holdfast, topic)], timeout=PATIENCE, interval=0, ignore=(OSError,)
    )
    return error


def holdfast_lets_in(holdfast, topic):
    with raw.Connection(holdfast.bootstrap) as client:
        return client.fetch(topic, max_wait_ms=0).error == 0


def test_an_older_copy_closes_the_gate_and_an_ordinary_restart_does_not(broker, start_holdfast):
    cluster = broker.cluster
    topic = cluster.create_topic()
    cluster.produce(topic, [b"copied"])
    holdfast = start_holdfast(cluster)
    operator = Operator(holdfast)
    operator.scan()
    broker.take_copy()
    wait_until(lambda: write(holdfast, topic) == 0, "a write", ignore=(OSError,))
    cluster.kill_broker(1)
    broker.start()
    wait_until(lambda: write(holdfast, topic) == 0, "a write", ignore=(OSError,))
    assert holdfast.metric("holdfast_gate_alerts_total") == 0
    assert not holdfast.logs("cannot compare the cluster")
    operator.scan()

    # A producer that is waiting would hide the loss with its first batch.
    broker.lose_disk(with_copy=True)
    quick = {"reconnect.backoff.max.ms": 20, "reconnect.backoff.ms": 10, "retry.backoff.ms": 10}
    producer = Producer({"bootstrap.servers": holdfast.bootstrap, "log_level": 0, **quick})
    for _ in range(100):
        producer.produce(topic, b"hides the loss")
    broker.start()
    operator.wait_to_turn_away("Produce")
    producer.purge()
    assert stored_values(cluster, topic) == {"copied"}
    assert f"{topic}-0 ends at 1, and ended at 3" in operator.gate_status()["warnings"][0]
    assert operator.problems()[f"topic {topic}"]["codes"] == {"truncated"}

    operator.run("gate", "adopt", "--reason", "test")
    operator.run("gate", "open", "all")
    holdfast.restart()
    assert write(holdfast, topic) == 0


@pytest.mark.parametrize("with_copy", [False, True], ids=["formatted", "copy"])
def test_topics_that_were_lost_while_holdfast_was_down_too(broker, start_holdfast, with_copy):
    """As with Compose. No log is shorter, and a topic that was only deleted closes nothing."""
    cluster = broker.cluster
    old, deleted = cluster.create_topic(), cluster.create_topic()
    if with_copy:
        broker.take_copy()
    new = cluster.create_topic(partitions=200)  # more metadata than a slow start adds to the copy
    cluster.produce(new, [b"record"])
    holdfast = start_holdfast(cluster)
    operator = Operator(holdfast)
    operator.scan()
    holdfast.stop()
    cluster.delete_topic(deleted)
    holdfast.start()
    assert holdfast_lets_in(holdfast, old)
    operator.scan()
    holdfast.stop()

    broker.lose_disk(with_copy=with_copy)
    broker.start()
    holdfast.start(ready=False)
    assert first_answer_to_a_write(holdfast, new) == NOT_ENOUGH_REPLICAS
    assert ("an older copy" if with_copy else "none of its") in operator.gate_status()["warnings"][
        0
    ]

    # What the Topics page suggests for drift would leave nothing to restore.
    operator.scan()
    refusal = operator.refused("drift", "accept", "--all", "--reason", "test")
    assert "holdfast gate check" in " ".join(refusal.split())
    assert new in operator.run("restore").stdout
    assert len(cluster.partitions(new)) == 200


def test_adopting_just_after_a_creation_records_what_it_reports(broker, start_holdfast):
    """For ten seconds after a change, the ledger takes another view of it for a broker's lag."""
    cluster, topic = broker.cluster, unique()
    holdfast = start_holdfast(cluster)
    operator = Operator(holdfast)
    operator.scan()
    assert create(admin_of(holdfast), topic, 2) == ""
    operator.run("gate", "hold")
    cluster.delete_topic(topic)
    operator.run("restore")
    assert topic in operator.run("gate", "adopt", "--reason", "test").stdout
    assert operator.problems() == {}
    operator.run("gate", "open", "all")


def test_a_topic_that_another_client_creates_first_is_not_restored(broker, start_holdfast):
    cluster, topic = broker.cluster, unique()

    def create_first(data):
        if data[4:6] == CREATE_TOPICS and topic.encode() in data and b"holdfast" in data:
            cluster.create_topic(topic, partitions=5)

    with tap(cluster.bootstrap, create_first) as address:
        cluster.stop_broker(1)
        cluster.start_broker(1, settings={"advertised.listeners": f"PLAINTEXT://{address}"})
        cluster.create_topic(topic, partitions=2)
        operator = Operator(start_holdfast(address))
        operator.scan()
        operator.run("gate", "hold")
        cluster.delete_topic(topic)
        result = operator.run("restore", "--json", check=False)
        [outcome] = json.loads(result.stdout)["topics"]
        assert (outcome["result"], result.returncode) == ("differs", 1)
        assert "5 partitions" in outcome["error"]
        assert operator.get("audit?verdict=restored")["lines"] == []
        operator.holdfast.stop()


def create_again(cluster, topic):
    """ZooKeeper keeps the name for a moment."""
    cluster.delete_topic(topic)
    wait_until(lambda: cluster.create_topic(topic), "its name", ignore=(KafkaException,))


def test_a_log_without_a_topic_id_is_known_by_its_records(disposable_kafka, start_holdfast):
    cluster = disposable_kafka(**WITHOUT_TOPIC_IDS)
    same, again, purged = names = [cluster.create_topic() for _ in range(3)]
    for topic in names:
        cluster.produce(topic, [b"old"] * 3)
    holdfast = start_holdfast(cluster)
    operator = Operator(holdfast)
    operator.scan()
    holdfast.restart()
    operator.run("gate", "hold")
    create_again(cluster, again)
    for topic in names:
        cluster.produce(topic, [b"new"] * 5)
    for deletion in cluster.admin.delete_records([TopicPartition(purged, 0, 4)]).values():
        deletion.result()
    found = {name: (each["verdict"], each["codes"]) for name, each in operator.problems().items()}
    assert found == {
        f"topic {again}": ("wrong", {"replaced"}),
        f"topic {purged}": ("unchecked", {"unidentified"}),
    }
    operator.run("gate", "adopt", "--reason", "test")
    assert operator.problems() == {}
    operator.run("gate", "open", "all")

    # With the gate open it is drift, however much the new topic grows.
    with holdfast.paused():
        create_again(cluster, same)
        cluster.produce(same, [b"newer"] * 20)
    for _ in range(2):
        [drift] = operator.get("drift?fresh=true")["drift"]
        assert (drift["resource"], drift["action"]) == (same, "delete-topic")
        cluster.produce(same, [b"newer"])
    assert operator.problems()[f"topic {same}"]["codes"] == {"replaced"}
    operator.run("drift", "accept", "--all", "--reason", "test")
    assert operator.get("drift?fresh=true")["drift"] == [] and operator.problems() == {}
