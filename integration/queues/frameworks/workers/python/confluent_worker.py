"""The poll loop of confluent-kafka's own guide."""

import os
import signal

import job
from confluent_kafka import Consumer

IS_FIXED = "FIXED" in os.environ

config: dict[str, str | bool] = {
    "bootstrap.servers": os.environ["BOOTSTRAP"],
    "group.id": os.environ["GROUP"],
}
if IS_FIXED:
    config["enable.auto.offset.store"] = False
consumer = Consumer(config)
consumer.subscribe([os.environ["TOPIC"] + ".queue"])
signals: list[int] = []
signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
try:
    while not signals:
        message = consumer.poll(1)
        if message is None or message.error():
            continue
        job.run((message.value() or b"").decode())
        if IS_FIXED:
            consumer.store_offsets(message)
finally:
    consumer.close()
