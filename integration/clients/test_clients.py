"""Every client does the same directly and through holdfast, and dials nothing but holdfast."""

import pytest

from integration.clients import on_cluster
from integration.clients.catalog import CLIENTS
from integration.clients.comparison import cases, compare
from integration.clients.driver import Admin, Driver
from integration.clients.scenarios import ON_THREE_BROKERS
from integration.harness.errors import POLICY_VIOLATION

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def relay(kafka, module_holdfast):
    return module_holdfast(kafka)


@pytest.fixture(scope="module")
def comparison(request, kafka, relay, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    with compare(CLIENTS[request.param], kafka, relay, folder) as both:
        yield both


@pytest.mark.parametrize(
    ("comparison", "scenario"), cases(ON_THREE_BROKERS), indirect=["comparison"]
)
def test_same_results(comparison, scenario):
    comparison.run(scenario)


@pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)
def test_refusals_reach_the_application(client, kafka, relay, tmp_path):
    """The one intended difference: what the default policy refuses."""
    topic = kafka.create_topic()
    kafka.produce(topic, [b"payment"])
    with Driver(client, relay.bootstrap, tmp_path) as driver, Admin(driver) as admin:
        shrinking = admin.failure("set_config", topic=topic, key="retention.ms", value="1000")
        refusals = [shrinking, admin.failure("delete_topic", topic=topic)]
        if client.has("delete-records"):
            refusals.append(admin.failure("delete_records", topic=topic, offset=1))
    assert {refusal.code for refusal in refusals} == {POLICY_VIOLATION}, refusals
    assert ("holdfast approve" in str(shrinking)) == client.has("error-messages"), shrinking
    assert on_cluster.values(kafka, topic) == ["payment"]
