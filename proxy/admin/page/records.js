// How a job or a dead letter is shown, in a list and whole.

import { Dialog } from "./dialog.js";
import { h } from "./dom.js";
import { bytes, capital, duration, number } from "./format.js";
import { button, table } from "./parts.js";
import { Submission } from "./token.js";

export const RECORDS_A_PAGE = 50;

export function placeOf({ origin }) {
  return origin ? `partition ${origin.partition}, offset ${origin.offset}` : "";
}

export function summaryOf(record) {
  const { key, value, error, why, due_unix_ms: dueMs } = record;
  return [
    value !== undefined && h("code.payload", value ?? "(no value)", record.is_cut && "…"),
    typeof key === "string" && h("div.note", "key ", h("code", key)),
    h("div.note", capital(placeOf(record))),
    why && h("div.note", capital(why)),
    record.worker && h("div.note", `Held by ${record.worker}`),
    dueMs && h("div.note", `Due in ${duration(dueMs - Date.now())}`),
    error && h("div.note.warn.error", error),
  ];
}

export const DELIVERIES_COLUMN = {
  title: "Deliveries",
  cell: ({ origin }) => (origin ? number(origin.deliveries) : "–"),
  style: "number",
};

export function recordTable(columns, records) {
  const keyOf = (record) => `${record.offset} ${placeOf(record)}`;
  const props = { tabindex: 0, role: "group", "aria-label": "Records" };
  return h("div.scroll", props, table(columns, records, keyOf));
}

function part(title, owner, name) {
  const encoded = owner[`${name}_base64`];
  return h(
    "div",
    h("dt", title, encoded !== undefined && " (base64)"),
    h("dd", h("code.payload", encoded ?? owner[name] ?? "(none)")),
  );
}

// `pick` takes the record out of the response.
export async function showWhole(path, request, pick) {
  const submission = new Submission();
  let record;
  const parts = () => [
    h("p", `${capital(placeOf(record))}. Its value has ${bytes(record.value_bytes ?? 0)}.`),
    h(
      "dl.scroll",
      { tabindex: 0 },
      record.error && part("Error", record, "error"),
      part("Key", record, "key"),
      (record.headers ?? []).map((header) => part(`Header ${header.name}`, header, "value")),
      part("Value", record, "value"),
    ),
  ];
  const draw = () => [
    record ? parts() : h("p", submission.isBusy ? "Loading…" : "It cannot be shown."),
    submission.problem(),
    h("div.actions", button("Close", dialog.close, { autofocus: true })),
  ];
  const dialog = new Dialog("The whole record", draw, () => {}, "wide");
  dialog.open();
  const answer = await submission.run(dialog, path, { ...request, whole: true });
  record = answer && pick(answer);
  dialog.redraw();
}

export function showWholeLetter({ group, topic }, { offset }) {
  return showWhole("queues/dead-letters", { group, topic, offset, limit: 1 }, (answer) =>
    answer.dead_letters.find((letter) => letter.offset === offset),
  );
}
