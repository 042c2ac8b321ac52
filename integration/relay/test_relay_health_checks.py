"""A load balancer may send its PROXY header to the admin port too."""

import re
import socket
import subprocess

import pytest

from integration.harness import ROOT, raw, wait_until
from integration.harness.scripted import ScriptedBroker, echoes

V1 = b"PROXY TCP4 127.0.0.1 127.0.0.1 5555 17091\r\n"
V2_LOCAL = b"\r\n\r\n\0\r\nQUIT\n\x20\x00\x00\x00"


def documented_section(relay, port):
    text = re.findall(r"```haproxy\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.S)[0]
    text = text.replace("10.0.8.1:17092", relay.bootstrap).replace("17091", str(relay.admin_port))
    return text.replace("bind :17092", f"bind 127.0.0.1:{port}")


@pytest.mark.parametrize("header", ["send-proxy-v2", "send-proxy"])
def test_haproxy_follows_readiness_with_the_documented_check(
    start_holdfast, ports, tmp_path, header
):
    def last_check():
        with socket.socket(socket.AF_UNIX) as stats:
            stats.connect(str(tmp_path / "stats"))
            stats.sendall(b"show stat\n")
            names, *rows = (line.split(",") for line in stats.makefile())
        server = dict(zip(names, next(row for row in rows if "holdfast-1" in row), strict=True))
        return server["status"], server["check_code"]

    relay = start_holdfast(f"127.0.0.1:{ports[1]}", {"proxy_protocol": True}, ready=False)
    preamble = ["global", f"stats socket {tmp_path / 'stats'}", "defaults"]
    preamble += [f"timeout {name} 60s" for name in ("connect", "client", "server", "check")]
    section = documented_section(relay, ports[0]).replace("send-proxy-v2", header)
    lines = [*preamble, "default-server inter 100ms", section]
    (tmp_path / "haproxy.cfg").write_text("\n".join(lines))
    with subprocess.Popen(["/usr/sbin/haproxy", "-db", "-f", tmp_path / "haproxy.cfg"]) as haproxy:
        try:
            wait_until(lambda: last_check() == ("DOWN", "503"), ignore=(OSError,), timeout=30)
            with ScriptedBroker(port=ports[1]):
                wait_until(lambda: last_check() == ("UP", "200"))
                with raw.Connection(f"127.0.0.1:{ports[0]}") as client:
                    assert echoes(client)
        finally:
            haproxy.terminate()


def status_of(relay, *pieces):
    with raw.Connection(relay.admin) as connection:
        for piece in pieces:
            connection.send_bytes(piece)
            assert relay.http("/healthz")[0] == 200  # so the piece has been read by itself
        return int(connection.wait_closed().split()[1])


def test_the_header_may_come_in_pieces_and_opens_nothing(broker, start_holdfast):
    relay = start_holdfast(broker.address)
    for header in V1, V2_LOCAL:
        check = header + b"GET /readyz HTTP/1.0\r\n\r\n"
        for cut in range(len(header) + 2):
            assert status_of(relay, check[:cut], check[cut:]) == 200
        assert status_of(relay, header + b"GET /metrics HTTP/1.0\r\n\r\n") == 401
    assert status_of(relay, b"GET /metrics HTTP/1.0\r\n\r\n") == 200
    assert status_of(relay, b"P", b"OST /readyz HTTP/1.0\r\nContent-Length: 0\r\n\r\n") == 401
    assert status_of(relay, b"PROXY TCP4 nonsense\r\nGET /readyz HTTP/1.0\r\n\r\n") == 400
