// The home view: the diagram, and under it the faults, the account and the newest readings.

import { chart } from "../chart.js";
import { h } from "../dom.js";
import { moment, number, SECONDS } from "../format.js";
import { card, pill } from "../parts.js";
import { store } from "../store.js";
import { diagram } from "./diagram.js";
import { faultPanel } from "./faults.js";
import { exampleButtons, newestReadings } from "./newest.js";

export const title = "Pipeline";

export const draw = () => [
  card(".wide", "Seven services, one buffer for each device", exampleButtons(), diagram()),
  faultPanel(),
  account(store.overview.readings),
  newestReadings(),
];

const CURVES = [
  { name: "unfinished", label: "Under way", colour: "accent" },
  { name: "permanent_failed", label: "Failed", colour: "bad" },
];

function account(readings) {
  const unfinished = readings.waiting + readings.in_progress;
  const term = (label, count, tone) =>
    h(".term", { class: count > 0 && tone, "data-term": label }, h("b.figure", number(count)), h("span", label));
  const points = store.samples.map(({ now_us, readings: { waiting, in_progress, permanent_failed } }) => ({
    at_us: now_us,
    unfinished: waiting + in_progress,
    permanent_failed: permanent_failed || null,
  }));
  return card(
    ".account",
    "Account",
    [pill("quiet", `${number(readings.duplicates)} resent`), pill("quiet", `${number(readings.rejected)} rejected`)],
    h(
      ".sum",
      { class: readings.accepted >= 100_000 && "long" },
      term("accepted", readings.accepted),
      h("i", "="),
      term("completed", readings.completed, "good"),
      h("i", "+"),
      term("under way", unfinished, "busy"),
      h("i", "+"),
      term("failed", readings.permanent_failed, "bad"),
    ),
    chart({ points, series: CURVES, fromZero: true, decimals: 0, formatTime: (us) => moment(us, SECONDS) }),
  );
}
