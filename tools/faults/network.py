"""Hosts in network namespaces of their own, and the links between them.

The rig runs in a namespace that `campaign` made for it, which has no way out. It is the router of
all hosts, so one nftables chain there can cut any link, and the rig itself reaches every host.
"""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from integration.harness import run

ROUTER = "10.0.0.254"
RULES = """
table ip faults {
    set drop_all { type ipv4_addr . ipv4_addr; }
    set reset_all { type ipv4_addr . ipv4_addr; }
    chain links {
        type filter hook forward priority 0;
        ip saddr . ip daddr @drop_all drop
        ip saddr . ip daddr @reset_all reject with tcp reset
    }
}
"""


def inside(host: str) -> list[str]:
    """What a command starts with to run on a host. It keeps its process id."""
    return ["nsenter", f"--net=/run/netns/{host}"]


class Network:
    def __init__(self, hosts: Iterable[str]) -> None:
        self.addresses = {host: f"10.0.0.{index}" for index, host in enumerate(hosts, 1)}
        self._cuts: list[tuple[str, str, str]] = []
        self._lock = threading.Lock()
        # The names of the namespaces go here, where only this run sees them.
        run(["mount", "-t", "tmpfs", "tmpfs", "/run"])
        # A broker looks up its own name at each login, and would wait for a name server.
        names, lines = Path("/run/hosts"), (f"{at} {host}\n" for host, at in self.addresses.items())
        names.write_text(Path("/etc/hosts").read_text() + "\n" + "".join(lines))
        run(["mount", "--bind", names, "/etc/hosts"])
        steps = ["link set lo up", f"address add {ROUTER}/32 dev lo"]
        for host, address in self.addresses.items():
            steps += [
                f"netns add {host}",
                f"link add name to-{host} up type veth peer name uplink netns {host}",
                f"route add {address}/32 dev to-{host} src {ROUTER}",
            ]
        run(["ip", "-batch", "-"], stdin="\n".join(steps))
        for host, address in self.addresses.items():
            steps = ["link set lo up", "link set uplink up", f"address add {address}/32 dev uplink"]
            steps.append(f"route add default via {ROUTER} dev uplink onlink")
            run([*inside(host), "ip", "-batch", "-"], stdin="\n".join(steps))
        Path("/proc/sys/net/ipv4/ip_forward").write_text("1")
        run(["nft", "-f", "-"], stdin=RULES)

    @contextmanager
    def cut(self, host: str, peers: Iterable[str], way: str) -> Iterator[None]:
        """Drops what `host` sends (`out`), gets (`in`) or `both`; or answers it with a `reset`."""
        action = "reset_all" if way == "reset" else "drop_all"
        cuts = []
        for peer in peers:
            cuts += [(action, host, peer)] if way != "in" else []
            cuts += [(action, peer, host)] if way != "out" else []
        with self._lock:
            self._cuts += cuts
            self._apply()
        try:
            yield
        finally:
            with self._lock:
                for cut in cuts:
                    self._cuts.remove(cut)
                self._apply()

    def _apply(self) -> None:
        lines = ["flush set ip faults drop_all", "flush set ip faults reset_all"]
        for action, source, destination in set(self._cuts):
            pair = f"{self.addresses[source]} . {self.addresses[destination]}"
            lines.append(f"add element ip faults {action} {{ {pair} }}")
        run(["nft", "-f", "-"], stdin="\n".join(lines) + "\n")
