// holdfast's own sentences, with what is to be typed set apart and aimed at this instance.

import { h } from "./dom.js";

const USUAL_HOST = /^(127\.0\.0\.1|localhost):17091$/;

const CODE = new RegExp(
  [
    /`([^`]+)`/,
    /(?<=: )(holdfast (?:queue replay|audit) --.*$)/,
    /(holdfast (?:gate (?:check|(?:adopt|decide \S+ resume) --reason TEXT)|drift list|queue list|doctor|permits|restore|status)\b)/,
  ]
    .map((pattern) => pattern.source)
    .join("|"),
);

// Behind a proxy's prefix, the page's address is not the admin port's.
function aim(command) {
  if (USUAL_HOST.test(location.host) || location.pathname !== "/") {
    return command;
  }
  const host = location.port
    ? location.host
    : `${location.host}:${location.protocol === "https:" ? 443 : 80}`;
  const trust = location.protocol === "https:" ? " --admin-tls-ca probe" : "";
  return command.replace(
    /(?<=^|&& )holdfast (?!doctor)(?:(?:gate|drift|queue) )?[a-z]+/g,
    (words) => `${words} --admin ${host}${trust}`,
  );
}

export function advice(text) {
  return text
    .split(CODE)
    .map((part, i) => (i % 4 === 0 || part === undefined ? part : h("code", aim(part))));
}
