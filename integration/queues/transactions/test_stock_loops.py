"""Stock clients' consume-transform-produce loops on a queue give each input one committed output.

A program runs three workers on a topic of one partition, and reads BOOTSTRAP, GROUP, TOPIC and
OUTPUT from its environment. A job takes 10 ms, and writes its value to OUTPUT, with its worker as
the key. One whose value starts with `abort` aborts its transaction at its first delivery. A program
ends on an error that its library calls fatal, and is then started again.
"""

import sys
from pathlib import Path

import pytest

from integration.clients import catalog
from integration.harness import java_command, wait_until
from integration.queues.frameworks.cell import Worker
from integration.queues.queue_under_test import Queue, record

WORKERS = Path(__file__).parent / "workers"
PROGRAMS = {
    "java": lambda: java_command(WORKERS / "java" / "JavaLoop.java"),
    "spring": lambda: java_command(WORKERS / "java" / "SpringLoop.java", jars="spring"),
    "librdkafka": lambda: [sys.executable, "-B", str(WORKERS / "confluent_worker.py")],
    "franz-go": lambda: catalog.go(WORKERS / "go"),
}
WAVE = 60


class Loop:
    def __init__(self, kafka, holdfast, name, folder, replicas=-1):
        self.queue = Queue(kafka, holdfast, replicas=replicas)
        self.output = kafka.create_topic(replicas=replicas)
        self.command, self.log = PROGRAMS[name](), folder / "worker.log"
        self.env = {
            "BOOTSTRAP": holdfast.bootstrap,
            "GROUP": self.queue.group,
            "TOPIC": self.queue.topic,
            "OUTPUT": self.output,
        }
        self.values = []
        self.worker = Worker(self.command, self.env, self.log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        print(self.queue.show(), self.log.read_text()[-5000:])
        self.worker.kill()

    def wait(self, name, least):
        def has_come():
            if self.worker.has_exited():
                self.worker = Worker(self.command, self.env, self.log)
            return self.queue.show().get(name, 0) >= least

        wait_until(has_come, f"{least} {name}", timeout=180, interval=0.02)

    def send_wave(self):
        """Returns once the workers are in the midst of it."""
        first = len(self.values)
        self.values += [
            f"{'abort' if n % 25 == 7 else 'job'}-{n}" for n in range(first, first + WAVE)
        ]
        self.queue.send(map(record, self.values[first:]))
        self.wait("accepted", first + 1)

    def check(self):
        self.wait("accepted", len(self.values))
        assert self.queue.wait_for(in_flight=0, ready=0)["accepted"] == len(self.values)

        def committed():
            outputs = self.queue.kafka.read_all(self.output)
            return outputs if len(outputs) >= len(self.values) else None

        outputs = wait_until(committed, "the outputs to be stable")
        assert sorted(output.value().decode() for output in outputs) == sorted(self.values)
        assert len({output.key() for output in outputs}) > 1


@pytest.mark.parametrize("name", PROGRAMS)
def test_through_aborts_and_kills(kafka, start_holdfast, tmp_path, name):
    holdfast = start_holdfast(kafka, {"queue_defaults": {"backoff": {"first": "10ms"}}})
    with Loop(kafka, holdfast, name, tmp_path) as loop:
        loop.wait("workers", 3)
        loop.send_wave()
        loop.check()
        assert loop.queue.show()["deliveries"] > WAVE
        loop.send_wave()
        holdfast.restart(kill=True)
        loop.send_wave()
        loop.worker.kill()
        loop.check()


@pytest.mark.campaign
@pytest.mark.timeout(900)
@pytest.mark.parametrize("version", ["2.8.2", "3.1.2", "3.9.1", "4.4.0"])
def test_through_a_coordinators_move(disposable_kafka, start_holdfast, tmp_path, version):
    """Every broker is killed in turn, on releases before and after KIP-890."""
    options = ["--zookeeper"] if version < "3.9" else []
    kafka = disposable_kafka(brokers=3, version=version, options=options)
    holdfast = start_holdfast(kafka)
    client = "java" if version > "4" else "librdkafka"
    with Loop(kafka, holdfast, client, tmp_path, replicas=3) as loop:
        for node in 1, 2, 3:
            loop.send_wave()
            kafka.kill_broker(node)
            loop.wait("accepted", len(loop.values))
            kafka.start_broker(node)
            kafka.wait_for_brokers(3)
        loop.check()
