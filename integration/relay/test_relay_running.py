"""Threads, reloads, draining and upgrades."""

import copy
import re
import signal
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import pytest

from integration.harness import messages, raw, run_holdfast, wait_until
from integration.harness.load import Load
from integration.harness.observe import (
    MIB,
    client_tls,
    closing_for,
    reload,
    serving,
    wait_for_metric,
)
from integration.harness.scripted import echoes, opaque_request


class Gate:
    """Makes the broker sit on each request that says "wait"."""

    def __init__(self, broker):
        self.reached, self.opened = threading.Event(), threading.Event()
        self.behave, broker.script = broker.behave, self.script

    def script(self, session, request):
        if request.body == b"wait":
            self.reached.set()
            self.opened.wait(120)
        self.behave(session, request)

    def hold(self, connection):
        connection.send(opaque_request(b"wait"))
        assert self.reached.wait(60)


def begin_drain(relay):
    relay.send_signal(signal.SIGTERM)
    wait_until(lambda: relay.http("/readyz")[0] == 503, "/readyz to fail")


def take_over(relay):
    """Starts a successor, which `relay` then stands for. Returns a handle on the old process."""
    old = copy.copy(relay)
    relay.process, relay.flags = None, ["--take-over"]
    relay.start()
    return old


def listening_socket(port):
    """Its inode."""
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    return next(row[9] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == "0A")


def wakeups(relay):
    """By thread."""
    return {
        task.name: int((task / "schedstat").read_text().split()[2])
        for task in Path(f"/proc/{relay.pid}/task").iterdir()
    }


@pytest.mark.parametrize("threads", [1, 4])
def test_connections_are_spread_over_the_threads(broker, start_holdfast, threads):
    relay = start_holdfast(broker.address, {"threads": threads})
    with ExitStack() as stack:
        clients = [stack.enter_context(raw.Connection(relay.bootstrap)) for _ in range(40)]
        before, counted = wakeups(relay), relay.metric("holdfast_requests_total")
        assert all(echoes(client) for client in clients * 50)
        busy = [task for task, now in wakeups(relay).items() if now - before.get(task, now) > 200]
        assert len(busy) == threads
        wait_for_metric(relay, "holdfast_requests_total", counted + 2000)


def test_a_reload_reaches_open_connections_and_drops_none(broker, start_holdfast):
    relay = start_holdfast(broker.address, {"threads": 2})
    with raw.Connection(relay.bootstrap) as connection:
        frame = connection.encode(opaque_request(bytes(3 * MIB)))
        connection.send_bytes(frame[: 2 * MIB])
        wait_until(lambda: relay.metric("holdfast_requests_total") == 1)
        assert "reloaded" in reload(relay, {"threads": 2, "limits": {"frame": "1MiB"}}).text
        connection.send_bytes(frame[2 * MIB :])
        assert connection.receive().left == 3 * MIB
        with closing_for(relay, "oversized"):
            connection.send_bytes(frame[:100])
            assert connection.wait_closed() == b""


def test_a_bad_configuration_is_refused_whole(broker, start_holdfast, tmp_path):
    relay = start_holdfast(broker.address, {"proxy_protocol": False})
    for text, cause in [
        ("limits:\n  frmae: 1MiB\n", "holdfast.yaml:3.*frmae"),
        ("limits: {frame: lots}\n", "holdfast.yaml:2.*lots"),
        ("limits: [\n", "holdfast.yaml:"),
        (f"tls: {{certificate: {tmp_path}/gone.pem, key: {tmp_path}/gone.key}}\n", "gone.pem"),
        ("advertise: new.example\n", "advertise.*restart"),
        ("threads: 7\n", "threads.*restart"),
        ("ports: {1: 19999}\n", "ports.*restart"),
    ]:
        line = reload(relay, "proxy_protocol: true\n" + text)
        assert line["msg"] == "kept the old configuration", text
        assert re.search(cause, line["cause"]), line
    relay.config_file.unlink()
    assert "No such file" in reload(relay)["cause"]
    with raw.Connection(relay.bootstrap) as connection:
        assert echoes(connection)


def test_a_reload_without_a_file_changes_nothing(broker, start_holdfast):
    relay = start_holdfast(broker.address)
    assert "reloaded" in reload(relay).text
    with raw.Connection(relay.broker_address(1)) as connection:
        assert echoes(connection)


def test_reloads_under_load_lose_nothing(kafka, start_holdfast):
    relay, topic = start_holdfast(kafka, {"threads": 2}), kafka.create_topic(partitions=3)
    holding = {"rules": [{"topics": "other", "acks": "keep"}]}
    with Load(relay.bootstrap, topic) as load:
        for number in range(10):
            load.wait_for_progress()
            config = {"threads": 2, "limits": {"requests_in_flight": [1, 200, 3][number % 3]}}
            assert "reloaded" in reload(relay, config | {"policy": [{}, holding][number % 2]}).text
    load.check_log(kafka)
    assert load.complaints == []


def test_sigterm_goes_unready_finishes_what_is_in_flight_and_exits(broker, start_holdfast):
    gate = Gate(broker)
    relay = start_holdfast(broker.address, {"threads": 2, "limits": {"drain_timeout": "5m"}})
    with ExitStack() as stack:
        idle, silent, waiting, sending = (
            stack.enter_context(raw.Connection(relay.bootstrap)) for _ in range(4)
        )
        frame = sending.encode(opaque_request(bytes(100_000)))
        sending.send_bytes(frame[:50_000])
        assert echoes(idle)
        gate.hold(waiting)
        waiting.send(opaque_request(b"next"))
        wait_for_metric(relay, "holdfast_requests_total", 4)

        begin_drain(relay)
        assert idle.wait_closed() == silent.wait_closed() == b""
        assert relay.http("/healthz")[0] == 200
        with pytest.raises(ConnectionError), raw.Connection(relay.bootstrap) as late:
            echoes(late)

        sending.send_bytes(frame[50_000:])
        assert sending.receive().left == 100_000
        gate.opened.set()
        assert (waiting.receive().raw(4), waiting.receive().raw(4)) == (b"wait", b"next")
        assert waiting.wait_closed() == sending.wait_closed() == b""
    relay.wait_exit()


def test_a_last_answer_survives_requests_that_are_left_unread(broker, start_holdfast):
    """Closing a socket that has unread input resets it, and throws away its unsent output."""
    gate, size = Gate(broker), 2 * MIB
    gate.behave = lambda session, request: session.send(request.answer(bytes(size)))
    relay = start_holdfast(broker.address, {"limits": {"drain_timeout": "5m"}})
    with raw.Connection(relay.bootstrap) as connection:
        gate.hold(connection)
        begin_drain(relay)
        connection.send(opaque_request())
        gate.opened.set()
        time.sleep(0.5)
        assert connection.receive().left == size
    relay.wait_exit()


@pytest.mark.parametrize("secure", [False, True], ids=["plain", "TLS"])
def test_sigterm_delivers_unanswered_writes_however_slow_the_broker(
    broker, start_holdfast, authority, secure
):
    resumed, arrived = threading.Event(), []
    broker.script = lambda *asked: (
        resumed.wait(120),
        arrived.append(asked[1]),
        broker.behave(*asked),
    )
    config = {"limits": {"memory": "256KiB", "frame": "64KiB", "drain_timeout": "5m"}}
    if secure:
        config["tls"] = serving(authority.issue("relay"))
    relay = start_holdfast(broker.address, config)
    write = messages.produce_request("t", [b"<record>".ljust(500)], acks=0).frame()
    with raw.Connection(relay.bootstrap, tls=client_tls(authority) if secure else None) as early:
        early.send_bytes(write * 20)
        wait_until(lambda: relay.metric("holdfast_limit_hits_total", limit="unconfirmed_writes"))
        begin_drain(relay)
        time.sleep(4.5)  # longer than holdfast listens to a client that has gone quiet
        early.send_bytes(write * 20)
    resumed.set()
    relay.wait_exit()
    assert sum(request.body.count(b"<record>") for request in arrived) == 40


def test_a_client_that_never_pauses_does_not_hold_up_the_exit(broker, start_holdfast):
    relay = start_holdfast(broker.address, {"limits": {"drain_timeout": "5m"}})
    with raw.Connection(relay.bootstrap) as connection:
        for _ in range(5):
            connection.send(opaque_request())
        connection.receive()
        relay.send_signal(signal.SIGTERM)
        deadline = time.monotonic() + 60
        with pytest.raises(ConnectionError):
            while time.monotonic() < deadline:
                connection.call(opaque_request())
    relay.wait_exit()


@pytest.mark.parametrize("ending", ["drain_timeout", "Ctrl-C"])
def test_a_stuck_request_does_not_hold_up_the_exit(broker, start_holdfast, ending):
    gate, patience = Gate(broker), "500ms" if ending == "drain_timeout" else "5m"
    relay = start_holdfast(broker.address, {"limits": {"drain_timeout": patience}})
    with raw.Connection(relay.bootstrap) as connection:
        gate.hold(connection)
        relay.send_signal(signal.SIGTERM)
        if ending == "Ctrl-C":
            relay.wait_for_log(msg="stopping")
            relay.send_signal(signal.SIGINT)
        relay.wait_exit()
        assert connection.wait_closed() == b""
    gate.opened.set()


def test_an_upgrade_under_load_refuses_loses_and_duplicates_nothing(kafka, start_holdfast):
    relay, topic = start_holdfast(kafka, {"threads": 2}), kafka.create_topic(partitions=3)
    done = threading.Event()

    def keep_connecting(address):
        """A new connection's first request is answered, by whichever process accepted it."""
        count = 0
        while not done.wait(0.01):
            if address == relay.admin:
                assert relay.http("/readyz")[0] == 200
            else:
                with raw.Connection(address) as connection:
                    assert connection.api_versions()
            count += 1
        return count

    with Load(relay.bootstrap, topic) as load, ThreadPoolExecutor() as pool:
        addresses = [relay.admin, relay.bootstrap, relay.broker_address(2)]
        counts = pool.map(keep_connecting, addresses)
        try:
            for _ in range(3):
                load.wait_for_progress()
                since = len(relay.logs())
                take_over(relay).wait_exit()
                relay.wait_for_log("took over the state folder", since=since)
            load.wait_for_progress()
        finally:
            done.set()
        assert min(counts) > 10
    load.check_log(kafka)
    assert not [complaint for complaint in load.complaints if "refused" in complaint]


def test_the_new_process_serves_while_the_old_one_finishes(broker, start_holdfast):
    gate = Gate(broker)
    relay = start_holdfast(broker.address, {"limits": {"drain_timeout": "5m"}})
    with raw.Connection(relay.bootstrap) as waiting, raw.Connection(relay.bootstrap) as idle:
        assert echoes(idle)
        gate.hold(waiting)
        relay.write_config({"advertise": "new.example"})
        old = take_over(relay)
        assert idle.wait_closed() == b""
        with raw.Connection(relay.broker_address(1)) as connection:
            assert connection.metadata().brokers[1].startswith("new.example:")
        old.assert_running()
        gate.opened.set()
        assert waiting.receive().raw(4) == b"wait"
    old.wait_exit()


def test_ports_stay_open_when_the_successor_has_other_bootstrap_addresses(broker, start_holdfast):
    relay = start_holdfast(broker.address)
    inode = listening_socket(relay.port + 2)
    relay.upstream = f"{broker.address},localhost:{broker.port}"
    take_over(relay).wait_exit()
    assert listening_socket(relay.port + 2) == inode


def test_a_successor_that_cannot_start_leaves_the_old_process_serving(broker, start_holdfast):
    relay = start_holdfast(broker.address)
    command = relay.command()[1:]
    assert str(relay.state_dir) in run_holdfast(*command, check=False).stderr
    relay.write_config({"tls": {"certificate": "/nonexistent.pem", "key": "/nonexistent.key"}})
    failed = run_holdfast(*relay.command()[1:], "--take-over", check=False)
    assert failed.returncode != 0 and "/nonexistent.pem" in failed.stderr
    assert relay.http("/readyz")[0] == 200
    with raw.Connection(relay.bootstrap) as connection:
        assert echoes(connection)


def test_taking_over_from_a_killed_process_is_a_plain_start(broker, start_holdfast):
    relay = start_holdfast(broker.address)
    relay.flags = ["--take-over"]
    relay.restart(kill=True)
    with raw.Connection(relay.broker_address(1)) as connection:
        assert echoes(connection)


def test_a_busy_listen_port_stops_the_start(broker, start_holdfast):
    relay = start_holdfast(broker.address, start=False)
    with socket.create_server(("127.0.0.1", relay.port)):
        failed = run_holdfast(*relay.command()[1:], check=False)
    assert failed.returncode != 0
    assert relay.bootstrap in failed.stderr and "in use" in failed.stderr
