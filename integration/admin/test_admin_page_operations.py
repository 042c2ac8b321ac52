"""What operators do from the status page, on a fleet, on a secured cluster and after a disaster.

Each test leaves screenshots in its temporary folder.
"""

import shlex
import shutil

from playwright.sync_api import expect

from integration.admin.activity import MARKUP, api, cut_retention
from integration.admin.browser import go, headline, row_of, tile, type_token
from integration.fleet.instances import Fleet
from integration.guard.checks import wait_for_record
from integration.harness import run_holdfast, unique, wait_until
from integration.harness.admin_requests import Admin
from integration.harness.secure import password
from integration.queues.queue_under_test import Queue, record


def dialog(page):
    return page.get_by_role("dialog").last


def press(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def confirm(page, label, notice, token=None):
    dialog(page).get_by_label("Reason").fill("a test")
    press(dialog(page), label)
    if token:
        type_token(page, token)
    expect(page.locator("#notice")).to_contain_text(notice)


def add_token(holdfast, name, role):
    return api(holdfast, "tokens/add", {"name": name, "role": role})["token"]


def test_a_queue_is_run_through_a_sidecar_of_a_secured_cluster(
    secure_kafka, redis, start_holdfast, visit, tmp_path
):
    own = secure_kafka.credentials("admin", "SASL_PLAINTEXT", "PLAIN")
    fleet = Fleet(secure_kafka, redis, start_holdfast, upstream={"credentials": own})
    fleet.upstream = secure_kafka.address("SASL_PLAINTEXT")
    fleet.add()
    sidecar = fleet.add_sidecar()
    queue = Queue(secure_kafka, sidecar, unique("a/b c"))
    queue.send([record(f"job {n}", key=n % 2) for n in range(7)] + [{"value": b"\xff\xfe"}])
    page = visit(sidecar)

    with queue.worker(login=("admin", password("admin"))) as worker:
        first, *others = worker.take(8)
        assert worker.commit(metadata=f"holdfast:reject={first.offset};error={MARKUP}") == 0
        assert worker.settle(reject=others) == 0
        go(page, "Queues")
        page.get_by_label("Search queues").fill(f"{queue.topic}.queue")
        expect(row_of(page, queue.group)).to_contain_text("failing")
        page.get_by_role("link", name=queue.group).click()
        shown = sidecar.cli("queue", "show", queue.group).stdout
        name = page.get_by_role("region", name="Workers").locator(".name").inner_text()
        assert name in shown

        press(page, "Dead letters")
        type_token(page, add_token(sidecar, "vic", "viewer"))
        expect(dialog(page)).to_contain_text("has the role viewer")
        press(dialog(page), "Close")
        press(page, "Forget token")
        press(page, "Dead letters")
        type_token(page, add_token(sidecar, "quinn", "queues"))
        expect(row_of(dialog(page), "job 0")).to_contain_text(MARKUP)
        page.screenshot(path=tmp_path / "letters.png")
        press(row_of(dialog(page), "offset 7"), "Open")
        expect(dialog(page)).to_contain_text("Value (base64)//4=")
        press(dialog(page), "Close")
        press(row_of(dialog(page), "offset 7"), "Discard…")
        confirm(page, "Discard", "1 dead letter discarded.")

        press(dialog(page), "Redrive 7…")
        queue.send([record("late", key=1)])
        assert worker.settle(reject=worker.take(1)) == 0
        queue.wait_for(dead_letters=8)
        confirm(page, "Redrive", "7 dead letters redriven.")
        expect(dialog(page).locator(".payload")).to_have_text(["late"])
        press(dialog(page), "Close")
        worker.take(7)

        press(page, "Find a job")
        dialog(page).get_by_label("State").select_option("held")
        press(dialog(page), "Find")
        expect(row_of(dialog(page), f"Held by {name}")).to_have_count(7)
        page.screenshot(path=tmp_path / "find.png")
        press(dialog(page), "Close")
        assert worker.commit() == 0
        assert worker.leave() == 0

    press(page, "Change lease")
    dialog(page).get_by_label("lease").fill("2m")
    confirm(page, "Store", "lease is now 2m.")
    expect(row_of(page, "Stored for this queue by quinn")).to_contain_text("2m")
    press(page, "Pause…")
    confirm(page, "Pause", "The queue is paused.")
    press(page, "Replay…")
    dialog(page).get_by_label("offset").fill("0")
    confirm(page, "Replay", "Up to 9 records")
    queue.wait_for(state="paused", ready=9)
    page.screenshot(path=tmp_path / "queue.png", full_page=True)
    press(page, "Purge…")
    confirm(page, "Purge", "9 records skipped.")
    press(page, "Resume…")
    confirm(page, "Resume", "delivers again")
    queue.wait_for(state="up", ready=0, dead_letters=1)
    go(page, "Refusals")
    expect(row_of(page, "queue-purged")).to_contain_text("quinn")


def test_drift_permits_and_tokens(kafka, start_holdfast, visit, tmp_path):
    holdfast = start_holdfast(kafka, {"policy": {"approvers": 2}})
    topic = kafka.create_topic(replicas=3, config={"min.insync.replicas": 2})
    wait_for_record(holdfast, topic)
    with Admin(holdfast.bootstrap) as client:
        client.replace(topic, {"retention.ms": 1000, "unclean.leader.election.enable": "true"})
    page = visit(holdfast)
    go(page, "System")
    press(page, "Tokens")
    type_token(page, holdfast.admin_token())
    expect(row_of(dialog(page), "admin")).to_be_visible()
    dialog(page).get_by_label("Name").fill("ada")
    dialog(page).get_by_label("Role").select_option("approver")
    press(dialog(page), "Add")
    ada = dialog(page).locator(".quote code").inner_text()
    press(dialog(page), "Close")

    go(page, "Refusals")
    refusals, permits = (page.get_by_role("region", name=name) for name in ("Refusals", "Permits"))
    expect(row_of(refusals, topic)).to_contain_text("weaken-replication")
    page.get_by_label("Search the audit log").fill("shrink-retention")
    expect(row_of(refusals, topic)).not_to_contain_text("weaken-replication")
    row_of(refusals, topic).get_by_role("button").click()
    expect(dialog(page)).to_contain_text("weaken-replication")  # all that it would approve
    confirm(page, "Approve", "Requested.")
    expect(row_of(permits, topic)).to_contain_text("needs a second name")
    page.screenshot(path=tmp_path / "refusals.png")
    press(page, "Forget token")
    press(row_of(permits, topic), "Approve…")
    confirm(page, "Approve", "Approved.", ada)
    expect(row_of(permits, topic)).to_contain_text("admin and ada")
    press(row_of(permits, topic), "Revoke…")
    confirm(page, "Revoke", "revoked")
    assert cut_retention(holdfast, topic)

    go(page, "Topics")
    page.get_by_label("Search topics").fill(f"{topic}.queue")
    mark = row_of(page.get_by_role("region", name="Topics"), topic).locator(".badge")
    expect(mark).to_have_text("sound")
    kafka.set_config(topic, "retention.ms", 60_000)
    wait_until(lambda: api(holdfast, f"drift?fresh=true&match={topic}")["drift"])
    expect(mark).to_have_class("badge warn")
    go(page, "Refusals")
    page.get_by_label("Search the audit log").fill(f"{topic}.queue")
    expect(page.get_by_text("drift", exact=True)).to_have_count(1)
    go(page, "Topics")
    drift = page.get_by_role("region", name="Weakened")
    drift.get_by_label("Search drift").fill(topic)
    page.screenshot(path=tmp_path / "drift.png")
    press(row_of(drift, topic), "Accept…")
    confirm(page, "Accept", "1 change accepted.")
    expect(mark).to_have_text("sound")


def run_printed_commands(page, holdfast, within="main"):
    """One that would change something gets a viewer's token, and so goes only as far as that."""
    printed = [text for text in page.locator(f"{within} code").all_inner_texts() if " " in text]
    assert printed
    for line in printed:
        for command in line.split(" && "):
            name, *words = shlex.split(command)
            assert name == "holdfast"
            is_read = words[0] != "restore" and words[1] not in ("adopt", "open", "decide")
            token = holdfast.admin_token() if is_read else add_token(holdfast, unique(), "viewer")
            result = run_holdfast(*words, check=False, env={"HOLDFAST_TOKEN": token})
            assert result.stdout if is_read else "has the role viewer" in result.stderr, command


def test_a_disaster_is_shown_and_recovered_from(
    disposable_kafka, ports, start_holdfast, visit, tmp_path
):
    cluster = disposable_kafka(port=ports[0])
    topics = [cluster.create_topic() for _ in range(3)]
    holdfast = start_holdfast(cluster)
    for topic in topics:
        wait_for_record(holdfast, topic)
    page = visit(holdfast)
    go(page, "Topics")
    expect(row_of(page, topics[0])).to_contain_text("weak")
    cluster.kill()
    expect(page.locator(".pulse")).to_have_text("No cluster")
    expect(row_of(page, topics[0])).to_contain_text("unknown")

    shutil.rmtree(cluster.folder / "broker-1")
    disposable_kafka(port=ports[0])
    go(page, "Overview")
    expect(tile(page, "Data")).to_contain_text("3 missingof 3 recorded topics")
    recovery = page.get_by_role("region", name="Recovery")
    expect(recovery).to_contain_text("holdfast restore")
    assert "`" not in page.locator("main").inner_text()
    page.screenshot(path=tmp_path / "disaster.png", full_page=True)
    run_printed_commands(page, holdfast)

    press(recovery, "Check")
    type_token(page, holdfast.admin_token())
    expect(row_of(dialog(page), topics[0])).to_contain_text("restore")
    page.screenshot(path=tmp_path / "check.png")
    run_printed_commands(page, holdfast, "dialog[open]")
    press(dialog(page), "Close")
    press(recovery, "Restore…")
    confirm(page, "Restore", "3 topics created.")
    press(recovery, "Adopt…")
    confirm(page, "Adopt", "Adopted")
    for stage in "consumers", "producers", "all":
        expect(recovery).to_contain_text(f"Open to {stage}")
        run_printed_commands(page, holdfast)
        press(recovery, f"Open to {stage}…")
        confirm(page, "Open", f"open to {stage}")
    expect(tile(page, "Data")).to_contain_text("3 weak")
    expect(headline(page)).to_have_text("Some things need attention")
    expect(page.get_by_role("region", name="Needs attention")).to_have_count(0)
