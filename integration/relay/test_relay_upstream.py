"""Finding the brokers: dead addresses, names, IPv6, and a cluster that is not there yet."""

import socket
from contextlib import ExitStack

import pytest

from integration.harness import raw, run, wait_until
from integration.harness.names import Names, black_hole
from integration.harness.observe import closing_for, reload, serving
from integration.harness.scripted import ScriptedBroker, echoes, metadata_answer, opaque_request
from integration.relay.routing import brokers_at


def reaches(address):
    with raw.Connection(address) as connection:
        return echoes(connection)


@pytest.fixture
def names(tmp_path):
    return Names(tmp_path)


def test_any_bootstrap_address_may_be_dead(kafka, start_holdfast, ports, names):
    with black_hole() as (host, port):
        dead = [f"127.0.0.1:{ports[0]}", f"{host}:{port}", "nowhere.test:9092"]
        relay = start_holdfast(
            ",".join([*dead, kafka.brokers()[2], f"127.0.0.1:{ports[1]}"]),
            {"limits": {"connect_timeout": "1s"}},
            env=names.env,
        )
        for _ in range(6):
            assert len(brokers_at(relay.bootstrap)) == 3
        assert relay.logs("closed a connection") == []


@pytest.mark.parametrize("manner", ["frozen", "hangs up"])
def test_a_bootstrap_address_that_accepts_and_never_answers_is_passed_over(
    broker, start_holdfast, manner
):
    """A client has one address, holdfast's, so its retries must lead somewhere else."""

    def retry():
        with raw.Connection(relay.bootstrap, timeout=2) as connection:
            return echoes(connection)

    with ScriptedBroker() as sick:
        sick.brokers = broker.brokers
        sick.script = lambda session, _: manner == "frozen" or session.hang_up()
        relay = start_holdfast(f"{sick.address},{broker.address}")
        wait_until(retry, "a healthy broker", timeout=20, ignore=(OSError,))


def test_bootstrap_outlives_the_broker_that_was_named(broker, start_holdfast):
    with ScriptedBroker(node=2) as named:
        broker.brokers = named.brokers = broker.brokers | named.brokers
        relay = start_holdfast(named.address)
    assert reaches(relay.bootstrap)


@pytest.mark.parametrize("node", [0, 2])
def test_facts_stop_coming_from_a_broker_that_the_others_have_dropped(broker, start_holdfast, node):
    def listed():
        status = relay.api("status")
        return {each["node"] for each in status["cluster"]["brokers"]}

    with ScriptedBroker(node=node) as cut_off:
        rest = broker.brokers
        broker.brokers = cut_off.brokers = rest | cut_off.brokers
        relay = start_holdfast(cut_off.address)
        assert listed() == {1, node}
        broker.brokers = rest
        wait_until(lambda: listed() == {1}, "the other broker's list", timeout=30)


def test_an_unreachable_cluster_is_retried_with_one_line(start_holdfast, ports):
    address = f"127.0.0.1:{ports[0]}"
    relay = start_holdfast(address, ready=False)
    assert (
        f"{address}: Connection refused" in relay.wait_for_log("cannot reach the cluster")["cause"]
    )
    assert relay.http("/readyz")[0] == 503
    with socket.create_server(("127.0.0.1", ports[0])) as rude:
        rude.settimeout(60)
        for _ in range(4):
            rude.accept()[0].close()
    assert len([line for line in relay.logs(address) if line["level"] != "info"]) <= 2

    with ScriptedBroker(port=ports[0]):
        relay.wait_ready()
        assert reaches(relay.broker_address(1))
    wait_until(lambda: relay.http("/readyz")[0] == 503, "/readyz to fail")
    assert relay.http("/healthz")[0] == 200
    with closing_for(relay, "unreachable", "refused"), raw.Connection(relay.bootstrap) as client:
        client.send(opaque_request())
        assert client.wait_closed() == b""
    with ScriptedBroker(port=ports[0]):
        relay.wait_ready()
        assert reaches(relay.bootstrap)


def test_a_dead_brokers_port_leads_to_no_other(broker, start_holdfast, ports, names):
    with black_hole() as silent:
        broker.brokers |= {2: ("127.0.0.1", ports[0]), 3: silent, 4: ("nowhere.test", 9092)}
        relay = start_holdfast(broker.address, {"limits": {"connect_timeout": "1s"}}, env=names.env)
        for node, cause in (2, f"{ports[0]}.*refused"), (3, "connect_timeout"), (4, "nowhere.test"):
            with (
                closing_for(relay, "unreachable", cause) as line,
                raw.Connection(relay.broker_address(node)) as connection,
            ):
                connection.send(opaque_request())
                assert connection.wait_closed() == b""
            assert line["node"] == str(node)


def test_a_broker_can_be_dialled_as_soon_as_a_client_hears_of_it(broker, start_holdfast):
    relay = start_holdfast(broker.address, {"threads": 3})
    for node in 2, 3, 4, 2, 0:
        with ScriptedBroker(node=node) as new:
            new.script = lambda session, request: session.send(request.answer(b"new"))
            broker.brokers = new.brokers = broker.brokers | new.brokers
            with raw.Connection(brokers_at(relay.bootstrap)[node]) as connection:
                assert connection.call(opaque_request()).raw(3) == b"new"


def test_the_same_node_keeps_a_contested_port_whatever_the_order(start_holdfast):
    winners = []
    for order in [1, 1001], [1001, 1]:
        with ScriptedBroker() as broker:
            broker.brokers = dict.fromkeys(order, broker.brokers[1])
            relay = start_holdfast(broker.address, ready=False)
            relay.wait_for_log("a broker has no port")
            winners.append(list(brokers_at(relay.bootstrap)))
    assert winners == [[1], [1]]


def test_also_when_only_a_client_can_list_the_brokers(broker, start_holdfast):
    relay = start_holdfast(broker.address)
    listed = broker.brokers | dict.fromkeys([1005, 5], broker.brokers[1])
    broker.script = lambda session, asked: session.send(asked.answer(metadata_answer(12, listed)))
    first_answer = brokers_at(relay.bootstrap)
    assert 5 in first_answer and set(brokers_at(relay.bootstrap)) == {1, 5}


def test_a_broker_that_left_gives_up_its_port_to_its_successor(broker, start_holdfast):
    relay = start_holdfast(broker.address)
    broker.brokers = {1001: broker.brokers[1]}
    wait_until(
        lambda: brokers_at(relay.bootstrap) == {1001: relay.broker_address(1001)}, interval=0.2
    )
    assert reaches(relay.broker_address(1001))


def test_brokers_may_use_ipv6(start_holdfast):
    with ScriptedBroker(host="::1") as broker:
        relay = start_holdfast(broker.address)
        assert reaches(relay.bootstrap) and reaches(relay.broker_address(1))


def test_a_name_is_tried_at_each_address_and_followed_when_it_moves(broker, start_holdfast, names):
    names.set("broker.test", "::1 127.0.0.9 127.0.0.1")
    broker.brokers = {1: ("broker.test", broker.port)}
    relay = start_holdfast(f"broker.test:{broker.port}", env=names.env)
    assert reaches(relay.broker_address(1))

    broker.close()
    with ScriptedBroker(host="127.0.0.2", port=broker.port) as moved:
        moved.brokers = broker.brokers
        names.set("broker.test", "127.0.0.2")
        wait_until(lambda: reaches(relay.broker_address(1)), ignore=(ConnectionError,))


def test_a_slow_name_delays_only_those_who_need_it(broker, start_holdfast, names):
    names.set("quick.test", "127.0.0.1")
    names.set("slow.test", "wait")
    broker.brokers |= {2: ("slow.test", broker.port), 3: ("quick.test", broker.port)}
    config = {"threads": 1, "limits": {"connect_timeout": "2m"}}
    relay = start_holdfast(broker.address, config, env=names.env)
    with ExitStack() as stack:
        stack.callback(names.set, "slow.test", "127.0.0.1")
        waiting = [stack.enter_context(raw.Connection(relay.broker_address(2))) for _ in range(50)]
        for connection in waiting:
            connection.send(opaque_request())
        for connection in waiting[25:]:
            connection.close()
        assert reaches(relay.broker_address(1)) and reaches(relay.broker_address(3))
        names.set("slow.test", "127.0.0.1")
        assert all(connection.receive().raw(4) == b"ping" for connection in waiting[:25])


def test_a_slow_name_times_out(broker, start_holdfast, names):
    names.set("slow.test", "wait")
    relay = start_holdfast(broker.address, {"limits": {"connect_timeout": "500ms"}}, env=names.env)
    broker.brokers |= {2: ("slow.test", broker.port)}
    with (
        closing_for(relay, "unreachable", "slow.test"),
        raw.Connection(brokers_at(relay.bootstrap)[2]) as connection,
    ):
        connection.send(opaque_request())
        assert connection.wait_closed() == b""
    names.set("slow.test", "127.0.0.1")
    relay.stop()


def test_a_real_client_reaches_every_broker_by_name_on_one_port(
    kafka, start_holdfast, authority, names
):
    hosts = ["kafka.test", *(f"b{node}.kafka.test" for node in (1, 2, 3))]
    for host in hosts:
        names.set(host, "127.0.0.1")
    certificate = authority.issue("relay", [f"DNS:{host}" for host in hosts])
    tls = {**serving(certificate), "sni": "b{id}.kafka.test"}
    relay = start_holdfast(kafka, {"advertise": "kafka.test", "tls": tls})
    topic = kafka.create_topic(assignment=[[1], [2], [3]])
    kcat = ["kcat", "-b", f"kafka.test:{relay.port}", "-t", topic]
    kcat += ["-X", "security.protocol=SSL", "-X", f"ssl.ca.location={authority.cert}"]
    for partition in range(3):
        run([*kcat, "-P", "-p", partition], stdin=f"{partition}\n", env=names.env)
    assert sorted(run([*kcat, "-C", "-e"], env=names.env).stdout.split()) == ["0", "1", "2"]


def test_bootstrap_addresses_can_be_reloaded(broker, start_holdfast, ports):
    relay = start_holdfast(
        None, {"upstream": {"bootstrap": [f"127.0.0.1:{ports[0]}"]}}, ready=False
    )
    assert "reloaded" in reload(relay, {"upstream": {"bootstrap": [broker.address]}}).text
    relay.wait_ready()
    assert reaches(relay.bootstrap)


def test_another_cluster_than_the_expected_one_gets_no_client(kafka, start_holdfast):
    with raw.Connection(kafka.bootstrap) as direct:
        real = direct.metadata().cluster_id
    relay = start_holdfast(kafka, {"upstream": {"expect_cluster_id": "A" * 22}}, ready=False)
    assert "A" * 22 in relay.wait_for_log(real, level="error").text
    assert relay.http("/readyz")[0] == 503
    with raw.Connection(relay.bootstrap) as connection, pytest.raises(ConnectionError):
        connection.produce("anything", [b"x"])
    reload(relay, {"upstream": {"expect_cluster_id": real}})
    relay.wait_ready()
