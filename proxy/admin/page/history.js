// The last few minutes of some figures, for the charts. It starts when the page is opened.

const SPAN_MS = 180_000;

export class History {
  #samples = new Map();

  // `entries` are [key, figures]. A key that is not among them is forgotten.
  add(entries) {
    const at = performance.now();
    const recent = (key) => (this.#samples.get(key) ?? []).filter((old) => at - old.at <= SPAN_MS);
    this.#samples = new Map(entries.map(([key, now]) => [key, [...recent(key), { ...now, at }]]));
  }

  levels(key, name) {
    return (this.#samples.get(key) ?? []).map((sample) => ({ at: sample.at, value: sample[name] }));
  }

  // For how long a figure has been seen to stay as it is.
  stillMs(key, name) {
    const levels = this.levels(key, name);
    const last = levels.at(-1);
    return last.at - levels[levels.findLastIndex(({ value }) => value !== last.value) + 1].at;
  }

  // Per second. A counter that falls has been reset, and says nothing of that interval.
  rates(key, name) {
    const levels = this.levels(key, name);
    return levels
      .slice(1)
      .map(({ at, value }, i) => ({
        at,
        value: ((value - levels[i].value) * 1000) / (at - levels[i].at),
      }))
      .filter(({ value }) => value >= 0);
  }
}
