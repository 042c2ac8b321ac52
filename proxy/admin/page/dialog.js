// Modal dialogs, and the line that reports what one has done. The browser keeps the focus inside a
// dialog, closes it on Escape and then returns the focus.

import { h, render } from "./dom.js";

const NOTICE_MS = 10_000;

let noticeTimer;

export class Dialog {
  #element = document.createElement("dialog");

  // `draw` gives the content of its form, and is called again by redraw().
  constructor(title, draw, onSubmit, style = "") {
    Object.assign(this, { title, draw, onSubmit });
    this.#element.className = style;
    this.#element.setAttribute("aria-label", title);
  }

  // Resolves once it is closed, in whatever way.
  open() {
    document.body.append(this.#element);
    this.redraw();
    this.#element.showModal();
    return new Promise((resolve) => {
      this.#element.onclose = () => resolve(this.#element.remove());
    });
  }

  redraw() {
    const onsubmit = (event) => {
      event.preventDefault();
      this.onSubmit(Object.fromEntries(new FormData(event.target)));
    };
    render(this.#element, h("form", { onsubmit }, h("h2", this.title), this.draw()));
  }

  close = () => this.#element.close();
}

export function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small", hint));
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) {
    dialog.close();
  }
}

// One with warnings stays until it is dismissed.
export function notify(text, warnings = []) {
  const notice = document.getElementById("notice");
  const dismiss = () => render(notice, []);
  const more = warnings.length > 0 && [
    warnings.map((warning) => h("div", warning)),
    h("button", { onclick: dismiss }, "Dismiss"),
  ];
  render(notice, h("div", text, more));
  notice.hidePopover();
  notice.showPopover(); // above any dialog that is open
  clearTimeout(noticeTimer);
  noticeTimer = more ? undefined : setTimeout(dismiss, NOTICE_MS);
}
