"""Both sides of the comparison."""

from collections.abc import Iterator

import pytest

from integration.codec.binding import Wire
from integration.codec.oracle import Oracle


@pytest.fixture(scope="session")
def wire(tmp_path_factory: pytest.TempPathFactory) -> Wire:
    return Wire(tmp_path_factory.mktemp("wire"))


@pytest.fixture(scope="module")
def oracle() -> Iterator[Oracle]:
    oracle = Oracle()
    yield oracle
    oracle.close()
