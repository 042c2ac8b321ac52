"""What differs between a terminal and a pipe, and completion in real shells."""

import json
import os
import pty
import re
import select
import socket
import subprocess
from contextlib import contextmanager, suppress

import pytest

from integration.harness import holdfast_binary, run, run_holdfast, wait_until
from integration.harness.holdfast import environment

COLOUR = re.compile(r"\x1b\[\d+m")
ERASE = "\x1b[K"


class Screen:
    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.data = b""

    def text(self):
        with suppress(OSError):  # as the other end is closed
            while select.select([self.descriptor], [], [], 0)[0]:
                self.data += os.read(self.descriptor, 65536)
        return self.data.decode()

    def wait_for(self, pattern):
        return wait_until(lambda: re.search(pattern, self.text()), repr(pattern))


@contextmanager
def on_a_terminal(*command, **variables):
    ours, theirs = pty.openpty()
    env = environment({"TERM": "xterm", "NO_COLOR": "", **variables})
    process = subprocess.Popen(
        ["setsid", "--ctty", *map(str, command)],
        stdin=theirs,
        stdout=theirs,
        stderr=theirs,
        env=env,
    )
    os.close(theirs)
    try:
        yield Screen(ours), process
    finally:
        process.kill()
        process.wait()
        os.close(ours)


def shown(*arguments, **variables):
    with on_a_terminal(holdfast_binary(), *arguments, **variables) as (screen, process):
        wait_until(lambda: screen.text() and process.poll() is not None)
        return screen.text().replace("\r\n", "\n")


def test_colour_is_only_for_a_terminal_that_wants_it():
    command = ("check", "--print", "--upstream", "a:1")
    piped = run_holdfast(*command, env={"TERM": "xterm"}).stdout
    coloured = shown(*command)
    assert "\x1b" not in piped and "\x1b[32mthe configuration is valid" in coloured
    assert COLOUR.sub("", coloured).replace(ERASE, "") == piped
    assert shown(*command, NO_COLOR="1").replace(ERASE, "") == piped
    assert shown(*command, TERM="dumb") == piped
    assert not COLOUR.search(shown(*command, "--json"))


def test_a_long_wait_shows_a_bar_and_takes_it_away(ports):
    command = (holdfast_binary(), "status", "--admin", f"127.0.0.1:{ports[0]}")
    with (
        socket.create_server(("127.0.0.1", ports[0])) as slow,
        on_a_terminal(*command) as (screen, process),
    ):
        slow.settimeout(60)
        with slow.accept()[0] as connection:
            screen.wait_for(r"working \[\.*#+\.*\] \d+s\r")
            connection.recv(65536)
            connection.sendall(b'HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\n{"a":{"b":1}}')
            assert process.wait(60) == 0
        last_line = screen.text().removesuffix("\r\n").split("\r")[-1]
        assert COLOUR.sub("", last_line) == f"{ERASE}a  b  1"


def test_restore_counts_its_topics_on_a_bar(ports):
    def answer(server, result, names):
        topics = [{"name": f"t{name}", "result": result} for name in names]
        with server.accept()[0] as connection, connection.makefile("rb") as request:
            head = b"".join(iter(request.readline, b"\r\n"))
            request.read(int(re.search(rb"Content-Length: (\d+)", head)[1]))
            connection.sendall(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps({"topics": topics}).encode())

    command = (holdfast_binary(), "restore", "--admin", f"127.0.0.1:{ports[0]}")
    with (
        socket.create_server(("127.0.0.1", ports[0])) as server,
        on_a_terminal(*command) as (screen, process),
    ):
        server.settimeout(60)
        answer(server, "missing", range(16))
        answer(server, "created", range(8))
        screen.wait_for(r"restoring \[#{12}\.{12}\] 8/16\r")
        answer(server, "created", range(8, 16))
        assert process.wait(60) == 0


def test_ready_tells_three_states_apart(kafka, start_holdfast, ports):
    dead = f"127.0.0.1:{ports[0]}"
    assert run_holdfast("ready", "--admin", dead, "--wait", "300ms", check=False).returncode == 3

    stranded = start_holdfast(dead, ready=False)
    wait_until(lambda: dead in stranded.http("/readyz")[1])
    result = run_holdfast("ready", "--admin", stranded.admin, "--json", check=False)
    report = json.loads(result.stdout)
    assert (result.returncode, report["ready"]) == (1, False) and dead in report["cause"]

    late = start_holdfast(kafka, start=False)
    with on_a_terminal(holdfast_binary(), "ready", "--admin", late.admin, "--wait", "2m") as opened:
        screen, process = opened
        screen.wait_for(r"waiting \[")
        late.start()
        screen.wait_for("ready")
        assert process.wait(60) == 0


@pytest.fixture
def shell_folder(tmp_path):
    (tmp_path / "holdfast").symlink_to(holdfast_binary())
    (tmp_path / "only.yaml").touch()
    return tmp_path


def lines_and_endings(folder):
    return [
        ("holdfast dri", "drift"),
        ("holdfast queue redr", "redrive"),
        ("holdfast serve --limits-mem", "--limits-memory"),
        ("holdfast gate adopt --drop", "--drop-missing"),
        ("holdfast serve --log-level wa", "warn"),
        ("holdfast serve --log-level=wa", "--log-level=warn"),
        (f"holdfast check --config {folder}/onl", "only.yaml"),
    ]


@pytest.mark.parametrize(
    "shell", [["bash", "--norc", "--noprofile"], ["zsh", "--no-rcs"]], ids=["bash", "zsh"]
)
def test_tab_completes_a_line(shell_folder, shell):
    path = f"{shell_folder}:{os.environ['PATH']}"
    with on_a_terminal(*shell, PATH=path, HOME=str(shell_folder)) as (screen, _):
        start = "autoload compinit; compinit -D -u; bindkey -e; " if shell[0] == "zsh" else ""
        os.write(screen.descriptor, f"{start}source <(holdfast completion {shell[0]})\n".encode())
        for index, (line, ending) in enumerate(lines_and_endings(shell_folder)):
            # Ctrl-A goes to the line's start, so that it is printed and not run.
            os.write(screen.descriptor, f"{line}\t\x01echo LINE$(({index})) \n".encode())
            assert screen.wait_for(rf"LINE{index} (.*)\r\n")[1].endswith(ending)


def test_fish_completes_a_line(shell_folder):
    cases = lines_and_endings(shell_folder)
    script = "holdfast completion fish | source; for line in $argv; complete -C $line; end"
    env = {"PATH": f"{shell_folder}:{os.environ['PATH']}", "HOME": str(shell_folder)}
    offers = run(["fish", "--no-config", "-c", script, *(line for line, _ in cases)], env=env)
    for offer, (_, ending) in zip(offers.stdout.splitlines(), cases, strict=True):
        assert offer.split("\t")[0].endswith(ending)
