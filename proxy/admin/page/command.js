// The dialog that confirms one command, sends it, and reports what it did.

import { Dialog, field, notify } from "./dialog.js";
import { h } from "./dom.js";
import { expireFeeds } from "./feeds.js";
import { capital } from "./format.js";
import { button } from "./parts.js";
import { Submission } from "./token.js";

export function quote(name, ...notes) {
  return h(
    "div.quote",
    h("div.name", name),
    notes.flat().map((note) => h("div.note", note)),
  );
}

// `content` may have fields, which `request` gets by their names. `report` words the response.
// Resolves to the response, or to undefined if the operator gave up.
export async function confirmCommand({
  title,
  label,
  path,
  needsReason,
  content,
  request,
  report,
}) {
  const submission = new Submission();
  let response;
  const reason = { name: "reason", required: needsReason, autofocus: true, autocomplete: "off" };
  const draw = () => [
    content,
    field(
      needsReason ? "Reason" : "Reason (optional)",
      h("input", reason),
      "It goes into the audit log, with your token's name.",
    ),
    submission.problem(),
    h("div.actions", button("Cancel", dialog.close), submission.submit(label)),
  ];
  const dialog = new Dialog(title, draw, async (form) => {
    const body = { ...request(form), reason: form.reason || undefined };
    const answer = await submission.run(dialog, path, body);
    if (answer) {
      response = answer;
      dialog.close();
      expireFeeds();
      const warnings = [answer.warning ?? [], answer.warnings ?? []].flat();
      notify(report(answer), warnings.map(capital));
    }
  });
  await dialog.open();
  return response;
}
