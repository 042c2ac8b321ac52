// Figures and times, as words.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export function number(value) {
  return whole.format(value);
}

export function compact(value) {
  return value < 10_000 ? whole.format(value) : short.format(value);
}

export function rate(value) {
  return value === undefined ? "–" : short.format(Math.round(value * 10) / 10);
}

export function count(value, noun) {
  return `${number(value)} ${noun}${value === 1 ? "" : "s"}`;
}

export function bytes(value) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB", "PiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(value, 1)) / 10), units.length - 1);
  const scaled = value / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 10 ? 1 : 0)} ${units[power]}`;
}

export function duration(ms) {
  const units = [
    ["d", 86_400_000, 2],
    ["h", 3_600_000, 2],
    ["min", 60_000, 1],
  ];
  const [name, size] = units.find(([, each, least]) => ms >= least * each) ?? ["s", 1000];
  return `${Math.round(Math.max(ms, 0) / size)} ${name}`;
}

// `time` is RFC 3339 or Unix milliseconds.
export function ago(time) {
  const ms = Date.now() - new Date(time);
  return ms < 5000 ? "just now" : `${duration(ms)} ago`;
}

// Not of a word such as retention.ms or holdfast, which has one spelling.
export function capital(text) {
  return text.replace(/^(?!holdfast)[a-z](?=[a-z]*(?:[ ,:]|$))/, (first) => first.toUpperCase());
}
