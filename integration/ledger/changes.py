"""The changes that an administrator asks for, and a fleet to send them through."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    ResourceType,
)
from confluent_kafka.cimpl import NewTopic

from integration.harness import (
    Cluster,
    Holdfast,
    Operator,
    Redis,
    messages,
    raw,
    wait_until,
)
from integration.harness.admin_requests import SET, TOPIC, config_request
from integration.harness.api_keys import INCREMENTAL_ALTER_CONFIGS


class Stall:
    """Keeps the first request that ends so from the broker, until `go` is set."""

    def __init__(self) -> None:
        self.ending: bytes | None = None
        self.reached, self.go = threading.Event(), threading.Event()

    def __call__(self, data: bytes) -> None:
        if self.ending and data.endswith(self.ending) and not self.reached.is_set():
            self.reached.set()
            self.go.wait(200)


def start_fleet(
    start: Callable[..., Holdfast], upstream: object, redis: Redis, count: int, **options: Any
) -> list[Operator]:
    """The first is the watcher, and has scanned the cluster."""
    config = {"store": redis.settings}
    first = start(upstream, config, **options)
    first.wait_for_log("scanned the cluster")
    others = [start(upstream, config, **options) for _ in range(count - 1)]
    return [Operator(each) for each in (first, *others)]


def admin_of(holdfast: Holdfast, **config: Any) -> AdminClient:
    return AdminClient({"bootstrap.servers": holdfast.bootstrap, "log_level": 0, **config})


def outcome(futures: Mapping[Any, Future[Any]]) -> str:
    """The broker's or holdfast's words for a failure, and nothing for success."""
    try:
        for future in futures.values():
            future.result()
    except KafkaException as error:
        return f"{error.args[0].name()}: {error.args[0].str()}"
    return ""


def set_config(
    admin: AdminClient,
    name: str,
    settings: Mapping[str, object],
    kind: ResourceType = ResourceType.TOPIC,
) -> str:
    entries = [
        ConfigEntry(key, str(value), incremental_operation=AlterConfigOpType.SET)
        for key, value in settings.items()
    ]
    resource = ConfigResource(kind, name, incremental_configs=entries)
    return outcome(admin.incremental_alter_configs([resource], request_timeout=60))


def set_behind_back(cluster: Cluster, topic: str, settings: Mapping[str, object]) -> None:
    """Returns once every broker shows the change."""
    assert set_config(cluster.admin, topic, settings) == ""

    def shown_by(node: int) -> bool:
        resource = ConfigResource(ResourceType.TOPIC, topic)
        config = cluster.admin.describe_configs([resource], broker=node)[resource].result()
        return all(config[key].value == str(value) for key, value in settings.items())

    wait_until(lambda: all(map(shown_by, cluster.brokers())), f"{topic} to have {settings}")


def create(admin: AdminClient, topic: str, partitions: int, **config: str) -> str:
    return outcome(admin.create_topics([NewTopic(topic, partitions, config=config)]))


def retention_request(topic: str, retention_ms: object) -> messages.Request:
    change = (TOPIC, topic), [("retention.ms", SET, retention_ms)]
    return config_request(INCREMENTAL_ALTER_CONFIGS, 0, [change], validate=False)


def set_retention(connection: raw.Connection, topic: str, retention_ms: object) -> int:
    """The error code."""
    answer = connection.call(retention_request(topic, retention_ms))
    answer.int32()
    answer.int32()
    return answer.int16()
