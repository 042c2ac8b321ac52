"""Finding single records, and redriving, discarding and purging them."""

import base64
import time

import pytest

from integration.fleet.instances import Fleet
from integration.harness import wait_until
from integration.queues.queue_under_test import Queue, keep_working, record, texts

CONFIG = {"queue_defaults": {"prefetch": 500, "backoff": {"first": "1h", "max": "1h"}}}


@pytest.fixture
def queue(kafka, start_holdfast):
    return Queue(kafka, start_holdfast(kafka, CONFIG))


def find(queue, *flags):
    return queue.order("find", *flags)["records"]


def letters(queue, *flags):
    return queue.order("show", "--dead-letters", *flags)["dead_letters"]


def values(found):
    return [one["value"] for one in found]


def reject_all(queue, count):
    """Record n has the key n % 3, and becomes the letter at offset n."""
    queue.send(record(n, key=n % 3) for n in range(count))
    with queue.worker() as worker:
        taken = worker.take(count)
        for start in range(0, count, 200):
            assert worker.settle(reject=taken[start : start + 200]) == 0
        assert worker.leave() == 0
    queue.wait_for(dead_lettered=count, dead_letters=count)


def take_redriven(queue, count):
    with queue.worker() as worker:
        taken = sorted(map(int, texts(keep_working(worker, lambda got: len(got) >= count))))
        queue.wait_for(ready=0, in_flight=0)
        assert worker.leave() == 0
    return taken


def test_find_says_where_a_record_is_and_why_it_waits(kafka, start_holdfast):
    config = {"queue_defaults": CONFIG["queue_defaults"] | {"order": "key"}}
    queue = Queue(kafka, start_holdfast(kafka, config))
    due_ms = int(time.time() + 3600) * 1000
    names = ["done", "failed", "dead", "held"]
    queue.send(record(name, key=name, id=f"id-{name}") for name in names)
    queue.send([record("behind", key="held"), record("later", key="later", deliver_at=due_ms)])
    with queue.worker() as worker:
        done, failed, dead, _ = worker.take(4)
        assert worker.settle(accept=[done]) == 0
        assert worker.commit(metadata=f"holdfast:release={failed.offset};error=no; really") == 0
        assert worker.commit(metadata=f"holdfast:reject={dead.offset};error=bad card\0") == 0
        queue.wait_for(dead_lettered=1, delayed=1)

        held, behind = find(queue, "--key", "held")
        assert (held["state"], held["worker"]) == ("held", queue.show()["holders"][0]["name"])
        assert (behind["state"], behind["why"]) == ("blocked", "0@3 has its key, and is unfinished")
        (retry,) = find(queue, "--id", "id-failed")
        assert (retry["state"], retry["error"]) == ("retrying", "no; really")
        assert 3000 < retry["due_unix_ms"] / 1000 - time.time() <= 3601
        (letter,) = find(queue, "--offset", 2)
        assert (letter["state"], letter["error"], letter["offset"]) == (
            "dead-lettered",
            "bad card",
            0,
        )
        (later,) = find(queue, "--state", "delayed")
        assert (later["origin"]["offset"], later["due_unix_ms"]) == (5, due_ms)
        assert values(find(queue, "--state", "dead-lettered")) == ["dead"]
        assert (
            find(queue, "--key", "done") == find(queue, "--key", "held", "--state", "ready") == []
        )
        assert find(queue, "--key", "done", "--since", "1h")[0]["state"] == "finished"
        assert "0@3 is held" in queue.command("find", "--key", "held").stdout

    queue.holdfast.restart(kill=True)
    assert wait_until(lambda: find(queue, "--offset", 1))[0]["error"] == "no; really"
    queue.command("pause")
    assert find(queue, "--state", "ready")[0]["why"] == "the queue is paused"
    assert "say what to find" in queue.command("find", check=False).stderr
    assert "they are unread, ready" in queue.command("find", "--state", "x", check=False).stderr


def test_a_letter_has_its_error_and_is_shown_whole(queue):
    value, error = bytes(range(256)) * 400, "Traceback:\n" + "é" * 2000
    queue.send([{"key": b"\xff", "value": value, "headers": {"a": b"\0", "b": "text"}}])
    with queue.worker() as worker:
        worker.take(1)
        assert worker.commit(metadata=f"holdfast:reject;error={error}") == 0
        (written,) = queue.dead_letters(1)
        assert dict(written.headers())["holdfast-error"].decode() == error[:1029]

        (letter,) = letters(queue, "--whole")
        assert base64.b64decode(letter["value_base64"]) == value and letter["key_base64"] == "/w=="
        assert letter["headers"] == [
            {"name": "a", "value_base64": "AA=="},
            {"name": "b", "value": "text"},
        ]
        (short,) = letters(queue)
        assert (short["is_cut"], short["value_bytes"]) == (True, len(value))
        assert "header b" in queue.command("show", "--dead-letters", "--whole").stdout

        queue.command("redrive")
        (again,) = worker.take(1)
        assert again.value == value and "holdfast-error" not in dict(again.headers)


def test_each_selection_takes_only_its_letters_over_a_crash(queue):
    reject_all(queue, 30)
    assert queue.order("redrive", "--offset", 20)["count"] == 1
    assert queue.order("redrive", "--offset", 20)["count"] == 0
    assert queue.order("discard", "--key", 0, "--limit", 3)["count"] == 3
    assert queue.order("redrive", "--cause", "expired")["count"] == 0
    assert queue.order("redrive", "--offset", 500)["count"] == 0
    queue.holdfast.restart(kill=True)
    queue.wait_for(dead_letters=26)
    assert queue.order("redrive", "--key", 1, "--cause", "rejected", "--limit", 2)["count"] == 2
    left = [n for n in range(30) if n not in (20, 0, 3, 6, 1, 4)]
    assert values(letters(queue)) == list(map(str, left))
    assert take_redriven(queue, 3) == [1, 4, 20]

    assert "say which letters" in queue.command("discard", check=False).stderr
    assert "they are rejected" in queue.command("redrive", "--cause", "x", check=False).stderr
    assert queue.order("redrive")["count"] == len(left)
    assert take_redriven(queue, len(left)) == left
    assert letters(queue) == []
    queue.wait_for(dead_letters=0, redriven=27, discarded=3, gone=0, skipped=0, accepted=27)


def test_left_letters_stay_apart_in_a_shared_topic_and_an_earlier_one(kafka, queue):
    reject_all(queue, 6)
    other = Queue(kafka, queue.holdfast, topic=queue.topic)
    with other.worker() as worker:
        assert worker.settle(reject=worker.take(6)) == 0
    other.wait_for(dead_letters=6)
    assert queue.order("discard", "--key", 1)["count"] == 2
    queue.command("set", f"dead_letter_topic={queue.topic}.second")
    queue.send([record(6, key=0), record(7, key=2)])
    with queue.worker() as worker:
        assert worker.settle(reject=worker.take(2)) == 0
    queue.wait_for(dead_letters=6, dead_lettered=8)
    assert queue.order("redrive", "--offset", letters(queue)[-1]["offset"])["count"] == 1
    assert take_redriven(queue, 1) == [7]
    assert sorted(values(letters(queue))) == ["0", "2", "3", "5", "6"]
    assert queue.order("discard", "--all")["count"] == 5
    assert (letters(queue), len(letters(other))) == ([], 6)
    queue.wait_for(dead_letters=0, gone=0)


def test_a_purge_skips_the_backlog_while_a_worker_runs(queue):
    reject_all(queue, 2)
    queue.send(record(n) for n in range(2000))
    with queue.worker() as worker:
        worker.take(10)
        queue.command("redrive", "--limit", 1)
        assert queue.order("purge")["count"] == 2001
        queue.send([record("after")])
        assert texts(keep_working(worker, bool)) == ["after"]
    queue.wait_for(skipped=2001, dead_letters=1, ready=0, accepted=1)


def test_each_works_through_an_instance_that_does_not_own_the_queue(kafka, redis, start_holdfast):
    fleet = Fleet(kafka, redis, start_holdfast, **CONFIG)
    fleet.add()
    sidecar = start_holdfast(kafka, fleet.config({"own_queues": False}))
    queue = Queue(kafka, sidecar)
    reject_all(queue, 9)
    assert values(find(queue, "--key", 2)) == values(letters(queue, "--key", 2)) == ["2", "5", "8"]
    assert letters(queue, "--whole")[0]["headers"] == []
    assert queue.order("redrive", "--key", 2, "--limit", 2)["count"] == 2
    assert queue.order("discard", "--offset", 0)["count"] == 1
    assert queue.order("purge")["count"] == 2
    assert queue.order("redrive")["count"] == 6
