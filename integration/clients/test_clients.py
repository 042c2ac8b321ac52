"""Every client does the same directly and through holdfast, and dials nothing but holdfast."""

import pytest

from catalog import CLIENTS
from comparison import cases, compare
from scenarios import ON_THREE_BROKERS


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
