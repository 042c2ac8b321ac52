// How well each topic is kept, the worst first; and what has drifted.

import { h } from "./dom.js";
import { feeds } from "./feeds.js";
import { capital, compact, number } from "./format.js";
import { badge, empty, Listing, panel, problem, table, time, whenLoaded } from "./parts.js";

const TONES = { "at-risk": "bad", "below-floor": "warn", weak: "warn", sound: "good" };

const FILTERS = {
  "All topics": () => true,
  "Not sound": (topic) => topic.protection !== "sound",
  Drifted: (topic) => topic.drifted,
};

function name(topic) {
  const why = topic.concerns.length > 0 ? topic.concerns : [topic.summary];
  return [
    h("div.name", topic.name, " ", topic.drifted && badge("warn", "drifted")),
    why.map((text) => h("div.note", capital(text))),
  ];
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
    cell: ({ protection }) => badge(TONES[protection], protection.replace("-", " ")),
    style: "action",
  },
];

export function topicTable(topics) {
  return table(COLUMNS, topics, (topic) => topic.name);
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
];

function driftPanel(listing) {
  const drift = feeds.drift.data?.drift ?? [];
  const draw = (rows) => table(DRIFT_COLUMNS, rows, (row) => `${row.resource} ${row.text}`);
  const next = h("span.note", "Undo it, or run ", h("code", "holdfast drift accept"));
  return (
    drift.length > 0 &&
    panel(
      "Weakened behind holdfast's back",
      next,
      listing.show(drift, () => "", draw),
    )
  );
}

export function topicsView(redraw) {
  const listing = new Listing(redraw);
  const driftListing = new Listing(redraw, 5);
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
  return () => [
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
