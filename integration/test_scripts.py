"""The commands that the README gives, run as a newcomer would run them."""

import os
import re
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from integration.harness import ROOT, Cluster, raw, run, wait_until
from integration.harness.holdfast import environment
from integration.harness.ports import is_free

SCRIPTS = ROOT / "scripts"

# Any of these may be the first to need the optimised build.
pytestmark = pytest.mark.timeout(1200)


def processes_using(folder):
    found = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            if os.fsencode(folder) in file.read_bytes():
                found.append(int(file.parent.name))
    return found


class Terminal:
    """A script in a process group of its own, with its temporary files under `scratch`."""

    def __init__(self, folder, command):
        self.scratch = folder / "scratch"
        self.scratch.mkdir()
        self.screen = folder / "screen"
        with self.screen.open("w") as screen:
            self.process = subprocess.Popen(
                # A shell starts its background jobs, such as CI's pytest, with SIGINT ignored.
                ["env", "--default-signal=INT", *map(str, command)],
                stdin=subprocess.DEVNULL,
                stdout=screen,
                stderr=screen,
                env=environment({"TMPDIR": str(self.scratch)}),
                start_new_session=True,
            )

    def wait_for(self, text):
        def shown():
            assert self.process.poll() is None, self.screen.read_text()
            return text in self.screen.read_text()

        wait_until(shown, repr(text), timeout=800)

    def press_ctrl_c(self):
        os.killpg(self.process.pid, signal.SIGINT)
        return self.process.wait(120)

    def assert_nothing_is_left(self):
        assert processes_using(self.scratch) == []
        assert list(self.scratch.iterdir()) == []


@contextmanager
def terminal(folder, *command):
    opened = Terminal(folder, command)
    try:
        yield opened
    finally:
        if opened.process.poll() is None:
            opened.press_ctrl_c()


def paste(screen):
    """Runs each printed command. Returns the results under the first words of their comment."""
    results = {}
    for comment, commands in re.findall(r"^  # ([^:\n]+).*\n((?:  \S.*\n)+)", screen, re.MULTILINE):
        results[comment] = [
            run(["bash", "-o", "pipefail", "-c", command], check=False, cwd=Path("/"))
            for command in commands.splitlines()
        ]
    return results


def statuses(results):
    return [result.returncode for result in results]


def test_the_tour_does_what_it_says_and_ctrl_c_stops_everything(tmp_path, ports):
    listen = f"127.0.0.1:{ports[1]}"
    config = tmp_path / "holdfast.yaml"
    config.write_text(f'listen: "{listen}"  # and no cluster\n')
    with terminal(tmp_path, SCRIPTS / "run", "--config", config) as session:
        session.wait_for("A queue")
        topic, acks, retention, partitions, queue = paste(session.screen.read_text()).values()

        assert statuses(topic + acks) == [0, 0, 0], topic + acks
        assert re.search(r"^holdfast\S*forced\S* [1-9]", acks[-1].stdout, re.MULTILINE), acks
        assert statuses(retention + partitions) == [1, 0, 0, 1], retention + partitions
        for refusal, rule in (
            (retention[-1], "shrink-retention"),
            (partitions[-1], "recreate-topic"),
        ):
            assert rule in refusal.stdout + refusal.stderr
            assert "holdfast approve" in refusal.stdout + refusal.stderr
        holdfast = re.search(r"to run holdfast, run: (.*\S)", session.screen.read_text())[1]
        approve = re.search(r"holdfast (approve \w+)", retention[-1].stdout + retention[-1].stderr)
        subprocess.run(["bash", "-c", f"{holdfast} {approve[1]} --reason trial"], check=True)
        assert sorted(queue[-1].stdout.split()) == ["1", "2", "3", "4", "5"], queue

        assert len(processes_using(session.scratch)) == 2
        with raw.Connection(listen):
            assert session.press_ctrl_c() == 0
    session.assert_nothing_is_left()
    assert is_free(ports[1])


def test_ctrl_c_stops_a_kafka_that_is_still_starting(tmp_path, ports):
    with terminal(tmp_path, SCRIPTS / "run", "--listen", f"127.0.0.1:{ports[1]}") as session:
        session.wait_for("starting Kafka")
        wait_until(lambda: list(session.scratch.glob("*/kafka/broker-1/pid")), "the broker's JVM")
        session.press_ctrl_c()
    session.assert_nothing_is_left()


def test_with_an_upstream_it_only_serves(kafka, tmp_path, ports):
    listen = f"127.0.0.1:{ports[1]}"
    flags = ["--upstream", kafka.bootstrap, "--listen", listen, "--state-dir", tmp_path / "state"]
    with terminal(tmp_path, SCRIPTS / "run", *flags) as session:
        session.wait_for("level=info")
        with wait_until(lambda: raw.Connection(listen), ignore=(OSError,)) as connection:
            assert connection.metadata().brokers.keys() == kafka.brokers().keys()
        session.assert_nothing_is_left()
        assert session.press_ctrl_c() == 0


def test_a_mistaken_flag_stops_the_run_before_kafka_starts(tmp_path):
    with terminal(tmp_path, SCRIPTS / "run", "--lisen", "127.0.0.1:1") as session:
        assert session.process.wait(800) != 0
    assert "--lisen" in session.screen.read_text()
    assert "starting Kafka" not in session.screen.read_text()


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["start", "--port", "1"], "needs --dir"),
        (["start", "--dir", "d", "--port", "65530"], "--port takes a number from 1 to 65526"),
        (["start", "--dir", "d", "--port", "1", "--version", "new"], "not a Kafka version"),
        (["start", "--dir", "d", "--port", "1", "retention"], "not KEY=VALUE"),
        (["tool", "topic"], "no tool named 'topic'"),
    ],
)
def test_a_mistake_in_a_kafka_command_is_named(tmp_path, arguments, complaint):
    result = run([SCRIPTS / "kafka", *arguments], check=False, cwd=tmp_path)
    assert result.returncode == 1 and complaint in result.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.campaign
@pytest.mark.parametrize("version", ["3.6", "3.9", "4.4"])
def test_a_cluster_keeps_its_data_from_stop_to_start(tmp_path, ports, version):
    try:
        cluster = Cluster.start(tmp_path, ports[0], version=version)
        topic = cluster.create_topic()
        cluster.produce(topic, [b"kept"])
        assert f"Kafka version: {version}." in (tmp_path / "broker-1" / "log").read_text()
        cluster.close()
        run([SCRIPTS / "kafka", "stop", "--dir", tmp_path])
        assert processes_using(tmp_path) == []
        cluster = Cluster.start(tmp_path, ports[0], version=version)
        assert [record.value() for record in cluster.read_all(topic)] == [b"kept"]
        cluster.close()
    finally:
        Cluster("", tmp_path).kill()
