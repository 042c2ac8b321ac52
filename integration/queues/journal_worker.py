"""journal_worker.py BOOTSTRAP GROUP TOPIC JOURNAL PROTOCOL: a worker that is made to be killed.

Values are numbers. Multiples of REJECT_EVERY are rejected, and other multiples of RELEASE_EVERY are
released on their first delivery. Each step is appended to the journal, which workers share, in one
write: so the file has the order in which things happened, and a kill tears no line.
"""

import os
import sys

from confluent_kafka import Consumer, KafkaException, Message, TopicPartition

REJECT_EVERY = 5003
RELEASE_EVERY = 997


def verb_for(message: Message) -> str:
    number = int(message.value() or b"")
    if number % REJECT_EVERY == 0:
        return "reject"
    is_first = dict(message.headers() or ())["holdfast-deliveries"] == b"1"
    return "release" if is_first and number % RELEASE_EVERY == 0 else "accept"


def main(bootstrap: str, group: str, topic: str, path: str, protocol: str) -> None:
    journal = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def note(event: str, batch: list[Message]) -> None:
        words = b" ".join(b"%s@%d" % (m.value() or b"", m.offset() or 0) for m in batch)
        os.write(journal, b"%s %d %s\n" % (event.encode(), os.getpid(), words))

    def settle(batch: list[Message], verb: str) -> None:
        last = batch[-1]
        lane, offset = last.partition() or 0, (last.offset() or 0) + 1
        done = batch if verb == "accept" else batch[:-1]
        note("ran", done)
        position = TopicPartition(f"{topic}.queue", lane, offset, f"holdfast:{verb}")
        (result,) = consumer.commit(offsets=[position], asynchronous=False)
        if result.error is None:
            note("confirmed", batch[:-1] if verb == "release" else batch)

    config = {
        "bootstrap.servers": bootstrap,
        "group.id": group,
        "group.protocol": protocol,
        "enable.auto.commit": False,
        "reconnect.backoff.max.ms": 500,
        "log_level": 0,
    }
    consumer = Consumer(config)
    consumer.subscribe([f"{topic}.queue"])
    while True:
        received = [message for message in consumer.consume(100, 0.02) if not message.error()]
        if received:
            note("received", received)
        batch: list[Message] = []
        try:
            for message, following in zip(received, [*received[1:], None], strict=False):
                batch.append(message)
                verb = verb_for(message)
                ends_lane = following is None or following.partition() != message.partition()
                if verb != "accept" or ends_lane:
                    settle(batch, verb)
                    batch = []
        except KafkaException:
            pass  # the lane is lost, and the rest of what came on it will come again


if __name__ == "__main__":
    main(*sys.argv[1:])
