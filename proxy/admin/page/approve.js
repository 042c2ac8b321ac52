// The dialog that approves one refused change.

import { Dialog, field, notify } from "./dialog.js";
import { h } from "./dom.js";
import { feeds } from "./feeds.js";
import { duration } from "./format.js";
import { button } from "./parts.js";
import { Submission } from "./token.js";

const MINUTE_MS = 60_000;
const LIFETIMES = [
  ["10 minutes", 10 * MINUTE_MS],
  ["1 hour", 60 * MINUTE_MS],
  ["1 day", 24 * 60 * MINUTE_MS],
];

let lastOperator = "";

function fields() {
  const options = LIFETIMES.map(([label, ms]) => h("option", { value: ms }, label));
  const operator = { name: "operator", value: lastOperator, required: true, maxlength: 100 };
  return [
    field(
      "Reason",
      h("input", { name: "reason", required: true, autofocus: true, autocomplete: "off" }),
      "It goes into the audit log, with your name.",
    ),
    h(
      "div.pair",
      field("Your name", h("input", operator)),
      field("Valid for", h("select", { name: "ttl" }, options)),
    ),
  ];
}

export function approve(refusal) {
  const submission = new Submission();
  const draw = () => [
    h(
      "div.quote",
      h("div.name", refusal.subject, " ", h("span.tag", refusal.action)),
      refusal.effects.map((effect) => h("div", effect)),
      h("div.note", refusal.detail),
    ),
    h("p", "Exactly this change will pass, once. Whoever asked for it has to ask again."),
    fields(),
    submission.problem(),
    h("div.actions", button("Cancel", dialog.close), submission.submit("Approve")),
  ];
  const submit = async ({ reason, operator, ttl }) => {
    lastOperator = operator;
    const request = { id: refusal.id, reason, operator, ttl_ms: Number(ttl) };
    if (await submission.run(dialog, "approve", request)) {
      dialog.close();
      feeds.refusals.expire();
      notify(`Approved. The change will pass once in the next ${duration(request.ttl_ms)}.`);
    }
  };
  const dialog = new Dialog("Approve a refused change", draw, submit);
  dialog.open();
}
