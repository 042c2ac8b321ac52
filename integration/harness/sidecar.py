"""A sidecar whose queues are all another instance's, to stand where a test has a lone holdfast."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from integration.harness.cluster import Cluster
from integration.harness.holdfast import Holdfast
from integration.harness.redis import Redis


@contextmanager
def sidecar_of_an_owner(
    kafka: Cluster, config: Mapping[str, Any], start: Callable[..., Holdfast], folder: Path
) -> Iterator[Holdfast]:
    """The two write one log."""
    with Redis(folder) as redis:
        shared = {**config, "store": redis.start().settings}
        owner = start(kafka, {**shared, "fleet": {"lease": "60s"}}, start=False)
        sidecar = start(kafka, {**shared, "fleet": {"own_queues": False}})
        owner.log_file = sidecar.log_file
        owner.start()
        yield sidecar
