"""The ledger on a large cluster. Run it with -s to see how long each step takes."""

import time

import pytest

from integration.harness import Operator, raw
from integration.harness.errors import POLICY_VIOLATION
from integration.harness.support import DAY
from integration.ledger.changes import set_behind_back, set_retention


@pytest.mark.campaign
@pytest.mark.timeout(2400)
def test_ten_thousand_topics(disposable_kafka, start_holdfast, tmp_path):
    cluster = disposable_kafka(settings={"log.index.size.max.bytes": 4096})
    operator = Operator(start_holdfast(cluster, start=False))
    holdfast = operator.holdfast
    cluster.grow_to(10_000)
    holdfast.start().wait_for_log("scanned the cluster", timeout=600, topics=10_000)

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
