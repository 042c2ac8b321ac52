// The dialog that lists a queue's dead letters, and redrives or discards them.

import { confirmCommand, quote } from "./command.js";
import { Dialog, field } from "./dialog.js";
import { h } from "./dom.js";
import { feeds, queueKey } from "./feeds.js";
import { count, number } from "./format.js";
import { button, empty, listed, time } from "./parts.js";
import {
  DELIVERIES_COLUMN,
  placeOf,
  RECORDS_A_PAGE,
  recordTable,
  showWholeLetter,
  summaryOf,
} from "./records.js";
import { Submission } from "./token.js";

const VERBS = {
  redrive: ["Redrive", "redriven", "They go back to this group's workers, and to no other's."],
  discard: ["Discard", "discarded", "They are given up for good, and cannot be redriven."],
};

// `selection` always has a limit, so that no letter goes that came after the operator looked.
function confirmLetters(verb, { group, topic }, selection, what) {
  const [label, participle, effect] = VERBS[verb];
  return confirmCommand({
    title: `${label} ${count(selection.limit, "dead letter")}?`,
    label,
    path: `queues/${verb}`,
    content: [quote(group, `on ${topic}`, what), h("p", effect)],
    request: () => ({ group, topic, ...selection }),
    report: (answer) => `${count(answer.count, "dead letter")} ${participle}.`,
  });
}

class LetterList {
  #submission = new Submission();
  #filter = {};
  #letters;
  #next;
  #warnings = [];

  constructor(queue) {
    this.queue = queue;
    const search = ({ key, cause }) => {
      this.#filter = { key: key || undefined, cause: cause.trim() || undefined };
      this.load();
    };
    this.dialog = new Dialog("Dead letters", () => this.#draw(), search, "wide");
  }

  async load(offset) {
    const { group, topic } = this.queue;
    const request = { group, topic, ...this.#filter, limit: RECORDS_A_PAGE, offset };
    const isFirst = this.#letters === undefined;
    const answer = await this.#submission.run(this.dialog, "queues/dead-letters", request);
    if (answer) {
      this.#letters = [...(offset === undefined ? [] : this.#letters), ...answer.dead_letters];
      this.#next = answer.next;
      this.#warnings = answer.warnings ?? [];
      this.listedFilter = this.#filter;
      this.dialog.redraw();
    } else if (isFirst && !this.#submission.error) {
      this.dialog.close(); // no token was given
    }
  }

  #act(verb, selection, what) {
    return async () => {
      if (await confirmLetters(verb, this.queue, selection, what)) {
        this.load();
      }
    };
  }

  #columns() {
    const controls = (letter) => {
      const act = (verb) => this.#act(verb, { offset: letter.offset, limit: 1 }, placeOf(letter));
      return h(
        "div.actions",
        button("Open", () => showWholeLetter(this.queue, letter)),
        button("Redrive…", act("redrive")),
        button("Discard…", act("discard")),
      );
    };
    const cause = (letter) => [letter.cause, h("div.note", time(letter.written_unix_ms))];
    return [
      { title: "Record", cell: summaryOf, style: "lead" },
      { title: "Cause", cell: cause, style: "tight" },
      DELIVERIES_COLUMN,
      { title: "Actions", cell: controls, style: "action" },
    ];
  }

  // A list that has not reached its end knows only how many the whole queue has.
  #bulkButtons() {
    const isFiltered = Object.values(this.listedFilter).some(Boolean);
    const known = feeds.queues.data?.queues.find((row) => queueKey(row) === queueKey(this.queue));
    const total = this.#next === undefined || isFiltered ? 0 : (known?.dead_letters ?? 0);
    const selection = { ...this.listedFilter, limit: Math.max(this.#letters.length, total) };
    const what = isFiltered ? "those that are listed" : "the oldest first";
    return Object.entries(VERBS).map(([verb, [label]]) =>
      button(`${label} ${number(selection.limit)}…`, this.#act(verb, selection, what)),
    );
  }

  #draw() {
    const letters = this.#letters;
    const none = empty("No dead letters", "None matches, or all have been redriven or discarded.");
    return [
      h("p", h("span.name", this.queue.group), ` on ${this.queue.topic}`),
      h(
        "div.fields",
        field("Key", h("input", { name: "key", autocomplete: "off" })),
        field("Cause", h("input", { name: "cause", placeholder: "such as rejected" })),
        this.#submission.submit("Search"),
      ),
      letters
        ? listed(this.#warnings, letters, (rows) => recordTable(this.#columns(), rows), none)
        : this.#submission.isBusy && h("div.empty", h("p", "Loading…")),
      this.#submission.problem(),
      h(
        "div.actions",
        this.#next !== undefined && button("Show more", () => this.load(this.#next)),
        letters?.length > 0 && this.#bulkButtons(),
        button("Close", this.dialog.close, { key: "close", autofocus: true }),
      ),
    ];
  }
}

export function showLetters(queue) {
  const list = new LetterList(queue);
  list.dialog.open();
  return list.load();
}
