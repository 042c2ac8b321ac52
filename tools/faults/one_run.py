"""Carries out one plan, given as JSON. `campaign` starts this in namespaces of its own."""

import itertools
import json
import os
import sys
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager

from integration.harness.redis import RedisError
from tools.faults.deployment import Deployment, Plan
from tools.faults.processes import now_us
from tools.faults.redis_store import NODES
from tools.faults.schedule import BROKERS, OWNERS, QUEUES, SENTINELS, Fault, schedule

# How long holdfast may take from its start to reading the time, if it is paused meanwhile.
START_US = 20_000_000


class Injector:
    def __init__(self, deployment: Deployment) -> None:
        self.deployment, self.notes = deployment, deployment.notes
        self.owners: list[str | None] = []
        self.started_behind: set[str] = set()
        # One fault at a time has the store's files.
        self.store_lock = threading.Lock()

    def resolve(self, target: str) -> str:
        redis = self.deployment.redis
        if redis and target in ("primary", "replica"):
            return redis.primary if target == "primary" else redis.replica
        if target in OWNERS:
            return self.owners[OWNERS.index(target)] or "holdfast-1"
        return target

    def effect(self, fault: Fault, target: str) -> AbstractContextManager[None]:
        """The fault lasts while this is entered."""
        process, network = self.deployment.processes[target], self.deployment.network
        match fault.verb:
            case "kill" | "stop":
                return self.deployment.down(process, fault.verb)
            case "pause":
                return process.paused()
            case "cut":
                return network.cut(target, [self.resolve(fault.peer)], fault.variant)
            case "isolate":
                sides = {"brokers": BROKERS, "store": NODES, "redis": (*NODES, *SENTINELS)}
                return network.cut(target, sides.get(fault.variant, network.addresses), "both")
            case "step":
                return self.step_clock(target, int(fault.variant))
            case "strand":
                return self.strand(target, fault.peer)
            case "time":
                return self.time_outage(target, fault.variant)
        return self.harm_store(fault, target)

    @contextmanager
    def step_clock(self, target: str, step_s: int) -> Iterator[None]:
        """holdfast sees through a jump, but has to believe the time at which it starts."""
        instance, at = self.deployment.instances[target], now_us()
        instance.clock.set(step_s)
        yield
        instance.clock.set(0)
        if instance.started_us > at - START_US:
            if step_s > 0:
                self.notes.add("ahead", subject=target, at=at, until=now_us())
            else:
                self.started_behind.add(target)

    @contextmanager
    def strand(self, target: str, broker: str) -> Iterator[None]:
        """Restarts an owner while holdfast reaches only a broker that the rest left behind."""
        network, others = self.deployment.network, [name for name in BROKERS if name != broker]
        with ExitStack() as cuts:
            cuts.enter_context(network.cut(broker, others, "both"))
            with ExitStack() as meanwhile:
                for name in self.deployment.instances:
                    meanwhile.enter_context(network.cut(name, [broker], "reset"))
                self.deployment.await_flow()
                time.sleep(1)  # for the queues to read what the new leaders have taken
            for name in self.deployment.instances:
                cuts.enter_context(network.cut(name, others, "reset"))
            with self.deployment.down(self.deployment.instances[target], "kill"):
                pass
            yield

    @contextmanager
    def time_outage(self, target: str, how: str) -> Iterator[None]:
        """In a fleet the owner stays down until its queues flow. Alone, it starts again at once."""
        queues = [queue for queue, owner in enumerate(self.owners) if owner == target]
        at = now_us()
        with self.deployment.down(self.deployment.instances[target], how):
            if self.deployment.redis:
                self.deployment.await_flow(QUEUES)
        self.deployment.await_flow(QUEUES)
        self.notes.add("outage", what=how, at=at, until=now_us(), queues=queues)
        yield

    @contextmanager
    def harm_store(self, fault: Fault, target: str) -> Iterator[None]:
        store, lock = self.deployment.store, self.deployment.processes[target].lock
        with self.store_lock:
            if fault.verb == "fill":
                with store.full_disk(target):
                    yield
            elif fault.verb == "wipe":
                floors = json.loads(self.deployment.look("floors"))
                with lock:
                    at = now_us()
                    store.wipe(target, fault.variant)
                    self.notes.add("loss", what="wipe", at=at, until=now_us(), floors=floors)
                yield
            else:
                with lock:
                    since = now_us()
                    store.take_snapshot(target)
                    yield
                    at = now_us()
                    store.restore_snapshot(target)
                    self.notes.add("loss", what="rollback", since=since, at=at, until=now_us())

    def inject(self, fault: Fault) -> None:
        time.sleep(fault.start_s)
        target = self.resolve(fault.target)
        try:
            with self.effect(fault, target):
                at = now_us()
                time.sleep(fault.length_s)
        except RedisError as error:
            if "READONLY" not in str(error):
                raise
            return  # Sentinel has demoted the target meanwhile: no fault, and none is counted
        subject = " ".join(filter(None, (target, fault.peer, fault.variant)))
        self.notes.add("fault", what=fault.kind, subject=subject, at=at, until=now_us())

    def play(self, faults: list[Fault]) -> None:
        if faults[0].is_alone:
            self.deployment.look("settle")
            self.deployment.store.settle()
            self.deployment.await_flow()
        self.owners = self.deployment.owners()
        with ThreadPoolExecutor(len(faults)) as threads:
            list(threads.map(self.inject, faults))
        self.deployment.notice_exits()
        while self.started_behind:
            # Or it would keep to the earlier time, and hold delayed records, for five minutes.
            with self.deployment.down(self.deployment.instances[self.started_behind.pop()], "stop"):
                pass
        self.deployment.await_flow()
        self.deployment.note_emptied()


def rounds(plan: Plan, deployment: Deployment) -> Iterator[list[Fault]]:
    yield from schedule(plan.seed, plan.shape, plan.faults, plan.kinds)
    for extra in itertools.count(1):
        for faults in schedule(plan.seed + 1000 * extra, plan.shape, plan.faults, plan.kinds):
            if deployment.records() >= plan.records:
                return
            yield faults


def main() -> None:
    # It mounts over /run and writes firewall rules.
    assert os.getpid() == 1, "run scripts/faults, which gives this namespaces of its own"
    plan = Plan(**json.loads(sys.argv[1]))
    deployment = Deployment(plan)
    deployment.await_flow()
    for process in deployment.processes.values():
        if plan.ignore_syncs and process.disk:
            process.disk.ignore_syncs()
    injector = Injector(deployment)
    for faults in rounds(plan, deployment):
        if deployment.notes.has_failed:
            break
        injector.play(faults)
    deployment.finish()


if __name__ == "__main__":
    main()
