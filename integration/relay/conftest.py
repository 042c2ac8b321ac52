"""A scripted broker, for what a real one cannot be made to do."""

from collections.abc import Iterator

import pytest

from integration.harness.scripted import ScriptedBroker


@pytest.fixture
def broker() -> Iterator[ScriptedBroker]:
    with ScriptedBroker() as scripted:
        yield scripted
