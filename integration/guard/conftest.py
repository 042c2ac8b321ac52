"""Each file defines `guarded`, the holdfast that its tests share."""

from collections.abc import Iterator

import pytest

from integration.guard.admin_requests import Admin
from integration.harness import Holdfast


@pytest.fixture
def admin(guarded: Holdfast) -> Iterator[Admin]:
    with Admin(guarded.bootstrap) as connection:
        yield connection
