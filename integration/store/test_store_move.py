"""From the embedded store to Redis, as docs/store.md says to do it."""

import json
import re
import shutil

from integration.harness import Operator, raw, run_holdfast, unique, wait_until
from integration.harness.errors import POLICY_VIOLATION
from integration.harness.support import DAY
from integration.ledger.changes import set_retention
from integration.queues.workers import RawWorker, numbered
from integration.store.status import PAGE, store_status, wait_for_store, wait_for_warning


def configure(holdfast, kafka, store):
    holdfast.write_config(
        {
            "upstream": {"bootstrap": kafka.bootstrap},
            "state_dir": holdfast.state_dir,
            "store": store,
        }
    )


def move(holdfast, *flags, check=True):
    return run_holdfast("store", "move", "--config", holdfast.config_file, *flags, check=check)


def test_the_documented_move_keeps_the_ledger_approvals_audit_and_queues(
    kafka, redis, start_holdfast
):
    topic, group = kafka.create_topic(config={"retention.ms": 7 * DAY}), unique("g")
    kafka.produce(topic, numbered(10))
    old = start_holdfast(kafka, {"queue_defaults": {"prefetch": 10}})
    with RawWorker(old.bootstrap, group, topic) as worker:
        assert worker.settle(accept=worker.take(10)[1::2]) == 0
    with raw.Connection(old.bootstrap) as connection:
        assert set_retention(connection, topic, DAY) == POLICY_VIOLATION
    operator = Operator(old)
    change = ("shrink-retention", "--topic", topic, "--to", "retention.ms=1d")
    operator.run("approve", *change, "--reason", "before the move")
    gone = kafka.create_topic(partitions=3)
    wait_until(lambda: operator.record(gone))
    kafka.delete_topic(gone)
    audit, store_id = operator.audit(f"topic={topic}"), store_status(old)["id"]
    assert len(audit) >= 2

    redis.add_user("holdfast", "secret")
    store = {"url": redis.url, "username": "holdfast", "password": "secret"}
    configure(old, kafka, store)
    assert "stop it first" in move(old, check=False).stderr
    old.stop()
    commands = re.findall(r"^ +holdfast (.*) /etc/holdfast/holdfast.yaml$", PAGE.read_text(), re.M)
    printed = [run_holdfast(*words.split(), old.config_file).stdout for words in commands]
    assert f"Moved the store {store_id}" in printed[-1]

    # In a state folder of its own, so that all it knows comes from Redis.
    new = start_holdfast(kafka, {"store": store, "queue_defaults": {"prefetch": 10}})
    operator = Operator(new)
    wait_for_store(new, kind="redis", id=store_id, up=True, warnings=[])
    assert operator.audit(f"topic={topic}") == audit
    assert operator.record(gone)["partitions"] == 3
    worker = RawWorker(new.bootstrap, group, topic)
    with worker.connection:
        wait_until(lambda: worker.join() == 0)
        assert sorted(int(delivery.value) for delivery in worker.drain(5)) == [0, 2, 4, 6, 8]
        assert worker.poll() == []
    with raw.Connection(new.bootstrap) as connection:
        wait_until(lambda: set_retention(connection, topic, DAY) == 0, interval=0.5)

    new.stop()
    before = redis.contents()
    assert json.loads(move(old, "--json").stdout)["was_done"]
    assert all(before[key] == value for key, value in redis.contents().items())
    old.write_config({})
    wait_for_warning(old.start(), "the embedded store was moved to Redis")


def test_a_move_that_cannot_finish_harms_nothing_and_a_held_gate_moves_too(
    kafka, redis, start_holdfast
):
    holdfast = start_holdfast(kafka)
    Operator(holdfast).scan()
    Operator(holdfast).run("gate", "hold", "--reason", "moving house")
    store_id = store_status(holdfast)["id"]
    holdfast.stop()

    configure(holdfast, kafka, {**redis.settings, "prefix": "taken"})
    wait_for_warning(holdfast.start(ready=False), "was never moved to Redis")
    wait_until(lambda: redis.call("ZCARD", "taken:spaces") > 1)
    holdfast.stop()
    before = redis.contents()
    assert "already holds another store" in move(holdfast, check=False).stderr
    assert all(before[key] == value for key, value in redis.contents().items())

    configure(holdfast, kafka, redis.settings)
    redis.call("SET", "holdfast:values:ledger", "in the way")
    assert "the move is unfinished" in move(holdfast, check=False).stderr
    wait_for_warning(holdfast.start(ready=False), "let holdfast store move finish")
    holdfast.stop()
    holdfast.write_config({})
    wait_for_store(holdfast.start(ready=False), kind="embedded", id=store_id, up=True)
    holdfast.stop()

    configure(holdfast, kafka, redis.settings)
    redis.call("DEL", "holdfast:values:ledger")
    moved = json.loads(move(holdfast, "--json").stdout)
    assert moved["id"] == store_id and moved["entries"] > 0

    # As a move leaves it that dies just before its last step.
    redis.call("APPEND", "holdfast:store", " moving")
    assert json.loads(move(holdfast, "--json").stdout) == moved

    redis.wipe()
    assert "was moved before" in move(holdfast, check=False).stderr
    assert json.loads(move(holdfast, "--again", "--json").stdout) == moved
    shutil.rmtree(holdfast.state_dir)
    assert "no embedded store" in move(holdfast, check=False).stderr
    operator = Operator(holdfast.start(ready=False))
    wait_until(lambda: "moving house" in json.dumps(operator.get("status")["gate"]))
