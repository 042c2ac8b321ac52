"""Properties of upstream.credentials that holdfast accepts, but does not apply."""

import json
import re

from integration.harness import run_holdfast

IGNORED = {"ssl.cipher.suites": "AES256-SHA", "socket.keepalive.enable": "true"}
APPLIED = {
    "sasl.mechanism": "PLAIN",
    "sasl.username": "holdfast",
    "sasl.password": "hunter2",
    "socket.timeout.ms": "9000",
}


def warned_of(text):
    return re.findall(r"([\w.]+) in upstream.credentials has no effect", text)


def test_check_serve_and_a_reload_name_each_one(start_holdfast, ports):
    config = {
        "upstream.bootstrap": f"127.0.0.1:{ports[0]}",
        "upstream.credentials": APPLIED | IGNORED,
    }
    holdfast = start_holdfast(None, config, ready=False)
    check = ("check", "--config", holdfast.config_file)
    report = json.loads(run_holdfast(*check, "--json").stdout)
    for text in run_holdfast(*check).stderr, str(report.get("warnings")), holdfast.log_text():
        assert warned_of(text) == list(IGNORED)
        assert "AES256" not in text

    holdfast.reload(config | {"upstream.credentials": APPLIED | {"ssl.curves.list": "X25519"}})
    holdfast.wait_for_log("reloaded the configuration")
    assert warned_of(holdfast.log_text()) == [*IGNORED, "ssl.curves.list"]
