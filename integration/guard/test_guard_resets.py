"""A commit from no member, to a group whose consumers subscribe, is a reset of its offsets."""

from contextlib import closing

import pytest
from confluent_kafka import Consumer, Producer, TopicPartition

from integration.guard.checks import approve, audit, audited, follow_advice, refusal_in_audit
from integration.harness import run_kafka_tool, unique, wait_until
from integration.harness.admin_requests import OK, Admin
from integration.harness.errors import (
    GROUP_AUTHORIZATION_FAILED,
    POLICY_VIOLATION,
)
from integration.harness.wire import Writer

RULES = {"policy": {"rules": [{"groups": "settlement-*", "refuse": ["reset-offsets"]}]}}


@pytest.fixture(scope="module")
def guarded(kafka, module_holdfast):
    return module_holdfast(kafka, RULES)


@pytest.fixture(scope="module")
def topic(kafka):
    name = kafka.create_topic()
    kafka.produce(name, [b"record"] * 1000)
    return name


def subscriber(config, group, topic, protocol="classic"):
    """A member that has committed offset 10."""
    own = {"group.id": group, "group.protocol": protocol, "enable.auto.commit": False}
    consumer = Consumer({**config, **own, "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    wait_until(lambda: consumer.poll(0.1), "a record")
    consumer.commit(offsets=[TopicPartition(topic, 0, 10)], asynchronous=False)
    return closing(consumer)


def stopped_group(holdfast, topic, prefix, protocol="classic"):
    group = unique(prefix)
    with subscriber({"bootstrap.servers": holdfast.bootstrap}, group, topic, protocol):
        return group


class Committer(Admin):
    """Commits partition 0 as no member, at the group's coordinator."""

    def __init__(self, bootstrap, group, login=None):
        super().__init__(bootstrap)
        if not login:
            address = wait_until(lambda: self.find_coordinator(group), "a coordinator")
            self.close()
            super().__init__(address)
        self.api_versions()
        if login:
            self.log_in(*login)
        self.group = group

    def commit(self, topic, offset, version=8, member=""):
        body = Writer(version >= 8).string(self.group).int32(-1).string(member)
        body.string(None) if version >= 7 else body.int64(-1)
        body.count(1).raw(topic) if version >= 10 else body.count(1).string(topic)
        body.count(1).int32(0).int64(offset).raw(b"\xff" * 4 * (version >= 6)).string("")
        answer = self.ask(8, version, body.tags().tags(), throttled=version >= 3)
        assert answer.count() == 1
        answer.raw(16) if version >= 10 else answer.string()
        assert (answer.count(), answer.int32()) == (1, 0)
        return answer.int16()

    def commit_in_transaction(self, topic, offset, version):
        """As a producer that the broker does not know, so it never succeeds."""
        body = Writer(version >= 3).string(unique()).string(self.group).int64(1 << 40).int16(0)
        if version >= 3:
            body.int32(-1).string("").string(None)
        body.count(1).string(topic).count(1).int32(0).int64(offset).int32(-1).string("")
        answer = self.ask(28, version, body.tags().tags())
        answer.count(), answer.string(), answer.count(), answer.int32()
        return answer.int16()

    def position(self, topic):
        body = Writer().string(self.group).count(1).string(topic).count(1).int32(0)
        answer = self.ask(9, 3, body)
        answer.count(), answer.string(), answer.count(), answer.int32()
        return answer.int64()


def test_the_tool_is_refused_until_its_reset_is_approved(guarded, topic):
    group = stopped_group(guarded, topic, "settlement")
    words = ["--bootstrap-server", guarded.bootstrap, "--group", group, "--topic", topic]
    words += ["--reset-offsets", "--to-latest", "--execute"]
    with Committer(guarded.bootstrap, group) as committer:
        said = run_kafka_tool("consumer-groups", *words, check=False)
        assert committer.position(topic) == 10
        assert "policy" in (said.stdout + said.stderr).lower()
        line = audited(guarded, resource=group, verdict="refused")
        assert (line["old"], line["new"]) == (f"{topic}:0=10", f"{topic}:0=1000")
        assert "skips 990 records" in line["text"] and "settlement-*" in line["rule"]

        follow_advice(guarded, refusal_in_audit(guarded, resource=group))
        assert committer.commit(topic, 999) == POLICY_VIOLATION
        assert committer.commit(topic, 1000) == OK
        assert audited(guarded, resource=group, verdict="approved")["result"] == "done"
        assert committer.commit(topic, 10) == POLICY_VIOLATION
        assert committer.position(topic) == 1000


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_a_reset_is_audited_with_what_it_skips_or_repeats(guarded, topic, protocol):
    group = stopped_group(guarded, topic, "plain", protocol)
    with Committer(guarded.bootstrap, group) as committer:
        assert [committer.commit(topic, offset) for offset in (10, 700, 200)] == [OK] * 3
    back = audited(guarded, resource=group, new=f"{topic}:0=200")
    assert (back["verdict"], back["action"], back["result"]) == ("audited", "reset-offsets", "done")
    assert "skips 0 records and repeats 500" in back["text"]
    assert "skips 690 records" in audited(guarded, resource=group, new=f"{topic}:0=700")["text"]
    assert len(audit(guarded, resource=group)) == 2


def test_every_form_of_a_reset_is_refused(guarded, topic):
    group = stopped_group(guarded, topic, "settlement", "consumer")
    with Committer(guarded.bootstrap, group) as committer:
        topic_id = committer.metadata([topic]).topics[0].topic_id
        assert committer.commit(topic, 20, version=2) == POLICY_VIOLATION
        assert committer.commit(topic, 21, member="made-up") == POLICY_VIOLATION
        assert committer.commit(topic_id, 22, version=10) == POLICY_VIOLATION
        assert committer.commit_in_transaction(topic, 23, version=2) == POLICY_VIOLATION
        assert committer.commit_in_transaction(topic, 24, version=3) == POLICY_VIOLATION
        assert committer.position(topic) == 10
    for offset in range(20, 25):
        assert audited(guarded, resource=group, new=f"{topic}:0={offset}")["old"].endswith("=10")


def test_a_group_that_nobody_subscribes_to_commits_freely(guarded, topic):
    """Flink and Spark assign partitions to themselves, and MirrorMaker uses the admin client."""
    group = unique("settlement")
    config = {"bootstrap.servers": guarded.bootstrap, "group.id": group}
    with closing(Consumer(config)) as job, Committer(guarded.bootstrap, group) as mirror:
        job.assign([TopicPartition(topic, 0, 0)])
        for offset in (5, 900, 7):
            job.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)
        assert (mirror.commit(topic, 400), mirror.position(topic)) == (OK, 400)
    marker = stopped_group(guarded, topic, "plain")
    with Committer(guarded.bootstrap, marker) as committer:
        assert committer.commit(topic, 0) == OK
    audited(guarded, resource=marker)
    assert not audit(guarded, resource=group)


def test_members_commit_as_before_also_in_transactions(guarded, topic):
    group, config = unique("settlement"), {"bootstrap.servers": guarded.bootstrap}
    producer = Producer({**config, "transactional.id": unique()})
    producer.init_transactions(60)
    with subscriber(config, group, topic) as member, Committer(guarded.bootstrap, group) as other:
        producer.begin_transaction()
        offsets = [TopicPartition(topic, 0, 500)]
        producer.send_offsets_to_transaction(offsets, member.consumer_group_metadata(), 60)
        producer.commit_transaction(60)
        wait_until(lambda: other.position(topic) == 500, "the transaction's offset")
        assert other.commit_in_transaction(topic, 600, version=2) != POLICY_VIOLATION
        assert not guarded.logs("judged a change", group=group)
        assert other.commit_in_transaction(topic, 600, version=3) == POLICY_VIOLATION


def test_a_job_that_took_a_group_over_does_not_flood_the_audit_log(guarded, topic):
    group = stopped_group(guarded, topic, "plain")
    with Committer(guarded.bootstrap, group) as job:
        assert {job.commit(topic, offset) for offset in range(11, 111)} == {OK}
        assert job.commit(topic, 0) == OK
    assert "repeats 110" in audited(guarded, resource=group, new=f"{topic}:0=0")["text"]
    wait_until(lambda: sum(line.get("count", 1) for line in audit(guarded, resource=group)) == 101)
    assert len(audit(guarded, resource=group)) == 12


def test_a_client_without_the_right_learns_and_spends_nothing(secure_kafka, start_holdfast):
    listener = "SASL_PLAINTEXT"
    upstream = {"credentials": secure_kafka.credentials("holdfast", listener)}
    holdfast = start_holdfast(secure_kafka.address(listener), {**RULES, "upstream": upstream})
    topic, group = secure_kafka.create_topic(), unique("settlement")
    secure_kafka.produce(topic, [b"record"] * 20)
    with subscriber(secure_kafka.client_config(), group, topic):
        secure_kafka.allow("alice", ["read"], topic=topic, group=group)
        secure_kafka.allow("bob", ["describe"], topic=topic, group=group)

    def reset(user):
        with Committer(holdfast.bootstrap, group, (user, secure_kafka.password(user))) as client:
            return client.commit(topic, 20)

    assert [reset(user) for user in ("alice", "bob", "nobody")] == [POLICY_VIOLATION] + [
        GROUP_AUTHORIZATION_FAILED
    ] * 2
    approve(holdfast, "reset-offsets", "--group", group)
    assert [reset(user) for user in ("bob", "nobody", "alice")] == [
        GROUP_AUTHORIZATION_FAILED
    ] * 2 + [OK]
    audited(holdfast, verdict="approved")
    assert {
        line["principal"] for line in audit(holdfast, action="reset-offsets", api="OffsetCommit")
    } == {"alice"}
