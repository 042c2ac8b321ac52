// Every section of the status as it comes, so that a new one shows with no change here. A member's
// name gives its unit, as for `holdfast status`.

import { h } from "./dom.js";
import { feeds } from "./feeds.js";
import { bytes, capital, duration, number } from "./format.js";
import { button, panel, problem, time } from "./parts.js";
import { showTokens } from "./token_list.js";

const TIMESTAMP = /^\d{4}-\d\d-\d\dT[\d:.]+Z$/;

function label(name) {
  const words = name.replace(/(_unix)?_ms$|_bytes$/, "").replaceAll("_", " ");
  return name === "tls" ? "TLS" : capital(words);
}

function figure(name, value) {
  if (name.endsWith("_unix_ms")) {
    return value > 0 ? time(value) : "never";
  }
  if (name.endsWith("_ms")) {
    return duration(value);
  }
  return name.includes("bytes") ? bytes(value) : number(value);
}

function show(name, value) {
  if (value === null || value.length === 0) {
    return "–";
  }
  if (Array.isArray(value)) {
    return value.map((item) => h("div", show(name, item)));
  }
  switch (typeof value) {
    case "object":
      return Object.entries(value).map(([key, member], i) => [i > 0 && ", ", phrase(key, member)]);
    case "boolean":
      return value ? "yes" : "no";
    case "number":
      return figure(name, value);
    default:
      return TIMESTAMP.test(value) ? time(value) : value;
  }
}

// A member of a list's item: a name or an address speaks for itself.
function phrase(name, value) {
  const caption = typeof value !== "string" && h("span.note", label(name).toLowerCase(), " ");
  return [caption, show(name, value)];
}

function section([name, { warnings = [], ...members }]) {
  const row = ([key, value]) => h("div", { key }, h("dt", label(key)), h("dd", show(key, value)));
  return panel(
    name === "holdfast" ? "This instance" : capital(name),
    name === "holdfast" && button("Tokens", showTokens),
    warnings.slice(0, 3).map((text) => problem(text, "warn")),
    h("dl", Object.entries(members).map(row)),
  );
}

export function systemView() {
  return () => [
    h("div.cards", Object.entries(feeds.status.data).map(section)),
    h(
      "p.links",
      h("a", { href: "metrics" }, "Metrics"),
      h("a", { href: "api/v1/status" }, "Status as JSON"),
      h("a", { href: "api/v1/openapi.yaml" }, "The API's description"),
    ),
  ];
}
