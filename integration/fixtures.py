"""The fixtures and hooks of every test in integration/ and tools/. README.md describes them."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from typing import Any

import pytest

from integration.harness import Authority, Cluster, Holdfast, PortBlock, Redis, SecureCluster

STARTED = pytest.StashKey[list[Holdfast]]()


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    with ExitStack() as stack:
        if running := os.environ.get("TEST_KAFKA"):
            cluster = Cluster.attach(running)
            stack.callback(cluster.close)
        else:
            cluster = cluster_factory(stack, tmp_path_factory)(brokers=3)
            cluster.wait_for_coordinators()
        yield cluster


@pytest.fixture(scope="module")
def kafka(shared_cluster: Cluster) -> Iterator[Cluster]:
    """Three brokers that tests share: use names of your own, and break nothing.

    A file's topics go when it ends, or each later replica fetch and ledger scan pays for them.
    """
    yield shared_cluster
    shared_cluster.delete_own_topics()
    shared_cluster.forget_deleted_topics()


@pytest.fixture(scope="session")
def secure_kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[SecureCluster]:
    """One shared broker with TLS, SASL and ACLs."""
    with ExitStack() as stack:
        if running := os.environ.get("TEST_SECURE_KAFKA"):
            cluster = SecureCluster.attach(running)
            stack.callback(cluster.close)
        else:
            port = stack.enter_context(PortBlock())[0]
            cluster = SecureCluster.start_secured(tmp_path_factory.mktemp("kafka"), port)
            stack.callback(cluster.kill)
            cluster.wait_for_coordinators()
        yield cluster


def cluster_factory(stack: ExitStack, folders: pytest.TempPathFactory) -> Callable[..., Cluster]:
    def start(**options: Any) -> Cluster:
        port = options.pop("port", None) or stack.enter_context(PortBlock())[0]
        folder = folders.mktemp("kafka")
        stack.callback(Cluster("", folder).kill)
        cluster = Cluster.start(folder, port, **options)
        stack.callback(cluster.close)
        return cluster

    return start


@pytest.fixture
def disposable_kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Cluster]]:
    """Starts clusters that the test may break. Takes the keywords of `Cluster.start`."""
    with ExitStack() as stack:
        yield cluster_factory(stack, tmp_path_factory)


@pytest.fixture(scope="module")
def module_kafka(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Cluster]]:
    """`disposable_kafka`, for a fixture that the tests of one file share."""
    with ExitStack() as stack:
        yield cluster_factory(stack, tmp_path_factory)


def holdfast_factory(
    request: pytest.FixtureRequest, folders: pytest.TempPathFactory
) -> Iterator[Callable[..., Holdfast]]:
    def launch(
        upstream: Cluster | str | None,
        config: Any = None,
        *,
        ready: bool = True,
        start: bool = True,
        **options: Any,
    ) -> Holdfast:
        address = upstream.bootstrap if isinstance(upstream, Cluster) else upstream
        process = stack.enter_context(
            Holdfast(folders.mktemp("holdfast"), address, config, **options)
        )
        request.node.stash.setdefault(STARTED, []).append(process)
        return process.start(ready=ready) if start else process

    with ExitStack() as stack:
        yield launch


@pytest.fixture
def start_holdfast(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., Holdfast]]:
    """Starts holdfast: (upstream, config, ready=, start=, and the keywords of `Holdfast`).

    When the test ends, each must exit cleanly on SIGTERM, with no word from a sanitizer.
    """
    yield from holdfast_factory(request, tmp_path_factory)


@pytest.fixture(scope="module")
def module_holdfast(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Callable[..., Holdfast]]:
    """`start_holdfast`, for a fixture that the tests of one file share."""
    yield from holdfast_factory(request, tmp_path_factory)


@pytest.fixture
def holdfast(kafka: Cluster, start_holdfast: Callable[..., Holdfast]) -> Holdfast:
    """A ready holdfast with its default settings, in front of `kafka`."""
    return start_holdfast(kafka)


@pytest.fixture
def start_redis(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Callable[..., Redis]]:
    """Starts Redis: (config, and the keywords of `Redis`). Ask for it before `start_holdfast`."""
    with ExitStack() as stack:
        yield lambda *config, **options: stack.enter_context(
            Redis(tmp_path_factory.mktemp("redis"), *config, **options)
        ).start()


@pytest.fixture
def redis(start_redis: Callable[..., Redis]) -> Redis:
    """A durable Redis of the test's own. `{"store": redis.settings}` configures holdfast."""
    return start_redis()


@pytest.fixture(scope="module")
def module_redis(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Redis]:
    """`redis`, for a fixture that the tests of one file share."""
    with Redis(tmp_path_factory.mktemp("redis")) as server:
        yield server.start()


@pytest.fixture
def ports() -> Iterator[PortBlock]:
    with PortBlock() as block:
        yield block


@pytest.fixture(scope="session")
def authority(tmp_path_factory: pytest.TempPathFactory) -> Authority:
    """A certificate authority that no broker trusts."""
    return Authority(tmp_path_factory.mktemp("authority"))


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """A file runs on one worker, so one that takes minutes must not be the last to start."""
    items.sort(key=lambda item: item.get_closest_marker("long") is None)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """Puts holdfast's log under a failure, and lets no test be skipped."""
    report = yield
    if report.skipped:
        report.outcome = "failed"
        report.longrepr = f"tests may not be skipped: {report.longrepr}"
    if report.failed:
        for node in item.listchain():
            for process in node.stash.get(STARTED, []):
                report.sections.append((f"end of {process.log_file}", process.log_tail()))
    return report
