"""upstream.relay_credentials: whom holdfast logs in for, and what its logins leave undisturbed."""

import time

import pytest
import yaml

from integration.harness import messages, raw, run_holdfast, run_kafka_tool
from integration.harness.admin_requests import SET, TOPIC, config_request
from integration.harness.api_keys import INCREMENTAL_ALTER_CONFIGS
from integration.harness.errors import POLICY_VIOLATION, TOPIC_AUTHORIZATION_FAILED
from integration.harness.observe import client_tls, closing_for, reload, serving, wait_for_metric
from integration.harness.secure import REAUTH_MS, password
from integration.harness.support import DAY
from integration.security import logins

LOGINS = "holdfast_logins_total"


def sasl(user, mechanism="SCRAM-SHA-256"):
    return {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": password(user)}


def config(relay, **more):
    """Its own credentials may do everything, so any use of them for a client would show."""
    return {"upstream": {"credentials": sasl("admin"), "relay_credentials": relay}, **more}


@pytest.fixture(scope="module")
def topics(secure_kafka):
    """By the one user who may write to each."""
    owned = {user: secure_kafka.create_topic() for user in ("alice", "bob")}
    for user, topic in owned.items():
        secure_kafka.allow(user, ["write", "read"], topic=topic)
    return owned


@pytest.fixture
def start(secure_kafka, start_holdfast):
    return lambda settings, listener="SASL_PLAINTEXT": start_holdfast(
        secure_kafka.address(listener), settings
    )


def broker_sees(connection, topics):
    errors = {user: connection.produce(topic, [b"x"]).error for user, topic in topics.items()}
    assert set(errors.values()) <= {0, TOPIC_AUTHORIZATION_FAILED}
    return [user for user, error in errors.items() if error == 0]


def test_a_client_is_logged_in_for_unless_it_logs_in_itself(start, topics):
    relay = start(config(sasl("alice")))
    for greetings in range(3):
        with raw.Connection(relay.broker_address(1)) as client:
            if greetings == 2:  # as a client that is newer than the broker begins
                client.call(messages.api_versions_request(99))
            for _ in range(greetings):
                assert client.api_versions()
            assert broker_sees(client, topics) == ["alice"]
    with raw.Connection(relay.bootstrap) as client:
        client.api_versions()
        client.log_in("bob", password("bob"))
        assert broker_sees(client, topics) == ["bob"]
    with raw.Connection(relay.bootstrap) as client:
        with pytest.raises(PermissionError):
            client.log_in("bob", "wrong")
        with pytest.raises(ConnectionError):
            broker_sees(client, topics)
    assert relay.metric(LOGINS, login="relay", outcome="accepted") == 3

    with raw.Connection(relay.bootstrap) as client:
        client.metadata()
        late = closing_for(relay, "refused", "began a login after other requests")
        with late, pytest.raises(ConnectionError):
            logins.handshake(client, "PLAIN", 1)
    doctor = run_holdfast("doctor", "--config", relay.config_file, "--upstream", relay.upstream)
    assert "relay login" in doctor.stdout


def test_a_refused_login_is_named_and_a_reload_replaces_it(start, topics):
    relay = start(config(sasl("alice") | {"sasl.password": "hunter2"}))
    advice = "check sasl.username and sasl.password under upstream.relay_credentials"
    with (
        closing_for(relay, "login", advice),
        raw.Connection(relay.bootstrap) as client,
        pytest.raises(ConnectionError),
    ):
        client.metadata()
    assert advice in relay.cli("status").stdout
    assert "hunter2" not in relay.log_text()

    reload(relay, config(sasl("alice")))
    with raw.Connection(relay.bootstrap) as early:
        assert broker_sees(early, topics) == ["alice"]
        assert relay.api("status")["login"]["warnings"] == []
        reload(relay, config(sasl("bob", "PLAIN")))
        assert early.wait_closed() == b""
    with raw.Connection(relay.bootstrap) as late:
        assert broker_sees(late, topics) == ["bob"]


def test_renewals_keep_the_order_of_pipelined_requests(secure_kafka, start):
    relay, topic = start(config(sasl("alice")), "REAUTH"), secure_kafka.create_topic()
    secure_kafka.allow("alice", ["write", "read"], topic=topic)
    values = []
    with raw.Connection(relay.broker_address(1)) as client:
        end = time.monotonic() + 2 * REAUTH_MS / 1000
        while time.monotonic() < end:
            for acks, size in (0, 10), (-1, 100_000), (0, 100_000), (1, 10), (1, 100_000):
                values.append(str(len(values)).encode().ljust(size))
                request = messages.produce_request(topic, values[-1:], acks=acks)
                client.send(request, answered=acks != 0)
            client.send(messages.fetch_request(topic, len(values), max_wait_ms=100))
            offsets = [messages.parse_produce(client.receive(), 9).offset for _ in range(3)]
            assert offsets == [len(values) - 4, len(values) - 2, len(values) - 1]
            assert messages.parse_fetch(client.receive(), 12).error == 0
    assert relay.metric(LOGINS, login="relay", outcome="accepted") >= 3
    assert [record.value() for record in secure_kafka.read_all(topic)] == values


def test_the_guards_own_requests_wait_for_a_renewal(secure_kafka, start):
    """Behind a long poll, the guard is nearly always in the middle of asking the broker."""
    relay, topic = start(config(sasl("alice")), "REAUTH"), secure_kafka.create_topic()
    secure_kafka.allow("alice", ["all"], topic=topic)
    cut = [((TOPIC, topic), [("retention.ms", SET, DAY)])]
    with raw.Connection(relay.broker_address(1)) as client:
        while relay.metric(LOGINS, login="relay", outcome="accepted") < 4:
            client.send(messages.fetch_request(topic, 0, max_wait_ms=300))
            client.send(config_request(INCREMENTAL_ALTER_CONFIGS, 1, cut, False))
            assert messages.parse_fetch(client.receive(), 12).error == 0
            response = client.receive()
            _, count, error = response.int32(), response.count(), response.int16()
            assert (count, error) == (1, POLICY_VIOLATION)


def test_the_java_client_needs_no_settings_for_a_broker_with_tls_and_sasl(secure_kafka, start):
    topic, settings = secure_kafka.create_topic(), config(sasl("alice", "SCRAM-SHA-512"))
    secure_kafka.allow("alice", ["write"], topic=topic)
    settings["upstream"]["tls"] = {"ca": secure_kafka.authority.cert}
    relay = start(settings, "SASL_SSL")
    flags = ("--bootstrap-server", relay.bootstrap, "--topic", topic)
    run_kafka_tool("console-producer", *flags, stdin="paid\n")
    assert [record.value() for record in secure_kafka.read_all(topic)] == [b"paid"]


def test_kept_writes_are_retried_with_the_relays_login_and_never_holdfasts(
    secure_kafka, start, topics
):
    relay = start(config(sasl("alice") | {"sasl.password": "not yet"}))
    with raw.Connection(relay.bootstrap) as client:
        for topic in topics.values():
            client.send(messages.produce_request(topic, [b"kept"], acks=0), answered=False)
        client.wait_closed()
    wait_for_metric(relay, "holdfast_unconfirmed_records", 2)
    reload(relay, config(sasl("alice")))
    wait_for_metric(relay, "holdfast_unconfirmed_records", 0)
    kept = {
        user: [record.value() for record in secure_kafka.read_all(topic)].count(b"kept")
        for user, topic in topics.items()
    }
    assert kept == {"alice": 1, "bob": 0}
    assert relay.metric("holdfast_unheard_failures_total") == 1


def test_a_remote_client_needs_a_certificate(start, topics, authority):
    """The PROXY header makes a client remote."""
    header = b"PROXY TCP4 192.0.2.7 127.0.0.1 40000 9092\r\n"
    relay = start(config(sasl("alice"), proxy_protocol=True))
    with (
        closing_for(relay, "refused", "the rights of upstream.relay_credentials"),
        raw.Connection(relay.bootstrap, preamble=header) as client,
        pytest.raises(ConnectionError),
    ):
        client.metadata()
    with raw.Connection(relay.bootstrap, preamble=header) as client:
        client.log_in("bob", password("bob"))
        assert broker_sees(client, topics) == ["bob"]
    assert relay.metric(LOGINS, login="relay") == 0

    tls = serving(authority.issue("relay")) | {"client_ca": authority.cert}
    relay = start(config(sasl("alice"), proxy_protocol=True, tls=tls))
    shown = client_tls(authority, authority.issue("billing"))
    with raw.Connection(relay.bootstrap, preamble=header, tls=shown) as client:
        assert broker_sees(client, topics) == ["alice"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (config(sasl("alice"), listen="0.0.0.0:9092"), "set tls.client_ca"),
        (config(sasl("alice")) | {"upstream.tls.issuer.certificate": "x"}, "goes by the login"),
        (config(sasl("admin", "PLAIN")), "this is holdfast's own identity"),
        (config({"sasl.mechanism": "PLAIN"}), "sasl.username is missing"),
        (config(sasl("alice") | {"ssl.ca.location": "x"}), "only a SASL login belongs here"),
        (config(sasl("alice") | {"sasl.usrname": "x"}), 'did you mean "sasl.username"'),
    ],
)
def test_check_refuses_what_would_be_unsafe_or_unused(tmp_path, settings, cause):
    (tmp_path / "f").write_text(yaml.safe_dump(settings))
    result = run_holdfast("check", "--upstream", "a:1", "--config", tmp_path / "f", check=False)
    assert result.returncode == 2 and cause in result.stderr, result.stderr
