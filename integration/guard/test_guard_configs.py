"""Changes to a topic's configuration, under the default policy."""

import pytest

from integration.guard.checks import (
    approve,
    assert_passed,
    assert_refused,
    assert_setting,
    audit,
    audited,
    catch_up,
    follow_advice,
    leader_of,
)
from integration.harness import messages, run_kafka_tool, unique
from integration.harness.admin_requests import (
    APPEND,
    DELETE,
    OK,
    SET,
    SUBTRACT,
    TOPIC,
    Admin,
    config_request,
)
from integration.harness.errors import (
    INVALID_CONFIG,
    INVALID_REQUEST,
    POLICY_VIOLATION,
    UNKNOWN_TOPIC_OR_PARTITION,
)
from integration.harness.support import DAY

EVERY_VERSION = [{"legacy": True, "version": v} for v in range(3)] + [
    {"version": v} for v in range(2)
]


@pytest.fixture(scope="module")
def guarded(kafka, module_holdfast):
    return module_holdfast(kafka)


@pytest.fixture
def topic(kafka):
    return kafka.create_topic(config={"retention.ms": 14 * DAY}, replicas=1)


def test_kafka_configs_is_told_how_to_go_on(kafka, guarded, topic):
    tool = ["--bootstrap-server", guarded.bootstrap, "--alter", "--topic", topic]
    result = run_kafka_tool("configs", *tool, "--add-config", "retention.ms=60000", check=False)
    assert result.returncode != 0
    for words in (
        f"holdfast refused this change to topic {topic}",
        "retention.ms would go from 1209600000 (14 d) to 60000 (1 min)",
        "shrink-retention, under the default policy",
        "holdfast approve ",
    ):
        assert words in result.stdout + result.stderr
    assert_setting(kafka, topic, "retention.ms", 14 * DAY)


@pytest.mark.parametrize("how", EVERY_VERSION, ids=str)
@pytest.mark.quick
def test_retention_grows_and_does_not_shrink(kafka, admin, topic, how):
    assert_refused(admin.set(topic, "retention.ms", 14 * DAY - 1, **how), 14 * DAY, 14 * DAY - 1)
    limit = [("retention.ms", SET, 14 * DAY), ("retention.bytes", SET, 1 << 40)]
    assert_refused(admin.edit(topic, *limit, **how), "retention.bytes", "unlimited")
    assert_setting(kafka, topic, "retention.ms", 14 * DAY)
    for longer in (14 * DAY, 15 * DAY, -1):
        assert_passed(admin.set(topic, "retention.ms", longer, **how))
    assert_refused(admin.set(topic, "retention.ms", 2**62, **how), "unlimited")
    assert_setting(kafka, topic, "retention.ms", -1)


def test_deleting_a_key_is_judged_by_the_default_behind_it(kafka, admin, topic):
    assert_refused(admin.unset(topic, "retention.ms"), "(14 d) to 604800000 (7 d)", "deleted")
    short = kafka.create_topic(config={"retention.ms": DAY}, replicas=1)
    assert_passed(admin.unset(short, "retention.ms"))
    assert_setting(kafka, short, "retention.ms", 7 * DAY)


@pytest.mark.parametrize("erased", [{"cleanup.policy": "compact"}, {"retention.ms": 30 * DAY}])
def test_old_alter_configs_may_not_erase_a_key_by_omitting_it(kafka, admin, erased):
    topic = kafka.create_topic(config=erased, replicas=1)
    [(key, value)] = erased.items()
    assert_refused(admin.replace(topic, {"max.message.bytes": 2_000_000}), key, "omits")
    assert_refused(admin.replace(topic, {}), key)
    assert_passed(admin.replace(topic, {"max.message.bytes": 2_000_000, **erased}))
    assert_setting(kafka, topic, key, value)


def test_an_edit_form_may_resend_what_is_there_but_not_the_defaults(kafka, admin, topic):
    def form(name):
        described = admin.describe((TOPIC, name))[TOPIC, name]
        return {key: value for key, (value, _) in described.items() if value}

    assert_refused(admin.replace(topic, form(kafka.create_topic(replicas=1))), "retention.ms")
    assert_passed(admin.replace(topic, form(topic)))
    assert_setting(kafka, topic, "retention.ms", 14 * DAY)


COMPACTED = {"cleanup.policy": "compact"}


@pytest.mark.parametrize(
    ("given", "key", "strong", "weak", "action"),
    [
        ({}, "retention.bytes", 1 << 30, 1 << 29, "shrink-retention"),
        ({}, "cleanup.policy", "delete", "compact", "shrink-retention"),
        ({}, "cleanup.policy", "compact", "compact,delete", "shrink-retention"),
        ({}, "message.timestamp.type", "LogAppendTime", "CreateTime", "shrink-retention"),
        ({}, "message.timestamp.before.max.ms", DAY, 9 * DAY, "shrink-retention"),
        (COMPACTED, "delete.retention.ms", 2 * DAY, DAY, "shrink-retention"),
        (COMPACTED, "min.compaction.lag.ms", DAY, 0, "shrink-retention"),
        (COMPACTED, "max.compaction.lag.ms", 2 * DAY, DAY, "shrink-retention"),
        (COMPACTED, "min.cleanable.dirty.ratio", 0.5, 0.01, "shrink-retention"),
        ({}, "min.insync.replicas", 2, 1, "weaken-replication"),
        ({}, "unclean.leader.election.enable", "false", "true", "weaken-replication"),
        ({}, "flush.messages", 1, 2, "weaken-replication"),
        ({}, "flush.ms", 1000, 1001, "weaken-replication"),
    ],
)
def test_each_setting_moves_one_way(kafka, admin, given, key, strong, weak, action):
    topic = kafka.create_topic(config={**given, key: strong}, replicas=1)
    assert_refused(admin.set(topic, key, weak), key, strong, weak, action)
    assert_setting(kafka, topic, key, strong)
    if weak != "compact":  # neither word is stronger than the other
        other = kafka.create_topic(config={**given, key: weak}, replicas=1)
        assert_passed(admin.set(other, key, strong))


def test_what_loses_nothing_passes(guarded, admin, topic):
    assert_passed(admin.set(topic, "compression.type", "zstd"))
    assert_passed(admin.set(topic, "delete.retention.ms", 1))  # the topic is not compacted
    assert_passed(admin.set(topic, "segment.ms", 600_000))
    assert [audited(guarded, resource=topic, key="segment.ms", verdict="audited")] == audit(
        guarded, resource=topic
    )


def test_append_and_subtract(kafka, admin):
    topic = kafka.create_topic(config={"cleanup.policy": "compact,delete"}, replicas=1)
    assert_passed(admin.edit(topic, ("cleanup.policy", APPEND, "compact")))
    assert_passed(admin.edit(topic, ("cleanup.policy", SUBTRACT, "delete")))
    assert_refused(admin.edit(topic, ("cleanup.policy", APPEND, "delete")), "retention.ms at")
    assert_setting(kafka, topic, "cleanup.policy", "compact")


def test_subtract_works_on_a_value_that_was_stored_with_spaces(kafka, guarded, admin):
    """Kafka itself reports success, and takes nothing away."""
    topic = kafka.create_topic(config={"cleanup.policy": "compact, delete"}, replicas=1)
    assert_passed(admin.edit(topic, ("cleanup.policy", SUBTRACT, "delete")))
    assert_setting(kafka, topic, "cleanup.policy", "compact")
    assert_refused(admin.edit(topic, ("cleanup.policy", APPEND, "delete")), "from compact to")
    assert not audit(guarded, resource=topic, verdict="drift")


@pytest.mark.parametrize("spelling", ["+1000", "0001000", " 1000\t", "\x001000", "-0"])
def test_a_value_is_read_as_the_broker_reads_it(admin, topic, spelling):
    assert_refused(admin.set(topic, "retention.ms", spelling), "would go from")


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("retention.ms", "١٠٠٠"),
        ("retention.ms", "１０００"),
        ("min.cleanable.dirty.ratio", "0x1p-9"),
    ],
)
def test_a_value_that_only_the_broker_can_read_is_refused(kafka, admin, topic, key, value):
    with Admin(kafka.bootstrap) as direct:
        assert_passed(direct.set(topic, key, value, validate=True))
    assert_refused(admin.set(topic, key, value), "cannot be read with certainty", key)


def test_an_invalid_change_gets_the_broker_s_error_once_it_may_be_sent(guarded, admin, topic):
    assert_refused(admin.set(topic, "retention.ms", "1e3"), "cannot be read")
    assert admin.set(topic, "max.message.bytes", None).error == INVALID_REQUEST
    edits = ("retention.ms", SET, 1), ("bogus", SET, 1)
    follow_advice(guarded, admin.edit(topic, *edits))
    assert admin.edit(topic, *edits).error == INVALID_CONFIG
    assert admin.set(unique(), "retention.ms", 1).error == UNKNOWN_TOPIC_OR_PARTITION


@pytest.mark.parametrize("how", EVERY_VERSION, ids=str)
def test_a_refusal_spoils_no_other_item(kafka, admin, topic, how):
    first, last = kafka.create_topic(replicas=1), kafka.create_topic(replicas=1)
    changes = [((TOPIC, name), [("retention.ms", SET, 10 * DAY)]) for name in (first, topic, last)]
    rows = admin.configure(changes, **how)
    assert [row.error for row in rows.values()] == [OK, POLICY_VIOLATION, OK]
    for name, days in ((first, 10), (topic, 14), (last, 10)):
        assert_setting(kafka, name, "retention.ms", days * DAY)


@pytest.mark.parametrize("values", [(1, 20 * DAY), (20 * DAY, 1)])
def test_a_resource_named_twice_changes_nothing(kafka, admin, topic, values):
    changes = [((TOPIC, topic), [("retention.ms", SET, value)]) for value in values]
    assert admin.configure(changes)[TOPIC, topic].error == INVALID_REQUEST
    assert admin.edit(topic, *[("retention.ms", SET, value) for value in values]).error != OK
    assert_setting(kafka, topic, "retention.ms", 14 * DAY)


def test_validate_only_gets_the_verdict_and_spends_nothing(kafka, guarded, admin, topic):
    follow_advice(guarded, admin.set(topic, "retention.ms", DAY, validate=True))
    for _ in range(2):
        assert_passed(admin.set(topic, "retention.ms", DAY, validate=True))
    assert_setting(kafka, topic, "retention.ms", 14 * DAY)
    assert_passed(admin.set(topic, "retention.ms", 30 * DAY, validate=True))
    assert_passed(admin.set(topic, "retention.ms", DAY))
    assert_setting(kafka, topic, "retention.ms", DAY)


def test_a_lagging_broker_does_not_undo_a_raise(kafka, guarded):
    topic = kafka.create_topic(config={"retention.ms": DAY}, replicas=1)
    brokers = [Admin(guarded.broker_address(node)) for node in kafka.brokers()]
    for step in range(12):
        assert_passed(brokers[step % 3].set(topic, "retention.ms", (30 + step) * DAY))
        assert_refused(brokers[(step + 1) % 3].set(topic, "retention.ms", (29 + step) * DAY + 1))

    # No broker can be made to lag at will, but this is what one would show.
    with Admin(kafka.bootstrap) as direct:
        assert_passed(direct.set(topic, "retention.ms", DAY))
    catch_up(kafka)
    assert_refused(brokers[0].set(topic, "retention.ms", 7 * DAY), "(41 d) to")
    assert_passed(brokers[0].set(topic, "retention.ms", 41 * DAY))
    for broker in brokers:
        broker.close()


@pytest.mark.quick
def test_an_approval_is_for_one_change_once(kafka, guarded, admin, topic):
    follow_advice(guarded, admin.set(topic, "retention.ms", 7 * DAY))
    assert_refused(admin.set(topic, "retention.ms", 1))
    assert_refused(admin.edit(topic, ("retention.ms", SET, 7 * DAY), ("retention.bytes", SET, 1)))
    assert_passed(admin.set(topic, "retention.ms", 7 * DAY))
    assert_setting(kafka, topic, "retention.ms", 7 * DAY)
    line = audited(guarded, resource=topic, verdict="approved")
    assert (line["old"], line["new"]) == (str(14 * DAY), str(7 * DAY))

    assert_passed(admin.set(topic, "retention.ms", 14 * DAY))
    assert_refused(admin.set(topic, "retention.ms", 7 * DAY))


def test_an_approval_ahead_of_time(kafka, guarded, admin, topic):
    approve(guarded, "shrink-retention", "--topic", topic, "--to", "retention.ms=7d")
    assert_refused(admin.set(topic, "retention.ms", 1))
    assert_refused(
        admin.set(kafka.create_topic(config={"retention.ms": -1}), "retention.ms", 7 * DAY)
    )
    assert_passed(admin.edit(topic, ("retention.ms", DELETE, None)))
    assert_setting(kafka, topic, "retention.ms", 7 * DAY)


def test_an_override_lets_one_kind_of_change_through(kafka, guarded, admin):
    topic = kafka.create_topic(config={"min.insync.replicas": 2})
    words = ["--match", topic[:-1] + "*", "--actions", "shrink-retention", "--reason", "disk"]
    guarded.cli("override", *words)
    for hours in (3, 2):
        assert_passed(admin.set(topic, "retention.ms", hours * 3_600_000))
    assert_refused(admin.set(topic, "min.insync.replicas", 1))
    assert audited(guarded, resource=topic, verdict="overridden")["reason"] == "disk"


def test_a_refusal_waits_behind_an_earlier_fetch(kafka, guarded, topic):
    with leader_of(guarded.bootstrap, topic) as leader:
        leader.send(messages.fetch_request(topic, max_wait_ms=1000))
        leader.send(config_request(44, 1, [((TOPIC, topic), [("retention.ms", SET, 1)])], False))
        leader.send(messages.metadata_request())
        assert messages.parse_fetch(leader.receive()).error == OK
        assert b"holdfast refused" in leader.receive().data
        assert messages.parse_metadata(leader.receive()).brokers
