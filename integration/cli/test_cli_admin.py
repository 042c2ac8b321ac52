"""The admin port: its token, its limits, and commands that call it."""

import contextlib
import json
import socket
import sys

import pytest

from integration.harness import run, run_holdfast, wait_until
from integration.harness.names import Names
from integration.harness.scripted import CLUSTER_ID, ScriptedBroker

ELSEWHERE = {"Host": "holdfast.example"}


@pytest.fixture(scope="module")
def broker():
    with ScriptedBroker() as scripted:
        yield scripted


@pytest.fixture(scope="module")
def served(broker, module_holdfast):
    return module_holdfast(broker.address)


def bearer(holdfast):
    return {"Authorization": f"Bearer {holdfast.admin_token()}"}


def connect(holdfast):
    return socket.create_connection(("127.0.0.1", holdfast.admin_port), 60)


def test_the_token_is_private_and_outlives_a_restart(broker, start_holdfast):
    holdfast = start_holdfast(broker.address)
    path, first = holdfast.state_dir / "admin.token", bearer(holdfast)
    assert path.stat().st_mode & 0o777 == 0o600
    path.chmod(0o644)
    holdfast.restart()
    assert path.stat().st_mode & 0o777 == 0o600
    assert holdfast.http("/metrics", headers=first | ELSEWHERE)[0] == 200
    assert path.read_text().strip() not in holdfast.log_text()

    holdfast.stop()
    path.write_text("")
    result = run_holdfast(*holdfast.command()[1:], check=False)
    assert result.returncode == 1 and "admin.token must hold one word" in result.stderr


def test_a_change_needs_the_whole_token(served):
    right = bearer(served)["Authorization"]
    for offered in ("", "Bearer ", right[:-1], right + "0", right[:-1] + "x", right[7:]):
        status, body = served.http("/api/v1/status", "POST", headers={"Authorization": offered})
        assert status == 401 and "admin.token" in json.loads(body)["error"]
    assert served.http("/api/v1/status", "POST", headers=bearer(served))[0] == 405


def test_under_another_name_only_health_is_open(served):
    for path in ("/healthz", "/readyz", "/metrics", "/api/v1/status", "/nothing"):
        assert served.http(path, headers=ELSEWHERE)[0] == (200 if path.endswith("z") else 401)
    assert served.http("/api/v1/status", headers=ELSEWHERE | bearer(served))[0] == 200


@pytest.mark.campaign
def test_beyond_loopback_only_health_is_open(tmp_path):
    """In a network namespace of its own, where 192.0.2.1 is a local address."""
    script = f"""
import subprocess, pathlib, http.client
from integration.harness import Holdfast
for words in ("link set lo up", "address add 192.0.2.1/32 dev lo"):
    subprocess.run(["ip", *words.split()], check=True)
holdfast = Holdfast(pathlib.Path("{tmp_path}"), "127.0.0.1:1")
holdfast.flags = ["--admin", f"0.0.0.0:{{holdfast.admin_port}}"]
with holdfast.start(ready=False):
    for path in ("/healthz", "/metrics"):
        connection = http.client.HTTPConnection("192.0.2.1", holdfast.admin_port)
        connection.request("GET", path, headers={{"Host": "localhost"}})
        print(connection.getresponse().status, holdfast.http(path)[0])
"""
    command = ["unshare", "--map-root-user", "--net", sys.executable, "-c", script]
    printed = run(command, env={"PYTHONPATH": ":".join(sys.path)}).stdout
    assert printed.split() == ["200", "200", "401", "200"]


def test_bad_requests_get_a_cause(served):
    for method, path, body, status, cause in (
        ("GET", "/api/v1/nothing", None, 404, "serves nothing at"),
        ("GET", "/api/v1/status?topic=a%00b", None, 400, "query"),
        ("POST", "/api/v1/drift/accept", "{", 400, "not a JSON object"),
        ("POST", "/api/v1/drift/accept", "[]", 400, "not a JSON object"),
        ("POST", "/api/v1/drift/accept", "[" * 100000, 400, "depth"),
    ):
        answer = served.http(path, method, body, bearer(served))
        assert answer[0] == status and cause in json.loads(answer[1])["error"]


@pytest.mark.parametrize(
    "header", [b"Content-Length: 40000000", b"Padding: " + b"x" * 17000], ids=["body", "headers"]
)
def test_an_oversized_request_is_refused_at_once(served, header):
    with connect(served) as peer:
        peer.sendall(b"POST /healthz HTTP/1.1\r\n" + header + b"\r\n\r\n")
        assert peer.recv(12)[-3:] in (b"400", b"413")


def test_idle_and_heavy_peers_cannot_keep_health_out(served):
    def cut(limit):
        return served.logs("closed an admin connection", limit=f"admin.{limit}")

    with contextlib.ExitStack() as stack:
        for _ in range(140):
            stack.enter_context(connect(served))
        wait_until(lambda: cut("connections"))
        assert served.http("/healthz")[0] == 200
        for _ in range(3):
            with contextlib.suppress(ConnectionError):
                stack.enter_context(connect(served)).sendall(
                    b"POST / HTTP/1.1\r\nContent-Length: 30000000\r\n\r\n" + bytes(25_000_000)
                )
        wait_until(lambda: cut("memory"))
        assert served.http("/healthz")[0] == 200


@pytest.mark.campaign
def test_a_request_that_trickles_is_cut(served):
    with connect(served) as peer, pytest.raises(ConnectionError):
        wait_until(lambda: peer.send(b"x") == 0, interval=1)
    served.wait_for_log("closed an admin connection", limit="admin.time")


def test_status_shows_the_cluster(served, broker):
    text = run_holdfast("status", "--admin", served.admin).stdout
    assert CLUSTER_ID in text and f"node 1, address {broker.address}" in text
    env = {"HOLDFAST_LISTEN": served.bootstrap}
    status = json.loads(run_holdfast("status", "--json", env=env).stdout)
    assert status["holdfast"]["ready"] and status["cluster"]["state"] == "connected"


def test_a_command_finds_the_token_without_serves_secrets(served, tmp_path):
    change = ["override", "--match", "t", "--actions", "delete-topic", "--reason", "test"]
    change += ["--admin", served.admin]
    result = run_holdfast(*change, "--state-dir", tmp_path, check=False)
    assert result.returncode == 1
    assert "--state-dir" in result.stderr and f"{tmp_path}/admin.token" in result.stderr

    path = tmp_path / "holdfast.yaml"
    path.write_text(f"state_dir: {served.state_dir}\nupstream:\n  bootstrap: ${{UNSET}}\n")
    run_holdfast(*change, "--config", path)
    token = bearer(served)["Authorization"].split()[1]
    run_holdfast(*change, "--state-dir", tmp_path, env={"HOLDFAST_TOKEN": token})


def test_a_command_says_when_no_holdfast_answers(served, ports):
    for address in (f"127.0.0.1:{ports[0]}", served.bootstrap):
        result = run_holdfast("status", "--admin", address, check=False)
        assert result.returncode == 3 and f"no holdfast answers at {address}" in result.stderr


def test_a_reload_refuses_what_needs_a_restart(broker, start_holdfast):
    holdfast = start_holdfast(broker.address, {"ports": {7: 1007, 8: 1008}})
    holdfast.reload({"ports": {8: 1008, 7: 1007}, "log": {"level": "info"}})
    holdfast.wait_for_log("reloaded the configuration")
    holdfast.reload({"ports": {7: 1007, 8: 1009}, "threads": 2})
    line = holdfast.wait_for_log("ports cannot change without a restart")
    assert "threads cannot change" in line.text


def test_a_command_tries_each_address_of_the_admin_ports_name(served, tmp_path):
    names = Names(tmp_path)
    names.set("admin.test", "127.0.0.2 127.0.0.1")
    where = ("--admin", f"admin.test:{served.admin_port}", "--state-dir", served.state_dir)
    assert "holdfast" in json.loads(run_holdfast("status", "--json", *where, env=names.env).stdout)
