"""Three instances with one ledger, while nothing fails."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from integration.harness import messages, raw, unique, wait_until
from integration.harness.support import DAY
from integration.ledger.changes import admin_of, create, outcome, set_behind_back, start_fleet

GLANCES, LOOKS = "holdfast_ledger_metadata_requests_total", "holdfast_ledger_topic_lookups_total"
RECORDS_READ = "holdfast_ledger_records_read_total"


@pytest.fixture(scope="module")
def fleet(kafka, module_redis, module_holdfast):
    return start_fleet(module_holdfast, kafka, module_redis, 3)


@pytest.fixture
def topic(kafka):
    name = kafka.create_topic(config={"retention.ms": 14 * DAY}, replicas=1)
    yield name
    kafka.delete_topic(name)


def test_followers_learn_of_drift_and_its_end_without_a_look_at_the_cluster(kafka, fleet, topic):
    watcher, b, c = fleet
    wait_until(lambda: b.cached_record(topic), "the watcher to find the topic")
    set_behind_back(kafka, topic, {"retention.ms": DAY})
    watcher.scan()
    assert b.cached_drift(topic) == c.cached_drift(topic) == ["retention.ms"]
    assert len(c.audit(f"verdict=drift&topic={topic}")) == 1
    assert (
        b.get(f"topics?match={topic}")["topics"] == watcher.get(f"topics?match={topic}")["topics"]
    )
    wait_until(lambda: "fresh_since" in c.ledger_status(), "word from the watcher")
    assert len({each.ledger_status()["watcher"] for each in fleet}) == 1
    for follower in (b, c):
        assert follower.holdfast.metric(GLANCES) == follower.holdfast.metric(LOOKS) == 0
    assert watcher.holdfast.metric(GLANCES) > 0

    b.run("drift", "accept", "--topic", topic, "--reason", "it was me")
    watcher.scan()
    assert watcher.cached_drift(topic) == c.cached_drift(topic) == []
    assert "(1 d) to" in c.set_days(topic, 0)
    assert b.holdfast.metric(GLANCES) == 0


def test_a_refusal_on_one_is_approved_on_another_and_used_once_on_any(fleet, topic):
    a, b, c = fleet
    b.approve(a.set_days(topic, 7))
    assert "POLICY_VIOLATION" in c.set_days(topic, 0)
    assert c.set_days(topic, 7) == ""
    assert a.cached_record(topic)["config"]["retention.ms"] == str(7 * DAY)
    assert b.set_days(topic, 14) == ""
    assert all("holdfast approve" in each.set_days(topic, 7) for each in fleet)

    lines = a.audit(f"topic={topic}")
    assert lines == b.audit(f"topic={topic}") == c.audit(f"topic={topic}")
    by = {line["verdict"]: line["instance"] for line in reversed(lines)}
    assert len({by["refused"], by["approval-granted"], by["approved"]}) == 3
    assert by["approval-spent"] == by["approved"] and "drift" not in by
    shown = a.run("audit", "--topic", topic, "--instance", by["approval-granted"]).stdout
    assert "approval-granted" in shown and "approval-spent" not in shown


def test_of_those_that_race_for_one_approval_one_gets_it(fleet, topic):
    with ThreadPoolExecutor(6) as pool:
        for _ in range(3):
            assert fleet[0].set_days(topic, 14) == ""
            fleet[1].run("approve", "shrink-retention", "--topic", topic, "--reason", "once")
            before = len(fleet[2].audit(f"topic={topic}&verdict=approval-spent"))
            # Whichever comes first, a shorter one would need the approval too.
            list(
                pool.map(lambda each, days: each.set_days(topic, days), fleet * 2, range(13, 7, -1))
            )
            assert len(fleet[2].audit(f"topic={topic}&verdict=approval-spent")) == before + 1
    assert sum(line["count"] for line in fleet[0].audit(f"topic={topic}&verdict=approved")) == 3


def test_a_raise_through_one_is_what_the_next_is_judged_against(kafka, fleet, topic):
    for step in range(6):
        assert fleet[step % 3].set_days(topic, 30 + 2 * step) == ""
        assert "POLICY_VIOLATION" in fleet[(step + 1) % 3].set_days(topic, 29 + 2 * step)

    # No broker can be made to lag at will, but this is what one would show.
    set_behind_back(kafka, topic, {"retention.ms": DAY})
    assert "(40 d) to" in fleet[0].set_days(topic, 7)


def test_a_topic_deleted_through_one_comes_back_in_no_other_shape_through_another(kafka, fleet):
    a, b, c = fleet
    name = unique()
    first, second = admin_of(b.holdfast), admin_of(c.holdfast)
    assert create(first, name, 5) == ""
    assert outcome(second.delete_topics([name])) == ""
    assert "recreate-topic" in create(first, name, 2)
    assert a.cached_record(name)["gone"]
    with raw.Connection(a.holdfast.bootstrap) as client:
        client.call(messages.metadata_request([name], 12, auto_create=True))
    wait_until(lambda: b.audit(f"topic={name}&client=raw&verdict=refused"))
    assert name not in kafka.admin.list_topics(timeout=30).topics


def test_an_override_binds_the_fleet_until_any_revokes_it(fleet, topic):
    a, b, c = fleet
    permit = a.json("override", "--match", topic, "--actions", "shrink-retention", "--reason", "r")
    assert (permit["binds"], permit["warnings"]) == ("fleet", [])
    assert "every instance" in c.run("permits").stdout
    assert b.set_days(topic, 9) == ""
    assert c.json("revoke", permit["permit"])["binds"] == "fleet"
    assert "POLICY_VIOLATION" in a.set_days(topic, 8)


def test_following_costs_the_changes_and_not_the_ledger(fleet, topic, tmp_path):
    a, b, c = fleet
    prefix, count = unique(), 3000
    file = tmp_path / "ledger.yaml"
    gone = "- {{name: {}-{}, partitions: 2, replicas: 1, gone: true}}\n"
    file.write_text("format: 2\ntopics:\n" + "".join(gone.format(prefix, i) for i in range(count)))
    b.run("ledger", "import", file)
    assert c.cached_record(f"{prefix}-7")["partitions"] == 2
    before = c.holdfast.metric(RECORDS_READ)
    assert before >= count

    assert a.set_days(topic, 20) == ""
    assert c.cached_record(topic)["config"]["retention.ms"] == str(20 * DAY)
    # Other tests change the cluster meanwhile, and the watcher saves that too.
    assert c.holdfast.metric(RECORDS_READ) - before < count / 3

    file.write_text("format: 1\ntopics: []\n")
    a.run("ledger", "import", file, "--prune")
    assert c.cached_record(f"{prefix}-*") is None


@pytest.mark.campaign
def test_a_crowd_of_instances_loses_no_line_and_no_change(kafka, redis, start_holdfast):
    count, rounds = 20, 5
    topics = [kafka.create_topic(replicas=1) for _ in range(count)]
    crowd = start_fleet(start_holdfast, kafka, redis, count)

    def work(operator, topic):
        for days in range(10, 10 + rounds):
            assert operator.set_days(topic, days) == ""
            assert "holdfast approve" in operator.set_days(topic, 1)

    with ThreadPoolExecutor(count) as pool:
        list(pool.map(work, crowd, topics))
    lines = crowd[-1].audit("verdict=refused&limit=1000")
    assert len({line["seq"] for line in lines}) == len(lines) == count * rounds
    assert len({line["instance"] for line in lines}) == count
    for each in crowd:
        record = each.cached_record(topics[0])
        assert record["config"]["retention.ms"] == str((9 + rounds) * DAY)
    assert sum(each.holdfast.metric(GLANCES) > 0 for each in crowd) == 1
    for topic in topics:
        kafka.delete_topic(topic)
