"""How long a crowd of new clients takes to create a topic each."""

import asyncio
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

from integration.harness import Cluster, Holdfast, PortBlock, unique
from tools.bench.results import Comparison, Part, Plan, interleave

CASES = ((300, 0), (10, 40), (300, 40))  # clients, and the round trip to the broker in ms


async def carry(source: asyncio.StreamReader, sink: asyncio.StreamWriter, delay_s: float) -> None:
    loop = asyncio.get_running_loop()
    with suppress(OSError):
        while data := await source.read(1 << 16):
            loop.call_later(delay_s, sink.write, data)
    loop.call_later(delay_s, sink.close)


@contextmanager
def distance(port: int, target_port: int, round_trip_ms: int) -> Iterator[None]:
    """Forwards `port`, with half of the round trip added in each direction."""

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", target_port)
        delay_s = round_trip_ms / 2000
        ways = carry(reader, far_writer, delay_s), carry(far_reader, writer, delay_s)
        with suppress(asyncio.CancelledError):  # at the stop
            await asyncio.gather(*ways)

    async def serve_until_stopped() -> None:
        async with await asyncio.start_server(serve, sock=listener, backlog=1024):
            await asyncio.to_thread(stop.wait)

    stop = threading.Event()
    listener = socket.create_server(("127.0.0.1", port), backlog=1024)
    thread = threading.Thread(target=asyncio.run, args=[serve_until_stopped()])
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def seconds_to_create(bootstrap: str, count: int) -> float:
    """From the first request to the last response."""
    clients = [AdminClient({"bootstrap.servers": bootstrap, "log_level": 0}) for _ in range(count)]
    began = time.monotonic()
    by_topic = [each.create_topics([NewTopic(unique(), 1, 1)]) for each in clients]
    for creations_of_client in by_topic:
        for creation in creations_of_client.values():
            creation.result(timeout=120)
    return time.monotonic() - began


def compare(plan: Plan, count: int, round_trip_ms: int) -> dict[str, list[float]]:
    with ExitStack() as stack:
        ports, folder = stack.enter_context(PortBlock()), plan.folder / unique("creations")
        own, far, near = (f"127.0.0.1:{ports[i]}" for i in (0, 1, 2 if round_trip_ms else 1))
        settings = {
            "listeners": f"PLAINTEXT://{own},FAR://{far}",
            "advertised.listeners": f"PLAINTEXT://{own},FAR://{near}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,FAR:PLAINTEXT",
            "socket.listen.backlog.size": 1024,
        }
        cluster = Cluster.start(folder, ports[0], settings=settings, options=["--full-jit"])
        stack.callback(cluster.kill)
        cluster.create_topic()
        if round_trip_ms:
            stack.enter_context(distance(ports[2], ports[1], round_trip_ms))
        holdfast = stack.enter_context(Holdfast(folder / "holdfast", near)).start()
        holdfast.wait_for_log("scanned the cluster")
        addresses = {"direct": near, "holdfast": holdfast.bootstrap}
        peers = {name: partial(seconds_to_create, at, count) for name, at in addresses.items()}
        return interleave(peers, plan.rounds)


def creations(plan: Plan) -> Iterator[Comparison]:
    for clients, round_trip_ms in CASES:
        title = f"{clients} clients create a topic each, {round_trip_ms} ms from the broker"
        if plan.wants(title):
            samples = compare(plan, max(2, round(clients * plan.effort)), round_trip_ms)
            yield Comparison(title, "s", samples, "holdfast", "direct", at_most=1.5)


PARTS: Mapping[str, Part] = {"creations": creations}
