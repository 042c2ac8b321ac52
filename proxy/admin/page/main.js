// The status page: which view the address names, and the loop that keeps it fresh.

import { h, render } from "./dom.js";
import { feeds } from "./feeds.js";
import { ago } from "./format.js";
import { overviewView } from "./overview.js";
import { button, problem } from "./parts.js";
import { queuesView } from "./queues.js";
import { refusalsView } from "./refusals.js";
import { systemView } from "./system.js";
import { forgetToken, hasToken } from "./token.js";
import { topicsView } from "./topics.js";

const TICK_MS = 250;

// The status and the queues are read in every view, so that their charts have no gaps.
const VIEWS = [
  { name: "overview", title: "Overview", draw: overviewView(), needs: ["refusals", "weakest"] },
  { name: "topics", title: "Topics", draw: topicsView(redraw), needs: ["topics", "drift"] },
  { name: "queues", title: "Queues", draw: queuesView(redraw), needs: [] },
  { name: "refusals", title: "Refusals", draw: refusalsView(redraw), needs: ["refusals"] },
  { name: "system", title: "System", draw: systemView(), needs: [] },
];

function currentView() {
  return VIEWS.find(({ name }) => location.hash === `#${name}`) ?? VIEWS[0];
}

function header(view) {
  const link = ({ name, title }) =>
    h("a", { href: `#${name}`, "aria-current": name === view.name && "page" }, title);
  const forget = () => {
    forgetToken();
    redraw();
  };
  const { error } = feeds.status;
  return h(
    "div.bar",
    h("span.brand", h("img", { src: "page/icon.svg", alt: "" }), "holdfast"),
    h("nav", VIEWS.map(link)),
    hasToken() && button("Forget token", forget),
    h(error ? "span.pulse.bad" : "span.pulse.good", error ? "No answer" : "Live"),
  );
}

function silence({ error, data, answeredAt }) {
  const cause = error.status === 401 ? "The token is not accepted: reload the page" : error.message;
  const age = data ? ` What is below was last true ${ago(answeredAt)}.` : "";
  return problem(`No news: ${cause}.${age} Trying again.`);
}

function redraw() {
  const view = currentView();
  const { status } = feeds;
  document.title = `${view.title} · holdfast`;
  render(document.getElementById("header"), header(view));
  render(document.getElementById("main"), [
    status.error && silence(status),
    status.data && h(status.error ? "div.view.stale" : "div.view", { key: view.name }, view.draw()),
  ]);
}

function tick() {
  if (document.hidden) {
    return;
  }
  const { status } = feeds;
  const names = status.data && !status.error ? ["queues", ...currentView().needs] : [];
  for (const name of ["status", ...names]) {
    feeds[name].poll(status.data).then((hasAsked) => hasAsked && redraw());
  }
}

window.addEventListener("hashchange", () => {
  redraw();
  tick();
  window.scrollTo(0, 0);
  if (document.activeElement === document.body) {
    document.getElementById("main").focus({ preventScroll: true }); // its link has gone
  }
});
redraw();
tick();
setInterval(tick, TICK_MS);
