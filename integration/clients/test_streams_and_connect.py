"""A Kafka Streams application and a Kafka Connect worker, under holdfast's default policy."""

import http.client
import json
from pathlib import Path

import pytest

from integration.clients import on_cluster
from integration.clients.tracing import Traced, holdfast_addresses
from integration.harness import java_command, unique, wait_until
from integration.harness.cluster import assignments

APPLICATIONS = Path(__file__).parent / "applications"


@pytest.fixture(params=["relayed", pytest.param("direct", marks=pytest.mark.campaign)])
def route(request, kafka, start_holdfast):
    """Where to bootstrap, and all that may be dialled."""
    if request.param == "direct":
        return kafka.bootstrap, set(kafka.brokers().values())
    holdfast = start_holdfast(kafka)
    return holdfast.bootstrap, holdfast_addresses(holdfast, kafka)


def properties(folder, settings):
    file = folder / "application.properties"
    file.write_text("\n".join(assignments(settings)))
    return file


@pytest.mark.parametrize(
    "protocol", ["classic", pytest.param("streams", marks=pytest.mark.campaign)]
)
def test_streams_counts_exactly_once(kafka, route, protocol, tmp_path):
    bootstrap, allowed = route
    application, lines, counts = unique("app"), kafka.create_topic(), kafka.create_topic()
    settings = {
        "application.id": application,
        "bootstrap.servers": bootstrap,
        "group.protocol": protocol,
        "processing.guarantee": "exactly_once_v2",
        "transaction.timeout.ms": 60_000,
        "default.dsl.store": "in_memory",
        "statestore.cache.max.bytes": 0,
        "repartition.purge.interval.ms": 100,
        "state.dir": tmp_path / "state",
    }
    command = java_command(
        APPLICATIONS / "WordCount.java",
        properties(tmp_path, settings),
        lines,
        counts,
        jars="streams",
    )
    kafka.produce(lines, [b"pay bill", b"pay rent"] * 50)
    totals = {"pay": 100, "bill": 50, "rent": 50}
    expected = [f"{word}={n}" for word, total in totals.items() for n in range(1, total + 1)]
    with Traced(command, tmp_path) as streams:
        wait_until(
            lambda: len(kafka.read_all(counts)) >= len(expected), "counts", timeout=180, interval=1
        )

        # Streams says nothing when it cannot purge, and its repartition topics then fill the disk.
        def purged():
            kafka.produce(lines, [b"more"])
            return on_cluster.log_start(kafka, f"{application}-words-repartition") >= len(expected)

        wait_until(purged, "the repartition topic to be purged", interval=0.5)
        streams.finish()
        streams.assert_dialled_only(allowed)
    counted = [count for count in on_cluster.values(kafka, counts) if not count.startswith("more")]
    assert sorted(counted) == sorted(expected)


def configure(port, connector, settings):
    def accepted():
        rest = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
        headers = {"Content-Type": "application/json"}
        rest.request("PUT", f"/connectors/{connector}/config", json.dumps(settings), headers)
        with rest.getresponse() as answer:
            assert answer.status in (200, 201), answer.read()
        return True

    wait_until(accepted, connector, timeout=180, interval=0.5, ignore=(OSError, AssertionError))


def test_connect_runs_a_source_and_a_sink(kafka, route, ports, tmp_path):
    bootstrap, allowed = route
    name, topic = unique("connect"), kafka.create_topic()
    settings = {
        "bootstrap.servers": bootstrap,
        "group.id": name,
        "listeners": f"http://127.0.0.1:{ports[0]}",
        "plugin.discovery": "service_load",
        "exactly.once.source.support": "enabled",
        "consumer.isolation.level": "read_committed",
        **{f"{kind}.storage.topic": f"{name}-{kind}" for kind in ("config", "offset", "status")},
        **{f"{kind}.storage.partitions": 1 for kind in ("offset", "status")},
        **{
            f"{part}.converter": "org.apache.kafka.connect.storage.StringConverter"
            for part in ("key", "value")
        },
    }
    command = java_command(
        APPLICATIONS / "ConnectWorker.java", properties(tmp_path, settings), jars="connect"
    )
    command[command.index("-cp") + 1] += f":{APPLICATIONS}"
    source = {"connector.class": "ConnectWorker$Counter", "topic": topic}
    with Traced(command, tmp_path) as worker:
        configure(
            ports[0], f"{name}-sink", {"connector.class": "ConnectWorker$Printer", "topics": topic}
        )
        # The second task starts from the offset that the first one stored.
        for first, last in [(1, 20), (21, 40)]:
            configure(ports[0], f"{name}-source", {**source, "last": last})
            for number in range(first, last + 1):
                assert worker.process.stdout.readline() == f"{number}\n", worker.log_tail()
        worker.assert_dialled_only({*allowed, f"127.0.0.1:{ports[0]}"})
    assert on_cluster.values(kafka, topic) == [str(number) for number in range(1, 41)]
