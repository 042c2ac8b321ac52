// What the status means: an answer to each of the overview's questions, and one for the whole.
// What is not known is never called safe.

import { ago, capital, compact, count, number } from "./format.js";

const STALL_MS = 60_000;
const TONES = ["good", "plain", "warn", "bad"];

export function worst(tones) {
  return TONES[Math.max(0, ...tones.map((tone) => TONES.indexOf(tone)))];
}

function answer(tone, headline, detail) {
  return { tone, headline, detail };
}

export function dataVerdict({ holdfast, cluster, ledger }) {
  const of = `of ${count(ledger.topics, "topic")}`;
  if (cluster.state !== "connected") {
    return answer("bad", "Unknown", `The cluster is not in view: ${cluster.state}`);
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

// The tone and the word for one queue.
export function queueState(queue) {
  const states = [
    [queue.state === "down", "bad", "down"],
    [queue.at_risk > 0, "bad", "at risk"],
    [queue.warnings.length > 0, "warn", "warning"],
    [queue.state === "paused", "warn", "paused"],
    [queue.workers === 0 && queue.ready > 0, "warn", "no workers"],
    [queue.state === "abandoned" || queue.state === "retired", "plain", queue.state],
    [queue.ready > 0 && Math.min(queue.stillMs, queue.oldest_age_ms) > STALL_MS, "warn", "stalled"],
    [queue.ready + queue.in_flight > 0, "good", "flowing"],
  ];
  const [, tone, word] = states.find(([applies]) => applies) ?? [true, "plain", "idle"];
  return { tone, word, needsCare: tone === "warn" || tone === "bad" };
}

export function queuesVerdict({ queues, warnings }) {
  if (warnings.length > 0) {
    return answer("warn", "Unknown", "Not all of them can be seen");
  }
  if (queues.length === 0) {
    return answer("plain", "None", "No group uses a queue yet");
  }
  const sum = (name) => queues.reduce((total, queue) => total + queue[name], 0);
  const troubled = queues.map(queueState).filter(({ needsCare }) => needsCare);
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

export function overallVerdict(status, queuesTone) {
  const data = dataVerdict(status);
  const gate = gateVerdict(status);
  if (!status.holdfast.ready) {
    return answer("bad", "Clients cannot connect", capital(status.holdfast.cause));
  }
  if (status.gate.stage !== "all" || status.gate.held_topics > 0) {
    return answer(gate.tone, "The recovery gate holds applications", gate.detail);
  }
  if (status.ledger.store === "down" || status.store.up === false) {
    const detail = "Records still flow. Guarded changes are refused, and queues wait.";
    return answer("bad", "The store is down", detail);
  }
  if (data.tone === "bad") {
    const headline =
      data.headline === "Unknown" ? "The cluster is out of sight" : "Data is at risk";
    return answer("bad", headline, "The cause is below.");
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
