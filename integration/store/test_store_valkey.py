"""The store's other tests again, with Valkey in place of Redis. Debian 12 has none."""

import shutil
import sys

import pytest

from integration.harness import ROOT, cache_folder, locked, run

pytestmark = [pytest.mark.campaign, pytest.mark.timeout(1800)]


@pytest.fixture(scope="module")
def valkey():
    if installed := shutil.which("valkey-server"):
        return {"TEST_REDIS_SERVER": installed}
    assert shutil.which("micromamba"), "this needs valkey-server, or micromamba to install it"
    program = cache_folder() / "valkey" / "bin" / "valkey-server"
    with locked("valkey"):
        if not program.exists():
            where = ["-p", program.parents[1], "-c", "conda-forge"]
            run(["micromamba", "create", "-y", *where, "valkey-server"])
    return {"TEST_REDIS_SERVER": str(program)}


def test_the_contract_holds_on_valkey(valkey):
    run([ROOT / "scripts" / "build", "--sanitize", "redis_test"], timeout=1800)
    run([ROOT / "build-sanitize" / "tests" / "redis_test"], env=valkey, cwd=ROOT)


def test_so_do_access_outages_and_the_move(valkey):
    run([sys.executable, "-m", "pytest", "integration/store"], env=valkey, cwd=ROOT, timeout=1500)
