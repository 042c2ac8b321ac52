// What the status means: an answer to each of the overview's questions, and one for the whole.
// What is not known is never called safe.

import { ago, capital, compact, count, number } from "./format.js";

const STALL_MS = 60_000;
const CLUSTER_SILENCE_MS = 6000; // holdfast asks it every 3 s
const FAILURES_IN_A_ROW = 5;
const TONES = ["good", "plain", "warn", "bad"];

export function worst(tones) {
  return TONES[Math.max(0, ...tones.map((tone) => TONES.indexOf(tone)))];
}

function answer(tone, headline, detail) {
  return { tone, headline, detail };
}

// Why nothing is known of the cluster now, or undefined.
export function clusterTrouble({ cluster }) {
  if (cluster.state !== "connected") {
    return cluster.state;
  }
  return cluster.response_age_ms > CLUSTER_SILENCE_MS ? "it does not respond" : undefined;
}

// The tone and the word for one topic.
export function topicState(topic, status) {
  const { protection } = topic;
  const states = [
    [clusterTrouble(status), "plain", "unknown"],
    [topic.held || status.gate.stage === "held", "bad", "held"],
    [protection === "at-risk", "bad", "at risk"],
    [topic.drifted, "warn", "drifted"],
    [protection !== "sound", "warn", protection.replace("-", " ")],
    [status.ledger.store !== "ok" || !status.ledger.fresh_since, "plain", "unknown"],
  ];
  const [, tone, word] = states.find(([applies]) => applies) ?? [true, "good", "sound"];
  return { tone, word };
}

export function dataVerdict(status) {
  const { holdfast, ledger, gate } = status;
  const of = `of ${count(ledger.topics, "topic")}`;
  if (clusterTrouble(status)) {
    return answer("bad", "Unknown", `The cluster is not in view: ${clusterTrouble(status)}`);
  }
  if (ledger.missing_topics > 0) {
    const recorded = count(ledger.topics + ledger.missing_topics, "recorded topic");
    return answer("bad", `${number(ledger.missing_topics)} missing`, `of ${recorded}`);
  }
  if (ledger.at_risk_topics > 0) {
    return answer("bad", `${number(ledger.at_risk_topics)} at risk`, of);
  }
  if (ledger.drifted_topics > 0) {
    const detail = `${of}, weakened behind holdfast's back`;
    return answer("warn", `${number(ledger.drifted_topics)} drifted`, detail);
  }
  if (!ledger.fresh_since) {
    return answer("plain", "Not known yet", "The first scan has not ended");
  }
  if (ledger.weak_topics > 0) {
    return answer("warn", `${number(ledger.weak_topics)} weak`, of);
  }
  if (gate.stage === "held" || gate.held_topics > 0) {
    return answer("warn", "Held", "The recovery gate has not let it go");
  }
  if (ledger.warnings.length > 0) {
    return answer("warn", "In doubt", "The ledger has a warning");
  }
  if (holdfast.mode === "observe") {
    return answer("warn", "Not guarded", "The policy only observes");
  }
  return ledger.topics === 0
    ? answer("good", "No topics", "The cluster has none yet")
    : answer("good", "Sound", `${count(ledger.topics, "topic")}, none weak or drifted`);
}

export function gateHolds(gate) {
  return gate.stage !== "all" || gate.held_topics > 0;
}

export function gateVerdict({ gate }) {
  const closed = gate.closed_unix_ms ? `Closed ${ago(gate.closed_unix_ms)}` : "Closed";
  switch (gate.stage) {
    case "held":
      return answer("bad", "Closed", `${closed}; no application gets in`);
    case "consumers":
      return answer("warn", "Consumers only", `${count(gate.waiting_groups, "group")} undecided`);
    case "producers":
      return answer("warn", "Partly open", "Connectors and undecided groups wait");
    default:
      return gate.held_topics > 0
        ? answer("bad", `${count(gate.held_topics, "topic")} held`, "Open for all the others")
        : answer(gate.warnings.length > 0 ? "warn" : "good", "Open", "All applications get in");
  }
}

function isFailing(queue) {
  const least = queue.totals.accepted > 0 ? FAILURES_IN_A_ROW : 1;
  const unresolved = queue.dead_letters + queue.dead_letters_unwritten + queue.retrying;
  return queue.failed_in_a_row >= least && unresolved + queue.ready + queue.in_flight > 0;
}

// The tone and the word for one queue.
export function queueState(queue, status) {
  const states = [
    [queue.state === "down", "bad", "down"],
    [clusterTrouble(status), "warn", "no cluster"],
    [queue.at_risk > 0, "bad", "at risk"],
    [queue.warnings.length > 0, "warn", "warning"],
    [queue.state === "paused", "warn", "paused"],
    [queue.workers === 0 && queue.ready > 0, "warn", "no workers"],
    [isFailing(queue), "warn", "failing"],
    [queue.state === "abandoned" || queue.state === "retired", "plain", queue.state],
    [queue.ready > 0 && Math.min(queue.stillMs, queue.oldest_age_ms) > STALL_MS, "warn", "stalled"],
    [queue.ready + queue.in_flight > 0, "good", "flowing"],
    [queue.retrying + queue.delayed + queue.blocked > 0, "plain", "waiting"],
  ];
  const [, tone, word] = states.find(([applies]) => applies) ?? [true, "plain", "idle"];
  return { tone, word, needsCare: tone === "warn" || tone === "bad" };
}

export function queuesVerdict({ queues, warnings }, status) {
  if (warnings.length > 0) {
    return answer("warn", "Unknown", "Not all of them can be seen");
  }
  if (queues.length === 0) {
    return answer("plain", "None", "No group uses a queue yet");
  }
  const sum = (name) => queues.reduce((total, queue) => total + queue[name], 0);
  const troubled = queues
    .map((queue) => queueState(queue, status))
    .filter(({ needsCare }) => needsCare);
  const detail = `${compact(sum("ready"))} ready, ${count(sum("dead_letters"), "dead letter")}`;
  if (troubled.length === 0) {
    return answer("good", `${number(queues.length)} healthy`, detail);
  }
  const headline = `${number(troubled.length)} of ${number(queues.length)} held up`;
  return answer(worst(troubled.map(({ tone }) => tone)), headline, detail);
}

// Every warning in the status, whichever section it is in, as {section, text}.
export function warningsOf(status) {
  const found = Object.entries(status).flatMap(([section, { warnings = [] }]) =>
    warnings.map((text) => ({ section, text: capital(text) })),
  );
  const lost = status.traffic.unheard_failures;
  if (lost > 0) {
    const text = `${count(lost, "record")} with acks=0 failed since the start. Producers are not told.`;
    found.push({ section: "relay", text });
  }
  return found;
}

// `weakest` is the topic that is worst off, if that is known.
export function overallVerdict(status, queuesTone, weakest) {
  const data = dataVerdict(status);
  const gate = gateVerdict(status);
  if (!status.holdfast.ready) {
    return answer("bad", "Clients cannot connect", capital(status.holdfast.cause));
  }
  if (gateHolds(status.gate)) {
    return answer(gate.tone, "The recovery gate holds applications", gate.detail);
  }
  if (status.ledger.store === "down" || status.store.up === false) {
    const detail = "Records still flow. Guarded changes are refused, and queues wait.";
    return answer("bad", "The store is down", detail);
  }
  if (clusterTrouble(status)) {
    const cause = status.cluster.warnings[0] ?? clusterTrouble(status);
    return answer("bad", "The cluster is out of sight", `${capital(cause)}.`);
  }
  if (status.ledger.missing_topics > 0) {
    return answer("bad", "Topics are missing", `${data.headline} ${data.detail}.`);
  }
  if (data.tone === "bad") {
    const cause = weakest?.protection === "at-risk" && `${weakest.name}: ${weakest.concerns[0]}. `;
    return answer("bad", "Data is at risk", `${cause || ""}${data.headline} ${data.detail}.`);
  }
  const tone = worst([data.tone, queuesTone, warningsOf(status).length > 0 ? "warn" : "good"]);
  if (data.tone === "plain") {
    return answer("plain", "Looking at the cluster", "Clients are served meanwhile.");
  }
  if (tone === "warn" || tone === "bad") {
    const detail = {
      enforce: "Clients are served, and the policy is enforced.",
      observe: "Clients are served. The policy only observes: nothing is forced, refused or held.",
    };
    return answer(tone, "Some things need attention", detail[status.holdfast.mode]);
  }
  return answer("good", "All is well", "Every topic is sound, and the policy is enforced.");
}
