"""holdfast queue list, show, pause, resume, replay, redrive, eject and delete."""

import json
import time

import pytest
from confluent_kafka import TopicPartition

from integration.harness import unique, wait_until
from integration.harness.holdfast import run_holdfast
from integration.queues.queue_under_test import Queue, keep_working, record, texts

CONFIG = {"queue_defaults": {"prefetch": 4, "backoff": {"first": "1h", "max": "1h"}}}


@pytest.fixture(scope="module")
def shared(kafka, module_holdfast):
    return module_holdfast(kafka, CONFIG)


@pytest.fixture
def queue(kafka, shared):
    return Queue(kafka, shared)


def test_show_and_metrics_agree_and_stay_right_without_a_worker(kafka, start_holdfast):
    queue = Queue(kafka, start_holdfast(kafka, CONFIG))
    old_ms = int(time.time() - 600) * 1000
    queue.send([{"value": "old", "timestamp": old_ms}, *(record(n) for n in range(9))])
    queue.send([record("later", deliver_at=old_ms + 86_400_000)])
    with queue.worker() as worker:
        first, second, third, _ = worker.take(4)
        assert worker.settle(release=[first], reject=[second], accept=[third]) == 0
        figures = {"ready": 6, "in_flight": 1, "retrying": 1, "delayed": 1, "dead_letters": 1}
        (holder,) = queue.wait_for(**figures)["holders"]
        assert holder["name"] and holder["oldest"] == [
            {"partition": 0, "offset": 3, "deliveries": 1}
        ]
        gauges = {name: f"{name}_records" for name in figures} | {"dead_letters": "dead_letters"}
        wait_until(lambda: {name: queue.metric(gauges[name]) for name in figures} == figures)
        assert "0@3" in queue.command("show").stdout
        row = queue.command("list").stdout.splitlines()[1].split()
        assert row[:10] == [queue.group, queue.topic, "up", "1", "6", "1", "1", "1", "0", "1"]
        queue.holdfast.restart()

    queue.send(record("x" * 100) for _ in range(5000))
    queue.wait_for(ready=5007, workers=0, retrying=1, delayed=1)
    wait_until(lambda: queue.metric("ready_records") == 5007)
    assert 600 <= queue.metric("oldest_age_seconds") < 900
    assert queue.metric("accepted_total") == 1
    assert queue.metric("memory_bytes") < 500_000


def test_a_pause_outlasts_a_crash(kafka, start_holdfast):
    queue = Queue(kafka, start_holdfast(kafka, CONFIG))
    queue.send([record("held")])
    with queue.worker() as worker:
        worker.take(1)
        assert "Paused" in queue.command("pause").stdout
        assert worker.commit() == 0
        queue.holdfast.restart(kill=True)
    queue.send([record("waits")])
    with queue.worker() as worker:
        queue.wait_for(
            state="paused", partitions=[{"partition": 0, "floor": 1, "cursor": 2, "end": 2}]
        )
        assert worker.poll() == []
        queue.command("resume")
        assert texts(worker.take(1)) == ["waits"]


def test_a_reload_changes_a_running_queue(kafka, start_holdfast):
    queue = Queue(kafka, start_holdfast(kafka, CONFIG))
    queue.send([record("first", "a")])
    with queue.worker() as worker:
        assert worker.settle(reject=worker.take(1)) == 0
        queue.wait_for(dead_lettered=1)
        rule = {"group": queue.group, "max_deliveries": 1, "match": {"key": "b"}}
        queue.holdfast.reload({**CONFIG, "queues": [rule]})
        queue.holdfast.wait_for_log("reloaded")
        queue.send([record("filtered", "a"), record("second", "b")])
        assert worker.settle(release=worker.take(1)) == 0
        assert [letter.value() for letter in queue.dead_letters(2)] == [b"first", b"second"]


def test_replay_goes_back_for_one_group_by_offset_or_time(kafka, queue):
    base_ms = int(time.time() - 3600) * 1000
    queue.send({**record(n, id=n), "timestamp": base_ms + 600_000 * n} for n in range(6))
    other = Queue(kafka, queue.holdfast, topic=queue.topic)
    with queue.worker() as worker, other.worker() as bystander:
        worker.drain(6)
        bystander.drain(6)
        for flags, expected in [(["--offset", 4], "45"), (["--since", "35m"], "345")]:
            assert queue.order("replay", *flags)["count"] == len(expected)
            again = keep_working(worker, lambda taken: "5" in texts(taken))
            assert "".join(texts(again)) == expected
        assert queue.order("replay", "--offset", 99)["count"] == 0
        assert (bystander.heartbeat(), bystander.poll()) == (0, [])
        assert worker.leave() == 0
    queue.command("replay", "--offset", 1)
    assert kafka.committed(f"holdfast.{queue.group}", queue.topic) == 1


def test_dead_letters_are_listed_and_redriven_to_their_group_only(kafka, queue):
    queue.send([record("a\x1b[2J", "k"), record("b"), record("c")])
    other = Queue(kafka, queue.holdfast, topic=queue.topic)
    with queue.worker() as worker, other.worker() as bystander:
        assert bystander.settle(reject=bystander.take(3)) == 0
        other.wait_for(dead_letters=3)
        assert worker.settle(reject=worker.take(3)) == 0
        queue.wait_for(dead_letters=3)

        page = queue.order("show", "--dead-letters", "--limit", 2)
        rest = queue.order("show", "--dead-letters", "--offset", page["next"])
        listed = [
            (d["origin"]["offset"], d["cause"]) for d in page["dead_letters"] + rest["dead_letters"]
        ]
        assert listed == [(n, "rejected") for n in range(3)] and "next" not in rest
        assert "\x1b" not in queue.command("show", "--dead-letters").stdout

        # They come from the dead-letter topic, so it does not matter that the source has lost them.
        (future,) = kafka.admin.delete_records([TopicPartition(queue.topic, 0, 3)]).values()
        future.result()
        assert queue.order("redrive")["count"] == 3
        back = worker.take(3)
        assert [(d.key, d.headers["holdfast-offset"], d.deliveries) for d in back] == [
            (b"k", b"0", 1),
            (None, b"1", 1),
            (None, b"2", 1),
        ]
        assert "holdfast-cause" not in back[0].headers
        assert worker.settle(accept=back[:2], reject=back[2:]) == 0
        queue.wait_for(dead_letters=1, redriven=3, dead_lettered=4, ready=0)
        assert [d["value"] for d in queue.order("show", "--dead-letters")["dead_letters"]] == ["c"]
        assert (worker.poll(), bystander.poll()) == ([], [])


def test_eject_hands_the_floor_to_the_plain_group_and_counts_the_duplicates(kafka, queue):
    queue.send(record(n) for n in range(4))
    with queue.worker() as worker:
        taken = worker.take(4)
        assert worker.settle(accept=[taken[0], taken[2], taken[3]]) == 0
        assert "stop them first" in queue.command("eject", check=False).stderr
        assert worker.leave() == 0
    assert "Expect up to 2 duplicates" in queue.command("eject").stdout
    assert kafka.committed(queue.group, queue.topic) == 1
    assert kafka.committed(f"holdfast.{queue.group}", queue.topic) < 0
    assert queue.show() == {}


def test_a_deleted_queue_makes_room_and_starts_afresh(kafka, start_holdfast):
    holdfast = start_holdfast(kafka, {**CONFIG, "queue_limits": {"count": 1, "abandon_after": "0"}})
    first = Queue(kafka, holdfast)
    second = Queue(kafka, holdfast, topic=first.topic)
    first.send([record("job")])
    with first.worker() as worker:
        worker.drain(1)
        assert worker.leave() == 0
    refused = second.worker()
    with refused.connection:
        refused.join()
        holdfast.wait_for_log("queue_limits.count", group=second.group)
        holdfast.restart()
    first.wait_for(state="up")
    first.command("delete")
    assert first.order("list")["queues"] == []
    with first.worker() as worker:
        assert texts(worker.take(1)) == ["job"]


def test_mistakes_are_named(kafka, queue):
    assert "no such queue" in queue.command("pause", check=False).stderr
    sibling = Queue(kafka, queue.holdfast, queue.group)
    with queue.worker(), sibling.worker():
        sibling.wait_for(state="up")
        queue.wait_for(state="up")
        result = run_holdfast(
            "queue", "show", queue.group, "--admin", queue.holdfast.admin, check=False
        )
        assert (result.returncode, "name the topic" in result.stderr) == (1, True)
    for flags, cause in [
        ([], "either --since or --offset"),
        (["--since", "yesterday"], "--since takes"),
        (["--offset", 0, "--partition", 7], "no partition 7"),
    ]:
        assert cause in queue.command("replay", *flags, check=False).stderr

    body = json.dumps({"group": queue.group, "topic": queue.topic, "offset": 0, "partiton": 0})
    token = queue.holdfast.admin_token()
    allowed = {"Authorization": f"Bearer {token}"}
    assert queue.holdfast.http("/api/v1/queues/replay", "POST", body, allowed)[0] == 400
    nameless = json.dumps({"group": unique()})
    assert queue.holdfast.http("/api/v1/queues/dead-letters", "POST", nameless)[0] == 401
