"""What an operator does with one holdfast: its commands, and what its API shows."""

import json
import os
import re
import subprocess
from functools import partial
from pathlib import Path
from typing import Any

from integration.harness.admin_requests import Admin
from integration.harness.errors import POLICY_VIOLATION, REQUEST_TIMED_OUT
from integration.harness.holdfast import SANITIZER_OPTIONS, Holdfast, holdfast_binary, run_holdfast
from integration.harness.support import DAY, run, wait_until

ERROR_NAMES = {REQUEST_TIMED_OUT: "REQUEST_TIMED_OUT", POLICY_VIOLATION: "POLICY_VIOLATION"}
# Seconds. A client that the gate holds backs off, and is slow to try again.
PATIENCE = 180


class Operator:
    """Runs commands against one holdfast. `state_dir` is where this process finds its folder."""

    def __init__(self, holdfast: Holdfast, state_dir: Path | None = None) -> None:
        self.holdfast = holdfast
        self.flags = ["--admin", holdfast.admin, "--state-dir", state_dir or holdfast.state_dir]

    def run(self, *words: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        return run_holdfast(*words, *self.flags, check=check)

    def json(self, *words: object) -> Any:
        return json.loads(self.run(*words, "--json").stdout)

    def get(self, path: str) -> Any:
        return self.holdfast.api(path)

    def type(self, command: str) -> str:
        """A line of the runbook, which says so if it fails. Returns what it printed."""
        shell = {
            **SANITIZER_OPTIONS,
            "PATH": f"{holdfast_binary().parent}:{os.environ['PATH']}",
            "HOLDFAST_ADMIN": self.holdfast.admin,
            "HOLDFAST_STATE_DIR": str(self.holdfast.state_dir),
        }
        result = run(["env", "-u", "HOLDFAST_BINARY", "sh", "-c", command], check=False, env=shell)
        assert result.returncode == (1 if "# fails" in command else 0), result
        return result.stdout

    def refused(self, *words: object) -> str:
        result = self.run(*words, check=False)
        assert result.returncode == 1, result
        return result.stdout + result.stderr

    # The ledger and the guard.

    def ledger_status(self) -> Any:
        return self.get("status")["ledger"]

    def scan(self) -> None:
        self.get("topics?fresh=true&match=none")

    def record(self, topic: str) -> Any:
        """As a fresh scan leaves it; None if there is none."""
        records = self.get(f"ledger?fresh=true&match={topic}")["ledger"]["topics"]
        return records[0] if records else None

    def drift(self, topic: str) -> list[tuple[str, str]]:
        found = self.get(f"drift?fresh=true&match={topic}")["drift"]
        return [(item["action"], item["key"]) for item in found]

    def wait_for_drift(self, topic: str, *expected: tuple[str, str]) -> None:
        wait_until(lambda: self.drift(topic) == list(expected), f"{expected}", interval=0.5)

    def cached_record(self, topic: str) -> Any:
        records = self.get(f"ledger?match={topic}")["ledger"]["topics"]
        return records[0] if records else None

    def cached_drift(self, topic: str) -> list[str]:
        return [item["key"] for item in self.get(f"drift?match={topic}")["drift"]]

    def set_days(self, topic: str, days: int) -> str:
        """Asks for that retention as a client. The words of a failure, or nothing."""
        with Admin(self.holdfast.bootstrap) as admin:
            row = admin.set(topic, "retention.ms", days * DAY, version=0)
        return f"{ERROR_NAMES.get(row.error, row.error)}: {row.message}" if row.error else ""

    def approve(self, refusal: str) -> None:
        self.run("approve", refusal_id(refusal), "--reason", "a test")

    def audit(self, query: str) -> list[Any]:
        return list(self.get(f"audit?{query}")["lines"])

    # The recovery gate.

    def gate_status(self) -> Any:
        return self.get("status")["gate"]

    def problems(self, *flags: object) -> dict[str, Any]:
        """The verdicts that do not pass, by kind and name, each with a set of `codes`."""
        result = self.run("gate", "check", "--json", *flags, check=False)
        found = {
            f"{verdict['kind']} {verdict['name']}": verdict
            | {"codes": {problem["code"] for problem in verdict["problems"]}}
            for verdict in json.loads(result.stdout)["verdicts"]
            if verdict["verdict"] != "pass"
        }
        assert result.returncode == (1 if found else 0)
        return found

    def wait_for_groups(self, count: int) -> None:
        """Until members of that many undecided groups have come to the gate."""
        wait_until(
            lambda: self.gate_status()["waiting_groups"] >= count,
            "groups to wait",
            timeout=PATIENCE,
        )

    def wait_to_pass(self) -> None:
        wait_until(lambda: not self.problems(), "the check to pass", timeout=PATIENCE, interval=1)

    def wait_to_turn_away(self, *apis: str) -> None:
        """Until clients have tried each of these again, and have been held."""
        for api in apis:
            count = partial(self.holdfast.metric, "holdfast_gate_held_requests_total", api=api)
            enough = count() + 3
            wait_until(lambda: count() >= enough, api, timeout=PATIENCE, interval=0.2)  # noqa: B023


def refusal_id(message: str) -> str:
    match = re.search(r"holdfast approve ([0-9a-f]{12})", message)
    assert message.startswith("POLICY_VIOLATION") and match, message
    return match[1]
