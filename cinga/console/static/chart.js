// A plot over time: lines, a band or bars. The marks are an SVG that stretches; the labels are HTML, which does not.

import { h } from "./dom.js";
import { number } from "./format.js";
import { tinted } from "./parts.js";
import { store } from "./store.js";

const SIZE = 1000;
const TIME_LABELS = 4;
const HOUR_US = 3600e6;

let pointedUs = null; // shared, so that all the plots on a page show one moment

/**
 * points: [{at_us, end_us?, ...values}]; series: [{name, label, colour, kind?: "bars" | "dashed"}];
 * band: the names of a low and a high value; divisor: what a value is divided by, to be in `unit`.
 */
export function chart({ points, series, band = [], unit = "", divisor = 1, fromZero, formatTime, decimals = 1 }) {
  const present = series.filter(({ name }) => points.some((point) => point[name] != null));
  if (!present.length) return null;
  const names = [...present.map(({ name }) => name), ...band];
  const values = points.flatMap((point) => names.map((name) => point[name])).filter((value) => value != null);
  const ticks = ticksOver([...values.map((value) => value / divisor), ...(fromZero ? [0] : [])], decimals ? 0.001 : 1);
  const [firstUs, lastUs] = [points[0].at_us, points.at(-1).end_us ?? points.at(-1).at_us];
  const x = (us) => (lastUs > firstUs ? ((us - firstUs) / (lastUs - firstUs)) * SIZE : SIZE / 2);
  const y = (value) => SIZE - ((value / divisor - ticks[0]) / (ticks.at(-1) - ticks[0])) * SIZE;
  const shown = pointedUs == null ? points.at(-1) : nearest(points, pointedUs);
  const point = (event) => {
    const box = event.currentTarget.getBoundingClientRect();
    pointedUs =
      event.type === "pointerleave" ? null : firstUs + ((event.clientX - box.x) / box.width) * (lastUs - firstUs);
    store.redraw();
  };
  const legend = present.map(({ name, label, colour }) =>
    h(
      "span",
      { style: tinted(colour) },
      h("i.dot"),
      `${label} `,
      h("b.figure", `${number(shown[name] == null ? null : shown[name] / divisor, decimals)} ${unit}`),
    ),
  );
  const cursorX = x(middleUs(shown));
  return h(
    ".chart",
    h(".legend", legend, pointedUs != null && h("span.muted", formatTime(shown.at_us))),
    h(
      ".values",
      ticks.toReversed().map((tick) => h("span", number(tick, 3))),
    ),
    h(
      ".plot",
      { onpointermove: point, onpointerleave: point },
      h(
        "svg",
        { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none", role: "img", "aria-label": "plot" },
        ticks.map((tick) => h("line.rule", { x2: SIZE, y1: y(tick * divisor), y2: y(tick * divisor) })),
        band.length > 0 && bandOf(points, band, x, y, present[0].colour),
        present.map((each) => (each.kind === "bars" ? barsOf : lineOf)(points, each, x, y)),
        pointedUs != null && h("line.cursor", { x1: cursorX, x2: cursorX, y2: SIZE }),
      ),
    ),
    h(
      ".times",
      timeTicks(points, x).map((us) => h("span", { style: `left: ${(100 * x(us)) / SIZE}%` }, formatTime(us))),
    ),
  );
}

const middleUs = (point) => (point.at_us + (point.end_us ?? point.at_us)) / 2;

const nearest = (points, us) =>
  points.reduce((best, point) => (Math.abs(middleUs(point) - us) < Math.abs(middleUs(best) - us) ? point : best));

/** The times of a few points that lie well apart: whole hours, where there are enough. */
function timeTicks(points, x) {
  const all = points.map(({ at_us }) => at_us);
  const whole = all.filter((us) => us % HOUR_US === 0);
  const ticks = [];
  for (const us of whole.length > TIME_LABELS ? whole : all) {
    if (x(us) < 0.85 * SIZE && (!ticks.length || x(us) - x(ticks.at(-1)) >= (0.95 * SIZE) / TIME_LABELS))
      ticks.push(us);
  }
  return ticks;
}

/** Round values, about four, that enclose all the values. */
function ticksOver(values, smallestStep) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const rough = Math.max((high - low || Math.abs(high) / 50 || 1) / 4, smallestStep);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = [1, 2, 5, 10].find((factor) => factor * power >= rough) * power;
  const first = Math.floor(low / step);
  return Array.from({ length: Math.max(Math.ceil(high / step) - first, 1) + 1 }, (_, index) => (first + index) * step);
}

/** A missing value or a missing window breaks the line. Each piece starts with a dot, so a lone point shows. */
function lineOf(points, { name, colour, kind }, x, y) {
  const pieces = points.map((point, index) => {
    if (point[name] == null) return "";
    const before = points[index - 1];
    const joined = before?.[name] != null && (before.end_us ?? point.at_us) === point.at_us;
    const at = `${x(middleUs(point)).toFixed(1)} ${y(point[name]).toFixed(1)}`;
    return joined ? `L${at}` : `M${at}h0`;
  });
  return h("path.line", { d: pieces.join(""), class: points.length < 2 ? "sparse" : kind, style: tinted(colour) });
}

const box = (left, right, top, bottom) => `M${left} ${top}H${right}V${bottom}H${left}Z`;

function barsOf(points, { name, colour }, x, y) {
  const bars = (final) =>
    points
      .filter((point) => point[name] != null && point.final === final)
      .map((point) => {
        const gap = (x(point.end_us) - x(point.at_us)) * 0.1;
        return box(x(point.at_us) + gap, x(point.end_us) - gap, y(point[name]), y(0));
      });
  const style = tinted(colour);
  return [h("path.bars", { d: bars(true).join(""), style }), h("path.bars.open", { d: bars(false).join(""), style })];
}

function bandOf(points, [low, high], x, y, colour) {
  const boxes = points
    .filter((point) => point[low] != null)
    .map((point) => box(x(point.at_us), x(point.end_us), y(point[high]), y(point[low])));
  return h("path.band", { d: boxes.join(""), style: tinted(colour) });
}
