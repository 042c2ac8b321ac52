"""Kafka's own applications do their housekeeping under the default policy.

Connect creating its topics is in integration/clients/test_streams_and_connect.py, and MirrorMaker
here is a Connect worker too.
"""

import subprocess
from contextlib import contextmanager
from pathlib import Path

from integration.guard.checks import (
    assert_refused,
    audit,
    audited,
    example,
    log_range,
    partition_count,
)
from integration.harness import java_command, run_kafka_tool, unique, wait_until
from integration.harness.admin_requests import Admin
from integration.harness.mirror_maker import mirror_maker
from integration.harness.observe import reload


@contextmanager
def running(command, log_file):
    with (
        log_file.open("wb") as log,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log) as process,
    ):
        try:
            yield process
        except AssertionError as failure:
            failure.add_note(log_file.read_text()[-3000:])
            raise
        finally:
            process.kill()


def test_streams_purges_and_can_be_reset(kafka, start_holdfast, tmp_path):
    holdfast = start_holdfast(kafka, {"policy": {"mode": "enforce"}})
    application, source = unique("app"), kafka.create_topic(replicas=1)

    def internal_topics():
        with Admin(kafka.bootstrap) as direct:
            return [t.name for t in direct.metadata(None).topics if t.name.startswith(application)]

    def all_purged():
        kafka.produce(source, [unique().encode()])
        transient = [name for name in internal_topics() if not name.endswith("-changelog")]
        return len(transient) == 5 and all(log_range(kafka, name)[0] > 0 for name in transient)

    arguments = [holdfast.bootstrap, application, tmp_path / "state", source]
    command = java_command(
        Path(__file__).with_name("ForeignKeyJoin.java"), *arguments, jars="streams"
    )
    with running(command, tmp_path / "streams.log") as streams:
        wait_until(all_purged, "five purged topics", timeout=180, interval=1, ignore=(KeyError,))
        streams.communicate(timeout=120)
    assert not audit(holdfast, verdict="refused")

    changelog = next(name for name in internal_topics() if name.endswith("-changelog"))
    with Admin(holdfast.bootstrap) as admin:
        assert_refused(admin.delete(changelog), "holds")
    reload(holdfast, example("streams-reset", **{"order-totals": application}))
    tool = ["--bootstrap-server", holdfast.bootstrap, "--application-id", application, "--force"]
    run_kafka_tool("streams-application-reset", *tool)
    wait_until(lambda: not internal_topics(), "the internal topics to go")


def test_mirror_maker_follows_a_partition_increase(kafka, holdfast, tmp_path):
    """One cluster plays both parts: MirrorMaker reads it directly, and writes through holdfast."""
    source, target, topic = unique("a"), unique("b"), kafka.create_topic(replicas=1)
    settings = {
        "clusters": f"{source},{target}",
        f"{source}.bootstrap.servers": kafka.bootstrap,
        f"{target}.bootstrap.servers": holdfast.bootstrap,
        f"{source}->{target}.enabled": True,
        f"{source}->{target}.topics": topic,
        "emit.heartbeats.enabled": False,
        "emit.checkpoints.enabled": False,
    }
    mirrored = f"{source}.{topic}"
    with mirror_maker(tmp_path, settings):
        wait_until(lambda: partition_count(kafka, mirrored) == 1, mirrored, timeout=180, interval=1)
        with Admin(kafka.bootstrap) as direct:
            direct.grow(topic, 3)
        wait_until(lambda: partition_count(kafka, mirrored) == 3, "growth", timeout=120, interval=1)
        kafka.produce(topic, [b"in a new partition"], 2)
        wait_until(
            lambda: log_range(kafka, mirrored, 2) == (0, 1), "the record", timeout=120, interval=1
        )
    assert not audit(holdfast, verdict="refused")
    audited(holdfast, resource=mirrored, action="add-partitions", verdict="audited")
