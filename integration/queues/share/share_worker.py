"""TOPIC SETTING=VALUE...: what ShareWorker.java does, with librdkafka."""

import sys
import time

from confluent_kafka import ShareConsumer

consumer = ShareConsumer(dict(setting.split("=") for setting in sys.argv[2:]))
consumer.subscribe([sys.argv[1]])
while True:
    for job in consumer.poll(0.2):
        seconds = int(job.value() or b"")
        print(seconds, flush=True)
        time.sleep(seconds)
