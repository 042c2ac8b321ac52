"""As in Java, a trust store may hold an intermediate CA without its root."""

import ssl

import pytest

from integration.harness import Authority, raw
from integration.harness.observe import client_tls, closing_for, serving
from integration.queues.queue_under_test import Queue, record


@pytest.fixture
def root(tmp_path):
    return Authority(tmp_path / "root")


@pytest.mark.parametrize("source", ["upstream.tls.ca", "client.properties"])
def test_it_serves_the_relay_and_holdfasts_own_clients(
    secure_kafka, start_holdfast, root, tmp_path, source
):
    """Only librdkafka writes dead letters."""
    intermediate = secure_kafka.authority.as_intermediate(root)
    properties = tmp_path / "client.properties"
    properties.write_text(
        f"security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location={intermediate}\n"
    )
    upstream = {"tls": {"ca": intermediate}}
    if source == "client.properties":
        upstream = {"client_properties": properties}
    relay = start_holdfast(secure_kafka.address("SSL"), {"upstream": upstream}, ready=False)
    with raw.Connection(relay.bootstrap) as client:
        assert client.api_versions()
    relay.wait_ready()
    queue = Queue(secure_kafka, relay)
    queue.send([record("poison")])
    with queue.worker() as worker:
        assert worker.settle(reject=worker.take(1)) == 0
    assert [letter.value() for letter in queue.dead_letters(1)] == [b"poison"]


def test_it_admits_its_own_clients_and_not_those_of_its_root(kafka, start_holdfast, root, tmp_path):
    issuer, sibling = (Authority(tmp_path / name, root) for name in ("issuer", "sibling"))
    tls = {**serving(root.issue("relay")), "client_ca": issuer.cert}
    relay = start_holdfast(kafka, {"tls": tls})

    def ask(signer):
        own = signer.issue("alice")
        own.bundle.write_text(own.bundle.read_text() + signer.cert.read_text())
        with raw.Connection(relay.bootstrap, tls=client_tls(root, own)) as client:
            return client.api_versions()

    assert ask(issuer)
    for signer in root, sibling:
        with closing_for(relay, "tls", "not accepted"), pytest.raises((ssl.SSLError, OSError)):
            ask(signer)
