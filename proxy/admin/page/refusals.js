// What was refused in the last day, and the permits that are in force.

import { approve } from "./approve.js";
import { h } from "./dom.js";
import { feeds } from "./feeds.js";
import { count, duration, number } from "./format.js";
import { badge, button, empty, Listing, listed, panel, table, time, whenLoaded } from "./parts.js";

function lastTime(line) {
  return line.last_time ?? line.time;
}

function subjectOf(line) {
  return [line.kind, line.resource].filter(Boolean).join(" ");
}

function fateOf(refusal, { permits, sequel }) {
  if (permits.approvals.some(({ id }) => id === refusal.id)) {
    return "approved";
  }
  const latest = sequel.findLast(({ id }) => id === refusal.id);
  return latest?.verdict === "approval-spent" && latest.time >= refusal.last ? "used" : "open";
}

// The audit log has a line for each effect of a change, and more when it is tried again. This gives
// one row for the change, the newest first.
export function refusalsOf(data) {
  const rows = new Map();
  for (const line of data.lines) {
    const key = line.id ?? line.seq;
    const row = rows.get(key) ?? { key, effects: new Map(), last: "" };
    const effect = line.text ?? "Produce requests";
    row.effects.set(effect, (row.effects.get(effect) ?? 0) + (line.count ?? 1));
    const last = [row.last, lastTime(line)].sort().at(-1);
    rows.set(key, { ...row, ...line, subject: subjectOf(line), last });
  }
  return [...rows.values()]
    .map((row) => ({
      ...row,
      isObserved: row.verdict.startsWith("would-"),
      tries: Math.max(...row.effects.values()),
      effects: [...row.effects.keys()],
      fate: row.id && fateOf(row, data),
    }))
    .sort((a, b) => b.last.localeCompare(a.last));
}

function change(row) {
  return [
    h("div.name", row.subject, " ", h("span.tag", row.action ?? "write")),
    row.effects.map((effect) => h("div.note", effect)),
  ];
}

function asker(row) {
  const [first, ...others] = [row.principal, row.client, row.address].filter(Boolean);
  return [h("div.name.light", first), h("div.note", others.join(", "))];
}

function when(row) {
  return [time(row.last), row.tries > 1 && h("div.note", `${number(row.tries)} times`)];
}

function outcome(row) {
  if (row.isObserved) {
    return badge("warn", "only observed");
  }
  if (row.fate === "open") {
    const label = `Approve ${row.action} on ${row.subject}`;
    return button("Approve…", () => approve(row), { "aria-label": label });
  }
  const badges = { approved: badge("good", "approved"), used: badge("plain", "approval used") };
  return badges[row.fate] ?? badge("plain", "refused");
}

const COLUMNS = [
  { title: "Change", cell: change, style: "lead" },
  { title: "Asked by", cell: asker, style: "aside" },
  { title: "When", cell: when, style: "tight" },
  { title: "Outcome", cell: outcome, style: "action" },
];

export function refusalTable(rows) {
  return table(COLUMNS, rows, (row) => row.key);
}

export function refusalList(data, show) {
  const none = empty(
    "Nothing was refused in the last day",
    "A change that would lose data shows here.",
  );
  return listed(data.warnings, refusalsOf(data), show, none);
}

function cover(permit) {
  const what = permit.actions?.join(", ") ?? permit.action;
  return [
    h("div.name", permit.match ?? subjectOf(permit), " ", h("span.tag", what)),
    h("div.note", permit.text ?? permit.to),
  ];
}

const PERMIT_COLUMNS = [
  { title: "Covers", cell: cover, style: "lead" },
  {
    title: "Granted by",
    cell: (permit) => [h("div.name.light", permit.operator), h("div.note", permit.reason)],
    style: "aside",
  },
  { title: "Ends in", cell: (permit) => duration(permit.expires_ms - Date.now()), style: "tight" },
  {
    title: "Kind",
    cell: (permit) => (permit.match ? badge("warn", "override") : badge("good", "approval")),
    style: "action",
  },
];

function permitsPanel({ overrides, approvals }) {
  const permits = [...overrides, ...approvals];
  return (
    permits.length > 0 &&
    panel(
      "Permits in force",
      h("span.note", count(permits.length, "permit")),
      table(PERMIT_COLUMNS, permits, ({ permit }) => permit),
    )
  );
}

export function refusalsView(redraw) {
  const listing = new Listing(redraw);
  const textOf = (row) => [row.subject, row.action, row.principal, row.client, row.id].join(" ");
  const list = (data) => [
    refusalList(data, (rows) => listing.show(rows, textOf, refusalTable)),
    data.more &&
      h("p.footnote", "These are the newest. ", h("code", "holdfast audit"), " has all."),
  ];
  return () => [
    panel(
      "Refused in the last day",
      listing.search("Search refusals"),
      whenLoaded(feeds.refusals, list),
    ),
    feeds.refusals.data && permitsPanel(feeds.refusals.data.permits),
  ];
}
