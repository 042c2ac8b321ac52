"""The status page in Chromium, against a real holdfast."""

import contextlib
import functools
import http.server
import re
import threading
import time

import pytest
from confluent_kafka import Producer
from playwright.sync_api import expect

from integration.admin.activity import MARKUP, api, cut_retention, open_worker, wait_for_queue, work
from integration.admin.browser import go, headline, row_of, tile, type_token
from integration.harness import unique, wait_until

PHONE = {"width": 320, "height": 640}
VIEWS = ("Overview", "Topics", "Queues", "Refusals", "System")

# The worst contrast of any text on the page against what is behind it, as WCAG defines it.
WORST_CONTRAST = """() => {
  const paint = document.createElement("canvas").getContext("2d", {willReadFrequently: true});
  const light = (colours) => {
    for (const colour of colours) { paint.fillStyle = colour; paint.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...paint.getImageData(0, 0, 1, 1).data].map((v) => v / 255)
      .map((v) => (v <= 0.04045 ? v / 12.92 : ((v + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (e) => e ? [...behind(e.parentElement), getComputedStyle(e).backgroundColor] : [];
  const texts = [...document.body.querySelectorAll("*")].filter((e) =>
    !e.closest("svg") && [...e.childNodes].some((node) => node.nodeType === Node.TEXT_NODE));
  return Math.min(...texts.map((e) => {
    const ratio = light(behind(e)) / light([getComputedStyle(e).color]);
    return Math.max(ratio, 1 / ratio);
  }));
}"""


@pytest.fixture(scope="module")
def served(kafka, module_holdfast):
    return module_holdfast(kafka, {"queue_defaults": {"lease": "10m"}})


@pytest.fixture(scope="module")
def letters(kafka, served):
    """A group whose name has markup, and its topic: it has rejected two records, and one waits."""
    group, topic = unique(MARKUP), kafka.create_topic()
    kafka.produce(topic, [MARKUP.encode(), "\u202egnp.exe".encode(), b"third"])
    work(served, group, topic, 2, "reject")
    wait_for_queue(served, group, dead_letters=2, ready=1, workers=0)
    return group, topic


def test_a_refusal_is_approved_with_the_keyboard_alone(kafka, served, visit):
    topic = kafka.create_topic()
    page = visit(served)
    expect(page.get_by_text("Nothing was refused")).to_be_visible()
    refusal = cut_retention(served, topic, MARKUP)
    row = page.get_by_role("region", name="Refused lately").get_by_role("row").last
    expect(row).to_contain_text(re.compile(rf"{topic}.*\(7 d\).*\(1 d\){re.escape(MARKUP)}"))
    expect(tile(page, "Refusals")).to_contain_text("1 refused")

    button = row.get_by_role("button")

    def tab():
        page.keyboard.press("Tab")
        return button.evaluate("button => button === document.activeElement")

    assert any(tab() for _ in range(30))
    with page.expect_response("**/status"):
        pass
    expect(button).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.press("Escape")
    expect(button).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.insert_text(MARKUP)
    page.keyboard.press("Enter")
    type_token(page, "x" * 64)
    expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
    assert api(served, "permits")["approvals"] == []
    type_token(page, served.admin_token())

    expect(row).to_contain_text("approved")
    (approval,) = api(served, "permits")["approvals"]
    assert (approval["id"], approval["reason"], approval["operator"]) == (refusal, MARKUP, "admin")
    assert cut_retention(served, topic) == ""
    expect(row).to_contain_text("approval used")
    assert (
        page.evaluate("localStorage.length + sessionStorage.length + document.cookie.length") == 0
    )


def test_it_fits_a_phone_and_is_legible_in_light_and_dark(kafka, served, letters, visit):
    cut_retention(served, kafka.create_topic(unique("x" * 230)), MARKUP)
    page = visit(served, viewport=PHONE)
    expect(row_of(page, letters[0])).to_contain_text("no workers")
    backgrounds = set()
    for view in VIEWS:
        go(page, view)
        expect(page.get_by_text("Loading")).to_have_count(0)
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["width"], view
        for scheme in "light", "dark":
            page.emulate_media(color_scheme=scheme)
            backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert page.evaluate(WORST_CONTRAST) >= 4.5, (view, scheme)
    assert len(backgrounds) == 2


def test_dead_letters_are_shown_and_redriven(served, letters, visit):
    group, topic = letters
    page = visit(served)
    go(page, "Queues")
    view = row_of(page, group).get_by_role("button", name="View 2")
    view.click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("dialog")).to_have_count(0)
    view.click()
    type_token(page, served.admin_token())
    expect(page.locator(".payload")).to_have_text([MARKUP, r"\u{202e}gnp.exe"])
    page.get_by_role("button", name="Redrive 2").click()
    page.get_by_role("button", name="Redrive", exact=True).click()
    expect(page.get_by_text("No dead letters")).to_be_visible()
    page.go_back()
    expect(page.get_by_role("dialog")).to_have_count(0)
    go(page, "Queues")

    ready = row_of(page, group).locator("[data-title=Ready]")
    expect(ready.locator("span")).to_have_text("3")
    assert MARKUP.encode() in work(served, group, topic, 3, "accept")
    expect(ready.locator("span")).to_have_text("0")
    expect(ready.get_by_role("img")).to_have_accessible_name(re.compile("^Ready: at most 3 "))
    heights = re.findall(r",(\S+)", ready.locator("polyline").get_attribute("points"))
    assert len(set(heights)) >= 3


def test_a_closed_gate_and_a_silent_holdfast_are_plain_to_see(holdfast, visit):
    page = visit(holdfast)
    expect(tile(page, "Recovery gate")).to_contain_text("Open")
    expect(page.get_by_text("No queues yet")).to_be_visible()
    api(holdfast, "gate/hold", {"reason": MARKUP})
    expect(headline(page)).to_have_text("The recovery gate holds applications")
    expect(tile(page, "Recovery gate")).to_contain_text("Closed")
    expect(page.get_by_role("region", name="Recovery")).to_contain_text(MARKUP)

    with holdfast.paused():  # no request fails, and none is answered
        expect(page.locator(".pulse")).to_have_text("Waiting")
        expect(page.locator(".view.stale")).to_be_visible()
    expect(page.locator(".pulse")).to_have_text("Live")

    holdfast.stop()
    silence = page.get_by_role("alert").filter(has_text="holdfast does not answer")
    expect(silence.first).to_be_visible()
    expect(page.locator(".view.stale")).to_be_visible()
    holdfast.start()
    expect(silence).to_have_count(0)


def test_it_shows_the_fleet_and_its_store(kafka, redis, start_holdfast, visit):
    first, second = (start_holdfast(kafka, {"store": redis.settings}) for _ in range(2))
    group, topic = unique(), kafka.create_topic()
    kafka.produce(topic, [b"x"])
    work(first, group, topic, 1, "accept")
    (owner,) = (row["owner"] for row in api(first, "fleet")["groups"])
    page = visit(first if api(second, "fleet")["instance"] == owner else second)
    expect(row_of(page, group)).to_contain_text(f"served by {owner}")
    expect(page.get_by_text("Fleet 2 instances")).to_be_visible()
    go(page, "System")
    expect(page.get_by_role("region", name="Store")).to_contain_text(redis.address)
    expect(page.get_by_role("region", name="Fleet")).to_contain_text(owner)
    go(page, "Overview")
    redis.kill()
    expect(headline(page)).to_have_text("The store is down")
    for name in "Queues", "Refusals":
        expect(tile(page, name)).to_contain_text("Unknown")
    expect(page.get_by_text(re.compile("No queues yet|Nothing was refused"))).to_have_count(0)


def test_only_what_is_known_to_be_safe_is_called_so(served, visit):
    """A real status, with one thing changed at a time."""
    status = api(served, "status")
    status["ledger"] |= {"weak_topics": 0, "at_risk_topics": 0, "drifted_topics": 0}
    status["ledger"] |= {"missing_topics": 0}
    status["ledger"] |= {"fresh_since": "2026-01-31T08:15:00.250Z", "warnings": []}
    status["gate"] |= {"held_topics": 0, "warnings": []}  # other tests re-create topics
    status["queues"] |= {"warnings": []}  # and make real topics that hide queues
    status["consumers"] |= {"warnings": []}  # and leave groups behind
    attention = "Some things need attention"
    cases = [
        ("gate", {}, "All is well"),
        ("ledger", {"fresh_since": None}, "Looking at the cluster"),
        ("ledger", {"weak_topics": 1}, attention),
        ("ledger", {"drifted_topics": 1}, attention),
        ("ledger", {"at_risk_topics": 1}, "Data is at risk"),
        ("ledger", {"drifted_topics": 1, "missing_topics": 1}, "Topics are missing"),
        ("cluster", {"response_age_ms": 9000}, "The cluster is out of sight"),
        ("store", {"up": False}, "The store is down"),
        ("store", {"warnings": ["appendfsync is everysec"]}, attention),
        ("holdfast", {"mode": "observe"}, attention),
        ("cluster", {"state": "locked out"}, "The cluster is out of sight"),
        ("gate", {"held_topics": 1}, "The recovery gate holds applications"),
        ("traffic", {"unheard_failures": 1}, attention),
    ]
    found = visit(served).evaluate(
        """async (statuses) => {
          const { overallVerdict } = await import("/page/verdict.js");
          return statuses.map((status) => overallVerdict(status, "good").headline);
        }""",
        [status | {section: status[section] | change} for section, change, _ in cases],
    )
    assert found == [expected for *_, expected in cases]


def test_a_queue_whose_workers_accept_nothing_is_called_stalled(kafka, served, visit):
    group, topic = unique(), kafka.create_topic()
    producer = Producer(kafka.client_config())
    for _ in range(200):  # more than a new worker is handed
        producer.produce(topic, b"x", timestamp=int(time.time() - 600) * 1000)
    assert producer.flush(60) == 0
    with contextlib.closing(open_worker(served, group, topic)) as worker:
        wait_until(lambda: worker.consume(1, 0.1))
        page = visit(served)
        page.clock.install()
        page.reload()
        go(page, "Queues")
        expect(row_of(page, group)).to_contain_text("flowing")
        page.clock.fast_forward(90_000)
        expect(row_of(page, group)).to_contain_text("stalled")


def test_ten_thousand_topics_and_no_cluster(start_holdfast, ports, visit):
    holdfast = start_holdfast(f"127.0.0.1:{ports[0]}", ready=False)
    page = visit(holdfast)
    expect(headline(page)).to_have_text("Clients cannot connect")
    expect(tile(page, "Data")).to_contain_text("Unknown")
    go(page, "Topics")
    expect(page.get_by_text("No topics")).to_be_visible()

    sound = {"partitions": 3, "replicas": 3, "config": {"min.insync.replicas": "2"}}
    topics = [{"name": f"topic-{number:05}", **sound} for number in range(10_000)]
    topics[7777] |= {"replicas": 1, "config": {}}
    api(holdfast, "ledger/import", {"ledger": {"format": 1, "topics": topics}, "reason": "test"})
    page.reload()
    names = page.locator("tbody .name")
    expect(page.get_by_text("1–50 of 10,000")).to_be_visible()
    expect(names.first).to_have_text("topic-07777")
    page.get_by_role("button", name="Next").click()
    expect(names.first).to_have_text("topic-00049")
    page.get_by_label("Search topics").press_sequentially("C-0999")
    expect(names).to_have_text([f"topic-0999{digit}" for digit in range(10)])
    page.get_by_label("Which topics").select_option("Not sound")
    expect(page.get_by_text("Nothing matches")).to_be_visible()


def test_a_browser_elsewhere_gives_the_token_as_a_password(served, visit):
    login = {"username": "", "password": served.admin_token()}
    page = visit(served, "holdfast.test", http_credentials=login)
    expect(tile(page, "Recovery gate")).to_contain_text("Open")


@pytest.fixture
def other_site(tmp_path, ports):
    (tmp_path / "index.html").write_text("<!doctype html><body>")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", ports[0]), handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{ports[0]}/"
        server.shutdown()


def test_another_sites_page_can_neither_read_nor_drive_the_port(browser, served, other_site):
    admin, since = f"http://{served.admin}", len(served.logs())
    page = browser.new_page()
    page.goto(other_site)
    answers = page.evaluate(
        """async (admin) => {
          const add = (tag, src) => document.body.append(
            Object.assign(document.createElement(tag), { src }));
          add("img", `${admin}/api/v1/topics?fresh=true`);
          add("script", `${admin}/metrics`);
          add("iframe", `${admin}/`);
          await fetch(`${admin}/api/v1/gate/hold`, { method: "POST", mode: "no-cors" })
            .catch(() => {});
          return fetch(`${admin}/api/v1/audit`).then((answer) => answer.text(), () => "nothing");
        }""",
        admin,
    )
    assert answers == "nothing"
    tried = {"/api/v1/topics", "/metrics", "/", "/api/v1/gate/hold", "/api/v1/audit"}
    wait_until(lambda: {n["path"] for n in served.logs("another origin", since=since)} == tried)

    page.evaluate("admin => { location.href = admin }", admin)  # but a link to the page works
    expect(tile(page, "Recovery gate")).to_contain_text("Open")
    with pytest.raises(Exception, match="TrustedHTML"):
        page.evaluate("document.body.innerHTML = '<b>'")

    rebound = page.goto(f"http://site.test:{served.admin_port}/api/v1/audit")
    assert rebound.status == 401
    page.close()
