"""TLS handshakes yield to established connections.

Each test makes a crowd's handshakes and then one response ready while holdfast is stopped. epoll
lists sockets in the order in which they became readable, which shows what holdfast did first.
"""

import queue
import select
import socket
import ssl
from contextlib import ExitStack, suppress

from integration.harness import messages, raw
from integration.harness.observe import client_tls, server_tls, serving, wait_for_metric
from integration.harness.scripted import ScriptedBroker, echoes, opaque_request

CROWD = 400


class Handshake:
    """One end of a handshake that moves only when told to."""

    def __init__(self, peer, context, **options):
        self.socket, self.incoming, self.outgoing = peer, ssl.MemoryBIO(), ssl.MemoryBIO()
        self.tls = context.wrap_bio(self.incoming, self.outgoing, **options)

    def receive(self):
        data = self.socket.recv(1 << 16)
        assert data, "holdfast closed the connection"
        self.incoming.write(data)

    def advance(self):
        """Returns whether the handshake is done."""
        is_done = False
        with suppress(ssl.SSLWantReadError):
            self.tls.do_handshake()
            is_done = True
        self.socket.sendall(self.outgoing.read())
        return is_done


def count_ahead_of_a_response(relay, broker, client, crowd):
    """How many of the crowd holdfast serves before the client, which is the last to be ready."""
    held = queue.Queue()
    broker.script = lambda *asked: held.put(asked)
    client.send(opaque_request())
    asked = held.get(timeout=60)
    broker.script = broker.behave
    with select.epoll() as order:
        for one in (client, *crowd):
            order.register(one.socket, select.EPOLLIN | select.EPOLLONESHOT)
        with relay.paused():
            for handshake in crowd:
                handshake.advance()
            broker.behave(*asked)
        served = []
        while len(served) <= len(crowd):
            ready = order.poll(60)
            assert ready, "some were never served"
            served += [fd for fd, _ in ready]
    assert client.receive()
    return served.index(client.socket.fileno())


def test_clients_handshakes_yield(start_holdfast, authority):
    config = {"tls": serving(authority.issue("relay")), "limits": {"handshake_timeout": "5m"}}
    context = client_tls(authority)
    with ScriptedBroker() as broker, ExitStack() as stack:
        relay = start_holdfast(broker.address, config)
        client = stack.enter_context(raw.Connection(relay.bootstrap, tls=context))
        assert echoes(client)
        peers = [stack.enter_context(raw.Connection(relay.bootstrap)) for _ in range(CROWD)]
        crowd = [Handshake(peer.socket, context, server_hostname="localhost") for peer in peers]
        wait_for_metric(relay, "holdfast_connections", CROWD + 1)
        with raw.Connection(relay.bootstrap, tls=context) as last:
            assert echoes(last)  # so the loop has taken on all before it
        assert count_ahead_of_a_response(relay, broker, client, crowd) < CROWD / 4
        for handshake in crowd:
            while not handshake.advance():
                handshake.receive()


def test_handshakes_with_brokers_yield(start_holdfast, authority):
    context = server_tls(authority.issue("broker"))
    config = {"upstream": {"tls": {"ca": authority.cert}}, "limits": {"handshake_timeout": "5m"}}
    with ScriptedBroker(tls=context) as broker, ExitStack() as stack:
        slow = stack.enter_context(socket.create_server(("127.0.0.1", 0), backlog=2 * CROWD))
        slow.settimeout(60)
        # holdfast's own client asks only the first three.
        broker.brokers |= {2: broker.brokers[1], 3: broker.brokers[1], 4: slow.getsockname()}
        relay = start_holdfast(broker.address, config)
        client = stack.enter_context(raw.Connection(relay.broker_address(1)))
        assert echoes(client)
        crowd = []
        for _ in range(CROWD):
            stack.enter_context(raw.Connection(relay.broker_address(4))).send(
                messages.api_versions_request()
            )
            peer = stack.enter_context(slow.accept()[0])
            crowd.append(Handshake(peer, context, server_side=True))
            crowd[-1].receive()
        assert count_ahead_of_a_response(relay, broker, client, crowd) < CROWD / 4
