"""The client suite under TLS on both of holdfast's sides, with SASL and ACLs."""

import pytest

from integration.clients.catalog import CLIENTS
from integration.clients.comparison import cases, compare
from integration.clients.scenarios import PREFIX, UNDER_ACLS

pytestmark = pytest.mark.long

USER = "alice"
IN_CI = ("java", "librdkafka", "franz-go")
# These are slow, and ask for no right that another scenario does not.
CAMPAIGNS = ("compression", "rebalancing-classic", "rebalancing-848")


@pytest.fixture(scope="module")
def relay(secure_kafka, module_holdfast):
    names = {"topic": PREFIX, "group": PREFIX, "transactional_id": PREFIX}
    secure_kafka.allow(USER, ["all"], prefixed=True, **names)
    own = secure_kafka.authority.issue("holdfast")
    config = {
        "tls": {"certificate": own.cert, "key": own.key},
        "upstream": {
            "tls": {"enabled": True, "ca": secure_kafka.authority.cert},
            "credentials": secure_kafka.credentials("holdfast"),
        },
    }
    return module_holdfast(secure_kafka.address("SASL_SSL"), config)


@pytest.fixture(scope="module")
def comparison(request, secure_kafka, relay, tmp_path_factory):
    client = CLIENTS[request.param]
    login = {
        "mechanism": client.mechanism,
        "user": USER,
        "password": secure_kafka.password(USER),
        "ca": str(secure_kafka.authority.cert),
    }
    brokers = dict.fromkeys(secure_kafka.brokers(), secure_kafka.address("SASL_SSL"))
    folder = tmp_path_factory.mktemp(client.name)
    with compare(client, secure_kafka, relay, folder, brokers, login) as both:
        yield both


@pytest.mark.parametrize(
    ("comparison", "scenario"),
    cases(UNDER_ACLS, in_ci=IN_CI, campaigns=CAMPAIGNS),
    indirect=["comparison"],
)
def test_same_results(comparison, scenario):
    comparison.run(scenario)
