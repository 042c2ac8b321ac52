"""aiokafka. Every operation runs on one event loop."""

import asyncio
import threading
from collections.abc import Sequence
from typing import Any, Self

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.admin.config_resource import ConfigResource, ConfigResourceType
from aiokafka.errors import for_code
from aiokafka.helpers import create_ssl_context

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
    settings = {"bootstrap_servers": target()["bootstrap"]}
    if login := target()["login"]:
        settings |= {
            "security_protocol": "SASL_SSL",
            "ssl_context": create_ssl_context(cafile=login["ca"]),
            "sasl_mechanism": login["mechanism"],
            "sasl_plain_username": login["user"],
            "sasl_plain_password": login["password"],
        }
    return settings


class Started:
    client: Any

    @classmethod
    async def open(cls, **options: Any) -> Self:
        made = cls(**options)
        await made.client.start()
        return made

    async def close(self) -> None:
        await self.client.stop()


class Producer(Started):
    def __init__(
        self, compression: str, acks: int, idempotent: bool, transactional_id: str, **_: object
    ) -> None:
        self.client = AIOKafkaProducer(
            compression_type=None if compression == "none" else compression,
            acks=acks,
            enable_idempotence=idempotent,
            transactional_id=transactional_id,
            **config(),
        )

    async def send(self, topic: str, records: list[Json]) -> list[int | None]:
        futures = [await self.client.send(topic, **outgoing(record)) for record in records]
        return [sent and sent.offset for sent in await asyncio.gather(*futures)]

    async def begin(self) -> None:
        await self.client.begin_transaction()

    async def send_offsets(self, group: str, topic: str, partition: int, offset: int) -> None:
        position = {TopicPartition(topic, partition): offset}
        await self.client.send_offsets_to_transaction(position, group)

    async def commit(self) -> None:
        await self.client.commit_transaction()

    async def abort(self) -> None:
        await self.client.abort_transaction()


class Consumer(Started):
    def __init__(
        self,
        group: str,
        topics: list[str],
        auto_commit: bool,
        instance_id: str | None,
        reset: str,
        **_: object,
    ) -> None:
        self.client = AIOKafkaConsumer(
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

    async def poll(self) -> list[Json]:
        return [
            incoming(r.topic, r.partition, r.offset, r.key, r.value, r.headers)
            for records in (await self.client.getmany(timeout_ms=POLL_WAIT_MS)).values()
            for r in records
        ]

    async def commit(self, topic: str, partition: int, offset: int, metadata: str) -> None:
        await self.client.commit({TopicPartition(topic, partition): (offset, metadata)})


def check(outcome: Sequence[Any]) -> None:
    """Most admin calls return the broker's answer as it is: an error code, perhaps a message."""
    if outcome[0]:
        raise for_code(outcome[0])(*outcome[1:2])


class Admin(Started):
    def __init__(self) -> None:
        self.client = AIOKafkaAdminClient(**config())

    async def brokers(self) -> dict[int, str]:
        nodes = (await self.client.describe_cluster())["brokers"]
        return {node["node_id"]: f"{node['host']}:{node['port']}" for node in nodes}

    async def create_topic(self, topic: str, partitions: int) -> None:
        answer = await self.client.create_topics([NewTopic(topic, partitions, 1)])
        check(answer.topic_errors[0][1:])

    async def count_partitions(self, topic: str) -> int:
        return len((await self.client.describe_topics([topic]))[0]["partitions"])

    async def add_partitions(self, topic: str, partitions: int) -> None:
        await self.client.create_partitions({topic: NewPartitions(partitions)})

    async def set_config(self, topic: str, key: str, value: str) -> None:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, {key: value})
        check((await self.client.alter_configs([resource]))[0].resources[0])

    async def get_config(self, topic: str, key: str) -> Any:
        resource = ConfigResource(ConfigResourceType.TOPIC, topic, {key: None})
        *_, entries = (await self.client.describe_configs([resource]))[0].resources[0]
        return entries[0][1]

    async def delete_topic(self, topic: str) -> None:
        check((await self.client.delete_topics([topic])).topic_error_codes[0][1:])

    async def delete_records(self, topic: str, offset: int) -> None:
        await self.client.delete_records({TopicPartition(topic, 0): RecordsToDelete(offset)})

    async def groups(self) -> list[str]:
        return [group[0] for group in await self.client.list_consumer_groups()]

    async def group_offset(self, group: str, topic: str) -> Any:
        offsets = await self.client.list_consumer_group_offsets(group)
        return offsets[TopicPartition(topic, 0)].offset

    async def close(self) -> None:
        await self.client.close()


loop = asyncio.new_event_loop()
threading.Thread(target=loop.run_forever, daemon=True).start()
serve(
    {"producer": Producer.open, "consumer": Consumer.open, "admin": Admin.open},
    lambda error: getattr(error, "errno", None) or 0,
    lambda work: asyncio.run_coroutine_threadsafe(work, loop).result(),
)
