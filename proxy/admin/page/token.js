// The operator's token. It is asked for when first needed and kept only in this module: whatever
// listens on this port next would be able to read the browser's storage.

import { get, post } from "./api.js";
import { Dialog, field } from "./dialog.js";
import { h } from "./dom.js";
import { button, problem } from "./parts.js";

let token;
let caller; // its name and role

class Cancelled extends Error {}

export function currentCaller() {
  return caller;
}

export function forgetToken() {
  token = undefined;
  caller = undefined;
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
    "Your token",
    () => [
      h("p", "Give your own, or the one in ", h("code", "admin.token"), " in the state folder."),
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

// Asks for the token until it is right. Throws Cancelled if the operator gives up. With no body, it
// is a GET.
async function callWithToken(path, body) {
  for (let wasWrong = false; ; wasWrong = true) {
    token ??= await ask(wasWrong);
    try {
      caller ??= await get("whoami", token);
      return await (body ? post(path, body, token) : get(path, token));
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
    const answer = await callWithToken(path, body).catch((error) => {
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
