from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pytest

from integration.harness import Cluster, Holdfast, unique

# With no back-off, whatever is to come again comes before any later record.
SERVE = {"share": "serve", "queue_defaults": {"backoff": {"first": "0"}}}


@pytest.fixture(scope="module")
def server(kafka: Cluster, module_holdfast: Callable[..., Holdfast]) -> Holdfast:
    return module_holdfast(kafka, SERVE)


@pytest.fixture
def start_server(
    kafka: Cluster, start_holdfast: Callable[..., Holdfast]
) -> Callable[..., Holdfast]:
    """Starts a holdfast that serves every share group, with more settings."""
    return lambda **more: start_holdfast(kafka, SERVE | more)


@pytest.fixture
def new_topic(kafka: Cluster) -> Iterator[Callable[..., str]]:
    names: list[str] = []

    def create(values: Sequence[bytes] = (), **options: Any) -> str:
        names.append(kafka.create_topic(**options))
        if values:
            kafka.produce(names[-1], values, partition=0)
        return names[-1]

    yield create
    if names:
        for deletion in kafka.admin.delete_topics(names).values():
            deletion.result()


@pytest.fixture
def group() -> str:
    return unique("g")
