"""The benchmark runs and reports. What it finds on a busy machine means nothing."""

import json
import re
import socket
import time
from contextlib import contextmanager
from functools import partial
from xml.etree import ElementTree

import pytest

from integration.harness import ROOT, holdfast_binary, run
from tools.bench import acks_tables, chart
from tools.bench.acks_cases import Case, Sample, Way
from tools.bench.main import QUEUE_PARTS
from tools.bench.results import Comparison, Kept, Plan, interleave
from tools.bench.workspace import Workspace, server


def bench(output, *arguments):
    brief = ["--rounds", 1, "--effort", 0.02, "--output", output]
    env = {"HOLDFAST_BINARY": str(holdfast_binary())}
    return run([ROOT / "scripts" / "bench", *arguments, *brief], env=env, timeout=1100).stdout


def stored(output, part):
    record = json.loads((output / f"{part}.json").read_text())
    return {fields["title"]: Comparison(**fields) for fields in record["comparisons"]}


def test_relays_are_measured_beside_one_of_the_users(tmp_path, ports):
    config = tmp_path / "haproxy.cfg"
    config.write_text(
        "listen own\n mode tcp\n timeout connect 9s\n timeout client 9s\n timeout server 9s\n"
        f" bind 127.0.0.1:{ports[0]}\n server broker 127.0.0.1:{ports[1]}\n"
    )
    with server(["haproxy", "-db", "-f", config], ports[0]):
        own = ["--peer", f"own=127.0.0.1:{ports[0]}", "--backend-port", ports[1]]
        printed = bench(tmp_path, "relay-sink", "memory", *own)

    costs = [found for title, found in stored(tmp_path, "relay-sink").items() if "CPU:" in title]
    assert len(costs) == 8
    for found in costs:
        assert re.search(rf"^\| {found.title} .* \d+\.\d\d +\| ≤ 1: ", printed, re.MULTILINE)
        assert ("own" in found.samples) == ("plain" in found.title)
        assert all(value > 0 for values in found.samples.values() for value in values)
    assert len(stored(tmp_path, "memory")) == 2
    drawn = {node.text for node in ElementTree.parse(tmp_path / "chart.svg").iter()}
    assert {found.title for found in costs} < drawn


@pytest.mark.campaign
@pytest.mark.parametrize(
    "part",
    [
        *("relay-kafka", "relay-stock", "relay-all", "acks", "connections", "topics", "creations"),
        *QUEUE_PARTS,
    ],
)
def test_a_part_runs(tmp_path, part):
    bench(tmp_path, part)
    assert all(found.ratio for title, found in stored(tmp_path, part).items() if "CPU:" in title)
    assert f"## {part}" in (tmp_path / "report.md").read_text()


@pytest.mark.campaign
@pytest.mark.timeout(1200)
def test_the_delay_adds_its_round_trip_and_loses_nothing(tmp_path, ports):
    run([ROOT / "scripts" / "build", "holdfast"], timeout=1100)  # the tools link its library
    delay, response = Workspace(tmp_path).compile("delay"), bytes(range(256)) * 64
    with (
        server([delay, "127.0.2.2", "127.0.0.1", ports[0], 200_000], ports[0], "127.0.2.2"),
        socket.create_server(("127.0.0.1", ports[0])) as listener,
        socket.create_connection(("127.0.2.2", ports[0]), 60) as near,
    ):
        began = time.monotonic()
        near.sendall(b"?")
        while (far := listener.accept()[0]).recv(1) != b"?":  # `server` has tried the port
            far.close()
        with far:
            far.sendall(response)
        assert near.makefile("rb").read() == response
        assert time.monotonic() - began >= 0.2


def test_forced_acks_are_shown_by_client_and_summed_up_by_the_worst(tmp_path):
    def took(seconds):
        return [Sample(1000, seconds, {"client": seconds / 4, "holdfast": 0.002})]

    samples = {
        Case("2ms", "small", "lz4", client): {Way(True, "0"): took(ours), Way(False, "0"): took(1)}
        for client, ours in {"franz-go": 0.1, "sarama": 0.2, "librdkafka": 2, "Java": 0.5}.items()
    }
    plan = Plan(tmp_path, 1, 1, only=["2ms, small, lz4", "acks=0"])
    *_, worst, costs, ratios = acks_tables.findings(plan, samples)
    assert (worst.title, worst.ratio) == (
        "worst: 2ms, small, lz4, librdkafka, acks=0 beside 0",
        0.5,
    )
    assert re.search(r"≥ 2 +\| 10.00 +\| 5.00 +\| 0.50, \*\*missed\*\* \| 2.00 \|", ratios)
    assert re.search(
        r"franz-go +\| holdfast, acks=0 \| 10.0 +\| 2.00 +\| 25% +\| 2% +\| 27%", costs
    )


def test_a_ratio_is_against_the_best_of_a_family():
    samples = {"ours": [3, 4, 50], "x slow": [8], "x fast": [2, 2, 9], "other": [1]}
    cost = Comparison("cost", "s", samples, "ours", "x *", at_most=1)
    rate = Comparison("<rate>", "/s", samples, "ours", "x *", at_least=0.5, more_is_better=True)
    assert (cost.rival, cost.ratio, cost.is_met) == ("x fast", 2, False)
    assert (rate.rival, rate.ratio, rate.is_met) == ("x slow", 0.5, True)
    bars = ElementTree.fromstring(chart.draw([cost, rate])).findall(".//{*}rect[@y]")
    assert [bar.get("class") for bar in bars] == ["missed", "met"]


def test_servers_are_kept_until_others_are_needed():
    events = []

    @contextmanager
    def servers(name):
        events.append(f"start {name}")
        yield name
        events.append(f"stop {name}")

    with Kept() as kept:
        assert [kept.use(name, partial(servers, name)) for name in "aab"] == list("aab")
        kept.close()
        kept.use("b", partial(servers, "b"))
    assert events == ["start a", "stop a", "start b", "stop b", "start b", "stop b"]


def test_the_first_round_is_not_kept():
    turns = iter(range(6))
    taken = interleave({"a": lambda: next(turns), "b": lambda: next(turns)}, 2)
    assert sorted(turn // 2 for turn in taken["a"]) == [1, 2]
