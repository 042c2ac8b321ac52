"""Each file defines `guarded`, the holdfast that its tests share."""

from collections.abc import Iterator

import pytest

from integration.harness import Holdfast
from integration.harness.admin_requests import Admin


@pytest.fixture
def admin(guarded: Holdfast) -> Iterator[Admin]:
    with Admin(guarded.bootstrap) as connection:
        yield connection
