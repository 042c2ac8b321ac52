// What the page knows, and when it asks again.
//
// The status and the queues are cheap, and are read all the time. The audit log and the topics are
// not, so they are read when a figure in the status moves, and otherwise seldom. Only the feeds of
// the view that is shown are read, and none while the tab is hidden.

import { get } from "./api.js";
import { History } from "./history.js";

const LIVE_MS = 2000;
const SELDOM_MS = 30_000;
const GRACE_MS = 4000; // after which an answer that should have been renewed counts as old
const DAY_MS = 86_400_000;

const REFUSAL_LINES = 200;
const WEAKEST_TOPICS = 5;

class Feed {
  data = undefined; // the last good answer
  error = undefined; // of the last call
  answeredAt = 0;
  #dataAskedAt = Number.NEGATIVE_INFINITY;
  #generation = 0;
  #askedAt = Number.NEGATIVE_INFINITY;
  #isAsking = false;
  #lastSign = "";
  #hurriedReads = 0;
  #restMs = 0; // so that a large answer or a busy holdfast is asked for less often

  // `sign` picks the figures of the status that say when this feed has news.
  constructor(read, everyMs, sign = () => []) {
    this.read = read;
    this.everyMs = everyMs;
    this.sign = sign;
  }

  get isCurrent() {
    return !this.error && performance.now() - this.#dataAskedAt < this.everyMs + GRACE_MS;
  }

  // For when it is to read something else. An answer that is on its way is dropped.
  restart() {
    this.#generation += 1;
    this.data = undefined;
    this.error = undefined;
    this.#isAsking = false;
    this.expire();
  }

  // Reads now, and once more: the status and the feed do not change in the same instant.
  expire() {
    this.#askedAt = Number.NEGATIVE_INFINITY;
    this.#hurriedReads = 2;
    this.#restMs = 0;
  }

  // Resolves to whether it asked.
  async poll(status) {
    const sign = String(status && this.sign(status));
    if (sign !== this.#lastSign) {
      this.#hurriedReads = this.data ? 2 : 1;
      this.#lastSign = sign;
    }
    const waitMs = this.error || this.#hurriedReads > 0 ? LIVE_MS : this.everyMs;
    if (this.#isAsking || performance.now() - this.#askedAt < Math.max(waitMs, this.#restMs)) {
      return false;
    }
    this.#isAsking = true;
    const askedAt = performance.now();
    const generation = this.#generation;
    this.#askedAt = askedAt;
    this.#hurriedReads -= 1;
    const [outcome] = await Promise.allSettled([this.read()]);
    if (generation !== this.#generation) {
      return false;
    }
    this.error = outcome.reason;
    if (!this.error) {
      this.data = outcome.value;
      this.answeredAt = Date.now();
      this.#dataAskedAt = askedAt;
    }
    this.#restMs = Math.min(5 * (performance.now() - askedAt), this.everyMs + GRACE_MS / 2);
    this.#isAsking = false;
    return true;
  }
}

export const trafficHistory = new History();
export const queueHistory = new History();

export function queueKey(queue) {
  return `${queue.topic}/${queue.group}`;
}

async function readStatus() {
  const status = await get("status");
  trafficHistory.add([["all", status.traffic]]);
  return status;
}

async function readQueues() {
  const answer = await get("queues");
  queueHistory.add(
    answer.queues.map((queue) => [
      queueKey(queue),
      { ready: queue.ready, accepted: queue.totals.accepted },
    ]),
  );
  for (const queue of answer.queues) {
    queue.stillMs = queueHistory.stillMs(queueKey(queue), "accepted");
  }
  return answer;
}

// The queue that the address names, as #queue/TOPIC/GROUP.
async function readQueue() {
  const [, topic, group] = location.hash.split("/").map(decodeURIComponent);
  const names = `group=${encodeURIComponent(group)}&topic=${encodeURIComponent(topic)}`;
  const [queue, { settings }] = await Promise.all([
    get(`queues/show?${names}`),
    get(`queues/settings?${names}`),
  ]);
  return { ...queue, settings };
}

export function queueAddress({ group, topic }) {
  return `#queue/${encodeURIComponent(topic)}/${encodeURIComponent(group)}`;
}

// A worker knows a topic by its lanes' name, which the ledger and the audit log do not use.
export function withoutLaneSuffix(text) {
  const suffix = feeds.status.data.queues.lane_suffix;
  return suffix && text.endsWith(suffix) && text !== suffix ? text.slice(0, -suffix.length) : text;
}

// With what became of the approvals that were granted since the oldest of them.
async function readRefusals(filter) {
  const [refused, permits] = await Promise.all([
    get(`audit?verdict=*refuse*&${filter}&limit=${REFUSAL_LINES}`),
    get("permits"),
  ]);
  const oldest = refused.lines.find((line) => line.id);
  const sequel = oldest && (await get(`audit?verdict=approval-*&after=${oldest.seq}&limit=1000`));
  return { ...refused, permits, sequel: sequel?.lines ?? [] };
}

// Without a search, the refusals are those of the last day. With one, it covers the whole log.
export const auditSearch = { text: "" };

async function readAudit() {
  const text = withoutLaneSuffix(auditSearch.text.trim());
  const filter = text && `text=${encodeURIComponent(text)}`;
  const [refusals, all] = await Promise.all([
    readRefusals(filter || `since_ms=${DAY_MS}`),
    get(`audit?limit=${REFUSAL_LINES}${filter && `&${filter}`}`),
  ]);
  return { refusals, all, isSearch: text !== "" };
}

function refusalSign({ traffic, ledger, store, gate }) {
  const { approvals, overrides, drifted_topics } = ledger;
  return [store.up, traffic.refused_changes, approvals, overrides, drifted_topics, gate.stage];
}

function topicSign({ ledger, gate }) {
  const { topics, weak_topics, at_risk_topics, drifted_topics, fresh_since, warnings } = ledger;
  const holds = [gate.stage, gate.held_topics];
  return [
    topics,
    weak_topics,
    at_risk_topics,
    drifted_topics,
    Boolean(fresh_since),
    warnings,
    holds,
  ];
}

export const feeds = {
  status: new Feed(readStatus, LIVE_MS),
  queues: new Feed(readQueues, LIVE_MS),
  queue: new Feed(readQueue, LIVE_MS),
  refusals: new Feed(() => readRefusals(`since_ms=${DAY_MS}`), SELDOM_MS, refusalSign),
  audit: new Feed(readAudit, SELDOM_MS, refusalSign),
  weakest: new Feed(() => get(`topics?limit=${WEAKEST_TOPICS}`), SELDOM_MS, topicSign),
  topics: new Feed(() => get("topics"), 2 * SELDOM_MS, topicSign),
  drift: new Feed(() => get("drift"), 2 * SELDOM_MS, topicSign),
};

export function expireFeeds() {
  for (const feed of Object.values(feeds)) {
    feed.expire();
  }
}
