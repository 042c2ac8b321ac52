"""OAuth, AWS IAM and Kerberos, for holdfast itself and for its clients, on a real broker."""

import re
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from integration.harness import (
    Operator,
    PortBlock,
    SecureCluster,
    kafka_classpath,
    raw,
    run_holdfast,
    unique,
    wait_until,
)
from integration.harness.admin_requests import Admin
from integration.harness.errors import POLICY_VIOLATION, TOPIC_AUTHORIZATION_FAILED
from integration.harness.holdfast import plain
from integration.harness.java import compile_java
from integration.harness.load import Load
from integration.harness.observe import server_tls, wait_for_metric
from integration.harness.secure import LOGIN_MODULES, REAUTH_MS
from integration.harness.support import DAY
from integration.queues.queue_under_test import Queue, texts
from integration.security import aws, kdc, oidc

LISTENERS = ("PLAINTEXT", "COMPANY", "MSK")
KINDS = ("oidc", "token file", "iam", "gssapi")
IAM = {"sasl.mechanism": "AWS_MSK_IAM"}
SHORT_S = 12
UP = "holdfast_login_provider_up"


@dataclass
class Site:
    """A broker on whose SASL listeners a session lasts REAUTH_MS, and whom it believes."""

    kafka: SecureCluster
    issuer: oidc.Issuer
    kdc: kdc.Kdc
    aws: aws.Aws

    def address(self, listener):
        host, port = raw.split_address(self.kafka.bootstrap)
        return f"{host}:{port + LISTENERS.index(listener)}"

    def topic(self, **options):
        """One on which alice may do everything."""
        return self.kafka.create_topic(unique("alice"), **options)


def broker_settings(port, issuer, keytab, msk_url):
    oauth = "org.apache.kafka.common.security.oauthbearer"
    company, msk = "listener.name.company", "listener.name.msk"
    return {
        "listeners": ",".join(f"{name}://127.0.0.1:{port + n}" for n, name in enumerate(LISTENERS)),
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,COMPANY:SASL_PLAINTEXT,"
        "MSK:SASL_PLAINTEXT",
        "num.network.threads": 1,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
        "connections.max.reauth.ms": REAUTH_MS,
        "sasl.kerberos.service.name": "kafka",
        f"{company}.sasl.enabled.mechanisms": "OAUTHBEARER,GSSAPI",
        f"{company}.gssapi.sasl.jaas.config": "com.sun.security.auth.module.Krb5LoginModule "
        f'required useKeyTab=true storeKey=true isInitiator=false keyTab="{keytab}" '
        f'principal="kafka/127.0.0.1@{kdc.REALM}";',
        f"{company}.oauthbearer.sasl.jaas.config": f"{LOGIN_MODULES['OAUTHBEARER']} required;",
        f"{company}.oauthbearer.sasl.server.callback.handler.class": f"{oauth}."
        "OAuthBearerValidatorCallbackHandler",
        f"{company}.sasl.oauthbearer.jwks.endpoint.url": issuer.jwks.as_uri(),
        f"{company}.sasl.oauthbearer.expected.issuer": oidc.ISSUER,
        f"{company}.sasl.oauthbearer.expected.audience": oidc.AUDIENCE,
        f"{company}.sasl.oauthbearer.clock.skew.seconds": 0,
        f"{msk}.sasl.enabled.mechanisms": "OAUTHBEARER",
        f"{msk}.oauthbearer.sasl.jaas.config": f"{LOGIN_MODULES['OAUTHBEARER']} required "
        f'unsecuredLoginStringClaim_sub="broker" url="{msk_url}";',
        f"{msk}.oauthbearer.sasl.server.callback.handler.class": "IamValidator",
    }


@pytest.fixture(scope="module")
def module_site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("site")
    with ExitStack() as stack:
        port = stack.enter_context(PortBlock())[0]
        realm = stack.enter_context(kdc.Kdc(folder, stack.enter_context(PortBlock())[0]))
        amazon, issuer = stack.enter_context(aws.Aws()), oidc.Issuer(folder)
        (folder / "jvm").write_text(
            f"-Djava.security.krb5.conf={realm.config} -Dsun.security.krb5.rcache=none\n"
            f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={issuer.jwks.as_uri()}\n"
        )
        classes = compile_java([Path(__file__).with_name("IamValidator.java")], kafka_classpath())
        keytab = realm.keytab("kafka/127.0.0.1")
        stack.callback(SecureCluster("", folder / "kafka").kill)
        kafka = SecureCluster.start(
            folder / "kafka",
            port,
            settings=broker_settings(port, issuer, keytab, f"{amazon.url}/msk"),
            options=["--classes", classes, "--under", f"env JDK_JAVA_OPTIONS=@{folder}/jvm"],
        )
        stack.callback(kafka.close)
        kafka.allow("holdfast", ["read", "write", "create", "describe_configs"], topic="*")
        kafka.allow("holdfast", ["read"], group="*")
        kafka.allow("holdfast", ["describe", "describe_configs"], cluster=True)
        kafka.allow("alice", ["all"], topic="alice", group="alice", prefixed=True)
        kafka.wait_for_coordinators()
        yield Site(kafka, issuer, realm, amazon)


@pytest.fixture
def site(module_site):
    module_site.aws.lifetime_s, module_site.aws.is_down = 3600, False
    module_site.aws.calls.clear()
    return module_site


@pytest.fixture
def endpoint(site):
    with oidc.TokenEndpoint(site.issuer) as served:
        yield served


class Logins:
    """holdfast as itself and alice for its clients, by one kind of login."""

    def __init__(self, site, endpoint, folder, kind, lifetime_s=3600):
        self.site, self.endpoint, self.folder, self.kind = site, endpoint, folder, kind
        self.lifetime_s = endpoint.lifetime_s = site.aws.lifetime_s = lifetime_s
        self.env = site.aws.env | site.kdc.env
        self.upstream = {
            "bootstrap": site.address("MSK" if kind == "iam" else "COMPANY"),
            "credentials": self.credentials("holdfast"),
            "relay_credentials": self.credentials("alice"),
        }

    def write_token(self, user):
        (self.folder / "next").write_text(self.site.issuer.token(user, self.lifetime_s) + "\n")
        return (self.folder / "next").rename(self.folder / f"{user}.token")

    @contextmanager
    def rotating(self):
        def rotate():
            while not is_over.wait(2):
                for user in "holdfast", "alice":
                    self.write_token(user)

        is_over, thread = threading.Event(), threading.Thread(target=rotate)
        thread.start()
        try:
            yield
        finally:
            is_over.set()
            thread.join()

    def credentials(self, user):
        if self.kind == "token file":
            url = self.write_token(user).as_uri()
            return {"sasl.mechanism": "OAUTHBEARER", "sasl.oauthbearer.token.endpoint.url": url}
        if self.kind == "iam":  # the instance's own role, and one that it assumes
            return IAM | ({"sasl.aws.role.arn": aws.role(user)} if user == "alice" else {})
        if self.kind == "gssapi":
            return self.site.kdc.credentials(user, self.lifetime_s)
        return self.endpoint.credentials(user)

    def start(self, start_holdfast, **config):
        config |= {"upstream": self.upstream, "log": {"level": "debug"}}
        return start_holdfast(None, config, env=self.env)


@pytest.fixture
def logins(site, endpoint, tmp_path):
    return lambda *kind: Logins(site, endpoint, tmp_path, *kind)


@pytest.fixture
def doctor(tmp_path):
    def examine(upstream, env=None):
        path = tmp_path / "doctor.yaml"
        path.write_text(yaml.safe_dump(plain({"upstream": upstream})))
        result = run_holdfast("doctor", "--config", path, "--no-queues", check=False, env=env)
        assert "-secret" not in result.stdout + result.stderr
        return result.returncode, result.stdout + result.stderr

    return examine


def warnings(holdfast):
    return "\n".join(holdfast.api("status")["login"]["warnings"])


def dead_letter(queue, worker, count):
    queue.kafka.produce(queue.topic, [b"good", b"bad"])
    good, bad = worker.take(2)
    assert texts([good, bad]) == ["good", "bad"]
    assert worker.settle(accept=[good], reject=[bad]) == 0
    assert [letter.value() for letter in queue.dead_letters(count)] == [b"bad"] * count


@pytest.mark.parametrize("kind", KINDS)
def test_each_login_runs_the_guard_a_queue_and_a_dead_letter(site, logins, start_holdfast, kind):
    topic, foreign = site.topic(), site.kafka.create_topic()
    holdfast = logins(kind).start(start_holdfast)
    with Admin(holdfast.bootstrap) as client:
        assert client.produce(foreign, [b"x"]).error == TOPIC_AUTHORIZATION_FAILED
        refusal = client.set(topic, "retention.ms", DAY)
        assert refusal.error == POLICY_VIOLATION and "retention.ms" in refusal.message
        Operator(holdfast).approve(f"POLICY_VIOLATION: {refusal.message}")
        assert client.set(topic, "retention.ms", DAY).error == 0

    queue = Queue(site.kafka, holdfast, unique("alice"), topic)
    with queue.worker() as worker:
        dead_letter(queue, worker, 1)

    status = holdfast.api("status")["login"]
    names = (None, None) if kind == "iam" else ("holdfast", "alice")
    assert (status["own"].get("principal"), status["relay"].get("principal")) == names
    assert status["warnings"] == []
    shown = holdfast.log_text() + holdfast.cli("status").stdout
    assert not any(secret in shown for secret in ("-secret", "aws+secret", "a+b/", "eyJ"))


def test_logins_outlast_their_sessions_and_their_credentials(site, logins, start_holdfast):
    """All kinds at once, under a producer, a long poll, and a dead letter before and after."""
    with ExitStack() as stack:
        runs = []
        for kind in "oidc", "iam", "gssapi", "token file":
            login = logins(kind, SHORT_S)
            if kind == "token file":
                stack.enter_context(login.rotating())
            holdfast = login.start(start_holdfast)
            queue = Queue(site.kafka, holdfast, unique("alice"), site.topic())
            worker = stack.enter_context(queue.worker())
            load = stack.enter_context(Load(holdfast.bootstrap, site.topic()))
            runs.append((holdfast, queue, worker, load))

        for _, queue, worker, _ in runs:
            dead_letter(queue, worker, 1)
        first_ones_end = time.monotonic() + SHORT_S + 1
        while time.monotonic() < first_ones_end:
            for _, _, worker, _ in runs:
                assert worker.poll(400) == []
        for _, queue, worker, load in runs:
            dead_letter(queue, worker, 2)
            load.wait_for_progress()
        for holdfast, *_ in runs:
            status = holdfast.api("status")["login"]
            assert all(status[role]["expires_in_ms"] <= SHORT_S * 1000 for role in ("own", "relay"))
            assert holdfast.logs("closed a connection") == []
            assert len(holdfast.logs("connected to the cluster")) == 1
            assert holdfast.metric("holdfast_logins_total", outcome="refused") == 0
    for *_, load in runs:
        load.check_log(site.kafka)
        assert load.complaints == []


@pytest.mark.parametrize("kind", KINDS)
def test_a_provider_that_is_down_is_named_and_relaying_goes_on(site, logins, start_holdfast, kind):
    login, topic = logins(kind), site.topic()
    del login.upstream["relay_credentials"]
    cause = {
        "oidc": f"cannot get a token from {login.endpoint.url}/token: it responded with HTTP 503",
        "token file": "holdfast.token: No such file",
        "iam": f"the instance's metadata service at {site.aws.url}",
        "gssapi": f"Cannot contact any KDC for realm '{kdc.REALM}'",
    }[kind]
    login.endpoint.is_down = site.aws.is_down = True
    (login.folder / "holdfast.token").unlink(missing_ok=True)
    site.kdc.stop()
    try:
        holdfast = login.start(start_holdfast)
        wait_for_metric(holdfast, UP, 0, login="own")
        assert "no login is possible" in warnings(holdfast) and cause in warnings(holdfast)
        assert "WARNING login: upstream.credentials" in holdfast.cli("status").stdout

        token = site.issuer.token("alice", 3600)
        if kind == "iam":
            token = site.aws.sign(site.aws.issue("alice"))[0]
        own_login = {
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "OAUTHBEARER",
            "oauth_cb": lambda _: (token, time.time() + 600),
        }
        with Load(holdfast.bootstrap, topic, own_login) as load:
            load.wait_for_progress()
    finally:
        site.kdc.start()
    login.endpoint.is_down = site.aws.is_down = False
    login.write_token("holdfast")
    holdfast.wait_for_log("connected to the cluster")
    wait_for_metric(holdfast, UP, 1, login="own")
    assert warnings(holdfast) == ""
    assert len(holdfast.logs("cannot get a credential")) == 1


def test_the_last_token_serves_until_it_expires(site, logins, start_holdfast):
    login, topic = logins("oidc", SHORT_S), site.topic()
    holdfast = login.start(start_holdfast)

    def writes():
        with raw.Connection(holdfast.bootstrap) as client:
            return client.produce(topic, [b"x"]).error == 0

    assert writes()
    login.endpoint.is_down = True
    wait_until(lambda: "relay_credentials: the last credential lasts" in warnings(holdfast))
    assert writes()
    wait_until(lambda: "relay_credentials: no login is possible" in warnings(holdfast))
    since = len(holdfast.logs())
    with pytest.raises(ConnectionError):
        writes()
    assert "HTTP 503" in holdfast.wait_for_log("closed a", since=since, reason="login")["cause"]

    login.endpoint.is_down = False
    wait_for_metric(holdfast, UP, 1, login="relay")
    assert writes()


@pytest.mark.parametrize("kind", ["oidc", "gssapi"])
def test_a_provider_that_hangs_holds_up_no_client(site, logins, start_holdfast, kind):
    login, topic = logins(kind), site.topic()
    login.upstream["relay_credentials"] = logins("token file").credentials("alice")
    login.endpoint.may_respond.clear()
    with site.kdc.paused():
        holdfast = login.start(start_holdfast, limits={"connect_timeout": "2s"})
        with raw.Connection(holdfast.bootstrap) as client:
            assert client.produce(topic, [b"x"]).error == 0
        cause = str(holdfast.api("status")["cluster"]["warnings"])
        assert re.search("upstream.credentials: .*(has not responded|timed out)", cause), cause
        holdfast.stop()


def test_each_mistake_in_a_login_is_named(site, endpoint, doctor, authority, tmp_path):
    good, kerberos = endpoint.credentials("holdfast"), site.kdc.credentials("holdfast")
    (tmp_path / "expired").write_text(site.issuer.token("holdfast", -60))
    (tmp_path / "json").write_text('{"access_token": "a-secret"}')
    stale = site.kdc.credentials("bob")
    site.kdc.administer("cpw", "-randkey", "bob")
    url = "sasl.oauthbearer.token.endpoint.url"
    with oidc.TokenEndpoint(site.issuer, server_tls(authority.issue("issuer"))) as secured:
        secured.audience = "other"
        trusting = secured.credentials("holdfast") | {"https.ca.location": authority.cert}
        for credentials, cause in (
            (good | {"sasl.oauthbearer.client.secret": "x-secret"}, "HTTP 401: invalid_client"),
            (secured.credentials("holdfast"), "certificate problem"),
            (trusting, "check that the brokers expect the token's issuer, audience"),
            (good | {url: f"file:{tmp_path}/expired"}, "has expired, by this machine's clock"),
            (good | {url: f"file:{tmp_path}/json"}, "must hold a bearer token"),
            (kerberos | {"sasl.kerberos.principal": "carol"}, "as the keytab of carol"),
            (kerberos | {"sasl.kerberos.service.name": "x"}, "x/127.0.0.1"),
            (stale, "Preauthentication failed"),
        ):
            upstream = {"bootstrap": site.address("COMPANY"), "credentials": credentials}
            status, report = doctor(upstream, site.kdc.env)
            assert status != 0 and cause in report, report
    assert endpoint.calls[0].form["scope"] == "kafka read&write"


def test_extensions_reach_the_broker_with_an_opaque_token(site, doctor, tmp_path):
    (tmp_path / "token").write_text(site.aws.sign(site.aws.issue("holdfast"))[0])
    credentials = {
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.token.endpoint.url": (tmp_path / "token").as_uri(),
        "sasl.oauthbearer.extensions": r"logicalCluster=lkc-1, pool=a\,b=c",
    }
    status, report = doctor({"bootstrap": site.address("MSK"), "credentials": credentials})
    assert status == 0, report
    log = (site.kafka.folder / "broker-1" / "log").read_text()
    assert "extensions {logicalCluster=lkc-1, pool=a,b=c}" in log


def test_aws_credentials_are_found_where_the_sdks_find_them(site, doctor, tmp_path):
    """The broker lets holdfast in only as itself, so a wrong source fails."""
    own, other = (site.aws.issue(user, temporary=False) for user in ("holdfast", "nobody"))
    session, holdfast = site.aws.issue("holdfast"), aws.role("holdfast")
    (tmp_path / "web").write_text(aws.WEB_TOKEN)
    (tmp_path / "pod").write_text(aws.CONTAINER_TOKEN + "\n")
    (tmp_path / "credentials").write_text(
        f"[default]\r\naws_access_key_id = {other.id}\r\naws_secret_access_key={other.secret}\r\n"
        f"[own] # ours\naws_access_key_id={own.id}\naws_secret_access_key = {own.secret}\n"
    )
    (tmp_path / "config").write_text(
        f"[profile chained]\nrole_arn={holdfast}\nsource_profile=default\nexternal_id=x\n"
        f"s3 =\n  role_arn = nested\nregion = {aws.REGION}\n[profile sso]\nsso_session=work\n"
    )
    files = {
        "AWS_SHARED_CREDENTIALS_FILE": f"{tmp_path}/credentials",
        "AWS_CONFIG_FILE": f"{tmp_path}/config",
    }
    web = {"AWS_ROLE_ARN": holdfast, "AWS_WEB_IDENTITY_TOKEN_FILE": f"{tmp_path}/web"}
    container = {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{site.aws.url}/container"}
    pod = container | {"AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": f"{tmp_path}/pod"}

    def examine(env, credentials=None):
        site.aws.calls.clear()
        upstream = {"bootstrap": site.address("MSK"), "credentials": IAM | (credentials or {})}
        status, report = doctor(upstream, site.aws.env | env)
        assert "aws+secret" not in report
        return status, report, {call.path.split("/")[1] for call in site.aws.calls} - {"msk"}

    for env, credentials, asked in (
        (own.env | web | files | pod, {}, set()),
        (session.env | {"AWS_SESSION_TOKEN": session.session}, {}, set()),
        (web | files | pod, {}, {"sts"}),
        (files | pod | {"AWS_PROFILE": "own"}, {}, set()),
        (other.env | files, {"sasl.aws.profile": "own"}, set()),
        (files | {"AWS_PROFILE": "chained", "AWS_REGION": ""}, {}, {"sts"}),
        (pod, {}, {"container"}),
        ({}, {}, {"latest"}),
    ):
        status, report, paths = examine(env, credentials)
        assert (status, paths) == (0, asked), f"{list(env)}\n{report}"

    for env, cause in (
        (files, "lacks"),
        (own.env | {"AWS_SECRET_ACCESS_KEY": "wrong"}, "kafka-cluster:Connect"),
        (own.env | {"AWS_REGION": "us-east-1"}, "the region"),
        (own.env | {"AWS_REGION": ""}, "set sasl.aws.region"),
        (web | {"AWS_WEB_IDENTITY_TOKEN_FILE": f"{tmp_path}/pod"}, "AccessDenied: Not authorized"),
        (files | {"AWS_PROFILE": "sso"}, "has sso_session, which holdfast cannot use"),
        (files | {"AWS_PROFILE": "none"}, 'no profile "none"'),
        (container, "HTTP 401"),
        ({"AWS_EC2_METADATA_DISABLED": "true"}, "AWS_EC2_METADATA_DISABLED turns off"),
    ):
        status, report, paths = examine(env)
        assert status == 1 and cause in report and "latest" not in paths, report


def test_a_java_clients_file_gives_each_login(site, endpoint, doctor, tmp_path):
    keytab = site.kdc.credentials("holdfast")["sasl.kerberos.keytab"]
    for listener, lines in (
        (
            "COMPANY",
            f"""sasl.mechanism=OAUTHBEARER
            sasl.oauthbearer.token.endpoint.url={endpoint.url}/token
            sasl.jaas.config={LOGIN_MODULES["OAUTHBEARER"]} required clientId="holdfast" \\
              clientSecret="holdfast-secret" extension_logicalCluster="lkc-1";""",
        ),
        (
            "COMPANY",
            f"""sasl.kerberos.service.name=kafka
            sasl.jaas.config=com.sun.security.auth.module.Krb5LoginModule required \\
              useKeyTab=true storeKey=true keyTab="{keytab}" principal="holdfast@{kdc.REALM}";""",
        ),
        (
            "MSK",
            f"""sasl.mechanism=AWS_MSK_IAM
            sasl.client.callback.handler.class=software.amazon.msk.auth.iam.IAMClientCallbackHandler
            sasl.jaas.config=software.amazon.msk.auth.iam.IAMLoginModule required \\
              awsRoleArn="{aws.role("holdfast")}" awsStsRegion="{aws.REGION}";""",
        ),
    ):
        file = tmp_path / "client.properties"
        file.write_text(f"security.protocol=SASL_PLAINTEXT\n{lines}\n")
        upstream = {"bootstrap": site.address(listener), "client_properties": file}
        nobody = site.aws.issue("nobody", temporary=False).env
        status, report = doctor(upstream, site.aws.env | site.kdc.env | nobody)
        assert status == 0, report
