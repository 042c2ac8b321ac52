"""kafka-python."""

from typing import Any

import kafka.errors
from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, OffsetAndMetadata, TopicPartition
from kafka.admin import ConfigResource

from integration.clients.drivers.serve import (
    HEARTBEAT_INTERVAL_MS,
    POLL_WAIT_MS,
    Json,
    incoming,
    outgoing,
    serve,
    target,
)


def config() -> Json:
    settings = {"bootstrap_servers": target()["bootstrap"].split(",")}
    if login := target()["login"]:
        settings |= {
            "security_protocol": "SASL_SSL",
            "ssl_cafile": login["ca"],
            "sasl_mechanism": login["mechanism"],
            "sasl_plain_username": login["user"],
            "sasl_plain_password": login["password"],
        }
    return settings


class Producer:
    def __init__(
        self, compression: str, acks: int, idempotent: bool, transactional_id: str, consumer: Any
    ) -> None:
        self.client = KafkaProducer(
            compression_type=None if compression == "none" else compression,
            acks=acks,
            enable_idempotence=idempotent,
            transactional_id=transactional_id,
            linger_ms=5,
            **config(),
        )
        self.source = consumer
        if transactional_id:
            self.client.init_transactions()

    def send(self, topic: str, records: list[Json]) -> list[int]:
        futures = [self.client.send(topic, **outgoing(record)) for record in records]
        return [future.get().offset for future in futures]

    def begin(self) -> None:
        self.client.begin_transaction()

    def send_offsets(self, group: str, topic: str, partition: int, offset: int) -> None:
        position = {TopicPartition(topic, partition): OffsetAndMetadata(offset, "", -1)}
        self.client.send_offsets_to_transaction(position, self.source.client.group_metadata())

    def commit(self) -> None:
        self.client.commit_transaction()

    def abort(self) -> None:
        self.client.abort_transaction()

    def close(self) -> None:
        self.client.close()


class Consumer:
    def __init__(
        self,
        group: str,
        topics: list[str],
        auto_commit: bool,
        instance_id: str | None,
        reset: str,
        **_: object,
    ) -> None:
        self.client = KafkaConsumer(
            *topics,
            group_id=group,
            group_instance_id=instance_id,
            enable_auto_commit=auto_commit,
            auto_offset_reset=reset,
            isolation_level="read_committed",
            heartbeat_interval_ms=HEARTBEAT_INTERVAL_MS,
            fetch_max_wait_ms=POLL_WAIT_MS,
            **config(),
        )
        # A consumer that joins before it knows its topics joins twice, and never takes up its
        # assignment if a poll times out during the second join. It does so without holdfast too.
        self.client.bootstrap(refresh=True)

    def poll(self) -> list[Json]:
        return [
            incoming(r.topic, r.partition, r.offset, r.key, r.value, r.headers)
            for records in self.client.poll(POLL_WAIT_MS).values()
            for r in records
        ]

    def commit(self, topic: str, partition: int, offset: int, metadata: str) -> None:
        position = OffsetAndMetadata(offset, metadata, -1)
        self.client.commit({TopicPartition(topic, partition): position})

    def close(self) -> None:
        self.client.close()


def check(outcome: str) -> None:
    """Some calls return a failure, as text with the error's name in it."""
    if outcome != "OK":
        kinds = kafka.errors.kafka_errors.values()
        raise next(kind for kind in kinds if kind.__name__ in outcome)(outcome)


class Admin:
    def __init__(self) -> None:
        self.client = KafkaAdminClient(**config())

    def brokers(self) -> dict[int, str]:
        nodes = self.client.describe_cluster()["brokers"]
        return {node["broker_id"]: f"{node['host']}:{node['port']}" for node in nodes}

    def create_topic(self, topic: str, partitions: int) -> None:
        self.client.create_topics({topic: {"num_partitions": partitions, "replication_factor": 1}})

    def count_partitions(self, topic: str) -> int:
        return len(self.client.describe_topics([topic])[0]["partitions"])

    def add_partitions(self, topic: str, partitions: int) -> None:
        self.client.create_partitions({topic: partitions})

    def set_config(self, topic: str, key: str, value: str) -> None:
        resource = ConfigResource("topic", topic, {key: value})
        check(self.client.alter_configs([resource], raise_on_unknown=False)["topic"][topic])

    def get_config(self, topic: str, key: str) -> Any:
        found = self.client.describe_configs([ConfigResource("topic", topic)], config_filter="all")
        return found["topic"][topic][key]["value"]

    def delete_topic(self, topic: str) -> None:
        self.client.delete_topics([topic])

    def delete_records(self, topic: str, offset: int) -> None:
        self.client.delete_records({TopicPartition(topic, 0): offset})

    def groups(self) -> list[str]:
        return [group["group_id"] for group in self.client.list_groups()]

    def group_offset(self, group: str, topic: str) -> Any:
        return self.client.list_group_offsets(group)[group][TopicPartition(topic, 0)].offset

    def delete_group(self, group: str) -> None:
        check(self.client.delete_groups([group])[group])

    def close(self) -> None:
        self.client.close()


serve(
    {"producer": Producer, "consumer": Consumer, "admin": Admin},
    lambda error: getattr(error, "errno", None) or 0,
)
