// One queue: its figures, its workers, its settings, and what an operator can do to it.

import { showLetters } from "./dead_letters.js";
import { h } from "./dom.js";
import { feeds, queueKey } from "./feeds.js";
import { findJob } from "./find.js";
import { capital, count, number } from "./format.js";
import { button, empty, Listing, panel, table, time, whenLoaded } from "./parts.js";
import { changeSetting, pause, purge, replay, resume } from "./queue_commands.js";
import { queueTable } from "./queues.js";
import { placeOf } from "./records.js";

const SOURCES = {
  default: "The default",
  queue_defaults: "From queue_defaults",
  queues: "From its item of queues",
  group: "Stored for its group",
  topic: "Stored for this queue",
};

function controls(queue) {
  return h(
    "div.actions",
    button("Find a job", () => findJob(queue)),
    button("Dead letters", () => showLetters(queue)),
    queue.state === "paused"
      ? button("Resume…", () => resume(queue))
      : button("Pause…", () => pause(queue)),
    button("Replay…", () => replay(queue)),
    button("Purge…", () => purge(queue)),
  );
}

const WORKER_COLUMNS = [
  {
    title: "Worker",
    cell: ({ name, oldest }) => [
      h("div.name.light", name),
      oldest.length > 0 && h("div.note", `Its oldest is at ${placeOf({ origin: oldest[0] })}`),
    ],
    style: "lead",
  },
  { title: "Holds", cell: ({ holds }) => number(holds), style: "number" },
];

function workers({ holders }, listing) {
  const draw = (rows) => table(WORKER_COLUMNS, rows, ({ name }) => name);
  return panel(
    "Workers",
    h("span.note", count(holders.length, "worker")),
    holders.length > 0
      ? listing.show(holders, () => "", draw)
      : empty("No workers", "None has joined this queue."),
  );
}

function settings(queue, rows) {
  const source = (row) => [
    SOURCES[row.source],
    row.operator && [` by ${row.operator}, `, time(row.time)],
  ];
  const change = (row) =>
    button("Change…", () => changeSetting(queue, row), { "aria-label": `Change ${row.name}` });
  const columns = [
    {
      title: "Setting",
      cell: (row) => [h("div.name", row.name), h("div.note", source(row))],
      style: "lead",
    },
    { title: "Value", cell: ({ value }) => h("code", value || "not set"), style: "aside" },
    { title: "Actions", cell: change, style: "action" },
  ];
  return panel(
    "Settings",
    null,
    table(columns, rows, ({ name }) => name),
  );
}

function totals(queue) {
  const row = ([name, value]) =>
    value > 0 && h("div", h("dt", capital(name.replaceAll("_", " "))), h("dd", number(value)));
  return panel("Since it began", null, h("dl", Object.entries(queue.totals).map(row)));
}

export function queueView(redraw) {
  const listing = new Listing(redraw, 20);
  const draw = (shown) => {
    const listed = feeds.queues.data?.queues.find((row) => queueKey(row) === queueKey(shown));
    const queue = { ...listed, ...shown };
    return [
      panel("Queue", controls(queue), queueTable([queue])),
      h(
        "div.columns",
        h("div.view", workers(queue, listing), totals(queue)),
        settings(queue, shown.settings),
      ),
    ];
  };
  return () => whenLoaded(feeds.queue, draw);
}
