"""Kroxylicious with no filters. It listens on every interface, so it needs a network of its own."""

import functools
import pickle
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import yaml

from integration.harness import PortBlock, kafka_classpath, raw, run, unique, wait_until
from tools.bench.backends import NODE_ID
from tools.bench.peers import Peer
from tools.bench.results import Finding, Part, Plan
from tools.bench.workspace import Workspace, java, server
from tools.namespaces import isolated

PRODUCE_VERSION = 12  # its newest


@contextmanager
def kroxylicious(workspace: Workspace, upstream: int) -> Iterator[Peer]:
    assert run(["ip", "-oneline", "link", "show", "up"]).stdout.count("\n") == 1, "not isolated"
    with PortBlock() as ports:
        bootstrap = f"127.0.0.1:{ports[0]}"
        cluster = {
            "name": "bench",
            "targetCluster": {"bootstrapServers": f"127.0.0.1:{upstream}"},
            "gateways": [{"name": "plain", "portIdentifiesNode": {"bootstrapAddress": bootstrap}}],
        }
        config = workspace.folder / unique("kroxylicious")
        config.write_text(yaml.safe_dump({"virtualClusters": [cluster]}))
        command = java(Path(__file__).with_name("Kroxylicious.java"), "kroxylicious")

        def broker_address() -> str:
            with raw.Connection(bootstrap) as connection:
                return connection.metadata().brokers[NODE_ID]

        with server([*workspace.on_relay_core, *command, config], ports[0]) as pid:
            address = wait_until(broker_address, "Kroxylicious", ignore=(OSError,))
            yield Peer(raw.split_address(address)[1], pid)


def in_own_network(part: Part, plan: Plan) -> Iterator[Finding]:
    """Runs a part, with all of its peers, in a network namespace that has only loopback."""
    kafka_classpath("kroxylicious")  # it has no network to download that from
    file = plan.folder / "isolated"
    file.write_bytes(pickle.dumps(functools.partial(part, plan)))
    subprocess.run([*isolated(), sys.executable, "-P", "-m", __name__, file], check=True)
    yield from pickle.loads(file.read_bytes())


def run_isolated(file: Path) -> None:
    run(["ip", "link", "set", "lo", "up"])
    file.write_bytes(pickle.dumps(list(pickle.loads(file.read_bytes())())))


if __name__ == "__main__":
    run_isolated(Path(sys.argv[1]))
