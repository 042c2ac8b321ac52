"""What forcing acks=all costs a stock producer, on three brokers. acks_tables.py shows it."""

import itertools
import random
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from integration.harness import Cluster, Holdfast, PortBlock, messages, raw
from integration.harness.api_keys import LIST_OFFSETS
from integration.harness.wire import Writer
from tools.bench import acks_tables
from tools.bench.acks_cases import CODECS, NETWORKS, ROWS, SIZES, Case, Sample, Way
from tools.bench.backends import SHORT_LIVED, cluster
from tools.bench.loads import drive_stock
from tools.bench.peers import Peer, as_peer, cpu_seconds, serving
from tools.bench.producers import CLIENTS, PATIENCE_S, Producer, producer
from tools.bench.results import Comparison, Finding, Part, Plan, interleave
from tools.bench.workspace import Workspace, server

BROKERS = (1, 2, 3)
ROUND_TRIP_US = 2000
SAMPLE_SECONDS = 0.3
WARMING_SECONDS = 30  # before the round that `interleave` does not keep
FIRST_RECORDS = {"small": 100, "full": 1000}
RECORDS_MIN = 20
CODEC_OFFSET, CODEC_MASK = 22, 7  # in a record batch


@dataclass(frozen=True)
class Rig:
    brokers: Cluster
    relay: Holdfast
    delays: Sequence[int]  # process ids

    def new_topic(self, network: str) -> str:
        leader = NETWORKS[network]
        return self.brokers.create_topic(
            config={**SHORT_LIVED, "min.insync.replicas": 2},
            assignment=[[leader, *(node for node in BROKERS if node != leader)]],
        )

    def broker_pid(self, node: int) -> int:
        assert self.brokers.folder
        return int((self.brokers.folder / f"broker-{node}" / "pid").read_text())


@contextmanager
def start_rig(workspace: Workspace) -> Iterator[Rig]:
    """Followers reach broker 1 directly, and the others through a delay.

    Only followers dial, so a topic's leader decides its network, and one warm cluster has both.
    """
    with ExitStack() as stack:
        ports, delay = stack.enter_context(PortBlock()), workspace.compile("delay")
        port, clients = ports[10], "PLAINTEXT://127.0.0.1:{port}"
        delays = []
        for node in BROKERS[1:]:
            near, far = f"127.0.{node}.{node}", f"127.0.{node}.1"
            delays.append(
                stack.enter_context(server([delay, near, far, port, ROUND_TRIP_US], port, near))
            )
        settings = {
            "listeners": f"{clients},REPLICAS://127.0.{{id}}.1:{port}",
            "advertised.listeners": f"{clients},REPLICAS://127.0.{{id}}.{{id}}:{port}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,REPLICAS:PLAINTEXT",
            "inter.broker.listener.name": "REPLICAS",
        }
        brokers = stack.enter_context(
            cluster(workspace, ports[0], len(BROKERS), settings, in_memory=True)
        )
        yield Rig(brokers, stack.enter_context(serving(workspace, brokers.bootstrap)), delays)


class Log:
    """A topic of one partition, in which each record's number is its offset."""

    def __init__(self, rig: Rig, network: str) -> None:
        self.topic, self.leader = rig.new_topic(network), NETWORKS[network]
        self.address = rig.brokers.brokers()[self.leader]
        self.connection = raw.Connection(self.address)
        self.sent = 0

    def end(self) -> int:
        """What consumers can see, so every replica has it."""
        body = Writer().int32(-1).count(1).string(self.topic).count(1).int32(0).int64(-1)
        answer = self.connection.call(messages.request(LIST_OFFSETS, 1, body))
        messages.read_only_partition(answer, 1)
        error, _, offset = answer.int16(), answer.int64(), answer.int64()
        assert error == 0, f"ListOffsets failed with error {error}"
        return offset

    def append(self, client: Producer, count: int) -> float:
        """Returns the seconds until the log has them all. With acks=0, a flush says nothing."""
        began, first = time.monotonic(), self.sent
        client.ask("send", first, count)
        self.sent += count
        while (missing := self.sent - self.end()) > 0:
            elapsed = time.monotonic() - began
            assert elapsed < PATIENCE_S, f"{missing} of {count} records never reached the log"
            # Asking takes CPU from the brokers, so it is frequent only near the end.
            time.sleep(min(max(elapsed * missing / count / 2, 0.001), 0.02))
        assert missing == 0, f"the log has {-missing} records too many"
        return time.monotonic() - began

    def ends_compressed(self) -> bool:
        batch = self.connection.fetch(self.topic, self.sent - 1).records
        return batch[CODEC_OFFSET] & CODEC_MASK != 0

    def check_records(self, brokers: Cluster) -> None:
        records = brokers.read_all(self.topic)
        assert records and records[-1].offset() == self.sent - 1
        for record in records:
            assert int(record.key() or b"") == record.offset(), f"{record.key()!r} is out of place"


class Sampler:
    """Sends a count of records, not for a time: at acks=0, buffers would take seconds' worth."""

    def __init__(
        self, rig: Rig, logs: Mapping[str, Log], clients: Mapping[str, Producer], seconds: float
    ) -> None:
        self.rig, self.logs, self.clients, self.seconds = rig, logs, clients, seconds
        self.counts: dict[tuple[Case, Way], int] = {}
        self.order = random.Random(0)

    def _cpu(self, case: Case) -> dict[str, float]:
        leader = NETWORKS[case.network]
        processes = {
            "client": [self.clients[case.client].process.pid],
            "holdfast": [self.rig.relay.pid],
            "leader": [self.rig.broker_pid(leader)],
            "followers": [self.rig.broker_pid(node) for node in BROKERS if node != leader],
            "delay": self.rig.delays,
        }
        return {name: sum(map(cpu_seconds, pids)) for name, pids in processes.items()}

    def take(self, case: Case, way: Way) -> Sample:
        log, client = self.logs[case.network], self.clients[case.client]
        count = self.counts.get((case, way), FIRST_RECORDS[case.size])
        address = self.rig.relay.bootstrap if way.is_relayed else log.address
        acks, is_single = -1 if way.acks == "all" else way.acks, int(case.size == "small")
        client.ask(
            "open", address, log.topic, acks, SIZES[case.size], is_single, CODECS[case.codec]
        )
        log.append(client, 1)  # connects
        before = self._cpu(case)
        seconds = log.append(client, count)
        cpu = {name: used - before[name] for name, used in self._cpu(case).items()}
        client.ask("close")
        self.counts[case, way] = max(RECORDS_MIN, round(count / seconds * self.seconds))
        return Sample(count, seconds, cpu)

    def take_each(self, case: Case, ways: Sequence[Way]) -> dict[Way, Sample]:
        """One after the other, so that the two sides of a ratio meet the same machine."""
        return {way: self.take(case, way) for way in self.order.sample(ways, len(ways))}

    def check(self, wanted: Mapping[Case, Sequence[Way]]) -> None:
        """A first short sample of each, which is read back. It must be the load that it claims."""
        for case, ways in wanted.items():
            for way in ways:
                before = self.rig.relay.metric("holdfast_requests_total", api="Produce")
                records = self.take(case, way).records + 1
                requests = self.rig.relay.metric("holdfast_requests_total", api="Produce") - before
                if way.is_relayed and case.size == "small":
                    assert requests == records, f"{case}: {records} records in {requests} requests"
                if not way.is_relayed:
                    assert self.logs[case.network].ends_compressed() == (case.codec != "plain")
        for log in self.logs.values():
            log.check_records(self.rig.brokers)


def wanted_ways(plan: Plan) -> dict[Case, list[Way]]:
    wanted: dict[Case, list[Way]] = {}
    for network, row, codec, client in itertools.product(NETWORKS, ROWS, CODECS, CLIENTS):
        if plan.wants(row.title(case := Case(network, row.size, codec, client))):
            wanted[case] = sorted({*wanted.get(case, ()), row.subject, row.against})
    return wanted


def rates(
    plan: Plan, workspace: Workspace, rig: Rig, wanted: Mapping[Case, Sequence[Way]]
) -> Iterator[Finding]:
    with ExitStack() as stack:
        clients = {
            client: stack.enter_context(producer(workspace, client))
            for client in {case.client for case in wanted}
        }
        logs = {network: Log(rig, network) for network in {case.network for case in wanted}}
        for log in logs.values():
            stack.enter_context(log.connection)
        sampler = Sampler(rig, logs, clients, SAMPLE_SECONDS * plan.effort)
        sampler.check(wanted)
        turns = {str(case): partial(sampler.take_each, case, ways) for case, ways in wanted.items()}
        warm_at = time.monotonic() + WARMING_SECONDS * plan.effort * min(len(turns) / 4, 1)
        for turn in itertools.cycle(random.Random(0).sample(list(turns.values()), len(turns))):
            if time.monotonic() > warm_at:
                break
            turn()
        taken = interleave(turns, plan.rounds)
        assert all(log.end() == log.sent for log in logs.values()), "a record came twice"
    samples = {
        case: {way: [turn[way] for turn in taken[str(case)]] for way in ways}
        for case, ways in wanted.items()
    }
    yield from acks_tables.findings(plan, samples)


def lone_record(plan: Plan, workspace: Workspace, rig: Rig) -> Iterator[Comparison]:
    """With nothing queued, holdfast should add no wait of its own."""
    direct = Peer(int(rig.brokers.brokers()[1].rpartition(":")[2]), None)
    peers, topic = {False: direct, True: as_peer(rig.relay)}, rig.new_topic("loopback")
    run = partial(drive_stock, workspace, topic=topic, work="single")
    relayed, *others = ways = Way(True, "1"), Way(False, "1"), Way(False, "all")
    turns = {
        str(way): partial(run, peers[way.is_relayed], SAMPLE_SECONDS * plan.effort, acks=way.acks)
        for way in ways
    }
    taken = interleave(turns, plan.rounds)
    waits = {name: [sample.p50_us for sample in samples] for name, samples in taken.items()}
    for way in others:
        title = f"p50 of a lone record: acks=1 beside {way.acks}"
        yield Comparison(title, "µs", waits, str(relayed), str(way))


def forced_acks(plan: Plan) -> Iterator[Finding]:
    wanted, wants_lone = wanted_ways(plan), plan.wants("lone record")
    if not wanted and not wants_lone:
        return
    workspace = Workspace(plan.folder)
    with start_rig(workspace) as rig:
        if wanted:
            yield from rates(plan, workspace, rig, wanted)
        if wants_lone:
            yield from lone_record(plan, workspace, rig)


PARTS: Mapping[str, Part] = {"acks": forced_acks}
