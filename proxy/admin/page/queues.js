// The queues, those that need care first.

import { advice } from "./advice.js";
import { chart } from "./chart.js";
import { showLetters } from "./dead_letters.js";
import { h } from "./dom.js";
import { feeds, queueAddress, queueHistory, queueKey, withoutLaneSuffix } from "./feeds.js";
import { capital, compact, duration, number, rate } from "./format.js";
import { badge, button, empty, Listing, listed, panel, table, whenLoaded } from "./parts.js";
import { queueState } from "./verdict.js";

// Not by backlog, or rows would trade places under the pointer.
function inOrder(queues) {
  const rank = (queue) => ({ bad: 0, warn: 1 })[queueState(queue, feeds.status.data).tone] ?? 2;
  return [...queues].sort(
    (a, b) => rank(a) - rank(b) || a.group.localeCompare(b.group) || a.topic.localeCompare(b.topic),
  );
}

function name(queue) {
  const { tone, word } = queueState(queue, feeds.status.data);
  return [
    h("div.name", h("a", { href: queueAddress(queue) }, queue.group), " ", badge(tone, word)),
    h("div.note", `on ${queue.topic}`, queue.owner && `, served by ${queue.owner}`),
    queue.warnings.map((text) => h("div.note.warn", advice(capital(text)))),
    queue.note && h("div.note", advice(capital(queue.note))),
  ];
}

function backlog(queue) {
  const points = queueHistory.levels(queueKey(queue), "ready");
  return h("div.figure", h("span", compact(queue.ready)), chart(points, "Ready", number));
}

function throughput(queue) {
  const points = queueHistory.rates(queueKey(queue), "accepted");
  return h("div.figure", h("span", rate(points.at(-1)?.value)), chart(points, "Accepted/s", rate));
}

function deadLetters(queue) {
  if (queue.dead_letters === 0) {
    return h("span.note", "0");
  }
  const text = `View ${compact(queue.dead_letters)}`;
  const label = `${text} dead letters of ${queue.group}`;
  return button(text, () => showLetters(queue), { "aria-label": label });
}

function figure(title, read) {
  const cell = (queue) => (read(queue) === 0 ? h("span.note", "0") : compact(read(queue)));
  return { title, cell, style: "number" };
}

const COLUMNS = [
  { title: "Group", cell: name, style: "lead" },
  { title: "Ready", cell: backlog, style: "charted" },
  { title: "Accepted/s", cell: throughput, style: "charted" },
  figure("Workers", (queue) => queue.workers),
  { ...figure("In flight", (queue) => queue.in_flight), isDetail: true },
  { ...figure("Retrying", (queue) => queue.retrying), isDetail: true },
  {
    ...figure(
      "Not due",
      (queue) => queue.delayed + queue.blocked + (queue.behind_transaction ?? 0),
    ),
    isDetail: true,
  },
  {
    title: "Oldest",
    cell: ({ oldest_age_ms: ms }) => (ms > 0 ? duration(ms) : h("span.note", "–")),
    style: "number",
  },
  { title: "Dead letters", cell: deadLetters, style: "number" },
];

export function queueTable(queues, { isBrief = false } = {}) {
  const columns = COLUMNS.filter(({ isDetail }) => !(isBrief && isDetail));
  return table(columns, queues, queueKey);
}

export function queueList({ queues, warnings }, show) {
  const how = ["A consumer that subscribes to ", h("code", "TOPIC.queue"), " makes one."];
  return listed(warnings, inOrder(queues), show, empty("No queues yet", how));
}

export function queuesView(redraw) {
  const listing = new Listing(redraw, 50, withoutLaneSuffix);
  const list = (data) => queueList(data, (rows) => listing.show(rows, queueKey, queueTable));
  return () => panel("Queues", listing.search("Search queues"), whenLoaded(feeds.queues, list));
}
