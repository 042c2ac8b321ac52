"""A `holdfast serve` process under test."""

import functools
import http.client
import json
import os
import re
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import yaml

from integration.harness.ports import PortBlock
from integration.harness.support import ROOT, run, wait_until
from integration.harness.telemetry import LogLine, Metrics, has_all

SANITIZER_REPORT = re.compile(r"ERROR: \w+Sanitizer|WARNING: ThreadSanitizer|: runtime error: ")
SANITIZER_OPTIONS = {
    "ASAN_OPTIONS": "handle_abort=1:detect_stack_use_after_return=1",
    "UBSAN_OPTIONS": "print_stacktrace=1:halt_on_error=1",
}
NO_CREDENTIALS = {
    "AWS_CONFIG_FILE": "/nonexistent",
    "AWS_SHARED_CREDENTIALS_FILE": "/nonexistent",
    "AWS_EC2_METADATA_DISABLED": "true",
    "KRB5_CONFIG": os.devnull,
}


@functools.cache
def holdfast_binary() -> Path:
    if chosen := os.environ.get("HOLDFAST_BINARY"):
        return Path(chosen).resolve()
    run([ROOT / "scripts" / "build", "--sanitize", "holdfast"], timeout=1800)
    return ROOT / "build-sanitize" / "holdfast"


def environment(added: Mapping[str, str]) -> dict[str, str]:
    """holdfast gets no settings and no credentials but those that a test gives it."""
    withheld = ("HOLDFAST_", "AWS_", "KRB5")
    kept = {key: value for key, value in os.environ.items() if not key.startswith(withheld)}
    return {**SANITIZER_OPTIONS, **kept, **NO_CREDENTIALS, **added}


def run_holdfast(
    *arguments: object, check: bool = True, env: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a command that ends by itself. A crash or a sanitizer's report always fails."""
    result = subprocess.run(
        [holdfast_binary(), *map(str, arguments)],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=120,
        env=environment(env or {}),
    )
    assert result.returncode == 0 or not check, f"{result.stdout}\n{result.stderr}"
    assert result.returncode >= 0 and not SANITIZER_REPORT.search(result.stderr), result.stderr
    return result


class Holdfast:
    """Keeps its ports and state folder from one `start` to the next.

    `upstream` may be None when the configuration names it. `ports` is how many to set aside: at
    least the highest node id (mod 1000) plus 3. `flags`, `env` and `prefix` (a command to run
    holdfast under) may be changed between starts.
    """

    def __init__(
        self,
        folder: Path,
        upstream: str | None,
        config: Mapping[str, Any] | None = None,
        *,
        flags: Sequence[object] = (),
        env: Mapping[str, str] | None = None,
        prefix: Sequence[object] = (),
        host: str = "127.0.0.1",
        ports: int = 20,
        binary: Path | None = None,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.upstream = upstream
        self.flags = list(flags)
        self.env = dict(env or {})
        self.prefix = list(prefix)
        self.host = host
        self.binary = binary
        self.ports = PortBlock(ports)
        self.admin_port, self.port = self.ports[0], self.ports[1]
        self.state_dir = folder / "state"
        self.config_file = folder / "holdfast.yaml"
        self.log_file = folder / "holdfast.log"
        self.log_file.touch()
        self.process: subprocess.Popen[bytes] | None = None
        if config is not None:
            self.write_config(config)

    @property
    def bootstrap(self) -> str:
        return f"{self.host}:{self.port}"

    @property
    def admin(self) -> str:
        return f"127.0.0.1:{self.admin_port}"

    def broker_address(self, node: int) -> str:
        return f"{self.host}:{self.port + 1 + node % 1000}"

    @property
    def pid(self) -> int:
        assert self.process, "holdfast is not running"
        return self.process.pid

    def write_config(self, config: Mapping[str, Any] | str) -> None:
        """Text is written as it is. Paths in a mapping become strings."""
        if not isinstance(config, str):
            config = yaml.safe_dump(plain(config), sort_keys=False)
        self.config_file.write_text(config)

    def command(self) -> list[str]:
        words = [*self.prefix, self.binary or holdfast_binary(), "serve"]
        usual = {
            "--upstream": self.upstream,
            "--listen": self.bootstrap,
            "--admin": self.admin,
            "--state-dir": self.state_dir,
            "--config": self.config_file if self.config_file.exists() else None,
        }
        for flag, value in usual.items():
            if value is not None and flag not in self.flags:
                words += [flag, value]
        return [str(word) for word in (*words, *self.flags)]

    def spawn(self) -> None:
        assert self.process is None, "holdfast is already running"
        with self.log_file.open("ab") as log:
            self.process = subprocess.Popen(
                self.command(),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=environment(self.env),
            )

    def start(self, *, ready: bool = True) -> Self:
        """Returns once /readyz passes or, with `ready=False`, once /healthz does."""
        self.spawn()
        self._wait_for_page("/readyz" if ready else "/healthz")
        return self

    def wait_ready(self) -> None:
        self._wait_for_page("/readyz")

    def _wait_for_page(self, path: str) -> None:
        def passes() -> bool:
            self.assert_running()
            return self.http(path)[0] == 200

        wait_until(passes, path, interval=0.02, ignore=(OSError, http.client.HTTPException))

    def assert_running(self) -> None:
        assert self.process, "holdfast is not running"
        status = self.process.poll()
        assert status is None, f"holdfast exited with {status}\n{self.log_tail()}"

    def send_signal(self, number: signal.Signals) -> None:
        self.assert_running()
        os.kill(self.pid, number)

    @contextmanager
    def paused(self) -> Iterator[None]:
        """The block begins once every thread has stopped, which on a loaded machine takes time."""
        self.send_signal(signal.SIGSTOP)
        try:
            threads = Path(f"/proc/{self.pid}/task")
            wait_until(
                lambda: all(") T " in stat.read_text() for stat in threads.glob("*/stat")),
                "every thread to stop",
                ignore=(OSError,),
            )
            yield
        finally:
            self.send_signal(signal.SIGCONT)

    def reload(self, config: Mapping[str, Any] | str | None = None) -> None:
        """Sends SIGHUP. The caller waits for the effect."""
        if config is not None:
            self.write_config(config)
        self.send_signal(signal.SIGHUP)

    def wait_exit(self, status: int = 0, timeout: float = 90) -> None:
        """Fails unless the process ends with `status`, and the sanitizers were silent."""
        assert self.process, "holdfast is not running"
        process, self.process = self.process, None
        try:
            process.wait(timeout)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
            raise AssertionError(f"holdfast did not exit\n{self.log_tail()}") from None
        text = self.log_text()
        if report := SANITIZER_REPORT.search(text):
            raise AssertionError(text[text.rfind("\n", 0, report.start()) + 1 :][:8000])
        assert process.returncode == status, (
            f"holdfast exited with {process.returncode}\n{self.log_tail()}"
        )

    def stop(self) -> None:
        assert self.process, "holdfast is not running"
        self.process.terminate()
        self.wait_exit()

    def kill(self) -> None:
        assert self.process, "holdfast is not running"
        self.process.kill()
        self.wait_exit(-signal.SIGKILL)

    def restart(self, *, kill: bool = False, ready: bool = True) -> None:
        if kill:
            self.kill()
        else:
            self.stop()
        self.start(ready=ready)

    def close(self) -> None:
        try:
            if self.process:
                self.stop()
        finally:
            self.ports.release()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def log_text(self) -> str:
        """Everything written by every start so far."""
        return self.log_file.read_text(errors="replace")

    def log_tail(self) -> str:
        return "\n".join(self.log_text().split("\n")[-80:])

    def logs(self, text: str = "", /, *, since: int = 0, **fields: object) -> list[LogLine]:
        """The lines that contain `text` and have these fields.

        To see only what follows a step, take `since=len(holdfast.logs())` before it.
        """
        lines = (LogLine(line) for line in self.log_text().split("\n")[since:-1] if text in line)
        return [line for line in lines if has_all(line, fields)]

    def wait_for_log(
        self, text: str = "", /, *, since: int = 0, timeout: float = 60, **fields: object
    ) -> LogLine:
        return wait_until(
            lambda: self.logs(text, since=since, **fields),
            f"a log line with {text!r} {fields}",
            timeout=timeout,
        )[0]

    def http(
        self,
        path: str,
        method: str = "GET",
        body: str | bytes | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> tuple[int, str]:
        """The admin port's status and body."""
        connection = http.client.HTTPConnection("127.0.0.1", self.admin_port, timeout=30)
        try:
            connection.request(method, path, body, dict(headers or {}))
            response = connection.getresponse()
            return response.status, response.read().decode(errors="replace")
        finally:
            connection.close()

    def api(self, path: str) -> Any:
        """The JSON of a GET under /api/v1, which must succeed. Cheaper to poll than a command."""
        status, body = self.http(f"/api/v1/{path}")
        assert status == 200, body
        return json.loads(body)

    def admin_token(self) -> str:
        return (self.state_dir / "admin.token").read_text().strip()

    def cli(self, *words: object, check: bool = True) -> subprocess.CompletedProcess[str]:
        """Runs an operator's command against this instance."""
        flags = ["--admin", self.admin, "--state-dir", self.state_dir]
        return run_holdfast(*words, *flags, check=check)

    def metrics(self) -> Metrics:
        status, text = self.http("/metrics")
        assert status == 200, text
        return Metrics(text)

    def metric(self, name: str, /, **labels: object) -> float:
        return self.metrics().value(name, **labels)


def plain(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    return str(value) if isinstance(value, Path) else value
