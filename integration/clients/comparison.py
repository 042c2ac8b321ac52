"""Runs a scenario twice at once, directly and through holdfast, and compares the two."""

from collections.abc import Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

from integration.clients.catalog import CLIENTS, Client
from integration.clients.driver import Driver
from integration.clients.on_cluster import Topics
from integration.clients.scenarios import Route, Scenario
from integration.clients.tracing import holdfast_addresses
from integration.harness import Cluster, Holdfast


@dataclass(frozen=True)
class Comparison:
    direct: Route
    relayed: Route
    holdfast: Holdfast

    def run(self, scenario: Scenario) -> None:
        with ThreadPoolExecutor() as threads:
            direct = threads.submit(scenario.run, self.direct)
            relayed = threads.submit(scenario.run, self.relayed)
        if failure := direct.exception():
            failure.add_note("This happened without holdfast.")
            raise failure
        relays = holdfast_addresses(self.holdfast, self.relayed.cluster)
        self.relayed.driver.assert_dialled_only(relays)
        # The same check must catch this client when it does dial a broker.
        with pytest.raises(AssertionError, match="went around holdfast"):
            self.direct.driver.assert_dialled_only(relays)
        assert relayed.result() == direct.result()


@contextmanager
def compare(
    client: Client,
    cluster: Cluster,
    holdfast: Holdfast,
    folder: Path,
    brokers: Mapping[int, str] | None = None,
    login: Mapping[str, str] | None = None,
) -> Iterator[Comparison]:
    """`brokers` is for a listener other than the cluster's usual one."""
    brokers = brokers or cluster.brokers()
    relays = {node: holdfast.broker_address(node) for node in brokers}
    with (
        Topics(cluster) as topics,
        Driver(client, ",".join(brokers.values()), folder / "direct", login) as direct,
        Driver(client, holdfast.bootstrap, folder / "relayed", login) as relayed,
    ):
        yield Comparison(
            Route(direct, cluster, brokers, topics),
            Route(relayed, cluster, relays, topics),
            holdfast,
        )


def cases(
    scenarios: Mapping[str, Scenario],
    *,
    broker_lacks: Collection[str] = (),
    in_ci: Collection[str] = CLIENTS,
    campaigns: Collection[str] = (),
) -> list[object]:
    """Parameters (client's name, scenario): each that the client and the broker can do."""
    return [
        pytest.param(
            client.name,
            scenario,
            id=f"{client.name}-{title}",
            marks=() if client.name in in_ci and title not in campaigns else pytest.mark.campaign,
        )
        for client in CLIENTS.values()
        for title, scenario in scenarios.items()
        if client.has(scenario.needs) and scenario.needs not in broker_lacks
    ]
