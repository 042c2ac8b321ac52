"""What idle queues cost, and how an instance shows that it still serves them."""

import os
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, TopicPartition

from integration.harness import messages, unique, wait_until
from integration.harness.api_keys import OFFSET_FETCH
from integration.harness.raw import Connection
from integration.harness.secure import password
from integration.harness.wire import Writer
from integration.queues.queue_under_test import Queue, keep_working, record, store_of, texts
from integration.queues.share.share_requests import Session

PERIODIC = ["Metadata", "ListOffsets", "DescribeConfigs", "FindCoordinator", "OffsetFetch"]
RELAY_ONLY = {"lanes": {"suffix": "off"}}
PATIENT = {"session_ms": 1_800_000, "max_poll_ms": 1_800_000}


def mirror(queue, partition=0):
    """The fields of its metadata."""
    group = f"holdfast.{queue.group}"
    with Connection(queue.kafka.bootstrap.split(",")[0]) as first:
        address = wait_until(lambda: first.find_coordinator(group))
    body = Writer().string(group).count(1).string(queue.topic).count(1).int32(partition)
    with Connection(address) as coordinator:
        answer = coordinator.call(messages.request(OFFSET_FETCH, 1, body))
    messages.read_only_partition(answer, 0)
    offset = answer.int64()
    return dict(re.findall(r"(\w+)=(\S+)", answer.string() or "")) | {"offset": offset}


def await_last_mirror(queue):
    """A new queue writes its mirror once more, when it has validated its log."""
    wait_until(lambda: mirror(queue).get("epoch", "-1") != "-1", timeout=300, interval=0.5)


def write_mirror(queue, **fields):
    names = ["topic", "store", "era", "epoch", "at", "serving"]
    # confluent-kafka appends a NUL, which the last space keeps out of the last field.
    text = "holdfast/1 " + "".join(f"{name}={fields[name]} " for name in names)
    config = {**queue.kafka.client_config(), "group.id": f"holdfast.{queue.group}"}
    with closing(Consumer(config)) as writer:
        writer.commit(offsets=[TopicPartition(queue.topic, 0, 0, text)], asynchronous=False)


def requests(relay):
    """Those of the holdfast that reaches Kafka through this one, by API."""
    pattern = r'^holdfast_requests_total\{api="(\w+)"\} (\d+)'
    found = re.findall(pattern, relay.http("/metrics")[1], re.MULTILINE)
    return Counter({api: int(count) for api, count in found})


def threads(holdfast):
    return len(list(Path(f"/proc/{holdfast.pid}/task").iterdir()))


def cpu_seconds(holdfast):
    fields = Path(f"/proc/{holdfast.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def watch_idle(holdfast, relay, heartbeats):
    """Checks the requests until there have been so many, against bounds that no queue adds to."""
    began, before, cpu = time.monotonic(), requests(relay), cpu_seconds(holdfast)
    wait_until(lambda: (requests(relay) - before)["OffsetCommit"] >= heartbeats, timeout=120)
    sent, seconds = requests(relay) - before, time.monotonic() - began
    cores = (cpu_seconds(holdfast) - cpu) / seconds
    print(f"in {seconds:.0f} s: {dict(sent)}; {cores:.1%} of a core; {threads(holdfast)} threads")
    assert seconds > 10 * (heartbeats - 2) + 5
    assert sent["OffsetCommit"] <= heartbeats + 1
    assert sum(sent[api] for api in PERIODIC) < 20 * (seconds + 2)


def test_idle_queues_share_their_requests_and_write_only_a_heartbeat(kafka, start_holdfast):
    topics = [kafka.create_topic(partitions=3) for _ in range(4)]
    relay = start_holdfast(kafka, RELAY_ONLY)
    holdfast = start_holdfast(relay.bootstrap, {"share": "serve"})
    queues = [Queue(kafka, holdfast, topic=topics[n % 4]) for n in range(40)]
    with ExitStack() as stack:
        for queue in queues[:30]:
            stack.enter_context(queue.worker(**PATIENT))
        for queue in queues[30:]:
            stack.enter_context(Session(holdfast.bootstrap, queue.group, queue.topic)).fetch()
        for queue in queues:
            await_last_mirror(queue)
        watch_idle(holdfast, relay, heartbeats=2)

        # This queue's mirror is old, so only the heartbeat can show that it is taken.
        fields = mirror(queues[0])
        second = Queue(kafka, start_holdfast(kafka), topic=topics[0])
        write_mirror(second, **fields | {"at": int(time.time() - 600) * 1000})
        late = second.worker()
        with late.connection:
            late.join()
            second.warning(f"another holdfast, with store {fields['store']}")


@pytest.mark.campaign
def test_only_offsets_that_have_moved_are_written_unless_the_mirror_was_changed(kafka, holdfast):
    queue = Queue(kafka, holdfast, partitions=3)
    with queue.worker() as worker:
        await_last_mirror(queue)
        untouched = mirror(queue, 1)
        queue.send([record("job") | {"partition": 2}])
        worker.drain(1)
        wait_until(lambda: mirror(queue, 2)["offset"] == 1)
        assert mirror(queue, 1) == untouched

        for future in kafka.admin.delete_consumer_groups([f"holdfast.{queue.group}"]).values():
            future.result()
        queue.send([record("job") | {"partition": 2}])
        worker.drain(1)
        wait_until(lambda: mirror(queue, 1)["offset"] == 0)


@pytest.mark.campaign
def test_an_idle_queue_notices_a_lost_state_and_at_its_next_record_another_store(kafka, holdfast):
    queue = Queue(kafka, holdfast)
    with queue.worker() as worker:
        await_last_mirror(queue)
        with store_of(queue) as store:
            store.execute("UPDATE spaces SET token = token + 2")
        holdfast.wait_for_log("rolled back", group=queue.group)
        queue.send([record("first")])
        keep_working(worker, bool)
        wait_until(lambda: mirror(queue)["offset"] == 1)

        write_mirror(queue, **mirror(queue) | {"store": "other", "at": int(time.time()) * 1000})
        queue.send([record("second")])
        holdfast.wait_for_log("with store other, has taken this queue", group=queue.group)


@pytest.mark.campaign
def test_an_idle_queue_stays_with_its_instance_until_that_is_silent(kafka, start_holdfast):
    first = Queue(kafka, start_holdfast(kafka))
    second = Queue(kafka, start_holdfast(kafka), first.group, first.topic)
    late = second.worker()
    with first.worker(), late.connection:
        await_last_mirror(first)
        written = mirror(first)
        late.join()
        wait_until(lambda: time.time() > int(written["at"]) / 1000 + 45, timeout=120)
        assert mirror(first) == written
        second.warning("another holdfast")

        with first.holdfast.paused():
            began = time.monotonic()
            wait_until(lambda: late.join() == 0 and mirror(first)["store"] != written["store"])
            print(f"taken over after {time.monotonic() - began:.0f} s")
        first.warning("another holdfast")  # with no record to make it look


@pytest.mark.campaign
def test_without_the_right_to_a_heartbeat_a_queue_writes_its_mirror(secure_kafka, start_holdfast):
    config = {
        "upstream": {"credentials": secure_kafka.credentials("bob", "SASL_PLAINTEXT", "PLAIN")}
    }
    relay = start_holdfast(secure_kafka.address("SASL_PLAINTEXT"), config | RELAY_ONLY)
    queue = Queue(secure_kafka, start_holdfast(relay.bootstrap, config))
    secure_kafka.allow("alice", ["read"], topic=queue.topic, group=queue.group)
    secure_kafka.allow("bob", ["read", "describe_configs"], topic=queue.topic)
    secure_kafka.allow("bob", ["describe"], group=queue.group)
    secure_kafka.allow("bob", ["read"], group=f"holdfast.{queue.group}")
    with queue.worker(login=("alice", password("alice"))):
        queue.holdfast.wait_for_log("cannot write the store's heartbeat")
        before = requests(relay)
        wait_until(lambda: (requests(relay) - before)["OffsetFetch"] >= 3, "three mirrors")
        assert queue.show()["state"] == "up"


@pytest.mark.campaign
def test_5000_queues_of_which_100_are_busy_work_with_the_defaults(disposable_kafka, start_holdfast):
    kafka = disposable_kafka()
    relay = start_holdfast(kafka, RELAY_ONLY)
    holdfast = start_holdfast(relay.bootstrap)
    topics = [kafka.create_topic(unique(), partitions=2) for _ in range(10)]
    busy = [Queue(kafka, holdfast, topic=topics[0]) for _ in range(100)]
    idle = [Queue(kafka, holdfast, topic=topics[1 + n % 9]) for n in range(4900)]
    with ExitStack() as stack, ThreadPoolExecutor(16) as pool:

        def join(queue):
            return stack.enter_context(queue.worker(**PATIENT))

        workers = list(pool.map(join, busy))
        list(pool.map(await_last_mirror, busy))
        watch_idle(holdfast, relay, heartbeats=3)
        few_threads = threads(holdfast)

        idlers = list(pool.map(join, idle))
        list(pool.map(await_last_mirror, idle))
        watch_idle(holdfast, relay, heartbeats=3)

        busy[0].send(record(f"{n:01000}") for n in range(2000))
        for taken in pool.map(lambda worker: worker.drain(2000), workers):
            assert sorted(map(int, texts(taken))) == list(range(2000))
        assert threads(holdfast) <= few_threads + 8
        idle[-1].send([record("wake")])
        assert texts(idlers[-1].drain(1)) == ["wake"]

        status = holdfast.api("status")["queues"]
        assert (status["queues"], status["warnings"]) == (5000, [])
        page = holdfast.http("/metrics")[1]
        assert len(re.findall(r"^holdfast_queue_up\{.*\} 1$", page, re.MULTILINE)) == 5000
        assert len(busy[0].order("list")["queues"]) == 5000
        resident = re.findall(r"VmHWM:\s*(.*)", Path(f"/proc/{holdfast.pid}/status").read_text())
        print(f"at most {resident[0]} resident; {len(page)} bytes of metrics")

        holdfast.restart()
        wait_until(lambda: holdfast.api("status")["queues"]["queues"] == 5000, "the listing")
        for queue in busy[-1], idle[-1]:
            queue.send([record("again")])
            with queue.worker() as worker:
                assert texts(worker.drain(1)) == ["again"]
