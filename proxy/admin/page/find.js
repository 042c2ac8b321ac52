// The dialog that finds single jobs of a queue.

import { Dialog, field } from "./dialog.js";
import { h } from "./dom.js";
import { badge, button, empty, listed } from "./parts.js";
import {
  DELIVERIES_COLUMN,
  RECORDS_A_PAGE,
  recordTable,
  showWhole,
  showWholeLetter,
  summaryOf,
} from "./records.js";
import { Submission } from "./token.js";

const STATES = [
  "unread",
  "ready",
  "held",
  "in-transaction",
  "retrying",
  "delayed",
  "blocked",
  "dead-lettered",
];

export function integerField(label, name, placeholder) {
  return field(label, h("input", { name, type: "number", min: 0, step: 1, placeholder }));
}

export function integerOf(text) {
  return text === "" ? undefined : Number(text);
}

function columns(queue) {
  const open = (record) => {
    if (record.state === "dead-lettered") {
      return showWholeLetter(queue, record);
    }
    const { partition, offset } = record.origin;
    return showWhole("queues/find", { ...queue, partition, offset }, (found) => found.records[0]);
  };
  const state = (record) =>
    badge(/dead|retrying/.test(record.state) ? "warn" : "plain", record.state);
  return [
    { title: "Record", cell: summaryOf, style: "lead" },
    { title: "State", cell: state, style: "tight" },
    DELIVERIES_COLUMN,
    { title: "Actions", cell: (record) => button("Open", () => open(record)), style: "action" },
  ];
}

export function findJob({ group, topic }) {
  const submission = new Submission();
  let found;
  const options = [h("option", { value: "" }, "any"), STATES.map((state) => h("option", state))];
  const none = empty("Nothing was found", "A finished job is found only by its offset.");
  const list = (rows) => recordTable(columns({ group, topic }), rows);
  const draw = () => [
    h("p", h("span.name", group), ` on ${topic}`),
    h(
      "div.fields",
      field("Key", h("input", { name: "key", autocomplete: "off", autofocus: true })),
      field("Id", h("input", { name: "id", autocomplete: "off" })),
      integerField("Partition", "partition"),
      integerField("Offset", "offset"),
      field("State", h("select", { name: "state" }, options)),
      submission.submit("Find"),
    ),
    found && listed(found.warnings ?? [], found.records, list, none),
    found?.records.length === RECORDS_A_PAGE && h("p.note", "These are the first that match."),
    submission.problem(),
    h("div.actions", button("Close", dialog.close)),
  ];
  const search = async ({ key, id, partition, offset, state }) => {
    found = await submission.run(dialog, "queues/find", {
      group,
      topic,
      key: key || undefined,
      id: id || undefined,
      partition: integerOf(partition),
      offset: integerOf(offset),
      state: state || undefined,
      limit: RECORDS_A_PAGE,
    });
    dialog.redraw();
  };
  const dialog = new Dialog("Find a job", draw, search, "wide");
  dialog.open();
}
