"""What the watcher costs. Run it on an optimised build, with -s to see the figures."""

import time
from pathlib import Path

import pytest
from confluent_kafka.cimpl import NewTopic

from harness import raw, wait_until
from harness.observe import MIB, resident_bytes
from ledger_chores import (
    DAY,
    POLICY_VIOLATION,
    Operator,
    outcome,
    set_behind_back,
    set_retention,
)

IDLE_SECONDS = 60


def ledger_cpu_seconds(pid):
    """Of the ledger's four threads, which also carry their look-ups."""
    tasks = Path(f"/proc/{pid}/task").iterdir()
    ours = [task for task in tasks if (task / "comm").read_text().startswith("ledger-")]
    assert len(ours) == 4
    return sum(int((task / "schedstat").read_text().split()[0]) for task in ours) / 1e9


def measure(operator, topics):
    holdfast = operator.holdfast.start()
    scan = holdfast.wait_for_log("scanned the cluster", timeout=600, topics=topics)
    scan_cpu = ledger_cpu_seconds(holdfast.pid)
    commits = holdfast.metric("holdfast_ledger_commits_total")
    time.sleep(IDLE_SECONDS)  # the interval that is measured
    idle_cpu = ledger_cpu_seconds(holdfast.pid) - scan_cpu
    assert holdfast.metric("holdfast_ledger_commits_total") == commits
    print(
        f"\n{topics} topics: scan {scan['ms']} ms and {scan_cpu:.3f} CPU-s;"
        f" idle {100 * idle_cpu / IDLE_SECONDS:.3f}% of a core;"
        f" {resident_bytes(holdfast) / MIB:.0f} MiB resident"
    )


def create_topics(cluster, numbers):
    for start in range(numbers.start, numbers.stop, 500):
        batch = range(start, min(start + 500, numbers.stop))
        topics = [NewTopic(f"topic-{number:05}", 1, 1) for number in batch]
        assert outcome(cluster.admin.create_topics(topics, request_timeout=300)) == ""

    def last_is_served():
        with raw.Connection(cluster.bootstrap) as connection:
            return connection.produce(f"topic-{numbers[-1]:05}", [b"x"]).error == 0

    wait_until(last_is_served, timeout=900, interval=2)


@pytest.mark.campaign
@pytest.mark.timeout(2400)
def test_ten_thousand_topics(disposable_kafka, start_holdfast, tmp_path):
    cluster = disposable_kafka(settings={"log.index.size.max.bytes": 4096})
    operator = Operator(start_holdfast(cluster, start=False))
    holdfast = operator.holdfast
    create_topics(cluster, range(10))
    measure(operator, 10)
    holdfast.stop()
    create_topics(cluster, range(10, 10_000))
    measure(operator, 10_000)

    with raw.Connection(holdfast.bootstrap) as connection:
        began = time.monotonic()
        assert {set_retention(connection, "topic-00042", DAY) for _ in range(20)} == {
            POLICY_VIOLATION
        }
        print(f"a refusal takes {(time.monotonic() - began) * 1000 / 20:.1f} ms")

    set_behind_back(cluster, "topic-05000", {"retention.ms": DAY})
    began = time.monotonic()
    holdfast.wait_for_log("found drift", topic="topic-05000", timeout=900)
    print(f"drift was found after {time.monotonic() - began:.0f} s")

    file = tmp_path / "ledger.yaml"
    file.write_text(operator.run("ledger", "export").stdout)
    holdfast.stop()
    print(f"the store has {(holdfast.state_dir / 'store.db').stat().st_size / 2**20:.1f} MiB")
    (holdfast.state_dir / "store.db").unlink()
    holdfast.start()
    operator.run("ledger", "import", file)
    assert operator.drift("*") == [("shrink-retention", "retention.ms")]
    assert len(operator.json("topics", "--cached")["topics"]) == 10_000
