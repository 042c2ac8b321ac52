"""librdkafka is shown only as many lanes as its workers need."""

import sys
from contextlib import ExitStack

import pytest
from confluent_kafka import Producer
from confluent_kafka.cimpl import NewTopic

from integration.clients.catalog import CLIENTS
from integration.clients.driver import Consumer, Driver
from integration.harness import messages, run, unique, wait_until
from integration.harness.raw import Connection
from integration.queues.workers import RawWorker, Worker, numbered

FIRST, SECOND, ALL = 64, 256, 2048
FIRST_WORKERS = 48  # that fit in the first lanes

# ADDRESS GROUP TOPIC...: takes a record of each topic, and prints its peak resident KiB.
WEIGHED_CONSUMER = """
import sys
from confluent_kafka import Consumer

address, group, *topics = sys.argv[1:]
config = {"bootstrap.servers": address, "group.id": group, "auto.offset.reset": "earliest"}
consumer, unread = Consumer(config), set(topics)
consumer.subscribe(topics)
while unread:
    message = consumer.poll()
    assert not message.error(), message.error()
    unread.discard(message.topic())
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
consumer.close()
"""


def shown(holdfast, topic, software="librdkafka"):
    with Connection(holdfast.bootstrap) as connection:
        connection.call(messages.api_versions_request(software=software))
        return len(connection.metadata([f"{topic}.queue"]).topics[0].partitions)


def crowd(stack, holdfast, topic, count, software="librdkafka"):
    """Workers of a group of their own, which only take up lanes."""
    group = unique("g")
    return [
        stack.enter_context(RawWorker(holdfast.bootstrap, group, topic, software=software))
        for _ in range(count)
    ]


def test_the_count_grows_with_librdkafkas_workers_and_outlasts_a_crash(kafka, holdfast):
    topic, other = kafka.create_topic(), kafka.create_topic()
    with ExitStack() as stack:
        others = crowd(stack, holdfast, topic, 20, "sarama")
        assert min(worker.lane for worker in others) >= FIRST
        workers = crowd(stack, holdfast, topic, FIRST_WORKERS)
        assert max(worker.lane for worker in workers) < shown(holdfast, topic) == FIRST
        workers += crowd(stack, holdfast, topic, 200 - FIRST_WORKERS)
        assert max(worker.lane for worker in workers) < shown(holdfast, topic) == SECOND
        assert len({worker.lane for worker in workers + others}) == 220
        holdfast.restart(kill=True)
    assert (shown(holdfast, topic), shown(holdfast, other)) == (SECOND, FIRST)
    assert shown(holdfast, topic, "sarama") == ALL


def test_a_lone_worker_gets_every_other_lane_before_its_first_again(kafka, holdfast):
    topic, lanes = kafka.create_topic(), set()
    with RawWorker(holdfast.bootstrap, unique("g"), topic, software="librdkafka") as worker:
        for _ in range(FIRST):
            lanes.add(worker.lane)
            assert worker.leave() == 0
            worker.member = ""
            assert worker.join() == 0
    assert (lanes, shown(holdfast, topic)) == (set(range(FIRST)), FIRST)


def test_all_lanes_are_shown_for_one_run_when_the_counts_are_not_known(kafka, holdfast):
    topic, file = kafka.create_topic(), holdfast.state_dir / "lanes.json"
    for spoil in file.unlink, lambda: file.write_text("{"):
        holdfast.stop()
        spoil()
        holdfast.start()
        with RawWorker(holdfast.bootstrap, unique("g"), topic, software="librdkafka") as worker:
            assert (shown(holdfast, topic), worker.lane < FIRST) == (ALL, True)
    assert len(holdfast.logs("all of their lanes")) == 2
    holdfast.restart()
    assert shown(holdfast, topic) == FIRST


def test_a_fleet_shows_all_lanes(kafka, redis, start_holdfast):
    assert shown(start_holdfast(kafka, {"store": redis.settings}), kafka.create_topic()) == ALL


@pytest.mark.parametrize(
    ("client", "protocol"),
    [("librdkafka", "classic"), ("librdkafka", "consumer"), ("librdkafka-debian", "classic")],
)
def test_a_worker_uses_a_lane_beyond_those_that_it_was_shown(
    kafka, holdfast, tmp_path, client, protocol
):
    """Its metadata would be refreshed only after five minutes, and any error fails its poll."""
    topic, group = kafka.create_topic(), unique("g")

    def work(value):
        kafka.produce(topic, [value.encode()])
        (job,) = wait_until(
            lambda: [polled for polled in worker.poll() if polled.record.value == value],
            f"the job {value}",
            interval=0,
        )
        worker.commit(job)
        return job.record.partition

    with ExitStack() as stack:
        driver = stack.enter_context(Driver(CLIENTS[client], holdfast.bootstrap, tmp_path))
        worker = stack.enter_context(Consumer(driver, group, f"{topic}.queue", protocol=protocol))
        assert work("on a first lane") < FIRST
        crowd(stack, holdfast, topic, FIRST_WORKERS)
        assert shown(holdfast, topic) == SECOND

        holdfast.cli("queue", "replay", "--offset", 0, group)  # it replaces the worker's lane
        assert work("on a lane that it has not seen") >= FIRST
        holdfast.restart()
        work("after a restart")


def test_a_worker_on_100_topics_takes_at_most_twice_a_plain_consumers_memory(kafka, holdfast):
    topics = [unique() for _ in range(100)]
    made = kafka.admin.create_topics([NewTopic(name, 1, 1) for name in topics], request_timeout=120)
    for future in made.values():
        future.result()
    topics.append(kafka.create_topic())  # once every broker knows this one, it knows the others
    producer = Producer(kafka.client_config())
    for topic in topics:
        producer.produce(topic, b"job")
    assert producer.flush(120) == 0

    def peak_kib(suffix):
        names = [topic + suffix for topic in topics]
        command = [sys.executable, "-c", WEIGHED_CONSUMER, holdfast.bootstrap, unique("g"), *names]
        return int(run(command).stdout)

    plain, worker = peak_kib(""), peak_kib(".queue")
    print(f"a plain consumer takes {plain} KiB, and a worker {worker} KiB")
    assert worker <= 2 * plain


@pytest.mark.campaign
@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_each_of_a_burst_of_200_workers_gets_a_job(kafka, start_holdfast, protocol):
    holdfast = start_holdfast(kafka, {"queue_defaults": {"prefetch": 1}})
    topic, group, config = kafka.create_topic(), unique("g"), {"group.protocol": protocol}
    kafka.produce(topic, numbered(200))
    with ExitStack() as stack:
        workers = [
            stack.enter_context(Worker(holdfast.bootstrap, group, topic, config=config))
            for _ in range(200)
        ]
        served: set[Worker] = set()

        def all_are_served():
            served.update(worker for worker in workers if worker.poll(0) is not None)
            return len(served) == len(workers)

        wait_until(all_are_served, "a job for each worker")
    assert shown(holdfast, topic) == SECOND
