"""Reaching Redis: passwords, ACL users, TLS, and what status and doctor say about it."""

import json
import re
import socket
from urllib.parse import quote

import pytest

from integration.harness import Authority, run_holdfast, unique
from integration.harness.redis import LEAST_ACL
from integration.store.status import PAGE, store_status, wait_for_store, wait_for_warning

SECRET = "s3cr3t/p@ss:%w0rd"


def examine(url, *flags, env=None):
    """What doctor says of the store. It has no cluster to look at."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        upstream = f"127.0.0.1:{closed.getsockname()[1]}"
        words = ["doctor", "--upstream", upstream, "--store", url, "--json", *flags]
        result = run_holdfast(*words, check=False, env=env)
    assert "s3cr3t" not in result.stdout + result.stderr
    checks = json.loads(result.stdout)["checks"]
    return "\n".join(f"{c['outcome']}: {c['detail']}" for c in checks if c["subject"] == "store")


def test_a_password_comes_from_the_environment_or_the_url_and_is_never_shown(start_redis):
    redis = start_redis(password=SECRET)
    assert examine(redis.url, env={"HOLDFAST_STORE_PASSWORD": SECRET}) == "ok: Redis"
    assert examine(f"redis://:{quote(SECRET, safe='')}@{redis.address}/2") == "ok: Redis"
    assert "asks for a password" in examine(redis.url)
    assert "refused the user or the password" in examine(f"redis://who:s3cr3t@{redis.address}")
    assert redis.call("DBSIZE") == 0

    printed = run_holdfast(
        *("check", "--print", "--upstream", "k:1", "--store", "redis://:s3cr3t@r"),
        *("--store-sentinel-master", "m", "--store-sentinel-password", "s3cr3t"),
    ).stdout
    assert printed.count("(hidden)") == 2 and "s3cr3t" not in printed


def test_a_server_that_quotes_the_password_back_does_not_get_it_printed(start_redis):
    redis = start_redis({"rename-command": 'AUTH ""'})
    assert "refused the user" in examine(f"redis://:s3cr3t@{redis.address}")


def test_what_is_not_a_lone_redis_is_named(start_redis, ports):
    # Its default bus port is 10,000 higher, where an outgoing connection may be.
    clustered = start_redis({"cluster-enabled": "yes", "cluster-port": ports[1]})
    assert "Redis Cluster" in examine(clustered.url)
    nobody = f"127.0.0.1:{ports[0]}"
    assert f"cannot reach Redis at {nobody}" in examine(f"redis://{nobody}")


def test_the_documented_acl_is_enough_and_a_missing_right_is_named(redis):
    documented = re.search(r">PASSWORD (.*?)```", PAGE.read_text(), re.DOTALL)[1]
    assert documented.split() == LEAST_ACL.split()
    url = f"redis://app:s3cr3t@{redis.address}"
    redis.add_user("app", "s3cr3t")
    assert examine(f"{url}/1") == "ok: Redis"
    redis.add_user("app", "s3cr3t", f"{LEAST_ACL} -zrem -pexpire")
    assert "needs the ACL rules ~holdfast:* +pexpire +zrem" in examine(url)
    redis.add_user("app", "s3cr3t", f"{LEAST_ACL} -config")
    assert "warning: Redis does not tell its appendfsync" in examine(url)


def test_so_is_the_one_for_sentinels(redis, start_redis):
    sentinel = start_redis({"sentinel monitor m": f"{redis.host} {redis.port} 1"}, sentinel=True)
    sentinel.add_user("app", "s3cr3t", re.search(r"a user needs `(.*?)`", PAGE.read_text())[1])
    login = ("--store-sentinel-username", "app", "--store-sentinel-password", "s3cr3t")
    assert examine(sentinel.url, "--store-sentinel-master", "m", *login) == "ok: Redis"
    unknown = examine(sentinel.url, "--store-sentinel-master", "other", *login)
    assert "no Sentinel names the master other" in unknown
    assert "is a Sentinel: set store.sentinel.master" in examine(sentinel.url)


@pytest.fixture
def secured(start_redis, authority, ports):
    def start(certificate):
        files = {"tls-cert-file": certificate.cert, "tls-key-file": certificate.key}
        return start_redis({"tls-port": ports[0], "tls-ca-cert-file": authority.cert, **files})

    return start


def test_tls_checks_both_ends(secured, authority, ports, tmp_path):
    redis = secured(authority.issue("redis", ["DNS:localhost"]))
    client = authority.issue("holdfast")
    url = f"rediss://localhost:{ports[0]}"
    trust = ("--store-tls-ca", authority.cert)
    shown = ("--store-tls-certificate", client.cert, "--store-tls-key", client.key)
    assert examine(url, *trust, *shown) == "ok: Redis"
    assert "address mismatch" in examine(f"rediss://127.0.0.1:{ports[0]}", *trust, *shown)
    stranger = ("--store-tls-ca", Authority(tmp_path).cert)
    assert "failed: TLS with Redis" in examine(url, *stranger, *shown)
    assert examine(url, *trust).startswith("failed")
    plain = examine(f"rediss://{redis.address}", *trust, "--store-timeout", "300ms")
    assert "failed: TLS with Redis" in plain

    other = authority.issue("redis", ["DNS:other.example"])
    redis.call("CONFIG", "SET", "tls-cert-file", other.cert, "tls-key-file", other.key)
    assert "hostname mismatch" in examine(url, *trust, *shown)


def test_an_intermediate_ca_may_be_all_that_is_trusted(secured, authority, ports, tmp_path):
    intermediate = Authority(tmp_path, parent=authority)
    secured(intermediate.issue("redis"))
    shown = ("--store-tls-certificate", authority.issue("holdfast").bundle)
    trust = ("--store-tls-ca", intermediate.cert)
    assert examine(f"rediss://127.0.0.1:{ports[0]}", *trust, *shown) == "ok: Redis"


def test_an_instance_on_tls_warns_of_weak_settings_and_takes_a_new_password(
    kafka, secured, authority, ports, start_holdfast, tmp_path
):
    redis = secured(authority.issue("redis"))
    redis.call("CONFIG", "SET", "appendfsync", "everysec", "maxmemory-policy", "allkeys-lru")
    redis.add_user("app", SECRET)
    password = tmp_path / "password"
    password.write_text(f"{SECRET}\n")
    store = {
        "url": f"rediss://127.0.0.1:{ports[0]}",
        "username": "app",
        "password": f"${{file:{password}}}",
        "tls": {"ca": authority.cert, "certificate": authority.issue("holdfast").bundle},
    }
    holdfast = start_holdfast(kafka, {"store": store})
    wait_for_warning(holdfast, "noeviction")
    printed = run_holdfast("status", "--admin", holdfast.admin, check=False).stdout
    assert "appendfsync everysec" in printed
    assert holdfast.metric("holdfast_store_durable") == 0
    holdfast.wait_for_log("scanned the cluster")

    redis.call("CONFIG", "SET", "appendfsync", "always", "maxmemory-policy", "noeviction")
    password.write_text(unique("s3cr3t"))
    redis.add_user("app", password.read_text())
    redis.call("CLIENT", "KILL", "USER", "app")
    wait_for_warning(holdfast, "refused the user or the password")
    seen = json.dumps(store_status(holdfast))
    holdfast.reload()
    wait_for_store(holdfast, up=True, durable=True)
    assert "s3cr3t" not in seen + printed + holdfast.log_text() + holdfast.http("/metrics")[1]
    assert {entry[3] for entry in redis.call("ACL", "LOG")} == {"auth"}, "a command was denied"
