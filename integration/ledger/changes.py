"""An operator's commands and an administrator's changes, for the ledger's tests."""

import json
import re
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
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
    Redis,
    messages,
    raw,
    run,
    run_holdfast,
    wait_until,
)
from integration.harness.wire import Writer

DAY = 24 * 3600 * 1000
POLICY_VIOLATION = 44
ERROR_NAMES = {7: "REQUEST_TIMED_OUT", POLICY_VIOLATION: "POLICY_VIOLATION"}
INCREMENTAL_ALTER_CONFIGS = 44


class Operator:
    """Runs commands against one holdfast. `state_dir` is where this process finds its folder."""

    def __init__(self, holdfast: Holdfast, state_dir: Path | None = None) -> None:
        self.holdfast = holdfast
        self.flags = ["--admin", holdfast.admin, "--state-dir", state_dir or holdfast.state_dir]

    def run(self, *words: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        return run_holdfast(*words, *self.flags, check=check)

    def json(self, *words: object) -> Any:
        return json.loads(self.run(*words, "--json").stdout)

    def get(self, path: str) -> Any:
        """The API itself, which is cheaper to poll than a command."""
        status, body = self.holdfast.http(f"/api/v1/{path}")
        assert status == 200, body
        return json.loads(body)

    def status(self) -> Any:
        return self.get("status")["ledger"]

    def scan(self) -> None:
        self.get("topics?fresh=true&match=none")

    def record(self, topic: str) -> Any:
        """As a fresh scan leaves it; None if there is none."""
        records = self.get(f"ledger?fresh=true&match={topic}")["ledger"]["topics"]
        return records[0] if records else None

    def drift(self, topic: str) -> list[tuple[str, str]]:
        found = self.get(f"drift?fresh=true&match={topic}")["drift"]
        return [(item["action"], item["key"]) for item in found]

    def wait_for_drift(self, topic: str, *expected: tuple[str, str]) -> None:
        wait_until(lambda: self.drift(topic) == list(expected), f"{expected}", interval=0.5)

    def cached_record(self, topic: str) -> Any:
        records = self.get(f"ledger?match={topic}")["ledger"]["topics"]
        return records[0] if records else None

    def cached_drift(self, topic: str) -> list[str]:
        return [item["key"] for item in self.get(f"drift?match={topic}")["drift"]]

    def set_days(self, topic: str, days: int) -> str:
        """Asks for that retention as a client. The words of a failure, or nothing."""
        with raw.Connection(self.holdfast.bootstrap) as connection:
            answer = connection.call(retention_request(topic, days * DAY))
        answer.int32()
        answer.int32()
        code, words = answer.int16(), answer.string()
        return f"{ERROR_NAMES.get(code, code)}: {words}" if code else ""

    def approve(self, refusal: str) -> None:
        self.run("approve", refusal_id(refusal), "--reason", "a test")

    def audit(self, query: str) -> list[Any]:
        return list(self.get(f"audit?{query}")["lines"])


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


def refusal_id(message: str) -> str:
    match = re.search(r"holdfast approve ([0-9a-f]{12})", message)
    assert message.startswith("POLICY_VIOLATION") and match, message
    return match[1]


def retention_request(topic: str, retention_ms: object) -> messages.Request:
    body = Writer().count(1).int8(ResourceType.TOPIC.value).string(topic)
    body.count(1).string("retention.ms").int8(0).string(str(retention_ms)).int8(0)
    return messages.request(INCREMENTAL_ALTER_CONFIGS, 0, body)


def set_retention(connection: raw.Connection, topic: str, retention_ms: object) -> int:
    """The error code."""
    answer = connection.call(retention_request(topic, retention_ms))
    answer.int32()
    answer.int32()
    return answer.int16()


class SmallDisk:
    """A file system of 4 MiB at `folder`, seen only by commands that run under `prefix`."""

    def __init__(self, folder: Path, holder: int) -> None:
        self.prefix = ["nsenter", "--target", holder, "--user", "--mount", "--preserve-credentials"]
        self.seen_from_outside = Path(f"/proc/{holder}/root") / folder.relative_to("/")
        self._filler = folder / "filler"

    def fill(self) -> None:
        result = run(
            [*self.prefix, "dd", "if=/dev/zero", f"of={self._filler}", "bs=4k", "count=2048"],
            check=False,
            env={"LC_ALL": "C"},
        )
        assert "No space left" in result.stderr, result.stderr

    def free(self) -> None:
        run([*self.prefix, "rm", self._filler])


@contextmanager
def small_disk(folder: Path) -> Iterator[SmallDisk]:
    folder.mkdir()
    script = 'mount -t tmpfs -o size=4m,mode=700 none "$0" && echo mounted && exec cat'
    with subprocess.Popen(
        ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as holder:
        assert holder.stdout and holder.stdout.readline() == b"mounted\n", "no user namespaces"
        yield SmallDisk(folder, holder.pid)
