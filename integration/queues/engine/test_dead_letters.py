"""Dead letters: how many are left, under which name, and whatever their size."""

import random
from pathlib import Path

import pytest
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import ConfigResource

from integration.harness import unique, wait_until
from integration.harness.holdfast import run_holdfast
from integration.harness.names import Names
from integration.harness.secure import password
from integration.queues.queue_under_test import Queue, keep_working, record, texts

DEFAULTS = {"queue_defaults": {"prefetch": 100}}
KEPT = {"retention.ms": -1}
MIB = 1 << 20


@pytest.fixture(scope="module")
def shared(kafka, module_holdfast):
    return module_holdfast(kafka, DEFAULTS)


def reject(queue, *values):
    queue.send([record(value) for value in values])
    with queue.worker() as worker:
        assert worker.settle(reject=worker.take(len(values))) == 0


def redrive(queue):
    """Returns what comes, which must be as many as the command reports."""
    count = queue.order("redrive")["count"]
    before = queue.show()["accepted"]
    with queue.worker() as worker:
        taken = keep_working(worker, lambda taken: len(taken) >= count)
    queue.wait_for(dead_letters=0, ready=0, accepted=before + count)
    return sorted(texts(taken))


def listed(queue, *flags):
    return queue.order("show", "--dead-letters", *flags)


def overrides(kafka, topic):
    (future,) = kafka.admin.describe_configs([ConfigResource("topic", topic)]).values()
    return {name: entry.value for name, entry in future.result().items() if entry.source == 1}


def test_purged_letters_leave_the_count_of_their_own_group_and_are_not_gone(kafka, shared):
    queue = Queue(kafka, shared)
    other = Queue(kafka, shared, topic=queue.topic)
    reject(queue, "a", "b", "c")
    queue.wait_for(dead_letters=3)
    with other.worker() as worker:
        assert worker.settle(reject=worker.take(3)) == 0
    other.wait_for(dead_letters=3)

    (future,) = kafka.admin.delete_records([TopicPartition(f"{queue.topic}.dlq", 0, 2)]).values()
    future.result()
    assert redrive(queue) == ["c"]
    queue.wait_for(skipped=2, gone=0, redriven=1)
    shared.wait_for_log("dead letters were purged", group=queue.group, count=2)
    assert redrive(other) == ["a", "b", "c"]
    other.wait_for(skipped=0, gone=0)


def test_retention_is_warned_of_and_what_it_deletes_is_gone_once(disposable_kafka, start_holdfast):
    quick = {"log.retention.check.interval.ms": 200, "log.initial.task.delay.ms": 0}
    kafka = disposable_kafka(settings=quick)
    queue = Queue(kafka, start_holdfast(kafka, DEFAULTS))
    letters = kafka.create_topic(f"{queue.topic}.dlq")
    with queue.worker():
        assert "retention.ms=604800000" in queue.warning("retention will delete dead letters")
    reject(queue, "a", "b")
    queue.wait_for(dead_letters=2)

    kafka.set_config(letters, "retention.ms", 1)
    queue.wait_for(dead_letters=0, gone=2)
    queue.holdfast.wait_for_log("dead letters are gone", group=queue.group, count=2)
    kafka.set_config(letters, "retention.ms", -1)
    wait_until(lambda: overrides(kafka, letters) == {"retention.ms": "-1"})
    reject(queue, "c")
    queue.wait_for(dead_letters=1)
    queue.holdfast.restart()
    assert redrive(queue) == ["c"]
    queue.wait_for(gone=2, skipped=0, warnings=[])


def test_old_letters_are_warned_of_and_letters_from_a_lost_store_are_counted(kafka, shared):
    queue = Queue(kafka, shared)
    letters = kafka.create_topic(f"{queue.topic}.dlq", config={"retention.ms": 10**13 // 5})
    labels = {"group": queue.group, "origin-topic": queue.topic, "origin-partition": "0"}
    labels |= {"origin-offset": "0", "origin-timestamp": "1", "origin-deliveries": "1"}
    headers = {f"holdfast-{name}": text for name, text in (labels | {"cause": "rejected"}).items()}
    producer = Producer(kafka.client_config())
    producer.produce(letters, b"from 1970", headers=headers, timestamp=1000)
    assert producer.flush(60) == 0
    with queue.worker():
        queue.warning("retention is about to delete dead letters")
    queue.wait_for(dead_letters=1, dead_lettered=0)
    assert redrive(queue) == ["from 1970"]


def test_letters_of_a_replaced_topic_are_gone_and_the_new_ones_are_redriven(kafka, shared):
    queue = Queue(kafka, shared)
    reject(queue, "a")
    queue.wait_for(dead_letters=1)
    assert redrive(queue) == ["a"]
    reject(queue, "b", "c")
    queue.wait_for(dead_letters=2)
    kafka.delete_topic(f"{queue.topic}.dlq")
    assert queue.order("redrive")["count"] == 0
    queue.wait_for(dead_letters=0, gone=2)
    reject(queue, "d")
    queue.wait_for(dead_letters=1)
    assert redrive(queue) == ["d"]
    queue.wait_for(gone=2)


@pytest.mark.campaign
def test_letters_of_a_replaced_cluster_are_gone(disposable_kafka, start_holdfast):
    old, new = disposable_kafka(), disposable_kafka()
    queue = Queue(old, start_holdfast(old, DEFAULTS))
    reject(queue, "a", "b")
    queue.wait_for(dead_letters=2)
    queue.holdfast.stop()
    new.create_topic(queue.topic)
    queue.kafka, queue.holdfast.upstream = new, new.bootstrap
    queue.holdfast.start(ready=False)
    wait_until(lambda: "recovery gate" in str(queue.show().get("warnings")))
    queue.holdfast.cli("gate", "adopt", "--drop-missing", "--reason", "a test")
    queue.holdfast.cli("gate", "open", "all")
    queue.wait_for(dead_letters=0, gone=2)
    assert queue.order("redrive")["count"] == 0


@pytest.mark.campaign
def test_the_count_is_exact_after_a_flood_and_crashes(kafka, start_holdfast):
    """A crash writes some letters twice, and a redrive delivers each of those."""
    expiring = {"expire_after": "1ms", "dead_letter_expired": True}
    queue = Queue(kafka, start_holdfast(kafka, {"queue_defaults": expiring}))
    total = 200_000
    queue.send(record(n) for n in range(total))
    with queue.worker():
        pass
    for part in (1, 2):
        wait_until(lambda n=part * total // 4: queue.show().get("dead_lettered", 0) > n)
        queue.holdfast.restart(kill=True)
    queue.wait_for(timeout=300, dead_lettered=total)
    written = len(kafka.read_all(f"{queue.topic}.dlq"))
    assert queue.order("redrive")["count"] == written
    queue.wait_for(gone=0, skipped=0)


def named(queue, name):
    return DEFAULTS | {"queues": [{"group": queue.group, "dead_letter_topic": name}]}


def test_a_name_that_kafka_refuses_is_explained_and_another_can_be_set(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, DEFAULTS)
    colliding = Queue(kafka, holdfast)
    kafka.create_topic(f"{colliding.topic}_dlq")
    long = Queue(kafka, holdfast, colliding.group, kafka.create_topic(unique().ljust(249, "x")))
    causes = [
        (colliding, f"collides with existing topic: {colliding.topic}_dlq"),
        (long, "so long"),
    ]
    for queue, cause in causes:
        reject(queue, queue.topic)
        assert "dead_letter_topic" in queue.warning(cause)

    letters = unique()
    holdfast.reload(named(colliding, letters))
    for queue in (colliding, long):
        queue.wait_for(dead_letters=1, dead_letters_unwritten=0, warnings=[])
    assert overrides(kafka, letters)["retention.ms"] == "-1"
    for queue in (colliding, long):
        assert redrive(queue) == [queue.topic]


def test_letters_under_earlier_names_are_counted_listed_and_redriven(kafka, start_holdfast):
    queue = Queue(kafka, start_holdfast(kafka, DEFAULTS))
    reject(queue, "a", "b")
    queue.wait_for(dead_letters=2)
    second, third = unique(), unique()
    queue.holdfast.write_config(named(queue, second))
    queue.holdfast.restart()
    reject(queue, "c")
    queue.wait_for(dead_letters=3)
    queue.holdfast.write_config(named(queue, third))
    queue.holdfast.restart()
    reject(queue, "d")
    queue.wait_for(dead_letters=4)
    assert [[m.value() for m in kafka.read_all(t)] for t in (second, third)] == [[b"c"], [b"d"]]

    page = listed(queue, "--limit", 3)
    rest = listed(queue, "--offset", page["next"])
    assert [d["value"] for d in page["dead_letters"] + rest["dead_letters"]] == list("abcd")

    assert queue.order("redrive")["count"] == 4
    queue.holdfast.write_config(DEFAULTS)
    queue.holdfast.restart(kill=True)
    with queue.worker() as worker:
        assert sorted(texts(keep_working(worker, lambda taken: len(taken) >= 4))) == list("abcd")
    reject(queue, "e")
    queue.wait_for(dead_letters=1)
    assert redrive(queue) == ["e"]
    queue.wait_for(gone=0, skipped=0, redriven=5)


@pytest.mark.parametrize("name", ["a b", "x" * 250, "orders"])
def test_a_dead_letter_topic_must_be_another_topics_name(tmp_path, name):
    file = tmp_path / "holdfast.yaml"
    file.write_text(
        "upstream: {bootstrap: '127.0.0.1:1'}\n"
        f"queues: [{{group: g, topic: orders, dead_letter_topic: {name}}}]\n"
    )
    result = run_holdfast("check", "--config", file, check=False)
    assert result.returncode != 0
    assert "dead_letter_topic: must" in result.stderr


def noise(size):
    return random.Random(size).randbytes(size)


def dead_letter(queue, value, login=None, **producer):
    queue.send([{"value": value}], message_max_bytes=100 * MIB, **producer)
    with queue.worker(login=login) as worker:
        assert worker.settle(reject=worker.take(1)) == 0


def test_a_record_that_only_zstd_made_fit_is_dead_lettered_and_redriven(kafka, shared):
    queue = Queue(kafka, shared)
    value = noise(MIB // 2) * 6  # it repeats too far apart for gzip
    dead_letter(queue, value, compression_type="zstd")
    assert [letter.value() for letter in queue.dead_letters(1)] == [value]
    assert overrides(kafka, f"{queue.topic}.dlq")["max.message.bytes"] == str(1048588 + 65536)
    assert queue.order("redrive")["count"] == 1
    with queue.worker() as worker:
        assert worker.drain(1)[0].value == value


def test_a_record_with_the_most_headers_is_dead_lettered_and_redriven(kafka, shared):
    queue = Queue(kafka, shared)
    queue.send([{"value": "many", "headers": [("h", b"")] * 100_000}])
    with queue.worker() as worker:
        assert worker.settle(reject=worker.take(1)) == 0
    queue.wait_for(dead_letters=1)
    assert [letter["value"] for letter in listed(queue)["dead_letters"]] == ["many"]
    assert redrive(queue) == ["many"]


def test_the_limit_of_an_existing_topic_grows_to_what_the_source_took(kafka, shared):
    """The first only just fitted. The second's topic holds its letters uncompressed."""
    cases = [
        (Queue(kafka, shared), {}, noise(1048588 - 100)),
        (Queue(kafka, shared), {"compression.type": "uncompressed"}, bytes(3 * MIB // 2)),
    ]
    for queue, config, value in cases:
        kafka.create_topic(f"{queue.topic}.dlq", config=KEPT | config)
        dead_letter(queue, value, compression_type="lz4")
    for queue, config, value in cases:
        assert [letter.value() for letter in queue.dead_letters(1)] == [value]
        kept = overrides(kafka, f"{queue.topic}.dlq")
        assert int(kept.pop("max.message.bytes")) > 1048588
        assert kept == {"retention.ms": "-1"} | config
        queue.wait_for(warnings=[])


@pytest.mark.campaign
def test_the_right_to_raise_the_limit_is_named(secure_kafka, start_holdfast):
    credentials = secure_kafka.credentials("bob", "SASL_PLAINTEXT", "PLAIN")
    config = DEFAULTS | {"upstream": {"credentials": credentials}}
    queue = Queue(secure_kafka, start_holdfast(secure_kafka.address("SASL_PLAINTEXT"), config))
    letters = secure_kafka.create_topic(f"{queue.topic}.dlq", config=KEPT)
    secure_kafka.allow("alice", ["read"], topic=queue.topic, group=queue.group)
    rights = ["read", "write", "describe_configs"]
    secure_kafka.allow("bob", rights, topic=queue.topic, prefixed=True)
    secure_kafka.allow("bob", ["describe"], group=queue.group)
    secure_kafka.allow("bob", ["read"], group=f"holdfast.{queue.group}")
    dead_letter(queue, noise(1048588 - 100), login=("alice", password("alice")))
    assert "authorization failed" in queue.warning("cannot raise its max.message.bytes to")
    secure_kafka.allow("bob", ["alter_configs"], topic=letters)
    queue.wait_for(dead_letters=1)


def thread_names(holdfast):
    return [file.read_text() for file in Path(f"/proc/{holdfast.pid}/task").glob("*/comm")]


def test_a_reload_stalls_no_worker_while_the_producer_waits_for_dns(
    kafka, start_holdfast, tmp_path
):
    names = Names(tmp_path)
    names.set("kafka.test", "127.0.0.1")
    port = kafka.bootstrap.rpartition(":")[2]
    queue = Queue(kafka, start_holdfast(f"kafka.test:{port}", DEFAULTS, env=names.env))
    kafka.create_topic(f"{queue.topic}.dlq", config=KEPT)
    queue.send([record("bad"), record("good")])
    with queue.worker() as worker:
        bad, good = worker.take(2)
        names.set("kafka.test", "wait")
        try:
            assert worker.settle(reject=[bad]) == 0
            wait_until(lambda: "rdk:broker-1\n" in thread_names(queue.holdfast), ignore=(OSError,))
            queue.holdfast.reload()
            queue.holdfast.wait_for_log("reloaded")
            assert worker.settle(accept=[good]) == 0
        finally:
            names.set("kafka.test", "127.0.0.1")
    assert [letter.value() for letter in queue.dead_letters(1)] == [b"bad"]
