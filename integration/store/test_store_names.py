"""Redis behind a host name: a resolver that hangs, several addresses, and an idle connection."""

from integration.harness import run, wait_until
from integration.harness.names import Names, black_hole
from integration.harness.scripted import ScriptedBroker
from integration.store.status import wait_for_store, wait_for_warning


def start_behind_name(start_holdfast, broker, redis, names):
    store = {"url": f"redis://redis.test:{redis.port}"}
    return start_holdfast(broker.address, {"store": store}, env=names.env)


def test_the_timeout_covers_a_resolver_that_hangs(redis, start_holdfast, tmp_path):
    names = Names(tmp_path)
    names.set("redis.test", "wait")
    with ScriptedBroker() as broker:
        holdfast = start_behind_name(start_holdfast, broker, redis, names)
        wait_for_warning(holdfast, "DNS did not answer within 3000 ms")
        holdfast.restart()
        names.set("redis.test", redis.host)
        wait_for_store(holdfast, up=True)


def test_each_address_is_tried_and_the_connections_are_kept_alive(redis, start_holdfast, tmp_path):
    names = Names(tmp_path)
    names.set("redis.test", f"127.0.0.2 127.0.0.3 {redis.host}")  # one refuses, and one is silent
    with ScriptedBroker() as broker, black_hole("127.0.0.3", redis.port):
        wait_for_store(start_behind_name(start_holdfast, broker, redis, names), up=True)

        def all_have_keep_alive():
            command = ["ss", "-Htno", "state", "established", "dst", redis.address]
            lines = run(command).stdout.splitlines()
            return lines and all("timer:(keepalive" in line for line in lines)

        wait_until(all_have_keep_alive)
