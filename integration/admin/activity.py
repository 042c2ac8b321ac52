"""What the admin port's tests do to give holdfast something to show."""

import json
from collections.abc import Mapping
from typing import Any

from confluent_kafka import Consumer, Message, TopicPartition

from integration.harness import Holdfast, wait_until
from integration.harness.operator import refusal_id
from integration.harness.support import DAY
from integration.ledger.changes import admin_of, set_config

# It would run, and load an image, wherever it was taken for HTML.
MARKUP = """<img src=x onerror="document.title='ran'">&amp;'"""


def call(holdfast: Holdfast, path: str, body: Mapping[str, Any] | None = None) -> tuple[int, Any]:
    """A GET under /api/v1, or with a body a POST."""
    headers = {"Authorization": f"Bearer {holdfast.admin_token()}"}
    method, text = ("GET", None) if body is None else ("POST", json.dumps(body))
    status, answer = holdfast.http(f"/api/v1/{path}", method, text, headers)
    return status, json.loads(answer)


def api(holdfast: Holdfast, path: str, body: Mapping[str, Any] | None = None) -> Any:
    status, answer = call(holdfast, path, body)
    assert status == 200, answer
    return answer


def cut_retention(holdfast: Holdfast, topic: str, client: str = "terraform") -> str:
    """The refusal's id, or nothing if the change passed."""
    words = set_config(admin_of(holdfast, **{"client.id": client}), topic, {"retention.ms": DAY})
    return words and refusal_id(words)


def open_worker(holdfast: Holdfast, group: str, topic: str) -> Consumer:
    config = {"bootstrap.servers": holdfast.bootstrap, "enable.auto.commit": False, "log_level": 0}
    worker = Consumer({**config, "group.id": group, "fetch.wait.max.ms": 50})
    worker.subscribe([f"{topic}.queue"])
    return worker


def settle(worker: Consumer, message: Message, verb: str) -> None:
    topic, lane, offset = message.topic(), message.partition(), message.offset()
    assert topic is not None and lane is not None and offset is not None, message.error()
    position = TopicPartition(topic, lane, offset + 1, f"holdfast:{verb}")
    worker.commit(offsets=[position], asynchronous=False)


def work(holdfast: Holdfast, group: str, topic: str, count: int, verb: str) -> list[bytes | None]:
    """A worker comes, settles so many records, and leaves. Returns their values."""
    worker = open_worker(holdfast, group, topic)
    values = []
    try:
        for _ in range(count):
            (message,) = wait_until(lambda: worker.consume(1, 0.1), "a delivery", interval=0)
            settle(worker, message, verb)
            values.append(message.value())
    finally:
        worker.close()
    return values


def wait_for_queue(holdfast: Holdfast, group: str, **figures: object) -> None:
    def matches() -> bool:
        rows = [row for row in api(holdfast, "queues")["queues"] if row["group"] == group]
        return any(figures.items() <= row.items() for row in rows)

    wait_until(matches, f"{group} to have {figures}")
