"""TLS from clients and to brokers: versions, certificates, names and reloads."""

import os
import re
import shutil
import ssl

import pytest

from integration.harness import Authority, messages, raw
from integration.harness.load import Load
from integration.harness.observe import client_tls, closing_for, reload, server_tls, serving
from integration.harness.scripted import ScriptedBroker, echoes, opaque_request

SNI_HOSTS = ["DNS:kafka.example", "DNS:*.kafka.example", "IP:127.0.0.1"]


@pytest.fixture(scope="module")
def certificate(authority):
    return authority.issue("relay")


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("stranger"))


@pytest.fixture(scope="module")
def relay(kafka, module_holdfast, certificate):
    return module_holdfast(kafka, {"tls": serving(certificate)})


def ask(address, tls, **options):
    with raw.Connection(address, tls=tls, **options) as connection:
        return connection.api_versions()


def assert_refused(relay, cause, tls, reason="tls", **options):
    with closing_for(relay, reason, cause), pytest.raises((ssl.SSLError, ConnectionError)):
        ask(relay.bootstrap, tls, **options)


def only(context, version):
    context.minimum_version = context.maximum_version = version
    return context


def name_of(connection):
    return connection.socket.getpeercert()["subject"][0][0][1]


@pytest.mark.parametrize("version", [ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3])
def test_every_port_speaks_both_versions(relay, authority, version):
    for address in relay.bootstrap, relay.broker_address(1), relay.broker_address(3):
        assert ask(address, only(client_tls(authority), version))


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion.TLSv1_1 is deprecated")
def test_older_versions_are_refused(kafka, relay, start_holdfast, authority, certificate):
    ancient = only(client_tls(authority), ssl.TLSVersion.TLSv1_1)
    ancient.set_ciphers("DEFAULT:@SECLEVEL=0")
    assert_refused(relay, "protocol", ancient)
    strict = start_holdfast(kafka, {"tls": {**serving(certificate), "min_version": "1.3"}})
    assert_refused(strict, "protocol", only(client_tls(authority), ssl.TLSVersion.TLSv1_2))
    assert ask(strict.bootstrap, client_tls(authority))


def test_plaintext_to_a_tls_port_is_named(relay):
    with closing_for(relay, "tls", "plaintext"), raw.Connection(relay.bootstrap) as connection:
        connection.send(messages.api_versions_request())
        assert len(connection.wait_closed()) <= 7  # an alert


@pytest.mark.parametrize("limits", [{}, {"frame": "1GiB", "memory": "4GiB"}])
def test_tls_to_a_plaintext_port_is_named(kafka, start_holdfast, authority, limits):
    """A hello's first bytes read as a length of 369 MB, which a limit may allow."""
    assert_refused(
        start_holdfast(kafka, {"limits": limits}), "TLS", client_tls(authority), "malformed"
    )


def test_a_client_that_does_not_trust_holdfast_is_named(relay, stranger):
    assert_refused(relay, "unknown ca", client_tls(stranger))


def test_a_corrupt_record_closes(relay, authority):
    with (
        closing_for(relay, "tls"),
        raw.Connection(relay.bootstrap, tls=client_tls(authority)) as connection,
    ):
        assert connection.api_versions()
        os.write(connection.socket.fileno(), b"\x17\x03\x03\x00\x20" + bytes(32))
        assert connection.wait_closed() == b""


def test_a_handshake_and_a_record_must_be_finished_in_time(
    kafka, start_holdfast, authority, certificate
):
    limits = {"handshake_timeout": "2s", "frame_timeout": "500ms"}
    relay = start_holdfast(kafka, {"tls": serving(certificate), "limits": limits})
    with (
        closing_for(relay, "timeout", "limits.handshake_timeout"),
        raw.Connection(relay.bootstrap, preamble=b"\x16\x03\x01\x02\x00\x01") as connection,
    ):
        connection.wait_closed()
    with (
        closing_for(relay, "timeout", "limits.frame_timeout"),
        raw.Connection(relay.bootstrap, tls=client_tls(authority), timeout=20) as connection,
    ):
        assert connection.api_versions()
        os.write(connection.socket.fileno(), b"\x17\x03\x03\x40\x00" + bytes(1000))
        assert connection.wait_closed() == b""


@pytest.mark.parametrize("client_auth", [None, "optional"])
def test_client_certificates(kafka, start_holdfast, authority, stranger, certificate, client_auth):
    tls = {**serving(certificate), "client_ca": authority.cert}
    relay = start_holdfast(
        kafka, {"tls": tls | ({"client_auth": client_auth} if client_auth else {})}
    )
    for version in ssl.TLSVersion.TLSv1_2, ssl.TLSVersion.TLSv1_3:

        def client(own, version=version):
            return only(client_tls(authority, own), version)

        assert ask(relay.bootstrap, client(authority.issue("alice")))
        assert_refused(relay, "issuer", client(stranger.issue("alice")))
        assert_refused(relay, "expired", client(authority.issue("alice", days=-1)))
        if client_auth:
            assert ask(relay.bootstrap, client(None))
        else:
            assert_refused(relay, "certificate", client(None))


def test_certificates_are_reloaded_without_dropping_a_connection(
    kafka, start_holdfast, authority, tmp_path
):
    files = {"certificate": tmp_path / "tls.crt", "key": tmp_path / "tls.key"}

    def install(cert, key):
        shutil.copy(cert, files["certificate"])
        shutil.copy(key, files["key"])

    def served():
        names = set()
        for address in [relay.bootstrap, relay.broker_address(2)] * 3:
            with raw.Connection(address, tls=client_tls(authority)) as connection:
                names.add(name_of(connection))
        return names

    old, new = authority.issue("old"), authority.issue("new")
    install(old.cert, old.key)
    relay, topic = start_holdfast(kafka, {"threads": 3, "tls": files}), kafka.create_topic()
    config = {"security.protocol": "SSL", "ssl.ca.location": str(authority.cert)}
    with (
        Load(relay.bootstrap, topic, config) as load,
        raw.Connection(relay.bootstrap, tls=client_tls(authority)) as early,
    ):
        load.wait_for_progress()
        install(new.cert, old.key)
        assert "tls.key" in reload(relay)["cause"]
        assert served() == {"old"}
        install(new.cert, new.key)
        assert "reloaded" in reload(relay).text
        assert served() == {"new"}
        assert early.api_versions()
        load.wait_for_progress()
    load.check_log(kafka)
    assert load.complaints == []


def test_a_reloaded_client_ca_binds_a_resumed_session_too(
    kafka, start_holdfast, authority, stranger, certificate
):
    relay = start_holdfast(kafka, {"tls": {**serving(certificate), "client_ca": authority.cert}})
    context = only(client_tls(authority, authority.issue("alice")), ssl.TLSVersion.TLSv1_2)
    with raw.Connection(relay.bootstrap, tls=context) as connection:
        assert connection.api_versions()
        session = connection.socket.session
    reload(relay, {"tls": {**serving(certificate), "client_ca": stranger.cert}})
    with (
        closing_for(relay, "tls", "certificate"),
        raw.Connection(relay.bootstrap) as connection,
        pytest.raises((ssl.SSLError, ConnectionError)),
    ):
        context.wrap_socket(connection.socket, server_hostname="localhost", session=session)
    assert ask(relay.bootstrap, client_tls(authority, stranger.issue("bob")))


@pytest.fixture(scope="module")
def one_port(kafka, module_holdfast, authority):
    tls = {**serving(authority.issue("relay", SNI_HOSTS)), "sni": "b{id}.kafka.example"}
    return module_holdfast(kafka, {"advertise": "kafka.example", "tls": tls})


@pytest.mark.parametrize("name", ["kafka.example", "127.0.0.1"], ids=["advertised", "no name"])
def test_sni_puts_every_broker_on_one_port(kafka, one_port, authority, name):
    topic, tls = kafka.create_topic(assignment=[[1], [2], [3]]), client_tls(authority)
    with raw.Connection(one_port.bootstrap, tls=tls, server_name=name) as connection:
        brokers = connection.metadata().brokers
    assert brokers == {node: f"b{node}.kafka.example:{one_port.port}" for node in (1, 2, 3)}
    for node, host in (1, "b1.kafka.example"), (2, "b2.kafka.example"), (3, "B3.Kafka.Example"):
        with raw.Connection(one_port.bootstrap, tls=tls, server_name=host) as connection:
            errors = [connection.produce(topic, [b"x"], partition=n).error for n in range(3)]
        assert [error == 0 for error in errors] == [leader == node for leader in (1, 2, 3)]
    with pytest.raises(ConnectionRefusedError):
        raw.Connection(one_port.broker_address(1))


@pytest.mark.parametrize(
    "name",
    [
        "other.example",
        "b.kafka.example",
        "b1x.kafka.example",
        "b-1.kafka.example",
        "b4294967297.kafka.example",
        "b1.kafka.example.org",
        "xb1.kafka.example",
    ],
)
def test_an_unknown_sni_name_is_named(one_port, authority, name):
    tls = client_tls(authority)
    tls.check_hostname = False
    assert_refused(one_port, re.escape(name), tls, server_name=name)


def test_the_name_of_a_broker_that_does_not_exist_reaches_none(one_port, authority):
    with (
        closing_for(one_port, "unreachable", "no broker"),
        pytest.raises((ssl.SSLError, ConnectionError)),
    ):
        ask(one_port.bootstrap, client_tls(authority), server_name="b77.kafka.example")


def test_tls_to_kafka_alone(secure_kafka, start_holdfast):
    upstream = {"tls": {"enabled": True, "ca": secure_kafka.authority.cert}}
    relay = start_holdfast(secure_kafka.address("SSL"), {"upstream": upstream})
    with Load(relay.bootstrap, secure_kafka.create_topic()) as load:
        load.wait_for_progress()
    load.check_log(secure_kafka)


def assert_no_way_through(relay, cause, reason="tls"):
    with closing_for(relay, reason, cause), raw.Connection(relay.bootstrap) as connection:
        connection.send(messages.api_versions_request())
        assert connection.wait_closed() == b""
    assert relay.http("/readyz")[0] == 503


@pytest.mark.parametrize(
    ("listener", "enabled", "cause"),
    [("SSL", True, "issuer|self-signed"), ("PLAINTEXT", True, "TLS"), ("SSL", False, "TLS")],
    ids=["not trusted", "TLS to plaintext", "plaintext to TLS"],
)
def test_a_mismatch_with_kafka_is_named(secure_kafka, start_holdfast, listener, enabled, cause):
    config = {"upstream": {"tls": {"enabled": enabled}}}
    relay = start_holdfast(secure_kafka.address(listener), config, ready=False)
    assert_no_way_through(relay, cause, "tls" if enabled else "malformed")


@pytest.mark.parametrize(
    ("dialled", "issued", "cause"),
    [
        ("127.0.0.1", {"hosts": ["DNS:localhost"]}, "IP address mismatch"),
        ("localhost", {"hosts": ["IP:127.0.0.1", "DNS:other.example"]}, "hostname mismatch"),
        ("127.0.0.1", {"days": -1}, "expired"),
    ],
)
def test_a_brokers_certificate_is_checked_by_default(
    start_holdfast, authority, dialled, issued, cause
):
    tls, heard = {"enabled": True, "ca": authority.cert}, []
    with ScriptedBroker(tls=server_tls(authority.issue("broker", **issued))) as broker:
        broker.script = lambda *asked: (heard.append(asked), broker.behave(*asked))
        relay = start_holdfast(f"{dialled}:{broker.port}", {"upstream": {"tls": tls}}, ready=False)
        assert_no_way_through(relay, cause)
        assert heard == []

        assert (
            "reloaded"
            in reload(relay, {"upstream": {"tls": tls | {"verify_hostname": False}}}).text
        )
        if cause == "expired":
            assert_no_way_through(relay, cause)
        else:
            with raw.Connection(relay.bootstrap) as connection:
                assert echoes(connection)


def test_each_broker_is_checked_against_its_own_name(start_holdfast, authority):
    context, names = server_tls(authority.issue("broker", ["DNS:localhost"])), []
    context.sni_callback = lambda _socket, name, _context: names.append(name)
    with ScriptedBroker(tls=context) as broker:
        broker.brokers = {1: ("localhost", broker.port), 2: ("127.0.0.1", broker.port)}
        upstream = {"tls": {"enabled": True, "ca": authority.cert}}
        relay = start_holdfast(f"localhost:{broker.port}", {"upstream": upstream})
        with raw.Connection(relay.broker_address(1)) as connection:
            assert echoes(connection)
        with (
            closing_for(relay, "tls", "mismatch"),
            raw.Connection(relay.broker_address(2)) as connection,
        ):
            connection.send(opaque_request())
            assert connection.wait_closed() == b""
    assert "localhost" in names


def test_brokers_may_be_held_to_tls_1_3(start_holdfast, authority, certificate):
    tls = {"enabled": True, "ca": authority.cert}
    with ScriptedBroker(tls=only(server_tls(certificate), ssl.TLSVersion.TLSv1_2)) as broker:
        config = {"upstream": {"tls": tls | {"min_version": "1.3"}}}
        relay = start_holdfast(broker.address, config, ready=False)
        assert_no_way_through(relay, "protocol")
        reload(relay, {"upstream": {"tls": tls}})
        relay.wait_ready()
        with raw.Connection(relay.bootstrap) as connection:
            assert echoes(connection)
