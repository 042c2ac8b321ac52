"""Redpanda's settings, on a scripted broker that describes them as Redpanda's source does.

It has one partition of three replicas in each topic, and carries out no change.
"""

import pytest

from integration.guard.checks import assert_passed, assert_refused, audit, follow_advice
from integration.harness import Operator, scripted
from integration.harness.admin_requests import BROKER, CLUSTER, DELETE, SET, TOPIC, Admin
from integration.harness.api_keys import DESCRIBE_CONFIGS, INCREMENTAL_ALTER_CONFIGS, METADATA
from integration.harness.support import DAY
from integration.harness.wire import Reader, Writer

ON_TOPIC, STATIC, DEFAULT = 1, 4, 5
NO_LIMIT = 2**64 - 1

# Each entry has its value, and the property's own name with its value and its default.
BROKER_ENTRIES = {
    "log.retention.ms": (30 * DAY, "log_retention_ms", 7 * DAY),
    "log.retention.bytes": (NO_LIMIT, "retention_bytes", NO_LIMIT),
    "num.partitions": (1, "default_topic_partitions", 1),
}
INHERITED = {
    "cleanup.policy": "delete",
    "retention.ms": 30 * DAY,
    "retention.bytes": -1,
    "delete.retention.ms": -1,
    "segment.ms": 14 * DAY,
    "message.timestamp.type": "LogAppendTime",
    "write.caching": "false",
    "flush.ms": 100,
    "flush.bytes": 262144,
    "redpanda.remote.write": "false",
    "retention.local.target.ms": DAY,
}
TOPICS = {
    "plain": {},
    "compacted": {"cleanup.policy": "compact", "retention.ms": 40 * DAY},
    "cached": {"write.caching": "true"},
    "synced": {"write.caching": "false"},
    "tiered": {"redpanda.remote.write": "true", "redpanda.remote.read": "true"},
}


class Redpanda(scripted.ScriptedBroker):
    def __init__(self, broker_entries, inherited):
        super().__init__()
        self.broker_entries, self.inherited = broker_entries, inherited
        self.versions |= {METADATA: (0, 7), DESCRIBE_CONFIGS: (0, 2)}
        self.versions[INCREMENTAL_ALTER_CONFIGS] = (0, 0)
        self.edits = []

    def behave(self, session, request):
        handlers = {
            METADATA: self.metadata,
            DESCRIBE_CONFIGS: self.describe,
            INCREMENTAL_ALTER_CONFIGS: self.alter,
        }
        if request.key not in handlers:
            return super().behave(session, request)
        body = Writer().int32(0)
        handlers[request.key](Reader(request.body), body)
        return session.send(request.answer(bytes(body)))

    def metadata(self, asked, body):
        count = asked.int32()
        names = list(TOPICS) if count < 0 else [asked.string() for _ in range(count)]
        body.count(1).int32(1).string("127.0.0.1").int32(self.port).string(None)
        body.string(scripted.CLUSTER_ID).int32(1).count(len(names))
        for name in names:
            body.int16(0 if name in TOPICS else 3).string(name).int8(0).count(name in TOPICS)
            if name in TOPICS:
                body.int16(0).int32(0).int32(1).int32(0)
                body.array([1, 2, 3], body.int32).array([1, 2, 3], body.int32).count(0)

    def entries(self, kind, name):
        if kind == BROKER:
            for key, (value, own_name, default) in self.broker_entries.items():
                synonyms = [(own_name, value, STATIC)] * (value != default)
                synonyms.append((own_name, default, DEFAULT))
                yield key, value, synonyms[0][2], synonyms
        else:
            for key, value in (self.inherited | TOPICS[name]).items():
                yield key, value, ON_TOPIC if key in TOPICS[name] else DEFAULT, []

    def describe(self, asked, body):
        resources = asked.array(lambda: (asked.int8(), asked.string(), asked.int32()))
        body.count(len(resources))
        for kind, name, _ in resources:
            entries = list(self.entries(kind, name))
            body.int16(0).string(None).int8(kind).string(name).count(len(entries))
            for key, value, source, synonyms in entries:
                body.string(key).string(str(value)).int8(0).int8(source).int8(0)
                body.array(synonyms, lambda s: body.string(s[0]).string(str(s[1])).int8(s[2]))

    def alter(self, asked, body):
        count = asked.count()
        body.count(count)
        for _ in range(count):
            kind, name = asked.int8(), asked.string()
            self.edits += asked.array(lambda: (asked.string(), asked.int8(), asked.string()))
            body.int16(0).string(None).int8(kind).string(name)


@pytest.fixture(scope="module")
def broker():
    with Redpanda(BROKER_ENTRIES, INHERITED) as scripted_broker:
        yield scripted_broker


@pytest.fixture(scope="module")
def guarded(broker, module_holdfast):
    return module_holdfast(broker.address)


@pytest.mark.parametrize(
    ("on", "key", "value", "words"),
    [
        ("plain", "retention.ms", 8 * DAY, "(30 d) to 691200000 (8 d)"),
        ("plain", "replication.factor", 1, "replication.factor would go from 3 to 1"),
        ("plain", "replication.factor", "0x1", "not a plain count"),
        ("plain", "write.caching", "true", "from false to true [weaken-replication"),
        ("plain", "message.timestamp.type", "CreateTime", "from LogAppendTime"),
        ("cached", "flush.bytes", 1 << 30, "flush.bytes would go from 262144"),
        ("cached", "flush.ms", 60000, "flush.ms would go from 100"),
        ("synced", "write.caching", None, "to a default that the brokers do not report"),
        ("compacted", "cleanup.policy", None, "to a default that the brokers do not report"),
        ("compacted", "retention.ms", None, "(40 d) to 2592000000 (30 d)"),
        ("compacted", "delete.retention.ms", 2 * DAY, "from -1 to"),
        ("tiered", "redpanda.remote.write", "false", "from true to false"),
        ("tiered", "redpanda.remote.read", "false", "from true to false"),
        ("tiered", "retention.local.target.ms", 1000, "(1 d) to 1000"),
        (CLUSTER, "log_retention_ms", 8 * DAY, "(30 d) to 691200000 (8 d) on topics that inherit"),
        (CLUSTER, "delete_retention_ms", 8 * DAY, "(30 d) to 691200000 (8 d)"),
        (CLUSTER, "log_retention_ms", None, "(30 d) to 604800000 (7 d)"),
        (CLUSTER, "log_retention_ms", f"0{31 * DAY}", "cannot be read with certainty"),
        (CLUSTER, "retention_bytes", 1 << 30, "from -1 (unlimited) to 1073741824"),
        (CLUSTER, "write_caching_default", "true", "write.caching would go from false to true"),
        (CLUSTER, "log_cleanup_policy", "compact", "from delete to compact"),
        (CLUSTER, "log.cleanup.policy", "compact", "from delete to compact"),
        (CLUSTER, "log_message_timestamp_type", None, "a default that the brokers do not report"),
    ],
)
def test_a_weaker_setting_is_refused_and_never_sent(broker, admin, on, key, value, words):
    operation = DELETE if value is None else SET
    assert_refused(admin.edit(on, (key, operation, value), version=0), words)
    assert (key, operation, None if value is None else str(value)) not in broker.edits


@pytest.mark.parametrize(
    ("on", "key", "value"),
    [
        ("plain", "retention.ms", 30 * DAY),
        ("plain", "replication.factor", 5),
        ("plain", "flush.bytes", 1 << 30),
        ("plain", "min.insync.replicas", 1),
        ("cached", "write.caching", None),
        (CLUSTER, "log_retention_ms", -1),
        (CLUSTER, "retention_bytes", "null"),
        (CLUSTER, "write_caching_default", "disabled"),
    ],
)
def test_what_loses_nothing_passes(admin, on, key, value):
    edit = (key, DELETE if value is None else SET, value)
    assert_passed(admin.edit(on, edit, version=0, validate=True))


def test_the_ledger_has_the_values_that_the_topic_reports(guarded):
    inherited = Operator(guarded).record("plain")["inherited"]
    assert (inherited["retention.ms"], inherited["flush.ms"]) == (str(30 * DAY), "100")
    assert not audit(guarded, verdict="drift")


def test_a_retention_that_nothing_reports_is_unknown(start_holdfast):
    only_counts = {"num.partitions": BROKER_ENTRIES["num.partitions"]}
    with Redpanda(only_counts, {"cleanup.policy": "delete"}) as silent:
        holdfast = start_holdfast(silent.address)
        assert Operator(holdfast).record("plain")["inherited"]["retention.ms"] == "unknown"
        with Admin(holdfast.bootstrap) as admin:
            refusal = admin.set((TOPIC, "plain"), "retention.ms", 8 * DAY, version=0)
            assert_refused(refusal, "from a default that the brokers do not report to 691200000")
            assert_passed(admin.set("plain", "retention.ms", -1, version=0, validate=True))
            follow_advice(holdfast, refusal)
            assert_passed(admin.set("plain", "retention.ms", 8 * DAY, version=0))
        holdfast.stop()


def test_kafka_does_not_know_redpanda_s_names(kafka, holdfast):
    """Kafka stores a default that it does not know, so that one must not hide a real one."""
    kafka.create_topic(replicas=1)
    edits = [("log.retention.ms", SET, DAY), ("log_retention_ms", SET, -1)]
    with Admin(holdfast.bootstrap) as admin:
        assert_refused(admin.edit(CLUSTER, *edits, validate=True), "to 86400000 (1 d)")
        assert_passed(admin.set(CLUSTER, "log_retention_ms", 1, validate=True))
