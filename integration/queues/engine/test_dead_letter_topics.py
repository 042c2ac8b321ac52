"""A dead-letter topic that a client creates through holdfast."""

import subprocess

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic

from integration.harness import unique, wait_until
from integration.harness.cluster import OLD_VERSION, kafka_classpath, kafka_tool
from integration.harness.errors import TOPIC_AUTHORIZATION_FAILED, UNKNOWN_TOPIC_OR_PARTITION
from integration.harness.messages import metadata_request, parse_metadata
from integration.harness.raw import Connection
from integration.harness.secure import password
from integration.harness.support import run
from integration.queues.queue_under_test import Queue, record

KEPT = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}

POLICY = """
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

public class Finite implements CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if ("-1".equals(topic.configs().get("retention.ms"))) {
            throw new PolicyViolationException("nothing is kept for ever here");
        }
    }
    public void configure(Map<String, ?> settings) {}
    public void close() {}
}
"""


@pytest.fixture(scope="module")
def shared(kafka, module_holdfast):
    return module_holdfast(kafka)


def overrides(kafka, topic):
    """Once the topic exists."""

    def read():
        (future,) = kafka.admin.describe_configs([ConfigResource("topic", topic)]).values()
        return [{name: e.value for name, e in future.result().items() if e.source == 1}]

    return wait_until(read, f"{topic} to exist", ignore=(KafkaException,))[0]


def ask_for(address, topics, user=None, version=12):
    """Sends Metadata with auto-creation on, and returns each topic's error code."""
    with Connection(address) as connection:
        assert user is None or connection.log_in(user, password(user)) == 0
        answer = connection.call(metadata_request(topics, version, auto_create=True))
        return {topic.name: topic.error for topic in parse_metadata(answer, version).topics}


def exists(kafka, topic):
    """A later creation has shown by then, so an earlier one would have too."""
    kafka.create_topic()
    return topic in kafka.admin.list_topics(timeout=60).topics


def test_the_console_consumer_creates_it_with_holdfasts_settings(kafka, shared):
    config = {"max.message.bytes": 5000, "min.insync.replicas": 2}
    queue = Queue(kafka, shared, replicas=2, partitions=2, config=config)
    letters = f"{queue.topic}.dlq"
    words = ["--bootstrap-server", shared.bootstrap, "--topic", letters, "--from-beginning"]
    command = kafka_tool("console-consumer", *words, "--max-messages", 1, "--timeout-ms", 90000)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as consumer:
        found = overrides(kafka, letters)
        queue.send([record("bad")])
        with queue.worker() as worker:
            assert worker.settle(reject=worker.take(1)) == 0
        assert "bad" in consumer.communicate()[0].split()
    assert found == KEPT | {"max.message.bytes": "70536", "min.insync.replicas": "2"}
    assert [len(p.replicas) for p in kafka.partitions(letters).values()] == [2]
    queue.wait_for(dead_letters=1, warnings=[])


@pytest.mark.parametrize("version", [1, 12])
def test_any_client_does_also_before_the_source_exists(kafka, shared, version):
    many, plain = [f"{unique()}.dlq" for _ in range(10)], unique()

    def all_exist():
        return not any(ask_for(shared.bootstrap, [*many, plain], version=version).values())

    wait_until(all_exist)
    assert [overrides(kafka, name) for name in many] == [KEPT] * 10
    assert overrides(kafka, plain) == {}


def test_a_producer_creates_one_that_a_queue_names(kafka, start_holdfast):
    letters = unique()
    holdfast = start_holdfast(kafka, {"queues": [{"group": "g", "dead_letter_topic": letters}]})
    producer = Producer({"bootstrap.servers": holdfast.bootstrap})
    producer.produce(letters, b"x")
    assert producer.flush(60) == 0
    assert overrides(kafka, letters) == KEPT


def test_create_topics_gets_the_retention_that_it_leaves_out(kafka, shared):
    bare, chosen, plain = f"{unique()}.dlq", f"{unique()}.dlq", unique()
    month = {"retention.ms": "2592000000"}
    admin = AdminClient({"bootstrap.servers": shared.bootstrap})
    topics = [NewTopic(bare, 2), NewTopic(chosen, 1, config=month), NewTopic(plain, 1)]
    for future in admin.create_topics(topics, request_timeout=60).values():
        future.result()
    assert [overrides(kafka, name) for name in (bare, chosen, plain)] == [KEPT, KEPT | month, {}]
    assert len(kafka.partitions(bare)) == 2
    with pytest.raises(KafkaException) as again:
        admin.create_topics([NewTopic(bare, 2)])[bare].result()
    assert again.value.args[0].code() == KafkaError.TOPIC_ALREADY_EXISTS


def test_only_a_client_that_may_create_it_does(secure_kafka, start_holdfast):
    credentials = secure_kafka.credentials("admin", "SASL_PLAINTEXT", "PLAIN")
    upstream = secure_kafka.address("SASL_PLAINTEXT")
    holdfast = start_holdfast(upstream, {"upstream": {"credentials": credentials}})
    hidden, seen, allowed = (f"{unique()}.dlq" for _ in range(3))
    secure_kafka.allow("alice", ["read"], topic=seen)
    secure_kafka.allow("alice", ["read", "create"], topic=allowed)

    def ask():
        return ask_for(holdfast.bootstrap, [hidden, seen, allowed], "alice")

    wait_until(lambda: ask()[allowed] == 0)
    assert ask() == ask_for(upstream, [hidden, seen, allowed], "alice")
    assert ask()[seen] == TOPIC_AUTHORIZATION_FAILED
    assert overrides(secure_kafka, allowed) == KEPT
    assert not exists(secure_kafka, hidden)
    assert not exists(secure_kafka, seen)


def with_create_policy(start_kafka, folder, settings):
    (folder / "Finite.java").write_text(POLICY)
    run(["javac", "-cp", kafka_classpath(), folder / "Finite.java"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("_JAVA_OPTIONS", f"-Djava.class.path={kafka_classpath('broker')}:{folder}")
        return start_kafka(settings=settings | {"create.topic.policy.class.name": "Finite"})


def test_a_cluster_that_creates_nothing_unasked_and_limits_retention(
    disposable_kafka, start_holdfast, tmp_path
):
    kafka = with_create_policy(disposable_kafka, tmp_path, {"auto.create.topics.enable": "false"})
    queue = Queue(kafka, start_holdfast(kafka))
    letters, plain = f"{queue.topic}.dlq", unique()
    queue.send([record("bad")])
    with queue.worker() as worker:
        assert worker.settle(reject=worker.take(1)) == 0
    assert "create it yourself" in queue.warning("nothing is kept for ever here")

    unasked = f"{unique()}.dlq"
    assert ask_for(queue.holdfast.bootstrap, [unasked]) == {unasked: UNKNOWN_TOPIC_OR_PARTITION}
    assert not exists(kafka, unasked)

    admin = AdminClient({"bootstrap.servers": queue.holdfast.bootstrap})
    for future in admin.create_topics([NewTopic(plain, 1), NewTopic(letters, 1)]).values():
        future.result()
    assert overrides(kafka, letters) == {}
    queue.wait_for(dead_letters=1)
    queue.warning("retention will delete dead letters")


@pytest.mark.campaign
def test_a_create_policy_leaves_auto_creation_to_the_broker(
    disposable_kafka, start_holdfast, tmp_path
):
    kafka = with_create_policy(disposable_kafka, tmp_path, {})
    holdfast, letters = start_holdfast(kafka), f"{unique()}.dlq"
    wait_until(lambda: ask_for(holdfast.bootstrap, [letters]) == {letters: 0})
    assert overrides(kafka, letters) == {}


@pytest.mark.campaign
def test_with_zookeeper_any_broker_may_be_asked(disposable_kafka, start_holdfast):
    kafka = disposable_kafka(brokers=2, version=OLD_VERSION, options=["--zookeeper"])
    holdfast = start_holdfast(kafka)
    for node in kafka.brokers():
        address, letters = holdfast.broker_address(node), f"{unique()}.dlq"
        wait_until(lambda a=address, name=letters: ask_for(a, [name]) == {name: 0})
        assert overrides(kafka, letters) == KEPT
    assert len(holdfast.logs("created a dead-letter topic")) == 1
