"""Share consumers on clusters that are not set up as Kafka 4.4 is."""

import json
import subprocess

import pytest

from integration.harness import kafka_tool, run_holdfast, run_kafka_tool, wait_until
from integration.harness.api_keys import SHARE_FETCH
from integration.harness.cluster import WITHOUT_TOPIC_IDS
from integration.harness.rewriting import rewriting
from integration.queues.share import share_requests
from integration.queues.share.share_requests import Coordinator


def test_without_topic_ids_the_consumer_the_log_and_doctor_name_the_cause(
    disposable_kafka, start_holdfast, group
):
    cluster = disposable_kafka(**WITHOUT_TOPIC_IDS)

    def warnings():
        said = run_holdfast("doctor", "--upstream", cluster.bootstrap, "--json", check=False)
        checks = json.loads(said.stdout)["checks"]
        return [check["outcome"] for check in checks if "topic ids" in check["detail"]]

    assert warnings() == ["warning"]
    topic = cluster.create_topic()
    assert warnings() == ["warning"]

    holdfast = start_holdfast(cluster)
    words = ["--bootstrap-server", holdfast.bootstrap, "--topic", topic, "--group", group]
    command = kafka_tool("console-share-consumer", *words, "--timeout-ms", 90000)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as consumer:
        try:
            assert any("inter.broker.protocol.version" in line for line in consumer.stderr)
        finally:
            consumer.kill()
    line = holdfast.wait_for_log("refused a share consumer", group=group, topic=topic)
    assert "topic ids" in line["cause"]


def test_a_broker_that_runs_share_groups_without_the_feature_keeps_them(
    kafka, start_holdfast, new_topic, group
):
    def hide_feature(frame):
        return frame.replace(b"share.version", b"other.version")

    topic = new_topic()
    with Coordinator(kafka.bootstrap, group) as direct:
        wait_until(lambda: direct.beat([topic]) == 0, "a member")
        with rewriting(direct.address, answer=hide_feature) as address:
            holdfast = start_holdfast(address)
            with Coordinator(kafka.bootstrap, group, at=holdfast.bootstrap) as relayed:
                wait_until(lambda: relayed.beat([topic]) == 0, "a second member")
                assert set(direct.describe()[group][2]) == {direct.member, relayed.member}
                assert relayed.beat(epoch=-1) == 0
            holdfast.stop()
        assert direct.beat(epoch=-1) == 0


@pytest.mark.campaign
@pytest.mark.parametrize("version", ["4.1.0", "4.2.0"])
@pytest.mark.parametrize("enabled", [True, False])
def test_group_share_enable_decides_who_runs_a_group(
    disposable_kafka, start_holdfast, group, version, enabled
):
    cluster = disposable_kafka(version=version, settings={"group.share.enable": enabled})
    where = ["--bootstrap-server", cluster.bootstrap]
    run_kafka_tool("features", *where, "disable", "--feature", "share.version", version=version)
    topic = cluster.create_topic()
    cluster.produce(topic, [b"old"])
    holdfast = start_holdfast(cluster)
    words = ["--bootstrap-server", holdfast.bootstrap, "--topic", topic, "--group", group]
    with subprocess.Popen(
        kafka_tool("console-share-consumer", *words, "--max-messages", 1), stdout=subprocess.PIPE
    ) as consumer:
        wait_until(
            lambda: cluster.produce(topic, [b"new"]) or consumer.poll() is not None, interval=1
        )
        first = consumer.stdout.read().split()
    # Kafka starts a new group at the log's end.
    queues = holdfast.api("queues")["queues"]
    assert (first, len(queues)) == (([b"new"], 0) if enabled else ([b"old"], 1))
    if not enabled:
        with share_requests.connect(holdfast.bootstrap) as connection:
            assert connection.api_versions()[SHARE_FETCH] == (1, 2)
