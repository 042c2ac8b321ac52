"""The header with which a load balancer says who the client is."""

import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

from integration.harness import messages, raw, wait_until
from integration.harness.observe import client_tls, closing_for, serving

SIGNATURE = b"\r\n\r\n\0\r\nQUIT\n"
PORTS = (5555).to_bytes(2) + (9092).to_bytes(2)
IPV4 = socket.inet_aton("192.0.2.7") + socket.inet_aton("192.0.2.1") + PORTS
IPV6 = b"".join(socket.inet_pton(socket.AF_INET6, f"2001:db8::{n}") for n in (7, 1)) + PORTS
LONGEST = "ffff:" * 7 + "ffff"
UNKNOWN_REQUEST = messages.Request(999, 0, b"").frame()


def binary(command, family, payload):
    return SIGNATURE + bytes([command, family]) + len(payload).to_bytes(2) + payload


def padding(length):
    return b"\x04" + length.to_bytes(2) + bytes(length)


# With the client that each names; None leaves the socket's own peer.
HEADERS = {
    "v1": (b"PROXY TCP4 192.0.2.7 192.0.2.1 5555 9092\r\n", "192.0.2.7:5555"),
    "v1 IPv6": (f"PROXY TCP6 {LONGEST} {LONGEST} 65535 65535\r\n".encode(), f"[{LONGEST}]:65535"),
    "v1 unknown": (b"PROXY UNKNOWN\r\n", None),
    "v2": (binary(0x21, 0x11, IPV4), "192.0.2.7:5555"),
    "v2 IPv6": (binary(0x21, 0x21, IPV6), "[2001:db8::7]:5555"),
    "v2 extended": (binary(0x21, 0x11, IPV4 + padding(2000)), "192.0.2.7:5555"),
    "v2 local": (binary(0x20, 0x00, b""), None),
    "v2 local with addresses": (binary(0x20, 0x11, IPV4), None),
    "v2 unix": (binary(0x21, 0x31, bytes(216)), None),
}

BAD_HEADERS = {
    "none": messages.api_versions_request().frame(),
    "v1 without an end": b"PROXY TCP4 " + b"1" * 200,
    "v1 with a name": b"PROXY TCP4 client.example 192.0.2.1 5555 9092\r\n",
    "v1 of the wrong family": b"PROXY TCP4 2001:db8::7 2001:db8::1 5555 9092\r\n",
    "v1 with too high a port": b"PROXY TCP4 192.0.2.7 192.0.2.1 65536 9092\r\n",
    "v1 without ports": b"PROXY TCP4 192.0.2.7 192.0.2.1\r\n",
    "v1 with a forged log line": b"PROXY TCP4 1.1.1.1\nlevel=error 192.0.2.1 1 2\r\n",
    "v3": binary(0x31, 0x11, IPV4),
    "v2 with an unknown command": binary(0x22, 0x11, IPV4),
    "v2 too short for its family": binary(0x21, 0x21, IPV4),
}


@pytest.fixture(scope="module")
def relay(kafka, module_holdfast):
    return module_holdfast(kafka, {"proxy_protocol": True})


@pytest.fixture(scope="module")
def tls_relay(kafka, module_holdfast, authority):
    return module_holdfast(
        kafka, {"proxy_protocol": True, "tls": serving(authority.issue("relay"))}
    )


@pytest.mark.parametrize("name", ["v1", "v2"])
def test_a_pause_at_every_byte(relay, name):
    header = HEADERS[name][0]
    request = messages.api_versions_request()
    with ExitStack() as stack:
        rests = []
        for cut in range(1, len(header + request.frame())):
            connection = stack.enter_context(raw.Connection(relay.bootstrap))
            data = header + connection.encode(request)
            connection.send_bytes(data[:cut])
            rests.append((connection, data[cut:]))
        time.sleep(0.5)
        for connection, rest in rests:
            connection.send_bytes(rest)
            assert messages.parse_api_versions(connection.receive())


@pytest.mark.parametrize("name", ["v1", "v2"])
def test_one_byte_at_a_time(relay, name):
    with raw.Connection(relay.broker_address(1)) as connection:
        for byte in HEADERS[name][0] + connection.encode(messages.api_versions_request()):
            connection.send_bytes(bytes([byte]))
            time.sleep(0.005)
        assert messages.parse_api_versions(connection.receive())


@pytest.mark.parametrize("name", HEADERS)
def test_the_log_names_the_client_behind_the_balancer(relay, name):
    header, client = HEADERS[name]
    with closing_for(relay, "unsupported") as line, raw.Connection(relay.bootstrap) as connection:
        own = f"127.0.0.1:{connection.socket.getsockname()[1]}"
        connection.send_bytes(header + connection.encode(messages.api_versions_request()))
        assert messages.parse_api_versions(connection.receive())
        connection.send_bytes(UNKNOWN_REQUEST)
        assert connection.wait_closed() == b""
    assert line["client"] == (client or own)


@pytest.mark.parametrize("name", BAD_HEADERS)
def test_a_bad_header_closes(relay, name):
    with closing_for(relay, "proxy_protocol", "PROXY"), raw.Connection(relay.bootstrap) as client:
        client.send_bytes(BAD_HEADERS[name])
        assert client.wait_closed() == b""
    assert relay.logs(level="error") == []


def test_a_balancers_health_check_is_no_news(relay):
    since = len(relay.logs())
    raw.Connection(relay.bootstrap).close()
    raw.Connection(relay.bootstrap, preamble=HEADERS["v2 local"][0]).close()
    with raw.Connection(relay.bootstrap, preamble=HEADERS["v1"][0]) as connection:
        assert connection.api_versions()
    wait_until(lambda: relay.metric("holdfast_connections") == 0)
    assert relay.logs("closed a connection", since=since) == []


@pytest.mark.parametrize("name", ["v1", "v2 extended"])
def test_the_header_and_the_tls_hello_may_share_a_packet(tls_relay, authority, name):
    with raw.Connection(tls_relay.bootstrap) as connection:
        connection.socket.send(HEADERS[name][0], socket.MSG_MORE)
        connection.socket = client_tls(authority).wrap_socket(
            connection.socket, server_hostname="localhost"
        )
        assert connection.api_versions()


def test_behind_haproxy(tls_relay, authority, ports, tmp_path):
    options = ["send-proxy", "send-proxy-v2 proxy-v2-options crc32c"]
    lines = ["defaults", "timeout connect 60s", "timeout client 60s", "timeout server 60s"]
    for index, option in enumerate(options):
        lines += [f"listen l{index}", f"bind 127.0.0.1:{ports[index]}"]
        lines += [f"server holdfast {tls_relay.bootstrap} {option}"]
    (tmp_path / "haproxy.cfg").write_text("\n".join(lines) + "\n")
    with subprocess.Popen(["/usr/sbin/haproxy", "-db", "-f", tmp_path / "haproxy.cfg"]) as haproxy:
        try:
            for address in (f"127.0.0.1:{ports[index]}" for index in range(len(options))):
                connection = wait_until(
                    lambda address=address: raw.Connection(address, tls=client_tls(authority)),
                    ignore=(ConnectionRefusedError,),
                )
                with closing_for(tls_relay, "unsupported") as line, connection:
                    own = f"127.0.0.1:{connection.socket.getsockname()[1]}"
                    assert connection.api_versions()
                    connection.send_bytes(UNKNOWN_REQUEST)
                    connection.wait_closed()
                assert line["client"] == own
        finally:
            haproxy.terminate()
