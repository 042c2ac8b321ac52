// A small chart of one figure over time. Its floor is always zero, so that a wobble looks like one.

import { h } from "./dom.js";
import { duration } from "./format.js";

const WIDTH = 120;
const HEIGHT = 32;
const MARGIN = 2;
const SHORTEST_SPAN_MS = 20_000;

// `points` are {at, value}, oldest first. `format` words a value.
export function chart(points, name, format) {
  const last = points.at(-1);
  const peak = Math.max(0, ...points.map(({ value }) => value));
  const age = last ? last.at - points[0].at : 0;
  const span = Math.max(age, SHORTEST_SPAN_MS);
  const x = ({ at }) => (WIDTH * (1 - (last.at - at) / span)).toFixed(1);
  const y = ({ value }) =>
    (HEIGHT - MARGIN - (HEIGHT - 2 * MARGIN) * (value / peak || 0)).toFixed(1);
  const line = points.map((point) => `${x(point)},${y(point)}`).join(" ");
  const floor = HEIGHT - MARGIN;
  return h(
    "svg.chart",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img" },
    h("title", last ? `${name}: at most ${format(peak)} in the last ${duration(age)}` : name),
    h("line.floor", { x1: 0, x2: WIDTH, y1: floor, y2: floor }),
    last && [
      h("polygon", { points: `${x(points[0])},${floor} ${line} ${WIDTH},${floor}` }),
      h("polyline", { points: line }),
      h("line.now", { x1: WIDTH, x2: WIDTH, y1: y(last), y2: y(last) }),
    ],
  );
}
