"""A client that has not authenticated gets neither memory nor the relay certificate's rights."""

from contextlib import ExitStack, suppress

import pytest

from integration.harness import messages, raw, wait_until
from integration.harness.api_keys import (
    ALTER_CONFIGS,
    METADATA,
    OFFSET_COMMIT,
    SASL_AUTHENTICATE,
    SASL_HANDSHAKE,
)
from integration.harness.observe import (
    MIB,
    client_tls,
    closing_for,
    reload,
    serving,
    wait_for_metric,
)
from integration.harness.scripted import ScriptedBroker
from integration.harness.secure import password
from integration.harness.wire import Writer
from integration.security import logins

MEMORY = "holdfast_memory_bytes"
CLOSED = "holdfast_connections_closed_total"
LOGIN_FRAME_BYTES = 512 * 1024


def start_of(key, size, version=1):
    """The first bytes of a request that claims to have `size`."""
    return size.to_bytes(4) + messages.Request(key, version, bytes(100)).frame()[4:]


def long_metadata_request(size):
    """holdfast must read it whole. It names one topic, again and again."""
    return messages.metadata_request(["x" * 200] * (size // 220))


def begin_frames(stack, relay, count, start, mechanism=None):
    strangers = [stack.enter_context(raw.Connection(relay.bootstrap)) for _ in range(count)]
    for stranger in strangers:
        if mechanism:
            assert logins.handshake(stranger, mechanism, 1) == 0
        with suppress(ConnectionError):
            stranger.send_bytes(start)
    return strangers


def assert_served_at_once(relay, size):
    with raw.Connection(relay.bootstrap, timeout=30) as client:
        logins.log_in(client, "OAUTHBEARER", "alice", password("alice"))
        assert client.call(long_metadata_request(size))
    assert relay.metric("holdfast_limit_hits_total", limit="limits.memory") == 0


@pytest.fixture
def start_relay(secure_kafka, start_holdfast):
    def start(**config):
        upstream = {"credentials": secure_kafka.credentials("holdfast", "SASL_PLAINTEXT")}
        address = secure_kafka.address("SASL_PLAINTEXT")
        return start_holdfast(address, {"upstream": upstream, **config})

    return start


@pytest.mark.parametrize("mechanism", [None, "SCRAM-SHA-256"], ids=["no login", "half a login"])
def test_large_frames_before_a_login_get_no_memory(start_relay, mechanism):
    relay = start_relay()
    keys = METADATA, OFFSET_COMMIT, ALTER_CONFIGS, SASL_AUTHENTICATE
    with ExitStack() as stack:
        for key in keys:
            for stranger in begin_frames(stack, relay, 7, start_of(key, 90 * MIB), mechanism):
                stranger.socket.settimeout(20)
                assert stranger.wait_closed() == b""
        assert relay.metric(MEMORY) < MIB
        assert_served_at_once(relay, MIB)


def test_unfinished_logins_share_a_part_of_the_memory_and_delay_nobody(start_relay):
    relay = start_relay(limits={"memory": "16MiB", "frame": "4MiB"})
    start = start_of(SASL_AUTHENTICATE, LOGIN_FRAME_BYTES - 1000)
    with ExitStack() as stack:
        begin_frames(stack, relay, 60, start, "PLAIN")
        wait_for_metric(relay, CLOSED, 58, reason="memory")
        assert relay.metric(MEMORY) <= MIB
        assert_served_at_once(relay, 3 * MIB)
    wait_for_metric(relay, MEMORY, 0)


def test_small_frames_before_a_login_delay_nobody_however_many(start_relay):
    relay = start_relay(limits={"memory": "1MiB", "frame": "512KiB"})
    with ExitStack() as stack:
        for _ in range(10):  # in waves that fit a broker's backlog
            begin_frames(stack, relay, 30, start_of(SASL_AUTHENTICATE, 4000), "PLAIN")
        wait_until(lambda: relay.metric(MEMORY) > MIB)
        assert_served_at_once(relay, 400_000)


def test_a_login_may_be_as_large_as_a_broker_allows(start_relay):
    relay = start_relay()
    with raw.Connection(relay.bootstrap) as client, pytest.raises(PermissionError):
        client.log_in("alice", "x" * (LOGIN_FRAME_BYTES - 100))
    wait_for_metric(relay, "holdfast_connections", 0)
    with closing_for(relay, "oversized", "logged in"), ExitStack() as stack:
        start = start_of(SASL_AUTHENTICATE, LOGIN_FRAME_BYTES + 1)
        assert begin_frames(stack, relay, 1, start, "PLAIN")[0].wait_closed() == b""


def test_a_first_request_may_be_large_where_no_login_is_needed(holdfast):
    with raw.Connection(holdfast.bootstrap) as client:
        assert client.call(long_metadata_request(2 * MIB))


@pytest.mark.parametrize("steps", [1, 2])
def test_the_broker_says_when_an_unknown_mechanism_is_complete(start_holdfast, steps):
    """Like Kafka, this broker gives an empty response to a request in the middle of a login."""
    taken = []

    def behave(session, request):
        if request.key == SASL_HANDSHAKE:
            session.send(request.answer(bytes(Writer().int16(0).count(0))))
        elif request.key == SASL_AUTHENTICATE:
            taken.append(session)
            session.send(request.answer(bytes(Writer().int16(0).string(None).blob(b"more"))))
        elif request.key == METADATA and taken.count(session) == 1:
            empty = Writer().int32(0).count(0).string(None).int32(-1).count(0)
            session.send(request.answer(bytes(empty)))
        else:
            usual(session, request)

    with ScriptedBroker() as broker:
        usual, broker.behave, broker.script = broker.behave, behave, behave
        relay = start_holdfast(broker.address)
        with raw.Connection(relay.bootstrap, timeout=20) as client:
            assert logins.handshake(client, "GSSAPI", 1) == 0
            for _ in range(steps):
                logins.framing(client, 0)(b"token")
            if steps == 2:
                assert client.call(long_metadata_request(MIB))
            else:
                client.send_bytes(start_of(METADATA, 90 * MIB))
                assert client.wait_closed() == b""


@pytest.fixture(scope="module")
def topic(secure_kafka):
    name = secure_kafka.create_topic()
    secure_kafka.allow("carol", ["write"], topic=name)
    return name


def lending(secure_kafka, listener="MTLS", **config):
    """A configuration whose relay certificate is carol's."""
    authority = secure_kafka.authority
    upstream = {
        "tls": {"ca": authority.cert, **serving(authority.issue("carol"))},
        "credentials": secure_kafka.credentials("holdfast", listener),
    }
    return {"upstream": upstream, **config}


@pytest.fixture
def start_exposed(secure_kafka, start_holdfast):
    """Its port is beyond loopback, as far as holdfast can tell."""

    def start(listener="MTLS", **config):
        config = lending(secure_kafka, listener, advertise="127.0.0.1", **config)
        relay = start_holdfast(secure_kafka.address(listener), config, start=False)
        relay.flags += ["--listen", f"0.0.0.0:{relay.port}"]
        return relay.start()

    return start


def assert_turned_away(relay, client, request):
    with closing_for(relay, "refused", "upstream.tls.certificate"):
        client.send(request)
        assert client.wait_closed() == b""


def test_beyond_loopback_nobody_gets_the_relay_certificate_for_nothing(
    secure_kafka, start_exposed, topic
):
    relay = start_exposed()
    with raw.Connection(secure_kafka.bootstrap) as direct:
        end = direct.produce(topic, [b"before"]).offset
    for request in (
        messages.metadata_request(None),
        messages.produce_request(topic, [b"x"], acks=0),
        messages.fetch_request(topic, 0),
    ):
        with raw.Connection(relay.broker_address(1), timeout=20) as client:
            assert_turned_away(relay, client, request)

    # The listener has no SASL, so it accepts no login, and leaves the connection open.
    with raw.Connection(relay.bootstrap, timeout=20) as client:
        assert client.api_versions()
        assert logins.handshake(client, "PLAIN", 1) != 0
        with pytest.raises(PermissionError):
            logins.plain(logins.framing(client, 2), "admin", password("admin"))
        assert_turned_away(relay, client, messages.produce_request(topic, [b"x"]))

    # A connection keeps the certificate that it began with.
    with raw.Connection(relay.bootstrap, timeout=20) as client:
        assert client.api_versions()
        config = lending(secure_kafka, advertise="127.0.0.1")
        config["upstream"]["tls"] = {"ca": secure_kafka.authority.cert}
        assert "reloaded" in reload(relay, config).text
        assert_turned_away(relay, client, messages.produce_request(topic, [b"x"]))
    with raw.Connection(secure_kafka.bootstrap) as direct:
        assert direct.produce(topic, [b"after"]).offset == end + 1


def test_an_optional_client_certificate_is_needed_for_it(start_exposed, authority, topic):
    tls = serving(authority.issue("relay")) | {"client_ca": authority.cert}
    relay = start_exposed(tls=tls | {"client_auth": "optional"})
    with raw.Connection(relay.bootstrap, tls=client_tls(authority), timeout=20) as client:
        assert_turned_away(relay, client, messages.produce_request(topic, [b"x"]))
    with raw.Connection(relay.bootstrap, tls=client_tls(authority, authority.issue("a"))) as client:
        assert client.produce(topic, [b"x"]).error == 0


def test_a_login_that_the_broker_accepts_is_enough(start_exposed, topic):
    with raw.Connection(start_exposed("SASL_SSL").bootstrap) as client:
        logins.log_in(client, "SCRAM-SHA-512", "carol", password("carol"))
        assert client.produce(topic, [b"x"]).error == 0


def test_loopback_is_enough_unless_a_load_balancer_names_a_remote_client(
    secure_kafka, start_holdfast, topic
):
    def connect(source):
        header = f"PROXY TCP4 {source} 127.0.0.1 5555 9092\r\n".encode()
        return raw.Connection(relay.bootstrap, preamble=header, timeout=20)

    config = lending(secure_kafka, proxy_protocol=True)
    relay = start_holdfast(secure_kafka.address("MTLS"), config)
    with connect("127.0.0.1") as client:
        assert client.produce(topic, [b"x"]).error == 0
    with connect("192.0.2.7") as client:
        assert_turned_away(relay, client, messages.produce_request(topic, [b"x"]))
