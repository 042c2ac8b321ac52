"""With upstream.tls.issuer, a real broker's ACLs tell clients apart by their own certificates.

The clients' CA is one that the broker does not trust, and holdfast's own principal is a super user.
So whatever a client is denied, it would have been granted if it had passed for holdfast.
"""

import json
import socket
import ssl
from contextlib import suppress
from functools import partial

import pytest
from confluent_kafka import Producer

from integration.fleet.instances import Fleet
from integration.fleet.tcp_relays import Wires
from integration.guard.checks import assert_passed, assert_refused, audited, follow_advice
from integration.guard.test_acks0_retries import KEPT, LOST, assert_written, frames, numbered
from integration.harness import Authority, raw, run_holdfast, unique, wait_until
from integration.harness.admin_requests import Admin
from integration.harness.clock import Clock
from integration.harness.errors import GROUP_AUTHORIZATION_FAILED, TOPIC_AUTHORIZATION_FAILED
from integration.harness.observe import client_tls, reload, serving, wait_for_metric
from integration.harness.support import DAY
from integration.queues.queue_under_test import texts
from integration.queues.workers import RawWorker

ISSUED = "holdfast_certificates_issued_total"
CLOSED = "closed a connection"


def issuing(signer):
    return {"certificate": signer.cert, "key": signer.key}


@pytest.fixture(scope="module")
def config(secure_kafka, authority):
    server = serving(authority.issue("relay"))

    def build(own="admin", listener="MTLS", tls=(), **issuer):
        upstream = {
            "ca": secure_kafka.authority.cert,
            "issuer": issuing(secure_kafka.authority) | issuer,
        }
        return {
            "tls": {**server, "client_ca": authority.cert, **dict(tls)},
            "upstream": {"credentials": secure_kafka.credentials(own, listener), "tls": upstream},
        }

    return build


@pytest.fixture(scope="module")
def relay(secure_kafka, module_holdfast, config):
    settings = config(tls={"client_auth": "optional"}, reserved=["User:CN=operator,O=Example"])
    return module_holdfast(secure_kafka.address("MTLS"), settings)


@pytest.fixture(scope="module")
def showing(authority):
    """The TLS of a client with that common name."""
    return lambda name, **options: client_tls(authority, authority.issue(name, **options))


def is_served(relay, tls):
    with suppress(OSError), raw.Connection(relay.bootstrap, tls=tls) as client:
        return bool(client.metadata().brokers)
    return False


def test_stock_producers_have_their_own_rights(secure_kafka, relay, authority):
    topics = {name: secure_kafka.create_topic() for name in ("alice", "bob")}
    errors = {}
    for name, own in topics.items():
        secure_kafka.allow(name, ["write"], topic=own)
        certificate = authority.issue(name)
        producer = Producer(
            {
                "bootstrap.servers": relay.bootstrap,
                "security.protocol": "SSL",
                "ssl.ca.location": str(authority.cert),
                "ssl.certificate.location": str(certificate.cert),
                "ssl.key.location": str(certificate.key),
                "log_level": 0,
            }
        )
        for owner, topic in topics.items():

            def note(error, _, key=(name, owner)):
                errors[key] = error.code() if error else 0

            producer.produce(topic, name.encode(), on_delivery=note)
        assert producer.flush(60) == 0
    assert errors == {
        (name, owner): 0 if name == owner else TOPIC_AUTHORIZATION_FAILED
        for name in topics
        for owner in topics
    }
    for name, topic in topics.items():
        assert [record.value() for record in secure_kafka.read_all(topic)] == [name.encode()]


@pytest.mark.parametrize(
    ("subject", "principal"),
    [
        ("/C=NZ/O=Smith, Jones/OU=a/OU=b/CN=billing", r"billing,OU=b,OU=a,O=Smith\, Jones,C=NZ"),
        ("/CN=größe", "größe"),
        ("/CN=x,CN=admin", r"x\,CN\=admin"),
        ("/O=Example/UID=7", "UID=7,O=Example"),
    ],
)
def test_the_principal_is_the_one_that_the_broker_would_see_directly(
    secure_kafka, relay, showing, subject, principal
):
    topic, other = secure_kafka.create_topic(), secure_kafka.create_topic()
    secure_kafka.allow(principal, ["write"], topic=topic)
    trusted = secure_kafka.authority
    routes = {
        secure_kafka.address("MTLS"): client_tls(trusted, trusted.issue("", subject=subject)),
        relay.bootstrap: showing("", subject=subject),
    }
    for address, tls in routes.items():
        with raw.Connection(address, tls=tls) as client:
            assert client.produce(topic, [b"x"]).error == 0
            assert client.produce(other, [b"x"]).error == TOPIC_AUTHORIZATION_FAILED


def test_a_subject_is_signed_for_once(relay, showing):
    name, before = unique(), relay.metric(ISSUED)
    assert all(is_served(relay, showing(name)) for _ in range(3))
    assert relay.metric(ISSUED) == before + 1


def test_only_a_client_with_the_right_is_refused_by_policy_or_spends_an_approval(
    secure_kafka, relay, showing
):
    topic = secure_kafka.create_topic(config={"retention.ms": 30 * DAY})
    secure_kafka.allow("alice", ["alter_configs"], topic=topic)
    with (
        Admin(relay.bootstrap, tls=showing("alice")) as alice,
        Admin(relay.bootstrap, tls=showing("bob")) as bob,
    ):
        assert bob.set(topic, "retention.ms", DAY).error == TOPIC_AUTHORIZATION_FAILED
        refusal = alice.set(topic, "retention.ms", DAY)
        assert_refused(refusal, 30 * DAY)
        follow_advice(relay, refusal)
        assert bob.set(topic, "retention.ms", DAY).error == TOPIC_AUTHORIZATION_FAILED
        assert_passed(alice.set(topic, "retention.ms", DAY))
    assert audited(relay, verdict="approved", resource=topic)["principal"] == "CN=alice"


@pytest.mark.parametrize("route", ["one instance", "through a peer"])
def test_a_queue_serves_only_a_client_with_the_rights(
    secure_kafka, start_redis, start_holdfast, relay, config, showing, route
):
    if route == "through a peer":
        fleet = Fleet(secure_kafka, start_redis(), start_holdfast)
        fleet.upstream = secure_kafka.address("MTLS")
        fleet.add(**config())
        relay = fleet.add_sidecar(**config("nobody"))
    group, topic = unique("g"), secure_kafka.create_topic()
    secure_kafka.produce(topic, [b"secret"])
    secure_kafka.allow("alice", ["read"], topic=topic, group=group)
    new_worker = partial(RawWorker, relay.bootstrap, group, topic)

    stranger = new_worker(tls=showing("bob"))
    with stranger.connection, new_worker(tls=showing("alice")) as worker:
        start = worker.position
        assert texts(worker.take(1)) == ["secret"]
        assert stranger.join() == GROUP_AUTHORIZATION_FAILED
        stranger.lane = worker.lane
        secure_kafka.allow("bob", ["read"], group=group)
        assert stranger.fetch(start).error == TOPIC_AUTHORIZATION_FAILED
        secure_kafka.allow("bob", ["read"], topic=topic)
        fetched = stranger.fetch(start, max_wait_ms=0)
        assert (fetched.error, fetched.records) == (0, b"")
        assert worker.commit() == 0
    if route == "through a peer":
        assert relay.metric("holdfast_fleet_passed_calls_total") > 0


class Link(Wires):
    """The way to the bootstrap broker. Once it is broken, it ends each connection that is used."""

    def __init__(self, address: str) -> None:
        self.is_broken = False
        super().__init__(1, lambda _: [raw.split_address(address)[1]])

    def carry(
        self, data: bytes, source: socket.socket, sink: socket.socket, is_outward: bool
    ) -> None:
        if self.is_broken:
            source.shutdown(socket.SHUT_RDWR)
        else:
            sink.sendall(data)


def leave_writes_behind(relay, link, writes):
    """Each client's writes never reach the broker on its own connection, and it does not return."""
    clients = [raw.Connection(relay.bootstrap, tls=tls) for tls, _, _ in writes]
    for client in clients:
        client.metadata()
    link.is_broken = True
    for client, (_, topic, values) in zip(clients, writes, strict=True):
        with client:
            client.send_bytes(frames(topic, values))
            assert client.wait_closed() == b""


@pytest.mark.parametrize("own", ["admin", "nobody"])
def test_kept_writes_are_sent_with_the_rights_of_their_client(
    secure_kafka, start_holdfast, config, showing, own
):
    topic = secure_kafka.create_topic()
    secure_kafka.allow("alice", ["write"], topic=topic)
    secure_kafka.allow("bob", ["describe"], topic=topic)
    with Link(secure_kafka.address("MTLS")) as link:
        relay = start_holdfast(link.address, config(own))
        allowed = numbered(0, 5)
        writes = [(showing("bob"), topic, numbered(100, 7)), (showing("alice"), topic, allowed)]
        leave_writes_behind(relay, link, writes)
        wait_for_metric(relay, LOST, 7, error="TOPIC_AUTHORIZATION_FAILED")
        wait_for_metric(relay, KEPT, 0)
    assert_written(secure_kafka, None, topic, allowed)


def test_kept_writes_do_not_pass_to_a_relay_certificate(
    secure_kafka, start_holdfast, config, showing
):
    topic = unique()
    secure_kafka.allow("carol", ["describe"], topic=topic)
    with Link(secure_kafka.address("MTLS")) as link:
        settings = config()
        relay = start_holdfast(link.address, settings)
        leave_writes_behind(relay, link, [(showing("carol"), topic, numbered(0, 5))])
        relay.wait_for_log("keeping acks=0 writes", error="UNKNOWN_TOPIC_OR_PARTITION")
        del settings["upstream"]["tls"]["issuer"]
        settings["upstream"]["tls"] |= serving(secure_kafka.authority.issue("admin"))
        assert "reloaded" in reload(relay, settings).text
        secure_kafka.create_topic(topic)
        closed = relay.wait_for_log(CLOSED, since=len(relay.logs()), reason="refused")
        assert "was removed" in closed["cause"]
        reload(relay, settings | {"limits": {"delivery_timeout": "1ms"}})
        wait_for_metric(relay, LOST, 5)
    assert secure_kafka.read_all(topic) == []


@pytest.mark.parametrize(
    ("subject", "cause"),
    [
        ("/CN=admin", "holdfast's own"),
        ("/O=Elsewhere/CN=Admin", "holdfast's own"),
        ("/CN=admin/CN=alice", "holdfast's own"),
        ("/CN=broker", "the broker's own"),
        ("/O=Example/CN=operator", "upstream.tls.issuer.reserved"),
        ("/", "empty"),
    ],
)
def test_a_reserved_or_empty_name_is_never_signed_for(relay, showing, subject, cause):
    before, since = relay.metric(ISSUED), len(relay.logs())
    assert not is_served(relay, showing("", subject=subject))
    assert cause in relay.wait_for_log(CLOSED, since=since, reason="refused")["cause"]
    assert relay.metric(ISSUED) == before


def test_a_client_without_a_certificate_is_given_none(relay, authority, showing):
    assert is_served(relay, showing("alice"))
    before = relay.metric(ISSUED)
    assert not is_served(relay, client_tls(authority))
    assert relay.metric(ISSUED) == before


def test_a_login_that_the_broker_has_not_accepted_changes_nothing(secure_kafka, relay, showing):
    topic = secure_kafka.create_topic()
    with raw.Connection(relay.bootstrap, tls=showing("bob"), client_id="CN=admin") as client:
        with pytest.raises(PermissionError):
            client.log_in("admin", secure_kafka.password("admin"))
        assert client.produce(topic, [b"x"]).error == TOPIC_AUTHORIZATION_FAILED


def test_a_certificate_must_still_hold_at_the_first_request(
    secure_kafka, start_holdfast, config, showing, tmp_path
):
    clock = Clock(tmp_path / "clock")
    relay = start_holdfast(secure_kafka.address("MTLS"), config(), env=clock.env)

    def connect(days):
        return raw.Connection(relay.bootstrap, tls=showing("alice", days=days))

    def assert_turned_away(client, cause):
        since = len(relay.logs())
        with pytest.raises((OSError, ssl.SSLError)):
            client.metadata()
        line = relay.wait_for_log("no longer accepted", since=since)
        assert cause in line["cause"]

    with connect(20) as kept, connect(1) as expiring, connect(20) as distrusted:
        assert is_served(relay, showing("alice"))  # so the earlier handshakes have ended
        reload(relay)
        assert kept.metadata().brokers
        clock.set(2 * 86400)
        assert_turned_away(expiring, "expired")
        reload(relay, config(tls={"client_ca": Authority(tmp_path / "other").cert}))
        assert_turned_away(distrusted, "certificate")
    assert relay.api("status")["relay"]["warnings"] == []
    clock.set(25 * 86400)
    assert "valid only until" in relay.api("status")["relay"]["warnings"][0]


def doctor(relay):
    flags = ["--config", relay.config_file, "--upstream", relay.upstream, "--no-queues", "--json"]
    checks = json.loads(run_holdfast("doctor", *flags, check=False).stdout)["checks"]
    return next((c["outcome"], c["detail"]) for c in checks if c["subject"] == "issuer")


def test_a_reload_replaces_the_issuer_and_doctor_tries_it(
    secure_kafka, start_holdfast, config, showing, tmp_path
):
    untrusted = Authority(tmp_path / "untrusted")
    relay = start_holdfast(secure_kafka.address("MTLS"), config(**issuing(untrusted)))
    assert not is_served(relay, showing("alice"))
    outcome, detail = doctor(relay)
    assert outcome == "failed" and "trust store" in detail

    upper = Authority(tmp_path / "upper", secure_kafka.authority)
    lower = Authority(tmp_path / "lower", upper)
    chain = tmp_path / "chain.pem"
    chain.write_text(lower.cert.read_text() + upper.cert.read_text())
    reload(relay, config(certificate=chain, key=lower.key))
    assert is_served(relay, showing("alice"))
    assert doctor(relay)[0] == "ok"


def test_a_broker_that_asks_for_no_certificate_is_reported(
    secure_kafka, start_holdfast, config, showing
):
    relay = start_holdfast(secure_kafka.address("SSL"), config(listener="SSL"))
    assert is_served(relay, showing("alice"))
    relay.wait_for_log("asks for no certificate", principal="CN=alice")
    assert "ssl.client.auth" in wait_until(lambda: relay.api("status")["relay"]["warnings"])[0]
    outcome, detail = doctor(relay)
    assert outcome == "failed" and "ssl.client.auth" in detail


def test_each_mistake_in_the_settings_is_named(authority):
    leaf = authority.issue("relay")
    sound = {
        "tls-certificate": leaf.bundle,
        "tls-client-ca": authority.cert,
        "upstream-tls-issuer-certificate": authority.cert,
        "upstream-tls-issuer-key": authority.key,
    }
    mistakes = {
        "": {},
        "needs tls.client_ca": {"tls-client-ca": None},
        "needs upstream.tls.issuer.certificate": {"upstream-tls-issuer-certificate": None},
        "either this or upstream.tls.certificate": {"upstream-tls-certificate": leaf.bundle},
        "turned off": {"upstream-tls-enabled": "false"},
        "cannot load the key": {"upstream-tls-issuer-key": leaf.key},
        "is not a CA's": {
            "upstream-tls-issuer-certificate": leaf.cert,
            "upstream-tls-issuer-key": leaf.key,
        },
    }
    for words, changed in mistakes.items():
        flags = [f"--{name}={value}" for name, value in (sound | changed).items() if value]
        result = run_holdfast("check", "--upstream", "127.0.0.1:1", *flags, check=False)
        assert words in result.stderr and bool(result.returncode) == bool(words), result
