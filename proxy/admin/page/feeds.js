// What the page knows, and when it asks again.
//
// The status and the queues are cheap, and are read all the time. The audit log and the topics are
// not, so they are read when a figure in the status moves, and otherwise seldom. Only the feeds of
// the view that is shown are read, and none while the tab is hidden.

import { get } from "./api.js";
import { History } from "./history.js";

const LIVE_MS = 2000;
const SELDOM_MS = 30_000;
const DAY_MS = 86_400_000;

const REFUSAL_LINES = 200;
export const WEAKEST_TOPICS = 5;

class Feed {
  data = undefined; // the last good answer
  error = undefined; // of the last call
  answeredAt = 0;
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

  // Reads now, and once more: the status and the feed do not change in the same instant.
  expire() {
    this.#askedAt = Number.NEGATIVE_INFINITY;
    this.#hurriedReads = 2;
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
    this.#askedAt = performance.now();
    this.#hurriedReads -= 1;
    try {
      this.data = await this.read();
      this.error = undefined;
      this.answeredAt = Date.now();
    } catch (error) {
      this.error = error;
    }
    this.#restMs = Math.min(5 * (performance.now() - this.#askedAt), SELDOM_MS);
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

// With what became of the approvals that were granted since the oldest of them.
async function readRefusals() {
  const [refused, permits] = await Promise.all([
    get(`audit?verdict=*refuse*&since_ms=${DAY_MS}&limit=${REFUSAL_LINES}`),
    get("permits"),
  ]);
  const oldest = refused.lines.find((line) => line.id);
  const sequel = oldest && (await get(`audit?verdict=approval-*&after=${oldest.seq}&limit=1000`));
  return { ...refused, permits, sequel: sequel?.lines ?? [] };
}

function refusalSign({ traffic, ledger, store }) {
  return [store.up, traffic.refused_changes, ledger.approvals, ledger.overrides];
}

function topicSign({ ledger }) {
  const { topics, weak_topics, at_risk_topics, drifted_topics, fresh_since } = ledger;
  return [topics, weak_topics, at_risk_topics, drifted_topics, Boolean(fresh_since)];
}

export const feeds = {
  status: new Feed(readStatus, LIVE_MS),
  queues: new Feed(readQueues, LIVE_MS),
  refusals: new Feed(readRefusals, SELDOM_MS, refusalSign),
  weakest: new Feed(() => get(`topics?weak=true&limit=${WEAKEST_TOPICS}`), SELDOM_MS, topicSign),
  topics: new Feed(() => get("topics"), 2 * SELDOM_MS, topicSign),
  drift: new Feed(() => get("drift"), 2 * SELDOM_MS, topicSign),
};
