"""An owner stops, dies, pauses or loses the store, and its queues go on elsewhere."""

import random
import signal
import time
from contextlib import ExitStack

import pytest

from integration.fleet.instances import (
    PROTOCOLS,
    SHORT_LEASE,
    Fleet,
    StockWorker,
    Trickle,
    check_history,
    name_of,
    owners,
    runs_queues,
    wait_for_flow,
)
from integration.fleet.tcp_relays import Balancer, Link
from integration.harness import unique, wait_until
from integration.harness.errors import (
    COORDINATOR_LOAD_IN_PROGRESS,
    ILLEGAL_GENERATION,
    SHARE_SESSION_NOT_FOUND,
    UNKNOWN_MEMBER_ID,
)
from integration.queues.queue_under_test import keep_working, record, texts
from integration.queues.share.share_requests import Session, each
from integration.queues.workers import RawWorker

FAILOVERS = 5


@pytest.fixture
def fleet(kafka, redis, link, start_holdfast):
    return Fleet(kafka, redis, start_holdfast, SHORT_LEASE)


@pytest.fixture
def link(redis):
    with Link(redis.port) as made:
        yield made


def mirror(queue):
    return queue.kafka.committed(f"holdfast.{queue.group}", queue.topic)


def test_stock_workers_behind_a_balancer_outlast_a_stop_and_a_kill(fleet):
    with Balancer() as balancer, ExitStack() as stack:
        first, second, third = (fleet.add(advertise=balancer.address) for _ in range(3))
        balancer.instances = [first, second, third]
        topic = fleet.kafka.create_topic(partitions=3)
        queues = {protocol: fleet.queue(third, topic=topic) for protocol in PROTOCOLS}
        events = {protocol: [] for protocol in PROTOCOLS}
        for protocol, queue in [*queues.items()] * 2:
            worker = StockWorker(protocol, balancer.address, queue.group, topic, events[protocol])
            stack.enter_context(worker)

        def all_flow():
            now = time.monotonic()
            for protocol in PROTOCOLS:
                wait_for_flow(events[protocol], now)

        with Trickle(queues["share"]) as trickle:
            all_flow()
            assert any(  # which ones is up to the order of the connections
                one.metric("holdfast_fleet_passed_calls_total") for one in balancer.instances
            )
            first.stop()
            all_flow()
            second.kill()
            all_flow()
        for protocol, queue in queues.items():
            queue.wait_for(accepted=trickle.count, owner=name_of(third), dead_lettered=0)
            check_history(events[protocol], trickle.count)


def test_sigterm_hands_over_at_once_and_workers_are_told_to_rejoin(kafka, redis, start_holdfast):
    fleet = Fleet(kafka, redis, start_holdfast, "10m")  # which no test could wait out
    owner, sidecar = fleet.add(), fleet.add_sidecar()
    lanes = fleet.queue(sidecar)
    lanes.send(record(number) for number in range(4))
    shares = fleet.queue(sidecar, topic=lanes.topic)
    with lanes.worker() as worker, Session(sidecar.bootstrap, shares.group, lanes.topic) as session:
        done = worker.take(2)[0]
        assert worker.commit(done.offset + 1) == 0
        assert session.acknowledge(each([min(session.take(2))])) == 0
        heir = fleet.add()
        owner.stop()
        assert len(owner.logs("handing a group over", cause="holdfast is stopping")) == 2

        assert (worker.heartbeat(), worker.commit()) == (UNKNOWN_MEMBER_ID, UNKNOWN_MEMBER_ID)
        assert sorted(texts(keep_working(worker, lambda taken: len(taken) == 3))) == ["1", "2", "3"]
        assert session.acknowledge(each([1])) == SHARE_SESSION_NOT_FOUND
        session.epoch = 0
        assert sorted(session.work(3)) == [1, 2, 3]
    for queue in (lanes, shares):
        queue.wait_for(accepted=4, failures=0, owner=name_of(heir))


def test_an_upgrade_in_place_keeps_the_peer_port(kafka, redis, start_holdfast, ports):
    fleet = Fleet(kafka, redis, start_holdfast, "10m")
    owner = fleet.add(peer=f"127.0.0.1:{ports[0]}")
    queue = fleet.queue(fleet.add_sidecar())
    queue.send([record("before")])
    with queue.worker() as worker:
        assert texts(worker.drain(1)) == ["before"]
        old, owner.process = owner.process, None
        owner.flags.append("--take-over")
        owner.start()
        assert old.wait(60) == 0
        queue.send([record("after")])
        assert texts(keep_working(worker, bool)) == ["after"]


def test_an_owner_that_wakes_from_a_pause_changes_nothing(fleet, link):
    sleeper = fleet.add(store={"url": f"redis://{link.address}", "timeout": "60s"})
    queue = fleet.queue(fleet.add_sidecar())
    queue.send(record(number) for number in range(4))
    with RawWorker(sleeper.bootstrap, queue.group, queue.topic) as stale, queue.worker() as worker:
        first = stale.take(1)[0]
        heir = fleet.add()
        wait_until(lambda: runs_queues(sleeper))
        with sleeper.paused():
            # Were it carried out, this would be a commit to the store and a dead letter.
            stale.connection.send(stale.commit_request(first.offset + 1, "holdfast:reject"))
            keep_working(worker, lambda taken: len(taken) == 4)
            wait_until(lambda: mirror(queue) == 4, "the heir's mirror")
            link.hold()  # so that the store cannot tell it what has happened
            mark = len(link.sent)
        wait_until(lambda: not runs_queues(sleeper), "the queue to be dropped")
        link.release()
        assert stale.receive_commit() in (ILLEGAL_GENERATION, UNKNOWN_MEMBER_ID)
        wait_until(lambda: len(heir.api("fleet")["instances"]) == 2, "the sleeper's new lease")

        assert f"queue/{queue.topic}".encode() not in link.sent[mark:]
        assert mirror(queue) == 4
        assert f"{queue.topic}.dlq" not in fleet.kafka.admin.list_topics(timeout=60).topics
        assert owners(sleeper) == {queue.group: name_of(heir)}
        queue.wait_for(accepted=4, dead_lettered=0)


def test_a_delayed_old_write_that_lands_after_a_newer_one_takes_no_floor_back(fleet, link):
    old = fleet.add(store={"url": f"redis://{link.address}"})
    queue = fleet.queue(fleet.add_sidecar())
    queue.send(record(number) for number in range(6))
    with RawWorker(old.bootstrap, queue.group, queue.topic) as early:
        first = early.take(1)[0]
        second = fleet.add()
        link.hold()
        early.connection.send(early.commit_request(first.offset + 1))
        wait_until(lambda: link.holds(f"queue/{queue.topic}"), "the old write to be on its way")
        old.kill()
    with queue.worker() as worker:
        keep_working(worker, lambda taken: len(taken) == 6)
        link.release()
        wait_until(link.is_answered, "Redis to have run the old write")

        third = fleet.add()
        second.kill()
        shown = queue.wait_for(owner=name_of(third), state="up")
        assert (shown["partitions"][0]["floor"], shown["accepted"]) == (6, 6)
        queue.send([record("new")])
        assert texts(keep_working(worker, bool)) == ["new"]


def test_queues_wait_for_a_store_that_is_down_and_resume_after_one_that_is_wiped(fleet):
    owner, sidecar = fleet.add(), fleet.add_sidecar()
    queue = fleet.queue(sidecar)
    queue.send(record(number) for number in range(2))
    with queue.worker() as worker:
        worker.take(2)
        fleet.redis.kill()
        assert worker.commit() in (ILLEGAL_GENERATION, UNKNOWN_MEMBER_ID)
        owner.wait_for_log("lost the lease")
        for instance in (owner, sidecar):
            newcomer = RawWorker(instance.bootstrap, unique("g"), queue.topic)
            assert newcomer.join() == COORDINATOR_LOAD_IN_PROGRESS
            with Session(instance.bootstrap, queue.group, queue.topic) as session:
                assert session.fetch().error == SHARE_SESSION_NOT_FOUND
            assert "queues wait" in instance.api("status")["fleet"]["warnings"][0]
        assert "the store cannot say who owns" in queue.command("pause", check=False).stderr
        assert worker.poll() == []

        fleet.redis.start()
        assert sorted(texts(keep_working(worker, lambda taken: len(taken) == 2))) == ["0", "1"]
        before = len(owner.logs())
        fleet.redis.wipe()
        # An accept that lands just as the lease goes is stored, though its worker hears an error.
        owner.wait_for_log("lost the lease", since=before)
        queue.send([record("new")])
        keep_working(worker, lambda taken: "new" in texts(taken))
        assert not owner.logs("another holdfast")


@pytest.mark.campaign
@pytest.mark.parametrize(("how", "limit"), [("kill", 10), ("term", 2)])
def test_how_soon_queues_flow_again(kafka, redis, start_holdfast, how, limit, capsys):
    """With every default. It asserts on speed, so it needs a quiet machine."""
    fleet = Fleet(kafka, redis, start_holdfast, "5s")
    owner, sidecar = fleet.add(), fleet.add_sidecar()
    topic = kafka.create_topic(partitions=3)
    events = {protocol: [] for protocol in PROTOCOLS}
    gaps = {protocol: [] for protocol in PROTOCOLS}
    with ExitStack() as stack:
        for protocol in PROTOCOLS:
            stack.enter_context(
                StockWorker(protocol, sidecar.bootstrap, unique(), topic, events[protocol])
            )
        stack.enter_context(Trickle(fleet.queue(sidecar, topic=topic)))
        for _ in range(FAILOVERS):
            time.sleep(random.uniform(0, 3))  # to meet the lease and the heartbeats at any phase
            for protocol in PROTOCOLS:
                wait_for_flow(events[protocol], time.monotonic())
            heir = fleet.add()
            start = time.monotonic()
            owner.send_signal(signal.SIGKILL if how == "kill" else signal.SIGTERM)
            wait_until(lambda heir=heir: heir.metric("holdfast_fleet_owned_groups"), interval=0.01)
            taken = time.monotonic()
            for protocol in PROTOCOLS:
                gaps[protocol].append(round(wait_for_flow(events[protocol], taken) - start, 2))
            owner.wait_exit(-signal.SIGKILL if how == "kill" else 0)
            owner = heir
    with capsys.disabled():
        print(f"\nseconds from SIG{how.upper()} to a confirmed ack: {gaps}")
    assert max(max(seconds) for seconds in gaps.values()) < limit
