// The admin token. It is asked for when first needed and kept only in this module: whatever
// listens on this port next would be able to read the browser's storage.

import { post } from "./api.js";
import { Dialog, field } from "./dialog.js";
import { h } from "./dom.js";
import { button, problem } from "./parts.js";

let token;

class Cancelled extends Error {}

export function hasToken() {
  return token !== undefined;
}

export function forgetToken() {
  token = undefined;
}

async function ask(wasWrong) {
  let given;
  const input = h("input", {
    name: "token",
    type: "password",
    autocomplete: "current-password",
    pattern: "\\s*[!-~]+\\s*",
    required: true,
    autofocus: true,
  });
  const dialog = new Dialog(
    "Admin token",
    () => [
      h("p", "It is in ", h("code", "admin.token"), " in holdfast's state folder."),
      field("Token", input, "This page keeps it until it is closed or reloaded."),
      wasWrong && problem("That token is wrong."),
      h("div.actions", button("Cancel", dialog.close), h("button.primary", "Continue")),
    ],
    (form) => {
      given = form.token.trim();
      dialog.close();
    },
  );
  await dialog.open();
  if (given === undefined) {
    throw new Cancelled();
  }
  return given;
}

// Asks for the token until it is right. Throws Cancelled if the operator gives up.
async function postWithToken(path, body) {
  for (let wasWrong = false; ; wasWrong = true) {
    token ??= await ask(wasWrong);
    try {
      return await post(path, body, token);
    } catch (error) {
      if (error.status !== 401) {
        throw error;
      }
      forgetToken();
    }
  }
}

// One call at a time from a dialog, which shows `isBusy` and `error`.
export class Submission {
  isBusy = false;
  error = undefined;

  // Resolves to the answer, or to undefined if there is none.
  async run(dialog, path, body) {
    if (this.isBusy) {
      return undefined;
    }
    this.isBusy = true;
    this.error = undefined;
    dialog.redraw();
    const answer = await postWithToken(path, body).catch((error) => {
      this.error = error instanceof Cancelled ? undefined : error;
    });
    this.isBusy = false;
    dialog.redraw();
    return answer;
  }

  submit(label) {
    return h("button.primary", { "aria-disabled": String(this.isBusy) }, label);
  }

  problem() {
    return this.error && problem(this.error.message);
  }
}
