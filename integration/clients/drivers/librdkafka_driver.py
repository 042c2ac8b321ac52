"""librdkafka through confluent-kafka: the newest, and Debian's under Debian's own Python."""

from typing import Any

import confluent_kafka
import confluent_kafka.admin

from integration.clients.drivers.serve import (
    HEARTBEAT_INTERVAL_MS,
    POLL_WAIT_MS,
    Json,
    incoming,
    outgoing,
    serve,
    target,
)

# The two releases differ in what they declare, so neither one's types apply.
rd: Any = confluent_kafka
TIMEOUT_S = 60


def config(more: Json) -> Json:
    settings = {"bootstrap.servers": target()["bootstrap"], **more}
    if login := target()["login"]:
        settings |= {
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": login["ca"],
            "sasl.mechanism": login["mechanism"],
            "sasl.username": login["user"],
            "sasl.password": login["password"],
        }
    return {key: value for key, value in settings.items() if value is not None}


def check(error: object) -> None:
    if error:
        raise rd.KafkaException(error)


class Producer:
    def __init__(
        self, compression: str, acks: int, idempotent: bool, transactional_id: str, consumer: Any
    ) -> None:
        settings = {
            "compression.type": compression,
            "acks": acks,
            "enable.idempotence": idempotent,
            "transactional.id": transactional_id,
        }
        self.client = rd.Producer(config(settings))
        self.source = consumer
        if transactional_id:
            self.client.init_transactions(TIMEOUT_S)

    def send(self, topic: str, records: list[Json]) -> list[int]:
        reports: dict[int, Any] = {}
        for index, record in enumerate(records):
            self.client.produce(
                topic,
                on_delivery=lambda error, sent, at=index: reports.update({at: (error, sent)}),
                **outgoing(record),
            )
        self.client.flush()
        for error, _ in reports.values():
            check(error)
        return [reports[index][1].offset() for index in range(len(records))]

    def begin(self) -> None:
        self.client.begin_transaction()

    def send_offsets(self, group: str, topic: str, partition: int, offset: int) -> None:
        member = self.source.client.consumer_group_metadata()
        position = rd.TopicPartition(topic, partition, offset)
        self.client.send_offsets_to_transaction([position], member, TIMEOUT_S)

    def commit(self) -> None:
        self.client.commit_transaction(TIMEOUT_S)

    def abort(self) -> None:
        self.client.abort_transaction(TIMEOUT_S)

    def close(self) -> None:
        del self.client


def received(m: Any) -> Json:
    check(m.error())
    return incoming(m.topic(), m.partition(), m.offset(), m.key(), m.value(), m.headers())


class Consumer:
    def __init__(
        self,
        group: str,
        topics: list[str],
        protocol: str,
        auto_commit: bool,
        instance_id: str | None,
        reset: str,
        **_: object,
    ) -> None:
        settings: Json = {
            "group.id": group,
            "group.instance.id": instance_id,
            "enable.auto.commit": auto_commit,
            "auto.offset.reset": "error" if reset == "none" else reset,
            "fetch.wait.max.ms": POLL_WAIT_MS,
        }
        if protocol == "classic":
            settings["heartbeat.interval.ms"] = HEARTBEAT_INTERVAL_MS
        else:
            settings["group.protocol"] = protocol
        self.client = rd.Consumer(config(settings))
        self.client.subscribe(topics)

    def poll(self) -> list[Json]:
        first = self.client.poll(POLL_WAIT_MS / 1000)
        messages = [] if first is None else [first, *self.client.consume(500, 0)]
        return [received(message) for message in messages]

    def commit(self, topic: str, partition: int, offset: int, metadata: str) -> None:
        position = rd.TopicPartition(topic, partition, offset, *([metadata] if metadata else []))
        check(self.client.commit(offsets=[position], asynchronous=False)[0].error)

    def close(self) -> None:
        self.client.close()


class ShareConsumer:
    def __init__(self, group: str, topics: list[str], **_: object) -> None:
        settings = {"group.id": group, "share.acknowledgement.mode": "explicit"}
        self.client = rd.ShareConsumer(config(settings))
        self.client.subscribe(topics)

    def poll(self) -> list[Json]:
        self.polled = list(self.client.poll(POLL_WAIT_MS / 1000))
        return [received(m) | {"deliveries": m.delivery_count()} for m in self.polled]

    def acknowledge(self, verdicts: list[str]) -> None:
        for message, verdict in zip(self.polled, verdicts, strict=True):
            self.client.acknowledge(message, rd.AcknowledgeType[verdict.upper()])
        for error in self.client.commit_sync().values():
            if error:
                raise error

    def close(self) -> None:
        self.client.close()


def only(futures: dict[Any, Any]) -> Any:
    return next(iter(futures.values())).result()


class Admin:
    def __init__(self) -> None:
        self.client = rd.admin.AdminClient(config({"allow.auto.create.topics": False}))

    def brokers(self) -> dict[int, str]:
        nodes = self.client.list_topics(timeout=TIMEOUT_S).brokers.values()
        return {node.id: f"{node.host}:{node.port}" for node in nodes}

    def create_topic(self, topic: str, partitions: int) -> None:
        only(self.client.create_topics([rd.admin.NewTopic(topic, partitions, 1)]))

    def count_partitions(self, topic: str) -> int:
        return len(self.client.list_topics(topic, TIMEOUT_S).topics[topic].partitions)

    def add_partitions(self, topic: str, partitions: int) -> None:
        only(self.client.create_partitions([rd.admin.NewPartitions(topic, partitions)]))

    def set_config(self, topic: str, key: str, value: str) -> None:
        resource = rd.admin.ConfigResource("topic", topic)
        if hasattr(self.client, "incremental_alter_configs"):
            how = rd.admin.AlterConfigOpType.SET
            resource.add_incremental_config(
                rd.admin.ConfigEntry(key, value, incremental_operation=how)
            )
            only(self.client.incremental_alter_configs([resource]))
        else:
            resource.set_config(key, value)
            only(self.client.alter_configs([resource]))

    def get_config(self, topic: str, key: str) -> Any:
        resource = rd.admin.ConfigResource("topic", topic)
        return only(self.client.describe_configs([resource]))[key].value

    def delete_topic(self, topic: str) -> None:
        only(self.client.delete_topics([topic]))

    def delete_records(self, topic: str, offset: int) -> None:
        only(self.client.delete_records([rd.TopicPartition(topic, 0, offset)]))

    def groups(self) -> list[str]:
        if hasattr(self.client, "list_consumer_groups"):
            return [group.group_id for group in self.client.list_consumer_groups().result().valid]
        return [group.id for group in self.client.list_groups(timeout=TIMEOUT_S)]

    def group_offset(self, group: str, topic: str) -> Any:
        wanted = rd.ConsumerGroupTopicPartitions(group, [rd.TopicPartition(topic, 0)])
        return only(self.client.list_consumer_group_offsets([wanted])).topic_partitions[0].offset

    def delete_group(self, group: str) -> None:
        only(self.client.delete_consumer_groups([group]))

    def close(self) -> None:
        del self.client


def consumer(**options: Any) -> object:
    return (ShareConsumer if options["protocol"] == "share" else Consumer)(**options)


def error_code(error: Exception) -> int:
    return int(error.args[0].code()) if isinstance(error, rd.KafkaException) else 0


serve({"producer": Producer, "consumer": consumer, "admin": Admin}, error_code)
