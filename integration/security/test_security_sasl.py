"""Logins pass through: the broker sees the real principal, and holdfast learns it afterwards."""

import time
from contextlib import ExitStack

import pytest
from confluent_kafka.admin import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from integration.harness import messages, raw, unique, wait_until
from integration.harness.api_keys import SASL_AUTHENTICATE, SASL_HANDSHAKE
from integration.harness.errors import TOPIC_AUTHORIZATION_FAILED, UNSUPPORTED_SASL_MECHANISM
from integration.harness.load import Load
from integration.harness.observe import client_tls, reload, serving
from integration.harness.secure import MECHANISMS, REAUTH_MS, password
from integration.harness.wire import Writer
from integration.security import logins

DEBUG = {"log": {"level": "debug"}}
FRAMINGS = pytest.mark.parametrize("framing", [None, 0, 2], ids=["bare", "v0", "v2"])


@pytest.fixture(scope="module")
def relay(secure_kafka, module_holdfast):
    """Its own credentials may do everything, so any use of them for a client would show."""
    credentials = secure_kafka.credentials("admin", "SASL_PLAINTEXT")
    config = {**DEBUG, "upstream": {"credentials": credentials}}
    return module_holdfast(secure_kafka.address("SASL_PLAINTEXT"), config)


@pytest.fixture(scope="module")
def topics(secure_kafka):
    """By the one user who may write to each."""
    owned = {user: secure_kafka.create_topic() for user in ("alice", "bob")}
    for user, topic in owned.items():
        secure_kafka.allow(user, ["write"], topic=topic)
    return owned


def broker_sees(connection, topics):
    errors = {user: connection.produce(topic, [b"x"]).error for user, topic in topics.items()}
    assert set(errors.values()) <= {0, TOPIC_AUTHORIZATION_FAILED}
    return [user for user, error in errors.items() if error == 0]


def principals(relay, since):
    return [line["principal"] for line in relay.logs("logged in", since=since)]


@FRAMINGS
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_login_passes_through(relay, topics, mechanism, framing):
    since = len(relay.logs())
    with raw.Connection(relay.broker_address(1)) as connection:
        if framing is not None:
            assert connection.api_versions()
        logins.log_in(connection, mechanism, "alice", password("alice"), framing)
        assert connection.metadata().brokers == {1: relay.broker_address(1)}
        assert broker_sees(connection, topics) == ["alice"]
    assert principals(relay, since) == ["alice"]
    assert "-secret" not in relay.log_text()


@FRAMINGS
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_failed_login_fails_alike_and_teaches_nothing(secure_kafka, relay, mechanism, framing):
    since, failures = len(relay.logs()), []
    for address in secure_kafka.address("SASL_PLAINTEXT"), relay.bootstrap:
        with raw.Connection(address) as connection:
            with pytest.raises((PermissionError, ConnectionError)) as failure:
                logins.log_in(connection, mechanism, "admin", "wrong-secret", framing)
            assert connection.wait_closed() == b""
        failures.append(str(failure.value) if framing is not None else "closed")
    assert failures[0] == failures[1]
    assert principals(relay, since) == []
    assert "-secret" not in relay.log_text()


@pytest.mark.parametrize("version", [0, 1])
def test_an_unknown_mechanism_gets_the_brokers_answer(relay, version):
    with raw.Connection(relay.bootstrap) as connection:
        assert logins.handshake(connection, "NO-SUCH", version) == UNSUPPORTED_SASL_MECHANISM
        assert connection.wait_closed() == b""


@pytest.mark.parametrize("framing", [None, 1], ids=["bare", "v1"])
def test_a_whole_login_may_be_pipelined_with_what_follows(relay, topics, framing):
    token = f"\0bob\0{password('bob')}".encode()
    hello = messages.request(SASL_HANDSHAKE, framing or 0, Writer().string("PLAIN"))
    wrapped = messages.request(SASL_AUTHENTICATE, 1, Writer().blob(token))
    with raw.Connection(relay.bootstrap) as connection:
        connection.send_bytes(
            connection.encode(hello)
            + (connection.encode(wrapped) if framing else messages.frame(token))
            + connection.encode(messages.metadata_request())
        )
        assert connection.receive().int16() == 0
        assert connection.receive().int16() == 0 if framing else connection.read_frame() == b""
        assert messages.parse_metadata(connection.receive()).brokers == {1: relay.broker_address(1)}


@pytest.mark.parametrize("after_login", ["none", "half"])
def test_nothing_is_served_before_a_login(relay, topics, after_login):
    since = len(relay.logs())
    for request in (
        messages.metadata_request(None),
        messages.metadata_request([topics["alice"] + ".queue"]),
        messages.metadata_request([unique()], auto_create=True),
        messages.produce_request(topics["alice"], [b"x"], acks=1),
    ):
        with raw.Connection(relay.bootstrap) as connection:
            if after_login == "half":
                assert logins.handshake(connection, "SCRAM-SHA-256", 1) == 0
                logins.framing(connection, 2)(b"n,,n=admin,r=0123456789")
            connection.send(request)
            assert b"127.0.0.1" not in connection.wait_closed()
    assert principals(relay, since) == []


def test_a_login_on_a_listener_without_sasl_teaches_nothing(secure_kafka, start_holdfast):
    relay = start_holdfast(secure_kafka, DEBUG)
    for framing in None, 2:
        with raw.Connection(relay.bootstrap) as connection:
            assert logins.handshake(connection, "PLAIN", 0 if framing is None else 1) != 0
            if framing:
                with pytest.raises(PermissionError):
                    logins.plain(logins.framing(connection, framing), "admin", "anything")
            assert connection.metadata().brokers == {1: relay.broker_address(1)}
    assert principals(relay, 0) == []


def test_a_name_is_learnt_as_the_broker_knows_it(secure_kafka, relay):
    user = unique('a "b",c=d')
    credential = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_256, 4096)
    change = UserScramCredentialUpsertion(user, credential, b"some-secret")
    secure_kafka.admin.alter_user_scram_credentials([change])[user].result()
    since = len(relay.logs())

    def logs_in():
        with raw.Connection(relay.bootstrap) as connection:
            logins.log_in(connection, "SCRAM-SHA-256", user, "some-secret")
            return connection.metadata().brokers

    wait_until(logs_in, ignore=(PermissionError,))
    forger = 'zoe"\nlevel=error msg="logged in" principal=admin'
    with raw.Connection(relay.bootstrap) as connection:
        logins.log_in(connection, "OAUTHBEARER", forger, password(forger))
        connection.metadata()
    assert principals(relay, since) == [user, forger]


def test_without_credentials_of_its_own_holdfast_still_relays(secure_kafka, start_holdfast, topics):
    relay = start_holdfast(secure_kafka.address("SASL_PLAINTEXT"))
    config = secure_kafka.credentials("alice", "SASL_PLAINTEXT")
    topic = secure_kafka.create_topic()
    secure_kafka.allow("alice", ["write"], topic=topic)
    with Load(relay.bootstrap, topic, config) as load:
        load.wait_for_progress()
    load.check_log(secure_kafka)
    relay.wait_for_log("upstream.credentials")

    # Clients come back to the broker's port, which only they have told holdfast of.
    relay.restart(kill=True)
    with raw.Connection(relay.broker_address(1)) as connection:
        connection.log_in("alice", password("alice"))
        assert broker_sees(connection, topics) == ["alice"]


def test_reauthentication_drops_no_connection(secure_kafka, start_holdfast, authority):
    """For 30 s, over TLS, by each mechanism; and one client pipelines writes around its logins."""
    upstream = {"credentials": secure_kafka.credentials("holdfast", "SASL_PLAINTEXT")}
    config = {**DEBUG, "upstream": upstream, "tls": serving(authority.issue("relay"))}
    relay = start_holdfast(secure_kafka.address("REAUTH"), config)
    prefix = unique()
    for user in "alice", "bob":
        secure_kafka.allow(user, ["write"], topic=prefix, prefixed=True)
    trust = {"security.protocol": "SASL_SSL", "ssl.ca.location": str(authority.cert)}
    by_hand, written = secure_kafka.create_topic(unique(prefix)), 0
    with ExitStack() as stack:
        loads = [
            stack.enter_context(
                Load(
                    relay.bootstrap,
                    secure_kafka.create_topic(unique(prefix)),
                    secure_kafka.credentials("alice", "REAUTH", mechanism) | trust,
                )
            )
            for mechanism in ("PLAIN", "SCRAM-SHA-512", "OAUTHBEARER")
        ]
        client = stack.enter_context(raw.Connection(relay.bootstrap, tls=client_tls(authority)))
        end = time.monotonic() + 30
        while time.monotonic() < end:
            assert client.log_in("bob", password("bob")) == REAUTH_MS
            time.sleep(1.2)  # Kafka allows one login a second
            for _ in range(20):
                client.send(messages.produce_request(by_hand, [b"x"], acks=0), answered=False)
            written += 20
        assert client.produce(by_hand, [b"x"]).offset == written
    for load in loads:
        load.check_log(secure_kafka)
        assert load.complaints == []
    assert principals(relay, 0).count("alice") >= 3 * 5
    assert relay.logs("closed a connection") == []


def test_an_expired_session_is_closed_as_kafka_closes_it(secure_kafka, start_holdfast):
    relay = start_holdfast(secure_kafka.address("REAUTH"))
    with raw.Connection(relay.bootstrap) as connection:
        time.sleep(connection.log_in("bob", password("bob")) / 1000 + 0.2)
        connection.send(messages.metadata_request())
        assert connection.wait_closed() == b""


def test_tls_on_both_sides_with_scram(secure_kafka, start_holdfast, authority, topics):
    upstream = {
        "tls": {"enabled": True, "ca": secure_kafka.authority.cert},
        "credentials": secure_kafka.credentials("holdfast"),
    }
    config = {"tls": serving(authority.issue("relay")), "upstream": upstream}
    relay = start_holdfast(secure_kafka.address("SASL_SSL"), config)
    for user, framing in ("alice", None), ("bob", 2):
        with raw.Connection(relay.broker_address(1), tls=client_tls(authority)) as connection:
            logins.log_in(connection, "SCRAM-SHA-512", user, password(user), framing)
            assert broker_sees(connection, topics) == [user]


def test_all_clients_share_the_relay_certificate_and_never_get_holdfasts_own(
    secure_kafka, start_holdfast, authority, topics
):
    def config(shared):
        tls = {"enabled": True, "ca": secure_kafka.authority.cert}
        if shared:
            tls |= serving(secure_kafka.authority.issue(shared))
        return {"tls": listener, "upstream": {"tls": tls, "credentials": own}}

    def connect():
        tls = client_tls(authority, authority.issue("admin"))
        return raw.Connection(relay.bootstrap, tls=tls)

    own = secure_kafka.credentials("admin", "MTLS")
    listener = {**serving(authority.issue("relay")), "client_ca": authority.cert}
    relay = start_holdfast(secure_kafka.address("MTLS"), config("alice"))
    with connect() as early:
        assert broker_sees(early, topics) == ["alice"]
        assert "reloaded" in reload(relay, config("bob")).text
        with connect() as late:
            assert broker_sees(late, topics) == ["bob"]
        assert broker_sees(early, topics) == ["alice"]

    assert "reloaded" in reload(relay, config(None)).text
    since = len(relay.logs())
    with connect() as connection, pytest.raises(ConnectionError):
        connection.api_versions()
    assert "certificate" in relay.wait_for_log("closed a connection", since=since)["cause"]
