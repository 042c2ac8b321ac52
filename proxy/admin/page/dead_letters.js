// The dialog that shows a queue's dead letters, and redrives them.

import { Dialog, notify } from "./dialog.js";
import { h } from "./dom.js";
import { count, number } from "./format.js";
import { button, empty, table, time } from "./parts.js";
import { Submission } from "./token.js";

const LETTERS_A_PAGE = 50;

function content({ key, value }) {
  return [
    h("code.payload", value ?? "(no value)"),
    key !== null && h("div.note", "key ", h("code", key)),
  ];
}

const COLUMNS = [
  { title: "Record", cell: content, style: "lead" },
  { title: "Cause", cell: ({ cause }) => cause, style: "tight" },
  { title: "Deliveries", cell: ({ origin }) => number(origin.deliveries), style: "number" },
  {
    title: "Origin",
    cell: ({ origin }) => `partition ${origin.partition}, offset ${origin.offset}`,
    style: "tight",
  },
  { title: "Written", cell: (letter) => time(letter.written_unix_ms), style: "tight" },
];

function confirmRedrive(queue, onDone) {
  const { group, topic } = queue;
  const submission = new Submission();
  const draw = () => [
    h("div.quote", h("div.name", group), h("div.note", `on ${topic}`)),
    h("p", "All of this group's dead letters go back to its workers. No other group gets them."),
    submission.problem(),
    h("div.actions", button("Cancel", dialog.close), submission.submit("Redrive")),
  ];
  const dialog = new Dialog("Redrive the dead letters?", draw, async () => {
    if (await submission.run(dialog, "queues/redrive", { group, topic })) {
      dialog.close();
      onDone();
      notify(`The dead letters are on their way back to ${group}.`);
    }
  });
  dialog.open();
}

export async function showLetters(queue) {
  const { group, topic } = queue;
  const submission = new Submission();
  let letters;
  let next;

  const load = async () => {
    const request = { group, topic, limit: LETTERS_A_PAGE, offset: next };
    const answer = await submission.run(dialog, "queues/dead-letters", request);
    if (answer) {
      letters = [...(letters ?? []), ...answer.dead_letters];
      next = answer.next;
      dialog.redraw();
    } else if (!letters && !submission.error) {
      dialog.close(); // no token was given
    }
  };
  const list = () => {
    if (letters?.length > 0) {
      const rows = table(COLUMNS, letters, ({ offset }) => offset);
      return h("div.scroll", { tabindex: 0, role: "group", "aria-label": "Records" }, rows);
    }
    return letters && next === undefined
      ? empty("No dead letters", "They have been redriven, or deleted from the dead-letter topic.")
      : submission.isBusy && h("div.empty", h("p", "Loading…"));
  };
  const draw = () => [
    h(
      "p",
      h("span.name", group),
      ` on ${topic} has ${count(queue.dead_letters, "dead letter")}. `,
      "Keys and values are cut at 200 bytes.",
    ),
    list(),
    submission.problem(),
    h(
      "div.actions",
      (submission.error || next !== undefined) &&
        button(submission.error ? "Try again" : "Show more", load),
      button("Close", dialog.close, { autofocus: true }),
      letters?.length > 0 && submission.submit("Redrive all…"),
    ),
  ];
  const dialog = new Dialog(
    "Dead letters",
    draw,
    () => confirmRedrive(queue, dialog.close),
    "wide",
  );
  dialog.open();
  await load();
}
