// Approving a refused change, and the permits that are in force or wait for a second name.

import { get } from "./api.js";
import { confirmCommand, quote } from "./command.js";
import { field, notify } from "./dialog.js";
import { h } from "./dom.js";
import { count, duration } from "./format.js";
import { badge, button, panel, table } from "./parts.js";

const MINUTE_MS = 60_000;
const LIFETIMES = [
  ["10 minutes", 10 * MINUTE_MS],
  ["1 hour", 60 * MINUTE_MS],
  ["1 day", 24 * 60 * MINUTE_MS],
];

export function subjectOf(line) {
  return [line.kind, line.resource].filter(Boolean).join(" ");
}

function isRequest(permit) {
  return permit.requested_ttl_ms !== undefined;
}

function reportGrant(permit) {
  const left = duration(permit.expires_ms - Date.now());
  if (isRequest(permit)) {
    return "Requested. It takes effect when a second approver approves it too.";
  }
  return permit.match
    ? `Approved. The override holds for ${left}.`
    : `Approved. The change will pass once in the next ${left}.`;
}

// A search may have found only some of a change's effects, and an approval covers them all.
export async function approve(refusal) {
  const found = await get(`audit?verdict=*refuse*&id=${refusal.id}`).catch((error) => {
    notify(`The refusal cannot be read: ${error.message}.`);
  });
  if (!found) {
    return;
  }
  const effects = [...new Set(found.lines.map((line) => `${line.action}: ${line.text}`))];
  const options = LIFETIMES.map(([label, ms]) => h("option", { value: ms }, label));
  await confirmCommand({
    title: "Approve a refused change",
    label: "Approve",
    path: "approve",
    needsReason: true,
    content: [
      quote(refusal.subject, effects, refusal.detail),
      h("p", "Exactly this change will pass, once. Whoever asked for it has to ask again."),
      field("Valid for", h("select", { name: "ttl" }, options)),
    ],
    request: ({ ttl }) => ({ id: refusal.id, ttl_ms: Number(ttl) }),
    report: reportGrant,
  });
}

function nameOf(permit) {
  return permit.match ?? subjectOf(permit);
}

function actionsOf(permit) {
  return permit.actions?.join(", ") ?? permit.action;
}

function permitCommand(permit, terms) {
  const granter = `by ${permit.operator}: ${permit.reason}`;
  return confirmCommand({
    content: quote(nameOf(permit), actionsOf(permit), permit.text ?? permit.to, granter),
    request: () => ({ permit: permit.permit }),
    ...terms,
  });
}

function controls(permit) {
  const second = () =>
    permitCommand(permit, {
      title: "Give the second approval?",
      label: "Approve",
      path: "approve",
      needsReason: true,
      report: reportGrant,
    });
  const revoke = () =>
    permitCommand(permit, {
      title: "Revoke this permit?",
      label: "Revoke",
      path: "revoke",
      report: () => "The permit is revoked.",
    });
  return h(
    "div.actions",
    isRequest(permit) && button("Approve…", second),
    button("Revoke…", revoke),
  );
}

function kind(permit) {
  if (isRequest(permit)) {
    return badge("plain", "needs a second name");
  }
  if (permit.emergency) {
    return badge("bad", "emergency override");
  }
  return permit.match ? badge("warn", "override") : badge("plain", "approval");
}

const COLUMNS = [
  {
    title: "Covers",
    cell: (permit) => [
      h("div.name", nameOf(permit), " ", h("span.tag", actionsOf(permit)), " ", kind(permit)),
      h("div.note", permit.text ?? permit.to),
    ],
    style: "lead",
  },
  {
    title: "Granted by",
    cell: (permit) => [h("div.name.light", permit.operator), h("div.note", permit.reason)],
    style: "aside",
  },
  { title: "Ends in", cell: (permit) => duration(permit.expires_ms - Date.now()), style: "tight" },
  { title: "Actions", cell: controls, style: "action" },
];

export function permitsPanel({ requests, overrides, approvals }) {
  const permits = [...requests, ...overrides, ...approvals].filter(
    (permit) => permit.expires_ms > Date.now(),
  );
  return (
    permits.length > 0 &&
    panel(
      "Permits",
      h("span.note", count(permits.length, "permit")),
      table(COLUMNS, permits, ({ permit }) => permit),
    )
  );
}
