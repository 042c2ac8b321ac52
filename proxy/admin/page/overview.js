// At a glance: is the data safe, what was refused, how are the queues doing, is the gate open.

import { advice } from "./advice.js";
import { chart } from "./chart.js";
import { h } from "./dom.js";
import { feeds, trafficHistory } from "./feeds.js";
import { ago, bytes, capital, count, number, rate } from "./format.js";
import { gatePanel } from "./gate.js";
import { icon, panel, whenLoaded } from "./parts.js";
import { queueList, queueTable } from "./queues.js";
import { refusalList, refusalsOf, refusalTable } from "./refusals.js";
import { needsCare, topicTable } from "./topics.js";
import {
  dataVerdict,
  gateHolds,
  gateVerdict,
  overallVerdict,
  queuesVerdict,
  warningsOf,
} from "./verdict.js";

const ROWS = 5;

// An old answer is not judged.
function verdictOn(feed, judge) {
  if (feed.error) {
    return { tone: "warn", headline: "Unknown", detail: capital(feed.error.message) };
  }
  return feed.isCurrent && feed.data
    ? judge(feed.data, feeds.status.data)
    : { tone: "plain", headline: "…", detail: "Loading" };
}

function refusalsVerdict(data) {
  const rows = refusalsOf(data);
  if (data.warnings.length > 0 && rows.length === 0) {
    return { tone: "warn", headline: "Unknown", detail: "The audit log cannot be read" };
  }
  if (rows.length === 0) {
    return { tone: "good", headline: "None", detail: "in the last day" };
  }
  const verb = rows.every(({ isObserved }) => isObserved) ? "observed" : "refused";
  const headline = `${number(rows.length)}${data.more ? "+" : ""} ${verb}`;
  return { tone: "plain", headline, detail: `in the last day; the latest ${ago(rows[0].last)}` };
}

function tile(question, view, { tone, headline, detail }) {
  return h(
    "a.tile",
    { href: `#${view}` },
    h("h2", question),
    h(`strong.${tone}`, icon(tone), headline),
    h("span.note", detail),
  );
}

function tiles(status) {
  return h(
    "div.tiles",
    tile("Data", "topics", dataVerdict(status)),
    tile("Refusals", "refusals", verdictOn(feeds.refusals, refusalsVerdict)),
    tile("Queues", "queues", verdictOn(feeds.queues, queuesVerdict)),
    tile("Recovery gate", "system", gateVerdict(status)),
  );
}

function meter(title, member, format) {
  const points = trafficHistory.rates("all", member);
  const now = points.at(-1)?.value;
  return h(
    "div.meter",
    h("span.note", title),
    h("div.figure", h("span", now === undefined ? "–" : format(now)), chart(points, title, format)),
  );
}

function hero(status) {
  const { tone, headline, detail } = overallVerdict(
    status,
    verdictOn(feeds.queues, queuesVerdict).tone,
    feeds.weakest.data?.topics[0],
  );
  return h(
    "div.hero",
    h("div.verdict", { role: "status" }, icon(tone), h("div", h("h1", headline), h("p", detail))),
    h(
      "div.meters",
      meter("Requests/s", "requests", rate),
      meter("To brokers/s", "bytes_to_brokers", bytes),
      meter("Forced acks/s", "forced_writes", rate),
    ),
  );
}

function attention(status) {
  const isShownAbove = ({ section }) => section === "gate" && gateHolds(status.gate);
  const warnings = warningsOf(status).filter((warning) => !isShownAbove(warning));
  const item = ({ section, text }) =>
    h("li", { key: text }, icon("warn"), h("span.tag", section), h("span", advice(text)));
  const rest = warnings.length - 2 * ROWS;
  return (
    warnings.length > 0 &&
    panel(
      "Needs attention",
      rest > 0 && h("span.note", advice(`${number(rest)} more in holdfast status`)),
      h("ul.warnings", warnings.slice(0, 2 * ROWS).map(item)),
    )
  );
}

function more(view, label) {
  return h("a", { href: `#${view}` }, label);
}

function weakest(status) {
  const { weak_topics: weak, drifted_topics: drifted, missing_topics: missing } = status.ledger;
  const list = ({ topics }) => topicTable(topics.filter(needsCare));
  return (
    (weak + drifted - missing > 0 || status.gate.held_topics > 0) &&
    panel("Weakest topics", more("topics", "All topics"), whenLoaded(feeds.weakest, list))
  );
}

function footing({ cluster, store, fleet, holdfast }) {
  const facts = [
    ["Cluster", cluster.id && `${cluster.id}, ${count(cluster.brokers.length, "broker")}`],
    ["Store", store.kind],
    ["Fleet", fleet?.instances && count(fleet.instances.length, "instance")],
    ["Version", holdfast.version],
  ];
  const fact = ([name, value]) => value && h("span", h("span.note", name), " ", value);
  return h("p.links", facts.map(fact), more("system", "Details"));
}

export function overviewView() {
  const queues = (data) =>
    queueList(data, (rows) => queueTable(rows.slice(0, ROWS), { isBrief: true }));
  const refusals = (data) => refusalList(data, (rows) => refusalTable(rows.slice(0, ROWS)));
  return () => {
    const status = feeds.status.data;
    const isAtRisk = status.ledger.at_risk_topics > 0;
    return [
      hero(status),
      tiles(status),
      gatePanel(status),
      isAtRisk && weakest(status),
      attention(status),
      panel("Queues", more("queues", "All queues"), whenLoaded(feeds.queues, queues)),
      panel(
        "Refused lately",
        more("refusals", "All refusals"),
        whenLoaded(feeds.refusals, refusals),
      ),
      !isAtRisk && weakest(status),
      footing(status),
    ];
  };
}
