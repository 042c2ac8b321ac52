"""The checker's own tests, a short campaign, and the controls that show that it can fail."""

import json
import sys
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import pytest

from integration.harness import ROOT, holdfast_binary, run
from tools.faults.disk import Disk, build_library
from tools.faults.one_run import rounds
from tools.faults.schedule import QUEUES, SHAPES, kinds, schedule
from tools.faults.unfenced import CUTS, STALL, edited

pytestmark = pytest.mark.long

LOST_WRITE = "acknowledged write is not in the log"
CAME_BACK = "confirmed ack came back"
WRITER = """
import os, sys
file = os.open(sys.argv[1], os.O_RDWR | os.O_CREAT)
os.write(file, b"synced")
os.fdatasync(file)
os.pwrite(file, b"XX", 1)
os.pwrite(file, b"YYYYYY", 2)
os.write(os.open(sys.argv[1], os.O_WRONLY | os.O_APPEND), b"appended")
"""


def campaign(folder, *options):
    """The result of one run, which has gone to its end."""
    command = [ROOT / "scripts" / "faults", "--runs", 1, "--quick-build", "--out", folder, *options]
    env = {"HOLDFAST_BINARY": str(holdfast_binary())}
    script = run(command, check=False, timeout=1500, env=env)
    print(script.stdout, script.stderr)
    (file,) = folder.glob("*.json")
    result = json.loads(file.read_text())
    assert script.returncode == bool(result["violations"])
    assert "the run did not finish" not in result["violations"]
    return result


def test_the_checker_finds_what_is_planted():
    command = ["go", "test", "-vet=off", "-gcflags=all=-N -l -dwarf=false", "./..."]
    run(command, cwd=Path(__file__).parent, timeout=280)


@pytest.mark.parametrize(("ignores_syncs", "kept"), [(False, b"synced"), (True, b"")])
def test_a_disk_keeps_only_what_was_synced(tmp_path, ignores_syncs, kept):
    build_library(tmp_path / "disk.so")
    disk = Disk(tmp_path / "disk", tmp_path / "undo", tmp_path / "disk.so")
    if ignores_syncs:
        disk.ignore_syncs()
    file = disk.folder / "file"
    run([sys.executable, "-c", WRITER, file], env=disk.env)
    assert file.read_bytes() == b"sXYYYYYYappended"
    assert disk.lose_unsynced() == ["file"]
    assert file.read_bytes() == kept
    assert disk.lose_unsynced() == []


@pytest.mark.parametrize("shape", SHAPES)
def test_a_seed_fixes_the_schedule_and_no_kind_is_left_out(shape):
    deck = {kind.name: kind.weight for kind in kinds(shape)}
    drawn = schedule(7, shape, sum(deck.values()))
    assert drawn == schedule(7, shape, sum(deck.values())) != schedule(8, shape, sum(deck.values()))
    assert Counter(fault.kind for faults in drawn for fault in faults) == deck
    assert all(len(faults) == 1 for faults in drawn if any(f.is_alone for f in faults))


@pytest.mark.parametrize(("records", "count"), [(0, 1), (100, 1), (101, 2), (500, 5)])
def test_a_run_goes_on_until_it_has_its_records(records, count):
    plan = SimpleNamespace(seed=1, shape="fleet", faults=3, kinds=["kill-worker"], records=records)
    played = []
    for faults in rounds(plan, SimpleNamespace(records=lambda: 100 * len(played))):
        assert faults not in played
        played.append(faults)
    assert len(played) == count


def test_the_control_still_knows_where_the_fencing_is():
    for edit in STALL, *CUTS:
        assert edited(ROOT, edit) != (ROOT / edit[0]).read_text()


@pytest.mark.timeout(1600)
@pytest.mark.parametrize(
    ("shape", "own_kinds"),
    [
        ("fleet", "pause-owner,kill-primary,cut-holdfast-holdfast"),
        pytest.param(
            "embedded", "pause-holdfast,wipe-store,kill-broker", marks=pytest.mark.campaign
        ),
    ],
)
def test_a_short_campaign_breaks_no_promise(tmp_path, shape, own_kinds):
    chosen = (
        own_kinds + ",kill-holdfast,kill-worker,isolate-broker,step-clock,fill-disk,rewind-store"
    )
    count = sum(kind.weight for kind in kinds(shape) if kind.name in chosen.split(","))
    result = campaign(
        tmp_path, "--shape", shape, "--kinds", chosen, "--faults", count, "--rate", 1500
    )
    assert result["violations"] == {}
    counts = result["counts"]
    assert counts["faults"] >= count - 1  # Sentinel may demote a node before its rollback
    for evidence in (
        *(f"confirmed acks: {queue}" for queue in QUEUES),
        *(f"records compressed with: {name}" for name in ("none", "gzip", "snappy", "lz4", "zstd")),
        "pairs in key order",
        "delayed records",
        "transactional records with exactly one output",
        "forbidden changes refused",
        "written: producer acks-1",
        "acks=0 writes that reached holdfast",
    ):
        assert counts[evidence] > 0, evidence


@pytest.mark.campaign
@pytest.mark.timeout(1600)
def test_a_restart_beside_a_stale_broker_leaves_the_gate_open(tmp_path):
    """This seed begins with strand-owner."""
    result = campaign(tmp_path, "--shape", "fleet", "--seed", 3, "--faults", 8, "--rate", 2000)
    assert result["counts"]["fault: strand-owner"] > 0 and result["violations"] == {}


@pytest.mark.campaign
@pytest.mark.timeout(1600)
def test_acks_1_loses_writes_only_without_holdfast(tmp_path):
    # Two brokers cut off at once leave no quorum to depose either, and then nothing is lost. So
    # faults of the clients fill the rounds up.
    chosen = "isolate-broker,pause-worker,kill-worker,pause-admin,kill-admin"
    options = ["--shape", "embedded", "--kinds", chosen, "--faults", 28, "--rate", 2000]
    result = campaign(tmp_path, *options, "--direct")
    assert list(result["violations"]) == [LOST_WRITE]
    assert result["violations"][LOST_WRITE]["count"] == result["counts"]["lost: direct acks-1"]
    assert result["counts"]["written: producer acks-1"] > 0


@pytest.mark.campaign
@pytest.mark.timeout(1600)
def test_a_build_without_fencing_is_caught(tmp_path):
    chosen = "pause-owner,isolate-owner,kill-holdfast,pause-worker"
    options = ["--shape", "fleet", "--kinds", chosen, "--faults", 28, "--rate", 2000]
    assert campaign(tmp_path / "fenced", *options, "--stalled")["violations"] == {}
    found = campaign(tmp_path / "unfenced", *options, "--unfenced")["violations"]
    assert found.keys() & {CAME_BACK, "record was accepted, but no worker finished it"}


@pytest.mark.campaign
@pytest.mark.timeout(1600)
@pytest.mark.parametrize(
    ("shape", "chosen"), [("embedded", "kill-holdfast"), ("fleet", "kill-primary")]
)
def test_a_disk_that_ignores_syncs_is_caught(tmp_path, shape, chosen):
    """With this seed, Redis is back before Sentinel turns to the replica, which lost nothing."""
    options = ["--shape", shape, "--kinds", chosen, "--seed", 57, "--faults", 2, "--rate", 1000]
    assert campaign(tmp_path / "synced", *options)["violations"] == {}
    assert CAME_BACK in campaign(tmp_path / "unsynced", *options, "--ignore-syncs")["violations"]


@pytest.mark.campaign
@pytest.mark.timeout(1600)
def test_a_worker_that_acks_outside_its_transaction_is_caught(tmp_path):
    options = ["--shape", "embedded", "--kinds", "kill-worker,pause-admin", "--faults", 18]
    found = campaign(tmp_path, *options, "--rate", 1000, "--commit-outside")["violations"]
    assert "input has neither an output nor a dead letter" in found
