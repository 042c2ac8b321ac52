"""The client suite against older releases of Kafka."""

from contextlib import ExitStack
from functools import lru_cache

import pytest

from integration.clients.catalog import CLIENTS, NEW_GROUPS
from integration.clients.comparison import cases, compare
from integration.clients.driver import ClientError
from integration.clients.scenarios import ON_THREE_BROKERS

pytestmark = pytest.mark.campaign


@pytest.fixture(scope="module", params=["3.6.2", "3.9.1"])
def comparisons(request, module_kafka, module_holdfast, tmp_path_factory):
    """Starts one release's cluster, and keeps one client's drivers running against it."""
    cluster = module_kafka(brokers=3, version=request.param)
    relay = module_holdfast(cluster)
    with ExitStack() as drivers:

        @lru_cache(maxsize=1)
        def of(client):
            drivers.close()
            folder = tmp_path_factory.mktemp(client)
            return drivers.enter_context(compare(CLIENTS[client], cluster, relay, folder))

        yield of
    relay.stop()
    cluster.kill()


@pytest.mark.parametrize(("client", "scenario"), cases(ON_THREE_BROKERS, broker_lacks=NEW_GROUPS))
def test_same_results(comparisons, client, scenario, request):
    both = comparisons(client)
    if request.node.callspec.id == "3.6.2-kafka-python-listing-brokers":
        # kafka-python looks for a field that DescribeCluster gained in 3.7.
        for route in (both.direct, both.relayed):
            with pytest.raises(ClientError, match="endpoint_type"):
                scenario.run(route)
    else:
        both.run(scenario)
