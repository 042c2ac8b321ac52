// How well each topic is kept, the worst first; and what has drifted.

import { confirmCommand, quote } from "./command.js";
import { h } from "./dom.js";
import { feeds, withoutLaneSuffix } from "./feeds.js";
import { capital, compact, count, number } from "./format.js";
import { restore } from "./gate.js";
import { badge, button, empty, Listing, panel, problem, table, time, whenLoaded } from "./parts.js";
import { clusterTrouble, topicState } from "./verdict.js";

export function needsCare(topic) {
  return topic.protection !== "sound" || topic.drifted || topic.held;
}

const FILTERS = {
  "All topics": () => true,
  "Not sound": needsCare,
  Drifted: (topic) => topic.drifted,
};

function name(topic) {
  const why = topic.concerns.length > 0 ? topic.concerns : [topic.summary];
  return [h("div.name", topic.name), why.map((text) => h("div.note", capital(text)))];
}

function protection(topic) {
  const { tone, word } = topicState(topic, feeds.status.data);
  return badge(tone, word);
}

const COLUMNS = [
  { title: "Topic", cell: name, style: "lead" },
  { title: "Partitions", cell: (topic) => number(topic.partitions), style: "number" },
  { title: "Replicas", cell: (topic) => number(topic.replicas), style: "number" },
  {
    title: "Records",
    cell: ({ records }) => (records === undefined ? "–" : compact(records)),
    style: "number",
  },
  {
    title: "Protection",
    cell: protection,
    style: "action",
  },
];

export function topicTable(topics) {
  return table(COLUMNS, topics, (topic) => topic.name);
}

// A topic's drift is accepted whole, so the dialog lists all of it.
function accept({ resource }) {
  const findings = feeds.drift.data.drift.filter((drift) => drift.resource === resource);
  return confirmCommand({
    title: "Accept this drift?",
    label: "Accept",
    path: "drift/accept",
    needsReason: true,
    content: [
      quote(
        resource ?? "The cluster",
        findings.map(({ text }) => text),
      ),
      h("p", "The ledger takes this as the new record, and guards it from here."),
    ],
    request: () => (resource ? { topics: [resource] } : { cluster: true }),
    report: ({ accepted }) => `${count(accepted.length, "change")} accepted.`,
  });
}

const DRIFT_COLUMNS = [
  {
    title: "Change",
    cell: (drift) => [
      h("div.name", drift.resource ?? "The cluster", " ", h("span.tag", drift.action)),
      h("div.note", drift.text),
    ],
    style: "lead",
  },
  { title: "Found", cell: ({ since }) => since && time(since), style: "tight" },
  { title: "Actions", cell: (drift) => button("Accept…", () => accept(drift)), style: "action" },
];

function driftPanel(listing) {
  const drift = feeds.drift.data?.drift ?? [];
  const draw = (rows) => table(DRIFT_COLUMNS, rows, (row) => `${row.resource} ${row.text}`);
  const next = h(
    "div.controls",
    listing.search("Search drift"),
    feeds.status.data.ledger.missing_topics > 0 && button("Restore missing topics…", restore),
  );
  return (
    drift.length > 0 &&
    panel(
      "Weakened behind holdfast's back",
      next,
      listing.show(drift, (row) => `${row.resource} ${row.text}`, draw),
    )
  );
}

export function topicsView(redraw) {
  const listing = new Listing(redraw, 50, withoutLaneSuffix);
  const driftListing = new Listing(redraw, 5, withoutLaneSuffix);
  let filter = "All topics";
  const onchange = (event) => {
    filter = event.target.value;
    listing.restart();
  };
  const options = Object.keys(FILTERS).map((label) => h("option", label));
  const list = ({ topics, warnings }) => [
    warnings.map((text) => problem(text, "warn")),
    topics.length === 0
      ? empty("No topics", "They show here as soon as holdfast has seen them in the cluster.")
      : listing.show(topics.filter(FILTERS[filter]), (topic) => topic.name, topicTable),
  ];
  const outOfSight = (cause) =>
    cause && problem(`The cluster is not in view: ${cause}. This is how it was last seen.`);
  return () => [
    outOfSight(clusterTrouble(feeds.status.data)),
    driftPanel(driftListing),
    panel(
      "Topics",
      h(
        "div.controls",
        listing.search("Search topics"),
        h("select", { "aria-label": "Which topics", value: filter, onchange }, options),
      ),
      whenLoaded(feeds.topics, list),
    ),
  ];
}
