# mypy: allow-untyped-decorators
"""faststream_worker.py kafka|confluent: FastStream on aiokafka, or on confluent-kafka."""

import asyncio
import importlib
import os
import sys
from typing import Any

import job
from faststream import AckPolicy, FastStream

options: dict[str, Any] = {}
if "FIXED" in os.environ:
    options.update(ack_policy=AckPolicy.NACK_ON_ERROR)

broker = importlib.import_module(f"faststream.{sys.argv[1]}").KafkaBroker(os.environ["BOOTSTRAP"])


@broker.subscriber(os.environ["TOPIC"] + ".queue", group_id=os.environ["GROUP"], **options)
async def work(path: str) -> None:
    await job.run_async(path)


asyncio.run(FastStream(broker).run())
