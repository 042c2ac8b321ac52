"""How instances reach each other and the brokers: addresses, trust and keep-alive."""

import os
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest

from integration.fleet.instances import Fleet
from integration.harness import Authority, wait_until
from integration.harness.names import Names, black_hole
from integration.harness.observe import serving
from integration.harness.scripted import ScriptedBroker
from integration.queues.queue_under_test import record, texts

ESTABLISHED, KEEPALIVE_TIMER = "01", "02"


@pytest.fixture
def fleet(kafka, redis, start_holdfast):
    return Fleet(kafka, redis, start_holdfast)


def assert_works_through(fleet, sidecar):
    queue = fleet.queue(sidecar)
    queue.send([record("a payment")])
    with queue.worker() as worker:
        assert texts(worker.drain(1)) == ["a payment"]


@pytest.mark.parametrize("first", ["refuses", "is silent", "is another instance"])
def test_each_address_of_a_peer_is_tried(fleet, start_holdfast, ports, tmp_path, first):
    names = Names(tmp_path)
    names.set("owner.test", "127.0.0.2 127.0.0.1")
    with ExitStack() as stack:
        if first == "is silent":
            stack.enter_context(black_hole("127.0.0.2", ports[0]))
        elif first == "is another instance":
            store = {**fleet.redis.settings, "prefix": "other"}
            other = stack.enter_context(ScriptedBroker())
            start_holdfast(other.address, fleet.config(store=store, peer=f"127.0.0.2:{ports[0]}"))
        fleet.add({"advertise": "owner.test"}, peer=f"127.0.0.1:{ports[0]}")
        config = fleet.config({"own_queues": False})
        assert_works_through(fleet, start_holdfast(fleet.upstream, config, env=names.env))


def test_peers_may_trust_an_intermediate_ca_alone(fleet, authority, tmp_path):
    issuer = Authority(tmp_path, authority)
    tls = {**serving(issuer.issue("holdfast")), "ca": issuer.cert}
    fleet.add({"tls": tls})
    assert_works_through(fleet, fleet.add_sidecar({"tls": tls}))


def ports_without_keepalive(instance):
    """The far ports of its connections that the kernel will not probe within a minute."""
    own = set()
    for descriptor in Path(f"/proc/{instance.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            own.add(str(descriptor.readlink()))
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    rows = [row for row in rows if row[3] == ESTABLISHED and f"socket:[{row[9]}]" in own]
    assert rows

    def is_probed(row):
        timer, ticks = row[5].split(":")
        return timer == KEEPALIVE_TIMER and int(ticks, 16) <= 60 * os.sysconf("SC_CLK_TCK")

    return {int(row[2].split(":")[1], 16) for row in rows if not is_probed(row)}


def test_every_connection_to_a_broker_or_a_peer_has_keepalive(fleet):
    owner, sidecar = fleet.add(), fleet.add_sidecar()
    queue = fleet.queue(sidecar)
    queue.send([record("poison")])
    with queue.worker() as worker:
        assert worker.settle(reject=worker.take(1)) == 0
        assert queue.dead_letters(1)  # which librdkafka writes
        for instance in owner, sidecar:
            # A socket with bytes in flight shows another timer.
            wait_until(
                lambda one=instance: ports_without_keepalive(one) <= {fleet.redis.port},
                "keep-alive on every socket",
                timeout=20,
            )
