"""The README's picture: a small shop at work. With UPDATE_DOCS=1 it replaces the one in docs/:

UPDATE_DOCS=1 scripts/pytest -m campaign integration/admin
"""

import itertools
import math
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect

from integration.admin.activity import api, cut_retention, open_worker, settle
from integration.admin.browser import chromium
from integration.harness import ROOT, wait_until
from integration.harness.support import DAY
from integration.ledger.changes import admin_of, outcome

SOUND = {"min.insync.replicas": 2, "retention.ms": 30 * DAY}
TOPICS = ("orders", "payments", "invoices", "shipments", "refunds", "emails")
QUEUES = (("mailers", "emails", 0.03), ("billing", "invoices", 0.05), ("packers", "orders", 0.04))
CHART_SECONDS = 45


def run_worker(holdfast, group, topic, job_seconds, stop):
    worker = open_worker(holdfast, group, topic)
    while not stop.is_set():
        for message in worker.consume(1, 0.2):
            time.sleep(job_seconds)
            settle(worker, message, "reject" if message.value() == b"bounce" else "accept")
    worker.close()


def run_producer(holdfast, stop):
    """In waves, so that backlogs come and go."""
    producer = Producer({"bootstrap.servers": holdfast.bootstrap, "acks": 1})
    for _ in range(3):
        producer.produce("emails", b"bounce")
    for tick in itertools.takewhile(lambda _: not stop.wait(0.2), itertools.count()):
        for phase, (_, topic, job_seconds) in enumerate(QUEUES):
            wave = 1 + 0.8 * math.sin(tick / (14 + 5 * phase) + phase)
            for _ in range(round(0.32 / job_seconds * wave)):
                producer.produce(topic, bytes(400))
        producer.poll(0)
    producer.flush(30)


@pytest.mark.campaign
def test_the_overview_of_a_shop(disposable_kafka, start_holdfast, tmp_path):
    cluster = disposable_kafka(brokers=3, settings={"min.insync.replicas": 2})
    for topic in TOPICS:
        cluster.create_topic(topic, partitions=3, replicas=3, config=SOUND)
    cluster.produce("refunds", [b"x"] * 1204)
    holdfast = start_holdfast(cluster)
    wait_until(lambda: api(holdfast, "topics?fresh=true&match=refunds")["topics"][0]["records"])
    admin = admin_of(holdfast, **{"client.id": "cleanup-job"})
    assert "POLICY_VIOLATION" in outcome(admin.delete_topics(["refunds"]))
    assert cut_retention(holdfast, "payments")

    stop = threading.Event()
    picture = tmp_path / "status-page.png"
    with ThreadPoolExecutor(7) as pool, chromium() as browser:
        jobs = [pool.submit(run_worker, holdfast, *queue, stop) for queue in 2 * QUEUES]
        try:
            wait_until(lambda: api(holdfast, "status")["queues"]["workers"] == len(jobs))
            jobs.append(pool.submit(run_producer, holdfast, stop))
            page = browser.new_page(viewport={"width": 1184, "height": 600})
            page.goto(f"http://{holdfast.admin}/")
            page.wait_for_timeout(CHART_SECONDS * 1000)  # the interval that the charts show
            expect(page.get_by_role("heading", level=1)).to_have_text("All is well")
            page.screenshot(path=picture, full_page=True)
        finally:
            stop.set()
    for job in jobs:
        job.result()
    if os.environ.get("UPDATE_DOCS"):
        shutil.copy(picture, ROOT / "docs")
