"""The consume-transform-produce loop with confluent-kafka. test_stock_loops.py has the job."""

import os
import threading
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaException, Message, Producer

ENV = os.environ


def rewind(consumer: Consumer) -> None:
    for partition in consumer.committed(consumer.assignment()):
        partition.offset = partition.offset if partition.offset >= 0 else OFFSET_BEGINNING
        consumer.seek(partition)


def fails(message: Message) -> bool:
    is_first = dict(message.headers() or ())["holdfast-deliveries"] == b"1"
    return is_first and (message.value() or b"").startswith(b"abort")


def work(name: str) -> None:
    kafka = {"bootstrap.servers": ENV["BOOTSTRAP"]}
    consumer = Consumer({**kafka, "group.id": ENV["GROUP"], "enable.auto.commit": False})
    consumer.subscribe([ENV["TOPIC"] + ".queue"])
    own = {"transaction.timeout.ms": 10000, "metadata.recovery.strategy": "none"}
    producer = Producer({**kafka, **own, "transactional.id": name})
    producer.init_transactions()
    while True:
        batch = [message for message in consumer.consume(100, 0.05) if not message.error()]
        if not batch:
            continue
        producer.begin_transaction()
        for message in batch:
            time.sleep(0.01)
            producer.produce(ENV["OUTPUT"], message.value(), name)
        try:
            position = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(position, consumer.consumer_group_metadata())
            if not any(map(fails, batch)):
                producer.commit_transaction()
                continue
        except KafkaException as error:
            if not error.args[0].txn_requires_abort():
                raise
        producer.abort_transaction()
        rewind(consumer)


if __name__ == "__main__":
    threading.excepthook = lambda failure: (print(failure, flush=True), os._exit(1))
    for index in range(3):
        threading.Thread(target=work, args=(f"{ENV['GROUP']}-{index}",)).start()
