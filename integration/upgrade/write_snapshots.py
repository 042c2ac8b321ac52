"""Has a build of f2665e8 write the archives that release_snapshot.py describes. CI does not run it.

    HOLDFAST_BINARY=RELEASE ~/.cache/holdfast/venv/bin/python -m integration.upgrade.write_snapshots

The release's clock is set to a day in the past, so that the tests never see a date in the future.
"""

import json
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from integration.harness import Cluster, Holdfast, Operator, PortBlock, Redis, raw, run, wait_until
from integration.harness.support import DAY
from integration.ledger.changes import admin_of, outcome, set_behind_back
from integration.queues.queue_under_test import Queue, record, texts
from integration.upgrade.release_snapshot import (
    ARCHIVES,
    BEGIN_S,
    BROKER_SETTINGS,
    CONFIG,
    HOUR_S,
    QUERIES,
    STORE_KINDS,
    clock_at,
)

FOREVER = {"retention.ms": -1}


def send(queue: Queue, *records: dict[str, Any]) -> None:
    queue.send({"timestamp": BEGIN_S * 1000, "partition": 0, **one} for one in records)


def fill_ledger(kafka: Cluster, operator: Operator) -> None:
    month = {"retention.ms": 30 * DAY}
    for topic in "approved", "refused", "overridden", "drifted":
        kafka.create_topic(topic, config=month)
    kafka.create_topic("accounts", partitions=3, config={"cleanup.policy": "compact"})
    kafka.create_topic("deleted", partitions=4)
    operator.scan()

    admin = admin_of(operator.holdfast)
    assert outcome(admin.delete_topics(["deleted"])) == ""
    set_behind_back(kafka, "drifted", {"retention.ms": DAY})
    operator.wait_for_drift("drifted", ("shrink-retention", "retention.ms"))
    assert operator.set_days("approved", 10) and operator.set_days("refused", 10)
    (refusal,) = operator.audit("topic=approved&verdict=refused")
    operator.run("approve", refusal["id"], "--ttl", "7d", "--reason", "agreed with Zoë")
    covered = ("--match", "overr*", "--actions", "shrink-retention")
    operator.run("override", *covered, "--ttl", "1d", "--reason", "the disk is full")
    assert operator.set_days("overridden", 20) == ""
    with raw.Connection(operator.holdfast.bootstrap) as connection:
        assert connection.produce("refused", [b"1", b"2"], acks=1).error == 0
    wait_until(lambda: operator.audit("verdict=acks-forced"))


def fill_queues(kafka: Cluster, holdfast: Holdfast) -> list[Queue]:
    mailers = Queue(kafka, holdfast, "mailers", name="orders", partitions=2, config=FOREVER)
    send(mailers, record("redriven"))
    with mailers.worker() as worker:
        assert worker.settle(reject=worker.take(1)) == 0
        mailers.wait_for(dead_letters=1)
        mailers.order("redrive")
        assert texts(worker.drain(1)) == ["redriven"]
        send(
            mailers,
            record("held"),
            record("accepted", id="first"),
            record("duplicate", id="first"),
            record("retried"),
            record("delayed", deliver_at=(BEGIN_S + 2 * HOUR_S) * 1000),
            record("expired", expires_at=(BEGIN_S - 1) * 1000),
            record("rejected 1"),
            record("rejected 2"),
            {**record("accepted too"), "partition": 1},
        )
        taken = worker.take(6)
        for verb, start in ("accept", "accepted"), ("release", "retried"), ("reject", "rejected"):
            chosen = [one for one in taken if texts([one])[0].startswith(start)]
            assert worker.settle(**{verb: chosen}) == 0
        assert worker.leave() == 0
    mailers.wait_for(dead_letters=2, retrying=1, delayed=1, duplicates=1, expired=1, ready=1)

    billing = Queue(kafka, holdfast, "billing", name="invoices", config=FOREVER)
    send(billing, record("a1", "a"), record("a2", "a"), record("b1", "b"))
    with billing.worker() as worker:
        a1, b1 = worker.take(2)
        assert worker.settle(release=[a1], accept=[b1]) == 0 and worker.leave() == 0
    billing.order("pause")
    billing.wait_for(state="paused", retrying=1, blocked=1)
    return [mailers, billing]


def leave_mirrors(kafka: Cluster, holdfast: Holdfast) -> None:
    """This instance's store is thrown away, so its mirrors are all that is left of its queues."""
    stopped = Queue(kafka, holdfast, "stopped", name="reports", config=FOREVER)
    send(stopped, *map(record, range(5)))
    with stopped.worker() as worker:
        assert worker.settle(accept=worker.take(5)[:3]) == 0 and worker.leave() == 0
    holdfast.restart()
    with Queue(kafka, holdfast, "killed", "reports").worker() as worker:
        worker.take(5)
        holdfast.kill()


def save(holdfast: Holdfast, redis: Redis | None, folder: Path) -> None:
    shutil.copytree(holdfast.state_dir, folder / "state", ignore=shutil.ignore_patterns("*.sock"))
    if redis:
        redis.call("SAVE")
        shutil.copy(redis.data_dir / "dump.rdb", folder)


def write(kind: str, scratch: Path, stack: ExitStack) -> None:
    port = stack.enter_context(PortBlock())[0]
    kafka = Cluster.start(scratch / "kafka", port, settings=BROKER_SETTINGS)
    stack.callback(kafka.kill)
    kafka.wait_for_coordinators()
    redis = stack.enter_context(Redis(scratch / "redis")).start() if kind == "redis" else None
    env = clock_at(scratch, BEGIN_S)

    def start(name: str, config: dict[str, Any]) -> Holdfast:
        return stack.enter_context(
            Holdfast(scratch / name, kafka.bootstrap, config, env=env)
        ).start()

    lost = start("lost", CONFIG)
    lost_store = Operator(lost).get("status")["store"]["id"]
    leave_mirrors(kafka, lost)
    holdfast = start("kept", {**CONFIG, **({"store": redis.settings} if redis else {})})
    operator = Operator(holdfast)
    fill_ledger(kafka, operator)
    queues = fill_queues(kafka, holdfast)
    (scratch / "ledger.yaml").write_text(operator.run("ledger", "export").stdout)
    answers = {name: operator.get(query) for name, query in QUERIES.items()}
    answers["queues"] = {queue.group: queue.show() for queue in queues}
    answers["dead_letters"] = queues[0].order("show", "--dead-letters")
    answers["store"], answers["lost_store"] = operator.get("status")["store"]["id"], lost_store
    answers["bootstrap"] = kafka.bootstrap
    answers["unix_s"] = int(holdfast.metric("process_start_time_seconds"))
    answers["unix_s"] += operator.get("status")["holdfast"]["uptime_ms"] // 1000
    holdfast.stop()
    save(holdfast, redis, scratch / "stopped")

    holdfast.start()
    operator.run("gate", "hold", "--reason", "restoring from snapshots")
    operator.run("gate", "decide", "auditors", "resume", "--reason", "nothing was lost")
    answers["gate"] = operator.get("status")["gate"]
    holdfast.kill()
    save(holdfast, redis, scratch / "held")

    (scratch / "answers.json").write_text(json.dumps(answers, indent=1))
    kafka.close()
    kafka.stop_broker(1)
    parts = ["kafka/broker-1/data", "stopped", "held", "ledger.yaml", "answers.json"]
    plain = ["--owner=0", "--group=0", "--numeric-owner", "--sort=name", f"--mtime=@{BEGIN_S}"]
    run(["tar", "-cJf", ARCHIVES / f"{kind}.tar.xz", *plain, *parts], cwd=scratch)


if __name__ == "__main__":
    assert "HOLDFAST_BINARY" in os.environ, "HOLDFAST_BINARY must name a build of the release"
    for store_kind in STORE_KINDS:
        with tempfile.TemporaryDirectory() as name, ExitStack() as exits:
            write(store_kind, Path(name), exits)
