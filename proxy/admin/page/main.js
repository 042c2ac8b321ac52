// The status page: which view the address names, and the loop that keeps it fresh.

import { closeDialogs } from "./dialog.js";
import { h, render } from "./dom.js";
import { feeds } from "./feeds.js";
import { ago } from "./format.js";
import { overviewView } from "./overview.js";
import { button, problem } from "./parts.js";
import { queueView } from "./queue.js";
import { queuesView } from "./queues.js";
import { refusalsView } from "./refusals.js";
import { systemView } from "./system.js";
import { currentCaller, forgetToken } from "./token.js";
import { topicsView } from "./topics.js";
import { clusterTrouble } from "./verdict.js";

const TICK_MS = 250;

// The status and the queues are read in every view, so that their charts have no gaps.
const VIEWS = [
  { name: "overview", title: "Overview", draw: overviewView(), needs: ["refusals", "weakest"] },
  { name: "topics", title: "Topics", draw: topicsView(redraw), needs: ["topics", "drift"] },
  { name: "queues", title: "Queues", draw: queuesView(redraw), needs: [] },
  { name: "refusals", title: "Refusals", draw: refusalsView(redraw), needs: ["audit"] },
  { name: "system", title: "System", draw: systemView(), needs: [] },
];

const QUEUE_VIEW = { name: "queues", title: "Queue", draw: queueView(redraw), needs: ["queue"] };

function currentView() {
  if (location.hash.startsWith("#queue/")) {
    return QUEUE_VIEW;
  }
  return VIEWS.find(({ name }) => location.hash === `#${name}`) ?? VIEWS[0];
}

// It is green only while holdfast answers, and the cluster answers holdfast.
function pulse({ error, data, isCurrent }) {
  if (error || !isCurrent) {
    return error ? h("span.pulse.bad", "No answer") : h("span.pulse.warn", "Waiting");
  }
  return clusterTrouble(data) ? h("span.pulse.bad", "No cluster") : h("span.pulse.good", "Live");
}

function header(view) {
  const link = ({ name, title }) =>
    h("a", { href: `#${name}`, "aria-current": name === view.name && "page" }, title);
  const forget = () => {
    forgetToken();
    redraw();
  };
  const caller = currentCaller();
  return h(
    "div.bar",
    h("span.brand", h("img", { src: "page/icon.svg", alt: "" }), "holdfast"),
    h("nav", VIEWS.map(link)),
    caller && [h("span.note", `${caller.name} (${caller.role})`), button("Forget token", forget)],
    pulse(feeds.status),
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
    status.data &&
      h(status.isCurrent ? "div.view" : "div.view.stale", { key: view.title }, view.draw()),
  ]);
}

let lastCurrency = "";

function tick() {
  if (document.hidden) {
    return;
  }
  const currency = String(Object.values(feeds).map((feed) => feed.isCurrent));
  if (currency !== lastCurrency) {
    lastCurrency = currency;
    redraw();
  }
  const { status } = feeds;
  const names = status.data && !status.error ? ["queues", ...currentView().needs] : [];
  for (const name of ["status", ...names]) {
    feeds[name].poll(status.data).then((hasAsked) => hasAsked && redraw());
  }
}

window.addEventListener("pagehide", closeDialogs);
window.addEventListener("hashchange", () => {
  closeDialogs();
  feeds.queue.restart();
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
