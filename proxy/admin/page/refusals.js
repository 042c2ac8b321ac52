// What was refused, the permits, and the rest of the audit log.

import { advice } from "./advice.js";
import { h } from "./dom.js";
import { auditSearch, feeds } from "./feeds.js";
import { number } from "./format.js";
import {
  badge,
  button,
  empty,
  Listing,
  listed,
  panel,
  searchBox,
  table,
  time,
  whenLoaded,
} from "./parts.js";
import { approve, permitsPanel, subjectOf } from "./permits.js";

const TYPING_MS = 300;

function lastTime(line) {
  return line.last_time ?? line.time;
}

function fateOf(refusal, { permits, sequel }) {
  if (permits.approvals.some(({ id }) => id === refusal.id)) {
    return "approved";
  }
  if (permits.requests.some(({ id }) => id === refusal.id)) {
    return "requested";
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
    const row = rows.get(key) ?? { key, effects: new Map(), actions: new Set(), last: "" };
    row.actions.add(line.action ?? "write");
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
      actions: [...row.actions],
      fate: row.id && fateOf(row, data),
    }))
    .sort((a, b) => b.last.localeCompare(a.last));
}

function change(row) {
  return [
    h(
      "div.name",
      row.subject,
      row.actions.map((action) => [" ", h("span.tag", action)]),
    ),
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
  if (row.fate === "open" || row.fate === "requested") {
    const label = `Approve ${row.actions.join(", ")} on ${row.subject}`;
    return [
      button("Approve…", () => approve(row), { "aria-label": label }),
      row.fate === "requested" && h("div.note", "needs a second name"),
    ];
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

export function refusalList(data, show, isSearch = false) {
  const none = isSearch
    ? empty("No refusal matches", "The search covers the whole audit log.")
    : empty("Nothing was refused in the last day", "A change that would lose data shows here.");
  return listed(data.warnings, refusalsOf(data), show, none);
}

function event(line) {
  const title = [subjectOf(line), line.match].find(Boolean);
  return [
    h(
      "div.name",
      title && [title, " "],
      h("span.tag", line.verdict),
      line.emergency && [" ", badge("bad", "emergency")],
    ),
    [line.text, line.detail].map((text) => text && h("div.note", text)),
  ];
}

function author(line) {
  return line.operator
    ? [h("div.name.light", line.operator), h("div.note", line.reason)]
    : asker(line);
}

const AUDIT_COLUMNS = [
  { title: "Event", cell: event, style: "lead" },
  { title: "By", cell: author, style: "aside" },
  {
    title: "When",
    cell: (line) => when({ last: lastTime(line), tries: line.count }),
    style: "tight",
  },
];

function footnote({ more }) {
  const text =
    "These are the newest. Search for older ones, or run `holdfast audit --limit 10000`.";
  return more && h("p.footnote", advice(text));
}

export function refusalsView(redraw) {
  const listings = [new Listing(redraw), new Listing(redraw, 20)];
  const paged = (index, draw) => (rows) => listings[index].show(rows, () => "", draw);
  let timer;
  const oninput = ({ target }) => {
    auditSearch.text = target.value;
    clearTimeout(timer);
    timer = setTimeout(() => {
      feeds.audit.restart();
      for (const listing of listings) {
        listing.restart();
      }
    }, TYPING_MS);
  };
  const refusals = ({ refusals: data, isSearch }) => [
    refusalList(data, paged(0, refusalTable), isSearch),
    footnote(data),
  ];
  const others = ({ all }) => {
    const lines = all.lines.filter(({ verdict }) => !verdict.includes("refuse")).reverse();
    const draw = paged(1, (rows) => table(AUDIT_COLUMNS, rows, ({ seq }) => seq));
    const none = empty("No lines", "Drift, operators' commands and changes that passed show here.");
    return [listed(all.warnings, lines, draw, !all.more && none), footnote(all)];
  };
  return () => [
    feeds.audit.data && permitsPanel(feeds.audit.data.refusals.permits),
    panel(
      "Refusals",
      searchBox("Search the audit log", auditSearch.text, oninput),
      whenLoaded(feeds.audit, refusals),
    ),
    feeds.audit.data && panel("The rest of the audit log", null, whenLoaded(feeds.audit, others)),
  ];
}
