"""Debian's headless Chromium, driven by Playwright."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Browser, Locator, Page, expect, sync_playwright

PATIENCE_MS = 60_000

# Names under .test are loopback, as a site's own name is after DNS rebinding; no other resolves.
RESOLVER_RULES = "MAP *.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@contextmanager
def chromium() -> Iterator[Browser]:
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    assert path, "Chromium is not on PATH"
    expect.set_options(timeout=PATIENCE_MS)
    flags = ["--disable-gpu", "--no-proxy-server", f"--host-resolver-rules={RESOLVER_RULES}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


def go(page: Page, view: str) -> None:
    page.get_by_role("navigation").get_by_role("link", name=view).click()
    expect(page).to_have_title(f"{view} · holdfast")


def row_of(page: Page | Locator, text: str) -> Locator:
    return page.get_by_role("row").filter(has_text=text)


def headline(page: Page) -> Locator:
    return page.get_by_role("heading", level=1)


def tile(page: Page, name: str) -> Locator:
    return page.locator(".tile").filter(has=page.get_by_role("heading", name=name))


def type_token(page: Page, token: str) -> None:
    expect(page.locator("input[name=token]")).to_be_focused()
    page.keyboard.insert_text(token)
    page.keyboard.press("Enter")
