"""The unit, the Compose file and the Kubernetes manifests in conf/. No container runs here."""

import json
import re
import shlex
import shutil
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from integration.harness import (
    ROOT,
    cache_folder,
    holdfast_binary,
    locked,
    run,
    run_holdfast,
    wait_until,
)
from integration.install.installed import assert_does_its_job

MANIFESTS = ROOT / "conf" / "kubernetes"
COMPOSE = ROOT / "conf" / "compose" / "compose.yaml"
SECRET = "0123456789abcdef" * 4
POD_FIELDS = {"status.podIP": "127.0.0.1", "metadata.namespace": "holdfast"}


def documents(name):
    return list(yaml.safe_load_all((MANIFESTS / name).read_text()))


def of_kind(name, kind):
    return [document for document in documents(name) if document["kind"] == kind]


def understood(env):
    report = run_holdfast("check", "--print", "--json", env=env, check=False)
    assert report.returncode == 0, report.stdout
    return {row["setting"]: row["value"] for row in json.loads(report.stdout)["settings"]}


def lay_out_pod(name, kind, folder):
    """Puts holdfast's volumes under `folder`. Returns its variables and its container."""
    pod = of_kind(name, kind)[0]["spec"]["template"]["spec"]
    container = (pod.get("initContainers") or pod["containers"])[0]
    (config_map,) = of_kind(name, "ConfigMap")
    volumes = {volume["name"]: volume for volume in pod["volumes"]}
    for mount in container["volumeMounts"]:
        volume, place = volumes.get(mount["name"], {}), folder / mount["mountPath"].lstrip("/")
        place.mkdir(parents=True)
        if volume.get("configMap") == {"name": config_map["metadata"]["name"]}:
            for key, text in config_map["data"].items():
                (place / key).write_text(text.replace("/run/", f"{folder}/run/"))
        elif "secret" in volume:
            for line in (MANIFESTS / name).read_text().split("--from-literal=")[1:]:
                (place / line.split("=")[0]).write_text(SECRET)
    env = {
        item["name"]: item.get("value") or POD_FIELDS[item["valueFrom"]["fieldRef"]["fieldPath"]]
        for item in container["env"]
    }
    env["HOLDFAST_CONFIG"] = f"{folder}{env['HOLDFAST_CONFIG']}"
    return env, container


def port_of(address):
    return int(address.rpartition(":")[2])


def test_the_unit_reloads_with_only_what_every_debian_has(holdfast):
    unit = (ROOT / "conf" / "systemd" / "holdfast.service").read_text()
    check, signal = map(shlex.split, re.findall(r"^ExecReload=(.*)", unit, re.MULTILINE))
    assert check == ["/usr/bin/holdfast", "check"]
    # A package may list a program under /bin or under /usr/bin.
    program = Path(signal[0]).resolve().name
    owners = run(["dpkg-query", "--search", f"*/bin/{program}"]).stdout
    package = owners.splitlines()[-1].split(":")[0]
    assert run(["dpkg-query", "--show", "--showformat=${Essential}", package]).stdout == "yes"
    run([word.replace("${MAINPID}", str(holdfast.pid)) for word in signal], env={"PATH": "/none"})
    holdfast.wait_for_log("reloaded the configuration")


def test_the_manifests_match_kubernetes_schemas():
    kinds = []
    for path in MANIFESTS.glob("*.yaml"):
        for document in documents(path.name):
            if not document["apiVersion"].startswith("keda.sh/"):
                kubernetes_validate.validate(document, "1.34", strict=True)
                kinds.append(document["kind"])
    assert {"Deployment", "StatefulSet", "NetworkPolicy"} <= set(kinds)


def test_the_sidecars_configuration_is_valid_and_its_probe_is_a_command(tmp_path):
    env, container = lay_out_pod("sidecar.yaml", "Deployment", tmp_path)
    assert "listen" not in understood(env)  # so it is on loopback, where the application is sent
    run_holdfast(*container["startupProbe"]["exec"]["command"][1:], "--help")


def test_the_gateways_configuration_is_valid_and_agrees_with_its_services(tmp_path):
    env, container = lay_out_pod("gateway.yaml", "StatefulSet", tmp_path)
    settings = understood(env)
    assert {port["name"]: port["containerPort"] for port in container["ports"]} == {
        "bootstrap": port_of(settings["listen"]),
        "peer": port_of(settings["peer"]),
        "admin": port_of(settings["admin"]),
    }
    clients, _ = of_kind("gateway.yaml", "Service")
    assert settings["advertise"] == f"{clients['metadata']['name']}.holdfast.svc"
    for port in clients["spec"]["ports"][1:]:
        assert port["port"] == port_of(settings["listen"]) + 1 + int(port["name"].split("-")[1])
    (redis,) = of_kind("redis.yaml", "Service")
    address = f"{redis['metadata']['name']}:{redis['spec']['ports'][0]['port']}"
    assert f"url: redis://{address}\n" in (MANIFESTS / "gateway.yaml").read_text()


def test_the_gateway_does_its_job_on_the_redis_beside_it(kafka, start_holdfast, ports, tmp_path):
    """Both as their manifests have them, but for their addresses and folders."""
    env, _ = lay_out_pod("gateway.yaml", "StatefulSet", tmp_path)
    (store,) = of_kind("redis.yaml", "StatefulSet")
    command = store["spec"]["template"]["spec"]["containers"][0]["command"]
    command = [{"$(PASSWORD)": SECRET, "/data": tmp_path}.get(word, word) for word in command]
    here = ["--advertise", "127.0.0.1", "--peer", f"127.0.0.1:{ports[1]}"]
    here += ["--store", f"redis://127.0.0.1:{ports[0]}"]
    with ExitStack() as stack:
        command += ["--bind", "127.0.0.1", "--port", str(ports[0])]
        redis = stack.enter_context(subprocess.Popen(command, stdout=subprocess.DEVNULL))
        stack.callback(redis.kill)
        address = ("127.0.0.1", ports[0])
        wait_until(lambda: socket.create_connection(address), ignore=(OSError,)).close()
        holdfast = start_holdfast(kafka, flags=here, env=env)
        stack.callback(holdfast.stop)
        operator = ["env", f"HOLDFAST_TOKEN={SECRET}", f"HOLDFAST_ADMIN={holdfast.admin}"]
        assert_does_its_job(holdfast, kafka, [*operator, holdfast_binary()])
        status = holdfast.api("status")
        assert not status["store"].get("warnings") and not status["fleet"].get("warnings")


def test_the_compose_file_publishes_each_port_that_clients_are_told():
    services = yaml.safe_load(COMPOSE.read_text())["services"]
    settings = understood(services["holdfast"]["environment"])
    listen = port_of(settings["listen"])
    broker = listen + 1 + services["kafka"]["environment"]["KAFKA_NODE_ID"]
    assert services["holdfast"]["ports"] == [
        f"{settings['advertise']}:{port}:{port}"
        for port in (port_of(settings["admin"]), listen, broker)
    ]
    assert "ports" not in services["kafka"]


def test_keda_reads_the_backlog_of_a_queue_that_has_had_no_worker(kafka, start_holdfast):
    (scaled,) = documents("keda.yaml")
    topic = kafka.create_topic()
    kafka.produce(topic, [b"job"] * 7)
    holdfast = start_holdfast(kafka, {"queues": [{"group": topic, "topic": topic}]})
    query = scaled["spec"]["triggers"][0]["metadata"]["query"]
    terms = [term.strip().removeprefix("max(").split("{") for term in query.split("+")]
    assert all(labels == 'group="mailers",topic="orders"})' for _, labels in terms)
    wait_until(
        lambda: sum(holdfast.metric(name, group=topic, topic=topic) for name, _ in terms) == 7,
        "the backlog",
        ignore=(AssertionError,),
    )


@pytest.fixture(scope="module")
def tools():
    folder = cache_folder() / "deploy-tools"
    assert shutil.which("micromamba"), "this campaign takes its tools from conda-forge"
    with locked("deploy-tools"):
        if not (folder / "bin" / "kube-apiserver").exists():
            names = ["docker-compose", "kubernetes-server", "kubernetes-client", "etcd"]
            run(
                ["micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", *names],
                timeout=900,
            )
    return folder / "bin"


@pytest.fixture
def kubectl(tools, ports, authority, tmp_path):
    """Of an API server on loopback, which has no nodes."""
    etcd, peer = (f"http://127.0.0.1:{port}" for port in (ports[0], ports[1]))
    server, admin = authority.issue("server"), authority.issue("admin")
    commands = [
        [tools / "etcd", f"--data-dir={tmp_path}/etcd", f"--listen-peer-urls={peer}"]
        + [f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}"],
        [tools / "kube-apiserver", f"--etcd-servers={etcd}", f"--secure-port={ports[2]}"]
        + ["--bind-address=127.0.0.1", "--advertise-address=127.0.0.1"]
        + ["--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24"]
        + [f"--tls-cert-file={server.cert}", f"--tls-private-key-file={server.key}"]
        + [f"--client-ca-file={authority.cert}", "--service-account-issuer=https://127.0.0.1"]
        + [f"--service-account-key-file={server.cert}"]
        + [f"--service-account-signing-key-file={server.key}"],
    ]
    command = [
        tools / "kubectl",
        f"--server=https://127.0.0.1:{ports[2]}",
        "--kubeconfig=/dev/null",
    ]
    command += [f"--certificate-authority={authority.cert}", f"--cache-dir={tmp_path}/cache"]
    command += [f"--client-certificate={admin.cert}", f"--client-key={admin.key}"]
    with ExitStack() as stack, open(tmp_path / "log", "w") as log:
        for words in commands:
            process = stack.enter_context(subprocess.Popen(words, stdout=log, stderr=log))
            stack.callback(process.kill)
        wait_until(
            lambda: run([*command, "get", "--raw=/readyz"]), interval=2, ignore=(AssertionError,)
        )
        yield command


@pytest.mark.campaign
def test_docker_compose_takes_its_file(tools):
    assert run([tools / "docker-compose", "--file", COMPOSE, "config", "--quiet"]).stderr == ""


@pytest.mark.campaign
def test_an_api_server_takes_the_manifests_at_the_restricted_level(kubectl):
    run([*kubectl, "create", "namespace", "holdfast"])
    run([*kubectl, "label", "namespace", "holdfast", "pod-security.kubernetes.io/warn=restricted"])
    for path in set(MANIFESTS.glob("*.yaml")) - {MANIFESTS / "keda.yaml"}:
        run([*kubectl, "--namespace=holdfast", "apply", "--warnings-as-errors", "--filename", path])


@pytest.mark.campaign
def test_the_patch_for_strimzi_leaves_no_listener_open(kubectl, tmp_path):
    """Strimzi's policy has a rule for each listener, whose `from` is its networkPolicyPeers."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "kafkas.kafka.strimzi.io"},
        "spec": {
            "group": "kafka.strimzi.io",
            "scope": "Namespaced",
            "names": {"kind": "Kafka", "plural": "kafkas"},
            "versions": [{"name": "v1beta2", "served": True, "storage": True, "schema": schema}],
        },
    }
    listeners = [
        {"name": "plain", "port": 9092},
        {"name": "tls", "port": 9093, "networkPolicyPeers": [{"namespaceSelector": {}}]},
        {"name": "external", "port": 9094},
    ]
    cluster = {
        "apiVersion": "kafka.strimzi.io/v1beta2",
        "kind": "Kafka",
        "metadata": {"name": "my-cluster", "namespace": "kafka"},
        "spec": {"kafka": {"listeners": listeners}},
    }
    run([*kubectl, "create", "namespace", "kafka"])
    run([*kubectl, "create", "--filename=-"], stdin=json.dumps(definition))
    run([*kubectl, "wait", "--for=condition=Established", "crd/kafkas.kafka.strimzi.io"])
    run([*kubectl, "create", "--filename=-"], stdin=json.dumps(cluster))

    template = shutil.copy(MANIFESTS / "close-strimzi.tmpl", tmp_path)
    for words in re.findall(r"^  kubectl (.*)", Path(template).read_text(), re.MULTILINE):
        run(["sh", "-c", f"{shlex.join(map(str, kubectl))} {words}"], cwd=tmp_path)
    patched = json.loads(run([*kubectl, "-n", "kafka", "get", "kafka/my-cluster", "-ojson"]).stdout)
    gateway = documents("close-brokers.yaml")[0]["spec"]["ingress"][1]["from"]
    assert patched["spec"]["kafka"]["listeners"] == [
        listener | {"networkPolicyPeers": gateway} for listener in listeners
    ]
