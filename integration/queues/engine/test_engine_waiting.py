"""What records that wait cost in reads of the log and in memory, and what passes them."""

import os
import random
import stat
import time
from pathlib import Path

import pytest

from integration.harness import wait_until
from integration.harness.observe import MIB, cpu_seconds, resident_bytes
from integration.queues.queue_under_test import Queue, record, texts

PREFETCH = {"prefetch": 2000}
# With this, 0.4 MiB of long waits stay in memory, and the table has room for 150,000 entries.
SMALL = {"queue_limits": {"memory": "64MiB"}}
CAMPAIGN = [pytest.mark.campaign, pytest.mark.timeout(3600)]
VALUE_BYTES = 1000
DAY_MS = 86_400_000


@pytest.fixture(scope="module")
def meter(kafka, module_holdfast):
    """A second holdfast, between the one under test and the brokers, that counts their bytes."""
    return module_holdfast(kafka, {"lanes": {"suffix": "off"}})


@pytest.fixture
def start_queue(kafka, meter, start_holdfast):
    queues = []

    def start(limits, partitions=1, **rule):
        holdfast = start_holdfast(meter.bootstrap, limits | {"queue_defaults": PREFETCH | rule})
        config = {"min.insync.replicas": 1}
        queues.append(Queue(kafka, holdfast, partitions=partitions, replicas=1, config=config))
        return queues[-1]

    yield start
    for queue in queues:
        kafka.delete_topic(queue.topic)


def bytes_read(meter):
    return meter.metric("holdfast_relayed_bytes_total", direction="to_client")


def cached(queue, event):
    return queue.holdfast.metric("holdfast_payload_cache_records_total", event=event)


def now_ms():
    return int(time.time() * 1000)


def padded(number):
    return f"{number:0{VALUE_BYTES}}"


def send_in_parts(queue, count, make, **config):
    for start in range(0, count, 500_000):
        queue.send((make(n) for n in range(start, min(start + 500_000, count))), **config)


def cache_file(holdfast):
    def find():
        files = Path(f"/proc/{holdfast.pid}/fd").iterdir()
        return [file for file in files if "payload-cache" in os.path.realpath(file)]

    return wait_until(find, "the cache's file")[0]


def drain_delays(queue, worker, due_ms):
    """Checks that each comes once, whole and not early. Returns how late each was, sorted."""
    late_ms = {}
    while len(late_ms) < len(due_ms):
        taken = worker.poll()
        arrived_ms = now_ms()
        for text in texts(taken):
            assert text == padded(int(text)) and int(text) not in late_ms
            late_ms[int(text)] = arrived_ms - due_ms[int(text)]
        assert not taken or worker.commit() == 0
    queue.wait_for(accepted=len(due_ms), delayed=0, ready=0, gone=0)
    assert min(late_ms.values()) >= 0
    return sorted(late_ms.values())


@pytest.mark.parametrize(
    ("count", "limits", "lead_ms", "spread_ms", "mishap"),
    [
        (30_000, SMALL, 4000, 5000, None),
        pytest.param(200_000, {}, 30_000, 40_000, None, marks=CAMPAIGN),
        pytest.param(200_000, {}, 30_000, 40_000, "restart", marks=CAMPAIGN),
        pytest.param(1_000_000, {}, 90_000, 120_000, None, marks=CAMPAIGN),
    ],
)
def test_random_delays_read_the_log_about_once(
    start_queue, meter, count, limits, lead_ms, spread_ms, mishap
):
    queue = start_queue(limits)
    chance, first_ms = random.Random(1), now_ms() + lead_ms
    due_ms = [first_ms + chance.randrange(spread_ms) for _ in range(count)]
    send_in_parts(queue, count, lambda n: record(padded(n), deliver_at=due_ms[n]))
    before = bytes_read(meter)
    if mishap:
        with queue.worker():
            queue.wait_for(delayed=count)
            queue.holdfast.restart()
    with queue.worker() as worker:
        late_ms = drain_delays(queue, worker, due_ms)
    passes = (bytes_read(meter) - before) / (count * VALUE_BYTES)
    print(
        f"{passes:.2f} passes; late by {late_ms[count // 2]} ms at p50 and "
        f"{late_ms[count * 99 // 100]} ms at p99; {cached(queue, 'refused'):.0f} refused; "
        f"{cpu_seconds(queue.holdfast):.1f} s of CPU"
    )
    assert passes < 3


@pytest.mark.parametrize(
    ("count", "limits"), [(4000, SMALL), pytest.param(200_000, {}, marks=CAMPAIGN)]
)
def test_skewed_keys_read_the_log_about_once(start_queue, meter, count, limits):
    queue = start_queue(limits, order="key")
    keys = random.Random(1).choices(range(1000), [1 / n for n in range(1, 1001)], k=count)
    queue.send(record(padded(n), keys[n]) for n in range(count))
    before = bytes_read(meter)
    with queue.worker() as worker:
        held = worker.take(1)
        wait_until(lambda: cached(queue, "written"), "reading to go on past the keys that are held")
        assert worker.commit() == 0
        numbers = [int(text) for text in texts(held + worker.drain(count - len(held)))]
    passes = (bytes_read(meter) - before) / (count * VALUE_BYTES)
    print(f"{passes:.2f} passes")
    assert sorted(numbers, key=keys.__getitem__) == sorted(range(count), key=keys.__getitem__)
    assert cached(queue, "read") > 0 and passes < 3


def test_the_cache_is_private_and_its_damage_costs_only_a_read_of_the_log(start_queue):
    queue, count = start_queue(SMALL), 3000
    queue.send([record("first")])
    with queue.worker() as worker:
        worker.drain(1)
        queue.command("pause")
        due_ms = now_ms() + 2000
        queue.send(record(padded(n), deliver_at=due_ms) for n in range(count))
        file = cache_file(queue.holdfast)
        assert (stat.S_IMODE(file.stat().st_mode), file.stat().st_nlink) == (0o600, 0)
        wait_until(lambda: file.stat().st_size > MIB, "the payloads to be written")
        with file.open("r+b", buffering=0) as damaged:
            for position in range(0, file.stat().st_size, 3001):
                os.pwrite(damaged.fileno(), b"damage", position)
        queue.command("resume")
        assert sorted(texts(worker.drain(count))) == [padded(n) for n in range(count)]
    assert cached(queue, "lost") > 0
    assert queue.holdfast.logs("the payload cache has lost records", group=queue.group)
    assert queue.holdfast.metric("holdfast_payload_cache_bytes") == 0


@pytest.mark.parametrize(
    ("count", "limits"),
    [
        (50_000, {"queue_limits": {"memory": "4MiB"}}),
        pytest.param(20_000_000, {}, marks=CAMPAIGN),
    ],
)
def test_an_undelayed_record_passes_a_table_of_delayed_ones(
    start_queue, start_holdfast, kafka, redis, count, limits
):
    embedded, first_ms = start_queue(limits, partitions=4), now_ms() + DAY_MS
    send_in_parts(embedded, count, lambda n: record(n, n, deliver_at=first_ms + n * 7919 % DAY_MS))
    shared = start_holdfast(kafka, limits | {"store": redis.settings})
    sent = 0
    for queue in embedded, Queue(kafka, shared, topic=embedded.topic):
        accepted = 0
        for is_restarted in False, True:
            queue.send({"value": "now", "partition": partition} for partition in range(4))
            sent, began = sent + 4, time.monotonic()
            with queue.worker() as worker:
                shown = queue.wait_for(timeout=60 + count / 50_000, delayed=count)
                assert texts(worker.drain(sent - accepted)) == ["now"] * (sent - accepted)
                accepted = sent
                peak = resident_bytes(queue.holdfast, peak=True)
                print(
                    f"passed after {time.monotonic() - began:.1f} s; "
                    f"{shown['memory_bytes'] // MIB} MiB counted, and {peak // MIB} MiB resident"
                )
                if not is_restarted:
                    queue.holdfast.restart(kill=True)
        queue.wait_for(delayed=count, accepted=sent, ready=0)


@pytest.mark.parametrize("count", [30_000, pytest.param(1_000_000, marks=CAMPAIGN)])
def test_a_high_priority_passes_a_backlog(start_queue, meter, count):
    queue = start_queue({}, prefetch=500)
    send_in_parts(queue, count, lambda n: record(padded(n)))
    queue.send([record(padded(count), priority=9)])
    before = bytes_read(meter)
    with queue.worker() as worker:
        early = worker.take(1)
        scanned = {"partition": 0, "floor": 0, "cursor": count + 1, "end": count + 1}
        queue.wait_for(partitions=[scanned], ready=count + 1 - len(early))
        assert worker.commit() == 0
        numbers = [int(text) for text in texts(early)]
        while len(numbers) <= count:
            numbers += map(int, texts(worker.drain(1)))
    place = numbers.index(count) - len(early)
    passes = (bytes_read(meter) - before) / (count * VALUE_BYTES)
    print(f"it is delivery {place + 1} after the scan; {passes:.2f} passes")
    assert place < 1000
    assert [number for number in numbers if number != count] == list(range(count))
