"""Records, drift, and the ledger as a file."""

import pytest

from integration.harness import Operator, unique, wait_until
from integration.harness.support import DAY
from integration.ledger.changes import admin_of, create, outcome, set_behind_back, set_config


def test_a_topic_older_than_holdfast_keeps_its_shape_across_a_kill(kafka, start_holdfast):
    topic = kafka.create_topic(partitions=5)
    holdfast = start_holdfast(kafka)
    assert outcome(admin_of(holdfast).delete_topics([topic])) == ""
    holdfast.restart(kill=True)

    operator, admin = Operator(holdfast), admin_of(holdfast)
    assert "POLICY_VIOLATION" in create(admin, topic, 2)
    assert [
        (t["name"], t["partitions"]) for t in operator.json("topics", topic, "--deleted")["topics"]
    ] == [(topic, 5)]
    assert operator.drift(topic) == []
    assert create(admin, topic, 5) == ""
    assert "gone" not in operator.record(topic)


def test_what_was_weakened_while_holdfast_was_down_is_drift(kafka, start_holdfast):
    cut = kafka.create_topic(config={"retention.ms": 30 * DAY})
    deleted = kafka.create_topic()
    holdfast = start_holdfast(kafka)
    holdfast.wait_for_log("scanned the cluster")
    holdfast.kill()
    set_behind_back(kafka, cut, {"retention.ms": DAY})
    kafka.delete_topic(deleted)

    for _ in range(2):
        operator = Operator(holdfast.start())
        assert operator.drift(cut) == [("shrink-retention", "retention.ms")]
        assert operator.drift(deleted) == [("delete-topic", "topic")]
        assert len(operator.audit(f"verdict=drift&topic={cut}")) == 1
        holdfast.stop()


def test_the_watcher_finds_drift_which_stays_until_it_is_accepted(kafka, operator):
    topic = kafka.create_topic(config={"retention.ms": 30 * DAY})
    operator.scan()
    set_behind_back(kafka, topic, {"retention.ms": DAY, "max.message.bytes": 5000})
    operator.holdfast.wait_for_log("found drift", topic=topic, timeout=120)

    listed = operator.run("drift", "list", topic, "--check", check=False)
    assert listed.returncode == 1
    assert "retention.ms went from 2592000000 (30 d) to 86400000 (1 d)" in listed.stdout
    assert operator.holdfast.metric("holdfast_drifted_topics") >= 1
    advice = ("drift list", "gate check")  # the second while another test's topic is held
    assert any(a in warning for warning in operator.ledger_status()["warnings"] for a in advice)
    assert operator.record(topic)["config"] == {
        "retention.ms": str(30 * DAY),
        "max.message.bytes": "5000",
    }

    accept = ("drift", "accept", "--topic", topic, "--reason", "the disk was full")
    assert topic in operator.run(*accept).stdout
    assert operator.drift(topic) == []
    assert operator.record(topic)["config"]["retention.ms"] == str(DAY)
    [line] = operator.audit(f"verdict=drift-accepted&topic={topic}")
    assert (line["old"], line["new"], line["reason"]) == (
        str(30 * DAY),
        str(DAY),
        "the disk was full",
    )
    assert "no such drift" in operator.run(*accept, check=False).stderr


def test_a_record_follows_what_is_stronger_and_drift_ends_when_it_is_undone(kafka, operator):
    topic = kafka.create_topic(config={"retention.ms": DAY})
    operator.scan()
    set_behind_back(kafka, topic, {"retention.ms": 9 * DAY})
    assert operator.drift(topic) == []
    set_behind_back(kafka, topic, {"retention.ms": 2 * DAY})
    assert operator.drift(topic) == [("shrink-retention", "retention.ms")]
    set_behind_back(kafka, topic, {"retention.ms": 9 * DAY})
    assert operator.drift(topic) == []


def test_a_topic_created_again_in_another_shape_does_not_replace_its_record(kafka, operator):
    topic = kafka.create_topic(partitions=4)
    kafka.produce(topic, [b"x"] * 7)
    wait_until(
        lambda: operator.get(f"topics?fresh=true&match={topic}")["topics"][0].get("records") == 7,
        interval=1,
    )
    before = operator.record(topic)
    kafka.delete_topic(topic)
    kafka.create_topic(topic, partitions=2)

    assert operator.drift(topic) == [("delete-topic", "topic"), ("recreate-topic", "partitions")]
    assert operator.record(topic) == before
    operator.holdfast.wait_for_log("the recovery gate holds a topic", topic=topic)
    accepting = operator.run("drift", "accept", "--topic", topic, "--reason", "r", check=False)
    assert accepting.returncode == 1 and "holdfast gate adopt" in " ".join(accepting.stderr.split())

    def opens():  # another test's topic may be held in between
        operator.run("gate", "adopt", "--drop-missing", "--reason", "rebuilt", check=False)
        return operator.run("gate", "open", "all", check=False).returncode == 0

    wait_until(opens, "the gate to open", interval=0.5)
    after = operator.record(topic)
    assert after["partitions"] == 2 and after["id"] != before["id"]


def test_changes_through_holdfast_enter_the_record_and_are_never_drift(operator, admin):
    topic = unique()
    assert create(admin, topic, 2, **{"retention.ms": str(DAY)}) == ""
    assert set_config(admin, topic, {"retention.ms": 30 * DAY}) == ""
    assert "POLICY_VIOLATION" in set_config(admin, topic, {"retention.ms": 7 * DAY})
    operator.run("approve", "shrink-retention", "--topic", topic, "--reason", "too long")
    assert set_config(admin, topic, {"retention.ms": 7 * DAY}) == ""
    assert operator.record(topic)["config"] == {"retention.ms": str(7 * DAY)}
    wait_until(lambda: outcome(admin.delete_topics([topic])) == "", interval=1)
    assert operator.record(topic)["gone"]
    assert operator.audit(f"verdict=drift&topic={topic}") == []


def test_topics_shows_the_worst_first(kafka, operator):
    prefix = unique()
    kafka.create_topic(f"{prefix}.a", replicas=3, config={"min.insync.replicas": 2})
    kafka.create_topic(f"{prefix}.b", replicas=1)
    _, worst, best = operator.run("topics", f"{prefix}.*").stdout.splitlines()
    assert worst.startswith(f"{prefix}.b") and "one replica: lost with its broker" in worst
    assert best.split()[:3] == [f"{prefix}.a", "1", "sound"]
    weak = operator.json("topics", f"{prefix}.*", "--weak", "--cached")["topics"]
    assert [topic["name"] for topic in weak] == [f"{prefix}.b"]
    assert operator.holdfast.metric("holdfast_topics", protection="weak") >= 1


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        ("{name: b, partitions: 0, replicas: 1}", "partitions must be a whole number"),
        ("{name: b, partitions: 1, replicas: 1, config: {retention.ms: 7d}}", "retention.ms"),
    ],
)
def test_an_import_with_a_mistake_changes_nothing_and_names_the_line(
    operator, tmp_path, mistake, words
):
    good = unique()
    file = tmp_path / "ledger.yaml"
    file.write_text(
        f"format: 1\ntopics:\n- {{name: {good}, partitions: 1, replicas: 1}}\n- {mistake}\n"
    )
    result = operator.run("ledger", "import", file, check=False)
    assert result.returncode == 2
    assert f"{file}:4: " in result.stderr and words in result.stderr
    assert operator.record(good) is None
