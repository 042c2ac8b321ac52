// The dialogs that change a whole queue, or one of its settings.

import { confirmCommand, quote } from "./command.js";
import { field } from "./dialog.js";
import { h } from "./dom.js";
import { integerField, integerOf } from "./find.js";
import { count } from "./format.js";

function queueCommand({ group, topic }, verb, { content, request = () => ({}), ...terms }) {
  return confirmCommand({
    path: `queues/${verb}`,
    content: [quote(group, `on ${topic}`), content],
    request: (form) => ({ group, topic, ...request(form) }),
    ...terms,
  });
}

export function pause(queue) {
  return queueCommand(queue, "pause", {
    title: "Pause this queue?",
    label: "Pause",
    content: h("p", "Workers finish what they hold, and get nothing more until it is resumed."),
    report: () => "The queue is paused.",
  });
}

export function resume(queue) {
  return queueCommand(queue, "resume", {
    title: "Resume this queue?",
    label: "Resume",
    report: () => "The queue delivers again.",
  });
}

export function purge(queue) {
  return queueCommand(queue, "purge", {
    title: "Purge this queue?",
    label: "Purge",
    content: h(
      "p",
      "Every unfinished record is skipped, also those that come before you confirm. ",
      "Dead letters stay, and a replay brings the records back.",
    ),
    report: (answer) => `${count(answer.count, "record")} skipped.`,
  });
}

export function replay(queue) {
  return queueCommand(queue, "replay", {
    title: "Replay this queue?",
    label: "Replay",
    content: [
      h("p", "Every record from that time or offset on is delivered again, finished ones too."),
      field("From this local time", h("input", { name: "time", type: "datetime-local", step: 1 })),
      h(
        "div.fields",
        integerField("Or from this offset", "offset"),
        integerField("In this partition", "partition", "all"),
      ),
    ],
    request: ({ time, offset, partition }) => ({
      time_ms: time ? new Date(time).getTime() : undefined,
      offset: integerOf(offset),
      partition: integerOf(partition),
    }),
    report: (answer) => `Up to ${count(answer.count, "record")} will be delivered again.`,
  });
}

export function changeSetting(queue, { name, value }) {
  const hint =
    "It holds for this queue on every instance. Leave it empty to remove a stored value.";
  return queueCommand(queue, "set", {
    title: `Change ${name}`,
    label: "Store",
    content: field(name, h("input", { name: "value", value, autofocus: true }), hint),
    request: (form) => ({ settings: { [name]: form.value.trim() || null } }),
    report: ({ settings }) =>
      `${name} is now ${settings.find((row) => row.name === name).value || "not set"}.`,
  });
}
