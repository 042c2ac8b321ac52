"""Each file defines `guarded`, the holdfast that its tests share."""

from collections.abc import Iterator

import pytest

from admin_calls import Admin
from harness import Holdfast


@pytest.fixture
def admin(guarded: Holdfast) -> Iterator[Admin]:
    with Admin(guarded.bootstrap) as connection:
        yield connection
