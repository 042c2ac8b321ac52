"""holdfast's own login, and what `doctor` says of it, on a cluster with ACLs."""

import json
import os
import shlex
import socket
from contextlib import closing

import pytest
import yaml
from confluent_kafka import Consumer, TopicPartition

from integration.harness import run, run_holdfast, run_kafka_tool, unique, wait_until
from integration.harness.holdfast import plain


def settings(cluster, listener, credentials):
    upstream = {"bootstrap": cluster.address(listener), "credentials": credentials}
    if listener in ("SASL_SSL", "MTLS"):
        upstream["tls"] = {"ca": cluster.authority.cert}
    return {"upstream": upstream}


def sasl(mechanism="SCRAM-SHA-256", user="holdfast", password="holdfast-secret"):
    return {"sasl.mechanism": mechanism, "sasl.username": user, "sasl.password": password}


def certified(certificate):
    return {"ssl.certificate.location": certificate.cert, "ssl.key.location": certificate.key}


def cluster_status(holdfast):
    return holdfast.api("status")["cluster"]


@pytest.fixture
def doctor(tmp_path):
    def examine(config, *flags, env=None):
        path = tmp_path / "doctor.yaml"
        path.write_text(yaml.safe_dump(plain(config)))
        return run_holdfast("doctor", "--config", path, *flags, check=False, env=env)

    return examine


@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [
        ("SASL_PLAINTEXT", "PLAIN"),
        ("SASL_PLAINTEXT", "SCRAM-SHA-256"),
        ("SASL_SSL", "SCRAM-SHA-512"),
        ("MTLS", None),
    ],
)
def test_holdfast_logs_in_as_itself(secure_kafka, start_holdfast, listener, mechanism):
    topic = secure_kafka.create_topic()
    own = sasl(mechanism) if mechanism else certified(secure_kafka.authority.issue("holdfast"))
    config = settings(secure_kafka, listener, own) | {"log": {"level": "debug"}}
    if not mechanism:
        relay = secure_kafka.authority.issue("admin")
        config["upstream"]["tls"] |= {"certificate": relay.cert, "key": relay.key}
    holdfast = start_holdfast(None, config)
    assert cluster_status(holdfast)["state"] == "connected"
    run_holdfast("doctor", "--config", holdfast.config_file)
    wait_until(lambda: topic in holdfast.http("/api/v1/topics")[1], "the ledger's scan")

    # A queue reads the topic and writes a dead letter, both through librdkafka.
    value = os.urandom(900_000)
    secure_kafka.produce(topic, [value])
    login = secure_kafka.credentials("admin", "SASL_PLAINTEXT", "PLAIN") if mechanism else {}
    group = {"group.id": unique("workers"), "enable.auto.commit": False}
    with closing(Consumer({"bootstrap.servers": holdfast.bootstrap} | login | group)) as worker:
        worker.subscribe([f"{topic}.queue"])
        delivery = wait_until(lambda: worker.consume(1, 0.2), "a delivery")[0]
        assert delivery.value() == value
        after = (delivery.topic(), delivery.partition(), delivery.offset() + 1)
        worker.commit(offsets=[TopicPartition(*after, "holdfast:reject")], asynchronous=False)
    letters = wait_until(
        lambda: secure_kafka.read_all(f"{topic}.dlq"), "a dead letter", ignore=(AssertionError,)
    )
    assert letters[0].value() == value
    assert "holdfast-secret" not in holdfast.log_text()


@pytest.mark.parametrize("form", ["text", "encrypted key", "keystore"])
def test_a_certificate_may_come_in_other_forms(secure_kafka, doctor, tmp_path, form):
    own, made = secure_kafka.authority.issue("holdfast"), tmp_path / "made"
    if form == "text":
        credentials = {
            "ssl.certificate.pem": own.cert.read_text(),
            "ssl.key.pem": own.key.read_text(),
        }
    elif form == "encrypted key":
        run(["openssl", "pkey", "-in", own.key, "-aes128", "-passout", "pass:word", "-out", made])
        credentials = certified(own) | {"ssl.key.location": made, "ssl.key.password": "word"}
    else:
        export = ["openssl", "pkcs12", "-export", "-passout", "pass:word"]
        run([*export, "-in", own.bundle, "-out", made])
        credentials = {"ssl.keystore.location": made, "ssl.keystore.password": "word"}
    # librdkafka 2.0 leaks a kilobyte each time that it opens a key store.
    env = {"LSAN_OPTIONS": "detect_leaks=0"} if form == "keystore" else None
    result = doctor(settings(secure_kafka, "MTLS", credentials), env=env)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "as User:CN=holdfast" in result.stdout


def test_each_way_of_being_locked_out_names_its_setting(secure_kafka, authority, doctor):
    for listener, credentials, cause in (
        ("SASL_PLAINTEXT", {}, "set sasl.mechanism, sasl.username and sasl.password"),
        ("SASL_SSL", {}, "SCRAM-SHA-512"),
        ("SASL_SSL", sasl("PLAIN", password="hunter2"), "check sasl.username and sasl.password"),
        ("SASL_SSL", sasl(user="a,b=c"), "the login of a,b=c failed"),
        ("PLAINTEXT", sasl(), "takes no SASL on this port"),
        ("MTLS", {}, "wants a client certificate; set ssl.certificate.location"),
        ("MTLS", certified(authority.issue("holdfast")), "refused holdfast's certificate"),
        ("SASL_SSL", sasl() | {"ssl.ca.location": authority.cert}, "certificate not accepted"),
        ("SSL", {}, "the broker speaks TLS; set upstream.tls.enabled"),
    ):
        result = doctor(settings(secure_kafka, listener, credentials))
        assert result.returncode == 1 and cause in result.stdout, result.stdout + result.stderr
        assert "hunter2" not in result.stdout + result.stderr


def test_locked_out_it_is_ready_and_a_reload_lets_it_in(secure_kafka, start_holdfast, tmp_path):
    secret = tmp_path / "password"
    secret.write_text("hunter2\n")
    config = settings(secure_kafka, "SASL_SSL", sasl(password=f"${{file:{secret}}}"))
    holdfast = start_holdfast(None, config)
    assert cluster_status(holdfast)["state"] == "locked out"
    shown = run_holdfast("status", "--admin", holdfast.admin).stdout
    assert "WARNING cluster: " in shown and "sasl.password" in shown

    secret.write_text("holdfast-secret\r\n")
    holdfast.reload()
    holdfast.wait_for_log("connected to the cluster")
    assert len(holdfast.logs("cannot log in to the cluster")) == 1
    assert "hunter2" not in holdfast.log_text()


@pytest.mark.campaign
def test_a_login_that_expires_is_renewed_unnoticed(secure_kafka, start_holdfast):
    holdfast = start_holdfast(None, settings(secure_kafka, "REAUTH", sasl()))

    def uptime_ms():
        return holdfast.api("status")["holdfast"]["uptime_ms"]

    wait_until(lambda: uptime_ms() > 15000, interval=1)
    assert len(holdfast.logs("connected to the cluster")) == 1
    assert not holdfast.logs("cannot reach the cluster")


def test_the_acls_that_doctor_prints_make_it_pass(secure_kafka, doctor, tmp_path):
    user = unique("it's $me")
    config = settings(secure_kafka, "MTLS", certified(secure_kafka.authority.issue(user)))
    flags = ("--principal", user)
    result = doctor(config, *flags)
    assert result.returncode == 1
    needed = result.stdout.split("only a recovery needs")[0]
    commands = [line for line in needed.splitlines() if line.startswith("kafka-acls.sh ")]
    assert len(commands) == 5, result.stdout

    properties = tmp_path / "admin.properties"
    login = secure_kafka.java_credentials("admin", "MTLS")
    properties.write_text("".join(f"{key}={value}\n" for key, value in login.items()))
    for command in commands:
        words = [properties if word == properties.name else word for word in shlex.split(command)]
        run_kafka_tool("acls", *words[1:])
    wait_until(lambda: doctor(config, *flags).returncode == 0, "doctor to pass", interval=0.5)


def test_doctor_asks_for_no_more_than_the_named_queues_need(secure_kafka, doctor):
    user, topic = unique("user"), secure_kafka.create_topic()
    config = settings(secure_kafka, "MTLS", certified(secure_kafka.authority.issue(user)))
    secure_kafka.allow(user, ["describe", "describe_configs"], topic="*")
    secure_kafka.allow(user, ["describe_configs"], cluster=True)
    assert "lacks Describe on the cluster" in doctor(config, "--no-queues").stdout
    secure_kafka.allow(user, ["describe"], cluster=True)
    assert doctor(config, "--no-queues").returncode == 0

    secure_kafka.allow(user, ["read"], topic=topic, prefixed=True)
    secure_kafka.allow(user, ["read", "describe"], group="*")
    report = json.loads(doctor(config, "--queue-topic", topic, "--json").stdout)
    failed = [check["detail"] for check in report["checks"] if check["outcome"] == "failed"]
    assert failed == [f"lacks Write and Create on topic {topic}.dlq"]
    assert not report["ok"] and len(report["commands"]) == 1
    assert f"{topic}.dlq" not in secure_kafka.admin.list_topics(timeout=30).topics

    named = config | {"queues": [{"group": "g", "dead_letter_topic": f"{topic}-failed"}]}
    assert f"Create on topic {topic}-failed" in doctor(named, "--queue-topic", topic).stdout


def test_doctor_passes_over_a_dead_address_but_not_another_cluster(secure_kafka, doctor, ports):
    dead = f"127.0.0.1:{ports[0]}"
    result = doctor({}, "--upstream", f"{dead},{secure_kafka.bootstrap}")
    assert result.returncode == 0 and f"{dead}: Connection refused" in result.stdout
    assert doctor({}, "--upstream", dead).returncode == 1

    result = doctor({"upstream": {"bootstrap": secure_kafka.bootstrap, "expect_cluster_id": "x"}})
    assert result.returncode == 1 and 'expect_cluster_id is "x"' in result.stdout


def test_an_unreachable_cluster_is_named_and_does_not_delay_a_stop(start_holdfast, ports):
    dead = f"127.0.0.1:{ports[0]}"
    holdfast = start_holdfast(dead, {"limits": {"connect_timeout": "1h"}}, ready=False)
    assert dead in holdfast.wait_for_log("cannot reach the cluster")["cause"]
    wait_until(lambda: dead in holdfast.http("/readyz")[1])
    assert holdfast.http("/readyz")[0] == 503
    assert holdfast.metric("holdfast_cluster_connected") == 0
    assert "Connection refused" in run_holdfast("status", "--admin", holdfast.admin).stdout

    with socket.create_server(("127.0.0.1", ports[0])) as silent:
        silent.settimeout(60)
        with silent.accept()[0]:
            holdfast.stop()
