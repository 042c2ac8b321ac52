"""The client suite against older releases of Kafka."""

import pytest

from catalog import CLIENTS, NEW_GROUPS
from comparison import cases, compare
from scenarios import ON_THREE_BROKERS

pytestmark = pytest.mark.campaign

RELEASES = ("3.9.1", "3.6.2")


@pytest.fixture(scope="module", params=RELEASES)
def old(request, module_kafka, module_holdfast):
    cluster = module_kafka(brokers=3, version=request.param)
    relay = module_holdfast(cluster)
    yield cluster, relay
    relay.stop()
    cluster.kill()


@pytest.mark.parametrize(("client", "scenario"), cases(ON_THREE_BROKERS, broker_lacks=NEW_GROUPS))
def test_same_results(old, client, scenario, tmp_path):
    with compare(CLIENTS[client], *old, tmp_path) as both:
        both.run(scenario)
