"""The harness itself, against Kafka alone: other tests' verdicts rest on it."""

import ssl

import pytest
from confluent_kafka import Producer

from integration.harness import Holdfast, LogLine, Metrics, PortBlock, raw, secure, unique
from integration.harness.errors import TOPIC_AUTHORIZATION_FAILED


def test_port_blocks_never_overlap():
    blocks = [PortBlock(count) for count in [20, 45, 100] * 10]
    ports = [block[index] for block in blocks for index in range(block.count)]
    for block in blocks:
        block.release()
    assert len(set(ports)) == len(ports)
    assert max(ports) < 32768


def test_log_fields_are_unescaped():
    assert LogLine(r'level=warn msg="a \"b\" c=d\n" n=3') == {
        "level": "warn",
        "msg": 'a "b" c=d\n',
        "n": "3",
    }


def test_a_misspelt_metric_is_not_zero():
    metrics = Metrics('# TYPE idle counter\nsent{to="a",ok="1"} 2\nsent{to="b",ok="1"} 3\n')
    assert (metrics.value("sent"), metrics.value("sent", to="b"), metrics.value("idle")) == (
        5,
        3,
        0,
    )
    with pytest.raises(AssertionError, match="no metric"):
        metrics.value("snet")


@pytest.mark.parametrize(
    ("ending", "complaint"),
    [("echo '==1==ERROR: LeakSanitizer: detected' >&2", "LeakSanitizer"), ("exit 3", "with 3")],
)
def test_an_unclean_end_fails_the_test(tmp_path, monkeypatch, ending, complaint):
    with Holdfast(tmp_path, None) as process:
        monkeypatch.setattr(process, "command", lambda: ["sh", "-c", ending])
        with pytest.raises(AssertionError, match="exited"):
            process.start()
        with pytest.raises(AssertionError, match=complaint):
            process.stop()


@pytest.mark.parametrize(("produce", "fetch"), [(3, 11), (8, 12), (9, 13), (13, 17)])
def test_raw_messages_agree_with_a_real_client(kafka, produce, fetch):
    topic = kafka.create_topic()
    kafka.produce(topic, [b"first"])
    with raw.connect_to_leader(kafka.bootstrap, topic) as leader:
        topic_id = leader.metadata([topic]).topics[0].topic_id
        produced = leader.produce(
            topic_id if produce >= 13 else topic, [b"x" * 300], version=produce
        )
        fetched = leader.fetch(topic_id if fetch >= 13 else topic, version=fetch)
        assert leader.metadata([topic], produce).brokers == kafka.brokers()
    assert (produced.error, produced.offset) == (0, 1)
    assert fetched.values == [b"first", b"x" * 300]
    assert [record.value() for record in kafka.read_all(topic)] == fetched.values


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [("SASL_SSL", mechanism) for mechanism in secure.MECHANISMS] + [("MTLS", "")],
)
def test_each_login_is_known_to_the_authorizer(secure_kafka, listener, mechanism):
    allowed, forbidden = secure_kafka.create_topic(), secure_kafka.create_topic()
    secure_kafka.allow("alice", ["write"], topic=allowed)
    config = secure_kafka.credentials("alice", listener, mechanism)
    client = Producer({"bootstrap.servers": secure_kafka.address(listener), **config})
    assert client.list_topics(allowed, 30).topics[allowed].error is None
    error = client.list_topics(forbidden, 30).topics[forbidden].error
    assert error.code() == TOPIC_AUTHORIZATION_FAILED


def test_sessions_expire_on_the_reauthentication_listener_alone(secure_kafka):
    tls = ssl.create_default_context(cafile=secure_kafka.authority.cert)
    with raw.Connection(secure_kafka.address("REAUTH")) as connection:
        assert connection.log_in("bob", secure.password("bob")) == secure.REAUTH_MS
    with raw.Connection(secure_kafka.address("SASL_SSL"), tls=tls) as connection:
        assert connection.log_in("bob", secure.password("bob")) == 0


def test_a_revoked_right_is_gone(secure_kafka):
    topic = secure_kafka.create_topic(unique())
    acls = secure_kafka.allow("carol", ["describe"], topic=topic)
    with raw.Connection(secure_kafka.address("SASL_PLAINTEXT")) as connection:
        connection.log_in("carol", secure.password("carol"))
        assert connection.metadata([topic]).topics[0].error == 0
        secure_kafka.revoke(acls)
        assert connection.metadata([topic]).topics[0].error == TOPIC_AUTHORIZATION_FAILED
