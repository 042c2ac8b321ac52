// The pieces that views share. A tone is "good", "warn", "bad" or "plain"; each has a shape of its
// own, so that none rests on colour alone.

import { advice } from "./advice.js";
import { h } from "./dom.js";
import { ago, capital, number } from "./format.js";

const CIRCLE = "M8 1.5a6.5 6.5 0 1 0 0 13 6.5 6.5 0 0 0 0-13z";
const SHAPES = {
  good: `${CIRCLE}M5.2 8.2l2 2 3.6-4.2`,
  warn: "M8 2 14.5 13.5h-13zM8 6.5v3M8 11.5v.01",
  bad: "M5.3 1.5h5.4l3.8 3.8v5.4l-3.8 3.8H5.3l-3.8-3.8V5.3zM8 4.8v3.7M8 11v.01",
  plain: `${CIRCLE}M5.5 8h5`,
};

export function icon(tone) {
  return h(
    `svg.icon.${tone}`,
    { viewBox: "0 0 16 16", "aria-hidden": "true" },
    h("path", { d: SHAPES[tone] }),
  );
}

export function badge(tone, text) {
  return h(`span.badge.${tone}`, text);
}

export function time(when) {
  const exact = new Date(when).toISOString();
  return h("time", { datetime: exact, title: exact }, ago(when));
}

export function button(label, onclick, props = {}) {
  return h("button", { type: "button", onclick, ...props }, label);
}

// `extra` stands at the right of the heading.
export function panel(title, extra, ...content) {
  return h(
    "section.panel",
    { key: title, "aria-label": title },
    h("div.panel-head", h("h2", title), extra),
    content,
  );
}

export function empty(title, ...detail) {
  return h("div.empty", h("strong", title), h("p", detail));
}

export function problem(message, tone = "bad") {
  return h(`p.problem.${tone}`, { role: "alert" }, icon(tone), h("span", advice(capital(message))));
}

// What `show` makes of a feed's answer, in grey if that is old. When holdfast is silent, the page says so once, at its top.
export function whenLoaded(feed, show) {
  const error = feed.error?.status === 0 && feed.data ? undefined : feed.error;
  return [
    error && problem(error.message),
    feed.data
      ? h(feed.isCurrent ? "div.current" : "div.stale", show(feed.data))
      : !error && h("div.empty", h("p", "Loading…")),
  ];
}

// An answer's warnings, and its rows. No rows means that there are none only if nothing went wrong.
export function listed(warnings, rows, show, whenNone) {
  return [
    warnings.map((text) => problem(text, "warn")),
    rows.length > 0 ? show(rows) : warnings.length === 0 && whenNone,
  ];
}

// A column is {title, cell(row), style}. On a narrow screen each row becomes a card.
export function table(columns, rows, keyOf) {
  const tag = (name, { style }) => (style ? `${name}.${style}` : name);
  const cell = (column, row) =>
    h(tag("td", column), { "data-title": column.title }, column.cell(row));
  const heading = (column) => h(tag("th", column), { scope: "col" }, h("span", column.title));
  return h(
    "table",
    h("thead", h("tr", columns.map(heading))),
    h(
      "tbody",
      rows.map((row) =>
        h(
          "tr",
          { key: keyOf(row) },
          columns.map((column) => cell(column, row)),
        ),
      ),
    ),
  );
}

export function searchBox(label, value, oninput) {
  const props = { "aria-label": label, placeholder: label, spellcheck: "false" };
  return h("input", { type: "search", value, oninput, ...props });
}

// A list that may be long: what it is searched for, and which page of it is shown.
export class Listing {
  #text = "";
  #page = 0;

  // `normalise` makes what is typed into what is looked for.
  constructor(redraw, rowsAPage = 50, normalise = (text) => text) {
    Object.assign(this, { redraw, rowsAPage, normalise });
  }

  restart() {
    this.#page = 0;
    this.redraw();
  }

  search(label) {
    const oninput = (event) => {
      this.#text = event.target.value;
      this.restart();
    };
    return searchBox(label, this.#text, oninput);
  }

  // `textOf` gives what the search looks at, and `draw` shows one page of the rows that match.
  show(rows, textOf, draw) {
    const wanted = this.normalise(this.#text.trim()).toLowerCase();
    const found = rows.filter((row) => textOf(row).toLowerCase().includes(wanted));
    if (found.length === 0) {
      return empty("Nothing matches", "Try fewer letters, or another filter.");
    }
    const pages = Math.ceil(found.length / this.rowsAPage);
    this.#page = Math.min(this.#page, pages - 1);
    const first = this.#page * this.rowsAPage;
    const shown = found.slice(first, first + this.rowsAPage);
    const range = `${number(first + 1)}–${number(first + shown.length)} of ${number(found.length)}`;
    return [
      draw(shown),
      pages > 1 &&
        h(
          "div.pager",
          h("span", range),
          this.#turn("Previous", -1, pages),
          this.#turn("Next", 1, pages),
        ),
    ];
  }

  // Not `disabled`, which would drop the keyboard's focus on reaching the last page.
  #turn(label, step, pages) {
    const page = this.#page + step;
    const exists = page >= 0 && page < pages;
    const turn = () => {
      this.#page = exists ? page : this.#page;
      this.redraw();
    };
    return button(label, turn, { "aria-disabled": String(!exists) });
  }
}
