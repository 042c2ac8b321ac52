"""A test that restarts holdfast or breaks its store starts its own; the others share one a file."""

from collections.abc import Callable

import pytest
from confluent_kafka.admin import AdminClient

from integration.harness import Cluster, Holdfast, Operator
from integration.ledger.changes import admin_of


@pytest.fixture(scope="module")
def operator(kafka: Cluster, module_holdfast: Callable[..., Holdfast]) -> Operator:
    return Operator(module_holdfast(kafka))


@pytest.fixture(scope="module")
def admin(operator: Operator) -> AdminClient:
    return admin_of(operator.holdfast)
