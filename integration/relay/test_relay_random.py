"""Seeded conversations: frames of every size, cut anywhere, pipelined, and read slowly.

The broker is scripted because each byte that reaches it is checked. A failure names its seed.
"""

import random
import select
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from integration.harness import messages, raw
from integration.harness.api_keys import PRODUCE
from integration.harness.messages import Request
from integration.harness.observe import MIB, client_tls, server_tls, serving, wait_for_metric
from integration.harness.scripted import (
    TEST_CLIENT,
    Received,
    ScriptedBroker,
    metadata_answer,
    opaque_request,
    produce_answer,
)
from integration.harness.wire import Writer

SETUPS = {
    "plain": {},
    "TLS from clients": {"client_tls": True},
    "TLS to brokers": {"broker_tls": True},
    "TLS on both sides, threads": {"client_tls": True, "broker_tls": True, "threads": 3},
    "held, little room": {"held": True, "limits": {"requests_in_flight": 2, "memory": "8MiB"}},
    "held, TLS, little room": {
        "held": True,
        "client_tls": True,
        "broker_tls": True,
        "threads": 2,
        "limits": {"requests_in_flight": 5, "memory": "8MiB"},
    },
}


@dataclass
class Step:
    """One request and its answer, on both sides of holdfast. An answer of None is not sent."""

    sent: Request
    arrives: Request
    answered: bytes | None
    returns: bytes | None


def any_size(chance, largest_power=20):
    """Spread evenly over magnitudes, and often just beside a power of two, as buffers are."""
    if chance.random() < 0.3:
        return max(0, 2 ** chance.randint(2, largest_power) + chance.randint(-120, 8))
    return int(2 ** chance.uniform(0, largest_power if chance.random() < 0.4 else 9)) - 1


class Conversation:
    def __init__(self, seed, length, real, advertised, held):
        self.name = f"seed {seed}"
        self.client_id = f"{TEST_CLIENT}-{seed}-" + "x" * (seed * 37 % 300 if seed % 6 else 5000)
        self.chance = random.Random(seed)
        self.broker_chance = random.Random(-seed)
        self.real, self.advertised, self.held = real, advertised, held
        kinds = [self.opaque, self.produce, self.produce, self.fetch, self.metadata]
        self.steps = []
        for kind in [*self.chance.choices(kinds, k=length), self.opaque]:
            self.steps.append(kind())
        self.arrived = 0

    def noise(self):
        return self.chance.randbytes(any_size(self.chance))

    def opaque(self):
        request, answer = opaque_request(self.noise()), self.noise()
        return Step(request, request, answer, answer)

    def fetch(self):
        request, answer = messages.fetch_request("t"), self.noise()
        return Step(request, request, answer, answer)

    def metadata(self):
        request, tail = messages.metadata_request(), self.noise()
        answers = (metadata_answer(12, where, tail) for where in (self.real, self.advertised))
        return Step(request, request, *answers)

    def produce(self):
        version, acks = self.chance.choice([8, 9, 12]), self.chance.choice([0, 1, -1])
        topic, records = self.chance.choice(["t", "keep"]), self.noise()
        is_second = self.chance.random() < 0.5
        transactional_id = self.chance.choice([None, None, "i" * any_size(self.chance, 14)])
        # holdfast merges no request that has a partition without records.
        follows_write = bool(self.steps) and self.steps[-1].sent.key == PRODUCE
        partitions = [records, b""] if follows_write or is_second else [records]

        def request(acks):
            body = Writer(version >= 9).string(transactional_id).int16(acks).int32(30000)
            body.count(2 if is_second else 1)
            if is_second:  # which has a held policy read it whole
                body.string("keep").count(0).tags()
            body.string(topic).count(len(partitions))
            for index, batch in enumerate(partitions):
                body.int32(index).blob(batch).tags()
            return messages.request(PRODUCE, version, body.tags().tags())

        forwarded = acks if self.held and topic == "keep" else -1
        answer = produce_answer(version, topic, offset=self.chance.getrandbits(60))
        return Step(
            request(acks),
            request(forwarded),
            answer if forwarded else None,
            answer if acks else None,
        )

    def play_broker(self, session, request):
        chance, step = self.broker_chance, self.steps[self.arrived]
        intact = (
            Request(request.key, request.version, request.body, request.flexible) == step.arrives
        )
        assert intact, f"{self.name}: request {self.arrived} changed: {request.body[:80]!r}"
        self.arrived += 1
        session.read_size = lambda: dawdle(chance)
        data = memoryview(b"" if step.answered is None else request.answer(step.answered))
        while data:
            size = dawdle(chance)
            session.send(data[:size])
            data = data[size:]

    def play_client(self, address, tls):
        frames = [step.sent.frame(number, self.client_id) for number, step in enumerate(self.steps)]
        expected = b"".join(
            Received.parse(frame[4:]).answer(step.returns)
            for frame, step in zip(frames, self.steps, strict=True)
            if step.returns is not None
        )
        with raw.Connection(address, tls=tls) as connection:
            connection.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
            self.exchange(connection.socket, memoryview(b"".join(frames)), expected)
        assert self.arrived == len(self.steps), self.name

    def exchange(self, peer, unsent, expected):
        """One thread does both directions, because a TLS session cannot be shared."""
        peer.setblocking(False)
        received = size = 0
        while received < len(expected):
            try:
                # OpenSSL wants an interrupted write repeated as it was.
                while unsent:
                    size = size or dawdle(self.chance)
                    unsent, size = unsent[peer.send(unsent[:size]) :], 0
                    if self.chance.random() < 0.1:
                        break
            except (BlockingIOError, ssl.SSLWantWriteError, ssl.SSLWantReadError):
                pass
            try:
                piece = peer.recv(dawdle(self.chance))
            except (BlockingIOError, ssl.SSLWantWriteError, ssl.SSLWantReadError):
                ready = select.select([peer], [peer] if unsent else [], [], 60)
                assert any(ready), f"{self.name}: stalled at request {self.arrived}"
                continue
            assert piece, f"{self.name}: closed at request {self.arrived}"
            intact = expected.startswith(piece, received)
            assert intact, f"{self.name}: the answers differ after byte {received}"
            received += len(piece)


def dawdle(chance):
    """Sometimes waits, and then says how many bytes to move next."""
    luck = chance.random()
    if luck < 0.08:
        time.sleep(0.1 if luck < 0.002 else 0.001)
    return 1 + int(2 ** chance.uniform(-1, 18))


def converse(start_holdfast, authority, setup, seeds, length):
    certificate = authority.issue("either")
    config = {"threads": setup.get("threads", 1)}
    if "limits" in setup:
        config["limits"] = {"frame": 2 * MIB, **setup["limits"]}
    if setup.get("held"):
        config["policy"] = {"rules": [{"topics": "keep", "acks": "keep"}]}
    if setup.get("client_tls"):
        config["tls"] = serving(certificate)
    if setup.get("broker_tls"):
        config["upstream"] = {"tls": {"enabled": True, "ca": authority.cert}}
    with ScriptedBroker(tls=server_tls(certificate) if setup.get("broker_tls") else None) as broker:
        relay = start_holdfast(broker.address, config)
        address = relay.broker_address(1)
        advertised = {1: raw.split_address(address)}
        tls = client_tls(authority) if setup.get("client_tls") else None
        playing = {}
        broker.script = lambda session, asked: playing[asked.client_id].play_broker(session, asked)

        def play(seed):
            conversation = Conversation(seed, length, broker.brokers, advertised, setup.get("held"))
            playing[conversation.client_id] = conversation
            conversation.play_client(address, tls)
            del playing[conversation.client_id]

        with ThreadPoolExecutor(6) as pool:
            list(pool.map(play, seeds))
        wait_for_metric(relay, "holdfast_connections", 0)
        wait_for_metric(relay, "holdfast_memory_bytes", 0)
        assert relay.logs("closed a connection") == []


@pytest.mark.parametrize("name", SETUPS)
def test_bytes_and_order_survive(start_holdfast, authority, name):
    first = 1 + 10 * list(SETUPS).index(name)
    converse(start_holdfast, authority, SETUPS[name], range(first, first + 6), length=80)


@pytest.mark.campaign
@pytest.mark.parametrize("name", SETUPS)
def test_bytes_and_order_survive_many_seeds(start_holdfast, authority, name):
    first = 1000 * (1 + list(SETUPS).index(name))
    converse(start_holdfast, authority, SETUPS[name], range(first, first + 60), length=200)
