"""The command line and the configuration, as a person meets them."""

import json
import os
import re
import shlex
import signal
import subprocess

import pytest

from integration.harness import ROOT, holdfast_binary, run_holdfast


def rows(text):
    return [re.split(r"  +", line) for line in text.splitlines()]


def test_every_command_has_help_and_examples_that_use_its_own_flags():
    overview = run_holdfast("--help").stdout
    listed = overview.split("Commands:\n")[1].split("\n\n")[0]
    names = [row[1] for row in rows(listed)]
    assert {"serve", "check", "doctor", "status"} <= set(names)
    settings = run_holdfast("help", "serve").stdout.split("Settings:")[1]
    for name in names:
        text = run_holdfast(*name.split(), "--help").stdout
        examples, flags = text.split("Examples:\n")[1].partition("\nFlags:\n")[::2]
        assert "--json" in flags or name in ("serve", "completion")
        assert f"holdfast {name}" in examples
        known = set(re.findall(r"^  (--[\w-]+)", flags + settings, re.MULTILINE))
        for line in examples.splitlines():
            if f"holdfast {name} " in line:
                assert {word for word in shlex.split(line) if word.startswith("--")} <= known, line


def test_version():
    assert re.fullmatch(r"holdfast \d+\.\d+\.\d+\n", run_holdfast("--version").stdout)


def test_output_that_cannot_be_written_ends_the_command():
    command = [holdfast_binary(), "--version"]
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as pipe, open("/dev/full", "w") as full:
        assert subprocess.run(command, stdout=pipe).returncode == -signal.SIGPIPE
        assert subprocess.run(command, stdout=full, stderr=full).returncode == 1


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "Commands:"),
        ("sreve", 'unknown command "sreve"; did you mean "serve"?'),
        ("drift lsit", 'did you mean "drift list"?'),
        ("drift", "drift accept"),
        ("--upstream a:1", "a command must come before --upstream"),
        ("serve", "give --upstream HOST:PORT"),
        ("serve --upstrem a:1", 'did you mean "--upstream"?'),
        ("serve -upstream a:1", 'did you mean "--upstream"?'),
        ("serve --upstream --threads 2", "--upstream needs a value"),
        ("serve --upstream a:1 --upstream b:1", "--upstream is given twice"),
        ("serve --upstream=a", '--upstream: "a" has no port'),
        ("serve --take-over=no", "--take-over takes no value"),
        ("serve holdfast.yaml", 'unexpected argument "holdfast.yaml"'),
        ("serve --config /no/such.yaml", "cannot read /no/such.yaml"),
        ("serve --config /dev/zero", "larger than the limit"),
        ("check --upstream a:1 --tls-certificate /no/such.pem", "/no/such.pem"),
        ("status --admin nowhere", '--admin: "nowhere" has no port'),
        ("doctor --upstream a:1 --queue-topic a/b", "is not a topic's name"),
        ("'\x1b[2J'", r"\x1b[2J"),
    ],
)
def test_a_mistake_is_named_and_nothing_starts(line, message):
    result = run_holdfast(*shlex.split(line), check=False)
    assert (result.returncode, result.stdout) == (2, "")
    assert message in result.stderr


def test_check_lists_every_mistake_in_the_files_order(tmp_path):
    path = tmp_path / "holdfast.yaml"
    path.write_text(
        "limits:\n  frame_timeout: 30\n  conections: 5\nthreads: many\nupstream: {bootstrap: a}\n"
    )
    result = run_holdfast("check", "--config", path, check=False)
    assert result.returncode == 2
    assert re.findall(rf"^holdfast: {path}:(\d+): ", result.stderr, re.MULTILINE) == list("2345")


def test_check_shows_which_values_won_and_hides_secrets(tmp_path):
    path, secret = tmp_path / "holdfast.yaml", tmp_path / "secret"
    path.write_text(
        "threads: 1\nlimits: {frame: 1024KiB, connections: 1}\nupstream:\n  bootstrap: a:1\n"
        "  credentials:\n    sasl.mechanism: PLAIN\n    sasl.username: u\n"
        f"    sasl.password: ${{file:{secret}}}\n"
    )
    env = {"HOLDFAST_CONFIG": str(path), "HOLDFAST_LIMITS_CONNECTIONS": "2", "HOLDFAST_PORT": "x"}
    assert f"{path}:8: " in run_holdfast("check", env=env, check=False).stderr
    run_holdfast("check", "--skip-files", env=env)

    secret.write_text("hunter2\n")
    shown = run_holdfast("check", "--print", "--threads=3", "--proxy-protocol", env=env).stdout
    assert "hunter2" not in shown
    for row in (
        ["threads", "3", "--threads"],
        ["proxy_protocol", "true", "--proxy-protocol"],
        ["limits.connections", "2", "HOLDFAST_LIMITS_CONNECTIONS"],
        ["limits.frame", "1MiB", str(path)],
    ):
        assert row in rows(shown)


def test_a_variable_that_has_no_effect_is_warned_of(start_holdfast, ports):
    env = {
        "HOLDFAST_STORE_ULR": "redis://:hunter2@redis",
        "HOLDFAST_POLICY_RULES": "[]",
        "HOLDFAST_MY_THREADS": "2",
        "HOLDFAST_LOG_FORMAT": "json",
        "HOLDFAST_PORTS_7": str(ports[1]),
        "HOLDFAST_ADMIN_SERVICE_HOST": "10.0.0.1",
        "HOLDFAST_PORT_9092_TCP_ADDR": "10.0.0.1",
    }
    config = {"threads": "${HOLDFAST_MY_THREADS}", "upstream.bootstrap": f"127.0.0.1:{ports[0]}"}
    holdfast = start_holdfast(None, config, env=env, ready=False)
    checked = run_holdfast("check", "--config", holdfast.config_file, env=env).stderr
    for text in checked, holdfast.log_text():
        assert re.findall(r"the variable (\w+) names no setting", text) == list(env)[:2]
        assert "HOLDFAST_STORE_URL" in text and "hunter2" not in text


def test_accepting_all_drift_takes_no_topic(ports):
    flags = ("--all", "--topic=a", "--reason=r", f"--admin=127.0.0.1:{ports[0]}")
    result = run_holdfast("drift", "accept", *flags, check=False)
    assert result.returncode == 2 and "give no --topic" in result.stderr


def test_the_annotated_file_reads_alike_however_it_is_saved(tmp_path):
    text = (ROOT / "conf" / "holdfast.yaml").read_text()
    path = tmp_path / "holdfast.yaml"

    def understood(data):
        path.write_bytes(data)
        return run_holdfast("check", "--print", "--config", path).stdout

    clean = understood(text.encode())
    assert ["limits.memory", "512MiB", str(path)] in rows(clean)
    assert understood(text.replace("\n", "\r\n").encode("utf-8-sig")) == clean
    assert understood(text.encode("utf-16")) == clean
    assert understood(text.replace("50000", '"50000"').replace("60s", "1m").encode()) == clean


def test_check_answers_in_json_too():
    good = json.loads(run_holdfast("check", "--json", "--print", "--upstream", "a:1").stdout)
    given = {"setting": "upstream.bootstrap", "value": "a:1", "from": "--upstream"}
    assert good == {"valid": True, "mistakes": [], "settings": [given]}
    bad = run_holdfast("check", "--json", "--upstream", "a:1", "--threads", "\udcff", check=False)
    (mistake,) = json.loads(bad.stdout)["mistakes"]
    assert (bad.returncode, bad.stderr) == (2, "") and mistake.startswith("--threads: ")
