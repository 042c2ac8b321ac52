// The dialog in which an admin lists, adds and revokes tokens.

import { confirmCommand, quote } from "./command.js";
import { Dialog, field } from "./dialog.js";
import { h } from "./dom.js";
import { button, table, time } from "./parts.js";
import { Submission } from "./token.js";

const ROLES = ["viewer", "queues", "approver", "admin"];

export async function showTokens() {
  const submission = new Submission();
  let tokens = [];
  let added;
  const load = async () => {
    tokens = (await submission.run(dialog, "tokens"))?.tokens ?? [];
    dialog.redraw();
  };
  const revoke = async ({ name, role }) => {
    await confirmCommand({
      title: "Revoke this token?",
      label: "Revoke",
      path: "tokens/revoke",
      content: quote(name, role),
      request: () => ({ name }),
      report: () => `The token ${name} is revoked.`,
    });
    await load();
  };
  const columns = [
    { title: "Name", cell: ({ name }) => h("div.name", name), style: "lead" },
    { title: "Role", cell: ({ role }) => role, style: "tight" },
    {
      title: "Added",
      cell: (row) => row.added && [time(row.added), ` by ${row.added_by}`],
      style: "tight",
    },
    {
      title: "Actions",
      cell: (row) => row.added && button("Revoke…", () => revoke(row)),
      style: "action",
    },
  ];
  const options = ROLES.map((role) => h("option", role));
  const draw = () => [
    tokens.length > 0 &&
      h(
        "div.scroll",
        table(columns, tokens, ({ name }) => name),
      ),
    h(
      "div.fields",
      field("Name", h("input", { name: "name", required: true, autocomplete: "off" })),
      field("Role", h("select", { name: "role" }, options)),
      submission.submit("Add"),
    ),
    added && quote(h("code", added.token), `This is ${added.name}'s token. It is not shown again.`),
    submission.problem(),
    h("div.actions", button("Close", dialog.close)),
  ];
  const add = async (form) => {
    added = await submission.run(dialog, "tokens/add", form);
    if (added) {
      await load();
    }
  };
  const dialog = new Dialog("Tokens", draw, add, "wide");
  dialog.open();
  await load();
}
