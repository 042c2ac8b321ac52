"""What the release f2665e8 stored, and the cluster that it stored it for.

f2665e8/KIND.tar.xz, where KIND is the kind of store, was made by write_snapshots.py and holds:

    kafka/          a broker's data. It has the topic ids, the dead letters and the queues' mirrors.
    stopped/        the state folder after SIGTERM, and Redis's dump.rdb if that is the store
    held/           the same after a further start, `gate hold`, a decision and SIGKILL
    ledger.yaml     what `holdfast ledger export` printed
    answers.json    what the release's API answered just before the SIGTERM, and when that was
"""

import json
import shutil
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from integration.harness import Cluster, Holdfast, Redis
from integration.harness.clock import Clock

ARCHIVES = Path(__file__).parent / "f2665e8"
STORE_KINDS = ("embedded", "redis")
BEGIN_S = 1_748_779_200  # 2025-06-01T12:00:00Z, by the release's clock
HOUR_S = 3600

# However old its records and offsets have become, the broker keeps them.
BROKER_SETTINGS = {
    "log.initial.task.delay.ms": 24 * HOUR_S * 1000,
    "offsets.retention.minutes": 2**31 - 1,
    "metadata.max.idle.interval.ms": 0,
    "log.retention.ms": 3 * 24 * HOUR_S * 1000,
}

CONFIG = {
    "queue_defaults": {"prefetch": 20, "backoff": {"first": "1h", "max": "1h"}},
    "queues": [{"group": "billing", "order": "key"}],
}

QUERIES = {
    "ledger": "ledger?fresh=true",
    "deleted": "topics?deleted=true",
    "drift": "drift?fresh=true",
    "permits": "permits",
    "audit": "audit?limit=1000",
}


def clock_at(folder: Path, unix_s: float) -> Mapping[str, str]:
    """The environment of a process whose wall clock now shows `unix_s`."""
    clock = Clock(folder / f"clock-{unix_s}")
    clock.set(round(unix_s - time.time()))
    return clock.env


@dataclass
class Snapshot:
    """An unpacked archive, and a broker that runs on its data."""

    folder: Path
    kafka: Cluster

    @property
    def answers(self) -> Any:
        return json.loads((self.folder / "answers.json").read_text())

    def restore(
        self,
        moment: str,
        start_holdfast: Callable[..., Holdfast],
        start_redis: Callable[..., Redis],
    ) -> Holdfast:
        """A holdfast that is about to start on a copy of `stopped` or `held`, a minute later."""
        config: dict[str, Any] = dict(CONFIG)
        if (dump := self.folder / moment / "dump.rdb").exists():
            redis = start_redis({"appendonly": "no"})
            redis.kill()
            shutil.copy(dump, redis.data_dir)
            redis.start().call("CONFIG", "SET", "appendonly", "yes")
            config["store"] = redis.settings
        holdfast = start_holdfast(self.kafka, config, start=False)
        shutil.copytree(self.folder / moment / "state", holdfast.state_dir)
        holdfast.env.update(clock_at(holdfast.folder, self.answers["unix_s"] + 60))
        return holdfast
