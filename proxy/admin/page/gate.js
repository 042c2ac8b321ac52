// The recovery gate while it holds anything: why, and a button for each step of a recovery.

import { advice } from "./advice.js";
import { confirmCommand } from "./command.js";
import { Dialog, field } from "./dialog.js";
import { h } from "./dom.js";
import { capital, count } from "./format.js";
import { badge, button, empty, panel, problem, table } from "./parts.js";
import { Submission } from "./token.js";
import { gateHolds } from "./verdict.js";

const VERDICTS_SHOWN = 100;
const NEXT_STAGES = { held: "consumers", consumers: "producers", producers: "all", all: "all" };
const OPENINGS = {
  consumers: "Each group comes in once it is decided. Producers still wait.",
  producers: "Producers come in. Connectors and undecided groups still wait.",
  all: "Every application comes in, and undecided groups go on from their offsets.",
};

const VERDICT_COLUMNS = [
  {
    title: "Finding",
    cell: ({ kind, name, problems }) => [
      h("div.name", name, " ", h("span.tag", kind)),
      problems.map(({ text, next }) => h("div.note", capital(text), ". Next: ", advice(next))),
    ],
    style: "lead",
  },
  {
    title: "Verdict",
    cell: ({ verdict, accepted }) => (accepted ? badge("plain", "adopted") : badge("bad", verdict)),
    style: "action",
  },
];

async function check() {
  const submission = new Submission();
  let failed;
  const findings = () =>
    failed.length === 0
      ? empty("The check passes", "The cluster is as the ledger records it.")
      : [
          h("p", `${count(failed.length, "finding")}.`),
          h(
            "div.scroll",
            table(VERDICT_COLUMNS, failed.slice(0, VERDICTS_SHOWN), (row) => row.kind + row.name),
          ),
          failed.length > VERDICTS_SHOWN && h("p", advice("`holdfast gate check` lists them all.")),
        ];
  const draw = () => [
    failed ? findings() : submission.isBusy && h("p", "Checking…"),
    submission.problem(),
    h("div.actions", button("Close", dialog.close, { autofocus: true })),
  ];
  const dialog = new Dialog("The cluster, beside the ledger", draw, () => {}, "wide");
  dialog.open();
  const answer = await submission.run(dialog, "gate/check", {});
  failed = answer?.verdicts.filter(({ verdict }) => verdict !== "pass");
  dialog.redraw();
}

function reportRestore({ topics }) {
  const created = topics.filter(({ result }) => result === "created");
  const failed = topics.find(({ result }) => result === "failed" || result === "differs");
  const trouble = failed
    ? ` ${failed.name} was not: ${failed.error ?? "it has another shape"}.`
    : "";
  return `${count(created.length, "topic")} created.${trouble}`;
}

export function restore() {
  return confirmCommand({
    title: "Restore the missing topics?",
    label: "Restore",
    path: "restore",
    content: h(
      "p",
      "They are created with their recorded partitions and settings, and no records.",
    ),
    request: () => ({}),
    report: reportRestore,
  });
}

function adopt() {
  return confirmCommand({
    title: "Adopt the cluster as it is?",
    label: "Adopt",
    path: "gate/adopt",
    needsReason: true,
    content: h("p", "The ledger takes what is there now, and records what was lost."),
    request: () => ({}),
    report: ({ lost_records: lost }) => `Adopted, with ${count(lost, "record")} lost.`,
  });
}

function decide() {
  const options = [
    h("option", { value: "resume" }, "Resume from its offsets"),
    h("option", { value: "replay" }, "Replay from the start"),
    h("option", { value: "skip" }, "Skip to the end"),
  ];
  return confirmCommand({
    title: "Decide where groups go on from",
    label: "Decide",
    path: "gate/decide",
    needsReason: true,
    content: [
      field("Groups", h("input", { name: "group", required: true }), "* stands for any text."),
      field("Decision", h("select", { name: "decision" }, options)),
    ],
    request: ({ group, decision }) => ({ group, decision }),
    report: ({ groups }) => {
      const failed = groups.filter(({ error }) => error);
      const trouble = failed.length > 0 ? ` ${failed[0].group} was not: ${failed[0].error}.` : "";
      return `${count(groups.length - failed.length, "group")} decided.${trouble}`;
    },
  });
}

function open(stage) {
  return confirmCommand({
    title: `Open the gate to ${stage}?`,
    label: "Open",
    path: "gate/open",
    content: h("p", OPENINGS[stage]),
    request: () => ({ stage }),
    report: () => `The gate is open to ${stage}.`,
  });
}

export function gatePanel({ gate, ledger }) {
  const stage = NEXT_STAGES[gate.stage];
  const isUnchecked = (gate.stage === "held" || gate.stage === "all") && !gate.adopted;
  const controls = h(
    "div.actions",
    button("Check", check),
    ledger.missing_topics > 0 && button("Restore…", restore),
    isUnchecked && button("Adopt…", adopt),
    (gate.stage === "consumers" || gate.stage === "producers") && button("Decide…", decide),
    button(`Open to ${stage}…`, () => open(stage)),
  );
  return (
    gateHolds(gate) &&
    panel(
      "Recovery",
      controls,
      gate.warnings.map((text) => problem(text, "warn")),
    )
  );
}
