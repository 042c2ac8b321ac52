"""What the store's tests share."""

from typing import Any

from integration.harness import ROOT, Holdfast, wait_until

PAGE = ROOT / "docs" / "store.md"


def store_status(holdfast: Holdfast) -> Any:
    return holdfast.api("status")["store"]


def wait_for_store(holdfast: Holdfast, **members: object) -> None:
    def has_them() -> bool:
        status = store_status(holdfast)
        assert members.items() <= status.items(), status
        return True

    wait_until(has_them, f"a store with {members}", ignore=(AssertionError,))


def wait_for_warning(holdfast: Holdfast, text: str) -> None:
    def has_it() -> bool:
        warnings = store_status(holdfast)["warnings"]
        assert any(text in warning for warning in warnings), warnings
        return True

    wait_until(has_it, f"a warning with {text!r}", ignore=(AssertionError,))
