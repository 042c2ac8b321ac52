"""The differential walk, on brokers whose defaults the seed sets."""

import pytest

from integration.guard import differential


def test_seeded_walk(disposable_kafka, start_holdfast):
    cluster = differential.start_cluster(disposable_kafka, seed=1)
    outcomes = differential.walk(cluster, start_holdfast(cluster), seed=1, steps=150)
    print(outcomes)
    assert outcomes["passed"] >= 30 and outcomes["refused"] >= 20, outcomes


@pytest.mark.campaign
@pytest.mark.timeout(1800)
@pytest.mark.parametrize("seed", range(2, 14))
def test_longer_seeded_walks(disposable_kafka, start_holdfast, seed):
    cluster = differential.start_cluster(disposable_kafka, seed)
    print(differential.walk(cluster, start_holdfast(cluster), seed, steps=200))
