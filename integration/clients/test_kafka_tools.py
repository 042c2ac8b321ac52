"""Kafka's own command-line tools and kcat work through holdfast, and dial nothing else."""

import json
import re
from contextlib import contextmanager

import pytest

from integration.clients.tracing import Traced, holdfast_addresses
from integration.harness import kafka_tool, run_kafka_tool, unique, wait_until


@pytest.fixture(scope="module")
def relay(kafka, module_holdfast):
    return module_holdfast(kafka)


@pytest.fixture
def start(kafka, relay, tmp_path):
    """Starts `kcat` or one of Kafka's tools, and checks afterwards what it dialled."""

    @contextmanager
    def traced(name, *arguments):
        if name == "kcat":
            command = ["kcat", "-b", relay.bootstrap, *arguments]
        else:
            command = kafka_tool(name, "--bootstrap-server", relay.bootstrap, *arguments)
        with Traced(command, tmp_path / unique(name)) as program:
            yield program
            program.assert_dialled_only(holdfast_addresses(relay, kafka))

    return traced


@pytest.fixture
def tool(start):
    def finished(*words, stdin=""):
        with start(*words) as program:
            return program.finish(stdin)

    return finished


def test_tools_administer_a_topic(kafka, tool):
    topic = unique()
    tool("topics", "--create", "--topic", topic, "--partitions", 2, "--replication-factor", 3)
    wait_until(lambda: len(kafka.partitions(topic)) == 2, "the topic")
    tool("configs", "--alter", "--topic", topic, "--add-config", "retention.ms=-1")
    described = wait_until(
        lambda: re.search(
            r"PartitionCount: 2\s+ReplicationFactor: 3\s+Configs: \S*retention.ms=-1",
            tool("topics", "--describe", "--topic", topic),
        )
    )
    assert described.string.count("Leader:") == 2
    tool("topics", "--delete", "--topic", topic)
    wait_until(lambda: not kafka.partitions(topic), "the topic to go")


def test_console_tools_follow_a_moving_leader(kafka, start, tool):
    topic, group = kafka.create_topic(replicas=3), unique("g")
    reading = ["--topic", topic, "--group", group, "--from-beginning", "--max-messages", 3]
    with (
        start("console-producer", "--topic", topic) as producer,
        start("console-consumer", *reading) as consumer,
    ):
        for wave in range(3):
            if wave:
                kafka.move_leader(topic)
            print(f"wave {wave}", file=producer.process.stdin, flush=True)
            assert next(line for line in consumer.process.stdout if "wave" in line) == (
                f"wave {wave}\n"
            )
        producer.finish()
        consumer.finish()
    described = tool("consumer-groups", "--describe", "--group", group)
    assert re.search(rf"{group}\s+{topic}\s+0\s+3\s+3\s+0\s", described), described


def test_kcat_lists_holdfast_as_the_cluster(kafka, relay, tool):
    listed = json.loads(tool("kcat", "-L", "-J", "-t", kafka.create_topic()))
    assert {broker["id"]: broker["name"] for broker in listed["brokers"]} == {
        node: relay.broker_address(node) for node in kafka.brokers()
    }


def test_kcat_follows_a_moving_leader(kafka, start):
    topic, group = kafka.create_topic(replicas=3), unique("g")
    # kcat reads its input in blocks, so each wave ends in a line that pushes the others out.
    filler = "-" * 8192
    with (
        start("kcat", "-P", "-t", topic, "-X", "enable.idempotence=true") as producer,
        start("kcat", "-G", group, "-u", "-o", "beginning", "-c", 6, topic) as consumer,
    ):
        for wave in range(3):
            if wave:
                kafka.move_leader(topic)
            print(f"wave {wave}\n{filler}", file=producer.process.stdin, flush=True)
            assert next(line for line in consumer.process.stdout if "wave" in line) == (
                f"wave {wave}\n"
            )
        producer.finish()
        consumer.finish()
    assert kafka.committed(group, topic) == 6


@pytest.mark.campaign
def test_console_share_consumer(kafka, tool):
    topic, group = kafka.create_topic(), unique("g")
    kafka.share_from_start(group)
    kafka.produce(topic, [b"first", b"second"])
    read = tool("console-share-consumer", "--topic", topic, "--group", group, "--max-messages", 2)
    assert read.split() == ["first", "second"]
    assert topic in tool("share-groups", "--describe", "--group", group)


@pytest.mark.campaign
@pytest.mark.parametrize(
    "words",
    [
        "topics --describe --topic {topic}",
        "configs --describe --all --topic {topic}",
        "get-offsets --topic {topic}",
        "log-dirs --describe --topic-list {topic}",
        "transactions describe-producers --topic {topic} --partition 0",
        "leader-election --election-type preferred --topic {topic} --partition 0",
        "features describe",
    ],
    ids=lambda words: words.split()[0],
)
def test_tools_print_the_same(kafka, tool, words):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"a", b"b"])
    name, *arguments = words.format(topic=topic).split()
    direct = run_kafka_tool(name, "--bootstrap-server", kafka.bootstrap, *arguments).stdout
    relayed = tool(name, *arguments)
    # The metadata log's epoch moves on by itself.
    assert direct.strip()
    assert re.sub(r"Epoch: \d+", "", relayed) == re.sub(r"Epoch: \d+", "", direct)


@pytest.mark.campaign
@pytest.mark.parametrize("words", ["broker-api-versions", "metadata-quorum describe --status"])
def test_tools_show_no_real_address(kafka, relay, tool, words):
    printed = tool(*words.split())
    assert re.search(r"Produce\(0\)|LeaderId", printed), printed
    assert set(re.findall(r"127\.0\.0\.1:\d+", printed)) <= holdfast_addresses(relay, kafka)
