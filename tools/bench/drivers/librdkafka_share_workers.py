"""librdkafka's share consumers, at their defaults. queue_clients.py describes the commands.

Debian's librdkafka has none, so these are confluent-kafka's. Values are checked only at the end,
to keep Python out of the timing as far as can be.
"""

import gc
import json
import os
import sys
import threading
import time
from typing import Any

from confluent_kafka import Message, ShareConsumer


def fail(error: object) -> None:
    print(f"a share consumer failed: {error}", file=sys.stderr, flush=True)
    os._exit(1)


def drain(address: str, topic: str, group: str, workers: int, records: int) -> None:
    values: list[Any] = []
    progress: list[tuple[int, float]] = []  # how many were done, and when

    def work(consumer: ShareConsumer) -> None:
        consumer.subscribe([topic])
        while len(values) < records:
            values.extend(map(Message.value, consumer.poll(0.1)))
            progress.append((len(values), time.monotonic()))
        for error in filter(None, consumer.commit_sync().values()):
            fail(error)
        consumer.close()

    config = {"bootstrap.servers": address, "group.id": group, "log_level": 3}
    threads = [threading.Thread(target=work, args=[ShareConsumer(config)]) for _ in range(workers)]
    print("ready", flush=True)
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    tenth = records // 10
    early, late = (
        min(when for count, when in progress if count >= mark) for mark in (tenth, records - tenth)
    )
    rate = (records - 2 * tenth) / max(late - early, 1e-9)
    done = len({value[:8] for value in values})
    outcome = {"done": done, "repeats": len(values) - done, "rate": rate, "steady_rate": rate}
    print(json.dumps(outcome), flush=True)


if __name__ == "__main__":
    gc.disable()
    threading.excepthook = lambda thrown: fail(thrown.exc_value)
    for line in sys.stdin:
        address, topic, group, workers, records = line.split()
        drain(address, topic, group, int(workers), int(records))
