"""What an installed holdfast must do, wherever it was put."""

from collections.abc import Sequence
from contextlib import closing

from confluent_kafka import Consumer, KafkaException, Producer
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)

from integration.harness import ROOT, Cluster, Holdfast, run, unique, wait_until


class Installed(Holdfast):
    """Its `prefix` is the whole command that stands for `holdfast`."""

    def command(self) -> list[str]:
        words = super().command()
        del words[len(self.prefix)]
        return words


def need_packages(*packages: str) -> None:
    """For the tools that only a campaign uses."""
    script = 'source "$1"; shift; need_packages "$@"'
    run(["bash", "-c", script, "campaign", ROOT / "scripts/lib/common.sh", *packages], timeout=900)


def shorten_retention(admin: AdminClient, topic: str) -> str:
    """Returns the refusal, or ""."""
    entry = ConfigEntry("retention.ms", "60000", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
    try:
        admin.incremental_alter_configs([resource])[resource].result()
    except KafkaException as error:
        return str(error.args[0].str())
    return ""


def assert_does_its_job(holdfast: Holdfast, kafka: Cluster, command: Sequence[object]) -> None:
    """`command` stands for `holdfast`, with what it needs to find this one and its token."""
    topic = kafka.create_topic()
    clients = {"bootstrap.servers": holdfast.bootstrap}
    producer = Producer({**clients, "acks": 1})
    producer.produce(topic, b"job")
    assert producer.flush(60) == 0
    forced = [line for line in holdfast.http("/metrics")[1].splitlines() if '"forced"' in line]
    assert any(not line.endswith(" 0") for line in forced), forced

    admin = AdminClient(dict(clients))
    refusal = shorten_retention(admin, topic)
    assert "holdfast approve " in refusal
    run([*command, "approve", refusal.split("holdfast approve ")[1].split()[0], "--reason", "test"])
    assert shorten_retention(admin, topic) == ""

    with closing(Consumer({**clients, "group.id": unique("workers")})) as worker:
        worker.subscribe([f"{topic}.queue"])
        assert wait_until(lambda: worker.consume(1, 0.2), "a delivery")[0].value() == b"job"
        worker.commit(asynchronous=False)
    assert "<title>" in holdfast.http("/")[1]
