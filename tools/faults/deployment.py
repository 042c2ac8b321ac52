"""All that runs in one run: brokers, the store, holdfast and the clients."""

import http.client
import itertools
import json
import signal
import sqlite3
import struct
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from integration.harness import Metrics, run, wait_until
from integration.harness.certificates import Authority
from integration.harness.clock import Clock
from integration.harness.secure import password
from tools.faults.disk import Disk
from tools.faults.network import Network
from tools.faults.processes import (
    MECHANISM,
    PATIENCE_S,
    PLAIN_PORT,
    SECURE_PORT,
    Notes,
    Process,
    mount_disk,
    now_us,
    start_brokers,
)
from tools.faults.redis_store import NODES, RedisStore
from tools.faults.schedule import BROKERS, QUEUES, SENTINELS, WORKERS, instances

PREFIX = "run"
BALANCER = "holdfast.invalid"
ADMIN_PORT = 17091
DRAIN_TIMEOUT_S = 5
KEPT_WRITES = "holdfast_unconfirmed_records"
# Of the history's `progress` file: see `advance` in load/main.go.
SLOTS = (*QUEUES, "unwatched", "acks-1", "acks-all", "transactions")
WATCHED = (*QUEUES, *SLOTS[-3:])
PROGRESS = struct.Struct(f"<{len(SLOTS) + 4}q")  # then the records of each kind of producer
CUT_LOG = """
import sqlite3, sys
sqlite3.connect(f"file:{sys.argv[1]}?mode=rw", uri=True).execute("PRAGMA wal_checkpoint(TRUNCATE)")
"""


@dataclass(frozen=True)
class Plan:
    """One run. It goes on past `faults` until it has `records`. See `campaign` for the controls."""

    folder: str
    shape: str
    seed: int
    faults: int
    records: int
    kinds: list[str]
    rate: int
    direct: bool
    ignore_syncs: bool
    commit_outside: bool
    holdfast: str
    tools: str

    @property
    def disk_library(self) -> Path:
        return Path(self.tools) / "disk.so"


class Instance(Process):
    disk: Disk

    def __init__(self, name: str, folder: Path, plan: Plan, config: dict[str, Any]) -> None:
        self.disk = mount_disk(folder / name, name, plan.disk_library)
        self.state_dir = self.disk.folder / "state"
        self.admin = config["admin"]
        self.clock = Clock(folder / f"{name}.clock")
        file = folder / f"{name}.yaml"
        file.write_text(yaml.safe_dump({**config, "state_dir": str(self.state_dir)}))
        command = [plan.holdfast, "serve", "--config", file]
        env = self.clock.env | self.disk.env
        env["LD_PRELOAD"] += f":{self.clock.env['LD_PRELOAD']}"
        super().__init__(name, folder, lambda: command, env)

    def _read(self, path: str) -> str:
        token = (self.state_dir / "admin.token").read_text().strip()
        with closing(http.client.HTTPConnection(self.admin, timeout=1)) as connection:
            connection.request("GET", path, headers={"Authorization": f"Bearer {token}"})
            response = connection.getresponse()
            if response.status != 200:
                raise OSError(f"{path}: {response.status} {response.read()!r}")
            return response.read().decode()

    def get(self, path: str) -> Any:
        return json.loads(self._read(path))

    def keeps_writes(self) -> bool:
        """Whether it has acks=0 writes that no broker has confirmed."""
        samples = Metrics(self._read("/metrics")).samples
        return any(value for name, _, value in samples if name == KEPT_WRITES)


class EmbeddedStore:
    """What can befall store.db. It has the methods of RedisStore."""

    def __init__(self, deployment: "Deployment") -> None:
        self.deployment = deployment
        self.instance = deployment.instances["holdfast-1"]
        self.file = self.instance.state_dir / "store.db"
        self.snapshot = deployment.folder / "snapshot.db"

    def _connect(self) -> closing[sqlite3.Connection]:
        """Never creates the file, which holdfast may be about to."""

        def is_made() -> bool:
            with closing(sqlite3.connect(f"file:{self.file}?mode=rw", uri=True)) as store:
                return bool(store.execute("PRAGMA user_version").fetchone()[0])

        wait_until(is_made, "the store", timeout=PATIENCE_S, ignore=(sqlite3.Error,))
        return closing(sqlite3.connect(f"file:{self.file}?mode=rw", uri=True))

    def _delete(self) -> None:
        for suffix in ("", "-wal", "-shm"):
            Path(f"{self.file}{suffix}").unlink(missing_ok=True)

    def settle(self) -> None:
        pass

    def finish(self) -> None:
        pass

    @contextmanager
    def full_disk(self, _: str) -> Iterator[None]:
        """SQLite reuses its log, and would need no room for a long time unless that is cut."""
        with self.instance.lock, self._connect():
            # In a process of its own, so that the disk knows what this syncs.
            run([sys.executable, "-c", CUT_LOG, self.file], env=self.instance.disk.env)
        with self.instance.disk.full():
            yield

    def wipe(self, _: str, state: str) -> None:
        if state == "running":
            self._delete()
            return
        with self.deployment.down(self.instance, "stop" if state == "stopped" else "kill"):
            self._delete()

    def take_snapshot(self, _: str) -> None:
        self.snapshot.unlink(missing_ok=True)
        with self._connect() as store, closing(sqlite3.connect(self.snapshot)) as copy:
            store.backup(copy)

    def restore_snapshot(self, _: str) -> None:
        with self.deployment.down(self.instance, "kill"):
            self._delete()
            self.file.write_bytes(self.snapshot.read_bytes())


class Deployment:
    def __init__(self, plan: Plan) -> None:
        self.plan, self.folder = plan, Path(plan.folder)
        self.history = self.folder / "history"
        self.history.mkdir()
        (self.history / "progress").write_bytes(bytes(PROGRESS.size))
        self.notes = Notes(self.history)
        self._lives = itertools.count(1)
        roles = {"producer": "produce", "admin": "meddle", **dict.fromkeys(WORKERS, "work")}
        roles |= {"direct": "produce-direct"} if plan.direct else {}
        redis_hosts = (*NODES, *SENTINELS) if plan.shape == "fleet" else ()
        self.network = Network([*BROKERS, *instances(plan.shape), *redis_hosts, *roles])
        self.redis = None
        if redis_hosts:
            self.redis = RedisStore(self.folder, self.network, self.notes, plan.disk_library)
        self.authority = Authority(self.folder / "authority")
        self.certificate = self.authority.issue("holdfast", [f"DNS:{BALANCER}"])
        brokers = start_brokers(self.folder, self.network, self.authority)
        self.look("prepare")
        self.instances = {
            name: Instance(name, self.folder, plan, self._config(name))
            for name in instances(plan.shape)
        }
        self.store = self.redis or EmbeddedStore(self)
        self.clients = {name: self._client(name, role) for name, role in roles.items()}
        self.processes: dict[str, Process] = {**self.instances, **self.clients}
        for process in self.processes.values():
            process.start()
        self.processes |= {broker.name: broker for broker in brokers}
        self.processes |= self.redis.processes if self.redis else {}

    def _config(self, name: str) -> dict[str, Any]:
        host = self.network.addresses[name]
        config: dict[str, Any] = {
            "upstream": {
                "bootstrap": self._brokers(SECURE_PORT),
                "tls": {"ca": str(self.authority.cert)},
                "credentials": {
                    "sasl.mechanism": MECHANISM,
                    "sasl.username": "holdfast",
                    "sasl.password": password("holdfast"),
                },
            },
            "tls": {"certificate": str(self.certificate.cert), "key": str(self.certificate.key)},
            "listen": f"{host}:17092",
            "advertise": BALANCER,
            "admin": f"{host}:{ADMIN_PORT}",
            "share": "serve",
            "limits": {"connect_timeout": "2s", "drain_timeout": f"{DRAIN_TIMEOUT_S}s"},
            "queue_defaults": {
                "lease": "2s",
                "max_deliveries": 4,
                "max_outage": "2s",  # or poison records at the very end would outlast a run
                "backoff": {"first": "100ms", "max": "1s"},
                "prefetch": 4000,
            },
            "queues": [{"group": f"{PREFIX}-ordered", "order": "key"}],
        }
        if self.redis:
            fleet = {"secret": "known to the whole campaign"}
            config |= {"store": self.redis.group.settings, "peer": f"{host}:17090", "fleet": fleet}
        return config

    def _brokers(self, port: int) -> list[str]:
        return [f"{self.network.addresses[name]}:{port}" for name in BROKERS]

    def _load(self, name: str, role: str) -> list[object]:
        life = next(self._lives)
        hosts = [self.network.addresses[name] for name in instances(self.plan.shape)]
        user = name.split("-")[0]
        flags = {
            "history": self.history,
            "name": f"{name}.{life}",
            "life": life,
            "prefix": PREFIX,
            "rate": self.plan.rate,
            "patience": f"{PATIENCE_S}s",
            "brokers": ",".join(self._brokers(PLAIN_PORT)),
            "authority": self.authority.cert,
            "user": user,
            "password": password(user),
            "commit-outside": self.plan.commit_outside,
            "instances": ",".join(hosts),
        }
        program = Path(self.plan.tools) / "load"
        return [program, *(f"-{flag}={value}" for flag, value in flags.items()), role]

    def _client(self, name: str, role: str) -> Process:
        env = {"GOMAXPROCS": "1", "GOGC": "400"}
        return Process(name, self.folder, lambda: self._load(name, role), env)

    def look(self, role: str) -> str:
        """Runs one of the roles of load/survey.go, which no fault cuts off."""
        result = run(self._load(role, role), timeout=10 * PATIENCE_S, env={"GOGC": "400"})
        return result.stdout

    def owners(self) -> list[str | None]:
        """Of each queue, as the first instance that answers sees it."""
        if not self.redis:
            return ["holdfast-1"] * len(QUEUES)
        names = {f"{self.network.addresses[name]}:17090": name for name in self.instances}
        for instance in self.instances.values():
            try:
                fleet = instance.get("/api/v1/fleet")
            except (OSError, http.client.HTTPException):
                continue
            by_id = {one["id"]: names.get(one["address"]) for one in fleet["instances"]}
            groups = {one["group"]: by_id.get(one["owner"]) for one in fleet["groups"]}
            return [groups.get(f"{PREFIX}-{queue}") for queue in QUEUES]
        return [None] * len(QUEUES)

    def end(self, process: Process, how: str) -> None:
        """`how` is kill or stop. Fails the run unless that is what the process ends of."""
        if how == "stop" and isinstance(process, Instance):
            # Until then it may not have set up its signals.
            wait_until(lambda: process.get("/api/v1/status"), timeout=PATIENCE_S, ignore=(OSError,))
        began = time.monotonic()
        status = process.end(signal.SIGTERM if how == "stop" else signal.SIGKILL)
        if how == "kill" and process.disk and (files := process.disk.lose_unsynced()):
            what = "kills that lost unsynced writes"
            self.notes.add("count", what=what, count=1, subject=" ".join([process.name, *files]))
        if isinstance(process, Instance):
            is_late = how == "stop" and time.monotonic() - began >= DRAIN_TIMEOUT_S
            host = self.network.addresses[process.name]
            self.notes.add("ended", what="drain timeout" if is_late else how, subject=host)
        if status != (0 if how == "stop" else -signal.SIGKILL):
            self.notes.fail(f"{process.name} ended with {status} on {how}")

    @contextmanager
    def down(self, process: Process, how: str) -> Iterator[None]:
        with process.lock:
            self.end(process, how)
            yield
            process.start()

    def _progress(self) -> tuple[int, ...]:
        return PROGRESS.unpack((self.history / "progress").read_bytes())

    def records(self) -> int:
        """How many the producers have written."""
        return sum(self._progress()[len(SLOTS) :])

    def await_flow(self, clients: Collection[str] = WATCHED) -> None:
        """Until, after this call, each producer has an answer and each queue a confirmed ack."""
        since = now_us()

        def still() -> list[str]:
            times = self._progress()
            return [client for client in clients if times[SLOTS.index(client)] < since]

        try:
            wait_until(lambda: not still(), timeout=PATIENCE_S)
        except AssertionError:
            self.notes.fail(f"{' and '.join(still())} stood still for {PATIENCE_S} s")
            self.keep_status()

    def note_emptied(self) -> bool:
        """Notes each instance that keeps no acks=0 write, and returns whether all are such."""
        count = 0
        for name, instance in self.instances.items():
            since = now_us()
            with suppress(OSError, http.client.HTTPException):
                if not instance.keeps_writes():
                    self.notes.add("emptied", subject=self.network.addresses[name], since=since)
                    count += 1
        return count == len(self.instances)

    def keep_status(self) -> None:
        """Adds what each instance says of itself to the evidence."""
        for name, instance in self.instances.items():
            with suppress(OSError, http.client.HTTPException):
                pages = {page: instance.get(f"/api/v1/{page}") for page in ("status", "queues")}
                (self.folder / f"{name}.status.json").write_text(json.dumps(pages, indent=1))

    def notice_exits(self) -> None:
        for process in self.processes.values():
            if (status := process.status()) is not None:
                self.notes.fail(f"{process.name} exited with {status}")
                process.start()

    def finish(self) -> None:
        """Lets the queues drain, and completes the history."""
        for name, client in self.clients.items():
            if name not in WORKERS:
                self.end(client, "stop")
        try:
            wait_until(self.note_emptied, timeout=PATIENCE_S)
        except AssertionError:
            self.notes.fail(f"acks=0 writes were still kept after {PATIENCE_S} s")
        self.look("survey")
        self.keep_status()
        for process in (*(self.clients[name] for name in WORKERS), *self.instances.values()):
            self.end(process, "stop")
        self.store.finish()
