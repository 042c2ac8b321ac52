"""Eight workers drain one partition, while they and holdfast are killed."""

import random
from collections import Counter

from integration.harness import unique, wait_until
from integration.queues.journal_worker import REJECT_EVERY
from integration.queues.workers import AckWatch, numbered, spawn

RECORDS = 100_000
WORKERS = 8


class Journal:
    def __init__(self, path):
        path.touch()
        self.path = path
        self.read_bytes = 0
        self.received = Counter()
        self.ran = set()
        self.acks = AckWatch()
        self.workers = set()

    def catch_up(self):
        with self.path.open("rb") as file:
            file.seek(self.read_bytes)
            text = file.read().rpartition(b"\n")[0]
        self.read_bytes += len(text) + 1 if text else 0
        for line in text.splitlines():
            event, worker, *words = line.split()
            self.workers.add(worker)
            for word in words:
                number, offset = map(int, word.split(b"@"))
                if event == b"received":
                    self.received[number] += 1
                    self.acks.received(number, offset)
                elif event == b"ran":
                    self.ran.add(number)
                else:
                    self.acks.confirmed(number, offset)
        return self


def test_nothing_is_lost_and_no_confirmed_ack_is_redelivered(kafka, start_holdfast, tmp_path):
    topic, group = kafka.create_topic(), unique("g")
    kafka.produce(topic, numbered(RECORDS))
    rule = {"group": group, "prefetch": 400, "backoff": {"first": "10ms"}}
    holdfast = start_holdfast(kafka, {"queues": [rule]})
    journal = Journal(tmp_path / "journal")
    rejected = set(range(0, RECORDS, REJECT_EVERY))

    def start(slot):
        protocol = ("classic", "consumer")[slot % 2]
        return spawn("journal_worker.py", holdfast.bootstrap, group, topic, journal.path, protocol)

    def dead_letters():
        exists = kafka.partitions(f"{topic}.dlq")
        return {int(m.value()) for m in kafka.read_all(f"{topic}.dlq")} if exists else set()

    def backlog():
        states = (
            "ready_records",
            "in_flight_records",
            "retrying_records",
            "dead_letters_unwritten",
        )
        metrics = holdfast.metrics()
        return sum(metrics.value(f"holdfast_queue_{state}", group=group) for state in states)

    chance = random.Random(2)
    workers = [start(slot) for slot in range(WORKERS)]
    try:
        for step, mark in enumerate(range(5000, 80_001, 5000)):
            wait_until(lambda m=mark: len(journal.catch_up().ran) >= m, timeout=120, interval=0.01)
            if step % 4 == 1:
                holdfast.restart(kill=True)
            else:
                slot = chance.randrange(WORKERS)
                workers[slot].kill()
                workers[slot].wait()
                workers[slot] = start(slot)
        wait_until(lambda: len(journal.catch_up().ran) == RECORDS - len(rejected), timeout=120)
        wait_until(lambda: dead_letters() >= rejected, "the dead letters", interval=0.5)
        wait_until(lambda: backlog() == 0, "an empty queue")
    finally:
        for worker in workers:
            worker.kill()
            worker.wait()

    journal.catch_up()
    assert journal.ran == set(range(RECORDS)) - rejected
    assert dead_letters() == rejected
    assert journal.acks.came_back == []
    assert len(journal.workers) > WORKERS
    repeats = sum(journal.received.values()) - RECORDS
    print(f"{repeats} repeats, {len(journal.workers)} workers")
    assert repeats > 0, "no kill caught a record in flight"
