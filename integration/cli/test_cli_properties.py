"""holdfast's own login from a client.properties, against a secured broker."""

import json
import shlex
from pathlib import Path

import pytest
from confluent_kafka.admin import AdminClient

from integration.harness import Authority, run, run_holdfast, run_java, wait_until
from integration.harness.secure import LOGIN_MODULES

EXPORT = ["openssl", "pkcs12", "-export", "-passout", "pass:changeit"]


def write(folder, properties):
    path = folder / "client.properties"
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    return path


def ask(command, cluster, listener, path, *flags):
    where = ["--upstream", cluster.address(listener), "--client-properties", path]
    return run_holdfast(command, *where, *flags, check=False)


def assert_logs_in(cluster, listener, path, principal):
    result = ask("doctor", cluster, listener, path)
    assert result.returncode == 0, result.stdout + result.stderr
    assert f"as User:{principal}" in result.stdout


def continued(path):
    """As Kafka's documentation writes PEM into a property."""
    return " \\\n    ".join(path.read_text().splitlines())


@pytest.mark.parametrize("dialect", ["java_credentials", "credentials"])
@pytest.mark.parametrize(
    ("listener", "mechanism"),
    [("SASL_PLAINTEXT", "PLAIN"), ("SASL_SSL", "SCRAM-SHA-512"), ("MTLS", "")],
)
def test_a_clients_file_is_enough(secure_kafka, tmp_path, dialect, listener, mechanism):
    login = getattr(secure_kafka, dialect)("holdfast", listener, mechanism)
    path = write(tmp_path, {"acks": 1, "client.dns.lookup": "use_all_dns_ips"} | login)
    assert_logs_in(secure_kafka, listener, path, "holdfast" if mechanism else "CN=holdfast")


@pytest.mark.parametrize("form", ["PKCS12", "PKCS12 of Java 8", "encrypted text", "chain"])
def test_stores_in_other_forms(secure_kafka, tmp_path, form):
    authority = secure_kafka.authority
    own = (
        by_an_intermediate(authority, tmp_path) if form == "chain" else authority.issue("holdfast")
    )
    keys, trust = tmp_path / "keys", tmp_path / "trust"
    if form == "encrypted text":
        run(["openssl", "pkey", "-in", own.key, "-aes128", "-passout", "pass:word", "-out", keys])
        stores = {
            "ssl.truststore.certificates": continued(authority.cert),
            "ssl.keystore.certificate.chain": continued(own.cert),
            "ssl.keystore.key": continued(keys),
            "ssl.key.password": "word",
        }
    else:
        export = EXPORT + ["-legacy"] * ("Java 8" in form)
        run([*export, "-in", own.bundle, "-out", keys])
        run([*export, "-nokeys", "-in", authority.cert, "-out", trust])
        stores = {"ssl.keystore.location": keys, "ssl.truststore.location": trust}
        stores |= {"ssl.keystore.password": "changeit", "ssl.truststore.password": "changeit"}
    path = write(tmp_path, {"security.protocol": "SSL"} | stores)
    assert_logs_in(secure_kafka, "MTLS", path, "CN=holdfast")


@pytest.mark.parametrize(
    ("without", "password"),
    [
        (["macAlgorithm", "certProtectionAlgorithm"], "changeit"),  # as the JDK's own cacerts is
        (["macAlgorithm"], "changeit"),
        (["certProtectionAlgorithm"], None),
    ],
)
def test_a_trust_store_that_java_takes_unchecked(secure_kafka, tmp_path, without, password):
    store = tmp_path / "trust.p12"
    run(
        ["keytool", "-importcert", "-noprompt", "-file", secure_kafka.authority.cert]
        + ["-keystore", store, "-storetype", "PKCS12", "-storepass", "changeit"]
        + [f"-J-Dkeystore.pkcs12.{name}=NONE" for name in without]
    )
    login = secure_kafka.java_credentials("holdfast") | {"ssl.truststore.location": store}
    path = write(tmp_path, login | ({"ssl.truststore.password": password} if password else {}))
    assert_logs_in(secure_kafka, "SASL_SSL", path, "holdfast")
    if without == ["macAlgorithm"]:
        path = write(tmp_path, login | {"ssl.truststore.password": "hunter2"})
        assert "password is wrong" in ask("check", secure_kafka, "SASL_SSL", path).stderr


def test_a_key_store_without_a_mac(secure_kafka, tmp_path):
    store = tmp_path / "keys.p12"
    run([*EXPORT, "-nomac", "-in", secure_kafka.authority.issue("holdfast").bundle, "-out", store])
    login = {"security.protocol": "SSL", "ssl.truststore.location": secure_kafka.authority.cert}
    login |= {"ssl.keystore.location": store, "ssl.keystore.password": "changeit"}
    assert_logs_in(secure_kafka, "MTLS", write(tmp_path, login), "CN=holdfast")


@pytest.mark.parametrize("listener", ["SASL_SSL", "MTLS"])
def test_a_config_provider_is_named_with_its_line(secure_kafka, tmp_path, listener):
    login = secure_kafka.java_credentials("holdfast", listener)
    for line, key in enumerate(login, 1):
        for provider, value in ("env", "${env:HUNTER2}"), ("secrets", "${secrets:ns/hunter2:k}"):
            refusal = ask("check", secure_kafka, listener, write(tmp_path, login | {key: value}))
            cause = f"client.properties:{line}: {key}: ${{{provider}:...}} is for a config provider"
            assert cause in refusal.stderr and "hunter2" not in refusal.stderr.lower()


def test_a_config_provider_is_harmless_where_holdfast_does_not_need_it(secure_kafka, tmp_path):
    own = secure_kafka.credentials("holdfast", "SASL_PLAINTEXT", "PLAIN")
    jaas = f'{LOGIN_MODULES["PLAIN"]} required username="holdfast" password="${{env:PASSWORD}}";'
    unused = dict.fromkeys(["bootstrap.servers", "client.id", "ssl.keystore.key"], "${env:OTHER}")
    login = secure_kafka.java_credentials("holdfast", "SASL_PLAINTEXT", "PLAIN")
    path = write(tmp_path, login | unused | {"sasl.jaas.config": jaas})
    where = ["--upstream", secure_kafka.address("SASL_PLAINTEXT"), "--client-properties", path]
    env = {"HOLDFAST_UPSTREAM_CREDENTIALS_SASL_PASSWORD": own["sasl.password"]}
    assert "as User:holdfast" in run_holdfast("doctor", *where, env=env).stdout


def by_an_intermediate(root, folder):
    middle = Authority(folder / "intermediate")
    signer = ["-CA", root.cert, "-CAkey", root.folder / "ca.key"]
    extensions = folder / "extensions"
    extensions.write_text("basicConstraints=critical,CA:TRUE\nkeyUsage=keyCertSign\n")
    signed = run(
        ["openssl", "x509", "-in", middle.cert, *signer, "-clrext", "-extfile", extensions]
    ).stdout
    own = middle.issue("holdfast")
    own.bundle.write_text(own.bundle.read_text() + signed)
    return own


def test_a_jks_store_is_refused_with_the_command_that_converts_it(
    secure_kafka, start_holdfast, tmp_path
):
    store = tmp_path / "it's trust.jks"
    run(
        ["keytool", "-importcert", "-noprompt", "-file", secure_kafka.authority.cert]
        + ["-keystore", store, "-storetype", "JKS", "-storepass", "changeit"]
    )
    login = secure_kafka.java_credentials("holdfast")
    login |= {"ssl.truststore.type": "JKS", "ssl.truststore.location": store}
    refusal = ask("check", secure_kafka, "SASL_SSL", write(tmp_path, login))
    assert refusal.returncode == 2
    assert "client.properties:3: ssl.truststore.location: only Java reads" in refusal.stderr
    command = shlex.split(refusal.stderr[refusal.stderr.index("keytool") :])
    run([*command, "-srcstorepass", "changeit", "-deststorepass", "changeit"])

    login["ssl.truststore.location"] = f"{store}.p12"
    for password, cause in (("", "password is missing"), ("hunter2", "password is wrong")):
        path = write(tmp_path, login | {"ssl.truststore.password": password})
        assert cause in ask("check", secure_kafka, "SASL_SSL", path).stderr

    # Relayed connections trust the store too, and carry the client's own login.
    path = write(tmp_path, login | {"ssl.truststore.password": "changeit"})
    holdfast = start_holdfast(secure_kafka.address("SASL_SSL"), flags=["--client-properties", path])
    topic = secure_kafka.create_topic()
    wait_until(lambda: topic in holdfast.http("/api/v1/topics")[1], "the ledger's scan")
    for user, sees in (("admin", True), ("nobody", False)):
        own = secure_kafka.credentials(user, "SASL_PLAINTEXT", "PLAIN")
        client = AdminClient({"bootstrap.servers": holdfast.bootstrap} | own)
        assert (topic in client.list_topics(timeout=60).topics) == sees


def test_escapes_mean_what_they_mean_to_kafkas_client(secure_kafka, tmp_path):
    users = [rb'"a\\"b\\\\c"', rb"'\u00e9 \: \\101;'", b'"caf\xe9"', b"a\\\r\n  -b$ /* c */"]
    start = "security.protocol: SASL_PLAINTEXT\r\nsasl.mechanism PLAIN\r\nsasl.jaas.config = "
    start += f"{LOGIN_MODULES['PLAIN']} required password=x username="
    paths = [tmp_path / str(index) for index in range(len(users))]
    for path, user in zip(paths, users, strict=True):
        path.write_bytes(start.encode() + user + b";\r\n")
    understood = run_java(Path(__file__).with_name("ReadLogins.java"), *paths).stdout.split()
    for path, user in zip(paths, understood, strict=True):
        report = json.loads(ask("doctor", secure_kafka, "SASL_PLAINTEXT", path, "--json").stdout)
        details = " ".join(check["detail"] for check in report["checks"])
        assert f"the login of {bytes.fromhex(user).decode()} failed" in details
