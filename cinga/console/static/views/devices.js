// The fleet on the left; on the right one device's plots and its alarms.

import { get } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { counted, DAY, moment, number, SECONDS, TIME } from "../format.js";
import { card, empty, pill, readingLink, table } from "../parts.js";
import { address, store } from "../store.js";

export const title = "Devices";
export const everyMs = ({ size }) => (size in SIZES && size !== "readings" ? 5000 : 2000);

const SIZES = {
  readings: ["Readings", SECONDS],
  "10m": ["10 minutes", TIME],
  "1h": ["Hours", { ...DAY, ...TIME }],
  "1d": ["Days", DAY],
};

let find = "";

export async function load({ id, size = "readings", until_us }) {
  const fleet = await get("devices", { find });
  const chosen = id ?? fleet.device_ids[0];
  return { fleet, device: chosen && (await get("device", { id: chosen, size, ...(until_us && { until_us }) })) };
}

function search(event) {
  find = event.target.value;
  store.refresh();
}

export function draw({ fleet, device }, { size }) {
  if (!device && !find)
    return h(".card.wide", empty("No devices yet", "A device appears here with its first reading."));
  const links = fleet.device_ids.map((id) =>
    h(
      "a.code.clip",
      {
        href: address("devices", { id, ...(size && { size }) }),
        title: id,
        "aria-current": id === device?.device_id && "true",
      },
      id,
    ),
  );
  const more = fleet.count - links.length;
  return [
    card(
      ".fleet",
      counted(fleet.count, "device"),
      null,
      h("input", {
        type: "search",
        placeholder: "Find by id",
        "aria-label": "Find a device",
        value: find,
        oninput: search,
      }),
      h(".scroll", links, more > 0 && h("p.muted", `and ${number(more)} more`)),
    ),
    device
      ? h(".device", heading(device), plots(device), alarms(device))
      : h(".card", empty("No device has that in its id")),
  ];
}

const choice = (label, query, current) =>
  h("a.choice", { href: address("devices", query), "aria-current": current && "true" }, label);

const heading = ({ device_id: id, oldest_us, until_us, newest_us, points, timezone, size }) =>
  h(
    "section.card.wide",
    h(
      "header",
      h("h1.code.clip", id),
      h("span.muted", `until ${moment(until_us, { ...DAY, year: "numeric", ...SECONDS }, timezone)}, ${timezone}`),
      points[0]?.at_us > oldest_us &&
        h("a", { href: address("devices", { id, size, until_us: points[0].at_us - 1 }) }, "← Earlier"),
      until_us < newest_us && h("a", { href: address("devices", { id, size }) }, "Newest →"),
      h(
        ".aside",
        Object.entries(SIZES).map(([name, [label]]) =>
          choice(label, { id, size: name, ...(until_us < newest_us && { until_us }) }, name === size),
        ),
      ),
    ),
  );

const phases = (prefix) => [
  ...["R", "S", "T"].map((phase) => ({ name: `${prefix}_${phase}`, label: phase, colour: `phase-${phase}` })),
  { name: `${prefix}_A`, label: "Average", colour: "text", kind: "dashed" },
];

function plots({ points, size, timezone }) {
  const windows = size !== "readings";
  const formatTime = (us) => moment(us, SIZES[size][1], timezone);
  const plot = (name, note, options) =>
    card(
      ".plotted",
      name,
      note && h("span.muted", note),
      chart({ points, formatTime, ...options }) ?? h(".empty", "These readings have no such value."),
    );
  const mean = windows && "mean of each window";
  const totalWh = points.reduce((sum, point) => sum + point.energy_wh, 0);
  return [
    plot("Voltage", mean, { series: phases("VRMS"), unit: "V" }),
    plot("Current", mean, { series: phases("IRMS"), unit: "A" }),
    plot("Active power", windows && "mean, and from lowest to highest", {
      series: [{ name: "P_TOT", label: "Total", colour: "accent" }],
      band: windows ? ["P_TOT_min", "P_TOT_max"] : [],
      unit: "kW",
      divisor: 1000,
      fromZero: true,
    }),
    windows
      ? plot("Energy", `${number(totalWh / 1000, 1)} kWh shown; a pale window is not final`, {
          series: [{ name: "energy_wh", label: "Imported", colour: "phase-S", kind: "bars" }],
          unit: "kWh",
          divisor: 1000,
          fromZero: true,
          decimals: 2,
        })
      : plot("Imbalance", null, {
          series: [
            { name: "VRMS_IMB", label: "Voltage", colour: "calibration" },
            { name: "IRMS_IMB", label: "Current", colour: "rule" },
          ],
          unit: "%",
          fromZero: true,
          decimals: 2,
        }),
  ];
}

function alarms({ alarms, timezone }) {
  if (!alarms.length) return card(".wide.alarms", "Alarms", h("span.muted", "None of this device's rules has fired."));
  const rows = alarms.map((alarm) => [
    moment(alarm.device_time_us, undefined, timezone),
    h("span.code", alarm.rule),
    pill(alarm.event_type === "triggered" ? "bad" : "good", alarm.event_type),
    h("span.code", `${alarm.variable ?? ""} ${number(alarm.value, 3)}`),
    readingLink(alarm.stream_id),
  ]);
  return card(".wide.alarms", "Alarms", null, table(["Device time", "Rule", "Event", "Value", "Reading"], rows));
}
