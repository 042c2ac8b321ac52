from collections.abc import Callable, Iterator
from typing import Any

import pytest
from playwright.sync_api import Browser, Page

from integration.admin.browser import PATIENCE_MS, chromium
from integration.harness import Holdfast


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser: Browser) -> Iterator[Callable[..., Page]]:
    """Opens the page, which may throw nothing, break no CSP rule and load nothing from outside."""
    pages: list[Page] = []
    faults: list[object] = []

    def note(fault: object, *, unless: bool = False) -> None:
        if not unless:
            faults.append(fault)

    def open_page(holdfast: Holdfast, host: str = "127.0.0.1", **options: Any) -> Page:
        url = f"http://{host}:{holdfast.admin_port}/"
        page = browser.new_page(**options)
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: note(error))
        page.on("request", lambda sent: note(sent.url, unless=sent.url.startswith(url)))
        page.on("console", lambda line: note(line.text, unless="Failed to load" in line.text))
        pages.append(page)
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        assert page.locator("main img, dialog img").count() == 0, "a name was taken for markup"
        page.close()
    assert not faults
